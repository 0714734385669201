//! How the ends of a connection learn what no real packet tells them, such as that a packet was lost.

use super::{Context, Partition};
use crate::engine::messages::ConnectionId;
use crate::engine::packet::connection::{Loss, ReceiverId};
use crate::engine::packet::header::{Body, Content, FeedbackKind, Notice, Packet};
use crate::engine::packet::routing::Cursor;
use crate::units::Instant;

impl<'a> Partition<'a> {
    /// A link or a buffer has lost a packet at some time. A notice takes the packet's place.
    #[cold]
    pub(super) fn lose(
        &mut self,
        cx: &mut Context<'_, 'a>,
        packet: &Packet,
        loss: Loss,
        at: Instant,
    ) {
        let notice = match packet.body {
            Body::Data(data) if data.content != Content::Request => Notice::Dropped {
                sent: data.sent,
                loss,
            },
            Body::Feedback(feedback) if feedback.kind != FeedbackKind::Credit => {
                Notice::Unanswered {
                    sent: feedback.about,
                    loss: Some(loss),
                }
            }
            _ => Notice::CreditLost(loss),
        };
        self.notify(cx, packet.connection, notice, at);
    }

    #[inline]
    pub(super) fn notify_sender(
        &mut self,
        cx: &mut Context<'_, 'a>,
        id: ReceiverId,
        notice: Notice,
    ) {
        let receiver = &mut self.receivers[id];
        receiver.under_way += 1;
        let connection = receiver.connection;
        self.notify(cx, connection, notice, self.now);
    }

    pub(super) fn notify(
        &mut self,
        cx: &mut Context<'_, 'a>,
        connection: ConnectionId,
        notice: Notice,
        mut at: Instant,
    ) {
        let nics = cx.shared.directory[connection].nics();
        let to = match notice {
            Notice::Dropped { .. } | Notice::Resent(_) => nics.receiver.partition,
            _ => nics.sender.partition,
        };
        if to != self.id {
            let windows = &cx.shared.partitioning.windows;
            at += windows.least_delay_to_hosts(windows.side_of(self.id));
        }
        let packet = Packet::new(connection, 0, Cursor::HOP_BY_HOP, Body::Notice(notice));
        self.post(cx, to, at, packet);
    }

    #[inline(never)]
    pub(super) fn take_notice(
        &mut self,
        cx: &mut Context<'_, 'a>,
        connection: ConnectionId,
        notice: &Notice,
    ) {
        let nics = cx.shared.directory[connection].nics();
        let sender = nics.sender.id;
        let receiver = nics.receiver.id;
        match *notice {
            Notice::Dropped { sent, loss } => {
                self.receivers[receiver].under_way -= 1;
                self.receivers[receiver].note_dropped(sent);
                let loss = Some(loss);
                self.notify_sender(cx, receiver, Notice::Unanswered { sent, loss });
                // A later packet may have overtaken the lost one, and so have shown the gap already.
                self.send_naks(cx, receiver);
            }
            Notice::Resent(sent) => {
                self.receivers[receiver].under_way -= 1;
                self.receivers[receiver].note_resent(sent);
            }
            Notice::Unanswered { sent, loss } => {
                self.senders[sender].under_way -= 1;
                self.senders[sender].note_unanswered(sent, loss);
                self.arm_timer(sender);
            }
            Notice::CreditLost(loss) => {
                self.senders[sender].under_way -= 1;
                self.senders[sender].last_loss = Some(loss);
            }
            Notice::Selected(selection) => {
                self.senders[sender].under_way -= 1;
                self.senders[sender].note_selected(selection);
            }
        }
    }
}
