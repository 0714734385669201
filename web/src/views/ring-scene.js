// Draws a ring at one moment, as an ellipse that can be turned. Labels have room of their own:
// a straggler's lies outside the ring, and a link's inside it.

import { svg } from "../dom.js";
import { livePicture } from "../figure.js";
import { count } from "../format.js";

const WIDTH = 860;
const HEIGHT = 330;
/** The track's radii. */
const TRACK = { across: 305, down: 114 };
/** A label's centre lies on a rectangle of this half size round its GPU or link. */
const LABEL_GAP = { across: 84, down: 38 };
/** @typedef {-1 | 0 | 1} Side Inside the track, on it, or outside it. */
/** Equal angles would crowd the ends of the ellipse, so places move away from them. */
const SPREAD = 0.14;
/** A larger ring has room for the numbers of resent packets alone. */
const MOST_WORDY_PLACES = 8;
const RADIANS_PER_PIXEL = 0.008;
/** An arrow key counts as a drag of this many pixels. */
const KEY_PIXELS = 25;
/** @type {Record<string, number | undefined>} */
const ARROW_KEYS = { ArrowLeft: -1, ArrowRight: 1 };

/**
 * @param {number} block
 * @param {Ring} ring
 */
function colour(block, ring) {
  return `hsl(${210 - (300 * block) / ring.ranks.length} 60% 55%)`;
}

/**
 * By place and block, how many ranks' data have been summed by `time`.
 * @param {Ring} ring
 * @param {number} time
 */
function termsAt(ring, time) {
  const terms = ring.terms_at_start.map((blocks) => [...blocks]);
  for (const step of ring.steps) {
    step.messages.forEach(([block, , delivered, , termsAfter], from) => {
      if (delivered <= time) terms[(from + 1) % terms.length][block] = termsAfter;
    });
  }
  return terms;
}

export class Scene {
  #drawing = svg("svg", {
    class: "scene",
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    tabindex: 0,
    "aria-label": "The ring. Drag it, or use the arrow keys, to turn it.",
  });
  element = livePicture("The ring", this.#drawing);
  #turn = 0;
  #places = 1;

  /** @param {() => void} redraw */
  constructor(redraw) {
    const drawing = this.#drawing;
    /** @param {number} right */
    const drag = (right) => {
      this.#turn -= right * RADIANS_PER_PIXEL;
      redraw();
    };
    drawing.addEventListener("pointerdown", (event) => drawing.setPointerCapture(event.pointerId));
    drawing.addEventListener("pointermove", (event) => {
      if (drawing.hasPointerCapture(event.pointerId)) drag(event.movementX);
    });
    drawing.addEventListener("keydown", (event) => {
      const direction = ARROW_KEYS[event.key];
      if (!direction) return;
      event.preventDefault();
      drag(direction * KEY_PIXELS);
    });
  }

  /**
   * @param {Ring} ring
   * @param {number[]} stragglers
   * @param {number} time
   */
  draw(ring, stragglers, time) {
    this.#places = ring.ranks.length;
    const terms = termsAt(ring, time);
    const { across: rx, down: ry } = TRACK;
    const track = svg("ellipse", { class: "track", cx: WIDTH / 2, cy: HEIGHT / 2, rx, ry });
    const links = ring.ranks.flatMap((_, place) => this.#link(ring, place, time));
    const ranks = ring.ranks.flatMap((gpu, place) => {
      if (!stragglers.includes(gpu)) return [this.#at(place, 0, rank(ring, place, terms, ""))];
      const isAwaited = time < ring.steps[0].messages[place][1];
      const label = svg("text", { class: "late" }, isAwaited ? "not ready" : "straggler");
      const box = rank(ring, place, terms, isAwaited ? "late waited-for" : "late");
      return [this.#at(place, 0, box), this.#at(place, 1, [label])];
    });
    this.#drawing.replaceChildren(track, ...links, ...ranks);
  }

  /**
   * The arrow from a place to the next, the chunks that are on their way, and their resent packets.
   * @param {Ring} ring
   * @param {number} place
   * @param {number} time
   */
  #link(ring, place, time) {
    const angle = this.#angle(place + 0.5);
    const heading = Math.atan2(TRACK.down * Math.cos(angle), -TRACK.across * Math.sin(angle));
    const transform = `rotate(${(180 * heading) / Math.PI})`;
    const arrow = svg("path", { class: "arrow", d: "M-7 -7L8 0L-7 7Z", transform });
    const shapes = [this.#at(place + 0.5, 0, [arrow])];
    let resent = 0;
    for (const step of ring.steps) {
      const [block, sent, delivered, packets] = step.messages[place];
      if (time <= sent || time >= delivered) continue;
      const look = { class: packets > 0 ? "chunk resent" : "chunk", fill: colour(block, ring) };
      const share = (time - sent) / (delivered - sent);
      shapes.push(this.#at(place + share, 0, [svg("circle", { ...look, r: 10 })]));
      resent += packets;
    }
    if (resent === 0) return shapes;
    const label = svg(
      "text",
      { class: "resent" },
      count(resent) + (this.#places > MOST_WORDY_PLACES ? "" : " resent"),
    );
    return [...shapes, this.#at(place + 0.5, -1, [label])];
  }

  /** @param {number} place It may lie between two ranks. */
  #angle(place) {
    const even = this.#turn + 2 * Math.PI * (place / this.#places - 0.25);
    return even + SPREAD * Math.sin(2 * even);
  }

  /**
   * @param {number} place
   * @param {Side} side
   * @param {SVGElement[]} shapes
   */
  #at(place, side, shapes) {
    const angle = this.#angle(place);
    const [right, below] = [Math.cos(angle), Math.sin(angle)];
    const scale = Math.min(1, Math.sqrt(8 / this.#places));
    const gap = (side * scale) / Math.max(Math.abs(right), Math.abs(below));
    const x = WIDTH / 2 + (TRACK.across + gap * LABEL_GAP.across) * right;
    const y = HEIGHT / 2 + (TRACK.down + gap * LABEL_GAP.down) * below;
    return svg("g", { transform: `translate(${x} ${y}) scale(${scale})` }, ...shapes);
  }
}

/**
 * A GPU with a slot for each block, filled as far as the block has been summed.
 * @param {Ring} ring
 * @param {number} place
 * @param {number[][]} terms
 * @param {string} classes
 */
function rank(ring, place, terms, classes) {
  const blocks = ring.ranks.length;
  const pitch = 62 / blocks;
  const slots = terms[place].flatMap((summed, block) => {
    const column = { x: -31 + block * pitch, width: pitch - 1 };
    const height = (22 * summed) / blocks;
    return [
      svg("rect", { ...column, class: "slot", y: -2, height: 22 }),
      svg("rect", { ...column, y: 20 - height, height, fill: colour(block, ring) }),
    ];
  });
  return [
    svg("rect", { class: `rank ${classes}`, x: -36, y: -25, width: 72, height: 50, rx: 7 }),
    svg("text", { y: -13 }, `GPU ${ring.ranks[place]}`),
    ...slots,
  ];
}
