// The engine's messages name the command line's flags and the scenario's keys. The page names its
// controls instead, or else says what to write in the scenario.

/** @type {Record<string, [key: string, value: string]>} Each flag's key, and its values' pattern. */
const FLAGS = {
  algorithm: ["workload.algorithm", "[a-z-]+"],
  level: ["engine.level", "flow|chunk|packet"],
  "min-size": ["min_size", "\\d\\w*"],
  nodes: ["fabric.nodes", "\\d+"],
  op: ["workload.op", "[a-z-]+"],
  repeats: ["repeats", "\\d+"],
};

/**
 * @param {string} message
 * @param {Control[]} controls
 */
export function inPageWords(message, controls) {
  /** @param {string} key */
  const labelOf = (key) => {
    const control = controls.find((control) => control.key === key && !control.element.hidden);
    return control && `“${control.label}”`;
  };
  /** @type {(key: string, value: string | undefined) => string} */
  const setting = (key, value) => {
    const label = labelOf(key);
    if (value === undefined) return label ?? `\`${key}\` in the scenario`;
    if (label) return `${label} set to ${value}`;
    const written = /^([\d.]+|true|false)$/.test(value) ? value : `"${value}"`;
    return `\`${key} = ${written}\` in the scenario`;
  };
  // The page shows the step's parts itself.
  let text = message.replace(/; `fabricsim explain` shows [^;.]*/, "");
  text = text.replace(/\b[a-z_]+\.[a-z_]+\b(?![=.]\w| =)/g, (key) => labelOf(key) ?? key);
  text = text.replace(/--set ([\w.]+)=([\w,-]*\w)/g, (_, key, value) => setting(key, value));
  for (const [flag, [key, values]] of Object.entries(FLAGS)) {
    const pattern = new RegExp(`--${flag}\\b(?: (${values})\\b)?`, "g");
    text = text.replace(pattern, (_, value) => setting(key, value));
  }
  return text;
}
