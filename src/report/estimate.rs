//! What `estimate` prints.

use super::training::{self, Figures};
use super::words::{Sheet, headline};
use crate::fabric::Fabric;
use crate::formula::{Estimate, end_s};
use crate::scenario::{Scenario, WorkloadKind};
use crate::study::repeats::Bandwidths;
use crate::units::{Duration, Rate, Ratio, significant};
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct EstimateReport {
    pub(crate) time_s: f64,
    algbw_bytes_per_s: f64,
    busbw_bytes_per_s: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    training: Option<Figures>,
}

impl EstimateReport {
    pub(crate) fn new(scenario: &Scenario, estimates: &[Estimate]) -> Self {
        let Bandwidths { algbw, busbw } = Bandwidths::of(scenario, estimates[0].time_s());
        let training = Figures::estimated(scenario, estimates, 0);
        Self {
            training,
            time_s: end_s(scenario, estimates),
            algbw_bytes_per_s: algbw,
            busbw_bytes_per_s: busbw,
        }
    }
}

/// A warning that the formula ignores the fabric's oversubscription or sites, if it has any. The
/// heading names them, so a reader would otherwise take them to be counted.
pub(crate) fn ignored_oversubscription(fabric: &Fabric<'_>) -> Option<String> {
    let settings = &fabric.scenario.fabric;
    let upper_tiers = fabric.topology.tier_count().saturating_sub(1);
    let ratio: f64 = (0..upper_tiers)
        .map(|tier| settings.oversubscription(tier))
        .product();
    let is_oversubscribed = settings.has_tiers() && settings.nodes > 1 && ratio > 1.0;
    if settings.sites > 1 {
        let warning = "the formula counts the latency between sites, but not their bandwidth or the window \
             limit over that distance; `fabricsim run` counts both";
        return Some(warning.to_owned());
    }
    if !is_oversubscribed {
        return None;
    }
    Some(format!(
        "the formula ignores the {} oversubscription; traffic that crosses it can take {} times \
         as long",
        Ratio(ratio),
        significant(ratio, 3)
    ))
}

pub(crate) fn text(scenario: &Scenario, estimates: &[Estimate]) -> String {
    let mut sheet = Sheet::default();
    for (index, estimate) in estimates.iter().enumerate() {
        sheet.plain(format!("{}\n", headline(scenario, index)));
        match Figures::estimated(scenario, estimates, index) {
            Some(figures) => {
                sheet.line("step", Duration::readable(figures.step_s));
                training::text::details(&mut sheet, scenario, index, &figures);
            }
            None => transfer(&mut sheet, scenario, index, estimate),
        }
        sheet.plain("");
    }
    sheet.plain(
        "The formula uses data-sheet rates, and ignores contention, impairments and software \
         time; `run` includes them.",
    );
    sheet.finish()
}

/// Writes the estimate of a workload that does not train.
fn transfer(sheet: &mut Sheet, scenario: &Scenario, index: usize, estimate: &Estimate) {
    let time = Duration::readable(estimate.time_s());
    let bandwidth = Duration::readable(estimate.bandwidth_s);
    let latency = Duration::readable(estimate.latency_s);
    if scenario.workloads[index].kind() == WorkloadKind::Trace {
        sheet.line("time", time);
    } else {
        sheet.line(
            "time",
            format!("{time} = {bandwidth} of bandwidth + {latency} of latency"),
        );
        if index == 0 {
            let bandwidths = Bandwidths::of(scenario, estimate.time_s());
            sheet.line("algbw", Rate(bandwidths.algbw).to_string());
            sheet.line("busbw", Rate(bandwidths.busbw).to_string());
        }
    }
    sheet.line("formula", &estimate.formula);
}
