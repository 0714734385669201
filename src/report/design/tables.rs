//! A design's tables, for the terminal and the page alike.

use super::Answer;
use super::words::percent;
use crate::report::html::Section;
use crate::report::studies::margin;
use crate::report::words::{grouped, workload_name};
use crate::study::design::{ACCEPTANCE_SIZE, Acceptance, Entry, Setback};
use crate::topology::Tier;
use crate::units::{Duration, Rate, Watts};

const TIER_NAMES: [&str; 3] = ["leaves", "spines", "cores"];

pub(super) struct Table {
    pub(super) title: String,
    pub(super) header: Vec<&'static str>,
    pub(super) rows: Vec<Vec<String>>,
    /// It stands under the table on a page.
    pub(super) note: &'static str,
}

impl Table {
    pub(super) fn section(self) -> Section {
        Section::new(self.title)
            .table(&self.header, self.rows)
            .text(self.note)
    }
}

fn money(amount: Option<f64>) -> String {
    amount
        .map(|amount| grouped(amount.round()))
        .unwrap_or_default()
}

fn power(watts: Option<f64>) -> String {
    watts
        .map(|watts| Watts(watts).to_string())
        .unwrap_or_default()
}

fn signed(share: f64) -> String {
    format!("{:+.1}%", 100.0 * share)
}

impl Answer<'_> {
    /// The choice, and those other fabrics that are wanted.
    pub(super) fn candidates(&self, is_wanted: impl Fn(&Entry) -> bool) -> Table {
        let row = |entry: &Entry| {
            let Entry { candidate, trial } = entry;
            let remark = if std::ptr::eq(entry, self.choice) {
                "chosen"
            } else if self.is_on_frontier(entry) {
                "on the frontier"
            } else {
                ""
            };
            vec![
                candidate.name.clone(),
                Duration::readable(trial.time_s),
                margin(trial.time_s, trial.ci95_s),
                percent(self.ranking.slowdown(entry)),
                grouped(candidate.switch_ports()),
                money(candidate.inventory.network_cost),
                power(candidate.inventory.network_watts),
                money(self.wasted_per_year(entry)),
                remark.to_owned(),
            ]
        };
        let entries = self.ranking.entries.iter();
        let shown = entries.filter(|entry| is_wanted(entry) || std::ptr::eq(*entry, self.choice));
        Table {
            title: "The frontier, and the best of each kind".to_owned(),
            header: vec![
                "fabric",
                self.time_name(),
                "95%",
                "slower",
                "switch ports",
                "cost",
                "power",
                "GPU time wasted a year",
                "",
            ],
            rows: shown.map(row).collect(),
            note: "Ratios are the oversubscription of the leaves, and then of the spines.",
        }
    }

    /// What follows the frontier, without the tables that have no rows.
    pub(super) fn details(&self) -> Vec<Table> {
        let mut tables = vec![self.bill(), self.setbacks(), self.jobs(), self.acceptance()];
        tables.retain(|table| !table.rows.is_empty());
        tables
    }

    fn bill(&self) -> Table {
        let inventory = &self.choice.candidate.inventory;
        let scenario = &self.design.chosen;
        let nics = f64::from(inventory.nics);
        let row = |name: &str, counts: [String; 3], cost, watts| {
            [
                vec![name.to_owned()],
                counts.into(),
                vec![money(cost), power(watts)],
            ]
            .concat()
        };
        let of_tier = |(tier, name): (&Tier, &str)| {
            let rate = Rate(tier.capacity_bytes_per_s / f64::from(tier.links)).in_bits();
            let counts = [
                grouped(tier.switches.into()),
                grouped(tier.links.into()),
                rate,
            ];
            row(name, counts, tier.cost, tier.watts)
        };
        let mut rows = vec![row(
            "NICs",
            [grouped(nics), String::new(), String::new()],
            scenario.cost.nic.map(|price| price * nics),
            scenario.power.nic.map(|watts| watts.0 * nics),
        )];
        rows.extend(inventory.per_tier.iter().zip(TIER_NAMES).map(of_tier));
        let counts = [
            String::new(),
            grouped(inventory.links.into()),
            String::new(),
        ];
        rows.push(row(
            "the network",
            counts,
            inventory.network_cost,
            inventory.network_watts,
        ));
        if inventory.gpu_watts.is_some() {
            let counts = [grouped(inventory.gpus.into()), String::new(), String::new()];
            rows.push(row("GPUs, beside it", counts, None, inventory.gpu_watts));
        }
        Table {
            title: "Bill of materials".to_owned(),
            header: vec!["part", "count", "cables down", "each", "cost", "power"],
            rows,
            note: "A tier's cost and power are those of its switches and of the cables below them.",
        }
    }

    fn setbacks(&self) -> Table {
        let row = |Setback { name, outcome }: &Setback| match outcome {
            Ok((time_s, slowdown)) => {
                vec![name.clone(), Duration::readable(*time_s), signed(*slowdown)]
            }
            Err(reason) => vec![
                name.clone(),
                "fails".to_owned(),
                String::new(),
                reason.clone(),
            ],
        };
        Table {
            title: "If things go worse".to_owned(),
            header: vec!["the choice with", self.time_name(), "change", ""],
            rows: self.design.setbacks.iter().map(row).collect(),
            note: "Routing is taken to know of the failed cable, and to go round it.",
        }
    }

    fn jobs(&self) -> Table {
        let scenario = &self.design.chosen;
        let trial = &self.choice.trial;
        let row = |job: usize| {
            let Some(time_s) = trial.job_times_s[job] else {
                return vec![workload_name(scenario, job), "no whole pass".to_owned()];
            };
            let against_alone =
                trial.alone_times_s[job].map(|alone_s| signed(time_s / alone_s - 1.0));
            vec![
                workload_name(scenario, job),
                Duration::readable(time_s),
                self.job_slowdown(job).map(signed).unwrap_or_default(),
                against_alone.unwrap_or_default(),
            ]
        };
        let jobs = if scenario.workloads.len() > 1 {
            scenario.workloads.len()
        } else {
            0
        };
        Table {
            title: "Each job on the choice".to_owned(),
            header: vec![
                "job",
                "time",
                "against the fastest fabric",
                "against running alone",
            ],
            rows: (0..jobs).map(row).collect(),
            note: "A job in the background has the time of its mean pass.",
        }
    }

    fn acceptance(&self) -> Table {
        let row = |test: &Acceptance| {
            vec![
                test.op.to_string(),
                Rate(test.busbw).to_string(),
                Rate(test.least_busbw).to_string(),
            ]
        };
        Table {
            title: format!("At acceptance: nccl-tests of {ACCEPTANCE_SIZE} on all GPUs"),
            header: vec!["collective", "expected busbw", "demand at least"],
            rows: self.design.acceptance.iter().map(row).collect(),
            note: "The demand allows for the model's measured error, as `fabricsim accept` does.",
        }
    }

    pub(super) fn skipped(&self) -> Option<Table> {
        let skipped = &self.design.skipped;
        (!skipped.is_empty()).then(|| Table {
            title: "Fabrics that were skipped".to_owned(),
            header: vec!["fabric", "why"],
            rows: skipped
                .iter()
                .map(|one| vec![one.name.clone(), one.reason.clone()])
                .collect(),
            note: "Fabrics with the same cables as another are not listed.",
        })
    }
}
