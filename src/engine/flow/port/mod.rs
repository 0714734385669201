//! One port in one time step: what arrives, what it can serve, and how it holds its users back.
//!
//! A switch port serves in order of arrival, and holds its users back by the wait in its queue. A
//! NIC, PCIe or NVLink port lets connections take turns, and holds them back by the time of a turn.
//! Either way the port keeps an exact balance of its bytes, so that whatever one step's solution
//! gets wrong is made up in the next.

mod claims;
mod gauge;
mod load;
mod past;
mod table;
#[cfg(test)]
mod tests;

pub(super) use gauge::Reading;
pub(super) use load::{Edges, Load, LoadSum, Response};
pub(super) use table::{PortId, Ports};

use super::step::{Step, later, sooner};
use past::Past;
use table::Visits;

/// A port that is overloaded by less than this share only suffers from rounding.
const ROUNDING: f64 = 1e-9;
/// The rounding tolerance for claims, in which the shares of hops have single precision.
const SAFE_ROUNDING: f64 = 1e-6;
/// The law for pauses is stable for steps in which a link sends at most this many buffers. A longer
/// step takes the buffer to be as much larger, which leaves more of a queue where it arises.
pub(super) const LONGEST_STEP_IN_BUFFERS: f64 = 2.0;
/// A link's rate closes this share of the gap to a full buffer in each sweep. The queues on both
/// sides of it answer a sweep late, so the whole gap would overshoot.
const DAMPING: f64 = 0.5;
/// No Newton step takes a connection's rate below this part of the port's.
const MOST_CONNECTIONS: f64 = 65_536.0;
/// The seconds per byte at a port that is stopped, which keeps all arithmetic finite.
pub(super) const STOPPED_TURN_S: f64 = 1e3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    /// First in, first out.
    InOrder,
    /// Connections take turns, which is max-min fairness.
    InTurns,
}

/// How a port holds its users back at the end of the step.
#[derive(Debug, Clone, Copy)]
pub(super) struct Delay {
    /// How long the data that leaves then has waited.
    pub(super) wait_s: f64,
    /// The seconds per byte of a connection that takes all its turns, or zero if the port has room.
    pub(super) turn_s: f64,
    /// The rate that a port with turns has left over.
    pub(super) spare: f64,
}

impl Delay {
    pub(super) const NONE: Self = Self {
        wait_s: 0.0,
        turn_s: 0.0,
        spare: f64::INFINITY,
    };
}

/// The fields that every sweep touches fill the first cache line, and those of every step the next.
/// An odd number of lines spreads the first ones over all sets of the cache.
#[repr(C, align(64))]
pub(crate) struct Port {
    pub(super) delay: Delay,
    pub(super) load: Load,
    visits: Visits,
    /// The part of the capacity that flow control leaves, in bytes per second.
    rate: f64,
    /// What had arrived and not left at the start of the step. It is negative where the last step
    /// held the users back too far, and so left the port idle.
    backlog: f64,
    /// The bytes of this link that the next switch may hold, which is infinite without flow control.
    buffer: f64,
    /// The wait or the turn for which `load` was worked out.
    loaded_at_s: f64,
    service: Service,
    capacity: f64,
    start_wait_s: f64,
    /// How long the credit for a byte is under way after the byte has left the next switch.
    credit_s: f64,
    past: Past,
}

const _: () = assert!(size_of::<Port>() == 3 * 64);

impl Port {
    pub(super) fn new(service: Service, capacity: f64) -> Self {
        Self {
            service,
            capacity,
            rate: capacity,
            buffer: f64::INFINITY,
            credit_s: 0.0,
            backlog: 0.0,
            start_wait_s: 0.0,
            delay: Delay::NONE,
            loaded_at_s: 0.0,
            visits: Visits::default(),
            load: Load::default(),
            past: Past::default(),
        }
    }

    pub(super) fn with_flow_control(self, buffer: f64, credit_s: f64) -> Self {
        Self {
            buffer,
            credit_s,
            ..self
        }
    }

    /// The load below which the port holds nobody back. Under flow control any port may be paused.
    fn safe_rate(&self) -> f64 {
        self.capacity * (1.0 + SAFE_ROUNDING) * f64::from(self.buffer.is_infinite())
    }

    fn set_capacity(&mut self, capacity: f64) {
        let was_paused = self.is_paused();
        self.capacity = capacity;
        self.rate = if was_paused {
            sooner(self.rate, capacity)
        } else {
            capacity
        };
    }

    /// Forgets all traffic, after a step in which nobody used the port.
    fn reset(&mut self) {
        self.rate = self.capacity;
        self.backlog = 0.0;
        self.start_wait_s = 0.0;
        self.delay = Delay::NONE;
        self.past.clear();
    }

