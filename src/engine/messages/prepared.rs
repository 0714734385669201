//! A plan with its connections, and the tables that say whom each delivery concerns.

use super::connections::MessagePath;
use super::{Outgoing, TransferId};
use crate::collective::{Actor, ByReach, Stream, Way};
use crate::engine::Plan;
use crate::event::Key;
use crate::fabric::Fabric;
use crate::scenario::Op;
use crate::topology::{DeviceId, Topology};
use crate::units::Duration;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::RefCell;

pub(super) struct Prepared {
    pub(super) plan: Plan,
    /// The connections of each stream, unless its receiver changes with every message.
    pub(super) path: Vec<Option<MessagePath>>,
    /// For each counter of the schedule, the streams that wait on it.
    pub(super) waiters: Vec<SmallVec<[u32; 2]>>,
    /// For each actor, the streams that it sends.
    pub(super) streams_from: Vec<SmallVec<[u32; 2]>>,
    /// For each actor, the messages that it sends and receives, and one more for entering. A
    /// switch never enters, and so never finishes.
    pub(super) tasks: Vec<u64>,
    pub(super) messages: u64,
    /// Roughly all its payload, for telling progress.
    pub(super) bytes: f64,
    /// The time from a message's last byte until it can be used, with that of the NICs.
    delay: ByReach<Duration>,
    /// How many members send to everyone through each NIC, for each rail of the receivers.
    senders_by_exit: RefCell<FxHashMap<(DeviceId, u32), u32>>,
}

impl Prepared {
    pub(super) fn new(fabric: &Fabric<'_>, plan: Plan, path: Vec<Option<MessagePath>>) -> Self {
        let schedule = &plan.schedule;
        let actors = schedule.actors() as usize;
        let mut waiters = vec![SmallVec::new(); schedule.counters()];
        let mut streams_from = vec![SmallVec::new(); actors];
        let mut tasks = vec![1; actors];
        let mut streams_to_everyone = 0;
        let mut bytes = 0.0;
        for (id, stream) in (0..).zip(&schedule.streams) {
            for need in &stream.needs {
                waiters[need.counter as usize].push(id);
            }
            streams_from[stream.from as usize].push(id);
            tasks[stream.from as usize] += u64::from(stream.count);
            match stream.fixed_receiver() {
                Some(to) => tasks[to as usize] += u64::from(stream.count),
                None => {
                    // Everyone but the sender gets one message, which is added for all below.
                    streams_to_everyone += 1;
                    tasks[stream.from as usize] -= 1;
                }
            }
            bytes += f64::from(stream.count) * schedule.piece(stream, 0).span.len as f64;
        }
        for count in &mut tasks {
            *count += streams_to_everyone;
        }
        let mut delay = plan.choice.software.delay;
        delay.outer += fabric.nic_latency(true);
        Self {
            delay,
            senders_by_exit: RefCell::default(),
            messages: schedule.messages(),
            plan,
            path,
            waiters,
            streams_from,
            tasks,
            bytes,
        }
    }

    /// The GPU that stands for an actor in records. A switch goes by a GPU beside it, or the first.
    pub(super) fn gpu_of(&self, actor: Actor) -> u32 {
        let member = match self.plan.schedule.switch(actor) {
            Some(switch) => switch.beside.unwrap_or(0),
            None => actor,
        };
        self.plan.layout.ranks[member as usize]
    }

    /// How many members share the connection by which a stream to everyone reaches `to`.
    pub(super) fn senders_on(
        &self,
        topology: &Topology,
        stream: &Stream,
        to: u32,
        way: Way,
    ) -> u32 {
        let Some((exit, entry)) = way.main.nics.filter(|_| self.plan.call.op != Op::Broadcast)
        else {
            return 1;
        };
        let layout = &self.plan.layout;
        let count = || {
            let members = layout.island(stream.from).members.iter();
            let ways = members.map(|&member| layout.way(topology, member, to, stream.lane));
            ways.filter(|other| other.main == way.main).count() as u32
        };
        let mut known = self.senders_by_exit.borrow_mut();
        *known
            .entry((exit, topology.rail_of(entry)))
            .or_insert_with(count)
    }

    /// A message with the library's costs, for a connection within or between islands.
    #[inline]
    pub(super) fn outgoing(&self, message: &StreamMessage<'_>, is_outer: bool) -> Outgoing {
        let choice = &self.plan.choice;
        let mut pause = Duration::ZERO;
        if choice.software.pause > Duration::ZERO && message.stream.begins_early_step(message.index)
        {
            pause = Duration(choice.software.pause.0 / self.channels_per_connection(is_outer));
        }
        let bytes = choice.wire_bytes(message.bytes, is_outer);
        Outgoing {
            bytes,
            transfer_bytes: bytes,
            shape: message.stream.shape,
            delay: self.delay.get(is_outer),
            pause,
            key: message.key,
            transfer: message.transfer,
        }
    }

    /// Within an island several channels share a connection, and stand idle at the same time.
    fn channels_per_connection(&self, is_outer: bool) -> u64 {
        if is_outer {
            return 1;
        }
        let ring_orders = self.plan.layout.islands[0].cycles.orders.len() as u32;
        self.plan.choice.channels.div_ceil(ring_orders).into()
    }
}

/// One message of a stream, as the schedule has it.
pub(super) struct StreamMessage<'a> {
    pub(super) stream: &'a Stream,
    pub(super) index: u32,
    pub(super) bytes: u64,
    pub(super) key: Key,
    pub(super) transfer: TransferId,
}
