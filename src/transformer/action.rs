//! What a GPU can be told to do in a training step.

use super::Team;
use crate::scenario::{Algorithm, Op};
use crate::units::Duration;

/// A collective among each group of a team.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Exchange {
    pub(crate) team: Team,
    pub(crate) op: Op,
    /// The size in bytes, as nccl-tests means it.
    pub(crate) size: u64,
}

impl Exchange {
    pub(super) fn new(team: Team, op: Op, bytes: f64) -> Self {
        Self {
            team,
            op,
            size: bytes.ceil() as u64,
        }
    }

    /// A reduce or broadcast here carries routed tokens to or from the busiest GPU. Those differ
    /// from peer to peer, so they must go directly.
    pub(crate) fn algorithm(&self) -> Algorithm {
        if matches!(self.op, Op::Reduce | Op::Broadcast) {
            Algorithm::Direct
        } else {
            Algorithm::Auto
        }
    }

    /// The bytes that the mean member of a group of `members` sends, on a ring or directly.
    pub(crate) fn sent_bytes(&self, members: u32) -> f64 {
        let op = if self.algorithm() == Algorithm::Direct {
            Op::AllToAll
        } else {
            self.op
        };
        op.bus_factor(members) * self.size as f64
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Forward,
    Backward,
    Update,
}

/// A direction along the pipeline, whose last stage is followed by the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    Onward,
    Back,
}

impl Direction {
    pub(crate) const BOTH: [Self; 2] = [Self::Onward, Self::Back];

    pub(crate) fn opposite(self) -> Self {
        match self {
            Self::Onward => Self::Back,
            Self::Back => Self::Onward,
        }
    }

    pub(crate) fn next_stage(self, stage: u32, stages: u32) -> u32 {
        match self {
            Self::Onward => (stage + 1) % stages,
            Self::Back => (stage + stages - 1) % stages,
        }
    }
}

/// Activations or their gradients, on their way to a neighbouring stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Message {
    pub(crate) direction: Direction,
    pub(crate) is_gradient: bool,
}

impl Message {
    pub(crate) const KINDS: usize = 4;

    /// Messages of one kind are used in the order that they were sent.
    pub(crate) fn kind(self) -> usize {
        2 * self.direction as usize + usize::from(self.is_gradient)
    }
}

/// A stretch of compute.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Compute {
    /// At the mean load of the experts.
    pub(crate) time: Duration,
    pub(super) expert_share: f32,
    pub(crate) phase: Phase,
}

impl Compute {
    /// The factor on this compute's time on a GPU whose experts get `load` times the mean.
    #[inline]
    pub(crate) fn factor(self, load: f64) -> f64 {
        1.0 + f64::from(self.expert_share) * (load - 1.0)
    }
}

/// One instruction of a stage. An `exchange` is an index into `Program::exchanges`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Compute(Compute),
    /// Turns to the micro-batch with that number, or to none. Only noise for each pass needs it.
    Pass(Option<u32>),
    /// Enters a collective that the next action, a `Call`, waits for too.
    Fork {
        exchange: u32,
    },
    /// Computes while the collective runs, and waits for both.
    Call {
        exchange: u32,
        beside: Compute,
    },
    /// Queues a data-parallel collective. The queue runs them one at a time, beside compute.
    Start {
        exchange: u32,
    },
    /// Waits until all but the last `leaving` of the queued collectives are done.
    Await {
        leaving: u32,
    },
    /// Sends a message, and perhaps waits until it has arrived.
    Send {
        message: Message,
        waits: bool,
    },
    /// Waits for the next message of this kind.
    Receive(Message),
}
