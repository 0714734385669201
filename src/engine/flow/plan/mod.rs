//! Compiles flows and plans into phases, from their routes and the library's model.

mod bundles;
mod draft;
mod fan_out;
mod lump;
mod order;
mod streams;
mod wiring;

use super::observations::Watches;
use super::phase::{Coupling, Group, Listener, Lists, Phase, Repair};
use super::port::{LoadSum, PortId};
use super::random::{KeptDraws, Randomness, Risk, Span};
use super::route::{Route, Routes};
use super::route_load::RouteLoad;
use crate::collective::Lane;
use crate::engine::traffic::QueuePairs;
use crate::engine::{ConnectionName, Flow, GroupId, Plan};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Allowance, Fabric};
use crate::scenario::{Algorithm, Op};
use crate::topology::Ends;
use draft::{Draft, PortPlaces, Sending};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use wiring::Wiring;

/// Compiling asks whether the run is cancelled after this many routes.
const ROUTES_PER_POLL: usize = 1 << 12;

/// A plan under one state of the fabric.
pub(super) struct Compiled {
    pub(super) phases: Vec<Rc<Phase>>,
    /// For each member, who hears of its entry.
    pub(super) entries: Lists<Listener>,
    /// For each member, the milestones that it waits for.
    pub(super) awaited: Vec<u32>,
    pub(super) is_impaired: bool,
}

