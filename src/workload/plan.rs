//! Groups of ranks, and calls made ready to run: a schedule with its connections.

use super::Runtime;
use super::budget::{self, Trains};
use crate::collective::{self, Call, Choice, Lane, Layout, Schedule, Way};
use crate::engine::{ConnectionId, Outgoing};
use crate::error::Result;
use crate::event::{Key, NONE};
use crate::topology::Ends;
use crate::units::Duration;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

pub(crate) type GroupId = u32;
pub(crate) type PlanId = u32;

/// Ranks that call collectives together, like an NCCL communicator. Its connections last.
pub(super) struct Group {
    job: u32,
    pub(super) layout: Rc<Layout>,
    connections: FxHashMap<(Ends, Option<Lane>), ConnectionId>,
}

/// The connections of one message: the relay's, or `NONE`, and the main one.
#[derive(Clone, Copy)]
pub(super) struct Connections {
    pub(super) relay: ConnectionId,
    pub(super) main: ConnectionId,
    pub(super) is_outer: bool,
}

/// A call made ready to run, any number of times.
pub(super) struct Plan {
    group: GroupId,
    pub(super) job: u32,
    pub(super) layout: Rc<Layout>,
    pub(super) call: Call,
    pub(super) choice: Choice,
    pub(super) schedule: Schedule,
    /// By stream, its number in the schedule that this one is a sample of; empty if it is whole.
    numbers: Vec<u32>,
    pub(super) messages: u64,
    /// Roughly, for telling progress.
    pub(super) bytes: f64,
    /// By stream; none where the receiver changes with every message.
    pub(super) connections: Vec<Option<Connections>>,
    /// The streams that wait on each counter, and those that each member sends.
    pub(super) waiters: Vec<SmallVec<[u32; 2]>>,
    pub(super) senders: Vec<SmallVec<[u32; 2]>>,
    /// By actor: the messages that it sends and receives, and one for entering, which a switch never does.
    pub(super) duties: Vec<u64>,
}

/// A message's size with the library's flags and other overhead.
#[inline]
pub(super) fn wire_bytes(choice: &Choice, bytes: u64, is_outer: bool) -> u64 {
    bytes + (bytes as i64 as f64 * choice.software.overhead.get(is_outer)) as i64 as u64
}

impl Plan {
    /// What addresses a stream's luck.
    #[inline]
    pub(super) fn number_of(&self, stream: u32) -> u32 {
        self.numbers.get(stream as usize).copied().unwrap_or(stream)
    }

    /// For records, a switch goes by a GPU beside it, or by the first.
    pub(super) fn rank_of(&self, actor: u32) -> u32 {
        self.layout.ranks[self
            .schedule
            .switch(actor)
            .map_or(actor, |switch| switch.beside.unwrap_or(0)) as usize]
    }

    /// A message of `bytes` on a connection within or between islands, with the library's costs.
    #[inline]
    pub(super) fn outgoing(&self, stream: u32, index: u32, bytes: u64, is_outer: bool) -> Outgoing {
        let (stream, software) = (
            &self.schedule.streams[stream as usize],
            &self.choice.software,
        );
        let bytes = wire_bytes(&self.choice, bytes, is_outer);
        let mut pause = Duration::ZERO;
        if software.pause > Duration::ZERO && stream.begins_early_step(index) {
            // Within an island the channels share a connection, and stand idle at the same time.
            let sharers = if is_outer {
                1
            } else {
                self.choice
                    .channels
                    .div_ceil(self.layout.islands[0].cycles.orders.len() as u32)
            };
            pause = Duration(software.pause.0 / u64::from(sharers));
        }
        Outgoing {
            bytes,
            grain: bytes.saturating_mul(stream.grain.into()),
            crowd: stream.crowd(),
            delay: software.delay.get(is_outer),
            pause,
            key: Key::default(),
            tag: 0,
        }
    }
}

