// Draws each view, light, dark and at a phone's width, and times its answer to a slider:
// FABRICSIM=../target/release/fabricsim node tests/screenshots.js FOLDER

import { join } from "node:path";
import { launch, serve, settled } from "./browser.js";

const LOOKS = {
  light: { viewport: { width: 1200, height: 760 } },
  dark: { viewport: { width: 1200, height: 760 }, colorScheme: "dark" },
  phone: { viewport: { width: 375, height: 700 } },
};
const SLIDERS = {
  calculator: "Bandwidth slider",
  ring: "Bandwidth slider",
  cluster: "Oversubscription slider",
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

const server = await serve();
const browser = await launch();
for (const [look, options] of Object.entries(LOOKS)) {
  const page = await browser.newPage({ ...options, reducedMotion: "reduce" });
  for (const view of ["calculator", "ring", "cluster", "log"]) {
    await page.goto(`${server.address}#${view}`);
    await page.locator(`a[aria-current][href="#${view}"]`).waitFor();
    await settled(page);
    if (view === "ring") await page.getByLabel("Time", { exact: true }).fill("560");
    if (view === "log") await page.getByText("Try a simulated log").click();
    await settled(page);
    await page.screenshot({
      path: join(process.argv[2], `${view}-${look}.png`),
      fullPage: look !== "light",
    });
    if (look !== "light" || !SLIDERS[view]) continue;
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
}
await browser.close();
server.stop();
