//! Compiles a phase in which members send to everyone, such as an all-to-all.
//!
//! The sends within an island are one lump. Those between islands are followed as finely as their
//! number allows, which `Grain` describes.

use super::Compiler;
use super::bundles::{Bundle, Crossing, Kind, bundles};
use super::draft::{Draft, Sending};
use super::lump::Lump;
use super::wiring::Wiring;
use crate::collective::{Lane, RELAY_BYTES};
use crate::engine::Plan;
use crate::engine::flow::lengths::makes_many_calls;
use crate::engine::flow::phase::{Coupling, Group, Repair};
use crate::engine::flow::port::LoadSum;
use crate::engine::flow::route::Place;
use crate::engine::flow::route_load::RouteLoad;
use crate::engine::flow::step::later;
use crate::error::Result;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// With more hops than this, a phase in a job of many calls has `Grain::Nic`.
const MOST_HOPS_IN_MANY_CALLS: usize = 1 << 12;
/// With more hops than this, any phase has `Grain::Fabric`.
const MOST_HOPS: usize = 1 << 19;

/// What one stream between islands stands for.
enum Grain {
    Connection,
    /// All connections from one NIC. A switch cannot pause or mark a lump, so this is only for
    /// fabrics that do neither.
    Nic,
    /// Like `Nic` as far as the NIC. Beyond the NICs, all connections form one more lump, since
    /// every port has hundreds of connections, which differ little.
    Fabric(Box<Lump>),
}

/// The sends of a phase.
struct FanOut<'p> {
    plan: &'p Plan,
    /// The size of each message, as the schedule has it.
    payload: u64,
    /// The receiver kind of each member.
    receiver_kinds: Vec<u32>,
    /// The members of each island that send, with the island's index.
    senders: Vec<(usize, Vec<u32>)>,
    /// Whether the connections are yet to be counted as queue pairs.
    is_new_mesh: bool,
}

/// The messages on one route to another island.
struct Outer {
    route_load: RouteLoad,
    lane: Lane,
    /// How many members send on it.
    senders: u32,
    crossing: Crossing,
}

/// The messages on one route within an island.
struct Inner {
    route_load: RouteLoad,
    is_relay: bool,
}

/// A phase while its islands are added one by one.
struct Progress<'d> {
    draft: &'d mut Draft,
    wiring: &'d mut Wiring,
    grain: Grain,
    /// For lumps that lose packets: the phase's traffic without resends.
    traffic: LoadSum,
    /// The streams that are single connections, with their route loads.
    connections: Vec<(usize, RouteLoad)>,
    /// In the present island: the gate and the milestone of each single sender, and under `None`
    /// those of all senders together.
    sources: FxHashMap<Option<u32>, (u32, u32)>,
}

impl Progress<'_> {
    fn gate_and_milestone(&mut self, source: Source<'_>, sender: Option<u32>) -> (u32, u32) {
        *self.sources.entry(sender).or_insert_with(|| {
            let senders = sender.as_ref().map_or(source.senders, std::slice::from_ref);
            let gate = sender.map_or(source.gate, |_| {
                self.wiring.gate_of_senders(self.draft, senders)
            });
            let milestone = self.draft.add_milestone();
            for &member in senders {
                self.wiring.await_milestone(self.draft, member, milestone);
            }
            (gate, milestone)
        })
    }
}

