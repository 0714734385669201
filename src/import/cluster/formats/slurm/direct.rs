//! Slurm's rings and 3D tori, whose hosts are cabled to each other.

use crate::error::Result;
use crate::import::cluster::grid::{Dimension, Grid, Grids};
use crate::import::cluster::{MAX_DEVICES, Network, Part};
use crate::import::source::Source;
use std::collections::HashMap;

/// A ring is a torus with one long side.
pub(super) struct Torus {
    pub(super) line: usize,
    pub(super) sides: [usize; 3],
    pub(super) regions: Vec<Region>,
}

/// A box of hosts within a torus. The hosts are in order with x varying fastest.
pub(super) struct Region {
    pub(super) anchor: [usize; 3],
    pub(super) sides: [usize; 3],
    pub(super) hosts: Vec<String>,
}

impl Torus {
    pub(super) fn ring(line: usize, hosts: Vec<String>) -> Self {
        Self::full(line, [hosts.len(), 1, 1], hosts)
    }

    pub(super) fn full(line: usize, sides: [usize; 3], hosts: Vec<String>) -> Self {
        let regions = vec![Region {
            anchor: [0; 3],
            sides,
            hosts,
        }];
        Self {
            line,
            sides,
            regions,
        }
    }

    /// `room` is how many more positions the file may hold, and is counted down.
    fn grid(&self, room: &mut usize) -> Result<Grid, String> {
        let positions = volume(self.sides);
        if positions == 0 {
            return Err(
                "the ring or torus is empty; list its nodes, and give each side at least 1"
                    .to_owned(),
            );
        }
        *room = room.checked_sub(positions).ok_or_else(|| {
            format!("past the limit of {MAX_DEVICES} positions in all tori; check the dimensions")
        })?;
        let mut cells = vec![None; positions];
        for Region {
            anchor,
            sides,
            hosts,
        } in &self.regions
        {
            let [x, y, z] = *sides;
            if hosts.len() != volume(*sides) {
                return Err(format!(
                    "{} nodes are listed for {x}x{y}x{z} positions; make the two agree, or import \
                     a topology.yaml with `regions`",
                    hosts.len()
                ));
            }
            if (0..3).any(|axis| anchor[axis].saturating_add(sides[axis]) > self.sides[axis]) {
                return Err(
                    "a region reaches outside its torus; check its anchor and dims".to_owned(),
                );
            }
            for (index, host) in hosts.iter().enumerate() {
                let offset = [index % x, index / x % y, index / (x * y)];
                let at = |axis: usize| anchor[axis] + offset[axis];
                let cell = at(0) + self.sides[0] * (at(1) + self.sides[1] * at(2));
                if let Some(other) = cells[cell].replace(host.clone()) {
                    return Err(format!(
                        "`{host}` and `{other}` are at one position; separate their regions"
                    ));
                }
            }
        }
        Ok(Grid {
            dimensions: self.sides.map(Dimension::ring).to_vec(),
            cells,
        })
    }
}

fn volume(sides: [usize; 3]) -> usize {
    sides.into_iter().fold(1, usize::saturating_mul)
}

pub(super) fn network(source: &Source, tori: &[Torus]) -> Result<Part> {
    let mut room = MAX_DEVICES;
    let mut lines = HashMap::new();
    let mut grids = Vec::new();
    for torus in tori {
        for host in torus.regions.iter().flat_map(|region| &region.hosts) {
            if let Some(first) = lines.insert(host, torus.line) {
                let message =
                    format!("`{host}` is already listed on line {first}; list each node once");
                return Err(source.fault(torus.line, message));
            }
        }
        grids.push(
            torus
                .grid(&mut room)
                .map_err(|fault| source.fault(torus.line, fault))?,
        );
    }
    Ok(Part::Network(Network::Grids(Grids {
        file: source.name.clone(),
        grids,
        server: None,
        is_from_simulator: false,
    })))
}
