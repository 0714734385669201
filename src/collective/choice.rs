//! How the library carries out a call: the algorithm, how it is sliced, and what its software
//! costs.

use super::{Call, Lane, Layout, Load, Schedule};
use crate::fabric::{Allowance, Fabric};
use crate::scenario::{Algorithm, Op, Protocol};
use crate::units::{Duration, Rate};

/// Something that differs within an island and between islands.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct ByReach<T> {
    pub(crate) inner: T,
    pub(crate) outer: T,
}

impl<T: Copy> ByReach<T> {
    pub(crate) fn both(value: T) -> Self {
        Self {
            inner: value,
            outer: value,
        }
    }

    pub(crate) fn map<U>(self, change: impl Fn(T) -> U) -> ByReach<U> {
        ByReach {
            inner: change(self.inner),
            outer: change(self.outer),
        }
    }

    pub(super) fn get_mut(&mut self, is_outer: bool) -> &mut T {
        if is_outer {
            &mut self.outer
        } else {
            &mut self.inner
        }
    }

    pub(crate) fn get(self, is_outer: bool) -> T {
        if is_outer { self.outer } else { self.inner }
    }
}

/// What the library's software costs. In the textbook model all these times are zero.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Software {
    /// The time from a member's call to its first message.
    pub(crate) lead: Duration,
    /// The time from a message's last byte until it can be used.
    pub(crate) delay: ByReach<Duration>,
    /// How long a ring's connections stand idle at each step of its first loop.
    pub(crate) pause: Duration,
    /// The least time from one message of a stream to its next.
    pub(crate) spacing: ByReach<Duration>,
    /// The bytes on the wire for each byte of payload, beyond that byte: the protocol's flags, and
    /// the sums that a GPU returns to a hub.
    pub(crate) overhead: ByReach<f64>,
    /// The most that a member sends to one peer by direct sends, with their flags.
    pub(crate) peer_rate: ByReach<Option<Rate>>,
    /// The bytes that a member may have in flight on one connection between islands.
    pub(crate) buffer_bytes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Choice {
    /// This is never `auto`.
    pub(crate) algorithm: Algorithm,
    /// The textbook model has no protocol.
    pub(crate) protocol: Option<Protocol>,
    /// The different rings or pairs of trees.
    pub(crate) channels: u32,
    /// How many copies of each channel run, each on connections of its own.
    pub(crate) copies: u32,
    /// The trees between islands on each channel: two, or one if the algorithm has no pair.
    pub(crate) trees: u32,
    /// Whether rings leave an island by another NIC than they came in by, and so need no relay.
    pub(crate) alternates: bool,
    /// How many slices a pipeline sends, or a ring sends in one step.
    pub(crate) slices: u32,
    /// How many times a ring runs all its steps, each time on a share of the buffer.
    pub(crate) loops: u32,
    /// How many slices a pipeline's sender may be ahead of their delivery.
    pub(crate) slots: Option<u32>,
    /// The stages of a pipeline.
    pub(crate) depth: u32,
    /// Whether scale-up switches do the summing within islands.
    pub(crate) reduces_in_hubs: bool,
    pub(crate) software: Software,
}

impl Choice {
    /// An algorithm without slices or software latency.
    pub(super) fn plain(
        fabric: &Fabric<'_>,
        layout: &Layout,
        call: Call,
        algorithm: Algorithm,
    ) -> Self {
        let reduces_in_hubs = match algorithm {
            Algorithm::Nvls | Algorithm::NvlsTree => true,
            Algorithm::Sharp => layout.has_nvls(fabric.scenario),
            _ => false,
        };
        let load = Load::of(layout, call, algorithm, reduces_in_hubs);
        let switch_stages = match algorithm {
            Algorithm::Nvls | Algorithm::Sharp if load.outer_hops > 0.0 => {
                fabric.topology.diameter - 1
            }
            _ => 0,
        };
        let depth = (load.inner_hops + load.outer_hops).round() as u32
            + u32::from(reduces_in_hubs)
            + switch_stages;
        let has_two_trees =
            layout.islands.len() > 1 && matches!(algorithm, Algorithm::Tree | Algorithm::NvlsTree);
        // The GPU that fetches a share of the sum from a hub has to send it back.
        let mut software = Software::default();
        if reduces_in_hubs {
            software.overhead.inner = (load.inner_bytes - 1.0).max(0.0);
        }
        Self {
            algorithm,
            protocol: None,
            channels: layout.channels,
            copies: 1,
            trees: if has_two_trees { 2 } else { 1 },
            alternates: !layout.pxn && layout.can_alternate(),
            slices: 1,
            loops: 1,
            slots: None,
            depth,
            reduces_in_hubs,
            software,
        }
    }

