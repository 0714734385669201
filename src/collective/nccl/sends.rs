//! Sends and receives, and so all-to-all. They get only a few channels for each peer, and those
//! may be too few to fill a link (`graph/paths.cc`, `enqueue.cc`).

use super::Communicator;
use super::tables::GB_PER_S;
use crate::collective::Call;
use crate::scenario::{NcclVersion, Op, Protocol};

/// A channel that has no more than this for a peer sends it under LL.
const MOST_LL_BYTES: f64 = 16_384.0;
/// NCCL gives a peer on another node a channel for each this much of the NIC's rate.
const RATE_PER_CHANNEL: f64 = 14.0 * GB_PER_S;
/// Before 2.28 it gave such a peer this many.
const OLD_CHANNELS_PER_PEER: u32 = 2;
/// This many peers take their turns on the same channels.
const PEERS_PER_BATCH: u32 = 8;
/// Within a node, a message takes more channels until each has no more than this.
const MOST_BYTES_IN_NODE: f64 = (16 << 20) as f64;
/// A channel's copying and its time on the wire take turns for this share of the latter. It makes
/// one, two and four channels reach the 15, 26 and 43 GB/s that were measured on 400 Gb/s NICs.
const UNHIDDEN_WIRE_SHARE: f64 = 0.4;

fn bytes_per_peer(communicator: Communicator<'_>, call: Call) -> f64 {
    match call.op {
        Op::SendRecv | Op::Broadcast | Op::Reduce => call.size as f64,
        _ => call.size as f64 / communicator.ranks(),
    }
}

pub(super) fn protocol(communicator: Communicator<'_>, call: Call) -> Protocol {
    let channels = f64::from(channels_per_peer(communicator));
    if bytes_per_peer(communicator, call) <= channels * MOST_LL_BYTES {
        Protocol::Ll
    } else {
        Protocol::Simple
    }
}

/// The channels that all peers share.
fn all_channels(communicator: Communicator<'_>) -> u32 {
    (communicator.running_channels() as u32).next_power_of_two()
}

/// What a peer gets at first. Within a node a large message takes more.
fn channels_per_peer(communicator: Communicator<'_>) -> u32 {
    let ranks = communicator.layout.members();
    let all = all_channels(communicator);
    if communicator.nodes() == 1 {
        return (all / ranks.next_power_of_two()).max(1);
    }
    if !communicator.is_at_least(NcclVersion::RETUNED) {
        return OLD_CHANNELS_PER_PEER;
    }
    let nics = f64::from(communicator.layout.used_nics());
    let own_nics = (nics / communicator.ranks_per_node()).max(1.0);
    let own_rate = communicator.planned_outer_rate() / nics * own_nics;
    let wanted = own_nics.max(own_rate / RATE_PER_CHANNEL).ceil() as u32;
    let batches = ranks.div_ceil(PEERS_PER_BATCH).next_power_of_two();
    wanted.next_power_of_two().min(all / batches).max(1)
}

/// The least time in which a GPU's channels can move its sends, if they take `wire_s` on the links.
pub(super) fn least_s(communicator: Communicator<'_>, call: Call, wire_s: f64) -> f64 {
    let tuning = communicator.tuning();
    let per_peer = bytes_per_peer(communicator, call);
    let has_one_peer = matches!(call.op, Op::SendRecv | Op::Reduce);
    let mut channels = channels_per_peer(communicator);
    if communicator.nodes() == 1 {
        let is_limited = has_one_peer && communicator.layout.is_scale_up();
        let Some(rate) = tuning.channel_bandwidth.filter(|_| is_limited) else {
            return 0.0;
        };
        while per_peer / f64::from(channels) > MOST_BYTES_IN_NODE
            && channels < all_channels(communicator)
        {
            channels *= 2;
        }
        return per_peer / (f64::from(channels) * rate.0);
    }
    let Some(rate) = tuning.send_bandwidth else {
        return 0.0;
    };
    let mut bytes = per_peer;
    if !has_one_peer {
        let width = communicator.layout.largest_island();
        let batches = (communicator.nodes() as u32 - 1) * width.div_ceil(PEERS_PER_BATCH);
        channels = all_channels(communicator).min(channels * batches);
        bytes *= communicator.ranks() - f64::from(width);
    }
    bytes / (f64::from(channels) * rate.0) + UNHIDDEN_WIRE_SHARE * wire_s
}
