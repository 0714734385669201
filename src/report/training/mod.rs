//! Training steps and plans as text, JSON and sections of a page.

mod figures;
mod limits;
mod page;
pub(crate) mod plan;
pub(crate) mod text;

pub(crate) use figures::Figures;
pub(crate) use page::sections;

use super::words::counted;
use crate::scenario::{Parallelism, Training};

fn kind_name(kind: Parallelism) -> &'static str {
    match kind {
        Parallelism::Dp => "data",
        Parallelism::Tp => "tensor",
        Parallelism::Pp => "pipeline",
        Parallelism::Cp => "context",
        Parallelism::Ep => "expert",
    }
}

/// Such as `tp 8 × dp 16 × pp 8; 96 passes per step; ZeRO-1`.
fn layout_phrase(workload: &Training, gpus: u32) -> String {
    let used = workload
        .order
        .iter()
        .filter(|&&kind| kind == Parallelism::Dp || workload.degree(kind, gpus) > 1);
    let degrees: Vec<String> = used
        .map(|&kind| format!("{kind} {}", workload.degree(kind, gpus)))
        .collect();
    let is_transformer = workload.model.is_some();
    let features = [
        (workload.ep > 1, format!("ep {}", workload.ep)),
        (
            true,
            format!("{} per step", counted(workload.micro_batches(gpus), "pass")),
        ),
        (
            is_transformer && workload.virtual_stages > 1,
            counted(workload.virtual_stages, "virtual stage"),
        ),
        (
            is_transformer && workload.sequence_parallel,
            "sequence parallel".to_owned(),
        ),
        (
            is_transformer && workload.recompute != Default::default(),
            format!("{} recomputation", workload.recompute),
        ),
        (workload.zero > 0, format!("ZeRO-{}", workload.zero)),
        (
            true,
            if workload.overlap {
                "overlap"
            } else {
                "no overlap"
            }
            .to_owned(),
        ),
    ];
    let features = features
        .into_iter()
        .filter(|(is_on, _)| *is_on)
        .map(|(_, words)| words);
    format!(
        "{}; {}",
        degrees.join(" × "),
        features.collect::<Vec<_>>().join(", ")
    )
}
