//! A log's table beside the simulation of the same collective on the same GPUs.

use super::matching::{nodes_of, scenario_for};
use crate::error::{Error, Result};
use crate::import::nccl_log::{Log, Row, Table};
use crate::scenario::{Algorithm, Op, Scenario};
use crate::study::level::{Fidelity, at_level, common_level};
use crate::study::{Parts, Progress, bench, unless_cancelled};
use crate::units::Bytes;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// Whether a log may come from a run on fewer GPUs than the scenario's job has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Ranks {
    Same,
    OrFewer,
}

/// One table of a log, with its simulation.
pub(crate) struct Trial<'a> {
    /// Where the table starts, such as `all_reduce.log:12`.
    pub(crate) place: String,
    pub(crate) table: &'a Table,
    /// The scenario, with the table's collective as its first workload.
    pub(crate) scenario: Scenario,
    pub(crate) rows: Vec<Compared<'a>>,
    pub(crate) fidelity: Fidelity,
}

/// One measured row, with its simulation.
#[derive(Clone, Copy)]
pub(crate) struct Compared<'a> {
    pub(crate) row: &'a Row,
    pub(crate) simulated_s: f64,
    pub(crate) algorithm: Option<Algorithm>,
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

    /// The bus bandwidth in bytes per second, as nccl-tests computes it.
    pub(crate) fn busbw(&self, size: Bytes, time_s: f64) -> f64 {
        if time_s > 0.0 {
            size.0 as f64 / time_s * self.op().bus_factor(self.ranks())
        } else {
            0.0
        }
    }
}

pub(super) struct ComparedRows<'a> {
    pub(super) rows: Vec<Compared<'a>>,
    pub(super) fidelity: Fidelity,
    /// The warnings of the simulations.
    pub(super) warnings: Vec<String>,
}

/// Simulates the size of each row. Rows of one size share a simulation.
pub(super) fn compare<'a>(
    scenario: &Scenario,
    rows: &[&'a Row],
    progress: Progress<'_>,
) -> Result<ComparedRows<'a>> {
    let mut sizes: Vec<Bytes> = rows.iter().map(|row| row.size).collect();
    sizes.sort_unstable();
    sizes.dedup();
    let by_size = bench::bench(scenario, &sizes, progress)?;
    let compared = |&row: &&'a Row| {
        let simulated = &by_size[sizes.partition_point(|&size| size < row.size)];
        Compared {
            row,
            simulated_s: simulated.time_s,
            algorithm: simulated.choice.map(|choice| choice.algorithm),
        }
    };
    Ok(ComparedRows {
        rows: rows.iter().map(compared).collect(),
        fidelity: Fidelity::of_all(by_size.iter().map(|row| &row.fidelity)),
        warnings: by_size.into_iter().flat_map(|row| row.warnings).collect(),
    })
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
    let scenarios = trials.par_iter().flat_map_iter(|trial| {
        let sizes: BTreeSet<Bytes> = trial.table.rows.iter().map(|row| row.size).collect();
        sizes
            .into_iter()
            .map(|size| bench::at_size(&trial.scenario, size))
    });
    let level = common_level(scenarios, progress)?;
    for trial in &mut trials {
        trial.scenario = at_level(trial.scenario.clone(), level);
    }

    let parts = Parts::new(progress, trials.len());
    let run = |(index, trial): (usize, &Trial<'a>)| {
        let rows: Vec<&Row> = trial.table.rows.iter().collect();
        let report = |share| parts.report(index, share);
        unless_cancelled(compare(&trial.scenario, &rows, &report))
    };
    let outcomes: Result<Vec<_>> = trials.par_iter().enumerate().map(run).collect();
    for (trial, outcome) in trials.iter_mut().zip(outcomes?) {
        let compared = outcome?;
        trial.rows = compared.rows;
        trial.fidelity = compared.fidelity;
        warnings.extend(compared.warnings);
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
            let scenario = scenario_for(scenario, table, &ops, &log.name, ranks, &mut notes)
                .map_err(|mismatch| Error::input(mismatch).at(&place))?;
            if !table.is_finished && table.failure.is_none() && table.unreached_size().is_none() {
                let note = "the table lacks its closing lines, so the run may not have ended well";
                notes.push(note.to_owned());
            }
            warnings.extend(notes.iter().map(|note| format!("{place}: {note}")));
            trials.push(Trial {
                place,
                table,
                scenario,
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
