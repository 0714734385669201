//! A log's table beside the simulation of the same collective on the same GPUs.

use crate::error::{Error, Result};
use crate::import::nccl_log::{Log, Row, Table};
use crate::import::ranges;
use crate::scenario::{
    Algorithm, Collective, FabricKind, Indices, Op, Scenario, Work, Workload, WorkloadKind,
};
use crate::study::{Parts, Progress, bench};
use crate::units::Bytes;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap};

/// Whether a log may be of a run on fewer GPUs than the scenario's job has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Ranks {
    Same,
    OrFewer,
}

pub(crate) struct Trial<'a> {
    /// Such as `all_reduce.log:12`.
    pub(crate) place: String,
    pub(crate) table: &'a Table,
    /// With the table's collective as its first workload.
    pub(crate) scenario: Scenario,
    pub(crate) rows: Vec<Compared<'a>>,
}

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

impl<'a> Trial<'a> {
    pub(crate) fn op(&self) -> Op {
        self.scenario.workloads[0].op()
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.scenario.workloads[0].rank_count(&self.scenario)
    }

    pub(crate) fn nodes(&self) -> BTreeSet<u32> {
        nodes_of(&self.scenario)
    }

    /// In bytes per second, as nccl-tests reckons it.
    pub(crate) fn busbw(&self, size: Bytes, time_s: f64) -> f64 {
        if time_s > 0.0 {
            size.0 as f64 / time_s * self.op().bus_factor(self.ranks())
        } else {
            0.0
        }
    }
}

/// The nodes of the first workload, if it is placed in order.
fn nodes_of(scenario: &Scenario) -> BTreeSet<u32> {
    let (workload, per_node) = (&scenario.workloads[0], scenario.node.gpus);
    match (&workload.ranks, &workload.nodes) {
        (Some(ranks), _) => ranks.0.iter().map(|rank| rank / per_node).collect(),
        (_, Some(nodes)) => nodes.0.iter().copied().collect(),
        _ => (0..workload.rank_count(scenario).div_ceil(per_node)).collect(),
    }
}

/// Simulates each row's size, each size once. Also returns the simulations' warnings.
pub(crate) fn compare<'a>(
    scenario: &Scenario,
    rows: &[&'a Row],
    progress: Progress<'_>,
) -> Result<(Vec<Compared<'a>>, Vec<String>)> {
    let sizes: Vec<Bytes> = rows
        .iter()
        .map(|row| row.size)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let simulated = bench::bench(scenario, &sizes, progress)?;
    let compared = |&row: &&'a Row| {
        let twin = &simulated[sizes.partition_point(|&size| size < row.size)];
        Compared {
            row,
            simulated_s: twin.time_s,
            algorithm: twin.choice.map(|choice| choice.algorithm),
        }
    };
    Ok((
        rows.iter().map(compared).collect(),
        simulated
            .iter()
            .flat_map(|row| row.warnings.clone())
            .collect(),
    ))
}

/// Every table that has rows and is of a collective that can be simulated.
pub(crate) fn run_all<'a>(
    scenario: &Scenario,
    logs: &'a [Log],
    ranks: Ranks,
    warnings: &mut Vec<String>,
    progress: Progress<'_>,
) -> Result<Vec<Trial<'a>>> {
    let (mut trials, mut skipped) = (Vec::new(), Vec::new());
    for log in logs {
        warnings.extend(log.warning());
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
            let matched = with_op(scenario, &ops, &log.name)
                .and_then(|own| on_ranks(own, table, ranks, &mut notes));
            let scenario = matched.map_err(|fault| Error::input(fault).at(&place))?;
            if !table.is_finished && table.failure.is_none() && table.unreached_size().is_none() {
                notes.push(
                    "the table lacks its closing lines, so the run may not have ended well"
                        .to_owned(),
                );
            }
            warnings.extend(notes.iter().map(|note| format!("{place}: {note}")));
            trials.push(Trial {
                place,
                table,
                scenario,
                rows: Vec::new(),
            });
        }
    }
    if let ([], [first, ..]) = (&trials[..], &skipped[..]) {
        return Err(Error::input(format!(
            "{first}; run one of {}",
            Op::WORDS.join(", ")
        )));
    }
    warnings.extend(skipped);

    let parts = Parts::new(progress, trials.len());
    let run = |(index, trial): (usize, &Trial<'a>)| {
        compare(
            &trial.scenario,
            &trial.table.rows.iter().collect::<Vec<_>>(),
            &|share| parts.report(index, share),
        )
    };
    let results: Vec<_> = trials.par_iter().enumerate().map(run).collect();
    for (trial, result) in trials.iter_mut().zip(results) {
        let (rows, more) = result?;
        trial.rows = rows;
        warnings.extend(more);
    }
    Ok(trials)
}

