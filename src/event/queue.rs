//! A hierarchical calendar queue: earliest first, and first in, first out on ties.
//!
//! Each level sorts by one byte of the time. An event waits at the level of the highest byte in
//! which it differs from the clock, and moves down as the clock comes near. So no bucket width
//! needs tuning, and zero delays and timers that are days away both cost a few sequential copies.

use crate::units::Instant;
use std::{collections::VecDeque, mem};

const LEVELS: usize = 8;
const SLOTS: usize = 256;
/// A bucket this small is sorted by insertion rather than spread over the level below.
const SMALL: usize = 24;
/// The most events in one preview.
const PREVIEW: usize = 256;

type Bucket<E> = Vec<(Instant, E)>;

struct Level<E> {
    buckets: [Bucket<E>; SLOTS],
    /// One bit for each bucket that holds events.
    occupied: [u64; SLOTS / 64],
    /// Drained buckets are used again, so that memory follows the buckets in use.
    spare: Vec<Bucket<E>>,
}

impl<E> Level<E> {
    fn new() -> Self {
        Self {
            buckets: std::array::from_fn(|_| Vec::new()),
            occupied: [0; SLOTS / 64],
            spare: Vec::new(),
        }
    }

    fn first_slot(&self) -> Option<usize> {
        let word = self.occupied.iter().position(|&bits| bits != 0)?;
        Some(word * 64 + self.occupied[word].trailing_zeros() as usize)
    }

    fn take(&mut self, slot: usize) -> Bucket<E> {
        self.occupied[slot / 64] &= !(1 << (slot % 64));
        mem::take(&mut self.buckets[slot])
    }
}

pub(crate) struct EventQueue<E> {
    now: Instant,
    /// Every event up to `due_until`, in order.
    due: VecDeque<(Instant, E)>,
    due_until: Instant,
    /// The level that lent `due` its memory.
    due_level: usize,
    /// The time against which events are placed in levels. It is at most `due_until`.
    base: Instant,
    levels: Box<[Level<E>; LEVELS]>,
    /// Buckets up to this time have been previewed.
    previewed_until: Instant,
    /// This many events at the end of `due` have not been previewed yet.
    unseen: usize,
    went_back: bool,
}

impl<E: Copy> EventQueue<E> {
    pub(crate) fn new() -> Self {
        Self {
            now: Instant::START,
            due: VecDeque::new(),
            due_until: Instant::START,
            due_level: 0,
            base: Instant::START,
            levels: Box::new(std::array::from_fn(|_| Level::new())),
            previewed_until: Instant::START,
            unseen: 0,
            went_back: false,
        }
    }

    /// The time of the event popped last.
    #[inline]
    pub(crate) fn now(&self) -> Instant {
        self.now
    }

    /// Whether an event was ever scheduled in the past, which is a fault in the model.
    pub(crate) fn went_back(&self) -> bool {
        self.went_back
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.due.is_empty() && self.first_bucket().is_none()
    }

    #[inline]
    pub(crate) fn push(&mut self, at: Instant, event: E) {
        if at > self.due_until {
            self.file(at, event);
        } else {
            self.insert_due(at, event);
        }
    }

    /// Takes the next event, and moves the clock to its time.
    ///
    /// Most events are shown to `preview` shortly before their turn, in batches and in no order,
    /// so that what they need can be prefetched.
    #[inline]
    pub(crate) fn pop_previewing(&mut self, preview: impl Fn(&[(Instant, E)])) -> Option<E> {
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
        debug_assert!(at >= self.now);
        self.now = at;
        Some(event)
    }

    /// Puts an event in the bucket for the highest byte in which its time differs from `base`.
    #[inline(always)]
    fn file(&mut self, at: Instant, event: E) {
        let height = ((at.0 ^ self.base.0) | 1).ilog2() as usize / 8;
        let slot = (at.0 >> (8 * height)) as usize % SLOTS;
        let level = &mut self.levels[height % LEVELS];
        let bucket = &mut level.buckets[slot];
        if bucket.is_empty() {
            level.occupied[slot / 64] |= 1 << (slot % 64);
            *bucket = level.spare.pop().unwrap_or_default();
        }
        bucket.push((at, event));
    }

