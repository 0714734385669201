//! A layout's memory and a lower bound on its step, at a small part of the cost of a `Program`.

use super::chunks::{self, ModelChunk};
use super::compute::Gpu;
use super::layer::Layers;
use super::memory::{SHARDS_GRADIENTS, SHARDS_WEIGHTS};
use super::pass::Pass;
use super::pipeline::Schedule;
use super::shape::Parameters;
use super::sync::Buckets;
use super::{Exchange, Grid, Memory};
use crate::scenario::{Pipeline, Scenario, Training, Transformer};

/// Every schedule has reached its peak of activations after this many micro-batches for each stage.
const MICRO_BATCHES_TO_PEAK: u32 = 4;

pub(crate) struct Outline<'a> {
    training: &'a Training,
    grid: &'a Grid,
    chunks: Vec<ModelChunk>,
    overlap_cost: f64,
}

impl<'a> Outline<'a> {
    pub(crate) fn new(
        scenario: &Scenario,
        training: &'a Training,
        model: &Transformer,
        grid: &'a Grid,
    ) -> Self {
        let gpu = Gpu::new(scenario, training);
        Self {
            training,
            grid,
            chunks: chunks::transformer(&Layers::new(training, model, grid, gpu)),
            overlap_cost: gpu.overlap_cost,
        }
    }

    fn micro_batches(&self) -> u32 {
        self.training.micro_batches(self.grid.ranks)
    }

    /// The memory of the stage that needs most.
    pub(crate) fn memory(&self) -> Memory {
        let training = self.training;
        let enough = MICRO_BATCHES_TO_PEAK * training.pp;
        let schedule = Schedule::new(training, self.micro_batches().min(enough));
        let of_stage = |stage: u32| {
            let seats = schedule.seats(stage).into_iter();
            let own = Vec::from_iter(seats.map(|seat| &self.chunks[seat.chunk as usize]));
            Memory::of_stage(training, self.grid, &own, &schedule.slots(stage))
        };
        Memory::fullest((0..training.pp).map(of_stage))
    }

    /// The compute time of one micro-batch in the whole model.
    pub(crate) fn compute_s(&self) -> f64 {
        self.chunks.iter().map(ModelChunk::seconds).sum()
    }

    /// The longest that a stage is busy with passes, or waits for its first and for the last
    /// gradient to reach stage 0. Messages between stages are free.
    pub(crate) fn passes_s(&self, exchange_s: &mut impl FnMut(Exchange) -> f64) -> f64 {
        let training = self.training;
        let schedule = Schedule::new(training, self.micro_batches());
        let mut pass_s = |pass: &Pass| match training.ep_overlap {
            true => self.pass_s(&pass.clone().paired(), exchange_s),
            false => self.pass_s(pass, exchange_s),
        };
        let both_s = |chunk: &ModelChunk| [&chunk.forward, &chunk.backward].map(&mut pass_s);
        let chunks_s: Vec<[f64; 2]> = self.chunks.iter().map(both_s).collect();
        let mut idle_s = 0.0;
        let mut longest_s = 0.0f64;
        for stage in 0..training.pp {
            let seats = schedule.seats(stage).into_iter();
            let own_s: f64 = seats.flat_map(|seat| chunks_s[seat.chunk as usize]).sum();
            longest_s = longest_s.max(idle_s + f64::from(schedule.passes()) * own_s);
            let [forward_s, backward_s] = chunks_s[stage as usize];
            idle_s += match training.pipeline {
                Pipeline::OneForwardOneBackward => forward_s + backward_s,
                Pipeline::ZeroBubble => forward_s,
                Pipeline::Dual => 0.0,
            };
        }
        longest_s
    }

    fn pass_s(&self, pass: &Pass, exchange_s: &mut impl FnMut(Exchange) -> f64) -> f64 {
        let mut sum_s = 0.0;
        for piece in &pass.pieces {
            let calls = piece.exchange.into_iter().chain(piece.relay);
            let call_s = calls.map(&mut *exchange_s).fold(0.0, f64::max);
            let work_s = piece.work.seconds();
            sum_s += call_s.max(work_s + self.overlap_cost * call_s.min(work_s));
        }
        sum_s
    }

    /// The time of a mean stage's data-parallel collectives in a step, hidden or not.
    pub(crate) fn replicas_s(&self, exchange_s: &mut impl FnMut(Exchange) -> f64) -> f64 {
        let training = self.training;
        let mean = |part: fn(Parameters) -> f64| {
            let sum: f64 = self.chunks.iter().map(|chunk| part(chunk.parameters)).sum();
            sum / f64::from(training.pp)
        };
        let parameters = Parameters {
            dense: mean(|parameters| parameters.dense),
            experts: mean(|parameters| parameters.experts),
        };
        let bucket = Buckets::of_count(training, self.grid, parameters, 1);
        let passes = f64::from(self.micro_batches());
        let [gathers, early_sums] = match training.zero {
            0 => [0.0, 0.0],
            SHARDS_GRADIENTS => [1.0, passes - 1.0],
            SHARDS_WEIGHTS => [2.0 * passes, passes - 1.0],
            _ => [1.0, 0.0],
        };
        let calls = [
            (gathers, bucket.weights),
            (early_sums, bucket.gradients),
            (1.0 / f64::from(training.sync_every), bucket.last_gradients),
        ];
        let time_s = |(count, exchanges): (f64, Vec<Exchange>)| {
            count * exchanges.into_iter().map(&mut *exchange_s).sum::<f64>()
        };
        let made = calls.into_iter().filter(|(count, _)| *count > 0.0);
        made.map(time_s).sum()
    }
}
