//! Several sites, each with a switched tree of its own, joined by long links.
//!
//! Each tree's top tier leads to a border router, with as much capacity as the tier has below it.
//! The border routers of each pair of sites are cabled directly. Trees that a site keeps apart, which
//! are its planes and the rails of `rail-only`, stay apart and divide `fabric.site_bandwidth` evenly.

use super::wiring::refuse_too_many_cables;
use super::{BORDER, DeviceId, DeviceKind, Link, LinkId, Topology, Wiring};
use crate::error::Result;
use crate::units::Rate;
use petgraph::visit::EdgeRef;

/// The links that a path between sites adds: up to one border router, across, and down from another.
const LINKS_THROUGH_BORDERS: u32 = 3;
/// The rounding error in a count of cables must not add one.
const ROUNDING_ERROR: f64 = 1e-9;

/// The top tier of each separate tree of a site.
pub(super) type Tops = Vec<Vec<DeviceId>>;

/// A border router, and the cables that lead up to it.
struct Border {
    router: DeviceId,
    capacity: Rate,
    cable_rate: Rate,
}

/// Builds one plane of every site, and joins the sites.
pub(super) fn build(
    wiring: &mut Wiring<'_>,
    build_site: fn(&mut Wiring<'_>) -> Result<Tops>,
) -> Result<()> {
    let fabric = &wiring.scenario.fabric;
    let mut sites = Vec::new();
    wiring.topology.diameter = 0;
    for nodes in fabric.site_nodes() {
        wiring.nodes = nodes;
        sites.push(build_site(wiring)?);
    }
    if sites.len() == 1 {
        return Ok(());
    }
    wiring.topology.diameter += LINKS_THROUGH_BORDERS;
    if fabric.site_distance.is_none() {
        let warning = "fabric.site_distance is not set, so there is no distance between the sites";
        wiring.warn(warning.to_owned());
    }
    let trees = sites[0].len();
    let share = 1.0 / (trees as f64 * f64::from(fabric.planes));
    let bandwidth = fabric.site_bandwidth.map(|rate| Rate(rate.0 * share));
    for tree in 0..trees {
        let borders: Vec<Border> = sites
            .iter()
            .map(|tops| Border::above(wiring, &tops[tree]))
            .collect();
        for (index, one) in borders.iter().enumerate() {
            for other in &borders[index + 1..] {
                one.connect(wiring, other, bandwidth)?;
            }
        }
    }
    Ok(())
}

impl Border {
    fn above(wiring: &mut Wiring<'_>, top_tier: &[DeviceId]) -> Self {
        let mut border = Self {
            router: wiring.add_switch(format!("border{}", wiring.borders), BORDER),
            capacity: Rate(0.0),
            cable_rate: Rate(0.0),
        };
        wiring.borders += 1;
        for &switch in top_tier {
            let links_down = wiring.topology.links_in_site(switch);
            for rate in links_down.map(|link| link.rate).collect::<Vec<_>>() {
                wiring.connect(switch, border.router, rate);
                border.capacity.0 += rate.0;
                border.cable_rate = rate;
            }
        }
        border
    }

    /// A bandwidth that is no whole number of cables gets the next number, at a rate to match.
    fn connect(
        &self,
        wiring: &mut Wiring<'_>,
        other: &Self,
        bandwidth: Option<Rate>,
    ) -> Result<()> {
        let fabric = &wiring.scenario.fabric;
        let usable = self.capacity.0.min(other.capacity.0);
        let total = bandwidth.map_or(usable, |rate| rate.0.min(usable));
        let cable_rate = self.cable_rate.0.max(other.cable_rate.0);
        let cables = (total / cable_rate - ROUNDING_ERROR).ceil().max(1.0);
        let so_far = wiring.topology.graph.edge_count() as u64 / 2;
        refuse_too_many_cables("fabric.sites", so_far + cables as u64)?;
        let latency = fabric.latency + fabric.site_distance.unwrap_or_default().latency();
        for _ in 0..cables as u64 {
            wiring.connect_with_latency(self.router, other.router, Rate(total / cables), latency);
        }
        Ok(())
    }
}

impl Topology {
    /// The links that leave a device, without those of border routers. The inventory and the limits
    /// of a switch count only these.
    pub(super) fn links_in_site(&self, device: DeviceId) -> impl Iterator<Item = &Link> {
        let edges = self.graph.edges(device);
        edges
            .filter(|edge| self.is_in_site(edge.id()))
            .map(|edge| edge.weight())
    }

    pub(crate) fn is_in_site(&self, link: LinkId) -> bool {
        let (from, to) = self.ends(link);
        self.graph[from].kind.max(self.graph[to].kind) != DeviceKind::BORDER
    }
}
