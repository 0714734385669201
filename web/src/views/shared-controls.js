// Controls that several views have.

import { lookUp, menu, slider } from "../controls.js";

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
 * Without `ranks` all GPUs would be slow. Whatever else the table has stays as it is.
 * @param {boolean} isSlow
 * @param {Table} written
 * @returns {Change[]}
 */
function stragglersRanks(isSlow, written) {
  if (isSlow) return lookUp(written, "straggler.ranks") ? [] : [["straggler.ranks", [1]]];
  const keys = Object.keys(written.straggler ?? {});
  return keys.every((key) => key === "ranks" || key === "slowdown") ? [["straggler", null]] : [];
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
      label: "Straggler's compute",
      key: "straggler.slowdown",
      unitLabel: "times",
      stops: [1, 1.05, 1.1, 1.2, 1.5, 2, 3],
      usual: 1,
      also: stragglersRanks,
    }),
  ];
}

/**
 * The cluster's preset and its size.
 * @param {Edit} edit
 * @param {Start} start
 */
export function presetAndSize(edit, { scenario, clusters }) {
  const names = new Set(scenario === null ? clusters : [scenario, ...clusters]);
  return [
    menu(edit, {
      label: "Preset",
      key: "include",
      options: [...names].map((name) => [name, name]),
    }),
    slider(edit, {
      label: "Nodes",
      key: "fabric.nodes",
      stops: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512],
    }),
  ];
}

/**
 * The first line of a scenario that builds on another.
 * @param {string} name
 */
export function including(name) {
  return `include = ${JSON.stringify(name)}\n`;
}
