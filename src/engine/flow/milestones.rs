//! What follows from a delivery: members finish, later phases open, and transfers are counted.

use super::phase::Listener;
use super::step::instant;
use super::transfer::{Activity, Transfer, Work};
use super::{Event, FlowEngine, TransferId};
use crate::engine::{Notice, OperationId, Signal};
use crate::error::Result;
use crate::units::{Duration, Instant};
use std::rc::Rc;

impl FlowEngine<'_> {
    /// Makes sure that a transfer wakes at a time, and no sooner.
    pub(super) fn wake_at(&mut self, id: TransferId, time_s: f64) {
        let mut at = instant(time_s).max(self.queue.now());
        while at.seconds() < time_s {
            at += Duration(1 + at.elapsed().0 / (1 << 52));
        }
        if std::mem::replace(&mut self.transfers[id].wakes_at, at) != at {
            self.schedule(at, Event::Wake(id));
        }
    }

    /// Tells a listener of an operation that what it waits for happens at `at`.
    pub(super) fn tell(&mut self, operation: OperationId, listener: Listener, at: Instant) {
        let (Listener::Need { phase, gate } | Listener::Sender { phase, gate }) = listener else {
            return self.deliver_to(operation, listener);
        };
        let Some(id) = self.operations[operation].transfers[phase as usize] else {
            return;
        };
        let opens_s = match listener {
            Listener::Sender { .. } => self.transfers[id].add_sender(gate, at.seconds()),
            _ => self.transfers[id].meet_need(gate, at.seconds()),
        };
        if let Some(opens_s) = opens_s {
            self.wake_at(id, opens_s);
        }
    }

    fn deliver_to(&mut self, operation: OperationId, listener: Listener) {
        let Listener::Member(member) = listener else {
            return;
        };
        if let Some(start) = self.operations[operation].deliver_to(member) {
            // The operation lasts until all listeners of this milestone have heard.
            self.schedule(
                start.max(self.queue.now()),
                Event::Finish { operation, member },
            );
        }
    }

    pub(super) fn finish_member(&mut self, id: OperationId, member: u32) {
        let operation = &mut self.operations[id];
        let notice = Notice::Signal(operation.token, Signal::Finished { member });
        self.notices.push_back(notice);
        if !operation.finish_member() {
            return;
        }
        for transfer in self.operations.remove(id).transfers.into_iter().flatten() {
            // No member is left to hear of the milestones that remain.
            let transfer = &mut self.transfers[transfer];
            transfer.milestones.fill(None);
            transfer.milestones_left = 0;
        }
    }

    /// Schedules the milestones that the latest solution has moved.
    pub(super) fn time_milestones(&mut self, id: TransferId) {
        let now = self.queue.now();
        for milestone in 0..self.transfers[id].milestones.len() {
            let transfer = &mut self.transfers[id];
            let Some(earlier) = transfer.milestones[milestone] else {
                continue;
            };
            let at = transfer.milestone_at(milestone).max(now);
            transfer.milestones[milestone] = Some(at);
            if at != earlier && at != Instant::NEVER {
                self.schedule(at, Event::Milestone(id, milestone as u32));
            }
        }
    }

    /// A milestone is reached, unless a later solution has moved it.
    pub(super) fn reach(&mut self, id: TransferId, milestone: usize) -> Result<()> {
        let now = self.queue.now();
        let Some(transfer) = self.transfers.get_mut(id) else {
            return Ok(());
        };
        let due = transfer.milestones.get_mut(milestone);
        if due.and_then(|due| due.take_if(|at| *at == now)).is_none() {
            return Ok(());
        }
        transfer.milestones_left -= 1;
        let is_last = transfer.milestones_left == 0;
        if is_last {
            let transfer = &self.transfers[id];
            let mut randomness = transfer.phase.randomness.iter();
            let failure =
                randomness.find_map(|random| random.failure(self.key, transfer.naming, 1.0));
            if let Some(failure) = failure {
                return Err(self.lost_too_often(failure));
            }
            self.record(id)?;
        }
        let transfer = &self.transfers[id];
        match transfer.work {
            Work::Flow { token, .. } => {
                let notice = Notice::Signal(token, Signal::Arrived);
                self.notices.push_back(notice);
            }
            Work::Phase {
                operation, phase, ..
            } => {
                let listeners = Rc::clone(&transfer.phase);
                for &listener in listeners.listeners.of(milestone) {
                    self.tell(operation, listener, now);
                }
                if is_last {
                    self.operations[operation].transfers[phase as usize] = None;
                }
            }
        }
        self.retire_if_over(id)
    }

    /// Records the messages of a transfer whose milestones are all reached.
    fn record(&mut self, id: TransferId) -> Result<()> {
        if !self.accounts.records_messages() {
            return Ok(());
        }
        let now = self.queue.now();
        let transfer = &self.transfers[id];
        let time = |stream: usize| {
            let [start, end] = transfer
                .span_s(stream)
                .map(|time_s| instant(time_s).min(now));
            start..end
        };
        let (plan, phase) = match transfer.work {
            Work::Flow { flow, .. } => return self.accounts.record_flow(&flow, time(0)),
            Work::Phase { plan, phase, .. } => (&self.plans[plan].plan, phase),
        };
        let mut start = now;
        for (stream, identity) in transfer.phase.identities.iter().enumerate() {
            start = start.min(time(stream).start);
            (self.accounts).record_streams(plan, identity.number.into_iter(), time(stream))?;
        }
        // Sends to everyone wait for an inbox in the second phase.
        let fan_outs = (0..).zip(&plan.schedule.streams).filter(|(_, stream)| {
            stream.fixed_receiver().is_none() && stream.needs.len() == phase as usize
        });
        (self.accounts).record_streams(plan, fan_outs.map(|(id, _)| id), start..now)
    }

    /// Accounts a transfer and lets it go, if it is delivered and everyone has heard.
    pub(super) fn retire_if_over(&mut self, id: TransferId) -> Result<()> {
        let transfer = &self.transfers[id];
        if transfer.is_done()
            && transfer.milestones_left == 0
            && transfer.activity == Activity::Resting
        {
            let transfer = self.transfers.remove(id);
            self.account_for(transfer);
        }
        Ok(())
    }

    pub(super) fn account_for(&mut self, mut transfer: Transfer) {
        if !transfer.has_begun {
            return;
        }
        transfer.carry(&mut self.compiler.routes.ports, 1.0);
        self.accounts.add(&transfer);
        if let Some(throttles) = &mut self.throttles {
            transfer.return_throttles(throttles);
        }
    }
}
