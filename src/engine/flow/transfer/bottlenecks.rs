//! The ports of a transfer that can be overloaded, which are the only ones that the steps follow.
//!
//! A port cannot be overloaded while the most that its live transfers can send fits its capacity.
//! That holds for nearly all ports of a large run.

use super::{Scratch, Transfer};
use crate::engine::flow::phase::Hop;
use crate::engine::flow::port::{Load, PortId, Ports};
use crate::engine::flow::step::sooner;

const UNCHOSEN: u32 = u32::MAX;

/// Once a port is chosen, it stays so until the transfer's routes change.
#[derive(Default)]
pub(super) struct Bottlenecks {
    pub(super) ports: Vec<PortId>,
    /// For each port in `ports`: the load that the port knows of, with its bytes counted from the
    /// start of the transfer, and the bytes of the streams that are done.
    pub(super) posted: Vec<Load>,
    pub(super) settled: Vec<f64>,
    /// For each port of the phase, its place among the chosen.
    places: Vec<u32>,
    /// The hops at the chosen ports, and where those of each stream begin.
    hops: Vec<Hop>,
    starts: Vec<u32>,
    /// The count of `Claims::overloads` at the last choice.
    overloads: u64,
    has_announced: bool,
}

impl Bottlenecks {
    #[inline]
    pub(super) fn hops_of(&self, stream: usize) -> &[Hop] {
        match self.starts.get(stream..stream + 2) {
            Some(&[start, end]) => &self.hops[start as usize..end as usize],
            _ => &[],
        }
    }
}

impl Transfer {
    pub(crate) fn has_bottlenecks(&self) -> bool {
        !self.bottlenecks.ports.is_empty()
    }

    pub(crate) fn has_changed_bottleneck(&self, ports: &Ports<'_>) -> bool {
        let mut chosen = self.bottlenecks.ports.iter();
        chosen.any(|&port| ports.has_changed(port))
    }

    /// Tells the ports that the transfer is live.
    pub(crate) fn claim_ports(&mut self, ports: &mut Ports<'_>) {
        self.bottlenecks.overloads = 0;
        for &port in &self.bottlenecks.ports {
            ports.claims.follow(port);
        }
        for (&port, usage) in self.phase.ports.iter().zip(&self.phase.usages) {
            ports.claims.claim(port, usage.peak_rate);
        }
    }

    /// Tells the ports about what it brings, once it has been live for a step.
    pub(crate) fn announce_rates(&mut self, ports: &mut Ports<'_>) {
        if std::mem::replace(&mut self.bottlenecks.has_announced, true) {
            return;
        }
        let per_s = 1.0 / self.phase.totals.least_s;
        for (&port, usage) in self.phase.ports.iter().zip(&self.phase.usages) {
            ports.claims.announce(port, usage.bytes * per_s);
        }
    }

    pub(crate) fn release_ports(&mut self, ports: &mut Ports<'_>) {
        for &port in &self.bottlenecks.ports {
            ports.claims.unfollow(port);
        }
        let has_announced = std::mem::take(&mut self.bottlenecks.has_announced);
        let per_s = f64::from(has_announced) / self.phase.totals.least_s;
        for (&port, usage) in self.phase.ports.iter().zip(&self.phase.usages) {
            ports
                .claims
                .release(port, usage.peak_rate, usage.bytes * per_s);
        }
    }

