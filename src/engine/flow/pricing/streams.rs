//! Prices parts whose streams each have one receiver: rings, trees, chains and single sends.

use super::Pricer;
use super::overlap::Overlaps;
use super::phase::{LegId, Phase, Routed};
use crate::collective::{Lane, RELAY_BYTES, StreamShape};
use crate::engine::Plan;
use crate::engine::flow::chain::{Chain, Coupling, Input, Interval, Stage};
use crate::engine::flow::cost::{Cost, Totals};
use crate::engine::flow::leg::Leg;
use crate::engine::flow::queueing::{Crossings, Queueing};
use crate::error::Result;
use typed_index_collections::TiVec;

/// How often the streams of pipelines are timed again, with the crowd that the last timing gave.
const OVERLAP_ROUNDS: usize = 3;

/// A message on a port that is always busy waits for this share of the other streams' messages.
/// This and the next were fitted to the chunk level, on trees and rings of 256 KiB to 128 MiB.
const MEETING_SHARE: f64 = 0.8;
/// In a node, a ring's message waits for this share of the other channels' pauses.
const PAUSE_SHARE: f64 = 0.3;

/// A tree waits for its worst branch, which meets about this many times the mean queue.
const WORST_BRANCH: f64 = 2.0;

/// What one message needs, in seconds.
#[derive(Clone, Copy)]
struct Needs {
    /// How long it keeps its connection busy, if it meets no other.
    alone_s: f64,
    /// From its start until the receiver can use it, if it meets no other.
    transit_s: f64,
    /// How long it keeps its connection busy if all traffic of the phase moves at once.
    crowded_s: f64,
    is_outer: bool,
}

/// The needs of each leg of a phase.
struct Timetable(TiVec<LegId, Needs>);

