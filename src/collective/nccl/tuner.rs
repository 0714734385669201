//! The time that NCCL's tuner expects of a method: a latency, plus the size over a rate.
//!
//! This follows `graph/tuning.cc`. Like NCCL, it knows nothing of the fabric's state.

use super::tables::{self, GB_PER_S, GenerationTable, LL_CEILING, ProtocolTable, TREE_EFFICIENCY};
use super::{Communicator, Method, releases, search};
use crate::collective::{Call, Load};
use crate::scenario::{Algorithm, Cpu, Generation, Op, Protocol};

/// NCCL plans with this share of a NIC's data-sheet rate (`graph/search.cc`).
const PLANNED_NIC_SHARE: f64 = 0.96;
/// What an Intel CPU spends on each step of a ring between nodes. Simple takes three times that.
const PROXY_US: f64 = 1.0;
/// A Simple ring between nodes has a longer latency once each rank's channels have this many bytes.
const PLATEAU_BYTES: f64 = 64.0;
const LL_TREE_SLOWDOWN: f64 = 3.8;
/// A tree whose node has only one GPU for both its parent and its children.
const UNBALANCED_TREE_SHARE: f64 = 0.85;
/// Before 2.28, NVLS was expected to reach this share of its channels' rate.
const OLD_NVLS_SHARE: f64 = 5.0 / 6.0;

pub(super) fn expected_s(communicator: Communicator<'_>, call: Call, method: Method) -> f64 {
    let tuner = Tuner {
        communicator,
        call,
        method,
        table: ProtocolTable::of(method.protocol),
        generation: GenerationTable::as_of(
            communicator.tuning().generation,
            communicator.scenario().library.release(),
        ),
    };
    let (latency_us, rate) = match method.algorithm {
        Algorithm::Ring => (tuner.ring_latency_us(), tuner.ring_rate()),
        Algorithm::Tree => (tuner.tree_latency_us(), tuner.tree_rate()),
        Algorithm::Nvls | Algorithm::NvlsTree => (tuner.nvls_latency_us(), tuner.nvls_rate()),
        Algorithm::Sharp => (
            tuner.sharp_latency_us(),
            communicator.rings.total_rate() / 2.0,
        ),
        Algorithm::Pat => (tuner.pat_latency_us(), tuner.pat_rate()),
        _ => tuner.of_foreign_algorithm(),
    };
    latency_us * 1e-6 + call.size as f64 / rate
}

/// Rates are those at which the call's size is done, in bytes per second.
struct Tuner<'a> {
    communicator: Communicator<'a>,
    call: Call,
    method: Method,
    table: &'static ProtocolTable,
    generation: GenerationTable,
}

