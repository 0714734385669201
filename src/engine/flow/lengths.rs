//! How long the next step is, and how closely it is solved.
//!
//! These settings are numerical. Halving any of them changes the results by less than the model's
//! own error, and costs time.

use super::port::{LONGEST_STEP_IN_BUFFERS, Reading};
use super::step::{later, sooner};
use super::transfer::Transfer;
use crate::engine::JobId;
use crate::fabric::Fabric;
use crate::scenario::{CongestionControl, FlowControl, Work, Workload};
use typed_index_collections::TiVec;

#[derive(Debug, Clone, Copy)]
pub(super) struct Resolution {
    /// A step lasts this share of a transfer's age, or of its least time if that is longer.
    share: f64,
    /// A step is solved once no port's change would move its users by more than `tolerance`, or
    /// after this many sweeps.
    pub(super) sweeps: u32,
    pub(super) tolerance: f64,
    pub(super) is_coarse: bool,
    /// Under DCQCN, a rate's period of increase has at least this many steps.
    steps_per_increase: f64,
}

/// For a job whose answer is the time of one collective, or of some flows.
const FINE: Resolution = Resolution {
    share: 0.05,
    sweeps: 4,
    tolerance: 0.005,
    is_coarse: false,
    steps_per_increase: 15.0,
};
/// For a job whose answer is a sum over many calls.
const COARSE: Resolution = Resolution {
    share: 0.25,
    sweeps: 2,
    tolerance: 0.1,
    is_coarse: true,
    steps_per_increase: 3.0,
};
/// Streams that meet no bottleneck send at an even rate, so one step is enough for all of them.
const WHOLE_TRANSFER: f64 = 1.0;
/// Pauses shorten a fine step by at most this factor.
const MOST_SHORTENING: f64 = 4.0;
/// With more live streams than this, fine steps are twice as long, and DCQCN's are coarse.
const MOST_FINE_STREAMS: f64 = 8192.0;
/// A pipeline passes each step's error on to its next stages, so its fine steps are this much shorter,
/// unless more than so many streams are live.
const PIPELINE_SHORTENING: f64 = 4.0;
const MOST_STREAMS_FOR_SHORTENING: f64 = 65_536.0;
/// No step is shorter than these, so that the clock's rounding stays small beside it.
const SHORTEST_S: f64 = 1e-9;
const SHORTEST_SHARE_OF_CLOCK: f64 = 1e-11;

/// Whether a job's time is a sum over many calls, and not that of one collective or of some flows.
pub(super) fn makes_many_calls(workload: &Workload) -> bool {
    matches!(workload.work, Work::Training(_) | Work::Trace(_))
}

/// The step that some transfers ask for: the harmonic mean of their own, weighted by their streams.
/// That costs as much as giving each its own step would.
#[derive(Debug, Clone, Copy, Default)]
struct Demand {
    streams: f64,
    streams_per_s: f64,
}

impl Demand {
    fn add(&mut self, streams: f64, step_s: f64) {
        self.streams += streams;
        self.streams_per_s += streams / step_s;
    }

    fn step_s(self) -> f64 {
        sooner(self.streams / self.streams_per_s, f64::INFINITY)
    }
}

struct JobSteps {
    is_fine: bool,
    /// A fine job that runs once gets its own step, however much else runs.
    demand: Option<Demand>,
}

pub(super) struct Lengths {
    jobs: TiVec<JobId, JobSteps>,
    /// What the live transfers ask for together.
    demand: Demand,
    has_fine_job: bool,
    /// The live streams of the last step.
    last_streams: f64,
    /// The updates of streams that the transfers which began within the step would be worth.
    late_work: f64,
    has_flow_control: bool,
    /// DCQCN's period of increase, if it is on.
    increase_s: Option<f64>,
    queues: Reading,
    /// Whether a live transfer is new, or has a rate that DCQCN limits.
    may_be_marked: bool,
    started_s: f64,
}

impl Lengths {
    pub(super) fn new(fabric: &Fabric<'_>) -> Self {
        let transport = &fabric.scenario.transport;
        let jobs = fabric.scenario.workloads.iter().map(|workload| {
            let is_fine = !makes_many_calls(workload);
            JobSteps {
                is_fine,
                demand: (is_fine && !workload.background).then(Demand::default),
            }
        });
        let has_dcqcn = transport.congestion_control == CongestionControl::Dcqcn;
        Self {
            jobs: jobs.collect(),
            demand: Demand::default(),
            has_fine_job: false,
            last_streams: 0.0,
            late_work: 0.0,
            has_flow_control: fabric.has_buffers && transport.flow_control != FlowControl::None,
            increase_s: has_dcqcn.then(|| transport.dcqcn.increase_period.seconds()),
            queues: Reading::NO_QUEUES,
            may_be_marked: false,
            started_s: 0.0,
        }
    }

