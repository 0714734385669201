//! A training step in the summaries of `run` and `estimate`.

use super::{Figures, kind_name, layout_phrase};
use crate::report::html::table;
use crate::report::words::{Sheet, counted, grouped};
use crate::scenario::{Parallelism, Scenario, Stack};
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
    for (label, text) in facts(scenario, index, figures) {
        sheet.line(label, text);
    }
    let rows = traffic_rows(figures);
    if !rows.is_empty() {
        sheet.plain(format!(
            "\n{}",
            table::plain(&TRAFFIC_HEADER, &rows).trim_end()
        ));
    }
}

/// The step's compute, throughput, cost, layout and memory, as labelled lines.
pub(super) fn facts(
    scenario: &Scenario,
    index: usize,
    figures: &Figures,
) -> Vec<(&'static str, String)> {
    let workload = &scenario.workloads[index];
    let Some(training) = workload.training() else {
        return Vec::new();
    };
    let mut lines = vec![("compute", compute_phrase(figures))];
    if let Some(step_s) = figures.other_stack_step_s {
        let own = training.stack;
        let other = own.other();
        let step = Duration::readable(step_s);
        let phrase = format!("{own} software; with stack = \"{other}\" a step takes about {step}");
        lines.push(("stack", phrase));
    }
    if let Some(rate) = figures.tokens_per_s {
        let mut phrase = format!("{} tokens/s", grouped(rate));
        if let Some(mfu) = figures.mfu {
            phrase += &format!(", MFU {}", Share(mfu));
        }
        lines.push(("throughput", phrase));
    }
    if let Some(whole) = figures.cost_per_million_tokens
        && let Some(compute) = figures.compute_only_cost_per_million_tokens
    {
        let whole = significant(whole, 3);
        let compute = significant(compute, 3);
        let phrase = format!("{whole} per million tokens; {compute} for the compute alone");
        lines.push(("cost", phrase));
    }
    if let Some(time_s) = figures.time_to_train_s
        && let Some(tokens) = training.total_tokens
    {
        let mut phrase = format!("{} for {tokens} tokens", Duration::readable(time_s));
        if let Some(cost) = figures.cost_to_train {
            phrase += &format!(", at a cost of {}", grouped(cost));
        }
        lines.push(("to train", phrase));
    }
    let parameters = Count(figures.parameters);
    let gradients = Bytes::readable(figures.gradient_bytes);
    let model = format!("{parameters} parameters, {gradients} of gradients");
    lines.push(("model", model));
    lines.push((
        "layout",
        layout_phrase(training, workload.rank_count(scenario)),
    ));
    lines.push(("memory", memory_phrase(figures)));
    lines
}

fn compute_phrase(figures: &Figures) -> String {
    let compute = Duration::readable(figures.compute_s - figures.stragglers_s);
    let phrase = format!(
        "{compute}; overhead {} of the step",
        Share(figures.overhead)
    );
    let others = [
        ("stragglers", figures.stragglers_s),
        ("the pipeline's bubble", figures.bubble_s),
    ];
    let mut parts = Vec::new();
    let mut exposed = figures.overhead;
    for (name, time_s) in others.into_iter().filter(|&(_, time_s)| time_s > 0.0) {
        parts.push(format!("{name} {}", Share(time_s / figures.step_s)));
        exposed -= time_s / figures.step_s;
    }
    if parts.is_empty() {
        return phrase;
    }
    format!(
        "{phrase}: {}, exposed transfers {}",
        parts.join(", "),
        Share(exposed.max(0.0))
    )
}

fn memory_phrase(figures: &Figures) -> String {
    let memory = figures.memory_parts_bytes;
    let total = Bytes::readable(figures.memory_bytes);
    let weights = Bytes::readable(memory.weights);
    let gradients = Bytes::readable(memory.gradients);
    let optimizer = Bytes::readable(memory.optimizer);
    let activations = if memory.activations > 0.0 {
        Bytes::readable(memory.activations)
    } else {
        "not counted".into()
    };
    format!(
        "{total} per GPU: weights {weights}, gradients {gradients}, optimizer {optimizer}, \
         activations {activations}"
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
            Duration::readable(figures.transfers_exposed_s(kind)),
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
    let scenario = summary.fabric.scenario;
    let job = &summary.first.jobs[0];
    let Some(training) = scenario.workloads[0].training() else {
        return Vec::new();
    };
    if job.training.is_none() {
        return Vec::new();
    }
    let tuning = &scenario.tuning.compute;
    let compute = match training.compute_time {
        Some(time) => format!("a pass computes for {time}, as given"),
        None if *tuning == Default::default() => {
            "GPUs compute at their peak rate; a GPU preset is more realistic".into()
        }
        None => {
            let (matrix, memory) = match training.stack {
                Stack::Tuned => (1.0, 1.0),
                Stack::Typical => (tuning.typical_matrix.0, tuning.typical_memory.0),
            };
            format!(
                "GPUs sustain {} of their FLOP/s and {} of their memory bandwidth \
                 (from [tuning.compute])",
                Share(tuning.matrix_efficiency.0 * matrix),
                Share(tuning.memory_efficiency.0 * memory)
            )
        }
    };
    let mut lines = vec![compute];
    let steps = training.measured_steps(scenario);
    let warm_up = training.warm_up_steps();
    if steps + warm_up > 1 {
        let mut phrase = format!("the step time is the mean of {}", counted(steps, "step"));
        if warm_up > 0 {
            phrase += &format!(", after {warm_up} to warm up");
        }
        lines.push(phrase);
    }
    if job.reused.calls > 0 {
        let reused = counted(job.reused.calls as f64, "collective");
        lines.push(format!(
            "{reused} reused the time of an identical collective that was simulated in advance"
        ));
    }
    lines
}
