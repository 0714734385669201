//! Who sends what to whom. An algorithm turns a call on a layout of ranks into a schedule of
//! streams.
//!
//! A member is a rank's position in the collective. An island is the members that reach each other
//! without the fabric, usually those of one node. "Inner" means within an island, and "outer"
//! between islands. A hub is a scale-up switch that sums for its island (NVLS). A channel is one
//! ring, or one pair of trees, and NCCL runs several copies of each.

mod bundling;
mod choice;
mod cycles;
mod direct;
mod halving_doubling;
mod hierarchical;
mod in_network;
mod lane;
mod layout;
mod library;
mod load;
mod nccl;
mod pat;
mod pattern;
mod placement;
mod program;
mod ring;
mod schedule;
mod span;
#[cfg(test)]
mod symbolic;
mod tree;
mod way;

pub(crate) use choice::{ByReach, Choice};
pub(crate) use lane::Lane;
pub(crate) use layout::Layout;
pub(crate) use library::choose;
pub(crate) use load::Load;
pub(crate) use nccl::tuner_algorithms;
pub(crate) use pattern::list_flows;
pub(crate) use placement::place;
pub(crate) use ring::order as ring_order;
pub(crate) use schedule::{Actor, Merge, Schedule, Stream, StreamShape};
pub(crate) use tree::parent as tree_parent;
pub(crate) use way::{RELAY_BYTES, Way};

use crate::error::Result;
use crate::fabric::{Fabric, Router};
use crate::scenario::{Algorithm, Collective, Op};
use crate::topology::Topology;

/// One collective, as a program asks for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    /// Broadcast and reduce have the first member as their root.
    pub(crate) op: Op,
    /// The size in bytes, as nccl-tests means it.
    pub(crate) size: u64,
    pub(crate) algorithm: Algorithm,
    pub(crate) barrier: bool,
}

impl Call {
    pub(crate) fn of(workload: &Collective) -> Self {
        Self {
            op: workload.op,
            size: workload.size.0,
            algorithm: match workload.program {
                Some(_) => Algorithm::Schedule,
                None => workload.algorithm,
            },
            barrier: workload.barrier,
        }
    }
}

/// The streams that carry out a call in the chosen way.
pub(crate) fn schedule(
    fabric: &Fabric<'_>,
    router: &mut Router<'_>,
    layout: &Layout,
    call: Call,
    choice: Choice,
) -> Result<Schedule> {
    let mut schedule = bundled_schedule(&fabric.topology, layout, call, choice)?;
    if choice.copies > 1 && !bundling::is_exact(fabric, router, layout, &schedule) {
        schedule.unbundle(choice.copies, call.size);
    }
    Ok(schedule)
}

/// The schedule in which one stream stands for all the copies of a channel.
fn bundled_schedule(
    topology: &Topology,
    layout: &Layout,
    call: Call,
    choice: Choice,
) -> Result<Schedule> {
    let mut schedule = Schedule::new(layout.members());
    if layout.members() == 1 {
        return Ok(schedule);
    }
    match choice.algorithm {
        Algorithm::Auto | Algorithm::Ring => ring::build(&mut schedule, layout, call, choice),
        Algorithm::Tree => tree::build(&mut schedule, layout, call, choice),
        Algorithm::HalvingDoubling => halving_doubling::build(&mut schedule, layout, call),
        Algorithm::Hierarchical => hierarchical::build(&mut schedule, layout, call, choice),
        Algorithm::Direct => direct::build(&mut schedule, call),
        Algorithm::Schedule => program::build(&mut schedule, layout.program(), call),
        Algorithm::Pat => pat::build(&mut schedule, call, choice),
        Algorithm::Nvls | Algorithm::NvlsTree | Algorithm::Sharp => {
            in_network::build(&mut schedule, topology, layout, call, choice)?
        }
    }
    Ok(schedule)
}
