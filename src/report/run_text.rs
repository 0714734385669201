//! The one-screen summary of `run`.

use super::assumptions::{assumptions, recovery_phrase};
use super::run::Alternatives;
use super::training::{self, Figures};
use super::words::{Sheet, counted, grouped, run_headline, workload_name};
use super::{flows, links, sensitivity};
use crate::scenario::{Work, Workload, WorkloadKind};
use crate::study::pauses;
use crate::study::repeats::Summary;
use crate::study::sensitivity::{Case, deciding};
use crate::topology::{LinkId, Topology};
use crate::units::{Bytes, Duration, Instant, Rate, Share, significant};

const MOST_SUSPECTS: usize = 4;
/// With fewer repeats, the 99.9th percentile is only the slowest of them.
const REPEATS_FOR_P999: usize = 1000;
/// The luck of the draw is mentioned if it has moved the mean by this share.
const NOTABLE_LUCK: f64 = 0.05;
/// Within this share of the formula's time, the gap would be printed as 0.0%.
const AGREEMENT: f64 = 5e-4;
/// If the busiest link is busy for less than this share of the time, bandwidth is not the limit.
const MOSTLY_BUSY: f64 = 0.5;

pub(crate) fn text(
    summary: &Summary<'_>,
    alternatives: &Alternatives,
    lists_links: bool,
) -> String {
    let scenario = summary.fabric.scenario;
    let mut sheet = Sheet::default();
    sheet.plain(format!("{}\n", run_headline(scenario)));
    answer(&mut sheet, summary);
    rare_timeouts(&mut sheet, summary);
    depends_on(&mut sheet, &deciding(&alternatives.defaults, summary));
    tuner_advice(&mut sheet, summary, alternatives);
    sheet.plain("");
    bottleneck(&mut sheet, summary);
    loads(&mut sheet, summary);
    troubles(&mut sheet, summary);
    sheet.plain("");
    assumed(&mut sheet, summary);
    if lists_links {
        sheet.plain("");
        all_links(&mut sheet, summary);
    }
    sheet.finish()
}

/// The lines of the text that a page has no section for, as rows of a table.
pub(crate) fn rows(summary: &Summary<'_>, alternatives: &Alternatives) -> Vec<Vec<String>> {
    let mut sheet = Sheet::default();
    sheet.line("formula", formula_phrase(summary));
    workloads(&mut sheet, summary);
    rare_timeouts(&mut sheet, summary);
    depends_on(&mut sheet, &deciding(&alternatives.defaults, summary));
    tuner_advice(&mut sheet, summary, alternatives);
    bottleneck(&mut sheet, summary);
    troubles(&mut sheet, summary);
    assumed(&mut sheet, summary);
    sheet.into_rows()
}

fn troubles(sheet: &mut Sheet, summary: &Summary<'_>) {
    losses(sheet, summary);
    congestion(sheet, summary);
    likely_faults(sheet, summary);
    goodput(sheet, summary);
}

fn assumed(sheet: &mut Sheet, summary: &Summary<'_>) {
    let mut assumed = training::text::assumptions(summary);
    assumed.extend(assumptions(summary));
    sheet.line("assumed", assumed.join("\n"));
}

fn workloads(sheet: &mut Sheet, summary: &Summary<'_>) {
    let count = summary.fabric.scenario.workloads.len();
    if count > 1 {
        let lines: Vec<String> = (0..count)
            .map(|index| workload_time_phrase(summary, index))
            .collect();
        sheet.line("workloads", lines.join("\n"));
    }
}

fn answer(sheet: &mut Sheet, summary: &Summary<'_>) {
    let scenario = summary.fabric.scenario;
    let figures = Figures::simulated(summary, 0);
    let label = if figures.is_some() { "step" } else { "time" };
    sheet.line(label, time_phrase(summary));
    let kind = scenario.workloads[0].kind();
    if kind == WorkloadKind::Collective {
        let bandwidths = summary.bandwidths();
        let of = match scenario.workloads.len() {
            1 => String::new(),
            _ => format!(" for {}", workload_name(scenario, 0)),
        };
        sheet.line("algbw", format!("{}{of}", Rate(bandwidths.algbw)));
        sheet.line("busbw", format!("{}{of}", Rate(bandwidths.busbw)));
    }
    sheet.line("formula", formula_phrase(summary));
    workloads(sheet, summary);
    flows::details(sheet, summary);
    if let Some(figures) = figures {
        training::text::details(sheet, scenario, 0, &figures);
    }
}

/// The mean time, and its spread over the repeats that finished.
fn time_phrase(summary: &Summary<'_>) -> String {
    let time = summary.pace;
    let mean = Duration::readable(time.mean_s);
    match summary.repeats.iter().flatten().count() {
        1 if summary.fabric.scenario.is_random() => {
            format!("{mean}  (one random draw; --repeats 20 gives error bars)")
        }
        1 => mean,
        count => {
            let [low, high] = time.ci95_s.map(Duration::readable);
            let p50 = Duration::readable(time.p50_s);
            let p99 = Duration::readable(time.p99_s);
            let mut tail = format!("p50 {p50}, p99 {p99}");
            if count >= REPEATS_FOR_P999 {
                tail += &format!(", p99.9 {}", Duration::readable(time.p999_s));
            }
            format!("{mean}  (mean of {count}; 95% interval {low} to {high}; {tail})")
        }
    }
}

