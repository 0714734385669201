//! The one-screen summary of `run`.

use super::assumptions::{assumptions, recovery_phrase};
use super::links;
use super::training::{self, Figures};
use super::words::{Sheet, cluster_phrase, counted, grouped, workload_name, workload_phrase};
use crate::scenario::WorkloadKind;
use crate::study::repeats::Summary;
use crate::study::suspects::suspects;
use crate::topology::{LinkId, Topology};
use crate::units::{Bytes, Duration, Rate, Share};

pub(crate) fn text(summary: &Summary<'_>, lists_links: bool) -> String {
    let (scenario, mut sheet) = (summary.fabric.scenario, Sheet::default());
    sheet.plain(format!(
        "{} ({})\n",
        workload_phrase(scenario, 0),
        cluster_phrase(scenario)
    ));
    answer(&mut sheet, summary);
    sheet.plain("");
    loads(&mut sheet, summary);
    losses(&mut sheet, summary);
    trouble(&mut sheet, summary);
    sheet.plain("");
    sheet.line(
        "assumed",
        [training::text::assumptions(summary), assumptions(summary)]
            .concat()
            .join("\n"),
    );
    if lists_links {
        sheet.plain("");
        for link in links::busiest(summary, usize::MAX) {
            let (name, bytes) = (
                summary.fabric.topology.link_name(link),
                Bytes::readable(summary.link_bytes[link.index()]),
            );
            sheet.plain(format!(
                "  {name:<40} {bytes:>10} {:>7}",
                Share(summary.utilization(link))
            ));
        }
    }
    sheet.finish()
}

