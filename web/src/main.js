// Shows the view that the address names. Each view keeps its state while another is shown.

import { readAddress } from "./address.js";
import * as api from "./api.js";
import { calculator } from "./views/calculator.js";
import { cluster } from "./views/cluster.js";
import { log } from "./views/log.js";
import { ring } from "./views/ring.js";
import { Workbench } from "./workbench.js";

const start = await api.start();
const workbenches = new Map([
  ["calculator", new Workbench(calculator)],
  ["ring", new Workbench(ring)],
  ["cluster", new Workbench((frame) => cluster(frame, start))],
  ["log", new Workbench((frame) => log(frame, start))],
]);

function route() {
  const address = readAddress();
  const first = start.scenario === null ? "calculator" : "cluster";
  const name = workbenches.has(address.name) ? address.name : first;
  for (const link of document.querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  const workbench = workbenches.get(name);
  if (!workbench) return;
  document.querySelector("main")?.replaceChildren(workbench.element);
  workbench.open(address.saved);
}

addEventListener("hashchange", route);
route();
