//! Every piece goes straight to the member that needs it.

use super::schedule::{Need, Part, Pieces, Stream, StreamShape};
use super::span::Span;
use super::{Call, Lane, Merge, Schedule};
use crate::scenario::Op;

/// A phase in which each of the first `senders` members sends a message to every other member.
struct FanOut {
    senders: u32,
    part: Part,
    merge: Merge,
    /// The first of the counters, one per member, that count this phase's deliveries.
    inbox: Option<u32>,
    /// The inbox of an earlier phase. Each sender waits until its own counter there is full.
    waits_for: Option<u32>,
}

impl FanOut {
    fn new(senders: u32, part: Part, merge: Merge) -> Self {
        Self {
            senders,
            part,
            merge,
            inbox: None,
            waits_for: None,
        }
    }

    fn add_to(self, schedule: &mut Schedule, buffer: Span) {
        let peers = schedule.members - 1;
        for from in 0..self.senders {
            let pieces = Pieces::Everyone {
                part: self.part,
                buffer,
                merge: self.merge,
            };
            let mut stream = Stream::new(from, Lane::DIRECT, peers, pieces);
            stream.inbox = self.inbox;
            stream.shape = StreamShape::FanOut { peers };
            if let Some(inbox) = self.waits_for {
                stream.needs.push(Need::after(inbox + from, peers));
            }
            schedule.add(stream);
        }
    }
}

pub(super) fn build(schedule: &mut Schedule, call: Call) {
    let members = schedule.members;
    let buffer = Span::whole(call.size);
    let mut reduce_scatter = FanOut::new(members, Part::Receivers, Merge::Add);
    let mut all_gather = FanOut::new(members, Part::Senders, Merge::Copy);
    match call.op {
        Op::AllToAll => FanOut::new(members, Part::Receivers, Merge::Copy).add_to(schedule, buffer),
        Op::ReduceScatter => reduce_scatter.add_to(schedule, buffer),
        Op::AllGather => all_gather.add_to(schedule, buffer),
        Op::Broadcast => FanOut::new(1, Part::Whole, Merge::Copy).add_to(schedule, buffer),
        Op::AllReduce => {
            // The inboxes' counters come after those of both phases' streams.
            let inbox = 2 * members;
            reduce_scatter.inbox = Some(inbox);
            all_gather.waits_for = Some(inbox);
            reduce_scatter.add_to(schedule, buffer);
            all_gather.add_to(schedule, buffer);
            schedule.inboxes = members;
        }
        Op::Reduce => {
            for from in 1..members {
                schedule.add(Stream::once(from, 0, buffer, Merge::Add));
            }
        }
        Op::SendRecv => {
            for from in 0..members {
                let to = (from + 1) % members;
                schedule.add(Stream::once(from, to, buffer, Merge::Copy));
            }
        }
    }
    schedule.step_messages = members;
}
