//! The times during which streams stand still, until a retransmission timeout runs out.

use super::{NEVER, Transfer};
use crate::engine::TimeoutWait;
use crate::engine::flow::random::{Deviation, Stall};
use crate::engine::flow::route::Blockage;
use crate::engine::flow::step::{Step, instant, later, sooner};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::topology::Ends;
use crate::units::Instant;
use rustc_hash::FxHashMap;
use std::ops::Range;

struct Hold {
    streams: Range<usize>,
    start_s: f64,
    end_s: f64,
    /// The least time that the streams need after it.
    rest_s: f64,
}

/// A stream whose route lets nothing through.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Blocked {
    pub(crate) blockage: Blockage,
    pub(crate) since: Instant,
    /// The timeouts in a row so far, and when the next one runs out.
    pub(crate) timeouts: u32,
    pub(crate) retry_at: Instant,
}

/// What the holds allow a stream of one step.
#[derive(Debug, Clone, Copy)]
pub(super) struct Allowed {
    /// The stream may send from this time on, for this share of the time.
    pub(super) from_s: f64,
    pub(super) share: f64,
    /// The stream cannot end before this time.
    earliest_end_s: f64,
}

impl Allowed {
    pub(super) const FULL: Self = Self {
        from_s: 0.0,
        share: 1.0,
        earliest_end_s: 0.0,
    };
}

#[derive(Default)]
pub(crate) struct Holds {
    /// The stalls that were drawn for streams which have not begun yet.
    pending: Vec<Stall>,
    timed: Vec<Hold>,
    pub(crate) blocked: FxHashMap<usize, Blocked>,
    /// The stalls that have their times, and the waits for last packets with their streams.
    waits: Vec<(Ends, Range<f64>)>,
    last_waits: Vec<(Range<usize>, (Ends, f64))>,
    /// What each stream is allowed to send. Empty if there are no holds.
    allowed: Vec<Allowed>,
}

impl Holds {
    pub(super) fn are_any(&self) -> bool {
        !self.allowed.is_empty()
    }

    #[inline]
    pub(super) fn allowed(&self, stream: usize) -> Allowed {
        self.allowed.get(stream).copied().unwrap_or(Allowed::FULL)
    }

    #[inline]
    pub(super) fn earliest_end_s(&self, stream: usize) -> f64 {
        self.allowed(stream).earliest_end_s
    }

    /// Lets a blocked stream go on from `time_s`.
    pub(crate) fn unblock(&mut self, stream: usize, time_s: f64) {
        self.blocked.remove(&stream);
        self.timed.push(Hold {
            streams: stream..stream + 1,
            start_s: 0.0,
            end_s: time_s,
            rest_s: 0.0,
        });
    }

    /// When the next timed hold ends.
    pub(crate) fn next_end_s(&self, now_s: f64) -> f64 {
        let ends_s = self.timed.iter().map(|hold| hold.end_s);
        ends_s.filter(|&end_s| end_s > now_s).fold(NEVER, sooner)
    }

    /// Works out what each of so many streams may do in a step.
    pub(super) fn plan(&mut self, step: Step, streams: usize) {
        self.allowed.clear();
        if self.timed.is_empty() && self.blocked.is_empty() {
            return;
        }
        self.timed
            .retain(|hold| hold.end_s + hold.rest_s > step.start_s);
        self.allowed.resize(streams, Allowed::FULL);
        for hold in &self.timed {
            let held_s = sooner(hold.end_s, step.end_s) - hold.start_s;
            for allowed in &mut self.allowed[hold.streams.clone()] {
                allowed.earliest_end_s = later(allowed.earliest_end_s, hold.end_s + hold.rest_s);
                if hold.start_s <= step.start_s {
                    allowed.from_s = later(allowed.from_s, hold.end_s);
                } else if held_s > 0.0 {
                    let open_s = step.end_s - later(allowed.from_s, step.start_s);
                    allowed.share = later(allowed.share - held_s / open_s, 0.0);
                }
            }
        }
        for &stream in self.blocked.keys() {
            self.allowed[stream].from_s = NEVER;
        }
    }
}

impl Transfer {
    /// Draws what loss and jitter do to what is left of this run of the phase at `now_s`.
    pub(crate) fn draw_deviations(&mut self, fabric: &Fabric<'_>, run: Key, now_s: f64) {
        if self.phase.randomness.is_empty() && self.deviation.is_empty() {
            return;
        }
        self.holds.pending.clear();
        self.holds.timed.retain(|hold| hold.start_s <= now_s);
        self.holds.waits.retain(|(_, time_s)| time_s.start <= now_s);
        self.holds.last_waits.clear();
        self.timeouts *= self.sent_share(0);
        self.deviation
            .resize(self.phase.streams.len(), Deviation::default());
        for index in 0..self.deviation.len() {
            self.deviation[index] = Deviation {
                delay_s: self.deviation[index].delay_s * self.sent_share(index),
                ..Deviation::default()
            };
        }
        for random in &self.phase.randomness {
            let left = 1.0 - self.sent_share(random.streams.start);
            let draw = random.draw(fabric, run, self.naming, left);
            for deviation in &mut self.deviation[random.streams.clone()] {
                *deviation = Deviation {
                    delay_s: deviation.delay_s + draw.deviation.delay_s,
                    ..draw.deviation
                };
            }
            self.holds.pending.extend(draw.stalls);
            let last_wait = draw.last_wait.map(|wait| (random.streams.clone(), wait));
            self.holds.last_waits.extend(last_wait);
            self.timeouts += draw.timeouts;
        }
    }

    /// Gives their times to the stalls whose streams can all send by `now_s`.
    pub(crate) fn time_stalls(&mut self, now_s: f64) {
        let mut pending = std::mem::take(&mut self.holds.pending);
        pending.retain(|stall| {
            let is_closed = |stream: usize| self.opens_s(stream) > now_s;
            if stall.streams.clone().rev().any(is_closed) {
                return true;
            }
            let start_s = now_s + stall.after_s;
            let end_s = start_s + stall.length_s;
            self.holds.timed.push(Hold {
                streams: stall.streams.clone(),
                start_s,
                end_s,
                rest_s: stall.rest_s,
            });
            self.holds.waits.push((stall.ends, start_s..end_s));
            false
        });
        self.holds.pending = pending;
    }

    /// The waits for the timeouts that random loss has caused.
    pub(crate) fn timeout_waits(&self) -> impl Iterator<Item = TimeoutWait> {
        let last_waits = self
            .holds
            .last_waits
            .iter()
            .map(|(streams, (ends, wait_s))| {
                let deliveries_s = streams.clone().map(|stream| self.span_s(stream)[1]);
                let end_s = deliveries_s.fold(0.0, later);
                (*ends, later(end_s - wait_s, 0.0)..end_s)
            });
        let waits = self.holds.waits.iter().cloned().chain(last_waits);
        waits.filter_map(|(ends, time_s)| {
            let time = instant(time_s.start)..instant(time_s.end);
            Some(TimeoutWait {
                nics: ends.nics?,
                time,
            })
        })
    }
}