    fn insert_due(&mut self, at: Instant, event: E) {
        self.went_back |= at < self.now;
        let at = at.max(self.now);
        let last_few = self.due.iter().rev().take(SMALL);
        let later = last_few.take_while(|(time, _)| *time > at).count();
        if later < SMALL {
            self.due.insert(self.due.len() - later, (at, event));
            return;
        }
        // The sorted run has grown long, so hand all but the present back to the levels.
        self.base = self.now;
        self.due_until = self.now;
        let present = self.due.partition_point(|(time, _)| *time == self.now);
        for index in present..self.due.len() {
            let (time, waiting) = self.due[index];
            self.file(time, waiting);
        }
        self.due.truncate(present);
        self.push(at, event);
    }

    /// The level and slot of the earliest bucket that holds events.
    fn first_bucket(&self) -> Option<(usize, usize)> {
        let mut levels = self.levels.iter().enumerate();
        levels.find_map(|(height, level)| Some((height, level.first_slot()?)))
    }

    /// Moves the earliest events down the levels until a sorted bucket can become `due`.
    fn refill(&mut self, preview: &impl Fn(&[(Instant, E)])) {
        while let Some((height, slot)) = self.first_bucket() {
            let mut bucket = self.levels[height].take(slot);
            let width_mask = (1u64 << (8 * height)) - 1;
            let (first_time, _) = bucket[0];
            self.base = Instant(first_time.0 & !width_mask);
            let bucket_end = Instant(self.base.0 | width_mask);
            let is_unseen = self.base > self.previewed_until;
            if is_unseen && bucket.len() <= PREVIEW {
                preview(&bucket);
                self.previewed_until = bucket_end;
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
            let is_too_long_to_preview = is_unseen && bucket.len() > PREVIEW;
            self.unseen = if is_too_long_to_preview {
                bucket.len()
            } else {
                0
            };
            let drained = mem::replace(&mut self.due, bucket.into());
            self.levels[self.due_level].spare.push(drained.into());
            self.due_until = bucket_end;
            self.due_level = height;
            return;
        }
    }
}

fn insertion_sort<E: Copy>(events: &mut [(Instant, E)]) {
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
    use crate::units::Duration;
    use proptest::prelude::*;
    use std::{cmp::Reverse, collections::BinaryHeap};

    fn pop(queue: &mut EventQueue<usize>) -> Option<Reverse<(Instant, usize)>> {
        let id = queue.pop_previewing(|_| ())?;
        Some(Reverse((queue.now(), id)))
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn pops_like_a_stable_heap(
            widest in 0..56u32,
            steps in prop::collection::vec((any::<u64>(), 0..56u32, 0..3u8), 1..1500),
        ) {
            let mut queue = EventQueue::new();
            let mut heap = BinaryHeap::new();
            for (id, (delay, bits, action)) in steps.into_iter().enumerate() {
                if action == 0 {
                    prop_assert_eq!(pop(&mut queue), heap.pop());
                } else {
                    let at = queue.now() + Duration(delay % (1 << bits.min(widest)));
                    queue.push(at, id);
                    heap.push(Reverse((at, id)));
                }
            }
            while let Some(expected) = heap.pop() {
                prop_assert_eq!(pop(&mut queue), Some(expected));
            }
            prop_assert!(pop(&mut queue).is_none() && !queue.went_back());
        }
    }

    #[test]
    fn an_event_in_the_past_is_noticed() {
        let mut queue = EventQueue::new();
        queue.push(Instant(5), 0);
        pop(&mut queue);
        queue.push(Instant(4), 1);
        assert!(queue.went_back());
    }
}