    pub(super) fn is_paused(&self) -> bool {
        self.rate < self.capacity
    }

    /// Whether data that passed the port a while ago may have waited there.
    #[inline]
    pub(super) fn has_had_queue(&self) -> bool {
        self.delay.wait_s > 0.0 || self.past.has_waits()
    }

    /// Makes a first guess at the delay, before any load is known.
    fn guess(&mut self, step: Step) {
        if self.service == Service::InTurns {
            return;
        }
        let room = self.rate * step.length_s() - self.backlog;
        self.delay.wait_s = if room < 0.0 {
            self.wait_behind_backlog_s(step, -room)
        } else {
            sooner(self.delay.wait_s, step.length_s())
        };
    }

    /// Adjusts the delay to the load. Returns by what share that may change the users' progress.
    #[inline]
    pub(super) fn adjust(&mut self, step: Step) -> f64 {
        self.loaded_at_s = match self.service {
            Service::InOrder => self.delay.wait_s,
            Service::InTurns => self.delay.turn_s,
        };
        let mut change = 0.0;
        if self.buffer.is_finite() {
            change = self.adjust_to_pauses(step);
        }
        let service = self.rate * step.length_s();
        let room = service - self.ahead(step);
        if self.service == Service::InTurns {
            self.delay.spare = later(service - self.load.bytes, 0.0) * step.per_s;
        }
        let is_free = self.delay.wait_s == 0.0 && self.delay.turn_s == 0.0;
        if is_free && self.load.bytes <= room + ROUNDING * service {
            return change;
        }
        change.max(match self.service {
            Service::InOrder => self.adjust_wait(step, room),
            Service::InTurns => self.adjust_turn(step, later(room, service / 2.0)),
        })
    }

    /// What the port must serve, or the time that it must idle as bytes, ahead of the step's load.
    #[inline]
    fn ahead(&self, step: Step) -> f64 {
        let load = &self.load;
        let Some(late_s) = load.late_s(step) else {
            return self.backlog;
        };
        // Streams that begin within the step cannot use what the port had to spare before.
        let left_by_late = (load.end_rate(step) - self.rate) * late_s;
        later(
            self.backlog,
            left_by_late - load.bytes + self.rate * step.length_s(),
        )
    }

    /// Solves `arrivals(wait) × (1 − wait ÷ span) = room` for the wait. A user whose window `W` is
    /// full sends at `W ÷ (round trip + wait)`, and so the arrivals fall as a hyperbola.
    fn adjust_wait(&mut self, step: Step, room: f64) -> f64 {
        let load = &self.load;
        let old_s = self.delay.wait_s;
        let mut elasticity = 0.0;
        self.delay.wait_s = if room <= 0.0 && self.backlog > 0.0 {
            self.wait_behind_backlog_s(step, -room)
        } else if load.bytes <= 0.0 {
            0.0
        } else {
            let room = later(room, 0.0);
            let span_s = sooner(load.bytes / load.end_rate(step), step.length_s());
            let rigid_s = span_s * (1.0 - room / load.bytes);
            elasticity = later(load.response.elasticity.into(), 0.0) / load.bytes;
            let mut binding_s = old_s;
            if rigid_s > old_s && elasticity > 0.0 {
                binding_s = sooner(
                    old_s + later((load.response.slack / load.response.elasticity).into(), 0.0),
                    rigid_s,
                );
            }
            let elastic_s = (load.bytes - room + room * binding_s * elasticity)
                / (room * elasticity + load.bytes / span_s);
            later(elastic_s, 0.0)
        };
        (self.delay.wait_s - old_s).abs() * later(elasticity, step.per_s)
    }

    /// The wait at the end of a step that leaves so much of the old backlog.
    fn wait_behind_backlog_s(&self, step: Step, left_bytes: f64) -> f64 {
        step.end_s - self.past.arrival_s(left_bytes).unwrap_or(step.start_s)
    }

    /// Takes one Newton step toward the rate for each connection at which the users fill the room.
    fn adjust_turn(&mut self, step: Step, room: f64) -> f64 {
        let load = &self.load;
        let pressure = f64::from(load.response.pressure);
        let old_s = self.delay.turn_s;
        let mut level = if load.bytes <= 0.0 || pressure <= 0.0 {
            self.rate
        } else if old_s > 0.0 {
            (1.0 + (room - load.bytes) / (pressure * old_s)) / old_s
        } else {
            0.0
        };
        if load.bytes > room && pressure > 0.0 {
            // Connections that were all alike would get this rate.
            level = later(level, pressure / load.bytes * room / load.bytes);
        }
        level = later(level, self.rate / MOST_CONNECTIONS);
        self.delay.turn_s = if level >= self.capacity {
            0.0
        } else {
            sooner(1.0 / level, STOPPED_TURN_S)
        };
        if self.delay.turn_s == old_s {
            return 0.0;
        }
        let misfit = (room - load.bytes).abs() / (self.capacity * step.length_s());
        if load.bytes > room || load.bytes <= 0.0 {
            return misfit;
        }
        sooner(misfit, pressure * old_s / load.bytes)
    }

