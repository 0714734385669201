//! What go-back-N loses to queues that it shares with other work.
//!
//! A loss discards all that is in flight. On a free route that is one round trip's worth. Where
//! two senders collide, their queue holds their whole windows, and so each loss costs far more.

use super::FlowEngine;
use super::activity::Activity;
use super::queueing::HELD_BACK;
use super::solver::Load;

impl FlowEngine<'_> {
    /// By what factor such collisions lengthen an activity's sending at present.
    pub(super) fn collision_slowdown(&self, activity: &Activity) -> f64 {
        if !activity.cost.totals.suffers_in_queues() {
            return 1.0;
        }
        let ports = &self.pricer.routes.ports;
        let at_switches = activity
            .cost
            .loads
            .iter()
            .filter(|load| ports[load.port].is_switch);
        at_switches
            .map(|load| self.slowdown_at(load, activity))
            .fold(1.0, f64::max)
    }

    fn slowdown_at(&self, load: &Load, activity: &Activity) -> f64 {
        // The others send in bursts, at their senders' rate, between their own stalls.
        let mut burst_rate = 0.0;
        let mut mean_rate = 0.0;
        for (user, connections) in self.solver.users_of(load.port) {
            let other = &self.activities[user];
            if !other.work.is_beside(activity.work) {
                let bytes = connections * other.cost.connection_bytes;
                burst_rate += bytes / other.cost.queueing.source_s;
                mean_rate += bytes * other.rate();
            }
        }
        let cost = &activity.cost;
        let offered_rate = burst_rate + load.bytes / cost.sending_s;
        let overload = offered_rate / self.pricer.routes.ports[load.port].capacity();
        if burst_rate == 0.0 || overload <= HELD_BACK {
            return 1.0;
        }
        let colliding_share = (mean_rate / burst_rate * overload).min(1.0);
        let colliding_pace = 1.0 / (overload * cost.totals.queued_sendings);
        1.0 / (1.0 - colliding_share + colliding_share * colliding_pace)
    }
}
