import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { BINARY, launch, serve, settled } from "./browser.js";

/** It would run for many minutes. */
const LONG = 'include = "dgx-h100"\nfabric.nodes = 64\nengine.level = "packet"';

let server, browser, page, faults;

before(async () => {
  server = await serve();
  browser = await launch();
});

after(async () => {
  await browser.close();
  server.stop();
});

beforeEach(async () => {
  page = await browser.newPage({ reducedMotion: "reduce" });
  faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => {
    if (!request.url().startsWith(server.address)) faults.push(request.url());
  });
});

afterEach(async () => {
  await page.close();
  assert.deepEqual(faults, []);
});

const field = (label) => page.getByLabel(label, { exact: true });
const button = (name) => page.getByRole("button", { name, exact: true });
const headline = () => page.locator(".headline").innerText();
const row = (label) => page.getByRole("row", { name: label }).getByRole("cell").allInnerTexts();

async function open(view) {
  await page.goto(`${server.address}#${view}`);
  await page.locator(`a[aria-current][href="#${view}"]`).waitFor();
  await settled(page);
}

async function fill(label, text) {
  await field(label).fill(text);
  await settled(page);
}

async function press(name) {
  await button(name).click();
  await settled(page);
}

async function choose(label, option) {
  await field(label).selectOption(option);
  await settled(page);
}

async function reloadWith(word) {
  await page.waitForURL((url) => url.hash.includes(word));
  await page.reload();
  await settled(page);
}

test("the calculator opens on the closed form, and follows the keyboard", async () => {
  await open("calculator");
  assert.match(await headline(), /0\.98 s.*49\.5%.*\$0\.62/);
  await field("Bandwidth slider").press("ArrowRight");
  await settled(page);
  assert.deepEqual(await row("Communication time"), ["0.49 s", "0.49 s"]);
  // 6 x 7e9 x 4096 FLOPs at 400 TFLOP/s.
  await fill("or sustained rate", "400");
  assert.deepEqual(await row("Compute of"), ["0.43 s", "0.43 s"]);
  assert.equal(await field("Compute time").inputValue(), "");
});

test("each fault pulls the simulation from the formula", async () => {
  await open("calculator");
  for (const [label, value, none] of [
    ["Jitter", "10", "0"],
    ["Packet loss", "1", "0"],
    ["Straggler's compute", "1.5", "1"],
  ]) {
    await fill(label, value);
    const [formula, simulation] = (await row("Tokens per second")).map((text) =>
      Number(text.replace(",", "")),
    );
    assert.equal(formula, 16549);
    assert.ok(simulation < formula, label);
    await fill(label, none);
    assert.deepEqual(await row("Step time"), ["1.98 s", "1.98 s"]);
  }
});

test("a mistake stands beside its field, and no old answer with it", async () => {
  await open("calculator");
  await fill("Bandwidth", "<b>fast");
  const note = page.locator(`#${await field("Bandwidth").getAttribute("aria-describedby")}`);
  assert.match(await note.innerText(), /<b>fast/);
  assert.equal(await field("Bandwidth").inputValue(), "<b>fast");
  assert.ok(await page.locator(".results").isHidden());
  await fill("Bandwidth", "50GB/s");
  assert.deepEqual(await row("Communication time"), ["0.49 s", "0.49 s"]);
  assert.ok(await note.isHidden());
});

test("the text, the controls, the address and the download agree", async () => {
  await open("calculator");
  const text = await field("Scenario").inputValue();
  await fill("Scenario", `${text}oops`);
  assert.match(await page.locator(".editor .error").innerText(), /^Line 16: not valid TOML/);
  await fill("Scenario", text.replace("nodes = 8", "nodes = 2 # ours & more"));
  assert.equal(await field("GPUs").inputValue(), "2");
  await fill("GPUs", "4");
  await reloadWith("nodes+%3D+4");
  assert.match(await field("Scenario").inputValue(), /nodes = 4 # ours & more/);
  assert.deepEqual(await row("Communication time"), ["0.84 s", "0.84 s"]);

  const saved = {};
  for (const name of ["scenario", "result"]) {
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      button(`Download ${name}`).click(),
    ]);
    saved[name] = join(server.folder, download.suggestedFilename());
    await download.saveAs(saved[name]);
  }
  const command = (await field("The matching command").innerText()).split("\n").at(-1).split(" ");
  const printed = execFileSync(BINARY, [...command.slice(1), "--json"], {
    cwd: server.folder,
    stdio: "pipe",
  });
  assert.deepEqual(JSON.parse(printed), JSON.parse(readFileSync(saved.result)));
});

test("long work shows progress, and gives way to Cancel or to newer work", async () => {
  await open("cluster");
  const quick = await field("Scenario").inputValue();
  const answer = await headline();
  await field("Scenario").fill(LONG);
  await field("Progress").waitFor();
  await page.locator(".results").waitFor({ state: "hidden" });
  await press("Cancel");
  assert.ok(await page.locator(".results").isHidden());

  await button("Run again").click();
  await field("Progress").waitFor();
  await fill("Scenario", quick);
  assert.equal(await headline(), answer);
});

test("the ring steps through both phases, and shows resends and the late rank", async () => {
  await open("ring");
  assert.equal(await page.locator(".chart .compute").count(), 40);
  await fill("Packet loss", "0.01");
  await fill("Straggler's compute", "1");
  await fill("Straggler's compute", "2");
  assert.match(await field("Scenario").inputValue(), /noise/);
  assert.match(await page.locator("g:has(.waited-for)").textContent(), /GPU 1/);
  await field("Time").fill("950");
  assert.ok((await page.locator(".chunk.resent").count()) > 0);

  await field("Time").fill("0");
  const captions = [];
  for (let step = 0; step < 14; step++) {
    await press("Step");
    captions.push(await headline());
  }
  assert.match(captions[5], /^6 of 14 .* reduce-scatter/);
  assert.match(captions[6], /^7 of 14 .* all-gather/);
  assert.match(captions[13], /^14 of 14 .* complete/);
  assert.equal(await page.locator('.scene rect[fill][height="22"]').count(), 8 * 8);
});

