//! What a search keeps of each run.

use crate::error::Result;
use crate::scenario::Scenario;
use crate::study::Progress;
use crate::study::accept::Band;
use crate::study::level::Fidelity;
use crate::study::repeats::{Repeat, Summary, simulate_together, times_alone_s};
use crate::study::sweep::{Measure, Record, Scalars};
use crate::topology::{LinkId, LinkKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Runs all jobs together.
pub(super) const TOGETHER: Measure = Measure {
    name: "design",
    run: |scenario, progress| {
        let summary = simulate_together(scenario, progress)?;
        let scalars = Trial::measure(&summary);
        Ok(Record::of(summary, scalars))
    },
};

/// Runs each job with the fabric to itself.
pub(super) const ALONE: Measure = Measure {
    name: "design alone",
    run: measure_alone,
};

/// One fabric's result. Repeat i has the same draws on every fabric.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Trial {
    /// That of a step if there is one job and it trains, and else that of the whole run.
    pub(crate) time_s: f64,
    pub(crate) ci95_s: [f64; 2],
    pub(crate) draws_s: Vec<f64>,
    pub(crate) is_random: bool,
    /// A job in the background has none if it has not finished a pass.
    pub(crate) job_times_s: Vec<Option<f64>>,
    pub(crate) busbw_bytes_per_s: f64,
    /// How far below that busbw `accept` lets a healthy cluster be.
    pub(crate) tolerance: f64,
    /// Such as `leaf0--spine1`.
    pub(crate) busiest_uplink: Option<String>,
    #[serde(skip)]
    pub(crate) warnings: Vec<String>,
    #[serde(skip)]
    pub(crate) fidelity: Fidelity,
}

/// Whether fabrics are compared by the time of a training step.
pub(crate) fn goes_by_steps(scenario: &Scenario) -> bool {
    let workloads = &scenario.workloads;
    workloads[0].training().is_some() && workloads[1..].iter().all(|other| other.background)
}

fn busiest_uplink(summary: &Summary<'_>) -> Option<String> {
    let topology = &summary.fabric.topology;
    let uplinks = topology
        .cables()
        .filter(|&link| topology.is_in_site(link))
        .filter(|&link| matches!(topology.graph[link].kind, LinkKind::Uplink { .. }));
    let load = |link: &LinkId| summary.link_bytes[link.index()];
    let (from, to) = topology.ends(uplinks.max_by(|a, b| load(a).total_cmp(&load(b)))?);
    Some(format!("{}--{}", topology.name(from), topology.name(to)))
}

fn measure_alone(scenario: &Scenario, progress: Progress<'_>) -> Result<Record> {
    let times_s = Value::from(times_alone_s(scenario, progress)?);
    Ok(Record {
        scalars: Scalars::from_iter([("alone_s".to_owned(), times_s)]),
        ..Record::default()
    })
}

/// Each job's time in a record of `ALONE`.
pub(super) fn read_alone(record: &Record) -> Vec<Option<f64>> {
    let times_s = record.scalars.get("alone_s").and_then(Value::as_array);
    times_s.into_iter().flatten().map(Value::as_f64).collect()
}

impl Trial {
    /// What is known of a fabric that was not simulated: it takes at least this long.
    pub(super) fn of_bound(time_s: f64) -> Self {
        Self {
            time_s,
            ci95_s: [time_s; 2],
            ..Self::default()
        }
    }

    fn measure(summary: &Summary<'_>) -> Scalars {
        let scenario = summary.fabric.scenario;
        let (stats, draw): (_, fn(&Repeat) -> f64) = if goes_by_steps(scenario) {
            (summary.pace, |repeat| repeat.pace_s)
        } else {
            (summary.time, |repeat| repeat.time_s)
        };
        let job_time_s = |job| (!summary.is_cut_short(job)).then_some(summary.job_times_s[job]);
        let trial = Self {
            time_s: stats.mean_s,
            ci95_s: stats.ci95_s,
            draws_s: summary.repeats.iter().flatten().map(draw).collect(),
            is_random: scenario.is_random(),
            job_times_s: (0..scenario.workloads.len()).map(job_time_s).collect(),
            busbw_bytes_per_s: summary.bandwidths().busbw,
            tolerance: Band::of(scenario, scenario.workloads[0].size()).tolerance,
            busiest_uplink: busiest_uplink(summary),
            warnings: Vec::new(),
            fidelity: Fidelity::default(),
        };
        let mut scalars = Scalars::new();
        scalars.insert(
            "design".to_owned(),
            serde_json::to_value(trial).unwrap_or_default(),
        );
        let failure = summary
            .repeats
            .iter()
            .find_map(|repeat| repeat.as_ref().err());
        scalars.insert(
            "failure".to_owned(),
            failure.map(ToString::to_string).into(),
        );
        scalars
    }

    /// The error says why the jobs do not always finish on that fabric.
    pub(crate) fn read(mut record: Record) -> Result<Self, String> {
        if let Some(failure) = record.failure.as_deref().or(record.text("failure")) {
            return Err(failure.lines().next().unwrap_or_default().to_owned());
        }
        let stored = record.scalars.remove("design").unwrap_or(Value::Null);
        let trial: Self = serde_json::from_value(stored)
            .map_err(|_| "the fabric's stored result is damaged; choose another --out")?;
        Ok(Self {
            warnings: record.warnings,
            fidelity: Fidelity {
                levels: record.level.into_iter().collect(),
                caveats: record.caveats,
            },
            ..trial
        })
    }
}