fn answer(sheet: &mut Sheet, summary: &Summary<'_>) {
    let (scenario, time, bandwidths) =
        (summary.fabric.scenario, summary.pace, summary.bandwidths());
    let figures = Figures::simulated(summary, 0);
    let [mean, low, high, p50, p99] = [
        time.mean_s,
        time.ci95_s[0],
        time.ci95_s[1],
        time.p50_s,
        time.p99_s,
    ]
    .map(Duration::readable);
    let spread = match summary.repeats.iter().flatten().count() {
        1 if scenario.is_random() => {
            "  (one random draw; --repeats 20 gives error bars)".to_owned()
        }
        1 => String::new(),
        count => format!("  (mean of {count}; 95% interval {low} to {high}; p50 {p50}, p99 {p99})"),
    };
    sheet.line(
        if figures.is_some() { "step" } else { "time" },
        format!("{mean}{spread}"),
    );
    if matches!(
        scenario.workloads[0].kind(),
        WorkloadKind::Collective | WorkloadKind::Flows
    ) {
        sheet.line("algbw", Rate(bandwidths.algbw).to_string());
        sheet.line("busbw", Rate(bandwidths.busbw).to_string());
    }
    let formula_s = summary.analytic_pace_s();
    let gap = match time.mean_s / formula_s {
        ratio if !ratio.is_finite() => String::new(),
        ratio if ratio >= 2.0 => format!("; the simulation takes {ratio:.1} times as long"),
        ratio if (ratio - 1.0).abs() < 5e-4 => "; the simulation agrees".to_owned(),
        ratio => format!(
            "; the simulation takes {:.1}% {}",
            (ratio - 1.0).abs() * 100.0,
            if ratio > 1.0 { "longer" } else { "less" }
        ),
    };
    sheet.line(
        "formula",
        format!(
            "{}{gap}\n{}",
            Duration::readable(formula_s),
            summary.estimates[0].formula
        ),
    );
    if scenario.workloads.len() > 1 {
        let job = |index: usize| {
            let (time_s, unit) = summary.timings[index]
                .map_or((summary.job_times_s[index], ""), |t| {
                    (t.step_s, " per step")
                });
            let slowdown = summary.alone_times_s[index]
                .map(|alone_s| summary.job_times_s[index] / alone_s)
                .filter(|ratio| ratio.is_finite());
            let slowdown = slowdown
                .map(|ratio| format!(", {ratio:.2} times its time alone"))
                .unwrap_or_default();
            format!(
                "{}: {}{unit}{slowdown}",
                workload_name(scenario, index),
                Duration::readable(time_s)
            )
        };
        sheet.line(
            "workloads",
            (0..scenario.workloads.len())
                .map(job)
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }
    if let Some(figures) = figures {
        training::text::details(sheet, scenario, 0, &figures);
    }
}

fn loads(sheet: &mut Sheet, summary: &Summary<'_>) {
    for link in links::busiest(summary, 1)
        .into_iter()
        .filter(|&link| summary.utilization(link) > 0.0)
    {
        let (name, busy) = (
            summary.fabric.topology.link_name(link),
            summary.utilization(link),
        );
        let remark = if busy < 0.5 {
            "; ranks mostly wait for something else than bandwidth"
        } else {
            ""
        };
        sheet.line(
            "bottleneck",
            format!("{name}, busy {} of the time{remark}", Share(busy)),
        );
    }
    let tier = |tier: &links::TierLoad| {
        let (name, used, all) = (
            Topology::tier_name(tier.kind),
            grouped(tier.used_links as f64),
            grouped(tier.links as f64),
        );
        match tier.used_links {
            0 => format!("{name:<14} idle"),
            _ => format!(
                "{name:<14} mean {:>5}, peak {:>5} on {used} of {all} links",
                Share(tier.mean),
                Share(tier.peak)
            ),
        }
    };
    sheet.line(
        "load",
        links::tier_loads(summary)
            .iter()
            .map(tier)
            .collect::<Vec<_>>()
            .join("\n"),
    );
}

/// Congestion, likely faults, and what failures leave of a long run.
fn trouble(sheet: &mut Sheet, summary: &Summary<'_>) {
    let (counters, traffic) = (summary.counters, &summary.first.traffic);
    let event = |count: f64, noun: &str, links: &[(LinkId, u64)]| {
        let worst = links.iter().max_by_key(|(_, count)| *count);
        let place = worst.map(|(link, _)| {
            format!(
                " on {}, most on {}",
                counted(links.len() as u32, "port"),
                summary.fabric.topology.link_name(*link)
            )
        });
        (count > 0.0).then(|| counted(count, noun) + &place.unwrap_or_default())
    };
    let events = [
        event(
            counters.buffer_drops,
            "buffer drop",
            &traffic.dropping_links,
        ),
        event(counters.pauses, "pause", &traffic.paused_links),
        event(counters.ecn_marks, "ECN mark", &[]),
    ];
    sheet.line(
        "congestion",
        events.into_iter().flatten().collect::<Vec<_>>().join("\n"),
    );
    let suspects = suspects(&summary.fabric, &summary.first);
    sheet.line(
        "suspects",
        suspects
            .iter()
            .take(4)
            .map(|suspect| format!("{}: {}", suspect.name, suspect.evidence))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    if let Some(run) = summary.long_run {
        let [goodput, checkpoints, lost, restarts, placement] = [
            run.goodput,
            run.checkpoint_share,
            run.lost_work_share,
            run.restart_share,
            run.placement_share,
        ]
        .map(Share);
        let (failures, every) = (
            counted(run.failures, "failure"),
            Duration::readable(run.checkpoint_every_s),
        );
        let parts = format!(
            "checkpoints {checkpoints}, lost work {lost}, restarts {restarts}, replacement nodes {placement}"
        );
        sheet.line(
            "goodput",
            format!("{goodput} over {failures}, with a checkpoint every {every}\n{parts}"),
        );
    }
}

fn losses(sheet: &mut Sheet, summary: &Summary<'_>) {
    let (counters, path_loss) = (summary.counters, summary.first.traffic.worst_path_loss);
    if path_loss == 0.0 && counters.resent_packets == 0.0 {
        return sheet.line("losses", "none");
    }
    let (lost, resent, timeouts) = (
        counted(counters.link_losses, "packet"),
        grouped(counters.resent_packets),
        counted(counters.timeouts, "timeout"),
    );
    let settings = recovery_phrase(
        summary.fabric.scenario,
        path_loss,
        summary.fabric.limits.timeout,
    );
    sheet.line(
        "losses",
        format!("{lost} lost, {resent} resent, {timeouts}\n{settings}"),
    );
}
