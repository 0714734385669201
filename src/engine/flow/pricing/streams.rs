//! Prices parts whose streams each have one receiver: rings, trees, chains and single sends.

use super::{Pricer, RELAY_BYTES};
use crate::collective::{Lane, Stream, StreamShape};
use crate::engine::Plan;
use crate::engine::flow::chain::{Chain, Coupling, Input, Stage};
use crate::engine::flow::cost::{Cost, Totals};
use crate::engine::flow::leg::{Leg, Times};
use crate::error::Result;
use rustc_hash::FxHashMap;

/// A stream with its routes.
struct Routed<'a> {
    id: u32,
    stream: &'a Stream,
    /// Leads to the neighbouring GPU that sends the messages on, if the sender lacks the NIC.
    relay: Option<Box<Leg>>,
    main: Leg,
}

impl Routed<'_> {
    fn legs(&self) -> impl Iterator<Item = &Leg> {
        self.relay.as_deref().into_iter().chain([&self.main])
    }

    /// How many messages it may have ready at a time.
    fn backlog(&self) -> f64 {
        let lags = self.stream.needs.iter().filter_map(|need| need.lag());
        let ahead = lags
            .max()
            .filter(|&lag| lag > 0)
            .unwrap_or(self.stream.count);
        f64::from(ahead.min(self.stream.count))
    }
}

/// A stage's transit time if its messages never meet others, and if they always do.
#[derive(Clone, Copy, Default)]
struct Transit {
    alone_s: f64,
    shared_s: f64,
}

