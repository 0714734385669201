//! One random history of a long run: its work, checkpoints, failures and restarts.

use super::LongRun;
use crate::event::Key;
use crate::scenario::Reliability;
use rand::RngExt;
use rand_distr::Exp1;
use std::collections::VecDeque;

/// Failures per second, over the whole job.
#[derive(Debug, Clone, Copy)]
pub(super) struct FailureRates {
    /// Failures that take a node out of service.
    pub(super) node: f64,
    /// Failures of uplinks, which only stop the job.
    pub(super) uplink: f64,
}

impl FailureRates {
    pub(super) fn total(self) -> f64 {
        self.node + self.uplink
    }
}

/// The random process from which histories are drawn.
pub(super) struct Process<'a> {
    pub(super) settings: &'a Reliability,
    pub(super) rates: FailureRates,
    /// The work between two checkpoints.
    pub(super) interval_s: f64,
    /// The job's relative speed for each number of nodes replaced, from none to all the spares.
    pub(super) speeds: Vec<f64>,
}

impl Process<'_> {
    /// Draws one history, and adds it to `mean` with this weight.
    pub(super) fn add_history(&self, key: Key, weight: f64, mean: &mut LongRun) {
        let duration_s = self.settings.duration.0;
        let share_per_s = weight / duration_s;
        let mut random = key.random();
        let mut now_s = 0.0;
        // When each node that is out of service will be back, earliest first.
        let mut repairs_s = VecDeque::<f64>::new();
        while now_s < duration_s {
            let until_failure_s = random.sample::<f64, _>(Exp1) / self.rates.total();
            let running_s = until_failure_s.min(duration_s - now_s);
            let reaches_end = running_s < until_failure_s;

            let cycle_s = self.interval_s + self.settings.checkpoint_time.0;
            let saved_s = (running_s / cycle_s).floor() * self.interval_s;
            let unsaved_s = (running_s % cycle_s).min(self.interval_s);
            let lost_s = if reaches_end { 0.0 } else { unsaved_s };
            let kept_s = saved_s + unsaved_s - lost_s;
            let speed = self.speeds[repairs_s.len()];
            mean.goodput += kept_s * speed * share_per_s;
            mean.placement_share += kept_s * (1.0 - speed) * share_per_s;
            mean.lost_work_share += lost_s * share_per_s;
            mean.checkpoint_share += (running_s - kept_s - lost_s) * share_per_s;
            now_s += running_s;
            if reaches_end {
                break;
            }

            mean.failures += weight;
            repairs_s.retain(|&back_s| back_s > now_s);
            let takes_node = random.random::<f64>() * self.rates.total() < self.rates.node;
            if takes_node {
                let repair_time = self.settings.repair_time;
                repairs_s.push_back(repair_time.map_or(f64::INFINITY, |repair| now_s + repair.0));
            }
            let ready_s = self.wait_for_nodes(now_s, &mut repairs_s);
            let resumed_s = (ready_s + self.settings.restart_time.0).min(duration_s);
            mean.restart_share += (resumed_s - now_s) * share_per_s;
            now_s = resumed_s;
        }
    }

    /// Returns when the job has enough nodes to restart. With no spare left it waits for the next
    /// repair, unless the scenario gives no repair time.
    fn wait_for_nodes(&self, now_s: f64, repairs_s: &mut VecDeque<f64>) -> f64 {
        let spares = self.speeds.len() - 1;
        if repairs_s.len() <= spares {
            return now_s;
        }
        match repairs_s.pop_front() {
            Some(back_s) if back_s.is_finite() => back_s,
            _ => now_s,
        }
    }
}
