//! A hierarchical calendar queue: earliest first, and first in, first out on ties.
//!
//! Each level sorts by one byte of the time. An event waits at the level of the highest byte in which it differs from
//! the clock, and moves down as the clock comes near. So no bucket width needs tuning, and zero delays and timers that
//! are days away both cost a few sequential copies.

use crate::units::Duration;
use std::{collections::VecDeque, mem};

const LEVELS: usize = 8;
const SLOTS: usize = 256;
/// A bucket this small is sorted by insertion rather than spread over the level below.
const SMALL: usize = 24;

/// The most events in one preview.
const PREVIEW: usize = 256;

type Bucket<E> = Vec<(Duration, E)>;

struct Level<E> {
    buckets: [Bucket<E>; SLOTS],
    occupied: [u64; SLOTS / 64],
    /// Drained buckets, so that memory follows the buckets in use.
    spare: Vec<Bucket<E>>,
}

impl<E> Level<E> {
    fn first_slot(&self) -> Option<usize> {
        let word = self.occupied.iter().position(|&bits| bits != 0)?;
        Some(word * 64 + self.occupied[word].trailing_zeros() as usize)
    }
}

pub(crate) struct EventQueue<E> {
    now: Duration,
    /// Every event up to `due_until`, in order.
    due: VecDeque<(Duration, E)>,
    due_until: Duration,
    /// The level that lent `due` its memory.
    due_level: usize,
    /// The time against which events are placed in levels. It is at most `due_until`.
    base: u64,
    levels: Box<[Level<E>; LEVELS]>,
    /// Buckets up to this time have been previewed, but for this many events at the end of `due`.
    previewed_until: Duration,
    unseen: usize,
    went_back: bool,
}

impl<E: Copy> EventQueue<E> {
    pub(crate) fn new() -> Self {
        let level = |_| Level {
            buckets: std::array::from_fn(|_| Vec::new()),
            occupied: [0; 4],
            spare: Vec::new(),
        };
        Self {
            now: Duration::ZERO,
            due: VecDeque::new(),
            due_until: Duration::ZERO,
            due_level: 0,
            base: 0,
            levels: Box::new(std::array::from_fn(level)),
            previewed_until: Duration::ZERO,
            unseen: 0,
            went_back: false,
        }
    }

    /// The time of the event popped last.
    #[inline]
    pub(crate) fn now(&self) -> Duration {
        self.now
    }

    /// Whether an event was ever scheduled in the past, which is a fault in the model.
    pub(crate) fn went_back(&self) -> bool {
        self.went_back
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.due.is_empty() && self.levels.iter().all(|level| level.first_slot().is_none())
    }

    #[inline]
    pub(crate) fn push(&mut self, at: Duration, event: E) {
        if at > self.due_until {
            self.file(at, event)
        } else {
            self.insert_due(at, event)
        }
    }

    /// Most events are shown to `preview`, in batches and in no order, shortly before their turn.
    #[inline]
    pub(crate) fn pop_previewing(&mut self, preview: impl Fn(&[(Duration, E)])) -> Option<E> {
        if self.due.len() <= self.unseen {
            if self.due.is_empty() {
                self.refill(&preview);
            }
            if self.unseen > 0 {
                let next = self.due.as_slices().0;
                preview(&next[..next.len().min(PREVIEW)]);
                self.unseen = self.due.len().saturating_sub(PREVIEW);
            }
        }
        let (at, event) = self.due.pop_front()?;
        self.now = at;
        Some(event)
    }

    #[inline(always)]
    fn file(&mut self, at: Duration, event: E) {
        let height = ((at.0 ^ self.base) | 1).ilog2() as usize / 8;
        let slot = (at.0 >> (8 * height)) as usize % SLOTS;
        let level = &mut self.levels[height % LEVELS];
        let bucket = &mut level.buckets[slot];
        if bucket.is_empty() {
            level.occupied[slot / 64] |= 1 << (slot % 64);
            *bucket = level.spare.pop().unwrap_or_default();
        }
        bucket.push((at, event));
    }

