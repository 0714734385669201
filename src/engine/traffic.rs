//! What every engine counts and records, and the checks that those counters must pass.

use super::Flow;
use super::holdups::{PauseLog, TimeoutWait};
use super::{ConnectionName, Expected, JobId};
use crate::collective::Merge;
use crate::error::{Error, Result};
use crate::fabric::{ConnectionLimits, Fabric};
use crate::topology::{DeviceId, Ends, LinkId};
use crate::units::{Bytes, Duration, Instant, Rate};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ops::Range;

/// Sampling stops here, so that a short interval cannot exhaust memory.
pub(super) const MOST_SAMPLES: usize = 20_000_000;
/// Connections beyond this many are not observed.
pub(super) const MOST_OBSERVATIONS: usize = 1 << 18;

/// Whole numbers for one run, and means over several.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub(crate) struct Counters<T = u64> {
    pub(crate) events: T,
    /// Packets times the links that each crossed.
    pub(crate) packet_hops: T,
    pub(crate) link_losses: T,
    pub(crate) buffer_drops: T,
    pub(crate) trimmed_packets: T,
    pub(crate) resent_packets: T,
    pub(crate) timeouts: T,
    /// PFC pause frames, or the times that a sender ran out of credits.
    pub(crate) pauses: T,
    pub(crate) ecn_marks: T,
}

impl<T: Copy> Counters<T> {
    pub(crate) fn combine<U: Copy, V>(
        self,
        other: Counters<U>,
        with: impl Fn(T, U) -> V,
    ) -> Counters<V> {
        Counters {
            events: with(self.events, other.events),
            packet_hops: with(self.packet_hops, other.packet_hops),
            link_losses: with(self.link_losses, other.link_losses),
            buffer_drops: with(self.buffer_drops, other.buffer_drops),
            trimmed_packets: with(self.trimmed_packets, other.trimmed_packets),
            resent_packets: with(self.resent_packets, other.resent_packets),
            timeouts: with(self.timeouts, other.timeouts),
            pauses: with(self.pauses, other.pauses),
            ecn_marks: with(self.ecn_marks, other.ecn_marks),
        }
    }
}

/// The bytes waiting at one port, or pool of ports, at one time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct QueueSample {
    pub(crate) time: Instant,
    /// A pool goes by its first link.
    pub(crate) link: LinkId,
    /// In a pool, this is the mean over its links.
    pub(crate) bytes: f64,
    pub(crate) is_paused: bool,
}

/// One delivered message, for timelines.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MessageRecord {
    pub(crate) job: JobId,
    /// The sending and the receiving GPU, counted over the whole cluster.
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) channel: u32,
    /// The message's index among those of its sender and channel. In a ring this is the step.
    pub(crate) index: u32,
    /// The offset of the message's bytes in the collective's buffer.
    pub(crate) offset: u64,
    pub(crate) bytes: u64,
    pub(crate) merge: Merge,
    pub(crate) sent: Instant,
    pub(crate) delivered: Instant,
    /// The packets that the connection retransmitted since it delivered the previous message. The
    /// flow level does not count them.
    pub(crate) resent_packets: u64,
}

impl MessageRecord {
    /// A plain flow as one message, from when it is sent until it is delivered.
    pub(super) fn of_flow(flow: &Flow, time: Range<Instant>) -> Self {
        Self {
            job: flow.job,
            from: flow.from,
            to: flow.to,
            channel: 0,
            index: flow.number,
            offset: 0,
            bytes: flow.bytes,
            merge: Merge::Copy,
            sent: time.start,
            delivered: time.end,
            resent_packets: 0,
        }
    }
}

/// What an operator could read from the counters and routes of one connection between NICs.
///
/// It holds nothing of the impairments.
#[derive(Debug, Clone)]
pub(crate) struct Observation {
    /// The fabric links that the connection used, with the share of its packets on each. Under
    /// spraying each link stands for its pool.
    pub(crate) links: SmallVec<[(LinkId, f32); 6]>,
    pub(crate) tally: Tally,
    /// What the PCIe links at its ends deliver when they are healthy.
    pub(crate) host_rate: Rate,
}

impl Observation {
    /// The observation of a connection between NICs, with no links yet.
    pub(super) fn new(fabric: &Fabric<'_>, ends: Ends, tally: Tally) -> Self {
        let mut host_rate = f64::INFINITY;
        if let Some((exit, entry)) = ends.nics {
            for (from, to) in [(ends.from, exit), (entry, ends.to)] {
                for link in fabric.topology.inner_path(from, to).into_iter().flatten() {
                    host_rate = host_rate.min(fabric.healthy_rate(link).0);
                }
            }
        }
        Self {
            links: SmallVec::new(),
            tally,
            host_rate: Rate(host_rate),
        }
    }
}

/// The counters of one connection.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    /// The packets sent, excluding retransmissions.
    pub(crate) packets: u64,
    /// How often the connection was given a message while idle.
    pub(crate) busy_periods: u64,
    /// The connection's NAKs and timeouts.
    pub(crate) recoveries: u64,
    /// How long the connection had something to deliver.
    pub(crate) busy: Duration,
    /// `busy` is counted up to here.
    counted_until: Instant,
}

impl Tally {
    #[inline]
    pub(super) fn begin_busy_period(&mut self, now: Instant) {
        if now >= self.counted_until {
            self.busy_periods += 1;
            self.counted_until = now;
        }
    }

    #[inline]
    pub(super) fn end_busy_period(&mut self, at: Instant) {
        self.busy += at.saturating_since(self.counted_until);
        self.counted_until = self.counted_until.max(at);
    }
}

