// Writes a scenario with its controls' changes while the server is stopped. The server does this
// better, since it keeps each comment in place, and it does so again once it is back.

/**
 * @param {Value | undefined} value
 * @returns {value is Table}
 */
function isTable(value) {
  return typeof value === "object" && !Array.isArray(value);
}

/**
 * `old` with `value` at the place that `parts` name. Null removes, and a table without keys goes too.
 * @param {Value | undefined} old
 * @param {string[]} parts
 * @param {Value | null} value
 * @returns {Value | undefined}
 */
function changed(old, parts, value) {
  if (parts.length === 0) return value ?? undefined;
  const isIndex = /^\d+$/.test(parts[0]);
  if (isIndex || Array.isArray(old)) {
    // A key without an index means the first table of a list.
    const [index, rest] = isIndex ? [Number(parts[0]), parts.slice(1)] : [0, parts];
    const list = [old ?? []].flat();
    const entry = changed(list[index], rest, value);
    return list.toSpliced(index, 1, ...(entry === undefined ? [] : [entry]));
  }
  const table = { ...(isTable(old) ? old : {}) };
  table[parts[0]] = changed(table[parts[0]], parts.slice(1), value);
  return Object.values(table).some((entry) => entry !== undefined) ? table : undefined;
}

/** @param {Table} table */
function assignments(table) {
  return Object.entries(table).flatMap(([key, value]) => {
    const name = /^[\w-]+$/.test(key) ? key : JSON.stringify(key);
    return value === undefined ? [] : [`${name} = ${inline(value)}`];
  });
}

/**
 * @param {Value} value
 * @returns {string}
 */
function inline(value) {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  return isTable(value) ? `{ ${assignments(value).join(", ")} }` : JSON.stringify(value);
}

/**
 * @param {{text: string, written: Table}} base A text, and its keys.
 * @param {Change[]} changes
 */
export function withChanges({ text, written }, changes) {
  /** @type {Value | undefined} */
  let keys = written;
  for (const [key, value] of changes) keys = changed(keys, key.split("."), value);
  const lines = assignments(isTable(keys) ? keys : {});
  if (text.includes("#")) {
    const before = text.trimEnd().replace(/^/gm, "# ");
    lines.push("", "# The text before the last changes, with its comments:", before);
  }
  return `${lines.join("\n")}\n`;
}
