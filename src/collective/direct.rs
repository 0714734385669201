//! Every piece goes straight to the member that needs it.

use super::schedule::{Need, Part, Pieces, Span, Stream, StreamShape};
use super::{Call, Lane, Merge, Schedule};
use crate::scenario::Op;

/// All members together have about this many sends under way, so that memory does not grow with ranks squared.
const SENDS_AT_ONCE: u32 = 1 << 18;
const LEAST_SENDS_PER_MEMBER: u32 = 16;

pub(super) fn build(schedule: &mut Schedule, call: Call) {
    let (members, buffer) = (schedule.members, Span::whole(call.size));
    let one = |from: u32, to: u32, merge: Merge| Stream::once(from, to, buffer, merge);
    let mut to_everyone =
        |senders: u32, part: Part, merge: Merge, inbox: Option<u32>, waits_for: Option<u32>| {
            let at_once = (SENDS_AT_ONCE / senders).max(LEAST_SENDS_PER_MEMBER);
            let stride = if at_once < members - 1 {
                scattering_stride(members)
            } else {
                1
            };
            for from in 0..senders {
                let stream = Stream::new(
                    from,
                    Lane::Direct,
                    members - 1,
                    Pieces::Everyone {
                        stride,
                        part,
                        buffer,
                        merge,
                    },
                );
                let window =
                    (at_once < members - 1).then(|| Need::follows(schedule.next_stream(), at_once));
                let input = waits_for.map(|inbox| Need::after(inbox + from, members - 1));
                schedule.add(
                    Stream {
                        inbox,
                        shape: StreamShape::FanOut {
                            peers: members - 1,
                            at_once: at_once.min(members - 1),
                        },
                        ..stream
                    }
                    .needing(window)
                    .needing(input),
                );
            }
        };
    match call.op {
        Op::AllToAll => to_everyone(members, Part::Receivers, Merge::Copy, None, None),
        Op::ReduceScatter => to_everyone(members, Part::Receivers, Merge::Add, None, None),
        Op::AllGather => to_everyone(members, Part::Senders, Merge::Copy, None, None),
        Op::Broadcast => to_everyone(1, Part::Whole, Merge::Copy, None, None),
        Op::AllReduce => {
            let inbox = Some(2 * members);
            to_everyone(members, Part::Receivers, Merge::Add, inbox, None);
            to_everyone(members, Part::Senders, Merge::Copy, None, inbox);
            schedule.inboxes = members;
        }
        Op::Reduce => schedule
            .streams
            .extend((1..members).map(|from| one(from, 0, Merge::Add))),
        Op::SendRecv => schedule
            .streams
            .extend((0..members).map(|from| one(from, (from + 1) % members, Merge::Copy))),
    }
    schedule.step_messages = members;
}

/// A stride that reaches every member, and mixes near and far ones in any run of sends.
fn scattering_stride(members: u32) -> u32 {
    let shares_factor =
        |stride: &u32| (2..=*stride).any(|f| stride.is_multiple_of(f) && members.is_multiple_of(f));
    ((f64::from(members) * 0.618) as u32..members)
        .find(|stride| !shares_factor(stride))
        .unwrap_or(1)
}
