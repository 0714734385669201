//! A trace: no rank ends before its longest chain of nodes, or before its GPU or host has computed everything.

use super::{Estimate, collective};
use crate::collective::{Call, Layout};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Task, TraceReplay, TraceTransfer};
use rustc_hash::FxHashMap;

pub(super) fn trace(fabric: &Fabric<'_>, workload: &TraceReplay, gpus: &[u32]) -> Result<Estimate> {
    let trace = workload.loaded_trace()?;
    let layout = |ranks: &Vec<u32>| {
        Layout::new(
            fabric.scenario,
            &fabric.topology,
            ranks.iter().map(|&rank| gpus[rank as usize]).collect(),
        )
    };
    let layouts: Vec<Layout> = trace.groups.iter().map(layout).collect::<Result<_>>()?;
    let (mut known, mut transfers_s) = (FxHashMap::default(), Vec::new());
    for &TraceTransfer {
        group,
        op,
        size,
        algorithm,
        ..
    } in &trace.transfers
    {
        let call = Call {
            op,
            size,
            algorithm,
            barrier: false,
        };
        let work_out =
            || collective(fabric, &layouts[group as usize], call).map(|estimate| estimate.time_s());
        let time_s = known
            .get(&(group, call))
            .copied()
            .map_or_else(work_out, Ok)?;
        known.insert((group, call), time_s);
        transfers_s.push(time_s);
    }
    let mut longest_s = 0.0f64;
    for nodes in &trace.ranks {
        let (mut ready_s, mut busy_s) = (vec![0.0f64; nodes.len()], [0.0; 2]);
        for (index, node) in nodes.iter().enumerate() {
            let time_s = match node.task {
                Task::Nothing => 0.0,
                Task::Compute { time, on_host } => {
                    busy_s[usize::from(on_host)] += time.seconds();
                    time.seconds()
                }
                Task::Join { transfer, .. } => transfers_s[transfer as usize],
            };
            let end_s = ready_s[index] + time_s;
            node.dependents
                .iter()
                .for_each(|&next| ready_s[next as usize] = ready_s[next as usize].max(end_s));
            longest_s = longest_s.max(end_s);
        }
        longest_s = longest_s.max(busy_s[0]).max(busy_s[1]);
    }
    let formula = "the longest chain of one rank's nodes, each transfer by its formula, and no rank waiting for another";
    Ok(Estimate {
        bandwidth_s: longest_s,
        formula: formula.to_owned(),
        ..Estimate::default()
    })
}
