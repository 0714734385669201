//! A cluster's topology dumps, turned into the text of a scenario.
//!
//! A format reads its file into a [`Node`] or a [`Fabric`]; `write` joins the two and fills in what both lack.

mod fabric;
mod formats;
mod gpus;
mod hostlist;
mod node;
mod rails;
mod tree;
mod write;

pub(crate) use gpus::{GPUS, Gpu};

use super::Source;
use crate::error::{Error, Result};
use crate::units::{Rate, Ratio};
use fabric::Fabric;
use node::Node;
use tree::Tree;

/// The most hosts, switches or cables that one file may describe.
const MAX_DEVICES: usize = 1 << 20;
/// The most GPUs, NICs or PCIe switches in a node.
pub(crate) const MAX_PER_NODE: usize = 256;

/// What the user knows and the files do not.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub(crate) gpu: Option<&'static Gpu>,
    pub(crate) gpus: Option<usize>,
    pub(crate) nics: Option<usize>,
    /// The adapters that carry NCCL's traffic; all of them if empty.
    pub(crate) adapters: Vec<String>,
    pub(crate) nic_bandwidth: Option<Rate>,
    pub(crate) network: Option<String>,
    pub(crate) oversubscription: Option<Ratio>,
}

pub(crate) struct Imported {
    pub(crate) scenario: String,
    pub(crate) warnings: Vec<String>,
}

/// What one file describes.
enum Part {
    Node(Node),
    Fabric(Fabric),
    Tree(Tree),
}

/// What the user should know about how the files were read.
type Notes = Vec<String>;

pub(crate) fn import(sources: &[Source], options: &Options) -> Result<Imported> {
    let (mut notes, mut origins) = (Notes::new(), Vec::new());
    let (mut node, mut network) = (None, None);
    for source in sources {
        let format = formats::detect(source)?;
        origins.push(format!("{} ({})", source.name, format.name));
        let repeated = match (format.read)(source, options, &mut notes)? {
            Part::Node(found) => node.replace(found).map(|_| "the inside of a node"),
            found => network.replace(found).map(|_| "the fabric"),
        };
        if let Some(what) = repeated {
            let message = format!(
                "describes {what} a second time; give at most one node file and one fabric file"
            );
            return Err(Error::input(message).at(&source.name));
        }
    }
    refuse_idle_options(options, node.is_some(), network.as_ref())?;
    if let Some(node) = &mut node {
        node.choose_nics(&options.adapters, &mut notes)?;
        node.note_weak_gpus(&mut notes);
    }
    let fabric = match network {
        Some(Part::Tree(tree)) => {
            let nics = node
                .as_ref()
                .map_or(options.nics.unwrap_or(gpus_without_file(options)), |node| {
                    node.nics.len()
                });
            Some(tree.cable(nics, options.oversubscription, &mut notes)?)
        }
        Some(Part::Fabric(fabric)) => Some(fabric),
        _ => None,
    };
    write::scenario(&origins, node.as_ref(), fabric.as_ref(), options, notes)
}

/// With no word on its GPUs, a host is one endpoint.
fn gpus_without_file(options: &Options) -> usize {
    options
        .gpus
        .unwrap_or(if options.gpu.is_some() { 8 } else { 1 })
}

fn refuse_idle_options(options: &Options, has_node: bool, network: Option<&Part>) -> Result<()> {
    let is_tree = matches!(network, Some(Part::Tree(_)));
    let has_servers = matches!(network, Some(Part::Fabric(fabric)) if fabric.server.is_some());
    let has_adapters =
        has_node || matches!(network, Some(Part::Fabric(fabric)) if !fabric.is_from_simulator);
    let idle = [
        (
            options.gpus.is_some() && (has_node || has_servers),
            "--gpus",
            "the files count the GPUs",
        ),
        (
            options.nics.is_some() && (has_node || !is_tree),
            "--nics",
            "the files list the NICs, and --hca picks some",
        ),
        (
            !options.adapters.is_empty() && !has_adapters,
            "--hca",
            "the files name no adapters",
        ),
        (
            options.oversubscription.is_some() && !is_tree,
            "--oversubscription",
            "it is for a Slurm file",
        ),
    ];
    match idle.iter().find(|(is_idle, ..)| *is_idle) {
        Some((_, flag, reason)) => Err(Error::input(format!(
            "{flag} does not apply: {reason}; leave it out"
        ))),
        None => Ok(()),
    }
}

/// The value that occurs most often; of equally common ones, the first.
fn commonest<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    // Files hold a few distinct values; the cap keeps one that does not from taking quadratic time.
    const MOST_DISTINCT: usize = 256;
    let mut counts: Vec<(T, usize)> = Vec::new();
    for value in values {
        match counts.iter().position(|(known, _)| *known == value) {
            Some(index) => counts[index].1 += 1,
            None if counts.len() < MOST_DISTINCT => counts.push((value, 1)),
            None => {}
        }
    }
    counts
        .into_iter()
        .rev()
        .max_by_key(|(_, count)| *count)
        .map(|(value, _)| value)
}

/// Sorts `mlx5_2` before `mlx5_10`.
fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| {
        (
            if run[0].is_ascii_digit() {
                run.len()
            } else {
                0
            },
            run.to_vec(),
        )
    })
    .collect()
}
