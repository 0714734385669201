//! How the library carries out a call: the algorithm, how it is sliced, and what its software
//! costs.

use super::{Call, Layout, Load};
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, Op, Protocol};
use crate::units::Duration;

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
    /// The least time from one message of a stream between islands to its next.
    pub(crate) spacing: Duration,
    /// Flags and other overhead, charged as extra bytes per byte.
    pub(crate) overhead: ByReach<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Choice {
    /// This is never `auto`.
    pub(crate) algorithm: Algorithm,
    /// The textbook model has no protocol.
    pub(crate) protocol: Option<Protocol>,
    pub(crate) channels: u32,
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
        // The GPU that fetches a share of the sum from a hub has to send it back.
        let mut software = Software::default();
        if reduces_in_hubs {
            software.overhead.inner = (load.inner_bytes - 1.0).max(0.0);
        }
        Self {
            algorithm,
            protocol: None,
            channels: layout.channels,
            slices: 1,
            loops: 1,
            slots: None,
            depth,
            reduces_in_hubs,
            software,
        }
    }

    /// A message's size with the library's flags and other overhead.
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
        let has_two_trees = layout.islands.len() > 1
            && matches!(self.algorithm, Algorithm::Tree | Algorithm::NvlsTree);
        if self.reduces_in_hubs && layout.islands.len() == 1 {
            1
        } else if has_two_trees {
            2 * self.channels
        } else {
            self.channels
        }
    }
}
