//! NCCL: its protocols, slices and software latency, and its choice of the quickest algorithm and
//! protocol per call.
//!
//! The constants here are NCCL's own, from `src/graph/tuning.cc`, `src/enqueue.cc` and
//! `src/include/collectives.h` of version 2.30. Fitted ones are in the presets' `[tuning]` tables.

use super::choice::{ByReach, Software};
use super::{Call, Choice, Layout, Load};
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, Op, Protocol};
use crate::units::Duration;

/// A receiver has room for this many slices.
const SLOTS: u32 = 8;
const TREE_EFFICIENCY: f64 = 0.92;
/// Under LL, a tree is slower by this factor again.
const LL_TREE_SLOWDOWN: f64 = 1.9;
const NVLS_HOP_US: ByReach<f64> = ByReach {
    inner: 25.0,
    outer: 20.9,
};
const NVLS_CHUNK: f64 = 131_072.0;
const LEAST_NVLS_CHUNK: f64 = 16_384.0;
const LEAST_CHUNK: f64 = 32_768.0;
/// This keeps counts of slices and loops within 32 bits.
const MOST_PIECES: f64 = 1e9;
const NVLS_CHANNELS: f64 = 16.0;
/// A DGX runs this many channels alone, and two for each NIC with others. Each simulated channel
/// bundles several.
const CHANNELS_IN_A_NODE: f64 = 24.0;
const CHANNELS_PER_NIC: f64 = 2.0;
/// The Simple ring's hop in NCCL's table, to which `tuning.hop_latency` scales all hops within a
/// node.
const TABLE_HOP_US: f64 = 3.4;

/// The latency of one hop, in microseconds.
#[derive(Clone, Copy)]
struct HopMicros {
    ring: f64,
    tree: f64,
}

/// NCCL's figures for one protocol.
struct ProtocolTable {
    /// The share of the bytes on the wire that are not flags.
    payload_share: f64,
    slot_bytes: f64,
    /// The latency of a call before any hop.
    base_us: f64,
    scale_up_hop: HopMicros,
    pcie_hop: HopMicros,
    network_hop: HopMicros,
}

fn table(protocol: Protocol) -> ProtocolTable {
    match protocol {
        Protocol::Ll => ProtocolTable {
            payload_share: 0.5,
            slot_bytes: 32_768.0,
            base_us: 6.6,
            scale_up_hop: HopMicros {
                ring: 0.6,
                tree: 0.6,
            },
            pcie_hop: HopMicros {
                ring: 1.0,
                tree: 1.0,
            },
            network_hop: HopMicros {
                ring: 2.7,
                tree: 5.0,
            },
        },
        Protocol::Ll128 => ProtocolTable {
            payload_share: 0.92,
            slot_bytes: 576_000.0,
            base_us: 14.0,
            scale_up_hop: HopMicros {
                ring: 1.9,
                tree: 1.25,
            },
            pcie_hop: HopMicros {
                ring: 2.5,
                tree: 1.9,
            },
            network_hop: HopMicros {
                ring: 4.0,
                tree: 8.5,
            },
        },
        _ => ProtocolTable {
            payload_share: 1.0,
            slot_bytes: 524_288.0,
            base_us: 8.4,
            scale_up_hop: HopMicros {
                ring: 3.4,
                tree: 4.0,
            },
            pcie_hop: HopMicros {
                ring: 5.7,
                tree: 4.0,
            },
            network_hop: HopMicros {
                ring: 14.0,
                tree: 14.0,
            },
        },
    }
}

