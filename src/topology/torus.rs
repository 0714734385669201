//! NICs cabled to each other in a ring or a torus, one for each NIC index.

use super::Wiring;
use super::wiring::refuse_too_many_cables;
use crate::error::{Error, Result};
use crate::units::Rate;

/// Keeps a whole root that comes out slightly low from being rounded down.
const ROOT_TOLERANCE: f64 = 1e-9;

pub(super) fn ring(wiring: &mut Wiring<'_>) {
    wire(wiring, &[wiring.topology.nodes]);
}

pub(super) fn torus(wiring: &mut Wiring<'_>) -> Result<()> {
    let nodes = wiring.topology.nodes;
    let given = &wiring.scenario.fabric.dimensions;
    let dimensions = if given.is_empty() {
        near_cube(nodes)
    } else {
        given.clone()
    };
    let held = dimensions
        .iter()
        .fold(1u64, |product, &size| product.saturating_mul(size.into()));
    if held != u64::from(nodes) {
        let message = format!(
            "{dimensions:?} holds {held} nodes, but fabric.nodes is {nodes}; make them agree"
        );
        return Err(Error::setting("fabric.dimensions", message));
    }
    let cables_per_node = wiring.rails().len() * dimensions.len();
    refuse_too_many_cables("fabric.dimensions", held * cables_per_node as u64)?;
    if given.is_empty() {
        wiring.topology.warnings.push(format!(
            "fabric.dimensions is not set, so the torus is {dimensions:?}"
        ));
    }
    wire(wiring, &dimensions);
    Ok(())
}

/// Three sides that hold exactly `nodes`, as nearly equal as its divisors allow.
fn near_cube(nodes: u32) -> Vec<u32> {
    let first = largest_divisor(nodes, f64::from(nodes).cbrt());
    let rest = nodes / first;
    let second = largest_divisor(rest, f64::from(rest).sqrt());
    vec![first, second, rest / second]
}

fn largest_divisor(count: u32, at_most: f64) -> u32 {
    (1..=(at_most + ROOT_TOLERANCE) as u32)
        .rfind(|&divisor| count.is_multiple_of(divisor))
        .unwrap_or(1)
}

/// Cables each node to the next along every dimension. In node numbers, the first dimension
/// varies fastest.
fn wire(wiring: &mut Wiring<'_>, dimensions: &[u32]) {
    let nodes = wiring.topology.nodes;
    let rails = wiring.rails();
    let rate = wiring.nic_rate();
    let mut stride = 1;
    for &size in dimensions {
        for node in 0..nodes {
            let is_last = node / stride % size == size - 1;
            // A ring of two nodes has one cable, and a ring of one has none.
            if is_last && size <= 2 {
                continue;
            }
            let next = if is_last {
                node - (size - 1) * stride
            } else {
                node + stride
            };
            for &rail in &rails {
                let from = wiring.topology.nic(node, rail);
                let to = wiring.topology.nic(next, rail);
                wiring.connect(from, to, rate);
            }
        }
        stride *= size;
    }
    let cut_cables = f64::from(narrowest_cut(nodes, dimensions)) * rails.len() as f64;
    wiring.topology.known_bisection = Some(Rate(cut_cables * rate.0));
    wiring.topology.nics_forward = true;
    wiring.topology.diameter = dimensions.iter().map(|size| size / 2).sum();
}

/// How many cables of one rail the narrowest cut meets. It goes across one dimension, and meets
/// each of that dimension's rings twice, or once if the ring has two nodes.
fn narrowest_cut(nodes: u32, dimensions: &[u32]) -> u32 {
    dimensions
        .iter()
        .filter(|&&size| size > 1)
        .map(|&size| nodes / size * (size - 1).min(2))
        .min()
        .unwrap_or(0)
}
