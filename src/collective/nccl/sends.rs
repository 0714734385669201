//! Sends and receives, and so all-to-all. They get only a few channels for each peer, and those
//! may be too few to fill a link (`graph/paths.cc`, `enqueue.cc`, `transport/net.cc`).
//!
//! Between nodes, a channel serves a batch of up to eight peers on one node at a time. NCCL runs
//! more batches than it has channels one after another. Here all run at once, and divide the
//! channels' rate and buffers among them.

use super::tables::{GB_PER_S, SLOTS};
use super::{Communicator, releases};
use crate::collective::Call;
use crate::scenario::{Cpu, Generation, Op, Protocol};

/// Within a node, a channel that has no more than this for a peer sends it under LL.
const MOST_LL_BYTES: f64 = 16_384.0;
/// NCCL gives a peer on another node a channel for each this much of the NIC's rate.
const RATE_PER_CHANNEL: f64 = 14.0 * GB_PER_S;
/// Before that rule it gave such a peer this many.
const OLD_CHANNELS_PER_PEER: u32 = 2;
const PEERS_PER_BATCH: u32 = 8;
/// The chunk of a send between nodes, and the slots that a channel's batch shares.
const CHUNK_BYTES: f64 = 131_072.0;
const SHARED_SLOTS: u32 = 16;
/// Within a node, a message takes more channels until each has no more than this.
const MOST_BYTES_IN_NODE: f64 = (16 << 20) as f64;
/// A channel's copying and its time on the wire take turns for this share of the latter. It makes
/// one, two and four channels reach the 15, 26 and 43 GB/s that were measured on 400 Gb/s NICs.
const UNHIDDEN_WIRE_SHARE: f64 = 0.4;

/// The peers on other nodes that one member sends to at once.
struct RemotePeers {
    count: u32,
    batches: u32,
}

