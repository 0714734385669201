// The frame around a view. The scenario's text is its one state: controls change the text, and
// every change starts a round of work that ends the round before.

import * as api from "./api.js";
import { errorBeside } from "./controls.js";
import { button, download, html, prose } from "./dom.js";
import { picture } from "./figure.js";
import { capitalised } from "./format.js";
import { addressOf, fitsInAddress } from "./history.js";
import { ScenarioText } from "./scenario-text.js";
import { Status } from "./status.js";
import { inPageWords } from "./words.js";

const UNREACHABLE = "The server does not answer. Start `fabricsim serve` again.";
const NOTHING_LOST = "The scenario and its download have all your changes.";
const CHANGES_WAIT = "Until then, change the scenario in its text: the controls cannot reach it.";
const NO_FIT = "This job does not fit in memory, so it could not really run.";
const ONE_DRAW = "One random draw: another seed gives another result.";

export class Workbench {
  #view;
  /** @type {Control[]} */
  #controls;
  #saveState;
  /** The server lets the newest request with this id replace the older ones. */
  #viewId = crypto.randomUUID();
  /** @type {string | undefined} The key of the control that was moved last, if the text was not. */
  #movedKey;
  /** @type {Element | null} What had the focus when the results were last taken away. */
  #focused = null;
  #round = new AbortController();
  /** Whether the view shows its state's answer, or works on it. */
  #isUpToDate = false;
  /** @type {Result | undefined} */
  #result;
  #text = new ScenarioText(() => {
    this.#movedKey = undefined;
    this.refresh();
  });
  #editorError = errorBeside(this.#text.editor);
  #commands = html("pre", { tabindex: 0, "aria-label": "The matching command" });
  #tooLong = html("p", { class: "faint", hidden: "" }, "This is too long to share as a link.");
  #status = new Status(() => this.#cancel());
  #problem = html("p", { class: "error", role: "alert" });
  #retry = button("Run again", () => this.refresh());
  #notices = html("div", { class: "notices" });
  #results = html("div", { class: "results", "data-state": "none" });
  #saveResult = button("Download result", () =>
    this.#download("json", JSON.stringify(this.#result, null, 2)),
  );
  element = html("section", { class: "workbench" });

  /**
   * @param {(frame: Frame) => View} makeView
   * @param {(name: string, state: ViewState) => void} saveState
   */
  constructor(makeView, saveState) {
    const view = makeView({
      edit: (changes) => this.#edit(changes),
      refresh: () => this.refresh(),
      reword: (message) => inPageWords(message, this.#controls),
      notices: this.#notices,
    });
    this.#view = view;
    this.#controls = Object.values(view.controls).flat();
    this.#saveState = saveState;
    this.#text.value = view.firstScenario;
    this.#results.append(view.results);
    const groups = Object.entries(view.controls).map(([title, controls]) =>
      html("fieldset", {}, html("legend", {}, title), ...controls.map(({ element }) => element)),
    );
    const { editor } = this.#text;
    const saveScenario = button("Download scenario", () => this.#download("toml", editor.value));
    this.element.append(
      html(
        "div",
        { class: "top" },
        html("p", { class: "introduction" }, view.introduction),
        this.#status.element,
      ),
      html("div", { class: "controls" }, ...groups),
      html("div", { class: "output" }, this.#problem, this.#retry, this.#results),
      html(
        "div",
        { class: "editor" },
        html("h2", {}, html("label", { for: editor.id }, "Scenario")),
        editor,
        this.#editorError.element,
        this.#commands,
        html("div", { class: "row" }, saveScenario, this.#saveResult),
        this.#tooLong,
      ),
    );
  }

  get name() {
    return this.#view.name;
  }

  /** @param {ViewState | undefined} state Without one, the view keeps its own. */
  open(state) {
    if (state && addressOf(this.name, state) !== addressOf(this.name, this.#state())) {
      this.#text.value = state.scenario;
      this.#view.restore?.(state);
      this.#isUpToDate = false;
    }
    this.#save();
    if (!this.#isUpToDate) this.refresh();
  }

  async refresh() {
    this.#round.abort();
    this.#round = new AbortController();
    const { signal } = this.#round;
    this.#isUpToDate = true;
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
    this.#text.change(changes);
    this.#movedKey = changes[0][0];
    this.refresh();
  }

  /** @param {AbortSignal} signal */
  async #work(signal) {
    const sliders = this.#controls.filter((control) => control.unit !== undefined);
    const units = Object.fromEntries(sliders.map(({ key, unit }) => [key, unit]));
    const values = await this.#text.update(units, signal).finally(() => this.#save());
    if (values) for (const control of this.#controls) control.show(values);
    const scenario = this.#text.value;
    const asker = { signal, viewId: this.#viewId };
    await this.#view.compute({
      scenario,
      settings: values?.merged ?? {},
      ask: (command, body, { activity = "Simulating", onPartial } = {}) =>
        api.ask(command, { scenario, ...body }, asker, async (update) => {
          this.#status.show(activity, update);
          if (update.partial?.length) await onPartial?.(update.partial);
        }),
      edited: (changes, text = scenario) => api.edit({ scenario: text, changes }, signal),
      draw: async (chart) => picture(await api.draw(chart, signal)),
      reveal: (reply) => this.#reveal(reply),
    });
  }

  /** @param {Reply | undefined} reply */
  #reveal(reply) {
    this.#clearProblems();
    this.#result = reply?.result;
    this.#saveResult.disabled = !reply;
    const warnings = (reply?.result.warnings ?? []).map((text) =>
      html("p", { class: "warning" }, ...prose(this.#sentence(text))),
    );
    this.#notices.replaceChildren(
      reply?.outline?.fits_in_memory === false ? html("p", { class: "warning grave" }, NO_FIT) : "",
      reply?.outline?.draws === 1 ? html("p", { class: "note" }, ONE_DRAW) : "",
      ...warnings,
    );
    this.#results.dataset.state = "current";
    if (document.activeElement === document.body && this.#focused instanceof HTMLElement) {
      this.#focused.focus({ preventScroll: true });
    }
    this.#focused = null;
  }

  /**
   * A message in the page's words. One that starts with a key or a file's name keeps its spelling.
   * @param {string} message
   */
  #sentence(message) {
    const text = inPageWords(message, this.#controls);
    return /^[a-z]+ [a-z]/.test(text) ? capitalised(text) : text;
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
      const changes = this.#text.lacksChanges ? CHANGES_WAIT : NOTHING_LOST;
      this.#problem.textContent = `${UNREACHABLE} ${changes} (${failure})`;
      this.#retry.hidden = false;
      this.#isUpToDate = false;
    }
  }

  /** @param {api.Refusal} refusal */
  #showRefusal({ key, file, line, reason, message }) {
    const keyed = key ? `${key}: ${reason}` : reason;
    const whole = file === "scenario" ? keyed : message;
    /** @param {string | null | undefined} key */
    const owner = (key) => this.#controls.find((control) => key && control.owns(key));
    // A key without a control is at fault only because of the one that was just moved.
    const control = key && (owner(key) ?? owner(this.#movedKey));
    if (control && document.activeElement !== this.#text.editor) {
      const isSelfEvident = control.owns(key) && (file ?? "scenario") === "scenario";
      control.setError(this.#sentence(isSelfEvident ? reason : whole));
    } else if (file === "scenario" && line) {
      // Whoever writes the text needs the keys' own names.
      this.#editorError.setError(inPageWords(`Line ${line}: ${keyed}`, []));
    } else {
      this.#problem.textContent = this.#sentence(whole);
      return;
    }
    this.#problem.textContent = "There is no answer until the marked mistake is corrected.";
  }

  #clearProblems() {
    this.#problem.textContent = "";
    for (const place of [...this.#controls, this.#editorError]) place.setError("");
  }

  /** @returns {ViewState} */
  #state() {
    return { scenario: this.#text.value, ...this.#view.save?.() };
  }

  #save() {
    const state = this.#state();
    this.#commands.textContent = this.#view.commands(`${this.#stem()}.toml`).join("\n");
    this.#tooLong.hidden = fitsInAddress(addressOf(this.name, state));
    this.#saveState(this.name, state);
  }

  /** The downloads' name. The scenario must not take that of a file which it includes. */
  #stem() {
    let stem = this.name;
    while (this.#text.value.includes(`${stem}.toml`)) stem += "-changed";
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
