// Draws a ring at one moment, as a tilted circle that can be turned.

import { svg } from "../dom.js";
import { count } from "../format.js";

const WIDTH = 600;
const HEIGHT = 400;
const RADIUS = 235;
const RADIANS_PER_PIXEL = 0.008;
/** An arrow key counts as a drag of this many pixels. */
const KEY_PIXELS = 25;
/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * @param {number} block
 * @param {Ring} ring
 */
function colour(block, ring) {
  return `oklch(0.7 0.14 ${250 - (300 * block) / ring.ranks.length})`;
}

/**
 * By place and block, how many ranks' data have been summed by `time`.
 * @param {Ring} ring
 * @param {number} time
 */
function termsAt(ring, time) {
  const terms = ring.terms_at_start.map((blocks) => [...blocks]);
  for (const step of ring.steps) {
    step.messages.forEach((message, from) => {
      if (message.delivered_s <= time)
        terms[(from + 1) % terms.length][message.block] = message.terms_after;
    });
  }
  return terms;
}

export class Scene {
  element = svg("svg", {
    class: "scene",
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    tabindex: 0,
    role: "img",
    "aria-label": "The ring. Drag it, or use the arrow keys, to turn it.",
  });
  #turn = 0;
  /** The circle's height over its width. */
  #tilt = 0.58;

  /** @param {() => void} redraw */
  constructor(redraw) {
    /** @type {(right: number, down: number) => void} */
    const drag = (right, down) => {
      this.#turn -= right * RADIANS_PER_PIXEL;
      this.#tilt = Math.min(Math.max(this.#tilt + down / HEIGHT, 0.25), 0.64);
      redraw();
    };
    this.element.addEventListener("pointerdown", (event) =>
      this.element.setPointerCapture(event.pointerId),
    );
    this.element.addEventListener("pointermove", (event) => {
      if (this.element.hasPointerCapture(event.pointerId)) drag(event.movementX, event.movementY);
    });
    this.element.addEventListener("keydown", (event) => {
      const arrow = ARROWS[event.key];
      if (!arrow) return;
      event.preventDefault();
      drag(arrow[0] * KEY_PIXELS, arrow[1] * KEY_PIXELS);
    });
  }

  /**
   * @param {Ring} ring
   * @param {number} time
   */
  draw(ring, time) {
    const terms = termsAt(ring, time);
    const ranks = ring.ranks.map((_, place) =>
      this.#at(place, ring, rank(ring, place, terms[place], time)),
    );
    const chunks = ring.steps.flatMap((step) =>
      step.messages.flatMap((message, from) => {
        if (time <= message.sent_s || time >= message.delivered_s) return [];
        const share = (time - message.sent_s) / (message.delivered_s - message.sent_s);
        return [this.#at(from + share, ring, chunk(ring, message))];
      }),
    );
    const farFirst = [...chunks, ...ranks.sort((a, b) => a.depth - b.depth)];
    const track = svg("ellipse", {
      class: "track",
      cx: WIDTH / 2,
      cy: HEIGHT / 2,
      rx: RADIUS,
      ry: RADIUS * this.#tilt,
    });
    this.element.replaceChildren(track, ...farFirst.map(({ group }) => group));
  }

  /**
   * Puts shapes at a place of the ring, which may lie between two ranks.
   * @param {number} place
   * @param {Ring} ring
   * @param {SVGElement[]} shapes
   */
  #at(place, ring, shapes) {
    const places = ring.ranks.length;
    const angle = this.#turn + 2 * Math.PI * (place / places - 0.25);
    const depth = Math.sin(angle);
    const x = WIDTH / 2 + RADIUS * Math.cos(angle);
    const y = HEIGHT / 2 + RADIUS * this.#tilt * depth;
    const scale = (1 + 0.12 * depth) * Math.min(1, Math.sqrt(8 / places));
    return {
      depth,
      group: svg("g", { transform: `translate(${x} ${y}) scale(${scale})` }, ...shapes),
    };
  }
}

/**
 * A GPU with a slot for each block, filled as far as the block has been summed.
 * @param {Ring} ring
 * @param {number} place
 * @param {number[]} terms
 * @param {number} time
 */
function rank(ring, place, terms, time) {
  const isLate = place === ring.late_place;
  const isAwaited = isLate && time < ring.steps[0].messages[place].sent_s;
  const classes = `rank ${isLate ? "late" : ""} ${isAwaited ? "waited-for" : ""}`;
  /** @type {SVGElement[]} */
  const shapes = [
    svg("rect", { class: classes, x: -36, y: -25, width: 72, height: 50, rx: 7 }),
    svg("text", { y: -13 }, `GPU ${ring.ranks[place]}`),
  ];
  const pitch = 62 / terms.length;
  terms.forEach((summed, block) => {
    const column = { x: -31 + block * pitch, width: pitch - 1 };
    const height = (22 * summed) / terms.length;
    shapes.push(
      svg("rect", { ...column, class: "slot", y: -2, height: 22 }),
      svg("rect", { ...column, y: 20 - height, height, fill: colour(block, ring) }),
    );
  });
  if (isLate)
    shapes.push(svg("text", { class: "late", y: -36 }, isAwaited ? "late: not ready" : "was late"));
  return shapes;
}

/**
 * @param {Ring} ring
 * @param {RingMessage} message
 */
function chunk(ring, message) {
  const resent = message.resent_packets;
  const dot = svg("circle", {
    class: resent > 0 ? "chunk resent" : "chunk",
    r: 10,
    fill: colour(message.block, ring),
  });
  return resent > 0
    ? [dot, svg("text", { class: "resent", y: -22 }, `${count(resent)} resent`)]
    : [dot];
}