/// Gives the likelier mean, if the repeats drew far more or fewer timeouts than is usual.
fn rare_timeouts(sheet: &mut Sheet, summary: &Summary<'_>) {
    let pace = summary.pace;
    if (pace.expected_s - pace.mean_s).abs() <= NOTABLE_LUCK * pace.expected_s {
        return;
    }
    let expected = significant(summary.first.traffic.expected.timeouts, 2);
    let timeout = summary.limits().timeout;
    let mean = Duration::readable(pace.expected_s);
    sheet.line(
        "expected",
        format!("about {mean}, since a run has {expected} timeouts of {timeout} on average"),
    );
}

fn tuner_advice(sheet: &mut Sheet, summary: &Summary<'_>, alternatives: &Alternatives) {
    let (Some(faster), Some(picked)) = (&alternatives.algorithm, summary.first.jobs[0].choice)
    else {
        return;
    };
    sheet.line(
        "tuner",
        format!(
            "NCCL picks {}, but {} takes only {}; set {}={}",
            picked.algorithm,
            faster.algorithm,
            Duration::readable(faster.time_s),
            faster.variable,
            faster.value
        ),
    );
}

fn depends_on(sheet: &mut Sheet, cases: &[Case]) {
    let answer = |case: &Case| {
        let time = case
            .pace_s
            .map_or("a failed job".to_owned(), Duration::readable);
        match case.drawn_pace_s.map(Duration::readable) {
            Some(drawn) => (
                case.alternative,
                format!("{drawn} (expected: up to {time})"),
            ),
            None => (case.alternative, time),
        }
    };
    let answers: Vec<_> = cases.iter().map(answer).collect();
    sheet.line("depends on", sensitivity::lines(&answers));
}

/// The formula's time, how far the simulation is from it, and the formula itself.
fn formula_phrase(summary: &Summary<'_>) -> String {
    let formula_s = summary.analytic_pace_s();
    let ratio = summary.pace.mean_s / formula_s;
    let difference = (ratio - 1.0).abs();
    let gap = if !ratio.is_finite() {
        String::new()
    } else if ratio >= 2.0 {
        format!("; the simulation takes {ratio:.1} times as long")
    } else if difference < AGREEMENT {
        "; the simulation agrees".to_owned()
    } else {
        let direction = if ratio > 1.0 { "longer" } else { "less" };
        format!(
            "; the simulation takes {:.1}% {direction}",
            difference * 100.0
        )
    };
    let time = Duration::readable(formula_s);
    let scenario = summary.fabric.scenario;
    let last = usize::from(summary.first.last_job);
    let subject = if summary.timings[0].is_some() {
        0
    } else {
        last
    };
    let formula = &summary.estimates[subject].formula;
    match scenario.workloads.len() {
        1 => format!("{time}{gap}\n{formula}"),
        _ => format!(
            "{time}{gap}\n{}: {formula}",
            workload_name(scenario, subject)
        ),
    }
}

/// The time of one of several workloads, and how much the others slow it.
fn workload_time_phrase(summary: &Summary<'_>, index: usize) -> String {
    let name = workload_name(summary.fabric.scenario, index);
    let time_s = summary.job_times_s[index];
    if summary.is_cut_short(index) {
        return format!("{name}: in the background, and not yet through its first pass");
    }
    let mut phrase = match summary.timings[index] {
        Some(timing) => format!("{name}: {} per step", Duration::readable(timing.step_s)),
        None => format!("{name}: {}", Duration::readable(time_s)),
    };
    let start_s = summary.job_starts_s[index];
    if start_s > 0.0 {
        phrase += &format!(" from {} on", Duration::readable(start_s));
    }
    if let Some(alone_s) = summary.alone_times_s[index] {
        let slowdown = time_s / alone_s;
        if slowdown.is_finite() {
            phrase += &format!(", {slowdown:.2} times its time alone");
        }
    }
    phrase
}

fn bottleneck(sheet: &mut Sheet, summary: &Summary<'_>) {
    let Some(&link) = links::busiest(summary, 1).first() else {
        return;
    };
    let busy = summary.utilization(link);
    if busy > 0.0 {
        let name = summary.fabric.topology.link_name(link);
        let mut phrase = format!("{name}, busy {} of the time", Share(busy));
        // Where ranks also compute, a link that is idle most of the time can still set the pace.
        let computes =
            |workload: &Workload| matches!(workload.work, Work::Training(_) | Work::Trace(_));
        let only_sends = !summary.fabric.scenario.workloads.iter().any(computes);
        if busy < MOSTLY_BUSY && only_sends {
            phrase += "; bandwidth is not what ranks mostly wait for";
        }
        sheet.line("bottleneck", phrase);
    }
}

