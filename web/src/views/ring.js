// An all-reduce on a ring, message by message, and the training steps that led up to it.

import { slider } from "../controls.js";
import { html } from "../dom.js";
import { percent } from "../format.js";
import { Player } from "./ring-player.js";
import { bandwidth, faults, nodes, parameters } from "./shared-controls.js";

const FIRST_SCENARIO = `[node]
nic_bandwidth = "200Gbps"

[fabric]
kind = "ring"
nodes = 8

[workload]
kind = "training"
parameters = "1B"
compute_time = "0.2s"
steps = 40

[impairment]
jitter = "1ms"
loss = "0.0003%"

[straggler]
ranks = [1]
slowdown = 1.2
noise = 0.08
`;

const KEY =
  "Each colour is one block of the gradients. A GPU's bars show how much of each block's sum it holds. A chunk with a red edge had packets sent again, and the red number counts them.";

/** @param {Training} training */
function utilisation({ overhead }) {
  const meter = html("meter", { value: 1 - overhead, "aria-label": "GPU utilisation" });
  return html(
    "p",
    { class: "row" },
    meter,
    `GPU utilisation: a healthy GPU computes for ${percent(1 - overhead)} of the time.`,
  );
}

/**
 * @param {Frame} frame
 * @returns {View}
 */
export function ring({ edit, notices }) {
  const player = new Player(notices);
  const below = html("div");
  const compute = slider(edit, {
    label: "Compute time",
    key: "workload.compute_time",
    unit: "s",
    stops: [0.05, 0.1, 0.2, 0.5, 1, 2, 5],
  });
  return {
    name: "ring",
    introduction:
      "In the reduce-scatter each GPU gathers one block's sum. In the all-gather those sums go round.",
    firstScenario: FIRST_SCENARIO,
    controls: {
      Job: [parameters(edit), compute],
      Network: [nodes(edit, [2, 3, 4, 6, 8, 12, 16]), bandwidth(edit)],
      Faults: faults(edit),
    },
    results: html("div", {}, player.element, below, html("p", { class: "faint" }, KEY)),
    commands: (file) => [`fabricsim run ${file} --html ring.html`],
    async compute(round) {
      const reply = await round.ask("run", { options: { views: ["ring", "outline"] } });
      const { training } = reply.result;
      player.load(reply.ring);
      below.replaceChildren(...(training ? [utilisation(training)] : []));
      round.reveal(reply);
    },
  };
}
