//! Compiles a phase whose streams each have one receiver: rings, trees, chains and single sends.

use super::Compiler;
use super::draft::{Draft, Sending};
use super::order::Sorted;
use super::wiring::Wiring;
use crate::collective::{self, RELAY_BYTES, StreamShape};
use crate::engine::Plan;
use crate::engine::flow::phase::{Coupling, Dependence, Group};
use crate::engine::flow::port::PortId;
use crate::engine::flow::random::{self, Chain, Input, Randomness, Stage};
use crate::engine::flow::route_load::RouteLoad;
use crate::engine::flow::step::later;
use crate::error::Result;
use crate::topology::Ends;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The routes of a phase's streams.
#[derive(Default)]
struct RouteLoads {
    all: Vec<RouteLoad>,
    /// The routing of each stream.
    routed: Vec<Routed>,
    /// Within a node many streams are alike in their ends, messages and payload, and share a route
    /// load.
    inner: FxHashMap<(Ends, u32, u64), u32>,
    /// How many streams each connection within a node carries, by its ends and its copy.
    sharers: FxHashMap<(Ends, u32), u32>,
}

#[derive(Clone, Copy)]
struct Routed {
    /// The stream's number in the schedule.
    id: u32,
    relay: Option<u32>,
    main: u32,
}

impl RouteLoads {
    fn main(&self, stream: usize) -> &RouteLoad {
        &self.all[self.routed[stream].main as usize]
    }
}

