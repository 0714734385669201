//! Notes the depth of a partition's queues at a fixed interval. Sampling changes no event.

use super::{Context, Partition};
use crate::engine::traffic::{MOST_SAMPLES, QueueSample};
use crate::units::{Duration, Instant};
use std::collections::BTreeMap;

pub(super) struct Sampler {
    every: Duration,
    pub(super) next: Instant,
}

impl Default for Sampler {
    fn default() -> Self {
        Self {
            every: Duration::ZERO,
            next: Instant::NEVER,
        }
    }
}

impl<'a> Partition<'a> {
    pub(crate) fn start_sampling(&mut self, from: Instant, every: Duration) {
        self.sampler = Sampler { every, next: from };
    }

    /// Takes the samples that are due before `until`. The partition has had no event since the
    /// first of them.
    #[cold]
    pub(crate) fn sample_before(&mut self, cx: &mut Context<'_, 'a>, until: Instant) {
        let Sampler { every, mut next } = self.sampler;
        while next < until {
            let pools = self.sample_pools(cx, next);
            if cx.outbox.samples.len() > MOST_SAMPLES {
                // The run fails at the end of this window.
                next = Instant::NEVER;
            } else if pools.is_empty() {
                next += every * (until - next).0.div_ceil(every.0);
            } else {
                cx.outbox.samples.extend(pools.into_values());
                next += every;
            }
        }
        self.sampler.next = next;
    }

    /// Reports know like links as one pool, whatever the engine. This is the partition's part.
    fn sample_pools(
        &mut self,
        cx: &Context<'_, 'a>,
        time: Instant,
    ) -> BTreeMap<usize, QueueSample> {
        let mut pools = BTreeMap::new();
        for port in self.ports.iter_mut() {
            let bytes = port.waiting(time).bytes;
            if bytes == 0 && !port.is_paused() {
                continue;
            }
            let (link, members) = cx.shared.fabric.port_of(port.link);
            let sample = pools.entry(link.index()).or_insert(QueueSample {
                time,
                link,
                bytes: 0.0,
                is_paused: false,
            });
            sample.bytes += bytes as f64 / f64::from(members);
            sample.is_paused |= port.is_paused();
        }
        pools
    }
}
