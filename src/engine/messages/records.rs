//! The list of messages, for timelines.

use crate::engine::MessageRecord;
use crate::error::{Error, Result};
use crate::event::id_type;
use crate::units::Instant;
use typed_index_collections::TiVec;

/// Recording stops here, as a trace viewer would not open more.
const MOST_RECORDS: usize = 5_000_000;

id_type! {
    pub(super) struct RecordId;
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

    pub(super) fn note_delivered(&mut self, id: RecordId, now: Instant) -> Result<()> {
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
