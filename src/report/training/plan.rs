//! What `plan` prints.

use super::kind_name;
use super::limits::{network_lines, outcome, tolerance_lines};
use crate::report::html::{Page, Section, table};
use crate::report::words::{Sheet, cluster_phrase, grouped, workload_phrase};
use crate::scenario::{Op, Parallelism, Scenario};
use crate::study::plan::{Baseline, Found, NetworkPlan, Target, Tolerance, Trial};
use crate::units::{Bytes, Duration, Rate, Share};
use serde::Serialize;

const DEMAND_HEADER: [&str; 7] = [
    "parallelism",
    "collective",
    "size",
    "GPUs",
    "nodes",
    "calls per step",
    "least busbw",
];
const DEMAND_TITLE: &str = "To demand at acceptance, each measured alone";

pub(crate) enum Answer {
    Network(Box<NetworkPlan>),
    Tolerance(Box<Tolerance>),
}

pub(crate) struct Planned<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) baseline: Baseline,
    pub(crate) answer: Answer,
}

#[derive(Serialize)]
pub(crate) struct PlanReport {
    /// Whether the target can be met; if not, why.
    met: bool,
    reason: Option<String>,
    /// Of the scenario as it is given, and the most that the target allows it.
    time_s: f64,
    allowed_time_s: f64,
    /// False if the target is still met at the end of the range that was searched.
    bounded: bool,
    #[serde(flatten)]
    limits: Limits,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Limits {
    Network {
        min_nic_bytes_per_s: Option<f64>,
        max_oversubscription: Vec<Option<f64>>,
        oversubscription_nic_bytes_per_s: Option<f64>,
        min_bisection_bytes_per_s: Option<f64>,
        acceptance: Vec<Acceptance>,
    },
    Tolerance {
        key: String,
        limit: Option<f64>,
    },
}

#[derive(Serialize)]
struct Acceptance {
    parallelism: Parallelism,
    op: Op,
    size_bytes: u64,
    gpus: usize,
    nodes: usize,
    calls_per_step: f64,
    busbw_bytes_per_s: f64,
}

fn value(found: &Found) -> Option<f64> {
    Some(found.point())
        .filter(|point| point.trial.is_met())
        .map(|point| point.value)
}

impl Planned<'_> {
    fn found(&self) -> &Found {
        match &self.answer {
            Answer::Network(plan) => &plan.nic,
            Answer::Tolerance(tolerance) => &tolerance.found,
        }
    }

    /// Why the target is out of reach, if it is.
    pub(crate) fn obstacle(&self) -> Option<String> {
        let Found::OutOfReach(best) = self.found() else {
            return None;
        };
        let setting = match &self.answer {
            Answer::Network(_) => "NICs of any rate".to_owned(),
            Answer::Tolerance(tolerance) => {
                format!("{} at {}", tolerance.key, (tolerance.show)(best.value))
            }
        };
        if let Some(failure) = &best.trial.failure {
            return Some(format!(
                "the target is out of reach: with {setting} the job fails: {failure}"
            ));
        }
        let [time, allowed] = [best.trial.time_s, best.trial.allowed_s].map(Duration::readable);
        let parts = self.parts(&best.trial);
        let is_computing = |timing: crate::transformer::Timing| {
            timing.compute_s + best.trial.bubble_s > best.trial.allowed_s
        };
        let cause = match (best.trial.timing.is_some_and(is_computing), &self.answer) {
            (true, _) => "; no network helps, so change the GPUs, the batch or the layout",
            (false, Answer::Network(_)) => {
                "; latency, PCIe, scale-up links, impairments or stragglers set the rest"
            }
            (false, Answer::Tolerance(_)) => "; `fabricsim explain` shows what else costs time",
        };
        Some(format!(
            "the target is out of reach: it allows {allowed}, and with {setting} it takes {time}{parts}{cause}"
        ))
    }

    fn parts(&self, trial: &Trial) -> String {
        let Some(timing) = trial.timing else {
            return String::new();
        };
        let bubble_s = |kind| {
            if kind == Parallelism::Pp {
                trial.bubble_s
            } else {
                0.0
            }
        };
        let exposed = |&kind: &Parallelism| {
            (
                format!("{} traffic", kind_name(kind)),
                timing.exposed_s[kind] - bubble_s(kind),
            )
        };
        let fixed = [
            ("compute".to_owned(), timing.compute_s),
            ("pipeline bubble".to_owned(), trial.bubble_s),
        ];
        let parts = fixed
            .into_iter()
            .chain(Parallelism::ALL.iter().map(exposed));
        let notable = parts.filter(|(_, time_s)| *time_s > 1e-3 * timing.step_s);
        let words: Vec<String> = notable
            .map(|(name, time_s)| format!("{name} {}", Duration::readable(time_s)))
            .collect();
        format!(" ({})", words.join(", "))
    }

