//! DCQCN's sender: cut by alpha / 2 on a notice, and recover halfway to a rising target each period.

use super::Controller;
use crate::scenario;
use crate::units::{Duration, Rate};

/// Rates are shares of the line rate.
pub(super) struct Dcqcn {
    settings: scenario::Dcqcn,
    additive: f64,
    hyper: f64,
    least: f64,
    rate: f64,
    target: f64,
    alpha: f64,
    /// The alpha period of the latest notice; none before the first.
    noticed_in: Option<u64>,
    cut_at: Option<Duration>,
    increases: u64,
}

impl Dcqcn {
    pub(super) fn new(settings: &scenario::Dcqcn, line_rate: Rate) -> Self {
        let share =
            |step: Option<Rate>, usual: f64| step.map_or(usual, |step| step.0 / line_rate.0);
        Self {
            settings: settings.clone(),
            additive: share(settings.additive_increase, 2e-4),
            hyper: share(settings.hyper_increase, 2e-3),
            least: (settings.min_rate.0 / line_rate.0).min(1.0),
            rate: 1.0,
            target: 1.0,
            alpha: 1.0,
            noticed_in: None,
            cut_at: None,
            increases: 0,
        }
    }
}

impl Controller for Dcqcn {
    fn on_congestion(&mut self, now: Duration) {
        self.share(now);
        let (gain, period) = (self.settings.gain.0, now.0 / self.settings.alpha_period.0);
        if let Some(before) = self
            .noticed_in
            .replace(period)
            .filter(|&before| before < period)
        {
            self.alpha =
                self.alpha * (1.0 - gain).powi((period - before).min(1 << 30) as i32) + gain;
        }
        if self
            .cut_at
            .is_some_and(|cut| now < cut + self.settings.decrease_period)
        {
            return;
        }
        // Cuts with no increase between them keep the target, so that a burst of notices is undone quickly.
        if self.increases > 0 {
            self.target = self.rate;
        }
        self.rate = (self.rate * (1.0 - self.alpha / 2.0)).max(self.least);
        (self.cut_at, self.increases) = (Some(now), 0);
    }

    fn share(&mut self, now: Duration) -> f64 {
        let due = self
            .cut_at
            .map_or(0, |cut| (now - cut).0 / self.settings.increase_period.0);
        while self.increases < due && self.rate < 1.0 {
            self.target += match self
                .increases
                .cmp(&self.settings.fast_recovery_steps.into())
            {
                std::cmp::Ordering::Less => 0.0,
                std::cmp::Ordering::Equal => self.additive,
                std::cmp::Ordering::Greater => self.hyper,
            };
            self.target = self.target.min(1.0);
            self.rate = Some((self.rate + self.target) / 2.0)
                .filter(|&rate| rate < 0.9999)
                .unwrap_or(1.0);
            self.increases += 1;
        }
        self.rate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_published_rules() {
        let (mut dcqcn, us) = (
            Dcqcn::new(&scenario::Dcqcn::default(), Rate(12.5e9)),
            Duration::from_micros,
        );
        dcqcn.on_congestion(us(10));
        dcqcn.on_congestion(us(11));
        assert_eq!(
            dcqcn.share(us(309)),
            0.5,
            "alpha starts at 1, and the second notice is within the period"
        );
        assert_eq!((dcqcn.share(us(310)), dcqcn.share(us(610))), (0.75, 0.875));
        dcqcn.on_congestion(us(611));
        let alpha = (255.0f64 / 256.0).powi(600) + 1.0 / 256.0;
        assert!((dcqcn.share(us(611)) - 0.875 * (1.0 - alpha / 2.0)).abs() < 1e-9);
        assert_eq!(dcqcn.share(us(100_000)), 1.0);
    }
}
