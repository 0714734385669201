//! How far any one numeric key may go.

use super::quantity::{self, Quantity};
use super::search::{Found, Point, Range, find, find_between};
use super::{Evaluator, Trial};
use crate::error::{Error, Result};
use crate::load::quantity::LevelReader;
use crate::load::{Draft, Resolved};
use crate::scenario::Scenario;
use crate::study::sensitivity::{Alternative, differs, keep_deciding};
use crate::topology::Topology;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value;

/// A limit that was found on one random draw must hold for the mean of this many, or else the
/// search goes on.
const CHECKING_DRAWS: u32 = 6;
/// A share above this is taken for an efficiency or the like, which hurts by falling.
const HIGH_SHARE: f64 = 0.3;

const SITE_BANDWIDTH: &str = "fabric.site_bandwidth";
/// A search's values are taken to lie about this factor from a given one that is not zero.
const TYPICAL_FACTOR: f64 = 2.0;

pub(crate) struct Tolerance {
    pub(crate) key: String,
    /// The key's value in the scenario as it is given.
    pub(crate) given: f64,
    pub(crate) found: Found,
    /// Whether the limit is the highest value that meets the target, rather than the lowest.
    pub(crate) is_highest: bool,
    pub(crate) show: fn(f64) -> String,
    /// The scenario with the key at the value that was found.
    pub(crate) at_limit: Resolved,
    /// The limit under other values of the defaults that decide it.
    pub(crate) sensitivity: Vec<OtherLimit>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct OtherLimit {
    #[serde(flatten)]
    pub(crate) alternative: Alternative,
    /// There is none if the target is then out of reach.
    pub(crate) limit: Option<f64>,
    /// The time at that limit.
    time_s: Option<f64>,
}

/// A scenario like those that `tolerance` tries. Above all, it has the feature that the key turns
/// on.
pub(crate) fn typical_variant(draft: &Draft, scenario: &Scenario, key: &str) -> Option<Scenario> {
    let variable = Variable::identify(draft, scenario, key).ok()?;
    let range = variable.likely_range();
    let value = if variable.given == 0.0 {
        range.small
    } else if range.worst > range.best {
        (variable.given * TYPICAL_FACTOR).min(range.worst)
    } else {
        (variable.given / TYPICAL_FACTOR).max(range.worst)
    };
    Some(variable.at(range.rounded(value)).ok()?.scenario)
}

/// Finds the limit of `key`. `scenario` is what `draft` resolves to.
pub(crate) fn tolerance(
    draft: &Draft,
    scenario: &Scenario,
    key: &str,
    evaluator: &mut Evaluator<'_>,
) -> Result<Tolerance> {
    let variable = Variable::identify(draft, scenario, key)?;
    let (mut found, range) = variable.search(evaluator)?;
    if let Found::Limit(limit) = &found
        && limit.trial.is_random
        && limit.trial.draws == 1
    {
        evaluator.redraw_baseline(scenario, CHECKING_DRAWS)?;
        found = variable.check_on_more_draws(limit.clone(), range, evaluator)?;
    }
    let evaluator = &*evaluator;
    let at_limit = variable.at(found.point().value)?;
    let mut alternatives = found
        .point()
        .trial
        .stakes
        .alternatives(draft, &at_limit.scenario);
    if alternatives.is_empty()
        && variable.key.starts_with("impairment")
        && matches!(found, Found::Limit(_))
    {
        // At the limit a fault may just fail to strike, and then shows nothing of what is at stake.
        let value = TYPICAL_FACTOR * found.point().value.max(range.small);
        if let Some(beyond) = variable.try_value(value, None, evaluator)? {
            alternatives = beyond.stakes.alternatives(draft, &at_limit.scenario);
        }
    }
    alternatives.retain(|alternative| alternative.key != variable.key);
    let limit_under = |alternative| {
        let (other, ..) = variable.search(&evaluator.under(alternative, scenario)?)?;
        let limit = other.limit();
        Ok(OtherLimit {
            alternative,
            limit,
            time_s: limit.map(|_| other.point().trial.time_s),
        })
    };
    let others: Vec<OtherLimit> = alternatives
        .into_par_iter()
        .map(limit_under)
        .collect::<Result<_>>()?;
    let decides = |other: &OtherLimit| differs(other.limit, found.limit());
    Ok(Tolerance {
        key: key.to_owned(),
        given: variable.given,
        sensitivity: keep_deciding(&others, |other| other.alternative.key, decides),
        at_limit,
        found,
        is_highest: range.worst > range.best,
        show: variable.quantity.show,
    })
}

/// Whether a search found no limit, and the time never moved towards the target.
fn went_wrong_way(found: &Found, given: &Trial) -> bool {
    let moved_s = found.point().trial.time_s - given.time_s;
    match found {
        Found::Limit(_) => false,
        Found::Unbounded(_) => moved_s <= 0.0,
        Found::OutOfReach(_) => moved_s >= 0.0,
    }
}

/// The number that is varied.
struct Variable<'a> {
    draft: &'a Draft,
    /// The key that holds the number, which may lie inside the key that the user named.
    key: String,
    quantity: Quantity,
    given: f64,
}

