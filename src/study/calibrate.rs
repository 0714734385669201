//! Fits a few `[tuning]` values to logs.
//!
//! Each value is fitted only to the rows that it governs. A free fit of all at once could put a slow NIC down to slow
//! NVLink: that matches the log equally well, and predicts other scales wrongly.

use super::accept::fit::{Gaps, Probe, solve};
use super::accept::trial::{self, Compared, Ranks, Trial};
use super::{Parts, Progress};
use crate::error::{Error, Result};
use crate::import::nccl_log::Log;
use crate::scenario::{Algorithm, LibraryModel, Op, ScaleUp, Scenario, Tuning};
use crate::units::{Bytes, Duration, Share, significant};

/// From here up, rates set the time.
pub(crate) const LARGE: Bytes = Bytes(64 << 20);
/// Up to here, latencies do.
const SMALL: Bytes = Bytes(64 << 10);
const ROWS_PER_TABLE: usize = 3;
/// A value stays as it is unless the misfit of its rows falls by this much.
const LEAST_GAIN: f64 = 0.005;
/// A rate that falls further than this is more likely a fault than a trait.
const SUSPECT_SHARE: f64 = 0.8;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Quantity {
    Share,
    Seconds,
}

struct Knob {
    key: &'static str,
    quantity: Quantity,
    governs: fn(&Trial<'_>, &Compared<'_>) -> bool,
    get: fn(&Tuning) -> f64,
    set: fn(&mut Tuning, f64),
}

/// What mostly limits a large row.
#[derive(PartialEq)]
enum Limit {
    Sends,
    Nics,
    Nvls,
    Gathers,
    ScaleUp,
    Pcie,
}

fn limit(trial: &Trial<'_>, compared: &Compared<'_>) -> Option<Limit> {
    let is_nccl = trial.scenario.library.model == LibraryModel::Nccl;
    (compared.row.size >= LARGE).then(|| match trial.op() {
        Op::AllToAll | Op::SendRecv if is_nccl => Limit::Sends,
        _ if trial.nodes().len() > trial.scenario.fabric.scale_up_nodes as usize => Limit::Nics,
        _ if is_nccl && compared.algorithm == Some(Algorithm::Nvls) => Limit::Nvls,
        Op::AllGather | Op::ReduceScatter if is_nccl => Limit::Gathers,
        _ if trial.scenario.node.scale_up() == ScaleUp::None => Limit::Pcie,
        _ => Limit::ScaleUp,
    })
}

macro_rules! efficiency {
    ($key:ident, $limit:ident) => {
        Knob {
            key: stringify!($key),
            quantity: Quantity::Share,
            governs: |trial, compared| limit(trial, compared) == Some(Limit::$limit),
            get: |tuning| Option::from(tuning.$key).map_or(1.0, |share: Share| share.0),
            set: |tuning, share| tuning.$key = Share(share).into(),
        }
    };
}

macro_rules! latency {
    ($key:ident, $spans_nodes:literal) => {
        Knob {
            key: stringify!($key),
            quantity: Quantity::Seconds,
            governs: |trial, compared| {
                compared.row.size <= SMALL && (trial.nodes().len() > 1) == $spans_nodes
            },
            get: |tuning| tuning.$key.seconds(),
            set: |tuning, seconds| tuning.$key = Duration::from_seconds(seconds),
        }
    };
}

/// In the order of fitting: a row depends on its own value and on those before it.
const KNOBS: [Knob; 8] = [
    latency!(launch_latency, false),
    latency!(network_latency, true),
    efficiency!(pcie_efficiency, Pcie),
    efficiency!(scale_up_efficiency, ScaleUp),
    efficiency!(nvls_efficiency, Nvls),
    efficiency!(gather_efficiency, Gathers),
    efficiency!(nic_efficiency, Nics),
    efficiency!(send_efficiency, Sends),
];

impl Quantity {
    /// From fast to slow.
    fn levels(self) -> &'static [f64] {
        match self {
            Self::Share => &[1.0, 0.7, 0.4, 0.1, 0.01],
            Self::Seconds => &[0.0, 2e-6, 10e-6, 100e-6, 2e-3],
        }
    }

    /// To three digits, which is more than a log supports.
    fn spell(self, value: f64) -> String {
        match self {
            Self::Share => Share(value).to_string(),
            Self::Seconds => format!("{}us", significant(value * 1e6, 3)),
        }
    }
}

pub(crate) struct Fitted {
    pub(crate) key: &'static str,
    pub(crate) before: String,
    pub(crate) after: String,
}

/// Median errors of the simulated times, as shares; None without such rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Errors {
    pub(crate) all: Option<f64>,
    pub(crate) large: Option<f64>,
}

