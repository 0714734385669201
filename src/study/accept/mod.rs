//! Whether a measured cluster delivers its design, and if not, what could be wrong with it.

mod bands;
mod causes;
mod diagnosis;
pub(crate) mod fit;
mod gpus;
mod hosts;
mod matching;
mod software;
pub(crate) mod trial;

pub(crate) use bands::Band;
pub(crate) use diagnosis::{Diagnosis, Finding};
pub(crate) use hosts::Hosts;
pub(super) use matching::nodes_of;
pub(crate) use matching::without_other_jobs;

use super::level::Fidelity;
use super::{Parts, Progress};
use crate::error::{Error, Result};
use crate::import::nccl_log::{Log, Row};
use crate::scenario::Scenario;
use crate::units::{Bytes, Share};
use hosts::Extent;
use trial::{Compared, Ranks, Trial};

/// What a cluster must deliver in order to pass.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Criteria {
    /// How far below the simulated bandwidth a row may be, unless the model's error decides that.
    pub(crate) tolerance: Option<Share>,
    /// Smaller rows are shown but not checked, since software sets their time.
    pub(crate) min_size: Bytes,
}

impl Criteria {
    pub(crate) fn covers(&self, row: &Row) -> bool {
        row.size >= self.min_size && row.size.0 > 0
    }

    pub(crate) fn tolerance_of(&self, compared: &Compared<'_>) -> f64 {
        self.tolerance
            .map_or(compared.band.tolerance, |share| share.0)
    }

    pub(crate) fn is_too_slow(&self, compared: &Compared<'_>) -> bool {
        self.covers(compared.row) && compared.delivered() < 1.0 - self.tolerance_of(compared)
    }

    pub(crate) fn is_slow(&self, trial: &Trial<'_>) -> bool {
        trial.rows.iter().any(|compared| self.is_too_slow(compared))
    }

    pub(crate) fn passes(&self, compared: &Compared<'_>) -> bool {
        compared.row.wrong == 0.0 && !self.is_too_slow(compared)
    }

    fn checked_rows<'t, 'a>(self, trial: &'t Trial<'a>) -> impl Iterator<Item = &'t Compared<'a>> {
        trial
            .rows
            .iter()
            .filter(move |compared| self.covers(compared.row))
    }

    fn largest_row<'t, 'a>(self, trial: &'t Trial<'a>) -> Option<&'t Compared<'a>> {
        self.checked_rows(trial)
            .max_by_key(|compared| compared.row.size)
    }

    /// The largest checked row's share of the simulated bandwidth, if it is faster than the
    /// simulation by more than the tolerance.
    fn excess(&self, trial: &Trial<'_>) -> Option<f64> {
        let largest = self.largest_row(trial)?;
        if largest.delivered() * (1.0 - self.tolerance_of(largest)) > 1.0 {
            Some(largest.delivered())
        } else {
            None
        }
    }
}

pub(crate) struct Acceptance<'a> {
    pub(crate) criteria: Criteria,
    pub(crate) trials: Vec<Trial<'a>>,
    /// Wrong values, runs that died, and unread rows that count, each with its place.
    pub(crate) faults: Vec<String>,
    pub(crate) unreadable_rows: usize,
    /// What the logs say of single hosts, if they are of different sets of them.
    pub(crate) hosts: Option<Hosts<'a>>,
    /// The likely causes, if a row is too slow.
    pub(crate) diagnosis: Option<Diagnosis>,
    pub(crate) warnings: Vec<String>,
}

