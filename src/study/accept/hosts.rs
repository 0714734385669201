//! Finds the slow hosts from runs on different sets of them, such as all pairs.
//!
//! A collective runs at the pace of its slowest host. So a run that passes clears all its hosts,
//! and a slow one must hold a host that nothing has cleared, or else a slow path between them.

use super::Criteria;
use super::trial::Trial;
use std::collections::{BTreeMap, BTreeSet};

/// All the tables of one set of hosts.
pub(crate) struct Run<'a> {
    pub(crate) hosts: BTreeSet<&'a str>,
    /// The least share of the simulated bandwidth that any of them delivered at its largest size.
    pub(crate) delivered: f64,
    pub(crate) is_slow: bool,
}

pub(crate) struct Hosts<'a> {
    pub(crate) runs: Vec<Run<'a>>,
    /// The hosts that must be slow, and then those that may be. Each kind has its worst first.
    pub(crate) suspects: Vec<&'a str>,
    /// How many of the suspects must be slow.
    pub(crate) certain: usize,
    /// The slow runs whose hosts are all cleared.
    pub(crate) slow_paths: Vec<Vec<&'a str>>,
    /// The sets of hosts on which a further run would settle a doubt.
    pub(crate) next_runs: Vec<Vec<&'a str>>,
}

/// Where the logs place the fault.
pub(super) enum Extent {
    /// It may be common to the whole cluster.
    Unknown,
    /// In a host, which is named in words, while other hosts pass.
    Host(String),
    /// Between hosts that pass with other partners.
    Path,
}

impl<'a> Hosts<'a> {
    pub(super) fn extent(&self) -> Extent {
        match &self.suspects[..] {
            _ if self.runs.iter().all(|run| run.is_slow) => Extent::Unknown,
            [] => Extent::Path,
            [worst, ..] if self.certain > 0 => Extent::Host((*worst).to_owned()),
            _ => Extent::Host("the slow host".to_owned()),
        }
    }

    /// Whether a table can tell what is wrong with the worst host. Two hosts may have two faults.
    pub(super) fn is_telling(&self, trial: &Trial<'_>) -> bool {
        let Some(worst) = self.suspects[..self.certain].first() else {
            return true;
        };
        trial
            .table
            .hosts()
            .is_some_and(|hosts| hosts.contains(worst))
    }

    /// There is nothing to compare unless the tables name at least two different sets of hosts.
    pub(super) fn of(trials: &[Trial<'a>], criteria: Criteria) -> Option<Self> {
        let mut by_hosts: BTreeMap<BTreeSet<&'a str>, Run<'a>> = BTreeMap::new();
        for trial in trials {
            let Some((hosts, largest)) = trial.table.hosts().zip(criteria.largest_row(trial))
            else {
                continue;
            };
            let hosts: BTreeSet<&str> = hosts.into_iter().collect();
            let run = by_hosts.entry(hosts.clone()).or_insert(Run {
                hosts,
                delivered: f64::INFINITY,
                is_slow: false,
            });
            run.delivered = run.delivered.min(largest.delivered());
            run.is_slow |= criteria.is_slow(trial);
        }
        if by_hosts.len() < 2 {
            return None;
        }
        Some(Self::judge(by_hosts.into_values().collect()))
    }

    fn judge(runs: Vec<Run<'a>>) -> Self {
        let slow: Vec<&Run<'a>> = runs.iter().filter(|run| run.is_slow).collect();
        let passed = runs.iter().filter(|run| !run.is_slow);
        let cleared: BTreeSet<&str> = passed.flat_map(|run| run.hosts.clone()).collect();
        let uncleared =
            |run: &Run<'a>| -> Vec<&'a str> { run.hosts.difference(&cleared).copied().collect() };

        let mut certain = BTreeSet::new();
        let mut slow_paths = Vec::new();
        for run in &slow {
            match uncleared(run)[..] {
                [] => slow_paths.push(run.hosts.iter().copied().collect()),
                [only] if !cleared.is_empty() => certain.extend([only]),
                _ => {}
            }
        }
        let unexplained = slow.iter().filter(|run| run.hosts.is_disjoint(&certain));
        let mut possible: BTreeSet<&str> = unexplained.flat_map(|run| uncleared(run)).collect();
        if cleared.is_empty() {
            // With every run slow the cause is more likely common to all hosts, unless they all
            // share one.
            possible.retain(|host| slow.iter().all(|run| run.hosts.contains(host)));
        }

        let mut suspects = worst_first(&certain, &slow);
        suspects.extend(worst_first(&possible, &slow));
        let all: BTreeSet<&str> = slow.iter().flat_map(|run| uncleared(run)).collect();
        let width = runs.iter().map(|run| run.hosts.len()).min().unwrap_or(1);
        let next_runs = if cleared.is_empty() {
            without(&all, &possible, width)
        } else {
            let in_doubt = all.difference(&certain);
            in_doubt
                .map(|&host| {
                    let partners = cleared.iter().copied().take(width - 1);
                    [host].into_iter().chain(partners).collect()
                })
                .collect()
        };
        Self {
            suspects,
            certain: certain.len(),
            slow_paths,
            next_runs,
            runs,
        }
    }

    /// Every host, in order of name.
    pub(crate) fn names(&self) -> Vec<&'a str> {
        let all: BTreeSet<&str> = self.runs.iter().flat_map(|run| run.hosts.clone()).collect();
        all.into_iter().collect()
    }
}

