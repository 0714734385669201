// Builds elements. Strings always become text, never markup.

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} label
 * @param {() => void} action
 */
export function button(label, action) {
  const element = html("button", { type: "button" }, label);
  element.addEventListener("click", action);
  return element;
}

let lastId = 0;

export function newId() {
  return `id${++lastId}`;
}

/**
 * A menu with its label. Choosing calls `changed`.
 * @param {string} label
 * @param {string[]} options
 * @param {() => void} changed
 */
export function labelledSelect(label, options, changed) {
  const select = html(
    "select",
    { id: newId() },
    ...options.map((name) => html("option", {}, name)),
  );
  select.addEventListener("change", changed);
  return { label: html("label", { for: select.id }, label), select };
}

/**
 * A message's words, with what it has in backticks as code.
 * @param {string} message
 */
export function prose(message) {
  return message
    .split(/`([^`]+)`/)
    .map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

/**
 * @param {string} title
 * @param {Node[]} children
 */
export function folded(title, ...children) {
  return html("details", {}, html("summary", {}, title), ...children);
}

/**
 * Numbers in large type, each with its name.
 * @param {[name: string, value: string][]} entries
 */
export function keyFigures(entries) {
  const tiles = entries.map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value)),
  );
  return html("dl", { class: "key-figures" }, ...tiles);
}

/**
 * @param {string} name
 * @param {string} text
 */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
