//! What a run counts.

use super::{Network, event::Event};
use crate::event::Key;
use crate::topology::{DeviceId, LinkId};
use crate::units::Duration;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

/// Sampling stops here, so that a short interval cannot exhaust memory.
const MOST_SAMPLES: usize = 20_000_000;

/// Whole numbers for one run, and means over several.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub(crate) struct Counters<T = u64> {
    pub(crate) events: T,
    /// Packets times the links that each crossed.
    pub(crate) packet_hops: T,
    pub(crate) link_losses: T,
    pub(crate) buffer_drops: T,
    pub(crate) resent_packets: T,
    pub(crate) timeouts: T,
    /// PFC pause frames, or the times that a sender ran out of credits.
    pub(crate) pauses: T,
    pub(crate) ecn_marks: T,
}

impl<T: Copy> Counters<T> {
    pub(crate) fn combine<U: Copy, V>(
        self,
        other: Counters<U>,
        with: impl Fn(T, U) -> V,
    ) -> Counters<V> {
        Counters {
            events: with(self.events, other.events),
            packet_hops: with(self.packet_hops, other.packet_hops),
            link_losses: with(self.link_losses, other.link_losses),
            resent_packets: with(self.resent_packets, other.resent_packets),
            buffer_drops: with(self.buffer_drops, other.buffer_drops),
            pauses: with(self.pauses, other.pauses),
            ecn_marks: with(self.ecn_marks, other.ecn_marks),
            timeouts: with(self.timeouts, other.timeouts),
        }
    }
}

/// The bytes waiting at one port, or pool of ports, at one time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct QueueSample {
    pub(crate) time: Duration,
    /// Of a pool, its first link.
    pub(crate) link: LinkId,
    /// Per link of the pool.
    pub(crate) bytes: f64,
    pub(crate) is_paused: bool,
}

/// Counts each NIC's queue pairs. A connection that is opened again for a later call is the same one.
#[derive(Default)]
pub(super) struct QueuePairs {
    known: FxHashSet<u64>,
    by_nic: FxHashMap<DeviceId, u32>,
}

impl QueuePairs {
    /// Returns the most that one of the two NICs now has.
    pub(super) fn add(&mut self, identity: Key, nics: (DeviceId, DeviceId), count: u32) -> u32 {
        let added = if self.known.insert(identity.0) {
            count
        } else {
            0
        };
        let totals = [nics.0, nics.1].map(|nic| {
            *self
                .by_nic
                .entry(nic)
                .and_modify(|total| *total += added)
                .or_insert(added)
        });
        totals[0].max(totals[1])
    }
}

/// What the network did in one run.
#[derive(Debug, Clone, Default)]
pub(crate) struct Traffic {
    pub(crate) counters: Counters,
    /// By link, with headers and resends.
    pub(crate) link_bytes: Vec<f64>,
    /// Payload handed over to be sent, and payload that has reached its GPU.
    pub(crate) submitted_bytes: u64,
    pub(crate) delivered_bytes: u64,
    /// The share of packets that the worst route loses on its links.
    pub(crate) worst_path_loss: f64,
    /// The payload of the largest chunk on a contended connection; zero if there was none.
    pub(crate) largest_chunk: u64,
    /// Whether any connection sent whole messages.
    pub(crate) sent_whole_messages: bool,
    /// The most on any NIC, sending and receiving.
    pub(crate) queue_pairs_per_nic: u32,
    /// The links that were paused, or whose buffers dropped, with how often; pools go by their first link.
    pub(crate) paused_links: Vec<(LinkId, u64)>,
    pub(crate) dropping_links: Vec<(LinkId, u64)>,
    pub(crate) observations: Vec<super::Observation>,
    /// Only ports with a queue or a pause are listed.
    pub(crate) queues: Vec<QueueSample>,
}

impl Network<'_> {
    pub(crate) fn delivered_bytes(&self) -> u64 {
        self.traffic.delivered_bytes
    }

    pub(crate) fn sample_every(&mut self, every: Duration) {
        self.queue.push(self.now() + every, Event::Sample { every });
    }

    pub(super) fn sample_queues(&mut self, every: Duration) {
        let time = self.now();
        self.traffic.counters.events -= 1;
        let ports = self.ports.hot.iter().zip(&self.ports.uses).enumerate();
        for (index, (port, usage)) in
            ports.filter(|(_, (port, usage))| usage.is_contended && !port.is_booked_ahead)
        {
            let bytes = (port.free - time).picos() / port.per_byte + self.ports.queued_bytes(index);
            let is_paused = self
                .ports
                .arbiters
                .get(port.arbiter as usize)
                .is_some_and(|arbiter| arbiter.is_paused || arbiter.is_stalled);
            if bytes >= 1.0 || is_paused {
                let bytes = bytes / f64::from(self.fabric.port_of(usage.link).1);
                self.traffic.queues.push(QueueSample {
                    time,
                    link: usage.link,
                    bytes,
                    is_paused,
                });
            }
        }
        if self.traffic.queues.len() > MOST_SAMPLES || time.0 / every.0 > MOST_SAMPLES as u64 {
            let message = format!(
                "sampling every {every} passes the limit of {MOST_SAMPLES} samples; use a longer interval"
            );
            self.fail(crate::error::Error::input(message));
        } else if !self.queue.is_empty() {
            self.sample_every(every);
        }
    }
}
