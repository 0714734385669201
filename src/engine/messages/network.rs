//! What an engine must do to move single messages.

use super::TransferId;
use crate::collective::StreamShape;
use crate::engine::{ConnectionName, OperationId, Token, Traffic};
use crate::error::Result;
use crate::event::{Key, id_type};
use crate::fabric::Allowance;
use crate::topology::Ends;
use crate::units::{Bytes, Duration, Instant};

/// Why a sender gave up whose packets were not lost.
pub(crate) const HELD_UP: &str = "the packets are not lost, but queueing or pauses delay them for longer than the timeouts; \
     raise transport.timeout or transport.max_timeout, or lower transport.window";

id_type! {
    /// A reliable, ordered connection from one GPU to another.
    pub(crate) struct ConnectionId;
}

impl ConnectionId {
    pub(crate) const FIRST: Self = Self(std::num::NonZeroU32::MIN);
}

/// A connection to open.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Request {
    pub(crate) ends: Ends,
    pub(crate) name: ConnectionName,
    /// Tells apart the losses of a connection that is opened again.
    pub(crate) opening: Key,
    pub(crate) allowance: Allowance,
}

/// A message to send.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outgoing {
    pub(crate) bytes: u64,
    /// The size of the whole transfer, which is more than `bytes` if that goes in two parts.
    pub(crate) transfer_bytes: u64,
    /// The kind of stream that it belongs to.
    pub(crate) shape: StreamShape,
    /// The software time between its last byte and its delivery.
    pub(crate) delay: Duration,
    /// How long the connection stands idle before it. Time that it has been idle already counts.
    pub(crate) pause: Duration,
    /// Names the message, for its jitter.
    pub(crate) key: Key,
    /// Comes back in `Report::Delivered`.
    pub(crate) transfer: TransferId,
}

impl Outgoing {
    /// An empty message is one empty packet.
    #[inline]
    pub(crate) fn packets(&self, mtu: u64) -> u64 {
        self.bytes.div_ceil(mtu).max(1)
    }

    /// The payload of the last packet. The others are full.
    #[inline]
    pub(crate) fn last_payload(&self, mtu: u64) -> u16 {
        (self.bytes - (self.packets(mtu) - 1) * mtu) as u16
    }
}

/// What a timer is for. The network only hands it back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timer {
    Job(Token),
    /// The software time between a member's call and its first message.
    Lead {
        operation: OperationId,
        member: u32,
    },
    /// The software is ready for the next of a stream's messages that it has held back.
    Spacing {
        operation: OperationId,
        stream: u32,
    },
}

/// What a network has to tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Report {
    Delivered(TransferId),
    Timer(Timer),
    /// Some work was done, with nothing to tell.
    Tick,
}

/// A clock, and connections that deliver messages. Like-named methods are as in `Engine`.
pub(crate) trait Network {
    fn now(&self) -> Instant;

    fn set_timer(&mut self, at: Instant, timer: Timer);

    fn connect(&mut self, request: Request) -> Result<ConnectionId>;

    /// Frees a connection whose messages are delivered, and that will not be used again.
    fn close(&mut self, connection: ConnectionId);

    /// The messages of one connection are delivered in the order sent.
    fn send(&mut self, connection: ConnectionId, message: Outgoing);

    /// Runs until there is something to tell. `None` means that nothing can move any more.
    fn advance(&mut self) -> Result<Option<Report>>;

    /// The share of a connection's packets that its links lose.
    fn loss_of(&self, connection: ConnectionId) -> f64;

    /// When a connection's timer runs out, if nothing else can move it.
    fn awaited_timeout(&mut self, connection: ConnectionId) -> Option<Instant>;

    fn delivered_bytes(&self) -> u64;

    /// Takes the count of the packets that a connection has sent again since this was last asked.
    fn take_resends(&mut self, connection: ConnectionId) -> u64;

    fn sample_queues(&mut self, every: Duration);

    fn is_stalled_for_good(&self) -> bool;

    fn waits(&self) -> Vec<String>;

    fn finish(self, is_cut_short: bool) -> Result<Traffic>;

    /// The most data that one event moves, from which the work of a run is forecast.
    fn largest_unit(&self, shape: StreamShape, is_contended: bool) -> Bytes;

    /// Whether the network would gain from `promise_no_other_connections`.
    fn gains_from_knowing_connections(&self) -> bool {
        false
    }

    /// Promises that no more connections will be opened. Nothing has been sent yet.
    fn promise_no_other_connections(&mut self) {}

    /// Whether `promise_no_other_connections` has shown that nothing can ever delay the connection.
    fn is_never_contended(&self, _: ConnectionId) -> bool {
        false
    }
}