/// The algorithm and protocol that NCCL would expect to be quickest.
pub(super) fn choose(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Choice {
    let mut estimates = Vec::new();
    for algorithm in algorithms(fabric, layout, call) {
        for protocol in protocols(fabric, layout, call.op, algorithm) {
            estimates.push(Candidate::new(fabric, layout, call, algorithm, protocol).estimate());
        }
    }
    let quickest = estimates
        .iter()
        .min_by(|a, b| a.time_s.total_cmp(&b.time_s));
    quickest.expect("every call has a candidate").choice
}

fn algorithms(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Vec<Algorithm> {
    let is_all_reduce = call.op == Op::AllReduce;
    let nvls = if layout.islands.len() == 1 {
        Algorithm::Nvls
    } else {
        Algorithm::NvlsTree
    };
    let has_nvls = layout.has_nvls(fabric.scenario);
    let usual = match call.algorithm {
        Algorithm::Auto if is_all_reduce && has_nvls => {
            vec![Algorithm::Ring, Algorithm::Tree, nvls]
        }
        Algorithm::Auto if is_all_reduce => vec![Algorithm::Ring, Algorithm::Tree],
        Algorithm::Auto if Algorithm::Ring.does(call.op) => vec![Algorithm::Ring],
        Algorithm::Auto => return vec![Algorithm::Direct],
        algorithm => return vec![algorithm],
    };
    let mut on_request = Vec::new();
    if is_all_reduce && layout.islands.len() > 1 {
        on_request.push(Algorithm::Sharp);
    }
    let allowed = &fabric.scenario.library.restrictions.algorithms;
    allowed.among(call.op, usual, &on_request)
}

fn protocols(fabric: &Fabric<'_>, layout: &Layout, op: Op, algorithm: Algorithm) -> Vec<Protocol> {
    let library = &fabric.scenario.library;
    let usual = match (algorithm, library.protocol) {
        (Algorithm::Nvls | Algorithm::NvlsTree | Algorithm::Sharp, _) => {
            return vec![Protocol::Simple];
        }
        (Algorithm::Ring | Algorithm::Tree, Protocol::Auto) if layout.is_scale_up() => {
            vec![Protocol::Ll, Protocol::Ll128, Protocol::Simple]
        }
        (_, Protocol::Auto) => vec![Protocol::Ll, Protocol::Simple],
        (_, protocol) => return vec![protocol],
    };
    library
        .restrictions
        .protocols
        .among(op, usual, &[Protocol::Ll128])
}

/// A choice, and the time that NCCL would expect of it.
struct Estimate {
    choice: Choice,
    time_s: f64,
}

/// How a pipeline's data is cut up.
struct Slicing {
    slices: u32,
    /// The bytes that each real channel carries of one slice.
    chunk_bytes: f64,
}

/// One way to carry out a call.
struct Candidate<'a> {
    fabric: &'a Fabric<'a>,
    layout: &'a Layout,
    call: Call,
    protocol: Protocol,
    table: ProtocolTable,
    choice: Choice,
    load: Load,
}

impl<'a> Candidate<'a> {
    fn new(
        fabric: &'a Fabric<'a>,
        layout: &'a Layout,
        call: Call,
        algorithm: Algorithm,
        protocol: Protocol,
    ) -> Self {
        let choice = Choice {
            protocol: Some(protocol),
            slots: Some(SLOTS),
            ..Choice::plain(fabric, layout, call, algorithm)
        };
        let load = Load::of(layout, call, algorithm, choice.reduces_in_hubs);
        Self {
            fabric,
            layout,
            call,
            protocol,
            table: table(protocol),
            choice,
            load,
        }
    }

    /// Completes the choice and times it. Like NCCL, this knows nothing of the fabric's state.
    fn estimate(mut self) -> Estimate {
        let size = self.call.size as f64;
        let efficiency = self.efficiency();
        let hop_us = self.hop_us();
        let Load {
            inner_hops,
            outer_hops,
            ..
        } = self.load;
        let transfer_s = self.load.transfer_s(
            size / self.inner_rate() / efficiency.inner,
            size / self.outer_rate() / efficiency.outer,
        );
        let mut lead_s = self.table.base_us * 1e-6;
        if self.protocol != Protocol::Ll {
            lead_s += self.fabric.scenario.tuning.start_latency.seconds();
        }
        let mut latency_s = (inner_hops * hop_us.inner + outer_hops * hop_us.outer) * 1e-6;
        // Launching overlaps the first hops, and shows only where it takes longer than they do.
        let unhidden_launch_s = (self.launch_s() - (lead_s + latency_s)).max(0.0);

        let mut fill_s = 0.0;
        let mut pause_us = 0.0;
        if self.choice.is_pipelined(self.call.op) {
            self.choice.slices = self.pipeline_slicing().slices;
            let slice_s = transfer_s / f64::from(self.choice.slices);
            fill_s = slice_s * (outer_hops + 1.0 + inner_hops / 4.0);
        } else if self.choice.algorithm == Algorithm::Ring {
            let steps = inner_hops + outer_hops;
            let step_s = transfer_s / steps;
            // The first slice is read, and the last one written, with nothing on the wire.
            lead_s += step_s / self.slice_ring();
            pause_us = hop_us.inner.min(hop_us.outer);
            // Of two slices, one travels while the other waits.
            latency_s = (latency_s - transfer_s / 2.0).max(steps * pause_us * 1e-6);
        } else if self.choice.algorithm == Algorithm::Direct && self.protocol == Protocol::Simple {
            let first_slices = self.real_channels() * self.table.slot_bytes;
            let one_peers_share = 1.0 / f64::from(self.layout.members());
            lead_s += transfer_s * (first_slices / size).min(one_peers_share);
        }
        lead_s += unhidden_launch_s;

        let micros = |us: f64| Duration::from_seconds(us * 1e-6);
        // A hub's round trip is two messages.
        let messages_per_hop = if self.choice.reduces_in_hubs {
            2.0
        } else {
            1.0
        };
        let returned_to_hub = self.choice.software.overhead.inner;
        self.choice.software = Software {
            lead: Duration::from_seconds(lead_s),
            delay: ByReach {
                inner: micros(hop_us.inner / messages_per_hop),
                outer: micros(hop_us.outer),
            },
            pause: micros(pause_us),
            overhead: ByReach {
                inner: (1.0 + returned_to_hub) / efficiency.inner - 1.0,
                outer: 1.0 / efficiency.outer - 1.0,
            },
        };
        Estimate {
            choice: self.choice,
            time_s: lead_s + latency_s + fill_s + transfer_s,
        }
    }

    /// The time that a node takes to launch the call on all its members.
    fn launch_s(&self) -> f64 {
        let gpus = self
            .layout
            .largest_island()
            .min(self.fabric.topology.gpus_per_node);
        // A send and a receive are launched as two calls.
        let calls = if self.choice.algorithm == Algorithm::Direct {
            2 * gpus
        } else {
            gpus
        };
        self.fabric.scenario.tuning.launch_latency.seconds() * f64::from(calls)
    }

    fn inner_rate(&self) -> f64 {
        let tuning = &self.fabric.scenario.tuning;
        let efficiency = if self.layout.is_scale_up() {
            tuning.scale_up_efficiency
        } else {
            tuning.pcie_efficiency
        };
        self.layout.inner_rate.0 * efficiency.0
    }

    fn outer_rate(&self) -> f64 {
        self.layout.outer_rate.0 * self.fabric.scenario.tuning.nic_efficiency.0
    }

    /// The share of the links' rate that is left for payload.
    fn efficiency(&self) -> ByReach<f64> {
        let payload = self.table.payload_share;
        let protocol_share = |rate: f64| match self.fabric.scenario.tuning.ll_bandwidth {
            Some(ceiling) if self.protocol == Protocol::Ll && rate.is_finite() => {
                payload.min(ceiling.0 / rate)
            }
            _ => payload,
        };
        let algorithm = self.algorithm_efficiency();
        // LL crosses the network through host memory, at a quarter of its ceiling in a node.
        ByReach {
            inner: algorithm.inner * protocol_share(self.inner_rate()),
            outer: algorithm.outer * protocol_share(4.0 * self.outer_rate()),
        }
    }

    /// The share of the links' rate that the algorithm reaches, before the protocol's flags.
    fn algorithm_efficiency(&self) -> ByReach<f64> {
        let tuning = &self.fabric.scenario.tuning;
        if self.choice.reduces_in_hubs {
            let inner = tuning.nvls_efficiency.map_or(1.0, |share| share.0);
            let outer = if self.load.outer_bytes > 1.0 {
                inner
            } else {
                1.0
            };
            return ByReach { inner, outer };
        }
        let everywhere = |share: f64| ByReach {
            inner: share,
            outer: share,
        };
        match (self.choice.algorithm, self.call.op) {
            (Algorithm::Tree, _) if self.protocol == Protocol::Ll => {
                everywhere(TREE_EFFICIENCY / LL_TREE_SLOWDOWN)
            }
            (Algorithm::Tree, _) => {
                let useful_share = |bytes: f64| bytes / (bytes + tuning.tree_slice_cost.0 as f64);
                let of_chunk = useful_share(self.pipeline_slicing().chunk_bytes);
                let of_full_slot = useful_share(self.table.slot_bytes);
                everywhere(TREE_EFFICIENCY * of_chunk / of_full_slot)
            }
            (Algorithm::Direct, _) => everywhere(tuning.send_efficiency.0),
            (_, Op::AllGather | Op::ReduceScatter) => ByReach {
                inner: tuning.gather_efficiency.0,
                outer: 1.0,
            },
            _ => everywhere(1.0),
        }
    }

    /// The software latency of one hop.
    fn hop_us(&self) -> ByReach<f64> {
        let tuning = &self.fabric.scenario.tuning;
        let added_us = tuning.network_latency.seconds() * 1e6;
        if self.choice.reduces_in_hubs {
            return ByReach {
                inner: NVLS_HOP_US.inner,
                outer: NVLS_HOP_US.outer + added_us,
            };
        }
        let is_tree = self.choice.algorithm == Algorithm::Tree;
        let inner_hop = if self.layout.is_scale_up() {
            self.table.scale_up_hop
        } else {
            self.table.pcie_hop
        };
        let inner = if is_tree {
            inner_hop.tree
        } else if self.layout.islands.len() > 1 {
            inner_hop.ring.max(1.0)
        } else {
            inner_hop.ring
        };
        let outer = if is_tree || self.layout.largest_island() == 1 {
            self.table.network_hop.tree
        } else {
            self.table.network_hop.ring
        };
        let scale = tuning
            .hop_latency
            .map_or(1.0, |hop| hop.seconds() * 1e6 / TABLE_HOP_US);
        ByReach {
            inner: inner * scale,
            outer: outer + added_us,
        }
    }

    /// How many channels NCCL itself would run.
    fn real_channels(&self) -> f64 {
        let channels = f64::from(self.choice.channels);
        if self.layout.islands.len() == 1 && self.layout.is_scale_up() {
            CHANNELS_IN_A_NODE.max(channels)
        } else {
            CHANNELS_PER_NIC * channels
        }
    }

    /// Slices shrink from a full slot until there are enough of them for the pipeline's depth.
    fn pipeline_slicing(&self) -> Slicing {
        let size = self.call.size as f64;
        let uses_hubs = self.choice.reduces_in_hubs;
        let chunks_per_slice = if !uses_hubs {
            self.real_channels()
        } else if self.layout.islands.len() == 1 {
            NVLS_CHANNELS * f64::from(self.layout.members())
        } else {
            NVLS_CHANNELS * f64::from(self.choice.channels)
        };
        let least = if uses_hubs {
            LEAST_NVLS_CHUNK
        } else {
            LEAST_CHUNK
        };
        let slices = |chunk: f64| size / (chunks_per_slice * chunk);
        let wanted = |chunk: f64| f64::from(self.choice.depth) * (chunk / least).min(4.0);
        let mut chunk = if uses_hubs {
            NVLS_CHUNK
        } else {
            self.table.slot_bytes
        };
        while chunk > least && slices(chunk) < wanted(chunk) {
            chunk /= 2.0;
        }
        Slicing {
            slices: slices(chunk).ceil().clamp(1.0, MOST_PIECES) as u32,
            chunk_bytes: chunk,
        }
    }

    /// Sets a ring's loops and slices. Returns how many slices of a channel's block NCCL itself
    /// would send.
    fn slice_ring(&mut self) -> f64 {
        let is_simple = self.protocol == Protocol::Simple;
        let slots_per_chunk = if is_simple { 4.0 } else { 1.0 };
        let block = self.call.size as f64 / f64::from(self.layout.members());
        let bytes_per_loop = self.real_channels() * slots_per_chunk * self.table.slot_bytes;
        let loops = (block / bytes_per_loop).ceil().clamp(1.0, MOST_PIECES);
        self.choice.slices = if is_simple { 2 } else { 1 };
        self.choice.loops = loops as u32;
        loops * 2.0
    }
}
