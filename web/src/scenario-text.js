// A view's scenario, and the changes of its controls that are on their way into the text.

import * as api from "./api.js";
import { html, newId } from "./dom.js";
import { withChanges } from "./offline.js";

export class ScenarioText {
  editor = html("textarea", { id: newId(), rows: 14, spellcheck: "false" });
  /** @type {Change[]} Those that the server has not put into the text yet. */
  #changes = [];
  /** @type {{text: string, written: Table} | undefined} What the server last read, until it is typed over. */
  #base;

  /** @param {() => void} typed */
  constructor(typed) {
    this.editor.addEventListener("input", () => {
      this.#changes = [];
      this.#base = undefined;
      typed();
    });
  }

  get value() {
    return this.editor.value;
  }

  set value(text) {
    this.editor.value = text;
    this.#changes = [];
    this.#base = undefined;
  }

  /** Whether a control was moved, and the text cannot follow without the server. */
  get lacksChanges() {
    return this.#changes.length > 0 && !this.#base;
  }

  /** @param {Change[]} changes */
  change(changes) {
    this.#changes.push(...changes);
  }

  /**
   * Puts the changes into the text, and returns its values unless it is not valid TOML.
   * @param {Record<string, string>} units The unit of each slider, by its key.
   * @param {AbortSignal} signal
   */
  async update(units, signal) {
    const changes = this.#changes;
    try {
      const body = { scenario: this.#base?.text ?? this.value, changes, units };
      const { scenario, values } = await api.edit(body, signal);
      signal.throwIfAborted();
      if (changes.length > 0) this.editor.value = scenario;
      this.#changes = [];
      this.#base = { text: this.value, written: values.written };
      return values;
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof api.Refusal)) {
        if (this.#base && changes.length > 0) this.editor.value = withChanges(this.#base, changes);
        throw error;
      }
      this.#base = undefined;
      // Without changes, the command says better what is wrong with the text, and where.
      if (changes.splice(0).length > 0) throw error;
      return undefined;
    }
  }
}
