// A job on a real cluster: its time, where that goes, and the load on the fabric.

import { Refusal } from "../api.js";
import { button, folded, html } from "../dom.js";
import { capitalised, rate, seconds } from "../format.js";
import { sectionElement } from "../sections.js";
import { comparison, stepSplit } from "./cluster-comparison.js";
import { fabricControls, jobControls, simulationControls } from "./cluster-controls.js";
import { Faults } from "./cluster-faults.js";
import { ClusterMap } from "./cluster-map.js";
import { nodes, preset, servedOr } from "./shared-controls.js";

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

/** The sections of `explain` to show, in this order. The view has its own map. */
const EXPLAINED = ["The critical path", "Where the time goes"];

/** @param {Reply} run */
function headline({ outline, result }) {
  const { timed, time_s, formula_s, draws, ci95_s } = outline;
  const spread = draws !== null && draws > 1 ? ` (95%: ${ci95_s.map(seconds).join(" to ")})` : "";
  const time = `${seconds(time_s)}${spread}`;
  const formula = `the formula gives ${seconds(formula_s)}`;
  if (result.training) return `A step takes ${time}; ${formula}.`;
  const busbw = timed.startsWith("run") ? "" : `, at a busbw of ${rate(result.busbw_bytes_per_s)}`;
  return `The ${timed} takes ${time}${busbw}; ${formula}.`;
}

/**
 * @param {Frame} frame
 * @returns {View}
 */
export function cluster({ edit, refresh, reword, notices }) {
  /** @typedef {{scenario: string, run?: import("./cluster-comparison.js").Run}} Shown */
  /** @type {Shown | undefined} The history keeps only the scenario. */
  let pinned;
  /** @type {Shown | undefined} */
  let current;
  const faults = new Faults(edit);
  const map = new ClusterMap((cable, fault) => faults.impair(cable, fault));
  const answer = html("p", { class: "headline", "aria-live": "polite" });
  const job = html("p", { class: "faint" });
  const culprit = html("p", { class: "culprit" });
  const beside = html("div", { class: "comparison" });
  const split = html("div");
  const explained = html("div");
  const summary = html("pre", { tabindex: 0 });
  /** @param {Shown | undefined} shown */
  const pin = (shown) => {
    pinned = shown;
    refresh();
  };
  const unpin = button("Unpin", () => pin(undefined));

  /** @param {Round} round */
  async function compareWithPinned(round) {
    const held = pinned;
    if (!held || !current?.run) return [];
    try {
      const body = { scenario: held.scenario, options: { views: ["outline"] } };
      held.run ??= {
        outline: (await round.ask("run", body)).outline,
        settings: (await round.edited([], held.scenario)).values.merged,
      };
      return await comparison(round, held.run, current.run);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const message = `The pinned scenario has no answer: ${reword(error.message)}`;
      return [html("p", { class: "error" }, message)];
    }
  }

  /** @param {Round} round */
  async function explain(round) {
    const activity = "Finding the critical path";
    const reply = await round.ask("explain", { options: { map: true } }, { activity });
    culprit.textContent = reply.answer.split("\n")[0];
    map.show(reply.map);
    const sections = EXPLAINED.flatMap((title) =>
      reply.sections.filter((one) => one.title === title),
    );
    explained.replaceChildren(...sections.map((section) => sectionElement(section, reword)));
  }

  return {
    name: "cluster",
    introduction: "Pin a result, change the fabric or break a link, and compare.",
    firstScenario: servedOr(FIRST_SCENARIO),
    controls: {
      Cluster: [
        preset(edit),
        nodes(edit, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]),
        ...fabricControls(edit),
      ],
      Job: jobControls(edit),
      "Faulty links": [faults],
      Simulation: simulationControls(edit),
    },
    results: html(
      "div",
      {},
      answer,
      notices,
      job,
      culprit,
      html(
        "div",
        { class: "row" },
        button("Pin this result", () => pin(current)),
        unpin,
      ),
      beside,
      map.element,
      split,
      explained,
      folded("What was simulated", summary),
    ),
    commands: (file) => [`fabricsim run ${file}`, `fabricsim explain ${file}`],
    save: () => Object.fromEntries(pinned ? [["pinned", pinned.scenario]] : []),
    restore(state) {
      pinned = "pinned" in state ? { scenario: state.pinned } : undefined;
    },
    async compute(round) {
      const run = await round.ask("run", { options: { views: ["outline", "map"] } });
      const { outline } = run;
      const { parts: simulation, formula_parts: formula } = outline;
      const title = "The parts of a training step";
      const bars =
        formula && simulation && (await round.draw(stepSplit(title, { formula, simulation })));
      current = { scenario: round.scenario, run: { settings: round.settings, outline } };
      // A pinned scenario that has yet to be run does not hold up this answer.
      const compared = pinned?.run ? await compareWithPinned(round) : undefined;
      answer.textContent = headline(run);
      job.textContent = capitalised(outline.job);
      summary.textContent = run.text;
      map.show(run.map);
      unpin.hidden = !pinned;
      split.replaceChildren(bars ?? "");
      beside.replaceChildren(...(compared ?? []));
      culprit.textContent = "";
      explained.replaceChildren();
      round.reveal(run);

      if (!compared) beside.replaceChildren(...(await compareWithPinned(round)));
      await explain(round);
    },
  };
}
