//! A design's tables, for the terminal and the page alike.

use super::Answer;
use super::words::percent;
use crate::report::html::{Section, distinct};
use crate::report::studies::margin;
use crate::report::words::{grouped, workload_name};
use crate::study::design::{ACCEPTANCE_SIZE, Acceptance, Entry, Setback, Stressed};
use crate::topology::Tier;
use crate::units::{Duration, Rate, Watts};

const TIER_NAMES: [&str; 3] = ["leaves", "spines", "cores"];

pub(super) struct Table {
    pub(super) title: String,
    pub(super) header: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
    /// A note that an HTML page shows under the table.
    pub(super) note: &'static str,
}

impl Table {
    fn new(
        title: impl Into<String>,
        header: &[&str],
        rows: Vec<Vec<String>>,
        note: &'static str,
    ) -> Self {
        Self {
            title: title.into(),
            header: header.iter().map(|&name| name.to_owned()).collect(),
            rows,
            note,
        }
    }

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
    // Adding zero turns -0 into 0.
    format!("{:+.1}%", (1e3 * share).round() / 10.0 + 0.0)
}

impl Answer<'_> {
    /// A row for each piece of hardware that is wanted, with its best routing.
    pub(super) fn candidates(&self, title: &str, is_wanted: impl Fn(&Entry) -> bool) -> Table {
        let ranking = self.ranking;
        let row = |entry: &Entry| {
            let Entry { candidate, trial } = entry;
            let at_least = |text: String| match entry.is_simulated() || text.is_empty() {
                true => text,
                false => format!("{text} or more"),
            };
            let total_cost = ranking
                .total_cost(entry)
                .filter(|_| self.has_running_costs());
            vec![
                candidate.name.clone(),
                at_least(Duration::readable(trial.time_s)),
                margin(trial.time_s, trial.ci95_s),
                at_least(percent(ranking.slowdown(entry))),
                if self.has_prices() {
                    String::new()
                } else {
                    grouped(candidate.switch_ports())
                },
                money(candidate.inventory.network_cost),
                power(
                    candidate
                        .inventory
                        .network_watts
                        .filter(|_| total_cost.is_none()),
                ),
                at_least(money(ranking.wasted_per_year(entry))),
                at_least(money(total_cost)),
                self.remark(entry),
            ]
        };
        let total = format!("{}-year total", ranking.tariff.years);
        let header = [
            "fabric",
            self.time_name(),
            "95% interval",
            "slower",
            "switch ports",
            "network cost",
            "power",
            "GPU waste a year",
            &total,
            "",
        ];
        let shown = self
            .hardware
            .iter()
            .copied()
            .filter(|entry| is_wanted(entry));
        let note = "Ratios are the oversubscription of the leaves, and then of the spines. Each fabric \
             is shown with its best routing. Wasted GPU time is the time beyond that of the \
             fastest fabric. A value with \"or more\" is a lower bound, which ruled the fabric \
             out without a simulation.";
        Table::new(title, &header, shown.map(row).collect(), note)
    }

    fn has_running_costs(&self) -> bool {
        let cost = &self.design.chosen.cost;
        cost.gpu_hour.is_some() || cost.kilowatt_hour.is_some()
    }

    /// A fabric's standing, and how its other simulated routings do.
    fn remark(&self, entry: &Entry) -> String {
        let mut remarks = Vec::new();
        if entry.is(self.choice) {
            remarks.push("chosen".to_owned());
        } else if self.is_on_frontier(entry) {
            remarks.push("frontier".to_owned());
        }
        let routings = self.ranking.routings_of(entry);
        for other in routings.filter(|other| other.is_simulated() && !other.is(entry)) {
            let change = signed(other.trial.time_s / entry.trial.time_s - 1.0);
            remarks.push(format!("time {change} with {}", other.candidate.routing));
        }
        remarks.join("; ")
    }

    /// What follows the frontier, without the tables that have no rows.
    pub(super) fn details(&self) -> Vec<Table> {
        let mut tables = vec![self.setbacks(), self.jobs(), self.acceptance()];
        tables.retain(|table| !table.rows.is_empty());
        tables
    }

    pub(super) fn bill(&self) -> Table {
        let inventory = &self.choice.candidate.inventory;
        let scenario = &self.design.chosen;
        let nics = f64::from(inventory.nics);
        let row = |name: &str, counts: [String; 4], cost, watts| {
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
                grouped(tier.ports_used as f64),
                grouped(tier.links.into()),
                rate,
            ];
            row(name, counts, tier.cost, tier.watts)
        };
        let mut rows = vec![row(
            "NICs",
            [grouped(nics), String::new(), String::new(), String::new()],
            scenario.cost.nic.map(|price| price * nics),
            scenario.power.nic.map(|watts| watts.0 * nics),
        )];
        rows.extend(inventory.per_tier.iter().zip(TIER_NAMES).map(of_tier));
        let counts = [
            String::new(),
            String::new(),
            grouped(inventory.links.into()),
            String::new(),
        ];
        rows.push(row(
            "whole network",
            counts,
            inventory.network_cost,
            inventory.network_watts,
        ));
        if inventory.gpu_watts.is_some() {
            let counts = [
                grouped(inventory.gpus.into()),
                String::new(),
                String::new(),
                String::new(),
            ];
            rows.push(row(
                "GPUs, for comparison",
                counts,
                None,
                inventory.gpu_watts,
            ));
        }
        let header = [
            "part",
            "count",
            "most ports used",
            "downlinks",
            "link rate",
            "cost with cables",
            "power",
        ];
        let note = "The cost and power of a tier cover its switches and the cables below those switches. \
             The links of several planes share one cable.";
        Table::new("Bill of materials", &header, rows, note)
    }

    /// A row for the choice and for each rival, and a column for each kind of setback.
    fn setbacks(&self) -> Table {
        let stressed = &self.design.stressed;
        let kinds = stressed.iter().flat_map(|one| &one.setbacks);
        let kinds = distinct(&Vec::from_iter(kinds.map(|setback| setback.kind.clone())));
        let cell = |Setback { outcome, .. }: &Setback| match outcome {
            Ok((time_s, slowdown)) => {
                format!("{} ({})", Duration::readable(*time_s), signed(*slowdown))
            }
            Err(reason) => format!("fails: {reason}"),
        };
        let row = |one: &Stressed| {
            let of_kind = |kind: &String| one.setbacks.iter().find(|setback| setback.kind == *kind);
            let cells = kinds
                .iter()
                .map(|kind| of_kind(kind).map_or("not simulated".to_owned(), cell));
            [one.name.clone()].into_iter().chain(cells).collect()
        };
        let header = Vec::from_iter(
            ["fabric"]
                .into_iter()
                .chain(kinds.iter().map(String::as_str)),
        );
        let rows = stressed
            .iter()
            .filter(|_| !kinds.is_empty())
            .map(row)
            .collect();
        let note = "The chosen fabric is listed first. Routing is assumed to detect the failed cable and \
             avoid it.";
        Table::new(
            format!(
                "The {} with worse placement or a failed cable",
                self.time_name()
            ),
            &header,
            rows,
            note,
        )
    }

    fn jobs(&self) -> Table {
        let scenario = &self.design.chosen;
        let trial = &self.choice.trial;
        let row = |job: usize| {
            let Some(time_s) = trial.job_times_s[job] else {
                return vec![workload_name(scenario, job), "no whole pass".to_owned()];
            };
            let against_alone =
                self.design.alone_times_s[job].map(|alone_s| signed(time_s / alone_s - 1.0));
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
        let header = [
            "job",
            "time",
            "against the fastest fabric",
            "against running alone",
        ];
        let note = "The time of a background job is the mean time of one pass.";
        Table::new(
            "Each job on the choice",
            &header,
            (0..jobs).map(row).collect(),
            note,
        )
    }

    fn acceptance(&self) -> Table {
        let row = |test: &Acceptance| {
            vec![
                test.op.to_string(),
                Rate(test.busbw).to_string(),
                Rate(test.least_busbw).to_string(),
            ]
        };
        Table::new(
            format!("At acceptance: nccl-tests of {ACCEPTANCE_SIZE} on all GPUs"),
            &["collective", "expected busbw", "minimum to accept"],
            self.design.acceptance.iter().map(row).collect(),
            "The required bandwidth allows for the model's measured error, as `fabricsim accept` \
             does.",
        )
    }

    pub(super) fn skipped(&self) -> Option<Table> {
        let skipped = &self.design.skipped;
        let rows = skipped
            .iter()
            .map(|one| vec![one.name.clone(), one.reason.clone()]);
        let note = "Fabrics with the same cables as another are not listed.";
        (!skipped.is_empty()).then(|| {
            Table::new(
                "Fabrics that were skipped",
                &["fabric", "why"],
                rows.collect(),
                note,
            )
        })
    }
}