impl Compiler<'_> {
    pub(super) fn compile_streams(
        &mut self,
        plan: &Plan,
        sorted: &Sorted,
        draft: &mut Draft,
        wiring: &mut Wiring,
    ) -> Result<()> {
        let mut route_loads = RouteLoads::default();
        for &id in sorted.singles.iter().chain(sorted.groups.iter().flatten()) {
            self.route(plan, id, &mut route_loads)?;
        }
        let is_coupled = !sorted.groups.is_empty();
        for index in 0..route_loads.routed.len() {
            let dependence = self.add_routed(plan, &route_loads, index, draft, wiring);
            draft
                .phase
                .dependences
                .extend(is_coupled.then_some(dependence));
        }
        self.sum_usages(draft);

        let mut end = sorted.singles.len();
        if plan.call.barrier && is_coupled {
            let streams = 0..route_loads.routed.len();
            let chain = couple_by_barriers(plan, &route_loads, draft);
            self.add_randomness_of_chain(plan, &route_loads, streams, chain, draft);
            return Ok(());
        }
        draft.phase.groups.extend((end > 0).then_some(Group {
            streams: 0..end,
            coupling: Coupling::None,
        }));
        for index in 0..end {
            self.add_randomness_of_single(
                draft,
                index,
                route_loads.main(index),
                route_loads.routed[index].id,
            );
        }
        for group in &sorted.groups {
            let streams = end..end + group.len();
            end = streams.end;
            let chain = match plan.schedule.streams[group[0] as usize].shape {
                StreamShape::Ring { .. } => {
                    couple_in_ring(plan, &route_loads, streams.clone(), draft)
                }
                _ => couple_in_pipeline(plan, &route_loads, streams.clone(), draft, wiring),
            };
            self.add_randomness_of_chain(plan, &route_loads, streams, chain, draft);
        }
        Ok(())
    }

    fn route(&mut self, plan: &Plan, id: u32, route_loads: &mut RouteLoads) -> Result<()> {
        let stream = &plan.schedule.streams[id as usize];
        let piece = plan.schedule.piece(stream, 0);
        let actors = [stream.from, piece.to];
        let topology = &self.fabric.topology;
        let way = (plan.layout).actors_way(topology, &plan.schedule, actors, stream.lane);
        if way.main.nics.is_none() {
            *route_loads
                .sharers
                .entry((way.main, stream.lane.copy()))
                .or_default() += 1;
        }
        let mut route_load_between = |ends: Ends| -> Result<u32> {
            let likeness = (ends, stream.count, piece.span.len);
            if ends.nics.is_none()
                && let Some(&known) = route_loads.inner.get(&likeness)
            {
                return Ok(known);
            }
            let route_load =
                self.route_load(plan, (ends, stream.lane), 1, stream.count, piece.span.len)?;
            if ends.nics.is_none() {
                route_loads
                    .inner
                    .insert(likeness, route_loads.all.len() as u32);
            } else {
                self.count_queue_pairs(&route_load.route, self.name(plan, ends, stream.lane));
            }
            route_loads.all.push(route_load);
            Ok(route_loads.all.len() as u32 - 1)
        };
        let routed = Routed {
            id,
            relay: way.relay.map(&mut route_load_between).transpose()?,
            main: route_load_between(way.main)?,
        };
        route_loads.routed.push(routed);
        Ok(())
    }

    /// Adds a stream, and returns what it brings to a ring or a pipeline.
    fn add_routed(
        &mut self,
        plan: &Plan,
        route_loads: &RouteLoads,
        index: usize,
        draft: &mut Draft,
        wiring: &mut Wiring,
    ) -> Dependence {
        let Routed { id, relay, .. } = route_loads.routed[index];
        let scheduled = &plan.schedule.streams[id as usize];
        let route_load = route_loads.main(index);
        let ends = route_load.route.ends;
        let is_outer = route_load.route.is_outer();
        let software = &plan.choice.software;
        let sharers = match is_outer {
            true => 1,
            false => route_loads.sharers[&(ends, scheduled.lane.copy())],
        };
        let is_pipeline = matches!(scheduled.shape, StreamShape::Pipeline { .. });
        let has_queue = is_pipeline && sharers > 1 && !plan.call.barrier;
        let relay = relay.map(|relay| &route_loads.all[relay as usize]);
        // A direct send is passed on as soon as the relay has its first part.
        let relayed_share = |relay: &RouteLoad| match scheduled.lane.channel() {
            Some(_) => 1.0,
            None => (RELAY_BYTES as f64 / relay.bytes).min(1.0),
        };
        let relay_s = relay.map_or(0.0, |relay| {
            relay.sending_s() * relayed_share(relay) + relay.latency_s()
        });
        let sending = Sending {
            route_load,
            relay,
            queue: has_queue.then(|| self.queue_of(plan, route_load, scheduled)),
            number: Some(id),
            name: self.name(plan, ends, scheduled.lane),
            is_lasting: true,
            gate: wiring.gate_of_stream(draft, scheduled),
            lead_s: relay_s,
            delay_s: software.delay.get(is_outer).seconds(),
            backlog: backlog(scheduled),
        };
        self.add_stream(draft, &sending);
        wiring.set_place(draft, id, index);
        wiring.await_stream(draft, scheduled.from, index);
        wiring.await_stream(draft, plan.schedule.piece(scheduled, 0).to, index);

        let stream = &mut draft.phase.streams[index];
        let own_s = route_load.windowed_s(1.0);
        let mut message_s = own_s;
        if is_outer && scheduled.lane.channel().is_some() {
            // The copies of a channel start together, and take turns at their NIC.
            let nic_s = route_load.wire_bytes / route_load.route.line_rate;
            message_s = later(own_s, f64::from(plan.schedule.copies) * nic_s);
        }
        let spacing_s = software.spacing.get(is_outer).seconds();
        if spacing_s > stream.pace_s {
            stream.pace_s = ((stream.messages - 1.0) * spacing_s + stream.pace_s) / stream.messages;
        }
        let sharers = f64::from(sharers);
        if !has_queue {
            stream.turn_bytes *= sharers;
        }
        Dependence {
            message_s,
            slots: f64::INFINITY,
            paused_pace_s: sharers * route_load.sending_s(),
            ..Dependence::default()
        }
    }

    fn queue_of(
        &mut self,
        plan: &Plan,
        route_load: &RouteLoad,
        stream: &collective::Stream,
    ) -> PortId {
        let route = &route_load.route;
        let byte_s = later(route.host_byte_s, route.library_byte_s);
        let key = (plan.group, route.ends, stream.lane.copy(), byte_s.to_bits());
        let ports = &mut self.routes.ports;
        *self.queues.entry(key).or_insert_with(|| {
            ports.open_connection(byte_s, route.hops.iter().map(|hop| hop.port).collect())
        })
    }

    fn add_randomness_of_chain(
        &mut self,
        plan: &Plan,
        route_loads: &RouteLoads,
        streams: Range<usize>,
        chain: Chain,
        draft: &mut Draft,
    ) {
        let mut risks = Vec::new();
        let mut alone_s = 0.0;
        for index in streams.clone() {
            let stream = &draft.phase.streams[index];
            alone_s = later(alone_s, stream.messages * stream.pace_s);
            let number = route_loads.routed[index].id;
            if let Some(risk) = self.assess_stream(draft, index, route_loads.main(index), number) {
                risks.resize(streams.len(), None);
                risks[index - streams.start] = Some(risk);
            }
        }
        if !risks.is_empty() {
            let random = Randomness::of_chain(
                streams,
                chain,
                risks,
                plan.schedule.copies,
                alone_s,
                &mut self.kept_draws,
            );
            draft.phase.randomness.extend(random);
        }
    }
}

