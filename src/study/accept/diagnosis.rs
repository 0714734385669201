//! Simulates each usual cause at the severity that suits the log best, and ranks the causes by what
//! they leave unexplained.

use super::Criteria;
use super::causes::{CAUSES, Cause};
use super::fit::{Gaps, Probe, nearest_level, solve};
use super::hosts::Extent;
use super::trial::{Compared, Trial};
use crate::error::{ErrorKind, Result};
use crate::scenario::Scenario;
use crate::study::{Parts, Progress, unless_cancelled};
use crate::units::Bytes;
use rayon::prelude::*;

/// A cause's severity is set by the slow row that is nearest to this size.
const AMPLE_SIZE: Bytes = Bytes(1 << 30);
/// How many tables are simulated for each cause, at most.
const MOST_TABLES: usize = 6;
/// A cause is listed only if it brings the misfit below this share of the misfit with no fault.
const MOST_MISFIT_LEFT: f64 = 0.9;
/// Misfits this close may owe their order to the model's error or the run's noise.
const TIE: f64 = 0.05;
/// A cause that leaves more than this is not called likely, however large the model's error is.
const MOST_LIKELY_MISFIT: f64 = 0.15;
/// The gap that stands for a simulated job that failed.
const FAILED_GAP: f64 = 5.0;

/// One cause, fitted to the log.
pub(crate) struct Finding {
    pub(crate) name: &'static str,
    pub(crate) description: String,
    /// How far the times with this cause are from the measured ones, as a share.
    pub(crate) misfit: f64,
    /// Whether NCCL's debug lines show it.
    pub(crate) is_in_log: bool,
    /// Whether the hardware would be sound.
    pub(crate) is_software: bool,
    /// Whether it explains the times within the model's error, and about as well as the best cause.
    pub(crate) is_likely: bool,
    /// What would confirm it on the cluster.
    pub(crate) test: &'static str,
}

pub(crate) struct Diagnosis {
    /// The misfit of the scenario as it is.
    pub(crate) misfit: f64,
    /// The causes that fit better than no fault does, best first.
    pub(crate) findings: Vec<Finding>,
    /// The causes that NCCL's debug lines rule out.
    pub(crate) ruled_out: Vec<&'static str>,
}

/// An error is a cancellation.
pub(super) fn diagnose(
    trials: &[&Trial<'_>],
    extent: &Extent,
    criteria: Criteria,
    progress: Progress<'_>,
) -> Result<Diagnosis> {
    let evidence = Evidence::gather(trials, criteria, &|_| progress(0.0))?;
    let parts = Parts::new(progress, CAUSES.len());
    let attempt = |(index, cause): (usize, &Cause)| {
        let outcome = unless_cancelled(fit(cause, &evidence, extent, &|_| parts.poll()))?;
        parts.report(index, 1.0)?;
        // An error means that the cluster has no such part, or that the job would not survive.
        Ok(outcome.unwrap_or(None))
    };
    let attempts: Result<Vec<Option<Finding>>> = CAUSES
        .par_iter()
        .enumerate()
        .with_max_len(1)
        .map(attempt)
        .collect();

    let misfit = Gaps::as_designed(&evidence.probes).misfit();
    let mut findings: Vec<Finding> = attempts?.into_iter().flatten().collect();
    findings.retain(|finding| finding.misfit < MOST_MISFIT_LEFT * misfit);
    rank(&mut findings, evidence.model_error);
    let ruled_out = CAUSES
        .iter()
        .filter(|cause| evidence.in_log(cause) == Some(false))
        .map(|cause| cause.name)
        .collect();
    Ok(Diagnosis {
        misfit,
        findings,
        ruled_out,
    })
}

/// Marks the likely findings, and sorts them all: those in the log first, then the likely ones
/// that need no fault in the hardware, and then by misfit.
fn rank(findings: &mut [Finding], model_error: f64) {
    let best = findings
        .iter()
        .map(|finding| finding.misfit)
        .fold(f64::INFINITY, f64::min);
    for finding in findings.iter_mut() {
        // A cause with a severity is fitted to the log, so one without need not come as close.
        let is_close = finding.is_software || finding.misfit <= best + TIE;
        finding.is_likely = is_close && finding.misfit <= model_error;
    }
    // Causes whose misfits round to the same percentage stay in the order of the list.
    findings.sort_by_key(|finding| {
        let is_innocent = finding.is_software && finding.is_likely;
        let percent = (finding.misfit * 100.0).round() as u64;
        (!finding.is_in_log, !is_innocent, percent)
    });
}

/// The few rows on which every cause is tried.
#[derive(Default)]
struct Evidence<'a> {
    /// The rows that set a cause's severity: a large one of each table that is too slow.
    anchors: Vec<Probe<'a>>,
    /// The rows on which a cause is then scored. Tables that pass count too, since a cause must
    /// leave them alone.
    probes: Vec<Probe<'a>>,
    /// The largest row of each table, if it passes. A cause must allow the bandwidth that was
    /// measured there.
    peaks: Vec<Probe<'a>>,
    /// The model's error on one in ten such rows as the anchors.
    model_error: f64,
}

