//! Divides the stretches of a trail into segments.
//!
//! An operation's stretch is measured. It is given out in this order, for as long as it lasts:
//!
//! 1. what the operation takes with the fabric to itself (`engine::Breakdown`);
//! 2. the waits of its connections for timeouts, at the times when they happened;
//! 3. the pauses of its most paused link;
//! 4. the rest, to jitter, to resends or to queues behind other traffic, whichever it has met.

use super::{CriticalPath, Place, Segment, SegmentKind};
use crate::engine::{Analyser, Breakdown, GroupId, TimeoutWait, Times, Traffic, busiest};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::scenario::Impairment;
use crate::study::pauses::{self, Origin};
use crate::study::repeats::Summary;
use crate::topology::{DeviceId, LinkId};
use crate::units::{Duration, Instant};
use crate::workload::{Dependency, Stretch};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// A link has other traffic if it has carried this many times an operation's own bytes.
const SHARED: f64 = 1.1;

/// What is the same for every run of an operation under the same conditions.
struct Profile {
    times: Times,
    transfer_place: Place,
    /// The switch port that it loads most, and its link that the whole run loads most.
    own_queue: Place,
    shared_queue: Option<LinkId>,
    /// Its links that were ever paused.
    paused_links: Vec<LinkId>,
    /// The devices that send on its fabric links, and those that receive.
    senders: FxHashSet<DeviceId>,
    receivers: FxHashSet<DeviceId>,
    impairments: BTreeSet<u32>,
}

impl Profile {
    fn new(fabric: &Fabric<'_>, traffic: &Traffic, breakdown: &Breakdown) -> Self {
        let topology = &fabric.topology;
        let loads = &breakdown.loads;
        let place = |queues| {
            busiest(loads, queues).map_or(Place::Everywhere, |load| Place::Link(load.link))
        };
        let mut own_bytes: FxHashMap<LinkId, f64> = FxHashMap::default();
        for load in loads {
            *own_bytes.entry(load.link).or_default() += load.bytes;
        }
        let links = || loads.iter().map(|load| load.link);
        let busy_s = |link: LinkId| traffic.link_bytes[link.index()] / fabric.rate(link).0;
        let shared =
            links().filter(|link| traffic.link_bytes[link.index()] > SHARED * own_bytes[link]);
        let in_fabric = links().filter(|&link| topology.graph[link].kind.is_fabric());
        let impairments = links().flat_map(|link| fabric.impairments(link));
        Self {
            times: breakdown.times,
            transfer_place: place(false),
            own_queue: place(true),
            shared_queue: shared.max_by(|&one, &other| busy_s(one).total_cmp(&busy_s(other))),
            paused_links: links()
                .filter(|&link| traffic.was_paused(fabric, link))
                .collect(),
            senders: in_fabric
                .clone()
                .map(|link| topology.ends(link).0)
                .collect(),
            receivers: in_fabric.map(|link| topology.ends(link).1).collect(),
            impairments: impairments.map(|(index, _)| index).collect(),
        }
    }

    fn has_connection(&self, (sender, receiver): (DeviceId, DeviceId)) -> bool {
        self.senders.contains(&sender) && self.receivers.contains(&receiver)
    }
}

/// Some of a stretch's time, which has yet to be given its place in the stretch.
#[derive(Clone, Copy)]
struct Part {
    kind: SegmentKind,
    place: Place,
    length_s: f64,
}

