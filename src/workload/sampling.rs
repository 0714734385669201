//! Surveys the links of a large tree, so that a few of its islands can be simulated for all.

use super::Runtime;
use super::plan::{GroupId, PlanId, wire_bytes};
use super::rehearsal::Reused;
use crate::collective::{self, Call, Choice, Layout, Schedule, Stream};
use crate::engine::Crossings;
use crate::error::Result;
use crate::event::Key;
use crate::fabric::Fabric;

use crate::topology::{DeviceId, Ends, LinkId, LinkKind};
use crate::units::Duration;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Fewer messages than this take a moment anyway.
const LEAST_MESSAGES: u64 = 200_000;
/// Rare delays and longer ways between switches set no stream apart if, met at every stage, they would be worth less
/// than this share of the time. The sample meets most of them too, so its error is about a tenth of that.
const TOLERANCE: f64 = 0.08;

/// What is needed to make the whole outcome from a sample's.
#[derive(Debug, Clone, Default)]
pub(super) struct Sampled {
    /// By member, the one that finishes when it would.
    pub(super) stand_ins: Vec<u32>,
    /// The streams that were left out.
    pub(super) reused: Reused,
}

impl Runtime<'_> {
    /// Like `plan`, for a call that has the fabric to itself. `starts` says when each member will enter it.
    pub(super) fn plan_alone(
        &mut self,
        group: GroupId,
        call: Call,
        starts: &[Duration],
    ) -> Result<(PlanId, Option<Sampled>)> {
        let (choice, whole) = self.draw_up(group, call)?;
        let (fabric, layout) = (
            self.network.fabric,
            Rc::clone(&self.groups[group as usize].layout),
        );
        // Without slots, a sender that is left out would not be held back like its twin.
        let is_paced_tree = choice.is_tree(call.op) && choice.slots.is_some() && !call.barrier;
        let is_allowed = fabric.scenario.engine.shortcuts
            && fabric.is_steady()
            && !fabric.limits.is_window_tight;
        if !is_paced_tree || !is_allowed || whole.messages() < LEAST_MESSAGES {
            return Ok((self.install(group, call, choice, whole, Vec::new())?, None));
        }
        let mut survey = Survey::new(fabric, group, &layout, &whole, choice);
        let likeness = survey.likeness(self, starts)?;
        let Some(sample) = collective::sample(&layout, &whole, &likeness) else {
            return Ok((self.install(group, call, choice, whole, Vec::new())?, None));
        };
        for &id in &sample.numbers {
            survey.book(self, &whole.streams[id as usize], -1.0)?;
        }
        let islands = [sample.kept_islands, layout.islands.len() as u32];
        let sampled = Sampled {
            stand_ins: sample.stand_ins,
            reused: survey.into_reused(islands),
        };
        Ok((
            self.install(group, call, choice, sample.schedule, sample.numbers)?,
            Some(sampled),
        ))
    }
}

/// Adds up what a schedule puts on each link.
struct Survey<'a> {
    fabric: &'a Fabric<'a>,
    group: GroupId,
    layout: &'a Layout,
    schedule: &'a Schedule,
    choice: Choice,
    /// By link, with a pool's on its first.
    bytes: Vec<f64>,
    packet_hops: f64,
    /// The payload and packets of a stream, by its data and whether it leaves the island.
    volumes: FxHashMap<(u64, bool), (f64, f64)>,
}

impl<'a> Survey<'a> {
    fn new(
        fabric: &'a Fabric<'a>,
        group: GroupId,
        layout: &'a Layout,
        schedule: &'a Schedule,
        choice: Choice,
    ) -> Self {
        let bytes = vec![0.0; fabric.topology.graph.edge_count()];
        Self {
            fabric,
            group,
            layout,
            schedule,
            choice,
            bytes,
            packet_hops: 0.0,
            volumes: FxHashMap::default(),
        }
    }

    /// Counts a stream `times` times on its links. Returns those, and the ends of its main connection.
    fn book(
        &mut self,
        runtime: &mut Runtime<'_>,
        stream: &Stream,
        times: f64,
    ) -> Result<(Crossings, Ends)> {
        let (topology, transport) = (&self.fabric.topology, &self.fabric.scenario.transport);
        let actors = [stream.from, self.schedule.piece(stream, 0).to];
        let (way, mut all) = (
            self.layout
                .actors_way(topology, self.schedule, actors, stream.lane),
            Crossings::new(),
        );
        for ends in way.relay.into_iter().chain([way.main]) {
            let is_outer = ends.nics.is_some();
            let (payload, packets) = *self
                .volumes
                .entry((stream.likeness().0, is_outer))
                .or_insert_with(|| {
                    let sizes =
                        (0..stream.count).map(|index| self.schedule.piece(stream, index).span.len);
                    sizes
                        .map(|size| wire_bytes(&self.choice, size, is_outer))
                        .fold((0.0, 0.0), |(payload, packets), size| {
                            (
                                payload + size as f64,
                                packets + size.div_ceil(transport.mtu.0).max(1) as f64,
                            )
                        })
                });
            let identity = runtime.connection_identity(self.group, ends, stream.lane);
            for (link, share) in runtime.network.crossings(ends, identity)? {
                let header = if topology.graph[link].kind.is_fabric() {
                    transport.header.0 as f64
                } else {
                    0.0
                };
                self.bytes[link.index()] += times * share * (payload + packets * header);
                self.packet_hops += times * share * packets;
                all.push((link, share));
            }
        }
        Ok((all, way.main))
    }

