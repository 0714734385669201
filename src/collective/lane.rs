//! Tells apart the connections between one pair of GPUs, and says which NICs each takes.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    /// The channel's NIC at both ends.
    Channel(u16),
    /// The channel's NIC at both ends, for the second of the channel's two trees.
    SecondTree(u16),
    /// The NIC before the channel's own, by which an alternating ring enters odd islands.
    Alternated(u16),
    /// The receiver's own NIC, and the sender's or the one on the same rail.
    Direct,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Lane {
    kind: Kind,
    /// NCCL runs several copies of each ring, tree or send, on a connection each.
    copy: u16,
}

impl Lane {
    pub(crate) const DIRECT: Self = Self {
        kind: Kind::Direct,
        copy: 0,
    };

    pub(crate) fn of_channel(channel: u32) -> Self {
        Self::of_tree(channel, 0)
    }

    pub(super) fn of_tree(channel: u32, tree: u32) -> Self {
        let kind = match tree {
            0 => Kind::Channel(channel as u16),
            _ => Kind::SecondTree(channel as u16),
        };
        Self { kind, copy: 0 }
    }

    pub(super) fn alternated(channel: u32) -> Self {
        Self {
            kind: Kind::Alternated(channel as u16),
            copy: 0,
        }
    }

    pub(crate) fn with_copy(self, copy: u32) -> Self {
        Self {
            copy: copy as u16,
            ..self
        }
    }

    pub(crate) fn copy(self) -> u32 {
        self.copy.into()
    }

    /// The lane of the connection that a stream takes between two ends. Within a node the channels
    /// of one copy share a connection for each pair of GPUs.
    pub(crate) fn of_connection(self, is_outer: bool) -> Self {
        if is_outer {
            self
        } else {
            Self::DIRECT.with_copy(self.copy())
        }
    }

    /// A number that differs between any two lanes.
    pub(crate) fn number(self) -> u32 {
        let first_copy = match self.kind {
            Kind::Channel(channel) => 2 * u32::from(channel),
            Kind::SecondTree(channel) | Kind::Alternated(channel) => 2 * u32::from(channel) + 1,
            Kind::Direct => u32::MAX,
        };
        first_copy ^ (self.copy() << u16::BITS)
    }

    /// A direct send has no channel.
    pub(crate) fn channel(self) -> Option<u32> {
        match self.kind {
            Kind::Channel(channel) | Kind::SecondTree(channel) | Kind::Alternated(channel) => {
                Some(channel.into())
            }
            Kind::Direct => None,
        }
    }

    /// Which of an island's so many gates it takes, unless it is a direct send.
    pub(super) fn gate(self, gates: usize) -> Option<usize> {
        let is_alternated = matches!(self.kind, Kind::Alternated(_));
        Some((self.channel()? as usize + gates - usize::from(is_alternated)) % gates)
    }
}
