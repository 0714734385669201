//! A collective's time is the bytes through the busiest link over its rate, plus the hops of the
//! longest chain times their latency.

use super::{Estimate, latency};
use crate::collective::{Call, Lane, Layout, Load, choose};
use crate::error::Result;
use crate::fabric::{Fabric, Router};
use crate::scenario::{Algorithm, Op};
use crate::units::{Duration, Rate, significant};

/// The significant digits of the numbers in a formula.
const DIGITS: i32 = 4;

/// The time of a call by the algorithm that the library chooses. An error names a key of the
/// workload's table.
pub(crate) fn collective(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Result<Estimate> {
    at_outer_rate(fabric, layout, call, layout.outer_rate)
}

/// The time of a call in a group that gets only `outer_rate` of its NICs. The library chooses as if
/// it had them to itself.
pub(super) fn at_outer_rate(
    fabric: &Fabric<'_>,
    layout: &Layout,
    call: Call,
    outer_rate: Rate,
) -> Result<Estimate> {
    let choice = choose(fabric, layout, call)?;
    if layout.members() == 1 {
        return Ok(Estimate {
            formula: "one rank sends nothing".to_owned(),
            ..Estimate::default()
        });
    }
    let load = Load::of(layout, call, choice.algorithm, choice.reduces_in_hubs);
    let size = call.size as f64;
    let bandwidth_s = load.transfer_s(size / layout.inner_rate.0, size / outer_rate.0);

    let mut router = Router::new(fabric);
    let inner_s = inner_hop_s(fabric, &mut router, layout)?;
    let outer_s = outer_hop_s(fabric, &mut router, layout, choice.algorithm)?;
    let latency_s = load.inner_hops * inner_s + load.outer_hops * outer_s;

    let hops = load.inner_hops + load.outer_hops;
    let hop = Duration::readable(latency_s / hops);
    let ranks = layout.members();
    let rate = Rate(layout.inner_rate.0.min(outer_rate.0));
    let formula = match (choice.algorithm, call.op) {
        (Algorithm::Ring, Op::AllReduce) => {
            format!("2(N-1)/N S/B + 2(N-1) L, with N = {ranks}, B = {rate}, L = {hop}")
        }
        (Algorithm::Ring, Op::AllGather | Op::ReduceScatter) => {
            format!("(N-1)/N S/B + (N-1) L, with N = {ranks}, B = {rate}, L = {hop}")
        }
        (algorithm, _) => {
            let bytes = bandwidth_formula(&load, layout.inner_rate, outer_rate);
            format!(
                "{algorithm}: {bytes} + {} x {hop}",
                significant(hops, DIGITS)
            )
        }
    };
    Ok(Estimate {
        bandwidth_s,
        latency_s,
        formula,
        ..Estimate::default()
    })
}

/// The bandwidth term in symbols, where `S` is the call's size.
fn bandwidth_formula(load: &Load, inner_rate: Rate, outer_rate: Rate) -> String {
    let mut terms = Vec::new();
    for (bytes, rate) in [
        (load.inner_bytes, inner_rate),
        (load.outer_bytes, outer_rate),
    ] {
        if bytes > 0.0 {
            terms.push(format!("{} S / {rate}", significant(bytes, DIGITS)));
        }
    }
    if load.is_serial || terms.len() == 1 {
        terms.join(" + ")
    } else {
        format!("max({})", terms.join(", "))
    }
}

/// The latency of a hop within an island, or zero if no island has two members.
fn inner_hop_s(fabric: &Fabric<'_>, router: &mut Router<'_>, layout: &Layout) -> Result<f64> {
    for island in &layout.islands {
        if let [from, to, ..] = island.members[..] {
            return hop_s(fabric, router, layout, from, to, Lane::Direct);
        }
    }
    Ok(0.0)
}

/// The latency of a hop between islands: the mean round a ring, and for other algorithms the
/// longest to the first island.
fn outer_hop_s(
    fabric: &Fabric<'_>,
    router: &mut Router<'_>,
    layout: &Layout,
    algorithm: Algorithm,
) -> Result<f64> {
    let islands = &layout.islands;
    if islands.len() == 1 {
        return Ok(0.0);
    }
    let mut between = |from: usize, to: usize| {
        let from = islands[from].entry(0);
        let to = islands[to].entry(0);
        hop_s(fabric, router, layout, from, to, Lane::Channel(0))
    };
    let mut latency_s = 0.0f64;
    if matches!(algorithm, Algorithm::Ring | Algorithm::Hierarchical) {
        for island in 0..islands.len() {
            let next = (island + 1) % islands.len();
            latency_s += between(island, next)? / islands.len() as f64;
        }
    } else {
        for island in 1..islands.len() {
            latency_s = latency_s.max(between(island, 0)?);
        }
    }
    Ok(latency_s)
}

/// The latency from one member to another, through a relaying GPU if there is one.
fn hop_s(
    fabric: &Fabric<'_>,
    router: &mut Router<'_>,
    layout: &Layout,
    from: u32,
    to: u32,
    lane: Lane,
) -> Result<f64> {
    let way = layout.way(&fabric.topology, from, to, lane);
    let relay_s = match way.relay {
        Some(relay) => latency(fabric, router, relay)?,
        None => 0.0,
    };
    Ok(relay_s + latency(fabric, router, way.main)?)
}
