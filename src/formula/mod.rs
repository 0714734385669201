//! The closed forms. They take the nodes' data-sheet rates and the paths' latency, on a fabric that never blocks, and
//! never call the simulator.

mod collective;
mod flows;
pub(crate) mod oracles;
mod trace;
mod training;

pub(crate) use collective::collective;
pub(crate) use training::{TrainingEstimate, Transfer, training_warnings};

use crate::collective::{Call, Layout, place};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::scenario::Work;
use crate::topology::{DeviceId, Ends};
use crate::units::Duration;

/// A time by formula.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Estimate {
    /// The two terms of the time, in seconds. Training and traces have it all in the first.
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

    /// Of a workload that trains.
    pub(crate) fn step_s(&self) -> Option<f64> {
        self.training
            .as_ref()
            .map(|training| training.timing.step_s)
    }
}

/// For each workload as if it ran alone, on the placement of the first repeat.
pub(crate) fn estimate(fabric: &Fabric<'_>) -> Result<Vec<Estimate>> {
    let (scenario, key) = (fabric.scenario, Key::of_repeat(fabric.scenario.seed, 0));
    let mut estimates = Vec::new();
    for ((job, workload), ranks) in (0u32..).zip(&scenario.workloads).zip(place(scenario, key)?) {
        let estimate = match &workload.work {
            Work::Collective(settings) => collective(
                fabric,
                &Layout::new(scenario, &fabric.topology, ranks)?,
                Call::of(settings),
            ),
            Work::Flows(settings) => flows::flows(fabric, settings, &ranks, key.with(job)),
            Work::Training(settings) => training::training(fabric, settings, &ranks),
            Work::Trace(settings) => trace::trace(fabric, settings, &ranks),
        };
        estimates.push(estimate.map_err(|error| error.under(&format!("workload.{job}")))?);
    }
    Ok(estimates)
}

/// The latency from GPU to GPU as built, in seconds.
fn latency(fabric: &Fabric<'_>, router: &mut Router<'_>, ends: Ends) -> Result<f64> {
    let topology = &fabric.topology;
    let inside = |from: DeviceId, to: DeviceId| -> Option<Duration> {
        Some(
            topology
                .inner_path(from, to)?
                .map(|link| topology.graph[link].latency)
                .sum(),
        )
    };
    let latency = match ends.nics {
        None => inside(ends.from, ends.to),
        Some((from, to)) => [
            inside(ends.from, from),
            router.nominal_latency(from, to),
            inside(to, ends.to),
        ]
        .into_iter()
        .sum(),
    };
    latency
        .map(Duration::seconds)
        .ok_or_else(|| topology.no_route(ends))
}

/// When the last foreground workload ends, given each one's estimate.
pub(crate) fn end_s(scenario: &crate::scenario::Scenario, estimates: &[Estimate]) -> f64 {
    let ends = scenario
        .workloads
        .iter()
        .zip(estimates)
        .filter(|(workload, _)| !workload.background)
        .map(|(workload, e)| workload.start.seconds() + e.time_s());
    ends.fold(0.0, f64::max)
}
