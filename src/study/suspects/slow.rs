//! Finds links on which every connection is slower than sharing explains, or than its peers are.

use super::Suspect;
use super::crossings::{Crossing, crossings};
use crate::engine::Observation;
use crate::fabric::Fabric;
use crate::scenario::CongestionControl;
use crate::simulation::Run;
use crate::topology::LinkId;
use crate::units::Rate;
use rustc_hash::FxHashMap;
use statrs::statistics::{Data, Median};

/// A connection is slow if it gets less than this share of its fair rate,
const SLOW_SHARE: f64 = 0.75;
/// or less than this share of the median rate of the connections that send as much.
const PEERS_SHARE: f64 = 0.6;
/// Short messages show latency, not throughput. A connection counts only if its mean busy period
/// holds this many round trips' worth of data.
const LEAST_ROUND_TRIPS: f64 = 8.0;

pub(super) fn slow_links(fabric: &Fabric<'_>, run: &Run, compares_peers: bool) -> Vec<Suspect> {
    // A fair rate can only be worked out from all who share a link.
    let knows_fair_rates =
        !transport_may_be_the_limit(fabric, run) && !run.traffic.is_partly_observed();
    if !knows_fair_rates && !compares_peers {
        return Vec::new();
    }
    let all = &run.traffic.observations;
    let rates = Rates::new(fabric, all);
    let observations: Vec<&Observation> = all.iter().filter(|seen| rates.is_long(seen)).collect();
    let medians = rates.medians_by_packets(&observations);
    let shortfall = |seen: &&Observation| {
        let fair = rates.fair(seen) * f64::from(knows_fair_rates);
        let usual = medians[&seen.tally.packets] * f64::from(compares_peers);
        let achieved = rates.achieved(seen);
        if achieved < PEERS_SHARE * usual && usual > fair {
            Some(Shortfall {
                achieved,
                owed: usual,
            })
        } else {
            (achieved < SLOW_SHARE * fair).then_some(Shortfall {
                achieved,
                owed: fair,
            })
        }
    };
    let shortfalls: Vec<Option<Shortfall>> = observations.iter().map(shortfall).collect();
    // A link can be singled out only if some connections are slow and others are not.
    if shortfalls.iter().all(Option::is_some) || shortfalls.iter().all(Option::is_none) {
        return Vec::new();
    }

    let with_least_shortfall = |crossing: Crossing| {
        let all: Option<Vec<_>> = crossing
            .connections
            .iter()
            .map(|&index| shortfalls[index])
            .collect();
        let least = all?
            .into_iter()
            .max_by(|one, other| one.share().total_cmp(&other.share()))?;
        Some(SlowLink { crossing, least })
    };
    let crossings = crossings(fabric, &observations).into_iter();
    let mut slow: Vec<SlowLink> = crossings.filter_map(with_least_shortfall).collect();
    drop_explained(&mut slow, observations.len());
    slow.sort_by(|one, other| other.weight().total_cmp(&one.weight()));
    let suspect = |SlowLink { crossing, least }| Suspect {
        name: crossing.name,
        evidence: format!(
            "all {} of its connections are slow; the best gets {} where {} is expected",
            crossing.connections.len(),
            Rate(least.achieved),
            Rate(least.owed)
        ),
    };
    slow.into_iter().map(suspect).collect()
}

/// The rate that a slow connection got, and the rate that it should have got.
#[derive(Clone, Copy)]
struct Shortfall {
    achieved: f64,
    owed: f64,
}

impl Shortfall {
    fn share(self) -> f64 {
        self.achieved / self.owed
    }
}

/// A link whose connections are all slow, with the one that is least so.
struct SlowLink {
    crossing: Crossing,
    least: Shortfall,
}

impl SlowLink {
    /// It grows with the number of connections, and with how slow they all are.
    fn weight(&self) -> f64 {
        -self.least.share().ln() * self.crossing.connections.len() as f64
    }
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

/// Drops a link if each of its connections also crosses a link with more weight.
fn drop_explained(slow: &mut Vec<SlowLink>, connection_count: usize) {
    let mut most_weight = vec![0.0; connection_count];
    for link in slow.iter() {
        for &index in &link.crossing.connections {
            most_weight[index] = link.weight().max(most_weight[index]);
        }
    }
    slow.retain(|link| {
        let mut connections = link.crossing.connections.iter();
        connections.any(|&index| most_weight[index] == link.weight())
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

    /// The median rate of the connections that have sent each number of packets.
    fn medians_by_packets(&self, observations: &[&Observation]) -> FxHashMap<u64, f64> {
        let mut peers: FxHashMap<u64, Vec<f64>> = FxHashMap::default();
        for seen in observations {
            peers
                .entry(seen.tally.packets)
                .or_default()
                .push(self.achieved(seen));
        }
        let median = |(packets, rates)| (packets, Data::new(rates).median());
        peers.into_iter().map(median).collect()
    }
}
