//! A fabric given cable by cable.

use super::wiring::{missing_nic_rate, refuse_too_many_cables};
use super::{DeviceId, Wiring};
use crate::error::{Error, Result};
use petgraph::graphmap::UnGraphMap;
use std::collections::{HashMap, VecDeque};

/// One end of a cable: a NIC, or a switch by order of first mention.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum End {
    Nic(DeviceId),
    Switch(usize),
}

type Sketch = UnGraphMap<End, ()>;

pub(super) fn build(wiring: &mut Wiring<'_>) -> Result<()> {
    let fabric = &wiring.scenario.fabric;
    refuse_too_many_cables(
        "fabric.links",
        fabric
            .links
            .iter()
            .map(|cable| u64::from(cable.count.unwrap_or(1)))
            .sum(),
    )?;
    let (cables, switch_names) = find_ends(wiring)?;
    let sketch = Sketch::from_edges(cables.iter().map(|&[a, b]| (a, b)));
    let nics = || sketch.nodes().filter(|end| matches!(end, End::Nic(_)));

    let heights = distances(&sketch, nics());
    let tier = |index| {
        heights
            .get(&End::Switch(index))
            .map_or(0, |height| (height - 1).min(100) as u8)
    };
    let switches: Vec<DeviceId> = switch_names
        .iter()
        .enumerate()
        .map(|(index, &name)| wiring.add_switch(name.to_owned(), tier(index)))
        .collect();
    for (cable, ends) in fabric.links.iter().zip(&cables) {
        let [a, b] = ends.map(|end| match end {
            End::Nic(nic) => nic,
            End::Switch(index) => switches[index],
        });
        let rate = cable
            .bandwidth
            .or(wiring.scenario.node.nic_bandwidth)
            .ok_or_else(missing_nic_rate)?;
        for _ in 0..cable.count.unwrap_or(1) {
            wiring.connect_with_latency(a, b, rate, cable.latency.unwrap_or(fabric.latency));
        }
    }

    // The farthest NIC from the farthest NIC: exact on trees, and near enough elsewhere to size a window.
    let farthest = |from: End| {
        let reached = distances(&sketch, [from])
            .into_iter()
            .filter(|(end, _)| matches!(end, End::Nic(_)));
        reached
            .map(|(end, distance)| (distance, end))
            .max()
            .unwrap_or((0, from))
    };
    wiring.topology.diameter = nics()
        .next()
        .map_or(0, |first| farthest(farthest(first).1).0);
    Ok(())
}

fn find_ends<'a>(wiring: &Wiring<'a>) -> Result<(Vec<[End; 2]>, Vec<&'a str>)> {
    let topology = &wiring.topology;
    let mut nodes: HashMap<String, u32> = (0..topology.nodes)
        .map(|node| (format!("node{node}"), node))
        .collect();
    nodes.extend(topology.hosts.iter().cloned().zip(0..));
    let rails: HashMap<String, u32> = wiring
        .rails()
        .into_iter()
        .map(|rail| (format!("nic{rail}"), rail))
        .collect();
    let (mut switches, mut switch_names) = (HashMap::new(), Vec::new());
    let mut find = |name: &'a str| {
        // Real switch names hold slashes too, so only a known host or the shape of a NIC's name marks a NIC.
        let (host, part) = name.rsplit_once('/').unwrap_or((name, ""));
        let is_nic_name = part
            .strip_prefix("nic")
            .is_some_and(|index| index.parse::<u32>().is_ok());
        match (nodes.get(host), rails.get(part)) {
            (Some(&node), Some(&rail)) => Ok(End::Nic(topology.nic(node, rail))),
            (Some(_), None) => Err(format!(
                "`{name}` is no NIC; write `{host}/nic0`, or raise node.nics"
            )),
            (None, _) if is_nic_name => Err(format!(
                "there is no node `{host}`; raise fabric.nodes, or list it in fabric.hosts"
            )),
            (None, _) => Ok(End::Switch(*switches.entry(name).or_insert_with(|| {
                switch_names.push(name);
                switch_names.len() - 1
            }))),
        }
    };
    let mut cables = Vec::new();
    for (index, cable) in wiring.scenario.fabric.links.iter().enumerate() {
        let mut end = |side: usize| {
            find(&cable.between[side])
                .map_err(|message| Error::setting(format!("fabric.links.{index}.between"), message))
        };
        cables.push([end(0)?, end(1)?]);
    }
    Ok((cables, switch_names))
}

/// Cables from the nearest of `sources`, by way of switches only.
fn distances(sketch: &Sketch, sources: impl IntoIterator<Item = End>) -> HashMap<End, u32> {
    let mut frontier: VecDeque<End> = sources.into_iter().collect();
    let mut found: HashMap<End, u32> = frontier.iter().map(|&end| (end, 0)).collect();
    while let Some(end) = frontier.pop_front() {
        let distance = found[&end] + 1;
        for next in sketch.neighbors(end) {
            found.entry(next).or_insert_with(|| {
                frontier.extend(matches!(next, End::Switch(_)).then_some(next));
                distance
            });
        }
    }
    found
}
