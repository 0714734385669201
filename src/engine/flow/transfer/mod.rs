//! One run of a phase, or one flow: how far each of its streams has come.
//!
//! A step may be solved several times before it is committed, since transfers begin within it. So
//! every time after the start of the present step is provisional.

mod bottlenecks;
mod duplicates;
mod history;
mod holds;
mod sweep;
mod tails;
mod throttle;

pub(super) use holds::{Blocked, Holds};
pub(super) use sweep::Scratch;
pub(super) use throttle::Throttles;

use super::phase::{Gate, Phase};
use super::port::Ports;
use super::random::{Deviation, Naming};
use super::step::{Step, instant, later, sooner};
use crate::engine::{Flow, JobId, OperationId, PlanId, Token};
use crate::units::Instant;
use bottlenecks::Bottlenecks;
use history::{History, Sample};
use smallvec::{SmallVec, smallvec};
use std::rc::Rc;
use tails::Tail;
use throttle::Throttle;

const NEVER: f64 = f64::INFINITY;
/// A stream that has moved by fewer bytes than this in a step stands still.
const LEAST_MOVE_BYTES: f64 = 1e-3;

/// What a transfer carries.
#[derive(Debug, Clone, Copy)]
pub(super) enum Work {
    Phase {
        operation: OperationId,
        plan: PlanId,
        phase: u32,
    },
    Flow {
        flow: Flow,
        token: Token,
    },
}

#[derive(Debug, Clone, Copy)]
struct GateState {
    /// What the gate still waits for.
    left: Gate,
    /// When the gate's latest need was met.
    met_s: f64,
    /// When the gate's first sender arrived, and when its latest sender did.
    first_sender_s: f64,
    last_sender_s: f64,
    opens_s: f64,
}

/// A stream's state. Amounts are in messages.
#[derive(Debug, Clone, Copy)]
struct Progress {
    /// What the stream had sent at the start of the step. The value keeps rising after the last
    /// message, so that dependent streams see a straight line.
    sent: f64,
    /// The stream sends at `rate` from `from_s` to the end of the step.
    from_s: f64,
    rate: f64,
    /// When the stream first sent.
    began_s: f64,
    /// The stream's total queueing delay, at the start of the step and at the end.
    start_wait_s: f64,
    wait_s: f64,
    /// When the stream's last message has left the sender.
    sent_s: f64,
    is_done: bool,
}

/// What loss has made a stream send again, by the start of the step and by its end.
#[derive(Debug, Clone, Copy, Default)]
struct Resent {
    start: f64,
    end: f64,
    /// How often needless timeouts make it send each message again at present.
    duplicates: f64,
    /// The NAKs whose silence is accounted for.
    naks: f64,
}

/// When the first message of a pipeline's stream has left the sender, and when it can be used.
#[derive(Debug, Clone, Copy)]
struct Head {
    sent_s: f64,
    usable_s: f64,
}

/// Whether the time steps involve a transfer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    /// The transfer waits for a member, a timeout or its last deliveries.
    Resting,
    Live,
    /// The transfer is live, but the present step was solved before its latest state change.
    Late,
}

pub(super) struct Transfer {
    pub(super) work: Work,
    pub(super) job: JobId,
    pub(super) naming: Naming,
    pub(super) phase: Rc<Phase>,
    pub(super) activity: Activity,
    pub(super) has_begun: bool,
    /// When the transfer's state last changed: a gate opened, a hold ended or the fabric changed.
    pub(super) woke_s: f64,
    /// The latest time by which the transfer must be fitted into the present step, if that is
    /// before the step's end.
    pub(super) due_at: Option<Instant>,
    /// The time of the latest event that wakes it.
    pub(super) wakes_at: Instant,
    /// When each milestone is reached, as far as that is known.
    pub(super) milestones: SmallVec<[Option<Instant>; 2]>,
    pub(super) milestones_left: usize,
    pub(super) holds: Holds,
    pub(super) timeouts: f64,
    pub(super) has_needless_timeouts: bool,
    pub(super) lost_packets: f64,
    /// When the transfer last sent anything, and when some of its data was last in a queue.
    moved_s: f64,
    queued_s: f64,
    /// The most that sharing and loss add to the time of a coupled stream's message at present.
    longest_added_s: f64,
    /// Whether a port makes its connections take turns, which may be very slow or stopped.
    takes_turns: bool,
    /// Whether each port has been told of what reaches it after the queues before it. Otherwise all
    /// have been told of what leaves the sender.
    has_ordered_waits: bool,
    streams_left: usize,
    gates: SmallVec<[GateState; 1]>,
    progress: Vec<Progress>,
    tails: Vec<Tail>,
    /// This and the following vectors have an entry per stream, if the phase needs them.
    heads: Vec<Head>,
    resent: Vec<Resent>,
    deviation: Vec<Deviation>,
    throttles: Vec<Throttle>,
    history: History,
    bottlenecks: Bottlenecks,
    /// The step that the ports' loads belong to.
    posted_step: u32,
}

