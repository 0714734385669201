//! A connection inside a node. It has a window and a rate limit, and never loses or reorders packets.

use super::ReassemblyId;
use super::messages::Messages;
use super::pacer::Pacer;
use crate::engine::messages::{ConnectionId, Outgoing};
use crate::engine::packet::header::Psn;
use crate::engine::packet::link::ByteTime;
use crate::engine::packet::routing::Cursor;
use crate::fabric::ConnectionLimits;
use crate::units::{Bytes, Instant};
use std::collections::VecDeque;

pub(crate) struct InnerConnection {
    pub(crate) id: ConnectionId,
    pub(crate) path: Cursor,
    pub(crate) reassembly: ReassemblyId,
    /// Whether the connection waits for its turn at the port, or for the time to line up.
    pub(crate) is_waiting_to_send: bool,
    messages: Messages,
    next_psn: Psn,
    pacer: Pacer,
    /// The least time for each byte, under the rate limit.
    byte_time: ByteTime,
    window: u64,
    /// The payload that was sent, less that of the acknowledgements taken from `acknowledgements`.
    in_flight: u64,
    /// When each acknowledgement that is known reaches the sender, with the payload that it frees.
    acknowledgements: VecDeque<(Instant, u32)>,
}

impl InnerConnection {
    pub(crate) fn new(
        id: ConnectionId,
        path: Cursor,
        reassembly: ReassemblyId,
        limits: ConnectionLimits,
        mtu: Bytes,
    ) -> Self {
        Self {
            id,
            path,
            reassembly,
            is_waiting_to_send: false,
            messages: Messages::new(mtu.0),
            next_psn: 0,
            pacer: Pacer::default(),
            byte_time: ByteTime::at(limits.rate),
            window: limits.window.0,
            in_flight: 0,
            acknowledgements: VecDeque::new(),
        }
    }

    pub(crate) fn submit(&mut self, message: &Outgoing) {
        self.messages.push(message);
    }

    /// When the next packet may start. `None` if there is none, or if the window is full and the
    /// time of the acknowledgement that opens it is not known yet.
    #[inline]
    pub(crate) fn next_start(&mut self) -> Option<Instant> {
        if self.next_psn == self.messages.end() {
            return None;
        }
        let segment = self.messages.segment(self.next_psn);
        while self.in_flight > 0 && self.in_flight + u64::from(segment.payload) > self.window {
            let (at, payload) = self.acknowledgements.pop_front()?;
            self.in_flight -= u64::from(payload);
            self.pacer.hold_until(at);
        }
        Some(self.pacer.not_before(segment.pause))
    }

    /// Sends the next packet, and returns its number and its payload.
    #[inline]
    pub(crate) fn send(&mut self, now: Instant) -> (Psn, u32) {
        let psn = self.next_psn;
        let segment = self.messages.segment(psn);
        if segment.ends_message {
            self.messages.pop();
        }
        self.next_psn += 1;
        let payload = u32::from(segment.payload);
        self.in_flight += u64::from(payload);
        self.pacer.hold_until(now + self.byte_time.of(payload));
        (psn, payload)
    }

    #[inline]
    pub(crate) fn note_departure(&mut self, at: Instant) {
        self.pacer.note_departure(at);
    }

    /// The acknowledgement of the oldest packet without one will reach the sender at `at`.
    #[inline]
    pub(crate) fn expect_acknowledgement(&mut self, now: Instant, at: Instant, payload: u32) {
        while let Some(&(earlier, freed)) = self.acknowledgements.front()
            && earlier <= now
        {
            self.acknowledgements.pop_front();
            self.in_flight -= u64::from(freed);
        }
        self.acknowledgements.push_back((at, payload));
    }
}
