//! What `bench` prints: the table of nccl-tests, so that tools and eyes trained on that can read it.

use super::{assumptions::beyond_wire_rate, words::cluster_phrase};
use crate::scenario::{Op, Scenario};
use crate::study::bench::Row;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct BenchReport {
    rows: Vec<RowReport>,
}

#[derive(Serialize)]
struct RowReport {
    size_bytes: u64,
    time_s: f64,
    analytic_time_s: f64,
    algbw_bytes_per_s: f64,
    busbw_bytes_per_s: f64,
    algorithm: Option<String>,
    protocol: Option<String>,
}

impl BenchReport {
    pub(crate) fn new(rows: &[Row]) -> Self {
        let report = |row: &Row| RowReport {
            size_bytes: row.size.0,
            time_s: row.time_s,
            analytic_time_s: row.analytic_time_s,
            algbw_bytes_per_s: row.bandwidths.algbw,
            busbw_bytes_per_s: row.bandwidths.busbw,
            algorithm: row.choice.map(|choice| choice.algorithm.to_string()),
            protocol: row
                .choice
                .and_then(|choice| choice.protocol)
                .map(|protocol| protocol.to_string()),
        };
        Self {
            rows: rows.iter().map(report).collect(),
        }
    }
}

const COLUMNS: &str = "\
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)
";

pub(crate) fn text(scenario: &Scenario, rows: &[Row]) -> String {
    let (op, ranks) = (
        scenario.workloads[0].op(),
        scenario.workloads[0].rank_count(scenario),
    );
    let (test, reduction, root, shares) = match op {
        Op::AllReduce => ("all_reduce", "sum", -1, 1),
        Op::AllGather => ("all_gather", "none", -1, ranks),
        Op::ReduceScatter => ("reduce_scatter", "sum", -1, ranks),
        Op::Broadcast => ("broadcast", "none", 0, 1),
        Op::Reduce => ("reduce", "sum", 0, 1),
        Op::AllToAll => ("alltoall", "none", -1, ranks),
        Op::SendRecv => ("sendrecv", "sum", -1, 1),
    };
    let mut text = format!("# Collective test starting: {test}_perf\n");
    text += &format!(
        "# Simulated by fabricsim: nRanks {ranks} ({})\n#\n{COLUMNS}",
        cluster_phrase(scenario)
    );
    for row in rows {
        let (time, algbw, busbw) = (
            fitted(row.time_s * 1e6, 7),
            fitted(row.bandwidths.algbw / 1e9, 6),
            fitted(row.bandwidths.busbw / 1e9, 6),
        );
        let (size, result) = (
            row.size.0,
            format!("{time:>7}  {algbw:>6}  {busbw:>6}  {:>6}", "N/A"),
        );
        let count = size / 4 / u64::from(shares);
        text += &format!(
            "{size:>12}  {count:>12}  {:>8}  {reduction:>6}  {root:>6}  {result}  {result}\n",
            "float"
        );
    }
    let mean = rows.iter().map(|row| row.bandwidths.busbw).sum::<f64>() / rows.len() as f64;
    text += &format!("# Avg bus bandwidth    : {:.4}\n#\n", mean / 1e9);
    let chosen = |row: &Row| row.choice.map(|choice| (choice.algorithm, choice.protocol));
    for same in rows.chunk_by(|a, b| chosen(a) == chosen(b)) {
        if let Some((algorithm, protocol)) = chosen(&same[0]) {
            let protocol = protocol
                .map(|protocol| format!(", {protocol}"))
                .unwrap_or_default();
            text += &format!(
                "# {} to {}: {algorithm}{protocol}\n",
                same[0].size,
                same[same.len() - 1].size
            );
        }
    }
    let remark = rows
        .iter()
        .rev()
        .find_map(|row| beyond_wire_rate(scenario, row.choice?, row.bandwidths.busbw));
    text.extend(
        remark
            .iter()
            .flat_map(|remark| remark.lines())
            .map(|line| format!("# {line}\n")),
    );
    text
}

/// With as many of two decimals as fit the column.
fn fitted(value: f64, width: usize) -> String {
    [2, 1]
        .into_iter()
        .map(|decimals| format!("{value:.decimals$}"))
        .find(|text| text.len() <= width)
        .unwrap_or(format!("{value:.0}"))
}
