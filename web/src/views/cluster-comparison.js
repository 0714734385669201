// A run beside the one that is pinned: their times, and the settings in which they differ.

import { html } from "../dom.js";
import { digits, seconds } from "../format.js";
import { table } from "../sections.js";

/** @typedef {{settings: Table, outline: Outline}} Run */

/** The parts of a training step, in the order that gives compute and gradients their usual colours. */
const PARTS = [
  "compute",
  "data parallelism",
  "stragglers",
  "pipeline bubble",
  "tensor parallelism",
  "pipeline parallelism",
  "expert parallelism",
  "context parallelism",
];

/**
 * @param {string} title
 * @param {Record<string, StepParts>} steps By their labels.
 * @returns {Chart}
 */
export function stepSplit(title, steps) {
  return {
    kind: "stacks",
    title,
    x: ["step time; a parallelism's part is the traffic that compute does not hide", "seconds"],
    parts: PARTS,
    stacks: Object.entries(steps).map(([label, parts]) => {
      const times = new Map(parts);
      return [label, PARTS.map((part) => times.get(part) ?? 0)];
    }),
  };
}

/**
 * Every setting by its dotted key. The first table of a list has no index, as in a scenario.
 * @param {Value | undefined} value
 * @param {string[]} path
 * @returns {[string, string][]}
 */
function flattened(value, path = []) {
  if (typeof value !== "object") return [[path.join("."), `${value}`]];
  if (!Array.isArray(value))
    return Object.entries(value).flatMap(([key, inner]) => flattened(inner, [...path, key]));
  if (value.some((entry) => typeof entry !== "object")) return [[path.join("."), value.join(", ")]];
  return value.flatMap((entry, index) => flattened(entry, index ? [...path, `${index}`] : path));
}

/**
 * @param {Run} pinned
 * @param {Run} current
 */
function differences(pinned, current) {
  const [before, now] = [pinned, current].map(({ settings }) => new Map(flattened(settings)));
  const keys = [...new Set([...before.keys(), ...now.keys()])];
  return keys
    .filter((key) => before.get(key) !== now.get(key))
    .map((key) => [key, before.get(key) ?? "not set", now.get(key) ?? "not set"]);
}

/**
 * @param {Outline} pinned
 * @param {Outline} now
 * @returns {Chart}
 */
function bars(pinned, now) {
  const title = "The pinned result and this one";
  if (pinned.parts && now.parts) return stepSplit(title, { pinned: pinned.parts, now: now.parts });
  return {
    kind: "stacks",
    title,
    x: [now.time_name, "seconds"],
    parts: ["now", "pinned"],
    stacks: [
      ["pinned", [0, pinned.time_s]],
      ["now", [now.time_s, 0]],
    ],
  };
}

/**
 * @param {Round} round
 * @param {Run} pinned
 * @param {Run} current
 * @returns {Promise<HTMLElement[]>}
 */
export async function comparison(round, pinned, current) {
  const [before, now] = [pinned.outline, current.outline];
  /** @param {string} rest */
  const sentence = (rest) => html("p", {}, `Pinned: ${seconds(before.time_s)}. ${rest}`);
  const rows = differences(pinned, current);
  if (rows.length === 0) {
    const isSame = before.time_s === now.time_s;
    return [sentence(isSame ? "Now change something." : "A file that it names has changed since.")];
  }
  const listed = table(["setting", "pinned", "now"], rows, []);
  if (before.timed !== now.timed) {
    const reason = `That is the time of one ${before.timed}, and this of one ${now.timed}`;
    return [sentence(`${reason}, so they have no ratio.`), listed];
  }
  const chance = before.draws === 1 || now.draws === 1 ? ", in one random draw" : "";
  return [
    sentence(`This takes ${digits(now.time_s / before.time_s, 4)} times as long${chance}.`),
    await round.draw(bars(before, now)),
    listed,
  ];
}
