// The links that have been slowed or cut. The list stays when the job fails, so that it can be undone.

import { errorBeside } from "../controls.js";
import { button, html } from "../dom.js";

/** @implements {Control} */
export class Faults {
  #edit;
  /** @type {Table[]} The scenario's impairments. */
  #entries = [];
  #list = html("div", { class: "wide" });
  #error = errorBeside(this.#list);
  element = html("div", { class: "control" }, this.#list, this.#error.element);
  setError = this.#error.setError;

  /** @param {Edit} edit */
  constructor(edit) {
    this.#edit = edit;
  }

  /** @param {string} key */
  owns(key) {
    return key.startsWith("impairment");
  }

  cables() {
    return this.#entries.map((entry) => `${entry.on}`);
  }

  /**
   * A cable has one fault at most, so this replaces any that it has.
   * @param {string} cable
   * @param {Table} fault
   */
  impair(cable, fault) {
    const known = this.cables().indexOf(cable);
    const index = known < 0 ? this.#entries.length : known;
    const settings = { on: cable, down: null, bandwidth_share: null, ...fault };
    this.#edit(
      Object.entries(settings).map(([key, value]) => [`impairment.${index}.${key}`, value]),
    );
  }

  /** @param {Table} values */
  show(values) {
    const entries = [values.impairment ?? []].flat();
    this.#entries = entries.map((entry) =>
      typeof entry === "object" && !Array.isArray(entry) ? entry : {},
    );
    const rows = this.#entries.flatMap(({ on, down, bandwidth_share }, index) => {
      if (!on || !(down || bandwidth_share)) return [];
      const restore = button("Restore", () => {
        // The places in the list are about to change.
        this.#list.replaceChildren();
        this.#edit([[`impairment.${index}`, null]]);
      });
      return [
        html(
          "div",
          { class: "row" },
          `${on} ${down ? "is cut" : `runs at ${bandwidth_share}`}`,
          restore,
        ),
      ];
    });
    this.#list.replaceChildren(...rows);
  }
}
