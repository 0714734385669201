//! What it costs a NIC to have more busy queue pairs than it keeps on chip.

use crate::fabric::Fabric;
use crate::topology::{DeviceId, DeviceKind, Ends};
use crate::units::Duration;
use rustc_hash::FxHashMap;

pub(super) struct QueuePairCache<'a> {
    fabric: &'a Fabric<'a>,
    /// The connections with something to send, by NIC.
    busy: FxHashMap<DeviceId, u64>,
}

impl<'a> QueuePairCache<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self {
            fabric,
            busy: FxHashMap::default(),
        }
    }

    /// The NIC that sends for a connection, if it has a cache to miss.
    #[inline]
    fn nic(&self, ends: Ends) -> Option<DeviceId> {
        self.fabric.scenario.transport.queue_pair_cache?;
        let (sender, _) = ends.nics?;
        Some(sender).filter(|&device| self.fabric.topology.graph[device].kind == DeviceKind::Nic)
    }

    pub(super) fn add_busy(&mut self, ends: Ends) {
        if let Some(nic) = self.nic(ends) {
            *self.busy.entry(nic).or_default() += 1;
        }
    }

    pub(super) fn remove_busy(&mut self, ends: Ends) {
        if let Some(nic) = self.nic(ends) {
            *self.busy.entry(nic).or_default() -= 1;
        }
    }

    /// The cost of a miss, times the share of busy queue pairs that do not fit.
    #[inline(always)]
    pub(super) fn delay_per_packet(&self, ends: Ends) -> Duration {
        if self.busy.is_empty() {
            return Duration::ZERO;
        }
        self.miss_time(ends)
    }

    fn miss_time(&self, ends: Ends) -> Duration {
        let transport = &self.fabric.scenario.transport;
        let (Some(nic), Some(capacity)) = (self.nic(ends), transport.queue_pair_cache) else {
            return Duration::ZERO;
        };
        let busy = self.busy[&nic] * u64::from(transport.queue_pairs);
        let missing = busy.saturating_sub(capacity.into());
        Duration::from_picos(transport.queue_pair_miss.picos() * missing as f64 / busy as f64)
    }
}
