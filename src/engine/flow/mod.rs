//! The flow level: a fluid model of first-in, first-out switch ports and of senders with windows.
//!
//! # Equations
//!
//! A **stream** `s` sends `n` messages on one route. `x(t)` is how many have left its sender. What
//! arrives at a switch port at time `u` leaves at `u + q(u)`. `B(s, k, t)` is when the data that
//! leaves the stream's `k`th switch port at `t` left the sender, and `B(s, t)` is the same for its
//! last port.
//!
//! ```text
//! arrivals  A(t)  = Σ bytes(s) · min(n, x(B(s, k − 1, t)))      over the streams whose kth port it is
//! queue     dq/dt = A'(t) / capacity − 1,  and q ≥ 0
//! pause     the bytes that have crossed a link and wait in the next switch ≤ the link's buffer
//! ```
//!
//! Let `a` be a stream's max-min share of its NIC, PCIe and NVLink ports, `τ` the time of one
//! message, `L` its latency with the library's time, and `R` its round trip without queues. Then
//! `x` is the largest curve that meets all of these:
//!
//! ```text
//! share     x'(t) ≤ a, the library's rate, and DCQCN's rate
//! window    x(t)  ≤ x(B(s, t − R)) + window / bytes
//! slots     x(t)  ≤ x(B(s, t − L − τ)) + slots
//! input i   x(t)  ≤ x_i(B(i, t − L_i − τ)) + lag       lag is 0 in a pipeline, and one step in a ring
//! spacing   x'(t) ≤ 1 / the library's least time between two messages
//! pause     x'(t) ≤ 1 / (τ + pause / slices)           in a ring's first loop
//! loss      each NAK of go-back-N stops x for R + t − B(s, t), and resends what is in flight
//! ```
//!
//! A stream ends when `x` reaches `n`. That instant is carried through each queue, and `L` is added.
//!
//! # Example
//!
//! Two flows with windows of 2 MiB share an uplink of 50 GB/s, and have a round trip of 9 µs. Both
//! fill their windows, so each sends at `2 MiB / (9 µs + q)`. The queue stops growing when the two
//! rates add up to 50 GB/s, which is at `q = 4 MiB / 50 GB/s − 9 µs = 75 µs`. A small message of
//! another job waits that long at the uplink, however little bandwidth it needs.
//!
//! # Parts
//!
//! `plan` compiles a collective or a flow into phases of streams. A running phase is a `transfer`.
//! `stepping` solves the equations in implicit time steps, whose lengths `lengths` chooses. Each
//! sweep of a step advances the streams under the ports' delays, and then lets each `port` adjust
//! its delay to its load. `random` draws what jitter and timeouts add to the means.

mod accounts;
mod breakdown;
mod conditions;
mod faults;
mod lengths;
mod milestones;
mod observations;
mod operation;
mod phase;
mod plan;
mod port;
mod random;
mod route;
mod route_load;
mod step;
mod stepping;
mod support;
mod transfer;

pub(crate) use breakdown::{Analyser, Breakdown, Times, busiest};
pub(super) use support::{is_at_risk, refusal};

use super::traffic::check_clock;
use super::{Engine, Flow, JobId, Notice, OperationId, Plan, PlanId, Signal, Token, Traffic, keys};
use crate::error::Result;
use crate::event::{Arena, EventQueue, Key, id_type};
use crate::fabric::{Backoff, Fabric};
use crate::units::{Duration, Instant};
use accounts::Accounts;
use conditions::{ConditionLog, Versions};
use operation::Operation;
use plan::{Compiled, Compiler};
use random::Naming;
use std::collections::VecDeque;
use std::rc::Rc;
use stepping::Stepper;
use transfer::{Activity, Throttles, Transfer, Work};
use typed_index_collections::TiVec;

/// Progress is reported after this many events and updates of streams.
const WORK_PER_TICK: usize = 1 << 16;

id_type! {
    /// A running phase or flow.
    struct TransferId;
}

#[derive(Debug, Clone, Copy)]
enum Event {
    Timer(Token),
    /// A member has started, and all that it sends and receives is delivered.
    Finish {
        operation: OperationId,
        member: u32,
    },
    /// A gate of a transfer opens, or a hold ends.
    Wake(TransferId),
    /// A transfer may have reached the milestone with that number.
    Milestone(TransferId, u32),
    /// The timer of a transfer's stream may have run out.
    Retry(TransferId, u32),
    /// One step may end, and the next begin.
    NextStep,
    /// A transfer that began within the step may be about to end.
    CatchUp,
    /// An impairment begins or ends.
    Change,
    Reroute {
        as_of: Instant,
    },
}

