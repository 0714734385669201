// The sections of a command's report, as elements of the page.

import { folded, html, prose } from "./dom.js";
import { picture } from "./figure.js";

/**
 * @param {string[]} header
 * @param {(Node | string)[][]} rows
 * @param {boolean[]} numeric For each column, whether it holds quantities.
 */
export function table(header, rows, numeric) {
  /** @type {(tag: "th" | "td", cells: (Node | string)[]) => HTMLElement} */
  const row = (tag, cells) =>
    html(
      "tr",
      {},
      ...cells.map((cell, column) => html(tag, numeric[column] ? { class: "number" } : {}, cell)),
    );
  const head = header.some(Boolean) ? [row("th", header)] : [];
  const body = rows.map((cells) => row("td", cells));
  return html("div", { class: "table" }, html("table", {}, ...head, ...body));
}

/**
 * @param {Block} block
 * @param {Reword} reword
 */
function blockElement(block, reword) {
  switch (block.kind) {
    case "text":
      return html("p", {}, ...prose(reword(block.text)));
    case "code":
      return html("pre", { tabindex: 0 }, block.text);
    case "figure":
      return picture(block);
    case "table": {
      const rows = block.rows.map((cells) => cells.map(reword));
      return table(block.header, rows, block.numeric);
    }
  }
}

/**
 * @param {Section} section
 * @param {Reword} reword
 */
export function sectionElement({ title, is_folded, blocks }, reword) {
  const elements = blocks.map((block) => blockElement(block, reword));
  if (is_folded) return folded(title, ...elements);
  return html("section", {}, html("h2", {}, title), ...elements);
}
