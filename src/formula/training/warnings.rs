//! What the user of a training result should know.

use super::TrainingEstimate;
use crate::formula::Estimate;
use crate::scenario::{Scenario, Training};
use crate::transformer::Timing;
use crate::units::{Bytes, Share};

/// Of the compute time; a common rule of thumb.
const MOST_COMMUNICATION: f64 = 0.3;

/// Of all workloads. `simulated` is by workload, or empty.
pub(crate) fn training_warnings(
    scenario: &Scenario,
    estimates: &[Estimate],
    simulated: &[Option<Timing>],
) -> Vec<String> {
    let mut warnings = Vec::new();
    for (index, (workload, estimate)) in scenario.workloads.iter().zip(estimates).enumerate() {
        let (Some(training), Some(estimate)) = (workload.training(), &estimate.training) else {
            continue;
        };
        let timing = simulated
            .get(index)
            .copied()
            .flatten()
            .unwrap_or(estimate.timing);
        let name = workload
            .name
            .clone()
            .unwrap_or_else(|| format!("workload {index}"));
        let named = |warning| {
            if estimates.len() > 1 {
                format!("{name}: {warning}")
            } else {
                warning
            }
        };
        warnings.extend(
            of_workload(scenario, training, estimate, timing)
                .into_iter()
                .map(named),
        );
    }
    warnings
}

fn of_workload(
    scenario: &Scenario,
    workload: &Training,
    estimate: &TrainingEstimate,
    timing: Timing,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let communication =
        (timing.step_s - timing.compute_s - estimate.bubble_s(timing)) / timing.compute_s;
    if communication > MOST_COMMUNICATION {
        let causes = if scenario.stragglers.is_empty() {
            "communication"
        } else {
            "communication, with stragglers,"
        };
        let overlap = if workload.overlap {
            ""
        } else {
            "overlap = true, "
        };
        warnings.push(format!(
            "exposed {causes} takes {} of the compute time, which is over 30%; try {overlap}more passes per step or \
             a faster network (`fabricsim plan` sizes one)",
            Share(communication)
        ));
    }
    if let Some(room) = scenario
        .node
        .gpu_memory
        .filter(|room| estimate.memory.total() > room.0 as f64)
    {
        let splits = if workload.model.is_some() {
            "tp, pp or zero, or set recompute"
        } else {
            "zero"
        };
        warnings.push(format!(
            "the model does not fit in memory: a GPU needs {} and has {}; raise {splits}",
            Bytes::readable(estimate.memory.total()),
            Bytes::readable(room.0 as f64)
        ));
    }
    let lossy = [
        ("gradient_bits", workload.gradient_bits < 16),
        ("compression", workload.compression.0 > 1.0),
        ("sync_every", workload.sync_every > 1),
        ("staleness", workload.staleness > 0),
    ];
    let keys: Vec<&str> = lossy
        .into_iter()
        .filter(|(_, is_used)| *is_used)
        .map(|(key, _)| key)
        .collect();
    if !keys.is_empty() {
        warnings.push(format!(
            "the effect of {} on convergence is not modelled",
            keys.join(" and ")
        ));
    }
    warnings
}
