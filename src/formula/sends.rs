//! Calls that are one direct message for each rank: send-recv, and a direct broadcast or reduce.
//!
//! Such a message takes one path whatever the channels are, so each is followed over its own links.

use super::Estimate;
use super::hops::{Hops, sampling_stride};
use crate::collective::{ByReach, Call, Lane, Layout};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::Op;
use crate::topology::{DeviceId, Ends, LinkId, Topology};
use crate::units::{Duration, Rate};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Something that messages take turns on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource {
    InnerLink(LinkId),
    SendingNic(DeviceId),
    ReceivingNic(DeviceId),
}

/// The sender and receiver of each message, or `None` if the op has more than one for each rank.
pub(super) fn pairs(op: Op, members: u32) -> Option<Vec<[u32; 2]>> {
    Some(match op {
        Op::SendRecv => (0..members)
            .map(|from| [from, (from + 1) % members])
            .collect(),
        Op::Broadcast => (1..members).map(|to| [0, to]).collect(),
        Op::Reduce => (1..members).map(|from| [from, 0]).collect(),
        Op::AllReduce | Op::AllGather | Op::ReduceScatter | Op::AllToAll => return None,
    })
}

/// The group's payload gets `shares` of the links' rates. Each message is divided among so many
/// copies, which take different NICs where a GPU has several.
pub(super) fn estimate(
    fabric: &Fabric<'_>,
    layout: &Layout,
    call: Call,
    copies: u32,
    pairs: &[[u32; 2]],
    shares: ByReach<f64>,
) -> Result<Estimate> {
    let topology = &fabric.topology;
    let copies = if layout.has_several_nics_per_member() {
        copies
    } else {
        1
    };
    let resources = |pair: [u32; 2]| {
        (0..copies)
            .flat_map(move |copy| resources(topology, layout, pair, Lane::DIRECT.with_copy(copy)))
    };
    let mut users: FxHashMap<Resource, u32> = FxHashMap::default();
    for &pair in pairs {
        for resource in resources(pair) {
            *users.entry(resource).or_default() += 1;
        }
    }
    let rate = |resource: Resource| match resource {
        Resource::InnerLink(link) => topology.graph[link].rate.0 * shares.inner,
        Resource::SendingNic(nic) | Resource::ReceivingNic(nic) => {
            topology.nic_rate(nic).0 * shares.outer
        }
    };
    let message_rate = |pair: [u32; 2]| {
        let rates = resources(pair).map(|resource| rate(resource) / f64::from(users[&resource]));
        f64::from(copies) * rates.fold(f64::INFINITY, f64::min)
    };
    let rates: Vec<f64> = pairs.iter().map(|&pair| message_rate(pair)).collect();

    // The slowest message is looked at, whichever others the sample leaves out.
    let slowest = (0..pairs.len()).min_by(|&a, &b| rates[a].total_cmp(&rates[b]));
    let stride = sampling_stride(fabric, pairs.len(), 1);
    let mut hops = Hops::new(fabric, layout);
    let mut last = Estimate::default();
    let mut last_rate = Rate::UNLIMITED;
    for index in (0..pairs.len()).rev().step_by(stride).chain(slowest) {
        let [from, to] = pairs[index];
        let bandwidth_s = call.size as f64 / rates[index];
        let latency_s = hops.between_members_s(from, to, Lane::DIRECT)?;
        if bandwidth_s + latency_s >= last.time_s() {
            last.bandwidth_s = bandwidth_s;
            last.latency_s = latency_s;
            last_rate = Rate(rates[index]);
        }
    }
    let latency = Duration::readable(last.latency_s);
    last.formula = format!("direct: S / {last_rate} + {latency}, for the slowest pair of ranks");
    Ok(last)
}

fn resources(
    topology: &Topology,
    layout: &Layout,
    [from, to]: [u32; 2],
    lane: Lane,
) -> SmallVec<[Resource; 12]> {
    let inside = |from: DeviceId, to: DeviceId| {
        let links = topology.inner_path(from, to).into_iter().flatten();
        links.map(Resource::InnerLink)
    };
    let way = layout.way(topology, from, to, lane);
    let mut resources = SmallVec::new();
    for Ends { from, to, nics } in way.relay.into_iter().chain([way.main]) {
        if let Some((exit, entry)) = nics {
            resources.extend(inside(from, exit));
            resources.push(Resource::SendingNic(exit));
            resources.push(Resource::ReceivingNic(entry));
            resources.extend(inside(entry, to));
        } else {
            resources.extend(inside(from, to));
        }
    }
    resources
}
