// A server in an empty folder, and a browser to visit it: Chromium, or Firefox if BROWSER says so.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium, firefox } from "playwright-core";

export const BINARY =
  process.env.FABRICSIM ?? fileURLToPath(new URL("../../target/debug/fabricsim", import.meta.url));
export const IS_FIREFOX = process.env.BROWSER === "firefox";

export function newFolder() {
  return mkdtempSync(join(tmpdir(), "fabricsim-"));
}

export async function serve({ folder = newFolder(), port = "0", words = [] } = {}) {
  const server = spawn(BINARY, ["serve", "--port", port, "--no-open", ...words], { cwd: folder });
  const exit = once(server, "exit");
  const [address] = await once(createInterface(server.stdout), "line");
  const stop = () => {
    server.kill();
    return exit;
  };
  return { address, folder, stop };
}

export function launch() {
  const found = (name) => execFileSync("which", [name], { encoding: "utf8" }).trim();
  if (!IS_FIREFOX)
    return chromium.launch({ executablePath: process.env.CHROMIUM ?? found("chromium") });
  return firefox.launch({
    channel: "moz-firefox",
    executablePath: process.env.FIREFOX ?? found("firefox-esr"),
    firefoxUserPrefs: { "ui.prefersReducedMotion": 1 },
  });
}

/** Waits until the view has done all its work. */
export async function settled(page) {
  await page.locator(".workbench:not([aria-busy])").waitFor({ timeout: 120_000 });
}
