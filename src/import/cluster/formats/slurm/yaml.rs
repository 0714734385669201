//! `topology.yaml`, which holds several named topologies. The cluster's default is read.

use super::direct::{self, Region, Torus};
use super::{Entry, EntryKind, YAML, names, network};
use crate::error::Result;
use crate::import::cluster::formats::from_yaml;
use crate::import::cluster::{MAX_DEVICES, Notes, Part};
use crate::import::source::{Source, excerpt};
use serde::Deserialize;
use serde_saphyr::Spanned;

#[derive(Deserialize)]
struct Topology {
    topology: String,
    #[serde(default)]
    cluster_default: bool,
    tree: Option<Items>,
    block: Option<Items>,
    ring: Option<Items>,
    torus3d: Option<Tori>,
}

#[derive(Deserialize)]
struct Items {
    #[serde(alias = "blocks", alias = "rings")]
    switches: Vec<Item>,
}

/// A switch, a block or a ring.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Item {
    #[serde(alias = "block", alias = "ring")]
    switch: Spanned<String>,
    nodes: Option<String>,
    children: Option<String>,
}

#[derive(Deserialize)]
struct Tori {
    toruses: Vec<TorusItem>,
}

/// `placements` only tell the scheduler which shapes to allocate, and are not read.
#[derive(Deserialize)]
struct TorusItem {
    name: Spanned<String>,
    dims: Coordinates,
    nodes: Option<String>,
    #[serde(default)]
    regions: Vec<RegionItem>,
}

#[derive(Deserialize)]
struct RegionItem {
    #[serde(default)]
    anchor: Coordinates,
    dims: Coordinates,
    nodes: String,
}

#[derive(Deserialize, Default, Clone, Copy)]
#[serde(default, deny_unknown_fields)]
struct Coordinates {
    x: usize,
    y: usize,
    z: usize,
}

impl From<Coordinates> for [usize; 3] {
    fn from(Coordinates { x, y, z }: Coordinates) -> Self {
        [x, y, z]
    }
}

impl Topology {
    fn items(&self) -> (EntryKind, &[Item]) {
        match (&self.tree, &self.block, &self.ring) {
            (Some(tree), ..) => (EntryKind::Switch, &tree.switches),
            (_, Some(blocks), _) => (EntryKind::Block, &blocks.switches),
            (.., Some(rings)) => (EntryKind::Ring, &rings.switches),
            _ => (EntryKind::Switch, &[]),
        }
    }

    fn tori(&self) -> &[TorusItem] {
        self.torus3d.as_ref().map_or(&[], |tori| &tori.toruses)
    }
}

pub(super) fn read(source: &Source, notes: &mut Notes) -> Result<Part> {
    let topologies: Vec<Topology> = from_yaml(source, &YAML)?;
    let is_usable = |one: &&Topology| !one.items().1.is_empty() || !one.tori().is_empty();
    let usable = || topologies.iter().filter(is_usable);
    let Some(chosen) = usable().find(|one| one.cluster_default).or(usable().next()) else {
        let message = "no topology has a tree, blocks, rings or tori, so the file does not \
                       describe a fabric";
        return Err(source.fault(source.last_line(), message));
    };
    if topologies.len() > 1 {
        notes.push(format!(
            "of {} topologies, `{}` is read; to read another, remove the rest from the file",
            topologies.len(),
            excerpt(&chosen.topology)
        ));
    }
    let mut room = MAX_DEVICES;
    if chosen.tori().is_empty() {
        let (kind, items) = chosen.items();
        let entries = items
            .iter()
            .map(|item| entry(source, item, kind, &mut room));
        network(source, entries.collect::<Result<_>>()?, notes)
    } else {
        let tori = chosen
            .tori()
            .iter()
            .map(|item| torus(source, item, &mut room));
        direct::network(source, &tori.collect::<Result<Vec<_>>>()?)
    }
}

fn entry(source: &Source, item: &Item, kind: EntryKind, room: &mut usize) -> Result<Entry> {
    let line = item.switch.referenced.line() as usize;
    let mut expand = |list: &Option<String>| {
        names(list.as_deref().unwrap_or_default().trim(), room)
            .map_err(|fault| source.fault(line, fault))
    };
    let entry = Entry {
        line,
        name: item.switch.value.clone(),
        kind,
        nodes: expand(&item.nodes)?,
        switches: expand(&item.children)?,
        sides: None,
    };
    if kind == EntryKind::Switch && entry.nodes.is_empty() && entry.switches.is_empty() {
        let message = "a switch needs `nodes` or `children`; is the file cut off?";
        return Err(source.fault(line, message));
    }
    Ok(entry)
}

fn torus(source: &Source, item: &TorusItem, room: &mut usize) -> Result<Torus> {
    let line = item.name.referenced.line() as usize;
    let mut expand =
        |list: &str| names(list.trim(), room).map_err(|fault| source.fault(line, fault));
    let sides = item.dims.into();
    match (&item.nodes, &item.regions[..]) {
        (Some(nodes), []) => Ok(Torus::full(line, sides, expand(nodes)?)),
        (None, regions @ [_, ..]) => {
            let region = |region: &RegionItem| {
                Ok(Region {
                    anchor: region.anchor.into(),
                    sides: region.dims.into(),
                    hosts: expand(&region.nodes)?,
                })
            };
            let regions = regions.iter().map(region).collect::<Result<_>>()?;
            Ok(Torus {
                line,
                sides,
                regions,
            })
        }
        _ => Err(source.fault(
            line,
            "a torus needs either `nodes` or `regions`; give one of them",
        )),
    }
}
