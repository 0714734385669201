//! The receiving NIC's side of a connection: what it keeps, and what it asks for again.
//!
//! It is given flights in the order sent, so reordering on the way never looks like a loss.

use super::{Flight, Psn, Run};
use crate::scenario::Recovery;
use crate::units::{Duration, Instant};
use std::collections::VecDeque;
use std::ops::Range;

/// A negative acknowledgement: the receiver has seen a gap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Nak {
    GoBackTo(Psn),
    Resend(Run),
}

/// What became of a flight at the receiver.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Reception {
    /// The places in the flight of the packets that go on to the GPU.
    pub(crate) kept: Range<u32>,
    /// When the NAK that it caused reaches the sender, if it caused one.
    pub(crate) nak_at: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Receiver {
    /// When the last packet so far arrived.
    pub(crate) received_at: Instant,
    /// When the last message so far is delivered.
    pub(crate) delivered_at: Instant,
    /// There is none if nothing can lose a packet.
    gaps: Option<Box<Gaps>>,
}

#[derive(Debug, Default)]
struct Gaps {
    kind: Recovery,
    /// Under go-back-N, the only packet that will be kept next.
    expected: Psn,
    /// Whether a NAK has asked for that packet.
    has_asked: bool,
    /// The end of the packets that have arrived or been lost.
    seen_until: Psn,
    /// Under selective repeat, lost packets that no later one has shown yet.
    unnoticed: Vec<Run>,
    /// The NAKs on their way back, with when they arrive.
    naks: VecDeque<(Instant, Nak)>,
    /// Whether a full buffer or a dead link took packets of the latest flight.
    is_dropping: bool,
}

impl Receiver {
    pub(crate) fn prepare_for_loss(&mut self, kind: Recovery) {
        self.gaps = Some(Box::new(Gaps {
            kind,
            ..Gaps::default()
        }));
    }

    /// Deals with the next flight in order. A NAK takes `return_time` to reach the sender.
    #[inline]
    pub(crate) fn receive(
        &mut self,
        flight: &mut Flight,
        return_time: Duration,
        now: Instant,
    ) -> Reception {
        let seen_at = flight.head.max(self.received_at);
        if flight.arrived > 0 {
            self.received_at = self.received_at.max(flight.tail);
        }
        match &mut self.gaps {
            Some(gaps) => gaps.receive(flight, (seen_at + return_time).max(now)),
            None => Reception {
                kept: 0..flight.arrived,
                nak_at: None,
            },
        }
    }

    /// Whether a lost packet may need the timer. Under selective repeat it does until a later packet
    /// shows the gap, and under go-back-N until its resend has arrived.
    #[inline]
    pub(crate) fn has_gap(&self) -> bool {
        self.gaps.as_ref().is_some_and(|gaps| match gaps.kind {
            Recovery::GoBackN => gaps.expected < gaps.seen_until,
            Recovery::Selective => !gaps.unnoticed.is_empty(),
        })
    }

    pub(crate) fn has_nak_under_way(&self) -> bool {
        self.gaps.as_ref().is_some_and(|gaps| !gaps.naks.is_empty())
    }

    /// Whether packets are missing that the sender has yet to learn of.
    #[inline]
    pub(crate) fn has_unreported_loss(&self) -> bool {
        self.gaps.as_ref().is_some_and(|gaps| {
            let is_asking = gaps.has_asked && !gaps.naks.is_empty();
            gaps.is_dropping || is_asking || !gaps.unnoticed.is_empty()
        })
    }

    /// Takes the next NAK that has reached the sender by now.
    pub(crate) fn pop_nak(&mut self, now: Instant) -> Option<Nak> {
        let naks = &mut self.gaps.as_mut()?.naks;
        let (arrival, _) = naks.front()?;
        if *arrival > now {
            return None;
        }
        naks.pop_front().map(|(_, nak)| nak)
    }

    /// Takes the lost packets that no NAK has named. A timeout makes the sender resend those.
    pub(crate) fn take_unnoticed_gaps(&mut self) -> Vec<Run> {
        match &mut self.gaps {
            Some(gaps) => std::mem::take(&mut gaps.unnoticed),
            None => Vec::new(),
        }
    }
}

