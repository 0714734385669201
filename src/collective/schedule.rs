//! A collective as streams of messages, each waiting on counts of delivered ones.
//!
//! A stream describes its messages by rule, so a schedule's size follows the connections, not the
//! messages.

use super::span::{Cut, Span};
use super::{Choice, Lane};
use crate::topology::DeviceId;
use smallvec::SmallVec;
use std::rc::Rc;

/// How many slices the first stage of a textbook pipeline may be ahead of their delivery.
const SOURCE_SLOTS: u32 = 8;

/// A member's index, or after the members one of the schedule's switches.
pub(crate) type Actor = u32;

/// A switch that sums and copies.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Switch {
    pub(crate) device: DeviceId,
    /// For a scale-up switch, a member of its island.
    pub(crate) beside: Option<u32>,
}

/// What the receiver does with a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Merge {
    Add,
    Copy,
}

/// The rule for a stream's messages.
#[derive(Debug, Clone)]
pub(crate) enum Pieces {
    /// One span, cut into as many slices as the stream has messages.
    Slices { to: Actor, cut: Cut, merge: Merge },
    /// A ring member's sends: each step passes on the block before the last one.
    Ring {
        to: u32,
        first_block: u32,
        ring: Rc<RingBlocks>,
    },
    /// Every `stride`th member's block, going down from the first. The cut is taken from each.
    Blocks {
        to: u32,
        cut: Cut,
        first_block: u32,
        stride: u32,
        merge: Merge,
    },
    /// One message to every other member, starting with the next.
    Everyone {
        part: Part,
        buffer: Span,
        merge: Merge,
    },
}

/// What the streams of one ring share.
#[derive(Debug)]
pub(crate) struct RingBlocks {
    /// The block of the member at each position in the ring.
    pub(crate) blocks: Vec<Span>,
    pub(crate) steps: u32,
    /// The first steps add, and the rest copy.
    pub(crate) adding_steps: u32,
    /// The ring runs all its steps on this share of each block before it starts on the next share.
    pub(crate) loops: u32,
    /// Messages per step.
    pub(crate) slices: u32,
}

impl RingBlocks {
    /// Message `index` of the member that sends `first_block` first.
    #[inline(always)]
    fn piece(&self, to: u32, first_block: u32, index: u32) -> Piece {
        let (steps_done, slice) = if self.slices == 1 {
            (index, 0)
        } else {
            divide(index, self.slices)
        };
        let (loops_done, step) = divide(steps_done, self.steps);
        let members = self.blocks.len() as u32;
        let wrap = |position: u32| {
            if position >= members {
                position - members
            } else {
                position
            }
        };
        let block = self.blocks[wrap(first_block + members - wrap(step)) as usize];
        let span = block.part(loops_done, self.loops).part(slice, self.slices);
        let merge = if step < self.adding_steps {
            Merge::Add
        } else {
            Merge::Copy
        };
        Piece { to, span, merge }
    }
}

/// The quotient and remainder. Divisions are slow enough to show in a ring's profile, and most
/// rings need none.
#[inline(always)]
fn divide(value: u32, by: u32) -> (u32, u32) {
    if value < by {
        (0, value)
    } else {
        (value / by, value % by)
    }
}

/// Whose share of the buffer a message to everyone carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Senders,
    Receivers,
    Whole,
}

/// Message `i` waits until `counter` has reached `first + i * per_message`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Need {
    pub(crate) counter: u32,
    first: i32,
    per_message: u32,
}

impl Need {
    /// Message `i` waits for message `i - lag` of the stream.
    pub(crate) fn follows(stream: u32, lag: u32) -> Self {
        Self {
            counter: stream,
            first: 1 - lag as i32,
            per_message: 1,
        }
    }

    /// Every message waits for `count` deliveries.
    pub(crate) fn after(counter: u32, count: u32) -> Self {
        Self {
            counter,
            first: count as i32,
            per_message: 0,
        }
    }