impl Transfer {
    pub(super) fn new(work: Work, job: JobId, naming: Naming, phase: Rc<Phase>) -> Self {
        let streams = phase.streams.len();
        let gate = |&left: &Gate| GateState {
            left,
            met_s: 0.0,
            first_sender_s: NEVER,
            last_sender_s: 0.0,
            opens_s: if left.needs + left.senders == 0 {
                0.0
            } else {
                NEVER
            },
        };
        let progress = Progress {
            sent: 0.0,
            from_s: NEVER,
            rate: 0.0,
            began_s: NEVER,
            start_wait_s: 0.0,
            wait_s: 0.0,
            sent_s: NEVER,
            is_done: false,
        };
        let head = Head {
            sent_s: NEVER,
            usable_s: NEVER,
        };
        Self {
            work,
            job,
            naming,
            activity: Activity::Resting,
            has_begun: false,
            woke_s: 0.0,
            due_at: None,
            wakes_at: Instant::NEVER,
            milestones: smallvec![Some(Instant::NEVER); phase.milestones.len()],
            milestones_left: phase.milestones.len(),
            holds: Holds::default(),
            timeouts: 0.0,
            has_needless_timeouts: false,
            lost_packets: 0.0,
            moved_s: 0.0,
            queued_s: 0.0,
            longest_added_s: 0.0,
            takes_turns: false,
            has_ordered_waits: false,
            streams_left: streams,
            gates: phase.gates.iter().map(gate).collect(),
            progress: vec![progress; streams],
            tails: vec![Tail::default(); streams],
            heads: vec![head; phase.dependences.len()],
            resent: vec![Resent::default(); phase.repairs.len()],
            deviation: Vec::new(),
            throttles: Vec::new(),
            history: History::new(streams),
            bottlenecks: Bottlenecks::default(),
            posted_step: 0,
            phase,
        }
    }

    /// One of a gate's needs is met at `time_s`. Returns when that lets streams send, if it does.
    pub(super) fn meet_need(&mut self, gate: u32, time_s: f64) -> Option<f64> {
        let state = &mut self.gates[gate as usize];
        state.left.needs -= 1;
        state.met_s = later(state.met_s, time_s);
        self.try_to_open(gate, time_s)
    }

    /// Records that one of a gate's senders has arrived, and tries to open the gate.
    pub(super) fn add_sender(&mut self, gate: u32, time_s: f64) -> Option<f64> {
        let state = &mut self.gates[gate as usize];
        state.left.senders -= 1;
        state.first_sender_s = sooner(state.first_sender_s, time_s);
        state.last_sender_s = later(state.last_sender_s, time_s);
        self.try_to_open(gate, time_s)
    }

    fn try_to_open(&mut self, gate: u32, time_s: f64) -> Option<f64> {
        let state = &mut self.gates[gate as usize];
        if state.left.needs > 0 {
            return None;
        }
        state.opens_s = match self.phase.gates[gate as usize].senders {
            0 => state.met_s,
            _ => later(state.met_s, state.first_sender_s),
        };
        (state.opens_s < NEVER).then_some(later(state.opens_s, time_s))
    }

    pub(super) fn opens_s(&self, stream: usize) -> f64 {
        self.gates[self.phase.streams[stream].gate as usize].opens_s
    }

    /// Whether any member could finish with the gates that are open.
    pub(super) fn may_reach_milestone(&self) -> bool {
        let is_open = |gate: &GateState| gate.left.needs + gate.left.senders == 0;
        !self.phase.totals.needs_everyone || self.gates.iter().all(is_open)
    }

    pub(super) fn is_coupled(&self) -> bool {
        !self.phase.dependences.is_empty()
    }

    pub(super) fn is_done(&self) -> bool {
        self.streams_left == 0
    }

    pub(super) fn streams_left(&self) -> usize {
        self.streams_left
    }

    /// The share of a stream's messages that it had sent at the start of the step.
    pub(super) fn sent_share(&self, stream: usize) -> f64 {
        if self.milestones_left == 0 || self.progress[stream].is_done {
            return 1.0;
        }
        sooner(
            self.progress[stream].sent / self.phase.streams[stream].messages,
            1.0,
        )
    }

    /// The share that is sent, by a sample of the streams.
    pub(super) fn share_done(&self) -> f64 {
        let sample = (0..self.progress.len()).step_by(self.progress.len().div_ceil(64).max(1) | 1);
        let count = sample.len().max(1) as f64;
        sample.map(|stream| self.sent_share(stream)).sum::<f64>() / count
    }