/// A stream's times beside the others of its phase, with the mean cost of its NAKs.
fn stage(draft: &Draft, index: usize) -> Stage {
    let phase = &draft.phase;
    let stream = &phase.streams[index];
    let repair = phase.repairs.get(index);
    let repair_s = repair.map_or(0.0, |repair| repair.naks * repair.nak_s);
    Stage {
        period_s: later(
            stream.pace_s + repair_s,
            stream.bottleneck_s / stream.messages,
        ),
        transit_s: stream.lead_s + phase.dependences[index].message_s + repair_s + stream.latency_s,
    }
}

fn couple_in_ring(
    plan: &Plan,
    route_loads: &RouteLoads,
    streams: Range<usize>,
    draft: &mut Draft,
) -> Chain {
    let first = &plan.schedule.streams[route_loads.routed[streams.start].id as usize];
    let slices = plan.schedule.step_messages;
    let step_messages = f64::from(slices);
    let pause_s = plan.choice.software.pause.seconds();
    let mut chain = Chain::new(random::Coupling::Ring, first.count, slices);
    let members = streams.len() as u32;
    let mut outer_streams = 0.0;
    for (place, index) in (0..).zip(streams.clone()) {
        let input = Input {
            stage: (place + members - 1) % members,
            lag: slices,
        };
        chain.add(stage(draft, index), [input]);
        outer_streams += f64::from(route_loads.main(index).route.is_outer());
        let stream = &mut draft.phase.streams[index];
        let dependence = &mut draft.phase.dependences[index];
        let step_s = step_messages * later(stream.pace_s, dependence.message_s);
        dependence.lag_s = later(dependence.message_s + stream.latency_s - step_s, 0.0);
        dependence.paused_pace_s += pause_s / step_messages;
        stream.latency_s -= dependence.lag_s;
    }
    let totals = &mut draft.phase.totals;
    totals.least_s = later(totals.least_s, chain.pace_s() * f64::from(first.count));
    let coupling = Coupling::Ring {
        step_messages,
        paused_messages: f64::from(first.early_messages()) * f64::from(pause_s > 0.0),
        window: step_messages * f64::from(members) / outer_streams,
    };
    draft.phase.groups.push(Group { streams, coupling });
    chain
}

