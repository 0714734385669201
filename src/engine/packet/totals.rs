//! Adds up what the ports have counted when a run ends, and checks those counts.

use super::cluster::Cluster;
use super::link::{BufferCounts, Port};
use crate::engine::Traffic;
use crate::engine::traffic::{QueueSample, self_check_failed};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::topology::{LinkId, Topology};
use crate::units::{Duration, Instant};
use std::collections::BTreeMap;

/// A link may seem this much faster than its rate, by the rounding of floats.
const RATE_TOLERANCE: f64 = 1e-9;

pub(super) fn add_up(cluster: &mut Cluster<'_>, end: Instant) -> Result<Traffic> {
    let fabric = cluster.shared.fabric;
    let mut traffic = std::mem::take(&mut cluster.collected.traffic);
    let transport = &fabric.scenario.transport;
    let packet_bytes = transport.mtu.0 + transport.header.0;
    let links = fabric.topology.graph.edge_count();
    traffic.link_bytes = vec![0.0; links];
    traffic.peak_queue_bytes = vec![0; links];
    let mut pauses = 0;
    let mut drops: BTreeMap<LinkId, u64> = BTreeMap::new();
    let mut add_counts = |link, counts: BufferCounts| {
        let (pool, _) = fabric.port_of(link);
        pauses += counts.pauses;
        if counts.drops > 0 {
            *drops.entry(pool).or_default() += counts.drops;
        }
    };
    for port in cluster
        .partitions
        .iter_mut()
        .flat_map(|partition| partition.ports.iter_mut())
    {
        check_rate(fabric, port)?;
        // A run that is cut short leaves packets reserved that never started.
        let unsent_bytes = port.reserved(end).bytes;
        let hops = &mut traffic.counters.packet_hops;
        *hops = hops.saturating_sub(unsent_bytes / packet_bytes);
        traffic.link_bytes[port.link.index()] = (port.sent_bytes() - unsent_bytes) as f64;
        traffic.peak_queue_bytes[port.link.index()] = port.peak_bytes();
        if let Some(buffer) = &port.buffer {
            add_counts(port.link, buffer.egress_counts);
            add_counts(Topology::reverse(port.link), buffer.ingress_counts);
            let logs = buffer.pause_logs.iter().filter_map(|log| log.closed(end));
            // Of several traffic classes, the one that was paused longest stands for the link.
            if let Some(log) = logs.max_by_key(|log| log.within(&(Instant::START..end))) {
                traffic.pause_logs.insert(port.link, log);
            }
        }
    }
    traffic.counters.pauses = pauses;
    traffic.counters.buffer_drops = drops.values().sum();
    traffic.dropping_links = drops.into_iter().collect();
    traffic.largest_chunk = fabric.scenario.transport.mtu.0;
    merge_samples(&mut traffic.queues, end);
    Ok(traffic)
}

/// Joins the parts of a pool that lie in different partitions. Switches may have run past the end.
fn merge_samples(samples: &mut Vec<QueueSample>, end: Instant) {
    samples.retain(|sample| sample.time < end);
    samples.sort_by_key(|sample| (sample.time, sample.link));
    samples.dedup_by(|part, whole| {
        let is_same = part.time == whole.time && part.link == whole.link;
        if is_same {
            whole.bytes += part.bytes;
            whole.is_paused |= part.is_paused;
        }
        is_same
    });
}

fn check_rate(fabric: &Fabric<'_>, port: &Port) -> Result<()> {
    let bytes = port.sent_bytes();
    let until = port.free_at();
    // The end of the last packet is rounded to a whole picosecond.
    let most = fabric.rate(port.link).0 * (until + Duration(1)).seconds();
    if bytes as f64 > most * (1.0 + RATE_TOLERANCE) {
        let name = fabric.topology.link_name(port.link);
        return Err(self_check_failed(format!(
            "{name} carried {bytes} bytes in {until}"
        )));
    }
    Ok(())
}