/// What is wrong whatever the times are.
pub(crate) fn faults(logs: &[Log]) -> Vec<String> {
    let of_table = |table: &Table| {
        let wrong = table.rows.iter().find(|row| row.wrong > 0.0);
        let wrong = wrong.map(|row| (row.line, format!("#wrong is {} at {}", row.wrong, row.size)));
        let stopped = table.unreached_size().map(|size| {
            let line = table.rows.last().map_or(table.line, |row| row.line);
            (
                line,
                format!(
                    "the run died or the log is cut off here, before it reached {}",
                    Bytes(size)
                ),
            )
        });
        wrong.or_else(|| table.failure.clone()).or(stopped)
    };
    let tables = logs
        .iter()
        .flat_map(|log| log.tables.iter().map(move |table| (&log.name, table)));
    tables
        .filter_map(|(name, table)| {
            of_table(table).map(|(line, fault)| format!("{name}:{line}: {fault}"))
        })
        .collect()
}

/// Of the collectives that the table could be of: the only one, the scenario's, or the one in the file's name.
fn with_op(scenario: &Scenario, ops: &[Op], file: &str) -> Result<Scenario, String> {
    let own = &scenario.workloads[0];
    let letters = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let is_in_name = |op: &&Op| {
        letters(file.rsplit('/').next().unwrap_or(file)).contains(&letters(&op.to_string()))
    };
    let op = match ops {
        [only] => *only,
        _ if ops.contains(&own.op()) => own.op(),
        _ => *ops.iter().find(is_in_name).ok_or_else(|| {
            let names: Vec<String> = ops.iter().map(|op| format!("--op {op}")).collect();
            format!(
                "the log does not name its test; give {}",
                names.join(" or ")
            )
        })?,
    };
    let mut scenario = scenario.clone();
    if own.kind() != WorkloadKind::Collective || own.op() != op {
        let mut workload = Workload::new(Work::Collective(Collective {
            op,
            ..Collective::default()
        }));
        workload.ranks = own.ranks.clone();
        workload.nodes = own.nodes.clone();
        workload.gpus = own.gpus;
        workload.placement = own.placement;
        scenario.workloads[0] = workload;
    }
    Ok(scenario)
}

