//! The sizes at which a link's buffers mark, pause and drop.

use super::Fabric;
use crate::scenario::{CongestionControl, FlowControl};
use crate::topology::{LinkId, LinkKind};
use crate::units::{Bytes, Duration};
use rustc_hash::FxHashSet;

/// By default ECN marks every packet from this queue length at 100 Gb/s, and in proportion at
/// other rates.
const USUAL_KMAX_BYTES: f64 = 1.6e6;
const USUAL_KMAX_RATE: f64 = 12.5e9;
/// The default kmax is at most this share of the queue at which the link pauses or drops.
const MOST_KMAX_SHARE: f64 = 0.85;
const KMAX_PER_KMIN: f64 = 4.0;

/// One link's thresholds, in bytes. Each is infinite where its feature is off.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Thresholds {
    /// The buffer is at the egress if the fabric is lossy, and at the ingress under flow control.
    pub(crate) buffer: f64,
    pub(crate) pause: f64,
    pub(crate) resume: f64,
    /// What can still arrive after a pause is sent: a round trip of the link, and a packet in
    /// progress at each end.
    pub(crate) in_flight: f64,
    /// What a port may hold beyond its share of a shared buffer, once it has sent a pause.
    pub(crate) headroom: f64,
    /// A full packet on the wire.
    pub(crate) packet: f64,
    /// ECN starts to mark packets here (kmin).
    pub(crate) mark_from: f64,
    /// ECN marks every packet from here on (kmax).
    pub(crate) mark_all: f64,
}

impl Thresholds {
    /// Whether the buffer can overflow before a pause takes effect.
    pub(crate) fn lacks_headroom(&self) -> bool {
        self.pause.is_finite() && self.pause + self.in_flight > self.buffer
    }

    /// The thresholds of a pool of so many like links.
    pub(crate) fn times(self, links: f64) -> Self {
        Self {
            buffer: self.buffer * links,
            pause: self.pause * links,
            resume: self.resume * links,
            in_flight: self.in_flight * links,
            headroom: self.headroom * links,
            packet: self.packet,
            mark_from: self.mark_from * links,
            mark_all: self.mark_all * links,
        }
    }
}

fn bytes(size: Bytes) -> f64 {
    size.0 as f64
}

impl Fabric<'_> {
    pub(crate) fn thresholds(&self, link: LinkId) -> Thresholds {
        let transport = &self.scenario.transport;
        let rate = self.topology.graph[link].rate.0;
        let packet = (transport.mtu.0 + transport.header.0) as f64;
        let buffer = self.own_buffer(link);
        let on_wire = rate * self.worst_latency(link).seconds();
        let in_flight = 2.0 * on_wire + 2.0 * packet;

        let pfc = &transport.pfc;
        let headroom = pfc.headroom.map_or(in_flight + on_wire, bytes);
        let pause = if transport.flow_control == FlowControl::Pfc {
            pfc.pause.map_or((buffer - headroom).max(packet), bytes)
        } else {
            f64::INFINITY
        };
        let resume = pfc.resume.map_or(pause - 2.0 * packet, bytes);

        let [mark_from, mark_all] = self.marking(link, pause.min(buffer));
        Thresholds {
            buffer,
            pause,
            resume: resume.clamp(0.0, pause),
            in_flight,
            headroom,
            packet,
            mark_from,
            mark_all,
        }
    }

    fn own_buffer(&self, link: LinkId) -> f64 {
        let settings = &self.scenario.fabric;
        if let Some(buffer) = settings.site_buffer
            && self.topology.graph[link].kind == LinkKind::BETWEEN_SITES
        {
            return bytes(buffer);
        }
        let is_unset = settings.buffer.is_none() && settings.shared_buffer.is_none();
        if self.scenario.transport.is_ultra_ethernet() && is_unset {
            return self
                .ultra_ethernet
                .queue_bytes(self.topology.graph[link].rate);
        }
        settings.buffer.map_or(f64::INFINITY, bytes)
    }

    /// The queue lengths from which ECN marks some packets, and all.
    fn marking(&self, link: LinkId, mut longest_queue: f64) -> [f64; 2] {
        let settings = &self.scenario.fabric;
        let transport = &self.scenario.transport;
        let rate = self.topology.graph[link].rate;
        if let Some(pool) = settings.shared_buffer {
            longest_queue =
                longest_queue.min(bytes(pool) * settings.alpha / (1.0 + settings.alpha));
        }
        let enters_nic = self.topology.graph[self.topology.ends(link).1]
            .node
            .is_some();
        match transport.congestion_control {
            // Credits see to the last hop.
            CongestionControl::Rccc if enters_nic => [f64::INFINITY; 2],
            CongestionControl::None => [f64::INFINITY; 2],
            CongestionControl::Nscc | CongestionControl::Rccc => {
                let [kmin, kmax] = self.ultra_ethernet.marking_bytes(rate);
                let scale = (MOST_KMAX_SHARE * longest_queue / kmax).min(1.0);
                [kmin * scale, kmax * scale]
            }
            CongestionControl::Dcqcn => {
                let kmax = self.kmax(rate.0, longest_queue);
                [
                    transport.dcqcn.kmin.map_or(kmax / KMAX_PER_KMIN, bytes),
                    kmax,
                ]
            }
        }
    }

    /// A link's latency with all its impairments at once, and rare jitter.
    fn worst_latency(&self, link: LinkId) -> Duration {
        let mut latency = self.topology.graph[link].latency;
        for (index, impairment) in self.impairments(link) {
            latency += impairment.latency;
            if let Some(delays) = &self.delays[index as usize] {
                latency += delays.rare();
            }
        }
        latency
    }

    /// The queue length from which DCQCN has every packet marked.
    fn kmax(&self, rate: f64, longest_queue: f64) -> f64 {
        let transport = &self.scenario.transport;
        if let Some(kmax) = transport.dcqcn.kmax {
            bytes(kmax)
        } else if let Some(kmin) = transport.dcqcn.kmin {
            KMAX_PER_KMIN * bytes(kmin)
        } else {
            (USUAL_KMAX_BYTES * rate / USUAL_KMAX_RATE).min(MOST_KMAX_SHARE * longest_queue)
        }
    }

    /// One fabric link for each combination of rate, latency and impairments.
    pub(crate) fn distinct_links(&self) -> impl Iterator<Item = LinkId> {
        let mut seen = FxHashSet::default();
        let links = self.pools.pools.iter().map(|pool| pool.first_link);
        links.filter(move |&link| {
            let nominal = &self.topology.graph[link];
            let impairments = self.link_impairments.set_of(link);
            seen.insert((nominal.rate.0.to_bits(), nominal.latency, impairments))
        })
    }

    /// Whether a full buffer can drop a packet.
    pub(crate) fn find_whether_buffers_drop(&self) -> bool {
        match self.scenario.transport.flow_control {
            FlowControl::None => self.scenario.fabric.has_finite_buffers(),
            FlowControl::Pfc => self
                .distinct_links()
                .any(|link| self.thresholds(link).lacks_headroom()),
            FlowControl::Credit => false,
        }
    }
}
