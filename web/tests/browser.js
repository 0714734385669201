// A server in an empty folder, and a Chromium to visit it.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const BINARY =
  process.env.FABRICSIM ?? fileURLToPath(new URL("../../target/debug/fabricsim", import.meta.url));

export async function serve(...words) {
  const folder = mkdtempSync(join(tmpdir(), "fabricsim-"));
  const server = spawn(BINARY, ["serve", "--port", "0", "--no-open", ...words], { cwd: folder });
  const [address] = await once(createInterface(server.stdout), "line");
  return { address, folder, stop: () => server.kill() };
}

export function launch() {
  const found = () => execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? found() });
}

/** Waits until the view has done all its work. */
export async function settled(page) {
  await page.locator(".workbench:not([aria-busy])").waitFor({ timeout: 120_000 });
}