pub(super) struct Splitter<'a> {
    fabric: &'a Fabric<'a>,
    traffic: &'a Traffic,
    poll: &'a dyn Fn() -> Result<()>,
    analyser: Analyser<'a>,
    router: Router<'a>,
    /// By the address of a call or a flow, and by when the impairments next change.
    profiles: FxHashMap<(usize, Option<Instant>), Rc<Profile>>,
    /// In the order of their ends.
    timeout_waits: Vec<&'a TimeoutWait>,
    path: CriticalPath,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(summary: &'a Summary<'a>, poll: &'a dyn Fn() -> Result<()>) -> Self {
        let fabric = &summary.fabric;
        let traffic = &summary.first.traffic;
        let key = Key::of_repeat(fabric.scenario.seed, summary.first_repeat());
        let mut timeout_waits: Vec<_> = traffic.timeout_waits.iter().collect();
        timeout_waits.sort_by_key(|wait| (wait.time.end, wait.nics));
        Self {
            fabric,
            traffic,
            poll,
            analyser: Analyser::new(fabric, key, poll),
            router: Router::new(fabric),
            profiles: FxHashMap::default(),
            timeout_waits,
            path: CriticalPath {
                crossing_s: vec![0.0; fabric.scenario.impairments.len()],
                ..CriticalPath::default()
            },
        }
    }

    pub(super) fn finish(self) -> CriticalPath {
        self.path
    }

    pub(super) fn add(&mut self, stretch: &Stretch) -> Result<()> {
        let kind = match &stretch.dependency {
            Dependency::Start => SegmentKind::Idle,
            Dependency::Compute => SegmentKind::Compute,
            Dependency::BusyReceiver => SegmentKind::Queueing,
            Dependency::Operation(call) | Dependency::Reused(call) => {
                let group = GroupId::from(self.profiles.len());
                return self.add_transfer(stretch, Arc::as_ptr(call).addr(), |splitter| {
                    let plan = call.plan(splitter.fabric, &mut splitter.router, group)?;
                    splitter.analyser.of_plan(&plan)
                });
            }
            Dependency::Flow(flow) => {
                let address = Arc::as_ptr(flow).addr();
                return self
                    .add_transfer(stretch, address, |splitter| splitter.analyser.of_flow(flow));
            }
        };
        self.push(stretch, kind, Place::Gpu(stretch.gpu), stretch.time.clone());
        Ok(())
    }

    fn push(&mut self, stretch: &Stretch, kind: SegmentKind, place: Place, time: Range<Instant>) {
        self.path.push(Segment {
            kind,
            place,
            time,
            gpu: stretch.gpu,
            dependency: stretch.dependency.clone(),
        });
    }

    /// `address` tells the stretch's call or flow from all others.
    fn add_transfer(
        &mut self,
        stretch: &Stretch,
        address: usize,
        analyse: impl FnOnce(&mut Self) -> Result<Breakdown>,
    ) -> Result<()> {
        let length = stretch.time.end - stretch.time.start;
        let middle = stretch.time.start + Duration(length.0 / 2);
        let case = (address, self.fabric.scenario.next_change(middle));
        if !self.profiles.contains_key(&case) {
            (self.poll)()?;
            self.analyser.follow_clock(middle);
            let breakdown = analyse(self)?;
            let profile = Profile::new(self.fabric, self.traffic, &breakdown);
            self.profiles.insert(case, Rc::new(profile));
        }
        let profile = Rc::clone(&self.profiles[&case]);
        for &index in &profile.impairments {
            self.path.crossing_s[index as usize] += length.seconds();
        }

        let mut excess_s = (length.seconds() - profile.times.total_s()).max(0.0);
        let mut timeouts = Vec::new();
        let mut delays = Vec::new();
        if !matches!(stretch.dependency, Dependency::Reused(_)) {
            timeouts = self.timeouts(&profile, &stretch.time, &mut excess_s);
            delays.extend(self.pauses(&profile, &stretch.time, &mut excess_s));
            delays.extend(self.rest(&profile, stretch, excess_s));
        }
        let timeouts_s: f64 = timeouts
            .iter()
            .map(|(_, time)| (time.end - time.start).seconds())
            .sum();
        let delays_s: f64 = delays.iter().map(|part| part.length_s).sum();
        let alone_s = (length.seconds() - timeouts_s - delays_s).max(0.0);
        let parts = parts(&profile, alone_s, delays);
        self.lay_out(stretch, parts, timeouts);
        Ok(())
    }

    /// The waits for timeouts within some time. They do not overlap, and take up to `excess_s`.
    fn timeouts(
        &mut self,
        profile: &Profile,
        time: &Range<Instant>,
        excess_s: &mut f64,
    ) -> Vec<(Place, Range<Instant>)> {
        let ended_by = |at: Instant| {
            self.timeout_waits
                .partition_point(|wait| wait.time.end <= at)
        };
        let waits = &self.timeout_waits[ended_by(time.start)..ended_by(time.end)];
        let mut found = Vec::new();
        let mut until = time.end;
        // The last to end is the most likely to have held the operation up.
        for wait in waits
            .iter()
            .rev()
            .filter(|wait| profile.has_connection(wait.nics))
        {
            let end = wait.time.end.min(until);
            let earliest = end.saturating_sub(Duration::from_seconds(*excess_s));
            let start = wait.time.start.max(time.start).max(earliest);
            if start < end {
                found.push((Place::Connection(wait.nics.0, wait.nics.1), start..end));
                *excess_s = (*excess_s - (end - start).seconds()).max(0.0);
                self.path.longest_timeout = self
                    .path
                    .longest_timeout
                    .max(wait.time.end - wait.time.start);
                until = start;
            }
        }
        found.reverse();
        found
    }

    fn pauses(&self, profile: &Profile, time: &Range<Instant>, excess_s: &mut f64) -> Option<Part> {
        let links = profile.paused_links.iter().copied();
        let (link, paused) = pauses::longest(self.fabric, self.traffic, links, time)?;
        let length_s = paused.seconds().min(*excess_s);
        *excess_s -= length_s;
        Some(Part {
            kind: SegmentKind::Pause,
            place: match pauses::origin(self.fabric, self.traffic, link, time) {
                Origin::Nic(nic) => Place::Nic(nic),
                Origin::Overloaded(link) => Place::Link(link),
            },
            length_s,
        })
    }

    /// There is none if the operation has met nothing that explains more time. The breakdown is
    /// then only a little short.
    fn rest(&self, profile: &Profile, stretch: &Stretch, length_s: f64) -> Option<Part> {
        let scenario = self.fabric.scenario;
        let crosses = |is_chosen: fn(&Impairment) -> bool| {
            let mut crossed = profile.impairments.iter();
            crossed.any(|&index| is_chosen(&scenario.impairments[index as usize]))
        };
        // A job that computes uses its links again and again, but seldom for two things at once.
        let has_rivals =
            scenario.workloads.len() > 1 || matches!(stretch.dependency, Dependency::Flow(_));
        let (kind, place) = match profile.shared_queue {
            Some(link) if has_rivals => (SegmentKind::Queueing, Place::Link(link)),
            _ if crosses(|impairment| impairment.jitter().is_some()) => {
                (SegmentKind::Latency, Place::Everywhere)
            }
            _ if crosses(|impairment| impairment.packet_loss() > 0.0 || impairment.down) => {
                (SegmentKind::Transfer, profile.transfer_place)
            }
            _ if profile.times.queueing_s > 0.0 => (SegmentKind::Queueing, profile.own_queue),
            Some(link) => (SegmentKind::Queueing, Place::Link(link)),
            None if self.traffic.counters.ecn_marks > 0 => {
                (SegmentKind::Queueing, profile.own_queue)
            }
            None => return None,
        };
        Some(Part {
            kind,
            place,
            length_s,
        })
    }

    /// Puts the timeouts at their times, and the parts one after another around them.
    fn lay_out(
        &mut self,
        stretch: &Stretch,
        parts: Vec<Part>,
        timeouts: Vec<(Place, Range<Instant>)>,
    ) {
        let mut timeouts = timeouts.into_iter().peekable();
        let mut now = stretch.time.start;
        let last = parts.len() - 1;
        for (number, part) in parts.into_iter().enumerate() {
            // The last part takes up what rounding has left.
            let mut left = if number == last {
                stretch.time.end - now
            } else {
                Duration::from_seconds(part.length_s)
            };
            while let Some((place, time)) = timeouts.next_if(|(_, time)| time.start <= now + left) {
                left = left.saturating_sub(time.start - now);
                self.push(stretch, part.kind, part.place, now..time.start);
                now = time.end;
                self.push(stretch, SegmentKind::Timeout, place, time);
            }
            let end = (now + left).min(stretch.time.end);
            self.push(stretch, part.kind, part.place, now..end);
            now = end;
        }
    }
}

