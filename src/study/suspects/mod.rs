//! Names the links, NICs and GPUs that are likely at fault, from what an operator can see: each
//! connection's recoveries (NAKs and timeouts), throughput and route; the ports' counters of drops
//! and paused time, and their logs of links that went down; and how long ranks computed, and when
//! they entered collectives. It also knows the cluster as it was designed, but never which links
//! are impaired.

mod crossings;
mod gpus;
mod lossy;
mod ports;
mod slow;

use super::level::at_level_of;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::simulation::{self, Recording, Run};
use serde::Serialize;
use std::collections::HashSet;

const MOST_SUSPECTS: usize = 10;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Suspect {
    pub(crate) name: String,
    pub(crate) evidence: String,
}

/// Lists the likeliest suspects first. Links that the evidence cannot tell apart are all named.
pub(crate) fn suspects(fabric: &Fabric<'_>, run: &Run, repeat: u32) -> Vec<Suspect> {
    // Colliding routes make peers differ too, and clearing those takes a second run. That is saved
    // where it could only clear them all.
    let mut impairments = fabric.scenario.impairments.iter();
    let compares_peers = impairments.any(|impairment| impairment.bandwidth_share.0 < 1.0);
    let mut in_network = in_traffic(fabric, run, compares_peers);
    if !in_network.is_empty() {
        let busy = busy_links(fabric, repeat, compares_peers).unwrap_or_else(|| in_network.clone());
        in_network.retain(|suspect| busy.iter().all(|link| link.name != suspect.name));
    }
    let mut found = ports::flapping_links(fabric, run);
    found.extend(ports::discarding_nics(fabric, run));
    found.extend(gpus::slow_gpus(fabric, run));
    found.extend(in_network);
    found.extend(gpus::late_ranks(fabric, run));
    let mut names = HashSet::new();
    found.retain(|suspect| names.insert(suspect.name.clone()));
    found.truncate(MOST_SUSPECTS);
    found
}

/// What the traffic's counters point to.
fn in_traffic(fabric: &Fabric<'_>, run: &Run, compares_peers: bool) -> Vec<Suspect> {
    let mut found = ports::pausing_nics(fabric, run);
    found.extend(lossy::lossy_links(fabric, run));
    found.extend(slow::slow_links(fabric, run, compares_peers));
    found
}

/// The links that look as bad when the cluster is as designed, since traffic alone does that to
/// them. It is `None` if the run was itself of that cluster.
fn busy_links(fabric: &Fabric<'_>, repeat: u32, compares_peers: bool) -> Option<Vec<Suspect>> {
    let mut design = at_level_of(fabric.scenario.clone(), fabric);
    if design.impairments.is_empty() {
        return None;
    }
    design.impairments.clear();
    let on_design = || -> Result<Vec<Suspect>> {
        let sound = Fabric::new(&design)?;
        let run = simulation::run(&sound, repeat, Recording::default(), &|_| Ok(()))?;
        Ok(in_traffic(&sound, &run, compares_peers))
    };
    Some(on_design().unwrap_or_default())
}
