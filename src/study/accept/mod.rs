//! Whether a measured cluster delivers its design, and if not, what could be wrong with it.

mod causes;
mod diagnosis;
pub(crate) mod fit;
mod matching;
pub(crate) mod trial;

pub(crate) use diagnosis::{Diagnosis, Finding};

use super::level::Fidelity;
use super::{Parts, Progress};
use crate::error::{Error, Result};
use crate::import::cluster::GPUS;
use crate::import::nccl_log::{Log, Row};
use crate::load::Draft;
use crate::scenario::Scenario;
use crate::units::{Bytes, Share};
use trial::{Compared, Ranks, Trial};

/// How far the `nccl` model is from the measurements of 64 MiB and more in docs/accuracy.md,
/// rounded up.
pub(crate) const MEDIAN_MODEL_ERROR: Share = Share(0.02);
pub(crate) const P90_MODEL_ERROR: Share = Share(0.13);

/// What a cluster must deliver in order to pass.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Criteria {
    /// How far below the simulated bandwidth a row may be.
    pub(crate) tolerance: Share,
    /// Smaller rows are shown but not checked, since software sets their time.
    pub(crate) min_size: Bytes,
}

impl Criteria {
    pub(crate) fn covers(&self, row: &Row) -> bool {
        row.size >= self.min_size && row.size.0 > 0
    }

    pub(crate) fn is_too_slow(&self, compared: &Compared<'_>) -> bool {
        self.covers(compared.row) && compared.delivered() < 1.0 - self.tolerance.0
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

    /// The best checked row's share of the simulated bandwidth, if it is faster than the simulation
    /// by more than the tolerance.
    fn excess(&self, trial: &Trial<'_>) -> Option<f64> {
        let best = self
            .checked_rows(trial)
            .map(Compared::delivered)
            .reduce(f64::max)?;
        if best * (1.0 - self.tolerance.0) > 1.0 {
            Some(best)
        } else {
            None
        }
    }
}

pub(crate) struct Acceptance<'a> {
    pub(crate) criteria: Criteria,
    pub(crate) trials: Vec<Trial<'a>>,
    /// Wrong values and runs that died, each with its place.
    pub(crate) faults: Vec<String>,
    pub(crate) unreadable_rows: usize,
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

    pub(crate) fn fidelity(&self) -> Fidelity {
        Fidelity::of_all(self.trials.iter().map(|trial| &trial.fidelity))
    }

    fn too_slow(&self) -> impl Iterator<Item = &Compared<'a>> {
        self.checked()
            .filter(|compared| self.criteria.is_too_slow(compared))
    }

    /// The size from which every row is fast enough. It is `None` if no row is too slow, or if some
    /// table is still too slow at its largest size.
    pub(crate) fn passes_from(&self) -> Option<Bytes> {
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
    criteria: Criteria,
    progress: Progress<'_>,
) -> Result<Acceptance<'a>> {
    let stages = Parts::new(progress, 2);
    let report_simulation = |share| stages.report(0, share);
    let report_diagnosis = |share| stages.report(1, share);

    let mut warnings = Vec::new();
    let trials = trial::run_all(
        scenario,
        logs,
        Ranks::Same,
        &mut warnings,
        &report_simulation,
    )?;
    for trial in &trials {
        warnings.extend(trial_warnings(trial, criteria));
    }
    let mut acceptance = Acceptance {
        criteria,
        trials,
        faults: trial::faults(logs),
        unreadable_rows: logs.iter().map(|log| log.unreadable.len()).sum(),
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
        let diagnosis = diagnosis::diagnose(&acceptance.trials, criteria, &report_diagnosis)?;
        acceptance.diagnosis = Some(diagnosis);
    }
    Ok(acceptance)
}

/// The reasons why a table's verdict may mean little.
fn trial_warnings(trial: &Trial<'_>, criteria: Criteria) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(warning) = other_gpu_warning(trial) {
        warnings.push(warning);
    }
    if criteria.checked_rows(trial).next().is_none() {
        warnings.push(format!(
            "{}: no row reaches {}, so none is checked",
            trial.place, criteria.min_size
        ));
    } else if let Some(best) = criteria.excess(trial) {
        warnings.push(format!(
            "{}: the cluster reaches {} of the simulated bandwidth, so the scenario understates it \
             and could hide a fault; check its rates and algorithm",
            trial.place,
            Share(best)
        ));
    }
    warnings
}

/// Warns if the log names another GPU than the scenario has. A scenario does not name its GPU, but
/// the FLOP/s tell the presets apart.
fn other_gpu_warning(trial: &Trial<'_>) -> Option<String> {
    let name = trial.table.gpu.as_deref()?;
    let letters = name.to_lowercase().replace(' ', "");
    let preset = GPUS
        .iter()
        .map(|gpu| gpu.preset)
        .filter(|preset| letters.contains(preset))
        .max_by_key(|preset| preset.len())?;
    let draft = Draft::from_text(preset, &format!("include = '{preset}'")).ok()?;
    let logged_flops = draft.resolve().ok()?.scenario.node.gpu_flops?;
    if logged_flops == trial.scenario.node.gpu_flops? {
        return None;
    }
    Some(format!(
        "the log is of {name}, and the scenario of another GPU; include the `{preset}` preset"
    ))
}
