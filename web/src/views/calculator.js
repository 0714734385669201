// What the network costs a data-parallel job, by formula and by simulation.

import { menu, slider } from "../controls.js";
import { folded, html, keyFigures } from "../dom.js";
import { bytes, count, dollars, percent, seconds } from "../format.js";
import { CostCurve } from "./calculator-curve.js";
import { bandwidth, faults, nodes, parameters, repeats } from "./shared-controls.js";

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

const PATIENCE_MS = 100;

/** @param {Training} step */
const communication = (step) => Math.max(step.step_s - step.compute_s, 0);
/** @param {Training} step */
const compute = (step) => step.compute_s - step.stragglers_s;

/** @type {[label: string, read: (step: Training) => number | null, write: (value: number) => string][]} */
const ROWS = [
  ["Gradient size", (step) => step.gradient_bytes, bytes],
  [
    "Bytes sent per GPU",
    (step) => Object.values(step.sent_bytes_per_gpu).reduce((a, b) => a + b),
    bytes,
  ],
  ["Memory per GPU", (step) => step.memory_bytes, bytes],
  ["Compute of a healthy GPU", compute, seconds],
  ["Wait for stragglers", (step) => step.stragglers_s, seconds],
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
      html("td", { class: "number" }, estimated),
      html("td", { class: differs ? "number differs" : "number" }, simulated),
    );
  });
  const heads = ["Each step", "Formula", "Simulation"].map((text, column) =>
    html("th", { scope: "col", class: column > 0 ? "number" : "" }, text),
  );
  return html("div", { class: "table" }, html("table", {}, html("tr", {}, ...heads), ...rows));
}

/** @param {Training} step */
function headline(step) {
  const time = communication(step);
  const share = percent(time / step.step_s);
  const wait = step.stragglers_s > 0 ? `, and stragglers ${seconds(step.stragglers_s)} more` : "";
  return `Communication takes ${seconds(time)}, or ${share} of a step${wait}.`;
}

/** @param {Training} step */
function tiles({ step_s, overhead, tokens_per_s, cost_per_million_tokens: cost }) {
  return keyFigures([
    ["Step time", seconds(step_s)],
    ["Overhead", percent(overhead)],
    ["Tokens per second", tokens_per_s === null ? "–" : count(tokens_per_s)],
    ["Cost per million tokens", cost === null ? "–" : dollars(cost)],
  ]);
}

/**
 * @param {Record<string, Training>} steps By their source.
 * @returns {Chart}
 */
function split(steps) {
  return {
    kind: "stacks",
    title: "Compute against communication in a step",
    x: ["step time", "seconds"],
    parts: ["compute", "communication", "wait for stragglers"],
    stacks: Object.entries(steps).map(([source, step]) => [
      source,
      [compute(step), communication(step), step.stragglers_s],
    ]),
  };
}

/** @param {Edit} edit */
function controls(edit) {
  return {
    Model: [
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
        label: "Tokens per GPU",
        key: "workload.tokens_per_gpu",
        stops: [512, 1024, 2048, 4096, 8192, 16384, 32768, 65536],
      }),
    ],
    Network: [
      nodes(edit, [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]),
      bandwidth(edit),
      slider(edit, {
        label: "Latency per hop",
        key: "fabric.latency",
        unit: "us",
        stops: [0, 1, 2, 5, 10, 50, 100, 1000, 10000],
        usual: 0,
      }),
    ],
    "Faults, in the simulation only": [
      ...faults(edit),
      menu(edit, {
        label: "Loss recovery",
        key: "transport.recovery",
        options: [
          ["selective repeat", null],
          ["go-back-N", "go-back-n"],
        ],
      }),
      repeats(edit),
    ],
    GPU: [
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
        label: "Memory",
        key: "node.gpu_memory",
        unit: "GB",
        stops: [24, 40, 48, 80, 141, 192, 288],
      }),
      slider(edit, {
        label: "Price per GPU",
        key: "cost.gpu_hour",
        unitLabel: "$/hour",
        stops: [0.5, 1, 2, 3, 4, 4.6, 6, 8, 12],
      }),
    ],
  };
}

/**
 * @param {Frame} frame
 * @returns {View}
 */
export function calculator({ edit, refresh, notices }) {
  const answer = html("p", { class: "headline", "aria-live": "polite" });
  const figures = html("div");
  const details = html("div");
  const curve = new CostCurve(refresh);

  /**
   * @param {Round} round
   * @param {Training} formula
   * @param {Training} [simulation] It comes later.
   */
  async function showStep(round, formula, simulation) {
    const bars = await round.draw(split({ formula, ...(simulation && { simulation }) }));
    answer.textContent = simulation ? headline(simulation) : `By formula: ${headline(formula)}`;
    figures.replaceChildren(tiles(simulation ?? formula), bars);
    details.replaceChildren(table(formula, simulation));
  }

  return {
    name: "calculator",
    introduction: "What does the network cost my job? Its GPUs sum their gradients on a ring.",
    firstScenario: FIRST_SCENARIO,
    controls: controls(edit),
    results: html("div", {}, answer, notices, figures, curve.element, details),
    commands: (file) => [`fabricsim estimate ${file}`, `fabricsim run ${file}`],
    save: () => ({ curve: curve.fault }),
    restore(state) {
      curve.fault = state.curve;
    },
    async compute(round) {
      const estimate = await round.ask("estimate");
      const formula = estimate.result.training;
      curve.outdate(formula !== undefined);
      const running = round.ask("run", { options: { views: ["outline"] } });
      // The formula's answer stands in only for a simulation that is slow.
      const wait = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
      if (formula && !(await Promise.race([running.catch(() => undefined), wait]))) {
        await showStep(round, formula);
        round.reveal(estimate);
      }

      const run = await running;
      const summary = html("pre", { tabindex: 0 }, run.text);
      if (!formula) {
        answer.textContent = "This scenario does not train.";
        figures.replaceChildren();
        details.replaceChildren(summary);
        return round.reveal(run);
      }
      await showStep(round, formula, run.result.training);
      details.append(folded("What was simulated", summary));
      round.reveal(run);
      await curve.draw(round, formula);
    },
  };
}
