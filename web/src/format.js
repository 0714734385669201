// Numbers as people read them.

/** @param {number} value */
export function digits(value) {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

/** @param {number} value */
export function count(value) {
  return Math.round(value).toLocaleString("en-US");
}

/** @param {number} value */
export function seconds(value) {
  if (value >= 0.1 || value === 0) return `${digits(value)} s`;
  return value >= 1e-3 ? `${digits(value * 1e3)} ms` : `${digits(value * 1e6)} µs`;
}

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), units.length - 1);
  return `${digits(value / 1000 ** power)} ${units[power]}`;
}

/** @param {number} share */
export function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @param {number} value */
export function dollars(value) {
  return `$${value >= 0.1 ? value.toFixed(2) : value.toPrecision(2)}`;
}