    fn insert_due(&mut self, at: Duration, event: E) {
        self.went_back |= at < self.now;
        let at = at.max(self.now);
        let later = self
            .due
            .iter()
            .rev()
            .take(SMALL)
            .take_while(|(time, _)| *time > at)
            .count();
        if later < SMALL {
            return self.due.insert(self.due.len() - later, (at, event));
        }
        // The sorted run has grown long, so hand all but the present back to the levels.
        (self.base, self.due_until) = (self.now.0, self.now);
        let present = self.due.partition_point(|(time, _)| *time == self.now);
        for index in present..self.due.len() {
            let (time, waiting) = self.due[index];
            self.file(time, waiting);
        }
        self.due.truncate(present);
        self.push(at, event);
    }

    fn refill(&mut self, preview: &impl Fn(&[(Duration, E)])) {
        while let Some((height, slot)) = self
            .levels
            .iter()
            .enumerate()
            .find_map(|(i, l)| Some((i, l.first_slot()?)))
        {
            let level = &mut self.levels[height];
            level.occupied[slot / 64] &= !(1 << (slot % 64));
            let mut bucket = mem::take(&mut level.buckets[slot]);
            let width_mask = (1u64 << (8 * height)) - 1;
            self.base = bucket[0].0.0 & !width_mask;
            let is_unseen = Duration(self.base) > self.previewed_until;
            if is_unseen && bucket.len() <= PREVIEW {
                preview(&bucket);
                self.previewed_until = Duration(self.base | width_mask);
            }
            if bucket.len() <= SMALL {
                insertion_sort(&mut bucket);
            } else if !bucket.is_sorted_by_key(|(time, _)| *time) {
                for &(time, event) in &bucket {
                    self.file(time, event);
                }
                bucket.clear();
                self.levels[height].spare.push(bucket);
                continue;
            }
            self.unseen = if is_unseen && bucket.len() > PREVIEW {
                bucket.len()
            } else {
                0
            };
            let drained = mem::replace(&mut self.due, bucket.into());
            self.levels[self.due_level].spare.push(drained.into());
            (self.due_until, self.due_level) = (Duration(self.base | width_mask), height);
            return;
        }
    }
}

fn insertion_sort<E: Copy>(events: &mut [(Duration, E)]) {
    for next in 1..events.len() {
        let entry = events[next];
        let mut place = next;
        while place > 0 && events[place - 1].0 > entry.0 {
            events[place] = events[place - 1];
            place -= 1;
        }
        events[place] = entry;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::{cmp::Reverse, collections::BinaryHeap};

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn pops_like_a_stable_heap(
            widest in 0..56u32,
            steps in prop::collection::vec((any::<u64>(), 0..56u32, 0..3u8), 1..1500),
        ) {
            let (mut queue, mut heap) = (EventQueue::new(), BinaryHeap::new());
            for (id, (delay, bits, action)) in steps.into_iter().enumerate() {
                if action == 0 {
                    prop_assert_eq!(queue.pop_previewing(|_| ()).map(|id| Reverse((queue.now(), id))), heap.pop());
                } else {
                    let at = queue.now() + Duration(delay % (1 << bits.min(widest)));
                    queue.push(at, id);
                    heap.push(Reverse((at, id)));
                }
            }
            while let Some(expected) = heap.pop() {
                prop_assert_eq!(queue.pop_previewing(|_| ()).map(|id| Reverse((queue.now(), id))), Some(expected));
            }
            prop_assert!(queue.pop_previewing(|_| ()).is_none() && !queue.went_back());
        }
    }

    #[test]
    fn an_event_in_the_past_is_noticed() {
        let mut queue = EventQueue::new();
        queue.push(Duration(5), ());
        queue.pop_previewing(|_| ());
        queue.push(Duration(4), ());
        assert!(queue.went_back());
    }
}
