//! The statistics of the repeats' times, with the timeouts and losses that they may have missed.

use super::Repeat;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::study::statistics::{RareEvents, TimeStats};

/// The statistics of the repeats that finished.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    pub(super) time: TimeStats,
    pub(super) pace: TimeStats,
}

impl Spread {
    pub(super) fn of(fabric: &Fabric<'_>, repeats: &[Result<Repeat>]) -> Self {
        let finished: Vec<&Repeat> = repeats.iter().flatten().collect();
        let steps = fabric.scenario.first_steps();
        Self {
            time: statistics(fabric, &finished, |repeat| repeat.time_s, 1),
            pace: statistics(fabric, &finished, |repeat| repeat.pace_s, steps),
        }
    }

    pub(super) fn of_first_workload(fabric: &Fabric<'_>, repeats: &[Result<Repeat>]) -> TimeStats {
        let finished: Vec<&Repeat> = repeats.iter().flatten().collect();
        statistics(fabric, &finished, |repeat| repeat.first_workload_s, 1)
    }
}

/// The time is that of one of so many `steps`, among which an event's cost is shared.
fn statistics(
    fabric: &Fabric<'_>,
    repeats: &[&Repeat],
    time_s: fn(&Repeat) -> f64,
    steps: u32,
) -> TimeStats {
    let times_s: Vec<f64> = repeats.iter().map(|repeat| time_s(repeat)).collect();
    let mean_of = |value: fn(&Repeat) -> f64| {
        repeats.iter().map(|repeat| value(repeat)).sum::<f64>() / repeats.len() as f64
    };
    let timeouts = RareEvents {
        counts: repeats
            .iter()
            .map(|repeat| repeat.counters.timeouts)
            .collect(),
        expected: mean_of(|repeat| repeat.expected.timeouts),
        cost_s: mean_of(|repeat| repeat.timeout.seconds()) / f64::from(steps),
    };
    let losses = RareEvents {
        counts: repeats
            .iter()
            .map(|repeat| repeat.counters.link_losses)
            .collect(),
        expected: mean_of(|repeat| repeat.expected.losses),
        cost_s: cost_of_a_loss_s(fabric, repeats[0].time_s) / f64::from(steps),
    };
    let mut statistics = TimeStats::with_rare(&times_s, &[&timeouts, &losses]);
    if let Some(expected_s) = timeouts.mean_as_expected_s(&times_s) {
        statistics.expected_s = expected_s;
    }
    statistics
}

/// The most that a loss costs a run of that length, if a NAK reports it.
fn cost_of_a_loss_s(fabric: &Fabric<'_>, run_s: f64) -> f64 {
    let transport = &fabric.scenario.transport;
    let restart_s = transport
        .slow_restart()
        .map_or(0.0, |restart| restart.cost_s(run_s));
    (fabric.limits.round_trip + transport.recovery_delay).seconds() + restart_s
}
