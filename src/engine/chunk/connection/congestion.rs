//! Congestion control, which sets a sender's pace.

use crate::scenario::{self, CongestionControl, Transport};
use crate::units::{Instant, Rate};
use std::cmp::Ordering;

/// DCQCN's usual steps as shares of the line rate: 20 and 200 Mb/s at 100 Gb/s.
const ADDITIVE_INCREASE: f64 = 2e-4;
const HYPER_INCREASE: f64 = 2e-3;
/// The rate only halves its distance to the target, so this close counts as there.
const NEARLY_LINE_RATE: f64 = 0.9999;

/// One connection's sending rate. Time is passed in, so an algorithm needs no events of its own.
pub(crate) trait Controller {
    /// The receiver has seen a marked packet.
    fn on_congestion(&mut self, now: Instant);

    /// The share of its line rate at which the connection may send now, above 0 and at most 1.
    fn share(&mut self, now: Instant) -> f64;
}

pub(crate) fn controller(transport: &Transport, line_rate: Rate) -> Option<Box<dyn Controller>> {
    match transport.congestion_control {
        CongestionControl::None | CongestionControl::Nscc | CongestionControl::Rccc => None,
        CongestionControl::Dcqcn => Some(Box::new(Dcqcn::new(&transport.dcqcn, line_rate))),
    }
}

/// Cuts the rate by alpha / 2 on a notice, and recovers halfway to a rising target each period.
///
/// Rates are shares of the line rate.
struct Dcqcn {
    settings: scenario::Dcqcn,
    additive_increase: f64,
    hyper_increase: f64,
    least_rate: f64,
    rate: f64,
    target: f64,
    alpha: f64,
    /// The number of the alpha period in which the latest notice came.
    noticed_in: Option<u64>,
    cut_at: Option<Instant>,
    /// The increases since the latest cut.
    increases: u64,
}

impl Dcqcn {
    fn new(settings: &scenario::Dcqcn, line_rate: Rate) -> Self {
        let share = |rate: Rate| rate.0 / line_rate.0;
        Self {
            settings: settings.clone(),
            additive_increase: settings.additive_increase.map_or(ADDITIVE_INCREASE, share),
            hyper_increase: settings.hyper_increase.map_or(HYPER_INCREASE, share),
            least_rate: share(settings.min_rate).min(1.0),
            rate: 1.0,
            target: 1.0,
            alpha: 1.0,
            noticed_in: None,
            cut_at: None,
            increases: 0,
        }
    }

    /// Alpha decays in every period, and gains in one with a notice.
    fn update_alpha(&mut self, now: Instant) {
        let gain = self.settings.gain.0;
        let period = now.elapsed().0 / self.settings.alpha_period.0;
        if let Some(before) = self.noticed_in.replace(period)
            && before < period
        {
            let periods = (period - before).min(1 << 30) as i32;
            self.alpha = self.alpha * (1.0 - gain).powi(periods) + gain;
        }
    }

    fn increase(&mut self) {
        self.target += match self
            .increases
            .cmp(&self.settings.fast_recovery_steps.into())
        {
            Ordering::Less => 0.0,
            Ordering::Equal => self.additive_increase,
            Ordering::Greater => self.hyper_increase,
        };
        self.target = self.target.min(1.0);
        self.rate = (self.rate + self.target) / 2.0;
        if self.rate >= NEARLY_LINE_RATE {
            self.rate = 1.0;
        }
        self.increases += 1;
    }
}

impl Controller for Dcqcn {
    fn on_congestion(&mut self, now: Instant) {
        self.share(now);
        self.update_alpha(now);
        if self
            .cut_at
            .is_some_and(|cut| now < cut + self.settings.decrease_period)
        {
            return;
        }
        // Cuts with no increase between them keep the target, so a burst of notices is soon undone.
        if self.increases > 0 {
            self.target = self.rate;
        }
        self.rate = (self.rate * (1.0 - self.alpha / 2.0)).max(self.least_rate);
        self.cut_at = Some(now);
        self.increases = 0;
    }

    fn share(&mut self, now: Instant) -> f64 {
        let due = self
            .cut_at
            .map_or(0, |cut| (now - cut).0 / self.settings.increase_period.0);
        while self.increases < due && self.rate < 1.0 {
            self.increase();
        }
        self.rate
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Duration;

    fn micros(micros: u64) -> Instant {
        Instant::START + Duration::from_micros(micros)
    }

    #[test]
    fn dcqcn_follows_the_published_rules() {
        let mut dcqcn = Dcqcn::new(&scenario::Dcqcn::default(), Rate(12.5e9));
        dcqcn.on_congestion(micros(10));
        // Alpha starts at 1, and the second notice is within the period between cuts.
        dcqcn.on_congestion(micros(11));
        assert_eq!(dcqcn.share(micros(309)), 0.5);
        assert_eq!(dcqcn.share(micros(310)), 0.75);
        assert_eq!(dcqcn.share(micros(610)), 0.875);
        dcqcn.on_congestion(micros(611));
        let alpha = (255.0f64 / 256.0).powi(600) + 1.0 / 256.0;
        assert!((dcqcn.share(micros(611)) - 0.875 * (1.0 - alpha / 2.0)).abs() < 1e-9);
        assert_eq!(dcqcn.share(micros(100_000)), 1.0);
    }
}
