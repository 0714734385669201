// What the network costs a data-parallel job, by formula and by simulation.

import { menu, slider } from "../controls.js";
import { html } from "../dom.js";
import { bytes, count, dollars, percent, seconds } from "../format.js";
import { bandwidth, faults, parameters } from "./shared-controls.js";

const FIRST_SCENARIO = `[node]
nic_bandwidth = "200Gbps"

[fabric]
kind = "ring"
nodes = 8

[workload]
kind = "training"
parameters = "7B"
compute_time = "1s"
tokens_per_gpu = 4096

[cost]
gpu_hour = 4.6
`;

/** @param {Training} step */
const communication = (step) => Math.max(step.step_s - step.compute_s, 0);

/** @type {[label: string, read: (step: Training) => number | null, write: (value: number) => string][]} */
const ROWS = [
  ["Gradient size", (step) => step.gradient_bytes, bytes],
  [
    "Bytes sent per GPU",
    (step) => Object.values(step.sent_bytes_per_gpu).reduce((a, b) => a + b),
    bytes,
  ],
  ["Compute of the slowest GPU", (step) => step.compute_s, seconds],
  ["Communication time", communication, seconds],
  ["Step time", (step) => step.step_s, seconds],
  ["Overhead", (step) => step.overhead, percent],
  ["Tokens per second", (step) => step.tokens_per_s, count],
  ["Cost per million tokens", (step) => step.cost_per_million_tokens, dollars],
];

/**
 * @param {Training} formula
 * @param {Training | undefined} simulation It comes later.
 */
function table(formula, simulation) {
  const rows = ROWS.map(([label, read, write]) => {
    const [estimated, simulated] = [formula, simulation].map((step) => {
      const value = step && read(step);
      return typeof value === "number" ? write(value) : "–";
    });
    const differs = simulation && simulated !== estimated;
    return html(
      "tr",
      {},
      html("th", { scope: "row" }, label),
      html("td", {}, estimated),
      html("td", { class: differs ? "differs" : "" }, simulated),
    );
  });
  const heads = ["Each step", "Formula", "Simulation"].map((text) =>
    html("th", { scope: "col" }, text),
  );
  return html("table", {}, html("tr", {}, ...heads), ...rows);
}

/** @param {Training} step */
function headline(step) {
  const price = step.cost_per_million_tokens;
  const cost = price === null ? "" : `, and a million tokens cost ${dollars(price)}`;
  return `Communication takes ${seconds(communication(step))}, or ${percent(step.overhead)} of a step${cost}.`;
}

/** @param {Edit} edit */
function controls(edit) {
  return [
    parameters(edit),
    menu(edit, {
      label: "Precision",
      key: "workload.gradient_bits",
      options: [
        ["FP32", 32],
        ["BF16 or FP16", null],
        ["FP8", 8],
      ],
    }),
    slider(edit, {
      label: "GPUs",
      key: "fabric.nodes",
      stops: [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024],
    }),
    bandwidth(edit),
    slider(edit, {
      label: "Latency per hop",
      key: "fabric.latency",
      unit: "us",
      unitLabel: "µs",
      stops: [0, 1, 2, 5, 10, 50, 100, 1000, 10000],
      usual: 0,
    }),
    slider(edit, {
      label: "Compute time",
      key: "workload.compute_time",
      unit: "s",
      stops: [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20],
      also: (isSet) => (isSet ? [["node.gpu_flops", null]] : []),
    }),
    slider(edit, {
      label: "or sustained rate",
      key: "node.gpu_flops",
      unit: "TFLOPS",
      unitLabel: "TFLOP/s",
      stops: [50, 100, 150, 200, 400, 600, 1000, 2000],
      also: (isSet) => (isSet ? [["workload.compute_time", null]] : []),
    }),
    slider(edit, {
      label: "Tokens per GPU",
      key: "workload.tokens_per_gpu",
      stops: [512, 1024, 2048, 4096, 8192, 16384, 32768, 65536],
    }),
    slider(edit, {
      label: "Price per GPU",
      key: "cost.gpu_hour",
      unitLabel: "$/hour",
      stops: [0.5, 1, 2, 3, 4, 4.6, 6, 8, 12],
    }),
    ...faults(edit),
  ];
}

/**
 * @param {Frame} frame
 * @returns {View}
 */
export function calculator({ edit }) {
  const answer = html("p", { class: "headline", "aria-live": "polite" });
  const details = html("div");
  return {
    name: "calculator",
    introduction:
      "What does the network cost my job? Its GPUs sum their gradients on a ring. Only the simulation knows jitter, loss and stragglers.",
    firstScenario: FIRST_SCENARIO,
    controls: controls(edit),
    results: html("div", {}, answer, details),
    commands: (file) => [`fabricsim estimate ${file}`, `fabricsim run ${file}`],
    async compute(round) {
      const estimate = await round.ask("estimate");
      const formula = estimate.result.training;
      answer.textContent = formula
        ? `By formula: ${headline(formula)}`
        : "This scenario does not train.";
      details.replaceChildren(formula ? table(formula, undefined) : html("pre", {}, estimate.text));
      round.reveal(estimate);

      const run = await round.ask("run");
      const simulation = run.result.training;
      const summary = html("pre", { tabindex: 0 }, run.text);
      if (formula && simulation) {
        answer.textContent = headline(simulation);
        const folded = html("details", {}, html("summary", {}, "What was simulated"), summary);
        const note =
          "With jitter or loss this is one random draw, unless the scenario has repeats.";
        details.replaceChildren(
          table(formula, simulation),
          html("p", { class: "faint" }, note),
          folded,
        );
      } else {
        details.replaceChildren(summary);
      }
      round.reveal(run);
    },
  };
}
