//! Prices a part in which members send to everyone, such as an all-to-all.

use super::Pricer;
use crate::collective::{Lane, Layout, RELAY_BYTES};
use crate::engine::Plan;
use crate::engine::flow::chain::{Chain, Coupling, Stage};
use crate::engine::flow::chance::Alike;
use crate::engine::flow::cost::{Cost, Shares, Totals};
use crate::engine::flow::leg::Leg;
use crate::engine::flow::queueing::{Crossings, Queueing};
use crate::error::Result;
use crate::event::Key;
use crate::topology::{DeviceId, Ends, Topology};
use rustc_hash::FxHashMap;

/// Beyond this many messages, chance is drawn for an even sample, of which each stands for several.
const MOST_STAGES: u64 = 1 << 14;
/// The longest delay grows only with the logarithm of the number of draws, so more add little.
const MOST_COPIES: u64 = 64;

/// The messages that take one route.
#[derive(Clone, Copy)]
struct Bundle {
    ends: Ends,
    messages: u32,
    /// Whether they go to a relay, and are yet to be sent on.
    is_relay: bool,
}

/// How some of an island's senders leave it for a kind of receiver.
struct Exit {
    gpu: DeviceId,
    nic: DeviceId,
    entry_rail: u32,
    senders: u32,
}

/// What the connections of a part come to.
#[derive(Default)]
struct Summary {
    totals: Totals,
    bytes: u64,
    /// The most time that one message needs on its own, with its window.
    longest_sending_s: f64,
    longest_latency_s: f64,
    relay_s: f64,
    /// The window and the bytes of the largest real connection.
    window_bytes: f64,
    connection_bytes: f64,
    /// The messages that are not on their way to a relay.
    messages: u64,
}

