//! What one partition's impaired links do to each connection's packets: loss and jitter.
//!
//! The draws are keyed by the connection, its path and the hop, as at the other levels.

use crate::engine::packet::directory::{Directory, PerConnection};
use crate::engine::packet::header::{Body, Packet, Psn};
use crate::engine::packet::routing::Cursor;
use crate::fabric::{Fabric, LossProcess};
use crate::topology::{DeviceId, LinkId, LinkKind};
use crate::units::{Duration, Instant};
use std::ops::Range;

/// Names one loss process of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct LossPlace {
    path: u16,
    hop: i16,
    is_feedback: bool,
    impairment: u32,
    /// Where a sprayed connection has several switches at one hop, each draws its own losses.
    switch: Option<DeviceId>,
}

struct Losses {
    process: LossProcess,
    /// `Data::timeouts` of the latest packet.
    timeouts: u8,
}

/// The delays of one connection on one link.
#[derive(Default)]
struct Delays {
    last_arrival: Instant,
    /// Jitter belongs to messages. This is the latest draw, with the packets that it holds for.
    jitter: Duration,
    message: Range<Psn>,
    /// The conditions under which `jitter` was drawn end at this time.
    valid_until: Instant,
}

pub(crate) struct ImpairedLinks<'a> {
    fabric: &'a Fabric<'a>,
    losses: PerConnection<LossPlace, Losses>,
    delays: PerConnection<LinkId, Delays>,
}

impl<'a> ImpairedLinks<'a> {
    pub(crate) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self {
            fabric,
            losses: PerConnection::default(),
            delays: PerConnection::default(),
        }
    }

    /// Whether the link loses a packet that enters it now.
    pub(crate) fn draw_loss(
        &mut self,
        directory: &Directory,
        link: LinkId,
        packet: &Packet,
        now: Instant,
    ) -> bool {
        let timeouts = match packet.body {
            Body::Data(data) => data.timeouts,
            Body::Feedback(feedback) => feedback.timeouts,
            _ => unreachable!("links inside a node are lossless"),
        };
        let nics = directory[packet.connection].nics();
        if self.fabric.spares(Some((
            nics.sender.address.device,
            nics.receiver.address.device,
        ))) {
            return false;
        }
        let switch = self.one_of_several_switches(link, packet);
        let mut is_lost = false;
        for (index, impairment) in self.fabric.impairments(link) {
            if impairment.packet_loss() == 0.0 || !impairment.is_active(now) {
                continue;
            }
            let place = LossPlace {
                path: packet.path,
                hop: packet.hop,
                is_feedback: matches!(packet.body, Body::Feedback(_)),
                impairment: index,
                switch,
            };
            let start = || {
                let connection_key = directory[packet.connection].loss_key;
                let mut key = (connection_key.with(place.path))
                    .with(place.hop as u32)
                    .with(index);
                if place.is_feedback {
                    key = key.with(true);
                }
                if let Some(switch) = switch {
                    key = key.with(self.fabric.topology.identity(switch));
                }
                let process = LossProcess::new(impairment, key);
                Losses { process, timeouts }
            };
            let losses = self
                .losses
                .entry(directory, packet.connection, place, start);
            if std::mem::replace(&mut losses.timeouts, timeouts) != timeouts {
                losses.process.end_burst();
            }
            if losses.process.good_ahead() > 0 {
                losses.process.pass(1);
            } else {
                losses.process.lose();
                is_lost = true;
            }
        }
        is_lost
    }

    /// The device that sends on the link, if the connection's packets may pass others at this hop.
    fn one_of_several_switches(&self, link: LinkId, packet: &Packet) -> Option<DeviceId> {
        let topology = &self.fabric.topology;
        let has_one_leaf = !topology.nics_forward && self.fabric.scenario.fabric.planes == 1;
        let is_at_leaf = packet.hop == 1 || topology.graph[link].kind == LinkKind::Access;
        let is_only_device = packet.hop == 0 || (has_one_leaf && is_at_leaf);
        (packet.cursor == Cursor::HOP_BY_HOP && !is_only_device).then(|| topology.ends(link).0)
    }

    /// When a packet arrives that would be `due` without jitter. It cannot pass the packet before it.
    pub(crate) fn delay(
        &mut self,
        directory: &Directory,
        port: &super::Port,
        packet: &Packet,
        now: Instant,
        mut due: Instant,
    ) -> Instant {
        let delays = (self.delays).entry(directory, packet.connection, port.link, Delays::default);
        // Feedback has no jitter, nor has a copy of a message that has been delivered.
        if let Some(psn) = packet.psn() {
            if !delays.message.contains(&psn) || now >= delays.valid_until {
                delays.jitter = Duration::ZERO;
                delays.message = 0..0;
                delays.valid_until = port.conditions.valid_until;
                if let Some(message) = directory[packet.connection].message_of(psn) {
                    let impairments = self.fabric.impairments(port.link);
                    let active = impairments.filter(|(_, impairment)| impairment.is_active(now));
                    let hop = i32::from(packet.hop) as u32;
                    let draw = |(index, _)| self.fabric.draw_delay(index, hop, message.jitter_key);
                    delays.jitter = active.map(draw).sum();
                    delays.message = message.packets.clone();
                }
            }
            due += delays.jitter;
        }
        delays.last_arrival = due.max(delays.last_arrival);
        delays.last_arrival
    }
}
