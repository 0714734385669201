//! What the ports' queues look like from outside: their lengths, peaks and pauses.

use super::Port;
use crate::engine::flow::step::{Step, later, sooner};

/// What the steps have made of a port's queue.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Gauge {
    /// The bytes in the queue at the start of the last step, and at its end.
    pub(crate) start_bytes: f64,
    pub(crate) bytes: f64,
    pub(crate) peak_bytes: f64,
    pub(crate) is_paused: bool,
    /// How often it has gone from running freely to being paused.
    pub(crate) pauses: u64,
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
        reading.are_any |= self.bytes > 0.0;
        reading.has_stall |= port.capacity == 0.0;
        if port.departed(step) >= 1.0 && (is_paused || self.bytes > 0.0) {
            reading.filling_s = sooner(port.buffer / port.capacity, reading.filling_s);
        }
    }
}
