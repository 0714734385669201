//! Which packets a receiver keeps, and when it sends a NAK.
//!
//! Reordering never earns a NAK. For that the receiver is told of each real drop, and acts on it
//! only once a later packet has shown the gap.

use crate::engine::packet::header::{Psn, Transmission};
use crate::scenario::Recovery;
use std::collections::{BTreeMap, VecDeque};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reception {
    Accepted,
    Duplicate,
    /// The packet follows a gap, so go-back-N discards it.
    Discarded,
}

/// A packet that was dropped and has not arrived since, under go-back-N.
struct Gap {
    /// The serial number of the missing packet's retransmission. Packets sent after that are no
    /// longer behind the gap.
    resent_as: Option<u64>,
    /// A gap earns one NAK, so a lost resend waits for the timeout.
    has_had_nak: bool,
}

pub(super) struct ReceivedPackets {
    recovery: Recovery,
    /// The first packet that is missing.
    cumulative: Psn,
    /// Whether each packet from `cumulative` on has been accepted.
    accepted: VecDeque<bool>,
    /// One past the highest serial number that has arrived.
    serials_seen: u64,
    /// The drops that no later packet has shown yet, by serial number.
    unseen_drops: BTreeMap<u64, Psn>,
    gaps: BTreeMap<Psn, Gap>,
    /// Under go-back-N, the serial number of the latest resend of each packet that is missing.
    resends: BTreeMap<Psn, u64>,
}

impl ReceivedPackets {
    pub(super) fn new(recovery: Recovery) -> Self {
        Self {
            recovery,
            cumulative: 0,
            accepted: VecDeque::new(),
            serials_seen: 0,
            unseen_drops: BTreeMap::new(),
            gaps: BTreeMap::new(),
            resends: BTreeMap::new(),
        }
    }

    #[inline]
    pub(super) fn cumulative(&self) -> Psn {
        self.cumulative
    }

    #[inline]
    pub(super) fn has_gaps(&self) -> bool {
        !self.accepted.is_empty()
    }

    #[inline(always)]
    pub(super) fn receive(&mut self, sent: Transmission) -> Reception {
        self.serials_seen = self.serials_seen.max(sent.serial + 1);
        let has_no_history =
            self.accepted.is_empty() && self.gaps.is_empty() && self.resends.is_empty();
        if sent.psn == self.cumulative && has_no_history {
            self.cumulative += 1;
            return Reception::Accepted;
        }
        self.receive_out_of_order(sent)
    }

    #[inline(never)]
    fn receive_out_of_order(&mut self, sent: Transmission) -> Reception {
        if self.has(sent.psn) {
            return Reception::Duplicate;
        }
        if !self.gaps.is_empty() && self.lies_behind_gap(sent) {
            return Reception::Discarded;
        }
        if self.recovery == Recovery::GoBackN {
            self.gaps.remove(&sent.psn);
            self.resends.remove(&sent.psn);
        }
        let index = (sent.psn - self.cumulative) as usize;
        if index >= self.accepted.len() {
            self.accepted.resize(index + 1, false);
        }
        self.accepted[index] = true;
        while self.accepted.front() == Some(&true) {
            self.accepted.pop_front();
            self.cumulative += 1;
        }
        Reception::Accepted
    }

    #[inline]
    pub(super) fn has_unseen_drops(&self) -> bool {
        !self.unseen_drops.is_empty()
    }

    /// Takes a drop that a later packet has shown, and that earns a NAK.
    pub(super) fn next_nak(&mut self) -> Option<Transmission> {
        loop {
            let first = self.unseen_drops.first_entry()?;
            if *first.key() >= self.serials_seen {
                return None;
            }
            let (serial, psn) = first.remove_entry();
            let dropped = Transmission { psn, serial };
            if self.has(psn) || self.lies_behind_gap(dropped) {
                continue;
            }
            if let Some(gap) = self.gaps.get_mut(&psn) {
                if gap.has_had_nak || gap.resent_as.is_some() {
                    continue;
                }
                gap.has_had_nak = true;
            }
            return Some(dropped);
        }
    }

    pub(super) fn note_dropped(&mut self, sent: Transmission) {
        let latest_resend = self.resends.get(&sent.psn);
        if self.has(sent.psn) || latest_resend.is_some_and(|&resend| resend > sent.serial) {
            return;
        }
        self.unseen_drops.insert(sent.serial, sent.psn);
        if self.recovery == Recovery::GoBackN {
            let has_had_nak = self.gaps.get(&sent.psn).is_some_and(|gap| gap.has_had_nak);
            let gap = Gap {
                resent_as: None,
                has_had_nak,
            };
            self.gaps.insert(sent.psn, gap);
        }
    }

    pub(super) fn note_resent(&mut self, sent: Transmission) {
        if !self.has(sent.psn) {
            self.resends.insert(sent.psn, sent.serial);
        }
        if let Some(gap) = self.gaps.get_mut(&sent.psn) {
            gap.resent_as.get_or_insert(sent.serial);
        }
    }

    #[inline]
    fn has(&self, psn: Psn) -> bool {
        match psn.checked_sub(self.cumulative) {
            Some(index) => self.accepted.get(index as usize) == Some(&true),
            None => true,
        }
    }

    fn lies_behind_gap(&self, sent: Transmission) -> bool {
        let mut earlier = self.gaps.iter().take_while(|(psn, _)| **psn < sent.psn);
        earlier.any(|(_, gap)| gap.resent_as.is_none_or(|resend| sent.serial < resend))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(psn: Psn, serial: u64) -> Transmission {
        Transmission { psn, serial }
    }

    #[test]
    fn reordering_earns_no_nak() {
        let mut receiver = ReceivedPackets::new(Recovery::GoBackN);
        for psn in [2, 0, 1] {
            assert_eq!(receiver.receive(sent(psn, psn)), Reception::Accepted);
            assert_eq!(receiver.next_nak(), None);
        }
        assert_eq!(receiver.cumulative(), 3);
        assert_eq!(receiver.receive(sent(1, 3)), Reception::Duplicate);
    }

    #[test]
    fn go_back_n_naks_a_gap_once_and_discards_until_the_resend() {
        let mut receiver = ReceivedPackets::new(Recovery::GoBackN);
        receiver.note_dropped(sent(0, 0));
        assert_eq!(receiver.next_nak(), None);
        assert_eq!(receiver.receive(sent(1, 1)), Reception::Discarded);
        assert_eq!(receiver.next_nak(), Some(sent(0, 0)));

        receiver.note_resent(sent(0, 2));
        receiver.note_dropped(sent(0, 2));
        assert_eq!(receiver.receive(sent(1, 3)), Reception::Discarded);
        assert_eq!(receiver.next_nak(), None);

        // A packet may overtake the resend.
        receiver.note_resent(sent(0, 4));
        assert_eq!(receiver.receive(sent(1, 5)), Reception::Accepted);
    }

    #[test]
    fn selective_repeat_naks_a_lost_resend_too() {
        let mut receiver = ReceivedPackets::new(Recovery::Selective);
        for (dropped, later) in [(sent(0, 0), sent(1, 1)), (sent(0, 2), sent(2, 3))] {
            receiver.note_dropped(dropped);
            assert_eq!(receiver.receive(later), Reception::Accepted);
            assert_eq!(receiver.next_nak(), Some(dropped));
        }
    }
}
