//! NCCL's own figures, from `graph/tuning.cc` unless another file is named.

use super::releases;
use crate::scenario::{Generation, NcclVersion, Protocol};

pub(super) const GB_PER_S: f64 = 1e9;
/// A receiver has room for this many slices (`NCCL_STEPS`).
pub(super) const SLOTS: u32 = 8;
pub(super) const TREE_EFFICIENCY: f64 = 0.92;
/// What the tuner leaves of a ring's rate under LL128.
pub(super) const RING_LL128_SHARE: f64 = 0.92;

/// The latencies of NVLS within a node, and of a hop of its tree between nodes.
pub(super) const NVLS_US: f64 = 25.0;
pub(super) const NVLS_TREE_HOP_US: f64 = 20.9;
/// The latency of SHARP's round trip, in a chain.
pub(super) const SHARP_US: f64 = 30.0;

/// PAT's latency for each doubling of the nodes and for each rank, and its share of the rate.
pub(super) const PAT_HOP_US: f64 = 4.0;
pub(super) const PAT_RANK_US: f64 = 2.8;
pub(super) const PAT_EFFICIENCY: f64 = 0.75;

/// The latency of one hop, in microseconds.
#[derive(Clone, Copy)]
pub(super) struct HopMicros {
    pub(super) ring: f64,
    pub(super) tree: f64,
}

pub(super) struct ProtocolTable {
    /// The share of the bytes on the wire that are not flags.
    pub(super) payload_share: f64,
    /// A connection's buffer, with the flags (`init.cc`).
    pub(super) buffer_bytes: f64,
    /// A call takes another channel for each this many bytes (`enqueue.cc`).
    pub(super) bytes_per_channel: f64,
    /// The latency of a call before any hop.
    pub(super) base_us: HopMicros,
    pub(super) scale_up_hop: HopMicros,
    pub(super) pcie_hop: HopMicros,
    pub(super) network_hop: HopMicros,
    /// What the tuner leaves of a tree's rate, for sizes from 64 B in powers of two.
    tree_shares: [f64; 23],
}

const fn micros(ring: f64, tree: f64) -> HopMicros {
    HopMicros { ring, tree }
}

const LL: ProtocolTable = ProtocolTable {
    payload_share: 0.5,
    buffer_bytes: 524_288.0,
    bytes_per_channel: 4096.0,
    base_us: micros(6.6, 6.8),
    scale_up_hop: micros(0.6, 0.6),
    pcie_hop: micros(1.0, 1.0),
    network_hop: micros(2.7, 5.0),
    tree_shares: [
        1.0, 1.0, 1.0, 1.0, 0.9, 0.8, 0.7, 0.7, 0.7, 0.7, 0.6, 0.5, 0.4, 0.4, 0.5, 0.6, 0.7, 0.8,
        0.9, 1.0, 1.0, 1.0, 1.0,
    ],
};

const LL128: ProtocolTable = ProtocolTable {
    payload_share: 120.0 / 128.0,
    buffer_bytes: 4_915_200.0,
    bytes_per_channel: 5120.0,
    base_us: micros(14.0, 14.0),
    scale_up_hop: micros(1.9, 1.25),
    pcie_hop: micros(2.5, 1.9),
    network_hop: micros(4.0, 8.5),
    tree_shares: [
        1.0, 1.0, 1.0, 1.0, 1.0, 0.9, 0.8, 0.8, 0.8, 0.7, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6, 0.8, 0.9,
        0.9, 0.9, 0.9, 1.0, 1.0,
    ],
};

const SIMPLE: ProtocolTable = ProtocolTable {
    payload_share: 1.0,
    buffer_bytes: 4_194_304.0,
    bytes_per_channel: 32_768.0,
    base_us: micros(8.4, 8.4),
    scale_up_hop: micros(3.4, 4.0),
    pcie_hop: micros(5.7, 4.0),
    network_hop: micros(14.0, 14.0),
    tree_shares: [
        0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.8, 0.7, 0.6, 0.6, 0.5, 0.5, 0.5, 0.5, 0.6, 0.7, 0.8,
        0.7, 0.7, 0.8, 0.9, 0.9,
    ],
};

