//! What a run has sent, lost and delivered, and the records of it.

use super::chance::Draw;
use super::cost::Cost;
use super::ports::Ports;
use super::support::Doubts;
use crate::collective::{Actor, Merge};
use crate::engine::traffic::self_check_failed;
use crate::engine::{Flow, MessageRecord, Plan, Traffic};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::units::Instant;
use std::ops::Range;

/// Recording stops here, as a trace viewer would not open more.
const MOST_RECORDS: usize = 5_000_000;
/// The solver lets a port be a little overfull, and the clock rounds.
const RATE_TOLERANCE: f64 = 0.01;
const RATE_SLACK_S: f64 = 1e-9;

/// Counts are expected values, and so are rounded only at the end.
#[derive(Default)]
pub(super) struct Books {
    pub(super) traffic: Traffic,
    records_messages: bool,
    packet_hops: f64,
    lost_packets: f64,
    resent_packets: f64,
    timeouts: f64,
    /// All that early members sent without a share of the ports, as time on the busiest.
    head_starts_s: f64,
    pub(super) doubts: Doubts,
}

impl Books {
    pub(super) fn new(fabric: &Fabric<'_>, records_messages: bool) -> Self {
        Self {
            doubts: Doubts::new(fabric),
            records_messages,
            ..Self::default()
        }
    }

    /// Counts a share of an activity as sent.
    pub(super) fn add(&mut self, cost: &Cost, draw: Draw, share: f64) {
        let totals = &cost.totals;
        self.packet_hops += share * totals.packet_hops;
        self.lost_packets += share * totals.lost_packets;
        self.resent_packets += share * totals.resent_packets;
        self.timeouts += share * draw.timeouts;
        let expected = &mut self.traffic.expected;
        expected.losses += share * totals.lost_packets;
        expected.timeouts += share * cost.chance.as_ref().map_or(0.0, |chance| chance.timeouts());
        self.traffic.worst_path_loss = self.traffic.worst_path_loss.max(totals.worst_path_loss);
        if let Some(watch) = &cost.watch {
            watch.count(share);
        }
    }

    pub(super) fn count_timeout(&mut self) {
        self.timeouts += 1.0;
    }

    pub(super) fn allow_head_start(&mut self, seconds: f64) {
        self.head_starts_s += seconds;
    }

    pub(super) fn record_flow(&mut self, flow: &Flow, time: Range<Instant>) -> Result<()> {
        if !self.records_messages {
            return Ok(());
        }
        self.record(MessageRecord {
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
        })
    }

    /// Records all that a stream sends to one receiver as one message, which lasts the whole time.
    pub(super) fn record_streams(
        &mut self,
        plan: &Plan,
        streams: &[u32],
        time: Range<Instant>,
    ) -> Result<()> {
        if !self.records_messages {
            return Ok(());
        }
        for stream in streams
            .iter()
            .map(|&id| &plan.schedule.streams[id as usize])
        {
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

    /// Closes the books, and checks that no link carried more than its rate allows.
    pub(super) fn close(
        self,
        fabric: &Fabric<'_>,
        ports: &Ports<'_>,
        now: Instant,
    ) -> Result<Traffic> {
        let mut traffic = self.traffic;
        traffic.counters.packet_hops = self.packet_hops.round() as u64;
        traffic.counters.link_losses = self.lost_packets.round() as u64;
        traffic.counters.resent_packets = self.resent_packets.round() as u64;
        traffic.counters.timeouts = self.timeouts.round() as u64;
        traffic.messages.sort_by_key(|message| message.sent);
        traffic.link_bytes = ports.link_bytes();
        traffic.caveats = self.doubts.caveats();
        for link in ports.links() {
            let needed_s = traffic.link_bytes[link.index()] / fabric.rate(link).0;
            if needed_s - self.head_starts_s > now.seconds() * (1.0 + RATE_TOLERANCE) + RATE_SLACK_S
            {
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
