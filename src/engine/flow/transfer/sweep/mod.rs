//! Advances the streams of a transfer through a step, given the ports' delays, and adds up what
//! that puts on each port.

mod limits;
mod loads;
mod pipeline;
mod ring;

use super::bottlenecks::Bottlenecks;
use super::{NEVER, Transfer};
use crate::engine::flow::phase::{Coupling, Hop, Phase};
use crate::engine::flow::port::{Delay, Load, Ports};
use crate::engine::flow::step::{Step, later, sooner};
use crate::fabric::Fabric;
use crate::scenario::FlowControl;
use ring::Member;
use std::ops::Range;
use std::rc::Rc;

/// Memory that sweeps share.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The delay of each port of the phase.
    delays: Vec<Delay>,
    loads: Vec<Load>,
    pub(super) hops: Vec<Hop>,
    /// The state of each stream of a ring.
    members: Vec<Member>,
    /// Whether ports pause their links, and so need to know what the next switch holds.
    has_flow_control: bool,
}

impl Scratch {
    pub(crate) fn new(fabric: &Fabric<'_>) -> Self {
        let flow_control = fabric.scenario.transport.flow_control;
        Self {
            has_flow_control: fabric.has_buffers && flow_control != FlowControl::None,
            ..Self::default()
        }
    }
}

/// What a stream could do if it waited for no other stream.
#[derive(Debug, Clone, Copy, Default)]
struct Own {
    rate: f64,
    /// The time to send one message, beyond the least.
    added_s: f64,
    /// How many queues on its way have a wait.
    queues: f64,
    window: f64,
    /// The messages that the stream retransmits for each new one.
    resent_share: f64,
}

/// A sweep `IS_PLAIN` if the step is coarse, and the transfer has no loss, jitter, holds or
/// congestion control. The compiler then leaves all that out.
struct Sweep<'s, 'a, const IS_PLAIN: bool> {
    transfer: &'s mut Transfer,
    phase: &'s Phase,
    bottlenecks: &'s Bottlenecks,
    ports: &'s Ports<'a>,
    delays: &'s [Delay],
    loads: &'s mut [Load],
    step: Step,
    has_flow_control: bool,
}

impl Transfer {
    /// Readies the transfer and its ports for a solution of the step.
    pub(crate) fn involve(
        &mut self,
        step: Step,
        ports: &mut Ports<'_>,
        is_whole: bool,
        scratch: &mut Scratch,
    ) {
        self.choose_bottlenecks(step.number, step.start_s, ports, scratch);
        if !is_whole {
            for &port in &self.bottlenecks.ports {
                ports.involve(port, step, is_whole);
            }
        }
        self.holds.plan(step, self.progress.len());
        if self.posted_step == step.number {
            return;
        }
        let gap_s = step.start_s - self.history.end_s();
        if gap_s > 0.0 {
            // Nothing of the transfer has moved meanwhile.
            for progress in &mut self.progress {
                progress.start_wait_s += gap_s * f64::from(progress.start_wait_s > 0.0);
            }
            self.remember(step.start_s);
        }
        self.posted_step = step.number;
        for load in &mut self.bottlenecks.posted {
            *load = Load {
                bytes: load.bytes,
                ..Load::default()
            };
        }
    }

    /// Advances the streams through the step, and tells the ports of their new loads.
    pub(crate) fn sweep(
        &mut self,
        step: Step,
        ports: &mut Ports<'_>,
        scratch: &mut Scratch,
        is_first: bool,
    ) {
        let has_extras =
            !(self.resent.is_empty() && self.deviation.is_empty() && self.throttles.is_empty());
        if step.is_coarse && !(has_extras || self.holds.are_any()) {
            self.sweep_as::<true>(step, ports, scratch, is_first);
        } else {
            self.sweep_as::<false>(step, ports, scratch, is_first);
        }
    }

    fn sweep_as<const IS_PLAIN: bool>(
        &mut self,
        step: Step,
        ports: &mut Ports<'_>,
        scratch: &mut Scratch,
        is_first: bool,
    ) {
        self.has_ordered_waits = !step.is_coarse;
        let phase = Rc::clone(&self.phase);
        let mut bottlenecks = std::mem::take(&mut self.bottlenecks);
        self.longest_added_s = 0.0;
        scratch.delays.clear();
        let delays = bottlenecks.ports.iter().map(|&port| ports[port].delay);
        scratch.delays.extend(delays);
        scratch.loads.clear();
        scratch
            .loads
            .extend(bottlenecks.settled.iter().map(|&bytes| Load {
                bytes,
                ..Load::default()
            }));
        self.takes_turns = scratch.delays.iter().any(|delay| delay.turn_s > 0.0);
        let mut sweep = Sweep::<IS_PLAIN> {
            transfer: self,
            phase: &phase,
            bottlenecks: &bottlenecks,
            ports,
            delays: &scratch.delays,
            loads: &mut scratch.loads,
            step,
            has_flow_control: scratch.has_flow_control,
        };
        for group in &phase.groups {
            let streams = group.streams.clone();
            match group.coupling {
                Coupling::None => sweep.advance_alone(streams, is_first),
                Coupling::Pipeline => sweep.advance_pipeline(streams),
                Coupling::Ring { .. } => {
                    sweep.advance_ring(streams, group.coupling, &mut scratch.members);
                }
                Coupling::Barrier { rounds, round_s } => {
                    sweep.advance_in_rounds(streams, rounds, round_s);
                }
            }
        }
        for ((&port, old), new) in bottlenecks
            .ports
            .iter()
            .zip(&mut bottlenecks.posted)
            .zip(&scratch.loads)
        {
            ports[port].load.replace(old, new);
            *old = *new;
        }
        self.bottlenecks = bottlenecks;
    }

