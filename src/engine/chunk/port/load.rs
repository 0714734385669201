//! Whether a port could have a queue: its users could send more into it than it carries.

use crate::engine::chunk::route::HopId;
use crate::engine::messages::ConnectionId;
use crate::topology::DeviceId;
use crate::units::{Duration, Instant};
use smallvec::SmallVec;

/// The load of a port that is exactly full.
pub(crate) const FULL_LOAD: u64 = 1 << 20;

/// One hop of a busy connection through a port.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) connection: ConnectionId,
    pub(crate) hop: HopId,
    /// What the connection could send into the port, where `FULL_LOAD` is the port's rate.
    pub(crate) load: u32,
    /// Whether the hop leads from the sending GPU to its NIC.
    pub(crate) is_fetch: bool,
}

/// A message that another's chunks could hold up for a good part of its time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ShortMessage {
    pub(crate) sent_at: Instant,
    pub(crate) packets: f64,
    /// The picoseconds per packet at its sender.
    pub(crate) line_time: f64,
    /// The message's latency, apart from its time on the wire.
    pub(crate) latency: Duration,
}

impl ShortMessage {
    /// The message's own time through a port with that time per packet, and the time since it was
    /// sent.
    pub(crate) fn picos_until(&self, now: Instant, packet_time: f64) -> f64 {
        let on_wire = self.packets * self.line_time.max(packet_time);
        on_wire + (self.latency + (now - self.sent_at)).picos()
    }
}

#[derive(Default)]
pub(crate) struct PortLoad {
    claims: SmallVec<[Claim; 2]>,
    total: u64,
    fetch_claims: u32,
    is_contended: bool,
    /// Whether the port is paused, stalled or down, which counts as contended whatever the load.
    pub(super) is_hindered: bool,
    /// The NIC or GPU whose traffic came first, and whether another's has come since.
    first_sender: Option<DeviceId>,
    has_several_senders: bool,
    /// The message that limits the chunks here the most.
    short_message: Option<ShortMessage>,
}

impl PortLoad {
    pub(crate) fn claims(&self) -> &[Claim] {
        &self.claims
    }

    pub(crate) fn short_message(&self) -> Option<&ShortMessage> {
        self.short_message.as_ref()
    }

    /// Remembers a message that is sent now, unless an earlier one is still stricter.
    pub(crate) fn note_short_message(&mut self, message: ShortMessage, packet_time: f64) {
        let picos = |short: &ShortMessage| short.picos_until(message.sent_at, packet_time);
        if self
            .short_message
            .is_none_or(|known| picos(&message) < picos(&known))
        {
            self.short_message = Some(message);
        }
    }

    /// As of the last `review`.
    pub(crate) fn is_contended(&self) -> bool {
        self.is_contended
    }

    /// Whether the port is contended by senders that no common round-robin arbiter serves.
    pub(crate) fn is_fought_over(&self) -> bool {
        self.is_contended && self.has_several_senders
    }

    pub(crate) fn carries_more_than_fetches(&self) -> bool {
        self.claims.len() > self.fetch_claims as usize
    }

    pub(crate) fn is_overloaded(&self) -> bool {
        self.total > FULL_LOAD
    }

    /// Returns the claim's place in the list.
    pub(crate) fn add(&mut self, claim: Claim, sender: DeviceId) -> u32 {
        self.has_several_senders |= *self.first_sender.get_or_insert(sender) != sender;
        self.total += u64::from(claim.load);
        self.fetch_claims += u32::from(claim.is_fetch);
        self.claims.push(claim);
        self.claims.len() as u32 - 1
    }

    /// Removes the claim at a place, and returns the hop whose claim has moved there.
    pub(crate) fn remove(&mut self, place: u32) -> Option<HopId> {
        let claim = self.claims.swap_remove(place as usize);
        self.total -= u64::from(claim.load);
        self.fetch_claims -= u32::from(claim.is_fetch);
        self.claims.get(place as usize).map(|moved| moved.hop)
    }

    /// Brings `is_contended` up to date. Returns whether it has changed.
    pub(crate) fn review(&mut self) -> bool {
        let was_contended = self.is_contended;
        self.is_contended = self.is_overloaded() || self.is_hindered;
        self.is_contended != was_contended
    }
}
