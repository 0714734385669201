import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { BINARY, IS_FIREFOX, serve, settled } from "./browser.js";
import {
  button,
  choose,
  download,
  drop,
  errors,
  field,
  figure,
  fill,
  headline,
  link,
  open,
  page,
  press,
  reload,
  row,
  scenario,
  server,
  shown,
} from "./user.js";

/** It would run for many minutes. */
const LONG = 'include = "dgx-h100"\nfabric.nodes = 64\nengine.level = "packet"';
const SMALL_DESIGN =
  'include = "dgx-h100"\nfabric = { nodes = 4, switch_ports = 16 }\nworkload.size = "1MiB"';

const tab = (name) => page.getByRole("link", { name }).click();

test("the text, the controls, the address and the download agree", async () => {
  await open("calculator");
  const text = await scenario();
  await fill("Scenario", `${text}oops`);
  assert.match(await page.locator(".editor .error").innerText(), /^Line 16: not valid TOML/);
  await fill("Scenario", text.replace("nodes = 8", "nodes = 2 # ours & more"));
  assert.equal(await field("Nodes").inputValue(), "2");
  await fill("Nodes", "4");
  await page.waitForFunction(() => location.hash.includes("nodes+%3D+4"));
  const address = await page.evaluate(() => location.href);
  await page.goto("about:blank");
  await page.goto(address);
  await settled(page);
  assert.match(await scenario(), /nodes = 4 # ours & more/);
  assert.deepEqual(await row("Communication time"), ["840 ms", "840 ms"]);

  await download("Download scenario");
  const command = (await field("The matching command").innerText()).split("\n").at(-1).split(" ");
  const options = { cwd: server.folder, stdio: "pipe" };
  const printed = execFileSync(BINARY, [...command.slice(1), "--json"], options);
  assert.deepEqual(JSON.parse(printed), JSON.parse(await download("Download result")));
});

test("long work shows progress beside the answer, and gives way to Cancel or to newer work", async () => {
  await open("cluster");
  const quick = await scenario();
  const answer = await headline();
  await field("Scenario").fill(LONG);
  await field("Progress").waitFor();
  const [strip, output] = await Promise.all(
    [".status", ".output"].map((part) => page.locator(part).boundingBox()),
  );
  assert.ok(strip.y + strip.height <= output.y);
  await page.locator(".results").waitFor({ state: "hidden" });
  await press("Cancel");
  assert.ok(await page.locator(".results").isHidden());

  await button("Run again").click();
  await field("Progress").waitFor();
  await fill("Scenario", quick);
  assert.equal(await headline(), answer);
});

test("abandoned runs of a large all-to-all leave every view answering", async () => {
  await open("cluster");
  await choose("Job", "all-to-all");
  await field("Nodes").fill("1024");
  for (let move = 0; move < 10; move++) {
    const asked = page.waitForResponse("**/api/run");
    await field("Size slider").press(move % 2 ? "ArrowLeft" : "ArrowRight");
    await asked;
  }
  await press("Cancel");
  await tab("Calculator");
  await shown("calculator");
  assert.match(await headline(), /980 ms/);
});

test("a request that waits says so, and runs when its turn comes", async () => {
  await open("calculator");
  const scripts = new AbortController();
  const headers = { Accept: "application/x-ndjson" };
  const request = { method: "POST", headers, body: JSON.stringify({ scenario: LONG }) };
  const running = [];
  for (let turn = 0; turn < 8; turn++) {
    const { body } = await fetch(`${server.address}api/run`, {
      ...request,
      signal: scripts.signal,
    });
    running.push(body.getReader());
    await running.at(-1).read();
  }
  await field("Nodes").fill("4");
  await page.getByText("Waiting for other simulations").waitFor();
  scripts.abort();
  await settled(page);
  assert.match(await headline(), /840 ms/);
});

test("Back and Forward bring each scenario back", async () => {
  await open("calculator");
  const other = (await scenario()).replace("nodes = 8", "nodes = 2");
  await field("Nodes").fill("4");
  await page.getByText("Communication takes 840 ms").waitFor();
  await page.evaluate((hash) => (location.hash = hash), link("calculator", other));
  await page.getByText("Communication takes 560 ms").waitFor();
  await page.evaluate(() => history.back());
  await page.getByText("Communication takes 840 ms").waitFor();
  await page.evaluate(() => history.forward());
  await page.getByText("Communication takes 560 ms").waitFor();
  await fill("Parameters", "");
  assert.equal(await field("Parameters").getAttribute("aria-invalid"), "true");
});

test("a reload keeps every view, and logs that are too long for an address", async () => {
  await open("calculator");
  await fill("Nodes", "4");
  await tab("Check a log");
  await shown("log");
  const log = execFileSync(BINARY, ["bench", "dgx-h100", "--nodes=2", "-b", "64M", "-e", "64M"]);
  await drop({ "long.log": `${"# A remark\n".repeat(60_000)}${log}` });
  await tab("Ring");
  await shown("ring");
  await reload();
  await tab("Check a log");
  await shown("log");
  assert.match(await headline(), /^PASS/);
  await tab("Calculator");
  await shown("calculator");
  assert.match(await headline(), /840 ms/);
});

test("edits reach the download while the server is stopped, and the comments return with it", async (t) => {
  let own = await serve();
  t.after(() => own.stop());
  await open("calculator", undefined, own);
  await fill("Scenario", (await scenario()).replace("nodes = 8", "nodes = 8 # ours"));
  await own.stop();
  await fill("Nodes", "4");
  await fill("Straggler's time", "2");
  await fill("Price per GPU", "");
  assert.match((await errors())[0], /does not answer/);
  assert.match(await download("Download scenario"), /# ours/);
  const options = { cwd: server.folder, stdio: "pipe" };
  const { training } = JSON.parse(
    execFileSync(BINARY, ["run", "calculator.toml", "--json"], options),
  );
  assert.deepEqual([training.step_s.toFixed(3), training.cost_per_million_tokens], ["2.840", null]);

  own = await serve({ port: new URL(own.address).port });
  await press("Run again");
  assert.match(await scenario(), /^nodes = 4 # ours$/m);
  assert.deepEqual(await row("Step time"), ["1.84 s", "2.84 s"]);
});

test("every figure downloads as an SVG file with its texts and colours", async () => {
  for (const [view, count, text] of [
    ["calculator", 2],
    ["ring", 2],
    ["cluster", 3],
    ["design", 1, SMALL_DESIGN],
  ]) {
    await open(view, text);
    const figures = await page.locator("figure:visible").all();
    assert.equal(figures.length, count, view);
    for (const one of figures) {
      const file = await download(await one.getByRole("button").getAttribute("aria-label"));
      const read = await page.evaluate((file) => {
        const root = new DOMParser().parseFromString(file, "image/svg+xml").documentElement;
        return [root.namespaceURI, root.querySelectorAll("text[fill]").length];
      }, file);
      assert.deepEqual(read, ["http://www.w3.org/2000/svg", await one.locator("text").count()]);
      assert.doesNotMatch(file, /var\(/);
    }
  }
});

test("compute has one colour, whether the page or the server draws it", async () => {
  const colour = (shape) => shape.evaluate((shape) => getComputedStyle(shape).fill);
  await open("ring");
  const onPage = await colour(page.locator(".bars .compute"));
  await open("calculator");
  assert.equal(await colour(figure("Compute against").locator("rect").nth(1)), onPage);
});

test("every view fits a phone, in the dark too", async () => {
  await page.setViewportSize({ width: 340, height: 700 });
  for (const view of ["calculator", "ring", "cluster", "design", "log"]) {
    await open(view, view === "design" ? SMALL_DESIGN : undefined);
    if (view === "log") await press("Try simulated logs");
    assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 340, view);
  }
  // Firefox cannot be told to be dark while it runs.
  if (IS_FIREFOX) return;
  await page.emulateMedia({ colorScheme: "dark" });
  const ground = figure("Bus bandwidth").first().locator("rect").first();
  const fill = await ground.evaluate((shape) => getComputedStyle(shape).fill);
  assert.ok(fill.match(/\d+/g).every((channel) => channel < 64));
});