struct Prepared {
    plan: Plan,
    versions: Versions,
}

pub(super) struct FlowEngine<'a> {
    fabric: &'a Fabric<'a>,
    key: Key,
    queue: EventQueue<Event>,
    /// The events in the queue other than `Change` and `Reroute`.
    awaited_events: usize,
    notices: VecDeque<Notice>,
    /// The work since the last tick.
    work: usize,
    conditions: ConditionLog<'a>,
    compiler: Compiler<'a>,
    stepper: Stepper,
    throttles: Option<Throttles>,
    /// The timer of every connection, if it runs out whether or not anything is lost.
    fixed_backoff: Option<Backoff>,
    plans: TiVec<PlanId, Prepared>,
    operations: Arena<OperationId, Operation>,
    transfers: Arena<TransferId, Transfer>,
    accounts: Accounts,
}

impl<'a> FlowEngine<'a> {
    pub(super) fn new(
        fabric: &'a Fabric<'a>,
        key: Key,
        records_messages: bool,
        poll: &'a dyn Fn() -> Result<()>,
    ) -> Self {
        let transport = &fabric.scenario.transport;
        let mut engine = Self {
            fabric,
            key,
            queue: EventQueue::new(),
            awaited_events: 0,
            notices: VecDeque::new(),
            work: 0,
            conditions: ConditionLog::new(fabric.scenario),
            compiler: Compiler::new(fabric, key, poll),
            stepper: Stepper::new(fabric),
            throttles: Throttles::new(fabric, key),
            fixed_backoff: (transport.timeout.fixed())
                .filter(|_| !transport.is_ultra_ethernet())
                .map(|timeout| Backoff::new(transport, timeout)),
            plans: TiVec::new(),
            operations: Arena::default(),
            transfers: Arena::default(),
            accounts: Accounts::new(fabric, records_messages),
        };
        engine.schedule_next_change();
        engine
    }

    fn schedule(&mut self, at: Instant, event: Event) {
        self.awaited_events += 1;
        self.queue.push(at, event);
    }

    /// A plan under the present conditions.
    fn compiled(&mut self, plan: PlanId) -> Result<Rc<Compiled>> {
        let prepared = &mut self.plans[plan];
        if let Some(compiled) = prepared.versions.get(self.conditions.present) {
            return Ok(compiled);
        }
        let compiled = Rc::new(self.compiler.compile(&prepared.plan)?);
        (prepared.versions).insert(self.conditions.present, Rc::clone(&compiled));
        self.work += prepared.plan.schedule.streams.len();
        Ok(compiled)
    }

    fn add_transfer(&mut self, mut transfer: Transfer) -> TransferId {
        transfer.draw_deviations(self.fabric, self.key, self.queue.now().seconds());
        self.transfers.insert(transfer)
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        if !matches!(event, Event::Change | Event::Reroute { .. }) {
            self.awaited_events -= 1;
        }
        match event {
            Event::Timer(token) => self.notices.push_back(Notice::Signal(token, Signal::Timer)),
            Event::Finish { operation, member } => self.finish_member(operation, member),
            Event::Wake(id) => {
                if let Some(transfer) = self.transfers.get_mut(id) {
                    transfer.wakes_at = Instant::NEVER;
                    self.wake(id);
                }
            }
            Event::Milestone(id, milestone) => self.reach(id, milestone as usize)?,
            Event::Retry(id, stream) => self.retry(id, stream as usize)?,
            Event::NextStep => self.next_step()?,
            Event::CatchUp => self.catch_up(),
            Event::Change => self.change_conditions()?,
            Event::Reroute { as_of } => self.reroute(as_of)?,
        }
        Ok(())
    }
}

