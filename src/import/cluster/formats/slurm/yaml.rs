//! `topology.yaml`, which holds several named topologies. The cluster's default is read.

use super::{Entry, names};
use crate::error::Result;
use crate::import::cluster::{MAX_DEVICES, Notes};
use crate::import::pasting::without_paste_marks;
use crate::import::source::{Source, excerpt};
use serde::Deserialize;
use serde_saphyr::Spanned;

#[derive(Deserialize)]
struct Topology {
    topology: String,
    #[serde(default)]
    cluster_default: bool,
    tree: Option<Tree>,
    block: Option<Blocks>,
}

#[derive(Deserialize)]
struct Tree {
    switches: Vec<Item>,
}

#[derive(Deserialize)]
struct Blocks {
    blocks: Vec<Item>,
}

/// A switch or a block.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Item {
    #[serde(alias = "block")]
    switch: Spanned<String>,
    nodes: Option<String>,
    children: Option<String>,
}

impl Topology {
    fn items(&self) -> &[Item] {
        match (&self.tree, &self.block) {
            (Some(tree), _) => &tree.switches,
            (None, Some(blocks)) => &blocks.blocks,
            (None, None) => &[],
        }
    }
}

pub(super) fn entries(source: &Source, notes: &mut Notes) -> Result<Vec<Entry>> {
    let text = without_paste_marks(&source.text);
    let topologies: Vec<Topology> = serde_saphyr::from_str(&text).map_err(|error| {
        let line = error.location().map_or(1, |place| place.line() as usize);
        let reason = error.without_snippet();
        source.fault(line, format!("this is no whole topology.yaml: {reason}"))
    })?;
    let usable = || topologies.iter().filter(|one| !one.items().is_empty());
    let Some(chosen) = usable().find(|one| one.cluster_default).or(usable().next()) else {
        let message = "no topology has a tree or blocks, so the file says nothing of the fabric";
        return Err(source.fault(source.last_line(), message));
    };
    if topologies.len() > 1 {
        notes.push(format!(
            "of {} topologies, `{}` is read; to read another, leave only that in the file",
            topologies.len(),
            excerpt(&chosen.topology)
        ));
    }
    let is_block = chosen.tree.is_none();
    let mut room = MAX_DEVICES;
    let mut entries = Vec::new();
    for item in chosen.items() {
        let line = item.switch.referenced.line() as usize;
        let mut expand = |list: &Option<String>| {
            names(list.as_deref().unwrap_or_default().trim(), &mut room)
                .map_err(|fault| source.fault(line, fault))
        };
        let entry = Entry {
            line,
            name: item.switch.value.clone(),
            is_block,
            nodes: expand(&item.nodes)?,
            switches: expand(&item.children)?,
        };
        if !is_block && entry.nodes.is_empty() && entry.switches.is_empty() {
            let message = "a switch needs `nodes` or `children`; is the file cut off?";
            return Err(source.fault(line, message));
        }
        entries.push(entry);
    }
    Ok(entries)
}
