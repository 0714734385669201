//! What replicas exchange to stay alike, and in how many buckets.

use super::chunks::ModelChunk;
use super::memory::SHARDS_WEIGHTS;
use super::shape::{ELEMENT_BYTES, Parameters};
use super::{Exchange, Grid, Team};
use crate::scenario::{Op, Training};

/// Megatron-LM's bucket holds this many parameters, or so many per replica if that is more.
const MIN_BUCKET_PARAMETERS: f64 = 40e6;
const BUCKET_PARAMETERS_PER_REPLICA: f64 = 1e6;
/// A bucket that fills in this share of the step delays the step by no more than that.
const BUCKET_STEP_SHARE: f64 = 0.01;

/// The data-parallel collectives of one model chunk.
pub(super) struct Buckets {
    pub(super) count: u32,
    /// The collectives that sum one bucket's gradients: one each for the dense layers and the
    /// experts, where those have replicas.
    pub(super) gradients: Vec<Exchange>,
    /// Those, and then the collectives that sum a step's result with the other holders of a shard.
    pub(super) last_gradients: Vec<Exchange>,
    /// The collectives that gather one bucket's sharded weights, likewise.
    pub(super) weights: Vec<Exchange>,
}

impl Buckets {
    /// `step_s` is the step's length without communication.
    pub(super) fn new(training: &Training, grid: &Grid, chunk: &ModelChunk, step_s: f64) -> Self {
        let count = (buckets_wanted(training, grid, chunk, step_s).ceil() as u32).max(1);
        Self::of_count(training, grid, chunk.parameters, count)
    }

    pub(super) fn of_count(
        training: &Training,
        grid: &Grid,
        parameters: Parameters,
        count: u32,
    ) -> Self {
        let exchanges = |op: Op, bytes_each: f64, holders: &[(Team, f64)]| -> Vec<Exchange> {
            holders
                .iter()
                .filter(|&&(team, parameters)| grid.size(team) > 1 && parameters > 0.0)
                .map(|&(team, parameters)| {
                    Exchange::new(team, op, parameters * bytes_each / f64::from(count))
                })
                .collect()
        };
        let replicas = [
            (Team::Replicas, parameters.dense),
            (Team::ExpertReplicas, parameters.experts),
        ];
        let [dense_shard, expert_shard] = replicas.map(|(team, parameters)| match training.zero {
            0 => parameters,
            _ => parameters / f64::from(grid.size(team)),
        });
        let shard_holders = [
            (Team::ShardHolders, dense_shard),
            (Team::ExpertShardHolders, expert_shard),
            (Team::Mirror, dense_shard + expert_shard),
        ];
        let reduction = if training.zero == 0 {
            Op::AllReduce
        } else {
            Op::ReduceScatter
        };
        let sent_bytes = gradient_bytes(training) / training.compression.0;
        let gradients = exchanges(reduction, sent_bytes, &replicas);
        let mut last_gradients = gradients.clone();
        last_gradients.extend(exchanges(Op::AllReduce, sent_bytes, &shard_holders));
        Self {
            count,
            gradients,
            last_gradients,
            weights: exchanges(Op::AllGather, ELEMENT_BYTES, &replicas),
        }
    }
}

/// The size of one gradient before compression.
fn gradient_bytes(training: &Training) -> f64 {
    f64::from(training.gradient_bits) / 8.0
}

/// How many buckets a chunk's parameters fill, as a fraction.
fn buckets_wanted(training: &Training, grid: &Grid, chunk: &ModelChunk, step_s: f64) -> f64 {
    let replicas = grid.replicas();
    let shards_weights = training.zero == SHARDS_WEIGHTS;
    if replicas == 1 || !(training.overlap || shards_weights) {
        return 1.0;
    }
    let parameters = chunk.parameters.total();
    if let Some(bucket) = training.bucket {
        return parameters * gradient_bytes(training) / bucket.0 as f64;
    }
    // Sharded weights are gathered layer by layer.
    if shards_weights && let Some(layers) = chunk.layers {
        return layers.into();
    }
    if !training.overlap {
        return 1.0;
    }
    let bucket_parameters =
        MIN_BUCKET_PARAMETERS.max(BUCKET_PARAMETERS_PER_REPLICA * f64::from(replicas));
    let by_size = parameters / bucket_parameters;
    let by_time = chunk.backward.seconds() / (BUCKET_STEP_SHARE * step_s);
    by_size.min(by_time)
}
