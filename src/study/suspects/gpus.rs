//! Finds GPUs that compute for longer than their peers, or that keep collectives waiting.

use super::Suspect;
use crate::fabric::Fabric;
use crate::simulation::Run;
use crate::units::{Duration, Share, significant};
use crate::workload::JobOutcome;
use statrs::statistics::{Data, Median};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A GPU is slow if it computes for this many times as long as its peers,
const LEAST_SLOWDOWN: f64 = 1.05;
/// and if that is this many times the job's median deviation, which is about 5 standard deviations.
const LEAST_DEVIATIONS: f64 = 7.5;
/// A rank is late if the others waited for it alone for this share of the run.
const LATE_SHARE: f64 = 0.05;
/// A late rank must also exceed the median lateness by this factor.
const LATE_CONTRAST: u64 = 4;
/// The median lateness is taken as zero if fewer ranks than this were ever last.
const FEWEST_FOR_MEDIAN: usize = 4;

/// The slowest come first.
pub(super) fn slow_gpus(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    let mut slow: Vec<SlowGpu> = run.jobs.iter().flat_map(slow_in_job).collect();
    slow.sort_by(|one, other| other.slowdown().total_cmp(&one.slowdown()));
    let suspect = |slow: SlowGpu| Suspect {
        name: fabric.topology.name(fabric.topology.gpu(slow.gpu)),
        evidence: format!(
            "rank {} computed for {}, {} times as long as the GPUs with the same work",
            slow.gpu,
            slow.time,
            significant(slow.slowdown(), 3)
        ),
    };
    slow.into_iter().map(suspect).collect()
}

struct SlowGpu {
    gpu: u32,
    time: Duration,
    /// The median of the GPUs that do the same work.
    usual: Duration,
}

impl SlowGpu {
    fn slowdown(&self) -> f64 {
        self.time.seconds() / self.usual.seconds()
    }
}

fn slow_in_job(job: &JobOutcome) -> Vec<SlowGpu> {
    let Some(training) = &job.training else {
        return Vec::new();
    };
    let mut by_role: BTreeMap<_, Vec<Duration>> = BTreeMap::new();
    for rank in &training.compute {
        by_role.entry(rank.role).or_default().push(rank.time);
    }
    by_role.values_mut().for_each(|times| times.sort_unstable());
    let gpus = job.ranks.iter().zip(&training.compute).map(|(&gpu, rank)| {
        let peers = &by_role[&rank.role];
        SlowGpu {
            gpu,
            time: rank.time,
            usual: peers[(peers.len() - 1) / 2],
        }
    });
    let mut gpus: Vec<SlowGpu> = gpus.filter(|gpu| gpu.usual > Duration::ZERO).collect();
    let deviations: Vec<f64> = gpus.iter().map(|gpu| gpu.slowdown().ln().abs()).collect();
    let least = (LEAST_DEVIATIONS * Data::new(deviations).median())
        .exp()
        .max(LEAST_SLOWDOWN);
    gpus.retain(|gpu| gpu.slowdown() > least);
    gpus
}

pub(super) fn late_ranks(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    let mut late: Vec<_> = run.lateness.iter().collect();
    late.sort_unstable_by_key(|&(rank, lateness)| Reverse((lateness, rank)));
    // Some rank is always last, so only one that stands out from the other late ones is at fault.
    let median = if late.len() >= FEWEST_FOR_MEDIAN {
        let (_, &lateness) = late[late.len() / 2];
        lateness
    } else {
        Duration::ZERO
    };

    let run_s = run.time.seconds();
    let mut found = Vec::new();
    for (&rank, &lateness) in late {
        if lateness.seconds() > LATE_SHARE * run_s && lateness > median * LATE_CONTRAST {
            found.push(Suspect {
                name: fabric.topology.name(fabric.topology.gpu(rank)),
                evidence: format!(
                    "rank {rank} entered collectives last by {lateness}, {} of the run",
                    Share(lateness.seconds() / run_s)
                ),
            });
        }
    }
    found
}
