//! Where the time beyond the formula goes: a scenario's features, added back one at a time on the same random draws.

use super::compare::{judged_times, pairs};
use super::repeats::{Summary, simulate};
use super::statistics::TimeStats;
use super::{Parts, Progress, unless_cancelled};
use crate::error::Result;
use crate::scenario::{
    Auto, FabricKind, Impairment, LibraryModel, Routing, Scenario, Tuning, Work,
};
use crate::simulation::Recording;
use crate::units::{Bytes, Duration, Rate, Share};
use rayon::prelude::*;

/// Something that a scenario may have and the formula lacks.
struct Feature {
    cause: &'static str,
    meaning: &'static str,
    remove: fn(&mut Scenario),
}

/// Impairments are emptied and never dropped, because their place in the list keys their random draws.
fn heal(scenario: &mut Scenario, heal: fn(&mut Impairment)) {
    scenario.impairments.iter_mut().for_each(heal);
}

/// Switches of a given size have no ports for more uplinks, so there the same uplinks get faster.
fn remove_oversubscription(scenario: &mut Scenario) {
    let fabric = &mut scenario.fabric;
    let ratios: Vec<f64> = fabric
        .oversubscription
        .0
        .iter_mut()
        .map(|ratio| {
            let excess = ratio.0.max(1.0);
            ratio.0 /= excess;
            excess
        })
        .collect();
    let nic = scenario
        .node
        .nic_bandwidth
        .filter(|_| fabric.switch_ports.is_some() && ratios.iter().any(|&ratio| ratio > 1.0));
    let Some(nic) = nic else { return };
    let faster = |tier: usize| {
        let rate = fabric
            .uplink_bandwidth
            .0
            .get(tier)
            .map_or(nic.0 / f64::from(fabric.planes), |rate| rate.0);
        // In a tree, each tier carries what the one below lets through.
        let lowest = if fabric.kind == FabricKind::Dragonfly {
            tier
        } else {
            0
        };
        Rate(rate * ratios.iter().take(tier + 1).skip(lowest).product::<f64>())
    };
    fabric.uplink_bandwidth.0 = vec![faster(0), faster(1)];
}

/// In the order in which they are added. Where two interact, the later one is charged.
const FEATURES: &[Feature] = &[
    Feature {
        cause: "software",
        meaning: "the library's protocols, slices and latency",
        remove: |s| s.library.model = LibraryModel::Textbook,
    },
    Feature {
        cause: "efficiency",
        meaning: "links deliver less than their data sheets",
        remove: |s| {
            let Tuning {
                nic_efficiency,
                pcie_efficiency,
                scale_up_efficiency,
                ..
            } = &mut s.tuning;
            [*nic_efficiency, *pcie_efficiency, *scale_up_efficiency] = [Share::WHOLE; 3];
        },
    },
    Feature {
        cause: "headers",
        meaning: "packet headers",
        remove: |s| s.transport.header = Bytes(0),
    },
    Feature {
        cause: "window",
        meaning: "a fixed limit on bytes in flight",
        remove: |s| s.transport.window = Auto::Auto,
    },
    Feature {
        cause: "oversubscription",
        meaning: "less capacity up than down",
        remove: remove_oversubscription,
    },
    Feature {
        cause: "routing",
        meaning: "paths collide, against even spraying",
        remove: |s| s.fabric.routing = Routing::Spray,
    },
    Feature {
        cause: "workloads",
        meaning: "the other workloads",
        remove: |s| s.workloads.truncate(1),
    },
    Feature {
        cause: "slow-links",
        meaning: "links with less rate or more latency",
        remove: |s| {
            heal(s, |i| {
                (i.bandwidth_share, i.latency) = (Share::WHOLE, Duration::ZERO)
            })
        },
    },
    Feature {
        cause: "nic-cache",
        meaning: "queue pairs that miss the NIC's cache",
        remove: |s| s.transport.queue_pair_cache = None,
    },
    Feature {
        cause: "congestion",
        meaning: "finite buffers, flow control and congestion control",
        remove: |s| {
            let transport = &mut s.transport;
            (
                s.fabric.buffer,
                transport.flow_control,
                transport.congestion_control,
                transport.pfc,
            ) = Default::default();
        },
    },
    Feature {
        cause: "jitter",
        meaning: "random delay",
        remove: |s| heal(s, |i| i.jitter = None),
    },
    Feature {
        cause: "loss",
        meaning: "lost packets and their recovery",
        remove: |s| heal(s, |i| i.loss = Share(0.0)),
    },
    Feature {
        cause: "faults",
        meaning: "links that go down and NICs that stall",
        remove: |s| heal(s, |i| (i.down, i.stalled) = (false, false)),
    },
    Feature {
        cause: "stragglers",
        meaning: "late or slow ranks",
        remove: |s| s.stragglers.clear(),
    },
];

const FORMULA: (&str, &str) = ("formula", "the closed form");
const SCHEDULE: (&str, &str) = (
    "schedule",
    "real messages on the ranks as placed, with nothing wrong",
);

