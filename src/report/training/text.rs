//! A training step in the summaries of `run` and `estimate`.

use super::{Figures, kind_name, layout_phrase};
use crate::report::html::table;
use crate::report::words::{Sheet, counted, grouped};
use crate::scenario::{Parallelism, Scenario};
use crate::study::repeats::Summary;
use crate::units::{Bytes, Count, Duration, Share, significant};

pub(super) const TRAFFIC_HEADER: [&str; 5] = [
    "parallelism",
    "exposed",
    "by formula",
    "sent per GPU",
    "carried by",
];

/// What follows the step time: where it goes, and what it buys.
pub(crate) fn details(sheet: &mut Sheet, scenario: &Scenario, index: usize, figures: &Figures) {
    facts(scenario, index, figures)
        .into_iter()
        .for_each(|(label, text)| sheet.line(label, text));
    let rows = traffic_rows(figures);
    if !rows.is_empty() {
        sheet.plain(format!(
            "\n{}",
            table::plain(&TRAFFIC_HEADER, &rows).trim_end()
        ));
    }
}

pub(super) fn facts(
    scenario: &Scenario,
    index: usize,
    figures: &Figures,
) -> Vec<(&'static str, String)> {
    let Some(workload) = scenario.workloads[index].training() else {
        return Vec::new();
    };
    let gpus = scenario.workloads[index].rank_count(scenario);
    let bubble = match figures.bubble_s {
        0.0 => String::new(),
        bubble_s => format!(
            "; the pipeline's bubble is {}, or {} of the step",
            Duration::readable(bubble_s),
            Share(bubble_s / figures.step_s)
        ),
    };
    let mfu = figures
        .mfu
        .map(|mfu| format!(", MFU {}", Share(mfu)))
        .unwrap_or_default();
    let costs = figures
        .cost_per_million_tokens
        .zip(figures.compute_only_cost_per_million_tokens);
    let cost = |(whole, compute): (f64, f64)| {
        format!(
            "{} per million tokens; {} for the compute alone",
            significant(whole, 3),
            significant(compute, 3)
        )
    };
    let price = figures
        .cost_to_train
        .map(|cost| format!(", at a cost of {}", grouped(cost)))
        .unwrap_or_default();
    let training = figures.time_to_train_s.zip(workload.total_tokens);
    let (parameters, gradients) = (
        Count(figures.parameters),
        Bytes::readable(figures.gradient_bytes),
    );
    let lines = [
        (
            "compute",
            Some(format!(
                "{}; overhead {}{bubble}",
                Duration::readable(figures.compute_s),
                Share(figures.overhead)
            )),
        ),
        (
            "throughput",
            figures
                .tokens_per_s
                .map(|rate| format!("{} tokens/s{mfu}", grouped(rate))),
        ),
        ("cost", costs.map(cost)),
        (
            "to train",
            training.map(|(time_s, tokens)| {
                format!("{} for {tokens} tokens{price}", Duration::readable(time_s))
            }),
        ),
        (
            "model",
            Some(format!("{parameters} parameters, {gradients} of gradients")),
        ),
        ("layout", Some(layout_phrase(workload, gpus))),
        ("memory", Some(memory_phrase(figures))),
    ];
    lines
        .into_iter()
        .filter_map(|(label, text)| Some((label, text?)))
        .collect()
}

fn memory_phrase(figures: &Figures) -> String {
    let memory = figures.memory_parts_bytes;
    let [total, weights, gradients, optimizer] = [
        figures.memory_bytes,
        memory.weights,
        memory.gradients,
        memory.optimizer,
    ]
    .map(Bytes::readable);
    let activations = if memory.activations > 0.0 {
        Bytes::readable(memory.activations)
    } else {
        "not counted".into()
    };
    format!(
        "{total} per GPU: weights {weights}, gradients {gradients}, optimizer {optimizer}, activations {activations}"
    )
}

pub(super) fn traffic_rows(figures: &Figures) -> Vec<Vec<String>> {
    let row = |&kind: &Parallelism| {
        let tiers: Vec<String> = figures
            .tiers(kind)
            .map(|(name, share)| format!("{name} {}", Share(share)))
            .collect();
        vec![
            kind_name(kind).to_owned(),
            Duration::readable(figures.exposed_s[kind]),
            Duration::readable(figures.communication_s[kind]),
            Bytes::readable(figures.sent_bytes_per_gpu[kind]),
            tiers.join(", "),
        ]
    };
    Parallelism::ALL
        .iter()
        .filter(|&&kind| figures.sent_bytes_per_gpu[kind] > 0.0)
        .map(row)
        .collect()
}

/// What the first workload's step time rests on, a line each, if it trains.
pub(crate) fn assumptions(summary: &Summary<'_>) -> Vec<String> {
    let (scenario, job) = (summary.fabric.scenario, &summary.first.jobs[0]);
    let tuning = &scenario.tuning.compute;
    let (Some(workload), Some(_)) = (scenario.workloads[0].training(), &job.training) else {
        return Vec::new();
    };
    let compute = match workload.compute_time {
        Some(time) => format!("a pass computes for {time}, as given"),
        None if *tuning == Default::default() => {
            "GPUs compute at their peak rate; a GPU preset is more realistic".into()
        }
        None => format!(
            "GPUs reach {} of their FLOP/s and {} of their memory bandwidth (from [tuning.compute])",
            tuning.matrix_efficiency, tuning.memory_efficiency
        ),
    };
    let (steps, warm_up) = (workload.measured_steps(scenario), workload.warm_up_steps());
    let after = if warm_up > 0 {
        format!(", after {warm_up} to warm up")
    } else {
        String::new()
    };
    let steps = (steps + warm_up > 1).then(|| {
        format!(
            "the step time is the mean of {}{after}",
            counted(steps, "step")
        )
    });
    let reused = (job.reused.calls > 0).then(|| {
        format!(
            "{} took the time of a like one, simulated ahead",
            counted(job.reused.calls as f64, "collective")
        )
    });
    [Some(compute), steps, reused]
        .into_iter()
        .flatten()
        .collect()
}