impl Pricer<'_> {
    pub(super) fn price_fan_out(&mut self, plan: &Plan, streams: &[u32]) -> Result<Cost> {
        let scenario = self.fabric.scenario;
        let first = &plan.schedule.streams[streams[0] as usize];
        let payload = plan.schedule.piece(first, 0).span.len;
        let senders = streams.len() as u32 / plan.schedule.copies;
        let software = &plan.choice.software;

        let mut summary = Summary::default();
        let mut has_hazards = false;
        let is_new_mesh = senders > 1 && self.meshed_groups.insert(plan.group);
        self.crowd.clear();
        self.visit_legs(plan, senders, payload, |pricer, leg, is_relay| {
            leg.add_to(&mut pricer.crowd);
            if is_new_mesh && let Some(nics) = leg.route.ends.nics {
                pricer.queue_pairs.add_new(
                    nics.into(),
                    leg.route.bundled * scenario.transport.queue_pairs,
                );
            }
            has_hazards |= leg.route.hazards.is_some();
            pricer.summarise(&mut summary, plan, leg, is_relay);
        })?;

        let mut chain = Chain::new(Coupling::Pipeline, 1, 1);
        let mut risks = Vec::new();
        let stride = summary.messages.div_ceil(MOST_STAGES);
        if has_hazards {
            // What a loss costs depends on the crowd, which is only now known.
            summary = Summary::default();
            let mut seen = 0;
            let mut sample = Vec::new();
            self.visit_legs(plan, senders, payload, |pricer, leg, is_relay| {
                leg.expect_losses(
                    &scenario.transport,
                    &pricer.routes.ports,
                    &pricer.crowd,
                    1.0,
                    1.0,
                );
                leg.add_to(&mut pricer.own);
                pricer.summarise(&mut summary, plan, leg, is_relay);
                if !is_relay {
                    for _ in 0..leg.messages as u32 {
                        seen += 1u64;
                        if Key(0).with(seen).below(stride as usize) == 0 {
                            sample.push(leg.clone());
                        }
                    }
                }
            })?;
            std::mem::swap(&mut self.crowd, &mut self.own);
            self.own.clear();
            for (number, leg) in (0..).zip(&sample) {
                let times = leg.times(&self.routes.ports, &self.crowd, 1.0);
                let delay_s = software.delay.get(leg.route.is_outer()).seconds();
                let stage = Stage {
                    transit_s: times.shared_s + times.latency_s + delay_s,
                    ..Stage::default()
                };
                chain.add(stage, []);
                self.watch(leg, 1.0, 1.0);
                let stream = streams[0] * MOST_STAGES as u32 + number;
                risks.push(self.risk(leg, stream, 1.0, times.shared_s - times.alone_s));
            }
        }

        let latency_s = summary.longest_latency_s + summary.relay_s;
        let waves_s = summary.longest_sending_s;
        let sending_s = self.crowd.longest_s(&self.routes.ports).max(waves_s);
        let mut shares = None;
        let waits_for_inbox = first.needs.iter().any(|need| need.lag().is_none());
        if senders > 1 && sending_s > 0.0 && !waits_for_inbox && !plan.call.barrier {
            let island = &plan.layout.islands[0].members;
            shares = Some(Shares {
                member: self.sending_s(plan, &island[..1], payload)? / sending_s,
                island: self.sending_s(plan, island, payload)? / sending_s,
            });
        }
        let loads = self.crowd.loads();
        let queueing = Queueing {
            crossings: Crossings::Worst(1.0),
            unqueued_s: sending_s,
            source_s: self.source_s(&loads),
            window_bytes: summary.window_bytes,
            copies: 1,
        };
        Ok(Cost {
            queueing,
            sending_s,
            shares,
            watch: self.watches.close(),
            loads,
            bytes: summary.bytes,
            connection_bytes: summary.connection_bytes,
            latency_s,
            is_streaming: false,
            totals: summary.totals,
            chance: self.chance(
                chain,
                risks,
                Alike {
                    connections: stride.min(MOST_COPIES) as u32,
                    ..Alike::NONE
                },
            ),
        })
    }

    /// How long some members of one island need for their sends, if nobody else sends.
    fn sending_s(&mut self, plan: &Plan, senders: &[u32], payload: u64) -> Result<f64> {
        let topology = &self.fabric.topology;
        let kinds = plan.layout.receiver_kinds(topology);
        for lane in lanes(plan) {
            for bundle in bundles(topology, &plan.layout, &kinds, senders, lane) {
                self.leg_of(plan, bundle, lane, payload)?
                    .add_to(&mut self.own);
            }
        }
        let sending_s = self.own.longest_s(&self.routes.ports);
        self.own.clear();
        Ok(sending_s)
    }

    /// Members that leave an island by one route share a connection, so their messages count as one.
    #[inline]
    fn leg_of(&mut self, plan: &Plan, bundle: Bundle, lane: Lane, payload: u64) -> Result<Leg> {
        let Bundle { ends, messages, .. } = bundle;
        if ends.nics.is_none() {
            return self.leg(plan, (ends, lane), 1, messages, payload);
        }
        self.leg(
            plan,
            (ends, lane),
            messages,
            1,
            payload * u64::from(messages),
        )
    }

    #[inline]
    fn summarise(&self, summary: &mut Summary, plan: &Plan, leg: &Leg, is_relay: bool) {
        let times = leg.times_alone(&self.routes.ports);
        summary.totals.add(leg, times.alone_s);
        if is_relay {
            let first_part_s = times.alone_s * (RELAY_BYTES as f64 / leg.bytes).min(1.0);
            summary.relay_s = summary.relay_s.max(first_part_s + times.latency_s);
            return;
        }
        let delay_s = plan
            .choice
            .software
            .delay
            .get(leg.route.is_outer())
            .seconds();
        summary.bytes = summary
            .bytes
            .wrapping_add((leg.bytes * leg.messages) as u64);
        summary.longest_latency_s = summary.longest_latency_s.max(times.latency_s + delay_s);
        summary.window_bytes = summary.window_bytes.max(leg.route.real_window_bytes());
        summary.connection_bytes = summary.connection_bytes.max(leg.connection_bytes());
        summary.messages += leg.messages as u64;
        let sending_s = leg.windowed_sending_s(times.alone_s);
        summary.longest_sending_s = summary.longest_sending_s.max(sending_s);
    }

    /// Shows `visit` every route that the first `senders` members take, and whether it is a relay.
    fn visit_legs(
        &mut self,
        plan: &Plan,
        senders: u32,
        payload: u64,
        mut visit: impl FnMut(&mut Self, &mut Leg, bool),
    ) -> Result<()> {
        let topology = &self.fabric.topology;
        let kinds = plan.layout.receiver_kinds(topology);
        for island in &plan.layout.islands {
            let from: Vec<u32> = island
                .members
                .iter()
                .copied()
                .filter(|&m| m < senders)
                .collect();
            if from.is_empty() {
                continue;
            }
            for lane in lanes(plan) {
                for bundle in bundles(topology, &plan.layout, &kinds, &from, lane) {
                    let mut leg = self.leg_of(plan, bundle, lane, payload)?;
                    visit(self, &mut leg, bundle.is_relay);
                }
            }
        }
        Ok(())
    }
}

