//! Measures a collective on an engine of its own, so that its time can be reused for many calls.

use super::{Runtime, Step, Topic};
use crate::collective::Call;
use crate::engine::{self, JobId, PlanId, Signal};
use crate::error::{Error, Result};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::topology::LinkId;
use crate::units::Duration;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::rc::Rc;

/// One call, made by several groups at once. Its numbers are means over the trials.
#[derive(Debug, Clone, Default)]
pub(super) struct Measurement {
    /// For each group, the time until its last member is done.
    pub(super) times: Vec<Duration>,
    /// The most by which the trials of one group differ.
    pub(super) spread: Duration,
    /// The index of each link that carried anything, with its bytes.
    pub(super) link_bytes: Vec<(usize, f64)>,
    pub(super) packet_hops: f64,
    /// Whether the call stayed inside healthy nodes, where nothing is random.
    pub(super) is_deterministic: bool,
}

impl Measurement {
    /// Takes in the measurement of the groups at `indices`, whose links count from `first_link`.
    fn merge(&mut self, part: &Self, indices: &[usize], first_link: usize) {
        for (&index, &time) in indices.iter().zip(&part.times) {
            self.times[index] = time;
        }
        for &(link, bytes) in &part.link_bytes {
            self.link_bytes.push((first_link + link, bytes));
        }
        self.packet_hops += part.packet_hops;
        self.spread = self.spread.max(part.spread);
    }
}

/// The longest of some times less the shortest.
pub(super) fn spread_of(times: &[Duration]) -> Duration {
    let longest = times.iter().copied().max().unwrap_or_default();
    let shortest = times.iter().copied().min().unwrap_or_default();
    longest - shortest
}

/// All that decides how long a call takes inside a healthy node.
#[derive(PartialEq, Eq, Hash)]
struct CallInNode {
    call: Call,
    /// For each group, the places of its GPUs in the node.
    places: Vec<Vec<u32>>,
}

pub(super) struct Measurer<'a> {
    fabric: &'a Fabric<'a>,
    job: JobId,
    /// With the run's own key, connections take the paths that they would take in the run.
    run_key: Key,
    links_per_node: usize,
    impaired_nodes: FxHashSet<u32>,
    /// Links are counted from the node's first. A call that leaves the node's links has `None`.
    in_healthy_nodes: FxHashMap<CallInNode, Option<Rc<Measurement>>>,
}