    pub(super) fn note_queues(&mut self, queues: Reading) {
        self.queues = queues;
    }

    /// Forgets the wishes for the last step.
    pub(super) fn clear(&mut self) {
        self.last_streams = self.demand.streams;
        self.demand = Demand::default();
        for demand in self.jobs.iter_mut().filter_map(|job| job.demand.as_mut()) {
            *demand = Demand::default();
        }
        self.has_fine_job = false;
        self.may_be_marked = false;
    }

    /// Counts a live transfer's wish. Returns the step that its job can claim.
    pub(super) fn add(&mut self, transfer: &Transfer, now_s: f64) -> f64 {
        let job = &mut self.jobs[transfer.job];
        let mut share = if job.is_fine { FINE } else { COARSE }.share;
        let streams = transfer.streams_left() as f64;
        let most_streams = later(self.last_streams, streams);
        if job.is_fine
            && transfer.phase.is_pipeline()
            && most_streams <= MOST_STREAMS_FOR_SHORTENING
        {
            share /= PIPELINE_SHORTENING;
        } else if job.is_fine && self.last_streams > MOST_FINE_STREAMS {
            share *= 2.0;
        } else if !job.is_fine && !transfer.is_coupled() && transfer.phase.has_one_peer() {
            // The ports follow the end of one send exactly, and the errors of many average out.
            share *= 2.0;
        }
        let may_vary = transfer.has_bottlenecks() || (job.is_fine && transfer.is_coupled());
        if !may_vary {
            share = WHOLE_TRANSFER;
        }
        let step_s = share * later(transfer.phase.totals.least_s, now_s - transfer.woke_s);
        self.demand.add(streams, step_s);
        self.late_work += streams / share;
        self.has_fine_job |= job.is_fine;
        if self.increase_s.is_some() && transfer.has_bottlenecks() {
            self.may_be_marked |= transfer.woke_s >= self.started_s || transfer.is_throttled();
        }
        job.demand.as_mut().map_or(f64::INFINITY, |demand| {
            demand.add(streams, step_s);
            demand.step_s()
        })
    }

    pub(super) fn resolution(&self) -> Resolution {
        let mut resolution = if self.has_fine_job { FINE } else { COARSE };
        // A pause depends on where on its route a stream's data waits.
        resolution.is_coarse &= !self.has_flow_control;
        resolution
    }

    /// The length of a step that starts now.
    pub(super) fn choose(&mut self, now_s: f64) -> f64 {
        let demands = self.jobs.iter().filter_map(|job| job.demand);
        let mut length_s = demands
            .map(Demand::step_s)
            .fold(self.demand.step_s(), sooner);
        let pause_s = LONGEST_STEP_IN_BUFFERS * self.queues.filling_s;
        if self.queues.has_stall {
            length_s = sooner(length_s, pause_s);
        } else if self.has_fine_job {
            length_s = sooner(length_s, later(pause_s, length_s / MOST_SHORTENING));
        }
        self.late_work = 0.0;
        self.started_s = now_s;
        later(sooner(length_s, self.marking_s()), shortest_s(now_s))
    }

    /// The longest step in which DCQCN's answer to a queue may wait for the step's end.
    fn marking_s(&self) -> f64 {
        let is_fine = self.has_fine_job && self.demand.streams <= MOST_FINE_STREAMS;
        let steps = if is_fine { FINE } else { COARSE }.steps_per_increase;
        let increase_s = self
            .increase_s
            .filter(|_| self.may_be_marked || self.queues.are_any);
        increase_s.map_or(f64::INFINITY, |increase_s| increase_s / steps)
    }

    /// Counts the wish of a transfer that begins within a step. Returns whether the rest of that
    /// step is so much too long that solving it again is worth the time.
    pub(super) fn cuts_short(&mut self, transfer: &Transfer, now_s: f64, end_s: f64) -> bool {
        let mut wanted_s = sooner(self.add(transfer, now_s), self.marking_s());
        if self.late_work >= self.demand.streams {
            wanted_s = sooner(wanted_s, self.demand.step_s());
        }
        end_s - now_s > 2.0 * later(wanted_s, shortest_s(now_s))
    }
}

fn shortest_s(now_s: f64) -> f64 {
    later(SHORTEST_S, SHORTEST_SHARE_OF_CLOCK * now_s)
}
