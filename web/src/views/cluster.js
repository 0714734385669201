// A job on a real cluster: its time, where that goes, and the load on the fabric.

import { Refusal } from "../api.js";
import { button, html, picture } from "../dom.js";
import { bytes, digits, seconds } from "../format.js";
import { fabricControls, jobControls } from "./cluster-controls.js";
import { Faults } from "./cluster-faults.js";
import { ClusterMap } from "./cluster-map.js";
import { including, presetAndSize } from "./shared-controls.js";

const FIRST_SCENARIO = `include = "dgx-h100"

[fabric]
nodes = 8
kind = "fat-tree"
leaf_downlinks = 16
oversubscription = 2

[[workload]]
op = "all-reduce"
size = "64MiB"
`;

/** @param {Result} result */
function pace(result) {
  return result.training?.step_s ?? result.time_s;
}

/** @param {Result} result */
function headline(result) {
  const formula = seconds(result.analytic?.step_s ?? result.analytic?.time_s ?? NaN);
  if (result.training)
    return `A step takes ${seconds(pace(result))}; the formula gives ${formula}.`;
  return `It takes ${seconds(pace(result))}, at a busbw of ${bytes(result.busbw_bytes_per_s)}/s; the formula gives ${formula}.`;
}

/**
 * @param {{scenario: string, result: Result}} pinned
 * @param {{scenario: string, result: Result}} current
 */
function comparison(pinned, current) {
  const before = seconds(pace(pinned.result));
  if (pinned.scenario === current.scenario)
    return [html("p", {}, `Pinned: ${before}. Now change something.`)];
  const [old, now] = [pinned, current].map(({ scenario }) => scenario.split("\n").filter(Boolean));
  const differences = [
    ...old.filter((line) => !now.includes(line)).map((line) => `pinned  ${line}`),
    ...now.filter((line) => !old.includes(line)).map((line) => `now     ${line}`),
  ];
  const ratio = digits(pace(current.result) / pace(pinned.result));
  return [
    html("p", {}, `Pinned: ${before}. This takes ${ratio} times as long.`),
    html("pre", {}, differences.join("\n")),
  ];
}

/**
 * @param {Frame} frame
 * @param {Start} start
 * @returns {View}
 */
export function cluster({ edit, refresh }, start) {
  /** @type {{scenario: string, result?: Result} | undefined} An address keeps only the scenario. */
  let pinned;
  /** @type {typeof pinned} */
  let current;
  const faults = new Faults(edit);
  const map = new ClusterMap((cable, fault) => faults.impair(cable, fault));
  const answer = html("p", { class: "headline", "aria-live": "polite" });
  const job = html("p", { class: "faint" });
  const beside = html("div");
  const waterfall = html("div");
  const summary = html("pre", { tabindex: 0 });
  /** @param {typeof pinned} result */
  const pin = (result) => {
    pinned = result;
    refresh();
  };
  const unpin = button("Unpin", () => pin(undefined));

  /** @param {Round} round */
  async function compareWithPinned(round) {
    const held = pinned;
    if (!held || !current?.result) return;
    try {
      held.result ??= (await round.ask("run", { scenario: held.scenario })).result;
      beside.replaceChildren(
        ...comparison({ ...held, result: held.result }, { ...current, result: current.result }),
      );
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      beside.replaceChildren(
        html("p", { class: "error" }, `The pinned scenario has no answer: ${error.message}`),
      );
    }
  }

  return {
    name: "cluster",
    introduction:
      "One job on one cluster. Pin a result, change the fabric or break a link, and compare.",
    firstScenario: start.scenario === null ? FIRST_SCENARIO : including(start.scenario),
    controls: [
      ...presetAndSize(edit, start),
      ...fabricControls(edit),
      ...jobControls(edit),
      faults,
    ],
    results: html(
      "div",
      {},
      answer,
      job,
      html(
        "div",
        { class: "row" },
        button("Pin this result", () => pin(current)),
        unpin,
      ),
      beside,
      map.element,
      waterfall,
      html("details", {}, html("summary", {}, "What was simulated"), summary),
    ),
    commands: (file) => [`fabricsim run ${file}`, `fabricsim explain ${file}`],
    save: () => Object.fromEntries(pinned ? [["pinned", pinned.scenario]] : []),
    restore(saved) {
      const scenario = saved.get("pinned");
      pinned = scenario === null ? undefined : { scenario };
    },
    async compute(round) {
      const run = await round.ask("run", { options: { views: ["map"] } });
      current = { scenario: round.scenario, result: run.result };
      answer.textContent = headline(run.result);
      job.textContent = run.text.split("\n")[0];
      summary.textContent = run.text;
      map.show(run.map, faults.cables());
      unpin.hidden = !pinned;
      beside.replaceChildren();
      waterfall.replaceChildren();
      round.reveal(run);

      await compareWithPinned(round);
      const explanation = await round.ask("explain");
      waterfall.append(
        html("h2", {}, "Where the time goes"),
        html("p", {}, explanation.answer),
        ...explanation.figures.map(picture),
      );
    },
  };
}
