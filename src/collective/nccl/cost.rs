//! What a method costs beyond its bytes on the links: its slices, its software's latency, and the
//! pace that its channels can keep.

use super::chunks::{self, Rounds};
use super::tables::{self, ProtocolTable, SLOTS, TREE_EFFICIENCY};
use super::{Communicator, Method, sends};
use crate::collective::choice::{ByReach, Software};
use crate::collective::{Call, Choice, Load};
use crate::scenario::{Algorithm, Launch, Op, Protocol};
use crate::units::Duration;

/// Under LL, a tree is slower than a ring by this factor.
const LL_TREE_SLOWDOWN: f64 = 1.9;
/// The Simple ring's hop in NCCL's table, to which `tuning.hop_latency` scales all hops within a
/// node.
const TABLE_HOP_US: f64 = 3.4;
/// A send that its channels hold back goes in this many slices, so that they can set its pace.
const PACED_SEND_SLICES: u32 = 16;
/// What a chunk of NVLS costs beyond its size, as bytes. It was fitted to measurements.
const NVLS_CHUNK_COST: f64 = 6144.0;
/// Smaller chunks than this belong to calls whose time is all latency.
const LEAST_CHUNK: f64 = 32_768.0;

/// How much of the rate with the largest chunks is left with smaller ones, if each has this cost.
fn share_with(chunk_bytes: f64, largest_bytes: f64, cost_bytes: f64) -> f64 {
    let useful = |bytes: f64| bytes / (bytes + cost_bytes);
    useful(chunk_bytes.max(LEAST_CHUNK)) / useful(largest_bytes)
}

/// The choice of a method, with all that it costs.
pub(super) fn price(communicator: Communicator<'_>, call: Call, method: Method) -> Choice {
    let mut pricing = Pricing::new(communicator, call, method);
    if pricing.choice.is_pipelined(call.op) {
        pricing.price_pipeline();
    } else {
        match method.algorithm {
            Algorithm::Ring => pricing.price_ring(),
            Algorithm::Direct => pricing.price_sends(),
            Algorithm::Pat => pricing.price_pat(),
            _ => {}
        }
    }
    pricing.finish()
}

/// The times are those of `Software`, in seconds.
struct Pricing<'a> {
    communicator: Communicator<'a>,
    call: Call,
    method: Method,
    table: &'static ProtocolTable,
    choice: Choice,
    load: Load,
    /// The share of the links' rate that is left for payload.
    efficiency: ByReach<f64>,
    lead_s: f64,
    hop_s: ByReach<f64>,
    pause_s: f64,
    spacing_s: f64,
}

impl<'a> Pricing<'a> {
    fn new(communicator: Communicator<'a>, call: Call, method: Method) -> Self {
        let Communicator { fabric, layout } = communicator;
        let mut choice = Choice {
            protocol: Some(method.protocol),
            slots: Some(SLOTS),
            ..Choice::plain(fabric, layout, call, method.algorithm)
        };
        let has_free_channels = fabric.scenario.library.channels.is_none();
        if has_free_channels && matches!(method.algorithm, Algorithm::Ring | Algorithm::Tree) {
            let active = communicator.active_channels(call, method);
            choice.channels = choice.channels.min(active as u32);
        }
        let mut pricing = Self {
            communicator,
            call,
            method,
            table: ProtocolTable::of(method.protocol),
            choice,
            load: Load::of(layout, call, method.algorithm, choice.reduces_in_hubs),
            efficiency: ByReach::both(1.0),
            lead_s: 0.0,
            hop_s: ByReach::both(0.0),
            pause_s: 0.0,
            spacing_s: 0.0,
        };
        pricing.efficiency = pricing.protocol_efficiency();
        pricing.hop_s = pricing.software_hop_s();
        pricing.lead_s = pricing.start_s();
        pricing
    }

    fn finish(mut self) -> Choice {
        // A hub's round trip is two messages.
        if self.choice.reduces_in_hubs {
            self.hop_s.inner /= 2.0;
        }
        let returned_to_hub = self.choice.software.overhead.inner;
        self.choice.software = Software {
            lead: Duration::from_seconds(self.lead_s),
            delay: self.hop_s.map(Duration::from_seconds),
            pause: Duration::from_seconds(self.pause_s),
            spacing: Duration::from_seconds(self.spacing_s),
            overhead: ByReach {
                inner: (1.0 + returned_to_hub) / self.efficiency.inner - 1.0,
                outer: 1.0 / self.efficiency.outer - 1.0,
            },
        };
        self.choice
    }

    fn is_simple(&self) -> bool {
        self.method.protocol == Protocol::Simple
    }

    fn spans_nodes(&self) -> bool {
        self.communicator.nodes() > 1
    }