impl<'a> Measurer<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, job: JobId, run_key: Key) -> Self {
        let graph = &fabric.topology.graph;
        let nodes_of = |link: LinkId| {
            let (from, to) = fabric.topology.ends(link);
            [graph[from].node, graph[to].node]
        };
        let links_per_node = graph
            .edge_indices()
            .take_while(|&link| nodes_of(link) == [Some(0); 2])
            .count();
        let impaired_nodes = graph
            .edge_indices()
            .filter(|&link| !graph[link].kind.is_fabric())
            .filter(|&link| fabric.impairments(link).next().is_some())
            .flat_map(nodes_of)
            .flatten()
            .collect();
        Self {
            fabric,
            job,
            run_key,
            links_per_node,
            impaired_nodes,
            in_healthy_nodes: FxHashMap::default(),
        }
    }

    /// Measures a call by groups of the cluster's GPUs.
    ///
    /// If each group lies within one node, one healthy node stands for all that are like it.
    pub(super) fn measure(
        &mut self,
        groups: &[&[u32]],
        call: Call,
        trials: u32,
    ) -> Result<Measurement> {
        let topology = &self.fabric.topology;
        let mut groups_by_node: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        for (index, group) in groups.iter().enumerate() {
            let node = topology.node_of(group[0]);
            if group.iter().any(|&gpu| topology.node_of(gpu) != node) {
                return self.simulate(groups, call, trials);
            }
            groups_by_node.entry(node).or_default().push(index);
        }

        let pick = |indices: &[usize]| -> Vec<&[u32]> {
            indices.iter().map(|&index| groups[index]).collect()
        };
        let mut whole = Measurement {
            times: vec![Duration::ZERO; groups.len()],
            ..Measurement::default()
        };
        let mut remaining = Vec::new();
        for (node, indices) in groups_by_node {
            match self.in_healthy_node(node, &pick(&indices), call)? {
                Some(part) => whole.merge(&part, &indices, self.first_link_of(node)),
                None => remaining.extend(indices),
            }
        }
        if remaining.is_empty() {
            whole.is_deterministic = true;
        } else {
            let part = self.simulate(&pick(&remaining), call, trials)?;
            whole.merge(&part, &remaining, 0);
        }
        Ok(whole)
    }

    fn first_link_of(&self, node: u32) -> usize {
        node as usize * self.links_per_node
    }

    /// There is no answer if the node is impaired, or if the call uses links outside it.
    fn in_healthy_node(
        &mut self,
        node: u32,
        groups: &[&[u32]],
        call: Call,
    ) -> Result<Option<Rc<Measurement>>> {
        if self.impaired_nodes.contains(&node) {
            return Ok(None);
        }
        let gpus_per_node = self.fabric.topology.gpus_per_node;
        let places = groups
            .iter()
            .map(|group| group.iter().map(|gpu| gpu % gpus_per_node).collect())
            .collect();
        let call_in_node = CallInNode { call, places };
        if let Some(known) = self.in_healthy_nodes.get(&call_in_node) {
            return Ok(known.clone());
        }

        let mut measurement = self.simulate(groups, call, 1)?;
        let mut stays_inside = true;
        for (link, _) in &mut measurement.link_bytes {
            // A link of an earlier node wraps round to a large index.
            *link = link.wrapping_sub(self.first_link_of(node));
            stays_inside &= *link < self.links_per_node;
        }
        let answer = if stays_inside {
            Some(Rc::new(measurement))
        } else {
            None
        };
        self.in_healthy_nodes.insert(call_in_node, answer.clone());
        Ok(answer)
    }

    /// Runs the trials one after another on a new engine.
    fn simulate(&self, groups: &[&[u32]], call: Call, trials: u32) -> Result<Measurement> {
        let records_messages = false;
        let engine = engine::start(self.fabric, self.run_key, records_messages);
        let mut runtime = Runtime::new(self.fabric, engine);
        let mut plans = Vec::new();
        for gpus in groups {
            let group = runtime.group(self.job, gpus.to_vec())?;
            plans.push(runtime.plan(group, call)?);
        }
        runtime.engine.promise_no_other_plans();

        let mut times_by_group = vec![Vec::new(); groups.len()];
        for trial in 0..trials {
            let times = self.run_trial(&mut runtime, groups, &plans, call, trial)?;
            for (group_times, time) in times_by_group.iter_mut().zip(times) {
                group_times.push(time);
            }
        }

        let is_cut_short = false;
        let traffic = runtime.engine.finish(is_cut_short)?;
        let mean = |times: &[Duration]| {
            let total: Duration = times.iter().copied().sum();
            Duration(total.0 / u64::from(trials))
        };
        let spreads = times_by_group.iter().map(|times| spread_of(times));
        let link_bytes = traffic
            .link_bytes
            .into_iter()
            .enumerate()
            .filter(|&(_, bytes)| bytes > 0.0)
            .map(|(link, bytes)| (link, bytes / f64::from(trials)))
            .collect();
        Ok(Measurement {
            times: times_by_group.iter().map(|times| mean(times)).collect(),
            spread: spreads.max().unwrap_or_default(),
            link_bytes,
            packet_hops: traffic.counters.packet_hops as f64 / f64::from(trials),
            is_deterministic: false,
        })
    }

    /// Starts all groups together, and returns the time that each takes.
    fn run_trial(
        &self,
        runtime: &mut Runtime<'_>,
        groups: &[&[u32]],
        plans: &[PlanId],
        call: Call,
        trial: u32,
    ) -> Result<Vec<Duration>> {
        let start = runtime.now();
        let mut unfinished = 0;
        for (group, (&plan, gpus)) in (0..).zip(plans.iter().zip(groups)) {
            let key = Key(call.size).with(gpus[0]).with(trial);
            let operation = runtime.launch(self.job, plan, key, Topic::Measured { group });
            for member in 0..gpus.len() as u32 {
                runtime.enter(operation, member)?;
            }
            unfinished += gpus.len();
        }

        let mut times = vec![Duration::ZERO; groups.len()];
        while unfinished > 0 {
            match runtime.advance()? {
                Step::Signal {
                    topic: Topic::Measured { group },
                    signal: Signal::Finished { .. },
                    ..
                } => {
                    times[group as usize] = runtime.now() - start;
                    unfinished -= 1;
                }
                Step::Signal { topic, signal, .. } => {
                    unreachable!("a measurement does not wait for {signal:?} about {topic:?}")
                }
                Step::Tick => {}
                Step::Stuck => {
                    let wait = runtime
                        .engine
                        .waits()
                        .into_iter()
                        .next()
                        .unwrap_or_default();
                    let message = format!("deadlock in the first {}: {wait}", call.op);
                    return Err(Error::job_failed(message));
                }
            }
        }
        Ok(times)
    }
}
