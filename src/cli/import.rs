//! `fabricsim import`.

use super::input::inputs;
use super::output::{note, print};
use crate::command::observer::Unobserved;
use crate::command::{Verdict, import};
use crate::error::Result;
use crate::import::cluster::{GPUS, MAX_PER_NODE, Options};
use crate::scenario::Network;
use crate::units::{Rate, Ratio};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use std::path::PathBuf;

/// Print a scenario made from a cluster's own files, or from a training job's
///
/// Reads NCCL topology XML or `nvidia-smi topo -m` for the inside of a node, and Slurm's topology.conf,
/// `ibnetdiscover`, or a SimAI, ASTRA-sim or HPCC topology for the fabric. What they lack comes from the flags, or is
/// marked as assumed.
///
/// A training job is a Megatron-LM launch script or list of arguments, or torchtitan's TOML. A script is never run.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fabricsim import node.xml topology.conf --oversubscription 2 > cluster.toml\n  \
                  fabricsim import pretrain.sh --gpu h100 --nodes 64 > job.toml"
)]
pub(super) struct Args {
    /// A node file, a fabric file, or one of each; or a job's file. `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The GPU model
    #[arg(long, value_name = "MODEL", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(GPUS.iter().map(|gpu| gpu.preset)))]
    gpu: Option<String>,
    /// The nodes of a training job [default: those of its script]
    #[arg(long, value_name = "COUNT")]
    nodes: Option<std::num::NonZeroU32>,
    /// GPUs per host, without a node file [default: 8 with --gpu, else 1]
    #[arg(long, value_name = "COUNT", value_parser = per_node())]
    gpus: Option<usize>,
    /// NICs per host, for a Slurm file alone [default: one per GPU]
    #[arg(long, value_name = "COUNT", value_parser = per_node())]
    nics: Option<usize>,
    /// Keep only these adapters, as NCCL_IB_HCA does, such as mlx5_0,mlx5_3
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    hca: Vec<String>,
    /// The NICs' rate, such as 400Gbps
    #[arg(long, value_name = "RATE")]
    nic_bandwidth: Option<Rate>,
    /// The network's preset
    #[arg(long, value_name = "NAME", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Network::WORDS))]
    network: Option<String>,
    /// A leaf's capacity down over its capacity up, for a Slurm file [default: 1]
    #[arg(long, value_name = "RATIO")]
    oversubscription: Option<Ratio>,
}

fn per_node() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=MAX_PER_NODE as u64)
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let gpu = self.gpu.and_then(|name| {
            GPUS.iter()
                .find(|gpu| gpu.preset.eq_ignore_ascii_case(&name))
        });
        let options = Options {
            gpu,
            nodes: self.nodes.map(u32::from),
            gpus: self.gpus,
            nics: self.nics,
            adapters: self.hca,
            nic_bandwidth: self.nic_bandwidth,
            network: self.network.map(|name| name.to_lowercase()),
            oversubscription: self.oversubscription,
        };
        let files = inputs(self.files, None)?;
        let imported = import::Request { files, options }.execute(&Unobserved)?;
        for warning in &imported.warnings {
            note("warning", warning);
        }
        print(&imported.scenario)?;
        Ok(Verdict::Done)
    }
}
