//! What a run has sent, lost and delivered, and the records of it.

use super::port::Ports;
use super::step::{Step, instant};
use super::support::{Caveat, Caveats};
use super::transfer::Transfer;
use crate::collective::Actor;
use crate::engine::traffic::{MOST_SAMPLES, QueueSample, self_check_failed};
use crate::engine::{Flow, MessageRecord, Plan, TimeoutWait, Traffic};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::topology::Ends;
use crate::units::{Duration, Instant};
use std::ops::Range;

/// Recording stops here, as a trace viewer would not open more.
const MOST_RECORDS: usize = 5_000_000;
/// A port may still owe a part of its last step when the run ends, and the clock rounds.
const RATE_TOLERANCE: f64 = 0.05;
const RATE_SLACK_S: f64 = 1e-9;

/// Counts are expected values, and so are rounded only at the end.
#[derive(Default)]
pub(super) struct Accounts {
    pub(super) traffic: Traffic,
    records_messages: bool,
    packet_hops: f64,
    lost_packets: f64,
    resent_packets: f64,
    timeouts: f64,
    /// The interval at which queues are sampled, and when they next are.
    sampling: Option<(Duration, Instant)>,
    pub(super) caveats: Caveats,
}

impl Accounts {
    pub(super) fn new(fabric: &Fabric<'_>, records_messages: bool) -> Self {
        Self {
            caveats: Caveats::new(fabric),
            records_messages,
            ..Self::default()
        }
    }

    /// Counts what a transfer has sent, once it has ended or the run has.
    pub(super) fn add(&mut self, transfer: &Transfer) {
        let phase = &transfer.phase;
        let mut share = 0.0;
        for (index, (stream, identity)) in phase.streams.iter().zip(&phase.identities).enumerate() {
            let sent = transfer.sent_share(index);
            let resent_packets = transfer.resent(index) * identity.packets;
            share += sent / phase.streams.len() as f64;
            self.resent_packets += resent_packets;
            self.packet_hops +=
                (sent * stream.messages * identity.packets + resent_packets) * identity.crossings;
        }
        let totals = &phase.totals;
        self.resent_packets += share * totals.resent_packets;
        self.lost_packets += transfer.lost_packets + share * totals.lost_packets;
        self.timeouts += transfer.timeouts;
        for wait in transfer.timeout_waits() {
            self.traffic.note_timeout_wait(wait);
        }
        if transfer.has_needless_timeouts {
            self.caveats.raise(Caveat::NeedlessTimeouts);
        }
        for random in &phase.randomness {
            self.traffic.expected.losses += share * random.expected.losses;
            self.traffic.expected.timeouts += share * random.expected.timeouts;
        }
        self.traffic.worst_path_loss = self.traffic.worst_path_loss.max(totals.worst_path_loss);
        if let Some(watch) = &phase.watch {
            watch.count(share);
        }
        if transfer.milestones_left == 0 {
            self.traffic.deliver(totals.payload);
        }
    }

    pub(super) fn start_sampling(&mut self, now: Instant, every: Duration) {
        self.sampling = Some((every, now));
    }

    /// Takes the samples of the queues that are due by the end of a step.
    pub(super) fn sample(
        &mut self,
        fabric: &Fabric<'_>,
        ports: &Ports<'_>,
        step: Step,
    ) -> Result<()> {
        let Some((every, next)) = &mut self.sampling else {
            return Ok(());
        };
        let end = instant(step.end_s);
        let queues = &mut self.traffic.queues;
        while *next <= end && queues.len() <= MOST_SAMPLES {
            let time_s = next.seconds().max(step.start_s);
            let earlier = queues.len();
            for &port in ports.in_step() {
                let gauge = &ports.gauges[port];
                let bytes = step.between(gauge.start_bytes, gauge.bytes, time_s);
                if let Some(link) = ports.link(port).id
                    && (bytes >= 1.0 || gauge.is_paused)
                {
                    queues.push(QueueSample {
                        time: *next,
                        link,
                        bytes: bytes / f64::from(fabric.port_of(link).1),
                        is_paused: gauge.is_paused,
                    });
                }
            }
            let idle = instant(step.start_s).saturating_since(*next).0 / every.0;
            *next += *every
                * if queues.len() == earlier {
                    idle.max(1)
                } else {
                    1
                };
        }
        self.traffic.check_samples(end, *every)
    }

