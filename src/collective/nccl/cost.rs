//! What a method costs beyond its bytes on the links: its slices, its software's latency, and the
//! pace that its channels can keep.
//!
//! Only payload and the protocol's flags reach the links. Every ceiling on a rate holds the sender
//! back, as a least time between the messages of a stream or as a rate for each peer.

use super::chunks::{self, Rounds};
use super::tables::{self, GenerationTable, ProtocolTable, SLOTS, TREE_EFFICIENCY};
use super::{Communicator, Method};
use crate::collective::choice::{ByReach, Software};
use crate::collective::{Call, Choice, Load};
use crate::scenario::{Algorithm, Launch, Op, Protocol};
use crate::units::{Duration, Rate};

/// LL crosses the network through host memory, at this share of its ceiling in a node.
const LL_NETWORK_SHARE: f64 = 0.25;
/// Under LL, a tree is slower than a ring by this factor.
const LL_TREE_SLOWDOWN: f64 = 1.9;
/// The Simple ring's hop in NCCL's table, to which `tuning.hop_latency` scales all hops within a
/// node.
const TABLE_HOP_US: f64 = 3.4;
/// NCCL's hops between nodes include this much for the NICs, which the engines add themselves.
const TABLE_NIC_US: f64 = 2.5;
/// NCCL's latency for NVLS is that of so many heads. Each GPU serves the heads in turn.
const TABLE_NVLS_HEADS: f64 = 8.0;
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
    lead_s: f64,
    hop_s: ByReach<f64>,
    pause_s: f64,
    /// The minimum time between two messages. In a multi-node job it applies between nodes, which
    /// paces the whole call. In a single-node job it applies within the node.
    spacing_s: f64,
}

impl<'a> Pricing<'a> {
    fn new(communicator: Communicator<'a>, call: Call, method: Method) -> Self {
        let Communicator { fabric, layout, .. } = communicator;
        let mut choice = Choice {
            protocol: Some(method.protocol),
            slots: Some(SLOTS),
            ..Choice::plain(fabric, layout, call, method.algorithm)
        };
        communicator.assign_channels(call, method, &mut choice);
        choice.software.buffer_bytes = Some(communicator.buffer_bytes(method.protocol) as u64);
        let mut pricing = Self {
            communicator,
            call,
            method,
            table: ProtocolTable::of(method.protocol),
            choice,
            load: Load::of(layout, call, method.algorithm, choice.reduces_in_hubs),
            lead_s: 0.0,
            hop_s: ByReach::both(0.0),
            pause_s: 0.0,
            spacing_s: 0.0,
        };
        pricing.hop_s = pricing.software_hop_s();
        pricing.lead_s = pricing.start_s();
        pricing
    }

