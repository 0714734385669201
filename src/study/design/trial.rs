//! What a search keeps of each run.

use crate::scenario::Scenario;
use crate::study::accept::Band;
use crate::study::level::Fidelity;
use crate::study::repeats::{Repeat, Summary};
use crate::study::sweep::{Record, Scalars};
use crate::topology::{LinkId, LinkKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One fabric's result. Repeat i has the same draws on every fabric.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Trial {
    /// That of a step if there is one job and it trains, and else that of the whole run.
    pub(crate) time_s: f64,
    pub(crate) ci95_s: [f64; 2],
    pub(crate) draws_s: Vec<f64>,
    pub(crate) is_random: bool,
    /// A job in the background has none if it has not finished a pass.
    pub(crate) job_times_s: Vec<Option<f64>>,
    /// Each job's time with the fabric to itself.
    pub(crate) alone_times_s: Vec<Option<f64>>,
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
        .filter(|&link| matches!(topology.graph[link].kind, LinkKind::Uplink { .. }));
    let load = |link: &LinkId| summary.link_bytes[link.index()];
    let (from, to) = topology.ends(uplinks.max_by(|a, b| load(a).total_cmp(&load(b)))?);
    Some(format!("{}--{}", topology.name(from), topology.name(to)))
}

impl Trial {
    pub(crate) fn measure(summary: &Summary<'_>) -> Scalars {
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
            alone_times_s: summary.alone_times_s.clone(),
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
    pub(super) fn read(mut record: Record) -> Result<Self, String> {
        if let Some(failure) = record.failure.as_deref().or(record.text("failure")) {
            return Err(failure.lines().next().unwrap_or_default().to_owned());
        }
        let stored = record.scalars.remove("design").unwrap_or(Value::Null);
        let trial: Self = serde_json::from_value(stored)
            .map_err(|_| "its stored result is not that of a design; choose another --out")?;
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
