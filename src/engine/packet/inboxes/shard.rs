//! The inboxes of some partitions, which are called members here.
//!
//! Each member has a bucket for each of the next windows. A bucket is a chain of small blocks from
//! one pool, so memory follows the packets under way, and a block that was just read is written next.

use crate::engine::packet::header::Packet;
use crate::engine::packet::partitioning::{PartitionId, Side};
use std::collections::BTreeMap;

/// Windows less than this far ahead have buckets. It is the bits of `Shard::occupied`.
const NEAR_WINDOWS: u64 = 128;
/// A stride that is no power of two spreads the buckets of one window over the cache.
const BUCKET_STRIDE: usize = NEAR_WINDOWS as usize + 5;
const BLOCK_PACKETS: usize = 16;

#[derive(Debug, Clone, Copy, Default)]
struct Bucket {
    first_block: u32,
    /// The index in the pool just past the bucket's latest packet, or zero if it has none.
    end: u32,
    /// Whether the window lists the partition as active.
    is_listed: bool,
}

/// What is due in a window that is not near yet.
#[derive(Default)]
struct FarWindow {
    members: Vec<u32>,
    /// One packet for each of `members`.
    packets: Vec<Packet>,
    woken: Vec<u32>,
}

/// A shard is aligned so that two threads never write to one cache line.
#[repr(align(128))]
pub(super) struct Shard {
    members: Vec<(Side, PartitionId)>,
    current: u64,
    /// The buckets, indexed by member and then by the window modulo `NEAR_WINDOWS`.
    buckets: Vec<Bucket>,
    /// The blocks, end to end.
    pool: Vec<Packet>,
    /// For each block, the next block of its bucket.
    next_blocks: Vec<u32>,
    free_blocks: Vec<u32>,
    /// For each near window and side, the partitions that have work in it.
    active: Vec<[Vec<PartitionId>; 2]>,
    /// A bit for each near window that has active partitions.
    occupied: u128,
    far: BTreeMap<u64, FarWindow>,
}

fn slot_of(window: u64) -> usize {
    (window % NEAR_WINDOWS) as usize
}

/// The blocks of a bucket, in order.
fn chain(next_blocks: &[u32], bucket: Bucket) -> impl Iterator<Item = u32> {
    let last = bucket
        .end
        .checked_sub(1)
        .map(|place| place / BLOCK_PACKETS as u32);
    let next = move |&block: &u32| (Some(block) != last).then(|| next_blocks[block as usize]);
    std::iter::successors(last.map(|_| bucket.first_block), next)
}

impl Shard {
    pub(super) fn new(members: Vec<(Side, PartitionId)>) -> Self {
        Self {
            current: 0,
            buckets: vec![Bucket::default(); members.len() * BUCKET_STRIDE],
            members,
            pool: Vec::new(),
            next_blocks: Vec::new(),
            free_blocks: Vec::new(),
            active: vec![Default::default(); NEAR_WINDOWS as usize],
            occupied: 0,
            far: BTreeMap::new(),
        }
    }

    #[inline]
    fn bucket_index(&self, member: u32, window: u64) -> usize {
        member as usize * BUCKET_STRIDE + slot_of(window)
    }

    #[inline(always)]
    pub(super) fn post(&mut self, member: u32, window: u64, packets: &[Packet]) {
        if window - self.current >= NEAR_WINDOWS {
            return self.post_far(member, window, packets);
        }
        let index = self.bucket_index(member, window);
        let mut end = self.buckets[index].end as usize;
        for packet in packets {
            if end.is_multiple_of(BLOCK_PACKETS) {
                end = self.add_block(member, window, end);
            }
            self.pool[end] = *packet;
            end += 1;
        }
        self.buckets[index].end = end as u32;
    }

    #[inline(never)]
    fn post_far(&mut self, member: u32, window: u64, packets: &[Packet]) {
        let far = self.far.entry(window).or_default();
        far.members.extend(packets.iter().map(|_| member));
        far.packets.extend_from_slice(packets);
    }

    /// Adds a block to a bucket that is full up to `end`, and returns the block's start.
    #[inline(never)]
    fn add_block(&mut self, member: u32, window: u64, end: usize) -> usize {
        let block = self.free_blocks.pop().unwrap_or_else(|| {
            self.pool
                .resize(self.pool.len() + BLOCK_PACKETS, Packet::BLANK);
            self.next_blocks.push(0);
            self.next_blocks.len() as u32 - 1
        });
        if end == 0 {
            let index = self.bucket_index(member, window);
            self.buckets[index].first_block = block;
            self.wake(member, window);
        } else {
            self.next_blocks[end / BLOCK_PACKETS - 1] = block;
        }
        block as usize * BLOCK_PACKETS
    }

    /// Lists a partition as active in a window.
    pub(super) fn wake(&mut self, member: u32, window: u64) {
        if window - self.current >= NEAR_WINDOWS {
            self.far.entry(window).or_default().woken.push(member);
            return;
        }
        let index = self.bucket_index(member, window);
        if !std::mem::replace(&mut self.buckets[index].is_listed, true) {
            let slot = slot_of(window);
            self.occupied |= 1 << slot;
            let (side, partition) = self.members[member as usize];
            self.active[slot][side as usize].push(partition);
        }
    }

    /// One side's partitions that have work in the current window.
    pub(super) fn active(&self, side: Side) -> &[PartitionId] {
        &self.active[slot_of(self.current)][side as usize]
    }

    #[inline]
    pub(super) fn pool(&self) -> &[Packet] {
        &self.pool
    }

    /// What reaches a partition in the current window: runs of `pool`, each with its start.
    pub(super) fn blocks(&self, member: u32) -> impl Iterator<Item = (usize, &[Packet])> {
        let bucket = self.buckets[self.bucket_index(member, self.current)];
        let end = bucket.end as usize;
        chain(&self.next_blocks, bucket).map(move |block| {
            let start = block as usize * BLOCK_PACKETS;
            let is_last = (start + 1..=start + BLOCK_PACKETS).contains(&end);
            (
                start,
                &self.pool[start..if is_last { end } else { start + BLOCK_PACKETS }],
            )
        })
    }

    /// A partition has run to the end of the current window.
    pub(super) fn empty(&mut self, member: u32) {
        let index = self.bucket_index(member, self.current);
        let bucket = std::mem::take(&mut self.buckets[index]);
        self.free_blocks.extend(chain(&self.next_blocks, bucket));
    }

    /// Ends the current window, whose buckets are empty. Returns the next window with any work.
    pub(super) fn end_window(&mut self) -> Option<u64> {
        let slot = slot_of(self.current);
        self.active[slot].iter_mut().for_each(Vec::clear);
        self.occupied &= !(1 << slot);
        if self.occupied == 0 {
            return self.far.keys().next().copied();
        }
        let ahead = self.occupied.rotate_right(slot as u32).trailing_zeros();
        Some(self.current + u64::from(ahead))
    }

    /// Begins a window. No earlier window has any work left.
    pub(super) fn begin_window(&mut self, window: u64) {
        self.current = window;
        while let Some(first) = self.far.first_entry()
            && *first.key() - self.current < NEAR_WINDOWS
        {
            let (window, far) = first.remove_entry();
            for (&member, packet) in far.members.iter().zip(&far.packets) {
                self.post(member, window, std::slice::from_ref(packet));
            }
            for member in far.woken {
                self.wake(member, window);
            }
        }
    }
}
