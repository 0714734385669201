//! Finds links on which every connection is slower than sharing explains.

use super::Suspect;
use super::crossings::{Crossing, crossings};
use crate::engine::Observation;
use crate::fabric::Fabric;
use crate::scenario::CongestionControl;
use crate::simulation::Run;
use crate::topology::LinkId;
use crate::units::Rate;
use std::cmp::Reverse;

/// A connection is slow if it gets less than this share of its fair rate.
const SLOW_SHARE: f64 = 0.75;
/// Short messages show latency, not throughput. A connection counts only if its mean busy period
/// holds this many round trips' worth of data.
const LEAST_ROUND_TRIPS: f64 = 8.0;

pub(super) fn slow_links(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    // A fair rate can only be worked out from all who share a link.
    if transport_may_be_the_limit(fabric, run) || run.traffic.is_partly_observed() {
        return Vec::new();
    }
    let all = &run.traffic.observations;
    let rates = Rates::new(fabric, all);
    let observations: Vec<&Observation> = all.iter().filter(|seen| rates.is_long(seen)).collect();
    let is_slow: Vec<bool> = observations
        .iter()
        .map(|seen| rates.is_slow(seen))
        .collect();
    // A link can be singled out only if some connections are slow and others are not.
    if !is_slow.contains(&true) || !is_slow.contains(&false) {
        return Vec::new();
    }

    let mut slow = crossings(fabric, &observations);
    slow.retain(|crossing| crossing.connections.iter().all(|&index| is_slow[index]));
    drop_explained(&mut slow, observations.len());
    slow.sort_by_key(|crossing| Reverse(crossing.connections.len()));
    let suspect = |crossing: Crossing| {
        let example = observations[crossing.connections[0]];
        Suspect {
            name: crossing.name,
            evidence: format!(
                "all {} of its connections are slow, such as {} where {} is owed",
                crossing.connections.len(),
                Rate(rates.achieved(example)),
                Rate(rates.fair(example))
            ),
        }
    };
    slow.into_iter().map(suspect).collect()
}

/// Whether connections may be slow for a reason other than a link's rate.
fn transport_may_be_the_limit(fabric: &Fabric<'_>, run: &Run) -> bool {
    let transport = &fabric.scenario.transport;
    let counters = &run.traffic.counters;
    let is_throttled =
        transport.congestion_control != CongestionControl::None && counters.ecn_marks > 0;
    let is_self_limited = transport.window.fixed().is_some()
        || run.traffic.limits.is_limited_by_queue_pairs
        || transport.queue_pair_cache.is_some();
    is_throttled || is_self_limited || counters.pauses > 0 || counters.resent_packets > 0
}

/// Drops a link if each of its connections also crosses a link that explains more connections.
fn drop_explained(slow: &mut Vec<Crossing>, connection_count: usize) {
    let mut most_explained = vec![0; connection_count];
    for crossing in slow.iter() {
        for &index in &crossing.connections {
            most_explained[index] = crossing.connections.len().max(most_explained[index]);
        }
    }
    slow.retain(|crossing| {
        let explained = crossing.connections.len();
        crossing
            .connections
            .iter()
            .any(|&index| most_explained[index] == explained)
    });
}

/// Works out the rates, in bytes per second, that connections got and should have got.
struct Rates<'a> {
    fabric: &'a Fabric<'a>,
    /// How many connections cross each link.
    sharers: Vec<f64>,
}

impl<'a> Rates<'a> {
    fn new(fabric: &'a Fabric<'a>, observations: &[Observation]) -> Self {
        let mut sharers = vec![0.0; fabric.topology.graph.edge_count()];
        for observation in observations {
            for &(link, _) in &observation.links {
                sharers[link.index()] += 1.0;
            }
        }
        Self { fabric, sharers }
    }

    /// The bytes that a connection sent, taking every packet as full.
    fn bytes(&self, observation: &Observation) -> f64 {
        let transport = &self.fabric.scenario.transport;
        let packet_bytes = (transport.mtu.0 + transport.header.0) as f64;
        observation.tally.packets as f64 * packet_bytes
    }

    fn achieved(&self, observation: &Observation) -> f64 {
        self.bytes(observation) / observation.tally.busy.seconds()
    }

    /// The rate that even the worst sharing of its links would leave a connection.
    fn fair(&self, observation: &Observation) -> f64 {
        let on_link = |&(link, share): &(LinkId, f32)| {
            let (_, pooled_links) = self.fabric.port_of(link);
            let capacity = self.fabric.healthy_rate(link).0 * f64::from(pooled_links);
            capacity / self.sharers[link.index()] / f64::from(share)
        };
        observation
            .links
            .iter()
            .map(on_link)
            .fold(observation.host_rate.0, f64::min)
    }

    fn is_long(&self, observation: &Observation) -> bool {
        let sending_s = self.bytes(observation) / self.fair(observation);
        let round_trip_s = self.fabric.limits.round_trip.seconds();
        sending_s > LEAST_ROUND_TRIPS * round_trip_s * observation.tally.busy_periods as f64
    }

    fn is_slow(&self, observation: &Observation) -> bool {
        self.achieved(observation) < SLOW_SHARE * self.fair(observation)
    }
}
