//! What limits a stream on its own: its turns, its window, DCQCN and its losses.

use super::{Own, Sweep};
use crate::engine::flow::phase::Hop;
use crate::engine::flow::port::{Delay, STOPPED_TURN_S};
use crate::engine::flow::step::{later, sooner};
use crate::engine::flow::transfer::NEVER;
use crate::engine::flow::transfer::holds::Allowed;

impl<const IS_PLAIN: bool> Sweep<'_, '_, IS_PLAIN> {
    /// Finds a stream's wait and the limits of its own. There are none if it is done, or if it does
    /// not open within the step.
    #[inline(always)]
    pub(super) fn begin(&mut self, index: usize, opens_s: f64) -> Option<Own> {
        let step = self.step;
        let stream = &self.phase.streams[index];
        let allowed = if IS_PLAIN {
            Allowed::FULL
        } else {
            self.transfer.holds.allowed(index)
        };
        let progress = &mut self.transfer.progress[index];
        if progress.is_done {
            progress.from_s = step.start_s;
            progress.wait_s = 0.0;
            return None;
        }
        let is_sending = progress.sent < stream.messages;
        let last_rate = progress.rate;
        progress.from_s = step.start_s;
        if is_sending {
            progress.from_s = later(later(opens_s + stream.lead_s, allowed.from_s), step.start_s);
            progress.rate = 0.0;
            progress.sent_s = NEVER;
        }
        let is_new = progress.began_s >= step.start_s;
        if is_new {
            progress.began_s = progress.from_s;
            if progress.from_s >= step.end_s {
                progress.began_s = NEVER;
                progress.from_s = NEVER;
                return None;
            }
        }
        let is_held = progress.from_s >= step.end_s;
        if is_held {
            progress.from_s = step.start_s;
        }
        let (delay, queues) = self.delay_of(index);
        let progress = &mut self.transfer.progress[index];
        progress.wait_s = delay.wait_s;
        if is_new {
            progress.start_wait_s = delay.wait_s;
        }
        let mut own = Own {
            rate: progress.rate,
            added_s: 0.0,
            queues,
            window: stream.window,
            resent_share: 0.0,
        };
        if !is_sending || is_held {
            return Some(own);
        }
        let has_waited = delay.wait_s > 0.0 || progress.start_wait_s > 0.0;
        let pace_s = self.pace_s(index, delay, last_rate, &mut own);
        own.rate = 1.0 / pace_s;
        if has_waited {
            own.rate = sooner(
                own.rate,
                self.looped_rate(index, stream.round_trip_s, own.window),
            );
        }
        own.rate *= allowed.share;
        Some(own)
    }

    /// The least time from one of a stream's messages to the next, under turns, DCQCN and loss.
    #[inline(always)]
    fn pace_s(&mut self, index: usize, delay: Delay, last_rate: f64, own: &mut Own) -> f64 {
        let transfer = &*self.transfer;
        let stream = &self.phase.streams[index];
        let mut shared_s = delay.turn_s * stream.turn_bytes;
        if let Some(throttle) = transfer.throttles.get(index).filter(|_| !IS_PLAIN) {
            shared_s = later(shared_s, throttle.byte_s * stream.bytes);
        }
        if let Some(dependence) = self.phase.dependences.get(index) {
            // Where a port has room, a message still shares it with those that it meets.
            let greedy_s = stream.bytes / (delay.spare + last_rate * stream.bytes);
            let greedy_s = later(sooner(greedy_s, dependence.bottleneck_s), shared_s);
            own.added_s = later(greedy_s - dependence.message_s, 0.0);
        }
        let deviation_s = transfer
            .deviation
            .get(index)
            .filter(|_| !IS_PLAIN)
            .map_or(0.0, |deviation| deviation.pace_s);
        let mut pace_s = later(stream.pace_s + deviation_s, shared_s);
        if !IS_PLAIN && !self.phase.repairs.is_empty() {
            let stall_s = self.repair(index, pace_s, delay.wait_s, own);
            pace_s += stall_s;
            own.added_s += stall_s;
        }
        if let Some(resent) = transfer
            .resent
            .get(index)
            .filter(|resent| !IS_PLAIN && resent.duplicates > 0.0)
        {
            let line_s = stream.bytes / self.phase.identities[index].line_rate;
            pace_s += resent.duplicates * later(shared_s, line_s);
            own.resent_share += resent.duplicates;
        }
        if delay.turn_s < STOPPED_TURN_S {
            self.transfer.longest_added_s = later(self.transfer.longest_added_s, own.added_s);
        }
        pace_s
    }

