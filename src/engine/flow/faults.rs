//! Impairments that start and end, the routes round them, and the timeouts of those who wait.

use super::activity::{State, Work};
use super::chance::Failure;
use super::cost::Blockage;
use super::route::Obstacle;
use super::support::Doubt;
use super::{ActivityId, Event, FlowEngine};
use crate::error::{Error, Result};
use crate::fabric::Backoff;
use crate::topology::{Ends, LinkId};
use crate::units::{Instant, Share};
use std::rc::Rc;

impl FlowEngine<'_> {
    pub(super) fn schedule_next_change(&mut self) {
        if let Some(at) = self.fabric.scenario.next_change(self.queue.now()) {
            self.queue.push(at, Event::Change);
        }
    }

    pub(super) fn change_conditions(&mut self) -> Result<()> {
        let now = self.queue.now();
        let scenario = self.fabric.scenario;
        let earlier = self.conditions.present;
        self.conditions.follow_clock(now);
        self.add_new_ports();
        let ports = &mut self.pricer.routes.ports;
        for port in ports.follow_clock(now) {
            self.solver.set_capacity(port, ports[port].capacity());
        }
        self.reprice_all(earlier)?;
        if scenario.link_goes_down_or_up_at(now) {
            self.queue.push(
                now + scenario.fabric.reroute_after,
                Event::Reroute { as_of: now },
            );
        }
        // A flap that goes on for ever must not keep a stuck run alive.
        let may_move = self.awaited_events > 0 || self.solver.has_work();
        if may_move || self.pauses().any(|link| !self.never_drains(link)) {
            self.schedule_next_change();
        }
        Ok(())
    }

    /// Routing learns which links were down a while ago, and connections take the paths it finds.
    pub(super) fn reroute(&mut self, as_of: Instant) -> Result<()> {
        let earlier = self.conditions.present;
        self.conditions.avoid_links_down_at(as_of);
        self.pricer.routes.avoid_links_down_at(as_of);
        self.reprice_all(earlier)
    }

    fn reprice_all(&mut self, earlier: super::Conditions) -> Result<()> {
        for id in self.activities.ids() {
            let activity = &self.activities[id];
            let is_kept = self
                .conditions
                .present
                .keep(earlier, activity.cost.totals.is_impaired);
            if !is_kept && !matches!(activity.state, State::Arriving) {
                self.reprice(id)?;
            }
        }
        Ok(())
    }

    fn reprice(&mut self, id: ActivityId) -> Result<()> {
        let now = self.queue.now();
        self.work += 1;
        let cost = match self.activities[id].work {
            Work::Part { operation, part } => {
                self.cost_of(self.operations[operation].plan, part)?
            }
            Work::Flow { flow, .. } => Rc::new(self.pricer.price_flow(&flow)?),
        };
        self.book(id)?;
        let activity = &mut self.activities[id];
        activity.cost = cost;
        if matches!(activity.state, State::Queued) {
            return Ok(());
        }
        let State::Blocked {
            blockage, since, ..
        } = activity.state
        else {
            self.solver.remove(id);
            self.send(id);
            return Ok(());
        };
        let was_paused = matches!(blockage.obstacle, Obstacle::Paused(_));
        let is_open = activity.cost.totals.blockage.is_none();
        let left_s = activity.left_at(now) * activity.cost.sending_s;
        let gap_shows = (now - since).seconds() < blockage.grace_s.min(left_s);
        if was_paused || (is_open && gap_shows) {
            self.send(id);
        }
        Ok(())
    }

    pub(super) fn block(&mut self, id: ActivityId, blockage: Blockage, timeouts: u32) {
        let now = self.queue.now();
        let state = State::Blocked {
            blockage,
            since: now,
            timeouts,
        };
        self.activities[id].set_state(state, now);
        self.activities[id].wake_at = None;
        self.books.doubts.raise(Doubt::Outage);
        if !matches!(blockage.obstacle, Obstacle::Paused(_)) {
            let backoff = Backoff::new(&self.fabric.scenario.transport, blockage.timeout);
            self.wake(id, now + backoff.after(timeouts));
        }
    }

    /// A blocked activity's timer has run out for the `count`th time in a row.
    pub(super) fn time_out(
        &mut self,
        id: ActivityId,
        blockage: Blockage,
        count: u32,
    ) -> Result<()> {
        self.books.count_timeout();
        let backoff = Backoff::new(&self.fabric.scenario.transport, blockage.timeout);
        if count >= backoff.most_in_a_row() {
            let cause = self.describe(blockage.obstacle);
            return Err(self.gave_up(blockage.ends, backoff, &cause));
        }
        match self.activities[id].cost.totals.blockage {
            // The resend is lost too, and nothing follows it that could show the gap.
            Some(still) => self.block(
                id,
                Blockage {
                    grace_s: 0.0,
                    ..still
                },
                count,
            ),
            None => self.send(id),
        }
        Ok(())
    }

    /// The links into stalled NICs that hold up some activity.
    pub(super) fn pauses(&self) -> impl Iterator<Item = LinkId> {
        self.activities
            .iter()
            .filter_map(|(_, activity)| match activity.state {
                State::Blocked {
                    blockage:
                        Blockage {
                            obstacle: Obstacle::Paused(link),
                            ..
                        },
                    ..
                } => Some(link),
                _ => None,
            })
    }

    pub(super) fn never_drains(&self, link: LinkId) -> bool {
        let now = self.queue.now();
        self.fabric.impairments(link).any(|(_, impairment)| {
            impairment.stalled && impairment.end().is_none() && impairment.is_active(now)
        })
    }

    pub(super) fn describe(&self, obstacle: Obstacle) -> String {
        let topology = &self.fabric.topology;
        match obstacle {
            Obstacle::Down(link) => {
                let link = topology.link_name(link);
                format!("{link} is down, and routing has found no way round it")
            }
            Obstacle::Dropping(link) => format!("{} loses every packet", topology.link_name(link)),
            Obstacle::Paused(link) => {
                let nic = topology.name(topology.ends(link).1);
                format!("{nic} is stalled, and pauses {}", topology.link_name(link))
            }
        }
    }

    pub(super) fn lost_too_often(&self, failure: Failure) -> Error {
        let cause = format!(
            "the path loses {} of its packets; \
             mend it, or raise transport.retries or transport.timeout",
            Share(failure.loss)
        );
        self.gave_up(failure.ends, failure.backoff, &cause)
    }

    fn gave_up(&self, ends: Ends, backoff: Backoff, cause: &str) -> Error {
        let topology = &self.fabric.topology;
        let (from, to) = ends.nics.unwrap_or((ends.from, ends.to));
        Error::job_failed(format!(
            "at {}, {} gave up sending to {} after {backoff}, so {} waits for good: {cause}",
            self.queue.now(),
            topology.name(from),
            topology.name(to),
            topology.name(ends.to),
        ))
    }
}
