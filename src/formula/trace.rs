//! A trace: no rank ends before its longest chain of nodes, or before its GPU or host has computed
//! everything.

use super::{Estimate, collective};
use crate::collective::{Call, Layout};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Task, Trace, TraceNode, TraceReplay};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

/// `gpus` are the cluster's, in the job's order.
pub(super) fn trace(fabric: &Fabric<'_>, replay: &TraceReplay, gpus: &[u32]) -> Result<Estimate> {
    let trace = replay.loaded_trace()?;
    let transfers_s = time_transfers(fabric, trace, gpus)?;
    let longest_s = trace
        .ranks
        .iter()
        .map(|nodes| rank_s(nodes, &transfers_s))
        .fold(0.0, f64::max);
    let formula = "the longest dependency chain in one rank's trace, with each transfer timed by its \
         formula and no waiting for other ranks";
    Ok(Estimate {
        bandwidth_s: longest_s,
        formula: formula.to_owned(),
        ..Estimate::default()
    })
}

/// The time of each of the trace's transfers. A group's repeated calls are worked out once.
fn time_transfers(fabric: &Fabric<'_>, trace: &Trace, gpus: &[u32]) -> Result<Vec<f64>> {
    let mut layouts = Vec::new();
    for ranks in &trace.groups {
        let members = ranks.iter().map(|&rank| gpus[rank as usize]).collect();
        layouts.push(Layout::new(fabric.scenario, &fabric.topology, members)?);
    }
    let mut known = FxHashMap::default();
    let mut transfers_s = Vec::new();
    for transfer in &trace.transfers {
        let call = Call {
            op: transfer.op,
            size: transfer.size,
            algorithm: transfer.algorithm,
            barrier: false,
        };
        let time_s = match known.entry((transfer.group, call)) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let layout = &layouts[transfer.group as usize];
                *entry.insert(collective(fabric, layout, call)?.time_s())
            }
        };
        transfers_s.push(time_s);
    }
    Ok(transfers_s)
}

/// The least time that one rank needs.
fn rank_s(nodes: &[TraceNode], transfers_s: &[f64]) -> f64 {
    let mut ready_s = vec![0.0f64; nodes.len()];
    let mut chain_s = 0.0f64;
    let mut gpu_s = 0.0;
    let mut host_s = 0.0;
    for (index, node) in nodes.iter().enumerate() {
        let time_s = match node.task {
            Task::Nothing => 0.0,
            Task::Compute { time, on_host } => {
                if on_host {
                    host_s += time.seconds();
                } else {
                    gpu_s += time.seconds();
                }
                time.seconds()
            }
            Task::Join { transfer, .. } => transfers_s[transfer as usize],
        };
        let end_s = ready_s[index] + time_s;
        for &dependent in &node.dependents {
            let dependent = dependent as usize;
            ready_s[dependent] = ready_s[dependent].max(end_s);
        }
        chain_s = chain_s.max(end_s);
    }
    chain_s.max(gpu_s).max(host_s)
}
