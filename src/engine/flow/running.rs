//! The life of an activity: it begins, sends at the rate that the solver gives it, and arrives.

use super::activity::{Activity, State, Work};
use super::chance::Naming;
use super::cost::Cost;
use super::parts::PartId;
use super::{ActivityId, Event, FlowEngine};
use crate::engine::{Notice, OperationId, PlanId, Signal};
use crate::error::Result;
use crate::units::{Duration, Instant};
use std::rc::Rc;

impl FlowEngine<'_> {
    /// One of a part's inputs is there at `at`.
    pub(super) fn supply(&mut self, operation: OperationId, part: PartId, at: Instant) {
        if let Some(ready_at) = self.operations[operation].supply(part, at) {
            self.schedule(ready_at, Event::Begin { operation, part });
        }
    }

    /// The cost of a part under the present conditions.
    pub(super) fn cost_of(&mut self, plan: PlanId, part: PartId) -> Result<Rc<Cost>> {
        let prepared = &mut self.plans[plan];
        if let Some(costs) = prepared.costs.get(self.conditions.present) {
            return Ok(Rc::clone(&costs[part]));
        }
        let costs = self.pricer.price_plan(&prepared.plan, &prepared.parts)?;
        let cost = Rc::clone(&costs[part]);
        prepared.costs.insert(self.conditions.present, costs);
        self.work += prepared.plan.schedule.streams.len();
        Ok(cost)
    }

    pub(super) fn begin_part(&mut self, id: OperationId, part: PartId) -> Result<()> {
        let now = self.queue.now();
        let cost = self.cost_of(self.operations[id].plan, part)?;
        let operation = &self.operations[id];
        let mut left = 1.0;
        if let Some(shares) = cost.shares {
            let layout = &self.plans[operation.plan].plan.layout;
            left = operation.left_after_head_start(layout, shares, cost.sending_s, now);
            self.books.allow_head_start((1.0 - left) * cost.sending_s);
        }
        let work = Work::Part {
            operation: id,
            part,
        };
        self.start(Activity::new(
            work,
            Naming::Operation(operation.key),
            cost,
            left,
            now,
        ));
        Ok(())
    }

    pub(super) fn start(&mut self, activity: Activity) {
        self.books.traffic.submit(activity.cost.bytes);
        let id = self.activities.insert(activity);
        self.add_new_ports();
        let wait = self.first_wait(id);
        if wait == Duration::ZERO {
            return self.send(id);
        }
        let now = self.queue.now();
        self.activities[id].set_state(State::Queued, now);
        self.wake(id, now + wait);
    }

    /// Gives an activity that has no share of its ports one, unless its way is blocked.
    pub(super) fn send(&mut self, id: ActivityId) {
        self.add_new_ports();
        let activity = &mut self.activities[id];
        if let Some(blockage) = activity.cost.totals.blockage {
            return self.block(id, blockage, 0);
        }
        let chance = activity.cost.chance.as_ref();
        let draw = chance.map(|chance| chance.draw(self.fabric, self.key, activity.naming));
        activity.draw = draw.unwrap_or_default();
        activity.set_state(State::Sending { rate: 0.0 }, self.queue.now());
        self.solver.add(id, activity.demand());
    }

    /// Tells the solver of the ports that pricing has opened.
    pub(super) fn add_new_ports(&mut self) {
        let ports = &self.pricer.routes.ports;
        for index in self.solver.port_count()..ports.len() {
            self.solver.add_port(ports[index.into()].capacity());
        }
    }

    pub(super) fn solve(&mut self) {
        let now = self.queue.now();
        self.is_solve_queued = false;
        self.work += self.solver.solve();
        while let Some((id, rate)) = self.solver.pop_change() {
            self.activities[id].set_state(State::Sending { rate }, now);
            self.doubt_share(id);
            self.keep_sending(id);
        }
    }

    fn keep_sending(&mut self, id: ActivityId) {
        let review_at = self.next_review(id).max(self.queue.now());
        self.wake(id, review_at.min(self.activities[id].sent_at()));
    }

    /// Makes sure that the activity is looked at by `at`.
    pub(super) fn wake(&mut self, id: ActivityId, at: Instant) {
        let wake_at = &mut self.activities[id].wake_at;
        if wake_at.is_none_or(|planned| at < planned) {
            *wake_at = Some(at);
            self.schedule(at, Event::Wake(id));
        }
    }

    pub(super) fn look_at(&mut self, id: ActivityId) -> Result<()> {
        let now = self.queue.now();
        let Some(activity) = self.activities.get_mut(id) else {
            return Ok(());
        };
        if activity.wake_at.take_if(|at| *at == now).is_none() {
            return Ok(());
        }
        match activity.state {
            State::Queued => self.send(id),
            // The solver is yet to give it a rate, and then wakes it.
            State::Sending { rate: 0.0 } => {}
            State::Sending { .. } if activity.sent_at() > now => {
                if self.next_review(id) <= now {
                    self.review(id);
                }
                self.keep_sending(id);
            }
            State::Sending { .. } => {
                self.raise_doubts(id);
                let queueing = self.queueing_latency(id);
                let lead = self.lead_in_last_round(id);
                self.activities[id].set_state(State::Arriving, now);
                self.solver.remove(id);
                self.book(id)?;
                let latency = self.activities[id].latency() + queueing;
                self.wake(id, now + (latency - lead.min(latency)));
            }
            State::Blocked {
                blockage, timeouts, ..
            } => self.time_out(id, blockage, timeouts + 1)?,
            State::Arriving => self.deliver(id)?,
        }
        Ok(())
    }

    /// Counts what an activity has sent at its present cost. The job fails if that used up retries.
    pub(super) fn book(&mut self, id: ActivityId) -> Result<()> {
        let activity = &mut self.activities[id];
        let share = activity.take_unbooked(self.queue.now());
        let cost = &activity.cost;
        self.pricer.routes.ports.carry(&cost.loads, share);
        self.books.add(cost, activity.draw, share);
        let chance = cost.chance.as_ref();
        match chance.and_then(|chance| chance.failure(self.key, activity.naming, share)) {
            Some(failure) => Err(self.lost_too_often(failure)),
            None => Ok(()),
        }
    }

    fn deliver(&mut self, id: ActivityId) -> Result<()> {
        let activity = self.activities.remove(id);
        let time = activity.started..self.queue.now();
        self.books.traffic.deliver(activity.cost.bytes);
        match activity.work {
            Work::Flow { flow, token } => {
                self.notices
                    .push_back(Notice::Signal(token, Signal::Arrived));
                self.books.record_flow(&flow, time)
            }
            Work::Part { operation, part } => {
                let prepared = &self.plans[self.operations[operation].plan];
                let streams = &prepared.parts.list[part].streams;
                self.books.record_streams(&prepared.plan, streams, time)?;
                self.deliver_part(operation, part);
                Ok(())
            }
        }
    }

    fn deliver_part(&mut self, operation: OperationId, part: PartId) {
        let now = self.queue.now();
        let plan = self.operations[operation].plan;
        self.operations[operation].delivered_parts += 1;
        for index in 0..self.plans[plan].parts.list[part].followers.len() {
            self.supply(
                operation,
                self.plans[plan].parts.list[part].followers[index],
                now,
            );
        }
        for index in 0..self.plans[plan].parts.list[part].members.len() {
            let member = self.plans[plan].parts.list[part].members[index];
            match self.operations[operation].deliver_to(member) {
                Some(start) if start > now => {
                    self.schedule(start, Event::Finish { operation, member })
                }
                Some(_) => self.finish_member(operation, member),
                None => {}
            }
        }
    }

    pub(super) fn finish_member(&mut self, id: OperationId, member: u32) {
        let operation = &mut self.operations[id];
        self.notices
            .push_back(Notice::Signal(operation.token, Signal::Finished { member }));
        if operation.finish_member() {
            self.operations.remove(id);
        }
    }
}
