//! Errors, and their quantiles.

use crate::case::Case;

/// A case's errors, as simulated ÷ measured − 1.
#[derive(Clone, Copy)]
pub(crate) struct Outcome<'a> {
    pub(crate) case: &'a Case,
    pub(crate) fitted: f64,
    /// With the constants fitted to all other sites.
    pub(crate) unseen: f64,
}

/// The value that this share of the values stays within. It is zero if there are none.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let place = (values.len().saturating_sub(1) as f64 * share).round();
    values.get(place as usize).copied().unwrap_or(0.0)
}

/// The sizes of some errors.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    pub(crate) p90: f64,
}

impl Spread {
    pub(crate) fn of(errors: impl IntoIterator<Item = f64>) -> Self {
        let sizes: Vec<f64> = errors.into_iter().map(f64::abs).collect();
        Self {
            median: quantile(sizes.clone(), 0.5),
            p90: quantile(sizes, 0.9),
        }
    }

    /// Two cells of a table.
    pub(crate) fn cells(self) -> String {
        format!("{:.1}% | {:.0}%", 100.0 * self.median, 100.0 * self.p90)
    }
}

/// The cells of a table for the number of outcomes, and for both kinds of error.
pub(crate) fn both(outcomes: &[&Outcome<'_>]) -> String {
    let fitted = Spread::of(outcomes.iter().map(|outcome| outcome.fitted));
    let unseen = Spread::of(outcomes.iter().map(|outcome| outcome.unseen));
    format!(
        "{} | {} | {}",
        outcomes.len(),
        unseen.cells(),
        fitted.cells()
    )
}

/// The largest error on unseen sites, with its sign.
pub(crate) fn worst(outcomes: &[&Outcome<'_>]) -> String {
    let errors = outcomes.iter().map(|outcome| outcome.unseen);
    let worst = errors.max_by(|one, other| one.abs().total_cmp(&other.abs()));
    worst.map_or(String::new(), |error| format!("{:+.0}%", 100.0 * error))
}
