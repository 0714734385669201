// The progress of long work, and the way to cancel it.

import { button, html } from "./dom.js";

export class Status {
  #bar = html("progress", { "aria-label": "Progress" });
  #row;
  element;

  /** @param {() => void} cancel */
  constructor(cancel) {
    const row = html(
      "div",
      { class: "row", hidden: "" },
      "Simulating",
      this.#bar,
      button("Cancel", cancel),
    );
    this.#row = row;
    this.element = html("div", { class: "status" }, row);
  }

  /** @param {number} share */
  show(share) {
    this.#row.hidden = false;
    // A bar without a value says that work goes on, of which nothing is measured yet.
    if (share > 0) this.#bar.value = share;
    else this.#bar.removeAttribute("value");
  }

  hide() {
    this.#row.hidden = true;
  }
}
