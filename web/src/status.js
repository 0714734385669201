// The progress of long work, and the way to cancel it. It has room of its own above the answer.

import { button, html } from "./dom.js";

const WAITING = "Waiting for other simulations to end";

export class Status {
  #text = html("span", { role: "status" });
  #bar = html("progress", { "aria-label": "Progress" });
  #row;
  element;

  /** @param {() => void} cancel */
  constructor(cancel) {
    const parts = [this.#text, this.#bar, button("Cancel", cancel)];
    this.#row = html("div", { class: "row", hidden: "" }, ...parts);
    this.element = html("div", { class: "status" }, this.#row);
  }

  /**
   * @param {string} activity
   * @param {Update} update
   */
  show(activity, { waiting, progress }) {
    this.#row.hidden = false;
    const text = waiting ? WAITING : activity;
    if (this.#text.textContent !== text) this.#text.textContent = text;
    // A bar without a value says that work goes on, of which nothing is measured yet.
    if (progress) this.#bar.value = progress;
    else this.#bar.removeAttribute("value");
  }

  hide() {
    this.#row.hidden = true;
  }
}
