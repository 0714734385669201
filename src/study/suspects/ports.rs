//! Finds faults in the ports' own records: links that went down, and NICs that paused their links or
//! discarded packets.

use super::Suspect;
use crate::fabric::Fabric;
use crate::scenario::FlowControl;
use crate::simulation::Run;
use crate::study::critical_path::longest_first;
use crate::study::pauses::{self, Origin};
use crate::topology::Topology;
use crate::units::{Duration, Instant, Share};

/// A NIC is a suspect if it has paused its link for this share of the run.
const PAUSED_SHARE: f64 = 0.02;

/// The cables that went down during the run, those that were down longest first.
pub(super) fn flapping_links(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    if !fabric.has_outages() {
        return Vec::new();
    }
    let cables = fabric
        .topology
        .fabric_links()
        .filter(|&link| link < Topology::reverse(link));
    let outages = cables.flat_map(|link| {
        let periods = fabric.periods(link, Instant::START + run.time, Fabric::is_down);
        let sudden = periods
            .into_iter()
            .filter(|period| period.start > Instant::START);
        sudden.map(move |period| (link, (period.end - period.start).seconds()))
    });
    let suspect = |(link, down_s)| Suspect {
        name: fabric.topology.link_name(link),
        evidence: format!(
            "its cable went down, for {} in total",
            Duration::readable(down_s)
        ),
    };
    longest_first(outages).into_iter().map(suspect).collect()
}

/// The NICs that have paused their links, those that did so longest first.
pub(super) fn pausing_nics(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    let topology = &fabric.topology;
    let traffic = &run.traffic;
    let whole = Instant::START..Instant::START + run.time;
    let run_s = run.time.seconds();
    let paused = traffic
        .pause_logs
        .iter()
        .map(|(&link, log)| (link, log.within(&whole).seconds()));
    let long = paused.filter(|&(_, paused_s)| paused_s > PAUSED_SHARE * run_s);
    let origins: Vec<_> = long
        .filter_map(
            |(link, paused_s)| match pauses::origin(fabric, traffic, link, &whole) {
                Origin::Nic(nic) => Some((nic, link, paused_s)),
                Origin::Overloaded(_) => None,
            },
        )
        .collect();
    let own = origins
        .iter()
        .filter(|&&(nic, link, _)| topology.ends(link).1 == nic);
    let mut longest: Vec<_> = own.map(|&(nic, _, paused_s)| (nic, paused_s)).collect();
    longest.sort_by(|one, other| other.1.total_cmp(&one.1));
    let suspect = |(nic, paused_s)| {
        let reached = origins.iter().filter(|origin| origin.0 == nic).count() - 1;
        let mut evidence = format!(
            "it paused its link for {}, {} of the run",
            Duration::readable(paused_s),
            Share(paused_s / run_s)
        );
        if reached > 0 {
            evidence += &format!(", and long pauses spread to {reached} of the links before it");
        }
        Suspect {
            name: topology.name(nic),
            evidence,
        }
    };
    longest.into_iter().map(suspect).collect()
}

/// The NICs that discarded packets until senders timed out, those that did so longest first. Without
/// flow control, a stalled NIC counts all that arrives as discarded.
pub(super) fn discarding_nics(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    if !fabric.has_outages() || fabric.scenario.transport.flow_control != FlowControl::None {
        return Vec::new();
    }
    let topology = &fabric.topology;
    let discards = topology.fabric_links().flat_map(|link| {
        let nic = topology.ends(link).1;
        let stalls = fabric.periods(link, Instant::START + run.time, Fabric::is_stalled);
        let with_timeouts = stalls.into_iter().filter(move |stall| {
            run.traffic.timeout_waits.iter().any(|wait| {
                let overlaps = wait.time.start < stall.end && stall.start < wait.time.end;
                overlaps && (wait.nics.0 == nic || wait.nics.1 == nic)
            })
        });
        with_timeouts.map(move |stall| (link, (stall.end - stall.start).seconds()))
    });
    let suspect = |(link, stalled_s)| Suspect {
        name: topology.name(topology.ends(link).1),
        evidence: format!(
            "it discarded all arriving packets for {}, and its connections timed out",
            Duration::readable(stalled_s)
        ),
    };
    longest_first(discards).into_iter().map(suspect).collect()
}
