//! Randomness that is addressed rather than consumed: a draw depends on what it is for, never on when it is made.

use rand::SeedableRng;

/// SplitMix64, which gives the same numbers on every platform.
pub(crate) type Random = rand_xoshiro::SplitMix64;

/// What a draw is for. The numbers are part of every seeded result, so they never change.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Purpose {
    Placement = 1,
    Pattern = 2,
    Routing = 3,
    Message = 4,
    Loss = 5,
    Marking = 6,
    Failure = 7,
}

/// The address of a random stream: the seed, refined by repeat, purpose and object.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Key(pub(crate) u64);

impl Key {
    pub(crate) fn of_repeat(seed: u64, repeat: u32) -> Self {
        Self(0).with(seed).with(repeat)
    }

    pub(crate) fn purpose(self, purpose: Purpose) -> Self {
        self.with(purpose as u64)
    }

    /// The key of one part of this key's object, mixed by the finaliser of MurmurHash3.
    #[inline]
    pub(crate) fn with(self, part: impl Into<u64>) -> Self {
        let mut mixed = self.0.wrapping_add(
            part.into()
                .wrapping_add(1)
                .wrapping_mul(0x9E37_79B9_7F4A_7C15),
        );
        mixed = (mixed ^ (mixed >> 33)).wrapping_mul(0xFF51_AFD7_ED55_8CCD);
        mixed = (mixed ^ (mixed >> 33)).wrapping_mul(0xC4CE_B9FE_1A85_EC53);
        Self(mixed ^ (mixed >> 33))
    }

    /// The key of a part that two numbers name, at the cost of one mix.
    #[inline]
    pub(crate) fn with_pair(self, first: u32, second: u32) -> Self {
        self.with(u64::from(first) << 32 | u64::from(second))
    }

    #[inline]
    pub(crate) fn random(self) -> Random {
        Random::from_seed(self.0.to_le_bytes())
    }

    /// One of `0..count`, evenly.
    pub(crate) fn below(self, count: usize) -> usize {
        ((u128::from(self.0) * count as u128) >> 64) as usize
    }

    /// A number in `[0, 1)`, evenly.
    pub(crate) fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }
}
