//! What an operation's time consists of when it has the fabric to itself.
//!
//! This needs only routes and loads, so it serves the critical path at every level. For each phase:
//!
//! ```text
//! transfer  the bytes on its busiest NIC, PCIe, NVLink or slowed link ÷ that link's rate
//! sending   the slowest stream's time at its own pace; the excess over `transfer` is latency if a
//!           window sets that pace, and else software
//! queueing  the bytes on its busiest switch port ÷ that port's rate, less all else
//! chain     the messages that must follow each other: one, a pipeline's depth, or a ring's steps
//! ```
//!
//! A ring takes the longer of its sending and its chain. Other phases take their sum.

use super::phase::{Coupling, Group, Phase};
use super::plan::Compiler;
use super::port::Ports;
use crate::collective::ByReach;
use crate::engine::{Flow, Plan};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::Fabric;
use crate::topology::{DeviceKind, LinkId};
use crate::units::{Duration, Instant};
use std::ops::Add;

/// A window sets a stream's pace if it lasts for no more than this many round trips.
const WINDOW_BOUND: f64 = 1.001;

/// Seconds of each kind.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Times {
    pub(crate) software_s: f64,
    pub(crate) transfer_s: f64,
    pub(crate) queueing_s: f64,
    pub(crate) latency_s: f64,
}

impl Times {
    pub(crate) fn total_s(self) -> f64 {
        self.software_s + self.transfer_s + self.queueing_s + self.latency_s
    }

    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self {
            software_s: self.software_s * factor,
            transfer_s: self.transfer_s * factor,
            queueing_s: self.queueing_s * factor,
            latency_s: self.latency_s * factor,
        }
    }

    fn longer(self, other: Self) -> Self {
        if other.total_s() > self.total_s() {
            other
        } else {
            self
        }
    }
}

impl Add for Times {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            software_s: self.software_s + other.software_s,
            transfer_s: self.transfer_s + other.transfer_s,
            queueing_s: self.queueing_s + other.queueing_s,
            latency_s: self.latency_s + other.latency_s,
        }
    }
}

/// What an operation asks of one link. A pool goes by its first link, and has the mean of its links.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LinkLoad {
    pub(crate) link: LinkId,
    pub(crate) bytes: f64,
    pub(crate) busy_s: f64,
    /// Whether the link is a switch port at its full rate, where traffic from several senders
    /// queues.
    pub(crate) queues: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Breakdown {
    pub(crate) times: Times,
    /// A link stands once for each phase that crosses it.
    pub(crate) loads: Vec<LinkLoad>,
}

/// The busiest of the ports that queue, or of the others.
pub(crate) fn busiest(loads: &[LinkLoad], queues: bool) -> Option<&LinkLoad> {
    let chosen = loads.iter().rev().filter(|load| load.queues == queues);
    chosen.max_by(|one, other| one.busy_s.total_cmp(&other.busy_s))
}

/// Finds breakdowns, on the routes of one run.
pub(crate) struct Analyser<'a> {
    fabric: &'a Fabric<'a>,
    compiler: Compiler<'a>,
}

impl<'a> Analyser<'a> {
    /// `key` is that of the run.
    pub(crate) fn new(fabric: &'a Fabric<'a>, key: Key, poll: &'a dyn Fn() -> Result<()>) -> Self {
        let compiler = Compiler::new(fabric, key, poll);
        Self { fabric, compiler }
    }

    /// Takes up the impairments that are active at some time.
    pub(crate) fn follow_clock(&mut self, now: Instant) {
        self.compiler.routes.ports.follow_clock(now);
    }

    pub(crate) fn of_plan(&mut self, plan: &Plan) -> Result<Breakdown> {
        let software = plan.choice.software;
        let mut breakdown = Breakdown::default();
        breakdown.times.software_s = software.lead.seconds();
        for phase in &self.compiler.compile(plan)?.phases {
            self.add_phase(&mut breakdown, phase, software.delay);
        }
        Ok(breakdown)
    }

    pub(crate) fn of_flow(&mut self, flow: &Flow) -> Result<Breakdown> {
        let mut breakdown = Breakdown::default();
        let phase = self.compiler.compile_flow(flow)?;
        self.add_phase(&mut breakdown, &phase, ByReach::default());
        Ok(breakdown)
    }

    /// `delay` is the library's time after each message.
    fn add_phase(&self, breakdown: &mut Breakdown, phase: &Phase, delay: ByReach<Duration>) {
        let loads = loads(self.fabric, &self.compiler.routes.ports, phase);
        let busiest_s = |queues| busiest(&loads, queues).map_or(0.0, |load| load.busy_s);
        let graph = &self.fabric.topology.graph;
        let leaves_nodes = loads.iter().any(|load| graph[load.link].kind.is_fabric());
        let streams = Streams {
            phase,
            delay,
            leaves_nodes,
            transfer_s: busiest_s(false),
        };
        let of_groups = phase.groups.iter().map(|group| streams.times(group));
        let mut times = of_groups.fold(Times::default(), Times::longer);
        times.queueing_s = (busiest_s(true) - times.total_s()).max(0.0);
        breakdown.times = breakdown.times + times;
        breakdown.loads.extend(loads);
    }
}