    /// The messages that a stream has sent by a time.
    #[inline]
    pub(super) fn sent_by(&self, step: Step, stream: usize, time_s: f64) -> f64 {
        let progress = &self.progress[stream];
        if time_s >= step.start_s {
            return progress.sent + progress.rate * later(time_s - progress.from_s, 0.0);
        }
        self.sent_before(stream, time_s)
    }

    /// What the stream had sent by a time that is not after the start of the step.
    #[inline]
    pub(super) fn sent_before(&self, stream: usize, time_s: f64) -> f64 {
        let began_s = self.progress[stream].began_s;
        if time_s <= began_s {
            return 0.0;
        }
        self.history.at(stream, began_s, time_s).sent
    }

    /// When the stream's data that leaves its last queue at `time_s` left the sender.
    #[inline]
    pub(super) fn departure_s(&self, step: Step, stream: usize, time_s: f64) -> f64 {
        let progress = &self.progress[stream];
        if time_s >= step.start_s {
            return time_s - step.between(progress.start_wait_s, progress.wait_s, time_s);
        }
        if time_s <= progress.began_s {
            return time_s;
        }
        time_s - self.history.at(stream, progress.began_s, time_s).wait_s
    }
}

impl<const IS_PLAIN: bool> Sweep<'_, '_, IS_PLAIN> {
    /// After the first sweep of a solution, only bottlenecks can change anything.
    fn advance_alone(&mut self, streams: Range<usize>, is_first: bool) {
        for index in streams {
            if !is_first && self.bottlenecks.hops_of(index).is_empty() {
                continue;
            }
            let opens_s = self.transfer.opens_s(index);
            if let Some(own) = self.begin(index, opens_s) {
                let rate = sooner(own.rate, self.released_rate(index, own.rate));
                self.post(index, own, rate, rate, None);
            }
        }
    }

    /// The rate at which a stream would use up what its senders have released.
    #[inline]
    fn released_rate(&self, index: usize, own_rate: f64) -> f64 {
        let stream = &self.phase.streams[index];
        let gate = &self.transfer.gates[stream.gate as usize];
        let progress = &self.transfer.progress[index];
        let last_s = gate.last_sender_s + stream.lead_s;
        if gate.left.senders == 0 && last_s <= progress.from_s {
            return NEVER;
        }
        let share = stream.messages / f64::from(self.phase.gates[stream.gate as usize].senders);
        let by_last = own_rate * later(self.step.end_s - last_s, 0.0);
        if gate.left.senders == 0 && by_last >= share {
            return NEVER;
        }
        let withheld = share * f64::from(gate.left.senders) + later(share - by_last, 0.0);
        later(stream.messages - withheld - progress.sent, 0.0) / (self.step.end_s - progress.from_s)
    }

    /// The messages of an input that have left its last queue `delay_s` before the end of the step.
    /// Of that delay, `added_s` is the follower's slower sending, which may have begun only now. It
    /// never holds back more than the message being sent.
    #[inline]
    fn usable(&self, input: usize, delay_s: f64, added_s: f64) -> f64 {
        let step = self.step;
        let transfer = &*self.transfer;
        let left_by =
            |time_s: f64| transfer.sent_by(step, input, transfer.departure_s(step, input, time_s));
        let time_s = step.end_s - delay_s;
        if added_s == 0.0 || time_s >= step.start_s {
            return left_by(time_s);
        }
        let unslowed_s = sooner(time_s + added_s, step.start_s);
        later(left_by(time_s), left_by(unslowed_s) - 1.0)
    }

    /// The time that a coupled stream needs to send one message at present.
    #[inline]
    fn message_s(&self, index: usize, own: &Own) -> f64 {
        self.phase.dependences[index].message_s + own.added_s
    }

    fn advance_in_rounds(&mut self, streams: Range<usize>, rounds: f64, round_s: f64) {
        let begin = |index| self.begin(index, self.transfer.opens_s(index));
        let owns: Vec<Option<Own>> = streams.clone().map(begin).collect();
        let waits_s = streams
            .clone()
            .map(|index| self.transfer.progress[index].wait_s);
        let mut total_s = rounds * (round_s + waits_s.fold(0.0, later));
        for (index, own) in streams.clone().zip(&owns) {
            let messages = self.phase.streams[index].messages;
            if let Some(own) = own.filter(|_| self.transfer.progress[index].sent < messages) {
                total_s = later(total_s, messages / own.rate);
            }
        }
        for (index, own) in streams.zip(owns) {
            if let Some(own) = own {
                let rate = self.phase.streams[index].messages / total_s;
                self.post(index, own, rate, rate, Some(rate * round_s));
            }
        }
    }
}
