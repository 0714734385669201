//! A call's closed form with the share of their rate that links deliver, and with the library's
//! software.

use crate::collective::{Call, Choice, Layout, Load, choose};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::formula::collective::at_rates;
use crate::scenario::{Algorithm, Op};
use crate::units::Rate;

/// What other groups leave to a group.
#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    /// The share of the rate within an island.
    pub(crate) inner_share: f64,
    /// The rate of its NICs.
    pub(crate) outer_rate: Rate,
}

impl Capacity {
    pub(crate) fn whole(layout: &Layout) -> Self {
        Self {
            inner_share: 1.0,
            outer_rate: layout.outer_rate,
        }
    }
}

/// The time of a call in a group that gets only what is `left` of its links.
pub(crate) fn time_s(
    fabric: &Fabric<'_>,
    layout: &Layout,
    call: Call,
    left: Capacity,
) -> Result<f64> {
    let choice = choose(fabric, layout, call)?;
    let load = Load::of(layout, call, choice.algorithm, choice.reduces_in_hubs);
    let software = choice.software;
    let tuning = &fabric.scenario.tuning;
    let mut shares = software.overhead.map(|overhead| 1.0 / (1.0 + overhead));
    shares.inner *= layout.inner_efficiency(tuning) * left.inner_share;
    shares.outer *= tuning.nic_efficiency.0;
    if choice.reduces_in_hubs {
        // The load and the overhead both count what a GPU sends back to the hub.
        shares.inner *= load.inner_bytes.max(1.0);
    }
    let bare = at_rates(fabric, layout, call, left.outer_rate, shares)?;
    let hops_s = bare.latency_s
        + load.inner_hops * software.delay.inner.seconds()
        + load.outer_hops * software.delay.outer.seconds();
    let peers = f64::from(layout.members() - 1);
    Ok(software.lead.seconds() + transfer_s(call, choice, load, peers, bare.bandwidth_s, hops_s))
}

/// The time from the first message to the last. The bytes take `wire_s`, and the longest chain
/// `hops_s`.
fn transfer_s(call: Call, choice: Choice, load: Load, peers: f64, wire_s: f64, hops_s: f64) -> f64 {
    let hops = load.inner_hops + load.outer_hops;
    let slices = f64::from(choice.slices);
    let spacing = choice.software.spacing;
    let spacing_s = spacing.inner.max(spacing.outer).seconds();
    if choice.protocol.is_none() {
        return wire_s + hops_s;
    }
    if choice.is_pipelined(call.op) {
        let filling_s = wire_s / slices * f64::from(choice.depth.saturating_sub(1));
        return wire_s.max(slices * spacing_s) + filling_s + hops_s;
    }
    match choice.algorithm {
        Algorithm::Ring => {
            // A slice's latency hides behind the other slices and loops.
            let pieces = slices * f64::from(choice.loops);
            let by_links_s = wire_s + hops * choice.software.pause.seconds();
            let by_chain_s = wire_s / pieces + hops_s;
            by_links_s.max(by_chain_s).max(hops * pieces * spacing_s)
        }
        Algorithm::Pat => wire_s.max(peers * spacing_s) + hops_s,
        Algorithm::Direct => {
            let payload = match call.op {
                Op::SendRecv | Op::Broadcast | Op::Reduce => call.size,
                _ => call.size / (peers as u64 + 1),
            };
            let is_outer = load.outer_hops > 0.0;
            let rate = choice
                .software
                .peer_rate
                .get(is_outer)
                .unwrap_or(Rate::UNLIMITED);
            let passes = if call.op == Op::AllReduce { 2.0 } else { 1.0 };
            wire_s.max(passes * choice.wire_bytes(payload, is_outer) as f64 / rate.0) + hops_s
        }
        _ => wire_s.max(slices * spacing_s) + hops_s,
    }
}
