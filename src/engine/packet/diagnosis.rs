//! Says why a run cannot go on: a sender that gave up, or links that pause each other.

use super::cluster::Cluster;
use super::connection::{Loss, Sender};
use super::directory::Nics;
use super::lifecycle::{Connection, Connections, packets_under_way};
use super::link::Outage;
use super::partition::Timeout;
use super::priorities::Priority;
use crate::engine::messages::{HELD_UP, UnderWay};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::FlowControl;
use crate::topology::{LinkId, Topology};
use crate::units::{Instant, Share};
use std::collections::{BTreeMap, BTreeSet};

/// Fails if a timeout has used up the sender's retries, or shows that the queues have collapsed.
pub(super) fn check(
    cluster: &Cluster<'_>,
    connections: &Connections,
    timeout: Timeout,
) -> Result<()> {
    let fabric = cluster.shared.fabric;
    let connection = &connections.all[timeout.connection];
    let nics = cluster.shared.directory[timeout.connection].nics();
    let sender = &cluster.partitions[nics.sender.partition].senders[nics.sender.id];
    let packets = packets_under_way(cluster, nics);
    if timeout.has_used_up_retries {
        // What is still under way has only been held up, whatever else was lost.
        let is_cause = |loss: &Loss| timeout.has_lost && (loss.is_outage() || packets == 0);
        let loss = sender.last_loss.filter(is_cause);
        return Err(gave_up(fabric, connection, nics, sender, loss, timeout.at));
    }
    let under_way = UnderWay {
        ends: connection.ends,
        packets,
        window_packets: sender.window().0 / fabric.scenario.transport.mtu.0,
    };
    under_way.check(&fabric.topology, timeout.at)
}

/// `loss` is the latest one, if a packet is missing.
fn gave_up(
    fabric: &Fabric<'_>,
    connection: &Connection,
    nics: &Nics,
    sender: &Sender,
    loss: Option<Loss>,
    now: Instant,
) -> Error {
    let topology = &fabric.topology;
    let cause = match loss {
        Some(Loss::Outage(link, Outage::Down)) => format!(
            "{} is down, and routing has found no alternative path",
            topology.link_name(link)
        ),
        Some(Loss::Outage(link, Outage::NicDrops | Outage::NicPauses)) => format!(
            "{} is stalled, and drops every packet that it receives",
            topology.name(topology.ends(link).1)
        ),
        Some(Loss::FullBuffer(link)) => format!(
            "the buffer of {} overflows; raise fabric.buffer or transport.retries, or lower \
             transport.window",
            topology.link_name(link)
        ),
        Some(Loss::Random) => format!(
            "the path loses {} of its packets; reduce the loss, or raise transport.retries or \
             transport.timeout",
            Share(connection.path_loss)
        ),
        None => HELD_UP.to_owned(),
    };
    Error::job_failed(format!(
        "at {now}, {} gave up sending to {} after {}, so {} will never finish: {cause}",
        topology.name(nics.sender.address.device),
        topology.name(nics.receiver.address.device),
        sender.timer.backoff,
        topology.name(connection.ends.to),
    ))
}

/// Fails if some links pause each other for good, even while others still move.
pub(super) fn check_for_pause_cycle(cluster: &Cluster<'_>, now: Instant) -> Result<()> {
    if cluster.shared.flow_control == FlowControl::None {
        return Ok(());
    }
    let mut classes = (0..cluster.shared.priorities.classes as u8).map(Priority);
    classes.try_for_each(|class| check_class(cluster, class, now))
}

fn check_class(cluster: &Cluster<'_>, class: Priority, now: Instant) -> Result<()> {
    let fabric = cluster.shared.fabric;
    let waits = lasting_waits(cluster, class);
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
        "deadlock by {now}: these links form a pause cycle, in which each link is paused until \
         the next one drains, and the last waits for the first\n  {}\nUse a fabric without \
         cycles, such as a fat-tree, or a smaller transport.window, or turn flow control off.",
        names.join("\n  ")
    )))
}

/// The links that can never move again, each with one of them that it waits for.
///
/// It starts from all stopped links, and strikes out those that would be let go if the ports that
/// are not in the set drained.
fn lasting_waits(cluster: &Cluster<'_>, class: Priority) -> BTreeMap<LinkId, LinkId> {
    let mut stuck: BTreeSet<LinkId> = BTreeSet::new();
    // By the link that they came in by, the bytes that wait at each stopped port.
    let mut held: BTreeMap<LinkId, BTreeMap<LinkId, u64>> = BTreeMap::new();
    for ports in cluster.partitions.iter().map(|partition| &partition.ports) {
        for port in ports.iter().filter(|port| port.queues.is_stopped(class)) {
            stuck.insert(port.link);
            for packet in port.queues.packets(class) {
                if let Some(ingress) = packet.ingress {
                    let by_port = held
                        .entry(Topology::reverse(ports[ingress].link))
                        .or_default();
                    *by_port.entry(port.link).or_default() += u64::from(packet.bytes);
                }
            }
        }
    }
    let buffer_of = |link| cluster.port_of(link).buffer.as_ref();
    loop {
        let mut waits = BTreeMap::new();
        for &link in &stuck {
            let ports = held.get(&link).into_iter().flatten();
            let mut ports = ports.filter(|(port, _)| stuck.contains(port));
            let bytes = ports.clone().map(|(_, bytes)| bytes).sum();
            if let Some((&port, _)) = ports.next()
                && let Some(buffer) = buffer_of(link)
                && let Some(peer) = buffer_of(Topology::reverse(link))
                && buffer.is_held_by(peer, class, bytes)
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
