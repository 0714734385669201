//! A connection's messages, from when they are handed over until their last byte reaches the GPU.

use crate::engine::messages::Outgoing;
use crate::engine::packet::header::Psn;
use std::{collections::VecDeque, hint::black_box};

pub(crate) struct Message {
    pub(crate) outgoing: Outgoing,
    pub(crate) first: Psn,
    /// One past its last packet.
    pub(super) end: Psn,
    stored_packets: u64,
    pub(crate) stored_bytes: u64,
}

pub(crate) struct Messages {
    mtu: u64,
    open: VecDeque<Message>,
    end: Psn,
}

impl Messages {
    pub(super) fn new(mtu: u64) -> Self {
        Self {
            mtu,
            open: VecDeque::new(),
            end: 0,
        }
    }

    pub(crate) fn push(&mut self, outgoing: Outgoing) {
        let first = self.end;
        self.end += outgoing.packets(self.mtu);
        self.open.push_back(Message {
            outgoing,
            first,
            end: self.end,
            stored_packets: 0,
            stored_bytes: 0,
        });
    }

    /// One past the last packet that was ever handed over.
    #[inline]
    pub(super) fn end(&self) -> Psn {
        self.end
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Loads the oldest message into the processor's cache.
    #[inline]
    pub(super) fn prefetch(&self) {
        black_box(
            self.open
                .front()
                .map(|oldest| (oldest.end, oldest.outgoing.bytes)),
        );
    }

    #[inline]
    fn position(&self, psn: Psn) -> usize {
        if self.open.front().is_some_and(|oldest| psn < oldest.end) {
            return 0;
        }
        self.open.partition_point(|message| message.end <= psn)
    }

    /// The message that a packet is part of, unless that has arrived whole.
    pub(crate) fn find(&self, psn: Psn) -> Option<&Message> {
        self.open
            .get(self.position(psn))
            .filter(|message| message.first <= psn)
    }

    /// The message and the payload of a packet that has not reached the GPU.
    #[inline]
    pub(super) fn packet(&self, psn: Psn) -> (&Message, u16) {
        let message = &self.open[self.position(psn)];
        let left = message.outgoing.bytes - (psn - message.first) * self.mtu;
        (message, left.min(self.mtu) as u16)
    }

    /// A packet has reached the GPU.
    #[inline]
    pub(crate) fn store(&mut self, psn: Psn, payload: u32) {
        let position = self.position(psn);
        let message = &mut self.open[position];
        message.stored_packets += 1;
        message.stored_bytes += u64::from(payload);
    }

    /// Takes the oldest message, if all its packets have reached the GPU.
    #[inline]
    pub(crate) fn pop_complete(&mut self) -> Option<Message> {
        let oldest = self.open.front()?;
        if oldest.stored_packets < oldest.end - oldest.first {
            return None;
        }
        self.open.pop_front()
    }
}
