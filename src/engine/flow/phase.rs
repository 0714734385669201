//! The streams of an operation that move at about the same time, ready for the time steps.
//!
//! A plan is compiled into phases once for each state of the fabric, and every run of the plan
//! shares them.

use super::observations::Watch;
use super::port::PortId;
use super::random::Randomness;
use super::route::{Blockage, Obstacle};
use crate::engine::ConnectionName;
use crate::topology::Ends;
use std::ops::Range;
use std::rc::Rc;

/// A port on a stream's route.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Hop {
    /// The port's place among those of the phase.
    pub(super) port: u32,
    /// The share of the stream's bytes that cross it.
    pub(super) share: f32,
    /// How many hops lead to it.
    pub(super) depth: u16,
    pub(super) begins_path: bool,
    /// Whether this hop serves the queue of the stream's connection, so that the connection
    /// accounts for the hop.
    pub(super) is_behind_queue: bool,
    /// Whether discarded packets cross it. A receiving NIC passes none on.
    pub(super) carries_resends: bool,
}

/// What a phase asks of one port.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Usage {
    pub(super) bytes: f64,
    /// The maximum rate at which the phase's streams can arrive at the port.
    pub(super) peak_rate: f64,
}

/// Like messages on one route. Amounts are in messages, and times are for one message.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Stream {
    pub(super) messages: f64,
    /// The size of one message, with packet headers.
    pub(super) bytes: f64,
    /// The bytes that each of its connections sends, which is what takes turns at a port.
    pub(super) turn_bytes: f64,
    /// The least time from one message to the next.
    pub(super) pace_s: f64,
    pub(super) window: f64,
    /// Without queues.
    pub(super) round_trip_s: f64,
    /// The time from when a message is ready until it can be sent, which is the time of its relay
    /// if it has one.
    pub(super) lead_s: f64,
    /// The time from leaving the last queue until the receiver can use the message.
    pub(super) latency_s: f64,
    /// How long the stream's busiest port needs for all the phase's traffic.
    pub(super) bottleneck_s: f64,
    /// How long the stream needs for the share of its last sender.
    pub(super) last_sender_s: f64,
    pub(super) gate: u32,
    pub(super) hops: Range<u32>,
}

/// How a stream of a ring or a pipeline waits for others.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Dependence {
    /// The streams whose messages it passes on, as a range of `Phase::inputs`.
    pub(super) inputs: Range<u32>,
    /// The least time to send one message.
    pub(super) message_s: f64,
    /// In a pipeline: the longest time to send one message, if the stream meets all other streams
    /// of its phase.
    pub(super) bottleneck_s: f64,
    /// How many messages it may be ahead of their delivery.
    pub(super) slots: f64,
    /// In a ring: how much later than its real messages the stream's smooth curve runs.
    pub(super) lag_s: f64,
    /// In a ring: the pace of its first loop, in which each step begins with a pause.
    pub(super) paused_pace_s: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Coupling {
    /// No stream waits for another.
    None,
    /// Each stream waits for the message of the same number from streams that come before it.
    Pipeline,
    /// Each stream waits for the last step of the one before it, all the way round.
    Ring {
        step_messages: f64,
        paused_messages: f64,
        /// The messages that the ring has under way for each hop between nodes.
        window: f64,
    },
    /// Each of so many rounds waits until all of the last one is delivered.
    Barrier { rounds: f64, round_s: f64 },
}

/// Consecutive streams with one kind of coupling, such as one channel's ring.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Group {
    pub(super) streams: Range<usize>,
    pub(super) coupling: Coupling,
}

/// What random loss does to a stream. The counts are means for one message.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Repair {
    /// The share of packets that are lost.
    pub(super) loss: f64,
    /// The losses that a NAK reports.
    pub(super) naks: f64,
    /// How long each of those holds up the connection, without queues.
    pub(super) nak_s: f64,
    /// Under go-back-N, the most messages that a NAK can discard. Otherwise it is zero.
    pub(super) backlog: f64,
    /// The packets that each NAK has sent again in any case.
    pub(super) lost_per_nak: f64,
}

/// What a stream counts as.
#[derive(Debug, Clone, Copy)]
pub(super) struct Identity {
    /// The stream's number in the schedule, unless it stands for many sends to everyone.
    pub(super) number: Option<u32>,
    /// The stream's connection between NICs, if it has one.
    pub(super) connection: Option<ConnectionName>,
    pub(super) ends: Option<Ends>,
    /// Whether that connection outlasts the operation.
    pub(super) is_lasting: bool,
    /// The packets of one message, and the links that each crosses.
    pub(super) packets: f64,
    pub(super) crossings: f64,
    pub(super) line_rate: f64,
}

