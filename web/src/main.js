// Shows the view that the address names. Each view keeps its state while another is shown.

import { ViewHistory } from "./history.js";
import { start } from "./start.js";
import { calculator } from "./views/calculator.js";
import { cluster } from "./views/cluster.js";
import { design } from "./views/design.js";
import { log } from "./views/log.js";
import { ring } from "./views/ring.js";
import { Workbench } from "./workbench.js";

const states = new ViewHistory();
const workbenches = [calculator, ring, cluster, design, log].map(
  (view) => new Workbench(view, (name, state) => states.save(name, state)),
);

function route() {
  /** @param {string} name */
  const named = (name) => workbenches.find((workbench) => workbench.name === name);
  const workbench =
    named(ViewHistory.viewName()) ?? named(start.scenario === null ? "calculator" : "cluster");
  if (!workbench) return;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#${workbench.name}` ? "page" : null;
  }
  document.querySelector("main")?.replaceChildren(workbench.element);
  workbench.open(states.enter(workbench.name));
}

addEventListener("popstate", route);
route();
