// The frame around a view. The scenario's text is its one state: controls change the text, and
// every change starts a round of work that ends the round before.

import { writeAddress } from "./address.js";
import * as api from "./api.js";
import { errorBeside } from "./controls.js";
import { button, download, html, newId } from "./dom.js";
import { Status } from "./status.js";

const UNREACHABLE =
  "The server does not answer. Start `fabricsim serve` again; nothing here is lost.";

export class Workbench {
  #view;
  /** @type {Change[]} Those that the text does not have yet. */
  #changes = [];
  /** @type {string | undefined} The key of the control that was moved last, if the text was not. */
  #movedKey;
  /** @type {Element | null} What had the focus when the results were last taken away. */
  #focused = null;
  #round = new AbortController();
  /** @type {Result | undefined} */
  #result;
  #editor = html("textarea", { id: newId(), rows: 14, spellcheck: "false" });
  #editorError = errorBeside(this.#editor);
  #commands = html("pre", { tabindex: 0, "aria-label": "The matching command" });
  #tooLong = html("p", { class: "faint", hidden: "" }, "This is too long to keep in the address.");
  #status = new Status(() => this.#cancel());
  #problem = html("p", { class: "error", role: "alert" });
  #retry = button("Run again", () => this.refresh());
  #warnings = html("div");
  #results = html("div", { class: "results", "data-state": "none" });
  #saveResult = button("Download result", () =>
    this.#download("json", JSON.stringify(this.#result, null, 2)),
  );
  element = html("section", { class: "workbench" });

  /** @param {(frame: Frame) => View} makeView */
  constructor(makeView) {
    const view = makeView({
      edit: (changes) => this.#edit(changes),
      refresh: () => this.refresh(),
    });
    this.#view = view;
    this.#editor.value = view.firstScenario;
    this.#editor.addEventListener("input", () => {
      this.#changes = [];
      this.#movedKey = undefined;
      this.refresh();
    });
    this.#results.append(view.results, this.#warnings);
    const saveScenario = button("Download scenario", () =>
      this.#download("toml", this.#editor.value),
    );
    this.element.append(
      html("p", { class: "introduction" }, view.introduction),
      html("div", { class: "controls" }, ...view.controls.map((control) => control.element)),
      html(
        "div",
        { class: "output" },
        this.#status.element,
        this.#problem,
        this.#retry,
        this.#results,
      ),
      html(
        "div",
        { class: "editor" },
        html("h2", {}, html("label", { for: this.#editor.id }, "Scenario")),
        this.#editor,
        this.#editorError.element,
        this.#commands,
        html("div", { class: "row" }, saveScenario, this.#saveResult),
        this.#tooLong,
      ),
    );
  }

  /** @param {URLSearchParams} saved It is empty if the view is only being shown again. */
  open(saved) {
    const scenario = saved.get("scenario");
    if (scenario !== null) {
      this.#editor.value = scenario;
      this.#changes = [];
      this.#view.restore?.(saved);
    }
    if (scenario !== null || !this.#result) this.refresh();
    else this.#save();
  }

  async refresh() {
    this.#round.abort();
    this.#round = new AbortController();
    const { signal } = this.#round;
    this.#result = undefined;
    if (document.activeElement !== document.body) this.#focused = document.activeElement;
    this.#saveResult.disabled = true;
    this.#retry.hidden = true;
    if (this.#results.dataset.state !== "none") this.#results.dataset.state = "working";
    this.element.setAttribute("aria-busy", "true");
    /** @type {unknown} */
    let failure;
    try {
      await this.#work(signal);
    } catch (error) {
      failure = error;
    }
    if (!signal.aborted) this.#finish(failure);
  }

  /** @param {Change[]} changes */
  #edit(changes) {
    this.#changes.push(...changes);
    this.#movedKey = changes[0][0];
    this.refresh();
  }

  /** @param {AbortSignal} signal */
  async #work(signal) {
    await this.#applyChanges(signal).finally(() => this.#save());
    const scenario = this.#editor.value;
    await this.#view.compute({
      scenario,
      ask: (command, body) =>
        api.ask(command, { scenario, ...body }, signal, (share) => this.#status.show(share)),
      reveal: (reply) => this.#reveal(reply),
    });
  }

  /** @param {AbortSignal} signal */
  async #applyChanges(signal) {
    try {
      const { scenario, values } = await api.edit(this.#editor.value, this.#changes, signal);
      signal.throwIfAborted();
      if (this.#changes.length > 0) this.#editor.value = scenario;
      this.#changes = [];
      for (const control of this.#view.controls) control.show(values);
    } catch (error) {
      if (!(error instanceof api.Refusal) || signal.aborted) throw error;
      // Without changes, the command says better what is wrong with the text, and where.
      if (this.#changes.splice(0).length > 0) throw error;
    }
  }

  /** @param {Reply | undefined} reply */
  #reveal(reply) {
    this.#clearProblems();
    this.#result = reply?.result;
    this.#saveResult.disabled = !reply;
    const warnings = reply?.result.warnings ?? [];
    this.#warnings.replaceChildren(
      ...warnings.map((text) => html("p", { class: "warning" }, text)),
    );
    this.#results.dataset.state = "current";
    if (document.activeElement === document.body && this.#focused instanceof HTMLElement) {
      this.#focused.focus({ preventScroll: true });
    }
    this.#focused = null;
  }

  #cancel() {
    this.#round.abort();
    this.#finish(undefined);
    this.#problem.textContent = "Cancelled.";
    this.#retry.hidden = false;
    this.#retry.focus();
  }

  /** @param {unknown} failure */
  #finish(failure) {
    this.#status.hide();
    this.#clearProblems();
    this.element.removeAttribute("aria-busy");
    if (this.#results.dataset.state === "working") this.#results.dataset.state = "none";
    if (failure instanceof api.Refusal) this.#showRefusal(failure);
    else if (failure) {
      this.#problem.textContent = `${UNREACHABLE} (${failure})`;
      this.#retry.hidden = false;
    }
  }

  /** @param {api.Refusal} refusal */
  #showRefusal({ key, message }) {
    const isInText = /^scenario:\d+: /.test(message);
    /** @param {string | null | undefined} key */
    const owner = (key) => this.#view.controls.find((control) => key && control.owns(key));
    // A key without a control is at fault only because of the one that was just moved.
    const control = key && (owner(key) ?? owner(this.#movedKey));
    if (control && document.activeElement !== this.#editor) {
      control.setError(message.replace(/^scenario(:\d+)?: /, ""));
    } else if (isInText) {
      this.#editorError.setError(message.replace("scenario:", "Line "));
    } else {
      this.#problem.textContent = message;
      return;
    }
    this.#problem.textContent = "There is no answer until the marked mistake is mended.";
  }

  #clearProblems() {
    this.#problem.textContent = "";
    for (const place of [...this.#view.controls, this.#editorError]) place.setError("");
  }

  #save() {
    this.#commands.textContent = this.#view.commands(`${this.#stem()}.toml`).join("\n");
    if (!this.element.isConnected) return;
    const state = { scenario: this.#editor.value, ...this.#view.save?.() };
    this.#tooLong.hidden = writeAddress(this.#view.name, state);
  }

  /** The downloads' name. The scenario must not take that of a file which it includes. */
  #stem() {
    let stem = this.#view.name;
    while (this.#editor.value.includes(`${stem}.toml`)) stem += "-changed";
    return stem;
  }

  /**
   * @param {string} ending
   * @param {string} text
   */
  #download(ending, text) {
    download(`${this.#stem()}.${ending}`, text);
  }
}