impl Errors {
    fn of(trials: &[Trial<'_>]) -> Self {
        let median = |least: Bytes| {
            let rows = trials
                .iter()
                .flat_map(|trial| &trial.rows)
                .filter(|compared| compared.row.size >= least);
            let mut errors: Vec<f64> = rows
                .map(|compared| (compared.delivered() - 1.0).abs())
                .collect();
            errors.sort_by(f64::total_cmp);
            Some((errors.get(errors.len() / 2)? + errors[(errors.len() - 1) / 2]) / 2.0)
        };
        Self {
            all: median(Bytes(1)),
            large: median(LARGE),
        }
    }
}

pub(crate) struct Calibration {
    pub(crate) fitted: Vec<Fitted>,
    pub(crate) rows: usize,
    pub(crate) before: Errors,
    pub(crate) after: Errors,
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn calibrate(
    scenario: &Scenario,
    logs: &[Log],
    progress: Progress<'_>,
) -> Result<Calibration> {
    let (stages, mut warnings) = (Parts::new(progress, KNOBS.len() + 2), trial::faults(logs));
    let trials = trial::run_all(scenario, logs, Ranks::OrFewer, &mut warnings, &|share| {
        stages.report(0, share)
    })?;
    if KNOBS.iter().all(|knob| probes(knob, &trials).is_empty()) {
        let message = format!(
            "no row is of up to {SMALL} or of {LARGE} or more; run the test with -b 8 -e 4G -f 2"
        );
        return Err(Error::input(message).at(&logs[0].name));
    }
    let (mut tuned, mut fitted) = (scenario.clone(), Vec::new());
    for (index, knob) in KNOBS.iter().enumerate() {
        let (before, probes) = ((knob.get)(&tuned.tuning), probes(knob, &trials));
        if let Some(after) = fit(knob, &probes, &tuned.tuning, &mut warnings, &|_| {
            stages.poll()
        })? {
            (knob.set)(&mut tuned.tuning, after);
            let [before, after] = [before, after].map(|value| knob.quantity.spell(value));
            fitted.push(Fitted {
                key: knob.key,
                before,
                after,
            });
        }
        stages.report(index + 1, 1.0)?;
    }
    let last_stage = |share| stages.report(KNOBS.len() + 1, share);
    let again = trial::run_all(&tuned, logs, Ranks::OrFewer, &mut Vec::new(), &last_stage)?;
    let rows = trials.iter().map(|trial| trial.rows.len()).sum();
    let (before, after) = (Errors::of(&trials), Errors::of(&again));
    if after.large > before.large.map(|error| error + LEAST_GAIN) {
        warnings
            .push("the fit suits the largest sizes, but not most of the others; do not rely on it below them".into());
    }
    Ok(Calibration {
        fitted,
        rows,
        before,
        after,
        warnings,
    })
}

fn probes<'a>(knob: &Knob, trials: &'a [Trial<'a>]) -> Vec<Probe<'a>> {
    let probe = |trial: &'a Trial<'a>| {
        let governed = trial
            .rows
            .iter()
            .filter(|compared| compared.row.size.0 > 0 && (knob.governs)(trial, compared));
        let mut rows: Vec<_> = governed.map(|compared| compared.row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.size));
        // Only the largest sizes show a rate free of latency and of the library's choices.
        let step = if knob.quantity == Quantity::Share {
            1
        } else {
            rows.len().div_ceil(ROWS_PER_TABLE)
        };
        (!rows.is_empty()).then(|| Probe {
            trial,
            rows: rows
                .into_iter()
                .step_by(step)
                .take(ROWS_PER_TABLE)
                .collect(),
        })
    };
    trials.iter().filter_map(probe).collect()
}

/// None if the value is best left as it is.
fn fit(
    knob: &Knob,
    probes: &[Probe<'_>],
    tuning: &Tuning,
    warnings: &mut Vec<String>,
    progress: Progress<'_>,
) -> Result<Option<f64>> {
    if probes.is_empty() {
        return Ok(None);
    }
    let gaps = |value: f64| {
        Gaps::after(
            probes,
            &|scenario, _| {
                scenario.tuning = tuning.clone();
                (knob.set)(&mut scenario.tuning, value);
            },
            progress,
        )
    };
    let (key, before) = (knob.key, (knob.get)(tuning));
    let after = solve(
        knob.quantity.levels(),
        true,
        |value| Ok(gaps(value)?.mean()),
    )?;
    let after: f64 = significant(after, 3).parse().unwrap_or(after);
    let (old, new) = (gaps(before)?, gaps(after)?);
    if knob.quantity == Quantity::Share && new.mean() > 0.05 {
        warnings.push(format!(
            "the log is faster than the model with {key} at 100%; check the scenario's rates"
        ));
    }
    if knob.quantity == Quantity::Share
        && after < SUSPECT_SHARE * before
        && new.misfit() < old.misfit()
    {
        warnings.push(format!(
            "{key} falls from {} to {}, which may be a fault that the fit hides; `accept` lists likely causes",
            Share(before),
            Share(after)
        ));
    }
    Ok((new.misfit() < old.misfit() - LEAST_GAIN).then_some(after))
}
