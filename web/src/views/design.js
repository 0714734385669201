// Fat-tree or rails? Searches the fabrics for a job, and draws each as its result arrives.

import * as api from "../api.js";
import { slider } from "../controls.js";
import { button, html, keyFigures } from "../dom.js";
import { count, dollars, percent, seconds } from "../format.js";
import { addressOf } from "../history.js";
import { sectionElement, table } from "../sections.js";
import { jobControls } from "./cluster-controls.js";
import { nodes, preset, servedOr } from "./shared-controls.js";

const FIRST_SCENARIO = `include = "dgx-h100"

[fabric]
nodes = 32
switch_ports = 16

[[workload]]
op = "all-to-all"
size = "64MiB"

# These prices are made up. Enter those of your quote.
[cost]
switch = 20000
cable = 1000
nic = 1500
gpu_hour = 2
`;

/** The kinds of fabric, each of which keeps its colour while results arrive. */
const KINDS = ["fat-tree", "rail", "rail-only", "other"];

/** @param {Candidate} candidate */
const expense = (candidate) => candidate.network_cost ?? candidate.switch_ports;

/**
 * @param {Candidate[]} simulated
 * @param {string | undefined} choice Its name, once the search has ended.
 * @returns {Chart}
 */
function frontier(simulated, choice) {
  const fastest = Math.min(...simulated.map(({ time_s }) => time_s));
  const what = simulated[0].network_cost === null ? "switch ports" : "the network's cost";
  return {
    kind: "frontier",
    title: `Time against ${what}`,
    x: [what, "count"],
    y: `time beyond the fastest, ${seconds(fastest)}`,
    groups: KINDS,
    dots: simulated.map((candidate) => {
      const group = KINDS.indexOf(`${candidate.settings["fabric.kind"]}`);
      return {
        expense: expense(candidate),
        time: candidate.time_s,
        interval: candidate.ci95_s,
        group: group < 0 ? KINDS.length - 1 : group,
        label: candidate.name,
        is_chosen: candidate.name === choice,
      };
    }),
  };
}

/**
 * Shows the scenario on a candidate's fabric in the cluster view, with the search's level and draws.
 * @param {string} scenario
 * @param {Candidate} candidate
 * @param {string | undefined} level
 */
async function openInCluster(scenario, { settings, repeats }, level) {
  const changes = /** @type {Change[]} */ (Object.entries(settings));
  changes.push(["design", null]);
  if (level) changes.push(["engine.level", level]);
  if (repeats > 1) changes.push(["repeats", repeats]);
  const edited = await api.edit({ scenario, changes }, new AbortController().signal);
  location.hash = addressOf("cluster", { scenario: edited.scenario });
}

/**
 * @param {Candidate[]} candidates
 * @param {string | undefined} choice
 * @param {(candidate: Candidate) => void} open
 */
function candidateTable(candidates, choice, open) {
  const hasPrices = candidates[0].network_cost !== null;
  const hasTotals = candidates.some(({ total_cost }) => total_cost);
  /** @param {Candidate} candidate */
  const rank = ({ name, total_cost }) => (name === choice ? -1 : (total_cost ?? 0));
  const sorted = candidates.toSorted((a, b) => rank(a) - rank(b) || expense(a) - expense(b));
  const rows = sorted.map((candidate) => {
    const { name, time_s, repeats, switches, total_cost } = candidate;
    const opener = button("Open", () => open(candidate));
    opener.ariaLabel = `Open ${name} in the cluster view`;
    // A fabric without draws was ruled out by a bound on its time.
    const least = repeats === 0 ? "≥ " : "";
    return [
      name === choice ? html("strong", {}, `${name} (the choice)`) : name,
      least + seconds(time_s),
      count(switches),
      (hasPrices ? dollars : count)(expense(candidate)),
      ...(hasTotals ? [least + dollars(total_cost ?? 0)] : []),
      opener,
    ];
  });
  const costs = [hasPrices ? "network" : "switch ports", ...(hasTotals ? ["total cost"] : [])];
  const header = ["fabric", "time", "switches", ...costs, ""];
  const listed = table(
    header,
    rows,
    header.map((_, column) => column > 0),
  );
  listed.classList.add("candidates");
  return listed;
}