fn on_ranks(
    mut scenario: Scenario,
    table: &Table,
    rule: Ranks,
    notes: &mut Vec<String>,
) -> Result<Scenario, String> {
    if table.lacks_mpi {
        return Err(
            "several processes are rank 0, so each tested alone; build nccl-tests with MPI=1"
                .to_owned(),
        );
    }
    if table.is_split {
        return Err(
            "the ranks ran as several groups; run the test without NCCL_TESTS_SPLIT".to_owned(),
        );
    }
    let (op, own) = (
        scenario.workloads[0].op(),
        scenario.workloads[0].rank_count(&scenario),
    );
    let by_bandwidths = || {
        [own]
            .into_iter()
            .chain(1..=1 << 16)
            .find(|&ranks| table.fits(op, ranks))
    };
    let ranks = table
        .ranks()
        .filter(|&ranks| table.fits(op, ranks))
        .or_else(by_bandwidths);
    let ranks = ranks
        .ok_or_else(|| format!("busbw over algbw is not that of {op} on any number of ranks"))?;
    if table.ranks().is_none() && table.fits(op, 2 * ranks) {
        notes.push(format!(
            "the log does not say how many ranks ran; assumed: {ranks}"
        ));
    }

    let hosts = table.hosts().filter(|_| table.ranks() == Some(ranks));
    let per_node = scenario.node.gpus;
    let named = hosts
        .as_deref()
        .and_then(|hosts| find_hosts(&scenario, hosts));
    let named = named.filter(|nodes| nodes.len() as u32 * per_node == ranks);
    if ranks != own && (rule == Ranks::Same || ranks > own) {
        let count = hosts.as_ref().map_or(0, Vec::len) as u32;
        let fix = match &named {
            Some(nodes) => format!(
                "add --set workload.nodes={} to run on the log's hosts",
                ranges(nodes)
            ),
            None if count > 1 && count * per_node != ranks && ranks.is_multiple_of(count) => {
                format!(
                    "its {count} hosts need --nodes {count} --set node.gpus={}",
                    ranks / count
                )
            }
            None if !ranks.is_multiple_of(per_node) => {
                format!("check node.gpus, or add --set workload.gpus={ranks}")
            }
            None if scenario.fabric.kind != FabricKind::Graph => {
                format!("add --nodes {}", ranks / per_node)
            }
            None => format!(
                "set workload.nodes to the {} that ran the test",
                ranks / per_node
            ),
        };
        return Err(format!(
            "the log is of {ranks} ranks, and the scenario of {own}; {fix}"
        ));
    }

    let mut nodes: Vec<u32> = nodes_of(&scenario).into_iter().collect();
    let workload = &mut scenario.workloads[0];
    if let Some(named) = named.filter(|named| {
        !named
            .iter()
            .map(|&node| node as u32)
            .eq(nodes.iter().copied())
    }) {
        notes.push(format!(
            "simulated on the hosts that the log lists, nodes {}",
            ranges(&named)
        ));
        nodes = named.into_iter().map(|node| node as u32).collect();
        (workload.ranks, workload.nodes, workload.gpus) = (None, Some(Indices(nodes)), None);
    } else if ranks != own {
        notes.push(format!(
            "simulated on the first {ranks} of the scenario's {own} GPUs, as in the log"
        ));
        let first = nodes
            .iter()
            .flat_map(|node| node * per_node..(node + 1) * per_node)
            .take(ranks as usize);
        (workload.ranks, workload.nodes, workload.gpus) =
            (Some(Indices(first.collect())), None, None);
    }
    match (hosts.map(|hosts| hosts.len()), nodes_of(&scenario).len()) {
        // Containers often share one host name.
        (Some(1), nodes @ 2..) => notes.push(format!(
            "the log names one host, and the scenario has {nodes} nodes"
        )),
        (Some(hosts), nodes) if hosts != nodes => {
            return Err(format!(
                "the log has its {ranks} ranks on {hosts} hosts, and the scenario on {nodes}; set fabric.nodes, and \
                 node.gpus or workload.ranks, to match"
            ));
        }
        _ => {}
    }
    Ok(scenario)
}

/// The nodes of these host names, with or without their domains, if the scenario has them all.
fn find_hosts(scenario: &Scenario, hosts: &[&str]) -> Option<Vec<usize>> {
    let known = scenario
        .fabric
        .hosts
        .iter()
        .take(scenario.fabric.nodes as usize);
    let known: HashMap<&str, usize> = known.map(String::as_str).zip(0..).collect();
    let find = |host: &&str| {
        known
            .get(host)
            .or_else(|| known.get(host.split('.').next()?))
            .copied()
    };
    hosts
        .iter()
        .map(find)
        .collect::<Option<Vec<_>>>()
        .filter(|nodes| BTreeSet::from_iter(nodes).len() == nodes.len())
}
