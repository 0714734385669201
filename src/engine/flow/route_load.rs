//! Like messages on one route: the bytes that they put on each port, and the time that each takes.

use super::phase::Repair;
use super::port::PortId;
use super::route::{Blockage, Hop, Route};
use super::step::sooner;
use crate::scenario::{Recovery, Transport};

/// Beside the round trip, a NAK waits for the lost packet and for the one that shows the gap.
pub(super) const PACKETS_TO_SHOW_A_GAP: f64 = 2.0;
/// No message takes less time than this, so that its rate is finite.
const LEAST_SENDING_S: f64 = 1e-18;

#[derive(Debug, Clone)]
pub(super) struct RouteLoad {
    pub(super) route: Route,
    pub(super) messages: f64,
    /// The size of one message, with the library's overhead.
    pub(super) bytes: f64,
    /// The size of one message with packet headers, which only the fabric carries.
    pub(super) wire_bytes: f64,
    pub(super) packets: f64,
}

/// A message that waits for its window. It has the same jitter on each round trip.
#[derive(Debug, Clone, Copy)]
pub(super) struct Windows {
    waits: f64,
    /// The jitter from which on the window holds it back, and the mean jitter.
    bearable_s: f64,
    mean_s: f64,
}

impl Windows {
    /// How much longer than with the mean jitter it takes to send.
    pub(super) fn added_s(self, jitter_s: f64) -> f64 {
        self.waits * (jitter_s.max(self.bearable_s) - self.mean_s.max(self.bearable_s))
    }
}

impl RouteLoad {
    pub(super) fn new(route: Route, messages: u32, bytes: u64, transport: &Transport) -> Self {
        let packets = bytes.div_ceil(transport.mtu.0).max(1) as f64;
        let header_bytes = packets * transport.header.0 as f64 * f64::from(route.is_outer());
        Self {
            route,
            messages: f64::from(messages),
            bytes: bytes as f64,
            wire_bytes: bytes as f64 + header_bytes,
            packets,
        }
    }

    /// The bytes that one message puts on a hop.
    #[inline]
    pub(super) fn bytes_on(&self, hop: &Hop) -> f64 {
        let bytes = if hop.place.is_fabric() {
            self.wire_bytes
        } else {
            self.bytes
        };
        bytes * f64::from(hop.share)
    }

    /// The bytes that all its messages put on each hop.
    #[inline]
    pub(super) fn loads(&self) -> impl Iterator<Item = (PortId, f64)> {
        let hops = self.route.hops.iter();
        hops.map(|hop| (hop.port, self.messages * self.bytes_on(hop)))
    }

    /// The links that a packet crosses.
    pub(super) fn crossings(&self) -> f64 {
        let hops = self.route.hops.iter();
        hops.map(|hop| f64::from(hop.share)).sum()
    }

    /// How long one message needs at its slowest port or at the library's rate.
    #[inline]
    pub(super) fn sending_s(&self) -> f64 {
        self.offering_s()
            .max(self.wire_bytes * self.route.fabric_byte_s)
    }

    /// The time to send one message, ignoring the switches, which the sender does not see.
    #[inline]
    fn offering_s(&self) -> f64 {
        let route = &self.route;
        let in_hosts_s = self.bytes * route.host_byte_s.max(route.library_byte_s);
        in_hosts_s
            .max(self.wire_bytes * route.nic_byte_s)
            .max(LEAST_SENDING_S)
    }

    /// The least time from one message to the next. A slower switch is left to its queue, unless
    /// the window keeps the sender from filling that.
    pub(super) fn pace_s(&self) -> f64 {
        let windowed_s = self.windowed_s(self.messages);
        if windowed_s > self.messages * self.sending_s() {
            return windowed_s / self.messages;
        }
        self.offering_s()
            .max(self.round_trip_s() * self.bytes / self.route.window_bytes)
            .min(self.sending_s())
    }

