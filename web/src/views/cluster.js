// A job on a real cluster: its time, where that goes, and the load on the fabric.

import { Refusal } from "../api.js";
import { lookUp, menu, slider } from "../controls.js";
import { button, html, picture } from "../dom.js";
import { bytes, digits, seconds } from "../format.js";
import { Faults } from "./cluster-faults.js";
import { ClusterMap } from "./cluster-map.js";
import { including, presetAndSize } from "./shared-controls.js";

const FIRST_SCENARIO = `include = "dgx-h100"

[fabric]
nodes = 8
kind = "fat-tree"
leaf_downlinks = 16
oversubscription = 2

[[workload]]
op = "all-reduce"
size = "64MiB"
`;

const TRAINING = { kind: "training", zero: 1, overlap: true };

/** @type {Record<string, Table>} By the collective or the model that tells them apart. */
const JOBS = {
  "all-reduce": { op: "all-reduce", size: "64MiB" },
  "all-gather": { op: "all-gather", size: "64MiB" },
  "all-to-all": { op: "all-to-all", size: "64MiB" },
  "llama3-8b": { ...TRAINING, model: "llama3-8b", sequence: 8192, global_batch: 512, tp: 2 },
  "llama3-70b": {
    ...TRAINING,
    model: "llama3-70b",
    sequence: 8192,
    global_batch: 128,
    tp: 8,
    pp: 4,
    sequence_parallel: true,
  },
  "mixtral-8x7b": {
    ...TRAINING,
    model: "mixtral-8x7b",
    sequence: 4096,
    global_batch: 128,
    pp: 4,
    ep: 8,
  },
};

/**
 * @param {Edit} edit
 * @param {string} label
 * @param {string} key
 * @param {string[]} words
 */
function keywords(edit, label, key, words) {
  /** @type {[string, string | null][]} */
  const options = words.map((word) => [word, word]);
  return menu(edit, { label, key, options: [["as in the preset", null], ...options] });
}

/** @param {Edit} edit */
function jobControls(edit) {
  /** @type {Value | undefined} */
  let placement;
  const job = menu(edit, {
    label: "Job",
    key: "workload",
    options: Object.entries(JOBS).map(([name, { kind }]) => [kind ? `train ${name}` : name, name]),
    read(values) {
      placement = lookUp(values, "workload.placement");
      size.element.hidden = lookUp(values, "workload.kind") === "training";
      return lookUp(values, "workload.model") ?? lookUp(values, "workload.op");
    },
    // A list replaces the workloads of an included file, where a table would merge with them.
    write: (name) => [["workload", [{ ...JOBS[`${name}`], placement }]]],
  });
  const size = slider(edit, {
    label: "Size",
    key: "workload.size",
    unit: "MiB",
    stops: [1, 4, 16, 64, 256, 1024, 4096],
  });
  const placed = keywords(edit, "Placement", "workload.placement", [
    "packed",
    "fragmented",
    "random",
    "aligned",
  ]);
  return { job, size, placed };
}

/** @param {Result} result */
function pace(result) {
  return result.training?.step_s ?? result.time_s;
}

/** @param {Result} result */
function headline(result) {
  const formula = seconds(result.analytic?.step_s ?? result.analytic?.time_s ?? NaN);
  if (result.training)
    return `A step takes ${seconds(pace(result))}; the formula gives ${formula}.`;
  return `It takes ${seconds(pace(result))}, at a busbw of ${bytes(result.busbw_bytes_per_s)}/s; the formula gives ${formula}.`;
}

/**
 * @param {{scenario: string, result: Result}} pinned
 * @param {{scenario: string, result: Result}} current
 */
function comparison(pinned, current) {
  const before = seconds(pace(pinned.result));
  if (pinned.scenario === current.scenario)
    return [html("p", {}, `Pinned: ${before}. Now change something.`)];
  const [old, now] = [pinned, current].map(({ scenario }) => scenario.split("\n").filter(Boolean));
  const differences = [
    ...old.filter((line) => !now.includes(line)).map((line) => `pinned  ${line}`),
    ...now.filter((line) => !old.includes(line)).map((line) => `now     ${line}`),
  ];
  const ratio = digits(pace(current.result) / pace(pinned.result));
  return [
    html("p", {}, `Pinned: ${before}. This takes ${ratio} times as long.`),
    html("pre", {}, differences.join("\n")),
  ];
}

