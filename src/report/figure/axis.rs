//! Axes: their units, ranges and ticks.

use crate::units::{Bytes, Count, Duration, Rate, Share, significant};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use std::ops::Range;

const MOST_TICKS: usize = 9;
/// Values beyond this are left out, so that no range overflows.
const LARGEST: f64 = 1e30;

/// How a value in base units is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Number,
    /// Such as `25M`.
    Count,
    Seconds,
    Bytes,
    BytesPerSecond,
    /// Bytes per second, written in bits as links are quoted.
    LinkRate,
    Share,
    /// A multiple, such as `1.5×`.
    Times,
}

impl Unit {
    pub(crate) fn format(self, value: f64) -> String {
        match self {
            _ if value < 0.0 => format!("-{}", self.format(-value)),
            Self::Number => significant(value, 4),
            Self::Count => Count(value).to_string(),
            Self::Seconds => Duration::readable(value),
            Self::Bytes if value.fract() == 0.0 => Bytes(value as u64).to_string(),
            Self::Bytes => Bytes::readable(value),
            Self::BytesPerSecond => Rate(value).to_string(),
            Self::LinkRate => Rate(value).in_bits(),
            Self::Share => Share(value).to_string(),
            Self::Times => format!("{}×", significant(value, 4)),
        }
    }
}

#[derive(Debug, Clone)]
enum Spacing {
    Linear,
    Log,
    /// Logarithmic if the values span more than a decade.
    Fitting,
    /// The values are indices into the names.
    Categories(Vec<String>),
}

/// What an axis shows. Its range follows from the data.
#[derive(Debug, Clone)]
pub(crate) struct Axis {
    pub(super) label: String,
    pub(super) unit: Unit,
    spacing: Spacing,
}

pub(super) fn is_drawable(value: f64) -> bool {
    value.abs() < LARGEST
}

impl Axis {
    /// Always includes zero.
    pub(crate) fn linear(label: impl Into<String>, unit: Unit) -> Self {
        Self {
            label: label.into(),
            unit,
            spacing: Spacing::Linear,
        }
    }

    /// Zero, if it occurs, is drawn a step below the least value.
    pub(crate) fn log(label: impl Into<String>, unit: Unit) -> Self {
        Self {
            label: label.into(),
            unit,
            spacing: Spacing::Log,
        }
    }

    /// Logarithmic if the values span more than a decade, else linear.
    pub(crate) fn fitting(label: impl Into<String>, unit: Unit) -> Self {
        Self {
            label: label.into(),
            unit,
            spacing: Spacing::Fitting,
        }
    }

    /// Values on it are indices into `names`.
    pub(crate) fn categories(label: impl Into<String>, names: Vec<String>) -> Self {
        Self {
            label: label.into(),
            unit: Unit::Number,
            spacing: Spacing::Categories(names),
        }
    }

    pub(super) fn scale(&self, values: impl Iterator<Item = f64>) -> Scale {
        let mut values: Vec<f64> = values.filter(|&value| is_drawable(value)).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let positive = &values[values.partition_point(|&value| value < 1.0 / LARGEST)..];
        let (range, floor, ticks) = match (&self.spacing, positive) {
            (Spacing::Categories(names), _) => {
                let ticks = (0..names.len()).step_by(names.len().div_ceil(48).max(1));
                let ticks = ticks
                    .map(|index| (index as f64, names[index].clone()))
                    .collect();
                return Scale {
                    range: -0.5..names.len().max(1) as f64 - 0.5,
                    floor: None,
                    ticks,
                };
            }
            (Spacing::Log, [_, ..]) => self.logarithmic(positive, positive.len() < values.len()),
            (Spacing::Fitting, [least, .., most]) if most / least > 10.0 => {
                self.logarithmic(positive, positive.len() < values.len())
            }
            _ => {
                let (low, high) = values.iter().fold((0.0f64, 0.0f64), |(low, high), &v| {
                    (low.min(v), high.max(v))
                });
                let range = if high - low > 1.0 / LARGEST {
                    low * 1.04..high * 1.04
                } else {
                    0.0..1.0
                };
                (
                    range.clone(),
                    None,
                    RangedCoordf64::from(range).key_points(MOST_TICKS),
                )
            }
        };
        let write = |tick: f64| match self.unit {
            Unit::Bytes if floor.is_none() => Bytes::readable(tick),
            unit => unit.format(tick),
        };
        Scale {
            range,
            floor,
            ticks: ticks.into_iter().map(|tick| (tick, write(tick))).collect(),
        }
    }

    /// The range of logarithms, the value at which zero is drawn, and the ticks.
    fn logarithmic(&self, positive: &[f64], has_zero: bool) -> (Range<f64>, Option<f64>, Vec<f64>) {
        let (least, most) = (positive[0], positive[positive.len() - 1]);
        let span = (most / least).ln().max(0.5);
        let zero = least.ln() - if has_zero { 0.2 * span } else { 0.0 };
        let range = zero - 0.04 * span..most.ln() + 0.04 * span;
        let is_binary = least >= 1.0
            && [least, most]
                .iter()
                .all(|value| value.log2().fract() == 0.0)
            && most > least;
        let (base, multiples): (f64, &[f64]) = match most / least {
            _ if is_binary && matches!(self.unit, Unit::Bytes | Unit::Number) => (2.0, &[1.0]),
            ..4.0 => (10.0, &[1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]),
            ..99.0 => (10.0, &[1.0, 2.0, 5.0]),
            _ => (10.0, &[1.0]),
        };
        let powers = least.log(base).floor() as i32..=most.log(base).ceil() as i32;
        let ticks = powers.flat_map(|power| {
            multiples
                .iter()
                .map(move |multiple| multiple * base.powi(power))
        });
        let shown = least.ln() - 0.04 * span..range.end;
        let ticks: Vec<f64> = ticks.filter(|tick| shown.contains(&tick.ln())).collect();
        let thinned = ticks
            .iter()
            .copied()
            .step_by(ticks.len().div_ceil(MOST_TICKS).max(1));
        let floor = if has_zero { zero } else { range.start }.exp();
        (
            range,
            Some(floor),
            has_zero.then_some(0.0).into_iter().chain(thinned).collect(),
        )
    }
}

/// An axis fitted to its data.
#[derive(Debug, Clone)]
pub(super) struct Scale {
    range: Range<f64>,
    /// On a logarithmic scale, whose range is of logarithms: where anything smaller is drawn.
    floor: Option<f64>,
    pub(super) ticks: Vec<(f64, String)>,
}

impl Scale {
    pub(super) fn reversed(self) -> Self {
        Self {
            range: self.range.end..self.range.start,
            ..self
        }
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, (from, to): (i32, i32)) -> i32 {
        let position = self.floor.map_or(value, |floor| value.max(floor).ln());
        let share = (position - self.range.start) / (self.range.end - self.range.start);
        from + (share.clamp(0.0, 1.0) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks
            .iter()
            .map(|(tick, _)| *tick)
            .filter(|_| !hint.weight().allow_light_points())
            .collect()
    }

    fn range(&self) -> Range<f64> {
        if self.floor.is_some() {
            self.range.start.exp()..self.range.end.exp()
        } else {
            self.range.clone()
        }
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks
            .iter()
            .find(|(tick, _)| tick == value)
            .map(|(_, text)| text.clone())
            .unwrap_or_default()
    }
}
