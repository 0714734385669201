// Controls that several views have.

import { lookUp, menu, slider } from "../controls.js";
import { start } from "../start.js";

/** @param {Edit} edit */
export function parameters(edit) {
  const stops = [0.1, 0.35, 1, 3, 7, 13, 34, 70, 175, 405, 1000];
  return slider(edit, {
    label: "Parameters",
    key: "workload.parameters",
    unit: "B",
    unitLabel: "billion",
    stops,
  });
}

/** @param {Edit} edit */
export function bandwidth(edit) {
  const stops = [10, 25, 50, 100, 200, 400, 800, 1600, 3200];
  return slider(edit, {
    label: "Bandwidth",
    key: "node.nic_bandwidth",
    unit: "Gbps",
    unitLabel: "Gb/s",
    stops,
  });
}

/**
 * @param {Edit} edit
 * @param {number[]} stops
 */
export function nodes(edit, stops) {
  return slider(edit, {
    label: "Nodes",
    key: "fabric.nodes",
    unitLabel(values) {
      const gpus = lookUp(values, "node.gpus") ?? 1;
      return `× ${gpus} ${gpus === 1 ? "GPU" : "GPUs"}`;
    },
    stops,
  });
}

/** @param {Edit} edit */
export function repeats(edit) {
  return slider(edit, { label: "Repeats", key: "repeats", stops: [1, 3, 5, 10, 20, 50], usual: 1 });
}

/**
 * Without `ranks` all GPUs would be slow. The table goes when `own` was the last key that did anything.
 * @param {string} own
 * @returns {(isSet: boolean, written: Table) => Change[]}
 */
function stragglersRanks(own) {
  return (isSet, written) => {
    const keys = Object.keys([written.straggler ?? []].flat()[0] ?? {});
    const isAlone = keys.every((key) => key === "ranks" || key === own);
    if (!isSet) return isAlone ? [["straggler.ranks", null]] : [];
    const needsRanks = !keys.includes("ranks") && (own === "slowdown" || keys.length === 0);
    return needsRanks ? [["straggler.ranks", [1]]] : [];
  };
}

/**
 * Jitter, loss and a straggler.
 * @param {Edit} edit
 */
export function faults(edit) {
  return [
    slider(edit, {
      label: "Jitter",
      key: "impairment.jitter",
      unit: "ms",
      stops: [0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30],
      usual: 0,
    }),
    slider(edit, {
      label: "Packet loss",
      key: "impairment.loss",
      unit: "%",
      stops: [0, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1],
      usual: 0,
    }),
    slider(edit, {
      label: "Straggler's time",
      key: "straggler.slowdown",
      unitLabel: "times",
      stops: [1, 1.05, 1.1, 1.2, 1.5, 2, 3],
      usual: 1,
      also: stragglersRanks("slowdown"),
    }),
    slider(edit, {
      label: "Straggler's noise",
      key: "straggler.noise",
      unit: "%",
      stops: [0, 1, 2, 5, 8, 10, 20, 40],
      usual: 0,
      also: stragglersRanks("noise"),
    }),
  ];
}

/** @param {Edit} edit */
export function preset(edit) {
  const { scenario, clusters } = start;
  const names = new Set(scenario === null ? clusters : [scenario, ...clusters]);
  return menu(edit, {
    label: "Preset",
    key: "include",
    options: [...names].map((name) => [name, name]),
  });
}

/**
 * The scenario on which a view of a cluster opens: the file that `serve` was given, or an example.
 * @param {string} example
 */
export function servedOr(example) {
  return start.scenario === null ? example : `include = ${JSON.stringify(start.scenario)}\n`;
}
