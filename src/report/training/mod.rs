//! Training steps and plans as text, JSON and sections of a page.

mod figures;
mod limits;
mod page;
pub(crate) mod plan;
pub(crate) mod text;

pub(crate) use figures::Figures;
pub(crate) use page::sections;

use super::words::counted;
use crate::scenario::{Dispatch, Parallelism, Pipeline, Precision, Training};

fn kind_name(kind: Parallelism) -> &'static str {
    match kind {
        Parallelism::Dp => "data",
        Parallelism::Tp => "tensor",
        Parallelism::Pp => "pipeline",
        Parallelism::Cp => "context",
        Parallelism::Ep => "expert",
    }
}

/// How the model is spread over the GPUs, such as `tp 8 × dp 16; 96 passes per step, overlap`.
fn layout_phrase(training: &Training, gpus: u32) -> String {
    let mut degrees = Vec::new();
    for &kind in training.order.iter() {
        let degree = training.degree(kind, gpus);
        if kind == Parallelism::Dp || degree > 1 {
            degrees.push(format!("{kind} {degree}"));
        }
    }
    let mut features = Vec::new();
    if training.ep > 1 {
        features.push(format!("ep {}", training.ep));
        if training.expert_dispatch == Dispatch::DeepEp {
            features.push("DeepEP".to_owned());
        }
    }
    if training.expert_tp() != training.tp {
        features.push(format!("expert_tp {}", training.expert_tp()));
    }
    if training.precision != Precision::Bf16 {
        features.push(training.precision.to_string());
    }
    if training.pp > 1 && training.pipeline != Pipeline::OneForwardOneBackward {
        features.push(training.pipeline.to_string());
    }
    let passes = counted(training.micro_batches(gpus), "pass");
    features.push(format!("{passes} per step"));
    if training.model.is_some() {
        if training.virtual_stages > 1 {
            features.push(counted(training.virtual_stages, "virtual stage"));
        }
        if training.sequence_parallel {
            features.push("sequence parallel".to_owned());
        }
        if training.recompute != Default::default() {
            features.push(format!("{} recomputation", training.recompute));
        }
    }
    if training.zero > 0 {
        features.push(match training.shard_group {
            Some(group) => format!("ZeRO-{} in groups of {group}", training.zero),
            None => format!("ZeRO-{}", training.zero),
        });
    }
    let overlap = if training.overlap {
        "overlap"
    } else {
        "no overlap"
    };
    features.push(overlap.to_owned());
    format!("{}; {}", degrees.join(" × "), features.join(", "))
}
