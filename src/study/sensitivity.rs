//! The answer under other plausible values of a default that decides it.
//!
//! Under loss, the timeout, the kind of recovery and a slow restart can move a result a
//! thousandfold, and over a long path so can a queue pair's window. They differ from NIC to NIC,
//! and a user who has not set them should see that.

use super::level::at_level_of;
use super::repeats::{Summary, simulate_together};
use super::{Progress, unless_cancelled};
use crate::error::Result;
use crate::load::Draft;
use crate::scenario::{Auto, Recovery, Scenario, Timeout};
use crate::units::{Bytes, Duration};
use rayon::prelude::*;
use serde::Serialize;

/// A default decides an answer if another value moves it by this factor.
const DECIDES: f64 = 1.1;
/// Another value is tried on no more repeats than this.
const MOST_REPEATS: u32 = 10;
/// From this size on, a run takes seconds.
const GPUS_FOR_ONE_TIMEOUT: u32 = 8192;
/// The kind of recovery is worth trying if go-back-N would send this share of the packets again.
const NOTABLE_RESENDS: f64 = 0.03;
/// A slow restart is worth trying if it would lengthen a flow on the worst path by this share.
const NOTABLE_RESTARTS: f64 = 0.2;
/// The window that is tried for a queue pair: as large as two of NCCL's buffers.
const WIDE_WINDOW: (&str, Bytes) = ("8MiB", Bytes(8 << 20));

/// The timeouts of `NCCL_IB_TIMEOUT` = 14, 18 and 20, which have each been NCCL's default.
const SHORT: (&str, Duration) = ("67ms", Duration::from_micros(67_109));
const MIDDLE: (&str, Duration) = ("1.07s", Duration::from_micros(1_073_742));
const LONG: (&str, Duration) = ("4.29s", Duration::from_micros(4_294_967));

#[derive(Debug, Clone, Copy)]
enum Change {
    Timeout(Duration),
    Recovery(Recovery),
    SlowRestart,
    QueuePairWindow(Bytes),
}

/// Another value of a key that the user has left alone.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Alternative {
    pub(crate) key: &'static str,
    pub(crate) value: &'static str,
    #[serde(skip)]
    change: Change,
}

impl Alternative {
    const SLOW_RESTART: Self = Self {
        key: "transport.slow_restart",
        value: "true",
        change: Change::SlowRestart,
    };
    const WIDE_WINDOW: Self = Self {
        key: "transport.queue_pair_window",
        value: WIDE_WINDOW.0,
        change: Change::QueuePairWindow(WIDE_WINDOW.1),
    };

    fn timeout((value, timeout): (&'static str, Duration)) -> Self {
        Self {
            key: "transport.timeout",
            value,
            change: Change::Timeout(timeout),
        }
    }

    fn recovery(recovery: Recovery) -> Self {
        Self {
            key: "transport.recovery",
            value: Recovery::WORDS[recovery as usize],
            change: Change::Recovery(recovery),
        }
    }

    /// A background workload would repeat all through the long timeouts, at great cost and to no
    /// effect. So those are tried without any.
    pub(super) fn apply(self, scenario: &mut Scenario) {
        scenario.within = None;
        scenario.repeats = scenario.repeats.min(MOST_REPEATS);
        match self.change {
            Change::Recovery(recovery) => scenario.transport.recovery = recovery,
            Change::SlowRestart => scenario.transport.slow_restart = true,
            Change::QueuePairWindow(window) => {
                scenario.transport.queue_pair_window = Some(Auto::Fixed(window));
            }
            Change::Timeout(timeout) => {
                scenario.transport.timeout = Timeout::Fixed(timeout);
                if !scenario.workloads[0].background {
                    scenario.workloads.retain(|workload| !workload.background);
                }
            }
        }
    }
}

/// What a result shows of how much the NICs' defaults matter to it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Stakes {
    pub(crate) timeout: Duration,
    pub(crate) drawn_timeouts: f64,
    pub(crate) expected_timeouts: f64,
    /// The share of the worst path's packets that go-back-N sends again, or would.
    resent_share: f64,
    /// The share by which slow restarts would lengthen a flow on that path.
    restart_share: f64,
    is_limited_by_queue_pairs: bool,
}

