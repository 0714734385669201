//! Advances a ring, in which each stream waits for the one before it, all the way round.
//!
//! A stream's curve is smooth, where the real one is a staircase with one stair for each step of the
//! ring. The curve runs through the foot of each stair, and `Dependence::lag_s` is taken off again
//! at the end. So a ring of like hops takes its exact time, however long the time steps are.

use super::{Own, Sweep};
use crate::engine::flow::phase::Coupling;
use crate::engine::flow::step::{later, sooner};
use std::ops::Range;

/// The map `advance ↦ min(most, base + gain × advance)`, from what one stream of a ring sends in the
/// step to what a later one can.
#[derive(Debug, Clone, Copy)]
struct Follower {
    most: f64,
    base: f64,
    gain: f64,
}

impl Follower {
    #[inline]
    fn apply(self, advance: f64) -> f64 {
        sooner(self.most, self.base + self.gain * advance)
    }

    #[inline]
    fn then(self, next: Self) -> Self {
        Self {
            most: next.apply(self.most),
            base: next.base + next.gain * self.base,
            gain: next.gain * self.gain,
        }
    }

    fn fixed_point(self) -> f64 {
        sooner(self.base / (1.0 - self.gain), self.most)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Member {
    own: Own,
    follower: Follower,
}

impl<const IS_PLAIN: bool> Sweep<'_, '_, IS_PLAIN> {
    pub(super) fn advance_ring(
        &mut self,
        streams: Range<usize>,
        ring: Coupling,
        members: &mut Vec<Member>,
    ) {
        let Coupling::Ring {
            step_messages,
            paused_messages,
            window,
        } = ring
        else {
            return;
        };
        let step = self.step;
        members.clear();
        for index in streams.clone() {
            let mut own = self.begin(index, self.transfer.opens_s(index));
            if let Some(own) = &mut own {
                let rate = self.early_ring_rate(index, own.rate, step_messages, paused_messages);
                own.rate = sooner(own.rate, rate);
            }
            let progress = &self.transfer.progress[index];
            let rate = own.map_or(progress.rate, |own| own.rate);
            let most = rate * later(step.end_s - progress.from_s, 0.0);
            members.push(Member {
                own: own.unwrap_or_default(),
                follower: Follower {
                    most,
                    base: most,
                    gain: 0.0,
                },
            });
        }
        let transfer = &*self.transfer;
        let mut round: Option<Follower> = None;
        let mut input = streams.end - 1;
        for (index, member) in streams.clone().zip(members.iter_mut()) {
            let progress = &transfer.progress[index];
            if member.follower.most > 0.0 && progress.sent < self.phase.streams[index].messages {
                let delay_s = self.phase.streams[input].latency_s
                    + self.phase.streams[index].lead_s
                    + self.message_s(index, &member.own)
                    + self.phase.dependences[index].lag_s;
                let mut left_s = transfer.departure_s(step, input, step.end_s - delay_s);
                let feeder = &transfer.progress[input];
                let share = if IS_PLAIN {
                    1.0
                } else {
                    transfer.holds.allowed(index).share
                };
                if share < 1.0 && left_s > feeder.from_s {
                    left_s = later(step.end_s - (step.end_s - left_s) / share, feeder.from_s);
                }
                let mut usable = feeder.sent;
                if left_s > feeder.from_s {
                    member.follower.gain = (left_s - feeder.from_s) / (step.end_s - feeder.from_s);
                } else if left_s < step.start_s {
                    usable = self.usable(input, delay_s, member.own.added_s);
                }
                member.follower.base = usable + step_messages - progress.sent;
            }
            round = Some(round.map_or(member.follower, |round| round.then(member.follower)));
            input = index;
        }
        let mut advance = later(round.map_or(0.0, Follower::fixed_point), 0.0);
        for (index, member) in streams.zip(members.iter()) {
            advance = later(member.follower.apply(advance), 0.0);
            let progress = &self.transfer.progress[index];
            if !progress.is_done && progress.began_s < step.end_s {
                let rate = sooner(advance / (step.end_s - progress.from_s), member.own.rate);
                let ring_window = (window < member.own.window).then_some(window);
                self.post(index, member.own, later(rate, 0.0), rate, ring_window);
            }
        }
    }

    /// The mean rate that a ring's first step and first loop allow a stream.
    #[inline]
    fn early_ring_rate(&self, index: usize, rate: f64, step_messages: f64, paused: f64) -> f64 {
        let stream = &self.phase.streams[index];
        let dependence = &self.phase.dependences[index];
        let progress = &self.transfer.progress[index];
        if progress.sent >= later(paused, step_messages) || rate == 0.0 {
            return rate;
        }
        let pace_s = 1.0 / rate;
        let first_pace_s =
            later(stream.pace_s, dependence.message_s) + dependence.lag_s / step_messages;
        let open_s = self.step.end_s - progress.from_s;
        let mut sent = progress.sent;
        let mut time_s = 0.0;
        for (until, least_s) in [
            (step_messages, first_pace_s),
            (paused, dependence.paused_pace_s),
            (stream.messages, pace_s),
        ] {
            let pace_s = later(pace_s, least_s);
            let messages = later(sooner(until - sent, (open_s - time_s) / pace_s), 0.0);
            sent += messages;
            time_s += messages * pace_s;
        }
        (sent - progress.sent) / time_s
    }
}

#[cfg(test)]
mod tests {
    use super::Follower;

    #[test]
    fn a_ring_advances_by_its_lag_for_each_transit() {
        // In a step of 100 s, hops of 1 s and 3 s with a lag of 2 messages go round 25 times.
        let hop = |transit_s: f64, most| Follower {
            most,
            base: 2.0,
            gain: 1.0 - transit_s / 100.0,
        };
        let free = hop(1.0, 1e9).then(hop(3.0, 1e9)).fixed_point();
        assert!((free - 25.0 * 4.0).abs() < 1.0, "{free}");
        // A stream that can send only 40 lets its follower send 2 + 0.97 × 40.
        let held = hop(1.0, 40.0).then(hop(3.0, 1e9)).fixed_point();
        assert!((held - 40.8).abs() < 1e-9, "{held}");
    }
}
