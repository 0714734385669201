//! Finds pauses that will never end.

use super::Network;
use crate::error::Error;
use std::collections::BTreeMap;

impl Network<'_> {
    /// The error for a cycle of links that pause each other for good, if there is one.
    pub(crate) fn pause_cycle(&self) -> Option<Error> {
        // For each stopped port, the bytes at its far end by the stopped port that they wait for.
        let stopped = || {
            self.ports
                .arbiters
                .iter()
                .filter(|a| a.is_paused && self.ports.buffers[a.port as usize].is_pausing)
        };
        let mut waits: BTreeMap<usize, BTreeMap<usize, f64>> = stopped()
            .map(|a| (a.port as usize, BTreeMap::new()))
            .collect();
        for (egress, train) in
            stopped().flat_map(|a| a.transit.iter().map(|train| (a.port as usize, train)))
        {
            if let Some(behind) = waits.get_mut(&self.ingress_of(train)) {
                *behind.entry(egress).or_default() +=
                    self.ports.hot[egress].wire_bytes(train) as f64;
            }
        }
        // A port will resume if what waits for other stopped ports is too little to keep it paused.
        loop {
            let stuck_bytes = |behind: &BTreeMap<usize, f64>| {
                behind
                    .iter()
                    .filter(|(next, _)| waits.contains_key(next))
                    .map(|(_, bytes)| bytes)
                    .sum()
            };
            let freed: Vec<usize> = waits
                .iter()
                .filter(|(port, behind)| self.may_resume(**port, stuck_bytes(behind)))
                .map(|(port, _)| *port)
                .collect();
            if freed.is_empty() {
                break;
            }
            waits.retain(|port, _| !freed.contains(port));
        }
        let mut path = vec![*waits.keys().next()?];
        let start = loop {
            let next = *waits[&path[path.len() - 1]]
                .keys()
                .find(|next| waits.contains_key(next))?;
            match path.iter().position(|&port| port == next) {
                Some(start) => break start,
                None => path.push(next),
            }
        };
        let links: Vec<String> = path[start..]
            .iter()
            .map(|&port| self.fabric.topology.link_name(self.ports.uses[port].link))
            .collect();
        Some(Error::job_failed(format!(
            "deadlock by {}: each of these links is paused until the next one moves, and the last waits for the first\n  {}\n\
             Use a fabric without cycles, such as a fat-tree, or a smaller transport.window, or turn flow control off.",
            self.now(),
            links.join("\n  ")
        )))
    }

    /// Whether traffic waits for a NIC that will never drain again.
    pub(crate) fn is_stalled_for_good(&self) -> bool {
        let is_lasting = |port: u32| {
            self.fabric
                .impairments(self.ports.uses[port as usize].link)
                .any(|(_, i)| i.stalled && i.end.is_none())
        };
        self.ports.arbiters.iter().any(|arbiter| {
            arbiter.is_stalled && !arbiter.turns.is_empty() && is_lasting(arbiter.port)
        })
    }

    /// The links into NICs that have stopped draining.
    pub(in crate::engine::chunk) fn stalled_links(&self) -> impl Iterator<Item = String> {
        let stalled = self
            .ports
            .arbiters
            .iter()
            .filter(|arbiter| arbiter.is_stalled);
        stalled.map(|a| {
            format!(
                "{} is paused by a NIC that does not drain",
                self.fabric
                    .topology
                    .link_name(self.ports.uses[a.port as usize].link)
            )
        })
    }
}
