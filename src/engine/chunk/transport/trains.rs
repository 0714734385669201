//! Cutting the next packets of a connection into a train, and taking one back.

use super::recovery::Run;
use super::{Flight, Stage};
use crate::engine::chunk::Network;
use crate::engine::chunk::event::{Record, Train};
use crate::event::{Key, NONE};
use crate::fabric::MOST_PACKETS;
use crate::units::Duration;

/// While a loss is unrepaired, trains are this much shorter, since all that follows them may have to wait or go again.
const FINER_AFTER_LOSS: u64 = 4;

impl Network<'_> {
    /// A chunk that nothing can lose needs no record of its own.
    #[inline]
    pub(super) fn make_safe_train(&mut self, id: u32, run: &Run, most: u64) -> Train {
        let (now, connection, mtu) = (self.now(), &mut self.connections[id], self.limits.mtu);
        let (message, packets) = (
            &self.messages[run.message],
            most.min(run.packets.end - run.packets.start) as u32,
        );
        connection.next_sequence += u64::from(packets);
        connection.fresh_sequence = connection.next_sequence;
        connection.count_sent(packets.into(), message.chunk);
        let mut last = mtu as u16;
        if connection.next_sequence == message.packets.end {
            (connection.sending_message, last) = (message.next, message.last);
        }
        let (tail, until) = connection.leaving_times(now, packets, last, mtu);
        connection.paced_until = until;
        let hop = connection.routes[usize::from(connection.next_route)].first;
        Train {
            tail,
            hop,
            owner: run.message,
            packets,
            last,
            record: Record::Message,
            is_marked: false,
        }
    }

    /// Takes up to `most` packets of `run`, ending the train at a loss or where a NAK is due.
    #[inline]
    pub(super) fn make_flight(
        &mut self,
        id: u32,
        run: &Run,
        start: Duration,
        most: u64,
        stage: Stage,
    ) -> (u32, Train) {
        let (message, mtu) = (&self.messages[run.message], self.limits.mtu);
        let (key, chunk, end, last) = (
            message.key,
            message.chunk,
            message.packets.end,
            message.last,
        );
        let mut packets = most.min(run.packets.end - run.packets.start);
        let (mut lost_hop, mut follows_loss, mut is_futile) = (NONE, false, false);
        if self.connections[id].repair.is_some() {
            packets = packets.min(self.packets_before_nak(
                id,
                key,
                start,
                (u64::from(chunk) / FINER_AFTER_LOSS).max(1),
            ));
        }
        let connection = &mut self.connections[id];
        let route = connection.next_route;
        if let Some(repair) = &mut connection.repair {
            (packets, lost_hop) = connection.routes[usize::from(route)].losses.send(packets);
            (follows_loss, is_futile) = repair.note_sent(lost_hop != NONE);
            if connection.unacknowledged == 0 {
                repair.heard_at = repair.heard_at.max(start);
            }
        }
        let sent = run.packets.start..run.packets.start + packets;
        match connection
            .repair
            .as_mut()
            .filter(|repair| !repair.resends.is_empty())
        {
            Some(repair) => repair.note_resent(packets),
            None => {
                connection.next_sequence = sent.end;
                if sent.end == end {
                    connection.sending_message = self.messages[run.message].next;
                }
            }
        }
        self.traffic.counters.resent_packets += sent
            .end
            .min(connection.fresh_sequence)
            .saturating_sub(sent.start);
        connection.fresh_sequence = connection.fresh_sequence.max(sent.end);
        connection.count_sent(packets, chunk);
        let flight = self.flights.insert(Flight {
            connection: id,
            next: NONE,
            message: run.message,
            key,
            sequence: sent.start,
            packets: packets as u32,
            arrived: 0,
            last: if sent.end == end { last } else { mtu as u16 },
            route,
            stage,
            follows_loss,
            is_futile,
            lost_hop,
            start,
            head: Duration::ZERO,
            tail: Duration::ZERO,
            acked_at: Duration::ZERO,
            lands_at: Duration::ZERO,
            stored: Duration::ZERO,
        });
        let (train, paced_until) = connection.depart(flight, &self.flights[flight], mtu);
        connection.paced_until = paced_until;
        let needs_timer =
            connection.can_lose && self.fabric.scenario.transport.timeout.fixed().is_some();
        self.append_flight(flight);
        if needs_timer {
            self.arm_timer(id);
        }
        (flight, train)
    }

    /// A train's length is fixed when it leaves, so it must end where the answer to a loss could come.
    fn packets_before_nak(&mut self, id: u32, message: Key, start: Duration, cautious: u64) -> u64 {
        let connection = &self.connections[id];
        let shows_gap = connection
            .repair
            .as_ref()
            .is_some_and(|repair| repair.next_shows_gap());
        let (index, route) = (
            connection.next_route.into(),
            &connection.routes[usize::from(connection.next_route)],
        );
        let unloaded = route.lead + route.forward + route.back;
        let nak_due =
            shows_gap.then(|| start + unloaded + self.draw_route_jitter(id, index, message));
        let connection = &mut self.connections[id];
        let Some(repair) = &mut connection.repair else {
            return MOST_PACKETS;
        };
        match repair.next_nak_due(nak_due, start) {
            Some(due) => (((due - start).picos() / connection.packet_time).ceil() as u64).max(1),
            None if repair.is_mending() => cautious,
            None => MOST_PACKETS,
        }
    }

    pub(in crate::engine::chunk) fn append_flight(&mut self, id: u32) {
        let (connection, is_received) = (
            self.flights[id].connection,
            self.flights[id].stage == Stage::Received,
        );
        let connection = &mut self.connections[connection];
        match connection.oldest_flight {
            NONE => connection.oldest_flight = id,
            _ => self.flights[connection.newest_flight].next = id,
        }
        connection.newest_flight = id;
        if connection.next_to_receive == NONE && !is_received {
            connection.next_to_receive = id;
        }
    }

    /// Undoes the sending of a whole flight's packets from `kept` on, which are the connection's latest.
    pub(in crate::engine::chunk) fn take_back(&mut self, flight: &Flight, kept: u32) {
        let packets =
            flight.sequence + u64::from(kept)..flight.sequence + u64::from(flight.packets);
        let (count, connection) = (
            packets.end - packets.start,
            &mut self.connections[flight.connection],
        );
        connection.unacknowledged = connection.unacknowledged.saturating_sub(count);
        let is_latest = packets.end == connection.next_sequence;
        // What was fresh is fresh again. The rest had been counted as resent.
        let was_fresh = is_latest && packets.end == connection.fresh_sequence;
        let resent_until = connection
            .repair
            .as_ref()
            .map_or(0, |repair| repair.resent_until);
        let fresh = if was_fresh {
            packets.start.max(resent_until).min(packets.end)
        } else {
            packets.end
        };
        self.traffic.counters.resent_packets -= fresh - packets.start;
        if was_fresh {
            connection.fresh_sequence = fresh;
        }
        let mut is_requeued = false;
        if let Some(repair) = &mut connection.repair {
            connection.routes[usize::from(flight.route)]
                .losses
                .take_back(count, flight.lost_hop);
            is_requeued = repair.take_back(
                flight,
                Run {
                    message: flight.message,
                    packets: packets.clone(),
                },
            );
        }
        if is_latest && !is_requeued && self.messages.get(flight.message).is_some() {
            (connection.next_sequence, connection.sending_message) =
                (packets.start, flight.message);
        }
    }
}