impl Compiler<'_> {
    pub(super) fn compile_fan_out(
        &mut self,
        plan: &Plan,
        streams: &[u32],
        draft: &mut Draft,
        wiring: &mut Wiring,
    ) -> Result<()> {
        let fan_out = self.fan_out(plan, streams);
        let mut progress = Progress {
            draft,
            wiring,
            grain: Grain::Connection,
            traffic: LoadSum::default(),
            connections: Vec::new(),
            sources: FxHashMap::default(),
        };
        for (place, (island, senders)) in fan_out.senders.iter().enumerate() {
            let (outer, inner) = self.route_sends(&fan_out, senders)?;
            if place == 0 {
                self.choose_grain(&fan_out, &outer, &mut progress)?;
            }
            let gate = progress.wiring.gate_of_senders(progress.draft, senders);
            let source = Source {
                senders,
                gate,
                relay_s: self.add_inner_sends(plan, &inner, *island, gate, &mut progress),
            };
            progress.sources.clear();
            for send in &outer {
                self.count_queue_pairs_in_mesh(&fan_out, &send.route_load);
            }
            match progress.grain {
                Grain::Connection => self.add_outer_sends(plan, outer, source, &mut progress),
                Grain::Nic | Grain::Fabric(_) => {
                    self.lump_outer_sends(plan, outer, source, &mut progress)
                }
            }
        }
        let Progress {
            grain, connections, ..
        } = progress;
        if let Grain::Fabric(lump) = grain {
            let senders = fan_out.senders.iter().flat_map(|(_, senders)| senders);
            let gate = wiring.gate_of_senders(draft, &senders.copied().collect::<Vec<_>>());
            if let Some(index) = self.add_lump(draft, *lump, gate, 0.0) {
                (0..plan.layout.members())
                    .for_each(|member| wiring.await_stream(draft, member, index));
            }
        }
        self.sum_usages(draft);
        for (index, route_load) in connections {
            let number = draft.number_for_sample();
            self.add_randomness_of_single(draft, index, &route_load, number);
        }
        draft.phase.groups.push(Group {
            streams: 0..draft.phase.streams.len(),
            coupling: Coupling::None,
        });
        Ok(())
    }

    /// Chooses the grain from the sends of the first island.
    fn choose_grain(
        &mut self,
        fan_out: &FanOut<'_>,
        first: &[Outer],
        progress: &mut Progress<'_>,
    ) -> Result<()> {
        let hops: usize = first
            .iter()
            .map(|send| send.route_load.route.hops.len())
            .sum();
        let hops = hops * fan_out.senders.len();
        let workload = &self.fabric.scenario.workloads[usize::from(fan_out.plan.job)];
        progress.grain = if hops > MOST_HOPS {
            Grain::Fabric(Box::new(self.new_lump()))
        } else if hops > MOST_HOPS_IN_MANY_CALLS
            && makes_many_calls(workload)
            && !self.fabric.has_buffers
        {
            Grain::Nic
        } else {
            return Ok(());
        };
        if self.fabric.scenario.can_lose() {
            // What a loss costs a lump depends on the traffic, so the phase is routed twice.
            for (_, senders) in &fan_out.senders {
                for send in self.route_sends(fan_out, senders)?.0 {
                    send.route_load
                        .loads()
                        .for_each(|(port, bytes)| progress.traffic.add(port, bytes));
                }
            }
        }
        Ok(())
    }

    fn fan_out<'p>(&mut self, plan: &'p Plan, streams: &[u32]) -> FanOut<'p> {
        let first = &plan.schedule.streams[streams[0] as usize];
        let count = streams.len() as u32 / plan.schedule.copies;
        let islands = plan.layout.islands.iter().enumerate();
        let senders = islands.map(|(index, island)| {
            let members = island.members.iter().copied();
            (
                index,
                members.filter(|&member| member < count).collect::<Vec<_>>(),
            )
        });
        FanOut {
            plan,
            payload: plan.schedule.piece(first, 0).span.len,
            receiver_kinds: plan.layout.receiver_kinds(&self.fabric.topology),
            senders: senders.filter(|(_, senders)| !senders.is_empty()).collect(),
            is_new_mesh: count > 1 && self.meshed_groups.insert(plan.group),
        }
    }

    /// Routes what some members of one island send. Members that leave it by one route share a
    /// connection, so their messages count as one.
    fn route_sends(
        &mut self,
        fan_out: &FanOut<'_>,
        senders: &[u32],
    ) -> Result<(Vec<Outer>, Vec<Inner>)> {
        let FanOut { plan, payload, .. } = *fan_out;
        let topology = &self.fabric.topology;
        let mut outer = Vec::new();
        let mut inner = Vec::new();
        for lane in (0..plan.schedule.copies).map(|copy| Lane::DIRECT.with_copy(copy)) {
            for bundle in bundles(
                topology,
                &plan.layout,
                &fan_out.receiver_kinds,
                senders,
                lane,
            ) {
                let Bundle {
                    ends,
                    messages,
                    kind,
                } = bundle;
                match kind {
                    Kind::Outer(crossing) => outer.push(Outer {
                        route_load: self.route_load(
                            plan,
                            (ends, lane),
                            messages,
                            1,
                            payload * u64::from(messages),
                        )?,
                        lane,
                        senders: messages,
                        crossing,
                    }),
                    Kind::Inner | Kind::Relay => inner.push(Inner {
                        route_load: self.route_load(plan, (ends, lane), 1, messages, payload)?,
                        is_relay: matches!(kind, Kind::Relay),
                    }),
                }
            }
        }
        Ok((outer, inner))
    }

    /// Adds an island's lump, and returns how long a relay needs for a message's first part.
    fn add_inner_sends(
        &mut self,
        plan: &Plan,
        sends: &[Inner],
        island: usize,
        gate: u32,
        progress: &mut Progress<'_>,
    ) -> f64 {
        let draft = &mut *progress.draft;
        let mut lump = self.new_lump();
        let mut relay_s = 0.0;
        for Inner {
            route_load,
            is_relay,
        } in sends
        {
            let mut latency_s = route_load.latency_s();
            if *is_relay {
                let first_share = (RELAY_BYTES as f64 / route_load.bytes).min(1.0);
                relay_s = later(relay_s, first_share * route_load.sending_s() + latency_s);
            } else {
                latency_s += plan.choice.software.delay.inner.seconds();
                draft.count_payload(route_load);
            }
            draft.note_faults(route_load);
            lump.add(route_load, 1.0, latency_s, |_| true);
            let number = draft.number_for_sample();
            if let Some(risk) = self.assess(
                route_load,
                &Repair::default(),
                number,
                route_load.sending_s(),
            ) {
                lump.add_risk(risk);
            }
        }
        // The members send side by side, so the last needs as long as all of them.
        if let Some(index) = self.add_lump(draft, lump, gate, 1.0) {
            for &member in &plan.layout.islands[island].members {
                progress.wiring.await_stream(draft, member, index);
            }
        }
        relay_s
    }

    /// Makes a stream of each connection that leaves an island.
    fn add_outer_sends(
        &mut self,
        plan: &Plan,
        sends: Vec<Outer>,
        source: Source<'_>,
        progress: &mut Progress<'_>,
    ) {
        for Outer {
            route_load,
            lane,
            senders,
            crossing,
        } in sends
        {
            let (gate, milestone) = progress.gate_and_milestone(source, crossing.sender);
            let sending = Sending {
                route_load: &route_load,
                relay: None,
                queue: None,
                number: None,
                name: self.name(plan, route_load.route.ends, lane),
                is_lasting: false,
                gate,
                lead_s: source.lead_s(crossing),
                delay_s: plan.choice.software.delay.outer.seconds(),
                backlog: 1.0,
            };
            let draft = &mut *progress.draft;
            let index = self.add_stream(draft, &sending);
            let stream = &mut draft.phase.streams[index];
            stream.last_sender_s = stream.pace_s / f64::from(senders);
            draft.await_stream(milestone, index);
            progress
                .wiring
                .await_stream(draft, crossing.receiver, index);
            progress.connections.push((index, route_load));
        }
    }

    /// Makes a lump of the connections that leave an island by each NIC.
    fn lump_outer_sends(
        &mut self,
        plan: &Plan,
        mut sends: Vec<Outer>,
        source: Source<'_>,
        progress: &mut Progress<'_>,
    ) {
        let exit_of = |send: &Outer| {
            (
                send.route_load.route.ends.nics.map(|nics| nics.0),
                send.crossing.sender,
            )
        };
        sends.sort_by_cached_key(exit_of);
        let delay_s = plan.choice.software.delay.outer.seconds();
        for sends in sends.chunk_by(|one, other| exit_of(one) == exit_of(other)) {
            let mut lump = self.new_lump();
            for Outer {
                route_load,
                crossing,
                ..
            } in sends
            {
                progress.draft.count_payload(route_load);
                progress.draft.note_faults(route_load);
                let latency_s = source.lead_s(*crossing) + route_load.latency_s() + delay_s;
                let Grain::Fabric(fabric) = &mut progress.grain else {
                    let repeats = self.expect_losses(
                        route_load,
                        &mut lump,
                        &progress.traffic,
                        progress.draft,
                    );
                    lump.add(route_load, repeats, latency_s, |_| true);
                    continue;
                };
                let is_at_source = |place| matches!(place, Place::Inside | Place::Nic);
                let repeats =
                    self.expect_losses(route_load, fabric, &progress.traffic, progress.draft);
                lump.add(route_load, repeats, latency_s, is_at_source);
                fabric.add(route_load, repeats, latency_s, |place| !is_at_source(place));
            }
            let (gate, milestone) = progress.gate_and_milestone(source, sends[0].crossing.sender);
            let last_share = 1.0 / f64::from(sends[0].senders);
            let Some(index) = self.add_lump(progress.draft, lump, gate, last_share) else {
                continue;
            };
            progress.draft.await_stream(milestone, index);
            if matches!(progress.grain, Grain::Nic) {
                let receivers: BTreeSet<u32> =
                    sends.iter().map(|send| send.crossing.receiver).collect();
                for receiver in receivers {
                    progress
                        .wiring
                        .await_stream(progress.draft, receiver, index);
                }
            }
        }
    }

    fn count_queue_pairs_in_mesh(&mut self, fan_out: &FanOut<'_>, route_load: &RouteLoad) {
        if let Some(nics) = route_load.route.ends.nics.filter(|_| fan_out.is_new_mesh) {
            let count = route_load.route.bundled * self.fabric.scenario.transport.queue_pairs;
            self.queue_pairs.add_new(nics.into(), count);
        }
    }
}

/// The members of one island that send.
#[derive(Clone, Copy)]
struct Source<'s> {
    senders: &'s [u32],
    gate: u32,
    /// How long a relay needs for a message's first part.
    relay_s: f64,
}

impl Source<'_> {
    fn lead_s(self, crossing: Crossing) -> f64 {
        self.relay_s * f64::from(crossing.has_relay)
    }
}
