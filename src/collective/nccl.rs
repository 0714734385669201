//! NCCL: its protocols, slices and software latency, and its choice of the quickest algorithm and protocol per call.
//!
//! The constants here are NCCL's own, from `src/graph/tuning.cc`, `src/enqueue.cc` and `src/include/collectives.h` of
//! version 2.30. Fitted ones are in the presets' `[tuning]` tables.

use super::choice::{ByReach, Software};
use super::{Call, Choice, Layout, Load};
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, Op, Protocol};
use crate::units::Duration;

/// A receiver has room for this many slices.
const SLOTS: u32 = 8;
const TREE_EFFICIENCY: f64 = 0.92;
const NVLS_HOP_US: ByReach<f64> = ByReach {
    inner: 25.0,
    outer: 20.9,
};
const NVLS_CHUNK: f64 = 131_072.0;
const NVLS_CHANNELS: f64 = 16.0;
/// A DGX runs this many channels alone, and two for each NIC with others. Each simulated channel bundles several.
const CHANNELS_IN_A_NODE: f64 = 24.0;
const CHANNELS_PER_NIC: f64 = 2.0;
/// The Simple ring's hop in NCCL's table, to which `tuning.hop_latency` scales all hops within a node.
const TABLE_HOP_US: f64 = 3.4;

/// Latencies in microseconds, for rings and for trees.
struct ProtocolTable {
    payload_share: f64,
    slot_bytes: f64,
    base: f64,
    scale_up_hop: [f64; 2],
    pcie_hop: [f64; 2],
    network_hop: [f64; 2],
}

#[rustfmt::skip]
fn table(protocol: Protocol) -> ProtocolTable {
    let (payload_share, slot_bytes, base, scale_up_hop, pcie_hop, network_hop) = match protocol {
        Protocol::Ll =>    (0.5,     32_768.0,  6.6, [0.6, 0.6],  [1.0, 1.0], [2.7, 5.0]),
        Protocol::Ll128 => (0.92,   576_000.0, 14.0, [1.9, 1.25], [2.5, 1.9], [4.0, 8.5]),
        _ =>               (1.0,    524_288.0,  8.4, [3.4, 4.0],  [5.7, 4.0], [14.0, 14.0]),
    };
    ProtocolTable { payload_share, slot_bytes, base, scale_up_hop, pcie_hop, network_hop }
}

