import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  button,
  choose,
  errors,
  field,
  figure,
  fill,
  headline,
  open,
  page,
  press,
  reload,
  row,
  scenario,
  server,
  texts,
} from "./user.js";

const pinned = () => page.getByText(/^Pinned/).innerText();
const ratio = async () => Number((await pinned()).match(/takes (\S+) times/)[1]);
const marked = (look) => page.locator(`.fabric .${look}`).count();
const click = (cable) => page.locator(".target", { hasText: cable }).dispatchEvent("click");

test("a link is clicked, slowed, cut and restored beside a pinned result", async () => {
  await open("cluster");
  assert.ok(await figure("From the formula to the simulation").isVisible());
  await press("Pin this result");
  await click("leaf0--spine0");
  assert.equal(await field("Link").inputValue(), "leaf0--spine0");
  await press("Slow to a tenth");
  const slowed = await ratio();
  assert.deepEqual([await marked("slow"), await marked("cut")], [1, 0]);
  const bars = await texts("The pinned result and this one");
  assert.ok(bars.includes((await headline()).match(/takes (\S+ \w+)/)[1]));
  await press("Cut");
  await reload();
  // Routing goes round a dead link, but still sprays over a slow one.
  assert.ok(slowed > 1.5 && (await ratio()) < slowed);
  assert.deepEqual([await marked("slow"), await marked("cut")], [0, 1]);
  await press("Restore");
  assert.doesNotMatch(await scenario(), /impairment/);
});

test("the critical path names its culprit, and the map marks it", async () => {
  await open("cluster");
  await click("leaf1--spine2");
  await press("Slow to a tenth");
  assert.match(await page.locator(".culprit").innerText(), /^leaf1--spine2 ran at 10%/);
  assert.ok(await figure("The critical path").isVisible());
  const points = (look) => page.locator(`.fabric .${look}`).first().getAttribute("points");
  assert.equal(await points("halo"), await points("slow"));
  const legend = await page.locator(".legend text").allTextContents();
  for (const name of ["idle", "slowed", "cut", "culprit leaf1--spine2"])
    assert.ok(legend.includes(name), name);
});

test("Cut takes one of several parallel cables, unless all are chosen", async () => {
  // Each leaf has 8 uplinks, 4 to each of two spines.
  await open(
    "cluster",
    `include = "dgx-h100"
    fabric = { nodes = 4, kind = "fat-tree", switch_ports = 16 }
    workload = { op = "all-to-all", size = "64MiB" }`,
  );
  await press("Pin this result");
  await click("leaf0--spine0");
  assert.match(
    await field("Link").locator(":checked").innerText(),
    /#\d: one of 4 parallel cables/,
  );
  await press("Cut");
  const one = await ratio();
  await press("Restore");
  await choose("Link", "leaf0--spine0: all 4 parallel cables");
  await press("Cut");
  assert.ok(one > 1 && one < 1.4 && (await ratio()) > 1.5, `${one}, ${await ratio()}`);
});

test("a comparison lists what differs, and has no ratio between different kinds of work", async () => {
  await open("cluster");
  await press("Pin this result");
  const text = await scenario();
  await fill("Scenario", `# A remark\n${text}`);
  assert.match(await pinned(), /Now change something/);
  // The two texts have the same lines, in another order.
  const faults = (a, b) =>
    `${text}[[impairment]]\non = "${a}"\nlatency = "1ms"\n[[impairment]]\non = "${b}"\nlatency = "1us"`;
  await fill("Scenario", faults("leaf0", "spine0"));
  await press("Pin this result");
  await fill("Scenario", faults("spine0", "leaf0"));
  assert.deepEqual(await row("impairment.on"), ["impairment.on", "leaf0", "spine0"]);

  await fill("Scenario", text);
  await choose("Job", "train llama3-70b");
  assert.match(
    await pinned(),
    /one all-reduce, and this of one training step, so they have no ratio/,
  );
  assert.equal(await figure("The pinned result").count(), 0);
  const parts = await texts("The parts of a training step");
  for (const name of ["compute", "pipeline bubble", "tensor parallelism"])
    assert.ok(parts.includes(name), name);
  assert.equal(parts.at(-1), (await headline()).match(/takes (\S+ \w+)/)[1]);
});

test("an included file keeps its faults, its name and its values", async () => {
  const faults =
    '[[impairment]]\nlatency = "1ms"\n[[impairment]]\non = "node1/nic0"\nbandwidth_share = "90%"';
  writeFileSync(
    join(server.folder, "cluster.toml"),
    `include = "dgx-h100"\nfabric.nodes = 3\nworkload.size = "1MiB"\n${faults}`,
  );
  await open("cluster", 'include = "cluster.toml"');
  assert.equal(await field("Nodes").inputValue(), "3");
  assert.match(await field("The matching command").innerText(), /run cluster-changed\.toml/);
  await press("Slow to half");
  assert.match(await scenario(), /1ms.*90%.*50%/s);
  assert.ok(await button("Slow to half").evaluate((element) => element === document.activeElement));
});

test("the only fault of an included file stays restored while others come and go", async () => {
  writeFileSync(
    join(server.folder, "faulty.toml"),
    `include = "dgx-h100"\nfabric.nodes = 3\nworkload.size = "1MiB"
    impairment = { on = "node1/nic0", bandwidth_share = "10%" }`,
  );
  await open("cluster", 'include = "faulty.toml"');
  await press("Restore");
  const healthy = await headline();
  await press("Slow to a tenth");
  assert.deepEqual([await errors(), await marked("slow")], [[], 1]);
  await press("Restore");
  assert.deepEqual([await headline(), await marked("slow")], [healthy, 0]);
});

test("advice names the page's controls, and no flag of the shell", async () => {
  await open("cluster");
  await fill("Scenario", `${await scenario()}[impairment]\njitter = "5us"`);
  const shownText = await page.locator(".results").innerText();
  assert.match(shownText, /“Repeats” set to 20 gives error bars/);
  assert.doesNotMatch(shownText, / --[a-z]/);
});

test("every choice of the cluster's menus has an answer", async () => {
  // The critical path is slow in a build for tests, and another test looks at it.
  await page.addInitScript(() => {
    const realFetch = fetch;
    const empty = '{"result":{},"answer":"","sections":[],"map":null}\n';
    window.fetch = async (path, ...rest) =>
      path === "api/explain" ? new Response(empty) : realFetch(path, ...rest);
  });
  for (const label of ["Preset", "Fabric", "Routing", "Placement", "Job"]) {
    await page.goto("about:blank");
    await open("cluster");
    for (const option of await field(label).locator("option:not([hidden])").allTextContents()) {
      await choose(label, option);
      assert.deepEqual(await errors(), [], option);
      assert.equal(await field(label).inputValue(), option);
    }
  }
});