fn couple_in_pipeline(
    plan: &Plan,
    route_loads: &RouteLoads,
    streams: Range<usize>,
    draft: &mut Draft,
    wiring: &Wiring,
) -> Chain {
    let first = &plan.schedule.streams[route_loads.routed[streams.start].id as usize];
    let mut chain = Chain::new(random::Coupling::Pipeline, first.count, 1);
    // For each stream, when its first message is usable if nothing is in the way.
    let mut heads_s: Vec<f64> = Vec::with_capacity(streams.len());
    for index in streams.clone() {
        let scheduled = &plan.schedule.streams[route_loads.routed[index].id as usize];
        let inputs = scheduled.needs.iter().filter_map(|need| {
            let lag = need.lag()?;
            let stage = wiring.place_of(need.counter) - streams.start as u32;
            Some(Input { stage, lag })
        });
        let stage = stage(draft, index);
        chain.add(stage, inputs.clone());
        let phase = &mut draft.phase;
        let stream = &mut phase.streams[index];
        let dependence = &mut phase.dependences[index];
        let first_input = phase.inputs.len() as u32;
        let mut start_s = 0.0;
        let earlier = stream.messages - 1.0;
        let transit_s = stream.lead_s + dependence.message_s + stream.latency_s;
        let mut sending_s = later(stream.messages * stream.pace_s, dependence.message_s);
        for input in inputs {
            if input.lag == 0 {
                phase.inputs.push(streams.start as u32 + input.stage);
                start_s = later(start_s, heads_s[input.stage as usize]);
                continue;
            }
            // The stream's slots are reused once their messages are delivered.
            dependence.slots = f64::from(input.lag);
            let rounds = (earlier / dependence.slots).floor();
            let rest_s = (earlier - rounds * dependence.slots) * stream.pace_s;
            sending_s = later(
                sending_s,
                rounds * transit_s + rest_s + dependence.message_s,
            );
        }
        stream.pace_s = sending_s / stream.messages;
        // The slots that give this pace have the same effect under a wait as the real ones.
        dependence.slots = later(dependence.slots, transit_s / stream.pace_s);
        dependence.bottleneck_s = stream.bottleneck_s / stream.messages;
        dependence.inputs = first_input..phase.inputs.len() as u32;
        heads_s.push(start_s + stage.transit_s);
        let least_s = start_s + stage.transit_s + earlier * stage.period_s;
        phase.totals.least_s = later(phase.totals.least_s, least_s);
    }
    draft.phase.groups.push(Group {
        streams,
        coupling: Coupling::Pipeline,
    });
    chain
}

/// All streams of a round start together, and so each meets all the others.
fn couple_by_barriers(plan: &Plan, route_loads: &RouteLoads, draft: &mut Draft) -> Chain {
    let first = &plan.schedule.streams[route_loads.routed[0].id as usize];
    let mut chain = match first.shape {
        // The slices move on by one stage in each round.
        StreamShape::Pipeline { depth, .. } => Chain::new(
            random::Coupling::Barrier,
            first.count + depth.saturating_sub(1),
            1,
        ),
        _ => Chain::new(
            random::Coupling::Barrier,
            first.count,
            plan.schedule.step_messages,
        ),
    };
    for index in 0..route_loads.routed.len() {
        let mut stage = stage(draft, index);
        let stream = &mut draft.phase.streams[index];
        stage.transit_s = later(stage.transit_s, stage.period_s + stream.latency_s);
        chain.add(stage, []);
        // The rounds include the last message's latency.
        stream.latency_s = 0.0;
    }
    let rounds = f64::from(chain.steps());
    let total_s = chain.pace_s() * f64::from(chain.messages);
    draft.phase.totals.least_s = total_s;
    draft.phase.groups.push(Group {
        streams: 0..route_loads.routed.len(),
        coupling: Coupling::Barrier {
            rounds,
            round_s: total_s / rounds,
        },
    });
    chain
}

/// How many messages a stream may have ready at a time.
fn backlog(stream: &collective::Stream) -> f64 {
    let lags = stream.needs.iter().filter_map(|need| need.lag());
    let slots = lags.filter(|&lag| lag > 0).max();
    f64::from(slots.unwrap_or(stream.count).min(stream.count))
}
