// An all-reduce on a ring, message by message, and the training steps that led up to it.

import { slider } from "../controls.js";
import { html, svg } from "../dom.js";
import { count, percent, seconds } from "../format.js";
import { Player } from "./ring-player.js";
import { bandwidth, faults, parameters } from "./shared-controls.js";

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
  "Each colour is one block of the gradients. A GPU's bars show how much of each block's sum it holds. A chunk with a red edge had packets sent again.";

/** @param {TrainingStep[]} steps */
function stripChart(steps) {
  const longest = Math.max(...steps.map((step) => step.compute_s + step.communication_s));
  const bars = steps.map(({ number, compute_s, communication_s }, index) => {
    const column = { x: index + 0.1, width: 0.8 };
    const compute = compute_s / longest;
    const communication = communication_s / longest;
    const title = `Step ${number}: ${seconds(compute_s)} of compute, ${seconds(communication_s)} of communication`;
    return svg(
      "g",
      {},
      svg("title", {}, title),
      svg("rect", { ...column, class: "compute", y: 1 - compute, height: compute }),
      svg("rect", {
        ...column,
        class: "communication",
        y: 1 - compute - communication,
        height: communication,
      }),
    );
  });
  const chart = svg(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${steps.length} 1`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": "Compute against communication in each step",
    },
    ...bars,
  );
  const legend = ["compute", "communication"].flatMap((kind) => [
    html("span", { class: `swatch ${kind}` }),
    kind,
  ]);
  const scale = html("span", { class: "faint" }, `The longest step takes ${seconds(longest)}.`);
  return [
    html("h2", {}, `The last ${steps.length} training steps`),
    chart,
    html("div", { class: "row" }, ...legend, scale),
  ];
}

/** @param {Training} training */
function utilisation({ overhead }) {
  const meter = html("meter", { value: 1 - overhead, "aria-label": "GPU utilisation" });
  return html(
    "p",
    { class: "row" },
    meter,
    `GPU utilisation: the busiest GPU computes for ${percent(1 - overhead)} of the time.`,
  );
}

/** @param {Ring} ring */
function happenings(ring) {
  const resent = ring.steps
    .flatMap((step) => step.messages)
    .reduce((sum, message) => sum + message.resent_packets, 0);
  const late =
    ring.late_place === null ? "no GPU is late" : `GPU ${ring.ranks[ring.late_place]} is late`;
  return `This ring takes ${seconds(ring.time_s)}; ${late}. Packets sent again: ${count(resent)}.`;
}

/**
 * @param {Frame} frame
 * @returns {View}
 */
export function ring({ edit }) {
  const player = new Player();
  const below = html("div");
  const gpus = slider(edit, { label: "GPUs", key: "fabric.nodes", stops: [2, 3, 4, 6, 8, 12, 16] });
  const compute = slider(edit, {
    label: "Compute time",
    key: "workload.compute_time",
    unit: "s",
    stops: [0.05, 0.1, 0.2, 0.5, 1, 2, 5],
  });
  return {
    name: "ring",
    introduction:
      "The last all-reduce of a simulated job. In the reduce-scatter each GPU gathers one block's sum; in the all-gather those sums go round.",
    firstScenario: FIRST_SCENARIO,
    controls: [gpus, parameters(edit), bandwidth(edit), compute, ...faults(edit)],
    results: html("div", {}, player.element, html("p", { class: "faint" }, KEY), below),
    commands: (file) => [`fabricsim run ${file} --html ring.html`],
    async compute(round) {
      const reply = await round.ask("run", { options: { views: ["ring"] } });
      const { ring, result } = reply;
      if (!ring) return;
      player.load(ring);
      below.replaceChildren(html("p", {}, happenings(ring)));
      if (result.training)
        below.append(...stripChart(ring.training_steps), utilisation(result.training));
      round.reveal(reply);
    },
  };
}