    /// What the links deliver, before the protocol's flags.
    fn link_rates(&self) -> ByReach<f64> {
        let layout = self.communicator.layout;
        let tuning = self.communicator.tuning();
        let inner_share = if layout.is_scale_up() {
            tuning.scale_up_efficiency
        } else {
            tuning.pcie_efficiency
        };
        ByReach {
            inner: layout.inner_rate.0 * inner_share.0,
            outer: layout.outer_rate.0 * tuning.nic_efficiency.0,
        }
    }

    /// How long the call's bytes keep the busiest link busy.
    fn wire_s(&self) -> f64 {
        let size = self.call.size as f64;
        let rates = self.link_rates();
        self.load.transfer_s(
            size / rates.inner / self.efficiency.inner,
            size / rates.outer / self.efficiency.outer,
        )
    }

    fn protocol_efficiency(&self) -> ByReach<f64> {
        let payload = self.table.payload_share;
        let share_at = |rate: f64| match self.communicator.tuning().ll_bandwidth {
            Some(ceiling) if self.method.protocol == Protocol::Ll && rate.is_finite() => {
                payload.min(ceiling.0 / rate)
            }
            _ => payload,
        };
        let rates = self.link_rates();
        // LL crosses the network through host memory, at a quarter of its ceiling in a node.
        ByReach {
            inner: share_at(rates.inner),
            outer: share_at(4.0 * rates.outer),
        }
    }

    /// The software latency of one hop.
    fn software_hop_s(&self) -> ByReach<f64> {
        let tuning = self.communicator.tuning();
        let layout = self.communicator.layout;
        let is_tree = self.method.algorithm == Algorithm::Tree;
        let local = self.table.local_hop(layout.is_scale_up());
        let scale = tuning
            .hop_latency
            .map_or(1.0, |hop| hop.seconds() * 1e6 / TABLE_HOP_US);
        let inner_us = if self.choice.reduces_in_hubs {
            tables::NVLS_US
        } else if is_tree {
            scale * local.tree
        } else if self.spans_nodes() {
            scale * local.ring.max(1.0)
        } else {
            scale * local.ring
        };
        let outer_us = if self.choice.reduces_in_hubs {
            tables::NVLS_TREE_HOP_US
        } else if self.method.algorithm == Algorithm::Pat {
            tables::PAT_HOP_US
        } else if is_tree || layout.largest_island() == 1 {
            self.table.network_hop.tree
        } else {
            self.table.network_hop.ring
        };
        ByReach {
            inner: inner_us * 1e-6,
            outer: outer_us * 1e-6 + tuning.network_latency.seconds(),
        }
    }

    /// The time from the call until its first message.
    fn start_s(&self) -> f64 {
        let communicator = self.communicator;
        let tuning = communicator.tuning();
        let mut start_s = self.table.base_us.ring * 1e-6;
        if self.method.protocol != Protocol::Ll {
            start_s += tuning.start_latency.seconds();
        }
        let mut launches = match communicator.scenario().library.launch {
            Launch::Process => 1,
            Launch::Thread => {
                let gpus = communicator.fabric.topology.gpus_per_node;
                communicator.layout.largest_island().min(gpus)
            }
        };
        if self.method.algorithm == Algorithm::Direct {
            // A send and a receive are launched as two calls.
            launches *= 2;
        }
        let launch_s = tuning.launch_latency.seconds() * f64::from(launches);
        // Launching overlaps the first hops, and shows only where it takes longer than they do.
        let hops_s =
            self.load.inner_hops * self.hop_s.inner + self.load.outer_hops * self.hop_s.outer;
        start_s.max(launch_s - hops_s)
    }

    /// How long a channel takes to copy a chunk.
    fn copy_s(&self, rounds: Rounds) -> f64 {
        let rate = self.communicator.tuning().channel_bandwidth;
        rate.map_or(0.0, |rate| rounds.chunk_bytes / rate.0)
    }

    /// The least time for a step of a ring between nodes.
    ///
    /// Simple copies a chunk and then has it sent, in two slices. The other protocols send while
    /// they copy, and hide more of the network's time the fewer nodes they go round.
    fn least_step_s(&self, loops: Rounds) -> f64 {
        let step_s = self.communicator.tuning().step_latency.seconds();
        let unhidden_s = step_s * (1.0 - 1.0 / self.communicator.nodes() as f64);
        match self.method.protocol {
            Protocol::Ll => unhidden_s / 2.0,
            Protocol::Ll128 => unhidden_s + self.copy_s(loops).min(step_s),
            _ => 2.0 * step_s + self.copy_s(loops),
        }
    }

