// The calculator's cost against packet loss or jitter, with all other settings as they stand.

import { Refusal } from "../api.js";
import { lookUp } from "../controls.js";
import { html, labelledSelect } from "../dom.js";
import { dollars, percent, seconds } from "../format.js";

/** Each point is the mean of at least this many draws. */
const DRAWS = 5;

/**
 * @typedef {object} Fault
 * @property {string} key
 * @property {Unit} unit
 * @property {number[]} levels In base units.
 * @property {(level: number) => string} write
 */

/** @type {Record<string, Fault>} */
const FAULTS = {
  jitter: {
    key: "impairment.jitter",
    unit: "seconds",
    levels: [0, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2],
    write: seconds,
  },
  "packet loss": {
    key: "impairment.loss",
    unit: "share",
    levels: [0, 1e-6, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2],
    write: percent,
  },
};

export class CostCurve {
  #menu;
  #figure = html("div", { class: "curve" });
  element;

  /** @param {() => void} changed */
  constructor(changed) {
    const { label, select } = labelledSelect("Cost against", Object.keys(FAULTS), changed);
    this.#menu = select;
    this.element = html("div", {}, html("div", { class: "row" }, label, select), this.#figure);
  }

  get fault() {
    return this.#menu.value;
  }

  set fault(name) {
    this.#menu.selectedIndex = Math.max(Object.keys(FAULTS).indexOf(name), 0);
  }

  /**
   * Marks the curve as that of an earlier scenario, until it is drawn again.
   * @param {boolean} hasCurve Whether the new scenario has one.
   */
  outdate(hasCurve) {
    this.element.hidden = !hasCurve;
    this.#figure.dataset.state = "working";
  }

  /**
   * @param {Round} round
   * @param {Training} formula
   */
  async draw(round, formula) {
    const name = this.fault;
    const { key, unit, levels, write } = FAULTS[name];
    // A curve is many runs, so it takes the quickest level unless the scenario names one.
    const level = lookUp(round.settings, "engine.level") ?? "flow";
    const repeats = Math.max(Number(round.settings.repeats ?? 1), DRAWS);
    /** @type {Outline[]} */
    const runs = [];
    const notes = [];
    for (const x of levels) {
      try {
        const { scenario } = await round.edited([
          [key, write(x)],
          ["repeats", repeats],
          ["engine.level", level],
        ]);
        const body = { scenario, options: { views: ["outline"] } };
        const { outline } = await round.ask("run", body, { activity: "Drawing the curve" });
        runs.push(outline);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        notes.push(html("p", { class: "faint" }, `At ${write(x)}: ${error.message}`));
        break;
      }
    }
    const base_s = runs.at(0)?.time_s ?? formula.step_s;
    /** @param {number} step_s The cost of a token is in proportion to the time of a step. */
    const extra = (step_s) => step_s / base_s - 1;
    /** @type {Point[]} */
    const points = runs.map(({ time_s, ci95_s: [low, high] }, index) => ({
      x: levels[index],
      y: extra(time_s),
      band: [extra(low), extra(high)],
    }));
    const price = formula.cost_per_million_tokens;
    const base =
      price === null
        ? `a step of ${seconds(base_s)}`
        : `${dollars((price * base_s) / formula.step_s)} per million tokens`;
    const method = `${level} level: mean of ${repeats} draws, and 95% band`;
    const figure = await round.draw({
      kind: "lines",
      title: `What ${name} adds to ${base}`,
      x: [name, unit],
      y: ["extra time and cost", "share"],
      series: [{ name: method, stroke: "dotted", points }],
    });
    this.#figure.replaceChildren(figure, ...notes);
    this.#figure.dataset.state = "current";
  }
}