    /// The bytes that leave in the step.
    #[inline]
    fn departed(&self, step: Step) -> f64 {
        sooner(
            self.rate * step.length_s(),
            later(self.backlog + self.load.bytes, 0.0),
        )
    }

    /// Sets the rate at which the next switch's buffer is just full at the end of the step.
    fn adjust_to_pauses(&mut self, step: Step) -> f64 {
        let length_s = step.length_s();
        let offered = later(self.backlog + self.load.bytes, 0.0);
        let departed = self.departed(step);
        let held = f64::from(self.load.response.held) + departed / length_s * self.credit_s;
        let old = self.rate;
        self.rate = self.capacity;
        if held > 0.0 {
            // Of each further byte, only a share is still in the buffer at the end of a long step.
            let gain = later(1.0, departed / held) * DAMPING;
            let buffer = later(
                self.buffer,
                self.capacity * length_s / LONGEST_STEP_IN_BUFFERS,
            );
            let allowed = departed + (buffer - held) * gain;
            if allowed < offered {
                self.rate = (allowed / length_s).clamp(0.0, self.capacity);
            }
        }
        let used = |rate: f64| sooner(rate * length_s, offered);
        (used(self.rate) - used(old)).abs() / (self.capacity * length_s)
    }

    /// When the data that leaves at `time_s` arrived.
    #[inline]
    pub(super) fn arrival_s(&self, step: Step, time_s: f64) -> f64 {
        if time_s >= step.start_s {
            return time_s - step.between(self.start_wait_s, self.delay.wait_s, time_s);
        }
        time_s - self.past.wait_s(time_s)
    }

    /// When the data that arrives at `time_s` leaves, unless that is after the step.
    #[inline]
    pub(super) fn departure_s(&self, step: Step, time_s: f64) -> Option<f64> {
        if time_s > step.end_s {
            return None;
        }
        let load = &self.load;
        let ahead = if time_s >= step.start_s {
            self.backlog + load.bytes_by(step, time_s)
        } else {
            self.backlog - self.past.bytes_since(time_s)
        };
        // A pause stops a sender before its data has left, and so is in `time_s` already.
        let rate = match self.service {
            Service::InOrder => self.rate,
            Service::InTurns => self.capacity,
        };
        if rate == 0.0 {
            return (ahead <= 0.0).then_some(time_s);
        }
        let mut departure_s = later(time_s, step.start_s + ahead / rate);
        if let Some(late_s) = load.late_s(step) {
            let since_s = time_s - (step.end_s - late_s);
            let excess = load.end_rate(step) / rate - 1.0;
            departure_s = later(departure_s, time_s + later(since_s, 0.0) * excess);
        }
        (self.service == Service::InTurns || departure_s <= step.end_s).then_some(departure_s)
    }

    /// The bytes in the queue at the end of the step, without what is only the solution's error.
    fn queued_bytes(&self, step: Step) -> f64 {
        if self.delay.wait_s < step.length_s() {
            return self.delay.wait_s * later(self.load.bytes, 0.0) / step.length_s();
        }
        later(self.end_backlog(step), 0.0)
    }

    fn end_backlog(&self, step: Step) -> f64 {
        self.ahead(step) + self.load.bytes - self.rate * step.length_s()
    }

    /// Ends the step.
    fn commit(&mut self, step: Step) {
        let response = match self.service {
            Service::InOrder => self.load.response.elasticity,
            Service::InTurns => self.load.response.pressure,
        };
        let held_back = f64::from(response) * self.loaded_at_s;
        let mut backlog = later(self.end_backlog(step), -later(held_back, 0.0));
        if backlog.abs() <= ROUNDING * self.capacity * step.length_s() {
            backlog = 0.0;
        }
        if self.service == Service::InOrder {
            self.past.note_arrivals(step, &self.load, backlog);
            if step.is_coarse {
                self.past.forget_waits();
            } else {
                self.past
                    .note_waits(step, self.start_wait_s, self.delay.wait_s);
            }
        }
        self.backlog = backlog;
        self.start_wait_s = self.delay.wait_s;
        self.load = Load::default();
    }
}
