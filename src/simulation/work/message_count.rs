//! Counts the messages and packet hops of one phase, from a sample of its connections.

use super::Work;
use super::outline::Outline;
use super::phases::{Calls, Flow, Phase};
use crate::collective::{self, Call, Choice, Lane, Layout, Schedule, Stream};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::scenario::{Recovery, Workload};
use crate::topology::Ends;
use rustc_hash::FxHashMap;

/// About this many connections of a phase are routed, which takes some milliseconds.
const MOST_SAMPLED: usize = 1 << 13;
/// A call with more members times channels is counted by formula, since even its schedule would
/// take too long to build.
const WIDEST_SCHEDULE: u64 = 1 << 14;
/// This many receivers stand for all those of a stream that goes to everyone.
const SAMPLED_PEERS: u32 = 8;

pub(super) fn count<'a>(
    fabric: &'a Fabric<'a>,
    router: &mut Router<'a>,
    workload: &Workload,
    phase: &Phase,
) -> Result<Work> {
    let mut counter = MessageCounter {
        fabric,
        router,
        known: FxHashMap::default(),
        sample: Work::default(),
    };
    let scale = match phase {
        Phase::Calls(calls) => counter.add_calls(workload, calls)?,
        Phase::Flows(flows) => counter.add_flows(flows)?,
    };
    Ok(counter.sample.scaled(scale))
}

struct MessageCounter<'a, 'r> {
    fabric: &'a Fabric<'a>,
    router: &'r mut Router<'a>,
    /// The present group's connections. Within a node all lanes share one.
    known: FxHashMap<(Ends, Lane), Route>,
    sample: Work,
}

#[derive(Clone, Copy)]
struct Route {
    /// The links that the mean packet crosses.
    hops: f64,
    /// The share of packets that those links lose.
    loss: f64,
}

/// Messages of one size on one route.
struct Messages {
    /// The number of messages in one call.
    count: f64,
    bytes: u64,
    calls: f64,
}

/// A call as one group makes it.
struct GroupCall<'a> {
    layout: &'a Layout,
    call: Call,
    choice: Choice,
    calls: f64,
}

impl MessageCounter<'_, '_> {
    /// The step between the items that are looked at, if each has that many connections. It is odd,
    /// so that it does not fall in step with the rails.
    fn stride(&self, items: usize, connections_each: usize) -> usize {
        (items * connections_each / self.fabric.affordable_routes(MOST_SAMPLED)) | 1
    }

    /// Like `add_calls`, this returns how many times the sample the whole phase is.
    fn add_flows(&mut self, flows: &[Flow]) -> Result<f64> {
        let stride = self.stride(flows.len(), 1);
        for (number, flow) in (0..).zip(flows).step_by(stride) {
            let ends = self.fabric.topology.flow_ends(flow.gpus, number)?;
            let route = self.open(ends, 1.0)?;
            self.add(
                route,
                Messages {
                    count: 1.0,
                    bytes: flow.bytes,
                    calls: 1.0,
                },
            );
        }
        Ok(flows.len() as f64 / flows.len().div_ceil(stride).max(1) as f64)
    }

    fn add_calls(&mut self, workload: &Workload, calls: &Calls) -> Result<f64> {
        let fabric = self.fabric;
        let Some(first) = calls.groups.first() else {
            return Ok(0.0);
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
        Ok(all_calls / sampled_calls)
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
                let route = self.find_or_open(ends, stream.lane, copies)?;
                let messages = Messages {
                    count: f64::from(stream.count) / f64::from(samples),
                    bytes: group.choice.wire_bytes(piece.span.len, ends.nics.is_some()),
                    calls: group.calls,
                };
                self.add(route, messages);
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
        let route = self.open(way.main, streams)?;
        let bytes = (all_bytes / count) as u64;
        self.add(
            route,
            Messages {
                count,
                bytes,
                calls,
            },
        );
        Ok(())
    }

    fn add(&mut self, route: Route, messages: Messages) {
        let scenario = self.fabric.scenario;
        let mtu = scenario.transport.mtu.0 as f64;
        let packets = (messages.bytes as f64 / mtu).ceil().max(1.0);
        let nic_rate = scenario.node.nic_bandwidth.map_or(0.0, |rate| rate.0);
        let resends_per_loss = match scenario.transport.recovery {
            Recovery::GoBackN => self.fabric.limits.round_trip.seconds() * nic_rate / mtu,
            Recovery::Selective => 1.0,
        };
        // A job that loses nearly all its packets soon fails.
        let sendings = 1.0 + route.loss.min(1.0) * resends_per_loss.clamp(1.0, packets);
        let all_packets = messages.count * messages.calls * packets * sendings;
        self.sample.packet_hops += all_packets * route.hops.max(1.0);
        self.sample.distinct_messages += messages.count;
    }

    fn find_or_open(&mut self, ends: Ends, lane: Lane, copies: f64) -> Result<Route> {
        let is_outer = ends.nics.is_some();
        let slot = (ends, lane.of_connection(is_outer));
        if let Some(&route) = self.known.get(&slot) {
            return Ok(route);
        }
        let route = self.open(ends, if is_outer { copies } else { 1.0 })?;
        self.known.insert(slot, route);
        Ok(route)
    }

    /// The connection stands for so many like ones, which are all in use at once.
    fn open(&mut self, ends: Ends, copies: f64) -> Result<Route> {
        self.sample.connections += copies;
        self.sample.open_connections += copies;
        self.route(ends)
            .ok_or_else(|| self.fabric.topology.no_route(ends))
    }

    fn route(&mut self, ends: Ends) -> Option<Route> {
        let fabric = self.fabric;
        let inner_hops = |from, to| Some(fabric.inner_links(from, to)?.len() as f64);
        let Some((exit, entry)) = ends.nics else {
            let hops = inner_hops(ends.from, ends.to)?;
            return Some(Route { hops, loss: 0.0 });
        };
        let mut route = Route {
            hops: inner_hops(ends.from, exit)? + inner_hops(entry, ends.to)?,
            loss: 0.0,
        };
        // All shortest paths are equally long, so any hash will do.
        let paths = self.router.paths(exit, entry, Key(self.known.len() as u64));
        for path in &paths {
            route.hops += path.share * path.links.len() as f64;
            for (_, impairment) in path.links.iter().flat_map(|&link| fabric.impairments(link)) {
                route.loss += path.share * impairment.packet_loss();
            }
        }
        (!paths.is_empty()).then_some(route)
    }
}
