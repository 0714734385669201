//! Ranks the links and ranks likely at fault, from what an operator can see: each connection's repairs, throughput and
//! route, the switches' drop and pause counters, and when ranks entered collectives. It never reads the impairments.

use crate::engine::Observation;
use crate::fabric::Fabric;
use crate::scenario::{CongestionControl, FabricKind, Routing};
use crate::simulation::Run;
use crate::topology::{DeviceKind, LinkId, LinkKind};
use crate::units::{Duration, Rate, Share};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};

const MOST_SUSPECTS: usize = 10;
/// The log-likelihood ratio that accuses a link, beyond the logarithm of how many were tried.
const EVIDENCE: f64 = 9.0;
/// How many times the others' rate of repairs a link's connections must have.
const CONTRAST: f64 = 3.0;
/// A connection is slow below this share of what even the worst sharing of its links would leave it.
const SLOW: f64 = 0.75;
/// A rank is late if the others waited this share of the run for it alone.
const LATE: f64 = 0.05;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Suspect {
    pub(crate) name: String,
    pub(crate) evidence: String,
}

/// For each thing that could be accused, the connections that cross it and the share of their packets that does.
type Crossings = BTreeMap<String, Vec<(usize, f64)>>;

/// The likeliest first. Links that the evidence cannot tell apart are all named.
pub(crate) fn suspects(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    let mut found = [
        lossy_links(fabric, run),
        slow_links(fabric, run),
        late_ranks(fabric, run),
    ]
    .concat();
    found.truncate(MOST_SUSPECTS);
    found
}

/// Spraying hides which of its parallel links a packet took, so those are accused together.
fn visible_name(fabric: &Fabric<'_>, link: LinkId) -> String {
    let (settings, topology) = (&fabric.scenario.fabric, &fabric.topology);
    let is_sprayed = matches!(settings.routing, Routing::Spray | Routing::Adaptive)
        && settings.has_tiers()
        && settings.kind != FabricKind::Dragonfly;
    if !is_sprayed || topology.graph[link].kind == LinkKind::Access {
        return topology.link_name(link);
    }
    let name = |device: crate::topology::DeviceId| match topology.graph[device].kind {
        DeviceKind::Switch { tier: 1.. } => {
            topology
                .name(device)
                .trim_end_matches(|c: char| c.is_ascii_digit())
                .to_owned()
                + "*"
        }
        _ => topology.name(device),
    };
    let (from, to) = topology.ends(link);
    format!("{}->{}", name(from), name(to))
}

fn crossings(fabric: &Fabric<'_>, seen: &[&Observation]) -> Crossings {
    let mut by_link: BTreeMap<LinkId, Vec<(usize, f64)>> = BTreeMap::new();
    for (index, observation) in seen.iter().enumerate() {
        observation.links.iter().for_each(|&(link, share)| {
            by_link.entry(link).or_default().push((index, share.into()))
        });
    }
    let mut by_name: BTreeMap<String, BTreeMap<usize, f64>> = BTreeMap::new();
    for (link, users) in by_link {
        let shares = by_name.entry(visible_name(fabric, link)).or_default();
        users
            .into_iter()
            .for_each(|(index, share)| *shares.entry(index).or_default() += share);
    }
    by_name
        .into_iter()
        .map(|(name, shares)| (name, shares.into_iter().collect()))
        .collect()
}

/// Finds the link whose connections repair most above the others' rate, sets those aside, and looks again.
fn lossy_links(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    // Drops that a switch owns up to are congestion, not a fault.
    let congested: HashSet<LinkId> = run
        .traffic
        .dropping_links
        .iter()
        .map(|(link, _)| *link)
        .collect();
    let is_clear =
        |seen: &&Observation| seen.links.iter().all(|(link, _)| !congested.contains(link));
    let seen: Vec<&Observation> = run.traffic.observations.iter().filter(is_clear).collect();
    let traffic = run.traffic.counters;
    if seen.iter().all(|seen| seen.tally.recoveries == 0)
        || (traffic.link_losses == 0
            && traffic.timeouts > 0
            && fabric.scenario.transport.timeout.fixed().is_some())
    {
        return Vec::new();
    }
    // A loss rate that all links share falls on a connection by its packets and its hops.
    let hops = |seen: &Observation| {
        seen.links
            .iter()
            .map(|(_, share)| f64::from(*share))
            .sum::<f64>()
    };
    let mut counts: Vec<(f64, f64)> = seen
        .iter()
        .map(|seen| {
            (
                seen.tally.recoveries as f64,
                seen.tally.packets as f64 * hops(seen),
            )
        })
        .collect();
    let (crossings, mut found) = (crossings(fabric, &seen), Vec::new());
    let add = |sum: (f64, f64), count: (f64, f64)| (sum.0 + count.0, sum.1 + count.1);
    while found.len() < MOST_SUSPECTS {
        let all = counts.iter().copied().fold((0.0, 0.0), add);
        let fit = |(repairs, exposure): (f64, f64)| {
            if repairs > 0.0 {
                repairs * (repairs / exposure).ln()
            } else {
                0.0
            }
        };
        let score = |users: &Vec<(usize, f64)>| {
            let on = users
                .iter()
                .map(|&(index, _)| counts[index])
                .fold((0.0, 0.0), add);
            let off = (all.0 - on.0, all.1 - on.1);
            let stands_out = off.1 > 0.5 && on.0 * off.1 > CONTRAST * off.0 * on.1;
            (
                if stands_out {
                    fit(on) + fit(off) - fit(all)
                } else {
                    0.0
                },
                on.0,
            )
        };
        let best = crossings
            .values()
            .map(|users| score(users).0)
            .fold(0.0, f64::max);
        if best < EVIDENCE + (crossings.len() as f64).ln() {
            break;
        }
        let accused: Vec<_> = crossings
            .iter()
            .filter(|(_, users)| score(users).0 >= best * (1.0 - 1e-9))
            .collect();
        for (name, users) in &accused {
            let evidence = format!(
                "its {} connections had {} of the {} NAKs and timeouts",
                users.len(),
                score(users).1,
                all.0
            );
            found.push(Suspect {
                name: (*name).clone(),
                evidence,
            });
        }
        accused
            .iter()
            .flat_map(|(_, users)| users.iter())
            .for_each(|&(index, _)| counts[index] = (0.0, 0.0));
    }
    found
}