impl Stakes {
    pub(crate) fn of(summary: &Summary<'_>) -> Self {
        let fabric = &summary.fabric;
        let scenario = fabric.scenario;
        let nic_rate = scenario.node.nic_bandwidth.map_or(0.0, |rate| rate.0);
        let in_flight =
            fabric.limits.round_trip.seconds() * nic_rate / scenario.transport.mtu.0 as f64;
        let mut resent_share = 0.0;
        let mut restart_share = 0.0;
        if summary.counters.link_losses > 0.0 {
            let loss = summary.first.traffic.worst_path_loss;
            resent_share = loss * in_flight;
            let between_losses_s = scenario.transport.mtu.0 as f64 / nic_rate / loss;
            let restart = scenario.transport.restart_ramp();
            restart_share = restart.mean_cost_s(between_losses_s) / between_losses_s;
        }
        if summary.counters.buffer_drops > 0.0 {
            resent_share = 1.0;
            restart_share = 1.0;
        }
        if summary.counters.timeouts >= 1.0 && summary.limits().timeout >= SHORT.1 {
            // Beside so long a timeout, a restart of a few milliseconds costs nothing.
            restart_share = 0.0;
        }
        Self {
            timeout: summary.limits().timeout,
            drawn_timeouts: summary.counters.timeouts,
            expected_timeouts: summary.first.traffic.expected.timeouts,
            resent_share,
            restart_share,
            is_limited_by_queue_pairs: summary.limits().is_limited_by_queue_pairs,
        }
    }

    /// The values that are worth trying, of the keys that `draft` leaves to defaults and presets.
    pub(crate) fn alternatives(self, draft: &Draft, scenario: &Scenario) -> Vec<Alternative> {
        let mut alternatives = Vec::new();
        let has_own_timeout =
            draft.is_set_by_user("transport.timeout") || scenario.env_sets_timeout();
        if !has_own_timeout && self.drawn_timeouts + self.expected_timeouts > 0.0 {
            let longer = if self.timeout < MIDDLE.1 {
                LONG
            } else {
                MIDDLE
            };
            // A ceiling that the user has set says how long timeouts can be.
            let is_possible = |&(_, timeout): &(&str, Duration)| {
                scenario
                    .transport
                    .timeout_ceiling()
                    .is_none_or(|ceiling| timeout.seconds() <= DECIDES * ceiling.seconds())
            };
            let mut others = [SHORT, longer];
            let mut tried = others.len();
            if scenario.gpus() >= GPUS_FOR_ONE_TIMEOUT {
                // Each costs a whole run, so only the more different one is tried.
                tried = 1;
                if self.timeout < SHORT.1 {
                    others.reverse();
                }
            }
            let others = others.into_iter().filter(is_possible).take(tried);
            alternatives.extend(others.map(Alternative::timeout));
        }
        if !draft.is_set_by_user("transport.recovery") && self.resent_share > NOTABLE_RESENDS {
            let others = Recovery::ALL
                .iter()
                .filter(|&&kind| kind != scenario.transport.recovery);
            alternatives.extend(others.map(|&kind| Alternative::recovery(kind)));
        }
        let is_default = |alternative: Alternative| !draft.is_set_by_user(alternative.key);
        let transport = &scenario.transport;
        // Slow restart is a setting of RDMA NICs. An ideal NIC has no limits on its queue pairs.
        let is_rdma_nic = transport.window_per_queue_pair().is_some();
        let could_restart =
            is_rdma_nic && !transport.slow_restart && !transport.is_ultra_ethernet();
        if could_restart
            && self.restart_share > NOTABLE_RESTARTS
            && is_default(Alternative::SLOW_RESTART)
        {
            alternatives.push(Alternative::SLOW_RESTART);
        }
        if self.is_limited_by_queue_pairs && is_default(Alternative::WIDE_WINDOW) {
            alternatives.push(Alternative::WIDE_WINDOW);
        }
        alternatives
    }
}

