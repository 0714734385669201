//! What happens under receiver credits: senders ask, and each receiver's `Granter` deals them out.

use super::congestion::GranterId;
use super::header::{Data, FeedbackKind, Leg, Packet, Transmission};
use super::routing::{Direction, Place};
use super::{PacketNetwork, Task};
use crate::engine::messages::ConnectionId;

impl PacketNetwork<'_> {
    /// Sends a request to send, for a sender that has no packet under way to carry its request.
    #[cold]
    pub(super) fn ask_for_credit(&mut self, id: ConnectionId) {
        let now = self.events.now();
        let connection = &mut self.connections[id];
        let path = connection.route.next_path(&mut self.tables);
        let start = Place::start(Direction::ToReceiver, path);
        let Some(link) = connection
            .route
            .next_link(&mut self.tables, &self.links, now, start)
        else {
            return;
        };
        let packet = self.packets.insert(Packet {
            connection: id,
            bytes: self.fabric.scenario.transport.header.0 as u32,
            link,
            hop: 0,
            path,
            leg: Leg::Data(connection.ask_for_credit()),
        });
        self.forward(link, packet);
        self.arm_timer(id);
    }

    /// Any packet has reached the receiver. Returns the bytes that its sender has been granted.
    #[inline]
    pub(super) fn note_request(&mut self, id: ConnectionId, data: &Data) -> u64 {
        let now = self.events.now();
        let connection = &mut self.connections[id];
        let Some(account) = &mut connection.account else {
            return 0;
        };
        let granter = &mut self.granters[account.granter];
        let was_listed = account.is_listed();
        granter.hear(now, id, account, data);
        // A connection must not be freed while a list holds it.
        connection.packets_under_way += u64::from(account.is_listed() && !was_listed);
        let granted = account.granted();
        if granter.start() {
            let task = Task::Grant(account.granter);
            self.schedule(now, task);
        }
        granted
    }

    pub(super) fn grant(&mut self, granter_id: GranterId) {
        let granter = &mut self.granters[granter_id];
        let Some(turn) = granter.next_turn() else {
            return;
        };
        let id = turn.connection;
        let connection = &mut self.connections[id];
        let has_ended = connection.is_closed && !connection.is_busy();
        let Some(account) = &mut connection.account else {
            unreachable!("only connections with an account are listed");
        };
        let pause = granter.serve(turn, account, has_ended);
        let granted = account.granted();
        connection.packets_under_way -= u64::from(!account.is_listed());
        if !has_ended {
            self.answer(
                id,
                FeedbackKind::Credit { granted },
                Transmission::default(),
                false,
            );
        }
        self.schedule(self.events.now() + pause, Task::Grant(granter_id));
        self.free_if_over(id);
    }
}
