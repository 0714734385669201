//! What jobs run on: timers, plain flows, and collectives among groups of ranks.

use super::operation::Operation;
use super::plan::{Group, Plan, PlanId};
use crate::collective::{Call, Merge};
use crate::engine::{ConnectionId, Network, Notice, Outgoing};
use crate::error::{Error, Result};
use crate::event::{Arena, Key, NONE};
use crate::fabric::Fabric;
use crate::units::Duration;
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, rc::Rc};

/// Recording stops here; a trace viewer would not open more.
const MOST_RECORDS: usize = 5_000_000;

const TAG_BITS: u32 = 48;
/// In place of a job, marks the timers of collectives' software time.
pub(super) const OWN_TIMER: u64 = 0xFFFF;

/// What a job is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    Timer {
        tag: u64,
    },
    /// A member has entered the operation launched with `tag`, and all its messages, sent and received, are delivered.
    Finished {
        tag: u64,
        member: u32,
    },
    Arrived {
        flow: u32,
    },
}

/// One delivered message, for timelines.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MessageRecord {
    pub(crate) job: u32,
    /// GPUs of the cluster.
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) channel: u32,
    /// Its place among the messages of its sender and channel; in a ring, the step.
    pub(crate) index: u32,
    /// Where its bytes lie in the collective's buffer.
    pub(crate) offset: u64,
    pub(crate) bytes: u64,
    pub(crate) merge: Merge,
    pub(crate) sent: Duration,
    pub(crate) delivered: Duration,
}

/// A message under way. The network knows it by its id.
pub(super) struct Transfer {
    /// `NONE` for a plain flow, whose `stream` is then its job.
    pub(super) operation: u32,
    pub(super) stream: u32,
    pub(super) index: u32,
    pub(super) to: u32,
    /// What is sent on, and by which connection, once a relay has the message.
    pub(super) after_relay: Option<Box<(ConnectionId, Outgoing)>>,
    /// Whether the relay is still getting the rest of a message that it has begun to send on.
    pub(super) is_split: bool,
    /// A connection that was opened for this message alone, or `NONE`.
    pub(super) own_connection: ConnectionId,
    /// Its index in the records, or `NONE`.
    pub(super) record: u32,
}

pub(crate) struct Runtime<'a> {
    pub(crate) network: Network<'a>,
    pub(super) groups: Vec<Group>,
    /// Groups of a job that has ended, for its next pass.
    pub(super) spare_groups: FxHashMap<(u32, Vec<u32>), Vec<u32>>,
    /// By GPU, how long collectives waited for it alone.
    pub(crate) lateness: FxHashMap<u32, Duration>,
    pub(super) plans: Vec<Rc<Plan>>,
    pub(super) plan_ids: FxHashMap<(u32, Call), PlanId>,
    pub(super) operations: Arena<Operation>,
    pub(super) transfers: Arena<Transfer>,
    pub(super) signals: VecDeque<(u32, Signal)>,
    /// Kept only if asked for.
    pub(crate) records: Option<Vec<MessageRecord>>,
}

/// What `advance` came to.
pub(crate) enum Step {
    Signal {
        job: u32,
        signal: Signal,
    },
    /// Some work was done, with nothing to tell.
    Tick,
    /// Nothing can move any more.
    Stuck,
}

impl<'a> Runtime<'a> {
    pub(crate) fn new(fabric: &'a Fabric<'a>, key: Key) -> Self {
        Self {
            network: Network::new(fabric, key),
            groups: Vec::new(),
            spare_groups: FxHashMap::default(),
            lateness: FxHashMap::default(),
            plans: Vec::new(),
            plan_ids: FxHashMap::default(),
            operations: Arena::default(),
            transfers: Arena::default(),
            signals: VecDeque::new(),
            records: None,
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.network.now()
    }

    /// `tag` has at most 48 bits.
    pub(crate) fn set_timer(&mut self, job: u32, at: Duration, tag: u64) {
        debug_assert!(tag < 1 << TAG_BITS);
        self.network
            .set_timer(at.max(self.now()), u64::from(job) << TAG_BITS | tag);
    }

    pub(crate) fn advance(&mut self) -> Result<Step> {
        loop {
            if let Some((job, signal)) = self.signals.pop_front() {
                return Ok(Step::Signal { job, signal });
            }
            match self.network.advance()? {
                Some(Notice::Delivered(transfer)) => self.deliver(transfer as u32)?,
                Some(Notice::Timer(tag)) if tag >> TAG_BITS == OWN_TIMER => {
                    self.resume(tag % (1 << TAG_BITS))?
                }
                Some(Notice::Timer(tag)) => {
                    let signal = Signal::Timer {
                        tag: tag % (1 << TAG_BITS),
                    };
                    return Ok(Step::Signal {
                        job: (tag >> TAG_BITS) as u32,
                        signal,
                    });
                }
                Some(Notice::Tick) => return Ok(Step::Tick),
                None => return Ok(Step::Stuck),
            }
        }
    }

    /// A connection between two of the cluster's GPUs, through their own NICs.
    pub(super) fn open_flow(
        &mut self,
        job: u32,
        ranks: [u32; 2],
        key: Key,
        flow: u32,
    ) -> Result<ConnectionId> {
        let ends = self.network.fabric.topology.flow_ends(ranks, flow)?;
        self.network
            .connect(ends, Key(job.into()).with(flow), key.0)
    }

    /// Sends a flow's one message. `Signal::Arrived` follows, and the connection closes.
    pub(super) fn send_flow(
        &mut self,
        job: u32,
        connection: ConnectionId,
        ranks: [u32; 2],
        bytes: u64,
        key: Key,
        flow: u32,
    ) {
        let (sent, [from, to], merge) = (self.now(), ranks, Merge::Copy);
        let record = self.record(|| MessageRecord {
            job,
            from,
            to,
            channel: 0,
            index: flow,
            offset: 0,
            bytes,
            merge,
            sent,
            delivered: sent,
        });
        let transfer = Transfer {
            operation: NONE,
            stream: job,
            index: flow,
            to,
            after_relay: None,
            is_split: false,
            own_connection: connection,
            record,
        };
        let tag = self.transfers.insert(transfer).into();
        self.network.send(
            connection,
            Outgoing {
                bytes,
                grain: bytes,
                crowd: 1,
                delay: Duration::ZERO,
                pause: Duration::ZERO,
                key: key.with(flow),
                tag,
            },
        );
    }

    #[inline]
    pub(super) fn record(&mut self, record: impl FnOnce() -> MessageRecord) -> u32 {
        self.records.as_mut().map_or(NONE, |records| {
            records.push(record());
            records.len() as u32 - 1
        })
    }

    fn deliver(&mut self, id: u32) -> Result<()> {
        if let Some(next) = self.transfers[id].after_relay.take() {
            self.network.send(next.0, next.1);
            return Ok(());
        }
        if std::mem::take(&mut self.transfers[id].is_split) {
            return Ok(());
        }
        let transfer = self.transfers.remove(id);
        if transfer.own_connection != NONE {
            self.network.close(transfer.own_connection);
        }
        if let Some(records) = &mut self.records {
            records[transfer.record as usize].delivered = self.network.now();
            if records.len() > MOST_RECORDS {
                let message = format!(
                    "the run passes the limit of {MOST_RECORDS} recorded messages; record a smaller one"
                );
                return Err(Error::input(message));
            }
        }
        if transfer.operation != NONE {
            return self.count_delivery(&transfer);
        }
        self.signals.push_back((
            transfer.stream,
            Signal::Arrived {
                flow: transfer.index,
            },
        ));
        Ok(())
    }
}