/// Counts each NIC's queue pairs. A connection that is opened again is counted once.
#[derive(Default)]
pub(super) struct QueuePairs {
    known: FxHashSet<ConnectionName>,
    by_nic: FxHashMap<DeviceId, u32>,
    most: u32,
}

impl QueuePairs {
    pub(super) fn add(&mut self, connection: ConnectionName, nics: [DeviceId; 2], count: u32) {
        if self.known.insert(connection) {
            self.add_new(nics, count);
        }
    }

    /// Adds a connection that the caller knows has not been counted.
    pub(super) fn add_new(&mut self, nics: [DeviceId; 2], count: u32) {
        for nic in nics {
            let total = self.by_nic.entry(nic).or_default();
            *total += count;
            self.most = self.most.max(*total);
        }
    }

    /// The most on any NIC.
    pub(super) fn most(&self) -> u32 {
        self.most
    }
}

/// The largest window and the longest timeout of any real connection between NICs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct WidestLimits {
    pub(crate) window: Bytes,
    pub(crate) timeout: Duration,
    /// Whether the queue pairs' windows were too small to fill some connection's path.
    pub(crate) is_limited_by_queue_pairs: bool,
}

impl WidestLimits {
    /// Every engine calls this for each connection between NICs that it opens.
    pub(super) fn add(&mut self, limits: ConnectionLimits) {
        self.window = self
            .window
            .max(Bytes(limits.window.0 / u64::from(limits.bundled)));
        self.timeout = self.timeout.max(limits.timeout);
        self.is_limited_by_queue_pairs |= limits.is_limited_by_queue_pairs;
    }
}

/// What the network did in one run.
#[derive(Debug, Clone, Default)]
pub(crate) struct Traffic {
    pub(crate) counters: Counters,
    pub(crate) expected: Expected,
    /// The bytes on each link, with headers and resends.
    pub(crate) link_bytes: Vec<f64>,
    /// The longest queue of each link. The chunk level has none.
    pub(crate) peak_queue_bytes: Vec<u64>,
    /// The payload that was handed over to be sent.
    pub(crate) submitted_bytes: u64,
    /// The payload that has reached its GPU.
    pub(crate) delivered_bytes: u64,
    /// The share of packets that the worst route loses on its links.
    pub(crate) worst_path_loss: f64,
    pub(crate) limits: WidestLimits,
    /// Why this run may be further from the truth than its level promises, in sentences.
    pub(crate) caveats: Vec<String>,
    /// The payload of the largest chunk on a contended connection, or zero if there was none.
    pub(crate) largest_chunk: u64,
    /// Whether any connection sent whole messages.
    pub(crate) sent_whole_messages: bool,
    /// The most on any NIC, sending and receiving.
    pub(crate) queue_pairs_per_nic: u32,
    /// The links that were paused. `Traffic::paused` reads a link's log.
    pub(crate) pause_logs: BTreeMap<LinkId, PauseLog>,
    /// The waits for timeouts that a loss or an outage caused.
    pub(crate) timeout_waits: Vec<TimeoutWait>,
    /// The links whose buffers dropped packets, with how many.
    pub(crate) dropping_links: Vec<(LinkId, u64)>,
    pub(crate) observations: Vec<Observation>,
    /// Only ports with a queue or a pause are listed.
    pub(crate) queues: Vec<QueueSample>,
    /// The messages in the order sent, if they were recorded.
    pub(crate) messages: Vec<MessageRecord>,
}

impl Traffic {
    /// Whether there were too many connections to observe them all.
    pub(crate) fn is_partly_observed(&self) -> bool {
        self.observations.len() >= MOST_OBSERVATIONS
    }

    /// The totals wrap round, since only their difference is checked.
    #[inline]
    pub(super) fn submit(&mut self, bytes: u64) {
        self.submitted_bytes = self.submitted_bytes.wrapping_add(bytes);
    }

    #[inline]
    pub(super) fn deliver(&mut self, bytes: u64) {
        self.delivered_bytes = self.delivered_bytes.wrapping_add(bytes);
    }

    pub(super) fn wants_observations(&self) -> bool {
        self.observations.len() < MOST_OBSERVATIONS
    }

    /// Refuses to go on sampling queues past the limit.
    pub(super) fn check_samples(&self, now: Instant, every: Duration) -> Result<()> {
        let rounds = now.elapsed().0 / every.0;
        if self.queues.len() > MOST_SAMPLES || rounds > MOST_SAMPLES as u64 {
            return Err(Error::input(format!(
                "sampling every {every} passes the limit of {MOST_SAMPLES} samples; \
                 use a longer interval"
            )));
        }
        Ok(())
    }

    /// Checks that what was sent has arrived, once and whole.
    pub(super) fn check_bytes(&self, is_cut_short: bool) -> Result<()> {
        let sent = self.submitted_bytes;
        let arrived = self.delivered_bytes;
        if arrived > sent || (arrived < sent && !is_cut_short) {
            return Err(self_check_failed(format!(
                "{sent} bytes were sent and {arrived} arrived"
            )));
        }
        Ok(())
    }
}

pub(super) fn check_clock(now: Instant) -> Result<()> {
    if now > Instant::LIMIT {
        return Err(Error::input(
            "the run passes the limit of 100 days of simulated time; use less data or faster links",
        ));
    }
    Ok(())
}

pub(super) fn self_check_failed(what: impl std::fmt::Display) -> Error {
    Error::job_failed(format!(
        "self-check failed: {what}. This is a bug in fabricsim; please report it with the scenario"
    ))
}
