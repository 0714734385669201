//! One stream that stands for many connections, which all advance by the same share.
//!
//! It ends when its busiest port has carried its bytes, as the last of those connections would.

use super::Compiler;
use super::draft::Draft;
use crate::engine::flow::phase::{Hop, Identity, Repair, Stream};
use crate::engine::flow::port::LoadSum;
use crate::engine::flow::random::{Exposure, Randomness, Risk, Span};
use crate::engine::flow::route::{Blockage, Obstacle, Place};
use crate::engine::flow::route_load::RouteLoad;
use crate::engine::flow::step::later;

/// Jitter is drawn for at most this many of the connections.
const MOST_SAMPLED: usize = 1 << 11;
/// The longest delay grows only with the logarithm of the number of draws, so more add little.
const MOST_COPIES: u32 = 16;

#[derive(Default)]
pub(super) struct Lump {
    loads: LoadSum,
    /// The most that any connection needs on its own.
    sending_s: f64,
    latency_s: f64,
    round_trip_s: f64,
    /// The bytes of the largest real connection, and the least share of any that fits its window.
    turn_bytes: f64,
    window_share: Option<f64>,
    packet_hops: f64,
    has_switches: bool,
    blockage: Option<Blockage>,
    exposure: Exposure,
    /// Every `stride`th risk.
    sample: Vec<Risk>,
    stride: u32,
    risks: u32,
}

impl Lump {
    /// Adds a route load's hops at the chosen places, if it sends each packet so many times.
    #[inline]
    pub(super) fn add(
        &mut self,
        route_load: &RouteLoad,
        sends: f64,
        latency_s: f64,
        is_chosen: impl Fn(Place) -> bool,
    ) {
        let mut crossings = 0.0;
        for hop in route_load
            .route
            .hops
            .iter()
            .filter(|hop| is_chosen(hop.place))
        {
            let sends = if hop.place == Place::Store {
                1.0
            } else {
                sends
            };
            self.loads.add(
                hop.port,
                route_load.messages * route_load.bytes_on(hop) * sends,
            );
            self.has_switches |= hop.place == Place::Switch;
            crossings += f64::from(hop.share) * sends;
        }
        self.packet_hops += route_load.messages * route_load.packets * crossings;
        self.sending_s = later(self.sending_s, route_load.windowed_s(route_load.messages));
        self.latency_s = later(self.latency_s, latency_s);
        self.round_trip_s = later(self.round_trip_s, route_load.round_trip_s());
        let bytes =
            route_load.messages * route_load.wire_bytes / f64::from(route_load.route.bundled);
        self.turn_bytes = later(self.turn_bytes, bytes);
        let window_share = route_load.route.window_bytes / (route_load.messages * route_load.bytes);
        self.window_share = Some(window_share.min(self.window_share.unwrap_or(f64::MAX)));
        // A connection that times out matters more than one that only waits.
        let is_paused = |known: Blockage| matches!(known.obstacle, Obstacle::Paused(_));
        if route_load.route.faults.is_some() && self.blockage.is_none_or(is_paused) {
            self.blockage = route_load.blockage().or(self.blockage);
        }
    }

    pub(super) fn add_risk(&mut self, risk: Risk) {
        self.exposure.add(&risk);
        if self.risks.is_multiple_of(self.stride + 1) {
            self.sample.push(risk);
        }
        self.risks += 1;
        if self.sample.len() == MOST_SAMPLED {
            self.sample = self.sample.drain(..).step_by(2).collect();
            self.stride = 2 * self.stride + 1;
        }
    }
}

