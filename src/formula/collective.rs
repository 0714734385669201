//! Collectives: the bytes through the busiest link over its rate, plus the hops of the longest chain times their latency.

use super::{Estimate, latency};
use crate::collective::{Call, Lane, Layout, Load, choose};
use crate::error::Result;
use crate::fabric::{Fabric, Router};
use crate::scenario::{Algorithm, Op};
use crate::units::{Duration, Rate, significant};

/// Of the algorithm that the library chooses. An error names a key of the workload's table.
pub(crate) fn collective(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Result<Estimate> {
    at_outer_rate(fabric, layout, call, layout.outer_rate)
}

/// For a group that has only `outer_rate` of its NICs. The library chooses as if it had them to itself.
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
    let (load, size) = (
        Load::of(layout, call, choice.algorithm, choice.reduces_in_hubs),
        call.size as f64,
    );
    let (inner_s, outer_s) = hop_latencies(fabric, layout, choice.algorithm)?;
    let bandwidth_s = load.transfer_s(size / layout.inner_rate.0, size / outer_rate.0);
    let (latency_s, hops) = (
        load.inner_hops * inner_s + load.outer_hops * outer_s,
        load.inner_hops + load.outer_hops,
    );

    let term = |bytes: f64, rate: Rate| {
        (bytes > 0.0).then(|| format!("{} S / {rate}", significant(bytes, 4)))
    };
    let terms: Vec<String> = [
        term(load.inner_bytes, layout.inner_rate),
        term(load.outer_bytes, outer_rate),
    ]
    .into_iter()
    .flatten()
    .collect();
    let (ranks, hop, rate) = (
        layout.members(),
        Duration::readable(latency_s / hops),
        Rate(layout.inner_rate.0.min(outer_rate.0)),
    );
    let formula = match (choice.algorithm, call.op) {
        (Algorithm::Ring, Op::AllReduce) => {
            format!("2(N-1)/N S/B + 2(N-1) L, with N = {ranks}, B = {rate}, L = {hop}")
        }
        (Algorithm::Ring, Op::AllGather | Op::ReduceScatter) => {
            format!("(N-1)/N S/B + (N-1) L, with N = {ranks}, B = {rate}, L = {hop}")
        }
        (algorithm, _) => {
            let bytes = if load.is_serial || terms.len() == 1 {
                terms.join(" + ")
            } else {
                format!("max({})", terms.join(", "))
            };
            format!("{algorithm}: {bytes} + {} x {hop}", significant(hops, 4))
        }
    };
    Ok(Estimate {
        bandwidth_s,
        latency_s,
        formula,
        ..Estimate::default()
    })
}

/// Of a hop within an island and between two: the mean round a ring, and for other algorithms the longest.
fn hop_latencies(fabric: &Fabric<'_>, layout: &Layout, algorithm: Algorithm) -> Result<(f64, f64)> {
    let (islands, mut router) = (&layout.islands, Router::new(fabric));
    let mut between = |from: u32, to: u32, lane: Lane| -> Result<f64> {
        let way = layout.way(&fabric.topology, from, to, lane);
        way.relay
            .into_iter()
            .chain([way.main])
            .map(|ends| latency(fabric, &mut router, ends))
            .sum()
    };
    let neighbours = islands
        .iter()
        .find_map(|island| island.members.first_chunk::<2>());
    let inner_s = neighbours.map_or(Ok(0.0), |&[from, to]| between(from, to, Lane::Direct))?;
    let (lane, mut outer_s) = (Lane::Channel(0), 0.0f64);
    for (index, island) in islands.iter().enumerate().filter(|_| islands.len() > 1) {
        if matches!(algorithm, Algorithm::Ring | Algorithm::Hierarchical) {
            outer_s += between(
                island.entry(0),
                islands[(index + 1) % islands.len()].entry(0),
                lane,
            )? / islands.len() as f64;
        } else if index > 0 {
            outer_s = outer_s.max(between(island.entry(0), islands[0].entry(0), lane)?);
        }
    }
    Ok((inner_s, outer_s))
}