impl Runtime<'_> {
    /// `ranks` are GPUs of the cluster; the group's members are counted in their order.
    pub(crate) fn group(&mut self, job: u32, ranks: Vec<u32>) -> Result<GroupId> {
        if let Some(id) = self
            .spare_groups
            .get_mut(&(job, ranks.clone()))
            .and_then(Vec::pop)
        {
            return Ok(id);
        }
        let fabric = self.network.fabric;
        let layout = Rc::new(Layout::new(fabric.scenario, &fabric.topology, ranks)?);
        self.groups.push(Group {
            job,
            layout,
            connections: FxHashMap::default(),
        });
        Ok(self.groups.len() as GroupId - 1)
    }

    /// Lets a job that has ended use its groups and connections again.
    pub(crate) fn recycle_groups(&mut self, job: u32) {
        self.spare_groups.retain(|(owner, _), _| *owner != job);
        for (id, group) in self
            .groups
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, group)| group.job == job)
        {
            self.spare_groups
                .entry((job, group.layout.ranks.clone()))
                .or_default()
                .push(id as GroupId);
        }
    }

    /// Chooses an algorithm, builds its schedule and opens its connections; asking again costs a look-up.
    pub(crate) fn plan(&mut self, group: GroupId, call: Call) -> Result<PlanId> {
        if let Some(&id) = self.plan_ids.get(&(group, call)) {
            return Ok(id);
        }
        let (choice, schedule) = self.draw_up(group, call)?;
        let id = self.install(group, call, choice, schedule, Vec::new())?;
        self.plan_ids.insert((group, call), id);
        Ok(id)
    }

    pub(super) fn draw_up(&self, group: GroupId, call: Call) -> Result<(Choice, Schedule)> {
        let (fabric, layout) = (self.network.fabric, &self.groups[group as usize].layout);
        let choice = collective::choose(fabric, layout, call)?;
        budget::check_planning(layout, choice)?;
        Ok((
            choice,
            collective::schedule(&fabric.topology, layout, call, choice)?,
        ))
    }

    /// Opens a schedule's connections. `numbers` are a sample's.
    pub(super) fn install(
        &mut self,
        group: GroupId,
        call: Call,
        choice: Choice,
        schedule: Schedule,
        numbers: Vec<u32>,
    ) -> Result<PlanId> {
        let (job, layout) = (
            self.groups[group as usize].job,
            Rc::clone(&self.groups[group as usize].layout),
        );
        let messages = schedule.messages();
        let (mut trains, is_tree) = (Trains::new(self.network.fabric), choice.is_tree(call.op));
        let mut bytes = 0.0;
        for stream in &schedule.streams {
            let size = schedule.piece(stream, 0).span.len;
            trains.add(stream.count, size, is_tree, stream.crowd());
            bytes += f64::from(stream.count) * size as f64;
        }
        trains.check()?;
        budget::check_running(schedule.streams.len(), choice)?;
        let mut waiters = vec![SmallVec::new(); schedule.counters()];
        let mut senders = vec![SmallVec::new(); schedule.actors() as usize];
        let (mut duties, mut connections, mut to_everyone) =
            (vec![1; senders.len()], Vec::new(), 0);
        for (id, stream) in (0..).zip(&schedule.streams) {
            stream
                .needs
                .iter()
                .for_each(|need| waiters[need.counter as usize].push(id));
            senders[stream.from as usize].push(id);
            duties[stream.from as usize] += u64::from(stream.count);
            connections.push(match stream.fixed_receiver() {
                Some(to) => {
                    duties[to as usize] += u64::from(stream.count);
                    let way = layout.actors_way(
                        &self.network.fabric.topology,
                        &schedule,
                        [stream.from, to],
                        stream.lane,
                    );
                    Some(self.lasting_connections(group, way, stream.lane)?)
                }
                None => {
                    to_everyone += 1;
                    duties[stream.from as usize] -= 1;
                    None
                }
            });
        }
        duties.iter_mut().for_each(|count| *count += to_everyone);
        self.plans.push(Rc::new(Plan {
            group,
            job,
            layout,
            call,
            choice,
            schedule,
            numbers,
            messages,
            bytes,
            connections,
            waiters,
            senders,
            duties,
        }));

        Ok(self.plans.len() as PlanId - 1)
    }

    /// Tells the network that all its connections are open, if `plans`, which are all that will run, open no more.
    pub(super) fn seal_for(&mut self, plans: &[PlanId]) {
        if plans.iter().all(|&plan| {
            self.plans[plan as usize]
                .connections
                .iter()
                .all(Option::is_some)
        }) {
            self.network.seal();
        }
    }

    pub(crate) fn choice(&self, plan: PlanId) -> Choice {
        self.plans[plan as usize].choice
    }

    fn lasting_connections(&mut self, group: GroupId, way: Way, lane: Lane) -> Result<Connections> {
        let relay = way
            .relay
            .map_or(Ok(NONE), |ends| self.lasting_connection(group, ends, lane))?;
        Ok(Connections {
            relay,
            main: self.lasting_connection(group, way.main, lane)?,
            is_outer: way.main.nics.is_some(),
        })
    }

    /// Within a node all channels share one connection per pair of GPUs.
    fn lasting_connection(
        &mut self,
        group: GroupId,
        ends: Ends,
        lane: Lane,
    ) -> Result<ConnectionId> {
        let name = (ends, ends.nics.map(|_| lane));
        if let Some(&id) = self.groups[group as usize].connections.get(&name) {
            return Ok(id);
        }
        let id = self.connect(group, ends, lane, Key::default())?;
        self.groups[group as usize].connections.insert(name, id);
        Ok(id)
    }

    fn connect(
        &mut self,
        group: GroupId,
        ends: Ends,
        lane: Lane,
        occasion: Key,
    ) -> Result<ConnectionId> {
        self.network.connect(
            ends,
            self.connection_identity(group, ends, lane),
            occasion.0,
        )
    }

    pub(super) fn connection_identity(&self, group: GroupId, ends: Ends, lane: Lane) -> Key {
        let Group { job, layout, .. } = &self.groups[group as usize];

        let identity = Key((*job).into())
            .with(layout.members())
            .with(lane.number());
        let topology = &self.network.fabric.topology;
        identity
            .with(topology.identity(ends.from))
            .with(topology.identity(ends.to))
    }

    /// For a stream to everyone: a connection between nodes lasts for one message, and is also returned on its own.
    pub(super) fn passing_connections(
        &mut self,
        plan: &Plan,
        from: u32,
        to: u32,
        key: Key,
    ) -> Result<(Connections, ConnectionId)> {
        let way = plan
            .layout
            .way(&self.network.fabric.topology, from, to, Lane::Direct);
        if way.main.nics.is_none() {
            return Ok((
                self.lasting_connections(plan.group, way, Lane::Direct)?,
                NONE,
            ));
        }
        let relay = way.relay.map_or(Ok(NONE), |ends| {
            self.lasting_connection(plan.group, ends, Lane::Direct)
        })?;
        let main = self.connect(plan.group, way.main, Lane::Direct, key)?;
        Ok((
            Connections {
                relay,
                main,
                is_outer: true,
            },
            main,
        ))
    }
}
