//! One collective over a range of sizes.

use super::accept::nodes_of;
use super::level::{Fidelity, at_level, common_level};
use super::repeats::{Bandwidths, simulate};
use super::{Parts, Progress, unless_cancelled};
use crate::collective::Choice;
use crate::error::{Error, Result};
use crate::scenario::{Indices, Launch, Scenario, Work};
use crate::simulation::Recording;
use crate::units::Bytes;
use rayon::prelude::*;

/// The result at one size.
#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub(crate) size: Bytes,
    pub(crate) time_s: f64,
    pub(crate) analytic_time_s: f64,
    pub(crate) bandwidths: Bandwidths,
    pub(crate) choice: Option<Choice>,
    pub(crate) fidelity: Fidelity,
    pub(crate) warnings: Vec<String>,
}

/// Runs the first workload at each size.
pub(crate) fn bench(
    scenario: &Scenario,
    sizes: &[Bytes],
    progress: Progress<'_>,
) -> Result<Vec<Row>> {
    if scenario.workloads[0].collective().is_none() {
        return Err(Error::setting(
            "workload.0.kind",
            "a range of sizes needs a collective; use `run` for this workload",
        ));
    }
    let scenarios = sizes.par_iter().map(|&size| at_size(scenario, size));
    let level = common_level(scenarios, progress)?;
    let parts = Parts::new(progress, sizes.len());
    let row = |(index, &size): (usize, &Bytes)| {
        let scenario = at_level(at_size(scenario, size), level);
        let report = |share| parts.report(index, share);
        let summary = simulate(&scenario, Recording::default(), &report)?;
        Ok(Row {
            size,
            time_s: summary.job_times_s[0],
            analytic_time_s: summary.estimates[0].time_s(),
            bandwidths: summary.bandwidths(),
            choice: summary.first.jobs[0].choice,
            fidelity: Fidelity::of(&summary),
            warnings: summary.warnings,
        })
    };
    // The largest sizes take longest, so they start first.
    let rows: Vec<Result<Row>> = sizes
        .par_iter()
        .enumerate()
        .rev()
        .with_max_len(1)
        .map(row)
        .map(unless_cancelled)
        .collect::<Result<_>>()?;
    rows.into_iter().rev().collect()
}

/// Launches the first workload as nccl-tests does with `-g`: a process for each GPU, or else one
/// thread for that many GPUs of each node.
pub(crate) fn launch_with(scenario: &mut Scenario, gpus_per_thread: u32) -> Result<()> {
    let per_node = scenario.node.gpus;
    if gpus_per_thread > per_node {
        return Err(Error::input(format!(
            "-g {gpus_per_thread} is more than the {per_node} GPUs of a node; lower it, or set \
             node.gpus"
        )));
    }
    if gpus_per_thread == 1 {
        scenario.library.launch = Launch::Process;
        return Ok(());
    }
    scenario.library.launch = Launch::Thread;
    if gpus_per_thread < per_node {
        let first_gpus = nodes_of(scenario).into_iter().map(|node| node * per_node);
        let ranks = first_gpus.flat_map(|first| first..first + gpus_per_thread);
        let workload = &mut scenario.workloads[0];
        workload.ranks = Some(Indices(ranks.collect()));
        workload.nodes = None;
        workload.gpus = None;
    }
    Ok(())
}

/// The scenario with another size for its first workload, which is a collective.
pub(super) fn at_size(scenario: &Scenario, size: Bytes) -> Scenario {
    let mut scenario = scenario.clone();
    if let Work::Collective(collective) = &mut scenario.workloads[0].work {
        collective.size = size;
    }
    scenario
}
