//! Packets of one message that travel together.

use super::connection::{FlightId, MessageId};
use super::route::HopId;
use crate::units::{Duration, Instant};

/// A run of packets at one hop. Its head, the arrival of the first packet, is the time of its
/// event, or is passed along with it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Train {
    /// When the last packet arrives.
    pub(super) tail: Instant,
    /// The train's next hop.
    pub(super) hop: HopId,
    pub(super) packets: u32,
    /// The payload of the last packet. The others are full.
    pub(super) last_payload: u16,
    pub(super) owner: Owner,
}

/// The record that keeps track of a train.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    /// Nothing can lose the train any more, so its message only has to count it in.
    Message(MessageId),
    /// The train is on its way from the GPU to the sending NIC.
    Fetch(MessageId),
    Flight(FlightId),
    /// A flight whose last packet will be lost on a link ahead.
    FlightWithLoss(FlightId),
    /// The train is never queued. Its passage is only being worked out.
    Nobody,
}

impl Train {
    #[inline]
    pub(super) fn payload(&self, mtu: u64) -> u64 {
        u64::from(self.packets - 1) * mtu + u64::from(self.last_payload)
    }

    /// The flight of a train that could be lost, or is lost.
    #[inline]
    pub(super) fn flight(&self) -> FlightId {
        match self.owner {
            Owner::Flight(id) | Owner::FlightWithLoss(id) => id,
            Owner::Message(_) | Owner::Fetch(_) | Owner::Nobody => {
                unreachable!("what can be lost has a flight")
            }
        }
    }

    #[inline]
    pub(super) fn has_loss_ahead(&self) -> bool {
        matches!(self.owner, Owner::FlightWithLoss(_))
    }

    /// Loses the last packet, and moves the tail up to the one before it.
    pub(super) fn drop_last_packet(&mut self, head: Instant, mtu: u64) {
        self.packets -= 1;
        if self.packets > 0 {
            let length = self.tail.saturating_since(head).picos();
            let kept = f64::from(self.packets - 1) * mtu as f64;
            let lost = f64::from(self.last_payload).max(1.0);
            self.tail = head + Duration::from_picos(length * kept / (kept + lost));
        }
        self.last_payload = mtu as u16;
        self.owner = Owner::Flight(self.flight());
    }

    pub(super) fn lose_all(&mut self, head: Instant, mtu: u64) {
        self.tail = head;
        self.packets = 0;
        self.last_payload = mtu as u16;
        self.owner = Owner::Flight(self.flight());
    }
}

#[cfg(test)]
impl Train {
    /// A train of full 1,000-byte packets, for tests.
    pub(super) fn of(packets: u32, tail: Instant) -> Self {
        Self {
            tail,
            hop: 0.into(),
            packets,
            last_payload: 1000,
            owner: Owner::FlightWithLoss(0.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losing_packets_moves_the_tail_up() {
        // Five packets arrive 100 ps apart.
        let mut train = Train::of(5, Instant(400));
        train.drop_last_packet(Instant::START, 1000);
        assert_eq!((train.packets, train.tail), (4, Instant(300)));
        assert!(!train.has_loss_ahead());
    }
}
