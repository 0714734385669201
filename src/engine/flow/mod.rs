//! The flow level: whole collectives move as shares of links.
//!
//! A plan is split into `parts`, and `pricing` gives each its bytes on every port and its time with
//! the fabric to itself. A running part or flow is an `activity`. The `solver` shares the ports
//! among the activities, and an event is needed only where one starts or ends.

mod activity;
mod books;
mod chain;
mod chance;
mod conditions;
mod cost;
mod doubts;
mod faults;
mod leg;
mod operation;
mod parts;
mod ports;
mod pricing;
mod queueing;
mod resends;
mod route;
mod running;
mod solver;
mod support;
mod watch;

pub(super) use support::{is_at_risk, refusal};

use super::traffic::check_clock;
use super::{Engine, Flow, JobId, Notice, OperationId, Plan, PlanId, Signal, Token, Traffic, keys};
use crate::error::Result;
use crate::event::{Arena, EventQueue, Key, id_type};
use crate::fabric::Fabric;
use crate::scenario::Algorithm;
use crate::units::{Duration, Instant};
use activity::{Activity, State, Work};
use books::Books;
use chance::Naming;
use conditions::{ConditionLog, Conditions, CostCache};
use operation::Operation;
use parts::{PartId, Parts};
use pricing::Pricer;
use solver::Solver;
use std::collections::VecDeque;
use std::rc::Rc;
use typed_index_collections::TiVec;

/// Progress is reported after this many events and fillings of ports.
const WORK_PER_TICK: usize = 1 << 14;

id_type! {
    /// A running part or flow.
    struct ActivityId;
}

#[derive(Debug, Clone, Copy)]
enum Event {
    Timer(Token),
    /// All that a part waits for is there.
    Begin {
        operation: OperationId,
        part: PartId,
    },
    /// A member whose parts were delivered before it entered has started.
    Finish {
        operation: OperationId,
        member: u32,
    },
    /// An activity may have sent everything, arrived or timed out.
    Wake(ActivityId),
    /// The ports are shared anew, once for all that started or ended at this time.
    Solve,
    /// An impairment begins or ends.
    Change,
    Reroute {
        as_of: Instant,
    },
}

struct Prepared {
    plan: Plan,
    parts: Parts,
    costs: CostCache,
}

pub(super) struct FlowEngine<'a> {
    fabric: &'a Fabric<'a>,
    key: Key,
    queue: EventQueue<Event>,
    /// The events in the queue other than `Change` and `Reroute`.
    awaited_events: usize,
    is_solve_queued: bool,
    notices: VecDeque<Notice>,
    /// The work since the last tick.
    work: usize,
    conditions: ConditionLog<'a>,
    pricer: Pricer<'a>,
    solver: Solver,
    plans: TiVec<PlanId, Prepared>,
    operations: Arena<OperationId, Operation>,
    activities: Arena<ActivityId, Activity>,
    books: Books,
}