impl ProtocolTable {
    pub(super) fn of(protocol: Protocol) -> &'static Self {
        match protocol {
            Protocol::Ll => &LL,
            Protocol::Ll128 => &LL128,
            Protocol::Simple | Protocol::Auto => &SIMPLE,
        }
    }

    pub(super) fn local_hop(&self, is_scale_up: bool) -> HopMicros {
        if is_scale_up {
            self.scale_up_hop
        } else {
            self.pcie_hop
        }
    }

    pub(super) fn tree_share(&self, size: u64) -> f64 {
        let doublings = (size >> 6).max(1).ilog2() as usize;
        self.tree_shares.get(doublings).copied().unwrap_or(1.0)
    }
}

/// A rate in GB/s on one node, on two, and on more.
#[derive(Clone, Copy)]
pub(super) struct ByNodes([f64; 3]);

impl ByNodes {
    const NO_LIMIT: Self = Self([f64::INFINITY; 3]);

    /// The table's rate for that number of nodes, in bytes per second.
    pub(super) fn on(self, nodes: usize) -> f64 {
        self.0[nodes.clamp(1, 3) - 1] * GB_PER_S
    }
}

/// The most that LL moves between nodes. These are the figures for Intel's CPUs.
pub(super) const LL_CEILING: ByNodes = ByNodes([f64::INFINITY, 39.0, 20.4]);

/// What NCCL expects of a generation of GPUs. Ceilings are for each channel of its search.
#[derive(Clone, Copy)]
pub(super) struct GenerationTable {
    pub(super) ring_ll128_ceiling: ByNodes,
    pub(super) tree_ll128_ceiling: ByNodes,
    pub(super) tree_ceiling: ByNodes,
    pub(super) nvls_tree_ceiling: ByNodes,
    pub(super) nvls_efficiency: f64,
    /// The fastest NVLS head that the search tries, in GB/s (`graph/search.cc`).
    pub(super) fastest_head: f64,
    /// The rates that the search tries for a ring, in GB/s.
    pub(super) ring_rates_in_node: &'static [f64],
    pub(super) ring_rates_between_nodes: &'static [f64],
    /// The share of the scale-up links' data-sheet rate that it plans with (`graph/topo.h`).
    pub(super) planned_scale_up_share: f64,
    /// The channels of NVLS on one node, and on several (`transport/nvls.cc`).
    pub(super) nvls_channels: [u32; 2],
}

/// A GPU that NCCL's tables do not know has no ceilings, and Hopper's search.
const UNKNOWN: GenerationTable = GenerationTable {
    ring_ll128_ceiling: ByNodes::NO_LIMIT,
    tree_ll128_ceiling: ByNodes::NO_LIMIT,
    tree_ceiling: ByNodes::NO_LIMIT,
    nvls_tree_ceiling: ByNodes::NO_LIMIT,
    nvls_efficiency: 0.85,
    fastest_head: f64::INFINITY,
    ring_rates_in_node: &[
        60.0, 50.0, 40.0, 30.0, 24.0, 20.0, 15.0, 12.0, 11.0, 6.0, 3.0,
    ],
    ring_rates_between_nodes: &[
        48.0, 45.0, 42.0, 40.0, 30.0, 24.0, 22.0, 20.0, 17.5, 15.0, 12.0, 6.0, 3.0, 2.4, 1.2,
    ],
    planned_scale_up_share: 0.8,
    nvls_channels: [16, 16],
};