    /// Counts a timeout of a connection whose route lets nothing through.
    pub(super) fn count_timeout(&mut self, ends: Ends, time: Range<Instant>) {
        self.timeouts += 1.0;
        if let Some(nics) = ends.nics {
            self.traffic.note_timeout_wait(TimeoutWait { nics, time });
        }
    }

    pub(super) fn records_messages(&self) -> bool {
        self.records_messages
    }

    pub(super) fn record_flow(&mut self, flow: &Flow, time: Range<Instant>) -> Result<()> {
        self.record(MessageRecord::of_flow(flow, time))
    }

    /// Records all that a stream sends to one receiver as one message, which lasts the whole time.
    pub(super) fn record_streams(
        &mut self,
        plan: &Plan,
        streams: impl Iterator<Item = u32>,
        time: Range<Instant>,
    ) -> Result<()> {
        for stream in streams.map(|id| &plan.schedule.streams[id as usize]) {
            let receivers = match stream.fixed_receiver() {
                Some(_) => 1,
                None => stream.count,
            };
            for index in 0..receivers {
                let piece = plan.schedule.piece(stream, index);
                self.record(MessageRecord {
                    job: plan.job,
                    from: gpu_of(plan, stream.from),
                    to: gpu_of(plan, piece.to),
                    channel: plan.choice.channel_number(stream.lane),
                    index,
                    offset: piece.span.start,
                    bytes: piece.span.len * u64::from(stream.count / receivers),
                    merge: piece.merge,
                    sent: time.start,
                    delivered: time.end,
                    resent_packets: 0,
                })?;
            }
        }
        Ok(())
    }

    fn record(&mut self, message: MessageRecord) -> Result<()> {
        if self.traffic.messages.len() == MOST_RECORDS {
            return Err(Error::input(format!(
                "the run passes the limit of {MOST_RECORDS} recorded messages; record a smaller one"
            )));
        }
        self.traffic.messages.push(message);
        Ok(())
    }

    /// Closes the accounts, and checks that no link carried more than its rate allows.
    pub(super) fn close(
        self,
        fabric: &Fabric<'_>,
        ports: &Ports<'_>,
        now: Instant,
        is_cut_short: bool,
    ) -> Result<Traffic> {
        let mut traffic = self.traffic;
        traffic.counters.packet_hops = self.packet_hops.round() as u64;
        traffic.counters.link_losses = self.lost_packets.round() as u64;
        traffic.counters.resent_packets = self.resent_packets.round() as u64;
        traffic.counters.timeouts = self.timeouts.round() as u64;
        traffic.messages.sort_by_key(|message| message.sent);
        traffic.caveats = self.caveats.sentences();
        for link in fabric.topology.graph.edge_indices() {
            let Some(port) = ports.of_link(link) else {
                traffic.link_bytes.push(0.0);
                traffic.peak_queue_bytes.push(0);
                continue;
            };
            let (first, links) = fabric.port_of(link);
            let gauge = &ports.gauges[port];
            let bytes = ports.claims.carried_bytes(port).max(0.0) / f64::from(links);
            traffic.link_bytes.push(bytes);
            let peak_bytes = gauge.peak_bytes / f64::from(links);
            traffic.peak_queue_bytes.push(peak_bytes as u64);
            if link == first {
                traffic.counters.pauses += gauge.pauses;
                let log = gauge
                    .pause_log
                    .as_ref()
                    .and_then(|pauses| pauses.log.closed(now));
                traffic.pause_logs.extend(log.map(|log| (link, log)));
            }
            let needed_s = bytes / fabric.rate(link).0;
            if !is_cut_short && needed_s > now.seconds() * (1.0 + RATE_TOLERANCE) + RATE_SLACK_S {
                let link = fabric.topology.link_name(link);
                return Err(self_check_failed(format!(
                    "{link} carried {needed_s} s of traffic in {now}"
                )));
            }
        }
        Ok(traffic)
    }
}

/// The GPU that stands for an actor in records. A switch goes by a GPU beside it, or the first.
fn gpu_of(plan: &Plan, actor: Actor) -> u32 {
    let member = match plan.schedule.switch(actor) {
        Some(switch) => switch.beside.unwrap_or(0),
        None => actor,
    };
    plan.layout.ranks[member as usize]
}
