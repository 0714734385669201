//! Which algorithm a call gets, from the textbook or from NCCL.

use super::{Call, Choice, Layout, nccl};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, LibraryModel, Op};

/// Filling a textbook pipeline costs one part in this many.
const SLICES_PER_STAGE: f64 = 100.0;

/// Decides how to carry out a call. An error names a key of the workload's table.
pub(crate) fn choose(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Result<Choice> {
    refuse_impossible(layout, call)?;
    if fabric.scenario.library.model == LibraryModel::Nccl && layout.members() > 1 {
        return nccl::choose(fabric, layout, call);
    }
    let algorithm = match call.algorithm {
        Algorithm::Auto if Algorithm::Ring.does(call.op) => Algorithm::Ring,
        Algorithm::Auto => Algorithm::Direct,
        algorithm => algorithm,
    };
    let mut choice = Choice::plain(fabric, layout, call, algorithm);
    if choice.is_pipelined(call.op) {
        let streams = f64::from(choice.streams_per_slice(layout));
        let wanted = SLICES_PER_STAGE * f64::from(choice.depth.saturating_sub(1));
        let packets = call.size as f64 / streams / fabric.scenario.transport.mtu.0 as f64;
        choice.slices = wanted.min(packets).max(1.0) as u32;
    }
    Ok(choice)
}

fn refuse_impossible(layout: &Layout, call: Call) -> Result<()> {
    let Call { op, algorithm, .. } = call;
    if algorithm == Algorithm::Schedule {
        return Ok(());
    }
    let needs_one_island = algorithm == Algorithm::Nvls && op != Op::AllReduce;
    if !algorithm.does(op) || (needs_one_island && layout.islands.len() > 1) {
        let others: Vec<String> = Algorithm::ALL
            .iter()
            .filter(|other| other.does(op) && **other != algorithm)
            .map(ToString::to_string)
            .collect();
        let place = if algorithm.does(op) {
            " across nodes"
        } else {
            ""
        };
        let message = format!(
            "{algorithm} cannot do {op}{place}; use {}",
            others.join(", ")
        );
        return Err(Error::setting("algorithm", message));
    }
    if matches!(algorithm, Algorithm::Nvls | Algorithm::NvlsTree) && !layout.has_hubs() {
        let message = format!(
            "{algorithm} reduces in a scale-up switch, and these nodes have none; use ring or tree"
        );
        return Err(Error::setting("algorithm", message));
    }
    if algorithm == Algorithm::Pat && layout.largest_island() > 1 {
        let message = "pat needs one rank on each node, as in NCCL; use ring or halving-doubling";
        return Err(Error::setting("algorithm", message));
    }
    Ok(())
}
