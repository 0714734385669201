//! Like messages on one route: the bytes that they put on each port, and the time that each takes.

use super::ports::{LoadSum, Ports};
use super::route::{Hop, Place, Route};
use super::solver::Load;
use crate::scenario::{Recovery, Transport};

/// A switch must be this much busier than the sender's own ports before a queue builds there.
const OVERLOAD: f64 = 1.02;
/// Beside the round trip, a NAK waits for the lost packet and for the one that shows the gap.
const PACKETS_TO_SHOW_A_GAP: f64 = 2.0;

#[derive(Debug, Clone)]
pub(super) struct Leg {
    pub(super) route: Route,
    pub(super) messages: f64,
    /// The size of one message, with the library's overhead.
    pub(super) bytes: f64,
    pub(super) packets: f64,
    header_bytes: f64,
    pub(super) repair: Repair,
}

/// What losses cost one message, on average.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Repair {
    /// The losses that a NAK reports.
    pub(super) naks: f64,
    /// How long each of those holds up the connection, if it has its ports to itself.
    pub(super) nak_s: f64,
    pub(super) resent_packets: f64,
    /// The same if a queue kept its whole window in flight.
    pub(super) resent_if_queued: f64,
    /// The losses that nothing shows, since the resend was lost too.
    pub(super) timeouts: f64,
}

/// The times of one message, in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Times {
    /// How long it keeps its connection busy, if that has its ports to itself.
    pub(super) alone_s: f64,
    /// The same when all traffic of its phase is spread evenly over the same time.
    pub(super) shared_s: f64,
    /// What its route adds, from its last byte leaving until that has arrived.
    pub(super) latency_s: f64,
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

impl Leg {
    pub(super) fn new(route: Route, messages: u32, bytes: u64, transport: &Transport) -> Self {
        let packets = bytes.div_ceil(transport.mtu.0).max(1) as f64;
        Self {
            route,
            messages: f64::from(messages),
            bytes: bytes as f64,
            packets,
            header_bytes: packets * transport.header.0 as f64,
            repair: Repair::default(),
        }
    }

    /// The bytes that one message puts on a hop, without resends.
    #[inline]
    fn first_bytes_on(&self, hop: &Hop) -> f64 {
        let headers = if hop.place.is_fabric() {
            self.header_bytes
        } else {
            0.0
        };
        (self.bytes + headers) * f64::from(hop.share)
    }

    #[inline]
    fn sends_per_packet(&self, hop: &Hop) -> f64 {
        match hop.place {
            Place::Store => 1.0,
            _ => 1.0 + self.repair.resent_packets / self.packets,
        }
    }

    /// The bytes that all its messages put on each port.
    #[inline]
    pub(super) fn loads(&self) -> impl Iterator<Item = Load> {
        self.route.hops.iter().map(|hop| Load {
            port: hop.port,
            bytes: self.messages * self.first_bytes_on(hop) * self.sends_per_packet(hop),
        })
    }

    #[inline]
    pub(super) fn add_to(&self, sum: &mut LoadSum) {
        for load in self.loads() {
            sum.add(load.port, load.bytes);
        }
    }

    /// What each of the real connections sends.
    pub(super) fn connection_bytes(&self) -> f64 {
        self.messages * self.bytes / f64::from(self.route.bundled)
    }

    pub(super) fn packet_hops(&self) -> f64 {
        let hops = self.route.hops.iter();
        let crossings: f64 = hops
            .map(|hop| f64::from(hop.share) * self.sends_per_packet(hop))
            .sum();
        self.messages * self.packets * crossings
    }

    /// How long one message needs at its slowest port or at the library's rate, without resends.
    pub(super) fn sending_s(&self, ports: &Ports<'_>) -> f64 {
        let hops = self.route.hops.iter();
        hops.map(|hop| self.first_bytes_on(hop) * ports[hop.port].byte_s)
            .fold(self.bytes * self.route.library_byte_s, f64::max)
    }

    /// How long the busiest of these hops needs for all that `crowd` puts on it.
    fn crowded_s(&self, ports: &Ports<'_>, crowd: &LoadSum, counts: impl Fn(Place) -> bool) -> f64 {
        let hops = self.route.hops.iter().filter(|hop| counts(hop.place));
        hops.map(|hop| crowd.on(hop.port) * ports[hop.port].byte_s)
            .fold(0.0, f64::max)
    }

    /// `crowd` is all traffic of the phase, of which a connection sends `turns` messages.
    pub(super) fn times(&self, ports: &Ports<'_>, crowd: &LoadSum, turns: f64) -> Times {
        let mut times = self.times_alone(ports);
        times.shared_s = times
            .alone_s
            .max(self.crowded_s(ports, crowd, |_| true) / turns);
        times
    }

