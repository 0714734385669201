import assert from "node:assert/strict";
import { test } from "node:test";
import {
  choose,
  field,
  figure,
  fill,
  headline,
  open,
  page,
  press,
  scenario,
  texts,
} from "./user.js";

const bars = () => page.locator(".bars .compute").count();
const stragglers = () => page.locator("g:has(> .rank.late)").allTextContents();
const utilisation = () => field("GPU utilisation").evaluate((meter) => meter.value);

test("the ring steps through both phases, and shows resends and the late rank", async () => {
  await open("ring");
  await fill("Packet loss", "0.01");
  await fill("Straggler's time", "2");
  assert.match(await page.locator("g:has(> .waited-for)").textContent(), /GPU 1/);
  await field("Time").fill("950");
  assert.ok((await page.locator(".chunk.resent").count()) > 0);

  await field("Time").fill("0");
  const captions = [];
  for (let step = 0; step < 14; step++) {
    await press("Step");
    captions.push(await headline());
  }
  assert.match(captions[5], /step 1: 6 of 14 .* reduce-scatter/);
  assert.match(captions[6], /step 1: 7 of 14 .* all-gather/);
  assert.match(captions[13], /step 1: 14 of 14 .* complete/);
  assert.equal(await page.locator('.scene rect[fill][height="22"]').count(), 8 * 8);
  await press("Step");
  assert.match(await headline(), /step 2: 0 of 14/);
});

test("the chart gains a bar as each training step plays, and fits the window", async () => {
  await open("ring");
  assert.equal(await bars(), 1);
  await choose("Speed", "16×");
  await press("Play");
  await page.locator(".bars .compute").nth(2).waitFor();
  await press("Pause");
  assert.equal(await bars(), Number((await headline()).match(/step (\d+)/)[1]));
  const axes = await texts("Time of each training step");
  for (const text of ["0 s", "400 ms", "40", "training step"]) assert.ok(axes.includes(text), text);
  await page.evaluate(() => scrollTo(0, 0));
  const { y, height } = await figure("Time of each training step").boundingBox();
  assert.ok(y + height <= 800, `${y + height}`);
});

test("only a real straggler is marked, and a worse one lowers the utilisation", async () => {
  await open("ring");
  const before = await utilisation();
  await fill("Straggler's time", "2");
  assert.ok((await utilisation()) < before);
  await fill("Parameters", "70");
  assert.deepEqual(await stragglers(), ["GPU 1"]);
  await fill("Parameters", "1");
  await fill("Straggler's time", "1");
  await fill("Straggler's noise", "0");
  assert.deepEqual(await stragglers(), []);

  await fill("Jitter", "0");
  await fill("Packet loss", "0");
  assert.doesNotMatch(await scenario(), /straggler|noise|impairment/);
  // 0.2 s of compute, and 2 x 7/8 x 2 GB at 25 GB/s.
  assert.equal((await utilisation()).toFixed(4), (0.2 / 0.34).toFixed(4));
  await field("Training step").fill("39");
  assert.equal(await bars(), 40);
  await page.getByText("This ring takes 140 ms. No GPU is a straggler.").waitFor();
});

test("the ring turns, has an arrow on each link, and hides no label", async () => {
  await open("ring");
  await fill("Packet loss", "0.01");
  const place = () =>
    page.locator("g:has(> .rank)", { hasText: "GPU 0" }).getAttribute("transform");
  const before = await place();
  await page.locator(".scene").dragTo(page.locator(".scene"), { targetPosition: { x: 40, y: 40 } });
  assert.notEqual(await place(), before);
  for (const nodes of [3, 8, 16]) {
    await fill("Nodes", `${nodes}`);
    await field("Time").fill("800");
    assert.equal(await page.locator(".arrow").count(), nodes);
    const places = new Set();
    for (let turn = 0; turn < 16; turn++) {
      await page.locator(".scene").press("ArrowLeft");
      places.add(await place());
      const hidden = await page.locator(".scene").evaluate((scene) => {
        const box = (shape) => shape.getBoundingClientRect();
        const meet = (a, b) =>
          a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        const shapes = [...scene.querySelectorAll(".rank, text.late, text.resent")];
        const labels = shapes.filter((shape) => shape.tagName === "text");
        return labels
          .filter((label) =>
            shapes.some((other) => other !== label && meet(box(label), box(other))),
          )
          .map((label) => label.textContent);
      });
      assert.deepEqual(hidden, [], `${nodes} nodes`);
    }
    assert.equal(places.size, 16);
  }
});