impl Compiler<'_> {
    pub(super) fn new_lump(&mut self) -> Lump {
        Lump {
            loads: self.spare_sums.pop().unwrap_or_default(),
            ..Lump::default()
        }
    }

    /// Counts the mean losses of one of a lump's connections beside all the `traffic` of its phase, and returns how often
    /// the connection sends each packet.
    pub(super) fn expect_losses(
        &mut self,
        route_load: &RouteLoad,
        lump: &mut Lump,
        traffic: &LoadSum,
        draft: &mut Draft,
    ) -> f64 {
        if route_load.route.faults.is_none() {
            return 1.0;
        }
        let ports = &self.routes.ports;
        let bottleneck_s = |is_chosen: &dyn Fn(Place) -> bool| {
            let hops = route_load
                .route
                .hops
                .iter()
                .filter(|hop| is_chosen(hop.place));
            let times_s = hops.map(|hop| traffic.time_s(hop.port, ports));
            times_s.fold(route_load.sending_s(), later)
        };
        let at_source_s = bottleneck_s(&|place| place != Place::Switch);
        let busy_s = bottleneck_s(&|_| true);
        let window = route_load.route.window_bytes / route_load.bytes;
        // What the switches cannot carry at the senders' pace waits in their queues.
        let in_flight = (route_load.round_trip_s() + (busy_s - at_source_s) / 2.0) / at_source_s;
        let repair = route_load.repair(&self.fabric.scenario.transport, 1.0);
        let resent_packets =
            repair.naks * repair.resent_per_nak(route_load.packets, in_flight, window);
        let totals = &mut draft.phase.totals;
        totals.resent_packets += resent_packets;
        totals.lost_packets += (route_load.packets + resent_packets) * repair.loss;
        let own_s = route_load.windowed_s(1.0) + repair.naks * repair.nak_s;
        lump.sending_s = later(lump.sending_s, own_s);
        if let Some(risk) = self.assess(route_load, &repair, draft.number_for_sample(), busy_s) {
            lump.add_risk(risk);
        }
        1.0 + resent_packets / route_load.packets
    }

    /// Makes a stream of a lump, unless that is empty. Its last sender has this share of its work.
    pub(super) fn add_lump(
        &mut self,
        draft: &mut Draft,
        mut lump: Lump,
        gate: u32,
        last_share: f64,
    ) -> Option<usize> {
        let phase = &mut draft.phase;
        let first_hop = phase.hops.len() as u32;
        let loads = lump.loads.iter().map(|(_, bytes)| bytes);
        let bytes = loads.fold(f64::MIN_POSITIVE.sqrt(), later);
        let mut pace_s = lump.sending_s;
        for (port, load) in lump.loads.iter() {
            pace_s = later(pace_s, lump.loads.time_s(port, &self.routes.ports));
            phase.hops.push(Hop {
                port: self.places.of(port, &mut phase.ports),
                share: (load / bytes) as f32,
                depth: 0,
                begins_path: true,
                is_behind_queue: false,
                carries_resends: false,
            });
        }
        phase.totals.has_branches |= lump.has_switches;
        phase.totals.lumps_switches |= lump.has_switches;
        lump.loads.clear();
        self.spare_sums.push(lump.loads);
        let stream = Stream {
            messages: 1.0,
            bytes,
            turn_bytes: lump.turn_bytes,
            pace_s,
            window: later(lump.window_share?, lump.round_trip_s / pace_s),
            round_trip_s: lump.round_trip_s,
            lead_s: 0.0,
            latency_s: lump.latency_s,
            bottleneck_s: 0.0,
            last_sender_s: last_share * pace_s,
            gate,
            hops: first_hop..phase.hops.len() as u32,
        };
        let identity = Identity {
            number: None,
            connection: None,
            ends: None,
            is_lasting: false,
            packets: lump.packet_hops,
            crossings: 1.0,
            line_rate: f64::INFINITY,
        };
        let index = draft.push(stream, identity, Repair::default());
        let phase = &mut draft.phase;
        phase
            .blockages
            .extend(lump.blockage.map(|blockage| (index, blockage)));
        let span = Span {
            bottleneck_s: pace_s,
            alone_s: lump.sending_s,
        };
        let copies = (lump.stride + 1).min(MOST_COPIES);
        phase.randomness.extend(Randomness::of_many(
            index,
            lump.exposure,
            lump.sample,
            copies,
            span,
        ));
        Some(index)
    }
}