    /// What the route adds, from a message's last byte leaving until that byte has arrived.
    #[inline]
    pub(super) fn latency_s(&self) -> f64 {
        // The slowest port's time for the first packet is part of the sending.
        let forwarding_s = self.wire_bytes * self.route.forwarding_byte_s - self.sending_s();
        self.route.latency_s + self.route.mean_jitter_s() + (forwarding_s / self.packets).max(0.0)
    }

    /// How long a window takes to come round.
    pub(super) fn round_trip_s(&self) -> f64 {
        self.route.round_trip_s + self.route.mean_jitter_s()
    }

    /// The time to send so many messages. The last window does not wait for its round trip.
    pub(super) fn windowed_s(&self, messages: f64) -> f64 {
        let sending_s = messages * self.sending_s();
        let windows = messages * self.bytes / self.route.window_bytes;
        let waits = (windows.ceil() - 1.0).max(0.0);
        if waits == 0.0 {
            return sending_s;
        }
        sending_s.max(waits * self.round_trip_s() + (1.0 - waits / windows) * sending_s)
    }

    /// How a message that needs `sending_s` without a window waits for it under jitter, if it may.
    pub(super) fn windows(&self, sending_s: f64) -> Option<Windows> {
        let mean_s = self.route.mean_jitter_s();
        let windows = self.bytes / self.route.window_bytes;
        if windows <= 1.0 || mean_s == 0.0 {
            return None;
        }
        Some(Windows {
            waits: windows.ceil() - 1.0,
            bearable_s: sending_s / windows - self.route.round_trip_s,
            mean_s,
        })
    }

    pub(super) fn blockage(&self) -> Option<Blockage> {
        let route = &self.route;
        Some(Blockage {
            ends: route.ends,
            obstacle: route.faults.as_ref()?.obstacle?,
            timeout: route.timeout,
            window_share: route.window_bytes / (self.messages * self.bytes),
        })
    }

    /// What losses cost, if the sender has up to `backlog` messages ready at a time.
    pub(super) fn repair(&self, transport: &Transport, backlog: f64) -> Repair {
        let faults = self.route.faults.as_ref();
        let Some(faults) = faults.filter(|faults| faults.obstacle.is_none() && faults.loss > 0.0)
        else {
            return Repair::default();
        };
        let packet_s = self.sending_s() / self.packets;
        let mut repair = Repair {
            loss: faults.loss,
            naks: self.packets * faults.onset / (1.0 - faults.loss),
            nak_s: transport.recovery_delay.seconds(),
            backlog: 0.0,
            lost_per_nak: faults.loss / faults.onset,
        };
        match transport.recovery {
            Recovery::GoBackN => {
                repair.nak_s += self.round_trip_s() + PACKETS_TO_SHOW_A_GAP * packet_s;
                repair.backlog = backlog;
            }
            Recovery::Selective => repair.nak_s += packet_s * repair.lost_per_nak,
        }
        if let Some(restart) = transport.slow_restart() {
            // A restart is cut short by the next loss, or by the end of the stream.
            let packets_left = self.messages * self.packets / 2.0;
            let packets_until_cut = 1.0 / (faults.onset + 1.0 / packets_left);
            repair.nak_s += restart.mean_cost_s(packets_until_cut * packet_s);
        }
        repair
    }
}

impl Repair {
    /// The packets that are sent again for each NAK, if messages have so many packets and so many
    /// messages are in flight.
    #[inline]
    pub(super) fn resent_per_nak(&self, packets: f64, in_flight: f64, window: f64) -> f64 {
        if self.backlog == 0.0 {
            return self.lost_per_nak;
        }
        let ready = self.backlog * packets;
        let discarded = sooner(
            in_flight * packets + PACKETS_TO_SHOW_A_GAP,
            window * packets,
        );
        // If the resend is lost too, the sender fills its window before it times out.
        mean_behind(discarded, ready) + self.loss * mean_behind(window * packets, ready)
    }
}

/// The mean number of packets from a random one of `ready` to the last, but at most `most`.
#[inline]
fn mean_behind(most: f64, ready: f64) -> f64 {
    let most = sooner(most, ready);
    most - most * (most - 1.0) / (2.0 * ready)
}
