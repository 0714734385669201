//! Finds the streams that would behave alike if their inputs did. They get equal keys.

use super::load::{Crossing, LinkLoad, Route};
use crate::engine::Plan;
use crate::error::Result;
use crate::event::Key;
use crate::fabric::Fabric;
use crate::topology::{DeviceId, LinkId, LinkKind};
use crate::units::{Duration, Instant};

/// Rare delays and longer ways between switches set no stream apart if, met at every stage, they
/// would be worth less than this share of the time. The sample meets most of them too, so its
/// error is about a tenth of that.
const TOLERANCE: f64 = 0.08;
/// A link that is exactly full must not count as overloaded because of rounding.
const ROUNDING_MARGIN: f64 = 1e-9;

/// The part of a stream's route that lies between switches.
struct Transit {
    likeness: u64,
    /// It is infinite if the user has added latency, which must always show.
    time_s: f64,
}

/// One stream's use of a link between switches.
struct UplinkUse {
    link: LinkId,
    source: DeviceId,
    share: f64,
    stream: u32,
}

/// The key of each stream. On the way, every stream is added to `load`.
pub(super) fn of_streams(
    fabric: &Fabric<'_>,
    plan: &Plan,
    starts: &[Instant],
    load: &mut LinkLoad<'_>,
) -> Result<Vec<Key>> {
    let actors = of_actors(fabric, plan, starts);
    let mut keys = Vec::new();
    let mut transits = Vec::new();
    let mut uplink_uses = Vec::new();
    let mut lossy = Vec::new();
    let mut jittery = Vec::new();
    for (number, stream) in (0u32..).zip(&plan.schedule.streams) {
        let route = load.add(stream)?;
        let sender = actors[stream.from as usize];
        let receiver = actors[plan.schedule.piece(stream, 0).to as usize];
        let other_links = route
            .crossings
            .iter()
            .filter(|crossing| !is_uplink(fabric, crossing));
        keys.push(
            stream
                .likeness()
                .with(sender.0)
                .with(receiver.0)
                .with(of_crossings(fabric, other_links)),
        );
        transits.push(transit_of(fabric, &route));

        let source = route.main.nics.map_or(route.main.from, |(exit, _)| exit);
        for crossing in &route.crossings {
            if is_uplink(fabric, crossing) {
                uplink_uses.push(UplinkUse {
                    link: crossing.link,
                    source,
                    share: crossing.share,
                    stream: number,
                });
            }
        }
        let impairments = || {
            route
                .crossings
                .iter()
                .flat_map(|crossing| fabric.impairments(crossing.link))
        };
        if impairments().any(|(_, impairment)| impairment.loss.0 > 0.0) {
            lossy.push(number);
        }
        if impairments().any(|(_, impairment)| impairment.jitter().is_some()) {
            jittery.push(number);
        }
    }

    let depth = plan.choice.depth;
    let tolerated_s = TOLERANCE * load.busiest_link_s();
    for (key, transit) in keys.iter_mut().zip(&transits) {
        if transit.likeness != 0 && transit.time_s * f64::from(depth) > tolerated_s {
            *key = key.with(transit.likeness);
        }
    }

    // These streams are like no other.
    let mut unique = lossy;
    let draws = jittery.len() as f64 * f64::from(plan.choice.slices);
    if fabric.jitter_reach(depth, draws).seconds() > tolerated_s {
        unique.extend(jittery);
    }
    unique.extend(streams_on_overloaded_links(fabric, uplink_uses));
    for number in unique {
        keys[number as usize] = Key::default().with(number);
    }
    Ok(keys)
}

/// Members are alike if they start together and have the same places in their island and node.
fn of_actors(fabric: &Fabric<'_>, plan: &Plan, starts: &[Instant]) -> Vec<Key> {
    let mut keys = vec![Key::default(); plan.schedule.actors() as usize];
    for island in &plan.layout.islands {
        for (place_in_island, &member) in (1u32..).zip(&island.members) {
            let member = member as usize;
            let place_in_node = plan.layout.ranks[member] % fabric.topology.gpus_per_node;
            keys[member] = Key(starts[member].0)
                .with(place_in_island)
                .with(place_in_node);
        }
    }
    keys
}

