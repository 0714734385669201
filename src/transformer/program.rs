//! A training step as a list of actions for each pipeline stage, which the simulator and the closed form both follow.

use super::chunks::{self, Chunk};
use super::compute::Gpu;
use super::layer::Layers;
use super::shape::Shape;
use super::sync::Buckets;
use super::writer::Writer;
use super::{Grid, Memory, PerKind, Team, pipeline};
use crate::error::{Error, Result};
use crate::scenario::{Algorithm, Op, Parallelism, Scenario, Training};
use crate::units::{Bytes, Duration};

/// Of all stages together, in one step.
const MOST_ACTIONS: f64 = 2e7;

/// A collective among each group of a team.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Exchange {
    pub(crate) team: Team,
    pub(crate) op: Op,
    /// As nccl-tests means it.
    pub(crate) size: u64,
}

impl Exchange {
    pub(super) fn new(team: Team, op: Op, bytes: f64) -> Self {
        Self {
            team,
            op,
            size: bytes.ceil() as u64,
        }
    }

    /// Routed tokens to and from the busiest GPU differ by sender, so nothing passes them on.
    pub(crate) fn algorithm(&self) -> Algorithm {
        if matches!(self.op, Op::Reduce | Op::Broadcast) {
            Algorithm::Direct
        } else {
            Algorithm::Auto
        }
    }

    /// By the mean member of a group of `members`, on a ring or directly.
    pub(crate) fn sent_bytes(&self, members: u32) -> f64 {
        let op = if self.algorithm() == Algorithm::Direct {
            Op::AllToAll
        } else {
            self.op
        };
        op.bus_factor(members) * self.size as f64
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Forward,
    Backward,
    Update,
}

/// Along the pipeline, whose last stage is followed by the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    Onward,
    Back,
}

impl Direction {
    pub(crate) const BOTH: [Self; 2] = [Self::Onward, Self::Back];

    pub(crate) fn opposite(self) -> Self {
        Self::BOTH[1 - self as usize]
    }

    pub(crate) fn next_stage(self, stage: u32, stages: u32) -> u32 {
        (stage + if self == Self::Onward { 1 } else { stages - 1 }) % stages
    }
}

