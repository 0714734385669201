//! Names the links and ranks that are likely at fault, from what an operator can see: each
//! connection's recoveries (NAKs and timeouts), throughput and route, the switches' drop and pause
//! counters, and when ranks entered collectives. It also knows the cluster as it was designed,
//! but never which links are impaired.

mod crossings;
mod lossy;
mod slow;

use super::level::at_level_of;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::simulation::{self, Recording, Run};
use crate::units::{Duration, Share};
use serde::Serialize;
use std::cmp::Reverse;

const MOST_SUSPECTS: usize = 10;
/// A rank is late if the others waited for it alone for this share of the run.
const LATE_SHARE: f64 = 0.05;
/// A late rank must also exceed the median lateness by this factor.
const LATE_CONTRAST: u64 = 4;
/// The median lateness is taken as zero if fewer ranks than this were ever last.
const FEWEST_FOR_MEDIAN: usize = 4;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Suspect {
    pub(crate) name: String,
    pub(crate) evidence: String,
}

/// Lists the likeliest suspects first. Links that the evidence cannot tell apart are all named.
pub(crate) fn suspects(fabric: &Fabric<'_>, run: &Run, repeat: u32) -> Vec<Suspect> {
    let mut found = lossy::lossy_links(fabric, run);
    found.extend(slow::slow_links(fabric, run));
    if !found.is_empty() {
        let busy = busy_links(fabric, repeat).unwrap_or_else(|| found.clone());
        found.retain(|suspect| busy.iter().all(|link| link.name != suspect.name));
    }
    found.extend(late_ranks(fabric, run));
    found.truncate(MOST_SUSPECTS);
    found
}

/// The links that look as bad when the cluster is as designed, since traffic alone does that to
/// them. It is `None` if the run was itself of that cluster.
fn busy_links(fabric: &Fabric<'_>, repeat: u32) -> Option<Vec<Suspect>> {
    let mut design = at_level_of(fabric.scenario.clone(), fabric);
    if design.impairments.is_empty() {
        return None;
    }
    design.impairments.clear();
    let on_design = || -> Result<Vec<Suspect>> {
        let sound = Fabric::new(&design)?;
        let run = simulation::run(&sound, repeat, Recording::default(), &|_| Ok(()))?;
        let mut links = lossy::lossy_links(&sound, &run);
        links.extend(slow::slow_links(&sound, &run));
        Ok(links)
    };
    Some(on_design().unwrap_or_default())
}

fn late_ranks(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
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
