//! A design for programs: its JSON, and its candidates as CSV.

use super::Answer;
use crate::report::studies::tables::{cell, write};
use crate::report::words::workload_name;
use crate::study::design::{
    ACCEPTANCE_SIZE, Acceptance, Candidate, Confirmation, Entry, Rule, Setback, Stressed, Trial,
};
use serde_json::{Value, json};

/// The columns of the CSV, each with its place in a candidate's JSON.
const COLUMNS: [(&str, &str); 13] = [
    ("name", "/name"),
    ("time_s", "/time_s"),
    ("ci95_low_s", "/ci95_s/0"),
    ("ci95_high_s", "/ci95_s/1"),
    ("repeats", "/repeats"),
    ("slowdown", "/slowdown"),
    ("switches", "/switches"),
    ("switch_ports", "/switch_ports"),
    ("network_cost", "/network_cost"),
    ("network_watts", "/network_watts"),
    ("wasted_gpu_cost_per_year", "/wasted_gpu_cost_per_year"),
    ("on_frontier", "/on_frontier"),
    ("total_cost", "/total_cost"),
];

/// What is known of a fabric before it is ranked.
pub(crate) fn fabric_json(candidate: &Candidate, trial: &Trial) -> Value {
    json!({
        "name": candidate.name,
        "settings": candidate.settings,
        "time_s": trial.time_s,
        "ci95_s": trial.ci95_s,
        "repeats": trial.draws_s.len(),
        "switches": candidate.inventory.switches,
        "switch_ports": candidate.switch_ports(),
        "network_cost": candidate.inventory.network_cost,
        "network_watts": candidate.inventory.network_watts,
    })
}

impl Answer<'_> {
    fn candidate_json(&self, entry: &Entry) -> Value {
        let Entry { candidate, trial } = entry;
        let ranking = self.ranking;
        let mut json = fabric_json(candidate, trial);
        json["slowdown"] = ranking.slowdown(entry).into();
        json["wasted_gpu_cost_per_year"] = ranking.wasted_per_year(entry).into();
        json["power_cost_per_year"] = ranking.tariff.power_per_year(candidate).into();
        json["total_cost"] = ranking.total_cost(entry).into();
        json["on_frontier"] = self.is_on_frontier(entry).into();
        json
    }

    pub(crate) fn json(&self) -> Value {
        let design = self.design;
        let trial = &self.choice.trial;
        let ranked_by = match self.ranking.rule {
            Rule::TotalCost => "total_cost",
            Rule::MaxSlowdown(_) if self.has_prices() => "network_cost",
            Rule::MaxSlowdown(_) => "switch_ports",
        };
        let entries = self.ranking.entries.iter();
        let confirmation = |finer: &Confirmation| {
            json!({
                "level": finer.level,
                "time_s": finer.time_s,
                "fastest_s": finer.fastest_s,
                "caveats": finer.caveats,
            })
        };
        let setback = |Setback { name, outcome, .. }: &Setback| match outcome {
            Ok((time_s, slowdown)) => {
                json!({ "name": name, "time_s": time_s, "slowdown": slowdown })
            }
            Err(reason) => json!({ "name": name, "failure": reason }),
        };
        let setbacks = |one: &Stressed| Value::from_iter(one.setbacks.iter().map(setback));
        let rival = |rival: &Stressed| json!({ "name": rival.name, "setbacks": setbacks(rival) });
        let job = |job: usize| {
            json!({
                "name": workload_name(&design.chosen, job),
                "time_s": trial.job_times_s[job],
                "alone_s": design.alone_times_s[job],
                "slowdown": self.job_slowdown(job),
            })
        };
        let test = |test: &Acceptance| {
            json!({
                "op": test.op,
                "size_bytes": ACCEPTANCE_SIZE.0,
                "busbw_bytes_per_s": test.busbw,
                "least_busbw_bytes_per_s": test.least_busbw,
            })
        };
        json!({
            "choice": self.candidate_json(self.choice),
            "ranked_by": ranked_by,
            "needs": self.needs(),
            "inventory": self.choice.candidate.inventory,
            "confirmation": design.confirmation.as_ref().map(confirmation),
            "setbacks": setbacks(&design.stressed[0]),
            "rivals": Value::from_iter(design.stressed[1..].iter().map(rival)),
            "workloads": Value::from_iter((0..trial.job_times_s.len()).map(job)),
            "acceptance": Value::from_iter(design.acceptance.iter().map(test)),
            "candidates": Value::from_iter(entries.map(|entry| self.candidate_json(entry))),
            "skipped": design.skipped,
        })
    }

    pub(super) fn csv(&self) -> String {
        let row = |entry: &Entry| {
            let json = self.candidate_json(entry);
            COLUMNS.map(|(_, place)| cell(json.pointer(place)))
        };
        let mut bytes = Vec::new();
        let header = COLUMNS.map(|(name, _)| name);
        write(&mut bytes, &header, self.ranking.entries.iter().map(row))
            .expect("rows are as long as the header");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
