import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { settled } from "./browser.js";
import {
  choose,
  field,
  figure,
  fill,
  headline,
  open,
  page,
  reload,
  row,
  scenario,
  server,
  texts,
} from "./user.js";

test("the calculator opens on the closed form, and follows the keyboard", async () => {
  await open("calculator");
  // 2 x 7/8 x 14 GB at 25 GB/s, beside 1 s of compute.
  assert.match(await headline(), /980 ms.*49\.5%/);
  const large = await page.locator(".key-figures dd").allInnerTexts();
  assert.deepEqual(large, ["1.98 s", "49.5%", "16,549", "$0.618"]);
  await field("Bandwidth slider").press("ArrowRight");
  await settled(page);
  assert.deepEqual(await row("Communication time"), ["490 ms", "490 ms"]);
  // The server drew the bars, and the page wrote the table, in the same units.
  const bars = await texts("Compute against communication");
  for (const text of ["formula", "simulation", "490 ms", "1.49 s"]) assert.ok(bars.includes(text));
  // 6 x 7e9 x 4096 FLOPs at 400 TFLOP/s.
  await fill("or sustained rate", "400");
  assert.deepEqual(await row("Compute of"), ["430.1 ms", "430.1 ms"]);
  assert.equal(await field("Compute time").inputValue(), "");
});

test("each fault pulls the simulation from the formula", async () => {
  await open("calculator");
  for (const [label, value, none] of [
    ["Jitter", "10", "0"],
    ["Packet loss", "0.1", "0"],
    ["Straggler's time", "1.5", "1"],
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

test("the curve starts from the scenario without its fault", async () => {
  await open("calculator");
  assert.equal(await figure("What jitter adds to $0.618").locator("circle").count(), 8);
  await fill("Straggler's time", "1.5");
  await choose("Cost against", "packet loss");
  // A step of 2.48 s costs 0.618 x 2.48 / 1.98. Selective repeat adds under 1% to that.
  const ticks = await texts("What packet loss adds to $0.774");
  assert.ok(ticks.includes("0.2%") && !ticks.includes("25%"), `${ticks}`);
});

test("a mistake stands beside its field in the page's words, and no old answer with it", async () => {
  await open("calculator");
  await fill("Bandwidth", "<b>fast");
  const note = page.locator(`#${await field("Bandwidth").getAttribute("aria-describedby")}`);
  assert.match(await note.innerText(), /<b>fast/);
  assert.doesNotMatch(await note.innerText(), /nic_bandwidth/);
  assert.equal(await field("Bandwidth").inputValue(), "<b>fast");
  assert.ok(await page.locator(".results").isHidden());
  await fill("Bandwidth", "50GB/s");
  assert.deepEqual(await row("Communication time"), ["490 ms", "490 ms"]);
  assert.ok(await note.isHidden());
});

test("a value with its own unit puts the slider in its place", async () => {
  await open("calculator");
  await fill("Bandwidth", "400");
  const place = await field("Bandwidth slider").inputValue();
  await fill("Bandwidth", "10");
  await fill("Bandwidth", "50GB/s");
  await reload();
  assert.equal(await field("Bandwidth slider").inputValue(), place);
  assert.equal(await field("Bandwidth slider").getAttribute("aria-valuetext"), "50GB/s = 400 Gb/s");
});

test("a share means the same in its field as in the scenario", async () => {
  await open("calculator");
  await fill("Packet loss", "1e-4");
  assert.equal(await field("Packet loss slider").getAttribute("aria-valuetext"), "1e-4 = 0.01 %");
  assert.match(await scenario(), /loss = 0\.0001\n/);
  await reload();
  assert.equal(await field("Packet loss").inputValue(), "0.01");
});

test("nodes are called nodes, with their GPUs", async () => {
  await open("cluster");
  assert.equal(await field("Nodes slider").getAttribute("aria-valuetext"), "8 × 8 GPUs");
  await open("calculator");
  assert.equal(await field("Nodes slider").getAttribute("aria-valuetext"), "8 × 1 GPU");
});

test("too little memory and a single draw are said right below the headline", async () => {
  await open("calculator");
  const notices = () => page.locator(".headline + .notices").innerText();
  assert.doesNotMatch(await notices(), /memory|draw/);
  await fill("Memory", "80");
  await fill("Jitter", "1");
  assert.match(await notices(), /^This job does not fit in memory.*One random draw.*112 GB/s);
  await fill("Repeats", "3");
  assert.doesNotMatch(await notices(), /draw/);
});

test("a fault of an included file can be set to zero", async () => {
  await open("calculator");
  const text = `${await scenario()}\n[impairment]\njitter = "10ms"`;
  writeFileSync(join(server.folder, "jittery.toml"), text);
  await fill("Scenario", 'include = "jittery.toml"');
  await fill("Jitter", "0");
  assert.deepEqual(await row("Step time"), ["1.98 s", "1.98 s"]);
});