    #[inline]
    pub(super) fn times_alone(&self, ports: &Ports<'_>) -> Times {
        let route = &self.route;
        let sending_s = self.sending_s(ports);
        let alone_s = sending_s + self.repair.naks * self.repair.nak_s;
        // The slowest port's time for the first packet is part of the sending.
        let packet_bytes = (self.bytes + self.header_bytes) / self.packets;
        let forwarding_s = packet_bytes * route.forwarding_byte_s - sending_s / self.packets;
        Times {
            alone_s,
            shared_s: alone_s,
            latency_s: route.latency_s + forwarding_s.max(0.0),
        }
    }

    /// How long a window takes to come round.
    fn window_s(&self) -> f64 {
        let jitter_s = self
            .route
            .hazards
            .as_ref()
            .map_or(0.0, |hazards| hazards.mean_jitter_s);
        self.route.round_trip_s + jitter_s
    }

    /// The least time for each of many messages that the window allows.
    pub(super) fn windowed_period_s(&self) -> f64 {
        self.bytes / self.route.window_bytes * self.window_s()
    }

    /// The time to send one message that needs `sending_s` without a window.
    pub(super) fn windowed_sending_s(&self, sending_s: f64) -> f64 {
        let waits = ((self.bytes / self.route.window_bytes).ceil() - 1.0).max(0.0);
        let last_share = 1.0 - waits * self.route.window_bytes / self.bytes.max(1.0);
        sending_s.max(waits * self.window_s() + last_share * sending_s)
    }

    /// How a message that needs `sending_s` without a window waits for it, if it may.
    pub(super) fn windows(&self, sending_s: f64) -> Option<Windows> {
        let mean_s = self.route.hazards.as_ref()?.mean_jitter_s;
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

    /// Works out what losses cost. The sender has up to `backlog` messages ready at a time.
    pub(super) fn expect_losses(
        &mut self,
        transport: &Transport,
        ports: &Ports<'_>,
        crowd: &LoadSum,
        turns: f64,
        backlog: f64,
    ) {
        let Some(hazards) = &self.route.hazards else {
            return;
        };
        if hazards.loss == 0.0 || hazards.obstacle.is_some() {
            return;
        }
        let loss = hazards.loss;
        let naks = self.packets * hazards.onset / (1.0 - loss);
        let packet_s = self.sending_s(ports) / self.packets;
        let in_flight = self.packets_in_flight(transport, ports, crowd, turns);
        let ready = backlog * self.packets;
        self.repair = match transport.recovery {
            Recovery::GoBackN => {
                let window = self.route.window_bytes / transport.mtu.0 as f64;
                let timeouts = naks * loss;
                let discarded = naks * mean_behind(in_flight, ready);
                Repair {
                    naks,
                    nak_s: self.window_s() + PACKETS_TO_SHOW_A_GAP * packet_s,
                    resent_packets: discarded + timeouts * mean_behind(window, ready),
                    resent_if_queued: (naks + timeouts) * mean_behind(window, ready),
                    timeouts,
                }
            }
            Recovery::Selective => Repair {
                naks,
                nak_s: packet_s * loss / hazards.onset,
                resent_packets: self.packets * loss / (1.0 - loss),
                resent_if_queued: 0.0,
                timeouts: 0.0,
            },
        };
        self.repair.nak_s += transport.recovery_delay.seconds();
        if let Some(restart) = transport.slow_restart() {
            // A restart is cut short by the next loss, or by the end of the stream.
            let packets_left = self.messages * self.packets / 2.0;
            let packets_until_cut = 1.0 / (hazards.onset + 1.0 / packets_left);
            self.repair.nak_s += restart.mean_cost_s(packets_until_cut * packet_s);
        }
    }

    /// The packets that leave between a lost one and its NAK, if the sender has enough to send.
    pub(super) fn packets_in_flight(
        &self,
        transport: &Transport,
        ports: &Ports<'_>,
        crowd: &LoadSum,
        turns: f64,
    ) -> f64 {
        let window = self.route.window_bytes / transport.mtu.0 as f64;
        let at_source_s = self.crowded_s(ports, crowd, |place| {
            matches!(place, Place::Inside | Place::Nic)
        });
        let at_switch_s = self.crowded_s(ports, crowd, |place| place == Place::Switch);
        if at_switch_s > OVERLOAD * at_source_s {
            // The queue at the switch grows until it holds the whole window.
            return window;
        }
        let packet_s = at_source_s / turns / self.packets;
        window.min(self.window_s() / packet_s + PACKETS_TO_SHOW_A_GAP)
    }
}

/// The mean number of packets from a random one of `ready` to the last, but at most `most`.
fn mean_behind(most: f64, ready: f64) -> f64 {
    let most = most.min(ready);
    most - most * (most - 1.0) / (2.0 * ready)
}
