//! The list of messages, for timelines.

use super::ConnectionId;
use crate::engine::MessageRecord;
use crate::error::{Error, Result};
use crate::event::id_type;
use crate::units::Instant;
use rustc_hash::FxHashMap;
use typed_index_collections::TiVec;

/// Recording stops here, as a trace viewer would not open more.
const MOST_RECORDS: usize = 5_000_000;

id_type! {
    pub(super) struct RecordId;
}

/// The packets that each connection has sent again, and that no record holds yet.
#[derive(Default)]
pub(crate) struct Resends(FxHashMap<ConnectionId, u64>);

impl Resends {
    #[inline]
    pub(crate) fn add(&mut self, connection: ConnectionId, packets: u64) {
        if packets > 0 {
            *self.0.entry(connection).or_default() += packets;
        }
    }

    /// Undoes the adding of packets that were not sent after all.
    pub(crate) fn take_back(&mut self, connection: ConnectionId, packets: u64) {
        if let Some(count) = self.0.get_mut(&connection) {
            *count = count.saturating_sub(packets);
        }
    }

    pub(crate) fn take(&mut self, connection: ConnectionId) -> u64 {
        self.0.remove(&connection).unwrap_or(0)
    }
}

pub(super) struct Records {
    is_wanted: bool,
    messages: TiVec<RecordId, MessageRecord>,
}

impl Records {
    pub(super) fn new(is_wanted: bool) -> Self {
        Self {
            is_wanted,
            messages: TiVec::new(),
        }
    }

    #[inline]
    pub(super) fn note_sent(&mut self, record: impl FnOnce() -> MessageRecord) -> Option<RecordId> {
        if !self.is_wanted {
            return None;
        }
        Some(self.messages.push_and_get_key(record()))
    }

    pub(super) fn note_delivered(
        &mut self,
        id: RecordId,
        now: Instant,
        resent_packets: u64,
    ) -> Result<()> {
        self.messages[id].resent_packets = resent_packets;
        self.messages[id].delivered = now;
        if self.messages.len() > MOST_RECORDS {
            return Err(Error::input(format!(
                "the run passes the limit of {MOST_RECORDS} recorded messages; record a smaller one"
            )));
        }
        Ok(())
    }

    /// The messages, less those that a run which was cut short left under way.
    pub(super) fn finish(self, is_cut_short: bool) -> Vec<MessageRecord> {
        let mut messages: Vec<MessageRecord> = self.messages.into();
        if is_cut_short {
            messages.retain(|message| message.delivered > message.sent);
        }
        messages
    }
}
