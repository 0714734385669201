//! What any partition may look up about a connection. It changes only while no partition runs.

use super::connection::{ReceiverId, SenderId};
use super::header::Psn;
use super::partitioning::PartitionId;
use super::priorities::Priority;
use super::routing::Address;
use crate::engine::messages::ConnectionId;
use crate::event::{Arena, Key};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::hash::Hash;
use std::ops::Range;

pub(super) type Directory = Arena<ConnectionId, Entry>;

/// What a switch reads for every packet comes first, within one cache line.
#[repr(C, align(64))]
pub(super) struct Entry {
    /// `None` inside a node.
    pub(super) nics: Option<Nics>,
    /// The queue that the connection's data takes at each port of the fabric.
    pub(super) class: Priority,
    /// What ECMP hashes.
    pub(super) hash: Key,
    /// Counts the connections that were opened before. Unlike an id, it is never used again.
    pub(super) number: u64,
    pub(super) loss_key: Key,
    /// The messages that are not delivered yet, if any link has jitter.
    pub(super) messages: VecDeque<JitteredMessage>,
}

/// The two ends of a connection over the fabric.
#[derive(Debug, Clone, Copy)]
pub(super) struct Nics {
    pub(super) sender: End<SenderId>,
    pub(super) receiver: End<ReceiverId>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct End<Id> {
    pub(super) address: Address,
    pub(super) partition: PartitionId,
    /// The end's place within its partition.
    pub(super) id: Id,
}

pub(super) struct JitteredMessage {
    pub(super) packets: Range<Psn>,
    pub(super) jitter_key: Key,
}

impl Entry {
    #[inline]
    pub(super) fn nics(&self) -> &Nics {
        let nics = self.nics.as_ref();
        nics.expect("only a connection between NICs sends packets over the fabric")
    }

    pub(super) fn message_of(&self, psn: Psn) -> Option<&JitteredMessage> {
        let earlier = (self.messages).partition_point(|message| message.packets.end <= psn);
        let message = self.messages.get(earlier)?;
        message.packets.contains(&psn).then_some(message)
    }
}

/// State that a switch or link keeps for each connection. Nothing tells a switch that a connection
/// has ended, so the state of ended connections is swept out whenever the map has doubled.
pub(super) struct PerConnection<K, V> {
    map: FxHashMap<(u64, K), (ConnectionId, V)>,
    sweep_at: usize,
}

impl<K, V> Default for PerConnection<K, V> {
    fn default() -> Self {
        Self {
            map: FxHashMap::default(),
            sweep_at: Self::FIRST_SWEEP,
        }
    }
}

impl<K, V> PerConnection<K, V> {
    const FIRST_SWEEP: usize = 64;

    pub(super) fn clear(&mut self) {
        self.map.clear();
    }
}

impl<K: Eq + Hash, V> PerConnection<K, V> {
    #[inline]
    pub(super) fn entry(
        &mut self,
        directory: &Directory,
        connection: ConnectionId,
        key: K,
        start: impl FnOnce() -> V,
    ) -> &mut V {
        if self.map.len() >= self.sweep_at {
            self.sweep(directory);
        }
        let entry = self.map.entry((directory[connection].number, key));
        &mut entry.or_insert_with(|| (connection, start())).1
    }

    #[cold]
    fn sweep(&mut self, directory: &Directory) {
        self.map.retain(|&(number, _), (connection, _)| {
            let entry = directory.get(*connection);
            entry.is_some_and(|entry| entry.number == number)
        });
        self.sweep_at = (2 * self.map.len()).max(Self::FIRST_SWEEP);
    }
}
