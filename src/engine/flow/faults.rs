//! Impairments that start and end, the routes round them, and the timeouts of those who wait.

use super::random::Failure;
use super::route::{Blockage, Obstacle};
use super::support::Caveat;
use super::transfer::{Activity, Blocked, Transfer, Work};
use super::{Event, FlowEngine, TransferId};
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
        let is_moved =
            |one: &Transfer| one.activity != Activity::Resting && one.phase.totals.is_impaired;
        if self
            .transfers
            .iter()
            .any(|(_, transfer)| is_moved(transfer))
        {
            self.end_step()?;
        }
        self.conditions.follow_clock(now);
        self.compiler.routes.ports.follow_clock(now);
        self.recompile(false)?;
        if scenario.link_goes_down_or_up_at(now) {
            self.queue.push(
                now + scenario.fabric.reroute_after,
                Event::Reroute { as_of: now },
            );
        }
        // A flap that goes on for ever must not keep a stuck run alive.
        let may_move = self.awaited_events > 0;
        if may_move || self.pauses().any(|link| !self.never_drains(link)) {
            self.schedule_next_change();
        }
        Ok(())
    }

    /// Routing learns which links were down a while ago, and connections take the paths it finds.
    pub(super) fn reroute(&mut self, as_of: Instant) -> Result<()> {
        self.conditions.avoid_links_down_at(as_of);
        self.compiler.routes.avoid_links_down_at(as_of);
        self.recompile(true)
    }

    /// Gives each transfer its phase under the present conditions, if it is impaired or if
    /// `routes_change`.
    fn recompile(&mut self, routes_change: bool) -> Result<()> {
        for id in self.transfers.ids() {
            let Some(transfer) = self.transfers.get(id) else {
                continue;
            };
            if transfer.is_done() || !(routes_change || transfer.phase.totals.is_impaired) {
                continue;
            }
            let phase = match transfer.work {
                Work::Phase { plan, phase, .. } => {
                    Rc::clone(&self.compiled(plan)?.phases[phase as usize])
                }
                Work::Flow { flow, .. } => Rc::new(self.compiler.compile_flow(&flow)?),
            };
            self.work += phase.streams.len();
            if phase.is_like(&self.transfers[id].phase) {
                continue;
            }
            if self.transfers[id].activity != Activity::Resting {
                self.end_step()?;
            }
            let now = self.queue.now();
            let Some(transfer) = self.transfers.get_mut(id).filter(|one| !one.is_done()) else {
                continue;
            };
            transfer.switch_to(phase, &mut self.compiler.routes.ports);
            transfer.draw_deviations(self.fabric, self.key, now.seconds());
            if transfer.has_begun {
                self.reopen_short_gaps(id);
                self.wake(id);
            }
        }
        Ok(())
    }

    /// A sender that still has packets to send when its route opens learns of the gap by a NAK.
    fn reopen_short_gaps(&mut self, id: TransferId) {
        let now = self.queue.now();
        let transfer = &self.transfers[id];
        let blocked = transfer.holds.blocked.iter();
        let reopened = blocked.filter(|&(&stream, blocked)| {
            let share = blocked
                .blockage
                .window_share
                .min(1.0 - transfer.sent_share(stream));
            let shows_gap = (now - blocked.since).seconds() < share * transfer.phase.totals.least_s;
            shows_gap && transfer.phase.blockage_of(stream).is_none()
        });
        for stream in reopened.map(|(&stream, _)| stream).collect::<Vec<_>>() {
            self.transfers[id].holds.unblock(stream, now.seconds());
        }
    }

    /// Stops the streams that have begun to send into a link that lets nothing through.
    pub(super) fn block_streams(&mut self, id: TransferId) {
        let now = self.queue.now();
        for place in 0..self.transfers[id].phase.blockages.len() {
            let transfer = &self.transfers[id];
            let (stream, blockage) = transfer.phase.blockages[place];
            let sends =
                transfer.opens_s(stream) <= now.seconds() && transfer.sent_share(stream) < 1.0;
            let is_known = transfer.holds.blocked.contains_key(&stream);
            if sends && !is_known && !matches!(blockage.obstacle, Obstacle::Paused(_)) {
                self.block(id, stream, blockage, 0);
            }
        }
    }

    fn block(&mut self, id: TransferId, stream: usize, blockage: Blockage, timeouts: u32) {
        let now = self.queue.now();
        let backoff = Backoff::new(&self.fabric.scenario.transport, blockage.timeout);
        let blocked = Blocked {
            blockage,
            since: now,
            timeouts,
            retry_at: now + backoff.after(timeouts),
        };
        self.transfers[id].holds.blocked.insert(stream, blocked);
        self.accounts.caveats.raise(Caveat::Outage);
        self.schedule(blocked.retry_at, Event::Retry(id, stream as u32));
    }

    /// A blocked stream's timer may have run out.
    pub(super) fn retry(&mut self, id: TransferId, stream: usize) -> Result<()> {
        let now = self.queue.now();
        let Some(transfer) = self.transfers.get(id) else {
            return Ok(());
        };
        let blocked = transfer.holds.blocked.get(&stream);
        let Some(&Blocked {
            blockage,
            timeouts,
            since,
            ..
        }) = blocked.filter(|one| one.retry_at == now)
        else {
            return Ok(());
        };
        self.accounts.count_timeout(blockage.ends, since..now);
        let backoff = Backoff::new(&self.fabric.scenario.transport, blockage.timeout);
        if timeouts + 1 >= backoff.most_in_a_row() {
            let cause = self.describe(blockage.obstacle);
            return Err(self.gave_up(blockage.ends, backoff, &cause));
        }
        match transfer.phase.blockage_of(stream) {
            Some(mut still) => {
                // The resend is lost too, and nothing follows it that could show the gap.
                still.window_share = 0.0;
                self.block(id, stream, still, timeouts + 1);
            }
            None => {
                self.transfers[id].holds.unblock(stream, now.seconds());
                self.wake(id);
            }
        }
        Ok(())
    }

    /// The connections that have something to send and cannot.
    pub(super) fn blockages(&self) -> impl Iterator<Item = Blockage> {
        let now_s = self.queue.now().seconds();
        self.transfers.iter().flat_map(move |(_, transfer)| {
            let waits = move |&&(stream, _): &&(usize, Blockage)| {
                transfer.opens_s(stream) <= now_s && transfer.span_s(stream)[1].is_infinite()
            };
            let blockages = transfer.phase.blockages.iter().filter(waits);
            blockages.map(|&(_, blockage)| blockage)
        })
    }

    /// The links into stalled NICs that hold up some stream.
    pub(super) fn pauses(&self) -> impl Iterator<Item = LinkId> {
        self.blockages()
            .filter_map(|blockage| match blockage.obstacle {
                Obstacle::Paused(link) => Some(link),
                Obstacle::Down(_) | Obstacle::Dropping(_) => None,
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
                format!("{link} is down, and routing has found no alternative path")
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
            "the path loses {} of its packets; reduce the loss, or raise transport.retries or \
             transport.timeout",
            Share(failure.loss)
        );
        self.gave_up(failure.ends, failure.backoff, &cause)
    }

    pub(super) fn gave_up(&self, ends: Ends, backoff: Backoff, cause: &str) -> Error {
        let topology = &self.fabric.topology;
        let (from, to) = ends.nics.unwrap_or((ends.from, ends.to));
        Error::job_failed(format!(
            "at {}, {} gave up sending to {} after {backoff}, so {} will never finish: {cause}",
            self.queue.now(),
            topology.name(from),
            topology.name(to),
            topology.name(ends.to),
        ))
    }
}
