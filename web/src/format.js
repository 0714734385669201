// Numbers as the reports write them. The units and the digits come from the server.

import { start } from "./start.js";

const { units } = start;

/**
 * Whole numbers keep all their digits.
 * @param {number} value
 * @param {number} [most] Of the significant digits.
 */
export function digits(value, most = 3) {
  return value.toLocaleString("en-US", {
    maximumSignificantDigits: most,
    maximumFractionDigits: 0,
    roundingPriority: "morePrecision",
    useGrouping: false,
  });
}

/**
 * @param {number} value
 * @param {UnitList} list The largest unit comes first.
 */
function inUnit(value, list) {
  const [name, size] = list.find(([, size]) => Math.abs(value) >= size) ?? list[list.length - 1];
  return `${digits(value / size, units.digits)} ${name}`;
}

/** @param {number} value */
export function count(value) {
  return Math.round(value).toLocaleString("en-US");
}

/** @param {number} value */
export function seconds(value) {
  if (value === 0) return "0 s";
  return inUnit(value, value < units.long_from_s ? units.time : units.long_time);
}

/** @param {number} value */
export function bytes(value) {
  return inUnit(value, units.size);
}

/** @param {number} value In bytes per second. */
export function rate(value) {
  return inUnit(value, units.rate);
}

/** @param {number} share */
export function percent(share) {
  return `${digits(100 * share, units.share_digits)}%`;
}

/** @param {number} value */
export function dollars(value) {
  return `$${value < 1000 ? digits(value) : count(value)}`;
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
