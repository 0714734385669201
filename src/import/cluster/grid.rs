//! Networks that a file gives by their shape: rings, tori, and ASTRA-sim's stacked dimensions.

use super::fabric::{BuiltIn, Cable, End, Fabric, Host, Server};
use super::{MAX_DEVICES, Notes};
use crate::error::{Error, Result};
use crate::units::{Duration, Rate};

/// How the hosts along one dimension are connected.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Ring,
    Switch,
    FullMesh,
}

#[derive(Clone, Copy)]
pub(super) struct Dimension {
    pub(super) shape: Shape,
    pub(super) size: usize,
    /// The rate and latency of each cable, if the file gives them.
    pub(super) rate: Option<Rate>,
    pub(super) latency: Option<Duration>,
}

pub(super) struct Grid {
    pub(super) dimensions: Vec<Dimension>,
    /// The host at each position, if there is one. The first dimension varies fastest.
    pub(super) cells: Vec<Option<String>>,
}

/// Grids with no cable between them. Each NIC index has its own copy of every grid.
pub(super) struct Grids {
    pub(super) file: String,
    pub(super) grids: Vec<Grid>,
    pub(super) server: Option<Server>,
    pub(super) is_from_simulator: bool,
}

impl Dimension {
    pub(super) fn ring(size: usize) -> Self {
        Self {
            shape: Shape::Ring,
            size,
            rate: None,
            latency: None,
        }
    }

    /// The cables that one host has in this dimension.
    pub(super) fn ports(&self) -> usize {
        match self.shape {
            Shape::Ring => (self.size - 1).min(2),
            Shape::Switch => 1,
            Shape::FullMesh => self.size - 1,
        }
    }

    fn cable(&self, a: End, b: End) -> Cable {
        Cable {
            rate: self.rate,
            latency: self.latency,
            ..Cable::new(a, b)
        }
    }
}

impl Grid {
    /// A full grid, whose hosts have the names that a scenario gives them by default.
    pub(super) fn numbered(dimensions: Vec<Dimension>) -> Self {
        let hosts = dimensions.iter().map(|dimension| dimension.size).product();
        let cells = (0..hosts)
            .map(|index| Some(format!("node{index}")))
            .collect();
        Self { dimensions, cells }
    }

    /// The `fabric.kind` that builds exactly this grid, if there is one.
    fn built_in(&self) -> Option<BuiltIn> {
        let first = self.dimensions[0];
        let is_like_first = |other: &Dimension| {
            other.shape == Shape::Ring && other.rate == first.rate && other.latency == first.latency
        };
        if self.cells.contains(&None) {
            None
        } else if self.dimensions.iter().all(is_like_first) {
            let sizes = self.dimensions.iter().map(|dimension| dimension.size);
            Some(BuiltIn::Torus(sizes.filter(|&size| size > 1).collect()))
        } else {
            (self.dimensions.len() == 1 && first.shape == Shape::Switch).then_some(BuiltIn::Switch)
        }
    }

    /// An upper bound on the cables of one NIC index.
    fn cable_count(&self, has_routers: bool) -> usize {
        let ends_per_host = |dimension: &Dimension| match dimension.shape {
            Shape::Switch => 2,
            _ => dimension.ports(),
        };
        let ends: usize = self.dimensions.iter().map(ends_per_host).sum();
        self.cells.len() * (ends / 2 + usize::from(has_routers)).max(1)
    }

    /// The link from a NIC to its router, which is as fast as all of the router's other cables.
    fn router_link(&self, nic: End, router: End) -> Cable {
        let capacity = |dimension: &Dimension| Some(dimension.rate?.0 * dimension.ports() as f64);
        let total: Option<f64> = self.dimensions.iter().map(capacity).sum();
        let ports: usize = self.dimensions.iter().map(Dimension::ports).sum();
        Cable {
            rate: total.map(Rate),
            latency: Some(Duration::ZERO).filter(|_| self.dimensions[0].latency.is_some()),
            count: if total.is_some() { 1 } else { ports.max(1) },
            ..Cable::new(nic, router)
        }
    }

