//! Segments and culprits in words.

use crate::fabric::Fabric;
use crate::report::words::workload_name;
use crate::scenario::{Algorithm, Impairment, Op, Straggler};
use crate::study::critical_path::{Culprit, CulpritKind, Place, Segment, SegmentKind, Trouble};
use crate::study::explain::Explanation;
use crate::study::repeats::Summary;
use crate::topology::{DeviceId, LinkId};
use crate::units::{Bytes, Duration, Instant, Share, significant};
use crate::workload::Dependency;

/// The answer in one sentence: the worst culprit, or else what the path mostly consists of.
pub(crate) fn sentence(summary: &Summary<'_>, explanation: &Explanation) -> String {
    let run_s = summary.first.time.seconds();
    let subject = subject(summary);
    if let Some(culprit) = explanation.culprits.first() {
        return format!(
            "{} {}, which cost {subject} {} ({:.0}%).",
            culprit_name(&summary.fabric, &culprit.trouble),
            trouble_phrase(summary, culprit),
            Duration::readable(culprit.cost.seconds()),
            100.0 * culprit.cost.seconds() / run_s
        );
    }
    let path = &explanation.path;
    let totals = SegmentKind::ALL
        .iter()
        .map(|&kind| (path.total(kind), kind));
    match totals.max().filter(|&(total, _)| total > Duration::ZERO) {
        Some((total, SegmentKind::Timeout)) => format!(
            "No single link is to blame, but {:.0}% of the critical path of {subject} is retransmission \
             timeouts of {} each; transport.timeout sets their length.",
            100.0 * total.seconds() / run_s,
            Duration::readable(summary.limits().timeout.seconds())
        ),
        Some((total, kind)) => format!(
            "No single GPU, link or job slowed {subject}, whose critical path is {:.0}% {}.",
            100.0 * total.seconds() / run_s,
            if kind == SegmentKind::Pause {
                format!("{kind}s")
            } else {
                kind.to_string()
            }
        ),
        None => "The run takes no time.".to_owned(),
    }
}

/// What the path is of: `this step`, `this run` or one of several repeats.
pub(super) fn subject(summary: &Summary<'_>) -> String {
    let jobs = &summary.first.jobs;
    let steps = jobs[0]
        .training
        .as_ref()
        .map(|training| training.steps.len());
    if summary.repeats.len() > 1 && summary.fabric.scenario.is_random() {
        match summary.first_repeat() {
            0 => "the first repeat".to_owned(),
            _ => "the first repeat that finished".to_owned(),
        }
    } else if jobs.len() == 1 && steps == Some(1) {
        "this step".to_owned()
    } else {
        "this run".to_owned()
    }
}

fn connection_name(fabric: &Fabric<'_>, nics: [DeviceId; 2]) -> String {
    nics.map(|nic| fabric.topology.name(nic)).join("->")
}

fn gpu_name(fabric: &Fabric<'_>, gpu: u32) -> String {
    fabric.topology.name(fabric.topology.gpu(gpu))
}

/// The segment's device, link or connection, or else its operation.
pub(crate) fn segment_name(fabric: &Fabric<'_>, segment: &Segment) -> String {
    match (segment.place, &segment.dependency) {
        (Place::Link(link), _) => fabric.topology.link_name(link),
        (Place::Nic(nic), _) => fabric.topology.name(nic),
        (Place::Connection(sender, receiver), _) => connection_name(fabric, [sender, receiver]),
        (Place::Everywhere, Dependency::Operation(group) | Dependency::Reused(group)) => {
            let call = group.call;
            let is_send = group.gpus.len() == 2
                && call.op == Op::Reduce
                && call.algorithm == Algorithm::Direct;
            let op = if is_send {
                "send".to_owned()
            } else {
                call.op.to_string()
            };
            format!("{op} of {}", Bytes(call.size))
        }
        (Place::Everywhere, Dependency::Flow(flow)) => format!("flow of {}", Bytes(flow.bytes)),
        _ => gpu_name(fabric, segment.gpu),
    }
}

