//! What `plan` prints.

use super::kind_name;
use super::limits::{network_lines, outcome, tolerance_lines};
use crate::report::html::{Page, Section, table};
use crate::report::words::{Sheet, grouped, headline};
use crate::scenario::{Op, Parallelism, Scenario};
use crate::study::level::Fidelity;
use crate::study::plan::{Baseline, Found, NetworkPlan, OtherLimit, Target, Tolerance, Trial};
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
/// A part below this share of the step is not worth naming.
const LEAST_PART: f64 = 1e-3;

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
    /// The time of the scenario as it is given.
    time_s: f64,
    /// The longest time that meets the target.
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
        nic_to_buy_bytes_per_s: Option<f64>,
        nics_to_avoid_bytes_per_s: Vec<f64>,
        max_oversubscription: Vec<Option<f64>>,
        oversubscription_nic_bytes_per_s: Option<f64>,
        min_bisection_bytes_per_s: Option<f64>,
        acceptance: Vec<Acceptance>,
    },
    Tolerance {
        key: String,
        limit: Option<f64>,
        sensitivity: Vec<OtherLimit>,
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

/// What a trial's step consists of, in brackets. It is empty if the workload does not train.
fn parts_phrase(trial: &Trial) -> String {
    let Some(timing) = trial.timing else {
        return String::new();
    };
    let mut parts = vec![
        ("compute".to_owned(), timing.compute_s),
        ("pipeline bubble".to_owned(), trial.bubble_s),
    ];
    for &kind in Parallelism::ALL.iter() {
        let mut exposed_s = timing.exposed_s[kind];
        // The bubble is part of the pipeline's exposed time, and is already listed.
        if kind == Parallelism::Pp {
            exposed_s -= trial.bubble_s;
        }
        parts.push((format!("{} traffic", kind_name(kind)), exposed_s));
    }
    let phrases: Vec<String> = parts
        .into_iter()
        .filter(|(_, time_s)| *time_s > LEAST_PART * timing.step_s)
        .map(|(name, time_s)| format!("{name} {}", Duration::readable(time_s)))
        .collect();
    format!(" ({})", phrases.join(", "))
}

impl Planned<'_> {
    /// The fidelity of the trials on which the answer rests.
    pub(crate) fn fidelity(&self) -> Fidelity {
        let found: Vec<&Found> = match &self.answer {
            Answer::Network(plan) => std::iter::once(&plan.nic).chain(&plan.tiers).collect(),
            Answer::Tolerance(tolerance) => vec![&tolerance.found],
        };
        let mut fidelity = self.baseline.given.fidelity.clone();
        for found in found {
            fidelity.add(&found.point().trial.fidelity);
        }
        fidelity
    }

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
        let trial = &best.trial;
        let time = Duration::readable(trial.time_s);
        let allowed = Duration::readable(trial.allowed_s);
        let parts = parts_phrase(trial);
        let is_compute_bound = trial
            .timing
            .is_some_and(|timing| timing.compute_s + trial.bubble_s > trial.allowed_s);
        let cause = if is_compute_bound {
            "no network helps, so change the GPUs, the batch or the layout"
        } else if trial.stakes.drawn_timeouts > 0.0 {
            "losses or outages cause timeouts, and `fabricsim explain` shows what the timeouts \
             cost"
        } else if matches!(self.answer, Answer::Network(_)) {
            "latency, PCIe, scale-up links, impairments or stragglers account for the remaining \
             time"
        } else {
            "`fabricsim explain` shows what else costs time"
        };
        Some(format!(
            "the target is out of reach: it allows {allowed}, and with {setting} it takes \
             {time}{parts}; {cause}"
        ))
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
                min_nic_bytes_per_s: plan.nic.limit(),
                nic_to_buy_bytes_per_s: plan.usual_rate.map(|rate| rate.0),
                nics_to_avoid_bytes_per_s: plan.missing_rates.iter().map(|rate| rate.0).collect(),
                max_oversubscription: plan.tiers.iter().map(Found::limit).collect(),
                oversubscription_nic_bytes_per_s: if plan.tiers.is_empty() {
                    None
                } else {
                    Some(plan.tier_rate.0)
                },
                min_bisection_bytes_per_s: plan.bisection.map(|rate| rate.0),
                acceptance: self.acceptance(),
            },
            Answer::Tolerance(tolerance) => Limits::Tolerance {
                key: tolerance.key.clone(),
                limit: self.found().limit(),
                sensitivity: tolerance.sensitivity.clone(),
            },
        };
        let reason = self.obstacle();
        let given = &self.baseline.given;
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

    /// The target, the scenario as given, and the answer, as labelled lines.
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
            vec![
                kind_name(demand.parallelism).to_owned(),
                demand.op.to_string(),
                Bytes(demand.size_bytes).to_string(),
                grouped(demand.gpus as f64),
                grouped(demand.nodes as f64),
                grouped(demand.calls_per_step),
                Rate(demand.busbw_bytes_per_s).to_string(),
            ]
        };
        self.acceptance().into_iter().map(row).collect()
    }

    pub(crate) fn text(&self) -> String {
        let mut sheet = Sheet::default();
        sheet.plain(format!("{}\n", headline(self.scenario, 0)));
        for (label, text) in self.lines() {
            sheet.line(label, text);
        }
        let rows = self.demand_rows();
        if !rows.is_empty() {
            sheet.plain(format!(
                "\n{DEMAND_TITLE}:\n{}",
                table::plain(&DEMAND_HEADER, &rows).trim_end()
            ));
        }
        sheet.finish()
    }

    pub(crate) fn page(&self) -> Page {
        let mut answer = Vec::new();
        for (label, text) in self.lines() {
            answer.push(format!("{label}: {}", text.replace('\n', "; ")));
        }
        if let Some(obstacle) = self.obstacle() {
            answer.push(obstacle);
        }
        let mut page = Page::new(headline(self.scenario, 0), answer.join("\n"));
        let rows = self.demand_rows();
        if !rows.is_empty() {
            page = page.section(Section::new(DEMAND_TITLE).table(&DEMAND_HEADER, rows));
        }
        page.section(Section::scenario("The scenario", self.scenario))
    }
}
