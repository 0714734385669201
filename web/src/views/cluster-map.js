// The fabric, coloured by load, with a way to slow or cut any of its cables.

import { button, html, newId, svg } from "../dom.js";
import { percent } from "../format.js";

/** With more lines than this, they are drawn thin. */
const MOST_THICK_LINES = 150;

/**
 * From blue through yellow to red, as in the reports.
 * @param {number} load
 */
function heat(load) {
  const [from, to] = load < 0.5 ? ["#74add1", "#f0be3c"] : ["#f0be3c", "#d0202e"];
  const share = load < 0.5 ? 2 * load : Math.min(2 * load - 1, 1);
  return `color-mix(in srgb, ${to} ${100 * share}%, ${from})`;
}

function legend() {
  return [0.01, 0.25, 0.5, 0.75, 1].flatMap((load) => {
    const swatch = html("span", { class: "swatch" });
    swatch.style.background = heat(load);
    return [swatch, `${100 * load}%`];
  });
}

/** @param {FabricMap["rows"][number]} row */
function rowShapes({ name, count, y, half_width, boxes }) {
  const shapes = boxes.flatMap((box) => [
    svg("rect", { x: box.x - half_width, y: y - 6, width: 2 * half_width, height: 12 }),
    svg("text", { x: box.x, y: y + 17, "text-anchor": "middle" }, box.name ?? ""),
  ]);
  return [
    svg("text", { y: y - 8 }, name),
    svg("text", { class: "faint", y: y + 8 }, count),
    ...shapes,
  ];
}

export class ClusterMap {
  #drawing = html("div", { class: "figure" });
  #cables = html("select", { id: newId() });
  /** @type {{line: FabricMap["lines"][number], target: SVGElement}[]} */
  #targets = [];
  element;

  /** @param {(cable: string, fault: Table) => void} impair */
  constructor(impair) {
    /** @type {(label: string, fault: Table) => HTMLElement} */
    const action = (label, fault) => button(label, () => impair(this.#cables.value, fault));
    this.#cables.addEventListener("change", () => this.#markPicked());
    this.element = html(
      "div",
      {},
      html("h2", {}, "How busy the links are"),
      html(
        "div",
        { class: "row" },
        ...legend(),
        html("span", { class: "faint" }, "Click a link to slow or cut it."),
      ),
      this.#drawing,
      html(
        "div",
        { class: "row" },
        html("label", { for: this.#cables.id }, "Link"),
        this.#cables,
        action("Slow to half", { bandwidth_share: "50%" }),
        action("Slow to a tenth", { bandwidth_share: "10%" }),
        action("Cut", { down: true }),
      ),
    );
  }

  /**
   * @param {FabricMap | null | undefined} map A single node has none.
   * @param {string[]} impaired
   */
  show(map, impaired) {
    this.element.hidden = !map;
    if (!map) return;
    const width = map.lines.length > MOST_THICK_LINES ? 1 : 2.5;
    const wires = map.lines.map(({ points, load, cables }) => {
      const isChanged = cables.some((cable) => impaired.includes(cable));
      const look = isChanged ? "changed" : load > 0 ? "" : "idle";
      const wire = svg("polyline", {
        class: look,
        points: points.join(" "),
        "stroke-width": width,
      });
      if (!look) wire.style.stroke = heat(load);
      return wire;
    });
    this.#targets = map.lines.map((line) => ({ line, target: this.#target(line) }));
    const frame = {
      class: "map",
      viewBox: `0 0 ${map.width} ${map.height}`,
      role: "img",
      "aria-label": "The fabric",
    };
    const targets = this.#targets.map(({ target }) => target);
    this.#drawing.replaceChildren(
      svg("svg", frame, ...wires, ...targets, ...map.rows.flatMap(rowShapes)),
    );

    const picked = this.#cables.value;
    const cables = map.lines.toReversed().flatMap((line) => line.cables);
    this.#cables.replaceChildren(...cables.map((cable) => html("option", { value: cable }, cable)));
    if (cables.includes(picked)) this.#cables.value = picked;
  }

  /**
   * A wide, invisible line that takes the clicks.
   * @param {FabricMap["lines"][number]} line
   */
  #target({ points, load, cables }) {
    const which = cables.length > 1 ? `${cables[0]}, the busiest of those drawn here,` : cables[0];
    const target = svg(
      "polyline",
      { class: "target", points: points.join(" ") },
      svg("title", {}, `${which} is busy ${percent(load)} of the time`),
    );
    target.addEventListener("click", () => {
      this.#cables.value = cables[0];
      this.#cables.focus();
      this.#markPicked();
    });
    return target;
  }

  #markPicked() {
    for (const { line, target } of this.#targets) {
      target.classList.toggle("picked", line.cables.includes(this.#cables.value));
    }
  }
}
