//! What the user of a training result should know.

use super::TrainingEstimate;
use crate::formula::Estimate;
use crate::scenario::{Scenario, Training};
use crate::transformer::Timing;
use crate::units::{Bytes, Share};

/// By a common rule of thumb, exposed communication should stay below this share of the compute
/// time.
const MAX_COMMUNICATION: f64 = 0.3;

/// The warnings of all workloads that train. `simulated` has an entry for each workload, or is
/// empty if nothing was simulated.
pub(crate) fn training_warnings(
    scenario: &Scenario,
    estimates: &[Estimate],
    simulated: &[Option<Timing>],
) -> Vec<String> {
    let mut warnings = Vec::new();
    for (index, (workload, estimate)) in scenario.workloads.iter().zip(estimates).enumerate() {
        let Some(training) = workload.training() else {
            continue;
        };
        let Some(estimate) = &estimate.training else {
            continue;
        };
        let timing = match simulated.get(index) {
            Some(Some(timing)) => *timing,
            _ => estimate.timing,
        };
        let prefix = match &workload.name {
            _ if estimates.len() == 1 => String::new(),
            Some(name) => format!("{name}: "),
            None => format!("workload {index}: "),
        };
        let found = [
            straddling_warning(estimate),
            communication_warning(estimate, timing),
            memory_warning(scenario, training, estimate),
            recomputation_warning(estimate),
            convergence_warning(training),
        ];
        for warning in found.into_iter().flatten() {
            warnings.push(format!("{prefix}{warning}"));
        }
    }
    warnings
}

fn straddling_warning(estimate: &TrainingEstimate) -> Option<String> {
    Some(format!(
        "some {} groups straddle two scale-up domains, and so communicate over the fabric; \
         placement = \"aligned\" keeps each group in one domain, if `gpus` leaves enough GPUs \
         unused",
        estimate.straddling?
    ))
}

fn communication_warning(estimate: &TrainingEstimate, timing: Timing) -> Option<String> {
    let exposed_s = timing.step_s - timing.compute_s - estimate.bubble_s(timing);
    let share = exposed_s / timing.compute_s;
    if share.is_nan() || share <= MAX_COMMUNICATION {
        return None;
    }
    Some(format!(
        "exposed communication takes {} of the step; `fabricsim explain` shows what the step waits for",
        Share(exposed_s / timing.step_s)
    ))
}

fn memory_warning(
    scenario: &Scenario,
    training: &Training,
    estimate: &TrainingEstimate,
) -> Option<String> {
    let available = scenario.node.gpu_memory?.0 as f64;
    let needed = estimate.memory.total();
    if estimate.fits_in_memory(scenario) {
        return None;
    }
    let remedies = if training.model.is_some() {
        "`tp`, `pp` or the ZeRO stage `zero`, or set `recompute`; `fabricsim layout` finds a layout that fits"
    } else {
        "the ZeRO stage, workload.zero"
    };
    Some(format!(
        "the model does not fit in memory: a GPU needs {} and has {}; raise {remedies}",
        Bytes::readable(needed),
        Bytes::readable(available)
    ))
}

fn recomputation_warning(estimate: &TrainingEstimate) -> Option<String> {
    let setting = estimate.wasted_recomputation.as_ref()?;
    Some(format!(
        "{setting} costs time and saves no memory here; remove it, or list other recompute_modules"
    ))
}

/// Some settings save time by changing what the model learns.
fn convergence_warning(training: &Training) -> Option<String> {
    let lossy = [
        ("gradient_bits", training.gradient_bits < 16),
        ("compression", training.compression.0 > 1.0),
        ("sync_every", training.sync_every > 1),
        ("staleness", training.staleness > 0),
    ];
    let keys: Vec<&str> = lossy
        .into_iter()
        .filter(|(_, is_used)| *is_used)
        .map(|(key, _)| key)
        .collect();
    if keys.is_empty() {
        return None;
    }
    Some(format!(
        "the effect of {} on convergence is not modelled",
        keys.join(" and ")
    ))
}
