//! Says why a run cannot go on: a sender that gave up, or links that pause each other.

use super::connection::{Connection, Loss};
use super::header::Packets;
use super::link::{Links, Outage};
use super::priorities::Priority;
use crate::engine::messages::HELD_UP;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::topology::LinkId;
use crate::units::{Instant, Share};
use std::collections::{BTreeMap, BTreeSet};

/// `loss` is the latest one, if a packet is missing.
pub(super) fn gave_up(
    fabric: &Fabric<'_>,
    connection: &Connection,
    loss: Option<Loss>,
    now: Instant,
) -> Error {
    let topology = &fabric.topology;
    let cause = match loss {
        Some(Loss::Outage(link, Outage::Down)) => format!(
            "{} is down, and routing has found no way round it",
            topology.link_name(link)
        ),
        Some(Loss::Outage(link, Outage::NicDrops | Outage::NicPauses)) => format!(
            "{} is stalled, and drops all that it is sent",
            topology.name(topology.ends(link).1)
        ),
        Some(Loss::FullBuffer(link)) => format!(
            "the buffer of {} overflows; raise fabric.buffer or transport.retries, or lower \
             transport.window",
            topology.link_name(link)
        ),
        Some(Loss::Random) => format!(
            "the path loses {} of its packets; mend it, or raise transport.retries or \
             transport.timeout",
            Share(connection.path_loss)
        ),
        None => HELD_UP.to_owned(),
    };
    Error::job_failed(format!(
        "at {now}, {} gave up sending to {} after {}, so {} waits for good: {cause}",
        topology.name(connection.route.sender),
        topology.name(connection.route.receiver),
        connection.timer.backoff,
        topology.name(connection.ends.to),
    ))
}

/// Fails if some links pause each other for good in this class, even while others still move.
pub(super) fn check_for_pause_cycle(
    fabric: &Fabric<'_>,
    links: &Links<'_>,
    packets: &Packets,
    class: Priority,
    now: Instant,
) -> Result<()> {
    let waits = lasting_waits(links, packets, class);
    let Some(mut link) = waits.keys().next().copied() else {
        return Ok(());
    };
    // Each of them waits for another, so following the waits must come round.
    let mut walk = Vec::new();
    while !walk.contains(&link) {
        walk.push(link);
        link = waits[&link];
    }
    let cycle = walk.into_iter().skip_while(|&earlier| earlier != link);
    let names: Vec<String> = cycle.map(|link| fabric.topology.link_name(link)).collect();
    Err(Error::job_failed(format!(
        "deadlock by {now}: each of these links is paused until the next one moves, and the last \
         waits for the first\n  {}\nUse a fabric without cycles, such as a fat-tree, or a smaller \
         transport.window, or turn flow control off.",
        names.join("\n  ")
    )))
}

/// The links that can never move again, each with one of them that it waits for.
///
/// It starts from all stopped links, and strikes out those that would be let go if the ports that
/// are not in the set drained.
fn lasting_waits(
    links: &Links<'_>,
    packets: &Packets,
    class: Priority,
) -> BTreeMap<LinkId, LinkId> {
    let stopped = links.iter().filter(|(_, link)| link.port.is_stopped(class));
    let mut stuck: BTreeSet<LinkId> = stopped.map(|(id, _)| id).collect();
    // By the link that they came in by, the bytes that wait at each stopped port.
    let mut held: BTreeMap<LinkId, BTreeMap<LinkId, u64>> = BTreeMap::new();
    for &port in &stuck {
        for id in links[port].port.packets(class) {
            let packet = &packets[id];
            if let Some(ingress) = packet.ingress() {
                *held.entry(ingress).or_default().entry(port).or_default() +=
                    u64::from(packet.bytes);
            }
        }
    }
    loop {
        let mut waits = BTreeMap::new();
        for &link in &stuck {
            let ports = held.get(&link).into_iter().flatten();
            let mut ports = ports.filter(|(port, _)| stuck.contains(port));
            let bytes = ports.clone().map(|(_, bytes)| bytes).sum();
            if let Some((&port, _)) = ports.next()
                && links[link]
                    .buffer
                    .as_ref()
                    .is_some_and(|buffer| buffer.is_held_by(class, bytes))
            {
                waits.insert(link, port);
            }
        }
        if waits.len() == stuck.len() {
            return waits;
        }
        stuck = waits.into_keys().collect();
    }
}