fn loads(sheet: &mut Sheet, summary: &Summary<'_>) {
    let lines: Vec<String> = links::tier_loads(summary).iter().map(load_phrase).collect();
    sheet.line("load", lines.join("\n"));
}

fn load_phrase(tier: &links::TierLoad) -> String {
    let name = Topology::tier_name(tier.kind);
    if tier.used_links == 0 {
        return format!("{name:<14} idle");
    }
    let mean = Share(tier.mean);
    let peak = Share(tier.peak);
    let used = grouped(tier.used_links as f64);
    let all = grouped(tier.links as f64);
    format!("{name:<14} mean {mean:>5}, peak {peak:>5}; {used} of {all} links in use")
}

fn losses(sheet: &mut Sheet, summary: &Summary<'_>) {
    let fabric = &summary.fabric;
    let counters = summary.counters;
    let path_loss = summary.first.traffic.worst_path_loss;
    if path_loss == 0.0 && counters.resent_packets == 0.0 {
        sheet.line("losses", "none");
        return;
    }
    let lost = counted(counters.link_losses, "packet");
    let resent = grouped(counters.resent_packets);
    let timeouts = counted(counters.timeouts, "timeout");
    let recovery = recovery_phrase(fabric.scenario, path_loss, summary.limits().timeout);
    sheet.line(
        "losses",
        format!("{lost} lost, {resent} resent, {timeouts}\n{recovery}"),
    );
}

fn congestion(sheet: &mut Sheet, summary: &Summary<'_>) {
    let counters = summary.counters;
    let traffic = &summary.first.traffic;
    let topology = &summary.fabric.topology;
    let mut lines = Vec::new();
    if counters.buffer_drops > 0.0 {
        let ports = ports_phrase(topology, &traffic.dropping_links);
        lines.push(counted(counters.buffer_drops, "buffer drop") + &ports);
    }
    if counters.trimmed_packets > 0.0 {
        lines.push(counted(counters.trimmed_packets, "trimmed packet"));
    }
    if counters.pauses > 0.0 {
        lines.push(counted(counters.pauses, "pause") + &pauses_phrase(summary));
    }
    if counters.ecn_marks > 0.0 {
        lines.push(counted(counters.ecn_marks, "ECN mark"));
    }
    sheet.line("congestion", lines.join("\n"));
}

/// Where something happened, given how often it did at each port.
fn ports_phrase(topology: &Topology, counts: &[(LinkId, u64)]) -> String {
    let Some(&(worst, _)) = counts.iter().max_by_key(|(_, count)| *count) else {
        return String::new();
    };
    let ports = counted(counts.len() as u32, "port");
    format!(" on {ports}, most on {}", topology.link_name(worst))
}

/// How far the pauses of the first repeat spread, and where the longest of them start.
fn pauses_phrase(summary: &Summary<'_>) -> String {
    let fabric = &summary.fabric;
    let traffic = &summary.first.traffic;
    let whole = Instant::START..Instant::START + summary.first.time;
    let links = traffic.pause_logs.keys().copied();
    let Some((link, paused)) = pauses::longest(fabric, traffic, links, &whole) else {
        return String::new();
    };
    format!(
        " on {}, for up to {} on one port; those pauses start at {}",
        counted(traffic.pause_logs.len() as u32, "port"),
        Duration::readable(paused.seconds()),
        pauses::origin(fabric, traffic, link, &whole).name(&fabric.topology)
    )
}

fn likely_faults(sheet: &mut Sheet, summary: &Summary<'_>) {
    let suspects = summary.suspects();
    let mut lines: Vec<String> = suspects
        .iter()
        .take(MOST_SUSPECTS)
        .map(|suspect| format!("{}: {}", suspect.name, suspect.evidence))
        .collect();
    if suspects.len() > MOST_SUSPECTS {
        // The list itself is capped, so its length is no count of all suspects.
        lines.push(format!(
            "these are the first {MOST_SUSPECTS}; --json lists more"
        ));
    }
    sheet.line("suspects", lines.join("\n"));
}

/// Writes what failures leave of a long run.
fn goodput(sheet: &mut Sheet, summary: &Summary<'_>) {
    let Some(run) = summary.long_run else {
        return;
    };
    let overall = format!(
        "{} over {}, with a checkpoint every {}",
        Share(run.goodput),
        counted(run.failures, "failure"),
        Duration::readable(run.checkpoint_every_s)
    );
    let parts = format!(
        "checkpoints {}, lost work {}, restarts {}, replacement nodes {}",
        Share(run.checkpoint_share),
        Share(run.lost_work_share),
        Share(run.restart_share),
        Share(run.placement_share)
    );
    sheet.line("goodput", format!("{overall}\n{parts}"));
}

fn all_links(sheet: &mut Sheet, summary: &Summary<'_>) {
    for link in links::busiest(summary, usize::MAX) {
        let name = summary.fabric.topology.link_name(link);
        let bytes = Bytes::readable(summary.link_bytes[link.index()]);
        let busy = Share(summary.utilization(link));
        sheet.plain(format!("  {name:<40} {bytes:>10} {busy:>7}"));
    }
}
