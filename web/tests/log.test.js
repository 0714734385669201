import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BINARY, newFolder, serve } from "./browser.js";
import { drop, errors, field, figure, fill, headline, open, page, press, reload } from "./user.js";

function bench(...words) {
  return `${execFileSync(BINARY, ["bench", "dgx-h100", "-b", "32M", "-e", "64M", ...words])}`;
}

/** The lines that name each rank's host. */
function ranksOn(hosts, gpus) {
  const all = hosts.flatMap((host) => Array(gpus).fill(host));
  return all.map((host, rank) => `#  Rank ${rank} Group 0 Pid ${rank} on ${host}\n`).join("");
}

const charts = () => figure("Bus bandwidth").evaluateAll((all) => all.map((one) => one.ariaLabel));

test("logs of host pairs name the slow host first, and blame only that host", async () => {
  await open("log");
  await press("Try simulated logs");
  await reload();
  assert.match(await headline(), /^FAIL/);
  assert.equal(await page.locator(".key-figures dd").innerText(), "node2");
  const causes = await page.locator(".results li strong").allTextContents();
  assert.match(causes[0], /^At node2, every NIC runs at 2\d/);
  assert.ok(causes.every((cause) => cause.startsWith("At node2") && !/ring|tree/.test(cause)));
  assert.deepEqual(
    (await charts()).map((title) => title.match(/node\d \+ node\d/)[0]),
    ["node0 + node1", "node0 + node2", "node1 + node2"],
  );
  assert.equal(await page.locator(".results pre:visible").count(), 0);
});

test("real logs replace the example, and count once", async () => {
  await open("log");
  await press("Try simulated logs");
  const healthy = bench("--nodes=2");
  await drop({ "<i>it's.log": Buffer.from(`\ufeff${healthy}`, "utf16le") });
  assert.match(await headline(), /^PASS/);
  await drop({ "<i>it's.log": healthy, "copy.log": healthy.replaceAll("\n", "\r\n") });
  assert.equal((await charts()).length, 1);
  assert.equal(
    await field("The matching command").innerText(),
    "fabricsim accept log.toml '<i>it'\\''s.log' --size-from-log",
  );
  assert.equal(await page.locator("i").count(), 0);
});

test("a log that cannot be judged is refused in the page's words", async () => {
  await open("log");
  await fill("Paste a log, or drop files", "hello");
  assert.match((await errors())[0], /^pasted.log/);
  await fill("Paste a log, or drop files", bench("--nodes=2"));
  await fill("Smallest size checked", "1GiB");
  assert.match((await errors())[0], /lower “Smallest size checked”$/);
});

test("the counts of nodes and GPUs come from each log", async () => {
  await open("log");
  const hosts = Array.from("abcdefghij");
  await drop({
    "ten.log": ranksOn(hosts, 8) + bench("--nodes=10"),
    "single.log": ranksOn(hosts.slice(0, 2), 1) + bench("--set", "workload.ranks=[0, 8]"),
  });
  assert.match(await headline(), /^PASS/);
  const titles = await page.locator(".results h2").allInnerTexts();
  for (const size of ["80 GPUs in 10 nodes", "2 GPUs in 2 nodes"])
    assert.ok(
      titles.some((title) => title.includes(size)),
      `${titles}`,
    );
});

test("a served training job does not keep logs from being checked", async (t) => {
  const folder = newFolder();
  writeFileSync(
    join(folder, "training.toml"),
    `include = "dgx-h100"\nfabric.nodes = 16\nstraggler = { ranks = [100], slowdown = 2 }
    [workload]\nkind = "training"\nmodel = "llama3-70b"\nsequence = 8192
    global_batch = 128\ntp = 8\npp = 4`,
  );
  const own = await serve({ folder, words: ["training.toml"] });
  t.after(() => own.stop());
  await open("log", undefined, own);
  await press("Try simulated logs");
  assert.equal(await page.locator(".key-figures dd").innerText(), "node2");
  await fill("Paste a log, or drop files", bench("--nodes=2"));
  assert.match(await headline(), /^PASS/);
  assert.equal(await page.locator(".warning").count(), 0);
});
