//! What a timer or an operation of a training job is about.

use crate::transformer::Message;
use crate::workload;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    /// A rank reaches a simulated collective.
    RankCalls { rank: u32, exchange: u32 },
    /// The operation of a simulated collective, by one group of the exchange's team.
    Collective { exchange: u32, group: u32 },
    /// A rank has a message ready for a neighbouring stage.
    MessageReady { sender: u32, message: Message },
    /// The operation that carries that message.
    Message { sender: u32, message: Message },
    /// A message that was held back may now have its turn.
    HoldEnds { receiver: u32 },
    /// A rank has finished its last step.
    RankEnds,
}

impl From<Topic> for workload::Topic {
    fn from(topic: Topic) -> Self {
        Self::Training(topic)
    }
}
