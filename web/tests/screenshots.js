// Draws each view and state, light, dark and at a phone's width, and times the answer to a slider:
// FABRICSIM=../target/release/fabricsim node tests/screenshots.js FOLDER

import { join } from "node:path";
import { launch, serve, settled } from "./browser.js";

const LOOKS = {
  light: { viewport: { width: 1280, height: 800 } },
  dark: { viewport: { width: 1280, height: 800 }, colorScheme: "dark" },
  phone: { viewport: { width: 375, height: 700 } },
};
const SLIDERS = {
  calculator: "Bandwidth slider",
  ring: "Bandwidth slider",
  cluster: "Oversubscription slider",
  design: "Switch slider",
};

const fill = (label, text) => (page) => page.getByLabel(label, { exact: true }).fill(text);
const choose = (label, option) => (page) =>
  page.getByLabel(label, { exact: true }).selectOption(option);
const press = (name) => (page) => page.getByRole("button", { name, exact: true }).click();

/** Each picture's view, and what is done before it is taken. */
const PICTURES = {
  calculator: ["calculator"],
  "calculator-faults": [
    "calculator",
    fill("Packet loss", "1e-3"),
    fill("Straggler's time", "1.5"),
    fill("Memory", "80"),
    choose("Cost against", "packet loss"),
  ],
  "calculator-mistake": ["calculator", fill("Packet loss", "some")],
  ring: ["ring", fill("Training step", "27"), fill("Time", "560")],
  "ring-lossy": ["ring", fill("Nodes", "16"), fill("Packet loss", "0.01"), fill("Time", "700")],
  cluster: ["cluster"],
  "cluster-slowed": ["cluster", choose("Link", "leaf0--spine0"), press("Slow to a tenth")],
  "cluster-compared": [
    "cluster",
    choose("Job", "train llama3-70b"),
    press("Pin this result"),
    choose("Link", "leaf0--spine0"),
    press("Slow to a tenth"),
    choose("Link", "leaf2--spine5"),
    press("Cut"),
  ],
  design: ["design"],
  "log-empty": ["log"],
  log: ["log", press("Try simulated logs")],
};

/** The time from a slider's move until its answer stands on the page. */
function timeOneMove(slider, direction) {
  const results = document.querySelector(".results");
  const bench = document.querySelector(".workbench");
  slider.stepUp(direction);
  const start = performance.now();
  slider.dispatchEvent(new Event("input"));
  return new Promise((resolve) => {
    let first;
    const watcher = new MutationObserver(() => {
      if (results.dataset.state === "current") first ??= performance.now() - start;
      if (bench.hasAttribute("aria-busy")) return;
      watcher.disconnect();
      resolve([first, performance.now() - start]);
    });
    watcher.observe(bench, { attributes: true, subtree: true });
  });
}

async function timeSlider(page, view) {
  const moves = [];
  for (let move = 0; move < 11; move++) {
    moves.push(await page.getByLabel(SLIDERS[view]).evaluate(timeOneMove, move % 2 ? 1 : -1));
  }
  const median = (index) =>
    moves
      .map((times) => times[index])
      .sort((a, b) => a - b)[5]
      .toFixed(0);
  console.log(`${view}: first answer after ${median(0)} ms, all of it after ${median(1)} ms`);
}

const [folder, only = ""] = process.argv.slice(2);
const server = await serve();
const browser = await launch();
for (const [look, options] of Object.entries(LOOKS)) {
  for (const [name, [view, ...actions]] of Object.entries(PICTURES)) {
    if (!`${name}-${look}`.match(only)) continue;
    const page = await browser.newPage({ ...options, reducedMotion: "reduce" });
    page.on("pageerror", (error) => console.error(error));
    await page.goto(`${server.address}#${view}`);
    await settled(page);
    for (const action of actions) {
      await action(page);
      await settled(page);
    }
    await page.evaluate(() => scrollTo(0, 0));
    await page.screenshot({
      path: join(folder, `${name}-${look}.png`),
      fullPage: look !== "light",
    });
    if (look === "light" && SLIDERS[name]) await timeSlider(page, view);
    await page.close();
  }
}
await browser.close();
server.stop();
