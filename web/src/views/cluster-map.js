// The fabric, coloured by load and with the culprits marked, and a way to slow or cut any cable.

import { button, html, labelledSelect, svg } from "../dom.js";
import { livePicture, themed } from "../figure.js";
import { percent } from "../format.js";

const TITLE = "The share of the run for which links were busy";
const MARGIN = 16;
const LEGEND_ROW = 19;
/** About the width of a letter. */
const LETTER = 7;

/**
 * The names by which a cable can be impaired, each with the words for a menu. Parallel cables have
 * a name each, and one for them all.
 * @param {Cable} cable
 * @returns {[name: string, words: string][]}
 */
function choices({ between, number, parallel }) {
  if (parallel === 1) return [[between, between]];
  return [
    [`${between}#${number}`, `${between}#${number}: one of ${parallel} parallel cables`],
    [between, `${between}: all ${parallel} parallel cables`],
  ];
}

/**
 * A line of the map, or its sample in the legend. A cut one has a cross.
 * @param {Pixel[]} points
 * @param {"cut" | "slow"} state
 */
function faultyLine(points, state) {
  const line = svg("polyline", { class: state, points: points.join(" ") });
  if (state === "slow") return [line];
  const [a, b] = [points[(points.length - 1) >> 1], points[points.length >> 1]];
  const d = `M${(a[0] + b[0]) / 2 - 5} ${(a[1] + b[1]) / 2 - 5}l10 10m0 -10l-10 10`;
  return [line, svg("path", { class: "cross", d })];
}

/**
 * The legend, and the height that it needs with the title.
 * @param {FabricMap} map
 */
function legend({ legend, culprits, width }) {
  /** @type {Pixel[]} */
  const sample = [
    [0, 0],
    [26, 0],
  ];
  const points = sample.join(" ");
  /** @type {(name: string, shapes: SVGElement[]) => {name: string, shapes: SVGElement[]}} */
  const entry = (name, shapes) => ({ name, shapes });
  const entries = [
    ...legend.map(([name, colour]) =>
      entry(name, [svg("polyline", { points, stroke: themed(colour), "stroke-width": 3 })]),
    ),
    entry("slowed", faultyLine(sample, "slow")),
    entry("cut", faultyLine(sample, "cut")),
    ...culprits.map(({ name, colour }) =>
      entry(`culprit ${name}`, [
        svg("polyline", { class: "halo", points, stroke: themed(colour) }),
      ]),
    ),
  ];
  let [x, y] = [MARGIN, 2 * LEGEND_ROW];
  const groups = entries.map(({ name, shapes }) => {
    const length = 48 + LETTER * name.length;
    if (x + length > width) [x, y] = [MARGIN, y + LEGEND_ROW];
    const transform = `translate(${x} ${y})`;
    x += length;
    return svg("g", { transform }, ...shapes, svg("text", { x: 32 }, name));
  });
  return { shape: svg("g", { class: "legend" }, ...groups), height: y + LEGEND_ROW / 2 };
}

/** @param {FabricMap["rows"][number]} row */
function rowShapes({ name, count, y, half_width, boxes }) {
  const shapes = boxes.flatMap((box) => [
    svg("rect", { x: box.x - half_width, y: y - 6, width: 2 * half_width, height: 12 }),
    svg("text", { class: "middle", x: box.x, y: y + 17 }, box.name ?? ""),
  ]);
  return [
    svg("text", { x: MARGIN, y: y - 8 }, name),
    svg("text", { class: "faint", x: MARGIN, y: y + 8 }, count),
    ...shapes,
  ];
}

/**
 * Halos round the culprits lie below the links, and faulty links on top.
 * @param {FabricMap} map
 */
function wires({ lines, culprits, line_width }) {
  const halos = culprits
    .toReversed()
    .flatMap(({ links, frames, colour }) =>
      [...links, ...frames].map((points) =>
        svg("polyline", { class: "halo", points: points.join(" "), stroke: themed(colour) }),
      ),
    );
  // A line that stands for several cables keeps the colour of those that work.
  const loads = lines.map(({ points, colour }) =>
    svg("polyline", {
      points: points.join(" "),
      stroke: themed(colour),
      "stroke-width": line_width,
    }),
  );
  const faults = lines.flatMap(({ points, has_cut, has_slow }) => [
    ...(has_slow ? faultyLine(points, "slow") : []),
    ...(has_cut ? faultyLine(points, "cut") : []),
  ]);
  return [...halos, ...loads, ...faults];
}

export class ClusterMap {
  #drawing = svg("svg", { class: "map" });
  #cables = labelledSelect("Link", [], () => this.#markPicked());
  /** @type {{names: string[], target: SVGElement}[]} */
  #targets = [];
  element;

  /** @param {(cable: string, fault: Table) => void} impair */
  constructor(impair) {
    const { label, select } = this.#cables;
    /** @type {(label: string, fault: Table) => HTMLElement} */
    const action = (label, fault) => button(label, () => impair(select.value, fault));
    this.element = html(
      "div",
      {},
      livePicture(TITLE, this.#drawing),
      html(
        "div",
        { class: "row" },
        label,
        select,
        action("Slow to half", { bandwidth_share: "50%" }),
        action("Slow to a tenth", { bandwidth_share: "10%" }),
        action("Cut", { down: true }),
      ),
    );
  }

  /** @param {FabricMap | null} map A single node has none. */
  show(map) {
    this.element.hidden = !map;
    if (!map) return;
    this.#targets = map.lines.map((line) => ({
      names: line.cables.flatMap(choices).map(([name]) => name),
      target: this.#target(line),
    }));
    const key = legend(map);
    // Only links within the top row need the room above it.
    const heights = map.lines.flatMap((line) => line.points.map(([, y]) => y));
    const shift = key.height + 24 - heights.reduce((a, b) => Math.min(a, b));
    const fabric = svg(
      "g",
      { class: "fabric", transform: `translate(0 ${shift})` },
      ...wires(map),
      ...this.#targets.map(({ target }) => target),
      ...map.rows.flatMap(rowShapes),
    );
    const title = svg("text", { class: "title", x: MARGIN, y: 14 }, TITLE);
    this.#drawing.setAttribute("viewBox", `0 0 ${map.width} ${map.height + shift}`);
    this.#drawing.replaceChildren(title, key.shape, fabric);
    this.#listCables(map);
  }

  /** @param {FabricMap} map */
  #listCables(map) {
    const { select } = this.#cables;
    const picked = select.value;
    const options = new Map(map.lines.toReversed().flatMap((line) => line.cables.flatMap(choices)));
    select.replaceChildren();
    for (const [value, words] of options) select.append(html("option", { value }, words));
    if (options.has(picked)) select.value = picked;
  }

  /**
   * A wide, invisible line that takes the clicks.
   * @param {FabricMap["lines"][number]} line
   */
  #target({ points, load, cables, cable_count }) {
    const [[name]] = choices(cables[0]);
    const which = cable_count > 1 ? `${name}, the busiest of ${cable_count} cables here,` : name;
    const target = svg(
      "polyline",
      { class: "target", points: points.join(" ") },
      svg("title", {}, `${which} is busy ${percent(load)} of the time`),
    );
    target.addEventListener("click", () => {
      this.#cables.select.value = name;
      this.#cables.select.focus();
      this.#markPicked();
    });
    return target;
  }

  #markPicked() {
    for (const { names, target } of this.#targets) {
      target.classList.toggle("picked", names.includes(this.#cables.select.value));
    }
  }
}