/**
 * @param {Frame} frame
 * @param {Start} start
 * @returns {View}
 */
export function cluster({ edit, refresh }, start) {
  /** @type {{scenario: string, result?: Result} | undefined} An address keeps only the scenario. */
  let pinned;
  /** @type {typeof pinned} */
  let current;
  const faults = new Faults(edit);
  const map = new ClusterMap((cable, fault) => faults.impair(cable, fault));
  const answer = html("p", { class: "headline", "aria-live": "polite" });
  const beside = html("div");
  const waterfall = html("div");
  const summary = html("pre", { tabindex: 0 });
  /** @param {typeof pinned} result */
  const pin = (result) => {
    pinned = result;
    refresh();
  };
  const unpin = button("Unpin", () => pin(undefined));
  const { job, size, placed } = jobControls(edit);

  /** @param {Round} round */
  async function compareWithPinned(round) {
    const held = pinned;
    if (!held || !current?.result) return;
    try {
      held.result ??= (await round.ask("run", { scenario: held.scenario })).result;
      beside.replaceChildren(
        ...comparison({ ...held, result: held.result }, { ...current, result: current.result }),
      );
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      beside.replaceChildren(
        html("p", { class: "error" }, `The pinned scenario has no answer: ${error.message}`),
      );
    }
  }

  return {
    name: "cluster",
    introduction:
      "One job on one cluster. Pin a result, change the fabric or break a link, and compare.",
    firstScenario: start.scenario === null ? FIRST_SCENARIO : including(start.scenario),
    controls: [
      ...presetAndSize(edit, start),
      keywords(edit, "Fabric", "fabric.kind", [
        "fat-tree",
        "rail",
        "rail-only",
        "dragonfly",
        "switch",
      ]),
      slider(edit, {
        label: "NICs on a leaf",
        key: "fabric.leaf_downlinks",
        stops: [2, 4, 8, 16, 32, 64],
      }),
      slider(edit, {
        label: "Oversubscription",
        key: "fabric.oversubscription",
        unitLabel: "to 1",
        stops: [1, 2, 4, 8, 16],
      }),
      keywords(edit, "Routing", "fabric.routing", ["spray", "ecmp", "static", "adaptive"]),
      // The first control that owns a key gets its mistakes, so the job's parts come before it.
      placed,
      { ...job, owns: (key) => job.owns(key) && !size.owns(key) },
      size,
      faults,
    ],
    results: html(
      "div",
      {},
      answer,
      html(
        "div",
        { class: "row" },
        button("Pin this result", () => pin(current)),
        unpin,
      ),
      beside,
      map.element,
      waterfall,
      html("details", {}, html("summary", {}, "What was simulated"), summary),
    ),
    commands: () => ["fabricsim run cluster.toml", "fabricsim explain cluster.toml"],
    save: () => Object.fromEntries(pinned ? [["pinned", pinned.scenario]] : []),
    restore(saved) {
      const scenario = saved.get("pinned");
      pinned = scenario === null ? undefined : { scenario };
    },
    async compute(round) {
      const run = await round.ask("run", { options: { views: ["map"] } });
      current = { scenario: round.scenario, result: run.result };
      answer.textContent = headline(run.result);
      summary.textContent = run.text;
      map.show(run.map, faults.cables());
      unpin.hidden = !pinned;
      beside.replaceChildren();
      waterfall.replaceChildren();
      round.reveal(run);

      await compareWithPinned(round);
      const explanation = await round.ask("explain");
      waterfall.append(
        html("h2", {}, "Where the time goes"),
        html("p", {}, explanation.answer),
        ...explanation.figures.map(picture),
      );
    },
  };
}
