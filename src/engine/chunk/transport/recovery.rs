//! Go-back-N and selective repeat: what the receiver keeps and asks for, and what the sender sends again.

use super::Flight;
use crate::engine::chunk::Network;
use crate::event::NONE;
use crate::scenario::Recovery;
use crate::units::Duration;
use std::{collections::VecDeque, ops::Range};

/// Consecutive packets of one message.
#[derive(Debug, Clone)]
pub(super) struct Run {
    pub(super) message: u32,
    pub(super) packets: Range<u64>,
}

/// Both ends' recovery state, for a connection that can lose packets.
#[derive(Debug, Default)]
pub(super) struct Repair {
    pub(super) recovery: Recovery,

    /// Go-back-N: the next packet that the receiver will keep, and whether it has asked for it.
    expected: u64,
    has_asked: bool,
    /// The end of the packets that have arrived or been lost.
    seen_until: u64,
    /// Selective repeat: lost packets that no later one has shown yet.
    unseen_gaps: Vec<Run>,
    /// On their way back. Under go-back-N the run is empty, and starts where to rewind to.
    naks: VecDeque<(Duration, Run)>,

    /// Go-back-N: all packets below this are acknowledged.
    acknowledged: u64,
    /// Selective repeat: what goes before any new packet.
    pub(super) resends: VecDeque<Run>,
    /// No packet from here on has been queued to go again.
    pub(super) resent_until: u64,

    // Losses are drawn as packets leave, so the simulator, unlike the sender, knows where to end its trains.
    /// Packets sent to be lost, for which the sender has had neither NAK nor timeout.
    unreported_losses: u64,
    last_sent_was_lost: bool,
    /// Whether the latest flight lost packets on its way that were not drawn as it left: to a full buffer or a dead link.
    is_dropping: bool,
    naks_due: VecDeque<Duration>,

    /// The timer runs from here.
    pub(super) heard_at: Duration,
    pub(super) timer_at: Option<Duration>,
    pub(super) timeouts_in_a_row: u32,
}

impl Repair {
    pub(super) fn new(recovery: Recovery) -> Self {
        Self {
            recovery,
            ..Self::default()
        }
    }

    pub(super) fn is_mending(&self) -> bool {
        self.unreported_losses > 0
            || (self.recovery == Recovery::Selective && self.has_gap())
            || self.has_unforeseen_gap()
            || self.is_dropping
    }

    /// Whether the receiver has passed a loss that is not on its way to being mended.
    pub(super) fn has_gap(&self) -> bool {
        match self.recovery {
            Recovery::GoBackN => self.expected < self.seen_until,
            Recovery::Selective => !self.unseen_gaps.is_empty(),
        }
    }

    /// Under go-back-N, a NAK is on its way for a loss that was not drawn as its packet left.
    fn has_unforeseen_gap(&self) -> bool {
        self.has_asked && self.has_nak_under_way()
    }

    pub(super) fn has_nak_under_way(&self) -> bool {
        !self.naks.is_empty()
    }

    pub(super) fn next_shows_gap(&self) -> bool {
        self.last_sent_was_lost
            && (self.recovery == Recovery::Selective || self.naks_due.is_empty())
    }

    /// Adds the time at which a NAK is expected, and returns the first such time after `now`.
    pub(super) fn next_nak_due(
        &mut self,
        due: Option<Duration>,
        now: Duration,
    ) -> Option<Duration> {
        self.naks_due.extend(due);
        self.naks_due.retain(|&due| due > now);
        self.naks_due.front().copied()
    }

    /// Returns whether these packets follow a loss, and whether the receiver will discard them.
    pub(super) fn note_sent(&mut self, ends_in_loss: bool) -> (bool, bool) {
        let is_futile = self.recovery == Recovery::GoBackN && self.unreported_losses > 0;
        self.unreported_losses += u64::from(ends_in_loss);
        (
            std::mem::replace(&mut self.last_sent_was_lost, ends_in_loss),
            is_futile,
        )
    }

    pub(super) fn note_resent(&mut self, packets: u64) {
        self.resends[0].packets.start += packets;
        if self.resends[0].packets.is_empty() {
            self.resends.pop_front();
        }
    }

    /// Undoes the sending of a flight's last packets. Returns whether they are queued as resends again.
    pub(super) fn take_back(&mut self, flight: &Flight, run: Run) -> bool {
        if flight.lost_hop != NONE {
            self.unreported_losses = self.unreported_losses.saturating_sub(1);
            self.last_sent_was_lost = false;
        }
        let was_resend =
            self.recovery == Recovery::Selective && run.packets.start < self.resent_until;
        if was_resend {
            self.resends.push_front(run);
        }
        was_resend
    }

