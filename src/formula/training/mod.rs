//! A training step, with each collective at its closed form and one GPU standing for each stage.

mod bound;
mod groups;
mod recomputation;
mod schedule;
mod sharing;
mod tiers;
mod transfers;
mod warnings;

pub(crate) use bound::StepBound;
pub(crate) use transfers::Transfer;
pub(crate) use warnings::training_warnings;

use super::Estimate;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Parallelism, Scenario, Training};
use crate::topology::LinkKind;
use crate::transformer::{Memory, PerKind, Program, Timing};
use groups::StageGroups;
use schedule::StageTimes;

/// What is known of a training workload without simulating it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct TrainingEstimate {
    pub(crate) timing: Timing,
    /// How much longer a step takes on the other software stack, if that differs.
    pub(crate) other_stack_extra_s: Option<f64>,
    /// The time that a stage idles when messages between stages cost nothing, over the time that it
    /// spends in passes.
    bubble_ratio: f64,
    /// The time of the transfers in a step, hidden or not, in the stage that has most of each kind.
    pub(crate) communication_s: PerKind<f64>,
    pub(crate) sent_bytes: PerKind<f64>,
    /// The share of each kind's bytes that crosses each kind of link.
    pub(crate) tier_shares: PerKind<Vec<(LinkKind, f64)>>,
    /// A kind whose groups cross from one scale-up domain to another, though they need not.
    straddling: Option<Parallelism>,
    /// A setting of recomputation that costs time and saves no memory.
    wasted_recomputation: Option<String>,
    /// The memory of the stage that needs most.
    pub(crate) memory: Memory,
    pub(crate) parameters: f64,
    pub(crate) tokens_per_step: Option<f64>,
    pub(crate) flops_per_token: f64,
    /// For each kind of parallelism and collective, the size that carries most of its bytes.
    pub(crate) transfers: Vec<Transfer>,
}

impl TrainingEstimate {
    pub(crate) fn fits_in_memory(&self, scenario: &Scenario) -> bool {
        let memory = scenario.node.gpu_memory;
        memory.is_none_or(|memory| self.memory.total() <= memory.0 as f64)
    }

    /// The part of the pipeline's exposed time that its schedule causes, and not its messages.
    pub(crate) fn bubble_s(&self, timing: Timing) -> f64 {
        (self.bubble_ratio * timing.in_passes_s()).min(timing.exposed_s[Parallelism::Pp])
    }
}

/// `gpus` are the cluster's, in the job's order.
pub(super) fn training(fabric: &Fabric<'_>, training: &Training, gpus: &[u32]) -> Result<Estimate> {
    let program = Program::new(fabric.scenario, training, gpus.len() as u32)?;
    let groups = StageGroups::new(&program, gpus);
    let (times, transfers) = transfers::time_all(fabric, &program, &groups)?;
    let run = schedule::follow(&program, training, &times);
    let communication_s = program.stages.iter().zip(&times).map(|(stage, times)| {
        let [onward_s, back_s] = times.messages_s;
        program.per_step(
            stage,
            |index| times.exchanges_s[index],
            onward_s.max(back_s),
        )
    });
    let memories = program.stages.iter().map(|stage| stage.memory);
    let domains: Vec<u32> = gpus
        .iter()
        .map(|&gpu| fabric.topology.domain_of(gpu))
        .collect();
    let estimate = TrainingEstimate {
        timing: run.mean_step,
        other_stack_extra_s: other_stack_step_s(fabric, training, gpus)
            .map(|step_s| step_s - run.mean_step.step_s),
        bubble_ratio: bubble_ratio(&program, training, &times),
        communication_s: PerKind::most(communication_s),
        sent_bytes: program.sent_bytes(),
        tier_shares: tiers::shares(fabric, &program, &groups)?,
        straddling: program
            .grid
            .straddling(&domains, fabric.scenario.domain_gpus()),
        wasted_recomputation: recomputation::wasted(fabric.scenario, training, &program.grid),
        memory: Memory::fullest(memories),
        parameters: program.parameters,
        tokens_per_step: program.tokens_per_step,
        flops_per_token: program.flops_per_token,
        transfers,
    };
    Ok(Estimate {
        bandwidth_s: run.total_s,
        formula:
            "the step's forward and backward passes, with each transfer timed by its closed-form \
             formula"
                .to_owned(),
        training: Some(Box::new(estimate)),
        ..Estimate::default()
    })
}

/// A step that passes a limit only on the other stack has no such figure.
fn other_stack_step_s(fabric: &Fabric<'_>, training: &Training, gpus: &[u32]) -> Option<f64> {
    if training.compute_time.is_some() || !fabric.scenario.tuning.compute.has_two_stacks() {
        return None;
    }
    let training = Training {
        stack: training.stack.other(),
        ..training.clone()
    };
    step_s(fabric, &training, gpus).ok()
}

/// The mean step alone. `gpus` are the cluster's, in the job's order.
pub(crate) fn step_s(fabric: &Fabric<'_>, training: &Training, gpus: &[u32]) -> Result<f64> {
    let program = Program::new(fabric.scenario, training, gpus.len() as u32)?;
    let groups = StageGroups::new(&program, gpus);
    let (times, _) = transfers::time_all(fabric, &program, &groups)?;
    let run = schedule::follow(&program, training, &times);
    Ok(run.mean_step.step_s)
}

/// Follows the step again with only the collectives inside layers taking any time. What a stage
/// then waits for the pipeline is its bubble.
fn bubble_ratio(program: &Program, training: &Training, times: &[StageTimes]) -> f64 {
    let mut times = times.to_vec();
    for stage in &mut times {
        stage.messages_s = [0.0; 2];
        for (exchange, time_s) in program.exchanges.iter().zip(&mut stage.exchanges_s) {
            if exchange.team.kind() == Parallelism::Dp {
                *time_s = 0.0;
            }
        }
    }
    let step = schedule::follow(program, training, &times).mean_step;
    step.exposed_s[Parallelism::Pp] / step.in_passes_s().max(f64::MIN_POSITIVE)
}