impl<'a> Evidence<'a> {
    fn gather(
        trials: &[&'a Trial<'a>],
        criteria: Criteria,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let mut slow_first = trials.to_vec();
        slow_first.sort_by_key(|trial| !criteria.is_slow(trial));
        let mut evidence = Self::default();
        for trial in slow_first.into_iter().take(MOST_TABLES) {
            evidence.add(trial, criteria, progress)?;
        }
        Ok(evidence)
    }

    fn add(
        &mut self,
        trial: &'a Trial<'a>,
        criteria: Criteria,
        progress: Progress<'_>,
    ) -> Result<()> {
        let probe = |rows: &[Compared<'a>]| {
            let rows = rows.iter().map(|compared| compared.row).collect();
            Probe::new(trial, rows).quickened(progress)
        };
        let mut rows: Vec<Compared<'a>> = criteria.checked_rows(trial).copied().collect();
        rows.sort_by_key(|compared| compared.row.size);

        let anchor = rows
            .iter()
            .copied()
            .filter(|compared| criteria.is_too_slow(compared))
            .min_by_key(|compared| compared.row.size.0.abs_diff(AMPLE_SIZE.0));
        if let Some(anchor) = anchor {
            self.anchors.push(probe(&[anchor])?);
            self.model_error = self
                .model_error
                .max(anchor.band.p90.min(MOST_LIKELY_MISFIT));
        }
        if let Some(&peak) = rows.last()
            && !criteria.is_too_slow(&peak)
            && criteria.excess(trial).is_none()
        {
            self.peaks.push(probe(&[peak])?);
        }

        let spread = [
            rows.first(),
            rows.get(rows.len() / 2),
            rows.last(),
            anchor.as_ref(),
        ];
        let mut chosen: Vec<Compared<'a>> = spread.into_iter().flatten().copied().collect();
        chosen.sort_by_key(|compared| compared.row.line);
        chosen.dedup_by_key(|compared| compared.row.line);
        self.probes.push(probe(&chosen)?);
        Ok(())
    }

    /// Whether NCCL's debug lines show the cause in any slow table, or `None` if they do not say.
    fn in_log(&self, cause: &Cause) -> Option<bool> {
        self.anchors
            .iter()
            .filter_map(|anchor| (cause.in_log)(anchor.trial.table.hints))
            .max()
    }
}

/// Finds the severity of a cause that suits the evidence. It gives `None` if the debug lines rule
/// the cause out or the passing hosts do, no slow table can suffer from it, or the log is too fast for it.
fn fit(
    cause: &Cause,
    evidence: &Evidence<'_>,
    extent: &Extent,
    progress: Progress<'_>,
) -> Result<Option<Finding>> {
    let is_in_log = match evidence.in_log(cause) {
        Some(false) => return Ok(None),
        Some(true) => true,
        None if cause.suits(extent) => false,
        None => return Ok(None),
    };
    let can_suffer = |trial: &Trial<'_>| !cause.needs_fabric || trial.spans_nodes();
    let mut slow_trials = evidence.anchors.iter().map(|anchor| anchor.trial);
    let Some(affected) = slow_trials.find(|trial| can_suffer(trial)) else {
        return Ok(None);
    };

    let gaps_at = |probes: &[Probe<'_>], level: f64| {
        let change = |scenario: &mut Scenario, trial: &Trial<'_>| {
            if can_suffer(trial) {
                (cause.apply)(scenario, trial, level);
            }
        };
        // What makes up for the flow level's error with one algorithm does not with another.
        if cause.is_software {
            let exact: Vec<Probe<'_>> = probes.iter().map(Probe::exact).collect();
            return Gaps::after(&exact, &change, progress);
        }
        Gaps::after(probes, &change, progress)
    };
    let anchor_gap = |level: f64| match gaps_at(&evidence.anchors, level) {
        Ok(gaps) => Ok(gaps.mean()),
        Err(error) if error.kind() == ErrorKind::JobFailed => Ok(FAILED_GAP),
        Err(error) => Err(error),
    };
    let level = match cause.levels {
        [only] => *only,
        levels if cause.is_continuous => solve(levels, anchor_gap)?,
        levels => nearest_level(levels, anchor_gap)?,
    };
    if !is_in_log && gaps_at(&evidence.peaks, level)?.overshoot() > evidence.model_error {
        return Ok(None);
    }
    let description = (cause.describe)(&affected.scenario, level);
    let (description, test) = match extent {
        Extent::Host(host) => (
            format!("at {host}, {description}"),
            cause.test_on_host.unwrap_or(cause.test),
        ),
        _ => (description, cause.test),
    };
    Ok(Some(Finding {
        name: cause.name,
        description,
        misfit: gaps_at(&evidence.probes, level)?.misfit(),
        is_in_log,
        is_software: cause.is_software,
        is_likely: false,
        test,
    }))
}
