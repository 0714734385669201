//! Axes: their units, ranges and ticks.

use crate::units::{Bytes, Count, Distance, Duration, Rate, Share, Watts, significant};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use std::ops::Range;

const MOST_TICKS: usize = 9;
/// With more categories than this, only some are named.
const MOST_NAMED_CATEGORIES: usize = 48;
/// A linear axis reaches this many times as far as its data.
const LINEAR_HEADROOM: f64 = 1.04;
/// The room at each end of a logarithmic axis, as a share of the data's span.
const LOG_MARGIN: f64 = 0.04;
/// How far below the least value a logarithmic axis draws zero, as a share of the data's span.
const ZERO_GAP: f64 = 0.2;
/// Values beyond this are left out, so that no range overflows.
const LARGEST: f64 = 1e30;

/// Values that differ by less than this factor would be hard to tell apart on an axis from zero.
const NARROW_SPAN: f64 = 2.5;
/// Their axis reaches this share of their span beyond them, and at least the next share of their size.
const NARROW_MARGIN: f64 = 0.08;
const LEAST_MARGIN: f64 = 0.01;

/// How a value in base units is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    Number,
    /// A number with a suffix, such as `25M`.
    Count,
    Seconds,
    Bytes,
    BytesPerSecond,
    /// Bytes per second, written in bits as links are quoted.
    LinkRate,
    Share,
    /// A multiple, such as `1.5×`.
    Times,
    Watts,
    Metres,
}

