//! Runs a collective ahead of time on a network of its own, so that its time can stand for many calls.

use super::{Runtime, Signal, Step};
use crate::collective::Call;
use crate::engine::Traffic;
use crate::error::{Error, Result};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::topology::LinkId;
use crate::units::Duration;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::rc::Rc;

/// The traffic that was not simulated.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reused {
    /// Calls, counted per group.
    pub(crate) calls: u64,
    /// Of a tree of which a sample was simulated: the islands in the sample, and all.
    pub(crate) islands: Option<[u32; 2]>,
    pub(super) packet_hops: f64,
    /// By link; empty if nothing was reused.
    pub(super) link_bytes: Vec<f64>,
}

impl Reused {
    pub(super) fn book(&mut self, fabric: &Fabric<'_>, rehearsed: &Rehearsed, calls: u64) {
        self.link_bytes
            .resize(fabric.topology.graph.edge_count(), 0.0);
        rehearsed
            .link_bytes
            .iter()
            .for_each(|&(link, bytes)| self.link_bytes[link] += bytes * calls as f64);
        self.packet_hops += rehearsed.packet_hops * calls as f64;
        self.calls += calls * rehearsed.times.len() as u64;
    }

    /// Moves the bytes and packets into a run's totals.
    pub(crate) fn add_to(&mut self, traffic: &mut Traffic) {
        let link_bytes = std::mem::take(&mut self.link_bytes);
        traffic
            .link_bytes
            .iter_mut()
            .zip(link_bytes)
            .for_each(|(total, bytes)| *total += bytes);
        traffic.counters.packet_hops += std::mem::take(&mut self.packet_hops).round() as u64;
    }
}

/// One call, made by several groups at once. Numbers are means over the takes.
#[derive(Debug, Clone, Default)]
pub(super) struct Rehearsed {
    /// By group, until its last member is done.
    pub(super) times: Vec<Duration>,
    /// The most by which a group's takes differ.
    pub(super) spread: Duration,
    /// Of the links that carried anything.
    pub(super) link_bytes: Vec<(usize, f64)>,
    packet_hops: f64,
    /// Whether only sound nodes took part, in which nothing is random.
    pub(super) is_certain: bool,
}

/// A call, and the places in their node of the GPUs of each group there.
type NodeShape = (Call, Vec<Vec<u32>>);

pub(super) struct Rehearsals<'a> {
    fabric: &'a Fabric<'a>,
    job: u32,
    /// The run's own, so that connections take the paths that they would take there.
    run_key: Key,
    links_per_node: usize,
    impaired_nodes: FxHashSet<u32>,
    /// Links are counted from the node's first. None if the call leaves the node's links.
    in_sound_nodes: FxHashMap<NodeShape, Option<Rc<Rehearsed>>>,
}

