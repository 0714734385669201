// The logs to be checked.

import { errorBeside } from "../controls.js";
import { button, html, newId } from "../dom.js";

/** The first line of each log of the example. */
export const EXAMPLE_MARK = "# A simulated example.\n";
const PASTED = "pasted.log";
/** The server takes no more in one request. */
const MOST_BYTES = 8 << 20;

/**
 * Unlike `File.text`, this reads the UTF-16 that PowerShell writes.
 * @param {File} file
 * @returns {Promise<LogFile>}
 */
function read(file) {
  return new Promise((resolve, reject) => {
    if (file.size > MOST_BYTES)
      throw new Error(`${file.name} is past the limit of 8 MiB; use the command line.`);
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, text: `${reader.result}` });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsText(file);
  });
}

/**
 * Pasting changes a file's line ends.
 * @param {string} one
 * @param {string} other
 */
function isSameRun(one, other) {
  return one.replaceAll("\r", "").trim() === other.replaceAll("\r", "").trim();
}

/** @param {LogFile} file */
function isExample(file) {
  return file.text.startsWith(EXAMPLE_MARK);
}

/**
 * The logs: one that is pasted, and any that are chosen or dropped.
 * @implements {Control}
 */
export class Logs {
  #changed;
  /** @type {LogFile[]} */
  #files = [];
  #pasted = html("textarea", { id: newId(), class: "wide", rows: 6, spellcheck: "false" });
  #chooser = html("input", {
    type: "file",
    class: "wide",
    multiple: "",
    "aria-label": "Log files",
  });
  #list = html("div", { class: "wide" });
  #error = errorBeside(this.#pasted);
  setError = this.#error.setError;
  element = html(
    "div",
    { class: "control" },
    html("label", { for: this.#pasted.id }, "Paste a log, or drop files"),
    this.#pasted,
    this.#chooser,
    this.#list,
    this.#error.element,
  );

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
    this.#pasted.addEventListener("input", () => {
      this.#dropExample();
      changed();
    });
    this.#chooser.addEventListener("change", () => {
      this.#add([...(this.#chooser.files ?? [])]);
      this.#chooser.value = "";
    });
    // A file that is dropped beside the field would otherwise replace the page.
    for (const kind of /** @type {const} */ (["dragover", "drop"])) {
      addEventListener(kind, (event) => {
        if (!this.element.isConnected || !event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        if (kind === "drop") this.#add([...event.dataTransfer.files]);
      });
    }
  }

  /** @param {string} key */
  owns(key) {
    return key === "files";
  }

  show() {
    const row = (/** @type {LogFile} */ file) => {
      const remove = () => {
        this.#files = this.#files.filter((other) => other !== file);
        this.#changed();
      };
      return html("div", { class: "row" }, file.name, button("Remove", remove));
    };
    this.#list.replaceChildren(...this.#files.map(row));
  }

  /** A log that was given twice, under whatever names, is one run and counts once. */
  all() {
    const logs = [{ name: PASTED, text: this.#pasted.value }].filter(({ text }) => text.trim());
    const pasted = logs.map(({ text }) => text);
    return [
      ...logs,
      ...this.#files.filter(({ text }) => !pasted.some((own) => isSameRun(own, text))),
    ];
  }

  hasExample() {
    return this.#files.some(isExample);
  }

  #dropExample() {
    this.#files = this.#files.filter((file) => !isExample(file));
  }

  /** @param {LogFile[]} logs */
  replace(logs) {
    const pasted = logs.find((file) => file.name === PASTED);
    this.#pasted.value = pasted?.text ?? "";
    this.#files = logs.filter((file) => file !== pasted);
  }

  /** @param {File[]} files */
  async #add(files) {
    try {
      const logs = await Promise.all(files.map(read));
      this.#dropExample();
      for (const log of logs) {
        if (!this.#files.some(({ text }) => isSameRun(text, log.text))) this.#files.push(log);
      }
      this.#changed();
    } catch (error) {
      this.setError(error instanceof Error ? error.message : `${error}`);
    }
  }
}