    /// The number of messages by which this need lags its stream, unless it waits for a fixed
    /// count.
    pub(crate) fn lag(&self) -> Option<u32> {
        match self.per_message {
            0 => None,
            _ => Some((1 - self.first) as u32),
        }
    }

    #[inline]
    pub(crate) fn is_met(&self, message: u32, counters: &[u32]) -> bool {
        let needed = i64::from(self.first) + i64::from(message) * i64::from(self.per_message);
        i64::from(counters[self.counter as usize]) >= needed
    }
}

/// How a stream's messages overlap in time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamShape {
    /// Each message stands on its own.
    Single,
    /// A ring member's sends, with this many messages in each step.
    Ring { slices: u32 },
    /// One stage of a pipeline that has `depth` stages.
    Pipeline { slices: u32, depth: u32 },
    /// One message to each of `peers` receivers, all at once.
    FanOut { peers: u32 },
}

/// The messages that one actor sends in order, by one rule.
#[derive(Debug, Clone)]
pub(crate) struct Stream {
    pub(crate) from: Actor,
    pub(crate) lane: Lane,
    pub(crate) count: u32,
    pub(crate) pieces: Pieces,
    pub(crate) needs: SmallVec<[Need; 2]>,
    pub(crate) shape: StreamShape,
    /// If set, each delivery also counts on this counter plus the receiver's index.
    pub(crate) inbox: Option<u32>,
}

impl Stream {
    pub(crate) fn new(from: u32, lane: Lane, count: u32, pieces: Pieces) -> Self {
        Self {
            from,
            lane,
            count,
            pieces,
            needs: SmallVec::new(),
            shape: StreamShape::Single,
            inbox: None,
        }
    }

    /// A single message, sent directly.
    pub(super) fn once(from: u32, to: u32, span: Span, merge: Merge) -> Self {
        let cut = Cut::all(span);
        Self::new(from, Lane::DIRECT, 1, Pieces::Slices { to, cut, merge })
    }

    pub(crate) fn needing(mut self, needs: impl IntoIterator<Item = Need>) -> Self {
        self.needs.extend(needs);
        self
    }

    /// The messages of a ring's first loop. Other streams have none.
    pub(crate) fn early_messages(&self) -> u32 {
        match &self.pieces {
            Pieces::Ring { ring, .. } => ring.steps * ring.slices,
            _ => 0,
        }
    }

    /// Whether a message begins a step of a ring's first loop.
    #[inline]
    pub(crate) fn begins_early_step(&self, index: u32) -> bool {
        let Pieces::Ring { ring, .. } = &self.pieces else {
            return false;
        };
        index < ring.steps * ring.slices && index.is_multiple_of(ring.slices)
    }

    /// The receiver, if all messages have the same one.
    pub(crate) fn fixed_receiver(&self) -> Option<u32> {
        match self.pieces {
            Pieces::Slices { to, .. } | Pieces::Ring { to, .. } | Pieces::Blocks { to, .. } => {
                Some(to)
            }
            Pieces::Everyone { .. } => None,
        }
    }
}

/// One message of a stream.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) to: u32,
    pub(crate) span: Span,
    pub(crate) merge: Merge,
}

/// All the streams of one collective.
///
/// Counter `i` counts the deliveries of stream `i`. The counters of inboxes come after those.
#[derive(Debug, Clone)]
pub(crate) struct Schedule {
    pub(crate) members: u32,
    pub(crate) switches: Vec<Switch>,
    pub(crate) streams: Vec<Stream>,
    pub(crate) inboxes: u32,
    /// How many messages a stream sends between two barriers.
    pub(crate) step_messages: u32,
    /// The copies that have streams of their own. Each takes an equal part of every message, and
    /// the streams of one copy stand together.
    pub(crate) copies: u32,
    /// The bytes of the buffer that those copies divide.
    size: u64,
}

impl Schedule {
    pub(super) fn new(members: u32) -> Self {
        Self {
            members,
            switches: Vec::new(),
            streams: Vec::new(),
            inboxes: 0,
            step_messages: 1,
            copies: 1,
            size: 0,
        }
    }

