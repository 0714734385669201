//! How long bytes take on a link. Times are whole picoseconds, and their rounding never adds up.

use crate::units::{Duration, Rate};

/// The picoseconds that one byte takes, in fixed point.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ByteTime {
    whole: u64,
    /// In units of 2⁻⁶⁴ ps.
    fraction: u64,
}

const FRACTION_UNITS: f64 = (1u128 << 64) as f64;

impl ByteTime {
    pub(crate) fn at(rate: Rate) -> Self {
        let picos = rate.picos_per_byte();
        Self {
            whole: picos as u64,
            fraction: (picos.fract() * FRACTION_UNITS) as u64,
        }
    }

    #[inline]
    pub(crate) fn picos(self) -> f64 {
        self.whole as f64 + self.fraction as f64 / FRACTION_UNITS
    }

    /// Rounded to the nearest picosecond.
    #[inline]
    pub(crate) fn of(self, bytes: u32) -> Duration {
        self.carrying(bytes, &mut Remainder::default())
    }

    #[inline]
    pub(super) fn carrying(self, bytes: u32, remainder: &mut Remainder) -> Duration {
        let fraction = u128::from(self.fraction) * u128::from(bytes) + u128::from(remainder.0);
        remainder.0 = fraction as u64;
        Duration(self.whole) * u64::from(bytes) + Duration((fraction >> 64) as u64)
    }
}

/// The part of a picosecond that rounding has left over, plus a half.
#[derive(Debug, Clone, Copy)]
pub(super) struct Remainder(u64);

impl Default for Remainder {
    fn default() -> Self {
        Self(1 << 63)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_does_not_add_up() {
        let time = ByteTime::at(Rate(1e12 / 1.4));
        let mut remainder = Remainder::default();
        let total: Duration = (0..1000).map(|_| time.carrying(1, &mut remainder)).sum();
        assert_eq!([total, time.of(1), time.of(2)], [1400, 1, 3].map(Duration));
    }
}
