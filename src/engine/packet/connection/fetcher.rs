//! How far ahead of the wire a NIC reads from its GPU.

use crate::engine::packet::header::Psn;
use crate::engine::packet::link::Ports;
use crate::engine::packet::routing::{Cursor, ListedPaths};
use crate::fabric::Fabric;
use crate::topology::LinkId;
use crate::units::{Bytes, Instant, Rate};

/// Beyond those that cover the way from the GPU, one packet is leaving and one is ready to.
const SPARE_PACKETS: u64 = 2;

pub(crate) struct Fetcher {
    /// The path from the GPU to the NIC.
    pub(crate) path: Cursor,
    /// How many links that path has. There is at least one.
    pub(crate) links: i16,
    /// The packets ahead of the wire that keep it busy while those links have no queues.
    usual_lead: u64,
    /// The most packets ahead of the wire while they have queues, which is a window's worth.
    longest_lead: u64,
    /// The time of a full packet on the wire.
    picos_per_packet: f64,
    requested: Psn,
    arrived: Psn,
    pub(crate) is_in_line: bool,
}

impl Fetcher {
    pub(crate) fn new(
        fabric: &Fabric<'_>,
        links: &[LinkId],
        path: Cursor,
        line_rate: Rate,
        window: Bytes,
    ) -> Self {
        let mtu = fabric.scenario.transport.mtu.0;
        let crossing_s = |&link: &LinkId| {
            fabric.latency(link, Instant::START).seconds() + mtu as f64 / fabric.rate(link).0
        };
        let way_s: f64 = links.iter().map(crossing_s).sum();
        let covering = (way_s * line_rate.0 / mtu as f64).ceil() as u64;
        Self {
            path,
            links: links.len() as i16,
            // Every second packet may be the nearly empty last one of a message.
            usual_lead: covering.saturating_mul(2).saturating_add(SPARE_PACKETS),
            longest_lead: window.0 / mtu,
            picos_per_packet: mtu as f64 * line_rate.picos_per_byte(),
            requested: 0,
            arrived: 0,
            is_in_line: false,
        }
    }

    /// Whether to read another packet, when those before `sent` have left and `end` is the last.
    ///
    /// It reads further ahead to cover the time in queues behind other kinds of traffic. A queue of
    /// fetches does not count, since reading further ahead would only lengthen it.
    #[inline]
    pub(super) fn wants_more(
        &self,
        now: Instant,
        [sent, end]: [Psn; 2],
        paths: &ListedPaths,
        ports: &mut Ports<'_>,
    ) -> bool {
        if self.requested == end {
            return false;
        }
        let lead = self.requested - sent;
        if lead < self.usual_lead {
            return true;
        }

        let queueing = |id| {
            let port = &mut ports[id];
            let waiting = port.waiting(now);
            (waiting.bytes - waiting.fetched_bytes) as f64 * port.conditions.byte_time.picos()
        };
        let covering = paths.ports(self.path).map(queueing).sum::<f64>() / self.picos_per_packet;
        lead < self.longest_lead && ((lead - self.usual_lead) as f64) < covering
    }

    pub(super) fn request(&mut self) -> Psn {
        self.requested += 1;
        self.requested - 1
    }

    pub(crate) fn arrive(&mut self, psn: Psn) {
        debug_assert_eq!(psn, self.arrived, "links keep a connection's order");
        self.arrived += 1;
    }

    /// One past the last packet that has reached the NIC.
    pub(super) fn arrived(&self) -> Psn {
        self.arrived
    }
}