/// A run of `width` hosts that leaves out the suspects, if there are any and enough others.
fn without<'a>(
    all: &BTreeSet<&'a str>,
    suspects: &BTreeSet<&'a str>,
    width: usize,
) -> Vec<Vec<&'a str>> {
    let others: Vec<&str> = all.difference(suspects).copied().take(width).collect();
    if suspects.is_empty() || others.len() < width {
        return Vec::new();
    }
    vec![others]
}

/// A host is as slow as the best of its slow runs, since the others may owe more to a partner.
fn worst_first<'a>(hosts: &BTreeSet<&'a str>, slow: &[&Run<'a>]) -> Vec<&'a str> {
    let best_of = |host: &str| {
        let own = slow.iter().filter(|run| run.hosts.contains(host));
        own.map(|run| run.delivered).fold(0.0, f64::max)
    };
    let mut ranked: Vec<(f64, &str)> = hosts.iter().map(|&host| (best_of(host), host)).collect();
    ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
    ranked.into_iter().map(|(_, host)| host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is its hosts, and the share that it delivered. Under 80% is slow.
    fn judge(runs: &[(&'static str, f64)]) -> Hosts<'static> {
        let run = |&(hosts, delivered): &(&'static str, f64)| Run {
            hosts: hosts.split(' ').collect(),
            delivered,
            is_slow: delivered < 0.8,
        };
        Hosts::judge(runs.iter().map(run).collect())
    }

    #[test]
    fn two_slow_hosts_are_named_with_the_worse_first() {
        let hosts = judge(&[
            ("a b", 1.0),
            ("a c", 0.7),
            ("a d", 0.4),
            ("b c", 0.7),
            ("b d", 0.4),
            ("c d", 0.4),
        ]);
        assert_eq!(hosts.suspects, ["d", "c"]);
        assert!(hosts.certain == 2 && hosts.next_runs.is_empty());
    }

    #[test]
    fn a_slow_pair_of_strangers_is_settled_by_a_run_with_a_sound_host() {
        let hosts = judge(&[("a b", 1.0), ("c d", 0.5)]);
        assert_eq!((hosts.suspects, hosts.certain), (vec!["c", "d"], 0));
        assert_eq!(hosts.next_runs, [["c", "a"], ["d", "a"]]);
    }

    #[test]
    fn a_host_that_met_only_a_slow_one_is_in_doubt_but_not_accused() {
        let hosts = judge(&[("a b", 1.0), ("a c", 0.5), ("c d", 0.5)]);
        assert_eq!(hosts.suspects, ["c"]);
        assert_eq!(hosts.next_runs, [["d", "a"]]);
    }

    #[test]
    fn sound_hosts_that_are_slow_together_point_to_the_path() {
        let hosts = judge(&[("a b", 1.0), ("c d", 1.0), ("a c", 0.5)]);
        assert!(hosts.suspects.is_empty());
        assert_eq!(hosts.slow_paths, [["a", "c"]]);
    }

    #[test]
    fn if_every_run_is_slow_only_a_host_in_all_of_them_is_suspect() {
        let all_pairs = judge(&[("a b", 0.5), ("a c", 0.5), ("b c", 0.5)]);
        assert!(all_pairs.suspects.is_empty());
        let star = judge(&[("a b", 0.5), ("a c", 0.5)]);
        assert_eq!((star.suspects, star.certain), (vec!["a"], 0));
        assert_eq!(star.next_runs, [["b", "c"]]);
    }
}
