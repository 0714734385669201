//! PFC and credits, for one traffic class on one link.

use super::pool::Pool;
use crate::fabric::Thresholds;
use crate::scenario::FlowControl;

/// Under a shared buffer, a port resumes this far below its threshold. It is the HPCC simulator's
/// figure.
const RESUME_OFFSET: u64 = 3072;

/// What the far end of a link does with a packet that has come in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Kept,
    /// It is kept, and a pause frame goes back.
    Pause,
    Dropped,
}

/// What the far end of a link sends back when a packet leaves its buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Frame {
    Pause,
    Resume,
    Credit { bytes: u32 },
}

#[derive(Clone)]
pub(super) struct Ingress {
    kind: FlowControl,
    /// Under PFC, the bytes that came in by the link and have not left its far end.
    held: u64,
    /// The part of those that a shared buffer had no room for.
    in_headroom: u64,
    /// Whether the last PFC frame that the far end sent was a pause.
    is_pausing: bool,
    /// The pauses less the resumes that have reached the port. A count is right in any order.
    pauses_in_force: i32,
    pfc_frames_under_way: u32,
    /// Under credits, the bytes that the port has sent and not had back.
    unreturned: u64,
}

impl Ingress {
    pub(super) fn new(kind: FlowControl) -> Self {
        Self {
            kind,
            held: 0,
            in_headroom: 0,
            is_pausing: false,
            pauses_in_force: 0,
            pfc_frames_under_way: 0,
            unreturned: 0,
        }
    }

    /// Whether flow control keeps the port from starting a packet.
    pub(super) fn stops_port(&self, thresholds: &Thresholds) -> bool {
        self.pauses_in_force > 0 || self.unreturned as f64 >= thresholds.buffer
    }

    /// The port has sent a packet that will reach the far end.
    pub(super) fn spend_credit(&mut self, bytes: u32) {
        self.unreturned += u64::from(bytes);
    }

    /// A packet has reached the far end, which may be a switch with a shared buffer.
    pub(super) fn admit(
        &mut self,
        bytes: u32,
        thresholds: &Thresholds,
        pool: Option<&mut Pool>,
    ) -> Admission {
        if self.kind != FlowControl::Pfc {
            return Admission::Kept;
        }
        let bytes = u64::from(bytes);
        if (self.held + bytes) as f64 > thresholds.buffer {
            return Admission::Dropped;
        }
        match pool {
            None => {}
            Some(pool) if self.in_headroom == 0 && pool.has_room(self.held, bytes) => {
                pool.take(bytes)
            }
            Some(_)
                if (self.in_headroom + bytes) as f64 > thresholds.headroom + thresholds.packet =>
            {
                return Admission::Dropped;
            }
            Some(_) => self.in_headroom += bytes,
        }
        self.held += bytes;
        let is_full = self.in_headroom > 0 || self.held as f64 > thresholds.pause;
        if self.is_pausing || !is_full {
            return Admission::Kept;
        }
        self.is_pausing = true;
        self.pfc_frames_under_way += 1;
        Admission::Pause
    }

    /// A packet has left the far end.
    pub(super) fn release(
        &mut self,
        bytes: u32,
        thresholds: &Thresholds,
        pool: Option<&mut Pool>,
    ) -> Option<Frame> {
        match self.kind {
            FlowControl::None => return None,
            FlowControl::Credit => return Some(Frame::Credit { bytes }),
            FlowControl::Pfc => {}
        }
        let bytes = u64::from(bytes);
        self.held -= bytes;
        let mut has_room = self.held as f64 <= thresholds.resume;
        if let Some(pool) = pool {
            // The headroom empties first, to be ready for the next pause.
            let from_headroom = bytes.min(self.in_headroom);
            self.in_headroom -= from_headroom;
            pool.give_back(bytes - from_headroom);
            let is_below = (self.held + RESUME_OFFSET) as f64 <= pool.threshold();
            has_room &= self.in_headroom == 0 && (is_below || self.held == 0);
        }
        if !self.is_pausing || !has_room {
            return None;
        }
        self.is_pausing = false;
        self.pfc_frames_under_way += 1;
        Some(Frame::Resume)
    }

    /// A frame from the far end has reached the port.
    pub(super) fn take_frame(&mut self, frame: Frame) {
        match frame {
            Frame::Credit { bytes } => self.unreturned -= u64::from(bytes),
            Frame::Pause => {
                self.pauses_in_force += 1;
                self.pfc_frames_under_way -= 1;
            }
            Frame::Resume => {
                self.pauses_in_force -= 1;
                self.pfc_frames_under_way -= 1;
            }
        }
    }

    /// Whether the port stays stopped for as long as this many bytes stay at the far end.
    pub(super) fn is_held_by(&self, bytes: u64, thresholds: &Thresholds) -> bool {
        match self.kind {
            FlowControl::None => false,
            FlowControl::Credit => bytes as f64 >= thresholds.buffer,
            FlowControl::Pfc => {
                let is_settled = self.is_pausing && self.pfc_frames_under_way == 0;
                // Only a packet that leaves can bring a resume.
                is_settled && (bytes as f64 > thresholds.resume || bytes >= self.held)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Admission::{Dropped, Kept, Pause};
    use super::*;

    const THRESHOLDS: Thresholds = Thresholds {
        buffer: 400.0,
        pause: 200.0,
        resume: 100.0,
        in_flight: 200.0,
        headroom: 10_000.0,
        packet: 10_000.0,
        mark_from: 100.0,
        mark_all: 300.0,
    };

    #[test]
    fn pfc_pauses_once_drops_past_the_headroom_and_resumes_lower() {
        let mut ingress = Ingress::new(FlowControl::Pfc);
        let admissions = [100; 5].map(|bytes| ingress.admit(bytes, &THRESHOLDS, None));
        assert_eq!(admissions, [Kept, Kept, Pause, Kept, Dropped]);
        assert!(!ingress.stops_port(&THRESHOLDS));
        ingress.take_frame(Frame::Pause);
        assert!(ingress.stops_port(&THRESHOLDS));
        let frames = [100; 4].map(|bytes| ingress.release(bytes, &THRESHOLDS, None));
        assert_eq!(frames, [None, None, Some(Frame::Resume), None]);
    }

    #[test]
    fn a_lone_port_pauses_at_half_of_a_shared_buffer() {
        let unlimited = Thresholds {
            buffer: f64::INFINITY,
            pause: f64::INFINITY,
            resume: f64::INFINITY,
            ..THRESHOLDS
        };
        let mut pool = Pool::new(40_000, 1.0);
        let mut ingress = Ingress::new(FlowControl::Pfc);
        let admissions = [10_000; 5].map(|bytes| ingress.admit(bytes, &unlimited, Some(&mut pool)));
        assert_eq!(admissions, [Kept, Kept, Pause, Kept, Dropped]);
        let frames = [10_000; 4].map(|bytes| ingress.release(bytes, &unlimited, Some(&mut pool)));
        assert_eq!(frames, [None, None, Some(Frame::Resume), None]);
        assert_eq!(pool.threshold(), 40_000.0);
    }
}
