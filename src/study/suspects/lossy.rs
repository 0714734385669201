//! Finds links that lose packets, from the recoveries (NAKs and timeouts) of their connections.

use super::crossings::{Crossing, crossings};
use super::{MOST_SUSPECTS, Suspect};
use crate::engine::Observation;
use crate::fabric::Fabric;
use crate::simulation::Run;
use crate::topology::LinkId;
use std::collections::HashSet;

/// The log-likelihood ratio that makes a link a suspect, beyond the logarithm of how many links
/// were tried.
const LEAST_EVIDENCE: f64 = 9.0;
/// A suspect's connections have more than this many times the others' rate of recoveries.
const LEAST_CONTRAST: f64 = 3.0;
/// Less exposure than this is no packet at all, but only what rounding leaves.
const LEAST_EXPOSURE: f64 = 0.5;
/// Scores within this share of each other differ only by rounding.
const ROUNDING: f64 = 1e-9;

/// Finds the link whose connections have the most recoveries beyond the others' rate, sets those
/// connections aside, and looks again.
pub(super) fn lossy_links(fabric: &Fabric<'_>, run: &Run) -> Vec<Suspect> {
    let observations = uncongested(run);
    let has_recoveries = observations.iter().any(|seen| seen.tally.recoveries > 0);
    if !has_recoveries || has_only_spurious_timeouts(fabric, run) {
        return Vec::new();
    }
    let crossings = crossings(fabric, &observations);
    let threshold = LEAST_EVIDENCE + (crossings.len() as f64).ln();
    let mut samples: Vec<Sample> = observations.into_iter().map(Sample::of).collect();
    let mut found = Vec::new();
    while found.len() < MOST_SUSPECTS {
        let all = Sample::sum(samples.iter().copied());
        let sample_of = |crossing: &Crossing| {
            Sample::sum(crossing.connections.iter().map(|&index| samples[index]))
        };
        let on_links: Vec<Sample> = crossings.iter().map(sample_of).collect();
        let best = on_links
            .iter()
            .map(|sample| sample.score(all))
            .fold(0.0, f64::max);
        if best < threshold {
            break;
        }
        for (crossing, sample) in crossings.iter().zip(on_links) {
            if sample.score(all) >= best * (1.0 - ROUNDING) {
                found.push(suspect(crossing, sample, all));
                for &index in &crossing.connections {
                    samples[index] = Sample::default();
                }
            }
        }
    }
    found
}

/// The connections that cross no port that dropped packets. Drops that a switch counts are
/// congestion, not a fault.
fn uncongested(run: &Run) -> Vec<&Observation> {
    let traffic = &run.traffic;
    let congested: HashSet<LinkId> = traffic
        .dropping_links
        .iter()
        .map(|(link, _)| *link)
        .collect();
    let is_clear =
        |seen: &&Observation| seen.links.iter().all(|(link, _)| !congested.contains(link));
    traffic.observations.iter().filter(is_clear).collect()
}

/// A fixed timeout that is too short fires although no link lost anything.
fn has_only_spurious_timeouts(fabric: &Fabric<'_>, run: &Run) -> bool {
    let counters = run.traffic.counters;
    let is_fixed = fabric.scenario.transport.timeout.fixed().is_some();
    is_fixed && counters.timeouts > 0 && counters.link_losses == 0
}

fn suspect(crossing: &Crossing, sample: Sample, all: Sample) -> Suspect {
    Suspect {
        name: crossing.name.clone(),
        evidence: format!(
            "its {} connections had {} of the {} NAKs and timeouts",
            crossing.connections.len(),
            sample.recoveries,
            all.recoveries
        ),
    }
}

/// What some connections went through.
#[derive(Debug, Clone, Copy, Default)]
struct Sample {
    recoveries: f64,
    /// Packets times hops. A loss rate that all links share causes recoveries in proportion to it.
    exposure: f64,
}

impl Sample {
    fn of(observation: &Observation) -> Self {
        let hops: f64 = observation
            .links
            .iter()
            .map(|&(_, share)| f64::from(share))
            .sum();
        Self {
            recoveries: observation.tally.recoveries as f64,
            exposure: observation.tally.packets as f64 * hops,
        }
    }

    fn sum(samples: impl Iterator<Item = Self>) -> Self {
        let mut sum = Self::default();
        for sample in samples {
            sum.recoveries += sample.recoveries;
            sum.exposure += sample.exposure;
        }
        sum
    }

    /// The Poisson log-likelihood at the sample's own rate, without the terms that cancel in
    /// `score`.
    fn log_likelihood(self) -> f64 {
        if self.recoveries > 0.0 {
            self.recoveries * (self.recoveries / self.exposure).ln()
        } else {
            0.0
        }
    }

    /// The log-likelihood ratio of this part of `all` having a rate of its own, against one rate
    /// for all. It is zero unless that rate is well above the rest's.
    fn score(self, all: Self) -> f64 {
        let rest = Self {
            recoveries: all.recoveries - self.recoveries,
            exposure: all.exposure - self.exposure,
        };
        let stands_out = rest.exposure > LEAST_EXPOSURE
            && self.recoveries * rest.exposure > LEAST_CONTRAST * rest.recoveries * self.exposure;
        if stands_out {
            self.log_likelihood() + rest.log_likelihood() - all.log_likelihood()
        } else {
            0.0
        }
    }
}
