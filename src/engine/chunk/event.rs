//! What waits in the queue.

use super::connection::FlightId;
use super::port::{ArbiterId, PortId};
use super::train::Train;
use crate::engine::messages::{ConnectionId, Report};
use crate::event::EventQueue;
use crate::units::{Duration, Instant};

pub(crate) type Queue = EventQueue<Event>;

/// An event is never cancelled. One that names a connection or a flight may be out of date, so its
/// handler checks that it is still expected.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Event {
    /// The head of a train reaches a port.
    Train(Train),
    /// The head of a chunk that a fetcher has read reaches the NIC.
    Fetched {
        connection: ConnectionId,
        packets: u32,
        tail: Instant,
    },
    /// A port has finished a turn, and its arbiter gives out the next.
    Serve(ArbiterId),
    /// A sender's pace or window may let it send again.
    Wake(ConnectionId),
    /// A connection's last packet has arrived, so it may give up its ports.
    Idle(ConnectionId),
    /// A message that was sent whole reaches the receiver.
    WholeArrives(FlightId),
    /// A NAK reaches the sender.
    Nak(ConnectionId),
    /// The retransmission timer may have run out.
    Timeout(ConnectionId),
    /// A pause or a resume reaches a port.
    Pause { port: PortId, is_paused: bool },
    /// Room comes free at the far end of a port's link.
    Release { port: PortId, bytes: u64 },
    /// An impairment starts or ends.
    Change,
    /// Routing learns which links were down at that time.
    Reroute { as_of: Instant },
    /// The depth of the queues is noted.
    Sample { every: Duration },
    /// There is something to tell the workload.
    Report(Report),
}

// Speed depends on an event and its time filling half a cache line.
const _: () = assert!(size_of::<Event>() == 24);