impl<'a> Rehearsals<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, job: u32, run_key: Key) -> Self {
        let graph = &fabric.topology.graph;
        let nodes = |link: LinkId| {
            <[_; 2]>::from(fabric.topology.ends(link)).map(|device| graph[device].node)
        };
        let links_per_node = graph
            .edge_indices()
            .take_while(|&link| nodes(link) == [Some(0); 2])
            .count();
        let inner = graph
            .edge_indices()
            .filter(|&link| !graph[link].kind.is_fabric());
        let impaired = inner.filter(|&link| fabric.impairments(link).next().is_some());
        let impaired_nodes = impaired.flat_map(nodes).flatten().collect();
        Self {
            fabric,
            job,
            run_key,
            links_per_node,
            impaired_nodes,
            in_sound_nodes: FxHashMap::default(),
        }
    }

    /// `groups` are of the cluster's GPUs. If each is within one node, one sound node stands for all like it.
    pub(super) fn rehearse(
        &mut self,
        groups: &[&[u32]],
        call: Call,
        takes: u32,
    ) -> Result<Rehearsed> {
        let topology = &self.fabric.topology;
        let mut by_node: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        for (index, group) in groups.iter().enumerate() {
            let node = topology.node_of(group[0]);
            if group.iter().any(|&gpu| topology.node_of(gpu) != node) {
                return self.perform(groups, call, takes);
            }
            by_node.entry(node).or_default().push(index);
        }
        let mut whole = Rehearsed {
            times: vec![Duration::ZERO; groups.len()],
            ..Rehearsed::default()
        };
        let mut merge = |part: &Rehearsed, indices: &[usize], first_link: usize| {
            indices
                .iter()
                .zip(&part.times)
                .for_each(|(&index, &time)| whole.times[index] = time);
            whole.link_bytes.extend(
                part.link_bytes
                    .iter()
                    .map(|&(link, bytes)| (first_link + link, bytes)),
            );
            whole.packet_hops += part.packet_hops;
            whole.spread = whole.spread.max(part.spread);
        };
        let pick = |indices: &[usize]| {
            indices
                .iter()
                .map(|&index| groups[index])
                .collect::<Vec<_>>()
        };
        let mut unlike = Vec::new();
        for (node, indices) in by_node {
            match self.in_sound_node(node, &pick(&indices), call)? {
                Some(part) => merge(&part, &indices, node as usize * self.links_per_node),
                None => unlike.extend(indices),
            }
        }
        let is_certain = unlike.is_empty();
        if !is_certain {
            merge(&self.perform(&pick(&unlike), call, takes)?, &unlike, 0);
        }
        Ok(Rehearsed {
            is_certain,
            ..whole
        })
    }

    fn in_sound_node(
        &mut self,
        node: u32,
        groups: &[&[u32]],
        call: Call,
    ) -> Result<Option<Rc<Rehearsed>>> {
        if self.impaired_nodes.contains(&node) {
            return Ok(None);
        }
        let places = |group: &&[u32]| {
            group
                .iter()
                .map(|gpu| gpu % self.fabric.topology.gpus_per_node)
                .collect()
        };
        let shape = (call, groups.iter().map(places).collect());
        if let Some(known) = self.in_sound_nodes.get(&shape) {
            return Ok(known.clone());
        }
        let (mut rehearsed, first) = (
            self.perform(groups, call, 1)?,
            node as usize * self.links_per_node,
        );
        rehearsed
            .link_bytes
            .iter_mut()
            .for_each(|(link, _)| *link = link.wrapping_sub(first));
        let stays_inside = rehearsed
            .link_bytes
            .iter()
            .all(|&(link, _)| link < self.links_per_node);
        Ok(self
            .in_sound_nodes
            .entry(shape)
            .or_insert(stays_inside.then(|| Rc::new(rehearsed)))
            .clone())
    }

    /// All groups start each take together.
    fn perform(&self, groups: &[&[u32]], call: Call, takes: u32) -> Result<Rehearsed> {
        let mut runtime = Runtime::new(self.fabric, self.run_key);
        let mut plan = |gpus: &&[u32]| {
            runtime
                .group(self.job, gpus.to_vec())
                .and_then(|id| runtime.plan(id, call))
        };
        let plans: Vec<_> = groups.iter().map(&mut plan).collect::<Result<_>>()?;
        runtime.seal_for(&plans);
        let mut times = vec![vec![Duration::ZERO; takes as usize]; groups.len()];
        for take in 0..takes {
            let (start, mut unfinished) = (runtime.now(), 0);
            for ((tag, &plan), gpus) in (0..).zip(&plans).zip(groups) {
                let operation = runtime.launch(plan, Key(call.size).with(gpus[0]).with(take), tag);
                (0..gpus.len() as u32).try_for_each(|member| runtime.enter(operation, member))?;
                unfinished += gpus.len();
            }
            while unfinished > 0 {
                match runtime.advance()? {
                    Step::Signal {
                        signal: Signal::Finished { tag, .. },
                        ..
                    } => {
                        times[tag as usize][take as usize] = runtime.now() - start;
                        unfinished -= 1;
                    }
                    Step::Stuck => {
                        let wait = runtime
                            .network
                            .stuck_connections()
                            .next()
                            .unwrap_or_default();
                        return Err(Error::job_failed(format!(
                            "deadlock in the first {}: {wait}",
                            call.op
                        )));
                    }
                    _ => {}
                }
            }
        }
        let (traffic, count) = (runtime.network.finish(false)?, f64::from(takes));
        let spread = |times: &Vec<Duration>| Some(*times.iter().max()? - *times.iter().min()?);
        let used = traffic
            .link_bytes
            .into_iter()
            .enumerate()
            .filter(|(_, bytes)| *bytes > 0.0);
        Ok(Rehearsed {
            spread: times.iter().filter_map(spread).max().unwrap_or_default(),
            times: times
                .into_iter()
                .map(|times| Duration(times.into_iter().sum::<Duration>().0 / u64::from(takes)))
                .collect(),
            link_bytes: used.map(|(link, bytes)| (link, bytes / count)).collect(),
            packet_hops: traffic.counters.packet_hops as f64 / count,
            is_certain: false,
        })
    }
}
