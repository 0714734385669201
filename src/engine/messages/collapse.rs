//! Ends a run in which needless resends fill unbounded queues faster than those drain.
//!
//! A fixed timeout that is shorter than the queueing delay sends a whole window again, which
//! lengthens the queue. With no buffer to overflow, the queue and the run's memory grow without end.

use crate::error::{Error, Result};
use crate::topology::{Ends, Topology};
use crate::units::Instant;

/// A connection has collapsed once the network holds this many of its windows.
const MOST_WINDOWS: u64 = 32;
/// A smaller window counts as this many packets, since its copies do little harm.
const LEAST_WINDOW_PACKETS: u64 = 256;

/// What the network holds of one connection when its timer runs out.
pub(crate) struct UnderWay {
    pub(crate) ends: Ends,
    pub(crate) packets: u64,
    pub(crate) window_packets: u64,
}

impl UnderWay {
    pub(crate) fn check(self, topology: &Topology, now: Instant) -> Result<()> {
        let window_packets = self.window_packets.max(LEAST_WINDOW_PACKETS);
        if self.packets / MOST_WINDOWS <= window_packets {
            return Ok(());
        }
        Err(Error::job_failed(format!(
            "at {now}, the queues hold over {MOST_WINDOWS} windows of the connection from {} to \
             {}: timeouts retransmit packets that are only queued, so the network has collapsed \
             under congestion; raise transport.timeout, or lower transport.window",
            topology.name(self.ends.from),
            topology.name(self.ends.to),
        )))
    }
}
