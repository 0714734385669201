//! Finds an algorithm that is clearly faster than the one that NCCL's tuner picks.
//!
//! The closed forms single out a rival, and a simulation with `NCCL_ALGO` set confirms it.

use super::level::at_level_of;
use super::repeats::{Summary, simulate};
use super::{Progress, unless_cancelled};
use crate::collective::{Call, Layout, choose, place, tuner_algorithms};
use crate::error::Result;
use crate::event::Key;
use crate::formula::overheads;
use crate::scenario::{Algorithm, Collective, EnvValue, Op, algorithm_word};
use crate::simulation::Recording;
use serde::Serialize;

/// A rival is clearly faster if the tuner's pick takes this many times as long.
const CLEARLY: f64 = 1.15;
/// The rival is simulated on no more repeats than this.
const MOST_REPEATS: u32 = 10;
const VARIABLE: &str = "NCCL_ALGO";

/// A value of `NCCL_ALGO` that speeds up the first workload.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct FasterAlgorithm {
    pub(crate) algorithm: Algorithm,
    pub(crate) variable: &'static str,
    pub(crate) value: String,
    /// The first workload's mean time under that value.
    pub(crate) time_s: f64,
}

/// There is none unless the first workload leaves the choice to NCCL. An error is a cancellation.
pub(crate) fn faster_algorithm(
    summary: &Summary<'_>,
    progress: Progress<'_>,
) -> Result<Option<FasterAlgorithm>> {
    let scenario = summary.fabric.scenario;
    let is_tuned = summary.first.jobs[0]
        .choice
        .is_some_and(|choice| choice.protocol.is_some())
        && !scenario.library.env.contains_key(VARIABLE);
    // Timeouts strike either algorithm by chance, and outweigh the difference between the two.
    let has_timeouts = summary.counters.timeouts + summary.first.traffic.expected.timeouts > 0.0;
    let collective = scenario.workloads[0].collective();
    let Some(collective) = collective.filter(|_| is_tuned && !has_timeouts) else {
        return Ok(None);
    };
    let Ok(Some(algorithm)) = rival(summary, collective) else {
        return Ok(None);
    };
    let value = value_for(summary, collective.op, algorithm);
    let mut other = at_level_of(scenario.clone(), &summary.fabric);
    other.repeats = MOST_REPEATS.min(summary.repeats.len() as u32);
    other.within = None;
    other.reliability = None;
    let is_applied = other.apply_variable(VARIABLE, &EnvValue::Text(value.clone()));
    let outcome = unless_cancelled(simulate(&other, Recording::default(), &|_| progress(0.0)))?;
    let (Ok(_), Ok(outcome)) = (is_applied, outcome) else {
        return Ok(None);
    };
    let time_s = outcome.job_times_s[0];
    let faster = FasterAlgorithm {
        algorithm,
        variable: VARIABLE,
        value,
        time_s,
    };
    Ok((summary.job_times_s[0] > CLEARLY * time_s).then_some(faster))
}

/// The algorithm with the shortest closed form, if that is clearly below the tuner's.
fn rival(summary: &Summary<'_>, collective: &Collective) -> Result<Option<Algorithm>> {
    let fabric = &summary.fabric;
    let scenario = fabric.scenario;
    let call = Call::of(collective);
    if call.algorithm != Algorithm::Auto {
        return Ok(None);
    }
    let gpus = place(scenario, Key::of_repeat(scenario.seed, 0))?.swap_remove(0);
    let layout = Layout::new(scenario, &fabric.topology, gpus)?;
    let picked = choose(fabric, &layout, call)?.algorithm;
    let time_s = |algorithm| {
        let call = Call { algorithm, ..call };
        overheads::time_s(fabric, &layout, call, overheads::Capacity::whole(&layout))
    };
    let mut best = None;
    let mut limit_s = time_s(picked)? / CLEARLY;
    for algorithm in tuner_algorithms(fabric, &layout, call) {
        let rival_s = time_s(algorithm)?;
        if rival_s < limit_s {
            limit_s = rival_s;
            best = Some(algorithm);
        }
    }
    Ok(best)
}

/// The value that allows only this algorithm for the op, and leaves other ops alone.
fn value_for(summary: &Summary<'_>, op: Op, algorithm: Algorithm) -> String {
    let word = algorithm_word(algorithm);
    if summary
        .fabric
        .scenario
        .library
        .release()
        .names_collectives()
    {
        format!("{}:{word}", op.nccl_name())
    } else {
        word.to_owned()
    }
}