fn lanes(plan: &Plan) -> impl Iterator<Item = Lane> + use<> {
    (0..plan.schedule.copies).map(|copy| Lane::DIRECT.with_copy(copy))
}

/// The routes from some members of one island to everyone. `kinds` is by member.
///
/// Senders that relay through the same GPU share a route, and receivers of one kind are all
/// reached by the same exits, so most pairs of members cost nothing here.
fn bundles(
    topology: &Topology,
    layout: &Layout,
    kinds: &[u32],
    senders: &[u32],
    lane: Lane,
) -> Vec<Bundle> {
    let mut bundles = Vec::new();
    let mut receivers_by_kind: Vec<Vec<u32>> = Vec::new();
    for (to, &kind) in (0..).zip(kinds) {
        if !layout.are_neighbours(senders[0], to) {
            receivers_by_kind.resize(receivers_by_kind.len().max(kind as usize + 1), Vec::new());
            receivers_by_kind[kind as usize].push(to);
            continue;
        }
        bundles.extend(
            senders
                .iter()
                .filter(|&&from| from != to)
                .map(|&from| Bundle {
                    ends: layout.way(topology, from, to, lane).main,
                    messages: 1,
                    is_relay: false,
                }),
        );
    }
    let mut relays: FxHashMap<Ends, u32> = FxHashMap::default();
    for receivers in receivers_by_kind
        .iter()
        .filter(|receivers| !receivers.is_empty())
    {
        let mut exits: Vec<Exit> = Vec::new();
        for &from in senders {
            let way = layout.way(topology, from, receivers[0], lane);
            if let Some(relay) = way.relay {
                *relays.entry(relay).or_default() += receivers.len() as u32;
            }
            let Some((nic, entry)) = way.main.nics else {
                continue;
            };
            let entry_rail = topology.rail_of(entry);
            let is_same = |exit: &&mut Exit| {
                (exit.gpu, exit.nic, exit.entry_rail) == (way.main.from, nic, entry_rail)
            };
            match exits.iter_mut().find(is_same) {
                Some(exit) => exit.senders += 1,
                None => exits.push(Exit {
                    gpu: way.main.from,
                    nic,
                    entry_rail,
                    senders: 1,
                }),
            }
        }
        for exit in &exits {
            bundles.extend(receivers.iter().map(|&to| {
                let node = topology.node_of(layout.ranks[to as usize]);
                Bundle {
                    ends: Ends {
                        from: exit.gpu,
                        to: layout.gpu(topology, to),
                        nics: Some((exit.nic, topology.nic(node, exit.entry_rail))),
                    },
                    messages: exit.senders,
                    is_relay: false,
                }
            }));
        }
    }
    bundles.extend(relays.into_iter().map(|(ends, messages)| Bundle {
        ends,
        messages,
        is_relay: true,
    }));
    bundles
}
