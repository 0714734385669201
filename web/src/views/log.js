// Holds nccl-tests logs against the design of their cluster.

import * as api from "../api.js";
import { errorBeside } from "../controls.js";
import { button, html, newId, picture } from "../dom.js";
import { including, presetAndSize } from "./shared-controls.js";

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

/** @param {string} name */
function forShell(name) {
  const path = name.startsWith("-") ? `./${name}` : name;
  return /^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}

/**
 * The logs: one that is pasted, and any that are chosen or dropped.
 * @implements {Control}
 */
class Logs {
  #changed;
  /** @type {LogFile[]} */
  #files = [];
  #pasted = html("textarea", { id: newId(), class: "wide", rows: 8, spellcheck: "false" });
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
    this.#pasted.addEventListener("input", changed);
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

  all() {
    const text = this.#pasted.value;
    return text.trim() ? [{ name: PASTED, text }, ...this.#files] : this.#files;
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
      this.#files.push(...(await Promise.all(files.map(read))));
      this.#changed();
    } catch (error) {
      this.setError(error instanceof Error ? error.message : `${error}`);
    }
  }
}

/**
 * @param {Frame} frame
 * @param {Start} start
 * @returns {View}
 */
export function log({ edit, refresh }, start) {
  const logs = new Logs(refresh);
  const results = html("div");
  let wantsExample = false;
  const example = button("Try a simulated log", () => {
    wantsExample = true;
    refresh();
  });

  /** @param {Round} round */
  async function pasteExample(round) {
    const slowed = await api.edit(
      round.scenario,
      [["impairment.bandwidth_share", "25%"]],
      new AbortController().signal,
    );
    const options = { min_bytes: "1MiB", max_bytes: "256MiB", step_factor: 4 };
    const bench = await round.ask("bench", { scenario: slowed.scenario, options });
    logs.replace([
      { name: PASTED, text: `# Simulated, with links at 25% of their rate.\n${bench.text}` },
    ]);
    refresh();
  }

  /** @param {Round} round */
  async function judge(round) {
    const files = logs.all();
    const reply = await round.ask("accept", { files }).catch((error) => {
      if (error instanceof api.Refusal && files.some(({ name }) => error.message.startsWith(name)))
        error.key = "files";
      throw error;
    });
    const [verdict, ...reasons] = reply.answer.split("\n");
    results.replaceChildren(
      html(
        "p",
        { class: `headline ${reply.result.passed ? "passed" : "failed"}`, role: "status" },
        verdict,
      ),
      ...reasons.map((reason) => html("p", {}, reason)),
      ...reply.figures.map(picture),
      html("h2", {}, "Rows and causes"),
      html("pre", { tabindex: 0 }, reply.text),
    );
    round.reveal(reply);
  }

  return {
    name: "log",
    introduction:
      "Does my cluster deliver its design? Describe the cluster, and give the output of nccl-tests on it.",
    firstScenario:
      start.scenario === null
        ? `${including("dgx-h100")}\n[fabric]\nnodes = 2\n`
        : including(start.scenario),
    controls: [...presetAndSize(edit, start), logs],
    results,
    commands: (file) => [
      `fabricsim accept ${file} ${
        logs
          .all()
          .map(({ name }) => forShell(name))
          .join(" ") || "all_reduce.log"
      }`,
    ],
    save: () =>
      Object.fromEntries(
        logs.all().flatMap(({ name, text }, index) => [
          [`name${index}`, name],
          [`log${index}`, text],
        ]),
      ),
    restore(saved) {
      const files = [];
      for (let index = 0; saved.has(`log${index}`); index++) {
        files.push({
          name: saved.get(`name${index}`) ?? PASTED,
          text: saved.get(`log${index}`) ?? "",
        });
      }
      logs.replace(files);
    },
    async compute(round) {
      if (wantsExample) {
        wantsExample = false;
        return pasteExample(round);
      }
      if (logs.all().length > 0) return judge(round);
      await round.ask("show");
      results.replaceChildren(html("p", {}, "There is no log yet."), example);
      round.reveal();
    },
  };
}
