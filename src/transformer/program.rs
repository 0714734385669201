//! A training step as a list of actions for each pipeline stage, which the simulator and the closed
//! form both follow.

use super::chunks::{self, ModelChunk};
use super::compute::Gpu;
use super::layer::Layers;
use super::memory::SHARDS_GRADIENTS;
use super::pipeline::Schedule;
use super::shape::{FLOPS_PER_WEIGHT, Shape};
use super::sync::Buckets;
use super::work::Work;
use super::writer::{StageChunk, StepKind, Writer};
use super::{Action, Direction, Exchange, Grid, Memory, PerKind};
use crate::error::{Error, Result};
use crate::scenario::{ContextExchange, Parallelism, Scenario, Training};
use crate::units::{Bytes, Duration};

/// The limit on the actions of all stages together, in one step.
const MAX_ACTIONS: f64 = 2e7;
/// A chunk receives and sends a message in each of its two passes.
const MESSAGE_ACTIONS_PER_CHUNK: usize = 4;
/// An allowance for starting and awaiting a bucket's collectives, and for the compute that it cuts.
const ACTIONS_PER_BUCKET: f64 = 8.0;

/// What every GPU of one pipeline stage does.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stage {
    /// The actions of a step that synchronizes the replicas.
    synced: Vec<Action>,
    /// The actions of a step that does not. There are none if every step does.
    local: Vec<Action>,
    pub(crate) memory: Memory,
    /// How often each of the program's exchanges is made, over all steps.
    pub(crate) calls: Vec<u64>,
    /// How many messages are sent in each `Direction`, over all steps.
    pub(crate) sends: [u64; 2],
    /// The compute time of one step, at the mean load of the experts.
    pub(crate) compute_s: f64,
}

