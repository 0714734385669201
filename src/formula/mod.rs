//! The closed forms. They take the nodes' data-sheet rates and the paths' latency, on a fabric that
//! never blocks, and never call the simulator.

mod collective;
mod flows;
mod hops;
pub(crate) mod oracles;
pub(crate) mod overheads;
mod sends;
mod trace;
mod training;

pub(crate) use collective::collective;
pub(crate) use training::{StepBound, TrainingEstimate, Transfer, step_s, training_warnings};

use crate::collective::{Call, Layout, place};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::scenario::{JobOrder, Scenario, Work};
use crate::topology::{DeviceId, Ends};
use crate::units::Duration;

/// A time by formula.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Estimate {
    /// The first of the two terms of the time. For training and traces it is the whole time.
    pub(crate) bandwidth_s: f64,
    pub(crate) latency_s: f64,
    /// The formula with its inputs, in words and symbols.
    pub(crate) formula: String,
    pub(crate) training: Option<Box<TrainingEstimate>>,
}

impl Estimate {
    pub(crate) fn time_s(&self) -> f64 {
        self.bandwidth_s + self.latency_s
    }

    /// The time of a step, if the workload trains.
    pub(crate) fn step_s(&self) -> Option<f64> {
        self.training
            .as_ref()
            .map(|training| training.timing.step_s)
    }
}

/// Estimates each workload as if it ran alone, on the placement of the first repeat.
pub(crate) fn estimate(fabric: &Fabric<'_>) -> Result<Vec<Estimate>> {
    let scenario = fabric.scenario;
    let key = Key::of_repeat(scenario.seed, 0);
    let placements = place(scenario, key)?;
    let mut estimates = Vec::new();
    for ((job, workload), gpus) in (0u32..).zip(&scenario.workloads).zip(placements) {
        let estimate = match &workload.work {
            Work::Collective(collective) => {
                let layout = Layout::new(scenario, &fabric.topology, gpus)?.running(workload);
                collective::collective(fabric, &layout, Call::of(collective))
            }
            Work::Flows(flows) => flows::flows(fabric, flows, &gpus, key.with(job)),
            Work::Training(training) => training::training(fabric, training, &gpus),
            Work::Trace(replay) => trace::trace(fabric, replay, &gpus),
        };
        estimates.push(estimate.map_err(|error| error.under(&format!("workload.{job}")))?);
    }
    Ok(estimates)
}

/// The latency from GPU to GPU as built, in seconds.
fn latency(fabric: &Fabric<'_>, router: &mut Router<'_>, ends: Ends) -> Result<f64> {
    let topology = &fabric.topology;
    let no_route = || topology.no_route(ends);
    let inside = |from: DeviceId, to: DeviceId| -> Result<Duration> {
        let links = topology.inner_path(from, to).ok_or_else(no_route)?;
        Ok(links.map(|link| topology.graph[link].latency).sum())
    };
    let Some((exit, entry)) = ends.nics else {
        return Ok(inside(ends.from, ends.to)?.seconds());
    };
    let to_fabric = inside(ends.from, exit)?;
    let in_fabric = router.nominal_latency(exit, entry).ok_or_else(no_route)?;
    let from_fabric = inside(entry, ends.to)?;
    Ok((to_fabric + in_fabric + from_fabric + fabric.nic_latency(true)).seconds())
}

/// When each workload starts, given each one's estimate.
pub(crate) fn starts_s(scenario: &Scenario, estimates: &[Estimate]) -> Vec<f64> {
    JobOrder::of(&scenario.workloads).starts_s(&scenario.workloads, |job| estimates[job].time_s())
}

/// When the last foreground workload ends, given each one's estimate.
pub(crate) fn end_s(scenario: &Scenario, estimates: &[Estimate]) -> f64 {
    let starts_s = starts_s(scenario, estimates);
    (0..estimates.len())
        .filter(|&job| !scenario.workloads[job].background)
        .map(|job| starts_s[job] + estimates[job].time_s())
        .fold(0.0, f64::max)
}
