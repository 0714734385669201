// Plays, pauses and steps through the rings of a job's training steps.

import { button, html, labelledSelect } from "../dom.js";
import { count, seconds } from "../format.js";
import { StepChart } from "./ring-chart.js";
import { Scene } from "./ring-scene.js";

/** How long the mean step of a ring plays at normal speed. */
const STEP_MS = 450;
const POSITIONS = 1000;
const SPEEDS = ["0.25×", "1×", "4×", "16×"];

/** @param {Ring} ring */
function stepEnds(ring) {
  return ring.steps.map((step) => Math.max(...step.messages.map(([, , delivered]) => delivered)));
}

/**
 * How long the ring takes, how late its latest straggler starts, and what was sent again.
 * @param {Ring} ring
 * @param {number[]} stragglers
 */
function happenings(ring, stragglers) {
  const starts = ring.steps[0].messages.map(([, sent], place) => ({
    sent,
    gpu: ring.ranks[place],
  }));
  starts.sort((a, b) => a.sent - b.sent);
  const latest = starts.findLast(({ gpu }) => stragglers.includes(gpu));
  const others = starts.filter(({ gpu }) => !stragglers.includes(gpu));
  let lateness = "No GPU is a straggler.";
  if (latest) {
    const delay = latest.sent - (others[others.length >> 1] ?? starts[0]).sent;
    const when = delay > 0 ? `${seconds(delay)} after most others` : "on time in this step";
    lateness = `The straggler, GPU ${latest.gpu}, starts ${when}.`;
  }
  const messages = ring.steps.flatMap((step) => step.messages);
  const resent = messages.reduce((sum, [, , , packets]) => sum + packets, 0);
  return `This ring takes ${seconds(ring.time_s)}. ${lateness} Packets sent again: ${count(resent)}.`;
}

export class Player {
  /** @type {RingJob} */
  #job = { rings: {}, stragglers: [], training_steps: [] };
  /** The index of the training step that plays, and the time within its ring. */
  #playing = 0;
  #time = 0;
  #isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  #frame = 0;
  #scene = new Scene(() => this.#draw());
  #chart = new StepChart();
  #caption = html("p", { class: "headline" });
  #happenings = html("p");
  #position = html("input", { type: "range", max: POSITIONS, "aria-label": "Time" });
  #stepPicker = html("input", { type: "range", "aria-label": "Training step" });
  #stepControl = html("label", { class: "row grows" }, "Training step", this.#stepPicker);
  #speed = labelledSelect("Speed", SPEEDS, () => {});
  #toggle = button("Play", () => this.#setPlaying(!this.#isPlaying));
  element;

  /** @param {HTMLElement} notices They stand below the caption. */
  constructor(notices) {
    this.#speed.select.value = "1×";
    this.#position.addEventListener("input", () => {
      this.#pauseAt((this.#position.valueAsNumber / POSITIONS) * this.#ring().time_s);
    });
    this.#stepPicker.addEventListener("input", () => {
      const playing = this.#stepPicker.valueAsNumber;
      this.#keepingShare(() => (this.#playing = playing));
    });
    const buttons = html(
      "div",
      { class: "row" },
      this.#toggle,
      button("Back", () => this.#step(-1)),
      button("Step", () => this.#step(1)),
      this.#speed.label,
      this.#speed.select,
      html("label", { class: "row grows" }, "Time", this.#position),
      this.#stepControl,
    );
    const [scene, chart] = [this.#scene.element, this.#chart.element];
    this.element = html("div", {}, this.#caption, this.#happenings, notices, scene, buttons, chart);
  }

  /** @param {RingJob} job */
  load(job) {
    const last = Math.max(job.training_steps.length - 1, 0);
    this.#chart.load(job.training_steps);
    this.#stepPicker.max = `${last}`;
    this.#stepControl.hidden = last === 0;
    this.#keepingShare(() => {
      this.#job = job;
      this.#playing = Math.min(this.#playing, last);
    });
  }

  #ring() {
    const { rings, training_steps } = this.#job;
    return rings[training_steps.at(this.#playing)?.ring ?? Object.keys(rings)[0]];
  }

  /**
   * Goes on in another ring from the same share of its time.
   * @param {() => void} changeRing
   */
  #keepingShare(changeRing) {
    const share = this.#time > 0 ? this.#time / this.#ring().time_s : 0;
    changeRing();
    this.#time = share * this.#ring().time_s;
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
      if (this.element.isConnected) {
        const { steps, time_s } = this.#ring();
        const played = Math.max(now - before, 0) * parseFloat(this.#speed.select.value);
        this.#time += (played / (STEP_MS * steps.length)) * time_s;
        if (this.#time > time_s) this.#beginNextRing();
        this.#draw();
      }
      this.#play(now);
    });
  }

  #beginNextRing() {
    this.#playing = (this.#playing + 1) % Math.max(this.#job.training_steps.length, 1);
    this.#time = 0;
  }

  /** @param {1 | -1} direction */
  #step(direction) {
    const stops = [0, ...stepEnds(this.#ring())];
    const next =
      direction > 0
        ? stops.find((stop) => stop > this.#time)
        : stops.findLast((stop) => stop < this.#time);
    if (next === undefined && direction > 0) this.#beginNextRing();
    this.#pauseAt(next ?? 0);
  }

  /** @param {number} time */
  #pauseAt(time) {
    this.#time = time;
    this.#setPlaying(false);
  }

  #draw() {
    const ring = this.#ring();
    const { stragglers, training_steps } = this.#job;
    const done = stepEnds(ring).filter((end) => end <= this.#time).length;
    const phase = ring.steps.at(done)?.phase ?? "complete";
    const training = training_steps.at(this.#playing);
    const progress = `${done} of ${ring.steps.length} ring steps done, ${phase}: ${seconds(this.#time)}`;
    this.#caption.textContent = training
      ? `Training step ${training.number}: ${progress}`
      : progress;
    this.#happenings.textContent = happenings(ring, stragglers);
    this.#position.valueAsNumber = (POSITIONS * this.#time) / ring.time_s;
    this.#stepPicker.valueAsNumber = this.#playing;
    this.#scene.draw(ring, stragglers, this.#time);
    this.#chart.draw(this.#playing, this.#time / ring.time_s);
  }
}
