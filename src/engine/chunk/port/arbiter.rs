//! Shares a port round robin, among the connections that start at it and the passing traffic.

use super::{Port, PortId};
use crate::engine::chunk::train::Train;
use crate::engine::messages::ConnectionId;
use crate::event::id_type;
use crate::units::Instant;
use std::collections::VecDeque;

id_type! {
    pub(crate) struct ArbiterId;
}

/// Who may send one chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contender {
    Connection(ConnectionId),
    /// A connection that reads from the GPU whose port this is.
    Fetcher(ConnectionId),
    /// All passing trains share one turn.
    Transit,
}

/// The answer to a request for a turn.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    /// The port is idle, so the turn is to be taken now. The arbiter must then be served.
    Now,
    /// The turn is queued, and the arbiter must be served.
    AfterServing,
    /// The turn is queued, and the arbiter is being served already.
    Later,
}

/// What an arbiter that is being served does next.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Give(Contender),
    WaitUntil(Instant),
    Rest,
}

#[repr(C, align(64))]
pub(crate) struct Arbiter {
    turns: VecDeque<Contender>,
    pub(crate) busy_until: Instant,
    pub(crate) port: PortId,
    /// The packets that each turn is worth: the longest train of this round and the last.
    quantum: u32,
    longest_in_round: u32,
    turns_left_in_round: u32,
    /// The packets left of the passing traffic's turn.
    transit_deficit: i32,
    /// Whether the arbiter is being served, or has an event scheduled to serve it.
    is_scheduled: bool,
    /// Whether flow control has stopped it.
    pub(super) is_paused: bool,
    /// Whether the port leads to a stalled NIC.
    pub(super) is_stalled: bool,
    transit_bytes: u64,
    transit: VecDeque<Train>,
}

impl Arbiter {
    pub(super) fn new(port: PortId) -> Self {
        Self {
            turns: VecDeque::new(),
            busy_until: Instant::START,
            port,
            quantum: 0,
            longest_in_round: 0,
            turns_left_in_round: 0,
            transit_deficit: 0,
            is_scheduled: false,
            is_paused: false,
            is_stalled: false,
            transit_bytes: 0,
            transit: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.is_paused || self.is_stalled
    }

    /// Whether the port could send, but no event is scheduled to serve it.
    pub(crate) fn needs_serving(&self) -> bool {
        !self.is_stopped() && !self.is_scheduled
    }

    #[inline]
    pub(crate) fn first_in_line(&self) -> Option<Contender> {
        self.turns.front().copied()
    }

    #[inline]
    pub(super) fn transit_bytes(&self) -> u64 {
        self.transit_bytes
    }

    /// The packets that each turn is worth.
    pub(crate) fn quantum(&self) -> u64 {
        self.quantum.into()
    }

    /// How many connections stand in line.
    pub(super) fn senders(&self) -> usize {
        let passing = usize::from(!self.transit.is_empty());
        self.turns.len().saturating_sub(passing)
    }

    pub(super) fn waiting_trains(&self) -> impl Iterator<Item = &Train> {
        self.transit.iter()
    }

    #[inline]
    pub(crate) fn request(&mut self, turn: Contender, now: Instant) -> Grant {
        if self.turns.is_empty() && self.busy_until < now {
            self.quantum = 0;
            self.longest_in_round = 0;
            self.transit_deficit = 0;
        }
        if self.is_scheduled {
            self.turns.push_back(turn);
            return Grant::Later;
        }
        if self.turns.is_empty() && self.busy_until <= now && !self.is_stopped() {
            self.is_scheduled = true;
            return Grant::Now;
        }
        self.turns.push_back(turn);
        Grant::AfterServing
    }

    #[inline]
    pub(crate) fn next(&mut self, now: Instant) -> Next {
        self.is_scheduled = !self.turns.is_empty() && !self.is_stopped();
        if !self.is_scheduled {
            return Next::Rest;
        }
        if self.busy_until > now {
            return Next::WaitUntil(self.busy_until);
        }
        self.turns.pop_front().map_or(Next::Rest, Next::Give)
    }

    /// Notes that a turn has sent `packets`, which keep the port busy until then.
    #[inline]
    pub(crate) fn occupy(&mut self, until: Instant, packets: u32) {
        self.busy_until = until;
        self.quantum = self.quantum.max(packets);
        self.longest_in_round = self.longest_in_round.max(packets);
    }

    /// Queues the next turn of one who has just sent `packets`, and returns their new deficit.
    ///
    /// Short trains get several turns in a row (deficit round robin), so that shares follow
    /// packets and not chunk sizes. One who stands for several connections has a turn for each.
    #[inline]
    pub(crate) fn requeue(
        &mut self,
        turn: Contender,
        packets: u32,
        deficit: i32,
        turns: u32,
    ) -> i32 {
        let left = deficit - packets as i32;
        if left > 0 {
            self.turns.push_front(turn);
            return left;
        }
        self.turns.push_back(turn);
        if self.turns_left_in_round == 0 {
            self.quantum = std::mem::take(&mut self.longest_in_round).max(packets);
            self.turns_left_in_round = self.turns.len() as u32;
        }
        self.turns_left_in_round -= 1;
        left.saturating_add_unsigned(self.quantum.saturating_mul(turns))
            .max(0)
    }

    /// Queues a passing train. Returns whether the passing traffic must now request a turn.
    #[inline]
    pub(super) fn push_transit(&mut self, port: &Port, train: Train) -> bool {
        self.transit_bytes += port.wire_bytes(&train);
        self.transit.push_back(train);
        self.transit.len() == 1
    }

    /// Takes the passing traffic's turn, and queues its next.
    #[inline]
    pub(super) fn pop_transit(&mut self, port: &Port, now: Instant) -> Option<Train> {
        let train = self.transit.pop_front()?;
        self.occupy(now + port.busy_time(&train), train.packets);
        if !self.transit.is_empty() {
            self.transit_deficit =
                self.requeue(Contender::Transit, train.packets, self.transit_deficit, 1);
        }
        self.transit_bytes -= port.wire_bytes(&train);
        Some(train)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connection(number: usize) -> Contender {
        Contender::Connection(number.into())
    }

    #[test]
    fn shares_follow_packets_and_not_chunk_sizes() {
        let mut arbiter = Arbiter::new(0.into());
        let chunks = [8, 2];
        let mut deficits = [0; 2];
        let mut sent = [0; 2];
        arbiter.occupy(Instant(1), 8);
        arbiter.request(connection(0), Instant::START);
        arbiter.request(connection(1), Instant::START);
        for _ in 0..1000 {
            let Next::Give(turn) = arbiter.next(Instant(1)) else {
                panic!("both have data");
            };
            let who = usize::from(turn == connection(1));
            sent[who] += chunks[who];
            deficits[who] = arbiter.requeue(turn, chunks[who], deficits[who], 1);
        }
        assert!(sent[0].abs_diff(sent[1]) <= 16, "{sent:?}");
    }

    #[test]
    fn a_paused_port_gives_no_turn_until_it_resumes() {
        let mut arbiter = Arbiter::new(0.into());
        arbiter.is_paused = true;
        assert_eq!(
            arbiter.request(connection(0), Instant(5)),
            Grant::AfterServing
        );
        assert_eq!(arbiter.next(Instant(5)), Next::Rest);
        arbiter.is_paused = false;
        assert!(arbiter.needs_serving());
        assert_eq!(arbiter.next(Instant(9)), Next::Give(connection(0)));
    }
}