    /// When a resting transfer next does anything of its own accord.
    pub(super) fn next_move(&self, now: Instant) -> Instant {
        let retries = self.holds.blocked.values().map(|blocked| blocked.retry_at);
        let milestones = self.milestones.iter().flatten().copied();
        let hold_ends = instant(self.holds.next_end_s(now.seconds()));
        retries
            .chain(milestones)
            .fold(hold_ends.min(self.wakes_at), Instant::min)
    }

    /// The messages that a stream had sent again at the start of the step.
    pub(super) fn resent(&self, stream: usize) -> f64 {
        self.resent.get(stream).map_or(0.0, |resent| resent.start)
    }

    #[inline]
    fn naks(&self, stream: usize) -> f64 {
        let drawn = self
            .deviation
            .get(stream)
            .map_or(1.0, |deviation| deviation.nak_share);
        drawn * self.phase.repairs[stream].naks
    }

    /// The interval from when a stream first sent until all of it is delivered.
    pub(super) fn span_s(&self, stream: usize) -> [f64; 2] {
        [
            self.progress[stream].began_s,
            self.tails[stream].delivered_s,
        ]
    }

    /// Ends a step. Returns whether the transfer can rest until its state changes.
    pub(super) fn commit(&mut self, step: Step) -> bool {
        let mut longest_wait_s = 0.0;
        let mut has_tails = false;
        let phase = Rc::clone(&self.phase);
        for (index, stream) in phase.streams.iter().enumerate() {
            let progress = &mut self.progress[index];
            if progress.from_s >= step.end_s {
                continue;
            }
            let moved = progress.rate * (step.end_s - progress.from_s);
            if progress.sent < stream.messages && moved * stream.bytes > LEAST_MOVE_BYTES {
                self.moved_s = step.end_s;
            }
            if let Some(repair) = self.phase.repairs.get(index) {
                let resent = &mut self.resent[index];
                let new = sooner(moved, later(stream.messages - progress.sent, 0.0));
                let packets =
                    (new + resent.end - resent.start) * self.phase.identities[index].packets;
                let drawn = self
                    .deviation
                    .get(index)
                    .map_or(1.0, |deviation| deviation.nak_share);
                self.lost_packets += packets * repair.loss * drawn;
            }
            if let Some(resent) = self.resent.get_mut(index) {
                resent.start = resent.end;
            }
            progress.sent += moved;
            progress.from_s = step.end_s;
            // A wait that has ended within the step has still held the window back in it.
            longest_wait_s = later(
                longest_wait_s,
                later(progress.start_wait_s, progress.wait_s),
            );
            progress.start_wait_s = progress.wait_s;
            if progress.is_done || progress.sent_s > step.end_s {
                continue;
            }
            progress.sent = later(progress.sent, stream.messages);
            if !self.tails[index].commit() {
                has_tails = true;
                continue;
            }
            progress.is_done = true;
            if let Some(head) = self.heads.get_mut(index) {
                head.usable_s = sooner(head.usable_s, self.tails[index].delivered_s);
            }
            self.moved_s = step.end_s;
            self.streams_left -= 1;
            self.settle(index);
        }
        if self.is_done() {
            return true;
        }
        self.remember(step.end_s);
        if self.stirred_s() >= step.end_s - longest_wait_s {
            self.queued_s = step.end_s;
        }
        let oldest_s = step.end_s - self.memory_s();
        self.history
            .forget_before(oldest_s - longest_wait_s - step.length_s());
        !has_tails && !self.takes_turns && self.queued_s < oldest_s
    }

    /// When the transfer last moved or its state last changed.
    pub(super) fn stirred_s(&self) -> f64 {
        later(self.moved_s, self.woke_s)
    }

    /// The longest delay in any of its equations, without queues.
    pub(super) fn memory_s(&self) -> f64 {
        self.phase.totals.memory_s + self.longest_added_s
    }

    fn remember(&mut self, time_s: f64) {
        let sample = |progress: &Progress| Sample {
            sent: progress.sent,
            wait_s: progress.start_wait_s,
        };
        self.history.push(time_s, self.progress.iter().map(sample));
    }

    /// Goes on under other conditions, between two steps.
    pub(super) fn switch_to(&mut self, phase: Rc<Phase>, ports: &mut Ports<'_>) {
        let is_live = self.activity != Activity::Resting;
        let streams = self.resent.len().max(phase.repairs.len());
        self.resent.resize(streams, Resent::default());
        if is_live {
            self.release_ports(ports);
        }
        if phase.ports == self.phase.ports && phase.hops == self.phase.hops {
            self.phase = phase;
        } else {
            // What was sent so far stays on the old routes' account.
            self.carry(ports, 1.0);
            self.phase = phase;
            self.carry(ports, -1.0);
            self.bottlenecks = Bottlenecks::default();
        }
        if is_live {
            self.claim_ports(ports);
        }
    }
}
