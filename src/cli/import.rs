//! `fabricsim import`.

use super::input::inputs;
use super::output::{note, print};
use crate::command::observer::Unobserved;
use crate::command::{Verdict, import};
use crate::error::Result;
use std::path::PathBuf;

/// Make a scenario from a cluster's topology files or a training job's launch script, and print it
///
/// For the inside of a node: NCCL's topology XML, or the output of `nvidia-smi topo -m`.
///
/// For the fabric: Slurm's topology.conf or topology.yaml, the output of `ibnetdiscover` or `iblinkinfo`, or a topology of
/// SimAI, ASTRA-sim, HPCC, ns3-datacenter or htsim. Values that the files lack come from the flags, or are marked as assumed.
///
/// For the work: a Megatron-LM launch script or list of arguments, torchtitan's TOML, an htsim connection matrix, or an
/// HPCC flow list. A script is never run.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fabricsim import node.xml topology.conf --oversubscription 2 > cluster.toml\n  \
                  fabricsim import pretrain.sh --gpu h100 --nodes 64 > job.toml"
)]
pub(super) struct Args {
    /// A node file, a fabric file and a flow list, or some of those; or a training job's file. `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: import::Options,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let options = self.options;
        let files = inputs(self.files, None)?;
        let imported = import::Request { files, options }.execute(&Unobserved)?;
        for warning in &imported.warnings {
            note("warning", warning);
        }
        print(&imported.scenario)?;
        Ok(Verdict::Done)
    }
}
