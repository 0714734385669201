//! Means, percentiles and confidence intervals.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// Of a sample of times. With one time, the spread is zero and the interval is that time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) struct TimeStats {
    #[serde(skip)]
    pub(crate) mean_s: f64,
    pub(crate) stddev_s: f64,
    pub(crate) p50_s: f64,
    pub(crate) p99_s: f64,
    /// Of the mean, by Student's t.
    pub(crate) ci95_s: [f64; 2],
}

impl TimeStats {
    /// `times` is not empty.
    pub(crate) fn of(times: &[f64]) -> Self {
        let count = times.len() as f64;
        // Measured from the first, so that equal times give exactly that time.
        let mean_s = times[0] + times.iter().map(|time| time - times[0]).sum::<f64>() / count;
        let stddev_s = (times
            .iter()
            .map(|time| (time - mean_s).powi(2))
            .sum::<f64>()
            / (count - 1.0).max(1.0))
        .sqrt();
        let t =
            StudentsT::new(0.0, 1.0, count - 1.0).map_or(0.0, |student| student.inverse_cdf(0.975));
        let margin = t * stddev_s / count.sqrt();
        let mut sorted = times.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (p50_s, p99_s) = (percentile(&sorted, 0.5), percentile(&sorted, 0.99));
        Self {
            mean_s,
            stddev_s,
            p50_s,
            p99_s,
            ci95_s: [mean_s - margin, mean_s + margin],
        }
    }
}

/// Interpolates between neighbours, as NumPy does by default.
pub(crate) fn percentile(sorted: &[f64], share: f64) -> f64 {
    let position = share * (sorted.len() - 1) as f64;
    let (below, above) = (
        sorted[position.floor() as usize],
        sorted[position.ceil() as usize],
    );
    below + (above - below) * position.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_hand_arithmetic() {
        // The variance is 2.5, and t for four degrees of freedom is 2.776.
        let stats = TimeStats::of(&[3.0, 1.0, 5.0, 2.0, 4.0]);
        assert_eq!(
            (stats.mean_s, stats.p50_s, stats.stddev_s),
            (3.0, 3.0, 2.5f64.sqrt())
        );
        assert!(
            (stats.p99_s - 4.96).abs() < 1e-12
                && (stats.ci95_s[1] - 3.0 - 2.776 * 0.5f64.sqrt()).abs() < 1e-3
        );
        assert_eq!(TimeStats::of(&[0.1]).ci95_s, [0.1, 0.1]);
    }
}