    fn finish(mut self) -> Choice {
        let software = self.choice.software;
        let mut spacing = ByReach::both(Duration::ZERO);
        *spacing.get_mut(self.spans_nodes()) = Duration::from_seconds(self.spacing_s);
        self.choice.software = Software {
            lead: Duration::from_seconds(self.lead_s),
            delay: self.hop_s.map(Duration::from_seconds),
            pause: Duration::from_seconds(self.pause_s),
            spacing,
            overhead: software
                .overhead
                .map(|returned| (1.0 + returned) / self.table.payload_share - 1.0),
            ..software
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
        let rates = self.choice.rates(layout);
        ByReach {
            inner: rates.inner.0 * layout.inner_efficiency(tuning),
            outer: rates.outer.0 * tuning.nic_efficiency.0,
        }
    }

    /// How long the call takes at these rates of payload.
    fn time_at(&self, rates: ByReach<f64>) -> f64 {
        let size = self.call.size as f64;
        self.load.transfer_s(size / rates.inner, size / rates.outer)
    }

    /// How long the call's bytes keep the busiest link busy.
    fn wire_s(&self) -> f64 {
        self.time_at(
            self.link_rates()
                .map(|rate| rate * self.table.payload_share),
        )
    }

    /// The rates of payload that the links and the protocol's ceiling allow a ring or a tree.
    fn protocol_rates(&self) -> ByReach<f64> {
        let mut rates = self
            .link_rates()
            .map(|rate| rate * self.table.payload_share);
        if let Some(ceiling) = self.communicator.tuning().ll_bandwidth
            && self.method.protocol == Protocol::Ll
        {
            rates.inner = rates.inner.min(ceiling.0);
            rates.outer = rates.outer.min(ceiling.0 * LL_NETWORK_SHARE);
        }
        rates
    }

    /// Holds the call to these rates of payload, if each of its streams has so many messages.
    /// Returns by how much that lengthens a message within a node.
    fn limit_to(&mut self, rates: ByReach<f64>, messages: f64) -> f64 {
        let least_s = self.time_at(rates);
        if least_s <= self.wire_s() {
            return 0.0;
        }
        self.spacing_s = self.spacing_s.max(least_s / messages);
        // A message is not whole before its sender has written the last of it.
        let message_bytes = self.call.size as f64 / messages;
        let wire_rates = self
            .link_rates()
            .map(|rate| rate * self.table.payload_share);
        let added_s = |is_outer: bool, load: f64| {
            let byte_s = 1.0 / rates.get(is_outer) - 1.0 / wire_rates.get(is_outer);
            message_bytes * load.min(self.stream_load(is_outer)) * byte_s
        };
        let inner_s = added_s(false, self.load.inner_bytes);
        let outer_s = added_s(true, self.load.outer_bytes);
        self.hop_s.inner += inner_s;
        self.hop_s.outer += outer_s;
        inner_s
    }

    /// What passes over one hop on all channels together, in multiples of the call's size.
    fn stream_load(&self, is_outer: bool) -> f64 {
        match self.method.algorithm {
            _ if self.choice.reduces_in_hubs && !is_outer => self.load.inner_bytes,
            Algorithm::Ring => self.call.op.bus_factor(self.communicator.layout.members()),
            _ => 1.0 / f64::from(self.choice.streams_per_slice(self.communicator.layout)),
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
            let heads = f64::from(self.communicator.nvls_heads());
            // A hub's round trip is two messages.
            tables::NVLS_US / 2.0 * (heads / TABLE_NVLS_HEADS).max(1.0)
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
            outer: (outer_us - TABLE_NIC_US) * 1e-6 + tuning.network_latency.seconds(),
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
        let inner_hops = self.load.inner_hops + f64::from(self.choice.reduces_in_hubs);
        let hops_s = inner_hops * self.hop_s.inner + self.load.outer_hops * self.hop_s.outer;
        start_s.max(launch_s - hops_s)
    }

    /// How long a channel takes to copy a chunk.
    fn copy_s(&self, rounds: Rounds) -> f64 {
        let rate = self.communicator.tuning().channel_bandwidth;
        rate.map_or(0.0, |rate| rounds.chunk_bytes / rate.0)
    }

    /// The least time for a step of a ring: that of a channel's copying, or that of the network's
    /// software. The two overlap.
    ///
    /// Between nodes a channel also waits for its writes to be seen, after each of Simple's two
    /// slices. The other protocols send while they copy, and hide more of the network's time the
    /// fewer nodes they go round.
    fn least_step_s(&self, loops: Rounds) -> f64 {
        let copy_s = self.copy_s(loops);
        if !self.spans_nodes() {
            return copy_s;
        }
        let tuning = self.communicator.tuning();
        let step_s = tuning.step_latency.seconds();
        let unhidden_s = step_s * (1.0 - 1.0 / self.communicator.nodes() as f64);
        match self.method.protocol {
            Protocol::Ll => copy_s.max(unhidden_s / 2.0),
            Protocol::Ll128 => {
                let polling_s = self.software_hop_s().inner;
                (copy_s + polling_s).max(unhidden_s + copy_s.min(step_s))
            }
            _ => {
                let fences_s = 2.0 * tuning.fence_latency.seconds();
                (copy_s + fences_s).max(2.0 * step_s + copy_s.min(step_s))
            }
        }
    }

    fn price_ring(&mut self) {
        let loops = chunks::of_ring(self.communicator, self.call, self.method);
        self.choice.loops = loops.count;
        let streams_between_nodes = self.method.protocol == Protocol::Ll128 && self.spans_nodes();
        // Of two slices, one travels while the other waits.
        if self.is_simple() || streams_between_nodes {
            self.choice.slices = 2;
        }
        let slices = f64::from(self.choice.slices);
        let pause_s = self.hop_s.inner.min(self.hop_s.outer);
        let mut rates = self.protocol_rates();
        if self.call.op != Op::AllReduce {
            rates.inner *= self.communicator.tuning().gather_efficiency.0;
        }
        let steps = (self.load.inner_hops + self.load.outer_hops) * f64::from(loops.count);
        let added_s = self.limit_to(rates, steps * slices);
        if !streams_between_nodes {
            self.pause_s = pause_s;
        }
        if !self.spans_nodes() {
            self.pause_s += slices * added_s;
        }
        // The first slice is read, and the last one written, with nothing on the wire.
        self.lead_s += self.time_at(rates) / steps / 2.0;
        let step_s = self.least_step_s(loops);
        if step_s * steps > self.wire_s() || self.spans_nodes() {
            self.spacing_s = self.spacing_s.max(step_s / slices);
        }
    }

    fn price_pipeline(&mut self) {
        let slices = chunks::of_pipeline(self.communicator, self.call, self.method, self.choice);
        self.choice.slices = slices.count;
        let mut rates = self.protocol_rates();
        if self.choice.reduces_in_hubs {
            rates.inner *= self.price_nvls(slices);
        } else {
            if self.method.algorithm == Algorithm::Tree {
                let share = self.price_tree(slices);
                rates = rates.map(|rate| rate * share);
            }
            if self.copy_s(slices) * f64::from(slices.count) > self.wire_s() {
                self.spacing_s = self.spacing_s.max(self.copy_s(slices));
            }
        }
        if self.method.algorithm == Algorithm::Sharp {
            rates.outer *= self.communicator.tuning().sharp_efficiency.0;
        }
        self.limit_to(rates, slices.count.into());
        if self.choice.reduces_in_hubs {
            // Beside the two stages through the hub, GPUs scatter each slice to the heads' buffers.
            // Between nodes, they also gather it in a stage of its own.
            let stages = if self.spans_nodes() { 2.0 } else { 1.0 };
            let slice_bytes = self.call.size as f64 / f64::from(slices.count);
            self.lead_s += stages * slice_bytes / rates.inner;
        }
    }

    /// Returns the share of the links' rate that the tree reaches.
    fn price_tree(&mut self, slices: Rounds) -> f64 {
        let communicator = self.communicator;
        let tuning = communicator.tuning();
        if self.spans_nodes() && self.is_simple() {
            // Each GPU of a chain sums a whole chunk before it passes that on.
            self.hop_s.inner += self.copy_s(slices);
        }
        if let Some(two_nodes) = tuning.tree_bandwidth.filter(|_| self.spans_nodes()) {
            // What the hardware reaches is the same whatever an older tuner expected.
            let generation = GenerationTable::of(tuning.generation);
            let ceilings = match self.method.protocol {
                Protocol::Ll128 => generation.tree_ll128_ceiling,
                _ => generation.tree_ceiling,
            };
            // NCCL's table says how the rate falls with more nodes and under LL128.
            let ratio = ceilings.on(communicator.nodes()) / generation.tree_ceiling.on(2);
            let ratio = if ratio.is_finite() { ratio } else { 1.0 };
            let pairs = f64::from(communicator.running_channels()) / 2.0;
            let rate = pairs * two_nodes.0 * ratio / 2.0;
            self.spacing_s = self.call.size as f64 / f64::from(slices.count) / rate;
        }
        let slot_bytes = communicator.slot_bytes(self.method.protocol);
        TREE_EFFICIENCY
            * match self.method.protocol {
                Protocol::Ll => 1.0 / LL_TREE_SLOWDOWN,
                _ => share_with(
                    slices.chunk_bytes,
                    slot_bytes,
                    tuning.tree_slice_cost.0 as f64,
                ),
            }
    }

    /// Returns the share of the scale-up links' rate that NVLS reaches.
    fn price_nvls(&mut self, slices: Rounds) -> f64 {
        let communicator = self.communicator;
        let tuning = communicator.tuning();
        let chunk_bytes = slices.chunk_bytes.min(chunks::NVLS_CHUNK);
        // With more heads each returns less to the hub, but the channels move no more data.
        let by_heads = (self.load.inner_bytes / (1.0 + 1.0 / TABLE_NVLS_HEADS)).min(1.0);
        let share = tuning.nvls_efficiency.map_or(1.0, |share| share.0)
            * by_heads
            * share_with(
                chunk_bytes,
                chunks::NVLS_CHUNK,
                tuning.nvls_slice_cost.0 as f64,
            );
        if !self.spans_nodes() {
            return share;
        }
        self.hop_s.outer += self.copy_s(slices);
        if let Some(per_ring) = tuning.nvls_tree_bandwidth
            && self.load.outer_bytes > 1.0
        {
            let slice_bytes = self.call.size as f64 / f64::from(slices.count);
            let rate = f64::from(communicator.rings.count) * per_ring.0;
            self.spacing_s = self.load.outer_bytes * slice_bytes / rate;
        }
        share * tuning.nvls_tree_efficiency.0
    }

    fn price_sends(&mut self) {
        let communicator = self.communicator;
        let link_rates = self.link_rates();
        let wire_s = self.wire_s();
        let is_simple = self.is_simple();
        let software = &mut self.choice.software;
        if communicator.nodes() > 1 {
            let wire_rate = link_rates.outer
                / communicator
                    .ranks_per_node()
                    .min(communicator.layout.used_nics().into());
            software.peer_rate.outer = communicator
                .rate_per_remote_peer(self.call, wire_rate)
                .map(Rate);
            software.buffer_bytes = Some(communicator.send_buffer_bytes(self.call) as u64);
        } else {
            let rate = Rate(communicator.rate_per_local_peer(self.call, link_rates.inner));
            software.peer_rate.inner = rate.is_limited().then_some(rate);
        }
        if !is_simple {
            return;
        }
        let first_slices =
            f64::from(communicator.running_channels()) * communicator.slot_bytes(Protocol::Simple);
        let first_share = (first_slices / self.call.size as f64).min(1.0 / communicator.ranks());
        self.lead_s += wire_s * first_share;
        if self.call.op == Op::AllToAll {
            // The channels go from node to node, and lose a step at each.
            let other_nodes = (communicator.nodes() - 1) as f64;
            self.lead_s += other_nodes * communicator.tuning().step_latency.seconds();
        }
    }

    /// No run of PAT was at hand, so it is taken to cost what NCCL expects.
    fn price_pat(&mut self) {
        let block = self.call.size as f64 / self.communicator.ranks();
        let rate = self.link_rates().outer * tables::PAT_EFFICIENCY;
        self.spacing_s = tables::PAT_RANK_US * 1e-6 + block / rate;
    }
}