impl<'a> FlowEngine<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, key: Key, records_messages: bool) -> Self {
        let mut engine = Self {
            fabric,
            key,
            queue: EventQueue::new(),
            awaited_events: 0,
            is_solve_queued: false,
            notices: VecDeque::new(),
            work: 0,
            conditions: ConditionLog::new(fabric.scenario),
            pricer: Pricer::new(fabric, key),
            solver: Solver::default(),
            plans: TiVec::new(),
            operations: Arena::default(),
            activities: Arena::default(),
            books: Books::new(fabric, records_messages),
        };
        engine.schedule_next_change();
        engine
    }

    fn schedule(&mut self, at: Instant, event: Event) {
        self.awaited_events += 1;
        self.queue.push(at, event);
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        if !matches!(event, Event::Change | Event::Reroute { .. }) {
            self.awaited_events -= 1;
        }
        match event {
            Event::Timer(token) => self.notices.push_back(Notice::Signal(token, Signal::Timer)),
            Event::Begin { operation, part } => self.begin_part(operation, part)?,
            Event::Finish { operation, member } => self.finish_member(operation, member),
            Event::Wake(activity) => self.look_at(activity)?,
            Event::Solve => self.solve(),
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
        self.books.doubts.note_plan(self.fabric, &plan);
        // In each round of PAT everyone waits for somebody else, so the rounds keep in step.
        let keeps_in_step = plan.call.barrier || plan.choice.algorithm == Algorithm::Pat;
        let parts = Parts::of(&plan.schedule, keeps_in_step);
        let mut costs = CostCache::default();
        costs.insert(
            self.conditions.present,
            self.pricer.price_plan(&plan, &parts)?,
        );
        self.work += plan.schedule.streams.len();
        Ok(self.plans.push_and_get_key(Prepared { plan, parts, costs }))
    }

    fn promise_no_other_plans(&mut self) {}

    fn launch(&mut self, plan: PlanId, key: Key, token: Token) -> OperationId {
        self.operations
            .insert(Operation::new(plan, &self.plans[plan].parts, key, token))
    }

    fn enter(&mut self, operation: OperationId, member: u32) -> Result<()> {
        let plan = self.operations[operation].plan;
        let start = self.now() + self.plans[plan].plan.choice.software.lead;
        if self.operations[operation].enter(member, start) {
            self.schedule(start, Event::Finish { operation, member });
        }
        for index in 0..self.plans[plan].parts.sent_by[member as usize].len() {
            let part = self.plans[plan].parts.sent_by[member as usize][index];
            self.supply(operation, part, start);
        }
        Ok(())
    }

    fn prepare_flows(&mut self, _: &[Flow], _: bool) -> Result<()> {
        Ok(())
    }

    fn start_flow(&mut self, flow: Flow, token: Token) -> Result<()> {
        self.books
            .doubts
            .note_gpus(self.fabric, flow.job, &[flow.from, flow.to]);
        let cost = Rc::new(self.pricer.price_flow(&flow)?);
        let naming = Naming::Flow(keys::message_of_flow(&flow));
        self.start(Activity::new(
            Work::Flow { flow, token },
            naming,
            cost,
            1.0,
            self.now(),
        ));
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
            if !self.is_solve_queued && self.solver.has_work() {
                self.is_solve_queued = true;
                self.schedule(self.now(), Event::Solve);
            }
            let Some(event) = self.queue.pop_previewing(|_| {}) else {
                return Ok(Notice::Stuck);
            };
            check_clock(self.now())?;
            self.work += 1;
            self.books.traffic.counters.events += 1;
            self.handle(event)?;
        }
    }

    fn progress_of(&self, id: OperationId) -> f64 {
        let mut done = f64::from(self.operations[id].delivered_parts);
        for (_, activity) in self.activities.iter() {
            if matches!(activity.work, Work::Part { operation, .. } if operation == id) {
                done += 1.0 - activity.left_at(self.now());
            }
        }
        done / self.plans[self.operations[id].plan].parts.list.len().max(1) as f64
    }

    fn delivered_bytes(&self) -> u64 {
        self.books.traffic.delivered_bytes
    }

    fn sample_queues(&mut self, _: Duration) {
        self.books.doubts.raise(support::Doubt::QueuesAskedFor);
    }

    fn is_stalled_for_good(&self) -> bool {
        self.fabric.has_outages() && self.pauses().any(|link| self.never_drains(link))
    }

    /// Only outages are waited for here. The timeouts of random loss are part of an activity's pace.
    fn timeout_awaited_by(&mut self, is_chosen: &dyn Fn(JobId) -> bool) -> Option<Instant> {
        let mut earliest = None;
        for (_, activity) in self.activities.iter() {
            let job = match activity.work {
                Work::Part { operation, .. } => {
                    self.plans[self.operations[operation].plan].plan.job
                }
                Work::Flow { flow, .. } => flow.job,
            };
            if is_chosen(job) {
                let deadline = activity.awaited_timeout(self.queue.now())?;
                earliest = Some(deadline.min(earliest.unwrap_or(deadline)));
            }
        }
        earliest
    }

    fn waits(&self) -> Vec<String> {
        let topology = &self.fabric.topology;
        let mut waits = Vec::new();
        for (_, activity) in self.activities.iter() {
            if let State::Blocked { blockage, .. } = activity.state {
                let receiver = topology.name(blockage.ends.to);
                let sender = topology.name(blockage.ends.from);
                let cause = self.describe(blockage.obstacle);
                waits.push(format!("{receiver} waits for data from {sender}: {cause}"));
            }
        }
        waits
    }

    fn finish(mut self: Box<Self>, is_cut_short: bool) -> Result<Traffic> {
        for id in self.activities.ids() {
            self.book(id)?;
        }
        self.books.traffic.check_bytes(is_cut_short)?;
        let now = self.now();
        let mut traffic = self
            .books
            .close(self.fabric, &self.pricer.routes.ports, now)?;
        traffic.observations = self.pricer.watches.observations(self.key);
        traffic.limits = self.pricer.routes.limits;
        traffic.queue_pairs_per_nic = self.pricer.queue_pairs.most();
        Ok(traffic)
    }
}
