//! How many channels NCCL runs, and how many of those a call uses. Each is a block of GPU threads
//! with a rate of its own, and with a connection of its own to each peer.

use super::tables::{GB_PER_S, ProtocolTable};
use super::{Communicator, Method, most_channels, releases};
use crate::collective::{Call, Choice};
use crate::scenario::{Algorithm, Generation, Protocol};

/// From Hopper on, fewer than this many channels of over 45 GB/s are doubled once more
/// (`graph/connect.cc`).
const FEW_CHANNELS: u32 = 16;
const FAST_CHANNEL: f64 = 45.0 * GB_PER_S;
/// NVLS has up to this many heads, and before `releases::WIDE_NVLS` up to the second figure.
const MOST_HEADS: u32 = 32;
const OLD_MOST_HEADS: u32 = 8;

impl Communicator<'_> {
    /// The rings that differ in their NICs or in their order within a node.
    fn distinct_rings(self) -> u32 {
        let layout = self.layout;
        let library = &self.scenario().library;
        if library.channels.is_some() {
            return layout.channels;
        }
        let found = if self.is_on_mesh() {
            layout.channels
        } else {
            layout.channels.min(self.rings.count)
        };
        library.restrictions.kept_channels(found)
    }

    /// Over a mesh, rings load the links evenly only if all the orders are there, each one whole.
    fn is_on_mesh(self) -> bool {
        self.layout.islands[0].cycles.orders.len() > 1
    }

    /// The channels that NCCL runs, which are copies of the rings that its search has found.
    pub(super) fn running_channels(self) -> u32 {
        let scenario = self.scenario();
        let most = most_channels(scenario);
        let mut running = most.min(2 * self.rings.count);
        let are_fast = self.tuning().generation >= Some(Generation::Hopper)
            && self.nodes() > 1
            && self.rings.rate > FAST_CHANNEL
            && self.is_at_least(releases::FOUR_COPIES);
        let are_few = running < FEW_CHANNELS || !self.is_at_least(releases::FEWER_COPIES);
        if are_fast && are_few && 2 * running <= most {
            running *= 2;
        }
        let distinct = self.distinct_rings();
        if scenario.library.channels.is_some() {
            return running.max(distinct);
        }
        if self.is_on_mesh() {
            running = distinct * (running / distinct).max(1);
        }
        let bounded = scenario.library.restrictions.channels(running);
        bounded.min(most.max(running))
    }

    /// The channels that a call uses. A small one leaves some out (`enqueue.cc`).
    pub(super) fn active_channels(self, call: Call, method: Method) -> u32 {
        let mut bytes_per_channel = ProtocolTable::of(method.protocol).bytes_per_channel;
        if method.algorithm == Algorithm::Ring && method.protocol == Protocol::Ll {
            bytes_per_channel *= self.ranks();
        }
        let filled = (call.size as f64 / bytes_per_channel) as u32;
        filled.clamp(1, self.running_channels())
    }

    /// Gives a choice its distinct channels, and the copies of each.
    pub(super) fn assign_channels(self, call: Call, method: Method, choice: &mut Choice) {
        let distinct = self.distinct_rings();
        if choice.reduces_in_hubs {
            if self.nodes() > 1 {
                choice.channels = self.nvls_heads();
            }
            choice.copies = self.nvls().channels / choice.trees;
            return;
        }
        match method.algorithm {
            Algorithm::Direct => choice.copies = self.send_channels(call),
            // A user's schedule names its channels itself.
            Algorithm::Schedule => {}
            Algorithm::Hierarchical | Algorithm::HalvingDoubling => {
                choice.copies = (self.running_channels() / distinct).max(1);
            }
            _ => {
                let mut active = self.active_channels(call, method);
                // The second tree runs on the first copy of the rings that the search has found.
                if active <= self.rings.count.min(self.running_channels().max(distinct)) {
                    choice.trees = 1;
                }
                active = active.div_ceil(choice.trees);
                let is_even = active.is_multiple_of(distinct) || self.nodes() == 1;
                choice.channels = if is_even {
                    distinct.min(active)
                } else {
                    active
                };
                choice.copies = active / choice.channels;
                choice.alternates |= self.rings.must_alternate && !self.is_on_mesh();
            }
        }
    }

    /// The GPUs of a node that each sum a share of every NVLS slice: those with a NIC, if any is
    /// needed.
    pub(super) fn nvls_heads(self) -> u32 {
        let most = if self.is_at_least(releases::WIDE_NVLS) {
            MOST_HEADS
        } else {
            OLD_MOST_HEADS
        };
        let mut heads = most.min(self.layout.largest_island());
        if self.nodes() > 1 {
            heads = heads.min(self.layout.used_nics());
        }
        heads
    }
}
