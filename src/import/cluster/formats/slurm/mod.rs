//! Slurm's description of a fabric, as a tree, blocks, rings or tori.

mod conf;
mod direct;
mod yaml;

use super::{Format, astra_sim};
use crate::error::Result;
use crate::import::cluster::tree::{Member, Tree};
use crate::import::cluster::{Network, Notes, Part, hostlist};
use crate::import::source::{Source, excerpt, pattern, some_of};
use direct::Torus;
use petgraph::{algo::toposort, graphmap::DiGraphMap};
use std::collections::HashMap;

pub(super) const CONF: Format = Format {
    name: "a Slurm topology.conf",
    recognises: |source| {
        pattern!(r"(?mi)^\s*(switch|block|ring|torus)name\s*=").is_match(&source.text)
    },
    read: |source, _, notes| network(source, conf::entries(source)?, notes),
};

pub(super) const YAML: Format = Format {
    name: "a Slurm topology.yaml",
    recognises: |source| {
        pattern!(r"(?m)^\s*(-\s+(\{\s*)?topology|cluster_default|toruses)\s*:")
            .is_match(&source.text)
            && !astra_sim::is_network(source)
    },
    read: |source, _, notes| yaml::read(source, notes),
};

#[derive(Default, Clone, Copy, PartialEq)]
enum EntryKind {
    #[default]
    Switch,
    Block,
    Ring,
    /// A torus as `scontrol show topology` prints it.
    Torus,
}

#[derive(Default)]
struct Entry {
    line: usize,
    name: String,
    kind: EntryKind,
    /// The sides of a torus.
    sides: Option<[usize; 3]>,
    nodes: Vec<String>,
    switches: Vec<String>,
}

fn network(source: &Source, mut entries: Vec<Entry>, notes: &mut Notes) -> Result<Part> {
    let Some(kind) = entries.first().map(|entry| entry.kind) else {
        let message = "no line defines a switch, block, ring or torus; is the file cut off?";
        return Err(source.fault(source.last_line(), message));
    };
    if let Some(odd) = entries.iter().find(|entry| entry.kind != kind) {
        let message = "switches, blocks, rings and tori cannot be mixed; keep one kind of topology";
        return Err(source.fault(odd.line, message));
    }
    if kind == EntryKind::Torus {
        let note = "assumed: nodes fill each torus in the listed order, x first; scontrol sorts \
                    them, so import topology.yaml if its order differs";
        notes.push(note.to_owned());
    }
    if matches!(kind, EntryKind::Ring | EntryKind::Torus) {
        // Slurm allows a ring that nodes join only when they register.
        let is_empty = |entry: &Entry| entry.nodes.is_empty();
        let empty = some_of(
            entries
                .iter()
                .filter(|entry| is_empty(entry))
                .map(|entry| &entry.name),
        );
        if !empty.is_empty() && !entries.iter().all(is_empty) {
            notes.push(format!(
                "left out the rings or tori that list no nodes: {empty}"
            ));
            entries.retain(|entry| !is_empty(entry));
        }
        let torus = |entry: Entry| match entry.sides {
            Some(sides) => Torus::full(entry.line, sides, entry.nodes),
            None => Torus::ring(entry.line, entry.nodes),
        };
        return direct::network(source, &entries.into_iter().map(torus).collect::<Vec<_>>());
    }
    if source.text.to_lowercase().contains("linkspeed") {
        notes.push("LinkSpeed is ignored: Slurm gives it no unit, and does not use it".to_owned());
    }
    let has_blocks = kind == EntryKind::Block;
    if entries.len() > 1 && has_blocks {
        notes.push("assumed: each block is a leaf switch, and one spine joins them".to_owned());
        let switches = entries.iter().map(|block| block.name.clone()).collect();
        entries.push(Entry {
            name: "assumed spine".to_owned(),
            switches,
            ..Entry::default()
        });
    }
    let tree = tree(source, &entries, has_blocks)?;
    Ok(Part::Network(Network::Tree(tree)))
}

/// Expands the value of `Nodes` or `Switches`.
fn names(list: &str, room: &mut usize) -> Result<Vec<String>, String> {
    if list.contains('{') {
        return Err(format!(
            "only Slurm knows which nodes `{}` stands for; import what `scontrol show topology` \
             prints",
            excerpt(list)
        ));
    }
    let names = hostlist::expand(list, room)?;
    if list.ends_with(',') {
        return Err("the list ends in a comma; is the line cut off?".to_owned());
    }
    // Slurm would stop at the space, and refuse what follows as a key without a value.
    if pattern!(r"[^,\s]\s+[^,\s]").is_match(list) {
        return Err(format!(
            "`{}` has a space in it; put commas between names",
            excerpt(list)
        ));
    }
    Ok(names)
}

fn tree(source: &Source, entries: &[Entry], has_blocks: bool) -> Result<Tree> {
    let upwards = switch_graph(source, entries)?;
    let bottom_up = toposort(&upwards, None).map_err(|cycle| {
        let Entry { name, line, .. } = &entries[cycle.node_id()];
        let message =
            format!("`{name}` is below itself; list under a switch only the switches below it");
        source.fault(*line, message)
    })?;
    let hosts = hosts(entries);
    if hosts.is_empty() {
        let message = "no line lists any Nodes; is the file cut off?";
        return Err(source.fault(source.last_line(), message));
    }
    let switch = |(index, entry): (usize, &Entry)| Member {
        name: entry.name.clone(),
        parents: upwards.neighbors(index).collect(),
    };
    let switches = entries.iter().enumerate().map(switch).collect();
    Ok(Tree {
        hosts,
        switches,
        bottom_up,
        has_blocks,
    })
}

/// A graph of the entries' indices, with an edge from each switch to each one above it.
fn switch_graph(source: &Source, entries: &[Entry]) -> Result<DiGraphMap<usize, ()>> {
    let mut indices = HashMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Some(first) = indices.insert(&entry.name, index) {
            let line = entries[first].line;
            let message = format!("`{}` is defined on line {line} too; rename one", entry.name);
            return Err(source.fault(entry.line, message));
        }
    }
    let mut upwards = DiGraphMap::new();
    for (index, entry) in entries.iter().enumerate() {
        upwards.add_node(index);
        for child in &entry.switches {
            let Some(&below) = indices.get(child) else {
                let message = format!("no line defines `{child}`; is the file cut off?");
                return Err(source.fault(entry.line, message));
            };
            upwards.add_edge(below, index, ());
        }
    }
    Ok(upwards)
}

fn hosts(entries: &[Entry]) -> Vec<Member> {
    let is_leaf = |switch: usize| entries[switch].switches.is_empty();
    // `scontrol` repeats under each upper switch all the nodes below it, so the leaves come first.
    let leaves = (0..entries.len()).filter(|&switch| is_leaf(switch));
    let upper_switches = (0..entries.len()).filter(|&switch| !is_leaf(switch));
    let mut hosts: Vec<Member> = Vec::new();
    let mut indices = HashMap::new();
    for switch in leaves.chain(upper_switches) {
        for name in &entries[switch].nodes {
            let index = *indices.entry(name).or_insert(hosts.len());
            if index == hosts.len() {
                hosts.push(Member {
                    name: name.clone(),
                    parents: vec![switch],
                });
            } else if is_leaf(switch) && hosts[index].parents.last() != Some(&switch) {
                hosts[index].parents.push(switch);
            }
        }
    }
    hosts
}
