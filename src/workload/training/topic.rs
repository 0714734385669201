//! What a timer or an operation is about. It travels as their tag.

use crate::transformer::Direction;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Topic {
    /// For a timer the number is a rank, and for an operation a group.
    Call {
        exchange: u32,
        number: u32,
    },
    Message {
        sender: u32,
        direction: Direction,
    },
    /// A held message may have its turn.
    Turn {
        receiver: u32,
    },
    /// A rank has finished its last step.
    End,
}

impl Topic {
    const NUMBER_BITS: u32 = 24;

    pub(super) fn tag(self) -> u64 {
        let (kind, number) = match self {
            Self::Message { sender, direction } => (direction as u32, sender),
            Self::Turn { receiver } => (2, receiver),
            Self::End => (3, 0),
            Self::Call { exchange, number } => (4 + exchange, number),
        };
        u64::from(kind) << Self::NUMBER_BITS | u64::from(number)
    }

    pub(super) fn of(tag: u64) -> Self {
        let number = (tag % (1 << Self::NUMBER_BITS)) as u32;
        match (tag >> Self::NUMBER_BITS) as u32 {
            kind @ (0 | 1) => Self::Message {
                sender: number,
                direction: Direction::BOTH[kind as usize],
            },
            2 => Self::Turn { receiver: number },
            3 => Self::End,
            kind => Self::Call {
                exchange: kind - 4,
                number,
            },
        }
    }
}
