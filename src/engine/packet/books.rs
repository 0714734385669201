//! What a run records about itself, and the checks on that.

use super::connection::Connection;
use super::link::Links;
use crate::engine::messages::Resends;
use crate::engine::traffic::{Observation, QueuePairs, QueueSample, self_check_failed};
use crate::engine::{ConnectionName, Traffic};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::topology::LinkId;
use crate::units::{Duration, Instant};
use std::collections::BTreeMap;

/// A link may seem this much faster than its rate, by the rounding of floats.
const RATE_TOLERANCE: f64 = 1e-9;

#[derive(Debug, Clone, Copy)]
struct Sampling {
    every: Duration,
    next: Instant,
}

pub(super) struct Books<'a> {
    fabric: &'a Fabric<'a>,
    pub(super) traffic: Traffic,
    pub(super) resends: Resends,
    queue_pairs: QueuePairs,
    sampling: Option<Sampling>,
}

impl<'a> Books<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self {
            fabric,
            traffic: Traffic::default(),
            resends: Resends::default(),
            queue_pairs: QueuePairs::default(),
            sampling: None,
        }
    }

    pub(super) fn note_opened(&mut self, name: ConnectionName, connection: &Connection) {
        if let Some((exit, entry)) = connection.ends.nics {
            let count = self.fabric.scenario.transport.queue_pairs;
            self.queue_pairs.add(name, [exit, entry], count);
            self.traffic.limits.add(connection.limits);
        }
        self.traffic.worst_path_loss = self.traffic.worst_path_loss.max(connection.path_loss);
    }

    pub(super) fn note_ended(&mut self, connection: Connection) {
        if let Some(observation) = connection.observation
            && connection.tally.packets > 0
            && self.traffic.wants_observations()
        {
            self.traffic.observations.push(Observation {
                tally: connection.tally,
                ..*observation
            });
        }
    }

    pub(super) fn start_sampling(&mut self, now: Instant, every: Duration) {
        self.sampling = Some(Sampling { every, next: now });
    }

    /// Takes the samples that fell due before `now`. No queue has changed since the first of them.
    #[inline]
    pub(super) fn sample_until(&mut self, now: Instant, links: &Links<'_>) -> Result<()> {
        match self.sampling {
            Some(sampling) if sampling.next < now => self.sample(sampling, now, links),
            _ => Ok(()),
        }
    }

    fn sample(
        &mut self,
        Sampling { every, mut next }: Sampling,
        now: Instant,
        links: &Links<'_>,
    ) -> Result<()> {
        // Reports know like links as one pool, whatever the engine.
        let mut pools = BTreeMap::new();
        for (id, link) in links.iter() {
            if link.port.queued_bytes() == 0 && !link.is_paused() {
                continue;
            }
            let (pool, members) = self.fabric.port_of(id);
            let sample = pools.entry(pool).or_insert(QueueSample {
                time: next,
                link: pool,
                bytes: 0.0,
                is_paused: false,
            });
            sample.bytes += link.port.queued_bytes() as f64 / f64::from(members);
            sample.is_paused |= link.is_paused();
        }
        while next < now {
            let samples = pools.values().map(|&sample| QueueSample {
                time: next,
                ..sample
            });
            self.traffic.queues.extend(samples);
            self.traffic.check_samples(next, every)?;
            next += every;
        }
        self.sampling = Some(Sampling { every, next });
        Ok(())
    }

    pub(super) fn close(mut self, links: &Links<'_>, is_cut_short: bool) -> Result<Traffic> {
        let mut pauses: BTreeMap<LinkId, u64> = BTreeMap::new();
        let mut drops: BTreeMap<LinkId, u64> = BTreeMap::new();
        for (id, link) in links.iter() {
            self.check_rate(id, link.port.sent_bytes(), link.port.free_at())?;
            self.traffic.link_bytes.push(link.port.sent_bytes() as f64);
            self.traffic.peak_queue_bytes.push(link.port.peak_bytes());
            let Some(buffer) = &link.buffer else {
                continue;
            };
            let (pool, _) = self.fabric.port_of(id);
            if buffer.pauses > 0 {
                *pauses.entry(pool).or_default() += buffer.pauses;
            }
            if buffer.drops > 0 {
                *drops.entry(pool).or_default() += buffer.drops;
            }
        }
        let mut traffic = self.traffic;
        traffic.counters.pauses = pauses.values().sum();
        traffic.counters.buffer_drops = drops.values().sum();
        traffic.paused_links = pauses.into_iter().collect();
        traffic.dropping_links = drops.into_iter().collect();
        traffic.queue_pairs_per_nic = self.queue_pairs.most();
        traffic.largest_chunk = self.fabric.scenario.transport.mtu.0;
        traffic.check_bytes(is_cut_short)?;
        Ok(traffic)
    }

    fn check_rate(&self, link: LinkId, bytes: u64, until: Instant) -> Result<()> {
        // The end of the last packet is rounded to a whole picosecond.
        let most = self.fabric.rate(link).0 * (until + Duration(1)).seconds();
        if bytes as f64 > most * (1.0 + RATE_TOLERANCE) {
            let name = self.fabric.topology.link_name(link);
            return Err(self_check_failed(format!(
                "{name} carried {bytes} bytes in {until}"
            )));
        }
        Ok(())
    }
}
