//! Measures a collective on an engine of its own, so that its time can be reused for many calls.

use super::{Runtime, Step, Topic};
use crate::collective::Call;
use crate::engine::{self, JobId, Signal};
use crate::error::{Error, Result};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::topology::LinkId;
use crate::units::Duration;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// One call by one group within a scale-up domain.
#[derive(Clone)]
pub(super) struct Measurement {
    /// Like groups share this.
    result: Rc<Measured>,
    /// The index of the first link of the group's first node.
    first_link: usize,
}

struct Measured {
    time: Duration,
    /// The links that carried anything, counted from the first node's first, with their bytes.
    link_bytes: Vec<(usize, f64)>,
    packet_hops: u64,
}

impl Measurement {
    /// The time until the last member is done, if all enter together.
    pub(super) fn time(&self) -> Duration {
        self.result.time
    }

    pub(super) fn packet_hops(&self) -> u64 {
        self.result.packet_hops
    }

    pub(super) fn link_bytes(&self) -> impl Iterator<Item = (LinkId, f64)> {
        let links = self.result.link_bytes.iter();
        links.map(|&(link, bytes)| (LinkId::new(self.first_link + link), bytes))
    }
}

/// All that decides how long a call takes inside a scale-up domain.
#[derive(PartialEq, Eq, Hash)]
struct Case {
    call: Call,
    /// The group's GPUs, counted from the first of its first node.
    gpus: Vec<u32>,
    /// The impairments inside each of its nodes, as a link of the node and the impairment's index.
    impairments: Vec<Vec<(usize, u32)>>,
}

pub(super) struct Measurer<'a> {
    fabric: &'a Fabric<'a>,
    job: JobId,
    links_per_node: usize,
    known: FxHashMap<Case, Rc<Measured>>,
}

impl<'a> Measurer<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, job: JobId) -> Self {
        let topology = &fabric.topology;
        let inner_links = topology.graph.edge_count() - topology.fabric_links().count();
        Self {
            fabric,
            job,
            links_per_node: inner_links / topology.nodes as usize,
            known: FxHashMap::default(),
        }
    }

    /// Measures a call by GPUs of one scale-up domain. One group stands for all that are like it.
    ///
    /// There is no answer if a link of their nodes has jitter or changes, since calls then differ.
    pub(super) fn measure(&mut self, gpus: &[u32], call: Call) -> Result<Option<Measurement>> {
        let topology = &self.fabric.topology;
        let mut nodes: Vec<u32> = gpus.iter().map(|&gpu| topology.node_of(gpu)).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let impairments = nodes.iter().map(|&node| self.steady_impairments_in(node));
        let Some(impairments) = impairments.collect() else {
            return Ok(None);
        };
        let first_gpu = nodes[0] * topology.gpus_per_node;
        let first_link = nodes[0] as usize * self.links_per_node;
        let case = Case {
            call,
            gpus: gpus.iter().map(|gpu| gpu - first_gpu).collect(),
            impairments,
        };
        let result = match self.known.get(&case) {
            Some(known) => Rc::clone(known),
            None => Rc::new(self.simulate(gpus, call, first_link)?),
        };
        self.known.insert(case, Rc::clone(&result));
        Ok(Some(Measurement { result, first_link }))
    }

    fn steady_impairments_in(&self, node: u32) -> Option<Vec<(usize, u32)>> {
        let mut found = Vec::new();
        for place in 0..self.links_per_node {
            let link = LinkId::new(node as usize * self.links_per_node + place);
            for (index, impairment) in self.fabric.impairments(link) {
                if impairment.is_timed() || impairment.jitter().is_some() {
                    return None;
                }
                found.push((place, index));
            }
        }
        Some(found)
    }

    fn simulate(&self, gpus: &[u32], call: Call, first_link: usize) -> Result<Measured> {
        // Nothing inside a steady node is random, so the keys do not matter.
        let records_messages = false;
        let engine = engine::start(self.fabric, Key::default(), records_messages, &|| Ok(()));
        let mut runtime = Runtime::new(self.fabric, engine);
        let group = runtime.group(self.job, gpus.to_vec())?;
        let plan = runtime.plan(group, call)?;
        runtime.engine.promise_no_other_plans();
        let operation = runtime.launch(self.job, plan, Key::default(), Topic::Collective)?;
        for member in 0..gpus.len() as u32 {
            runtime.enter(operation, member)?;
        }

        let mut unfinished = gpus.len();
        while unfinished > 0 {
            match runtime.advance()? {
                Step::Signal { signal, .. } => {
                    debug_assert!(matches!(signal, Signal::Finished { .. }));
                    unfinished -= 1;
                }
                Step::Tick => {}
                Step::Stuck => {
                    let waits = runtime.engine.waits().join("; ");
                    let message = format!("deadlock in the first {}: {waits}", call.op);
                    return Err(Error::job_failed(message));
                }
            }
        }

        let time = runtime.now().elapsed();
        let is_cut_short = false;
        let traffic = runtime.engine.finish(is_cut_short)?;
        let links = traffic.link_bytes.into_iter().skip(first_link).enumerate();
        Ok(Measured {
            time,
            link_bytes: links.filter(|&(_, bytes)| bytes > 0.0).collect(),
            packet_hops: traffic.counters.packet_hops,
        })
    }
}