    pub(super) fn next_stream(&self) -> u32 {
        self.streams.len() as u32
    }

    pub(super) fn add(&mut self, stream: Stream) -> u32 {
        self.streams.push(stream);
        self.next_stream() - 1
    }

    /// Adds a stage of a pipeline, whose sender must wait for a free slot.
    pub(super) fn add_pipelined(&mut self, mut stream: Stream, choice: Choice) -> u32 {
        // Channels share a node's connections, so even a textbook source must not queue all its
        // slices at once.
        let could_block_others = stream.needs.is_empty() && choice.channels > 1 && choice.depth > 1;
        let slots = match choice.slots {
            None if could_block_others => Some(SOURCE_SLOTS),
            slots => slots,
        };
        if let Some(slots) = slots
            && slots < stream.count
        {
            stream.needs.push(Need::follows(self.next_stream(), slots));
        }
        stream.shape = StreamShape::Pipeline {
            slices: stream.count,
            depth: choice.depth,
        };
        self.add(stream)
    }

    /// Gives each of so many copies its own streams, which wait only for each other.
    pub(super) fn unbundle(&mut self, copies: u32, size: u64) {
        let originals = std::mem::take(&mut self.streams);
        let count = originals.len() as u32;
        self.streams
            .reserve_exact(originals.len() * copies as usize);
        for copy in 0..copies {
            let counter_of = |original: u32| match original.checked_sub(count) {
                None => copy * count + original,
                Some(inbox) => copies * count + copy * self.inboxes + inbox,
            };
            for mut stream in originals.iter().cloned() {
                stream.lane = stream.lane.with_copy(copy);
                stream.inbox = stream.inbox.map(counter_of);
                for need in &mut stream.needs {
                    need.counter = counter_of(need.counter);
                }
                self.streams.push(stream);
            }
        }
        self.inboxes *= copies;
        self.copies = copies;
        self.size = size;
    }

    pub(super) fn add_switch(&mut self, switch: Switch) -> Actor {
        self.switches.push(switch);
        self.actors() - 1
    }

    pub(crate) fn actors(&self) -> u32 {
        self.members + self.switches.len() as u32
    }

    pub(crate) fn switch(&self, actor: Actor) -> Option<Switch> {
        self.switches
            .get(actor.checked_sub(self.members)? as usize)
            .copied()
    }

    pub(crate) fn counters(&self) -> usize {
        self.streams.len() + self.inboxes as usize
    }

    pub(crate) fn messages(&self) -> u64 {
        self.streams
            .iter()
            .map(|stream| u64::from(stream.count))
            .sum()
    }

    /// A stream's message of that index.
    #[inline]
    pub(crate) fn piece(&self, stream: &Stream, index: u32) -> Piece {
        let mut piece = self.piece_of_all_copies(stream, index);
        piece.span = piece
            .span
            .of_copy(stream.lane.copy(), self.copies, self.size);
        piece
    }

    #[inline]
    fn piece_of_all_copies(&self, stream: &Stream, index: u32) -> Piece {
        match stream.pieces {
            Pieces::Slices { to, cut, merge } => Piece {
                to,
                span: cut.span.part(index, stream.count).part(cut.part, cut.parts),
                merge,
            },
            Pieces::Ring {
                to,
                first_block,
                ref ring,
            } => ring.piece(to, first_block, index),
            Pieces::Blocks {
                to,
                cut,
                first_block,
                stride,
                merge,
            } => {
                let block = (first_block + self.members - index * stride) % self.members;
                let span = cut.span.part(block, self.members).part(cut.part, cut.parts);
                Piece { to, span, merge }
            }
            Pieces::Everyone {
                part,
                buffer,
                merge,
            } => {
                let distance = u64::from(index + 1);
                let to = ((u64::from(stream.from) + distance) % u64::from(self.members)) as u32;
                let span = match part {
                    Part::Senders => buffer.part(stream.from, self.members),
                    Part::Receivers => buffer.part(to, self.members),
                    Part::Whole => buffer,
                };
                Piece { to, span, merge }
            }
        }
    }
}