/** @param {Candidate} choice */
function tiles({ time_s, slowdown, switches, network_cost, switch_ports }) {
  return keyFigures([
    ["Time", seconds(time_s)],
    ["Beyond the fastest", percent(slowdown ?? 0)],
    ["Switches", count(switches)],
    network_cost === null
      ? ["Switch ports", count(switch_ports)]
      : ["Cost of the network", dollars(network_cost)],
  ]);
}

/** @param {Edit} edit */
function controls(edit) {
  /** @type {(label: string, key: string, stops: number[], unitLabel?: string) => Control} */
  const price = (label, key, stops, unitLabel = "$") =>
    slider(edit, { label, key: `cost.${key}`, unitLabel, stops });
  return {
    Cluster: [
      preset(edit),
      nodes(edit, [4, 8, 16, 32, 64, 128, 256, 512, 1024]),
      slider(edit, { label: "Switch ports", key: "fabric.switch_ports", stops: [16, 32, 64, 128] }),
    ],
    Job: jobControls(edit),
    Prices: [
      price("Switch", "switch", [5000, 10000, 20000, 30000, 50000, 100000]),
      price("Cable", "cable", [100, 300, 500, 1000, 2000, 3000]),
      price("NIC", "nic", [500, 1000, 1500, 2000, 3000]),
      price("GPU time", "gpu_hour", [0.5, 1, 2, 3, 4, 6, 8, 12], "$/hour"),
    ],
  };
}

/**
 * @param {Frame} frame
 * @returns {View}
 */
export function design({ edit, refresh, reword, notices }) {
  const answer = html("p", { class: "headline", "aria-live": "polite" });
  const reasons = html("div");
  const found = html("div");
  const report = html("div");

  /**
   * @param {Round} round
   * @param {Candidate[]} candidates
   * @param {Result} [result] It comes when the search has ended.
   */
  async function showCandidates(round, candidates, result) {
    const choice = result?.choice.name;
    const simulated = candidates.filter(({ repeats }) => repeats > 0);
    /** @param {Candidate} candidate */
    const open = (candidate) =>
      openInCluster(round.scenario, candidate, result?.engine.level).catch(refresh);
    const figure = await round.draw(frontier(simulated, choice));
    found.replaceChildren(figure, candidateTable(candidates, choice, open));
  }

  /** @param {Round} round */
  function search(round) {
    /** @type {Map<string, Candidate>} A fabric comes again when it has had more draws. */
    const soFar = new Map();
    return round.ask("design", undefined, {
      activity: "Searching",
      async onPartial(candidates) {
        for (const candidate of candidates) soFar.set(candidate.name, candidate);
        await showCandidates(round, [...soFar.values()]);
        answer.textContent = `No choice yet. Fabrics simulated so far: ${soFar.size}.`;
        reasons.replaceChildren();
        report.replaceChildren();
        round.reveal();
      },
    });
  }

  return {
    name: "design",
    introduction: "Which fabric should I buy for this job? Open any candidate to see its links.",
    firstScenario: servedOr(FIRST_SCENARIO),
    controls: controls(edit),
    results: html("div", {}, answer, notices, reasons, found, report),
    commands: (file) => [`fabricsim design ${file} --out design`],
    async compute(round) {
      const reply = await search(round);
      await showCandidates(round, reply.result.candidates, reply.result);
      const [verdict, ...rest] = reply.answer.split("\n").map(reword);
      answer.textContent = verdict;
      reasons.replaceChildren(
        ...rest.map((text) => html("p", {}, text)),
        tiles(reply.result.choice),
      );
      const sections = reply.sections.map((section) => ({ ...section, is_folded: true }));
      report.replaceChildren(...sections.map((section) => sectionElement(section, reword)));
      round.reveal(reply);
    },
  };
}
