//! Prices parts whose streams each have one receiver: rings, trees, chains and single sends.

use super::Pricer;
use super::phase::{LegId, Phase, Routed};
use super::sharing::share_throughout;
use super::timetable::Timetable;
use crate::collective::StreamShape;
use crate::engine::Plan;
use crate::engine::flow::chain::{Chain, Coupling, Input};
use crate::engine::flow::chance::Alike;
use crate::engine::flow::cost::{Cost, Totals};
use crate::engine::flow::leg::Leg;
use crate::engine::flow::queueing::{Crossings, Queueing};
use crate::error::Result;
use std::ops::Range;

/// A tree waits for its worst branch, which meets about this many times the mean queue.
/// It was fitted to the chunk level.
const WORST_BRANCH: f64 = 2.0;

impl Pricer<'_> {
    /// Prices the parts of one phase, each given as its streams.
    pub(super) fn price_streams(&mut self, plan: &Plan, parts: &[&[u32]]) -> Result<Vec<Cost>> {
        if parts.iter().any(|part| part.len() > 1) {
            return self.price_together(plan, parts);
        }
        // Single sends may run at any time, so it is for the solver to find which of them meet.
        let mut costs = Vec::with_capacity(parts.len());
        for &part in parts {
            costs.extend(self.price_together(plan, &[part])?);
        }
        Ok(costs)
    }

    fn price_together(&mut self, plan: &Plan, parts: &[&[u32]]) -> Result<Vec<Cost>> {
        let mut phase = self.route_phase(plan, parts)?;
        self.gather_crowd(plan, &mut phase);
        let timetable = self.timetable(plan, &phase);
        let mut chains = Vec::with_capacity(parts.len());
        for part in &phase.parts {
            chains.push(self.chain(plan, &phase.streams[part.clone()], &timetable));
        }
        let is_pipeline = |chain: &Chain| chain.coupling == Coupling::Pipeline;
        if phase.streams.len() > 1 && chains.iter().all(is_pipeline) {
            self.share_in_time(plan, &phase, &timetable, &mut chains);
        } else {
            for (chain, part) in chains.iter_mut().zip(&phase.parts) {
                share_throughout(plan, chain, &phase.streams[part.clone()], &timetable);
            }
        }
        let parts = chains.into_iter().zip(&phase.parts);
        let cost = |(chain, part): (Chain, &Range<usize>)| {
            self.cost(
                plan,
                &phase,
                &phase.streams[part.clone()],
                &timetable,
                chain,
            )
        };
        Ok(parts.map(cost).collect())
    }

    /// The chain of a part whose messages meet no others.
    fn chain(&mut self, plan: &Plan, streams: &[Routed], timetable: &Timetable) -> Chain {
        let mut chain = empty_chain(plan, streams);
        self.stage_numbers.resize(plan.schedule.streams.len(), 0);
        for (stage, routed) in (0..).zip(streams) {
            self.stage_numbers[routed.id as usize] = stage;
        }
        let has_inputs = chain.coupling != Coupling::Barrier;
        for &routed in streams {
            let needs = routed.stream(plan).needs.iter().filter(|_| has_inputs);
            let inputs = needs.filter_map(|need| {
                let lag = need.lag()?;
                let stage = self.stage_numbers[need.counter as usize];
                Some(Input { stage, lag })
            });
            chain.add(timetable.of(routed).unhindered_stage(plan), inputs);
        }
        chain
    }

    fn cost(
        &mut self,
        plan: &Plan,
        phase: &Phase,
        streams: &[Routed],
        timetable: &Timetable,
        chain: Chain,
    ) -> Cost {
        let mut totals = Totals::default();
        let mut risks = Vec::new();
        let mut bytes = 0u64;
        let mut busiest_port_s = 0.0f64;
        let mut spaced_s = 0.0f64;
        let mut busiest = &phase.legs[streams[0].main];
        let rank = |leg: &Leg| (leg.route.is_outer(), leg.bytes * leg.messages);
        // Legs are large, and reading them in their own order saves most cache misses.
        let mut order: Vec<(LegId, usize)> =
            streams.iter().map(|routed| routed.main).zip(0..).collect();
        order.sort_unstable();
        for (_, index) in order {
            let routed = streams[index];
            let stage = chain.stages[index];
            for leg in routed.legs().map(|leg| &phase.legs[leg]) {
                leg.add_to(&mut self.own);
                totals.add(leg, stage.period_s);
            }
            let needs = timetable.of(routed);
            let main = &phase.legs[routed.main];
            busiest_port_s = busiest_port_s.max(main.messages * needs.crowded_s);
            spaced_s = spaced_s.max((main.messages - 1.0) * needs.spacing_s(plan));
            self.watch(main, main.messages, main.messages);
            if let Some(risk) = self.risk(
                main,
                routed.id,
                main.messages,
                stage.period_s - needs.alone_s,
            ) {
                risks.resize(streams.len(), None);
                risks[index] = Some(risk);
            }
            bytes = bytes.wrapping_add((main.bytes * main.messages) as u64);
            if rank(main) > rank(busiest) {
                busiest = main;
            }
        }

        let total_s = chain.total_s();
        let mut sending_s = busiest_port_s;
        if chain.messages > 1 {
            sending_s = sending_s.max(chain.steady_s(0..chain.messages));
        }
        let sending_s = sending_s.min(total_s);
        let loads = self.own.take();
        let per_byte = chain.visits_per_stage() / (busiest.bytes * busiest.messages).max(1.0);
        let crossings = match chain.coupling {
            Coupling::Ring => Crossings::Ring(per_byte),
            Coupling::Pipeline if streams.len() == 1 => Crossings::Pipeline(per_byte),
            Coupling::Pipeline => Crossings::Pipeline(WORST_BRANCH * per_byte),
            Coupling::Barrier => Crossings::Worst(f64::from(chain.steps())),
        };
        let waiting_s = chain.waiting_s();
        let queueing = Queueing {
            crossings,
            unqueued_s: waiting_s.unwrap_or(sending_s),
            source_s: self
                .source_s(&loads)
                .max(waiting_s.unwrap_or(0.0))
                .max(spaced_s),
            window_bytes: busiest.route.real_window_bytes(),
            copies: plan.schedule.copies,
        };
        Cost {
            loads,
            bytes,
            connection_bytes: busiest.connection_bytes(),
            sending_s,
            latency_s: total_s - sending_s,
            is_streaming: chain.messages > 1,
            shares: None,
            queueing,
            totals,
            watch: self.watches.close(),
            chance: self.chance(
                chain,
                risks,
                Alike {
                    parts: plan.schedule.copies,
                    ..Alike::NONE
                },
            ),
        }
    }
}

fn empty_chain(plan: &Plan, streams: &[Routed]) -> Chain {
    let first = streams[0].stream(plan);
    let counts = streams.iter().map(|routed| routed.stream(plan).count);
    let messages = counts.fold(1, u32::max);
    let mut chain = match first.shape {
        StreamShape::Pipeline { depth, .. } if plan.call.barrier => {
            // The slices move on by one stage in each step.
            Chain::new(Coupling::Barrier, messages + depth.saturating_sub(1), 1)
        }
        _ if plan.call.barrier => {
            Chain::new(Coupling::Barrier, messages, plan.schedule.step_messages)
        }
        StreamShape::Ring { slices } => {
            let mut chain = Chain::new(Coupling::Ring, messages, slices);
            chain.paused_messages = first.early_messages();
            chain
        }
        _ => Chain::new(Coupling::Pipeline, messages, 1),
    };
    chain.reserve(streams.len());
    chain
}
