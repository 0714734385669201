//! The DCQCN sender, by the rules of the HPCC simulator.

use crate::scenario;
use crate::units::{Duration, Instant, Rate};

/// HPCC's steps are 20 and 200 Mb/s at 100 Gb/s, and scale with the line rate.
const ADDITIVE_SHARE: f64 = 20e6 / 100e9;
const HYPER_SHARE: f64 = 200e6 / 100e9;
/// Halving the gap never closes it, so this near to the line rate counts as there.
const RECOVERED_SHARE: f64 = 1.0 - 1e-6;

/// Rates are in bytes per second.
pub(super) struct Dcqcn {
    settings: scenario::Dcqcn,
    line_rate: f64,
    rate: f64,
    target: f64,
    /// The estimate of congestion, from 0 to 1.
    alpha: f64,
    /// The periods of alpha and of cuts are counted from here.
    first_mark: Option<Instant>,
    /// How many periods alpha has taken in.
    alpha_periods: u64,
    is_marked_in_alpha_period: bool,
    next_cut: Option<Instant>,
    next_increase: Option<Instant>,
    increases_since_cut: u32,
    /// The bytes sent towards the byte counter's next rate increase.
    counted_bytes: u64,
}

impl Dcqcn {
    pub(super) fn new(settings: &scenario::Dcqcn, line_rate: Rate) -> Self {
        Self {
            settings: settings.clone(),
            line_rate: line_rate.0,
            rate: line_rate.0,
            target: line_rate.0,
            alpha: 1.0,
            first_mark: None,
            alpha_periods: 0,
            is_marked_in_alpha_period: false,
            next_cut: None,
            next_increase: None,
            increases_since_cut: 0,
            counted_bytes: 0,
        }
    }

    /// Takes in the periods that have ended by `now`. Only the first of them can have had a mark.
    fn update_alpha(&mut self, now: Instant) {
        let Some(first_mark) = self.first_mark else {
            return;
        };
        let periods = (now - first_mark).0 / self.settings.alpha_period.0;
        if periods == self.alpha_periods {
            return;
        }
        let gain = self.settings.gain.0;
        self.alpha *= 1.0 - gain;
        if std::mem::take(&mut self.is_marked_in_alpha_period) {
            self.alpha += gain;
        }
        let unmarked = periods - self.alpha_periods - 1;
        self.alpha *= (1.0 - gain).powi(i32::try_from(unmarked).unwrap_or(i32::MAX));
        self.alpha_periods = periods;
    }

    fn cut(&mut self, at: Instant) {
        self.update_alpha(at);
        // Cuts in a row keep the target from before the first.
        if self.increases_since_cut > 0 {
            self.target = self.rate;
        }
        let least = self.settings.min_rate.0.min(self.line_rate);
        self.rate = (self.rate * (1.0 - self.alpha / 2.0)).max(least);
        self.increases_since_cut = 0;
        self.counted_bytes = 0;
        self.next_cut = None;
        self.next_increase = Some(at + self.settings.increase_period);
    }

    fn increase(&mut self) {
        let step = |set: Option<Rate>, share| set.map_or(self.line_rate * share, |rate| rate.0);
        let rise = match self
            .increases_since_cut
            .cmp(&self.settings.fast_recovery_steps)
        {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal => step(self.settings.additive_increase, ADDITIVE_SHARE),
            std::cmp::Ordering::Greater => step(self.settings.hyper_increase, HYPER_SHARE),
        };
        self.target = (self.target + rise).min(self.line_rate);
        self.rate = (self.rate + self.target) / 2.0;
        self.increases_since_cut = self.increases_since_cut.saturating_add(1);
        if self.rate >= self.line_rate * RECOVERED_SHARE {
            self.rate = self.line_rate;
            self.next_increase = None;
        }
    }

    pub(super) fn next_timer(&self) -> Instant {
        let timers = self.next_cut.into_iter().chain(self.next_increase);
        timers.min().unwrap_or(Instant::NEVER)
    }

    /// Runs the timers that are due by `now`. It is called before any other method at that time.
    pub(super) fn run_timers(&mut self, now: Instant) {
        loop {
            let cut = self.next_cut.unwrap_or(Instant::NEVER);
            let increase = self.next_increase.unwrap_or(Instant::NEVER);
            if cut.min(increase) > now {
                return;
            }
            if cut <= increase {
                self.cut(cut);
            } else {
                self.next_increase = Some(increase + self.settings.increase_period);
                self.increase();
            }
        }
    }

    pub(super) fn count_sent(&mut self, bytes: u32) {
        let Some(threshold) = self
            .settings
            .increase_bytes
            .filter(|_| self.rate < self.line_rate)
        else {
            return;
        };
        self.counted_bytes += u64::from(bytes);
        if self.counted_bytes >= threshold.0 {
            self.counted_bytes = 0;
            self.increase();
        }
    }

    pub(super) fn take_mark(&mut self, now: Instant) {
        self.update_alpha(now);
        self.is_marked_in_alpha_period = self.first_mark.is_some();
        let first_mark = *self.first_mark.get_or_insert(now);
        // The cut comes at the end of the present decrease period.
        let period = self.settings.decrease_period;
        let into_period = (now - first_mark).0.checked_rem(period.0).unwrap_or(0);
        self.next_cut = Some(now + (period - Duration(into_period)));
    }

    /// The rate to pace packets at, with their headers, if it is below the line rate.
    pub(super) fn rate(&self) -> Option<Rate> {
        if self.rate < self.line_rate {
            Some(Rate(self.rate))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_mark_cuts_once_and_the_rate_comes_back() {
        let micros = |count| Instant::START + Duration::from_micros(count);
        let mut dcqcn = Dcqcn::new(&scenario::Dcqcn::default(), Rate(1e10));
        dcqcn.take_mark(micros(10));
        let mut rate_at = |count| {
            dcqcn.run_timers(micros(count));
            dcqcn.rate().map(|rate| rate.0.round())
        };
        assert_eq!(rate_at(13), None);
        // Alpha has decayed for four periods when the cut comes.
        let cut = 1e10 * (1.0 - (255.0f64 / 256.0).powi(4) / 2.0);
        assert_eq!(rate_at(14), Some(cut.round()));
        assert_eq!(rate_at(314), Some(((cut + 1e10) / 2.0).round()));
        assert_eq!(rate_at(100_000), None);
    }
}