/// It is a sum, so that the order of the links does not matter.
fn of_crossings<'a>(fabric: &Fabric<'_>, crossings: impl Iterator<Item = &'a Crossing>) -> u64 {
    crossings
        .map(|crossing| {
            of_link(fabric, crossing.link)
                .with(crossing.share.to_bits())
                .0
        })
        .fold(0, u64::wrapping_add)
}

/// Links that treat a packet alike have the same key.
fn of_link(fabric: &Fabric<'_>, link: LinkId) -> Key {
    let nominal = &fabric.topology.graph[link];
    let healthy = Key(nominal.rate.0.to_bits() ^ nominal.latency.0);
    fabric
        .impairments(link)
        .map(|(index, _)| index)
        .fold(healthy, Key::with)
}

fn is_uplink(fabric: &Fabric<'_>, crossing: &Crossing) -> bool {
    matches!(
        fabric.topology.graph[crossing.link].kind,
        LinkKind::Uplink { .. }
    )
}

fn transit_of(fabric: &Fabric<'_>, route: &Route) -> Transit {
    let uplinks = || {
        route
            .crossings
            .iter()
            .filter(|crossing| is_uplink(fabric, crossing))
    };
    let mut time_s = 0.0;
    for &Crossing { link, share } in uplinks() {
        let has_added_latency = fabric
            .impairments(link)
            .any(|(_, impairment)| impairment.latency > Duration::ZERO);
        if has_added_latency {
            time_s = f64::INFINITY;
        } else {
            time_s += share * mean_crossing_time(fabric, link).seconds();
        }
    }
    Transit {
        likeness: of_crossings(fabric, uplinks()),
        time_s,
    }
}

/// How long a full packet takes over an idle link, with the mean jitter.
fn mean_crossing_time(fabric: &Fabric<'_>, link: LinkId) -> Duration {
    let mtu = fabric.scenario.transport.mtu.0 as f64;
    let serialisation = Duration::from_picos(mtu * fabric.rate(link).picos_per_byte());
    let jitter: Duration = fabric
        .impairments(link)
        .filter_map(|(_, impairment)| impairment.jitter())
        .map(|jitter| jitter.mean())
        .sum();
    fabric.topology.graph[link].latency + serialisation + jitter
}

fn streams_on_overloaded_links(fabric: &Fabric<'_>, mut uses: Vec<UplinkUse>) -> Vec<u32> {
    uses.sort_unstable_by_key(|usage| (usage.link, usage.source));
    uses.chunk_by(|a, b| a.link == b.link)
        .filter(|uses| is_overloaded(fabric, uses))
        .flatten()
        .map(|usage| usage.stream)
        .collect()
}

/// Whether a link is slowed, or its sources could send more into it than it carries.
///
/// `uses` are all those of the link, sorted by source.
fn is_overloaded(fabric: &Fabric<'_>, uses: &[UplinkUse]) -> bool {
    let link = uses[0].link;
    if fabric
        .impairments(link)
        .any(|(_, impairment)| impairment.bandwidth_share.0 < 1.0)
    {
        return true;
    }
    let (_, links_in_pool) = fabric.port_of(link);
    let capacity = fabric.topology.graph[link].rate.0 * f64::from(links_in_pool);
    let offered: f64 = uses
        .chunk_by(|a, b| a.source == b.source)
        .map(|uses| offered_rate(fabric, uses))
        .sum();
    offered > capacity * (1.0 + ROUNDING_MARGIN)
}

/// The most that one source can send into one link, given all its `uses` of it.
fn offered_rate(fabric: &Fabric<'_>, uses: &[UplinkUse]) -> f64 {
    let topology = &fabric.topology;
    let UplinkUse { link, source, .. } = uses[0];
    if topology.graph[source].node.is_none() {
        // A switch that sums sends over one cable.
        return topology.graph[link].rate.0;
    }
    let share: f64 = uses.iter().map(|usage| usage.share).sum();
    share.min(1.0) * topology.nic_rate(source).0
}
