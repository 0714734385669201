//! Which algorithm a call gets, from the textbook or from NCCL.

use super::{Call, Choice, Layout, nccl};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, LibraryModel, Op};

/// Filling a textbook pipeline costs one part in this many.
const SLICES_PER_STAGE: f64 = 100.0;
/// Very long pipelines get fewer slices than that, to keep a run within seconds.
const MOST_SLICED_MESSAGES: f64 = 3e7;

/// An error names a key of the workload's table.
pub(crate) fn choose(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Result<Choice> {
    refuse_impossible(layout, call)?;
    if fabric.scenario.library.model == LibraryModel::Nccl && layout.members() > 1 {
        return Ok(nccl::choose(fabric, layout, call));
    }
    let usual = if Algorithm::Ring.does(call.op) {
        Algorithm::Ring
    } else {
        Algorithm::Direct
    };
    let mut choice = Choice::plain(
        fabric,
        layout,
        call,
        if call.algorithm == Algorithm::Auto {
            usual
        } else {
            call.algorithm
        },
    );
    if choice.is_pipelined(call.op) {
        let strands = f64::from(choice.strands(layout));
        let packets = call.size as f64 / strands / fabric.scenario.transport.mtu.0 as f64;
        let affordable = MOST_SLICED_MESSAGES / strands / f64::from(layout.members());
        choice.slices = (SLICES_PER_STAGE * f64::from(choice.depth.saturating_sub(1)))
            .min(packets)
            .min(affordable)
            .max(1.0) as u32;
    }
    Ok(choice)
}

fn refuse_impossible(layout: &Layout, Call { op, algorithm, .. }: Call) -> Result<()> {
    let is_single_nvls_op = algorithm == Algorithm::Nvls && op != Op::AllReduce;
    if !algorithm.does(op) || (is_single_nvls_op && layout.islands.len() > 1) {
        let able = Algorithm::ALL
            .iter()
            .filter(|other| other.does(op) && **other != algorithm)
            .map(ToString::to_string);
        let place = if algorithm.does(op) {
            " across nodes"
        } else {
            ""
        };
        return Err(Error::setting(
            "algorithm",
            format!(
                "{algorithm} cannot do {op}{place}; use {}",
                able.collect::<Vec<_>>().join(", ")
            ),
        ));
    }
    if matches!(algorithm, Algorithm::Nvls | Algorithm::NvlsTree) && !layout.has_hubs() {
        let message = format!(
            "{algorithm} sums in a scale-up switch, and these nodes have none; use ring or tree"
        );
        return Err(Error::setting("algorithm", message));
    }
    Ok(())
}
