//! Works out the cost of flows and of a plan's parts, from their routes and the library's model.

mod fan_out;
mod overlap;
mod phase;
mod sharing;
mod streams;
mod timetable;

use super::chain::{Chain, Coupling, Stage};
use super::chance::{Alike, Chance, Risk};
use super::cost::{Cost, Totals};
use super::leg::Leg;
use super::parts::{PartId, Parts};
use super::ports::{LoadSum, PortId};
use super::queueing::{Crossings, Queueing};
use super::route::{Route, Routes};
use super::solver::Load;
use super::watch::Watches;
use crate::collective::Lane;
use crate::engine::traffic::QueuePairs;
use crate::engine::{ConnectionName, Flow, GroupId, Plan};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Allowance, Fabric};
use crate::topology::Ends;
use rustc_hash::FxHashSet;
use std::rc::Rc;
use typed_index_collections::TiVec;

pub(super) type Costs = TiVec<PartId, Rc<Cost>>;

pub(super) struct Pricer<'a> {
    fabric: &'a Fabric<'a>,
    pub(super) routes: Routes<'a>,
    /// The traffic of the part that is being priced, and of all that move beside it.
    crowd: LoadSum,
    /// The traffic of that part alone.
    own: LoadSum,
    pub(super) watches: Watches,
    pub(super) queue_pairs: QueuePairs,
    /// The groups whose connections from everyone to everyone are counted in `queue_pairs`.
    meshed_groups: FxHashSet<GroupId>,
    /// Scratch space, by port and by stream, that is kept so that small plans need not fill it.
    port_numbers: TiVec<PortId, Option<u32>>,
    stage_numbers: Vec<u32>,
}

impl<'a> Pricer<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, key: Key) -> Self {
        Self {
            fabric,
            routes: Routes::new(fabric, key),
            crowd: LoadSum::default(),
            own: LoadSum::default(),
            watches: Watches::default(),
            queue_pairs: QueuePairs::default(),
            meshed_groups: FxHashSet::default(),
            port_numbers: TiVec::new(),
            stage_numbers: Vec::new(),
        }
    }

    pub(super) fn price_plan(&mut self, plan: &Plan, parts: &Parts) -> Result<Costs> {
        let mut ids: Vec<PartId> = parts.list.keys().collect();
        ids.sort_by_key(|&id| parts.list[id].phase);
        let mut costs = Vec::with_capacity(ids.len());
        for phase in ids.chunk_by(|&a, &b| parts.list[a].phase == parts.list[b].phase) {
            let streams: Vec<&[u32]> = phase
                .iter()
                .map(|&id| &parts.list[id].streams[..])
                .collect();
            let first = &plan.schedule.streams[streams[0][0] as usize];
            let priced = match first.fixed_receiver() {
                Some(_) => self.price_streams(plan, &streams)?,
                None => vec![self.price_fan_out(plan, streams[0])?],
            };
            costs.extend(phase.iter().zip(priced));
        }
        costs.sort_by_key(|&(id, _)| id);
        Ok(costs.into_iter().map(|(_, cost)| Rc::new(cost)).collect())
    }

    pub(super) fn price_flow(&mut self, flow: &Flow) -> Result<Cost> {
        let transport = &self.fabric.scenario.transport;
        let ends = self
            .fabric
            .topology
            .flow_ends([flow.from, flow.to], flow.number)?;
        let name = ConnectionName::of_flow(flow);
        let route = self.routes.find(ends, name, Allowance::PLAIN)?;
        self.count_queue_pairs(&route, name);
        let mut leg = Leg::new(route, 1, flow.bytes, transport);
        let ports = &self.routes.ports;
        self.crowd.clear();
        leg.add_to(&mut self.crowd);
        leg.expect_losses(transport, ports, &self.crowd, 1.0, 1.0);
        leg.add_to(&mut self.own);

        let times = leg.times(ports, &self.own, 1.0);
        let sending_s = leg.windowed_sending_s(times.shared_s);
        let mut totals = Totals::default();
        totals.add(&leg, sending_s);
        self.watch(&leg, 1.0, 1.0);
        let chance = self.risk(&leg, 0, 1.0, 0.0).and_then(|risk| {
            let mut chain = Chain::new(Coupling::Pipeline, 1, 1);
            let stage = Stage {
                transit_s: sending_s + times.latency_s,
                ..Stage::default()
            };
            chain.add(stage, []);
            self.chance(chain, vec![Some(risk)], Alike::NONE)
        });
        let loads = self.own.take();
        let queueing = Queueing {
            crossings: Crossings::Pipeline(1.0 / leg.bytes.max(1.0)),
            unqueued_s: sending_s,
            source_s: self.source_s(&loads),
            window_bytes: leg.route.window_bytes,
            copies: 1,
        };
        Ok(Cost {
            loads,
            queueing,
            bytes: flow.bytes,
            connection_bytes: leg.bytes,
            sending_s,
            latency_s: times.latency_s,
            is_streaming: false,
            shares: None,
            totals,
            watch: self.watches.close(),
            chance,
        })
    }

    /// Messages of a plan between two ends, on a connection that so many members send on.
    /// `payload` is the size of each, as the schedule has it.
    fn leg(
        &mut self,
        plan: &Plan,
        (ends, lane): (Ends, Lane),
        senders: u32,
        messages: u32,
        payload: u64,
    ) -> Result<Leg> {
        let allowance = plan.allowance(ends.nics.is_some(), senders);
        let route = self
            .routes
            .find(ends, self.name(plan, ends, lane), allowance)?;
        let bytes = plan.choice.wire_bytes(payload, route.is_outer());
        Ok(Leg::new(
            route,
            messages,
            bytes,
            &self.fabric.scenario.transport,
        ))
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

    /// How long the crowd needs at the busiest of these ports that is not a switch's.
    fn source_s(&self, loads: &[Load]) -> f64 {
        let ports = &self.routes.ports;
        let at_sources = loads.iter().filter(|load| !ports[load.port].is_switch);
        let times_s = at_sources.map(|load| self.crowd.on(load.port) * ports[load.port].byte_s);
        times_s.fold(f64::MIN_POSITIVE, f64::max)
    }

    /// Notes a connection that sends `turns` messages while the crowd passes, `messages` in all.
    fn watch(&mut self, leg: &Leg, turns: f64, messages: f64) {
        if self.watches.wants(leg) {
            let ports = &self.routes.ports;
            let times = leg.times(ports, &self.crowd, turns);
            let busy_s = messages * times.shared_s + times.latency_s;
            self.watches.note(self.fabric, ports, leg, busy_s, 1);
        }
    }

    fn risk(&self, leg: &Leg, stream: u32, turns: f64, slack_s: f64) -> Option<Risk> {
        leg.route.hazards.as_ref()?;
        let transport = &self.fabric.scenario.transport;
        let in_flight = leg.packets_in_flight(transport, &self.routes.ports, &self.crowd, turns);
        let times = leg.times(&self.routes.ports, &self.crowd, turns);
        let windows = leg.windows(times.shared_s);
        Risk::of(leg, stream, transport, in_flight, slack_s, windows)
    }

    fn chance(&self, chain: Chain, risks: Vec<Option<Risk>>, alike: Alike) -> Option<Box<Chance>> {
        if risks.iter().all(Option::is_none) {
            return None;
        }
        Some(Box::new(Chance::new(chain, risks, alike)))
    }
}
