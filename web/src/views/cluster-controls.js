// The controls of a cluster's fabric and of its job.

import { lookUp, menu, slider } from "../controls.js";
import { repeats } from "./shared-controls.js";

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
export function fabricControls(edit) {
  return [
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
  ];
}

/** @param {Edit} edit */
export function simulationControls(edit) {
  const level = menu(edit, {
    label: "Engine level",
    key: "engine.level",
    options: [
      ["automatic", null],
      ["flow", "flow"],
      ["chunk", "chunk"],
      ["packet", "packet"],
    ],
  });
  return [level, repeats(edit)];
}

/** @param {Edit} edit */
function layoutControls(edit) {
  const groups = [
    ["Tensor parallel", "tp"],
    ["Pipeline stages", "pp"],
    ["Expert parallel", "ep"],
  ];
  return [
    ...groups.map(([label, key]) =>
      slider(edit, { label, key: `workload.${key}`, stops: [1, 2, 4, 8, 16], usual: 1 }),
    ),
    slider(edit, {
      label: "Global batch",
      key: "workload.global_batch",
      stops: [64, 128, 256, 512, 1024, 2048, 4096],
    }),
  ];
}

/**
 * The job's menu, and those controls that suit its kind.
 * @param {Edit} edit
 * @returns {Control[]}
 */
export function jobControls(edit) {
  const size = slider(edit, {
    label: "Size",
    key: "workload.size",
    unit: "MiB",
    stops: [1, 4, 16, 64, 256, 1024, 4096],
  });
  const layout = layoutControls(edit);
  const placed = keywords(edit, "Placement", "workload.placement", [
    "packed",
    "fragmented",
    "random",
    "aligned",
  ]);
  /** @type {Value | undefined} */
  let placement;
  const job = menu(edit, {
    label: "Job",
    key: "workload",
    options: Object.entries(JOBS).map(([name, { kind }]) => [kind ? `train ${name}` : name, name]),
    read({ merged }) {
      const kind = lookUp(merged, "workload.kind") ?? "collective";
      const model = lookUp(merged, "workload.model");
      placement = lookUp(merged, "workload.placement");
      size.element.hidden = kind === "training";
      for (const control of layout) control.element.hidden = !model;
      return kind === "collective" ? (lookUp(merged, "workload.op") ?? "all-reduce") : model;
    },
    // A list replaces the workloads of an included file, where a table would merge with them.
    write: (name) => [["workload", [{ ...JOBS[`${name}`], placement }]]],
  });
  const parts = [size, ...layout, placed];
  /** @param {string} key */
  const owns = (key) =>
    job.owns(key) && !parts.some((part) => part.owns(key) && !part.element.hidden);
  return [{ ...job, owns }, ...parts];
}
