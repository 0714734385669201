//! A cluster's topology dumps, turned into the text of a scenario.
//!
//! A format reads its file into a [`Node`] or a [`Fabric`]. `write` joins the two and fills in what
//! both lack.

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
/// The GPUs in a host whose model is known, but not their count.
const USUAL_GPUS_PER_HOST: usize = 8;

/// What the user knows and the files do not.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub(crate) gpu: Option<&'static Gpu>,
    /// The nodes of a training job.
    pub(crate) nodes: Option<u32>,
    pub(crate) gpus: Option<usize>,
    pub(crate) nics: Option<usize>,
    /// The adapters that carry NCCL's traffic. If the list is empty, all of them do.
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
    Network(Network),
}

/// What lies between the hosts.
enum Network {
    /// The file lists every cable.
    Fabric(Fabric),
    /// The file says only which switch is above which.
    Tree(Tree),
}

/// What the user should know about how the files were read. Each note is both a warning and a
/// comment in the scenario.
type Notes = Vec<String>;

pub(crate) fn import(sources: &[Source], options: &Options) -> Result<Imported> {
    let mut warnings: Vec<String> = sources
        .iter()
        .filter_map(|source| source.encoding_warning.clone())
        .collect();
    let imported = convert(sources, options).map_err(|error| error.with_notes(&warnings))?;
    warnings.extend(imported.warnings);
    Ok(Imported {
        scenario: imported.scenario,
        warnings,
    })
}

fn convert(sources: &[Source], options: &Options) -> Result<Imported> {
    let mut notes = Notes::new();
    let mut origins = Vec::new();
    let mut node = None;
    let mut network = None;
    for source in sources {
        let format = formats::detect(source)?;
        origins.push(format!("{} ({})", source.name, format.name));
        match (format.read)(source, options, &mut notes)? {
            Part::Node(_) if node.is_some() => {
                return Err(described_twice("the inside of a node", source));
            }
            Part::Network(_) if network.is_some() => {
                return Err(described_twice("the fabric", source));
            }
            Part::Node(found) => node = Some(found),
            Part::Network(found) => network = Some(found),
        }
    }
    refuse_unused_options(options, node.is_some(), network.as_ref())?;
    if let Some(node) = &mut node {
        node.choose_nics(&options.adapters, &mut notes)?;
        node.note_weak_gpus(&mut notes);
        node.note_far_nics(&mut notes);
    }
    let fabric = match network {
        Some(Network::Tree(tree)) => {
            let nics = match &node {
                Some(node) => node.nics.len(),
                None => options.nics.unwrap_or(gpus_without_file(options)),
            };
            Some(tree.into_fabric(nics, options.oversubscription, &mut notes)?)
        }
        Some(Network::Fabric(fabric)) => Some(fabric),
        None => None,
    };
    write::scenario(&origins, node.as_ref(), fabric.as_ref(), options, notes)
}

fn described_twice(what: &str, source: &Source) -> Error {
    let message =
        format!("describes {what} a second time; give at most one node file and one fabric file");
    Error::input(message).at(&source.name)
}

/// The GPUs in a host that no file describes. If the options name none, it is one endpoint.
fn gpus_without_file(options: &Options) -> usize {
    match options.gpus {
        Some(count) => count,
        None if options.gpu.is_some() => USUAL_GPUS_PER_HOST,
        None => 1,
    }
}

/// Refuses an option that would have no effect with these files.
fn refuse_unused_options(
    options: &Options,
    has_node: bool,
    network: Option<&Network>,
) -> Result<()> {
    let refuse = |flag: &str, reason: &str| {
        Err(Error::input(format!(
            "{flag} does not apply: {reason}; leave it out"
        )))
    };
    let is_tree = matches!(network, Some(Network::Tree(_)));
    let fabric = match network {
        Some(Network::Fabric(fabric)) => Some(fabric),
        _ => None,
    };
    let counts_gpus = has_node || fabric.is_some_and(|fabric| fabric.server.is_some());
    let names_adapters = has_node || fabric.is_some_and(|fabric| !fabric.is_from_simulator);
    if options.gpus.is_some() && counts_gpus {
        return refuse("--gpus", "the files count the GPUs");
    }
    if options.nics.is_some() && (has_node || !is_tree) {
        return refuse("--nics", "the files list the NICs, and --hca picks some");
    }
    if !options.adapters.is_empty() && !names_adapters {
        return refuse("--hca", "the files name no adapters");
    }
    if options.oversubscription.is_some() && !is_tree {
        return refuse("--oversubscription", "it is for a Slurm file");
    }
    Ok(())
}

/// The value that occurs most often. Of equally common ones, it is the first.
fn commonest<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    // Real files hold a few distinct values. The cap keeps any other from taking quadratic time.
    const MAX_DISTINCT: usize = 256;
    let mut counts: Vec<(T, usize)> = Vec::new();
    for value in values {
        if let Some((_, count)) = counts.iter_mut().find(|(known, _)| *known == value) {
            *count += 1;
        } else if counts.len() < MAX_DISTINCT {
            counts.push((value, 1));
        }
    }
    counts
        .into_iter()
        .rev()
        .max_by_key(|(_, count)| *count)
        .map(|(value, _)| value)
}

/// The lowest of some rates.
fn slowest(rates: impl IntoIterator<Item = Rate>) -> Option<Rate> {
    rates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))
}

/// A key that sorts `mlx5_2` before `mlx5_10`, since runs of digits compare by their length first.
fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let key_of_run = |run: &[u8]| {
        let digits = if run[0].is_ascii_digit() {
            run.len()
        } else {
            0
        };
        (digits, run.to_vec())
    };
    name.as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
        .map(key_of_run)
        .collect()
}