/// Links whose every connection is slower than sharing explains.
fn slow_links(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    let (scenario, traffic) = (fabric.scenario, &run.traffic);
    let is_throttled = scenario.transport.congestion_control != CongestionControl::None
        && traffic.counters.ecn_marks > 0;
    let is_self_limited = scenario.transport.window.fixed().is_some()
        || scenario.transport.queue_pair_cache.is_some();
    if is_throttled
        || is_self_limited
        || traffic.counters.pauses + traffic.counters.resent_packets > 0
    {
        return Vec::new();
    }
    let mut sharers: HashMap<LinkId, f64> = HashMap::new();
    traffic
        .observations
        .iter()
        .flat_map(|seen| &seen.links)
        .for_each(|&(link, _)| *sharers.entry(link).or_default() += 1.0);
    let packet = (scenario.transport.mtu.0 + scenario.transport.header.0) as f64;
    let rate = |seen: &Observation| seen.tally.packets as f64 * packet / seen.tally.busy.seconds();
    let owed = |seen: &Observation| {
        let on_link = |&(link, share): &(LinkId, f32)| {
            fabric.healthy_rate(link).0 * f64::from(fabric.port_of(link).1)
                / sharers[&link]
                / f64::from(share)
        };
        seen.links
            .iter()
            .map(on_link)
            .fold(seen.host_rate.0, f64::min)
    };
    // Short messages show latency, not throughput.
    let is_long = |seen: &&Observation| {
        let sending_s = seen.tally.packets as f64 * packet / owed(seen);
        sending_s > 8.0 * fabric.limits.round_trip.seconds() * seen.tally.busy_periods as f64
    };
    let seen: Vec<&Observation> = traffic.observations.iter().filter(is_long).collect();
    let is_slow: Vec<bool> = seen
        .iter()
        .map(|seen| rate(seen) < SLOW * owed(seen))
        .collect();
    if !is_slow.contains(&true) || !is_slow.contains(&false) {
        return Vec::new();
    }
    let crossings = crossings(fabric, &seen);
    let mut accused: Vec<_> = crossings
        .iter()
        .filter(|(_, users)| users.iter().all(|&(index, _)| is_slow[index]))
        .collect();
    // A link is excused if one that explains more explains all of its connections too.
    let most = accused
        .iter()
        .flat_map(|(_, users)| users.iter().map(|&(index, _)| (index, users.len())))
        .fold(HashMap::new(), |mut most, (index, count)| {
            most.entry(index)
                .and_modify(|known: &mut usize| *known = count.max(*known))
                .or_insert(count);
            most
        });
    accused.retain(|(_, users)| users.iter().any(|(index, _)| most[index] == users.len()));
    accused.sort_by_key(|(_, users)| std::cmp::Reverse(users.len()));
    let suspect = |(name, users): (&String, &Vec<(usize, f64)>)| {
        let first = seen[users[0].0];
        let evidence = format!(
            "all {} of its connections are slow, such as {} where {} is owed",
            users.len(),
            Rate(rate(first)),
            Rate(owed(first))
        );
        Suspect {
            name: name.clone(),
            evidence,
        }
    };
    accused.into_iter().map(suspect).collect()
}

fn late_ranks(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    let mut late: Vec<(Duration, u32)> = run
        .lateness
        .iter()
        .map(|(&rank, &time)| (time, rank))
        .collect();
    late.sort_unstable_by(|a, b| b.cmp(a));
    // Somebody is always last; only a rank that stands out from the rest of the late ones is at fault.
    let usual = late
        .get(late.len() / 2)
        .filter(|_| late.len() > 3)
        .map_or(Duration::ZERO, |(time, _)| *time);
    let stands_out = |(time, _): &&(Duration, u32)| {
        time.seconds() > LATE * run.time.seconds() && *time > usual * 4
    };
    let suspect = |&(time, rank): &(Duration, u32)| Suspect {
        name: fabric.topology.name(fabric.topology.gpu(rank)),
        evidence: format!(
            "rank {rank} entered collectives last by {time}, {} of the run",
            Share(time.seconds() / run.time.seconds())
        ),
    };
    late.iter().filter(stands_out).map(suspect).collect()
}
