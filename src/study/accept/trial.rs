//! A log's table beside the simulation of the same collective on the same GPUs.

use super::bands::Band;
use super::matching::{nodes_of, scenario_for};
use super::software;
use crate::error::{Error, Result};
use crate::import::nccl_log::{Log, Row, Table};
use crate::scenario::{Algorithm, Op, Scenario};
use crate::study::level::{Fidelity, at_level, level_for_search};
use crate::study::{Parts, Progress, bench, unless_cancelled};
use crate::units::Bytes;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

/// How a log's GPUs may differ from those of the scenario's job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Ranks {
    Same,
    OrFewer,
    /// The job moves to as many nodes and GPUs as the log has, and the cluster grows if it must.
    FromLog {
        most_gpus: u32,
    },
}

/// One table of a log, with its simulation.
pub(crate) struct Trial<'a> {
    /// Where the table starts, such as `all_reduce.log:12`.
    pub(crate) place: String,
    pub(crate) table: &'a Table,
    /// The scenario, with the table's collective as its first workload.
    pub(crate) scenario: Scenario,
    /// The settings of NCCL that were taken from the log, in words.
    pub(crate) from_log: Vec<String>,
    pub(crate) rows: Vec<Compared<'a>>,
    pub(crate) fidelity: Fidelity,
}

/// One measured row, with its simulation.
#[derive(Clone, Copy)]
pub(crate) struct Compared<'a> {
    pub(crate) row: &'a Row,
    pub(crate) simulated_s: f64,
    pub(crate) algorithm: Option<Algorithm>,
    /// The model's measured error for such a row.
    pub(crate) band: &'static Band,
}

impl Compared<'_> {
    /// The measured bandwidth over the simulated one.
    pub(crate) fn delivered(&self) -> f64 {
        self.simulated_s / self.row.time_s
    }
}

impl Trial<'_> {
    pub(crate) fn op(&self) -> Op {
        self.scenario.workloads[0].op()
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.scenario.workloads[0].rank_count(&self.scenario)
    }

    pub(crate) fn nodes(&self) -> BTreeSet<u32> {
        nodes_of(&self.scenario)
    }

    pub(crate) fn spans_nodes(&self) -> bool {
        self.nodes().len() > 1
    }

    /// All in which its simulation may differ from another table's.
    fn request(&self) -> String {
        let rows = self.table.rows.iter();
        let rows: Vec<_> = rows
            .map(|row| (row.size, self.table.settings.method_of(row)))
            .collect();
        let scenario = &self.scenario;
        let size = (scenario.fabric.nodes, scenario.node.gpus);
        format!(
            "{:?}",
            (&scenario.workloads[0], &scenario.library, size, rows)
        )
    }

    /// The bus bandwidth in bytes per second, as nccl-tests computes it.
    pub(crate) fn busbw(&self, size: Bytes, time_s: f64) -> f64 {
        if time_s > 0.0 {
            size.0 as f64 / time_s * self.op().bus_factor(self.ranks())
        } else {
            0.0
        }
    }
}

/// What the scenario gives at each size of a table.
pub(super) struct Simulated {
    by_size: BTreeMap<Bytes, bench::Row>,
}

impl Simulated {
    /// Rows of one size share a simulation. Where the log says how NCCL ran a size, so does that.
    pub(super) fn of(
        scenario: &Scenario,
        table: &Table,
        rows: &[&Row],
        progress: Progress<'_>,
    ) -> Result<Self> {
        let mut by_method: BTreeMap<_, BTreeSet<Bytes>> = BTreeMap::new();
        for row in rows {
            let method = table.settings.method_of(row);
            by_method.entry(method).or_default().insert(row.size);
        }
        let parts = Parts::new(progress, by_method.len());
        let mut by_size = BTreeMap::new();
        for (index, (method, sizes)) in by_method.into_iter().enumerate() {
            let scenario = software::with_method(scenario, method);
            let sizes: Vec<Bytes> = sizes.into_iter().collect();
            let rows = bench::bench(&scenario, &sizes, &|share| parts.report(index, share))?;
            by_size.extend(sizes.into_iter().zip(rows));
        }
        Ok(Self { by_size })
    }

    pub(super) fn time_s(&self, row: &Row) -> f64 {
        self.by_size[&row.size].time_s
    }

    fn beside<'a>(&self, row: &'a Row, scenario: &Scenario) -> Compared<'a> {
        let simulated = &self.by_size[&row.size];
        Compared {
            row,
            simulated_s: simulated.time_s,
            algorithm: simulated.choice.map(|choice| choice.algorithm),
            band: Band::of(scenario, row.size),
        }
    }
}

