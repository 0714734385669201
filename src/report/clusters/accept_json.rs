//! The JSON of `accept`.

use crate::study::accept::trial::{Compared, Trial};
use crate::study::accept::{Acceptance, Band, Criteria, Finding};
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct AcceptReport<'a> {
    passed: bool,
    tolerance: f64,
    min_size_bytes: u64,
    model_error: ModelError,
    faults: &'a [String],
    unreadable_rows: usize,
    causes: Vec<CauseReport<'a>>,
    suspect_hosts: Vec<&'a str>,
    next_runs: &'a [Vec<&'a str>],
    tables: Vec<TableReport<'a>>,
}

#[derive(Serialize)]
struct ModelError {
    median: f64,
    p90: f64,
}

#[derive(Serialize)]
struct CauseReport<'a> {
    name: &'a str,
    description: &'a str,
    misfit: f64,
    likely: bool,
    in_log: bool,
    test: &'a str,
}

#[derive(Serialize)]
struct TableReport<'a> {
    log: &'a str,
    op: String,
    ranks: u32,
    hosts: Vec<&'a str>,
    from_log: &'a [String],
    rows: Vec<RowReport>,
}

#[derive(Serialize)]
struct RowReport {
    size_bytes: u64,
    measured_s: f64,
    simulated_s: f64,
    judged: bool,
    tolerance: f64,
    passed: bool,
}

impl<'a> AcceptReport<'a> {
    pub(crate) fn new(result: &'a Acceptance<'a>) -> Self {
        let findings = result
            .diagnosis
            .iter()
            .flat_map(|diagnosis| &diagnosis.findings);
        let criteria = result.criteria;
        let overall = Band::overall();
        let tolerance = match result.largest_checked() {
            Some(largest) => criteria.tolerance_of(largest),
            None => criteria
                .tolerance
                .map_or(overall.tolerance, |share| share.0),
        };
        let hosts = result.hosts.as_ref();
        Self {
            passed: result.passed(),
            tolerance,
            min_size_bytes: result.criteria.min_size.0,
            model_error: ModelError {
                median: overall.median,
                p90: overall.p90,
            },
            faults: &result.faults,
            unreadable_rows: result.unreadable_rows,
            causes: findings.map(cause).collect(),
            suspect_hosts: hosts.map_or(Vec::new(), |hosts| hosts.suspects.clone()),
            next_runs: hosts.map_or(&[], |hosts| &hosts.next_runs),
            tables: result
                .trials
                .iter()
                .map(|trial| table(trial, result.criteria))
                .collect(),
        }
    }
}

fn cause(finding: &Finding) -> CauseReport<'_> {
    CauseReport {
        name: finding.name,
        description: &finding.description,
        misfit: finding.misfit,
        likely: finding.is_likely,
        in_log: finding.is_in_log,
        test: finding.test,
    }
}

fn table<'a>(trial: &'a Trial<'_>, criteria: Criteria) -> TableReport<'a> {
    let row = |compared: &Compared<'_>| RowReport {
        size_bytes: compared.row.size.0,
        measured_s: compared.row.time_s,
        simulated_s: compared.simulated_s,
        judged: criteria.covers(compared.row),
        tolerance: criteria.tolerance_of(compared),
        passed: criteria.passes(compared),
    };
    let rows = trial.rows.iter().map(row).collect();
    TableReport {
        log: &trial.place,
        op: trial.op().to_string(),
        ranks: trial.ranks(),
        hosts: trial.table.hosts().unwrap_or_default(),
        from_log: &trial.from_log,
        rows,
    }
}