    /// The data sheet's rates that the choice can use, within and between islands.
    pub(crate) fn rates(&self, layout: &Layout) -> ByReach<Rate> {
        let mut rates = ByReach {
            inner: layout.inner_rate,
            outer: layout.outer_rate,
        };
        if self.algorithm == Algorithm::Direct {
            return rates;
        }
        let nics = layout.used_nics();
        rates.outer.0 *= f64::from(self.channels.min(nics)) / f64::from(nics);
        // Each member is the last of one ring, and sends that ring's data to no neighbour. The
        // last of an odd number of islands has a relay.
        let width = layout.largest_island();
        let is_ring = self.algorithm == Algorithm::Ring;
        let is_even = layout.islands.len().is_multiple_of(2);
        if is_ring && self.alternates && is_even && self.channels.min(nics) >= width {
            rates.inner.0 *= f64::from(width) / f64::from(width - 1);
        }
        rates
    }

    /// What the library allows one of a schedule's connections, which so many members send on.
    #[inline]
    pub(crate) fn allowance(&self, schedule: &Schedule, is_outer: bool, senders: u32) -> Allowance {
        let share = f64::from(senders) / f64::from(schedule.copies);
        let rate = self.software.peer_rate.get(is_outer);
        let bytes_per_s = rate.map(|rate| (rate.0 * share).ceil() as u64);
        if !is_outer {
            // Direct sends take turns on the links within an island, whichever copies have data.
            let is_direct = self.algorithm == Algorithm::Direct;
            return Allowance {
                bytes_per_s,
                path_sharers: if is_direct { 1 } else { schedule.copies },
                ..Allowance::PLAIN
            };
        }
        let buffer_bytes = self.software.buffer_bytes;
        Allowance {
            bundled: self.copies / schedule.copies,
            buffer_bytes: buffer_bytes.map(|bytes| bytes * u64::from(senders)),
            bytes_per_s,
            path_sharers: 1,
        }
    }

    /// The channels as the library itself counts them. Each copy is one, and under NCCL so is each
    /// of two trees.
    pub(crate) fn library_channels(&self) -> u32 {
        self.channels_per_copy() * self.copies
    }

    fn channels_per_copy(&self) -> u32 {
        match self.protocol {
            Some(_) if self.algorithm == Algorithm::Direct => 1,
            // Each of NVLS's channels uses every NIC.
            Some(_) if self.reduces_in_hubs => self.trees,
            Some(_) => self.channels * self.trees,
            None => self.channels,
        }
    }

    /// The number by which timelines name the channel of a lane.
    pub(crate) fn channel_number(&self, lane: Lane) -> u32 {
        lane.channel().unwrap_or(0) + lane.copy() * self.channels
    }

    /// A message's size with the protocol's flags.
    #[inline]
    pub(crate) fn wire_bytes(&self, payload: u64, is_outer: bool) -> u64 {
        // The signed conversions are one instruction each.
        let overhead = payload as i64 as f64 * self.software.overhead.get(is_outer);
        payload + overhead as i64 as u64
    }

    /// Whether slices are summed on their way up some tree, and copied on the way down.
    pub(crate) fn is_tree(&self, op: Op) -> bool {
        op == Op::AllReduce && self.is_pipelined(op)
    }

    pub(crate) fn is_pipelined(&self, op: Op) -> bool {
        match self.algorithm {
            Algorithm::Ring => matches!(op, Op::Broadcast | Op::Reduce),
            Algorithm::Tree | Algorithm::Nvls | Algorithm::NvlsTree | Algorithm::Sharp => true,
            _ => false,
        }
    }

    /// How many parallel streams each slice is divided among.
    pub(super) fn streams_per_slice(&self, layout: &Layout) -> u32 {
        if self.reduces_in_hubs && layout.islands.len() == 1 {
            1
        } else {
            self.trees * self.channels
        }
    }
}
