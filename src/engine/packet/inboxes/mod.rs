//! The packets on their way between partitions, filed by the window in which they arrive.
//!
//! The partitions are divided into shards, so that several threads can file packets at once. A
//! shard holds like parts of both sides, such as some pods with their hosts.

mod shard;

use super::header::Packet;
use super::partitioning::{PartitionId, Side, Windows};
use super::threads::Threads;
use shard::Shard;
use typed_index_collections::TiVec;

/// Each shard reads the list of all runs, so more shards than this gain nothing.
const MOST_SHARDS: usize = 8;

/// Where and when a packet arrives.
#[derive(Debug, Clone, Copy)]
pub(super) struct Destination {
    pub(super) partition: PartitionId,
    pub(super) window: u64,
}

/// A partition's shard, and its index among that shard's partitions.
#[derive(Debug, Clone, Copy)]
struct Place {
    shard: u32,
    index: u32,
}

/// Packets that have been posted and not yet filed.
#[derive(Default)]
pub(super) struct Mail {
    pub(super) packets: Vec<Packet>,
    /// The runs of `packets` that have one destination, each with its first index.
    pub(super) runs: Vec<(Destination, usize)>,
}

impl Mail {
    #[inline(always)]
    fn runs(&self) -> impl Iterator<Item = (Destination, &[Packet])> {
        self.runs.iter().enumerate().map(|(index, &(to, start))| {
            let next = self.runs.get(index + 1);
            (
                to,
                &self.packets[start..next.map_or(self.packets.len(), |next| next.1)],
            )
        })
    }
}

pub(super) struct Inboxes {
    current: u64,
    places: TiVec<PartitionId, Place>,
    shards: Vec<Shard>,
}

impl Inboxes {
    pub(super) fn new(windows: Windows, partitions: usize, threads: usize) -> Self {
        let count = threads.min(MOST_SHARDS);
        let mut members = vec![Vec::new(); count];
        let mut places = TiVec::new();
        for side in [Side::Hosts, Side::Leaves] {
            let ids = (0..partitions).map(PartitionId::from);
            let ids: Vec<_> = ids.filter(|&id| windows.side_of(id) == side).collect();
            for (rank, &id) in ids.iter().enumerate() {
                let shard = rank * count / ids.len();
                places.push(Place {
                    shard: shard as u32,
                    index: members[shard].len() as u32,
                });
                members[shard].push((side, id));
            }
        }
        Self {
            current: 0,
            places,
            shards: members.into_iter().map(Shard::new).collect(),
        }
    }

    pub(super) fn current(&self) -> u64 {
        self.current
    }

    #[inline]
    fn shard_of(&self, partition: PartitionId) -> (&Shard, u32) {
        let place = self.places[partition];
        (&self.shards[place.shard as usize], place.index)
    }

    #[inline]
    fn shard_of_mut(&mut self, partition: PartitionId) -> (&mut Shard, u32) {
        let place = self.places[partition];
        (&mut self.shards[place.shard as usize], place.index)
    }

    pub(super) fn file(&mut self, mail: &Mail) {
        for (to, packets) in mail.runs() {
            let (shard, index) = self.shard_of_mut(to.partition);
            shard.post(index, to.window, packets);
        }
    }

    /// Like `file` for each of `mails` in turn.
    pub(super) fn file_in_parallel(&mut self, mails: &[&Mail], threads: &Threads, count: usize) {
        let places = &self.places;
        let shards = self.shards.iter_mut().enumerate();
        threads.for_each(count, shards, |(number, shard)| {
            for (to, packets) in mails.iter().flat_map(|mail| mail.runs()) {
                let place = places[to.partition];
                if place.shard as usize == number {
                    shard.post(place.index, to.window, packets);
                }
            }
        });
    }

    /// Lists a partition as active in a window.
    pub(super) fn wake(&mut self, to: Destination) {
        let (shard, index) = self.shard_of_mut(to.partition);
        shard.wake(index, to.window);
    }

    /// Replaces `list` by one side's partitions that have work in the current window, in order.
    pub(super) fn list_active(&self, side: Side, list: &mut Vec<PartitionId>) {
        list.clear();
        for shard in &self.shards {
            list.extend(shard.active(side));
        }
        list.sort_unstable();
    }

    /// The memory that holds a partition's packets.
    #[inline]
    pub(super) fn pool(&self, partition: PartitionId) -> &[Packet] {
        self.shard_of(partition).0.pool()
    }

    /// What reaches a partition in the current window: runs of its pool, each with its start.
    pub(super) fn blocks(
        &self,
        partition: PartitionId,
    ) -> impl Iterator<Item = (usize, &[Packet])> {
        let (shard, index) = self.shard_of(partition);
        shard.blocks(index)
    }

    /// A partition has run to the end of the current window.
    pub(super) fn empty(&mut self, partition: PartitionId) {
        let (shard, index) = self.shard_of_mut(partition);
        shard.empty(index);
    }

    /// Ends the current window, whose inboxes are empty. Returns the next window with any work.
    pub(super) fn end_window(&mut self) -> Option<u64> {
        self.shards.iter_mut().filter_map(Shard::end_window).min()
    }

    /// Begins a window. No earlier window has any work left.
    pub(super) fn begin_window(&mut self, window: u64) {
        self.current = window;
        for shard in &mut self.shards {
            shard.begin_window(window);
        }
    }
}
