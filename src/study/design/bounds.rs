//! Lower bounds on a fabric's time, and which fabrics could still win in spite of them.
//!
//! A fabric's bound is the greatest of three times:
//!
//! - the floor, which is the jobs' time on one sound switch that never blocks;
//! - the bytes that must cross its uplinks, over their capacity (`simulation::least_time_s`);
//! - under ECMP, the time of the same hardware with spraying.

use super::space::scenario_with;
use super::{Candidate, Entry, Ranking, Rule, goes_by_steps};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::load::Draft;
use crate::scenario::{MAX_PORTS, Routing, Scenario};
use crate::simulation::least_time_s;
use toml::{Table, Value};

/// The bound by capacity is the mean over at most this many placements.
const MOST_PLACEMENTS: u32 = 16;

/// The keys that turn a candidate into one switch that never blocks. A shared buffer would make that
/// switch worse than a real fabric, so there is none then.
pub(super) fn floor_settings(candidate: &Candidate, scenario: &Scenario) -> Option<Table> {
    if scenario.fabric.shared_buffer.is_some() {
        return None;
    }
    let capacity = scenario.node.nic_bandwidth?.0 * f64::from(MAX_PORTS);
    let keys: [(&str, Value); 6] = [
        ("fabric.kind", "switch".into()),
        ("fabric.planes", 1.into()),
        ("fabric.switch_ports", MAX_PORTS.into()),
        ("fabric.switch_capacity", format!("{capacity}B/s").into()),
        ("fabric.routing", "spray".into()),
        ("impairment", Value::Array(Vec::new())),
    ];
    let mut settings = Table::from_iter(keys.map(|(key, value)| (key.to_owned(), value)));
    if let Some(network) = candidate.network {
        settings.insert("fabric.network".to_owned(), network.to_string().into());
    }
    Some(settings)
}

/// The bound that a fabric's uplinks set, on the time by which fabrics are compared.
pub(super) fn by_capacity_s(draft: &Draft, candidate: &Candidate) -> Result<f64> {
    let scenario = scenario_with(draft, &candidate.settings)?;
    let fabric = Fabric::new(&scenario)?;
    let foreground =
        || (0..scenario.workloads.len()).filter(|&job| !scenario.workloads[job].background);
    let placements = scenario.repeats.min(MOST_PLACEMENTS);
    let mut run_s = 0.0;
    for repeat in 0..placements {
        let mut times_s = foreground().map(|job| least_time_s(&fabric, job, repeat));
        let longest_s = times_s.try_fold(0.0f64, |longest_s, time_s| {
            time_s.map(|time_s| longest_s.max(time_s))
        });
        run_s += longest_s? / f64::from(placements);
    }
    Ok(match scenario.workloads[0].training() {
        // A step need not wait for a stale synchronization.
        Some(training) if training.staleness > 0 => 0.0,
        Some(training) if goes_by_steps(&scenario) => {
            run_s / f64::from(training.warm_up_steps() + scenario.first_steps())
        }
        _ => run_s,
    })
}

impl Ranking {
    /// The entry that runs the same hardware with spraying, for an entry that hashes.
    pub(super) fn sprayed_twin<'a>(&'a self, entry: &'a Entry) -> Option<&'a Entry> {
        let mut routings = self
            .routings_of(entry)
            .filter(|_| entry.candidate.routing == Routing::Ecmp);
        routings.find(|other| other.candidate.routing == Routing::Spray)
    }

    /// The fabrics that are not simulated and could change the answer, the most promising first.
    pub(super) fn contenders(&self) -> Vec<&Entry> {
        let choice = self.choice();
        let waiting = || self.entries.iter().filter(|entry| !entry.is_simulated());
        // A tie cannot change the choice's cost.
        let could_win = |entry: &&Entry| self.score(entry)[..2] < self.score(choice)[..2];
        let mut contenders = self.best_first(waiting().filter(could_win));
        if let Rule::MaxSlowdown(limit) = self.rule
            && contenders.is_empty()
        {
            // A faster fabric could put the choice past the limit. The dearest is the likeliest.
            let could_outrun =
                |entry: &&Entry| entry.trial.time_s * (1.0 + limit) < choice.trial.time_s;
            contenders = waiting().rev().filter(could_outrun).collect();
        }
        let waits_for_twin = |entry: &Entry| {
            self.sprayed_twin(entry)
                .is_some_and(|twin| !twin.is_simulated())
        };
        contenders.retain(|entry| !waits_for_twin(entry));
        contenders
    }

    /// The fabrics that are not simulated, and that a buyer wants to see beside the choice: the most
    /// promising of each kind and network, and the choice's other routings.
    pub(super) fn comparisons(&self) -> Vec<&Entry> {
        let family = |entry: &Entry| (entry.candidate.shape.kind, entry.candidate.network);
        let mut families: Vec<_> = self.simulated().map(family).collect();
        let sprayed = self
            .entries
            .iter()
            .filter(|entry| self.sprayed_twin(entry).is_none());
        let mut wanted = self.best_first(sprayed);
        wanted.retain(|entry| {
            let is_new = !families.contains(&family(entry));
            families.push(family(entry));
            is_new
        });
        wanted.extend(
            self.routings_of(self.choice())
                .filter(|entry| !entry.is_simulated()),
        );
        wanted
    }
}
