//! What `bench` prints: the table of nccl-tests, which people and tools already know how to read.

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

/// The table counts elements of type `float`.
const ELEMENT_BYTES: u64 = 4;

/// How nccl-tests describes an operation.
struct Test {
    name: &'static str,
    reduction: &'static str,
    /// The root rank, or -1 for an operation without one.
    root: i32,
    /// The `count` column gives the elements in one of this many equal parts of the buffer.
    parts: u32,
}

impl Test {
    fn of(op: Op, ranks: u32) -> Self {
        let name = match op {
            Op::AllReduce => "all_reduce",
            Op::AllGather => "all_gather",
            Op::ReduceScatter => "reduce_scatter",
            Op::Broadcast => "broadcast",
            Op::Reduce => "reduce",
            Op::AllToAll => "alltoall",
            Op::SendRecv => "sendrecv",
        };
        let reduction = match op {
            Op::AllReduce | Op::ReduceScatter | Op::Reduce | Op::SendRecv => "sum",
            Op::AllGather | Op::Broadcast | Op::AllToAll => "none",
        };
        let has_root = matches!(op, Op::Broadcast | Op::Reduce);
        let is_split = matches!(op, Op::AllGather | Op::ReduceScatter | Op::AllToAll);
        Self {
            name,
            reduction,
            root: if has_root { 0 } else { -1 },
            parts: if is_split { ranks } else { 1 },
        }
    }

    /// One line of the table. The same result fills the out-of-place and the in-place columns.
    fn line(&self, row: &Row) -> String {
        let Self {
            reduction, root, ..
        } = self;
        let time = fitted(row.time_s * 1e6, 7);
        let algbw = fitted(row.bandwidths.algbw / 1e9, 6);
        let busbw = fitted(row.bandwidths.busbw / 1e9, 6);
        let result = format!("{time:>7}  {algbw:>6}  {busbw:>6}  {:>6}", "N/A");
        let size = row.size.0;
        let count = size / ELEMENT_BYTES / u64::from(self.parts);
        format!(
            "{size:>12}  {count:>12}  {:>8}  {reduction:>6}  {root:>6}  {result}  {result}\n",
            "float"
        )
    }
}

pub(crate) fn text(scenario: &Scenario, rows: &[Row]) -> String {
    let workload = &scenario.workloads[0];
    let ranks = workload.rank_count(scenario);
    let test = Test::of(workload.op(), ranks);
    let mut text = format!("# Collective test starting: {}_perf\n", test.name);
    text += &format!(
        "# Simulated by fabricsim: nRanks {ranks} ({})\n#\n{COLUMNS}",
        cluster_phrase(scenario)
    );
    for row in rows {
        text += &test.line(row);
    }
    let mean = rows.iter().map(|row| row.bandwidths.busbw).sum::<f64>() / rows.len() as f64;
    text += &format!("# Avg bus bandwidth    : {:.4}\n#\n", mean / 1e9);
    text += &choices(rows);
    let remark = rows
        .iter()
        .rev()
        .find_map(|row| beyond_wire_rate(scenario, row.choice?, row.bandwidths.busbw));
    for line in remark.unwrap_or_default().lines() {
        text += &format!("# {line}\n");
    }
    text
}

/// A comment for each range of sizes that has one algorithm and protocol.
fn choices(rows: &[Row]) -> String {
    let chosen = |row: &Row| row.choice.map(|choice| (choice.algorithm, choice.protocol));
    let mut text = String::new();
    for range in rows.chunk_by(|a, b| chosen(a) == chosen(b)) {
        let Some(choice) = range[0].choice else {
            continue;
        };
        let first = range[0].size;
        let last = range[range.len() - 1].size;
        text += &format!("# {first} to {last}: {}", choice.algorithm);
        if let Some(protocol) = choice.protocol {
            text += &format!(", {protocol}");
        }
        text.push('\n');
    }
    text
}

/// Writes a value with up to two decimals, as many as fit the column.
fn fitted(value: f64, width: usize) -> String {
    [2, 1]
        .into_iter()
        .map(|decimals| format!("{value:.decimals$}"))
        .find(|text| text.len() <= width)
        .unwrap_or(format!("{value:.0}"))
}
