//! A fabric link's finite buffer: drops, PFC, credits and ECN marks.

use crate::event::{Key, Random};
use crate::fabric::Thresholds;
use crate::scenario::{FlowControl, Transport};
use rand::RngExt;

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

pub(crate) struct Buffer {
    flow_control: FlowControl,
    thresholds: Thresholds,
    /// The chance of a mark just below the upper threshold.
    most_marking: f64,
    random: Random,
    /// Under PFC, the bytes that came in by the link and have not left its far end.
    held: u64,
    /// Whether the last PFC frame that the far end sent was a pause.
    is_pausing: bool,
    /// The pauses less the resumes that have reached the port. A count is right in any order.
    pauses_in_force: i32,
    pfc_frames_under_way: u32,
    /// Under credits, the bytes that the port has sent and not had back.
    unreturned: u64,
    pub(crate) pauses: u64,
    pub(crate) drops: u64,
}

impl Buffer {
    pub(super) fn new(transport: &Transport, thresholds: Thresholds, key: Key) -> Self {
        Self {
            flow_control: transport.flow_control,
            thresholds,
            most_marking: transport.dcqcn.pmax.0,
            random: key.random(),
            held: 0,
            is_pausing: false,
            pauses_in_force: 0,
            pfc_frames_under_way: 0,
            unreturned: 0,
            pauses: 0,
            drops: 0,
        }
    }

    /// Whether an egress queue may grow to this size. If not, the packet counts as dropped.
    pub(crate) fn admit_to_queue(&mut self, bytes: u64) -> bool {
        if self.flow_control == FlowControl::None && bytes as f64 > self.thresholds.buffer {
            self.drops += 1;
            return false;
        }
        true
    }

    /// Whether to mark a packet that leaves this many bytes behind it.
    pub(crate) fn draw_mark(&mut self, queued_bytes: u64) -> bool {
        let queued = queued_bytes as f64;
        let Thresholds {
            mark_from,
            mark_all,
            ..
        } = self.thresholds;
        if queued <= mark_from {
            return false;
        }
        if queued > mark_all {
            return true;
        }
        let chance = self.most_marking * (queued - mark_from) / (mark_all - mark_from);
        self.random.random::<f64>() < chance
    }

    /// Whether flow control keeps the port from starting a packet.
    pub(super) fn stops_port(&self) -> bool {
        self.pauses_in_force > 0 || self.unreturned as f64 >= self.thresholds.buffer
    }

    /// The port has sent a packet that will reach the far end.
    pub(crate) fn spend_credit(&mut self, bytes: u32) {
        if self.flow_control != FlowControl::Credit {
            return;
        }
        self.unreturned += u64::from(bytes);
        if self.stops_port() {
            self.pauses += 1;
        }
    }

    /// A packet has reached the far end.
    pub(crate) fn admit(&mut self, bytes: u32) -> Admission {
        if self.flow_control != FlowControl::Pfc {
            return Admission::Kept;
        }
        let held = self.held + u64::from(bytes);
        if held as f64 > self.thresholds.buffer {
            self.drops += 1;
            return Admission::Dropped;
        }
        self.held = held;
        if self.is_pausing || held as f64 <= self.thresholds.pause {
            return Admission::Kept;
        }
        self.is_pausing = true;
        self.pfc_frames_under_way += 1;
        self.pauses += 1;
        Admission::Pause
    }

    /// A packet has left the far end.
    pub(crate) fn release(&mut self, bytes: u32) -> Option<Frame> {
        match self.flow_control {
            FlowControl::None => None,
            FlowControl::Credit => Some(Frame::Credit { bytes }),
            FlowControl::Pfc => {
                self.held -= u64::from(bytes);
                if !self.is_pausing || self.held as f64 > self.thresholds.resume {
                    return None;
                }
                self.is_pausing = false;
                self.pfc_frames_under_way += 1;
                Some(Frame::Resume)
            }
        }
    }

    /// A frame from the far end has reached the port.
    pub(crate) fn take_frame(&mut self, frame: Frame) {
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
    pub(crate) fn is_held_by(&self, bytes: u64) -> bool {
        match self.flow_control {
            FlowControl::None => false,
            FlowControl::Credit => bytes as f64 >= self.thresholds.buffer,
            FlowControl::Pfc => {
                let is_settled = self.is_pausing && self.pfc_frames_under_way == 0;
                is_settled && bytes as f64 > self.thresholds.resume
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buffer(flow_control: FlowControl) -> Buffer {
        let transport = Transport {
            flow_control,
            ..Transport::default()
        };
        let thresholds = Thresholds {
            buffer: 400.0,
            pause: 200.0,
            resume: 100.0,
            in_flight: 200.0,
            mark_from: 100.0,
            mark_all: 300.0,
        };
        Buffer::new(&transport, thresholds, Key(1))
    }

    #[test]
    fn pfc_pauses_once_drops_past_the_headroom_and_resumes_lower() {
        use Admission::{Dropped, Kept, Pause};
        let mut buffer = buffer(FlowControl::Pfc);
        let admissions = [100; 5].map(|bytes| buffer.admit(bytes));
        assert_eq!(admissions, [Kept, Kept, Pause, Kept, Dropped]);
        assert!(!buffer.stops_port());
        buffer.take_frame(Frame::Pause);
        assert!(buffer.stops_port());
        let frames = [100; 4].map(|bytes| buffer.release(bytes));
        assert_eq!(frames, [None, None, Some(Frame::Resume), None]);
    }

    #[test]
    fn marking_rises_in_a_line_between_the_thresholds() {
        let mut buffer = buffer(FlowControl::None);
        let mut marks = |queued| (0..10_000).filter(|_| buffer.draw_mark(queued)).count();
        assert_eq!(marks(100), 0);
        // Half way up to 20%.
        assert!((900..1100).contains(&marks(200)));
        assert_eq!(marks(301), 10_000);
    }
}