impl Unit {
    pub(crate) fn format(self, value: f64) -> String {
        if value < 0.0 {
            return format!("-{}", self.format(-value));
        }
        match self {
            Self::Number => significant(value, 4),
            Self::Count => Count(value).to_string(),
            Self::Seconds => Duration::readable(value),
            Self::Bytes if value.fract() == 0.0 => Bytes(value as u64).to_string(),
            Self::Bytes => Bytes::readable(value),
            Self::BytesPerSecond => Rate(value).to_string(),
            Self::LinkRate => Rate(value).in_bits(),
            Self::Share => Share(value).to_string(),
            Self::Watts => Watts(value).to_string(),
            Self::Metres => Distance(value).to_string(),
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
    /// A linear axis, which always includes zero.
    pub(crate) fn linear(label: impl Into<String>, unit: Unit) -> Self {
        Self {
            label: label.into(),
            unit,
            spacing: Spacing::Linear,
        }
    }

    /// A logarithmic axis. Zero, if it occurs, is drawn a step below the least value.
    pub(crate) fn log(label: impl Into<String>, unit: Unit) -> Self {
        Self {
            label: label.into(),
            unit,
            spacing: Spacing::Log,
        }
    }

    /// Logarithmic if the values span more than a decade. Otherwise it is linear, and leaves zero
    /// out if that shows their differences.
    pub(crate) fn fitting(label: impl Into<String>, unit: Unit) -> Self {
        Self {
            label: label.into(),
            unit,
            spacing: Spacing::Fitting,
        }
    }

    /// An axis whose values are indices into `names`.
    pub(crate) fn categories(label: impl Into<String>, names: Vec<String>) -> Self {
        Self {
            label: label.into(),
            unit: Unit::Number,
            spacing: Spacing::Categories(names),
        }
    }

    /// Fits the axis to the values that it has to show.
    pub(super) fn scale(&self, values: impl Iterator<Item = f64>) -> Scale {
        let mut values: Vec<f64> = values.filter(|&value| is_drawable(value)).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let first_positive = values.partition_point(|&value| value < 1.0 / LARGEST);
        let positive = &values[first_positive..];
        let has_zero = first_positive > 0;
        match (&self.spacing, positive) {
            (Spacing::Categories(names), _) => category_scale(names),
            (Spacing::Log, [_, ..]) => self.log_scale(positive, has_zero),
            (Spacing::Fitting, [least, .., most]) if most / least > 10.0 => {
                self.log_scale(positive, has_zero)
            }
            (Spacing::Fitting, &[least, .., most]) if !has_zero && most / least < NARROW_SPAN => {
                let margin = (NARROW_MARGIN * (most - least)).max(LEAST_MARGIN * most);
                self.even_scale(least - margin..most + margin)
            }
            _ => self.linear_scale(&values),
        }
    }

    fn linear_scale(&self, values: &[f64]) -> Scale {
        let low = values.iter().copied().fold(0.0, f64::min);
        let high = values.iter().copied().fold(0.0, f64::max);
        let range = if high - low > 1.0 / LARGEST {
            low * LINEAR_HEADROOM..high * LINEAR_HEADROOM
        } else {
            0.0..1.0
        };
        self.even_scale(range)
    }

    fn even_scale(&self, range: std::ops::Range<f64>) -> Scale {
        let write = |tick: f64| match self.unit {
            Unit::Bytes => Bytes::readable(tick),
            unit => unit.format(tick),
        };
        let ticks = RangedCoordf64::from(range.clone()).key_points(MOST_TICKS);
        Scale {
            range,
            floor: None,
            ticks: ticks.into_iter().map(|tick| (tick, write(tick))).collect(),
        }
    }

    /// `positive` is sorted and not empty. `has_zero` says that there are other values too.
    fn log_scale(&self, positive: &[f64], has_zero: bool) -> Scale {
        let least = positive[0];
        let most = positive[positive.len() - 1];
        let span = (most / least).ln().max(0.5);
        let margin = LOG_MARGIN * span;
        let zero_gap = if has_zero { ZERO_GAP * span } else { 0.0 };
        let zero = least.ln() - zero_gap;
        let range = zero - margin..most.ln() + margin;
        let floor = if has_zero { zero } else { range.start };

        let shown = least.ln() - margin..range.end;
        let mut candidates = self.round_values(least, most);
        candidates.retain(|tick| shown.contains(&tick.ln()));
        let stride = candidates.len().div_ceil(MOST_TICKS).max(1);
        let mut ticks = Vec::new();
        if has_zero {
            ticks.push((0.0, self.unit.format(0.0)));
        }
        for tick in candidates.into_iter().step_by(stride) {
            ticks.push((tick, self.unit.format(tick)));
        }
        Scale {
            range,
            floor: Some(floor.exp()),
            ticks,
        }
    }

    /// Values that would make good ticks on a logarithmic axis from `least` to `most`.
    fn round_values(&self, least: f64, most: f64) -> Vec<f64> {
        let is_power_of_two = |value: f64| value.log2().fract() == 0.0;
        let is_binary = matches!(self.unit, Unit::Bytes | Unit::Number)
            && least >= 1.0
            && most > least
            && is_power_of_two(least)
            && is_power_of_two(most);
        let base: f64 = if is_binary { 2.0 } else { 10.0 };
        let multiples: &[f64] = match most / least {
            _ if is_binary => &[1.0],
            ..4.0 => &[1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0],
            ..99.0 => &[1.0, 2.0, 5.0],
            _ => &[1.0],
        };
        let lowest_power = least.log(base).floor() as i32;
        let highest_power = most.log(base).ceil() as i32;
        let mut values = Vec::new();
        for power in lowest_power..=highest_power {
            for multiple in multiples {
                values.push(multiple * base.powi(power));
            }
        }
        values
    }
}

fn category_scale(names: &[String]) -> Scale {
    let stride = names.len().div_ceil(MOST_NAMED_CATEGORIES).max(1);
    let ticks = (0..names.len())
        .step_by(stride)
        .map(|index| (index as f64, names[index].clone()));
    Scale {
        range: -0.5..names.len().max(1) as f64 - 0.5,
        floor: None,
        ticks: ticks.collect(),
    }
}

/// An axis fitted to its data.
#[derive(Debug, Clone)]
pub(super) struct Scale {
    /// On a logarithmic scale, this holds the logarithms of the ends.
    range: Range<f64>,
    /// Only a logarithmic scale has a floor. Any smaller value is drawn there.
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
        // Light points are the minor grid lines, which are not drawn.
        if hint.weight().allow_light_points() {
            return Vec::new();
        }
        self.ticks.iter().map(|(tick, _)| *tick).collect()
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
