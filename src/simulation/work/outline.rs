//! Roughly what an algorithm's schedule holds, for calls that are too wide to build one.

use crate::collective::{Call, Choice, Layout};
use crate::scenario::Algorithm;
use crate::scenario::Op::{AllReduce, Broadcast, Reduce, SendRecv};

pub(super) struct Outline {
    pub(super) streams_per_member: f64,
    pub(super) messages_per_stream: f64,
}

impl Outline {
    pub(super) fn of(layout: &Layout, call: Call, choice: Choice) -> Self {
        let members = f64::from(layout.members());
        let passes = if call.op == AllReduce { 2.0 } else { 1.0 };
        let channels = f64::from(choice.channels);
        let slices = choice.slices;
        let single = |streams_per_member| Self {
            streams_per_member,
            messages_per_stream: 1.0,
        };
        let ring = |streams_per_member, ring_members: f64| Self {
            streams_per_member,
            messages_per_stream: passes
                * ring_members
                * f64::from(choice.loops)
                * f64::from(slices),
        };
        let pipeline = |streams_per_member| Self {
            streams_per_member,
            messages_per_stream: f64::from(slices),
        };
        match (choice.algorithm, call.op) {
            (Algorithm::Direct, Broadcast | Reduce | SendRecv) => single(1.0),
            (Algorithm::Direct | Algorithm::Schedule, _) => single(passes * members),
            (Algorithm::HalvingDoubling, _) => single(passes * members.log2()),
            (Algorithm::Pat, _) => Self {
                messages_per_stream: members / members.log2().max(1.0),
                ..single(channels * members.log2())
            },
            (Algorithm::Hierarchical, _) => ring(1.0, layout.islands.len() as f64),
            (Algorithm::Auto | Algorithm::Ring, Broadcast | Reduce) => pipeline(channels),
            (Algorithm::Auto | Algorithm::Ring, _) => ring(channels, members),
            // Each edge of two trees has a stream up and a stream down.
            (Algorithm::Tree, _) => pipeline(4.0 * channels),
            (Algorithm::Nvls | Algorithm::NvlsTree | Algorithm::Sharp, _) => {
                pipeline(2.0 * channels)
            }
        }
    }
}