/// The mean result under another value. It has no times if the job then fails.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Case {
    #[serde(flatten)]
    pub(crate) alternative: Alternative,
    pub(crate) time_s: Option<f64>,
    #[serde(skip)]
    pub(crate) pace_s: Option<f64>,
    /// The mean of the draws, if the rare timeouts that they missed make `pace_s` much longer.
    #[serde(skip)]
    pub(crate) drawn_pace_s: Option<f64>,
}

impl Case {
    fn decides(&self, summary: &Summary<'_>) -> bool {
        differs(self.pace_s, Some(summary.pace.expected_s))
    }
}

/// The cases of the keys that move the result.
pub(crate) fn deciding(cases: &[Case], summary: &Summary<'_>) -> Vec<Case> {
    keep_deciding(
        cases,
        |case| case.alternative.key,
        |case| case.decides(summary),
    )
}

/// Whether two answers differ by enough to tell. `None` stands for one that has no value.
pub(super) fn differs(a: Option<f64>, b: Option<f64>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a.max(b) > DECIDES * a.min(b),
        _ => a.is_some() != b.is_some(),
    }
}

/// Keeps all values of a key if any of them `decides`.
pub(super) fn keep_deciding<T: Clone>(
    cases: &[T],
    key_of: impl Fn(&T) -> &'static str,
    decides: impl Fn(&T) -> bool,
) -> Vec<T> {
    let has_deciding_key = |case: &&T| {
        cases
            .iter()
            .any(|other| key_of(other) == key_of(case) && decides(other))
    };
    cases.iter().filter(has_deciding_key).cloned().collect()
}

/// The cases of the defaults that could decide a result. An error is a cancellation.
pub(crate) fn sensitivity(
    summary: &Summary<'_>,
    draft: &Draft,
    progress: Progress<'_>,
) -> Result<Vec<Case>> {
    let stakes = Stakes::of(summary);
    let alternatives = stakes.alternatives(draft, summary.fabric.scenario);
    let case = |alternative| try_out(summary, stakes, alternative, &|_| progress(0.0));
    let cases: Vec<Case> = alternatives
        .into_par_iter()
        .map(case)
        .collect::<Result<_>>()?;
    // A slow restart is tried only where a single flow would suffer from it. So its case is kept
    // even if the other connections of each NIC make up for the restarts.
    let is_kept = |case: &Case| {
        case.decides(summary) || matches!(case.alternative.change, Change::SlowRestart)
    };
    Ok(keep_deciding(&cases, |case| case.alternative.key, is_kept))
}

fn try_out(
    summary: &Summary<'_>,
    stakes: Stakes,
    alternative: Alternative,
    progress: Progress<'_>,
) -> Result<Case> {
    if let Change::Timeout(timeout) = alternative.change
        && stakes.drawn_timeouts == 0.0
    {
        // The same draws would have no timeout either, so only what is expected changes.
        let added_s = stakes.expected_timeouts * timeout.seconds();
        let steps = summary.fabric.scenario.first_steps();
        return Ok(Case {
            alternative,
            time_s: Some(summary.time.mean_s + added_s),
            pace_s: Some(summary.pace.mean_s + added_s / f64::from(steps)),
            drawn_pace_s: None,
        });
    }
    let mut scenario = at_level_of(summary.fabric.scenario.clone(), &summary.fabric);
    scenario.repeats = summary.repeats.len() as u32;
    scenario.reliability = None;
    alternative.apply(&mut scenario);
    let other = unless_cancelled(simulate_together(&scenario, progress))?.ok();
    Ok(Case {
        alternative,
        time_s: other.as_ref().map(|other| other.time.expected_s),
        pace_s: other.as_ref().map(|other| other.pace.expected_s),
        drawn_pace_s: (other.as_ref().map(|other| other.pace))
            .filter(|pace| differs(Some(pace.mean_s), Some(pace.expected_s)))
            .map(|pace| pace.mean_s),
    })
}