fn loads(fabric: &Fabric<'_>, ports: &Ports<'_>, phase: &Phase) -> Vec<LinkLoad> {
    let topology = &fabric.topology;
    let used = phase.ports.iter().zip(&phase.usages);
    used.filter_map(|(&port, usage)| {
        let link = ports.link(port).id?;
        let sender = topology.graph[topology.ends(link).0].kind;
        let is_slowed = fabric.rate_at(link, ports.as_of).0 < fabric.healthy_rate(link).0;
        Some(LinkLoad {
            link,
            bytes: usage.bytes / f64::from(fabric.port_of(link).1),
            busy_s: usage.bytes * ports.link(port).byte_s,
            queues: matches!(sender, DeviceKind::Switch { .. }) && !is_slowed,
        })
    })
    .collect()
}

/// The streams of one phase.
struct Streams<'p> {
    phase: &'p Phase,
    delay: ByReach<Duration>,
    leaves_nodes: bool,
    transfer_s: f64,
}

impl Streams<'_> {
    fn times(&self, group: &Group) -> Times {
        let streams = group.streams.clone();
        let sendings = streams
            .clone()
            .map(|index| self.sending(index, group.coupling));
        let sending = sendings.fold(Times::default(), Times::longer);
        let transits = streams.clone().map(|index| self.transit(index));
        let longest_transit = transits.fold(Times::default(), Times::longer);
        match group.coupling {
            Coupling::None => sending + longest_transit,
            Coupling::Pipeline => sending + self.deepest_chain(group),
            Coupling::Ring { step_messages, .. } => {
                let steps = self.phase.streams[streams.start].messages / step_messages;
                let hops = streams.clone().map(|index| self.hop(index));
                let once_round = hops.fold(Times::default(), Times::add);
                let chain = once_round.scaled(steps / streams.len() as f64);
                chain.longer(sending + longest_transit)
            }
            Coupling::Barrier { rounds, round_s } => {
                let waiting_s = (rounds * round_s - sending.total_s()).max(0.0);
                let delay_s = self.delay.get(self.leaves_nodes).seconds();
                let software_s = waiting_s.min(rounds * delay_s);
                let waiting = Times {
                    software_s,
                    latency_s: waiting_s - software_s,
                    ..Times::default()
                };
                sending + waiting
            }
        }
    }

    /// The time from a stream's first byte until its last byte has left.
    fn sending(&self, index: usize, coupling: Coupling) -> Times {
        let stream = &self.phase.streams[index];
        let mut times = Times {
            transfer_s: self.transfer_s,
            ..Times::default()
        };
        let excess_s = (stream.messages * stream.pace_s - self.transfer_s).max(0.0);
        if stream.window * stream.pace_s <= WINDOW_BOUND * stream.round_trip_s {
            times.latency_s = excess_s;
        } else {
            times.software_s = excess_s;
        }
        if let Coupling::Ring {
            paused_messages, ..
        } = coupling
        {
            let pace_s = times.total_s() / stream.messages;
            let paused_pace_s = self.phase.dependences[index].paused_pace_s;
            times.software_s += paused_messages * (paused_pace_s - pace_s).max(0.0);
        }
        times
    }

    /// The time from a message's last byte until the receiver can use the message.
    fn transit(&self, index: usize) -> Times {
        let stream = &self.phase.streams[index];
        let identity = &self.phase.identities[index];
        let is_outer = identity.ends.is_some() || (identity.number.is_none() && self.leaves_nodes);
        let dependence = self.phase.dependences.get(index);
        let transit_s = stream.latency_s + dependence.map_or(0.0, |coupled| coupled.lag_s);
        let software_s = self.delay.get(is_outer).seconds().min(transit_s);
        Times {
            software_s,
            transfer_s: stream.lead_s,
            latency_s: transit_s - software_s,
            ..Times::default()
        }
    }

    /// The time from a message's first byte until the receiver can use the message.
    fn hop(&self, index: usize) -> Times {
        let mut times = self.transit(index);
        times.transfer_s += self.phase.dependences[index].message_s;
        times
    }

    /// What the first message adds on its way through a pipeline.
    fn deepest_chain(&self, group: &Group) -> Times {
        let mut chains: Vec<Times> = Vec::with_capacity(group.streams.len());
        for index in group.streams.clone() {
            let inputs = self.phase.inputs_of(index);
            let before = inputs.map(|input| chains[input - group.streams.start]);
            chains.push(match before.reduce(Times::longer) {
                Some(before) => before + self.hop(index),
                None => self.transit(index),
            });
        }
        chains.into_iter().fold(Times::default(), Times::longer)
    }
}
