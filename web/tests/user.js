// What a user does on the page. Importing this gives each test of a file a fresh tab.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, beforeEach } from "node:test";
import { IS_FIREFOX, launch, serve, settled } from "./browser.js";

export let server, page;
let browser, faults;

before(async () => {
  server = await serve();
  browser = await launch();
});

after(async () => {
  await browser.close();
  await server.stop();
});

beforeEach(async () => {
  page = await browser.newPage({ reducedMotion: "reduce", viewport: { width: 1280, height: 800 } });
  faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => {
    if (!/^(http:\/\/127\.0\.0\.1:|data:|blob:)/.test(request.url())) faults.push(request.url());
  });
});

afterEach(async () => {
  await page.close();
  assert.deepEqual(faults, []);
});

export const field = (label) => page.getByLabel(label, { exact: true });
export const button = (name) => page.getByRole("button", { name, exact: true });
export const figure = (name) => page.getByRole("img", { name });
export const headline = () => page.locator(".headline").innerText();
export const scenario = () => field("Scenario").inputValue();
export const errors = () => page.locator(".error:not(:empty)").allInnerTexts();
export const row = (label) =>
  page.getByRole("row", { name: label }).getByRole("cell").allInnerTexts();

/** The texts in a figure. */
export async function texts(name) {
  return (await figure(name).locator("text").allTextContents()).map((text) => text.trim());
}

export async function shown(view) {
  await page.locator(`a[aria-current][href="#${view}"]`).waitFor();
  await settled(page);
}

export function link(view, text) {
  return `#${view}${text ? `?${new URLSearchParams({ scenario: text })}` : ""}`;
}

export async function open(view, text, at = server) {
  await page.goto(at.address + link(view, text));
  await shown(view);
}

export async function fill(label, text) {
  await field(label).fill(text);
  await settled(page);
}

export async function press(name) {
  await button(name).click();
  await settled(page);
}

export async function choose(label, option) {
  await field(label).selectOption(option);
  await settled(page);
}

export async function reload() {
  await page.reload();
  await settled(page);
}

/** Firefox's driver reports no downloads, so there the page's link is read in place of followed. */
async function linkedFile(name) {
  await page.evaluate(() => {
    const blobs = [];
    URL.createObjectURL = (blob) => `blob:${blobs.push(blob)}`;
    HTMLAnchorElement.prototype.click = function () {
      window.linked = Promise.all([this.download, blobs.at(-1).text()]);
    };
  });
  await button(name).click();
  return page.evaluate(() => window.linked);
}

async function downloadedFile(name) {
  const [file] = await Promise.all([page.waitForEvent("download"), button(name).click()]);
  return [file.suggestedFilename(), readFileSync(await file.path(), "utf8")];
}

/** Saves what the button downloads into the server's folder, and returns its text. */
export async function download(name) {
  const [fileName, text] = await (IS_FIREFOX ? linkedFile : downloadedFile)(name);
  writeFileSync(join(server.folder, fileName), text);
  return text;
}

/** Drops files, each a name and a buffer or text, and waits for the verdict on them. */
export async function drop(files) {
  const listed = Object.entries(files).map(([name, data]) => [name, [...Buffer.from(data)]]);
  await page.evaluate(async (listed) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of listed)
      dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    const began = new Promise((resolve) =>
      new MutationObserver(resolve).observe(document.querySelector(".workbench"), {
        attributeFilter: ["aria-busy"],
      }),
    );
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    await began;
  }, listed);
  await settled(page);
}