/// What some streams wait for before they send.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Gate {
    /// All of these must be met.
    pub(super) needs: u32,
    /// If there are any, each of these releases an equal share of the streams' messages.
    pub(super) senders: u32,
}

/// Who hears of a member's entry, or of a milestone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Listener {
    Member(u32),
    Need { phase: u32, gate: u32 },
    Sender { phase: u32, gate: u32 },
}

/// Lists that are stored one after another.
pub(super) struct Lists<T> {
    items: Vec<T>,
    /// Where each list begins, and then where the last ends.
    starts: Vec<u32>,
}

impl<T: Copy> Lists<T> {
    /// Each item is given with the number of its list.
    pub(super) fn new(lists: usize, mut items: Vec<(u32, T)>) -> Self {
        items.sort_by_key(|&(list, _)| list);
        let mut starts = vec![0; lists + 1];
        for &(list, _) in &items {
            starts[list as usize + 1] += 1;
        }
        for list in 0..lists {
            starts[list + 1] += starts[list];
        }
        let items = items.into_iter().map(|(_, item)| item).collect();
        Self { items, starts }
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub(super) fn of(&self, list: usize) -> &[T] {
        &self.items[self.starts[list] as usize..self.starts[list + 1] as usize]
    }
}

pub(super) struct Phase {
    pub(super) streams: Vec<Stream>,
    pub(super) identities: Vec<Identity>,
    /// The dependence of each stream. Empty if no stream is coupled.
    pub(super) dependences: Vec<Dependence>,
    /// The loss repair of each stream. Empty if no route loses packets.
    pub(super) repairs: Vec<Repair>,
    pub(super) groups: Vec<Group>,
    pub(super) inputs: Vec<u32>,
    pub(super) hops: Vec<Hop>,
    pub(super) ports: Vec<PortId>,
    /// The usage of each port.
    pub(super) usages: Vec<Usage>,
    pub(super) gates: Vec<Gate>,
    /// A milestone is reached when all its streams are delivered.
    pub(super) milestones: Lists<u32>,
    pub(super) listeners: Lists<Listener>,
    pub(super) randomness: Vec<Randomness>,
    pub(super) blockages: Vec<(usize, Blockage)>,
    pub(super) watch: Option<Rc<Watch>>,
    pub(super) totals: Totals,
}

/// Figures for a phase as a whole.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) payload: u64,
    /// About how long it takes with the fabric to itself.
    pub(super) least_s: f64,
    /// No gate's streams are all delivered sooner than this after it opens.
    pub(super) soonest_s: f64,
    /// The longest delay in any of its equations, without queues.
    pub(super) memory_s: f64,
    /// The resends and the losses that are part of the bytes of its largest streams.
    pub(super) resent_packets: f64,
    pub(super) lost_packets: f64,
    pub(super) worst_path_loss: f64,
    /// Whether no member can finish before all have entered.
    pub(super) needs_everyone: bool,
    /// Whether any stream has queues side by side, on several paths.
    pub(super) has_branches: bool,
    /// Whether a stream that crosses switches stands for many connections.
    pub(super) lumps_switches: bool,
    /// Whether the traffic crosses a link with an impairment, active or not.
    pub(super) is_impaired: bool,
}

impl Phase {
    pub(super) fn is_pipeline(&self) -> bool {
        let first = self.groups.first();
        first.is_some_and(|group| group.coupling == Coupling::Pipeline)
    }

    /// Whether all its streams cross the fabric between the same two GPUs.
    pub(super) fn has_one_peer(&self) -> bool {
        let gpus = |identity: &Identity| identity.ends.map(|ends| (ends.from, ends.to));
        let mut pairs = self.identities.iter().map(gpus);
        let first = pairs.next().flatten();
        first.is_some() && pairs.all(|pair| pair == first)
    }

    #[inline]
    pub(super) fn hops_of(&self, stream: &Stream) -> &[Hop] {
        &self.hops[stream.hops.start as usize..stream.hops.end as usize]
    }

    #[inline]
    pub(super) fn inputs_of(&self, stream: usize) -> impl Iterator<Item = usize> + Clone {
        let Range { start, end } = self.dependences[stream].inputs;
        let inputs = &self.inputs[start as usize..end as usize];
        inputs.iter().map(|&input| input as usize)
    }

    /// What makes a stream time out at present, if anything does.
    pub(super) fn blockage_of(&self, stream: usize) -> Option<Blockage> {
        let place = self
            .blockages
            .binary_search_by_key(&stream, |known| known.0);
        let blockage = self.blockages[place.ok()?].1;
        (!matches!(blockage.obstacle, Obstacle::Paused(_))).then_some(blockage)
    }

    /// Whether a change of conditions has left the phase as it was.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        !self.totals.is_impaired
            && !other.totals.is_impaired
            && self.ports == other.ports
            && self.hops == other.hops
    }
}