impl<'a> Acceptance<'a> {
    /// The rows of all tables that are large enough to be checked.
    pub(crate) fn checked(&self) -> impl Iterator<Item = &Compared<'a>> {
        self.trials
            .iter()
            .flat_map(|trial| self.criteria.checked_rows(trial))
    }

    /// The checked row of the largest size, which has the least tolerance.
    pub(crate) fn largest_checked(&self) -> Option<&Compared<'a>> {
        self.checked().max_by_key(|compared| compared.row.size)
    }

    pub(crate) fn fidelity(&self) -> Fidelity {
        Fidelity::of_all(self.trials.iter().map(|trial| &trial.fidelity))
    }

    fn too_slow(&self) -> impl Iterator<Item = &Compared<'a>> {
        self.checked()
            .filter(|compared| self.criteria.is_too_slow(compared))
    }

    /// The size from which every row is fast enough, if nothing explains the slow rows below it.
    /// It is `None` if no row is too slow, or if some table is still too slow at its largest size.
    pub(crate) fn passes_from(&self) -> Option<Bytes> {
        let mut findings = self.diagnosis.iter().flat_map(|all| &all.findings);
        if findings.any(|finding| finding.is_likely || finding.is_in_log) {
            return None;
        }
        let ends_slow = |trial: &Trial<'_>| {
            let largest = trial.rows.iter().max_by_key(|compared| compared.row.size);
            largest.is_some_and(|compared| self.criteria.is_too_slow(compared))
        };
        if self.trials.iter().any(ends_slow) {
            return None;
        }
        let last_slow = self.too_slow().map(|compared| compared.row.size).max()?;
        self.checked()
            .map(|compared| compared.row.size)
            .filter(|&size| size > last_slow)
            .min()
    }

    /// Whether a table is so much faster than its simulation that the scenario cannot be this
    /// cluster's design.
    pub(crate) fn is_understated(&self) -> bool {
        self.trials
            .iter()
            .any(|trial| self.criteria.excess(trial).is_some())
    }

    pub(crate) fn passed(&self) -> bool {
        self.faults.is_empty()
            && self
                .checked()
                .all(|compared| self.criteria.passes(compared))
    }
}

pub(crate) fn accept<'a>(
    scenario: &Scenario,
    logs: &'a [Log],
    ranks: Ranks,
    criteria: Criteria,
    progress: Progress<'_>,
) -> Result<Acceptance<'a>> {
    let stages = Parts::new(progress, 2);
    let report_simulation = |share| stages.report(0, share);
    let report_diagnosis = |share| stages.report(1, share);

    let mut warnings = Vec::new();
    let trials = trial::run_all(scenario, logs, ranks, &mut warnings, &report_simulation)?;
    warnings.extend(gpus::warnings(scenario, &trials));
    for trial in &trials {
        warnings.extend(trial_warning(trial, criteria));
    }
    let mut faults = trial::faults(logs);
    faults.extend(unread_faults(logs, criteria));
    let mut acceptance = Acceptance {
        criteria,
        hosts: Hosts::of(&trials, criteria),
        trials,
        faults,
        unreadable_rows: logs.iter().map(|log| log.unread().count()).sum(),
        diagnosis: None,
        warnings,
    };
    if acceptance.faults.is_empty() && acceptance.checked().next().is_none() {
        let message = format!(
            "no row of {} or more can be checked; run the test with a larger -e, or lower \
             --min-size",
            criteria.min_size
        );
        return Err(Error::input(message).at(&logs[0].name));
    }
    if acceptance.too_slow().next().is_some() {
        let trials = acceptance.trials.iter();
        let hosts = acceptance.hosts.as_ref();
        // What is wrong with some hosts need not show on the others.
        let trials: Vec<&Trial<'_>> = trials
            .filter(|trial| {
                hosts.is_none_or(|hosts| criteria.is_slow(trial) && hosts.is_telling(trial))
            })
            .collect();
        let extent = hosts.map_or(Extent::Unknown, Hosts::extent);
        let diagnosis = diagnosis::diagnose(&trials, &extent, criteria, &report_diagnosis)?;
        acceptance.diagnosis = Some(diagnosis);
    }
    Ok(acceptance)
}

/// A row that cannot be read could be the slow one, so it keeps a cluster from passing.
fn unread_faults(logs: &[Log], criteria: Criteria) -> Vec<String> {
    let mut faults = Vec::new();
    for log in logs {
        for table in log
            .tables
            .iter()
            .filter(|table| table.possible_ops().is_ok())
        {
            let mut unread = table.unread.iter();
            if let Some(first) = unread.find(|&&row| table.may_hide(row, criteria.min_size)) {
                faults.push(format!(
                    "{}:{}: {}, and the row could be a slow one; run the test again \
                     with NCCL_DEBUG_FILE set, or with -J",
                    log.name, first.line, first.defect
                ));
            }
        }
    }
    faults
}

/// Why a table's verdict may mean little.
fn trial_warning(trial: &Trial<'_>, criteria: Criteria) -> Option<String> {
    let place = &trial.place;
    if criteria.checked_rows(trial).next().is_none() {
        let least = criteria.min_size;
        return Some(format!(
            "{place}: no row reaches {least}, so none is checked"
        ));
    }
    let share = Share(criteria.excess(trial)?);
    Some(format!(
        "{place}: the cluster reaches {share} of the simulated bandwidth, so the scenario \
         understates it and could hide a fault; check its rates and algorithm"
    ))
}