impl<'a> Variable<'a> {
    fn identify(draft: &'a Draft, scenario: &Scenario, key: &str) -> Result<Self> {
        let filled = with_missing_table(draft, scenario, key);
        let scenario = filled.as_ref().unwrap_or(scenario);
        if key == SITE_BANDWIDTH
            && let Some(given) = unset_site_bandwidth(scenario)
        {
            return Ok(Self {
                draft,
                key: key.to_owned(),
                quantity: quantity::RATE,
                given,
            });
        }
        let (key, value) = inner_number(key, look_up(scenario, key));
        for quantity in quantity::candidates(&key) {
            let given = if value.is_null() {
                read_unset(draft, &key, &quantity)
            } else {
                read_set(draft, scenario, &key, &value, &quantity)
            };
            if let Some(given) = given {
                return Ok(Self {
                    draft,
                    key,
                    quantity,
                    given,
                });
            }
        }
        Err(cannot_vary(draft, &key))
    }

    fn given_point(&self, evaluator: &Evaluator<'_>) -> Point {
        Point {
            value: self.given,
            trial: evaluator.baseline.given.clone(),
        }
    }

    /// Returns what it found, and the range in the direction that it took.
    fn search(&self, evaluator: &Evaluator<'_>) -> Result<(Found, Range)> {
        let given = self.given_point(evaluator);
        let try_value = |value| self.try_value(value, None, evaluator);
        let mut range = self.likely_range();
        let mut found = find(given.clone(), range, &try_value)?;
        if went_wrong_way(&found, &given.trial) {
            let other_way = find(given, range.reversed(), &try_value)?;
            if matches!(other_way, Found::Limit(_)) {
                found = other_way;
                range = range.reversed();
            }
        }
        Ok((found, range))
    }

    /// The range, in the direction in which this key most likely hurts.
    fn likely_range(&self) -> Range {
        let range = self.quantity.range;
        let is_share = range.worst == 1.0;
        if is_share && self.given > HIGH_SHARE {
            range.reversed()
        } else {
            range
        }
    }

    fn at(&self, value: f64) -> Result<Resolved> {
        resolve_with(self.draft, &self.key, &self.quantity.text(value))
    }

    /// Gives `None` if the scenario refuses the value. `repeats` replaces the scenario's own.
    fn try_value(
        &self,
        value: f64,
        repeats: Option<u32>,
        evaluator: &Evaluator<'_>,
    ) -> Result<Option<Trial>> {
        let Ok(Resolved { mut scenario, .. }) = self.at(value) else {
            return Ok(None);
        };
        if let Some(repeats) = repeats {
            scenario.repeats = repeats;
        }
        evaluator.try_if_valid(&scenario)
    }

