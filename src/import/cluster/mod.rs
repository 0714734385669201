//! A cluster's topology dumps, and any flow list that goes with them, as the text of a scenario.
//!
//! A format reads its file into a [`Part`]. `write` joins the parts and fills in what they lack.

mod fabric;
mod formats;
mod gpus;
mod grid;
mod hostlist;
mod node;
mod rails;
mod tree;
mod write;

pub(super) use formats::{FORMATS, Format};
pub(crate) use gpus::{GPUS, Gpu};

use super::workloads::flow_list::FlowList;
use super::{Kind, Source};
use crate::error::{Error, Result};
use crate::units::{Rate, Ratio};
use fabric::{Fabric, Server};
use grid::{Dimension, Grid, Grids, Shape};
use node::Node;
use tree::Tree;

/// The most hosts, switches or cables that one file may describe.
const MAX_DEVICES: usize = 1 << 20;
/// The most GPUs, NICs or PCIe switches in a node.
pub(crate) const MAX_PER_NODE: usize = 256;
/// The link rate under a flow list that has no topology. It is uet-htsim's default.
const USUAL_FLOW_RATE: Rate = Rate(12.5e9);
/// The GPUs in a host if the user names their model but not their count.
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
    Flows(FlowList),
}

/// What lies between the hosts.
enum Network {
    /// The file lists every cable.
    Fabric(Fabric),
    /// The file says only which switch is above which.
    Tree(Tree),
    /// The file gives the shape and size of each dimension.
    Grids(Grids),
}

impl Network {
    /// One switch for all endpoints of a flow list that came without a topology.
    fn under(flows: &FlowList, has_node: bool, options: &Options, notes: &mut Notes) -> Self {
        notes.push("assumed: all hosts are on one switch; import the topology file with the flows to use its fabric".to_owned());
        let has_rate = has_node || options.gpu.is_some() || options.nic_bandwidth.is_some();
        if !has_rate {
            let rate = USUAL_FLOW_RATE.in_bits();
            notes.push(format!(
                "assumed: {rate} NICs; --nic-bandwidth sets the rate"
            ));
        }
        let switch = Dimension {
            shape: Shape::Switch,
            size: flows.endpoints,
            rate: (!has_rate).then_some(USUAL_FLOW_RATE),
            latency: None,
        };
        Self::Grids(Grids {
            file: flows.file.clone(),
            grids: vec![Grid::numbered(vec![switch])],
            server: Server::of_plain_host(options),
            is_from_simulator: true,
        })
    }

    fn server(&self) -> Option<&Server> {
        match self {
            Self::Fabric(fabric) => fabric.server.as_ref(),
            Self::Grids(grids) => grids.server.as_ref(),
            Self::Tree(_) => None,
        }
    }

    fn into_fabric(
        self,
        node: Option<&Node>,
        options: &Options,
        notes: &mut Notes,
    ) -> Result<Fabric> {
        let nics = match (node, self.server()) {
            (Some(node), _) => node.nics.len(),
            (None, Some(server)) => server.gpus,
            (None, None) => options.nics.unwrap_or(gpus_without_file(options)),
        };
        match self {
            Self::Fabric(fabric) => Ok(fabric),
            _ if nics == 0 => Err(Error::input(
                "the node file has no NIC to cable; take the dump where the NICs are visible",
            )),
            Self::Tree(tree) => tree.into_fabric(nics, options.oversubscription, notes),
            Self::Grids(grids) => grids.into_fabric(nics, notes),
        }
    }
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
    let mut flows = None;
    for source in sources {
        let format = match Kind::of(source)? {
            Kind::Cluster(format) => format,
            other => return Err(other.misplaced().at(&source.name)),
        };
        origins.push(format!("{} ({})", source.name, format.name));
        match (format.read)(source, options, &mut notes)? {
            Part::Node(_) if node.is_some() => {
                return Err(described_twice("the inside of a node", source));
            }
            Part::Network(_) if network.is_some() => {
                return Err(described_twice("the fabric", source));
            }
            Part::Flows(_) if flows.is_some() => {
                return Err(described_twice("the flows", source));
            }
            Part::Flows(found) => flows = Some(found),
            Part::Node(found) => node = Some(found),
            Part::Network(found) => network = Some(found),
        }
    }
    if let (None, Some(flows)) = (&network, &flows) {
        network = Some(Network::under(flows, node.is_some(), options, &mut notes));
    }
    refuse_unused_options(options, node.is_some(), network.as_ref())?;
    if let Some(node) = &mut node {
        node.choose_nics(&options.adapters, &mut notes)?;
        node.note_weak_gpus(&mut notes);
        node.note_far_nics(&mut notes);
    }
    let fabric = network
        .map(|network| network.into_fabric(node.as_ref(), options, &mut notes))
        .transpose()?;
    write::scenario(
        &origins,
        node.as_ref(),
        fabric.as_ref(),
        flows.as_ref(),
        options,
        notes,
    )
}

fn described_twice(what: &str, source: &Source) -> Error {
    let message = format!(
        "describes {what} a second time; give at most one node file, one fabric file and one flow list"
    );
    Error::input(message).at(&source.name)
}

/// The GPUs in a host that no file describes. Without `--gpu` or `--gpus`, a host is one GPU.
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
    let server = network.and_then(Network::server);
    let counts_gpus = has_node || server.is_some_and(|server| Some(server.gpus) != options.gpus);
    let counts_nics = has_node || server.is_some() || matches!(network, Some(Network::Fabric(_)));
    let names_adapters =
        has_node || matches!(network, Some(Network::Fabric(fabric)) if !fabric.is_from_simulator);
    if options.gpus.is_some() && counts_gpus {
        return refuse("--gpus", "the files count the GPUs");
    }
    if options.nics.is_some() && counts_nics {
        return refuse("--nics", "the files list the NICs, and --hca picks some");
    }
    if !options.adapters.is_empty() && !names_adapters {
        return refuse("--hca", "the files name no adapters");
    }
    if options.oversubscription.is_some() && !is_tree {
        return refuse(
            "--oversubscription",
            "only Slurm's trees and blocks leave the uplinks unstated",
        );
    }
    Ok(())
}

/// The value that occurs most often. Of equally common values, the first is returned.
fn commonest<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    // Real files hold a few distinct values. The cap keeps any other file from taking quadratic time.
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
