//! The connections of one phase and the messages on them, or a sample that stands for them all.

use super::connection::{Connection, route};
use super::outline::Outline;
use super::phases::{Calls, Flow, Phase};
use crate::collective::{self, Call, Choice, Lane, Layout, Schedule, Stream, StreamShape};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::scenario::Workload;
use crate::topology::Ends;
use rustc_hash::FxHashMap;

/// About this many connections of a phase are routed, which takes some milliseconds.
const MOST_SAMPLED: usize = 1 << 13;
/// A call with more members times channels is counted by formula, since even its schedule would
/// take too long to build.
const WIDEST_SCHEDULE: u64 = 1 << 14;
/// This many receivers stand for all those of a stream that goes to everyone.
const SAMPLED_PEERS: u32 = 8;

/// Messages of one size on one connection, and on those that it stands for.
pub(super) struct Messages {
    /// An index into the census's connections.
    pub(super) connection: usize,
    /// Their number in one call.
    pub(super) count: f64,
    pub(super) bytes: u64,
    pub(super) shape: StreamShape,
    /// The real connections that theirs stands for, each with a window.
    pub(super) bundled: u32,
    /// How often the call is made.
    pub(super) calls: f64,
}

pub(super) struct Census {
    pub(super) connections: Vec<Connection>,
    pub(super) messages: Vec<Messages>,
    /// How many times as much the whole phase sends.
    pub(super) scale: f64,
    /// Whether connections were left out that could share links with these.
    pub(super) is_sample: bool,
    pub(super) may_be_reused: bool,
}

impl Census {
    pub(super) fn take<'a>(
        fabric: &'a Fabric<'a>,
        router: &mut Router<'a>,
        workload: &Workload,
        phase: &Phase,
    ) -> Result<Self> {
        let mut taker = Taker {
            fabric,
            router,
            known: FxHashMap::default(),
            census: Self {
                connections: Vec::new(),
                messages: Vec::new(),
                scale: 1.0,
                is_sample: false,
                may_be_reused: false,
            },
        };
        match phase {
            Phase::Calls(calls) => taker.add_calls(workload, calls)?,
            Phase::Flows(flows) => taker.add_flows(flows)?,
        }
        Ok(taker.census)
    }
}

struct Taker<'a, 'r> {
    fabric: &'a Fabric<'a>,
    router: &'r mut Router<'a>,
    /// The present group's connections. Within a node all lanes share one.
    known: FxHashMap<(Ends, Lane), usize>,
    census: Census,
}

/// A call as one group makes it.
struct GroupCall<'a> {
    layout: &'a Layout,
    call: Call,
    choice: Choice,
    calls: f64,
}

impl Taker<'_, '_> {
    /// The step between the items that are looked at, if each has that many connections. It is odd,
    /// so that it does not fall in step with the rails.
    fn stride(&self, items: usize, connections_each: usize) -> usize {
        (items * connections_each / self.fabric.affordable_routes(MOST_SAMPLED)) | 1
    }

    fn add_flows(&mut self, flows: &[Flow]) -> Result<()> {
        let stride = self.stride(flows.len(), 1);
        for (number, flow) in (0..).zip(flows).step_by(stride) {
            let ends = self.fabric.topology.flow_ends(flow.gpus, number)?;
            let connection = self.open(ends, 1.0)?;
            self.census.messages.push(Messages {
                connection,
                count: 1.0,
                bytes: flow.bytes,
                shape: StreamShape::Single,
                bundled: 1,
                calls: 1.0,
            });
        }
        self.census.scale = flows.len() as f64 / self.census.messages.len().max(1) as f64;
        self.census.is_sample = stride > 1;
        Ok(())
    }

