//! Learns what each candidate costs, by running the same random draw again with that one mended.

use super::candidates::{Candidate, candidates};
use super::{CriticalPath, Place, SegmentKind};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{FlowControl, keywords};
use crate::simulation::{self, Recording};
use crate::study::level::at_level_of;
use crate::study::repeats::Summary;
use crate::study::{Parts, Progress, unless_cancelled};
use crate::topology::{DeviceId, LinkId};
use crate::units::Duration;
use rayon::prelude::*;

/// So many candidates are tried, each with one simulation.
pub(crate) const MOST_TRIALS: usize = 10;
/// A candidate is a culprit if it costs this share of the run.
const LEAST_COST: f64 = 0.005;
/// A fault costs little but one timeout if the timeouts on the path, the longest of them and the
/// fault's cost are all within this factor.
const ONE_TIMEOUT: f64 = 1.3;

keywords! {
    CulpritKind { Gpu = "gpu", Link = "link", Timeout = "timeout", Pause = "pause", Job = "job" }
}

/// What is wrong with a culprit.
#[derive(Debug, Clone)]
pub(crate) enum Trouble {
    /// These GPUs of one node are stragglers.
    Stragglers(Vec<u32>),
    /// These impairments of the scenario lie on these links.
    Fault {
        impairments: Vec<usize>,
        links: Vec<LinkId>,
    },
    Overload(LinkId),
    /// The path has waited so long for timeouts from one NIC to another.
    Timeouts {
        nics: [DeviceId; 2],
        waited: Duration,
    },
    /// The workload with this index shares links with the path.
    Job(usize),
}

#[derive(Debug, Clone)]
pub(crate) struct Culprit {
    pub(crate) kind: CulpritKind,
    pub(crate) trouble: Trouble,
    /// What the run would gain if this one thing were sound.
    pub(crate) cost: Duration,
}

/// The culprits of the first repeat that finished, worst first. An error is a cancellation.
pub(crate) fn culprits(
    summary: &Summary<'_>,
    path: &CriticalPath,
    progress: Progress<'_>,
) -> Result<Vec<Culprit>> {
    let run = &summary.first;
    let mut candidates = candidates(&summary.fabric, run, path);
    candidates.truncate(MOST_TRIALS);
    let parts = Parts::new(progress, candidates.len());
    let attempt = |(number, candidate): (usize, Candidate)| {
        let time = time_if_mended(summary, &candidate, &|share| parts.report(number, share));
        // A job that fails without the candidate has gained nothing.
        let cost = run
            .time
            .saturating_sub(unless_cancelled(time)?.unwrap_or(run.time));
        parts.report(number, 1.0)?;
        Ok(culprit(&summary.fabric, path, candidate, cost))
    };
    let attempts = candidates
        .into_par_iter()
        .enumerate()
        .with_max_len(1)
        .map(attempt);
    let mut culprits: Vec<Culprit> = attempts.collect::<Result<_>>()?;
    culprits.retain(|culprit| culprit.cost.seconds() > LEAST_COST * run.time.seconds());
    culprits.sort_by_key(|culprit| std::cmp::Reverse(culprit.cost));
    Ok(culprits)
}

fn time_if_mended(
    summary: &Summary<'_>,
    candidate: &Candidate,
    progress: Progress<'_>,
) -> Result<Duration> {
    let given = &summary.fabric;
    let mut scenario = at_level_of(given.scenario.clone(), given);
    candidate.mend(&mut scenario, &given.topology);
    let mut fabric = Fabric::new(&scenario)?;
    if let Candidate::Timeouts(sender, receiver) = *candidate {
        fabric.spared_nics = Some((sender, receiver));
    }
    let run = simulation::run(
        &fabric,
        summary.first_repeat(),
        Recording::default(),
        progress,
    )?;
    Ok(run.time)
}

fn culprit(
    fabric: &Fabric<'_>,
    path: &CriticalPath,
    candidate: Candidate,
    cost: Duration,
) -> Culprit {
    let (kind, trouble) = match candidate {
        Candidate::Gpus(gpus) => (CulpritKind::Gpu, Trouble::Stragglers(gpus)),
        Candidate::Fault { impairments, links } => {
            let kind = kind_of_fault(fabric, path, &impairments, cost);
            (kind, Trouble::Fault { impairments, links })
        }
        Candidate::Overload(link) => (CulpritKind::Link, Trouble::Overload(link)),
        Candidate::Timeouts(sender, receiver) => {
            let timeouts = path.of_kind(SegmentKind::Timeout);
            let own =
                timeouts.filter(|segment| segment.place == Place::Connection(sender, receiver));
            let trouble = Trouble::Timeouts {
                nics: [sender, receiver],
                waited: own.map(|segment| segment.length()).sum(),
            };
            (CulpritKind::Timeout, trouble)
        }
        Candidate::Job(job) => (CulpritKind::Job, Trouble::Job(job)),
    };
    Culprit {
        kind,
        trouble,
        cost,
    }
}

fn kind_of_fault(
    fabric: &Fabric<'_>,
    path: &CriticalPath,
    impairments: &[usize],
    cost: Duration,
) -> CulpritKind {
    let scenario = fabric.scenario;
    let stalls = impairments
        .iter()
        .any(|&index| scenario.impairments[index].stalled);
    if stalls && scenario.transport.flow_control != FlowControl::None {
        return CulpritKind::Pause;
    }
    let times = [cost, path.total(SegmentKind::Timeout), path.longest_timeout];
    let [least, most] = [times.iter().min(), times.iter().max()]
        .map(|time| time.map_or(0.0, |time| time.seconds()));
    if most <= ONE_TIMEOUT * least {
        CulpritKind::Timeout
    } else {
        CulpritKind::Link
    }
}
