//! The streams that run at about the same time, with their routes.

use super::Pricer;
use crate::collective::Stream;
use crate::engine::Plan;
use crate::engine::flow::leg::Leg;
use crate::error::Result;
use crate::event::id_type;
use crate::topology::Ends;
use rustc_hash::FxHashMap;
use std::ops::Range;
use typed_index_collections::TiVec;

id_type! {
    /// A leg, by its place in its phase.
    pub(super) struct LegId;
}

/// A stream with its routes.
#[derive(Clone, Copy)]
pub(super) struct Routed {
    /// Its number in the schedule.
    pub(super) id: u32,
    /// Leads to the neighbouring GPU that sends the messages on, if the sender lacks the NIC.
    pub(super) relay: Option<LegId>,
    pub(super) main: LegId,
}

impl Routed {
    pub(super) fn legs(self) -> impl Iterator<Item = LegId> {
        self.relay.into_iter().chain([self.main])
    }

    pub(super) fn stream(self, plan: &Plan) -> &Stream {
        &plan.schedule.streams[self.id as usize]
    }
}

#[derive(Default)]
pub(super) struct Phase {
    pub(super) legs: TiVec<LegId, Leg>,
    /// How many streams take each leg.
    pub(super) copies: TiVec<LegId, u32>,
    /// The streams of one part stand together.
    pub(super) streams: Vec<Routed>,
    pub(super) parts: Vec<Range<usize>>,
    /// Within a node many streams are alike in their ends, messages and payload, and share a leg.
    inner_legs: FxHashMap<(Ends, u32, u64), LegId>,
}

impl Pricer<'_> {
    /// Routes some parts, each given as its streams.
    pub(super) fn route_phase(&mut self, plan: &Plan, parts: &[&[u32]]) -> Result<Phase> {
        let mut phase = Phase::default();
        phase
            .streams
            .reserve(parts.iter().map(|part| part.len()).sum());
        for &part in parts {
            let start = phase.streams.len();
            for &id in part {
                let routed = self.route_stream(&mut phase, plan, id)?;
                phase.streams.push(routed);
            }
            phase.parts.push(start..phase.streams.len());
        }
        phase.inner_legs = FxHashMap::default();
        phase.copies.resize(phase.legs.len(), 0);
        for leg in phase.streams.iter().flat_map(|routed| routed.legs()) {
            phase.copies[leg] += 1;
        }
        Ok(phase)
    }

    fn route_stream(&mut self, phase: &mut Phase, plan: &Plan, id: u32) -> Result<Routed> {
        let stream = &plan.schedule.streams[id as usize];
        let piece = plan.schedule.piece(stream, 0);
        let actors = [stream.from, piece.to];
        let topology = &self.fabric.topology;
        let way = plan
            .layout
            .actors_way(topology, &plan.schedule, actors, stream.lane);
        let mut leg_between = |ends: Ends| -> Result<LegId> {
            let likeness = (ends, stream.count, piece.span.len);
            if ends.nics.is_none()
                && let Some(&known) = phase.inner_legs.get(&likeness)
            {
                return Ok(known);
            }
            let leg = self.leg(plan, (ends, stream.lane), 1, stream.count, piece.span.len)?;
            if ends.nics.is_none() {
                phase.inner_legs.insert(likeness, phase.legs.next_key());
            } else {
                self.count_queue_pairs(&leg.route, self.name(plan, ends, stream.lane));
            }
            Ok(phase.legs.push_and_get_key(leg))
        };
        Ok(Routed {
            id,
            relay: way.relay.map(&mut leg_between).transpose()?,
            main: leg_between(way.main)?,
        })
    }

    /// Sums the phase's traffic, with what its losses make it send again.
    pub(super) fn gather_crowd(&mut self, plan: &Plan, phase: &mut Phase) {
        self.sum_crowd(phase);
        if phase.legs.iter().all(|leg| leg.route.loss() == 0.0) {
            return;
        }
        let transport = &self.fabric.scenario.transport;
        for routed in &phase.streams {
            let backlog = backlog(routed.stream(plan));
            let leg = &mut phase.legs[routed.main];
            let turns = leg.messages;
            leg.expect_losses(transport, &self.routes.ports, &self.crowd, turns, backlog);
        }
        self.sum_crowd(phase);
    }

    fn sum_crowd(&mut self, phase: &Phase) {
        self.crowd.clear();
        for (leg, &copies) in phase.legs.iter().zip(&phase.copies) {
            for load in leg.loads() {
                self.crowd.add(load.port, f64::from(copies) * load.bytes);
            }
        }
    }
}

/// How many messages a stream may have ready at a time.
fn backlog(stream: &Stream) -> f64 {
    let lags = stream.needs.iter().filter_map(|need| need.lag());
    let slots = lags.filter(|&lag| lag > 0).max();
    f64::from(slots.unwrap_or(stream.count).min(stream.count))
}
