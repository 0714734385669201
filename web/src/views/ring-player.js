// Plays, pauses and steps through a ring's messages.

import { button, html } from "../dom.js";
import { seconds } from "../format.js";
import { Scene } from "./ring-scene.js";

/** How long the mean step of the ring plays. */
const STEP_MS = 900;
const POSITIONS = 1000;

/** @param {Ring} ring */
function stepEnds(ring) {
  return ring.steps.map((step) => Math.max(...step.messages.map((message) => message.delivered_s)));
}

export class Player {
  /** @type {Ring | undefined} */
  #ring;
  #time = 0;
  #isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  #frame = 0;
  #scene = new Scene(() => this.#draw());
  #caption = html("p", { class: "headline" });
  #position = html("input", { type: "range", max: POSITIONS, "aria-label": "Time" });
  #toggle = button("Play", () => this.#setPlaying(!this.#isPlaying));
  element = html(
    "div",
    {},
    this.#caption,
    this.#scene.element,
    html(
      "div",
      { class: "row" },
      this.#toggle,
      button("Back", () => this.#step(-1)),
      button("Step", () => this.#step(1)),
      this.#position,
    ),
  );

  constructor() {
    this.#position.addEventListener("input", () => {
      this.#pauseAt((this.#position.valueAsNumber / POSITIONS) * (this.#ring?.time_s ?? 0));
    });
  }

  /** @param {Ring} ring */
  load(ring) {
    // The new ring goes on from the same share of its time.
    this.#time = this.#ring ? (this.#time / this.#ring.time_s) * ring.time_s : 0;
    this.#ring = ring;
    this.#setPlaying(this.#isPlaying);
  }

  /** @param {boolean} isPlaying */
  #setPlaying(isPlaying) {
    this.#isPlaying = isPlaying;
    this.#toggle.textContent = isPlaying ? "Pause" : "Play";
    cancelAnimationFrame(this.#frame);
    this.#draw();
    if (isPlaying) this.#play(performance.now());
  }

  /** @param {number} before When the last frame was drawn. */
  #play(before) {
    this.#frame = requestAnimationFrame((now) => {
      const ring = this.#ring;
      if (ring && this.element.isConnected) {
        const share = Math.max(now - before, 0) / (STEP_MS * ring.steps.length);
        this.#time = (this.#time + share * ring.time_s) % ring.time_s;
        this.#draw();
      }
      this.#play(now);
    });
  }

  /** @param {1 | -1} direction */
  #step(direction) {
    const stops = [0, ...(this.#ring ? stepEnds(this.#ring) : [])];
    const next =
      direction > 0
        ? stops.find((stop) => stop > this.#time)
        : stops.findLast((stop) => stop < this.#time);
    this.#pauseAt(next ?? 0);
  }

  /** @param {number} time */
  #pauseAt(time) {
    this.#time = time;
    this.#setPlaying(false);
  }

  #draw() {
    const ring = this.#ring;
    if (!ring) return;
    const done = stepEnds(ring).filter((end) => end <= this.#time).length;
    const phase = ring.steps.at(done)?.phase ?? "complete";
    this.#caption.textContent = `${done} of ${ring.steps.length} steps done, ${phase}: ${seconds(this.#time)}`;
    this.#position.valueAsNumber = (POSITIONS * this.#time) / ring.time_s;
    this.#scene.draw(ring, this.#time);
  }
}
