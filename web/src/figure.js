// Shows figures, each with a button that downloads it as SVG.

import { button, download, html, svg } from "./dom.js";
import { start } from "./start.js";

/** A file has no style sheet, so it gets these properties on each element. */
const PAINT = [
  "fill",
  "fill-opacity",
  "stroke",
  "stroke-width",
  "stroke-opacity",
  "stroke-dasharray",
  "stroke-linecap",
  "paint-order",
  "font-family",
  "font-size",
  "font-weight",
  "text-anchor",
  "dominant-baseline",
];

/** The colours of the reports that follow the page into dark mode. */
const THEMED = new Map([
  [start.colours.ink, "var(--ink)"],
  ["#000000", "var(--ink)"],
  [start.colours.paper, "var(--paper)"],
  [start.colours.faint, "var(--grid)"],
]);

/** @param {string} colour */
export function themed(colour) {
  return THEMED.get(colour) ?? colour;
}

/**
 * @param {string} title
 * @param {Element} drawing
 * @param {() => string} contents Of the file.
 */
function framed(title, drawing, contents) {
  drawing.setAttribute("role", "img");
  if (!drawing.ariaLabel) drawing.ariaLabel = title;
  const name = title.toLowerCase().match(/\w+/g)?.join("-");
  const save = button("SVG", () => download(`${name}.svg`, contents()));
  save.ariaLabel = `Download as SVG: ${title}`;
  return html("figure", {}, html("div", { class: "drawing" }, drawing), save);
}

/**
 * A figure that the server drew. It has escaped all text in it.
 * @param {Figure} figure
 */
export function picture({ title, svg: text }) {
  const drawing = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  for (const paint of ["fill", "stroke"]) {
    for (const shape of drawing.querySelectorAll(`[${paint}]`)) {
      shape.setAttribute(paint, themed(shape.getAttribute(paint) ?? ""));
    }
  }
  return framed(title, drawing, () => text);
}

/**
 * A figure that the page draws, and may draw again. It is downloaded as it looks at that moment.
 * @param {string} title
 * @param {SVGSVGElement} drawing
 */
export function livePicture(title, drawing) {
  drawing.classList.add("live");
  return framed(title, drawing, () => standalone(drawing));
}

/** @param {SVGSVGElement} drawing */
function standalone(drawing) {
  const copy = /** @type {SVGSVGElement} */ (drawing.cloneNode(true));
  const copies = copy.querySelectorAll("*");
  drawing.querySelectorAll("*").forEach((shape, index) => {
    const style = getComputedStyle(shape);
    for (const name of PAINT) copies[index].setAttribute(name, style.getPropertyValue(name));
  });
  for (const target of copy.querySelectorAll(".target")) target.remove();
  const { width, height } = drawing.viewBox.baseVal;
  const fill = getComputedStyle(document.documentElement).backgroundColor;
  const ground = svg("rect", { width, height, fill });
  const frame = { viewBox: `0 0 ${width} ${height}`, width, height };
  return new XMLSerializer().serializeToString(svg("svg", frame, ground, ...copy.children));
}
