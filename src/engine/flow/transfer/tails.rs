//! Carries the last byte of each stream through the queues on its route.

use super::{NEVER, Transfer};
use crate::engine::flow::phase::Coupling;
use crate::engine::flow::port::Ports;
use crate::engine::flow::step::{Step, instant, later, sooner};
use crate::units::Instant;

/// The last byte has reached the hops of this depth at this time.
#[derive(Debug, Clone, Copy)]
struct Place {
    depth: u16,
    time_s: f64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Tail {
    /// Where the tail is at the start of the step and at the end, once it has passed a port.
    start: Option<Place>,
    end: Option<Place>,
    pub(super) delivered_s: f64,
    /// When the tail leaves the sender, if that is after the step.
    leaves_s: f64,
}

impl Default for Tail {
    fn default() -> Self {
        Self {
            start: None,
            end: None,
            delivered_s: NEVER,
            leaves_s: NEVER,
        }
    }
}

impl Tail {
    /// Ends a step. Returns whether the tail has left its last queue.
    pub(super) fn commit(&mut self) -> bool {
        self.start = self.end;
        self.delivered_s < NEVER
    }
}

impl Transfer {
    /// Finds the deliveries that a solution of the step brings about. Returns whether any stream is
    /// delivered, or was so in an earlier solution.
    pub(crate) fn follow_tails(&mut self, step: Step, ports: &Ports<'_>) -> bool {
        let mut has_deliveries = false;
        for group in 0..self.phase.groups.len() {
            let coupling = self.phase.groups[group].coupling;
            for index in self.phase.groups[group].streams.clone() {
                let progress = &self.progress[index];
                if progress.is_done {
                    continue;
                }
                let mut tail = self.tails[index];
                has_deliveries |= tail.delivered_s < NEVER;
                if progress.sent_s > step.end_s && tail.delivered_s == NEVER {
                    continue;
                }
                tail.end = tail.start;
                tail.delivered_s = NEVER;
                self.follow_tail(&mut tail, index, coupling, step, ports);
                has_deliveries |= tail.delivered_s < NEVER;
                self.tails[index] = tail;
            }
        }
        has_deliveries
    }

    fn follow_tail(
        &self,
        tail: &mut Tail,
        index: usize,
        coupling: Coupling,
        step: Step,
        ports: &Ports<'_>,
    ) {
        let stream = &self.phase.streams[index];
        let mut place = tail.start.unwrap_or_else(|| Place {
            depth: 0,
            time_s: self.last_sent_s(index, coupling),
        });
        tail.leaves_s = NEVER;
        if place.time_s > step.end_s && tail.start.is_none() {
            tail.leaves_s = place.time_s;
            return;
        }
        let mut hops = self.bottlenecks.hops_of(index);
        let mut sorted = Vec::new();
        if self.phase.totals.has_branches {
            sorted.extend_from_slice(hops);
            sorted.sort_by_key(|hop| hop.depth);
            hops = &sorted;
        }
        for side_by_side in hops.chunk_by(|one, other| one.depth == other.depth) {
            let depth = side_by_side[0].depth;
            if depth < place.depth {
                continue;
            }
            let mut left_s = place.time_s;
            for hop in side_by_side {
                let port = &ports[self.bottlenecks.ports[hop.port as usize]];
                let Some(time_s) = port.departure_s(step, place.time_s) else {
                    tail.end = Some(Place { depth, ..place });
                    return;
                };
                left_s = later(left_s, time_s);
            }
            place = Place {
                depth: depth + 1,
                time_s: left_s,
            };
        }
        let progress = &self.progress[index];
        if progress.began_s >= step.start_s && coupling != Coupling::Pipeline {
            // The ports cannot tell how streams overlap that begin and end within one step.
            place.time_s = later(place.time_s, progress.began_s + stream.bottleneck_s);
        }
        let delay_s = self
            .deviation
            .get(index)
            .map_or(0.0, |deviation| deviation.delay_s);
        tail.delivered_s = place.time_s + later(stream.latency_s + delay_s, 0.0);
    }

    /// When a stream's last byte leaves the sender. These limits are exact, where the stream's curve
    /// is only a straight line through the step.
    fn last_sent_s(&self, index: usize, coupling: Coupling) -> f64 {
        let stream = &self.phase.streams[index];
        let gate = &self.gates[stream.gate as usize];
        let mut sent_s = later(
            self.progress[index].sent_s,
            gate.last_sender_s + stream.lead_s + stream.last_sender_s,
        );
        sent_s = later(sent_s, self.holds.earliest_end_s(index));
        if coupling == Coupling::Pipeline {
            let message_s = self.phase.dependences[index].message_s;
            for input in self.phase.inputs_of(index) {
                let delay_s = self
                    .deviation
                    .get(input)
                    .map_or(0.0, |deviation| deviation.delay_s);
                let latency_s = self.phase.streams[input].latency_s;
                // Randomness delays all streams of a pipeline once, and not once for each stage.
                let usable_s = self.tails[input].delivered_s - later(delay_s, -latency_s);
                sent_s = later(sent_s, usable_s + stream.lead_s + message_s);
            }
        }
        sent_s
    }

    /// When the next last byte leaves its sender, of those that only wait for their time.
    pub(crate) fn next_tail_s(&self) -> f64 {
        self.tails
            .iter()
            .map(|tail| tail.leaves_s)
            .fold(NEVER, sooner)
    }

    /// When all streams of a milestone are delivered, as far as is known.
    pub(crate) fn milestone_at(&self, milestone: usize) -> Instant {
        let mut latest_s = 0.0;
        for &stream in self.phase.milestones.of(milestone) {
            latest_s = later(latest_s, self.tails[stream as usize].delivered_s);
            if latest_s == NEVER {
                return Instant::NEVER;
            }
        }
        instant(latest_s)
    }
}