    fn acceptance(&self) -> Vec<Acceptance> {
        let Answer::Network(plan) = &self.answer else {
            return Vec::new();
        };
        let rows = plan.demands.iter().map(|demand| Acceptance {
            parallelism: demand.transfer.kind,
            op: if demand.transfer.kind == Parallelism::Pp {
                Op::SendRecv
            } else {
                demand.transfer.call.op
            },
            size_bytes: demand.transfer.call.size,
            gpus: demand.transfer.gpus.len(),
            nodes: demand.nodes,
            calls_per_step: demand.transfer.calls_per_step,
            busbw_bytes_per_s: demand.busbw.0,
        });
        rows.collect()
    }

    pub(crate) fn json(&self) -> PlanReport {
        let limits = match &self.answer {
            Answer::Network(plan) => Limits::Network {
                min_nic_bytes_per_s: value(&plan.nic),
                max_oversubscription: plan.tiers.iter().map(value).collect(),
                oversubscription_nic_bytes_per_s: (!plan.tiers.is_empty())
                    .then_some(plan.tier_rate.0),
                min_bisection_bytes_per_s: plan.bisection.map(|rate| rate.0),
                acceptance: self.acceptance(),
            },
            Answer::Tolerance(tolerance) => Limits::Tolerance {
                key: tolerance.key.clone(),
                limit: value(self.found()),
            },
        };
        let (reason, given) = (self.obstacle(), &self.baseline.given);
        let bounded = !matches!(self.found(), Found::Unbounded(_));
        PlanReport {
            met: reason.is_none(),
            reason,
            time_s: given.time_s,
            allowed_time_s: given.allowed_s,
            bounded,
            limits,
        }
    }

    fn title(&self) -> String {
        format!(
            "{} ({})",
            workload_phrase(self.scenario, 0),
            cluster_phrase(self.scenario)
        )
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let given = &self.baseline.given;
        let what = if given.timing.is_some() {
            "a step"
        } else {
            "a time"
        };
        let time = format!("{what} of at most {}", Duration::readable(given.allowed_s));
        let target = match self.baseline.target {
            Target::Overhead(share) => format!("an overhead of at most {}: {time}", Share(share)),
            Target::Slowdown(share) => format!("a slowdown of at most {}: {time}", Share(share)),
            Target::Duration(_) => time,
        };
        let verdict = if given.is_met() { "meets" } else { "misses" };
        let setting = match &self.answer {
            Answer::Network(plan) => format!("NICs of {}", plan.given_rate.in_bits()),
            Answer::Tolerance(tolerance) => {
                format!("{} at {}", tolerance.key, (tolerance.show)(tolerance.given))
            }
        };
        let mut lines = vec![
            ("target", target),
            (
                "as given",
                format!("{} with {setting}, which {verdict} it", outcome(given)),
            ),
        ];
        match &self.answer {
            _ if self.obstacle().is_some() => lines.push(("answer", "out of reach".to_owned())),
            Answer::Network(plan) => lines.extend(network_lines(plan, self.scenario)),
            Answer::Tolerance(tolerance) => lines.extend(tolerance_lines(tolerance)),
        }
        lines
    }

    fn demand_rows(&self) -> Vec<Vec<String>> {
        let row = |demand: Acceptance| {
            let counts = [
                demand.gpus as f64,
                demand.nodes as f64,
                demand.calls_per_step,
            ]
            .map(grouped);
            let what = [
                kind_name(demand.parallelism).to_owned(),
                demand.op.to_string(),
                Bytes(demand.size_bytes).to_string(),
            ];
            what.into_iter()
                .chain(counts)
                .chain([Rate(demand.busbw_bytes_per_s).to_string()])
                .collect()
        };
        self.acceptance().into_iter().map(row).collect()
    }

    pub(crate) fn text(&self) -> String {
        let (mut sheet, rows) = (Sheet::default(), self.demand_rows());
        sheet.plain(format!("{}\n", self.title()));
        self.lines()
            .into_iter()
            .for_each(|(label, text)| sheet.line(label, text));
        if !rows.is_empty() {
            sheet.plain(format!(
                "\n{DEMAND_TITLE}:\n{}",
                table::plain(&DEMAND_HEADER, &rows).trim_end()
            ));
        }
        sheet.finish()
    }

    pub(crate) fn page(&self) -> Page {
        let lines = self
            .lines()
            .into_iter()
            .map(|(label, text)| format!("{label}: {}", text.replace('\n', "; ")));
        let (answer, rows) = (
            lines.chain(self.obstacle()).collect::<Vec<_>>().join("\n"),
            self.demand_rows(),
        );
        let demands =
            (!rows.is_empty()).then(|| Section::new(DEMAND_TITLE).table(&DEMAND_HEADER, rows));
        Page::new(self.title(), answer)
            .sections(demands)
            .section(Section::scenario("The scenario", self.scenario))
    }
}