pub(super) struct Compiler<'a> {
    fabric: &'a Fabric<'a>,
    poll: &'a dyn Fn() -> Result<()>,
    routes_found: usize,
    pub(super) routes: Routes<'a>,
    pub(super) watches: Watches,
    pub(super) queue_pairs: QueuePairs,
    /// The groups whose connections from everyone to everyone are counted in `queue_pairs`.
    meshed_groups: FxHashSet<GroupId>,
    /// The queues of connections within nodes, by group, ends, copy and rate.
    queues: FxHashMap<(GroupId, Ends, u32, u64), PortId>,
    /// Scratch space for the rate that can reach a port of a phase by way of another.
    guarded_rates: FxHashMap<(u32, u32), f64>,
    places: PortPlaces,
    kept_draws: KeptDraws,
    /// Scratch space for the traffic of lumps.
    spare_sums: Vec<LoadSum>,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, key: Key, poll: &'a dyn Fn() -> Result<()>) -> Self {
        Self {
            fabric,
            poll,
            routes_found: 0,
            routes: Routes::new(fabric, key),
            watches: Watches::default(),
            queue_pairs: QueuePairs::default(),
            meshed_groups: FxHashSet::default(),
            queues: FxHashMap::default(),
            guarded_rates: FxHashMap::default(),
            kept_draws: KeptDraws::default(),
            places: PortPlaces::default(),
            spare_sums: Vec::new(),
        }
    }

    pub(super) fn compile(&mut self, plan: &Plan) -> Result<Compiled> {
        let mut wiring = Wiring::new(plan);
        let phases = order::sort(&plan.schedule);
        let has_root = matches!(plan.call.op, Op::Broadcast | Op::Reduce | Op::SendRecv);
        let needs_everyone =
            phases.len() == 1 && !has_root && plan.choice.algorithm != Algorithm::Schedule;
        for sorted in phases {
            let mut draft = wiring.next_draft();
            draft.phase.totals.needs_everyone = needs_everyone;
            let first = sorted.singles.first();
            match first.map(|&first| &plan.schedule.streams[first as usize]) {
                Some(first) if first.fixed_receiver().is_none() => {
                    self.compile_fan_out(plan, &sorted.singles, &mut draft, &mut wiring)?;
                }
                _ => self.compile_streams(plan, &sorted, &mut draft, &mut wiring)?,
            }
            draft.phase.watch = self.watches.close();
            wiring.add(draft);
        }
        Ok(wiring.finish())
    }

    pub(super) fn compile_flow(&mut self, flow: &Flow) -> Result<Phase> {
        let topology = &self.fabric.topology;
        let ends = topology.flow_ends([flow.from, flow.to], flow.number)?;
        let name = ConnectionName::of_flow(flow);
        let route = self.routes.find(ends, name, Allowance::PLAIN)?;
        self.count_queue_pairs(&route, name);
        let route_load = RouteLoad::new(route, 1, flow.bytes, &self.fabric.scenario.transport);
        let mut draft = Draft::new(0);
        let sending = Sending {
            route_load: &route_load,
            relay: None,
            queue: None,
            number: None,
            name,
            is_lasting: false,
            gate: draft.add_gate(),
            lead_s: 0.0,
            delay_s: 0.0,
            backlog: 1.0,
        };
        draft.add_need(sending.gate);
        let index = self.add_stream(&mut draft, &sending);
        self.sum_usages(&mut draft);
        self.add_randomness_of_single(&mut draft, index, &route_load, 0);
        draft.phase.groups.push(Group {
            streams: 0..1,
            coupling: Coupling::None,
        });
        draft.add_end();
        draft.phase.watch = self.watches.close();
        Ok(draft.finish())
    }

    /// Messages of a plan between two ends, on a connection that so many members send on.
    /// `payload` is the size of each, as the schedule has it.
    fn route_load(
        &mut self,
        plan: &Plan,
        (ends, lane): (Ends, Lane),
        senders: u32,
        messages: u32,
        payload: u64,
    ) -> Result<RouteLoad> {
        self.routes_found += 1;
        if self.routes_found.is_multiple_of(ROUTES_PER_POLL) {
            (self.poll)()?;
        }
        let allowance = plan.allowance(ends.nics.is_some(), senders);
        let name = self.name(plan, ends, lane);
        let route = self.routes.find(ends, name, allowance)?;
        let bytes = plan.choice.wire_bytes(payload, route.is_outer());
        let transport = &self.fabric.scenario.transport;
        Ok(RouteLoad::new(route, messages, bytes, transport))
    }

    fn name(&self, plan: &Plan, ends: Ends, lane: Lane) -> ConnectionName {
        ConnectionName::in_collective(&self.fabric.topology, plan.job, &plan.layout, ends, lane)
    }

    fn count_queue_pairs(&mut self, route: &Route, name: ConnectionName) {
        if let Some(nics) = route.ends.nics {
            let count = route.bundled * self.fabric.scenario.transport.queue_pairs;
            self.queue_pairs.add(name, nics.into(), count);
        }
    }

    /// Finds what may happen to a route load that sends for `busy_s`, and lets the operator watch
    /// it. `number` keys its draws.
    fn assess(
        &mut self,
        route_load: &RouteLoad,
        repair: &Repair,
        number: u32,
        busy_s: f64,
    ) -> Option<Risk> {
        let transport = &self.fabric.scenario.transport;
        let risk = Risk::of(
            route_load,
            repair,
            number,
            transport,
            busy_s / route_load.messages,
        );
        if self.watches.wants(route_load) {
            let recoveries = risk.as_ref().map_or(0.0, Risk::recoveries);
            let busy_s =
                busy_s + route_load.messages * repair.naks * repair.nak_s + route_load.latency_s();
            let ports = &self.routes.ports;
            self.watches
                .note(self.fabric, ports, route_load, busy_s, recoveries);
        }
        risk
    }

    fn assess_stream(
        &mut self,
        draft: &Draft,
        index: usize,
        route_load: &RouteLoad,
        number: u32,
    ) -> Option<Risk> {
        let stream = &draft.phase.streams[index];
        let repair = draft.phase.repairs.get(index).copied().unwrap_or_default();
        let busy_s = stream
            .bottleneck_s
            .max(route_load.messages * route_load.sending_s());
        self.assess(route_load, &repair, number, busy_s)
    }

    fn add_randomness_of_single(
        &mut self,
        draft: &mut Draft,
        index: usize,
        route_load: &RouteLoad,
        number: u32,
    ) {
        let Some(risk) = self.assess_stream(draft, index, route_load, number) else {
            return;
        };
        let stream = &draft.phase.streams[index];
        let alone_s = stream.messages * stream.pace_s;
        let span = Span {
            bottleneck_s: stream.bottleneck_s.max(alone_s),
            alone_s,
        };
        let random = Randomness::of_stream(index, &risk, span);
        draft.phase.randomness.extend(random);
    }
}
