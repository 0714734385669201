//! A connection's messages, from when they are handed over until their last packet has been sent once.

use crate::engine::messages::Outgoing;
use crate::engine::packet::header::Psn;
use crate::units::Duration;
use std::collections::VecDeque;

struct Message {
    first: Psn,
    /// One past the last packet.
    end: Psn,
    last_payload: u16,
    pause: Duration,
}

/// One packet of a message.
#[derive(Debug, Clone, Copy)]
pub(super) struct Segment {
    pub(super) payload: u16,
    /// How long the connection stands idle before the packet.
    pub(super) pause: Duration,
    pub(super) ends_message: bool,
}

pub(super) struct Messages {
    mtu: u64,
    unsent: VecDeque<Message>,
    end: Psn,
}

impl Messages {
    pub(super) fn new(mtu: u64) -> Self {
        Self {
            mtu,
            unsent: VecDeque::new(),
            end: 0,
        }
    }

    pub(super) fn push(&mut self, outgoing: &Outgoing) {
        let first = self.end;
        self.end += outgoing.packets(self.mtu);
        self.unsent.push_back(Message {
            first,
            end: self.end,
            last_payload: outgoing.last_payload(self.mtu),
            pause: outgoing.pause,
        });
    }

    /// One past the last packet that was ever handed over.
    #[inline]
    pub(super) fn end(&self) -> Psn {
        self.end
    }

    /// A packet that has not been sent yet.
    #[inline(always)]
    pub(super) fn segment(&self, psn: Psn) -> Segment {
        let message = match self.unsent.front() {
            Some(oldest) if psn < oldest.end => oldest,
            _ => self.find(psn),
        };
        let ends_message = psn + 1 == message.end;
        Segment {
            payload: if ends_message {
                message.last_payload
            } else {
                self.mtu as u16
            },
            pause: if psn == message.first {
                message.pause
            } else {
                Duration::ZERO
            },
            ends_message,
        }
    }

    #[inline(never)]
    fn find(&self, psn: Psn) -> &Message {
        &self.unsent[self.unsent.partition_point(|message| message.end <= psn)]
    }

    /// The last packet of the oldest message has been sent.
    #[inline]
    pub(super) fn pop(&mut self) {
        self.unsent.pop_front();
    }
}
