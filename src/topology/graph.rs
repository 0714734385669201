//! A fabric given cable by cable.

use super::wiring::{missing_nic_rate, refuse_too_many_cables};
use super::{DeviceId, Topology, Wiring};
use crate::error::{Error, Result};
use petgraph::graphmap::UnGraphMap;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

/// Switches that are farther than this from every NIC all count as this tier.
const HIGHEST_TIER: u32 = 100;

/// One end of a cable: a NIC, or a switch by order of first mention.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum End {
    Nic(DeviceId),
    Switch(usize),
}

impl End {
    fn is_nic(&self) -> bool {
        matches!(self, Self::Nic(_))
    }
}

/// Which ends are cabled to which. A switch's tier follows from this, and must be known before
/// the switch is added to the topology.
type Adjacency = UnGraphMap<End, ()>;

pub(super) fn build(wiring: &mut Wiring<'_>) -> Result<()> {
    let scenario = wiring.scenario;
    let cables = &scenario.fabric.links;
    let cable_count = cables
        .iter()
        .map(|cable| u64::from(cable.count.unwrap_or(1)))
        .sum();
    refuse_too_many_cables("fabric.links", cable_count)?;

    let mut names = Names::new(wiring);
    let mut cable_ends = Vec::new();
    for (index, cable) in cables.iter().enumerate() {
        let at_key = |message| Error::setting(format!("fabric.links.{index}.between"), message);
        let a = names
            .find(&wiring.topology, &cable.between[0])
            .map_err(at_key)?;
        let b = names
            .find(&wiring.topology, &cable.between[1])
            .map_err(at_key)?;
        cable_ends.push((a, b));
    }
    let adjacency = Adjacency::from_edges(cable_ends.iter().copied());

    let switches = add_switches(wiring, &adjacency, &names.switch_names);
    let device = |end: End| match end {
        End::Nic(nic) => nic,
        End::Switch(index) => switches[index],
    };
    for (cable, (a, b)) in cables.iter().zip(cable_ends) {
        let rate = cable
            .bandwidth
            .or(scenario.node.nic_bandwidth)
            .ok_or_else(missing_nic_rate)?;
        let latency = cable.latency.unwrap_or(scenario.fabric.latency);
        for _ in 0..cable.count.unwrap_or(1) {
            wiring.connect_with_latency(device(a), device(b), rate, latency);
        }
    }
    wiring.topology.diameter = diameter(&adjacency);
    Ok(())
}

/// Turns the names in `fabric.links` into ends. A name that is no NIC's makes a switch.
struct Names<'a> {
    nodes: HashMap<String, u32>,
    rails: HashMap<String, u32>,
    switches: HashMap<&'a str, usize>,
    /// In order of first mention.
    switch_names: Vec<&'a str>,
}

impl<'a> Names<'a> {
    fn new(wiring: &Wiring<'_>) -> Self {
        let topology = &wiring.topology;
        let mut nodes: HashMap<String, u32> = (0..topology.nodes)
            .map(|node| (format!("node{node}"), node))
            .collect();
        nodes.extend(topology.hosts.iter().cloned().zip(0..));
        let rails = wiring
            .rails()
            .into_iter()
            .map(|rail| (format!("nic{rail}"), rail))
            .collect();
        Self {
            nodes,
            rails,
            switches: HashMap::new(),
            switch_names: Vec::new(),
        }
    }

    fn find(&mut self, topology: &Topology, name: &'a str) -> Result<End, String> {
        // Real switch names hold slashes too, so only a known host or the shape of a NIC's name
        // marks a NIC.
        let (host, part) = name.rsplit_once('/').unwrap_or((name, ""));
        let is_nic_name = part
            .strip_prefix("nic")
            .is_some_and(|index| index.parse::<u32>().is_ok());
        match (self.nodes.get(host), self.rails.get(part)) {
            (Some(&node), Some(&rail)) => Ok(End::Nic(topology.nic(node, rail))),
            (Some(_), None) => Err(format!(
                "`{name}` is not a NIC; write `{host}/nic0`, or raise node.nics"
            )),
            (None, _) if is_nic_name => Err(format!(
                "there is no node `{host}`; raise fabric.nodes, or list it in fabric.hosts"
            )),
            (None, _) => Ok(self.switch(name)),
        }
    }

    fn switch(&mut self, name: &'a str) -> End {
        let next = self.switch_names.len();
        let index = *self.switches.entry(name).or_insert(next);
        if index == next {
            self.switch_names.push(name);
        }
        End::Switch(index)
    }
}

/// A switch's tier is the number of other switches between it and the nearest NIC.
fn add_switches(wiring: &mut Wiring<'_>, adjacency: &Adjacency, names: &[&str]) -> Vec<DeviceId> {
    let heights = distances(adjacency, adjacency.nodes().filter(End::is_nic));
    let mut switches = Vec::with_capacity(names.len());
    for (index, &name) in names.iter().enumerate() {
        let height = heights.get(&End::Switch(index));
        let tier = height.map_or(0, |height| (height - 1).min(HIGHEST_TIER));
        switches.push(wiring.add_switch(name.to_owned(), tier as u8));
    }
    switches
}

/// Goes to the farthest NIC, and measures the way to the farthest from there. This is exact on
/// trees, and near enough elsewhere to size a window.
fn diameter(adjacency: &Adjacency) -> u32 {
    let farthest_nic = |from: End| {
        distances(adjacency, [from])
            .into_iter()
            .filter(|(end, _)| end.is_nic())
            .max_by_key(|&(end, distance)| (distance, end))
            .unwrap_or((from, 0))
    };
    let Some(first) = adjacency.nodes().find(End::is_nic) else {
        return 0;
    };
    let (outermost, _) = farthest_nic(first);
    let (_, distance) = farthest_nic(outermost);
    distance
}

/// How many cables each end is from the nearest of `sources`, by way of switches only.
fn distances(adjacency: &Adjacency, sources: impl IntoIterator<Item = End>) -> HashMap<End, u32> {
    let mut frontier: VecDeque<End> = sources.into_iter().collect();
    let mut found: HashMap<End, u32> = frontier.iter().map(|&end| (end, 0)).collect();
    while let Some(end) = frontier.pop_front() {
        let distance = found[&end] + 1;
        for next in adjacency.neighbors(end) {
            if let Entry::Vacant(entry) = found.entry(next) {
                entry.insert(distance);
                if !next.is_nic() {
                    frontier.push_back(next);
                }
            }
        }
    }
    found
}
