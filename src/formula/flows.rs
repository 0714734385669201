//! Plain flows: each takes its size at its own rate, and no GPU or NIC moves more than its rate.

use super::hops::sampling_stride;
use super::{Estimate, latency};
use crate::collective::list_flows;
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::scenario::{Flow, Flows};
use crate::topology::{DeviceId, Ends, Topology};
use crate::units::{Duration, Rate};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Sending,
    Receiving,
}

/// The device that flows take turns on at one of their ends.
struct Bottleneck {
    device: DeviceId,
    rate: Rate,
}

impl Bottleneck {
    /// A flow's bottleneck is the NIC if the flow crosses the fabric, and otherwise the GPU.
    fn at(topology: &Topology, ends: Ends, side: Side) -> Self {
        let gpu = match side {
            Side::Sending => ends.from,
            Side::Receiving => ends.to,
        };
        let Some((exit, entry)) = ends.nics else {
            return Self {
                device: gpu,
                rate: topology.inner_rate(ends.from, ends.to),
            };
        };
        let nic = match side {
            Side::Sending => exit,
            Side::Receiving => entry,
        };
        let rate = topology
            .nic_rate(nic)
            .0
            .min(topology.inner_rate(gpu, nic).0);
        Self {
            device: nic,
            rate: Rate(rate),
        }
    }
}

/// `gpus` are the cluster's, in the job's order.
pub(super) fn flows(
    fabric: &Fabric<'_>,
    flows: &Flows,
    gpus: &[u32],
    key: Key,
) -> Result<Estimate> {
    let topology = &fabric.topology;
    let mut router = Router::new(fabric);
    let listed = list_flows(flows, topology, gpus, key)?;
    let followers = Flow::followers(&listed);
    let mut awaited: Vec<usize> = listed.iter().map(|flow| flow.after.len()).collect();
    let mut starts: Vec<Duration> = listed.iter().map(|flow| flow.start).collect();
    let free = (0..listed.len()).filter(|&index| awaited[index] == 0);
    let mut ready: BinaryHeap<_> = free.map(|index| Reverse((starts[index], index))).collect();
    let mut busy_until_s: FxHashMap<(DeviceId, Side), f64> = FxHashMap::default();
    let mut slowest = Estimate::default();
    let stride = sampling_stride(fabric, listed.len(), 1);
    let mut turn = 0usize;
    while let Some(Reverse((start, index))) = ready.pop() {
        let flow = &listed[index];
        let ends = topology.flow_ends(
            [gpus[flow.from as usize], gpus[flow.to as usize]],
            index as u32,
        )?;
        let bytes = flow.size.unwrap_or(flows.size).0 as f64;
        let mut sent_s = 0.0f64;
        for side in [Side::Sending, Side::Receiving] {
            let Bottleneck { device, rate } = Bottleneck::at(topology, ends, side);
            let until_s = busy_until_s.entry((device, side)).or_default();
            *until_s = until_s.max(start.seconds()) + bytes / rate.0;
            sent_s = sent_s.max(*until_s);
        }
        // Of very many flows, only a sample is routed. The others are given the latency so far.
        let latency_s = if turn.is_multiple_of(stride) {
            latency(fabric, &mut router, ends)?
        } else {
            slowest.latency_s
        };
        turn += 1;
        for follower in followers[index].iter().map(|&follower| follower as usize) {
            starts[follower] = starts[follower].max(Duration::from_seconds(sent_s + latency_s));
            awaited[follower] -= 1;
            if awaited[follower] == 0 {
                ready.push(Reverse((starts[follower], follower)));
            }
        }
        if sent_s + latency_s > slowest.time_s() {
            slowest.bandwidth_s = sent_s;
            slowest.latency_s = latency_s;
        }
    }
    Ok(Estimate {
        formula: "the busiest sender's or receiver's bytes / its rate + latency".to_owned(),
        ..slowest
    })
}