pub(super) fn culprit_name(fabric: &Fabric<'_>, trouble: &Trouble) -> String {
    let topology = &fabric.topology;
    match trouble {
        Trouble::Stragglers(gpus) if gpus.len() == 1 => gpu_name(fabric, gpus[0]),
        Trouble::Stragglers(gpus) => topology.host_name(topology.node_of(gpus[0])),
        Trouble::Fault { impairments, .. } => {
            fabric.scenario.impairments[impairments[0]].on.clone()
        }
        Trouble::Overload(link) => topology.link_name(*link),
        Trouble::Timeouts { nics, .. } => connection_name(fabric, *nics),
        Trouble::Job(job) => workload_name(fabric.scenario, *job),
    }
}

/// What a culprit did, as the rest of a sentence that starts with its name.
pub(super) fn trouble_phrase(summary: &Summary<'_>, culprit: &Culprit) -> String {
    let fabric = &summary.fabric;
    let scenario = fabric.scenario;
    let mut phrases: Vec<String> = match &culprit.trouble {
        Trouble::Stragglers(gpus) => {
            let names_it = |one: &&Straggler| {
                one.ranks
                    .as_ref()
                    .is_none_or(|ranks| ranks.0.contains(&gpus[0]))
            };
            scenario
                .stragglers
                .iter()
                .filter(names_it)
                .flat_map(straggler_phrases)
                .collect()
        }
        Trouble::Fault { impairments, links } => {
            let impairments = impairments
                .iter()
                .map(|&index| &scenario.impairments[index]);
            impairments
                .flat_map(|impairment| impairment_phrases(summary, impairment, links))
                .collect()
        }
        Trouble::Overload(_) => vec!["was given more traffic than it could carry".to_owned()],
        Trouble::Timeouts { waited, .. } => {
            let waited = Duration::readable(waited.seconds());
            return format!("lost packets and waited {waited} for its retransmission timer");
        }
        Trouble::Job(_) => {
            let slowed = workload_name(scenario, summary.first.last_job.into());
            vec![format!("competed with {slowed} for links")]
        }
    };
    if culprit.kind == CulpritKind::Timeout {
        phrases.push("caused a timeout".to_owned());
    }
    phrases.dedup();
    phrases.join(" and ")
}

fn straggler_phrases(straggler: &Straggler) -> impl Iterator<Item = String> {
    let slowdown = significant(straggler.slowdown, 3);
    [
        (straggler.delay > Duration::ZERO).then(|| format!("started {} late", straggler.delay)),
        (straggler.slowdown > 1.0).then(|| format!("took {slowdown} times as long to compute")),
        (straggler.noise.0 > 0.0)
            .then(|| format!("varied by {} in its compute time", straggler.noise)),
    ]
    .into_iter()
    .flatten()
}

/// `links` are those of the fault that the impairment is part of.
fn impairment_phrases(
    summary: &Summary<'_>,
    impairment: &Impairment,
    links: &[LinkId],
) -> impl Iterator<Item = String> {
    let length = |is_in_state| {
        let end = Instant::START + summary.first.time;
        let on_link = |&link: &LinkId| {
            let periods = summary.fabric.periods(link, end, is_in_state);
            periods
                .iter()
                .map(|period| period.end - period.start)
                .sum::<Duration>()
        };
        match links.iter().map(on_link).max() {
            Some(length) if length < summary.first.time => {
                format!(" for {}", Duration::readable(length.seconds()))
            }
            _ => String::new(),
        }
    };
    let when = if impairment.is_timed() {
        " for part of the time"
    } else {
        ""
    };
    let loss = Share(impairment.packet_loss());
    let share = impairment.bandwidth_share;
    [
        impairment
            .down
            .then(|| format!("was down{}", length(Fabric::is_down))),
        impairment
            .stalled
            .then(|| format!("was stalled{}", length(Fabric::is_stalled))),
        (share.0 < 1.0).then(|| format!("ran at {share} of its rate{when}")),
        (loss.0 > 0.0).then(|| format!("lost {loss} of its packets{when}")),
        (impairment.latency > Duration::ZERO)
            .then(|| format!("added {} of latency{when}", impairment.latency)),
        impairment
            .jitter()
            .map(|jitter| format!("added a mean {} of jitter{when}", jitter.mean())),
    ]
    .into_iter()
    .flatten()
}
