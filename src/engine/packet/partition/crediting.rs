//! What happens under receiver credits: senders ask, and each receiver's `Granter` deals credit out.

use super::sending::data_packet;
use super::{Context, Event, Partition};
use crate::engine::packet::congestion::GranterId;
use crate::engine::packet::connection::{ReceiverId, SenderId};
use crate::engine::packet::header::{Data, Transmission};

impl<'a> Partition<'a> {
    /// Sends a request to send, for a sender that has no packet under way to carry its request.
    #[cold]
    pub(super) fn ask_for_credit(&mut self, cx: &mut Context<'_, 'a>, id: SenderId) {
        let (port, path) = self.choose_first_port(cx, id);
        let sender = &mut self.senders[id];
        let (request, bytes) = sender.ask_for_credit();
        let packet = data_packet(sender.connection, path, request, bytes);
        self.forward(cx, port, &packet);
        self.arm_timer(id);
    }

    /// Any packet has reached a receiver that deals out credit.
    pub(super) fn note_request(&mut self, id: ReceiverId, data: &Data) {
        let receiver = &mut self.receivers[id];
        let Some(account) = &mut receiver.account else {
            return;
        };
        let granter = &mut self.granters[account.granter];
        let was_listed = account.is_listed();
        granter.hear(self.now, id, account, data);
        // A connection must not be freed while a list holds it.
        receiver.under_way += i64::from(account.is_listed() && !was_listed);
        if granter.start() {
            self.agenda.push(self.now, Event::Grant(account.granter));
        }
    }

    pub(super) fn grant(&mut self, cx: &mut Context<'_, 'a>, granter_id: GranterId) {
        let granter = &mut self.granters[granter_id];
        let Some(turn) = granter.next_turn() else {
            return;
        };
        let receiver = &mut self.receivers[turn.receiver];
        let has_ended = receiver.closed_at < self.now;
        let Some(account) = &mut receiver.account else {
            unreachable!("only receivers with an account are listed");
        };
        let pause = granter.serve(turn, account, has_ended);
        receiver.under_way -= i64::from(!account.is_listed());
        if !has_ended {
            let credit = receiver.credit(Transmission::default());
            self.answer(cx, turn.receiver, credit);
        }
        self.agenda.push(self.now + pause, Event::Grant(granter_id));
    }
}
