//! Means, percentiles and confidence intervals.

mod rare;

pub(crate) use rare::RareEvents;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// A normal draw lies below this many standard deviations in 97.5% of cases.
const NORMAL_975: f64 = 1.96;

/// The statistics of a sample of times. With one time, the spread is zero and the interval is that
/// time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) struct TimeStats {
    #[serde(skip)]
    pub(crate) mean_s: f64,
    pub(crate) stddev_s: f64,
    pub(crate) p50_s: f64,
    pub(crate) p99_s: f64,
    pub(crate) p999_s: f64,
    /// The 95% confidence interval of the mean.
    pub(crate) ci95_s: [f64; 2],
    /// The best guess of the true mean. It differs from `mean_s` where timeouts are rare.
    #[serde(skip)]
    pub(crate) expected_s: f64,
    /// What rare events that were not drawn may add to the mean. The interval allows for it.
    #[serde(skip)]
    pub(crate) unseen_s: f64,
    #[serde(skip)]
    pub(crate) least_s: f64,
}

impl TimeStats {
    /// The interval is Student's, and so is symmetric.
    pub(crate) fn of(times: &[f64]) -> Self {
        debug_assert!(!times.is_empty());
        let count = times.len() as f64;
        // Times are measured from the first, so that the mean of equal times is exactly that time.
        let offsets: f64 = times.iter().map(|time| time - times[0]).sum();
        let mean_s = times[0] + offsets / count;

        let squares: f64 = times.iter().map(|time| (time - mean_s).powi(2)).sum();
        let degrees_of_freedom = count - 1.0;
        let stddev_s = (squares / degrees_of_freedom.max(1.0)).sqrt();
        let t = match StudentsT::new(0.0, 1.0, degrees_of_freedom) {
            // A two-sided 95% interval leaves 2.5% above it.
            Ok(distribution) => distribution.inverse_cdf(0.975),
            Err(_) => 0.0,
        };
        let margin_s = t * stddev_s / count.sqrt();

        let mut sorted = times.to_vec();
        sorted.sort_by(f64::total_cmp);
        Self {
            mean_s,
            stddev_s,
            p50_s: percentile(&sorted, 0.5),
            p99_s: percentile(&sorted, 0.99),
            p999_s: percentile(&sorted, 0.999),
            ci95_s: [mean_s - margin_s, mean_s + margin_s],
            expected_s: mean_s,
            unseen_s: 0.0,
            least_s: sorted[0],
        }
    }

    /// The same for times that delays only ever lengthen. The interval reaches further up, for the
    /// sample's skew and for events that it may have missed.
    pub(crate) fn with_rare(times: &[f64], events: &[&RareEvents]) -> Self {
        let mut stats = Self::of(times);
        stats.unseen_s = events.iter().map(|events| events.unseen_s()).sum();
        if times.len() > 1 {
            let margin_s = stats.margin_s() + stats.skew_margin_s(times);
            stats.ci95_s[1] = stats.mean_s + margin_s.hypot(stats.unseen_s);
        }
        stats
    }

    /// What the first term of the Edgeworth expansion of Student's t adds to the upper margin.
    fn skew_margin_s(&self, times: &[f64]) -> f64 {
        if self.stddev_s == 0.0 {
            return 0.0;
        }
        let count = times.len() as f64;
        let cubes = times
            .iter()
            .map(|time| ((time - self.mean_s) / self.stddev_s).powi(3));
        let skewness = cubes.sum::<f64>() / count;
        skewness.max(0.0) * (2.0 * NORMAL_975.powi(2) + 1.0) / 6.0 * self.stddev_s / count
    }

    /// Ends the interval at a time that the mean cannot lie below.
    pub(crate) fn raise_to(&mut self, floor_s: f64) {
        self.ci95_s[0] = self.ci95_s[0].max(floor_s.min(self.least_s));
    }

    /// How far the interval reaches from the mean, as a share of it.
    pub(crate) fn reach(&self) -> f64 {
        self.margin_s() / self.mean_s.max(f64::MIN_POSITIVE)
    }

    /// How far the 95% interval reaches above the mean.
    pub(super) fn margin_s(&self) -> f64 {
        let [_, high_s] = self.ci95_s;
        high_s - self.mean_s
    }
}

/// The value below which this share of the sample lies. It interpolates between neighbours, as
/// NumPy does by default.
pub(crate) fn percentile(sorted: &[f64], share: f64) -> f64 {
    let position = share * (sorted.len() - 1) as f64;
    let below = sorted[position.floor() as usize];
    let above = sorted[position.ceil() as usize];
    below + (above - below) * position.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_hand_arithmetic() {
        // The variance is 2.5, and t for four degrees of freedom is 2.776.
        let stats = TimeStats::of(&[3.0, 1.0, 5.0, 2.0, 4.0]);
        assert_eq!(stats.mean_s, 3.0);
        assert_eq!(stats.p50_s, 3.0);
        assert_eq!(stats.stddev_s, 2.5f64.sqrt());
        assert!((stats.p99_s - 4.96).abs() < 1e-12);
        assert!((stats.margin_s() - 2.776 * 0.5f64.sqrt()).abs() < 1e-3);
        assert_eq!(TimeStats::of(&[0.1]).ci95_s, [0.1, 0.1]);
    }
}
