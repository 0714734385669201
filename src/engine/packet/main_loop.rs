//! Advances the cluster window by window, and keeps the workload's events in exact time order.
//!
//! A delivery may release a message on any host at the same instant, so the workload has no
//! lookahead. Within a window it therefore goes first, together with the few hosts that may deliver
//! a message before the window ends. These are *watched*: each runs only up to the next thing that
//! could concern it. Then all hosts run to the window's end, with the messages that they have been
//! handed as timed events, and then all switches. A message whose software delay is at least a window
//! is known a window ahead, and needs no watch.

use super::partitioning::{PartitionId, Side};
use super::reports::Pending;
use super::{PacketNetwork, diagnosis};
use crate::engine::TimeoutWait;
use crate::engine::messages::Report;
use crate::engine::traffic::{check_clock, self_check_failed};
use crate::error::Result;
use crate::units::{Duration, Instant};

/// Some milliseconds of work, after which the caller may report progress or cancel.
const EVENTS_PER_TICK: u64 = 1 << 17;
/// A search for a pause cycle reads every paused queue, so it is rarer than a tick.
const EVENTS_PER_CYCLE_SEARCH: u64 = EVENTS_PER_TICK * 32;

impl PacketNetwork<'_> {
    /// Runs until there is something to tell. `None` means that nothing can move any more.
    pub(super) fn next_report(&mut self) -> Result<Option<Report>> {
        loop {
            let events = self.cluster.collected.traffic.counters.events;
            if events >= self.next_tick {
                self.next_tick = events + EVENTS_PER_TICK;
                return Ok(Some(Report::Tick));
            }
            let end = self.cluster.window_end(Side::Hosts);
            let horizon = end.min(self.cluster.tables[Side::Hosts as usize].valid_until());
            let report_at = self.reports.next_time();
            let watch_at = self.watches.next_time();
            // The reports of one instant are told together, before any host acts on the first.
            if report_at < horizon && (report_at < watch_at || report_at == self.now) {
                return self.tell(report_at);
            }
            if watch_at < horizon {
                self.run_watched_host(report_at.min(horizon.saturating_sub(Duration(1))))?;
            } else if horizon < end {
                self.run_side(Side::Hosts, horizon)?;
                self.update_tables(Side::Hosts, horizon);
            } else if !self.finish_window()? {
                let latest = self
                    .cluster
                    .partitions
                    .iter()
                    .map(|partition| partition.now());
                self.now = latest.fold(self.now, Instant::max);
                diagnosis::check_for_pause_cycle(&self.cluster, self.now)?;
                return Ok(None);
            }
        }
    }

    fn tell(&mut self, at: Instant) -> Result<Option<Report>> {
        check_clock(at)?;
        self.now = at;
        self.cluster.collected.traffic.counters.events += 1;
        Ok(self.reports.pop().map(|pending| {
            if let Some(connection) = pending.connection {
                self.cluster.shared.directory[connection]
                    .messages
                    .pop_front();
            }
            pending.report
        }))
    }

    /// Watches a host that does nothing before `from`, if it may deliver in this window.
    pub(super) fn watch(&mut self, host: PartitionId, from: Instant) {
        let at = self.cluster.partitions[host].reassemblies.bound().max(from);
        if at < self.cluster.window_end(Side::Hosts) {
            self.watches.add(at, host);
        }
    }

    /// Runs the first watched host, no further than `latest` and the next watch.
    fn run_watched_host(&mut self, latest: Instant) -> Result<()> {
        let Some(host) = self.watches.pop() else {
            return Ok(());
        };
        let until = latest.min(self.watches.next_time()) + Duration(1);
        self.cluster.run_host(host, until);
        let partition = &mut self.cluster.partitions[host];
        let next = partition.next_time();
        if next < self.cluster.window_end(Side::Hosts) {
            self.cluster.partitions[host].reassemblies.raise_bound(next);
            self.watch(host, next);
        }
        self.take_collected(self.now)
    }

    /// Runs a side up to a time before which no host can deliver a message.
    fn run_side(&mut self, side: Side, until: Instant) -> Result<()> {
        self.cluster.run_side(side, until);
        self.take_collected(until)
    }

    /// Queues the deliveries that hosts have found, none of which may be before `earliest`.
    fn take_collected(&mut self, earliest: Instant) -> Result<()> {
        for (host, delivery) in self.cluster.collected.deliveries.drain(..) {
            if delivery.at < earliest {
                return Err(self_check_failed("a message was delivered in the past"));
            }
            if !delivery.is_whole {
                return Err(self_check_failed("a message arrived with the wrong size"));
            }
            let pending = Pending {
                report: Report::Delivered(delivery.transfer),
                connection: Some(delivery.connection),
            };
            self.reports.push(delivery.at, Some(host), pending);
        }
        if self.cluster.collected.timeouts.is_empty() {
            return Ok(());
        }
        let mut timeouts = std::mem::take(&mut self.cluster.collected.timeouts);
        timeouts.sort_by_key(|timeout| timeout.at);
        for timeout in timeouts.iter().filter(|timeout| timeout.has_lost) {
            if let Some(nics) = self.connections.all[timeout.connection].ends.nics {
                let time = timeout.since..timeout.at;
                self.cluster
                    .collected
                    .traffic
                    .note_timeout_wait(TimeoutWait { nics, time });
            }
        }
        let mut timeouts = timeouts.into_iter();
        timeouts.try_for_each(|timeout| diagnosis::check(&self.cluster, &self.connections, timeout))
    }

    fn update_tables(&mut self, side: Side, now: Instant) {
        let tables = &mut self.cluster.tables[side as usize];
        if now < tables.valid_until() {
            return;
        }
        tables.update(now);
        if side == Side::Hosts {
            self.connections.reroute(&mut self.cluster);
        }
    }

    fn run_leaves(&mut self, until: Instant) -> Result<()> {
        let mut reached = self.cluster.window_start(Side::Leaves);
        while reached < until {
            self.update_tables(Side::Leaves, reached);
            reached = until.min(self.cluster.tables[Side::Leaves as usize].valid_until());
            self.run_side(Side::Leaves, reached)?;
        }
        Ok(())
    }

    /// Ends the current window, and begins the next that has any work. Returns whether one has.
    fn finish_window(&mut self) -> Result<bool> {
        let end = self.cluster.window_end(Side::Hosts);
        self.run_side(Side::Hosts, end)?;
        self.run_leaves(self.cluster.window_end(Side::Leaves))?;
        self.connections.sweep(&mut self.cluster);
        let events = self.cluster.collected.traffic.counters.events;
        if events >= self.next_cycle_search {
            self.next_cycle_search = events + EVENTS_PER_CYCLE_SEARCH;
            diagnosis::check_for_pause_cycle(&self.cluster, end)?;
        }

        let report_at = Some(self.reports.next_time()).filter(|&at| at != Instant::NEVER);
        let report_window = report_at.map(|at| self.cluster.windows().locate(Side::Hosts, at).0);
        let packet_window = self.cluster.inboxes.end_window();
        let Some(window) = packet_window.into_iter().chain(report_window).min() else {
            return Ok(false);
        };
        let start = self.cluster.windows().start(Side::Hosts, window);
        check_clock(start)?;
        if let Some(every) = self.sample_interval {
            self.cluster.collected.traffic.check_samples(start, every)?;
        }
        self.cluster.inboxes.begin_window(window);
        self.update_tables(Side::Hosts, start);
        for host in self.cluster.hosts_that_may_deliver() {
            self.cluster.partitions[host]
                .reassemblies
                .raise_bound(start);
            self.watch(host, start);
        }
        Ok(true)
    }

    /// The run has ended within a window, so the partitions that are behind catch up.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        self.run_side(Side::Hosts, self.now)?;
        self.run_leaves(self.now)
    }
}
