//! The options of `import`: what the user knows and the files do not say.

use crate::error::{Error, Result};
use crate::import::cluster::{self, GPUS, MAX_PER_NODE};
use crate::scenario::Network;
use crate::units::{Rate, Ratio};
#[cfg(feature = "cli")]
use clap::builder::PossibleValuesParser;

#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    /// The GPU model
    #[cfg_attr(feature = "cli", arg(long, value_name = "MODEL", ignore_case = true, value_parser = PossibleValuesParser::new(gpu_names())))]
    gpu: Option<String>,
    /// The number of nodes of a training job [default: the number in its script]
    #[cfg_attr(feature = "cli", arg(long, value_name = "COUNT"))]
    nodes: Option<u32>,
    /// GPUs per host, if no file describes a node [default: 8 with --gpu, else 1]
    #[cfg_attr(feature = "cli", arg(long, value_name = "COUNT"))]
    gpus: Option<u32>,
    /// NICs per host, if the only file is Slurm's [default: one per GPU]
    #[cfg_attr(feature = "cli", arg(long, value_name = "COUNT"))]
    nics: Option<u32>,
    /// Keep only these adapters, as NCCL_IB_HCA does, such as mlx5_0,mlx5_3
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "NAMES", value_delimiter = ',')
    )]
    hca: Vec<String>,
    /// The line rate of each NIC, such as 400Gbps
    #[cfg_attr(feature = "cli", arg(long, value_name = "RATE"))]
    nic_bandwidth: Option<Rate>,
    /// The network preset, which sets the transport and the latencies
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME", ignore_case = true, value_parser = PossibleValuesParser::new(Network::WORDS)))]
    network: Option<String>,
    /// A leaf switch's downlink capacity over its uplink capacity, for a Slurm file [default: 1]
    #[cfg_attr(feature = "cli", arg(long, value_name = "RATIO"))]
    oversubscription: Option<Ratio>,
}

impl Options {
    pub(super) fn checked(self) -> Result<cluster::Options> {
        let gpu = one_of("gpu", self.gpu, &gpu_names())?;
        let network = one_of("network", self.network, Network::WORDS)?;
        if self.nodes == Some(0) {
            return Err(Error::option("nodes", "write a count of 1 or more"));
        }
        Ok(cluster::Options {
            gpu: gpu.map(|index| &GPUS[index]),
            nodes: self.nodes,
            gpus: per_node("gpus", self.gpus)?,
            nics: per_node("nics", self.nics)?,
            adapters: self.hca,
            nic_bandwidth: self.nic_bandwidth,
            network: network.map(|index| Network::WORDS[index].to_owned()),
            oversubscription: self.oversubscription,
        })
    }
}

fn gpu_names() -> Vec<&'static str> {
    GPUS.iter().map(|gpu| gpu.preset).collect()
}

/// The index of the name, if one is given.
fn one_of(option: &str, name: Option<String>, names: &[&str]) -> Result<Option<usize>> {
    let Some(name) = name else { return Ok(None) };
    match names
        .iter()
        .position(|known| known.eq_ignore_ascii_case(&name))
    {
        Some(index) => Ok(Some(index)),
        None => {
            let message = format!("got `{name}`; write one of {}", names.join(", "));
            Err(Error::option(option, message))
        }
    }
}

fn per_node(option: &str, count: Option<u32>) -> Result<Option<usize>> {
    let count = count.map(|count| count as usize);
    if count.is_some_and(|count| !(1..=MAX_PER_NODE).contains(&count)) {
        let message = format!("write a count from 1 to {MAX_PER_NODE}");
        return Err(Error::option(option, message));
    }
    Ok(count)
}
