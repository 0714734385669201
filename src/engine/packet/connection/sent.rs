//! The sender's record of what is in flight, and of what it must send again.

use crate::engine::packet::header::{Psn, Transmission};
use crate::scenario::Recovery;
use crate::units::Instant;
use std::collections::{BTreeSet, VecDeque};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    InFlight,
    /// Dropped or discarded, but in flight for all that the sender knows. Only the automatic
    /// timeout may tell the two apart.
    Lost,
    ToResend,
    Acknowledged,
}

#[derive(Debug, Clone, Copy)]
struct Record {
    /// All but `state` are of the packet's latest transmission.
    serial: u64,
    at: Instant,
    path: u16,
    payload: u16,
    state: State,
}

/// When and how a packet left.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sending {
    pub(super) at: Instant,
    pub(super) path: u16,
    pub(super) payload: u16,
}

impl Record {
    fn sending(&self) -> Sending {
        Sending {
            at: self.at,
            path: self.path,
            payload: self.payload,
        }
    }

    fn is_awaited(&self) -> bool {
        matches!(self.state, State::InFlight | State::Lost)
    }
}

pub(super) struct SentPackets {
    recovery: Recovery,
    /// The first packet that is not acknowledged.
    oldest: Psn,
    /// Every packet that was sent, from `oldest` on.
    records: VecDeque<Record>,
    to_resend: BTreeSet<Psn>,
    next_serial: u64,
    bytes_in_flight: u64,
    lost_packets: u64,
    acknowledged_bytes: u64,
}

impl SentPackets {
    pub(super) fn new(recovery: Recovery) -> Self {
        Self {
            recovery,
            oldest: 0,
            records: VecDeque::new(),
            to_resend: BTreeSet::new(),
            next_serial: 0,
            bytes_in_flight: 0,
            lost_packets: 0,
            acknowledged_bytes: 0,
        }
    }

    /// The first packet that was never sent.
    #[inline]
    pub(super) fn next_new(&self) -> Psn {
        self.oldest + self.records.len() as u64
    }

    /// The first packet to send again, with its payload.
    #[inline]
    pub(super) fn next_resend(&self) -> Option<(Psn, u16)> {
        if self.to_resend.is_empty() {
            return None;
        }
        let &psn = self.to_resend.first()?;
        Some((psn, self.record(psn)?.payload))
    }

    #[inline]
    pub(super) fn bytes_in_flight(&self) -> u64 {
        self.bytes_in_flight
    }

    #[inline]
    pub(super) fn has_unacknowledged(&self) -> bool {
        !self.records.is_empty()
    }

    #[inline]
    pub(super) fn has_lost(&self) -> bool {
        self.lost_packets > 0
    }

    /// Sends `next_new` or `next_resend`.
    #[inline]
    pub(super) fn send(&mut self, psn: Psn, sending: Sending) -> Transmission {
        let serial = self.next_serial;
        self.next_serial += 1;
        self.bytes_in_flight += u64::from(sending.payload);
        let record = Record {
            serial,
            at: sending.at,
            path: sending.path,
            payload: sending.payload,
            state: State::InFlight,
        };
        if psn == self.next_new() {
            self.records.push_back(record);
        } else {
            self.to_resend.remove(&psn);
            self.records[(psn - self.oldest) as usize] = record;
        }
        Transmission { psn, serial }
    }

    /// Acknowledges all packets before `cumulative`, and the selected ones. Returns whether any
    /// packet was newly acknowledged.
    #[inline(always)]
    pub(super) fn acknowledge(
        &mut self,
        cumulative: Psn,
        selected: impl IntoIterator<Item = Psn>,
    ) -> bool {
        let mut is_progress = false;
        while self.oldest < cumulative {
            match self.records.front() {
                Some(record) if record.state == State::InFlight => {
                    self.bytes_in_flight -= u64::from(record.payload);
                    self.acknowledged_bytes += u64::from(record.payload);
                    is_progress = true;
                }
                _ => is_progress |= self.change(self.oldest, State::Acknowledged),
            }
            self.records.pop_front();
            self.oldest += 1;
        }
        for psn in selected {
            is_progress |= self.change(psn, State::Acknowledged);
        }
        while self
            .records
            .front()
            .is_some_and(|record| record.state == State::Acknowledged)
        {
            self.records.pop_front();
            self.oldest += 1;
        }
        is_progress
    }

    /// Returns whether the NAK has new information. It has none if the packet has been
    /// retransmitted since.
    pub(super) fn take_nak(&mut self, about: Transmission) -> bool {
        if self.awaited(about).is_none() {
            return false;
        }
        let end = match self.recovery {
            Recovery::Selective => about.psn + 1,
            Recovery::GoBackN => self.next_new(),
        };
        for psn in about.psn..end {
            self.change(psn, State::ToResend);
        }
        true
    }

