//! PFC and credits, for one traffic class on one link: a `Gate` at the sending port, and under PFC
//! an `Ingress` buffer at the far end.

use super::pool::Pool;
use crate::event::insert_in_time_order;
use crate::fabric::Thresholds;
use crate::units::Instant;
use std::collections::VecDeque;

/// Under a shared buffer, a port resumes this far below its threshold. It is the HPCC simulator's
/// figure.
const RESUME_OFFSET: u64 = 3072;

/// What the far end of a link does with a packet that has come in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Kept,
    /// The packet is kept, and a pause frame goes back upstream.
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

/// Decides whether a port may start a packet.
#[derive(Clone, Default)]
pub(super) struct Gate {
    /// The pauses less the resumes that have reached the port. A count is right in any order.
    pauses_in_force: i32,
    pfc_frames_taken: u32,
    /// Under credits, the bytes that the port has sent and not had back.
    unreturned: u64,
}

impl Gate {
    #[inline]
    pub(super) fn is_closed(&self, thresholds: &Thresholds) -> bool {
        self.pauses_in_force > 0 || self.unreturned as f64 >= thresholds.buffer
    }

    /// The port has sent a packet that will reach the far end.
    #[inline]
    pub(super) fn spend_credit(&mut self, bytes: u32) {
        self.unreturned += u64::from(bytes);
    }

    /// A frame from the far end has reached the port.
    #[inline]
    pub(super) fn take_frame(&mut self, frame: Frame) {
        match frame {
            Frame::Credit { bytes } => self.unreturned -= u64::from(bytes),
            Frame::Pause | Frame::Resume => {
                self.pauses_in_force += if frame == Frame::Pause { 1 } else { -1 };
                self.pfc_frames_taken = self.pfc_frames_taken.wrapping_add(1);
            }
        }
    }
}

/// The bytes that came in by a link and have not left its far end, under PFC.
#[derive(Clone, Default)]
pub(super) struct Ingress {
    held: u64,
    /// The part of `held` that a shared buffer had no room for.
    in_headroom: u64,
    /// Whether the last frame that it sent was a pause.
    is_pausing: bool,
    frames_sent: u32,
    /// When the packets that are being sent on will have left, with their sizes. These still count
    /// in `held`.
    leaving: VecDeque<(Instant, u32)>,
}

impl Ingress {
    #[inline]
    pub(super) fn is_pausing(&self) -> bool {
        self.is_pausing
    }

    #[inline]
    pub(super) fn note_leaving(&mut self, at: Instant, bytes: u32) {
        insert_in_time_order(&mut self.leaving, at, bytes);
    }

    pub(super) fn leaving_times(&self) -> impl Iterator<Item = Instant> {
        self.leaving.iter().map(|&(at, _)| at)
    }

    /// Releases the packets that have left by `now`. Returns whether a resume frame goes back.
    #[inline]
    pub(super) fn release_due(
        &mut self,
        now: Instant,
        thresholds: &Thresholds,
        mut pool: Option<&mut Pool>,
    ) -> bool {
        let mut resumes = false;
        while let Some(&(at, bytes)) = self.leaving.front()
            && at <= now
        {
            self.leaving.pop_front();
            resumes |= self.release(bytes, thresholds, pool.as_deref_mut());
        }
        resumes
    }

    #[inline]
    pub(super) fn would_fill(&self, bytes: u32, thresholds: &Thresholds) -> bool {
        let held = (self.held + u64::from(bytes)) as i64 as f64;
        held > thresholds.pause || held > thresholds.buffer
    }

    /// A packet has reached the far end, which may be a switch with a shared buffer.
    #[inline]
    pub(super) fn admit(
        &mut self,
        bytes: u32,
        thresholds: &Thresholds,
        pool: Option<&mut Pool>,
    ) -> Admission {
        let bytes = u64::from(bytes);
        if (self.held + bytes) as i64 as f64 > thresholds.buffer {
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
        let is_full = self.in_headroom > 0 || self.held as i64 as f64 > thresholds.pause;
        if self.is_pausing || !is_full {
            return Admission::Kept;
        }
        self.is_pausing = true;
        self.frames_sent = self.frames_sent.wrapping_add(1);
        Admission::Pause
    }

    /// A packet has left the far end. Returns whether a resume frame goes back.
    #[inline]
    pub(super) fn release(
        &mut self,
        bytes: u32,
        thresholds: &Thresholds,
        pool: Option<&mut Pool>,
    ) -> bool {
        let bytes = u64::from(bytes);
        self.held -= bytes;
        if !self.is_pausing && pool.is_none() {
            return false;
        }
        let mut has_room = self.held as i64 as f64 <= thresholds.resume;
        if let Some(pool) = pool {
            // The headroom empties first, to be ready for the next pause.
            let from_headroom = bytes.min(self.in_headroom);
            self.in_headroom -= from_headroom;
            pool.give_back(bytes - from_headroom);
            let is_below = (self.held + RESUME_OFFSET) as f64 <= pool.threshold();
            has_room &= self.in_headroom == 0 && (is_below || self.held == 0);
        }
        if !self.is_pausing || !has_room {
            return false;
        }
        self.is_pausing = false;
        self.frames_sent = self.frames_sent.wrapping_add(1);
        true
    }

    /// Whether the gate stays closed for as long as this many bytes stay here.
    pub(super) fn keeps_paused(&self, gate: &Gate, bytes: u64, thresholds: &Thresholds) -> bool {
        let is_settled = self.is_pausing && self.frames_sent == gate.pfc_frames_taken;
        // Only a packet that leaves can bring a resume.
        is_settled && (bytes as f64 > thresholds.resume || bytes >= self.held)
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
        let mut ingress = Ingress::default();
        let admissions = [100; 5].map(|bytes| ingress.admit(bytes, &THRESHOLDS, None));
        assert_eq!(admissions, [Kept, Kept, Pause, Kept, Dropped]);
        let resumes = [100; 4].map(|bytes| ingress.release(bytes, &THRESHOLDS, None));
        assert_eq!(resumes, [false, false, true, false]);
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
        let mut ingress = Ingress::default();
        let admissions = [10_000; 5].map(|bytes| ingress.admit(bytes, &unlimited, Some(&mut pool)));
        assert_eq!(admissions, [Kept, Kept, Pause, Kept, Dropped]);
        let resumes = [10_000; 4].map(|bytes| ingress.release(bytes, &unlimited, Some(&mut pool)));
        assert_eq!(resumes, [false, false, true, false]);
        assert_eq!(pool.threshold(), 40_000.0);
    }
}
