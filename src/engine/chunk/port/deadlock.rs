//! Finds pauses that will never end.

use super::arbiter::Arbiter;
use super::{PortId, Ports};
use crate::engine::chunk::route::Hops;
use crate::error::Error;
use crate::units::Instant;
use std::collections::BTreeMap;

/// For each paused port, the bytes at its far end that wait for each other paused port.
type Waits = BTreeMap<PortId, BTreeMap<PortId, f64>>;

impl Ports<'_> {
    /// The error for a cycle of links that pause each other for good, if there is one.
    pub(crate) fn pause_cycle(&self, hops: &Hops, now: Instant) -> Option<Error> {
        let mut waits = self.waits_among_paused(hops);
        self.remove_those_that_will_resume(&mut waits);
        let cycle = find_cycle(&waits)?;
        let links: Vec<String> = cycle.into_iter().map(|port| self.name(port)).collect();
        Some(Error::job_failed(format!(
            "deadlock by {now}: these links form a pause cycle, in which each link is paused \
             until the next one drains, and the last waits for the first\n  {}\nUse a fabric \
             without cycles, such as a fat-tree, or a smaller transport.window, or turn flow \
             control off.",
            links.join("\n  ")
        )))
    }

    fn waits_among_paused(&self, hops: &Hops) -> Waits {
        let is_paused =
            |arbiter: &&Arbiter| arbiter.is_paused && self.buffers[arbiter.port].is_pausing();
        let paused = || self.arbiters.iter().filter(is_paused);
        let mut waits: Waits = paused()
            .map(|arbiter| (arbiter.port, BTreeMap::new()))
            .collect();
        for arbiter in paused() {
            for train in arbiter.waiting_trains() {
                if let Some(behind) = waits.get_mut(&hops.crossing(train.hop).ingress) {
                    let bytes = self[arbiter.port].wire_bytes(train) as f64;
                    *behind.entry(arbiter.port).or_default() += bytes;
                }
            }
        }
        waits
    }

    /// A port will resume if what waits for other stuck ports is too little to keep it paused.
    fn remove_those_that_will_resume(&self, waits: &mut Waits) {
        loop {
            let mut resuming = Vec::new();
            for (&port, behind) in waits.iter() {
                let stuck = behind.iter().filter(|(next, _)| waits.contains_key(next));
                if self.buffers[port].would_resume_at(stuck.map(|(_, bytes)| bytes).sum()) {
                    resuming.push(port);
                }
            }
            if resuming.is_empty() {
                return;
            }
            waits.retain(|port, _| !resuming.contains(port));
        }
    }

    /// Whether traffic waits for a NIC that will never drain again.
    pub(crate) fn is_stalled_for_good(&self) -> bool {
        self.arbiters.iter().any(|arbiter| {
            let mut impairments = self.fabric.impairments(self.link(arbiter.port));
            arbiter.is_stalled
                && arbiter.first_in_line().is_some()
                && impairments
                    .any(|(_, impairment)| impairment.stalled && impairment.end().is_none())
        })
    }

    /// A sentence for each link into a NIC that has stopped draining.
    pub(crate) fn stalls(&self) -> impl Iterator<Item = String> {
        let stalled = self.arbiters.iter().filter(|arbiter| arbiter.is_stalled);
        let links = stalled.map(|arbiter| self.name(arbiter.port));
        links
            .map(|link| format!("{link} is paused by a NIC that does not drain its receive buffer"))
    }
}

/// Follows the waits from the first port until one comes up again.
fn find_cycle(waits: &Waits) -> Option<Vec<PortId>> {
    let mut port = *waits.keys().next()?;
    let mut path = Vec::new();
    loop {
        path.push(port);
        port = *waits[&port].keys().find(|next| waits.contains_key(next))?;
        if let Some(start) = path.iter().position(|&seen| seen == port) {
            return Some(path.split_off(start));
        }
    }
}