    /// After a timeout, go-back-N resends everything. Selective repeat resends what was lost, or else
    /// probes with the oldest packet, as in IRN (Mittal et al., SIGCOMM 2018).
    pub(super) fn time_out(&mut self) {
        let resends_all = self.recovery == Recovery::GoBackN;
        if !self.has_lost() {
            self.change(self.oldest, State::ToResend);
        }
        for psn in self.oldest..self.next_new() {
            let is_lost = self
                .record(psn)
                .is_some_and(|record| record.state == State::Lost);
            if is_lost || resends_all {
                self.change(psn, State::ToResend);
            }
        }
    }

    /// A transmission will never be acknowledged.
    pub(super) fn note_lost(&mut self, sent: Transmission) {
        if self.awaited(sent).is_some() {
            self.change(sent.psn, State::Lost);
        }
    }

    /// How a transmission left, if it is its packet's latest and the sender waits to hear of it.
    #[inline]
    pub(super) fn awaited(&self, sent: Transmission) -> Option<Sending> {
        let record = self.record(sent.psn)?;
        (record.serial == sent.serial && record.is_awaited()).then_some(record.sending())
    }

    /// When the packet left that has waited longest.
    pub(super) fn oldest_departure(&self) -> Option<Instant> {
        let awaited = self.records.iter().filter(|record| record.is_awaited());
        awaited.map(|record| record.at).min()
    }

    /// Gives up on the packets that left by `departure`, and returns how they left.
    pub(super) fn expire(&mut self, departure: Instant) -> Vec<Sending> {
        let mut expired = Vec::new();
        for psn in self.oldest..self.next_new() {
            let record = self.records[(psn - self.oldest) as usize];
            if record.is_awaited() && record.at <= departure {
                self.change(psn, State::ToResend);
                expired.push(record.sending());
            }
        }
        expired
    }

    pub(super) fn resends_due(&self) -> u64 {
        self.to_resend.len() as u64
    }

    /// All payload that was ever acknowledged.
    #[inline]
    pub(super) fn acknowledged_bytes(&self) -> u64 {
        self.acknowledged_bytes
    }

    #[inline]
    fn record(&self, psn: Psn) -> Option<&Record> {
        self.records.get(psn.checked_sub(self.oldest)? as usize)
    }

    /// Moves a packet to a state, unless it is acknowledged. Returns whether it moved.
    #[inline(never)]
    fn change(&mut self, psn: Psn, state: State) -> bool {
        let Some(&record) = self.record(psn) else {
            return false;
        };
        let payload = u64::from(record.payload);
        match record.state {
            State::Acknowledged => return false,
            old if old == state => return false,
            State::InFlight => self.bytes_in_flight -= payload,
            State::Lost => {
                self.bytes_in_flight -= payload;
                self.lost_packets -= 1;
            }
            State::ToResend => {
                self.to_resend.remove(&psn);
            }
        }
        match state {
            State::Acknowledged => self.acknowledged_bytes += payload,
            State::InFlight => self.bytes_in_flight += payload,
            State::Lost => {
                self.bytes_in_flight += payload;
                self.lost_packets += 1;
            }
            State::ToResend => {
                self.to_resend.insert(psn);
            }
        }
        self.records[(psn - self.oldest) as usize].state = state;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_five_packets(recovery: Recovery) -> (SentPackets, [Transmission; 5]) {
        let mut sender = SentPackets::new(recovery);
        let sent = [0, 1, 2, 3, 4].map(|psn| {
            sender.send(
                psn,
                Sending {
                    payload: 100,
                    ..Sending::default()
                },
            )
        });
        (sender, sent)
    }

    fn resend_all(sender: &mut SentPackets) -> Vec<Psn> {
        let mut resent = Vec::new();
        while let Some((psn, payload)) = sender.next_resend() {
            resent.push(
                sender
                    .send(
                        psn,
                        Sending {
                            payload,
                            ..Sending::default()
                        },
                    )
                    .psn,
            );
        }
        resent
    }

    #[test]
    fn a_nak_resends_one_packet_or_all_from_it_and_only_once() {
        for (recovery, resent) in [
            (Recovery::Selective, vec![2]),
            (Recovery::GoBackN, vec![2, 3, 4]),
        ] {
            let (mut sender, sent) = after_five_packets(recovery);
            assert!(sender.acknowledge(2, None));
            assert!(sender.take_nak(sent[2]));
            assert_eq!(resend_all(&mut sender), resent);
            assert!(!sender.take_nak(sent[2]));
            assert_eq!(sender.bytes_in_flight(), 300);
        }
    }

    #[test]
    fn a_selective_timeout_resends_what_is_missing() {
        let (mut sender, sent) = after_five_packets(Recovery::Selective);
        sender.note_lost(sent[3]);
        sender.acknowledge(1, Some(2));
        sender.time_out();
        assert_eq!(resend_all(&mut sender), [3]);
        assert!(!sender.has_lost());
    }

    #[test]
    fn a_needless_timeout_resends_the_oldest_packet_or_the_window() {
        for (recovery, resent) in [
            (Recovery::Selective, vec![1]),
            (Recovery::GoBackN, vec![1, 2, 3, 4]),
        ] {
            let (mut sender, _) = after_five_packets(recovery);
            sender.acknowledge(1, None);
            sender.time_out();
            assert_eq!(resend_all(&mut sender), resent);
        }
    }
}
