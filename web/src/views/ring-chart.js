// A bar for each training step that has played.

import { svg } from "../dom.js";
import { livePicture } from "../figure.js";
import { seconds } from "../format.js";

const TITLE = "Time of each training step";
const WIDTH = 860;
const HEIGHT = 190;
const PLOT = { left: 72, right: WIDTH - 12, top: 32, bottom: HEIGHT - 38 };
const MOST_TICKS = 4;
const STEPS_PER_TICK = 5;

/**
 * Round values from zero to at least `most`.
 * @param {number} most
 */
function ticks(most) {
  const power = 10 ** Math.floor(Math.log10(most / MOST_TICKS));
  const gap = power * ([1, 2, 5].find((factor) => factor * power * MOST_TICKS >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / gap) + 1 }, (_, index) => index * gap);
}

function titleAndLegend() {
  const entries = [
    ["compute", "compute of the slowest GPU", 430],
    ["communication", "communication", 670],
  ].flatMap(([kind, name, x]) => [
    svg("rect", { class: kind, x, y: 7, width: 14, height: 10 }),
    svg("text", { x: Number(x) + 20, y: 12 }, `${name}`),
  ]);
  return [svg("text", { class: "title", x: 16, y: 12 }, TITLE), ...entries];
}

export class StepChart {
  #bars = svg("g", { class: "bars" });
  #drawing = svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}` });
  element = livePicture(TITLE, this.#drawing);
  /** @type {TrainingStep[]} */
  #steps = [];
  /** Pixels for each second, and for each step. */
  #scale = 1;
  #pitch = 1;

  /**
   * Draws axes that have room for all steps.
   * @param {TrainingStep[]} steps
   */
  load(steps) {
    this.#steps = steps;
    this.element.hidden = steps.length === 0;
    if (this.element.hidden) return;
    const levels = ticks(Math.max(...steps.map((step) => step.compute_s + step.communication_s)));
    this.#scale = (PLOT.bottom - PLOT.top) / levels[levels.length - 1];
    this.#pitch = (PLOT.right - PLOT.left) / steps.length;
    const rules = levels.flatMap((level) => {
      const y = PLOT.bottom - level * this.#scale;
      return [
        svg("line", { class: "rule", x1: PLOT.left, x2: PLOT.right, y1: y, y2: y }),
        svg("text", { class: "end", x: PLOT.left - 6, y }, seconds(level)),
      ];
    });
    const numbers = steps.flatMap(({ number }, index) => {
      if (index > 0 && number % STEPS_PER_TICK > 0) return [];
      const x = PLOT.left + (index + 0.5) * this.#pitch;
      return [svg("text", { class: "middle", x, y: PLOT.bottom + 12 }, `${number}`)];
    });
    const place = { class: "middle", x: (PLOT.left + PLOT.right) / 2, y: HEIGHT - 9 };
    const name = svg("text", place, "training step");
    this.#drawing.replaceChildren(...titleAndLegend(), ...rules, ...numbers, name, this.#bars);
  }

  /**
   * @param {number} playing The index of the step that plays.
   * @param {number} share How much of its communication is done.
   */
  draw(playing, share) {
    const bars = this.#steps.slice(0, playing + 1).map((step, index) => {
      const column = { x: PLOT.left + (index + 0.1) * this.#pitch, width: 0.8 * this.#pitch };
      const lower = step.compute_s * this.#scale;
      const upper = step.communication_s * this.#scale * (index < playing ? 1 : share);
      const y = PLOT.bottom - lower;
      const times = `${seconds(step.compute_s)} of compute, ${seconds(step.communication_s)} of communication`;
      return svg(
        "g",
        {},
        svg("title", {}, `Step ${step.number}: ${times}`),
        svg("rect", { ...column, class: "compute", y, height: lower }),
        svg("rect", { ...column, class: "communication", y: y - upper, height: upper }),
      );
    });
    this.#bars.replaceChildren(...bars);
  }
}