impl Stage {
    /// Fills in `calls` and `sends`.
    fn count_transfers(&mut self, exchanges: usize, synced_steps: u32, local_steps: u32) {
        self.calls = vec![0; exchanges];
        for (actions, steps) in [(&self.synced, synced_steps), (&self.local, local_steps)] {
            for action in actions {
                match *action {
                    Action::Call { exchange, .. }
                    | Action::Fork { exchange }
                    | Action::Start { exchange } => {
                        self.calls[exchange as usize] += u64::from(steps);
                    }
                    Action::Send { message, .. } => {
                        self.sends[message.direction as usize] += u64::from(steps);
                    }
                    _ => {}
                }
            }
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Program {
    pub(crate) grid: Grid,
    pub(crate) stages: Vec<Stage>,
    /// The distinct collectives that the stages make.
    pub(crate) exchanges: Vec<Exchange>,
    /// The size of one message between stages.
    pub(crate) message_bytes: u64,
    /// All steps, warm-up included.
    pub(crate) steps: u32,
    /// The steps that come before the measured ones.
    pub(crate) warm_up_steps: u32,
    sync_every: u32,
    pub(crate) has_noisy_passes: bool,
    pub(crate) parameters: f64,
    /// This is unknown if only a compute time is given.
    pub(crate) tokens_per_step: Option<f64>,
    pub(crate) flops_per_token: f64,
    /// The share of the GPU that a collective takes from the compute beside it.
    pub(crate) overlap_cost: f64,
}

impl Program {
    /// Writes the program of a checked training workload on `gpus` GPUs. An error names a key of
    /// the workload's table.
    pub(crate) fn new(scenario: &Scenario, training: &Training, gpus: u32) -> Result<Self> {
        let gpu = Gpu::new(scenario, training);
        let mut program = Self {
            grid: Grid::new(training, gpus, scenario.domain_gpus()),
            stages: Vec::new(),
            exchanges: Vec::new(),
            message_bytes: 0,
            steps: training.warm_up_steps() + training.measured_steps(scenario),
            warm_up_steps: training.warm_up_steps(),
            sync_every: training.sync_every,
            has_noisy_passes: scenario.has_noisy_passes(),
            parameters: 0.0,
            tokens_per_step: None,
            flops_per_token: 0.0,
            overlap_cost: gpu.overlap_cost,
        };
        refuse_too_long_rings(training)?;
        let mut chunks = program.cut_model(training, gpu);
        if let Some(measured) = training.compute_time {
            let factor = measured.seconds() / slowest_stage_s(&chunks, training.pp);
            for chunk in &mut chunks {
                chunk.scale(factor);
            }
        }

        let micro_batches = training.micro_batches(gpus);
        // The pipeline's bubble is as long as this many micro-batches.
        let bubble = f64::from(training.pp - 1) * f64::from(training.pp) / chunks.len() as f64;
        let step_s = slowest_stage_s(&chunks, training.pp) * (f64::from(micro_batches) + bubble);
        let buckets: Vec<Buckets> = chunks
            .iter()
            .map(|chunk| Buckets::new(training, &program.grid, chunk, step_s))
            .collect();
        refuse_too_many_actions(training, &chunks, &buckets, micro_batches)?;
        if step_s * f64::from(program.steps) > Duration::LIMIT.seconds() {
            let message = "the compute passes the limit of 100 days of simulated time; \
                           use less work or faster GPUs";
            return Err(Error::setting("kind", message));
        }

        let schedule = Schedule::new(training, micro_batches);
        for stage in 0..training.pp {
            let seats = schedule.seats(stage).into_iter();
            let own: Vec<StageChunk<'_>> = seats
                .map(|seat| StageChunk {
                    chunk: &chunks[seat.chunk as usize],
                    buckets: &buckets[seat.chunk as usize],
                    seat,
                })
                .collect();
            program.add_stage(training, gpu, schedule, &own);
        }
        let synced_steps = program.steps / program.sync_every;
        let local_steps = program.steps - synced_steps;
        for stage in &mut program.stages {
            stage.count_transfers(program.exchanges.len(), synced_steps, local_steps);
        }
        program.refuse_too_large_transfers()?;
        Ok(program)
    }

    /// Cuts the model into chunks, and notes its sizes in the program.
    fn cut_model(&mut self, training: &Training, gpu: Gpu) -> Vec<ModelChunk> {
        let Some(model) = training.transformer() else {
            let tokens = training.tokens_per_gpu.map(|tokens| tokens.0);
            self.parameters = training.parameters.map_or(1.0, |parameters| parameters.0);
            self.tokens_per_step = tokens.map(|tokens| {
                tokens * f64::from(training.accumulation) * f64::from(self.grid.ranks)
            });
            self.flops_per_token = FLOPS_PER_WEIGHT * self.parameters;
            return vec![chunks::plain(self.parameters, tokens.unwrap_or(1.0), gpu)];
        };
        let layers = Layers::new(training, model, &self.grid, gpu);
        let whole = Shape {
            tp: 1.0,
            expert_tp: 1.0,
            ..layers.shape
        };
        self.parameters = whole.parameters();
        self.flops_per_token = whole.flops_per_token();
        self.tokens_per_step = training
            .global_batch
            .map(|batch| f64::from(batch) * whole.sequence);
        self.message_bytes = (layers.own_tokens() * layers.token_bytes()).ceil() as u64;
        chunks::transformer(&layers)
    }

    /// Adds the next stage, which holds the chunks `own`.
    fn add_stage(
        &mut self,
        training: &Training,
        gpu: Gpu,
        schedule: Schedule,
        own: &[StageChunk<'_>],
    ) {
        let slots = schedule.slots(self.stages.len() as u32);
        let chunks: Vec<&ModelChunk> = own.iter().map(|own| own.chunk).collect();
        let memory = Memory::of_stage(training, &self.grid, &chunks, &slots);
        // A measured time stands for all of the compute.
        let update = if training.compute_time.is_some() {
            Work::default()
        } else {
            gpu.memory(memory.update_traffic())
        };
        let mut write = |kind: StepKind| {
            let writer = Writer::new(
                training,
                schedule,
                own,
                &mut self.exchanges,
                self.has_noisy_passes,
            );
            writer.step(&slots, kind, update)
        };
        let synced = write(StepKind::Synced);
        let local = if training.sync_every > 1 {
            write(StepKind::Local)
        } else {
            Vec::new()
        };
        let micro_batch_s: f64 = chunks.iter().map(|chunk| chunk.seconds()).sum();
        self.stages.push(Stage {
            synced,
            local,
            memory,
            compute_s: f64::from(schedule.passes()) * micro_batch_s + update.seconds(),
            ..Stage::default()
        });
    }

    fn refuse_too_large_transfers(&self) -> Result<()> {
        let sizes = self.exchanges.iter().map(|exchange| exchange.size);
        let largest = sizes.fold(self.message_bytes, u64::max);
        if largest > Bytes::LIMIT.0 {
            let message = "one transfer passes the size limit of 1 PiB; \
                           use a smaller model or batch";
            return Err(Error::setting("kind", message));
        }
        Ok(())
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

    /// The rank that gets the messages which `rank` sends in this direction.
    pub(crate) fn neighbour(&self, rank: u32, direction: Direction) -> u32 {
        let stage = direction.next_stage(self.grid.stage(rank), self.stages.len() as u32);
        self.grid.in_stage(rank, stage)
    }

    /// The compute time of a step on the busiest GPU, if its experts get `load` times the mean and
    /// no straggler slows it.
    pub(crate) fn healthy_compute_s(&self, load: f64) -> f64 {
        let action_s = |action: &Action| match *action {
            Action::Compute(compute)
            | Action::Call {
                beside: compute, ..
            } => compute.time.seconds() * compute.factor(load),
            _ => 0.0,
        };
        let stage_s = |stage: &Stage| stage.synced.iter().map(action_s).sum();
        self.stages.iter().map(stage_s).fold(0.0, f64::max)
    }

    pub(crate) fn measured_steps(&self) -> u32 {
        self.steps - self.warm_up_steps
    }

    /// Adds up a quantity, such as bytes or seconds, over a stage's transfers in a mean step.
    /// `exchange` gives it for the exchange of an index, and `message` is that of one message.
    pub(crate) fn per_step(
        &self,
        stage: &Stage,
        exchange: impl Fn(usize) -> f64,
        message: f64,
    ) -> PerKind<f64> {
        let steps = f64::from(self.steps);
        let messages: u64 = stage.sends.iter().sum();
        let mut sums = PerKind::default();
        sums[Parallelism::Pp] = messages as f64 * message / steps;
        for (index, &calls) in stage.calls.iter().enumerate() {
            if calls > 0 {
                let kind = self.exchanges[index].team.kind();
                sums[kind] += calls as f64 * exchange(index) / steps;
            }
        }
        sums
    }

    /// What a GPU sends in a mean step, for each kind in the stage that sends most of it.
    pub(crate) fn sent_bytes(&self) -> PerKind<f64> {
        let sent = |index: usize| {
            let exchange = self.exchanges[index];
            exchange.sent_bytes(self.grid.size(exchange.team))
        };
        let message = self.message_bytes as f64;
        PerKind::most(
            self.stages
                .iter()
                .map(|stage| self.per_step(stage, sent, message)),
        )
    }
}

/// The compute time of one micro-batch, forward and backward, in the stage where it is longest.
fn slowest_stage_s(chunks: &[ModelChunk], stages: u32) -> f64 {
    let stage_s = |stage: usize| {
        let own = chunks.iter().skip(stage).step_by(stages as usize);
        own.map(ModelChunk::seconds).sum()
    };
    (0..stages as usize).map(stage_s).fold(0.0, f64::max)
}

/// A ring of context ranks has a piece for each of them, in both passes through every layer.
fn refuse_too_long_rings(training: &Training) -> Result<()> {
    let layers = training.transformer().map_or(0, |model| model.layers);
    let pieces = 2.0 * f64::from(layers) * f64::from(training.cp);
    if training.cp_exchange == ContextExchange::Ring && pieces > MAX_ACTIONS {
        let message = "a step passes the limit of 20 million operations; use all-gather";
        return Err(Error::setting("cp_exchange", message));
    }
    Ok(())
}

/// Estimates the length of a step before it is written, since it might not fit in memory.
fn refuse_too_many_actions(
    training: &Training,
    chunks: &[ModelChunk],
    buckets: &[Buckets],
    micro_batches: u32,
) -> Result<()> {
    let per_micro_batch: usize = chunks
        .iter()
        .map(|chunk| {
            chunk.forward.pieces.len() + chunk.backward.pieces.len() + MESSAGE_ACTIONS_PER_CHUNK
        })
        .sum();
    let in_passes = per_micro_batch as f64 * f64::from(micro_batches);
    let syncs = if training.zero >= SHARDS_GRADIENTS {
        micro_batches
    } else {
        1
    };
    let in_buckets: f64 = buckets
        .iter()
        .map(|buckets| ACTIONS_PER_BUCKET * f64::from(buckets.count) * f64::from(syncs))
        .sum();
    if in_passes + in_buckets <= MAX_ACTIONS {
        return Ok(());
    }
    let refuse = |key: &str, advice: &str| {
        let message = format!("a step passes the limit of 20 million operations; {advice}");
        Err(Error::setting(key, message))
    };
    if in_buckets > in_passes && training.bucket.is_some() {
        refuse("bucket", "use larger buckets")
    } else if training.model.is_some() {
        refuse("global_batch", "use fewer micro-batches per step")
    } else {
        refuse("accumulation", "use fewer passes per step")
    }
}