    /// Takes in the ports that can be overloaded from the step with that number and start on.
    pub(crate) fn choose_bottlenecks(
        &mut self,
        number: u32,
        start_s: f64,
        ports: &mut Ports<'_>,
        scratch: &mut Scratch,
    ) {
        let scratch = &mut scratch.hops;
        let chosen = &mut self.bottlenecks;
        if std::mem::replace(&mut chosen.overloads, ports.claims.overloads())
            == ports.claims.overloads()
        {
            return;
        }
        let known = chosen.ports.len();
        if known == 0
            && !self
                .phase
                .ports
                .iter()
                .any(|&port| ports.claims.may_overload(port))
        {
            return;
        }
        chosen.places.resize(self.phase.ports.len(), UNCHOSEN);
        for (place, &port) in chosen.places.iter_mut().zip(&self.phase.ports) {
            if ports.claims.may_overload(port) & (*place == UNCHOSEN) {
                *place = chosen.ports.len() as u32;
                chosen.ports.push(port);
                ports.claims.follow(port);
            }
        }
        if chosen.ports.len() == known {
            return;
        }
        chosen.posted.resize(chosen.ports.len(), Load::default());
        chosen.settled.resize(chosen.ports.len(), 0.0);
        chosen.starts.clear();
        chosen.starts.push(0);
        // Each hop is written, and the next overwrites it unless it is chosen. That needs no branch.
        scratch.resize(scratch.len().max(self.phase.hops.len() + 1), Hop::default());
        let mut count = 0;
        for (stream, progress) in self.phase.streams.iter().zip(&self.progress) {
            let mut begins_path = true;
            let hops = if progress.is_done {
                &[]
            } else {
                self.phase.hops_of(stream)
            };
            for hop in hops {
                begins_path |= hop.begins_path;
                let port = chosen.places[hop.port as usize];
                scratch[count] = Hop {
                    port,
                    begins_path,
                    ..*hop
                };
                let is_chosen = (port != UNCHOSEN) & !hop.is_behind_queue;
                count += usize::from(is_chosen);
                begins_path &= !is_chosen;
            }
            chosen.starts.push(count as u32);
        }
        chosen.hops.clear();
        chosen.hops.extend_from_slice(&scratch[..count]);
        if self.history.end_s() <= start_s {
            self.post_past(known, number, start_s, ports);
        }
    }

    /// What has reached the newly chosen ports before the step is no load for them.
    fn post_past(&mut self, known: usize, number: u32, start_s: f64, ports: &Ports<'_>) {
        let mut posted = std::mem::take(&mut self.bottlenecks.posted);
        for (index, stream) in self.phase.streams.iter().enumerate() {
            let hops = self.bottlenecks.hops_of(index);
            if hops.iter().fold(0, |most, hop| hop.port.max(most)) < known as u32 {
                continue;
            }
            let sent_before =
                |wait_s| sooner(self.sent_before(index, start_s - wait_s), stream.messages);
            let sent = sent_before(0.0);
            let mut wait_s = 0.0;
            for hop in hops {
                wait_s *= f64::from(!hop.begins_path);
                if hop.port as usize >= known {
                    let arrived = if wait_s > 0.0 {
                        sent_before(wait_s)
                    } else {
                        sent
                    };
                    posted[hop.port as usize].bytes += arrived * self.message_bytes(index, hop);
                }
                if self.has_ordered_waits {
                    wait_s += ports.start_wait_s(self.bottlenecks.ports[hop.port as usize], number);
                }
            }
        }
        self.bottlenecks.posted = posted;
    }

    /// The bytes that each message so far has put on a hop, with what was sent again.
    fn message_bytes(&self, stream: usize, hop: &Hop) -> f64 {
        let mut sends = 1.0;
        if hop.carries_resends && self.resent(stream) > 0.0 {
            sends += self.resent(stream)
                / sooner(
                    self.progress[stream].sent,
                    self.phase.streams[stream].messages,
                );
        }
        sends * self.phase.streams[stream].bytes * f64::from(hop.share)
    }

    /// A stream is done, and has no further part in the sweeps.
    pub(super) fn settle(&mut self, stream: usize) {
        for place in 0..self.bottlenecks.hops_of(stream).len() {
            let hop = self.bottlenecks.hops_of(stream)[place];
            let bytes = self.phase.streams[stream].messages * self.message_bytes(stream, &hop);
            self.bottlenecks.settled[hop.port as usize] += bytes;
        }
    }

    /// Counts the bytes that the transfer has put on its ports, times `sign`.
    pub(crate) fn carry(&self, ports: &mut Ports<'_>, sign: f64) {
        if self.is_done() && self.resent.is_empty() {
            for (&port, usage) in self.phase.ports.iter().zip(&self.phase.usages) {
                ports.claims.carry(port, sign * usage.bytes);
            }
            return;
        }
        for (index, stream) in self.phase.streams.iter().enumerate() {
            let sent = stream.messages * self.sent_share(index);
            for hop in self.phase.hops_of(stream) {
                let messages = sent + self.resent(index) * f64::from(hop.carries_resends);
                let bytes = messages * stream.bytes * f64::from(hop.share);
                ports
                    .claims
                    .carry(self.phase.ports[hop.port as usize], sign * bytes);
            }
        }
    }
}