    /// Books every stream, and gives the same key to those that would behave alike if their inputs did.
    fn likeness(&mut self, runtime: &mut Runtime<'_>, starts: &[Duration]) -> Result<Vec<Key>> {
        let (fabric, schedule) = (self.fabric, self.schedule);
        let mut members = vec![Key::default(); schedule.actors() as usize];
        for (place, &member) in self
            .layout
            .islands
            .iter()
            .flat_map(|island| (1u32..).zip(&island.members))
        {
            let gpu = self.layout.ranks[member as usize] % fabric.topology.gpus_per_node;
            members[member as usize] = Key(starts[member as usize].0).with(place).with(gpu);
        }
        let (mut likeness, mut unlike, mut jittery) = (Vec::new(), Vec::new(), Vec::new());
        let (mut feeds, mut detours) = (Vec::new(), Vec::new());
        for (id, stream) in (0u32..).zip(&schedule.streams) {
            let (links, ends) = self.book(runtime, stream, 1.0)?;
            let actors =
                [stream.from, schedule.piece(stream, 0).to].map(|actor| members[actor as usize].0);
            let (mut route, mut detour) = (
                0u64,
                Detour {
                    stream: id,
                    likeness: 0,
                    time_s: 0.0,
                },
            );
            for &(link, share) in &links {
                let likeness = fabric.likeness(link).with(share.to_bits()).0;
                if matches!(fabric.topology.graph[link].kind, LinkKind::Uplink { .. }) {
                    feeds.push(Feed {
                        link,
                        source: ends.nics.map_or(ends.from, |(exit, _)| exit),
                        share,
                        stream: id,
                    });
                    detour.likeness = detour.likeness.wrapping_add(likeness);
                    let is_lengthened = fabric
                        .impairments(link)
                        .any(|(_, impairment)| impairment.latency > Duration::ZERO);
                    detour.time_s += if is_lengthened {
                        f64::INFINITY
                    } else {
                        share * fabric.usual_crossing(link).seconds()
                    };
                } else {
                    route = route.wrapping_add(likeness);
                }
            }
            likeness.push(
                stream
                    .likeness()
                    .with(actors[0])
                    .with(actors[1])
                    .with(route),
            );
            detours.extend((detour.likeness != 0).then_some(detour));
            let impairments = || links.iter().flat_map(|&(link, _)| fabric.impairments(link));
            unlike.extend(
                impairments()
                    .any(|(_, impairment)| impairment.loss.0 > 0.0)
                    .then_some(id),
            );
            jittery.extend(
                impairments()
                    .any(|(_, impairment)| impairment.jitter().is_some())
                    .then_some(id),
            );
        }
        let tolerated_s = TOLERANCE * self.busiest_link_s();
        let draws = jittery.len() as f64 * f64::from(self.choice.slices);
        if fabric.jitter_reach(self.choice.depth, draws).seconds() > tolerated_s {
            unlike.extend(jittery);
        }
        for detour in detours
            .iter()
            .filter(|detour| detour.time_s * f64::from(self.choice.depth) > tolerated_s)
        {
            likeness[detour.stream as usize] =
                likeness[detour.stream as usize].with(detour.likeness);
        }
        for id in unlike.into_iter().chain(crowding(fabric, feeds)) {
            likeness[id as usize] = Key::default().with(id);
        }
        Ok(likeness)
    }

    fn bytes_on(&self, link: LinkId) -> f64 {
        let (first, links) = self.fabric.port_of(link);
        self.bytes[first.index()].max(0.0) / f64::from(links)
    }

    fn busiest_link_s(&self) -> f64 {
        let links = self.fabric.topology.graph.edge_indices();
        links
            .map(|link| self.bytes_on(link) / self.fabric.rate(link).0)
            .fold(0.0, f64::max)
    }

    fn into_reused(self, islands: [u32; 2]) -> Reused {
        let link_bytes = self
            .fabric
            .topology
            .graph
            .edge_indices()
            .map(|link| self.bytes_on(link))
            .collect();
        Reused {
            calls: 0,
            islands: Some(islands),
            packet_hops: self.packet_hops,
            link_bytes,
        }
    }
}

/// The part of a stream's way that lies between switches.
struct Detour {
    stream: u32,
    likeness: u64,
    /// Endless if the user has added latency to it, which is always to show.
    time_s: f64,
}

/// One stream's use of a link between switches.
struct Feed {
    link: LinkId,
    source: DeviceId,
    share: f64,
    stream: u32,
}

/// The streams on links into which their sources could send more than they carry.
fn crowding(fabric: &Fabric<'_>, mut feeds: Vec<Feed>) -> Vec<u32> {
    feeds.sort_unstable_by_key(|feed| (feed.link, feed.source));
    let graph = &fabric.topology.graph;
    let offered = |feeds: &[Feed]| match graph[feeds[0].source].node {
        Some(_) => {
            let share: f64 = feeds.iter().map(|feed| feed.share).sum();
            share.min(1.0) * fabric.topology.nic_rate(feeds[0].source).0
        }
        // A switch that sums sends over one cable.
        None => graph[feeds[0].link].rate.0,
    };
    let is_crowded = |feeds: &&[Feed]| {
        let link = feeds[0].link;
        let carried = graph[link].rate.0 * f64::from(fabric.port_of(link).1);
        let is_slowed = fabric
            .impairments(link)
            .any(|(_, impairment)| impairment.bandwidth_share.0 < 1.0);
        is_slowed
            || feeds
                .chunk_by(|a, b| a.source == b.source)
                .map(offered)
                .sum::<f64>()
                > carried * (1.0 + 1e-9)
    };
    feeds
        .chunk_by(|a, b| a.link == b.link)
        .filter(is_crowded)
        .flatten()
        .map(|feed| feed.stream)
        .collect()
}
