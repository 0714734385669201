//! The nodes and GPUs that Slurm, torchrun, DeepSpeed or mpirun is asked for.

use crate::import::Source;
use crate::import::launch::Size;
use crate::import::launch::arguments::{Arguments, words};
use crate::import::source::pattern;

const NODE_FLAGS: [&str; 3] = ["nnodes", "num-nodes", "nodes"];
/// A launcher starts this many ranks on each node.
const RANK_FLAGS: [&str; 2] = ["nproc-per-node", "num-gpus"];
const GPU_FLAGS: [&str; 2] = ["gpus-per-node", "gres"];

pub(super) fn is_launchers(flag: &str) -> bool {
    NODE_FLAGS.contains(&flag) || RANK_FLAGS.contains(&flag)
}

/// A later flag overrules an earlier one of the same name.
pub(super) fn read(flags: &str, source: &Source) -> Size {
    let flags = pattern!(r"(^|\s)-N ?(\d)").replace_all(flags, " --nodes $2");
    let flags = pattern!(r"(^|\s)-np? ?(\d)").replace_all(&flags, " --ntasks $2");
    let flags = pattern!(r"(^|\s)--?npernode ").replace_all(&flags, " --ntasks-per-node ");
    let arguments = Arguments::new(source, 1, words(&flags));
    // A count may follow a type of GPU, as in `gpu:h100:8`, or the least of a range of nodes.
    let count = |name: &&str| -> Option<u32> {
        let value = arguments.values(name)?.first()?;
        let last = value.rsplit([':', '-']).next()?;
        last.parse().ok().filter(|&count| count > 0)
    };
    let tasks = count(&"ntasks");
    let nodes = NODE_FLAGS.iter().find_map(count);
    // One task on a node is a launcher that starts the ranks.
    let tasks_per_node = count(&"ntasks-per-node").or_else(|| Some(tasks? / nodes?));
    let tasks_per_node = tasks_per_node.filter(|&tasks| tasks > 1);
    let devices = pattern!(r"(?:CUDA_VISIBLE_DEVICES=|--include[ =][\w.-]+:)(\d+(?:,\d+)*)");
    let listed = devices
        .captures(&flags)
        .map(|found| found[1].split(',').count() as u32);
    let ranks = RANK_FLAGS.iter().find_map(count).or(tasks_per_node);
    let gpus_per_node = ranks.or(listed).or(GPU_FLAGS.iter().find_map(count));
    let for_tasks = || Some(tasks?.div_ceil(gpus_per_node.unwrap_or(8)));
    Size {
        nodes: nodes.or_else(for_tasks),
        gpus_per_node,
    }
}