    fn add_calls(&mut self, workload: &Workload, calls: &Calls) -> Result<()> {
        let fabric = self.fabric;
        let Some(first) = calls.groups.first() else {
            return Ok(());
        };
        let lanes = fabric.topology.nics_per_node().max(1) as usize;
        let stride = self.stride(calls.groups.len(), first.gpus.len() * lanes);
        let mut sampled_calls = 0.0;
        for group in calls.groups.iter().step_by(stride) {
            let layout = Layout::new(fabric.scenario, &fabric.topology, group.gpus.clone())?
                .running(workload);
            self.known.clear();
            self.add_group(&GroupCall {
                layout: &layout,
                call: calls.call,
                choice: collective::choose(fabric, &layout, calls.call)?,
                calls: group.calls,
            })?;
            sampled_calls += group.calls;
        }
        let all_calls: f64 = calls.groups.iter().map(|group| group.calls).sum();
        self.census.scale = all_calls / sampled_calls;
        self.census.is_sample |= stride > 1 && calls.groups.len() > 1;
        self.census.may_be_reused = calls.may_be_reused;
        Ok(())
    }

    fn add_group(&mut self, group: &GroupCall<'_>) -> Result<()> {
        let layout = group.layout;
        let width =
            u64::from(layout.members()) * u64::from(group.choice.channels * group.choice.copies);
        if width > WIDEST_SCHEDULE && layout.members() > 1 {
            return self.add_by_formula(group);
        }
        let schedule =
            collective::schedule(self.fabric, self.router, layout, group.call, group.choice)?;
        for stream in &schedule.streams {
            self.add_stream(group, &schedule, stream)?;
        }
        Ok(())
    }

    fn add_stream(
        &mut self,
        group: &GroupCall<'_>,
        schedule: &Schedule,
        stream: &Stream,
    ) -> Result<()> {
        let receivers = match stream.fixed_receiver() {
            Some(_) => 1,
            None => stream.count,
        };
        let samples = receivers.min(SAMPLED_PEERS);
        for sample in 0..samples {
            // Each sender starts at another place, so that near and far peers get their due.
            let index = (sample * (stream.count / samples) + stream.from) % stream.count;
            let piece = schedule.piece(stream, index);
            let actors = [stream.from, piece.to];
            let topology = &self.fabric.topology;
            let way = group
                .layout
                .actors_way(topology, schedule, actors, stream.lane);
            let copies = f64::from(receivers) / f64::from(samples);
            for ends in way.relay.into_iter().chain([way.main]) {
                let connection = self.find_or_open(ends, stream.lane, copies)?;
                self.census.messages.push(Messages {
                    connection,
                    count: f64::from(stream.count) / f64::from(samples),
                    bytes: group.choice.wire_bytes(piece.span.len, ends.nics.is_some()),
                    shape: stream.shape,
                    bundled: group
                        .choice
                        .allowance(schedule, ends.nics.is_some(), 1)
                        .bundled,
                    calls: group.calls,
                });
            }
        }
        Ok(())
    }

    /// Counts a very wide call as if every stream were like one from its first member to its last.
    fn add_by_formula(&mut self, group: &GroupCall<'_>) -> Result<()> {
        let GroupCall {
            layout,
            call,
            choice,
            calls,
        } = *group;
        let members = f64::from(layout.members());
        let outline = Outline::of(layout, call, choice);
        let streams = members * outline.streams_per_member;
        let count = streams * outline.messages_per_stream;
        let all_bytes = members * call.size as f64 * call.op.bus_factor(layout.members());

        let topology = &self.fabric.topology;
        let way = layout.way(topology, 0, layout.members() - 1, Lane::DIRECT);
        let connection = self.open(way.main, streams)?;
        self.census.messages.push(Messages {
            connection,
            count,
            bytes: (all_bytes / count) as u64,
            shape: outline.shape,
            bundled: 1,
            calls,
        });
        Ok(())
    }

    fn find_or_open(&mut self, ends: Ends, lane: Lane, copies: f64) -> Result<usize> {
        let is_outer = ends.nics.is_some();
        let slot = (ends, lane.of_connection(is_outer));
        if let Some(&connection) = self.known.get(&slot) {
            return Ok(connection);
        }
        let connection = self.open(ends, if is_outer { copies } else { 1.0 })?;
        self.known.insert(slot, connection);
        Ok(connection)
    }

    fn open(&mut self, ends: Ends, copies: f64) -> Result<usize> {
        let number = self.census.connections.len();
        let connection = route(self.fabric, self.router, ends, Key(number as u64), copies);
        let connection = connection.ok_or_else(|| self.fabric.topology.no_route(ends))?;
        self.census.connections.push(connection);
        Ok(number)
    }
}
