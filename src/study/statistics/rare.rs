//! Events so rare that a sample may hold none, such as timeouts.
//!
//! The spread of such a sample says nothing of them. But a run knows how many it had to expect.

use statrs::distribution::{ContinuousCDF, Gamma};

/// With this many in the sample, its own spread accounts for them.
const PLENTY: u64 = 30;
/// The expected count is worked out from simple rules, so the true one may be this many times more.
const LEEWAY: f64 = 2.0;

/// One kind of event that lengthens a run.
#[derive(Debug, Clone)]
pub(crate) struct RareEvents {
    /// How many each run drew.
    pub(crate) counts: Vec<u64>,
    /// How many a run had to expect.
    pub(crate) expected: f64,
    /// What one costs if nothing hides it.
    pub(crate) cost_s: f64,
}

impl RareEvents {
    fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    fn is_rare(&self) -> bool {
        self.total() < PLENTY && self.counts.contains(&0)
    }

    /// The 95% interval of their mean number in a run, from the count alone (Garwood's).
    fn rate_interval(&self) -> [f64; 2] {
        let total = self.total() as f64;
        let quantile = |shape: f64, share| {
            Gamma::new(shape, 1.0).map_or(0.0, |gamma| gamma.inverse_cdf(share))
        };
        [quantile(total, 0.025), quantile(total + 1.0, 0.975)]
            .map(|count| count / self.counts.len() as f64)
    }

    /// Whether random loss explains how many were drawn. Full buffers and outages cause them too.
    fn is_as_expected(&self) -> bool {
        let [fewest, _] = self.rate_interval();
        self.expected > 0.0 && fewest <= LEEWAY * self.expected
    }

    /// How far the true mean may lie above the sample's, for events that it has not drawn.
    pub(super) fn unseen_s(&self) -> f64 {
        if !self.is_rare() || (self.total() == 0 && self.expected == 0.0) {
            return 0.0;
        }
        let [_, mut most] = self.rate_interval();
        if self.is_as_expected() {
            most = most.min(LEEWAY * self.expected);
        }
        let drawn = self.total() as f64 / self.counts.len() as f64;
        (most - drawn).max(0.0) * self.cost_s
    }

    /// The mean of `times_s` if they had drawn just as many as expected, where that is the better
    /// guess.
    pub(crate) fn mean_as_expected_s(&self, times_s: &[f64]) -> Option<f64> {
        if !self.is_rare() || !self.is_as_expected() {
            return None;
        }
        let runs = times_s.iter().zip(&self.counts);
        let spared_s: Vec<f64> = runs
            .filter(|&(_, &count)| count == 0)
            .map(|(&time_s, _)| time_s)
            .collect();
        Some(spared_s.iter().sum::<f64>() / spared_s.len() as f64 + self.expected * self.cost_s)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(drawn: u64, expected: f64) -> RareEvents {
        let mut counts = vec![0; 20];
        counts[0] = drawn;
        RareEvents {
            counts,
            expected,
            cost_s: 1000.0,
        }
    }

    #[test]
    fn what_was_not_drawn_is_bounded_by_the_expected_count_or_else_by_the_sample() {
        assert!((events(0, 0.001).unseen_s() - 2.0).abs() < 1e-9);
        // None in twenty runs allows a mean of ln(40) = 3.689 in twenty.
        assert!((events(0, 0.5).unseen_s() - 1000.0 * 3.689 / 20.0).abs() < 0.1);
        assert_eq!(events(0, 0.0).unseen_s(), 0.0);
        assert_eq!(events(PLENTY, 1.5).unseen_s(), 0.0);
    }

    #[test]
    fn one_unlucky_run_does_not_decide_the_mean() {
        let mut times_s = vec![5.0; 20];
        times_s[0] = 1005.0;
        assert_eq!(events(1, 0.002).mean_as_expected_s(&times_s), Some(7.0));
        assert_eq!(events(9, 0.002).mean_as_expected_s(&times_s), None);
    }
}