impl Pricer<'_> {
    /// Prices the parts of one phase, each given as its streams.
    pub(super) fn price_streams(&mut self, plan: &Plan, parts: &[&[u32]]) -> Result<Vec<Cost>> {
        let mut routed = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
        for &id in parts.iter().copied().flatten() {
            routed.push(self.route_stream(plan, id)?);
        }
        // Single sends may run at any time, so it is for the solver to find which of them meet.
        let moves_together = parts.iter().any(|part| part.len() > 1);
        if moves_together {
            self.gather_crowd(&mut routed);
        }
        let mut rest = &mut routed[..];
        let mut costs = Vec::with_capacity(parts.len());
        for part in parts {
            let streams;
            (streams, rest) = rest.split_at_mut(part.len());
            if !moves_together {
                self.gather_crowd(streams);
            }
            costs.push(self.price_part(plan, streams));
        }
        Ok(costs)
    }

    fn route_stream<'p>(&mut self, plan: &'p Plan, id: u32) -> Result<Routed<'p>> {
        let stream = &plan.schedule.streams[id as usize];
        let piece = plan.schedule.piece(stream, 0);
        let actors = [stream.from, piece.to];
        let way =
            plan.layout
                .actors_way(&self.fabric.topology, &plan.schedule, actors, stream.lane);
        self.count_queue_pairs(way.main, self.name(plan, way.main, stream.lane));
        let mut leg = |ends| self.leg(plan, ends, stream.lane, stream.count, piece.span.len);
        Ok(Routed {
            id,
            stream,
            relay: way.relay.map(&mut leg).transpose()?.map(Box::new),
            main: leg(way.main)?,
        })
    }

    /// Sums the traffic of these streams, with what their losses make them send again.
    fn gather_crowd(&mut self, streams: &mut [Routed<'_>]) {
        self.sum_crowd(streams);
        if streams.iter().all(|routed| routed.main.route.loss() == 0.0) {
            return;
        }
        let transport = &self.fabric.scenario.transport;
        for routed in streams.iter_mut() {
            let backlog = routed.backlog();
            let turns = routed.main.messages;
            routed
                .main
                .expect_losses(transport, &self.routes.ports, &self.crowd, turns, backlog);
        }
        self.sum_crowd(streams);
    }

    fn sum_crowd(&mut self, streams: &[Routed<'_>]) {
        self.crowd.clear();
        for leg in streams.iter().flat_map(Routed::legs) {
            leg.add_to(&mut self.crowd);
        }
    }

    fn price_part(&mut self, plan: &Plan, streams: &[Routed<'_>]) -> Cost {
        let mut chain = empty_chain(plan, streams);
        let stage_of: FxHashMap<u32, u32> =
            streams.iter().map(|routed| routed.id).zip(0..).collect();
        let mut totals = Totals::default();
        let mut transits = Vec::with_capacity(streams.len());
        let mut risks = Vec::new();
        let mut bytes = 0u64;
        let mut connection_bytes = [0.0f64; 2];
        for (index, routed) in streams.iter().enumerate() {
            let (stage, transit) = self.stage(plan, routed, &chain);
            let has_inputs = chain.coupling != Coupling::Barrier;
            let inputs = routed
                .stream
                .needs
                .iter()
                .filter(|_| has_inputs)
                .filter_map(|need| {
                    let lag = need.lag()?;
                    let stage = stage_of[&need.counter];
                    Some(Input { stage, lag })
                });
            chain.add(stage, inputs);
            transits.push(transit);
            for leg in routed.legs() {
                leg.add_to(&mut self.own);
                totals.add(leg, stage.period_s);
            }
            let main = &routed.main;
            if self.watches.wants(main) {
                let times = main.times(&self.routes.ports, &self.crowd, main.messages);
                self.watch(main, main.messages * times.shared_s + times.latency_s, 1);
            }
            let slack_s = transit.shared_s - transit.alone_s;
            if let Some(risk) = self.risk(main, routed.id, main.messages, slack_s) {
                risks.resize(streams.len(), None);
                risks[index] = Some(risk);
            }
            bytes = bytes.wrapping_add((main.bytes * main.messages) as u64);
            let busiest = &mut connection_bytes[usize::from(main.route.is_outer())];
            *busiest = busiest.max(main.bytes * main.messages);
        }
        blend_transits(&mut chain, &transits);

        let total_s = chain.total_s();
        let sending_s = match chain.messages {
            1 => chain
                .stages
                .iter()
                .map(|stage| stage.period_s)
                .fold(0.0, f64::max),
            _ => chain.steady_s(0..chain.messages),
        };
        let sending_s = sending_s.min(total_s);
        let [inner_bytes, outer_bytes] = connection_bytes;
        Cost {
            loads: self.own.take(),
            bytes,
            connection_bytes: if outer_bytes > 0.0 {
                outer_bytes
            } else {
                inner_bytes
            },
            sending_s,
            latency_s: total_s - sending_s,
            is_streaming: chain.messages > 1,
            shares: None,
            totals,
            watch: self.watches.close(),
            chance: self.chance(chain, risks, 1),
        }
    }

    /// A stream's stage, whose transit time is yet to be set.
    fn stage(&self, plan: &Plan, routed: &Routed<'_>, chain: &Chain) -> (Stage, Transit) {
        let software = &plan.choice.software;
        let delay_s = software.delay.get(routed.main.route.is_outer()).seconds();
        let mut stage = Stage::default();
        let mut transit = Transit {
            alone_s: delay_s,
            shared_s: delay_s,
        };
        for leg in routed.legs() {
            let Times {
                alone_s,
                shared_s,
                latency_s,
            } = leg.times(&self.routes.ports, &self.crowd, leg.messages);
            let period_s = match chain.messages {
                1 => leg.windowed_sending_s(shared_s),
                _ => shared_s.max(leg.windowed_period_s()),
            };
            stage.period_s = stage.period_s.max(period_s);
            // The channels of a node share a connection and pause together. Between nodes,
            // other connections fill the pause.
            let own_s = if leg.route.is_outer() {
                alone_s
            } else {
                shared_s
            };
            let paused_step_s = f64::from(chain.step_messages) * own_s + software.pause.seconds();
            stage.paused_step_s = stage.paused_step_s.max(paused_step_s);

            let is_relay = routed.relay.is_some() && !leg.route.is_outer();
            let mut awaited_share = 1.0;
            if is_relay && routed.stream.lane == Lane::Direct {
                awaited_share = (RELAY_BYTES / leg.bytes).min(1.0);
            }
            transit.alone_s += awaited_share * leg.windowed_sending_s(alone_s) + latency_s;
            transit.shared_s += awaited_share * leg.windowed_sending_s(shared_s) + latency_s;
        }
        (stage, transit)
    }
}

fn empty_chain(plan: &Plan, streams: &[Routed<'_>]) -> Chain {
    let first = streams[0].stream;
    let messages = streams
        .iter()
        .map(|routed| routed.stream.count)
        .fold(1, u32::max);
    match first.shape {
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
    }
}

/// A message meets others the more often, the busier its ports are.
fn blend_transits(chain: &mut Chain, transits: &[Transit]) {
    for (stage, transit) in chain.stages.iter_mut().zip(transits) {
        stage.transit_s = transit.alone_s;
    }
    let pace_s = chain.steady_s(0..chain.messages) / f64::from(chain.messages);
    let starts_together = chain.messages == 1 || chain.coupling == Coupling::Barrier;
    let ring = chain.coupling == Coupling::Ring;
    let a = super::knob(if ring { "RA" } else { "PA" }, 0.0);
    let b = super::knob(if ring { "RB" } else { "PB" }, 1.0);
    for (stage, transit) in chain.stages.iter_mut().zip(transits) {
        let mut meeting = 1.0;
        if !starts_together && pace_s > 0.0 {
            meeting = a + b * (stage.period_s / pace_s).min(1.0);
        }
        stage.transit_s += meeting * (transit.shared_s - transit.alone_s);
    }
}