    fn price_ring(&mut self) {
        if self.call.op != Op::AllReduce {
            self.efficiency.inner *= self.communicator.tuning().gather_efficiency.0;
        }
        let loops = chunks::of_ring(self.communicator, self.call, self.method);
        self.choice.loops = loops.count;
        let streams_between_nodes = self.method.protocol == Protocol::Ll128 && self.spans_nodes();
        // Of two slices, one travels while the other waits.
        if self.is_simple() || streams_between_nodes {
            self.choice.slices = 2;
        }
        if !streams_between_nodes {
            self.pause_s = self.hop_s.inner.min(self.hop_s.outer);
        }
        // The first slice is read, and the last one written, with nothing on the wire.
        let steps = self.load.inner_hops + self.load.outer_hops;
        self.lead_s += self.wire_s() / steps / (2.0 * f64::from(loops.count));
        if self.spans_nodes() {
            self.spacing_s = self.least_step_s(loops) / f64::from(self.choice.slices);
        }
    }

    fn price_pipeline(&mut self) {
        let slices = chunks::of_pipeline(self.communicator, self.call, self.method, self.choice);
        self.choice.slices = slices.count;
        if self.choice.reduces_in_hubs {
            self.price_nvls(slices);
        } else if self.method.algorithm == Algorithm::Tree {
            self.price_tree(slices);
        }
        if self.method.algorithm == Algorithm::Sharp {
            self.efficiency.outer *= self.communicator.tuning().sharp_efficiency.0;
        }
    }

    fn price_tree(&mut self, slices: Rounds) {
        let communicator = self.communicator;
        let tuning = communicator.tuning();
        let chunk_cost = tuning.tree_slice_cost.0 as f64;
        let share = match self.method.protocol {
            Protocol::Ll => 1.0 / LL_TREE_SLOWDOWN,
            _ => share_with(slices.chunk_bytes, self.table.slot_bytes, chunk_cost),
        };
        self.efficiency = self.efficiency.map(|own| own * TREE_EFFICIENCY * share);
        if !self.spans_nodes() {
            return;
        }
        if self.is_simple() {
            // Each GPU of a chain sums a whole chunk before it passes that on.
            self.hop_s.inner += self.copy_s(slices);
        }
        if let Some(two_nodes) = tuning.tree_bandwidth {
            let generation = communicator.generation();
            let ceilings = match self.method.protocol {
                Protocol::Ll128 => generation.tree_ll128_ceiling,
                _ => generation.tree_ceiling,
            };
            // NCCL's table says how the rate falls with more nodes and under LL128.
            let ratio = ceilings.on(communicator.nodes()) / generation.tree_ceiling.on(2);
            let ratio = if ratio.is_finite() { ratio } else { 1.0 };
            let rate = communicator.found_channels() * two_nodes.0 * ratio / 2.0;
            self.spacing_s = self.call.size as f64 / f64::from(slices.count) / rate;
        }
    }

    fn price_nvls(&mut self, slices: Rounds) {
        let communicator = self.communicator;
        let tuning = communicator.tuning();
        self.efficiency.inner *= tuning.nvls_efficiency.map_or(1.0, |share| share.0)
            * share_with(slices.chunk_bytes, chunks::NVLS_CHUNK, NVLS_CHUNK_COST);
        if !self.spans_nodes() {
            return;
        }
        self.efficiency.inner *= TREE_EFFICIENCY;
        self.hop_s.outer += self.copy_s(slices);
        if let Some(per_nic) = tuning.nvls_tree_bandwidth
            && self.load.outer_bytes > 1.0
        {
            let slice_bytes = self.call.size as f64 / f64::from(slices.count);
            let rate = communicator.found_channels() * per_nic.0;
            self.spacing_s = self.load.outer_bytes * slice_bytes / rate;
        }
    }

    fn price_sends(&mut self) {
        let communicator = self.communicator;
        let share = communicator.tuning().send_efficiency.0;
        self.efficiency = self.efficiency.map(|own| own * share);
        if !self.is_simple() {
            return;
        }
        let wire_s = self.wire_s();
        let first_slices = communicator.running_channels() * self.table.slot_bytes;
        let first_share = (first_slices / self.call.size as f64).min(1.0 / communicator.ranks());
        self.lead_s += wire_s * first_share;
        if self.call.op == Op::AllToAll {
            // The channels go from node to node, and lose a step at each.
            let other_nodes = (communicator.nodes() - 1) as f64;
            self.lead_s += other_nodes * communicator.tuning().step_latency.seconds();
        }
        let least_s = sends::least_s(communicator, self.call, wire_s);
        if least_s <= wire_s {
            return;
        }
        if self.call.op == Op::SendRecv && self.spans_nodes() {
            self.choice.slices = PACED_SEND_SLICES;
            let slices = f64::from(PACED_SEND_SLICES);
            self.spacing_s = (least_s - wire_s / slices) / (slices - 1.0);
        } else {
            self.lead_s += least_s - wire_s;
        }
    }

    /// No run of PAT was at hand, so it is taken to cost what NCCL expects.
    fn price_pat(&mut self) {
        let block = self.call.size as f64 / self.communicator.ranks();
        let rate = self.link_rates().outer * tables::PAT_EFFICIENCY;
        self.spacing_s = tables::PAT_RANK_US * 1e-6 + block / rate;
    }
}
