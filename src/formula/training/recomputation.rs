//! Finds recomputation that costs time and saves no memory.

use crate::scenario::{Module, Recompute, Scenario, Training};
use crate::transformer::{Grid, Outline};

/// A saving below this share of the memory is none.
const LEAST_SAVING: f64 = 1e-6;

/// The setting, as a scenario writes it, if there is one.
pub(super) fn wasted(scenario: &Scenario, training: &Training, grid: &Grid) -> Option<String> {
    let model = training.transformer()?;
    if training.recompute == Recompute::None {
        return None;
    }
    let costs = |training: &Training| {
        let outline = Outline::new(scenario, training, model, grid);
        [outline.compute_s(), outline.memory().total()]
    };
    let [time_s, bytes] = costs(training);
    let is_no_worse = |without: Training| {
        let [other_s, other_bytes] = costs(&without);
        other_s < time_s && other_bytes <= bytes * (1.0 + LEAST_SAVING)
    };
    let without_any = Training {
        recompute: Recompute::None,
        ..training.clone()
    };
    if is_no_worse(without_any) {
        return Some(format!("recompute = \"{}\"", training.recompute));
    }
    let is_wasted = |module: &&Module| {
        let mut without = training.clone();
        without.recompute_modules.retain(|other| other != *module);
        is_no_worse(without)
    };
    let module = training.recompute_modules.iter().find(is_wasted)?;
    Some(format!("\"{module}\" in recompute_modules"))
}
