//! Whether a measured cluster delivers its design, and if not, what could be wrong with it.

mod causes;
mod diagnosis;
pub(crate) mod fit;
pub(crate) mod trial;

pub(crate) use diagnosis::{Diagnosis, Finding};

use super::{Parts, Progress};
use crate::error::{Error, Result};
use crate::import::cluster::GPUS;
use crate::import::nccl_log::{Log, Row};
use crate::load::Draft;
use crate::scenario::Scenario;
use crate::units::{Bytes, Share};
use trial::{Compared, Ranks, Trial};

/// How far the `nccl` model is from the measurements of 64 MiB and more in docs/accuracy.md, rounded up.
pub(crate) const MEDIAN_MODEL_ERROR: Share = Share(0.02);
pub(crate) const P90_MODEL_ERROR: Share = Share(0.13);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Criteria {
    /// How far below the simulated bandwidth a row may be.
    pub(crate) tolerance: Share,
    /// Smaller rows are shown but not judged, since software sets their time.
    pub(crate) min_size: Bytes,
}

impl Criteria {
    pub(crate) fn judges(&self, row: &Row) -> bool {
        row.size >= self.min_size && row.size.0 > 0
    }

    pub(crate) fn is_too_slow(&self, compared: &Compared<'_>) -> bool {
        self.judges(compared.row) && compared.delivered() < 1.0 - self.tolerance.0
    }

    /// The best judged row's share of the simulated bandwidth, if that is beyond the tolerance.
    fn excess(&self, trial: &Trial<'_>) -> Option<f64> {
        let judged = trial
            .rows
            .iter()
            .filter(|compared| self.judges(compared.row));
        judged
            .map(Compared::delivered)
            .reduce(f64::max)
            .filter(|best| best * (1.0 - self.tolerance.0) > 1.0)
    }

    pub(crate) fn passes(&self, compared: &Compared<'_>) -> bool {
        compared.row.wrong == 0.0 && !self.is_too_slow(compared)
    }
}

pub(crate) struct Acceptance<'a> {
    pub(crate) criteria: Criteria,
    pub(crate) trials: Vec<Trial<'a>>,
    /// Wrong values and runs that died, each with its place.
    pub(crate) faults: Vec<String>,
    pub(crate) unreadable_rows: usize,
    /// Only if a row is too slow.
    pub(crate) diagnosis: Option<Diagnosis>,
    pub(crate) warnings: Vec<String>,
}

impl<'a> Acceptance<'a> {
    pub(crate) fn judged(&self) -> impl Iterator<Item = &Compared<'a>> {
        self.trials
            .iter()
            .flat_map(|trial| &trial.rows)
            .filter(|compared| self.criteria.judges(compared.row))
    }

    /// The size from which every row is fast enough, if some are not and every table gets that far.
    pub(crate) fn passes_from(&self) -> Option<Bytes> {
        let size = |compared: &Compared<'_>| compared.row.size;
        let last_slow = self
            .judged()
            .filter(|compared| self.criteria.is_too_slow(compared))
            .map(size)
            .max()?;
        let is_past = |trial: &Trial<'_>| {
            let largest = trial.rows.iter().max_by_key(|compared| compared.row.size);
            largest.is_none_or(|compared| !self.criteria.is_too_slow(compared))
        };
        self.judged()
            .map(size)
            .filter(|&size| size > last_slow)
            .min()
            .filter(|_| self.trials.iter().all(is_past))
    }

    /// Whether a table is so much faster than its simulation that the scenario cannot be this cluster's design.
    pub(crate) fn is_understated(&self) -> bool {
        self.trials
            .iter()
            .any(|trial| self.criteria.excess(trial).is_some())
    }

    pub(crate) fn passed(&self) -> bool {
        self.faults.is_empty() && self.judged().all(|compared| self.criteria.passes(compared))
    }
}

pub(crate) fn accept<'a>(
    scenario: &Scenario,
    logs: &'a [Log],
    criteria: Criteria,
    progress: Progress<'_>,
) -> Result<Acceptance<'a>> {
    let (stages, mut warnings) = (Parts::new(progress, 2), Vec::new());
    let trials = trial::run_all(scenario, logs, Ranks::Same, &mut warnings, &|share| {
        stages.report(0, share)
    })?;
    let unreadable_rows = logs.iter().map(|log| log.unreadable.len()).sum();
    let mut result = Acceptance {
        criteria,
        trials,
        unreadable_rows,
        faults: trial::faults(logs),
        diagnosis: None,
        warnings,
    };
    if result.faults.is_empty() && result.judged().next().is_none() {
        let (size, advice) = (
            criteria.min_size,
            "run the test with a larger -e, or lower --min-size",
        );
        return Err(
            Error::input(format!("no row of {size} or more can be judged; {advice}"))
                .at(&logs[0].name),
        );
    }
    for trial in &result.trials {
        result.warnings.extend(other_gpu(trial));
        if !trial
            .rows
            .iter()
            .any(|compared| criteria.judges(compared.row))
        {
            result.warnings.push(format!(
                "{}: no row reaches {}, so none is judged",
                trial.place, criteria.min_size
            ));
        } else if let Some(best) = criteria.excess(trial) {
            result.warnings.push(format!(
                "{}: the cluster reaches {} of the simulated bandwidth, so the scenario understates it and could hide \
                 a fault; check its rates and algorithm",
                trial.place,
                Share(best)
            ));
        }
    }
    if result
        .judged()
        .any(|compared| criteria.is_too_slow(compared))
    {
        result.diagnosis = Some(diagnosis::diagnose(&result.trials, criteria, &|share| {
            stages.report(1, share)
        })?);
    }
    Ok(result)
}

/// A scenario does not name its GPU, but the FLOP/s tell the presets apart.
fn other_gpu(trial: &Trial<'_>) -> Option<String> {
    let name = trial.table.gpu.as_deref()?;
    let letters = name.to_lowercase().replace(' ', "");
    let preset = GPUS
        .iter()
        .map(|gpu| gpu.preset)
        .filter(|preset| letters.contains(preset))
        .max_by_key(|p| p.len())?;
    let own = Draft::from_text(preset, &format!("include = '{preset}'"))
        .and_then(|draft| draft.resolve())
        .ok()?;
    (own.scenario.node.gpu_flops? != trial.scenario.node.gpu_flops?).then(|| {
        format!(
            "the log is of {name}, and the scenario of another GPU; include the `{preset}` preset"
        )
    })
}
