//! How many channels NCCL finds, runs and uses. Each is a block of GPU threads with a rate of its
//! own, and a simulated channel bundles all that share a NIC.

use super::tables::{GB_PER_S, GenerationTable, ProtocolTable};
use super::{Communicator, Method};
use crate::collective::Call;
use crate::scenario::{Algorithm, Generation, Protocol};

/// NCCL plans with these shares of the data sheet's rates (`graph/topo.h`).
const PLANNED_NIC_SHARE: f64 = 0.96;
const PLANNED_SCALE_UP_SHARE: f64 = 0.8;
const PLANNED_PCIE_SHARE: f64 = 0.76;
/// The search gives a faster NIC several channels (`graph/search.cc`).
const FASTEST_NIC_CHANNEL: f64 = 60.0 * GB_PER_S;
/// From Hopper on, fewer than this many channels of over 45 GB/s are doubled once more
/// (`graph/connect.cc`).
const FEW_CHANNELS: f64 = 16.0;
const FAST_CHANNEL: f64 = 45.0 * GB_PER_S;

impl Communicator<'_> {
    pub(super) fn generation(self) -> &'static GenerationTable {
        GenerationTable::of(self.tuning().generation)
    }

    /// What NCCL expects of the links from one GPU to the next, in bytes per second.
    pub(super) fn planned_inner_rate(self) -> f64 {
        let share = if self.layout.is_scale_up() {
            PLANNED_SCALE_UP_SHARE
        } else {
            PLANNED_PCIE_SHARE
        };
        share * self.layout.inner_rate.0
    }

    /// The same for all the NICs of a node.
    pub(super) fn planned_outer_rate(self) -> f64 {
        PLANNED_NIC_SHARE * self.layout.outer_rate.0
    }

    /// What NCCL expects of all its rings together.
    pub(super) fn planned_rate(self) -> f64 {
        if self.nodes() == 1 {
            return self.planned_inner_rate();
        }
        // A ring leaves each node by a NIC, and so spares one of its hops there.
        let width = f64::from(self.layout.largest_island());
        let inner = self.planned_inner_rate() * width / (width - 1.0);
        inner.min(self.planned_outer_rate())
    }

    /// The channels that its search of the topology finds.
    pub(super) fn found_channels(self) -> f64 {
        if self.nodes() > 1 {
            let nics = f64::from(self.layout.used_nics());
            let per_nic = self.planned_outer_rate() / nics / FASTEST_NIC_CHANNEL;
            nics * per_nic.ceil().max(1.0)
        } else if self.layout.is_scale_up() {
            self.generation().channels_in_node
        } else {
            1.0
        }
    }

    /// The channels that it runs, which are copies of those.
    pub(super) fn running_channels(self) -> f64 {
        let found = self.found_channels();
        let is_recent = self.tuning().generation >= Some(Generation::Hopper);
        let are_fast = self.nodes() > 1 && self.planned_rate() / found > FAST_CHANNEL;
        let copies = if is_recent && are_fast && 2.0 * found < FEW_CHANNELS {
            4.0
        } else {
            2.0
        };
        let restrictions = &self.scenario().library.restrictions;
        let running = restrictions.running_channels((copies * found) as u32);
        f64::from(running.max(self.layout.channels))
    }

    /// The channels that a call uses. A small one leaves some out (`enqueue.cc`).
    pub(super) fn active_channels(self, call: Call, method: Method) -> f64 {
        let mut bytes_per_channel = ProtocolTable::of(method.protocol).bytes_per_channel;
        if method.algorithm == Algorithm::Ring && method.protocol == Protocol::Ll {
            bytes_per_channel *= self.ranks();
        }
        let filled = (call.size as f64 / bytes_per_channel).floor();
        filled.clamp(1.0, self.running_channels())
    }

    pub(super) fn nvls_channels(self) -> f64 {
        self.generation().nvls_channels[usize::from(self.nodes() > 1)]
    }

    /// The GPUs of a node that each sum a share of every NVLS slice: those with a NIC, if any is
    /// needed.
    pub(super) fn nvls_heads(self) -> f64 {
        if self.nodes() == 1 {
            return self.ranks();
        }
        f64::from(self.layout.used_nics()).min(self.ranks_per_node())
    }
}