impl Gaps {
    fn receive(&mut self, flight: &mut Flight, mut nak_at: Instant) -> Reception {
        if let Some((previous, _)) = self.naks.back() {
            nak_at = nak_at.max(*previous);
        }
        self.seen_until = self.seen_until.max(flight.end_psn());
        self.is_dropping = flight.arrived < flight.good_packets();
        let naks_before = self.naks.len();
        let kept = match self.kind {
            Recovery::Selective => self.keep_all(flight, nak_at),
            Recovery::GoBackN => self.keep_in_order(flight, nak_at),
        };
        let sent_nak = self.naks.len() > naks_before;
        Reception {
            kept,
            nak_at: sent_nak.then_some(nak_at),
        }
    }

    /// Selective repeat keeps whatever arrives, and asks for the gaps that this shows.
    fn keep_all(&mut self, flight: &Flight, nak_at: Instant) -> Range<u32> {
        if flight.arrived > 0 {
            for gap in self.unnoticed.drain(..) {
                self.naks.push_back((nak_at, Nak::Resend(gap)));
            }
        }
        if flight.arrived < flight.packets {
            self.unnoticed.push(flight.run_from(flight.arrived));
        }
        0..flight.arrived
    }

    /// Go-back-N keeps only the packet that it expects, and asks once for a missing one.
    fn keep_in_order(&mut self, flight: &mut Flight, nak_at: Instant) -> Range<u32> {
        let is_behind_gap = flight.first_psn > self.expected;
        flight.is_discarded = is_behind_gap || flight.arrived == 0;
        if is_behind_gap && flight.arrived > 0 && !self.has_asked {
            self.has_asked = true;
            self.naks.push_back((nak_at, Nak::GoBackTo(self.expected)));
        }
        if flight.is_discarded || flight.arrived_end() <= self.expected {
            return 0..0;
        }
        let duplicates = (self.expected - flight.first_psn) as u32;
        self.expected = flight.arrived_end();
        self.has_asked = false;
        duplicates..flight.arrived
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the receiver a flight at time 0, with a way back of 10 ps.
    fn receive(receiver: &mut Receiver, psns: Range<Psn>, arrived: u32) -> (Range<u32>, bool) {
        let mut flight = Flight::of(psns, arrived);
        let reception = receiver.receive(&mut flight, Duration(10), Instant::START);
        (reception.kept, reception.nak_at.is_some())
    }

    #[test]
    fn go_back_n_asks_once_and_discards_until_the_gap_is_filled() {
        let mut receiver = Receiver::default();
        receiver.prepare_for_loss(Recovery::GoBackN);
        assert_eq!(receive(&mut receiver, 0..4, 3), (0..3, false));
        assert_eq!(receive(&mut receiver, 4..8, 4), (0..0, true));
        assert_eq!(receive(&mut receiver, 8..12, 4), (0..0, false));
        assert_eq!(receiver.pop_nak(Instant(9)), None);
        assert_eq!(receiver.pop_nak(Instant(10)), Some(Nak::GoBackTo(3)));
        // Packet 2 comes twice, and is kept once.
        assert_eq!(receive(&mut receiver, 2..12, 10), (1..10, false));
        assert!(!receiver.has_gap());
    }

    #[test]
    fn selective_repeat_names_a_gap_once_a_later_packet_shows_it() {
        let mut receiver = Receiver::default();
        receiver.prepare_for_loss(Recovery::Selective);
        assert_eq!(receive(&mut receiver, 0..4, 3), (0..3, false));
        assert!(receiver.has_gap());
        assert_eq!(receive(&mut receiver, 4..8, 4), (0..4, true));
        let gap = Flight::of(0..4, 3).run_from(3);
        assert_eq!(receiver.pop_nak(Instant(10)), Some(Nak::Resend(gap)));
    }

    #[test]
    fn a_lost_last_packet_is_left_for_the_timeout() {
        let mut receiver = Receiver::default();
        receiver.prepare_for_loss(Recovery::Selective);
        receive(&mut receiver, 0..4, 3);
        assert!(!receiver.has_nak_under_way());
        assert_eq!(receiver.take_unnoticed_gaps()[0].psns, 3..4);
    }
}
