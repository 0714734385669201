//! Which workloads wait for which, by their `after` keys.

use super::Workload;
use crate::error::{Error, Result, closest};
use fixedbitset::FixedBitSet;
use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};
use std::collections::BTreeMap;

/// Workloads are named by their index in the scenario.
#[derive(Debug, Default)]
pub(crate) struct JobOrder {
    /// For each workload, those that its `after` names.
    predecessors: Vec<Vec<usize>>,
    /// All workloads, each after its predecessors.
    sorted: Vec<usize>,
    /// For each workload, all that have ended before it starts.
    ancestors: Vec<FixedBitSet>,
}

impl JobOrder {
    /// The order of workloads that have passed `check`. A study may have dropped some since.
    pub(crate) fn of(workloads: &[Workload]) -> Self {
        Self::try_new(workloads).expect("a checked scenario has no cycle of workloads")
    }

    /// The error is a workload that waits for itself.
    fn try_new(workloads: &[Workload]) -> Result<Self, usize> {
        let by_name = by_name(workloads);
        let named = |name: &String| by_name.get(name.as_str()).into_iter().flatten().copied();
        let predecessors: Vec<Vec<usize>> = workloads
            .iter()
            .map(|workload| workload.after.0.iter().flat_map(named).collect())
            .collect();
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: Vec<NodeIndex> = workloads.iter().map(|_| graph.add_node(())).collect();
        for (&job, before) in nodes.iter().zip(&predecessors) {
            graph.extend_with_edges(before.iter().map(|&earlier| (nodes[earlier], job)));
        }
        let sorted = toposort(&graph, None).map_err(|cycle| cycle.node_id().index())?;
        let sorted: Vec<usize> = sorted.into_iter().map(NodeIndex::index).collect();
        let mut ancestors = vec![FixedBitSet::new(); workloads.len()];
        for &job in &sorted {
            let mut all: FixedBitSet = predecessors[job].iter().copied().collect();
            for &earlier in &predecessors[job] {
                all.union_with(&ancestors[earlier]);
            }
            ancestors[job] = all;
        }
        Ok(Self {
            predecessors,
            sorted,
            ancestors,
        })
    }

    pub(in crate::scenario) fn check(workloads: &[Workload]) -> Result<()> {
        let refuse = |job: usize, message| Error::setting(format!("workload.{job}.after"), message);
        let by_name = by_name(workloads);
        for (job, workload) in workloads.iter().enumerate() {
            for name in &workload.after.0 {
                let Some(named) = by_name.get(name.as_str()) else {
                    let hint = match closest(name, by_name.keys().copied()) {
                        Some(meant) => format!("did you mean `{meant}`?"),
                        None => "give the earlier workload that `name`".to_owned(),
                    };
                    return Err(refuse(
                        job,
                        format!("no workload is named `{name}`; {hint}"),
                    ));
                };
                if named.iter().any(|&earlier| workloads[earlier].background) {
                    let message = format!(
                        "`{name}` runs in the background and never ends; name a workload in the \
                         foreground"
                    );
                    return Err(refuse(job, message));
                }
            }
        }
        let cycle = "the workload waits for itself, directly or through other workloads; remove a name \
             from `after`";
        Self::try_new(workloads)
            .map(drop)
            .map_err(|job| refuse(job, cycle.to_owned()))
    }

    pub(crate) fn predecessors(&self, job: usize) -> &[usize] {
        &self.predecessors[job]
    }

    /// Whether `earlier` always ends before `later` starts.
    pub(crate) fn precedes(&self, earlier: usize, later: usize) -> bool {
        self.ancestors[later].contains(earlier)
    }

    /// Whether two workloads can run at the same time.
    pub(crate) fn may_overlap(&self, one: usize, other: usize) -> bool {
        !self.precedes(one, other) && !self.precedes(other, one)
    }

    /// When each workload starts, if each takes `time_s`.
    pub(crate) fn starts_s(
        &self,
        workloads: &[Workload],
        time_s: impl Fn(usize) -> f64,
    ) -> Vec<f64> {
        let mut starts_s = vec![0.0; workloads.len()];
        for &job in &self.sorted {
            let ends_s = self.predecessors[job]
                .iter()
                .map(|&earlier| starts_s[earlier] + time_s(earlier));
            starts_s[job] = ends_s.fold(workloads[job].start.seconds(), f64::max);
        }
        starts_s
    }
}

/// Several workloads may share a name, and `after` then waits for all of them.
fn by_name(workloads: &[Workload]) -> BTreeMap<&str, Vec<usize>> {
    let mut by_name: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (job, workload) in workloads.iter().enumerate() {
        if let Some(name) = &workload.name {
            by_name.entry(name).or_default().push(job);
        }
    }
    by_name
}
