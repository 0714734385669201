//! Simulates each usual cause at the severity that suits the log best, and ranks them by what is left unexplained.

use super::causes::{CAUSES, Cause};
use super::fit::{Gaps, Probe, solve};
use super::trial::{Compared, Trial};
use super::{Criteria, P90_MODEL_ERROR};
use crate::error::{ErrorKind, Result};
use crate::study::{Parts, Progress, unless_cancelled};
use crate::units::Bytes;
use rayon::prelude::*;

/// Beyond this size a row costs more to simulate and tells no more.
const AMPLE_SIZE: Bytes = Bytes(1 << 30);
/// The tables that are simulated for each cause.
const MOST_TABLES: usize = 6;
/// Misfits this close may owe their order to the model's error or the run's noise.
const TIE: f64 = 0.05;
/// The gap that stands for a simulated job that failed.
const FAILED_GAP: f64 = 5.0;

pub(crate) struct Finding {
    pub(crate) name: &'static str,
    pub(crate) description: String,
    /// How far the times with this cause are from the measured ones, as a share.
    pub(crate) misfit: f64,
    /// Whether NCCL's debug lines show it.
    pub(crate) is_in_log: bool,
    /// Whether it explains the times within the model's error, and about as well as the best one does.
    pub(crate) is_likely: bool,
    pub(crate) test: &'static str,
}

pub(crate) struct Diagnosis {
    /// The misfit of the scenario as it is.
    pub(crate) misfit: f64,
    /// The causes that fit better than no fault does, best first.
    pub(crate) findings: Vec<Finding>,
    /// By NCCL's debug lines.
    pub(crate) ruled_out: Vec<&'static str>,
}

struct Evidence<'a> {
    /// The rows that set a cause's severity: a large one of each table that is too slow.
    anchors: Vec<Probe<'a>>,
    /// The rows that it is then scored on. Tables that pass count too, since a cause must leave them alone.
    probes: Vec<Probe<'a>>,
    /// The largest probed row of each table, where it passes. A cause must allow the bandwidth measured there.
    peaks: Vec<Probe<'a>>,
}