    /// Returns how long losses hold up each message. Go-back-N discards all that is in flight, and
    /// so a queue makes each loss cost more.
    fn repair(&self, index: usize, pace_s: f64, wait_s: f64, own: &mut Own) -> f64 {
        let stream = &self.phase.streams[index];
        let repair = &self.phase.repairs[index];
        let naks = self.transfer.naks(index);
        if naks == 0.0 {
            return 0.0;
        }
        let packets = self.phase.identities[index].packets;
        let in_flight = (stream.round_trip_s + wait_s) / pace_s;
        own.resent_share =
            naks * repair.resent_per_nak(packets, in_flight, stream.window) / packets;
        if repair.backlog == 0.0 {
            return naks * repair.nak_s;
        }
        own.window /= 1.0 + own.resent_share;
        naks * (repair.nak_s + wait_s)
    }

    /// The rate at which a stream keeps `window` messages in a loop of `loop_s` and its queues.
    #[inline]
    pub(super) fn looped_rate(&self, index: usize, loop_s: f64, window: f64) -> f64 {
        let step = self.step;
        let transfer = &*self.transfer;
        let progress = &transfer.progress[index];
        let left_s = transfer.departure_s(step, index, step.end_s - loop_s);
        if left_s > progress.from_s {
            return window / (step.end_s - left_s);
        }
        let returned = if left_s < step.start_s {
            transfer.sent_by(step, index, left_s)
        } else {
            progress.sent
        };
        later(returned + window - progress.sent, 0.0) / (step.end_s - progress.from_s)
    }

    /// The longest wait of a stream's paths, its longest turn, and the queues on that path.
    #[inline(always)]
    fn delay_of(&self, stream: usize) -> (Delay, f64) {
        let hops = self.bottlenecks.hops_of(stream);
        let mut worst = Delay::NONE;
        let mut queues = 0;
        for hop in hops {
            let delay = self.delays[hop.port as usize];
            worst.turn_s = later(worst.turn_s, delay.turn_s);
            worst.spare = sooner(worst.spare, delay.spare);
            worst.wait_s += delay.wait_s;
            queues += u32::from(delay.wait_s > 0.0);
        }
        let is_sum = self.step.is_coarse && !self.phase.totals.has_branches;
        if is_sum || queues == 0 {
            return (worst, queues.into());
        }
        worst.wait_s = 0.0;
        let mut most_queues = 0;
        for path in hops.chunk_by(|_, next| !next.begins_path) {
            if let [only] = path {
                worst.wait_s = later(worst.wait_s, self.delays[only.port as usize].wait_s);
                continue;
            }
            let waits_s = path.iter().map(|hop| self.delays[hop.port as usize].wait_s);
            let queues = waits_s.filter(|&wait_s| wait_s > 0.0).count();
            if queues > 0 {
                worst.wait_s = later(worst.wait_s, self.step.end_s - self.entry_s(path));
                most_queues = most_queues.max(queues);
            }
        }
        (worst, most_queues as f64)
    }

    /// When the data that leaves the last of these hops at the end of the step entered the first.
    #[inline]
    pub(super) fn entry_s(&self, path: &[Hop]) -> f64 {
        let step = self.step;
        let mut time_s = step.end_s;
        for hop in path.iter().rev() {
            if time_s == step.end_s || step.is_coarse {
                time_s -= self.delays[hop.port as usize].wait_s;
                continue;
            }
            let port = &self.ports[self.bottlenecks.ports[hop.port as usize]];
            if port.has_had_queue() {
                time_s = port.arrival_s(step, time_s);
            }
        }
        time_s
    }
}