/// `exchange` is an index into the program's list.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Compute {
        time: Duration,
        phase: Phase,
        in_experts: bool,
    },
    /// Computes for `beside` while the collective runs, and waits for both.
    Call {
        exchange: u32,
        beside: Duration,
        phase: Phase,
    },
    /// Queues a data-parallel collective. The queue runs them one at a time, beside compute.
    Start { exchange: u32 },
    /// Waits until all but the last `leaving` of the queued collectives are done.
    Await { leaving: u32 },
    /// Sends activations or their gradients to the neighbouring stage, and perhaps waits until they have arrived.
    Send { direction: Direction, waits: bool },
    /// Waits for the next message that travels in this direction.
    Receive(Direction),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Stage {
    /// A step that synchronizes the replicas, and one that does not; the latter is empty if every step does.
    pub(super) synced: Vec<Action>,
    pub(super) local: Vec<Action>,
    pub(crate) memory: Memory,
    /// How often each exchange is made, and a message sent each way, over all steps.
    pub(crate) calls: Vec<u64>,
    pub(crate) sends: [u64; 2],
    /// Of one step, at the mean load of the experts.
    pub(crate) compute_s: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Program {
    pub(crate) grid: Grid,
    pub(crate) stages: Vec<Stage>,
    pub(crate) exchanges: Vec<Exchange>,
    /// Of one message between stages.
    pub(crate) message_bytes: u64,
    /// All steps, and those of them that come before the measured ones.
    pub(crate) steps: u32,
    pub(crate) warm_up_steps: u32,
    sync_every: u32,
    pub(crate) parameters: f64,
    /// Unknown if only a compute time is given.
    pub(crate) tokens_per_step: Option<f64>,
    pub(crate) flops_per_token: f64,
}

impl Program {
    /// Of a checked training workload on `gpus` GPUs. An error names a key of its table.
    pub(crate) fn new(scenario: &Scenario, workload: &Training, gpus: u32) -> Result<Self> {
        let gpu = Gpu::of(scenario);
        let mut program = Self {
            grid: Grid::new(workload, gpus),
            stages: Vec::new(),
            exchanges: Vec::new(),
            message_bytes: 0,
            steps: workload.warm_up_steps() + workload.measured_steps(scenario),
            warm_up_steps: workload.warm_up_steps(),
            sync_every: workload.sync_every,
            parameters: 0.0,
            tokens_per_step: None,
            flops_per_token: 0.0,
        };
        let mut chunks = program.cut_model(workload, gpu);
        let stages = workload.pp as usize;
        let pass_s = |chunks: &[Chunk]| {
            let of_stage = |stage| {
                chunks
                    .iter()
                    .skip(stage)
                    .step_by(stages)
                    .map(Chunk::seconds)
                    .sum()
            };
            (0..stages).map(of_stage).fold(0.0, f64::max)
        };
        if let Some(measured) = workload.compute_time {
            let factor = measured.seconds() / pass_s(&chunks);
            chunks.iter_mut().for_each(|chunk| chunk.scale(factor));
        }
        let micro_batches = workload.micro_batches(gpus);
        let bubble = f64::from(workload.pp - 1) * stages as f64 / chunks.len() as f64;
        let step_s = pass_s(&chunks) * (f64::from(micro_batches) + bubble);
        let buckets: Vec<Buckets> = chunks
            .iter()
            .map(|chunk| Buckets::new(workload, &program.grid, chunk, step_s))
            .collect();
        refuse_too_long(workload, &chunks, &buckets, micro_batches)?;
        if step_s * f64::from(program.steps) > Duration::LIMIT.seconds() {
            let message = "the compute passes the limit of 100 days of simulated time; use less work or faster GPUs";
            return Err(Error::setting("kind", message));
        }
        for stage in 0..workload.pp {
            let own: Vec<_> = chunks
                .iter()
                .zip(&buckets)
                .skip(stage as usize)
                .step_by(stages)
                .collect();
            let turns = || pipeline::turns(stage, workload.pp, own.len() as u32, micro_batches);
            let own_chunks: Vec<&Chunk> = own.iter().map(|(chunk, _)| *chunk).collect();
            let memory = Memory::of_stage(workload, &program.grid, &own_chunks, turns());
            let update_s = if workload.compute_time.is_some() {
                0.0
            } else {
                gpu.memory(memory.update_traffic())
            };
            let mut write = |syncs: bool| {
                Writer::new(workload, stage, micro_batches, &own, &mut program.exchanges).step(
                    turns(),
                    syncs,
                    update_s,
                )
            };
            let (synced, local) = (
                write(true),
                if workload.sync_every > 1 {
                    write(false)
                } else {
                    Vec::new()
                },
            );
            let compute_s = f64::from(micro_batches)
                * own_chunks.iter().map(|c| c.seconds()).sum::<f64>()
                + update_s;
            program.stages.push(Stage {
                synced,
                local,
                memory,
                compute_s,
                ..Stage::default()
            });
        }
        program.count_transfers();
        if program
            .exchanges
            .iter()
            .map(|exchange| exchange.size)
            .chain([program.message_bytes])
            .max()
            > Some(Bytes::LIMIT.0)
        {
            return Err(Error::setting(
                "kind",
                "one transfer passes the size limit of 1 PiB; use a smaller model or batch",
            ));
        }
        Ok(program)
    }

    /// Also notes the model's sizes.
    fn cut_model(&mut self, workload: &Training, gpu: Gpu) -> Vec<Chunk> {
        let Some(model) = workload.transformer() else {
            let tokens = workload.tokens_per_gpu.map(|tokens| tokens.0);
            self.parameters = workload.parameters.map_or(1.0, |parameters| parameters.0);
            self.tokens_per_step =
                tokens.map(|t| t * f64::from(workload.accumulation) * f64::from(self.grid.ranks));
            self.flops_per_token = 6.0 * self.parameters;
            return vec![chunks::plain(self.parameters, tokens.unwrap_or(1.0), gpu)];
        };
        let whole = Shape {
            model,
            sequence: workload.sequence.unwrap_or(1).into(),
            tp: 1.0,
        };
        let layers = Layers {
            workload,
            shape: Shape {
                tp: workload.tp.into(),
                ..whole
            },
            gpu,
        };
        (self.parameters, self.flops_per_token) = (whole.parameters(), whole.flops_per_token());
        self.tokens_per_step = workload
            .global_batch
            .map(|batch| f64::from(batch) * whole.sequence);
        self.message_bytes = (layers.own_tokens() * layers.token_bytes()).ceil() as u64;
        chunks::transformer(&layers)
    }

    fn count_transfers(&mut self) {
        let synced_steps = self.steps / self.sync_every;
        for stage in &mut self.stages {
            stage.calls = vec![0; self.exchanges.len()];
            for (actions, steps) in [
                (&stage.synced, synced_steps),
                (&stage.local, self.steps - synced_steps),
            ] {
                for action in actions {
                    match *action {
                        Action::Call { exchange, .. } | Action::Start { exchange } => {
                            stage.calls[exchange as usize] += u64::from(steps);
                        }
                        Action::Send { direction, .. } => {
                            stage.sends[direction as usize] += u64::from(steps)
                        }
                        _ => {}
                    }
                }
            }
        }
    }

    #[inline]
    pub(crate) fn actions(&self, stage: u32, step: u32) -> &[Action] {
        let stage = &self.stages[stage as usize];
        if self.sync_every == 1 || (step + 1).is_multiple_of(self.sync_every) {
            &stage.synced
        } else {
            &stage.local
        }
    }

    pub(crate) fn neighbour(&self, rank: u32, direction: Direction) -> u32 {
        self.grid.in_stage(
            rank,
            direction.next_stage(self.grid.stage(rank), self.stages.len() as u32),
        )
    }

    pub(crate) fn measured_steps(&self) -> u32 {
        self.steps - self.warm_up_steps
    }

    /// For one stage and a mean step, the sum over its exchanges, and over its messages, of a value for each.
    pub(crate) fn per_step(
        &self,
        stage: &Stage,
        exchange: impl Fn(usize) -> f64,
        message: f64,
    ) -> PerKind<f64> {
        let (mut sums, steps) = (PerKind::default(), f64::from(self.steps));
        sums[Parallelism::Pp] = stage.sends.iter().sum::<u64>() as f64 * message / steps;
        for (index, &calls) in stage
            .calls
            .iter()
            .enumerate()
            .filter(|(_, calls)| **calls > 0)
        {
            sums[self.exchanges[index].team.kind()] += calls as f64 * exchange(index) / steps;
        }
        sums
    }

    /// In a mean step, by a GPU of the stage that sends most of each kind.
    pub(crate) fn sent_bytes(&self) -> PerKind<f64> {
        let sent = |index: usize| {
            self.exchanges[index].sent_bytes(self.grid.size(self.exchanges[index].team))
        };
        PerKind::most(
            self.stages
                .iter()
                .map(|stage| self.per_step(stage, sent, self.message_bytes as f64)),
        )
    }
}

fn refuse_too_long(
    workload: &Training,
    chunks: &[Chunk],
    buckets: &[Buckets],
    micro_batches: u32,
) -> Result<()> {
    let pieces: usize = chunks
        .iter()
        .map(|chunk| chunk.forward.0.len() + chunk.backward.0.len() + 4)
        .sum();
    let in_passes = pieces as f64 * f64::from(micro_batches);
    let syncs = if workload.zero >= 2 { micro_batches } else { 1 };
    let in_buckets = buckets
        .iter()
        .map(|buckets| 8.0 * f64::from(buckets.count) * f64::from(syncs))
        .sum::<f64>();
    let (key, advice) = match workload.model {
        _ if in_passes + in_buckets <= MOST_ACTIONS => return Ok(()),
        _ if in_buckets > in_passes && workload.bucket.is_some() => {
            ("bucket", "use larger buckets")
        }
        Some(_) => ("global_batch", "use fewer micro-batches per step"),
        None => ("accumulation", "use fewer passes per step"),
    };
    Err(Error::setting(
        key,
        format!("a step passes the limit of 20 million operations; {advice}"),
    ))
}
