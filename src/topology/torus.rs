//! NICs cabled to each other in a ring or a torus, one for each NIC index.

use super::Wiring;
use crate::error::{Error, Result};
use crate::units::Rate;

pub(super) fn ring(wiring: &mut Wiring<'_>) {
    wire(wiring, &[wiring.topology.nodes]);
}

pub(super) fn torus(wiring: &mut Wiring<'_>) -> Result<()> {
    let (nodes, given) = (wiring.topology.nodes, &wiring.scenario.fabric.dimensions);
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
    super::wiring::refuse_too_many_cables(
        "fabric.dimensions",
        held * (wiring.rails().len() * dimensions.len()) as u64,
    )?;
    if given.is_empty() {
        wiring.topology.warnings.push(format!(
            "fabric.dimensions is not set, so the torus is {dimensions:?}"
        ));
    }
    wire(wiring, &dimensions);
    Ok(())
}

fn near_cube(nodes: u32) -> Vec<u32> {
    let divisor_up_to = |count: u32, most: f64| {
        (1..=(most + 1e-9) as u32)
            .rfind(|d| count.is_multiple_of(*d))
            .unwrap_or(1)
    };
    let first = divisor_up_to(nodes, f64::from(nodes).cbrt());
    let second = divisor_up_to(nodes / first, f64::from(nodes / first).sqrt());
    vec![first, second, nodes / first / second]
}

/// The first dimension varies fastest.
fn wire(wiring: &mut Wiring<'_>, dimensions: &[u32]) {
    let (nodes, rails) = (wiring.topology.nodes, wiring.rails());
    let mut stride = 1;
    for &size in dimensions {
        for node in 0..nodes {
            let is_last = node / stride % size == size - 1;
            // Two nodes share one cable.
            if is_last && size <= 2 {
                continue;
            }
            let next = if is_last {
                node - (size - 1) * stride
            } else {
                node + stride
            };
            for &rail in &rails {
                wiring.connect(
                    wiring.topology.nic(node, rail),
                    wiring.topology.nic(next, rail),
                    wiring.nic_rate(),
                );
            }
        }
        stride *= size;
    }
    // The narrowest cut goes across one dimension, and meets each of its rings twice.
    let cuts = dimensions
        .iter()
        .filter(|&&size| size > 1)
        .map(|&size| nodes / size * (size - 1).min(2));
    let cables = f64::from(cuts.min().unwrap_or(0)) * rails.len() as f64;
    wiring.topology.known_bisection = Some(Rate(cables * wiring.nic_rate().0));
    wiring.topology.nics_forward = true;
    wiring.topology.diameter = dimensions.iter().map(|size| size / 2).sum();
}