    /// Returns the packets to keep, and when a NAK for this flight reaches the sender, if there is one.
    pub(super) fn receive(
        &mut self,
        flight: &mut Flight,
        nak_at: Duration,
    ) -> (Range<u32>, Option<Duration>) {
        let nak_at = self
            .naks
            .back()
            .map_or(nak_at, |(before, _)| nak_at.max(*before));
        let (end, naks_before) = (flight.sequence + u64::from(flight.arrived), self.naks.len());
        self.seen_until = self
            .seen_until
            .max(flight.sequence + u64::from(flight.packets));
        self.is_dropping = flight.arrived + u32::from(flight.lost_hop != NONE) < flight.packets;
        let mut kept = 0..0;
        if self.recovery == Recovery::Selective {
            if flight.arrived > 0 {
                self.naks
                    .extend(self.unseen_gaps.drain(..).map(|gap| (nak_at, gap)));
            }
            let lost = end..flight.sequence + u64::from(flight.packets);
            self.unseen_gaps.extend((!lost.is_empty()).then_some(Run {
                message: flight.message,
                packets: lost,
            }));
            kept = 0..flight.arrived;
        } else if flight.sequence > self.expected || flight.arrived == 0 {
            flight.is_futile = true;
            if flight.arrived > 0 && !std::mem::replace(&mut self.has_asked, true) {
                self.naks.push_back((
                    nak_at,
                    Run {
                        message: NONE,
                        packets: self.expected..self.expected,
                    },
                ));
            }
        } else {
            flight.is_futile = false;
            if end > self.expected {
                kept = (self.expected - flight.sequence) as u32..flight.arrived;
                (self.expected, self.has_asked) = (end, false);
            }
        }
        (kept, (self.naks.len() > naks_before).then_some(nak_at))
    }

    /// Takes the acknowledgement of a flight, if it earned one. Returns the packets that still count against the window.
    pub(super) fn acknowledge(
        &mut self,
        flight: &Flight,
        unacknowledged: u64,
        next_sequence: u64,
    ) -> u64 {
        if flight.is_futile || flight.arrived == 0 {
            return unacknowledged;
        }
        (self.heard_at, self.timeouts_in_a_row) = (self.heard_at.max(flight.acked_at), 0);
        self.acknowledged = self
            .acknowledged
            .max(flight.sequence + u64::from(flight.arrived));
        match self.recovery {
            Recovery::GoBackN => next_sequence.saturating_sub(self.acknowledged),
            Recovery::Selective => unacknowledged.saturating_sub(flight.arrived.into()),
        }
    }

    /// Returns how many packets it queued.
    fn queue_resend(&mut self, run: Run) -> u64 {
        let count = run.packets.end - run.packets.start;
        self.unreported_losses = self.unreported_losses.saturating_sub(count);
        self.resent_until = self.resent_until.max(run.packets.end);
        self.resends.push_back(run);
        count
    }
}

impl Network<'_> {
    pub(in crate::engine::chunk) fn take_nak(&mut self, id: u32) {
        let now = self.now();
        while let Some(connection) = self.connections.get_mut(id)
            && let Some(repair) = connection
                .repair
                .as_mut()
                .filter(|r| r.naks.front().is_some_and(|nak| nak.0 <= now))
            && let Some((_, run)) = repair.naks.pop_front()
        {
            (repair.heard_at, repair.timeouts_in_a_row) = (now, 0);
            connection.tally.recoveries += 1;
            match repair.recovery {
                Recovery::Selective => {
                    connection.unacknowledged = connection
                        .unacknowledged
                        .saturating_sub(repair.queue_resend(run));
                }
                Recovery::GoBackN => {
                    repair.acknowledged = repair.acknowledged.max(run.packets.start);
                    self.rewind(id);
                }
            }
        }
        if self.connections.get(id).is_some() {
            self.pump(id);
        }
    }

    /// What a sender does when its timer runs out.
    pub(super) fn resend_unacknowledged(&mut self, id: u32) {
        let connection = &mut self.connections[id];
        let Some(repair) = &mut connection.repair else {
            return;
        };
        if repair.recovery == Recovery::GoBackN {
            return self.rewind(id);
        }
        if repair.unseen_gaps.is_empty() {
            // A needless timeout probes with one packet, whose bandwidth is not worth simulating.
            self.traffic.counters.resent_packets += 1;
        }
        for gap in std::mem::take(&mut repair.unseen_gaps) {
            connection.unacknowledged = connection
                .unacknowledged
                .saturating_sub(repair.queue_resend(gap));
        }
        repair.last_sent_was_lost &= repair.unreported_losses > 0;
    }

    /// Goes back to the first packet that is neither acknowledged nor part of a delivered message.
    fn rewind(&mut self, id: u32) {
        let connection = &mut self.connections[id];
        let Some(repair) = &mut connection.repair else {
            return;
        };
        connection.sending_message = connection.oldest_message;
        connection.next_sequence = connection.end_sequence;
        while let Some(message) = self.messages.get(connection.sending_message) {
            if repair.acknowledged < message.packets.end {
                connection.next_sequence = repair.acknowledged.max(message.packets.start);
                break;
            }
            connection.sending_message = message.next;
        }
        (repair.acknowledged, connection.unacknowledged) = (connection.next_sequence, 0);
        (repair.unreported_losses, repair.last_sent_was_lost) = (0, false);
        repair.resent_until = connection.fresh_sequence;
        repair.naks_due.clear();
    }
}