    /// Adds the cables of one NIC index. `ends` has the NIC or router of each cell.
    fn wire(&self, ends: &[Option<End>], rail: usize, fabric: &mut Fabric) {
        let mut stride = 1;
        for (axis, dimension) in self.dimensions.iter().enumerate() {
            let size = dimension.size;
            let row_starts = (0..ends.len()).filter(|cell| cell / stride % size == 0);
            for (number, start) in row_starts.enumerate() {
                let row: Vec<Option<End>> =
                    (0..size).map(|step| ends[start + step * stride]).collect();
                let pairs: Vec<[Option<End>; 2]> = match dimension.shape {
                    Shape::Switch => {
                        let switch =
                            fabric.add_switch(format!("dim{axis}-rail{rail}-switch{number}"));
                        row.iter().map(|&end| [end, Some(switch)]).collect()
                    }
                    // A ring of two hosts has one cable, and a ring of one host has none.
                    Shape::Ring => (0..if size > 2 { size } else { size - 1 })
                        .map(|step| [row[step], row[(step + 1) % size]])
                        .collect(),
                    Shape::FullMesh => (0..size)
                        .flat_map(|a| (0..a).map(move |b| (a, b)))
                        .map(|(a, b)| [row[a], row[b]])
                        .collect(),
                };
                let cable = |[a, b]: [Option<End>; 2]| Some(dimension.cable(a?, b?));
                fabric.cables.extend(pairs.into_iter().filter_map(cable));
            }
            stride *= size;
        }
    }

    fn add_to(&self, fabric: &mut Fabric, nics: usize, has_routers: bool) {
        let mut add_host = |name: &String| {
            fabric.hosts.push(Host {
                name: name.clone(),
                adapters: vec![String::new(); nics],
            });
            fabric.hosts.len() - 1
        };
        let hosts: Vec<Option<usize>> = self
            .cells
            .iter()
            .map(|cell| cell.as_ref().map(&mut add_host))
            .collect();
        for adapter in 0..nics {
            let mut end = |host: usize| {
                let nic = End::Nic { host, adapter };
                if !has_routers {
                    return nic;
                }
                let router =
                    fabric.add_switch(format!("{}-router{adapter}", fabric.hosts[host].name));
                fabric.cables.push(self.router_link(nic, router));
                router
            };
            let ends: Vec<Option<End>> = hosts.iter().map(|host| host.map(&mut end)).collect();
            self.wire(&ends, adapter, fabric);
        }
    }
}

impl Grids {
    /// NICs forward traffic only in a scenario's `ring` and `torus`. In any other grid whose routes
    /// pass through hosts, each NIC gets a switch of its own, its router, to forward for it.
    pub(super) fn into_fabric(self, nics: usize, notes: &mut Notes) -> Result<Fabric> {
        let (built_in, is_one_hop) = match &self.grids[..] {
            [grid] => (
                grid.built_in(),
                matches!(
                    grid.dimensions[..],
                    [Dimension {
                        shape: Shape::FullMesh,
                        ..
                    }]
                ),
            ),
            _ => (None, false),
        };
        let has_routers = built_in.is_none() && !is_one_hop;
        let cables: usize = self
            .grids
            .iter()
            .map(|grid| grid.cable_count(has_routers))
            .sum();
        if cables.saturating_mul(nics) > MAX_DEVICES {
            let message = format!("is past the limit of {MAX_DEVICES} cables; import fewer hosts");
            return Err(Error::input(message).at(&self.file));
        }
        let mut fabric = Fabric {
            built_in,
            server: self.server,
            is_from_simulator: self.is_from_simulator,
            ..Fabric::default()
        };
        for grid in &self.grids {
            grid.add_to(&mut fabric, nics, has_routers);
        }
        if fabric.hosts.len() < 2 {
            let message = "has fewer than two hosts, so there is no network; list the others";
            return Err(Error::input(message).at(&self.file));
        }
        if has_routers {
            notes.push(
                "each NIC has a switch named HOST-routerN, which stands for the forwarding that \
                 the host does and is not a part to buy"
                    .to_owned(),
            );
        }
        Ok(fabric)
    }
}