#[derive(Debug, Clone)]
pub(crate) struct Part {
    pub(crate) cause: &'static str,
    pub(crate) meaning: &'static str,
    /// Whether the scenario has the feature at all.
    pub(crate) is_present: bool,
    pub(crate) time_s: f64,
    pub(crate) ci95_s: [f64; 2],
}

#[derive(Debug, Clone)]
pub(crate) struct Explanation {
    pub(crate) time_s: f64,
    /// Every cause, in order. Their times add up to `time_s`.
    pub(crate) parts: Vec<Part>,
    pub(crate) warnings: Vec<String>,
}

/// The scenario with no feature, then with the first, the first two, and so on. `None` repeats the next one.
fn stages(scenario: &Scenario) -> Vec<Option<Scenario>> {
    let (mut stages, mut later) = (vec![None; FEATURES.len()], scenario.clone());
    for (stage, feature) in stages.iter_mut().zip(FEATURES).rev() {
        let mut earlier = later.clone();
        (feature.remove)(&mut earlier);
        *stage = (earlier != later).then(|| earlier.clone());
        later = earlier;
    }
    stages
}

/// How many simulations `explain` makes, at most.
pub(crate) fn simulations(scenario: &Scenario) -> usize {
    stages(scenario).iter().flatten().count()
}

fn mean(times: &[Option<f64>]) -> f64 {
    TimeStats::of(&times.iter().copied().flatten().collect::<Vec<_>>()).mean_s
}

fn run_stage(mut scenario: Scenario, progress: Progress<'_>) -> Result<Vec<Option<f64>>> {
    let repeats = scenario.repeats as usize;
    if !scenario.is_random() {
        scenario.repeats = 1;
    }
    let times = judged_times(&simulate(&scenario, Recording::default(), progress)?);
    Ok(times.into_iter().cycle().take(repeats).collect())
}

/// `whole` is the run of the scenario as it is.
pub(crate) fn explain(whole: &Summary<'_>, progress: Progress<'_>) -> Result<Explanation> {
    // Every stage keeps the algorithms that the library chose, since the formula is of those.
    let mut scenario = whole.fabric.scenario.clone();
    for (workload, job) in scenario.workloads.iter_mut().zip(&whole.first.jobs) {
        if let (Work::Collective(collective), Some(choice)) = (&mut workload.work, job.choice) {
            collective.algorithm = choice.algorithm;
        }
    }
    let (stages, shares) = (
        stages(&scenario),
        Parts::new(progress, simulations(&scenario)),
    );
    let mut turns = 0..;
    let numbered: Vec<_> = stages
        .into_iter()
        .map(|stage| stage.and_then(|stage| Some((turns.next()?, stage))))
        .collect();
    let run =
        |(turn, stage)| unless_cancelled(run_stage(stage, &|share| shares.report(turn, share)));
    let results: Vec<_> = numbered
        .into_par_iter()
        .map(|stage| stage.map(run).transpose())
        .collect::<Result<_>>()?;

    let (mut after, mut parts, mut warnings) = (judged_times(whole), Vec::new(), Vec::new());
    let time_s = mean(&after);
    let part = |(cause, meaning), before: &[Option<f64>], after: &[Option<f64>]| {
        let (time_s, steps) = (
            mean(after) - mean(before),
            pairs(before, after).into_iter().map(|[a, b]| b - a),
        );
        let steps: Vec<f64> = steps.collect();
        let margin = if steps.is_empty() {
            0.0
        } else {
            TimeStats::of(&steps).ci95_s[1] - TimeStats::of(&steps).mean_s
        };
        Part {
            cause,
            meaning,
            is_present: true,
            time_s,
            ci95_s: [time_s - margin, time_s + margin],
        }
    };
    for (feature, result) in FEATURES.iter().zip(results).rev() {
        let names = (feature.cause, feature.meaning);
        match result {
            Some(Ok(before)) => {
                parts.push(part(names, &before, &after));
                after = before;
            }
            unknown => {
                warnings.extend(unknown.and_then(Result::err).map(|error| {
                    format!(
                        "`{}` is counted with the cause before it, because the run without it fails: {error}",
                        feature.cause
                    )
                }));
                parts.push(Part {
                    is_present: false,
                    ..part(names, &after, &after)
                });
            }
        }
    }
    let formula = vec![Some(formula_s(whole)); after.len()];
    parts.extend([
        part(SCHEDULE, &formula, &after),
        part(FORMULA, &[Some(0.0)], &formula),
    ]);
    parts.reverse();
    Ok(Explanation {
        time_s,
        parts,
        warnings,
    })
}

/// Of the first workload alone.
fn formula_s(whole: &Summary<'_>) -> f64 {
    let (start, estimate) = (
        whole.fabric.scenario.workloads[0].start,
        &whole.estimates[0],
    );
    estimate
        .step_s()
        .unwrap_or(start.seconds() + estimate.time_s())
}