/// The breakdown, scaled to last for `alone_s`, with the delays among its parts. It is never empty.
fn parts(profile: &Profile, alone_s: f64, delays: Vec<Part>) -> Vec<Part> {
    let times = profile
        .times
        .scaled(alone_s / profile.times.total_s().max(f64::MIN_POSITIVE.sqrt()));
    let part = |kind, place, length_s| Part {
        kind,
        place,
        length_s,
    };
    let transfer = part(
        SegmentKind::Transfer,
        profile.transfer_place,
        times.transfer_s,
    );
    let mut parts = vec![
        part(SegmentKind::Software, Place::Everywhere, times.software_s),
        transfer,
        part(SegmentKind::Queueing, profile.own_queue, times.queueing_s),
        part(SegmentKind::Latency, Place::Everywhere, times.latency_s),
    ];
    for delay in delays {
        let is_like = |part: &&mut Part| (part.kind, part.place) == (delay.kind, delay.place);
        match parts.iter_mut().find(is_like) {
            Some(like) => like.length_s += delay.length_s,
            // The last message's latency stays at the end.
            None => parts.insert(parts.len() - 1, delay),
        }
    }
    parts.retain(|part| part.length_s > 0.0);
    if parts.is_empty() {
        parts.push(transfer);
    }
    parts
}