impl Timetable {
    #[inline]
    fn of(&self, routed: Routed) -> Needs {
        let mut needs = self.0[routed.main];
        if let Some(relay) = routed.relay.map(|relay| self.0[relay]) {
            needs.alone_s = needs.alone_s.max(relay.alone_s);
            needs.crowded_s = needs.crowded_s.max(relay.crowded_s);
            needs.transit_s += relay.transit_s;
        }
        needs
    }
}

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
        let cost = |(chain, part): (Chain, &std::ops::Range<usize>)| {
            self.cost(&phase, &phase.streams[part.clone()], &timetable, chain)
        };
        Ok(parts.map(cost).collect())
    }

    fn timetable(&self, plan: &Plan, phase: &Phase) -> Timetable {
        let needs_of = |leg: &Leg| {
            let times = leg.times(&self.routes.ports, &self.crowd, leg.messages);
            let alone_s = if leg.messages == 1.0 {
                leg.windowed_sending_s(times.alone_s)
            } else {
                times.alone_s.max(leg.windowed_period_s())
            };
            Needs {
                alone_s,
                transit_s: leg.windowed_sending_s(times.alone_s) + times.latency_s,
                crowded_s: alone_s.max(times.shared_s),
                is_outer: leg.route.is_outer(),
            }
        };
        let mut timetable: TiVec<LegId, Needs> = phase.legs.iter().map(needs_of).collect();
        for routed in &phase.streams {
            // A direct send is passed on as soon as the relay has its first part.
            if let Some(relay) = routed.relay
                && routed.stream(plan).lane == Lane::Direct
            {
                let leg = &phase.legs[relay];
                let times = leg.times_alone(&self.routes.ports);
                let first_share = (RELAY_BYTES as f64 / leg.bytes).min(1.0);
                timetable[relay].transit_s = first_share * times.alone_s + times.latency_s;
            }
        }
        Timetable(timetable)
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
            chain.add(unhindered_stage(plan, timetable.of(routed)), inputs);
        }
        chain
    }

    /// Slows each stream of some pipelines by those that use its ports at the same time.
    fn share_in_time(
        &mut self,
        plan: &Plan,
        phase: &Phase,
        timetable: &Timetable,
        chains: &mut [Chain],
    ) {
        let ports = &self.routes.ports;
        let overlaps = Overlaps::new(phase, ports, &self.crowd, &mut self.port_numbers);
        for round in 0..OVERLAP_ROUNDS {
            let intervals: Vec<Interval> = chains.iter().flat_map(Chain::intervals).collect();
            let crowded_s = overlaps.crowded_s(&intervals);
            for (chain, part) in chains.iter_mut().zip(&phase.parts) {
                let messages = f64::from(chain.messages);
                for (stage, index) in chain.stages.iter_mut().zip(part.clone()) {
                    let needs = timetable.of(phase.streams[index]);
                    let mut period_s = needs.alone_s.max(f64::from(crowded_s[index]) / messages);
                    if round > 0 {
                        // Halfway steps keep the rounds from swinging to and fro.
                        period_s = period_s.midpoint(stage.period_s);
                    }
                    let busy_share = (messages * period_s / intervals[index].length_s()).min(1.0);
                    *stage = unhindered_stage(plan, needs);
                    stage.period_s = period_s;
                    stage.transit_s += MEETING_SHARE * busy_share * (period_s - needs.alone_s);
                }
            }
        }
    }

    fn cost(
        &mut self,
        phase: &Phase,
        streams: &[Routed],
        timetable: &Timetable,
        chain: Chain,
    ) -> Cost {
        let mut totals = Totals::default();
        let mut risks = Vec::new();
        let mut bytes = 0u64;
        let mut busiest_port_s = 0.0f64;
        let mut busiest = &phase.legs[streams[0].main];
        let rank = |leg: &Leg| (leg.route.is_outer(), leg.bytes * leg.messages);
        for (index, (&routed, stage)) in streams.iter().zip(&chain.stages).enumerate() {
            for leg in routed.legs().map(|leg| &phase.legs[leg]) {
                leg.add_to(&mut self.own);
                totals.add(leg, stage.period_s);
            }
            let needs = timetable.of(routed);
            let main = &phase.legs[routed.main];
            busiest_port_s = busiest_port_s.max(main.messages * needs.crowded_s);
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
        let connection_bytes = busiest.bytes * busiest.messages;
        let loads = self.own.take();
        let per_byte = chain.visits_per_stage() / connection_bytes.max(1.0);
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
            source_s: self.source_s(&loads).max(waiting_s.unwrap_or(0.0)),
            window_bytes: busiest.route.window_bytes,
        };
        Cost {
            loads,
            bytes,
            connection_bytes,
            sending_s,
            latency_s: total_s - sending_s,
            is_streaming: chain.messages > 1,
            shares: None,
            queueing,
            totals,
            watch: self.watches.close(),
            chance: self.chance(chain, risks, 1),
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

#[inline]
fn unhindered_stage(plan: &Plan, needs: Needs) -> Stage {
    let delay = plan.choice.software.delay.get(needs.is_outer);
    Stage {
        period_s: needs.alone_s,
        paused_step_s: 0.0,
        transit_s: needs.transit_s + delay.seconds(),
    }
}

/// Slows the streams of a part that all run from its start to its end, as in a ring.
fn share_throughout(plan: &Plan, chain: &mut Chain, streams: &[Routed], timetable: &Timetable) {
    let pause_s = plan.choice.software.pause.seconds();
    let step_messages = f64::from(chain.step_messages);
    for (stage, &routed) in chain.stages.iter_mut().zip(streams) {
        let needs = timetable.of(routed);
        stage.period_s = needs.crowded_s;
        // The channels of a node share a connection and pause together. Between nodes, other
        // connections fill the pause.
        let own_s = if needs.is_outer {
            needs.alone_s
        } else {
            needs.crowded_s
        };
        stage.paused_step_s = step_messages * own_s + pause_s;
    }

    let pace_s = chain.steady_s(0..chain.messages) / f64::from(chain.messages);
    let starts_together = chain.messages == 1 || chain.coupling == Coupling::Barrier;
    let paused_share = f64::from(chain.paused_messages) / f64::from(chain.messages);
    for (stage, &routed) in chain.stages.iter_mut().zip(streams) {
        let needs = timetable.of(routed);
        let others_s = needs.crowded_s - needs.alone_s;
        if starts_together {
            stage.transit_s += others_s;
        } else if others_s > 0.0 && needs.is_outer {
            stage.transit_s += MEETING_SHARE * others_s * needs.crowded_s / pace_s;
        } else if others_s > 0.0 {
            // On their shared connection the channels fall into line, and only their pauses meet.
            let busy_share = (needs.crowded_s + paused_share * pause_s / step_messages) / pace_s;
            let paused_s = paused_share * pause_s * others_s / needs.crowded_s;
            stage.transit_s += busy_share.min(1.0) * PAUSE_SHARE * paused_s;
        }
    }
}
