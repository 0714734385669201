//! What one activity asks of the fabric under the present conditions, and what it is counted as.

use super::chance::Chance;
use super::leg::Leg;
use super::queueing::Queueing;
use super::route::Obstacle;
use super::solver::Load;
use super::watch::Watch;
use crate::topology::Ends;
use crate::units::Duration;
use std::rc::Rc;

/// A queue that makes a connection send less than this many times as much is not worth a look.
const NOTABLE_SENDINGS: f64 = 1.02;

/// A connection that cannot send at present.
#[derive(Debug, Clone, Copy)]
pub(super) struct Blockage {
    pub(super) ends: Ends,
    pub(super) obstacle: Obstacle,
    /// Its first timeout.
    pub(super) timeout: Duration,
    /// How long the sender goes on sending into the gap, so that a NAK may still save the timeout.
    pub(super) grace_s: f64,
}

/// The sums over an activity's connections.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) packet_hops: f64,
    /// The payload that crosses the fabric.
    pub(super) outer_bytes: f64,
    pub(super) lost_packets: f64,
    pub(super) resent_packets: f64,
    pub(super) worst_path_loss: f64,
    /// The timeout of the connection that has that loss.
    pub(super) lossiest_timeout_s: f64,
    /// How many times as much the worst of them would send if its whole window were in flight.
    pub(super) queued_sendings: f64,
    pub(super) blockage: Option<Blockage>,
    /// Whether any of them crosses a link with an impairment, active or not.
    pub(super) is_impaired: bool,
}

impl Totals {
    /// Whether a queue would make it send much more.
    pub(super) fn suffers_in_queues(&self) -> bool {
        self.queued_sendings > NOTABLE_SENDINGS
    }

    /// `message_s` is how long one of the leg's messages takes to send.
    pub(super) fn add(&mut self, leg: &Leg, message_s: f64) {
        self.packet_hops += leg.packet_hops();
        if leg.route.is_outer() {
            self.outer_bytes += leg.messages * leg.bytes;
        }
        let Some(hazards) = &leg.route.hazards else {
            return;
        };
        self.is_impaired = true;
        let queued_packets = leg.packets + leg.repair.resent_if_queued;
        let queued_sendings = queued_packets / (leg.packets + leg.repair.resent_packets);
        self.queued_sendings = self.queued_sendings.max(queued_sendings);
        let sent_packets = leg.messages * (leg.packets + leg.repair.resent_packets);
        self.lost_packets += sent_packets * hazards.loss;
        self.resent_packets += leg.messages * leg.repair.resent_packets;
        if hazards.loss > self.worst_path_loss {
            self.worst_path_loss = hazards.loss;
            self.lossiest_timeout_s = leg.route.timeout.seconds();
        }
        let Some(obstacle) = hazards.obstacle else {
            return;
        };
        // One that times out matters more than one that only waits.
        let is_paused = |known: Blockage| matches!(known.obstacle, Obstacle::Paused(_));
        if self.blockage.is_none_or(is_paused) {
            self.blockage = Some(Blockage {
                ends: leg.route.ends,
                obstacle,
                timeout: leg.route.timeout,
                grace_s: message_s * leg.messages.min(leg.route.window_bytes / leg.bytes),
            });
        }
    }
}

/// The shares of an all-to-all's sending time that some senders would need on their own.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shares {
    pub(super) member: f64,
    pub(super) island: f64,
}

pub(super) struct Cost {
    pub(super) loads: Rc<[Load]>,
    /// The payload of the whole activity.
    pub(super) bytes: u64,
    /// What its busiest connection sends. A fair share of a port is one for each connection.
    pub(super) connection_bytes: f64,
    /// How long it sends if no other operation is in its way.
    pub(super) sending_s: f64,
    /// What comes on top of that: latency, software time, and the filling of pipelines.
    pub(super) latency_s: f64,
    /// Whether each connection sends several messages, so that setbacks slow the sending.
    pub(super) is_streaming: bool,
    /// These are known if early members can send without the late ones.
    pub(super) shares: Option<Shares>,
    pub(super) queueing: Queueing,
    pub(super) totals: Totals,
    pub(super) watch: Option<Rc<Watch>>,
    pub(super) chance: Option<Box<Chance>>,
}