impl Engine for FlowEngine<'_> {
    fn now(&self) -> Instant {
        self.queue.now()
    }

    fn set_timer(&mut self, at: Instant, token: Token) {
        self.schedule(at, Event::Timer(token));
    }

    fn prepare(&mut self, plan: Plan) -> Result<PlanId> {
        let versions = Versions::default();
        let id = self.plans.push_and_get_key(Prepared { plan, versions });
        let compiled = self.compiled(id)?;
        self.accounts
            .caveats
            .note_plan(self.fabric, &self.plans[id].plan, &compiled);
        Ok(id)
    }

    fn promise_no_other_plans(&mut self) {}

    fn launch(&mut self, plan: PlanId, key: Key, token: Token) -> Result<OperationId> {
        let compiled = self.compiled(plan)?;
        let job = self.plans[plan].plan.job;
        let operation = Operation::new(plan, Rc::clone(&compiled), token);
        let operation = self.operations.insert(operation);
        for (phase, streams) in (0..).zip(&compiled.phases) {
            let work = Work::Phase {
                operation,
                plan,
                phase,
            };
            let transfer = Transfer::new(work, job, Naming::Operation(key), Rc::clone(streams));
            let id = self.add_transfer(transfer);
            self.operations[operation].transfers.push(Some(id));
        }
        Ok(operation)
    }

    fn enter(&mut self, operation: OperationId, member: u32) -> Result<()> {
        let plan = self.operations[operation].plan;
        let start = self.now() + self.plans[plan].plan.choice.software.lead;
        if self.operations[operation].enter(member, start) {
            self.schedule(start, Event::Finish { operation, member });
        }
        let compiled = Rc::clone(&self.operations[operation].compiled);
        for &listener in compiled.entries.of(member as usize) {
            self.tell(operation, listener, start);
        }
        Ok(())
    }

    fn prepare_flows(&mut self, _: &[Flow], _: bool) -> Result<()> {
        Ok(())
    }

    fn start_flow(&mut self, flow: Flow, token: Token) -> Result<()> {
        self.accounts
            .caveats
            .note_gpus(self.fabric, flow.job, &[flow.from, flow.to]);
        let phase = Rc::new(self.compiler.compile_flow(&flow)?);
        let naming = Naming::Flow(keys::message_of_flow(&flow));
        let mut transfer = Transfer::new(Work::Flow { flow, token }, flow.job, naming, phase);
        transfer.meet_need(0, self.now().seconds());
        let id = self.add_transfer(transfer);
        self.wake(id);
        Ok(())
    }

    fn advance(&mut self) -> Result<Notice> {
        loop {
            if let Some(notice) = self.notices.pop_front() {
                return Ok(notice);
            }
            if self.work >= WORK_PER_TICK {
                self.work = 0;
                return Ok(Notice::Tick);
            }
            let Some(event) = self.queue.pop_previewing(|_| {}) else {
                return Ok(Notice::Stuck);
            };
            check_clock(self.now())?;
            self.work += 1;
            self.accounts.traffic.counters.events += 1;
            self.handle(event)?;
        }
    }

    fn progress_of(&self, id: OperationId) -> f64 {
        let transfers = &self.operations[id].transfers;
        let share_of =
            |id: &Option<TransferId>| id.map_or(1.0, |id| self.transfers[id].share_done());
        transfers.iter().map(share_of).sum::<f64>() / transfers.len().max(1) as f64
    }

    fn delivered_bytes(&self) -> u64 {
        self.accounts.traffic.delivered_bytes
    }

    fn sample_queues(&mut self, every: Duration) {
        self.accounts.start_sampling(self.now(), every);
    }

    fn is_stalled_for_good(&self) -> bool {
        self.fabric.has_outages() && self.pauses().any(|link| self.never_drains(link))
    }

    fn timeout_awaited_by(&mut self, is_chosen: &dyn Fn(JobId) -> bool) -> Option<Instant> {
        let now = self.now();
        let mut earliest = None;
        for (_, transfer) in self.transfers.iter() {
            if is_chosen(transfer.job) && transfer.has_begun && transfer.milestones_left > 0 {
                if transfer.activity != Activity::Resting {
                    return None;
                }
                let deadline = transfer.next_move(now);
                earliest = Some(deadline.min(earliest.unwrap_or(deadline)));
            }
        }
        earliest.filter(|&at| at != Instant::NEVER)
    }

    fn waits(&self) -> Vec<String> {
        let topology = &self.fabric.topology;
        let wait = |blockage: route::Blockage| {
            let receiver = topology.name(blockage.ends.to);
            let sender = topology.name(blockage.ends.from);
            let cause = self.describe(blockage.obstacle);
            format!("{receiver} waits for data from {sender}: {cause}")
        };
        let mut waits: Vec<String> = self.blockages().map(wait).collect();
        waits.dedup();
        waits
    }

    fn finish(mut self: Box<Self>, is_cut_short: bool) -> Result<Traffic> {
        self.close_step()?;
        for id in self.transfers.ids() {
            let transfer = self.transfers.remove(id);
            self.account_for(transfer);
        }
        self.accounts.traffic.check_bytes(is_cut_short)?;
        let now = self.now();
        let routes = &self.compiler.routes;
        let mut traffic = self
            .accounts
            .close(self.fabric, &routes.ports, now, is_cut_short)?;
        traffic.counters.ecn_marks = self.throttles.map_or(0, |throttles| throttles.marks as u64);
        traffic.observations = self.compiler.watches.observations(self.key);
        traffic.limits = routes.limits;
        traffic.queue_pairs_per_nic = self.compiler.queue_pairs.most();
        Ok(traffic)
    }
}
