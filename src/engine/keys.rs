//! The addresses of the random draws that all engines share, so that they can be compared on one
//! draw.

use super::{Flow, JobId};
use crate::collective::{Lane, Layout};
use crate::event::{Key, Purpose};
use crate::topology::{Ends, Topology};

/// What names a connection in every run, whenever it is opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ConnectionName {
    pub(crate) job: JobId,
    hash: u64,
}

impl ConnectionName {
    pub(crate) fn in_collective(
        topology: &Topology,
        job: JobId,
        layout: &Layout,
        ends: Ends,
        lane: Lane,
    ) -> Self {
        let key = Key(job.number().into())
            .with(layout.members())
            .with(lane.number())
            .with(topology.identity(ends.from))
            .with(topology.identity(ends.to));
        Self { job, hash: key.0 }
    }

    pub(super) fn of_flow(flow: &Flow) -> Self {
        Self {
            job: flow.job,
            hash: Key(flow.job.number().into()).with(flow.number).0,
        }
    }

    /// What ECMP hashes for this connection, in the run with that key.
    pub(crate) fn routing_hash(self, run: Key) -> Key {
        run.purpose(Purpose::Routing).with(self.hash)
    }

    /// Addresses the connection's losses. One that is opened again has another `opening`.
    pub(super) fn loss_key(self, run: Key, opening: Key) -> Key {
        self.routing_hash(run).with(opening.0)
    }
}

/// Names message `index` of a stream, in the operation with that key.
#[inline]
pub(super) fn message_in_stream(operation: Key, stream: u32, index: u32) -> Key {
    operation.with_pair(stream, index)
}

/// Names the one message of a flow.
pub(super) fn message_of_flow(flow: &Flow) -> Key {
    flow.key.with(flow.number)
}

/// Addresses the jitter of a named message, in the run with that key.
#[inline]
pub(super) fn jitter_key(run: Key, message: Key) -> Key {
    run.purpose(Purpose::Message).with(message.0)
}