const AMPERE: GenerationTable = GenerationTable {
    ring_ll128_ceiling: ByNodes([20.0; 3]),
    tree_ll128_ceiling: ByNodes([20.0; 3]),
    tree_ceiling: ByNodes([24.0, 23.6, 17.8]),
    fastest_head: 48.0,
    ring_rates_in_node: &[
        40.0, 30.0, 20.0, 18.0, 15.0, 12.0, 10.0, 9.0, 7.0, 6.0, 5.0, 4.0, 3.0,
    ],
    ring_rates_between_nodes: &[
        48.0, 30.0, 28.0, 24.0, 20.0, 18.0, 15.0, 12.0, 10.0, 9.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.4,
        1.2,
    ],
    ..UNKNOWN
};

const VOLTA: GenerationTable = GenerationTable {
    tree_ceiling: ByNodes([26.5, 18.5, 10.0]),
    ..AMPERE
};

const HOPPER: GenerationTable = GenerationTable {
    ring_ll128_ceiling: ByNodes([36.7; 3]),
    tree_ll128_ceiling: ByNodes([36.7, 36.7, 29.0]),
    tree_ceiling: ByNodes([38.7, 41.4, 36.0]),
    nvls_tree_ceiling: ByNodes([0.0, 57.7, 45.5]),
    fastest_head: 60.0,
    planned_scale_up_share: 0.824,
    ..UNKNOWN
};

const BLACKWELL: GenerationTable = GenerationTable {
    ring_ll128_ceiling: ByNodes([40.0; 3]),
    tree_ll128_ceiling: ByNodes([55.6, 31.67, 20.0]),
    tree_ceiling: ByNodes([70.0, 42.8, 24.0]),
    nvls_tree_ceiling: ByNodes([0.0, 96.0, 80.0]),
    nvls_efficiency: 0.74,
    fastest_head: 90.0,
    ring_rates_in_node: &[
        90.0, 80.0, 70.0, 60.0, 50.0, 45.0, 40.0, 30.0, 24.0, 20.0, 19.0, 18.0,
    ],
    ring_rates_between_nodes: &[
        96.0, 86.0, 80.0, 48.0, 45.1, 42.0, 40.0, 30.0, 24.0, 22.0, 20.0, 17.5, 15.0, 12.0, 6.0,
        3.0, 2.4, 1.2,
    ],
    planned_scale_up_share: 0.802,
    nvls_channels: [24, 32],
};

impl GenerationTable {
    pub(super) fn of(generation: Option<Generation>) -> &'static Self {
        match generation {
            None => &UNKNOWN,
            Some(Generation::Volta) => &VOLTA,
            Some(Generation::Ampere) => &AMPERE,
            Some(Generation::Hopper) => &HOPPER,
            Some(Generation::Blackwell) => &BLACKWELL,
        }
    }

    /// The table as the tuner of a release had it. Only Blackwell's has changed much.
    pub(super) fn as_of(generation: Option<Generation>, release: NcclVersion) -> Self {
        let mut table = *Self::of(generation);
        if generation != Some(Generation::Blackwell) {
            return table;
        }
        let twice = |hopper: ByNodes| ByNodes(hopper.0.map(|rate| 2.0 * rate));
        if !release.is_at_least(releases::TUNED_NVLS_TREE) {
            table.nvls_tree_ceiling = ByNodes([0.0, 96.0, 43.8]);
        }
        if !release.is_at_least(releases::TODAYS_LL128) {
            table.ring_ll128_ceiling = ByNodes([34.5, 34.6, 34.5]);
        }
        if !release.is_at_least(releases::SEND_CHANNELS_BY_RATE) {
            table.ring_ll128_ceiling = ByNodes([73.4, 34.6, 73.4]);
        }
        if !release.is_at_least(releases::TWO_NODE_LL128) {
            table.ring_ll128_ceiling = twice(HOPPER.ring_ll128_ceiling);
        }
        if !release.is_at_least(releases::RETUNED) {
            table.tree_ll128_ceiling = twice(HOPPER.tree_ll128_ceiling);
            table.tree_ceiling = twice(HOPPER.tree_ceiling);
        }
        table
    }
}