pub(super) fn diagnose(
    trials: &[Trial<'_>],
    criteria: Criteria,
    progress: Progress<'_>,
) -> Result<Diagnosis> {
    let (evidence, misfit) = gather(trials, criteria);
    let in_log = |cause: &Cause| {
        let slow_tables = evidence.anchors.iter().map(|anchor| anchor.trial.table);
        slow_tables
            .map(|table| (cause.evidence)(table.hints))
            .max()
            .flatten()
    };
    let parts = Parts::new(progress, CAUSES.len());
    let attempt = |(index, cause): (usize, &Cause)| {
        let is_in_log = in_log(cause) == Some(true);
        let finding = if in_log(cause) == Some(false) {
            None
        } else {
            unless_cancelled(fit(cause, &evidence, is_in_log, &|_| parts.poll()))?.unwrap_or(None)
        };
        parts.report(index, 1.0)?;
        Ok(finding)
    };
    let mut findings: Vec<Finding> = CAUSES
        .par_iter()
        .enumerate()
        .with_max_len(1)
        .map(attempt)
        .filter_map(Result::transpose)
        .collect::<Result<_>>()?;
    findings.retain(|finding| finding.misfit < 0.9 * misfit);

    let best = findings
        .iter()
        .map(|finding| finding.misfit)
        .fold(f64::INFINITY, f64::min);
    for finding in &mut findings {
        finding.is_likely = best <= P90_MODEL_ERROR.0 && finding.misfit <= best + TIE;
    }
    // Causes that differ by under a point stay in the order of the list.
    findings.sort_by_key(|finding| (!finding.is_in_log, (finding.misfit * 100.0).round() as u64));
    let ruled_out = CAUSES
        .iter()
        .filter(|cause| in_log(cause) == Some(false))
        .map(|cause| cause.name)
        .collect();
    Ok(Diagnosis {
        misfit,
        findings,
        ruled_out,
    })
}

/// Also returns the misfit of the probes without a fault.
fn gather<'a>(trials: &'a [Trial<'a>], criteria: Criteria) -> (Evidence<'a>, f64) {
    let mut trials: Vec<&Trial<'_>> = trials.iter().collect();
    trials.sort_by_key(|trial| {
        !trial
            .rows
            .iter()
            .any(|compared| criteria.is_too_slow(compared))
    });
    let (mut evidence, mut all) = (
        Evidence {
            anchors: Vec::new(),
            probes: Vec::new(),
            peaks: Vec::new(),
        },
        Vec::new(),
    );
    for trial in trials.into_iter().take(MOST_TABLES) {
        let judged = || {
            trial
                .rows
                .iter()
                .copied()
                .filter(|compared| criteria.judges(compared.row))
        };
        let distance = |compared: &Compared<'_>| compared.row.size.0.abs_diff(AMPLE_SIZE.0);
        let anchor = judged()
            .filter(|compared| criteria.is_too_slow(compared))
            .min_by_key(distance);
        evidence.anchors.extend(anchor.map(|anchor| Probe {
            trial,
            rows: vec![anchor.row],
        }));

        let largest = anchor.map_or(AMPLE_SIZE, |anchor| anchor.row.size.max(AMPLE_SIZE));
        let mut sized: Vec<Compared<'_>> = judged().collect();
        sized.sort_by_key(|compared| compared.row.size);
        sized.truncate(
            sized
                .partition_point(|compared| compared.row.size <= largest)
                .max(1),
        );
        let peak = sized
            .last()
            .filter(|peak| !criteria.is_too_slow(peak) && criteria.excess(trial).is_none());
        evidence.peaks.extend(peak.map(|peak| Probe {
            trial,
            rows: vec![peak.row],
        }));
        let spread = [
            sized.first(),
            sized.get(sized.len() / 2),
            sized.last(),
            anchor.as_ref(),
        ];
        let mut chosen: Vec<Compared<'_>> = spread.into_iter().flatten().copied().collect();
        chosen.sort_by_key(|compared| compared.row.line);
        chosen.dedup_by_key(|compared| compared.row.line);
        evidence.probes.push(Probe {
            trial,
            rows: chosen.iter().map(|compared| compared.row).collect(),
        });
        all.extend(chosen);
    }
    (evidence, Gaps::of(all).misfit())
}

/// None if the cluster has no such part, the job would not survive the fault, or the log is too fast for it.
fn fit(
    cause: &Cause,
    evidence: &Evidence<'_>,
    is_in_log: bool,
    progress: Progress<'_>,
) -> Result<Option<Finding>> {
    let can_suffer = |trial: &Trial<'_>| !cause.needs_fabric || trial.nodes().len() > 1;
    let Some(anchor) = evidence
        .anchors
        .iter()
        .find(|anchor| can_suffer(anchor.trial))
    else {
        return Ok(None);
    };
    let sufferer = anchor.trial;
    let gaps = |probes: &[Probe<'_>], level: f64| {
        Gaps::after(
            probes,
            &|scenario, trial| {
                if can_suffer(trial) {
                    (cause.apply)(scenario, trial, level);
                }
            },
            progress,
        )
    };
    let gap = |level: f64| match gaps(&evidence.anchors, level) {
        Err(error) if error.kind() == ErrorKind::JobFailed => Ok(FAILED_GAP),
        gaps => gaps.map(|gaps| gaps.mean()),
    };
    let level = if let [only] = cause.levels {
        *only
    } else {
        solve(cause.levels, cause.is_continuous, gap)?
    };
    if !is_in_log && gaps(&evidence.peaks, level)?.overshoot() > P90_MODEL_ERROR.0 {
        return Ok(None);
    }
    Ok(Some(Finding {
        name: cause.name,
        description: (cause.describe)(&sufferer.scenario, level),
        misfit: gaps(&evidence.probes, level)?.misfit(),
        is_in_log,
        is_likely: false,
        test: cause.test,
    }))
}
