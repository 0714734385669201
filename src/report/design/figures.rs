//! The chosen fabric, and time against cost and against power.

use super::Answer;
use crate::report::figure::{Axis, Dot, Figure, Unit, frontier};
use crate::report::studies::topology;
use crate::study::design::{Candidate, Entry};
use crate::topology::Topology;
use crate::units::Duration;
use std::collections::BTreeSet;

pub(super) const NAMES: [&str; 3] = ["cost.svg", "power.svg", "fabric.svg"];

fn watts(candidate: &Candidate) -> f64 {
    candidate.inventory.network_watts.unwrap_or(0.0)
}

impl Answer<'_> {
    pub(super) fn figures(&self) -> Vec<(&'static str, Figure)> {
        let mut figures = self.frontiers();
        figures.extend(self.cabling().map(|figure| (NAMES[2], figure)));
        figures
    }

    pub(super) fn cabling(&self) -> Option<Figure> {
        let title = format!("The chosen fabric: {}", self.choice.candidate.hardware);
        topology::cabling(&Topology::build(&self.design.chosen).ok()?, &title)
    }

    pub(super) fn frontiers(&self) -> Vec<(&'static str, Figure)> {
        let outlay = if self.has_prices() {
            "the network's cost"
        } else {
            "switch ports"
        };
        let mut figures = vec![(
            NAMES[0],
            self.against(outlay, Unit::Count, Candidate::outlay),
        )];
        if watts(&self.choice.candidate) > 0.0 {
            figures.push((
                NAMES[1],
                self.against("the network's power", Unit::Watts, watts),
            ));
        }
        figures
    }

    /// Whether the same fabrics are unbeaten in power as in cost.
    pub(super) fn has_one_frontier(&self) -> bool {
        let agrees =
            |entry| self.is_on_frontier(entry) == self.ranking.is_on_frontier(entry, watts);
        self.ranking.entries.iter().all(agrees)
    }

    fn against(&self, what: &str, unit: Unit, expense: fn(&Candidate) -> f64) -> Figure {
        let fastest_s = self.fastest.trial.time_s;
        let family = |entry: &Entry| {
            let candidate = &entry.candidate;
            match candidate.network {
                Some(network) => format!("{network}, {}", candidate.routing),
                None => format!("{}, {}", candidate.shape.kind, candidate.routing),
            }
        };
        let families = BTreeSet::from_iter(self.ranking.simulated().map(family));
        let dot = |entry: &Entry| {
            let is_choice = entry.is(self.choice);
            Dot {
                expense: expense(&entry.candidate),
                time: entry.trial.time_s,
                interval: Some(entry.trial.ci95_s),
                group: families.range(..family(entry)).count(),
                label: entry.candidate.name.clone(),
                is_chosen: is_choice,
            }
        };
        let dots: Vec<Dot> = self.ranking.simulated().map(dot).collect();
        let time = self.time_name();
        let title = format!("The {time} against {what}");
        let slower = format!(
            "{time} beyond the fastest, {}",
            Duration::readable(fastest_s)
        );
        let groups = Vec::from_iter(families);
        frontier(&title, Axis::fitting(what, unit), &slower, &groups, &dots)
    }
}