/// Simulates every table that has rows and whose collective can be simulated. The trials' scenarios
/// all name one level, which whatever is tried on them later keeps.
pub(crate) fn run_all<'a>(
    scenario: &Scenario,
    logs: &'a [Log],
    ranks: Ranks,
    warnings: &mut Vec<String>,
    progress: Progress<'_>,
) -> Result<Vec<Trial<'a>>> {
    let mut trials = prepare(scenario, logs, ranks, warnings)?;
    // The logs of all pairs of some hosts are many, and mostly ask for the same simulation.
    let mut alike: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, trial) in trials.iter().enumerate() {
        alike.entry(trial.request()).or_default().push(index);
    }
    let mut groups: Vec<Vec<usize>> = alike.into_values().collect();
    groups.sort_unstable();

    let scenarios = groups.par_iter().flat_map_iter(|group| {
        let trial = &trials[group[0]];
        let sizes: BTreeSet<Bytes> = trial.table.rows.iter().map(|row| row.size).collect();
        sizes
            .into_iter()
            .map(|size| bench::at_size(&trial.scenario, size))
    });
    let level = level_for_search(scenarios, progress)?;
    for trial in &mut trials {
        trial.scenario = at_level(trial.scenario.clone(), level);
    }

    let parts = Parts::new(progress, groups.len());
    let run = |(index, group): (usize, &Vec<usize>)| {
        let trial = &trials[group[0]];
        let rows: Vec<&Row> = trial.table.rows.iter().collect();
        let report = |share| parts.report(index, share);
        unless_cancelled(Simulated::of(&trial.scenario, trial.table, &rows, &report))
    };
    let outcomes: Result<Vec<_>> = groups.par_iter().enumerate().map(run).collect();
    for (group, simulated) in groups.iter().zip(outcomes?) {
        let simulated = simulated?;
        let by_size = simulated.by_size.values();
        let fidelity = Fidelity::of_all(by_size.clone().map(|row| &row.fidelity));
        warnings.extend(by_size.flat_map(|row| row.warnings.clone()));
        for &index in group {
            let trial = &mut trials[index];
            let rows = trial.table.rows.iter();
            trial.rows = rows
                .map(|row| simulated.beside(row, &trial.scenario))
                .collect();
            trial.fidelity = fidelity.clone();
        }
    }
    Ok(trials)
}

/// Gives each table its scenario. The trials have no rows yet.
fn prepare<'a>(
    scenario: &Scenario,
    logs: &'a [Log],
    ranks: Ranks,
    warnings: &mut Vec<String>,
) -> Result<Vec<Trial<'a>>> {
    let mut trials = Vec::new();
    let mut skipped = Vec::new();
    for log in logs {
        warnings.extend(log.warnings());
        for table in log.tables.iter().filter(|table| !table.rows.is_empty()) {
            let place = format!("{}:{}", log.name, table.line);
            let ops = match table.possible_ops() {
                Ok(ops) => ops,
                Err(test) => {
                    skipped.push(format!(
                        "{place}: the {test} test cannot be simulated, so its table is left out"
                    ));
                    continue;
                }
            };
            let mut notes = Vec::new();
            let mut scenario = scenario_for(scenario, table, &ops, &log.name, ranks, &mut notes)
                .map_err(|mismatch| Error::input(mismatch).at(&place))?;
            let from_log = software::take_from_log(&mut scenario, table, &mut notes);
            if !table.is_finished && table.failure.is_none() && table.unreached_size().is_none() {
                let note = "the table lacks its closing lines, so the run may not have ended well";
                notes.push(note.to_owned());
            }
            warnings.extend(notes.iter().map(|note| format!("{place}: {note}")));
            trials.push(Trial {
                place,
                table,
                scenario,
                from_log,
                rows: Vec::new(),
                fidelity: Fidelity::default(),
            });
        }
    }
    if trials.is_empty()
        && let Some(first) = skipped.first()
    {
        let ops = Op::WORDS.join(", ");
        return Err(Error::input(format!("{first}; run one of {ops}")));
    }
    warnings.extend(skipped);
    Ok(trials)
}

/// Lists what is wrong in the logs whatever the times are, with at most one fault for each table.
pub(crate) fn faults(logs: &[Log]) -> Vec<String> {
    let mut faults = Vec::new();
    for log in logs {
        for (line, fault) in log.tables.iter().filter_map(first_fault) {
            faults.push(format!("{}:{line}: {fault}", log.name));
        }
    }
    faults
}

/// The line and the description of a table's fault.
fn first_fault(table: &Table) -> Option<(usize, String)> {
    if let Some(row) = table.rows.iter().find(|row| row.wrong > 0.0) {
        return Some((row.line, format!("#wrong is {} at {}", row.wrong, row.size)));
    }
    if table.failure.is_some() {
        return table.failure.clone();
    }
    let unreached = Bytes(table.unreached_size()?);
    let last_line = table.rows.last().map_or(table.line, |row| row.line);
    let fault = format!("the run died or the log is cut off here, before it reached {unreached}");
    Some((last_line, fault))
}