impl Communicator<'_> {
    fn bytes_per_peer(self, call: Call) -> f64 {
        match call.op {
            Op::SendRecv | Op::Broadcast | Op::Reduce => call.size as f64,
            _ => call.size as f64 / self.ranks(),
        }
    }

    /// Connections between nodes have no buffer for LL.
    pub(super) fn send_protocol(self, call: Call) -> Protocol {
        let channels = f64::from(self.channels_per_peer());
        if self.nodes() == 1 && self.bytes_per_peer(call) <= channels * MOST_LL_BYTES {
            Protocol::Ll
        } else {
            Protocol::Simple
        }
    }

    /// The channels that all peers share.
    fn all_send_channels(self) -> u32 {
        self.running_channels().next_power_of_two()
    }

    /// The most channels that a peer on another node gets, or the fewest for one in the node.
    fn channels_per_peer(self) -> u32 {
        let ranks = self.layout.members();
        let all = self.all_send_channels();
        if self.nodes() == 1 {
            return (all / ranks.next_power_of_two()).max(1);
        }
        let nics = f64::from(self.layout.used_nics());
        let own_nics = (nics / self.ranks_per_node()).max(1.0);
        let wanted = if self.is_at_least(releases::SEND_CHANNELS_BY_RATE) {
            let own_rate = self.layout.outer_rate.0 / nics * own_nics;
            let wanted = own_nics.max(own_rate / RATE_PER_CHANNEL).ceil() as u32;
            let batches = ranks.div_ceil(PEERS_PER_BATCH).next_power_of_two();
            wanted.min(all / batches)
        } else if self.is_at_least(releases::SEND_CHANNELS_BY_SIZE) {
            let by_size = if ranks > 2 * all {
                1
            } else {
                OLD_CHANNELS_PER_PEER
            };
            by_size.max(own_nics as u32)
        } else {
            OLD_CHANNELS_PER_PEER
        };
        wanted.next_power_of_two().min(all)
    }

    /// The channels over which a call spreads what it has for one peer.
    pub(super) fn send_channels(self, call: Call) -> u32 {
        let per_peer = self.bytes_per_peer(call);
        let most = self.channels_per_peer();
        if self.nodes() == 1 {
            let wanted = (per_peer / MOST_BYTES_IN_NODE).ceil() as u32;
            return wanted
                .clamp(most, self.all_send_channels())
                .next_power_of_two();
        }
        let chunk = self.send_chunk_bytes();
        let roomy = (self.all_send_channels() / self.layout.members().next_power_of_two()).max(1);
        let mut channels = most
            .min(roomy)
            .min((2.0 * per_peer / chunk).ceil() as u32)
            .max(1);
        while per_peer / f64::from(channels) > chunk && 2 * channels <= most {
            channels *= 2;
        }
        channels
    }

    fn send_chunk_bytes(self) -> f64 {
        let tuning = self.tuning();
        let restrictions = &self.scenario().library.restrictions;
        let mut chunk = restrictions.send_chunk.map_or(CHUNK_BYTES, f64::from);
        if tuning.cpu == Cpu::Arm
            && tuning.generation >= Some(Generation::Blackwell)
            && self.is_at_least(releases::SEND_CHANNELS_BY_RATE)
        {
            chunk *= 2.0;
        }
        chunk.min(self.slot_bytes(Protocol::Simple))
    }

    fn remote_peers(self, call: Call) -> RemotePeers {
        if matches!(call.op, Op::SendRecv | Op::Reduce) {
            return RemotePeers {
                count: 1,
                batches: 1,
            };
        }
        let width = self.layout.smallest_island();
        let count = self.layout.members() - width;
        RemotePeers {
            count,
            batches: count.div_ceil(width.min(PEERS_PER_BATCH)),
        }
    }

    /// The channels that send to other nodes at the same time.
    fn busy_send_channels(self, call: Call) -> u32 {
        let wanted = self.send_channels(call) * self.remote_peers(call).batches;
        wanted.min(self.all_send_channels())
    }

    /// What a member may have in flight to one peer on another node, on one channel.
    pub(super) fn send_buffer_bytes(self, call: Call) -> f64 {
        let shared = f64::from(self.busy_send_channels(call) * SHARED_SLOTS);
        let users = f64::from(self.remote_peers(call).count * self.send_channels(call));
        (shared / users).min(SLOTS.into()) * self.send_chunk_bytes()
    }

    /// The most that a member sends to one peer on another node, if a member's NICs carry
    /// `wire_rate`. There is none if only the links limit it.
    pub(super) fn rate_per_remote_peer(self, call: Call, wire_rate: f64) -> Option<f64> {
        let efficiency = self.tuning().send_efficiency.0;
        // In an all-to-all, the members that share a NIC all send at once.
        let sharers = match call.op {
            Op::SendRecv | Op::Broadcast => 1.0,
            _ => (self.ranks_per_node() / f64::from(self.layout.used_nics())).max(1.0),
        };
        let by_efficiency = (efficiency < 1.0).then_some(efficiency * wire_rate / sharers);
        let ceilings = by_efficiency
            .into_iter()
            .chain(self.rate_of_send_channels(call, wire_rate));
        Some(ceilings.reduce(f64::min)? / f64::from(self.remote_peers(call).count))
    }

    /// The most that a member's channels send to all its peers on other nodes.
    fn rate_of_send_channels(self, call: Call, wire_rate: f64) -> Option<f64> {
        let tuning = self.tuning();
        let usual_s = 1.0 / tuning.send_bandwidth?.0;
        // What a send takes beyond its copying is spent once for each chunk.
        let copy_s = tuning
            .channel_bandwidth
            .map_or(usual_s, |rate| usual_s.min(1.0 / rate.0));
        let channel_s = copy_s + (usual_s - copy_s) * CHUNK_BYTES / self.send_chunk_bytes();
        let channels = f64::from(self.busy_send_channels(call));
        let byte_s = channel_s / channels + UNHIDDEN_WIRE_SHARE / wire_rate;
        Some(1.0 / byte_s)
    }

    /// The most that a member sends to one peer if all share a node, whose links carry `wire_rate`.
    pub(super) fn rate_per_local_peer(self, call: Call, wire_rate: f64) -> f64 {
        let tuning = self.tuning();
        let mut rate = wire_rate * tuning.send_efficiency.0.min(tuning.local_send_efficiency.0);
        let has_one_peer = call.op == Op::SendRecv;
        if let Some(per_channel) = tuning
            .local_send_bandwidth
            .filter(|_| self.layout.is_scale_up())
        {
            // The channels of an all-to-all each serve a peer, and so do not wait in turn.
            let ceiling = if has_one_peer {
                f64::from(self.send_channels(call)) * per_channel.0
            } else {
                let copying = tuning.channel_bandwidth.unwrap_or(per_channel);
                f64::from(self.all_send_channels()) * copying.0
            };
            rate = rate.min(ceiling);
        }
        if has_one_peer {
            rate
        } else {
            rate / (self.ranks() - 1.0)
        }
    }
}