    /// Tries a limit again on `CHECKING_DRAWS` repeats, and searches on if it does not hold. The
    /// baseline has had the same draws.
    fn check_on_more_draws(
        &self,
        mut limit: Point,
        range: Range,
        evaluator: &Evaluator<'_>,
    ) -> Result<Found> {
        let try_value = |value| self.try_value(value, Some(CHECKING_DRAWS), evaluator);
        if let Some(trial) = try_value(limit.value)? {
            limit.trial = trial;
        }
        let given = self.given_point(evaluator);
        if limit.trial.is_met() {
            Ok(Found::Limit(limit))
        } else if given.trial.is_met() {
            find_between(given, limit, range, &try_value)
        } else {
            find(limit, range, &try_value)
        }
    }
}

/// The rate between two sites whose links do not block, if the scenario has those.
fn unset_site_bandwidth(scenario: &Scenario) -> Option<f64> {
    let sites = f64::from(scenario.fabric.sites);
    if sites == 1.0 || scenario.fabric.site_bandwidth.is_some() {
        return None;
    }
    let topology = Topology::build(scenario).ok()?;
    let rates = topology
        .cables_between_sites()
        .map(|link| topology.graph[link].rate.0);
    Some(rates.sum::<f64>() / (sites * (sites - 1.0) / 2.0))
}

fn resolve_with(draft: &Draft, key: &str, text: &str) -> Result<Resolved> {
    let mut draft = draft.clone();
    draft.set(key, text)?;
    draft.resolve()
}

/// If the key is unset, adds its table to the scenario. A table that the scenario lacks, such as
/// `impairment`, has its defaults once it is there.
fn with_missing_table(draft: &Draft, scenario: &Scenario, key: &str) -> Option<Scenario> {
    if !look_up(scenario, key).is_null() {
        return None;
    }
    let (table, _) = key.rsplit_once('.')?;
    Some(resolve_with(draft, table, "{}").ok()?.scenario)
}

/// The key and the value of the number to vary: a distribution's mean, a list's first entry, or
/// else the value itself.
fn inner_number(key: &str, value: Value) -> (String, Value) {
    match value {
        Value::Object(table) if table.contains_key("mean") => {
            (format!("{key}.mean"), table["mean"].clone())
        }
        Value::Array(items) if items.len() > 1 => (format!("{key}.0"), items[0].clone()),
        Value::Array(mut items) => (key.to_owned(), items.pop().unwrap_or_default()),
        value => (key.to_owned(), value),
    }
}

/// What an unset key amounts to, if it is of this kind.
fn read_unset(draft: &Draft, key: &str, quantity: &Quantity) -> Option<f64> {
    let unset = quantity.unset?;
    resolve_with(draft, key, unset.text).ok()?;
    Some(unset.value)
}

/// The number that a key holds, if it is of this kind.
fn read_set(
    draft: &Draft,
    scenario: &Scenario,
    key: &str,
    value: &Value,
    quantity: &Quantity,
) -> Option<f64> {
    if value.is_f64() && quantity.range.is_whole {
        return None;
    }
    let number = match value {
        Value::String(text) => (quantity.parse)(text)?,
        other => (quantity.parse)(&other.to_string())?,
    };
    // Kinds share spellings, such as `7B`, but only the right one reads back as the same scenario.
    let read_back = resolve_with(draft, key, &quantity.text(number))
        .ok()?
        .scenario;
    if look_up(&read_back, key) != look_up(scenario, key) {
        return None;
    }
    Some(number)
}

/// Says whether the key is unknown, or only holds no number.
fn cannot_vary(draft: &Draft, key: &str) -> Error {
    if !LevelReader::of_key(key).is_known_key
        && let Err(error) = resolve_with(draft, key, "0")
    {
        return Error::option("vary", error.without_place().to_string());
    }
    let message = format!("{key} holds no number to start from; give the key a value with --set");
    Error::option("vary", message)
}

/// The value of a dotted key, or null if it is unset. A list with no index means its first entry.
fn look_up(scenario: &Scenario, key: &str) -> Value {
    let whole = serde_json::to_value(scenario).unwrap_or_default();
    let mut value = &whole;
    for part in key.split('.').map(str::trim) {
        value = match part.parse::<usize>() {
            Ok(index) => &value[index],
            Err(_) if value.is_array() => &value[0][part],
            Err(_) => &value[part],
        };
    }
    value.clone()
}
