// Holds nccl-tests logs against the design of their cluster.

import { Refusal } from "../api.js";
import { errorBeside, lookUp } from "../controls.js";
import { button, folded, html, keyFigures, newId, prose } from "../dom.js";
import { capitalised, percent } from "../format.js";
import { sectionElement } from "../sections.js";
import { EXAMPLE_MARK, Logs } from "./log-files.js";
import { preset, servedOr } from "./shared-controls.js";

/** The example runs on all pairs of some nodes, of which one has slow NICs. */
const EXAMPLE = {
  pairs: [
    [0, 1],
    [0, 2],
    [1, 2],
  ],
  fault: { on: "node2", bandwidth_share: "25%" },
  sizes: { min_bytes: "4MiB", max_bytes: "1GiB", step_factor: 4 },
};
const IS_EXAMPLE =
  "These logs are simulated, with the NICs of node2 at a quarter of their rate. Your own logs replace them.";
const MOST_NAMED_HOSTS = 3;

/** @param {string} name */
function forShell(name) {
  const path = name.startsWith("-") ? `./${name}` : name;
  return /^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}

/**
 * The smallest size that is checked. It is an option of the command, and no key of the scenario.
 * @param {() => void} changed
 * @returns {Control & {field: HTMLInputElement}}
 */
function smallestSize(changed) {
  const label = "Smallest size checked";
  const field = html("input", { type: "text", id: newId(), placeholder: "64MiB" });
  const error = errorBeside(field);
  field.addEventListener("input", changed);
  const caption = html("label", { for: field.id }, label);
  return {
    element: html("div", { class: "control" }, caption, field, error.element),
    field,
    label,
    key: "min_size",
    owns: (key) => key === "min_size",
    setError: error.setError,
    show() {},
  };
}

/**
 * The lines in which nccl-tests names each rank's host.
 * @param {number[]} nodes
 * @param {number} gpus Of each node.
 */
function rankLines(nodes, gpus) {
  const hosts = nodes.flatMap((node) => Array(gpus).fill(`node${node}`));
  return hosts.map((host, rank) => `#  Rank ${rank} Group 0 Pid ${rank} on ${host}\n`).join("");
}

/**
 * @param {Round} round
 * @returns {Promise<LogFile[]>}
 */
async function exampleLogs(round) {
  const nodes = Math.max(Number(lookUp(round.settings, "fabric.nodes") ?? 0), 3);
  const gpus = Number(lookUp(round.settings, "node.gpus") ?? 1);
  const logs = [];
  for (const pair of EXAMPLE.pairs) {
    const { scenario } = await round.edited([
      ["fabric.nodes", nodes],
      ["workload", [{ op: "all-reduce", nodes: pair }]],
      ["impairment", [EXAMPLE.fault]],
      ["straggler", []],
    ]);
    const bench = await round.ask("bench", { scenario, options: EXAMPLE.sizes });
    logs.push({
      name: `example-${pair.join("-")}.log`,
      text: EXAMPLE_MARK + rankLines(pair, gpus) + bench.text,
    });
  }
  return logs;
}

/** @param {string[]} hosts The worst comes first. */
function suspects(hosts) {
  if (hosts.length === 0) return "";
  const rest = hosts.length - MOST_NAMED_HOSTS;
  const names = hosts.slice(0, MOST_NAMED_HOSTS).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
  return keyFigures([[hosts.length > 1 ? "Suspect hosts" : "Suspect host", names]]);
}

/**
 * The ranked causes, of which the unlikely ones are folded.
 * @param {Cause[]} causes
 * @param {Reword} reword
 */
function causeLists(causes, reword) {
  /** @param {Cause} cause */
  const item = ({ description, misfit, in_log, test }) => {
    const fit = in_log
      ? "NCCL's debug lines show it"
      : `within ${percent(Math.max(Math.round(100 * misfit), 1) / 100)} of the log`;
    const advice = html("div", {}, "To confirm it: ", ...prose(reword(test)), ".");
    return html("li", {}, html("strong", {}, capitalised(description)), ` (${fit})`, advice);
  };
  const likely = causes.filter((cause) => cause.likely || cause.in_log);
  const others = causes.filter((cause) => !likely.includes(cause));
  const rest = html("ol", { start: likely.length + 1 }, ...others.map(item));
  return [
    html("ol", { class: "causes" }, ...likely.map(item)),
    others.length > 0 ? folded("Causes that fit less well", rest) : "",
  ];
}

/**
 * @param {Frame} frame
 * @returns {View}
 */
export function log({ edit, refresh, reword, notices }) {
  const logs = new Logs(refresh);
  const smallest = smallestSize(refresh);
  const minSize = () => smallest.field.value.trim() || undefined;
  const results = html("div");
  let wantsExample = false;
  const example = button("Try simulated logs", () => {
    wantsExample = true;
    refresh();
  });

  /** @param {Round} round */
  async function judge(round) {
    const files = logs.all();
    const options = { size_from_log: true, min_size: minSize() };
    const reply = await round.ask("accept", { files, options }).catch((error) => {
      if (error instanceof Refusal && files.some(({ name }) => error.file === name))
        error.key = "files";
      throw error;
    });
    const [verdict, ...reasons] = reply.answer.split("\n").map(reword);
    const look = `headline ${reply.result.passed ? "passed" : "failed"}`;
    const diagnosis = reply.sections.filter(({ title }) => title === "Possible causes");
    const causes = diagnosis.map(({ blocks, ...rest }) => {
      const texts = blocks.filter(({ kind }) => kind === "text");
      const section = sectionElement({ ...rest, blocks: texts }, reword);
      section.append(...causeLists(reply.result.causes, reword));
      return section;
    });
    const others = reply.sections.filter((section) => !diagnosis.includes(section));
    results.replaceChildren(
      html("p", { class: look, role: "status" }, verdict),
      logs.hasExample() ? html("p", { class: "note" }, IS_EXAMPLE) : "",
      suspects(reply.result.suspect_hosts),
      ...reasons.map((reason) => html("p", {}, reason)),
      ...causes,
      notices,
      ...others.map((section) => sectionElement(section, reword)),
    );
    round.reveal(reply);
  }

  return {
    name: "log",
    introduction:
      "Does my cluster deliver its design? Give the output of nccl-tests, which says how many nodes and GPUs ran.",
    firstScenario: servedOr('include = "dgx-h100"\n'),
    controls: { Design: [preset(edit)], Logs: [logs, smallest] },
    results,
    commands(file) {
      const names = logs.all().map(({ name }) => forShell(name));
      const size = minSize() ? ` --min-size ${forShell(`${minSize()}`)}` : "";
      return [
        `fabricsim accept ${file} ${names.join(" ") || "all_reduce.log"} --size-from-log${size}`,
      ];
    },
    save: () =>
      Object.fromEntries([
        ["min_size", smallest.field.value],
        ...logs.all().flatMap(({ name, text }, index) => [
          [`name${index}`, name],
          [`log${index}`, text],
        ]),
      ]),
    restore(state) {
      const files = [];
      for (let index = 0; `log${index}` in state; index++) {
        files.push({ name: state[`name${index}`] ?? `${index}.log`, text: state[`log${index}`] });
      }
      logs.replace(files);
      smallest.field.value = state.min_size ?? "";
    },
    async compute(round) {
      if (wantsExample) {
        wantsExample = false;
        logs.replace(await exampleLogs(round));
        return refresh();
      }
      if (logs.all().length > 0) return judge(round);
      await round.ask("show");
      results.replaceChildren(html("p", {}, "There is no log yet."), example);
      round.reveal();
    },
  };
}
