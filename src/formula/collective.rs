//! A collective's time is the bytes through the busiest link over its rate, plus the hops of the
//! longest chain times their latency.

use super::hops::Hops;
use super::{Estimate, sends};
use crate::collective::{ByReach, Call, Layout, Load, choose};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, Op};
use crate::units::{Duration, Rate, significant};

/// The significant digits of the numbers in a formula.
const DIGITS: i32 = 4;

/// The time of a call by the algorithm that the library chooses. An error names a key of the
/// workload's table.
pub(crate) fn collective(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Result<Estimate> {
    at_rates(fabric, layout, call, layout.outer_rate, ByReach::both(1.0))
}

/// The time of a call in a group that gets only `outer_rate` of its NICs, when `shares` of the
/// rates carry payload. The library chooses as if the group had the NICs to itself.
pub(super) fn at_rates(
    fabric: &Fabric<'_>,
    layout: &Layout,
    call: Call,
    outer_rate: Rate,
    shares: ByReach<f64>,
) -> Result<Estimate> {
    let choice = choose(fabric, layout, call)?;
    if layout.members() == 1 {
        return Ok(Estimate {
            formula: "a single rank sends nothing".to_owned(),
            ..Estimate::default()
        });
    }
    let ByReach {
        inner: inner_rate,
        outer: own_rate,
    } = choice.rates(layout);
    let mut outer_rate = Rate(outer_rate.0.min(own_rate.0));
    if choice.algorithm == Algorithm::Direct {
        let nic_share = if outer_rate.0 < layout.outer_rate.0 {
            outer_rate.0 / layout.outer_rate.0
        } else {
            1.0
        };
        if let Some(pairs) = sends::pairs(call.op, layout.members()) {
            let outer = shares.outer * nic_share;
            return sends::estimate(
                fabric,
                layout,
                call,
                choice.copies,
                &pairs,
                ByReach { outer, ..shares },
            );
        }
        outer_rate = Rate(layout.direct_outer_rate(&fabric.topology).0 * nic_share);
    }
    let load = Load::of(layout, call, choice.algorithm, choice.reduces_in_hubs);
    let size = call.size as f64;
    let bandwidth_s = load.transfer_s(
        size / (inner_rate.0 * shares.inner),
        size / (outer_rate.0 * shares.outer),
    );

    let mut paths = Hops::new(fabric, layout);
    let inner_s = paths.inner_s()?;
    let outer_s = paths.outer_s(call, choice.algorithm, &load)?;
    let latency_s = load.inner_hops * inner_s + load.outer_hops * outer_s;

    let hops = load.inner_hops + load.outer_hops;
    let hop = Duration::readable(latency_s / hops);
    let ranks = layout.members();
    let rate = Rate(inner_rate.0.min(outer_rate.0));
    let formula = match (choice.algorithm, call.op) {
        (Algorithm::Ring, Op::AllReduce) => {
            format!("2(N-1)/N S/B + 2(N-1) L, with N = {ranks}, B = {rate}, L = {hop}")
        }
        (Algorithm::Ring, Op::AllGather | Op::ReduceScatter) => {
            format!("(N-1)/N S/B + (N-1) L, with N = {ranks}, B = {rate}, L = {hop}")
        }
        (algorithm, _) => {
            let bytes = bandwidth_formula(&load, inner_rate, outer_rate);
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
