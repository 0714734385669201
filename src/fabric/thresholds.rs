//! The sizes at which a link's buffers mark, pause and drop.

use super::Fabric;
use crate::scenario::{CongestionControl, FlowControl};
use crate::topology::LinkId;
use crate::units::Duration;

/// In bytes, for one link; infinite where the feature is off.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Thresholds {
    /// At the egress if the fabric is lossy, and at the ingress under flow control.
    pub(crate) buffer: f64,
    pub(crate) pause: f64,
    pub(crate) resume: f64,
    /// What can still arrive after a pause is sent: a round trip of the link, and a packet in progress at each end.
    pub(crate) in_flight: f64,
    pub(crate) mark_from: f64,
    pub(crate) mark_all: f64,
}

impl Thresholds {
    pub(crate) fn lacks_headroom(&self) -> bool {
        self.pause.is_finite() && self.pause + self.in_flight > self.buffer
    }

    /// For a pool of like links.
    pub(crate) fn times(self, links: f64) -> Self {
        let Self {
            buffer,
            pause,
            resume,
            in_flight,
            mark_from,
            mark_all,
        } = self;
        let [buffer, pause, resume, in_flight, mark_from, mark_all] =
            [buffer, pause, resume, in_flight, mark_from, mark_all].map(|bytes| bytes * links);
        Self {
            buffer,
            pause,
            resume,
            in_flight,
            mark_from,
            mark_all,
        }
    }
}

impl Fabric<'_> {
    pub(crate) fn thresholds(&self, link: LinkId) -> Thresholds {
        let (transport, bytes) = (&self.scenario.transport, |size: crate::units::Bytes| {
            size.0 as f64
        });
        let (rate, packet) = (
            self.topology.graph[link].rate.0,
            (transport.mtu.0 + transport.header.0) as f64,
        );
        let buffer = self.scenario.fabric.buffer.map_or(f64::INFINITY, bytes);
        let added = |(index, impairment): (u32, &crate::scenario::Impairment)| {
            impairment.latency
                + self.delays[index as usize]
                    .as_ref()
                    .map_or(Duration::ZERO, |delays| delays.rare())
        };
        let on_wire = rate
            * (self.topology.graph[link].latency + self.impairments(link).map(added).sum())
                .seconds();
        let in_flight = 2.0 * on_wire + 2.0 * packet;

        let usual_pause =
            (buffer - transport.pfc.headroom.map_or(in_flight + on_wire, bytes)).max(packet);
        let pause = if transport.flow_control == FlowControl::Pfc {
            transport.pfc.pause.map_or(usual_pause, bytes)
        } else {
            f64::INFINITY
        };
        let resume = transport
            .pfc
            .resume
            .map_or(pause - 2.0 * packet, bytes)
            .clamp(0.0, pause);

        let (kmin, kmax) = (
            transport.dcqcn.kmin.map(bytes),
            transport.dcqcn.kmax.map(bytes),
        );
        let usual_kmax = kmin.map_or(
            (1.6e6 * rate / 12.5e9).min(0.85 * pause.min(buffer)),
            |kmin| 4.0 * kmin,
        );
        let mark_all = if transport.congestion_control == CongestionControl::None {
            f64::INFINITY
        } else {
            kmax.unwrap_or(usual_kmax)
        };
        let mark_from = kmin
            .filter(|_| mark_all.is_finite())
            .unwrap_or(mark_all / 4.0);
        Thresholds {
            buffer,
            pause,
            resume,
            in_flight,
            mark_from,
            mark_all,
        }
    }

    /// One link of each kind, rate and set of impairments.
    pub(crate) fn distinct_links(&self) -> impl Iterator<Item = LinkId> {
        let mut seen = rustc_hash::FxHashSet::default();
        self.pools
            .pools
            .iter()
            .map(|pool| pool.first_link)
            .filter(move |&link| {
                let nominal = &self.topology.graph[link];
                seen.insert((
                    nominal.rate.0.to_bits(),
                    nominal.latency,
                    self.conditions[link.index()],
                ))
            })
    }

    /// Whether a full buffer can drop a packet.
    pub(crate) fn find_whether_buffers_drop(&self) -> bool {
        match self.scenario.transport.flow_control {
            FlowControl::None => self.scenario.fabric.buffer.is_some(),
            FlowControl::Pfc => self
                .distinct_links()
                .any(|link| self.thresholds(link).lacks_headroom()),
            FlowControl::Credit => false,
        }
    }
}