impl Tuner<'_> {
    fn nodes(&self) -> usize {
        self.communicator.nodes()
    }

    fn planned_inner_rate(&self) -> f64 {
        search::planned_inner_rate(self.communicator.scenario(), self.communicator.layout)
    }

    /// What NCCL expects of all the NICs of a node.
    fn planned_outer_rate(&self) -> f64 {
        PLANNED_NIC_SHARE * self.communicator.layout.outer_rate.0
    }

    fn doublings(&self) -> f64 {
        self.nodes().ilog2().into()
    }

    fn local_hop(&self) -> tables::HopMicros {
        self.table.local_hop(self.communicator.layout.is_scale_up())
    }

    fn ll_ceiling(&self) -> f64 {
        let in_node = self.communicator.tuning().ll_bandwidth;
        let ceiling = LL_CEILING.on(self.nodes());
        in_node.map_or(ceiling, |rate| rate.0.min(ceiling))
    }

    fn ring_steps(&self) -> f64 {
        let ranks = self.communicator.ranks();
        match self.call.op {
            Op::AllReduce => 2.0 * (ranks - 1.0),
            Op::Broadcast | Op::Reduce => ranks,
            _ => ranks - 1.0,
        }
    }

    fn ring_latency_us(&self) -> f64 {
        let communicator = self.communicator;
        let is_simple = self.method.protocol == Protocol::Simple;
        let base_us = self.table.base_us.ring;
        let steps = self.ring_steps();
        if matches!(self.call.op, Op::Broadcast | Op::Reduce) {
            let hop = match self.nodes() {
                1 => self.local_hop(),
                _ => self.table.network_hop,
            };
            return base_us + steps * if is_simple { hop.tree } else { hop.ring };
        }
        if self.nodes() == 1 {
            return base_us + steps * self.local_hop().ring;
        }
        let proxy_us = if is_simple { 3.0 * PROXY_US } else { PROXY_US };
        let local_us = self.local_hop().ring.max(proxy_us);
        let network_us = if communicator.layout.largest_island() == 1 {
            self.table.network_hop.tree
        } else {
            self.table.network_hop.ring
        };
        let passes = steps / (communicator.ranks() - 1.0);
        let network_steps = passes * (self.nodes() - 1) as f64;
        let latency_us = base_us + (steps - network_steps) * local_us + network_steps * network_us;
        let plateau =
            PLATEAU_BYTES * f64::from(communicator.running_channels()) * communicator.ranks();
        if !is_simple || self.call.op != Op::AllReduce || (self.call.size as f64) < plateau {
            return latency_us;
        }
        match communicator.tuning().generation {
            Some(Generation::Volta) => 1.9 * latency_us,
            _ => 1.4 * latency_us,
        }
    }

    fn ring_rate(&self) -> f64 {
        let communicator = self.communicator;
        let payload_share = match self.method.protocol {
            Protocol::Ll128 => tables::RING_LL128_SHARE,
            _ => self.table.payload_share,
        };
        let payload_rate = communicator.rings.total_rate() * payload_share;
        let ceiling = match self.method.protocol {
            Protocol::Ll => self.ll_ceiling(),
            Protocol::Ll128 => {
                let per_channel = self.generation.ring_ll128_ceiling;
                f64::from(communicator.rings.count) * per_channel.on(self.nodes())
            }
            _ => f64::INFINITY,
        };
        payload_rate.min(ceiling) * communicator.ranks() / self.ring_steps()
    }

    fn tree_latency_us(&self) -> f64 {
        let chain_us = (self.communicator.ranks_per_node().floor() - 1.0) * self.local_hop().tree;
        let climb_us = self.doublings() * self.table.network_hop.tree;
        self.table.base_us.tree + 2.0 * (chain_us + climb_us)
    }

    fn tree_rate(&self) -> f64 {
        let communicator = self.communicator;
        let generation = self.generation;
        let channels = f64::from(communicator.rings.count);
        let nodes = self.nodes();
        let mut rate = communicator.rings.total_rate();
        if nodes == 2 {
            // Each of two nodes sends the data only once.
            rate = (2.0 * rate).min(self.planned_inner_rate());
        }
        rate = (rate * TREE_EFFICIENCY).min(channels * generation.tree_ceiling.on(nodes));
        rate = match self.method.protocol {
            Protocol::Ll => (rate / LL_TREE_SLOWDOWN).min(self.ll_ceiling()),
            Protocol::Ll128 => {
                let share = if nodes == 1 { 7.0 / 9.0 } else { 120.0 / 128.0 };
                (rate * share).min(channels * generation.tree_ll128_ceiling.on(nodes))
            }
            _ => rate,
        };
        if communicator.layout.largest_island() == 1 {
            rate *= UNBALANCED_TREE_SHARE;
        }
        rate / 2.0 * self.table.tree_share(self.call.size)
    }

    fn nvls_latency_us(&self) -> f64 {
        tables::NVLS_US + 2.0 * self.doublings() * tables::NVLS_TREE_HOP_US
    }

    fn nvls_rate(&self) -> f64 {
        let communicator = self.communicator;
        let generation = self.generation;
        let heads = f64::from(communicator.nvls_heads());
        let nodes = self.nodes();
        // Each GPU's links carry a share for every head, and its own once more.
        let local =
            (self.planned_inner_rate() / (heads + 1.0)).min(generation.fastest_head * GB_PER_S);
        // A tree on more than two nodes sends the data twice.
        let nic_rate = self.planned_outer_rate() / f64::from(communicator.layout.used_nics());
        let outward = match nodes {
            1 => f64::INFINITY,
            2 => nic_rate,
            _ => nic_rate / 2.0,
        };
        if !communicator.is_at_least(releases::RETUNED) {
            return heads * local.min(outward) * OLD_NVLS_SHARE;
        }
        let summed = local * generation.nvls_efficiency * (heads - 1.0) / heads;
        let mut per_head = 2.0 * summed.min(outward);
        if nodes > 1 {
            per_head = per_head.min(generation.nvls_tree_ceiling.on(nodes));
            let tuning = communicator.tuning();
            if tuning.generation == Some(Generation::Blackwell)
                && tuning.cpu == Cpu::X86
                && communicator.is_at_least(releases::SEND_CHANNELS_BY_RATE)
            {
                per_head *= self.table.tree_share(self.call.size);
            }
        }
        heads * per_head * communicator.ranks() / self.ring_steps()
    }

    fn sharp_latency_us(&self) -> f64 {
        let chain_us = (self.communicator.ranks_per_node() - 1.0) * self.local_hop().tree;
        2.0 * chain_us + tables::SHARP_US
    }

    fn pat_latency_us(&self) -> f64 {
        let ranks_us = self.communicator.ranks() * tables::PAT_RANK_US;
        self.table.base_us.ring + self.doublings() * tables::PAT_HOP_US + ranks_us
    }

    fn pat_rate(&self) -> f64 {
        self.communicator.rings.total_rate() * tables::PAT_EFFICIENCY
    }

    /// The latency and rate of an algorithm that NCCL lacks, if its hops cost what a ring's do.
    fn of_foreign_algorithm(&self) -> (f64, f64) {
        let communicator = self.communicator;
        let load = Load::of(communicator.layout, self.call, self.method.algorithm, false);
        let latency_us = self.table.base_us.ring
            + load.inner_hops * self.local_hop().ring
            + load.outer_hops * self.table.network_hop.ring;
        let byte_s = |planned: f64| {
            let payload_rate = planned * self.table.payload_share;
            match self.method.protocol {
                Protocol::Ll => 1.0 / payload_rate.min(self.ll_ceiling()),
                _ => 1.0 / payload_rate,
            }
        };
        let inner_s = byte_s(self.planned_inner_rate());
        let outer_s = byte_s(self.planned_outer_rate());
        (latency_us, 1.0 / load.transfer_s(inner_s, outer_s))
    }
}
