// The links that have been slowed or cut. The list stays when the job fails, so that it can be undone.

import { errorBeside } from "../controls.js";
import { button, html } from "../dom.js";

/** @implements {Control} */
export class Faults {
  #edit;
  /** @type {Table[]} The scenario's impairments. */
  #entries = [];
  /** Whether some of them stand in an included file, whose list one in the text would replace. */
  #areIncluded = false;
  /** Whether an included file has any, which would come back if the text had no list. */
  #hidesIncluded = false;
  #list = html("div", { class: "wide", tabindex: -1 });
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

  /**
   * A cable has one fault at most, so this replaces any that it has.
   * @param {string} cable
   * @param {Table} fault
   */
  impair(cable, fault) {
    const known = this.#entries.findIndex((entry) => entry.on === cable);
    const index = known < 0 ? this.#entries.length : known;
    const settings = { on: cable, down: null, bandwidth_share: null, ...fault };
    /** @type {Change[]} */
    const changes = Object.entries(settings).map(([key, value]) => [
      `impairment.${index}.${key}`,
      value,
    ]);
    this.#edit(this.#areIncluded ? [["impairment", this.#entries], ...changes] : changes);
  }

  /** @param {number} index */
  #restore(index) {
    // The places in the list are about to change.
    this.#list.replaceChildren();
    this.#list.focus();
    const others = this.#entries.toSpliced(index, 1);
    this.#edit([this.#hidesIncluded ? ["impairment", others] : [`impairment.${index}`, null]]);
  }

  /** @param {Values} values */
  show({ written, included, merged }) {
    this.#hidesIncluded = included.impairment !== undefined;
    const [own, entries] = [written, merged].map((values) => [values.impairment ?? []].flat());
    this.#areIncluded = JSON.stringify(own) !== JSON.stringify(entries);
    this.#entries = entries.map((entry) =>
      typeof entry === "object" && !Array.isArray(entry) ? entry : {},
    );
    const rows = this.#entries.flatMap(({ on, down, bandwidth_share }, index) => {
      if (!on || !(down || bandwidth_share)) return [];
      const restore = button("Restore", () => this.#restore(index));
      return [
        html(
          "div",
          { class: "row" },
          `${on} ${down ? "is cut" : `runs at ${bandwidth_share}`}`,
          restore,
        ),
      ];
    });
    const hint = html("p", { class: "faint" }, "None. Click a link on the map to slow or cut it.");
    this.#list.replaceChildren(...(rows.length > 0 ? rows : [hint]));
  }
}
