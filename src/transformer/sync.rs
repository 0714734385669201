//! What replicas exchange to stay alike, and in how many buckets.

use super::chunks::Chunk;
use super::shape::ELEMENT_BYTES;
use super::{Exchange, Grid, Team};
use crate::scenario::{Op, Training};

/// Megatron-LM's bucket: this many parameters, or a million per replica if that is more.
const LEAST_BUCKET_PARAMETERS: f64 = 40e6;
/// A bucket that fills in this share of the step delays the step by no more than that.
const BUCKET_STEP_SHARE: f64 = 0.01;

/// The data-parallel collectives of one run of layers.
pub(super) struct Buckets {
    pub(super) count: u32,
    /// For one bucket: none, or one each for the dense layers and the experts.
    pub(super) gradients: Vec<Exchange>,
    pub(super) weights: Vec<Exchange>,
}

impl Buckets {
    /// `step_s` is the step's length without communication.
    pub(super) fn new(workload: &Training, grid: &Grid, chunk: &Chunk, step_s: f64) -> Self {
        let (parameters, gradient_bytes) = (
            chunk.parameters.iter().sum::<f64>(),
            f64::from(workload.gradient_bits) / 8.0,
        );
        let count = match (workload.bucket, chunk.layers) {
            _ if grid.size(Team::Replicas) == 1 || (!workload.overlap && workload.zero < 3) => 1.0,
            (Some(bucket), _) => parameters * gradient_bytes / bucket.0 as f64,
            (None, Some(layers)) if workload.zero == 3 => layers.into(),
            (None, _) if !workload.overlap => 1.0,
            (None, _) => {
                let by_size = parameters
                    / LEAST_BUCKET_PARAMETERS.max(1e6 * f64::from(grid.size(Team::Replicas)));
                by_size.min(chunk.backward.seconds() / (BUCKET_STEP_SHARE * step_s))
            }
        };
        let count = (count.ceil() as u32).max(1);
        let exchanges = |op: Op, bytes_each: f64| {
            let teams = [Team::Replicas, Team::ExpertReplicas]
                .into_iter()
                .zip(chunk.parameters);
            let shared =
                teams.filter(|&(team, parameters)| grid.size(team) > 1 && parameters > 0.0);
            shared
                .map(|(team, parameters)| {
                    Exchange::new(team, op, parameters * bytes_each / f64::from(count))
                })
                .collect()
        };
        let summing = if workload.zero == 0 {
            Op::AllReduce
        } else {
            Op::ReduceScatter
        };
        Self {
            count,
            gradients: exchanges(summing, gradient_bytes / workload.compression.0),
            weights: exchanges(Op::AllGather, ELEMENT_BYTES),
        }
    }
}
