//! Looks at each activity for what the flow level leaves out.

use super::activity::Work;
use super::queueing::HELD_BACK;
use super::support::{Doubt, experts_may_collide};
use super::{ActivityId, FlowEngine};
use crate::scenario::{Op, Workload};

impl FlowEngine<'_> {
    /// Looks at an activity that is about to send its last byte.
    pub(super) fn raise_doubts(&mut self, id: ActivityId) {
        let activity = &self.activities[id];
        let cost = &activity.cost;
        if cost.totals.outer_bytes == 0.0 {
            return;
        }
        let sent_s = (self.queue.now() - activity.started).seconds();
        let is_held_back = cost.queueing.is_held_back(sent_s);
        let mut doubts = Vec::new();
        if self.fabric.has_buffers {
            doubts.push(Doubt::Buffers);
        }
        if is_held_back && cost.totals.worst_path_loss > 0.0 {
            let window_share = (cost.queueing.window_bytes / cost.connection_bytes).min(1.0);
            if window_share * sent_s > cost.totals.lossiest_timeout_s {
                doubts.push(Doubt::QueueOutlastsTimeout);
            }
        }
        let was_slowed_by_others = sent_s > HELD_BACK * cost.sending_s;
        if was_slowed_by_others && self.fabric.topology.nics_forward {
            doubts.push(Doubt::ContendedForwarding);
        }
        let collides = is_held_back && experts_may_collide(self.fabric.scenario);
        if was_slowed_by_others && collides && self.is_expert_exchange(activity.work) {
            doubts.push(Doubt::CollidingExperts);
        }
        for doubt in doubts {
            self.books.doubts.raise(doubt);
        }
    }

    fn is_expert_exchange(&self, work: Work) -> bool {
        let Work::Part { operation, .. } = work else {
            return false;
        };
        let plan = &self.plans[self.operations[operation].plan].plan;
        let workloads = &self.fabric.scenario.workloads;
        let workload = workloads.get(usize::from(plan.job));
        plan.call.op == Op::AllToAll && workload.and_then(Workload::training).is_some()
    }

    /// Looks at an activity that has just been given a rate.
    pub(super) fn doubt_share(&mut self, id: ActivityId) {
        if matches!(self.activities[id].work, Work::Flow { .. })
            && !self.books.doubts.has(Doubt::FlowInSeveralQueues)
            && self.has_unlike_queues(id)
        {
            self.books.doubts.raise(Doubt::FlowInSeveralQueues);
        }
    }

    /// Whether an activity waits at two switch ports that do not have the same users.
    fn has_unlike_queues(&self, id: ActivityId) -> bool {
        let ports = self.activities[id].cost.loads.iter().map(|load| load.port);
        let users_of = |port| self.solver.users_of(port).map(|(user, _)| user);
        let mut queues = ports.filter(|&port| self.has_queue(port) && users_of(port).count() > 1);
        let Some(first) = queues.next() else {
            return false;
        };
        let is_stranger = |user| users_of(first).all(|known| known != user);
        queues.any(|port| users_of(port).any(is_stranger))
    }
}
