//! What the web page says of a run in its headline and its bars.

use crate::report::training::Figures;
use crate::report::words::run_headline;
use crate::study::compare::pace_name;
use crate::study::repeats::Summary;
use serde_json::{Value, json};

pub(crate) fn json(summary: &Summary<'_>) -> Value {
    let scenario = summary.fabric.scenario;
    let first = &scenario.workloads[0];
    let estimated = Figures::estimated(scenario, &summary.estimates, 0);
    // Two times have a ratio only if they are of the same kind of work.
    let timed = match (&estimated, first.collective()) {
        (Some(_), _) => "training step".to_owned(),
        _ if scenario.workloads[1..]
            .iter()
            .any(|other| !other.background) =>
        {
            "run of several jobs".to_owned()
        }
        (None, Some(collective)) => collective.op.to_string(),
        (None, None) => format!("run of {}", first.kind()),
    };
    let mut trainings = summary.estimates.iter().flat_map(|one| &one.training);
    let draws = summary.repeats.iter().flatten().count();
    json!({
        "job": run_headline(scenario),
        "timed": timed,
        "time_name": pace_name(scenario),
        "time_s": summary.pace.mean_s,
        "ci95_s": summary.pace.ci95_s,
        "draws": scenario.is_random().then_some(draws),
        "fits_in_memory": trainings.all(|training| training.fits_in_memory(scenario)),
        "formula_s": estimated.as_ref().map_or(summary.analytic_time_s(), |step| step.step_s),
        "parts": Figures::simulated(summary, 0).map(|step| step.parts()),
        "formula_parts": estimated.map(|step| step.parts()),
    })
}