pub(super) fn choose(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Choice {
    let is_all_reduce = call.op == Op::AllReduce;
    let nvls = if layout.islands.len() == 1 {
        Algorithm::Nvls
    } else {
        Algorithm::NvlsTree
    };
    let algorithms = match call.algorithm {
        Algorithm::Auto if is_all_reduce && layout.has_nvls(fabric.scenario) => {
            vec![Algorithm::Ring, Algorithm::Tree, nvls]
        }
        Algorithm::Auto if is_all_reduce => vec![Algorithm::Ring, Algorithm::Tree],
        Algorithm::Auto if Algorithm::Ring.does(call.op) => vec![Algorithm::Ring],
        Algorithm::Auto => vec![Algorithm::Direct],
        algorithm => vec![algorithm],
    };
    let protocols = |algorithm: Algorithm| match (algorithm, fabric.scenario.library.protocol) {
        (Algorithm::Nvls | Algorithm::NvlsTree | Algorithm::Sharp, _) => vec![Protocol::Simple],
        (Algorithm::Ring | Algorithm::Tree, Protocol::Auto) if layout.is_scale_up() => {
            vec![Protocol::Ll, Protocol::Ll128, Protocol::Simple]
        }
        (_, Protocol::Auto) => vec![Protocol::Ll, Protocol::Simple],
        (_, protocol) => vec![protocol],
    };
    let pairs = algorithms.into_iter().flat_map(|algorithm| {
        protocols(algorithm)
            .into_iter()
            .map(move |protocol| (algorithm, protocol))
    });
    let candidates = pairs
        .map(|(algorithm, protocol)| Candidate::new(fabric, layout, call, algorithm, protocol));
    let best = candidates
        .map(Candidate::finish)
        .min_by(|a, b| a.1.total_cmp(&b.1));
    best.map_or_else(
        || Choice::plain(fabric, layout, call, Algorithm::Ring),
        |(choice, _)| choice,
    )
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

    /// The choice, and the time that NCCL would expect of it. Like NCCL, this knows nothing of the fabric's state.
    fn finish(mut self) -> (Choice, f64) {
        let (tuning, size) = (&self.fabric.scenario.tuning, self.call.size as f64);
        let (efficiency, hop_us) = (self.efficiency(), self.hop_us());
        let buffer_s = |rate: f64, efficiency: f64| size / rate / efficiency;
        let transfer_s = self.load.transfer_s(
            buffer_s(self.inner_rate(), efficiency.inner),
            buffer_s(self.outer_rate(), efficiency.outer),
        );
        let is_simple = self.protocol == Protocol::Simple;
        let start_share = if self.protocol == Protocol::Ll {
            0.0
        } else {
            1.0
        };
        let mut lead_s = self.table.base * 1e-6 + start_share * tuning.start_latency.seconds();
        let mut latency_s =
            (self.load.inner_hops * hop_us.inner + self.load.outer_hops * hop_us.outer) * 1e-6;
        let (startup_s, mut fill_s, mut pause_us) = (lead_s + latency_s, 0.0, 0.0);
        if self.choice.is_pipelined(self.call.op) {
            self.choice.slices = self.pipeline_slices().0;
            fill_s = transfer_s / f64::from(self.choice.slices)
                * (self.load.outer_hops + 1.0 + self.load.inner_hops / 4.0);
        } else if self.choice.algorithm == Algorithm::Ring {
            let steps = self.load.inner_hops + self.load.outer_hops;
            // The first slice is read, and the last one written, with nothing on the wire.
            lead_s += transfer_s / steps / self.slice_ring(transfer_s / steps);
            pause_us = hop_us.inner.min(hop_us.outer);
            // Of two slices, one travels while the other waits.
            latency_s = (latency_s - transfer_s / 2.0).max(steps * pause_us * 1e-6);
        } else if self.choice.algorithm == Algorithm::Direct && is_simple {
            let first_slices = self.real_channels() * self.table.slot_bytes;
            lead_s +=
                transfer_s * (first_slices / size).min(1.0 / f64::from(self.layout.members()));
        }
        // A send and a receive are launched as two calls.
        let calls = self
            .layout
            .largest_island()
            .min(self.fabric.topology.gpus_per_node)
            * if self.choice.algorithm == Algorithm::Direct {
                2
            } else {
                1
            };
        // Launching overlaps the first hops, and shows only where it takes longer than they do.
        let unhidden_launch_s =
            (tuning.launch_latency.seconds() * f64::from(calls) - startup_s).max(0.0);
        let micros = |us: f64| Duration::from_seconds(us * 1e-6);
        // A hub's round trip is two messages.
        let (legs, returned) = (
            if self.choice.reduces_in_hubs {
                2.0
            } else {
                1.0
            },
            self.choice.software.overhead.inner,
        );
        self.choice.software = Software {
            lead: Duration::from_seconds(lead_s + unhidden_launch_s),
            delay: ByReach {
                inner: micros(hop_us.inner / legs),
                outer: micros(hop_us.outer),
            },
            pause: micros(pause_us),
            overhead: ByReach {
                inner: (1.0 + returned) / efficiency.inner - 1.0,
                outer: 1.0 / efficiency.outer - 1.0,
            },
        };
        (
            self.choice,
            lead_s + unhidden_launch_s + latency_s + fill_s + transfer_s,
        )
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
        let (tuning, payload) = (&self.fabric.scenario.tuning, self.table.payload_share);
        let (inner, outer) = match (self.choice.algorithm, self.call.op) {
            _ if self.choice.reduces_in_hubs => {
                let nvls = tuning.nvls_efficiency.map_or(1.0, |share| share.0);
                (
                    nvls,
                    if self.load.outer_bytes > 1.0 {
                        nvls
                    } else {
                        1.0
                    },
                )
            }
            (Algorithm::Tree, _) if self.protocol == Protocol::Ll => {
                (TREE_EFFICIENCY / 1.9, TREE_EFFICIENCY / 1.9)
            }
            (Algorithm::Tree, _) => {
                let worth = |slice: f64| slice / (slice + tuning.tree_slice_cost.0 as f64);
                let efficiency = TREE_EFFICIENCY * worth(self.pipeline_slices().1)
                    / worth(self.table.slot_bytes);
                (efficiency, efficiency)
            }
            (Algorithm::Direct, _) => (tuning.send_efficiency.0, tuning.send_efficiency.0),
            (_, Op::AllGather | Op::ReduceScatter) => (tuning.gather_efficiency.0, 1.0),
            _ => (1.0, 1.0),
        };
        let ceiling = |rate: f64| match tuning
            .ll_bandwidth
            .filter(|_| self.protocol == Protocol::Ll && rate.is_finite())
        {
            Some(ceiling) => payload.min(ceiling.0 / rate),
            None => payload,
        };
        // LL crosses the network through host memory, at a quarter of its ceiling in a node.
        ByReach {
            inner: inner * ceiling(self.inner_rate()),
            outer: outer * ceiling(4.0 * self.outer_rate()),
        }
    }

    fn hop_us(&self) -> ByReach<f64> {
        let tuning = &self.fabric.scenario.tuning;
        let (added_us, scale) = (
            tuning.network_latency.seconds() * 1e6,
            tuning
                .hop_latency
                .map_or(1.0, |hop| hop.seconds() * 1e6 / TABLE_HOP_US),
        );
        if self.choice.reduces_in_hubs {
            return ByReach {
                inner: NVLS_HOP_US.inner,
                outer: NVLS_HOP_US.outer + added_us,
            };
        }
        let (is_tree, is_spread) = (
            self.choice.algorithm == Algorithm::Tree,
            self.layout.islands.len() > 1,
        );
        let inner = if self.layout.is_scale_up() {
            self.table.scale_up_hop
        } else {
            self.table.pcie_hop
        }[usize::from(is_tree)];
        let least = if is_spread && !is_tree { 1.0 } else { 0.0 };
        let outer =
            self.table.network_hop[usize::from(is_tree || self.layout.largest_island() == 1)];
        ByReach {
            inner: inner.max(least) * scale,
            outer: outer + added_us,
        }
    }

    fn real_channels(&self) -> f64 {
        let channels = f64::from(self.choice.channels);
        if self.layout.islands.len() == 1 && self.layout.is_scale_up() {
            CHANNELS_IN_A_NODE.max(channels)
        } else {
            CHANNELS_PER_NIC * channels
        }
    }

    /// Slices shrink from a full slot until there are enough of them for the pipeline's depth.
    /// Returns their number, and each real channel's bytes in one.
    fn pipeline_slices(&self) -> (u32, f64) {
        let size = self.call.size as f64;
        let (width, mut chunk, least) = match self.choice.reduces_in_hubs {
            true if self.layout.islands.len() == 1 => (
                NVLS_CHANNELS * f64::from(self.layout.members()),
                NVLS_CHUNK,
                16_384.0,
            ),
            true => (
                NVLS_CHANNELS * f64::from(self.choice.channels),
                NVLS_CHUNK,
                16_384.0,
            ),
            false => (self.real_channels(), self.table.slot_bytes, 32_768.0),
        };
        while chunk > least
            && size / (width * chunk) < f64::from(self.choice.depth) * (chunk / least).min(4.0)
        {
            chunk /= 2.0;
        }
        (
            (size / (width * chunk)).ceil().clamp(1.0, 1e9) as u32,
            chunk,
        )
    }

    /// Sets a ring's loops and slices. Returns how many slices of a channel's block NCCL itself would send.
    fn slice_ring(&mut self, step_s: f64) -> f64 {
        let (slices, chunk_slots) = if self.protocol == Protocol::Simple {
            (2, 4.0)
        } else {
            (1, 1.0)
        };
        let block = self.call.size as f64 / f64::from(self.layout.members());
        let loops = (block / (self.real_channels() * chunk_slots * self.table.slot_bytes))
            .ceil()
            .clamp(1.0, 1e9);
        // Where a slice outlasts every delay, the other slice keeps the link busy, however many loops there are.
        let scenario = self.fabric.scenario;
        let longest_wait_s = self.fabric.limits.round_trip.seconds() + self.hop_us().outer * 1e-6;
        let hides_delays = slices == 2 && longest_wait_s < step_s / loops / 2.0;
        self.choice.is_merged = loops > 1.0
            && scenario.engine.shortcuts
            && hides_delays
            && !self.call.barrier
            && !scenario.can_lose();
        (self.choice.slices, self.choice.loops) = (
            slices,
            if self.choice.is_merged {
                1
            } else {
                loops as u32
            },
        );
        loops * 2.0
    }
}
