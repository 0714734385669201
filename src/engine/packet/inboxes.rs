//! The packets on their way between partitions, filed by the window in which they arrive.
//!
//! Each partition has a bucket for each of the next windows. A bucket is a chain of small blocks from
//! one pool, so memory follows the packets under way, and a block that was just read is written next.

use super::header::Packet;
use super::partitioning::{PartitionId, Side, Windows};
use std::collections::BTreeMap;

/// Windows less than this far ahead have buckets. It is the bits of `Inboxes::occupied`.
const NEAR_WINDOWS: u64 = 128;
/// A stride that is no power of two spreads the buckets of one window over the cache.
const BUCKET_STRIDE: usize = NEAR_WINDOWS as usize + 5;
const BLOCK_PACKETS: usize = 16;

/// Where and when a packet arrives.
#[derive(Debug, Clone, Copy)]
pub(super) struct Destination {
    pub(super) partition: PartitionId,
    pub(super) window: u64,
}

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
    partitions: Vec<PartitionId>,
    /// One packet for each of `partitions`.
    packets: Vec<Packet>,
    woken: Vec<PartitionId>,
}

pub(super) struct Inboxes {
    windows: Windows,
    current: u64,
    /// By partition, and then by the window modulo `NEAR_WINDOWS`.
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

impl Inboxes {
    pub(super) fn new(windows: Windows, partitions: usize) -> Self {
        Self {
            windows,
            current: 0,
            buckets: vec![Bucket::default(); partitions * BUCKET_STRIDE],
            pool: Vec::new(),
            next_blocks: Vec::new(),
            free_blocks: Vec::new(),
            active: vec![Default::default(); NEAR_WINDOWS as usize],
            occupied: 0,
            far: BTreeMap::new(),
        }
    }

    pub(super) fn current(&self) -> u64 {
        self.current
    }

    #[inline]
    fn bucket_index(&self, partition: PartitionId, window: u64) -> usize {
        usize::from(partition) * BUCKET_STRIDE + slot_of(window)
    }

    #[inline(always)]
    pub(super) fn post(&mut self, to: Destination, packets: &[Packet]) {
        if to.window - self.current >= NEAR_WINDOWS {
            return self.post_far(to, packets);
        }
        let index = self.bucket_index(to.partition, to.window);
        let mut end = self.buckets[index].end as usize;
        for packet in packets {
            if end.is_multiple_of(BLOCK_PACKETS) {
                end = self.add_block(to, end);
            }
            self.pool[end] = *packet;
            end += 1;
        }
        self.buckets[index].end = end as u32;
    }

    #[inline(never)]
    fn post_far(&mut self, to: Destination, packets: &[Packet]) {
        let far = self.far.entry(to.window).or_default();
        far.partitions.extend(packets.iter().map(|_| to.partition));
        far.packets.extend_from_slice(packets);
    }

    /// Adds a block to a bucket that is full up to `end`, and returns the block's start.
    #[inline(never)]
    fn add_block(&mut self, to: Destination, end: usize) -> usize {
        let block = self.free_blocks.pop().unwrap_or_else(|| {
            self.pool
                .resize(self.pool.len() + BLOCK_PACKETS, Packet::BLANK);
            self.next_blocks.push(0);
            self.next_blocks.len() as u32 - 1
        });
        if end == 0 {
            let index = self.bucket_index(to.partition, to.window);
            self.buckets[index].first_block = block;
            self.wake(to);
        } else {
            self.next_blocks[end / BLOCK_PACKETS - 1] = block;
        }
        block as usize * BLOCK_PACKETS
    }

    /// Lists a partition as active in a window.
    pub(super) fn wake(&mut self, Destination { partition, window }: Destination) {
        if window - self.current >= NEAR_WINDOWS {
            self.far.entry(window).or_default().woken.push(partition);
            return;
        }
        let index = self.bucket_index(partition, window);
        if !std::mem::replace(&mut self.buckets[index].is_listed, true) {
            let slot = slot_of(window);
            self.occupied |= 1 << slot;
            self.active[slot][self.windows.side_of(partition) as usize].push(partition);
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
    pub(super) fn blocks(
        &self,
        partition: PartitionId,
    ) -> impl Iterator<Item = (usize, &[Packet])> {
        let bucket = self.buckets[self.bucket_index(partition, self.current)];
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
    pub(super) fn empty(&mut self, partition: PartitionId) {
        let index = self.bucket_index(partition, self.current);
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
            for (&partition, packet) in far.partitions.iter().zip(&far.packets) {
                self.post(
                    Destination { partition, window },
                    std::slice::from_ref(packet),
                );
            }
            for partition in far.woken {
                self.wake(Destination { partition, window });
            }
        }
    }
}