test("the ring plays, and turns by a drag and by keys", async () => {
  await open("ring");
  const place = () => page.locator("g:has(.rank)", { hasText: "GPU 0" }).getAttribute("transform");
  const places = [await place()];
  await page.locator(".scene").dragTo(page.locator(".scene"), { targetPosition: { x: 40, y: 40 } });
  places.push(await place());
  await page.locator(".scene").press("ArrowLeft");
  places.push(await place());
  assert.equal(new Set(places).size, 3);
  await press("Play");
  await page.getByText(/^1 of 14/).waitFor();
  await press("Pause");
});

test("a link is clicked, cut and restored beside a pinned result", async () => {
  await open("cluster");
  assert.ok(await page.getByAltText("From the formula to the simulation").isVisible());
  await press("Pin this result");
  await page.locator(".target", { hasText: "leaf0--spine0" }).dispatchEvent("click");
  assert.equal(await field("Link").inputValue(), "leaf0--spine0");
  const ratio = async () =>
    Number((await page.getByText(/^Pinned/).innerText()).match(/takes (\S+) times/)[1]);
  await press("Slow to a tenth");
  const slowed = await ratio();
  await press("Cut");
  await reloadWith("down");
  // Routing goes round a dead link, but still sprays over a slow one.
  assert.ok(slowed > 1.5 && (await ratio()) < slowed);
  assert.equal(await page.locator(".changed").count(), 1);
  await press("Restore");
  assert.doesNotMatch(await field("Scenario").inputValue(), /impairment/);
});

test("an included file keeps its faults, its name and its values", async () => {
  const faults =
    '[[impairment]]\nlatency = "1ms"\n[[impairment]]\non = "node1/nic0"\nbandwidth_share = "90%"';
  writeFileSync(
    join(server.folder, "cluster.toml"),
    `include = "dgx-h100"\nfabric.nodes = 3\nworkload.size = "1MiB"\n${faults}`,
  );
  await open("cluster");
  await fill("Scenario", 'include = "cluster.toml"');
  assert.equal(await field("Nodes").inputValue(), "3");
  assert.match(await field("The matching command").innerText(), /run cluster-changed\.toml/);
  await press("Slow to half");
  assert.match(await field("Scenario").inputValue(), /1ms.*90%.*50%/s);
  assert.ok(await button("Slow to half").evaluate((element) => element === document.activeElement));
});

test("Back loses nothing, and a cleared field is the one that is marked", async () => {
  await open("calculator");
  await page.waitForURL((url) => url.hash.includes("scenario"));
  await field("GPUs").fill("4");
  await open("ring");
  await page.goBack();
  await page.getByText("Communication takes 0.84 s").waitFor();
  await fill("Parameters", "");
  assert.equal(await field("Parameters").getAttribute("aria-invalid"), "true");
});

test("every choice of the cluster's menus has an answer", async () => {
  for (const label of ["Preset", "Fabric", "Routing", "Placement", "Job"]) {
    await page.goto("about:blank");
    await open("cluster");
    // The waterfall is slow in a build for tests, and another test looks at it.
    await page.route("**/api/explain", (route) =>
      route.fulfill({ body: '{"result":{},"answer":"","figures":[]}\n' }),
    );
    for (const option of await field(label).locator("option:not([hidden])").allTextContents()) {
      await choose(label, option);
      assert.deepEqual(await page.locator(".error:not(:empty)").allInnerTexts(), [], option);
      assert.equal(await field(label).inputValue(), option);
    }
  }
});

test("a log is pasted, dropped in UTF-16 or refused", async () => {
  await open("log");
  await press("Try a simulated log");
  await reloadWith("log0");
  assert.match(await headline(), /^FAIL/);
  await fill("Paste a log, or drop files", "hello");
  assert.match(await page.locator(".controls .error:not(:empty)").innerText(), /^pasted.log/);
  await fill("Paste a log, or drop files", "");

  const healthy = execFileSync(BINARY, [
    "bench",
    "dgx-h100",
    "--nodes=2",
    "-b",
    "32M",
    "-e",
    "64M",
  ]);
  const dataTransfer = await page.evaluateHandle(
    (bytes) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], "<i>it's.log"));
      return transfer;
    },
    [...Buffer.from(`\ufeff${healthy}`, "utf16le")],
  );
  await page.dispatchEvent("body", "drop", { dataTransfer });
  await page.getByText(/^PASS/).first().waitFor();
  assert.ok(await page.getByAltText("Bus bandwidth of all-reduce").isVisible());
  assert.equal(
    await field("The matching command").innerText(),
    "fabricsim accept log.toml '<i>it'\\''s.log'",
  );
  assert.equal(await page.locator("i").count(), 0);
});

test("every view fits a phone, in the dark too", async () => {
  await page.setViewportSize({ width: 340, height: 700 });
  await page.emulateMedia({ colorScheme: "dark" });
  for (const view of ["calculator", "ring", "cluster", "log"]) {
    await open(view);
    assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 340, view);
  }
  const ground = await page.evaluate(
    () => getComputedStyle(document.documentElement).backgroundColor,
  );
  assert.ok(ground.match(/\d+/g).every((channel) => channel < 64));
});
