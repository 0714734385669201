//! What the ports' queues look like from outside: their lengths, peaks and pauses.

use super::Port;
use crate::engine::flow::step::{Step, instant, later, sooner};
use crate::engine::holdups::PauseLog;

/// What the steps have made of a port's queue.
#[derive(Debug, Clone, Default)]
pub(crate) struct Gauge {
    /// The bytes in the queue at the start of the last step, and at its end.
    pub(crate) start_bytes: f64,
    pub(crate) bytes: f64,
    pub(crate) peak_bytes: f64,
    pub(crate) is_paused: bool,
    /// How often the port has gone from running freely to being paused.
    pub(crate) pauses: u64,
    /// There is none until a pause has held the port's traffic back.
    pub(crate) pause_log: Option<Box<Pauses>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pauses {
    pub(crate) log: PauseLog,
    /// The last step that was read, with the share of it for which the port was paused.
    latest: Option<(Step, f64)>,
}

impl Pauses {
    fn note(&mut self, step: Step, share: f64) {
        // Time steps stop while pauses hold everything, and such a gap has no number.
        if let Some((before, share)) = self.latest.replace((step, share))
            && before.number.wrapping_add(1) == step.number
        {
            self.log
                .add(instant(before.end_s)..instant(step.start_s), share);
        }
        self.log
            .add(instant(step.start_s)..instant(step.end_s), share);
    }
}

/// The queues of all ports at the end of a step.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) are_any: bool,
    /// The shortest time in which a link that is paused or has a queue can fill a buffer.
    pub(crate) filling_s: f64,
    /// Whether a stalled NIC has stopped a link.
    pub(crate) has_stall: bool,
}

impl Reading {
    pub(crate) const NO_QUEUES: Self = Self {
        are_any: false,
        filling_s: f64::INFINITY,
        has_stall: false,
    };
}

impl Gauge {
    pub(super) fn read(&mut self, port: &Port, step: Step, reading: &mut Reading) {
        let is_paused = port.is_paused() || port.capacity == 0.0;
        self.start_bytes = self.bytes;
        self.bytes = port.queued_bytes(step);
        self.peak_bytes = later(self.peak_bytes, self.bytes);
        self.pauses += u64::from(is_paused && !self.is_paused);
        self.is_paused = is_paused;
        let holds_traffic = self.bytes > 0.0 || port.delay.turn_s > 0.0;
        if port.is_paused() && holds_traffic {
            let pauses = self.pause_log.get_or_insert_default();
            pauses.note(step, 1.0 - port.rate / port.capacity);
        } else if let Some(pauses) = &mut self.pause_log {
            pauses.note(step, 0.0);
        }
        reading.are_any |= self.bytes > 0.0;
        reading.has_stall |= port.capacity == 0.0;
        if port.departed(step) >= 1.0 && (is_paused || self.bytes > 0.0) {
            reading.filling_s = sooner(port.buffer / port.capacity, reading.filling_s);
        }
    }
}
