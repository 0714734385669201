//! How far any one numeric key may go.

use super::Examiner;
use super::search::{Found, Point, Range, find};
use crate::error::{Error, Result};
use crate::load::{Draft, Resolved};
use crate::scenario::Scenario;
use crate::units::{Bytes, Count, Duration, Flops, Rate, Ratio, Share, significant};
use serde_json::Value;

/// A limit that was found on one random draw must hold for the mean of this many, or else the search goes on.
const CHECKING_DRAWS: u32 = 6;

/// What a key holds, and how such values are read, written and shown.
#[derive(Clone, Copy)]
struct Quantity {
    parse: fn(&str) -> Option<f64>,
    unit: &'static str,
    show: fn(f64) -> String,
    /// In the direction that usually hurts.
    range: Range,
    /// What an unset key of this kind amounts to, and a spelling of that which no other kind accepts.
    unset: Option<(f64, &'static str)>,
}

const fn range(best: f64, worst: f64, small: f64, is_whole: bool) -> Range {
    Range {
        best,
        worst,
        small,
        is_whole,
    }
}

const NUMBER: Quantity = Quantity {
    parse: |text| text.parse().ok(),
    unit: "",
    show: |number| significant(number, 4),
    range: range(0.0, 1e6, 0.01, false),
    unset: None,
};

#[rustfmt::skip]
const QUANTITIES: [Quantity; 9] = [
    Quantity { parse: |t| Some(t.parse::<u32>().ok()?.into()), range: range(0.0, 65_536.0, 1.0, true), ..NUMBER },
    Quantity { parse: |t| Some(t.parse::<Duration>().ok()?.seconds()), unit: "s", show: Duration::readable,
        range: range(0.0, 3600.0, 1e-6, false), unset: Some((0.0, "0s")) },
    Quantity { parse: |t| Some(t.parse::<Rate>().ok()?.0), unit: "B/s", show: |rate| Rate(rate).in_bits(),
        range: range(1e15, 125e3, 125e3, false), unset: None },
    Quantity { parse: |t| Some(t.parse::<Flops>().ok()?.0), unit: "FLOP/s", show: |rate| Flops(rate).to_string(),
        range: range(1e20, 1e9, 1e9, false), unset: None },
    Quantity { parse: |t| Some(t.strip_suffix('%').and(t.parse::<Share>().ok())?.0), unit: "",
        show: |share| Share(share).to_string(), range: range(0.0, 1.0, 1e-6, false), unset: Some((0.0, "0%")) },
    Quantity { parse: |t| Some(t.strip_suffix(":1").and(t.parse::<Ratio>().ok())?.0), unit: ":1",
        show: |ratio| Ratio(ratio).to_string(), range: range(1.0, 1024.0, 1.0, false), unset: Some((1.0, "1:1")) },
    Quantity { parse: |t| Some(t.strip_suffix('B').and(t.parse::<Bytes>().ok())?.0 as f64), show: Bytes::readable,
        range: range(0.0, 1e12, 1.0, true), ..NUMBER },
    Quantity { parse: |t| Some(t.parse::<Count>().ok()?.0), show: |count| Count(count).to_string(),
        range: range(1.0, 1e14, 1.0, true), ..NUMBER },
    NUMBER,
];

pub(crate) struct Tolerance {
    pub(crate) key: String,
    /// The key's value in the scenario as it is given.
    pub(crate) given: f64,
    pub(crate) found: Found,
    /// Whether the limit is the highest value that meets the target, rather than the lowest.
    pub(crate) is_highest: bool,
    pub(crate) show: fn(f64) -> String,
    /// With the key at the value that was found.
    pub(crate) at_limit: Resolved,
    /// How many the time at the limit is the mean of.
    pub(crate) draws: u32,
}

/// `scenario` is the draft's own.
pub(crate) fn tolerance(
    draft: &Draft,
    scenario: &Scenario,
    key: &str,
    examiner: &Examiner<'_>,
) -> Result<Tolerance> {
    let (inner_key, quantity, given) = identify(draft, scenario, key)?;
    let at = |value: f64| resolve_with(draft, &inner_key, &format!("{value}{}", quantity.unit));
    let try_out = |value: f64| match at(value) {
        Ok(resolved) => examiner.try_if_valid(&resolved.scenario),
        Err(_) => Ok(None),
    };
    // A share that is whole, or an efficiency, hurts by falling.
    let falls = quantity.range.worst == 1.0 && given > 0.3;
    let mut range = if falls {
        quantity.range.reversed()
    } else {
        quantity.range
    };
    let search = |range: Range| {
        let start = Point {
            value: given,
            trial: examiner.baseline.given.clone(),
        };
        find(start, range, &try_out)
    };
    let mut found = search(range)?;
    let moved_s = found.point().trial.time_s - examiner.baseline.given.time_s;
    let went_wrong_way = match found {
        Found::Limit(_) => false,
        Found::Unbounded(_) => moved_s <= 0.0,
        Found::OutOfReach(_) => moved_s >= 0.0,
    };
    if went_wrong_way && let limit @ Found::Limit(_) = search(range.reversed())? {
        found = limit;
        range = range.reversed();
    }
    let mut draws = at(found.point().value)?.scenario.repeats;
    if let Found::Limit(lucky) = &found
        && lucky.trial.is_random
        && draws == 1
    {
        draws = CHECKING_DRAWS;
        let try_out = |value: f64| match at(value) {
            Ok(resolved) => examiner.try_if_valid(&Scenario {
                repeats: draws,
                ..resolved.scenario
            }),
            Err(_) => Ok(None),
        };
        let trial = try_out(lucky.value)?.unwrap_or_else(|| lucky.trial.clone());
        let checked = Point {
            value: lucky.value,
            trial,
        };
        found = if checked.trial.is_met() {
            Found::Limit(checked)
        } else {
            find(checked, range, &try_out)?
        };
    }
    let at_limit = at(found.point().value)?;
    let is_highest = range.worst > range.best;
    Ok(Tolerance {
        key: key.to_owned(),
        given,
        found,
        is_highest,
        show: quantity.show,
        at_limit,
        draws,
    })
}

fn resolve_with(draft: &Draft, key: &str, text: &str) -> Result<Resolved> {
    let mut draft = draft.clone();
    draft.set(key, text)?;
    draft.resolve()
}

fn with(draft: &Draft, key: &str, text: &str) -> Result<Scenario> {
    Ok(resolve_with(draft, key, text)?.scenario)
}

/// The key that holds the number, its kind and its value. Of a distribution the mean varies, of a list the first entry.
fn identify(draft: &Draft, scenario: &Scenario, key: &str) -> Result<(String, Quantity, f64)> {
    // A table that the scenario lacks, such as `impairment`, has its defaults once it is there.
    let filled = key
        .rsplit_once('.')
        .and_then(|(table, _)| with(draft, table, "{}").ok());
    let scenario = filled
        .as_ref()
        .filter(|_| look_up(scenario, key).is_null())
        .unwrap_or(scenario);
    let (key, given) = match look_up(scenario, key) {
        Value::Object(table) if table.contains_key("mean") => {
            (format!("{key}.mean"), table["mean"].clone())
        }
        Value::Array(items) if items.len() > 1 => (format!("{key}.0"), items[0].clone()),
        Value::Array(mut items) => (key.to_owned(), items.pop().unwrap_or_default()),
        value => (key.to_owned(), value),
    };
    let text = given
        .as_str()
        .map_or_else(|| given.to_string(), str::to_owned);
    let fits = |quantity: &Quantity| match given {
        Value::Null => quantity
            .unset
            .filter(|(_, text)| with(draft, &key, text).is_ok())
            .map(|(value, _)| value),
        // Kinds share spellings, such as `7B`, but only the right one reads back as the same scenario.
        _ => (quantity.parse)(&text).filter(|value| {
            let is_other_number = given.is_f64() && quantity.range.is_whole;
            !is_other_number
                && with(draft, &key, &format!("{value}{}", quantity.unit))
                    .is_ok_and(|same| look_up(&same, &key) == look_up(scenario, &key))
        }),
    };
    if let Some((quantity, value)) = QUANTITIES
        .iter()
        .find_map(|quantity| Some((*quantity, fits(quantity)?)))
    {
        return Ok((key, quantity, value));
    }
    match with(draft, &key, "0")
        .err()
        .map(|error| error.to_string())
        .filter(|error| error.contains("unknown key"))
    {
        Some(unknown) => Err(Error::input(
            unknown
                .split_once(": ")
                .map_or(&unknown[..], |(_, why)| why),
        )
        .at("--vary")),
        None => Err(Error::input(format!(
            "--vary {key}: the key holds no number to start from; give it one with --set"
        ))),
    }
}

/// Null if the key is unset.
fn look_up(scenario: &Scenario, key: &str) -> Value {
    let whole = serde_json::to_value(scenario).unwrap_or_default();
    let found =
        key.split('.')
            .map(str::trim)
            .fold(&whole, |value, part| match part.parse::<usize>() {
                Ok(index) => &value[index],
                Err(_) if value.is_array() => &value[0][part],
                Err(_) => &value[part],
            });
    found.clone()
}
