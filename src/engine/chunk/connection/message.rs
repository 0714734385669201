//! The messages of a connection that have not reached the GPU yet.

use crate::engine::messages::{ConnectionId, TransferId};
use crate::event::{Arena, Key, id_type};
use crate::units::{Duration, Instant};
use std::ops::Range;

id_type! {
    // Packing lets a train's owner, with its kind, fit in five bytes.
    #[repr(Rust, packed)]
    pub(crate) struct MessageId;
}

pub(crate) type Messages = Arena<MessageId, Message>;

/// A packet sequence number. Packets are numbered through all messages of a connection.
pub(crate) type Psn = u64;

/// Consecutive packets of one message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) message: MessageId,
    pub(crate) psns: Range<Psn>,
}

impl Run {
    #[inline]
    pub(crate) fn packets(&self) -> u64 {
        self.psns.end - self.psns.start
    }
}

/// What each chunk needs comes first, and fills one cache line.
#[derive(Debug, Clone)]
#[repr(C, align(64))]
pub(crate) struct Message {
    pub(crate) connection: ConnectionId,
    /// The message that was sent after it.
    pub(crate) next: Option<MessageId>,
    /// An empty message has one empty packet.
    pub(crate) psns: Range<Psn>,
    /// The packets in each chunk, if the connection is contended.
    pub(crate) chunk: u32,
    pub(crate) last_payload: u16,
    /// Whether the message's connection has yet to stand idle for `pause`.
    pub(crate) awaits_pause: bool,
    /// The packets and bytes that have not reached the GPU.
    pub(crate) missing_packets: u64,
    pub(crate) missing_bytes: u64,
    /// When the latest part so far reaches the GPU.
    pub(crate) stored_at: Instant,
    /// Addresses its jitter.
    pub(crate) key: Key,
    /// The software time between its last byte and its delivery.
    pub(crate) delay: Duration,
    pub(crate) pause: Duration,
    pub(crate) transfer: TransferId,
}

impl Message {
    /// The payload of the packet before `end`.
    #[inline]
    pub(crate) fn payload_before(&self, end: Psn, mtu: u64) -> u16 {
        if end == self.psns.end {
            self.last_payload
        } else {
            mtu as u16
        }
    }

    /// Notes that a part reaches the GPU. The counts wrap, so that a surplus fails the self-check.
    #[inline]
    pub(crate) fn store(&mut self, packets: u32, bytes: u64, at: Instant) {
        self.missing_packets = self.missing_packets.wrapping_sub(packets.into());
        self.missing_bytes = self.missing_bytes.wrapping_sub(bytes);
        self.stored_at = self.stored_at.max(at);
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.missing_packets == 0
    }
}

/// A connection's undelivered messages, linked in the order sent.
#[derive(Default)]
pub(crate) struct MessageList {
    oldest: Option<MessageId>,
    newest: Option<MessageId>,
}

impl MessageList {
    #[inline]
    pub(crate) fn oldest(&self) -> Option<MessageId> {
        self.oldest
    }

    #[inline]
    pub(crate) fn push(&mut self, id: MessageId, messages: &mut Messages) {
        match self.newest.replace(id) {
            Some(newest) => messages[newest].next = Some(id),
            None => self.oldest = Some(id),
        }
    }

    /// Removes the oldest message, if all of it has reached the GPU.
    #[inline]
    pub(crate) fn pop_complete(&mut self, messages: &mut Messages) -> Option<(MessageId, Message)> {
        let id = self.oldest.filter(|&id| messages[id].is_complete())?;
        let message = messages.remove(id);
        self.oldest = message.next;
        if self.oldest.is_none() {
            self.newest = None;
        }
        Some((id, message))
    }
}

#[cfg(test)]
impl Message {
    /// A message of full 1,000-byte packets, for tests.
    pub(crate) fn of(psns: Range<Psn>) -> Self {
        Self {
            connection: 0.into(),
            next: None,
            chunk: 4,
            last_payload: 1000,
            awaits_pause: false,
            missing_packets: psns.end - psns.start,
            missing_bytes: 1000 * (psns.end - psns.start),
            psns,
            stored_at: Instant::START,
            key: Key(0),
            delay: Duration::ZERO,
            pause: Duration::ZERO,
            transfer: 0.into(),
        }
    }
}
