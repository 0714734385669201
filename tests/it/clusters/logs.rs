//! Logs as launchers leave them.

use super::{TWO_BY_TWO, acceptance, column, fixture, printed, with_files};
use crate::common::{assert_fails, fabricsim};
use serde_json::Value;

/// The verdict is not the subject here.
const LENIENT: [&str; 2] = ["--tolerance", "99%"];

fn times(result: &Value) -> Vec<f64> {
    let seconds = column(&result["tables"][0]["rows"], "measured_s");
    seconds
        .iter()
        .map(|time| (time.as_f64().unwrap() * 1e7).round() / 10.0)
        .collect()
}

#[test]
fn a_row_cut_in_three_by_debug_lines_is_put_together() {
    let log = fixture("mpirun.log");
    for prefix in [
        "[1,0]<stdout>:",
        "",
        " 0: ",
        "[0] ",
        "2026-03-01T10:15:00.25Z ",
        "[2026-03-01 10:15:00] gpu01: ",
    ] {
        let result = acceptance(TWO_BY_TWO, &log.replace("[1,0]<stdout>:", prefix), &LENIENT);
        assert_eq!(times(&result), [90.0, 1100.0, 34000.0], "{prefix}");
        assert_eq!(
            (&result["unreadable_rows"], &result["warnings"]),
            (&0.into(), &Value::Array(Vec::new()))
        );
    }
}

#[test]
fn old_tables_are_told_apart_by_their_columns() {
    let result = acceptance(TWO_BY_TWO, &fixture("old.log"), &LENIENT);
    assert_eq!(
        column(&result["tables"], "op"),
        ["all-gather", "broadcast", "reduce-scatter"]
    );
    assert_eq!(
        (times(&result), &result["passed"]),
        (vec![20.0, 5000.0], &Value::Bool(true))
    );
}

#[test]
fn bare_rows_with_exponents_come_from_standard_input() {
    let folder = tempfile::tempdir().unwrap();
    let rows = "1073741824 268435456 float sum -1 1.2e+07 0.09 0.17 N/A 1.2e+07 0.09 0.17 N/A\n";
    let args = [
        "accept",
        "dgx-a100",
        "-",
        "--nodes",
        "2",
        "--json",
        "--tolerance",
        "99.99%",
    ];
    let output = fabricsim(folder.path())
        .args(args)
        .write_stdin(rows)
        .output()
        .unwrap();
    assert_eq!(
        times(&serde_json::from_str(&printed(output)).unwrap()),
        [1.2e7]
    );
}

#[test]
fn a_row_that_does_not_add_up_is_counted_and_not_used() {
    let result = acceptance(
        TWO_BY_TWO,
        &fixture("mpirun.log").replace("   90.0", "    9.0"),
        &LENIENT,
    );
    assert_eq!(
        (times(&result), &result["unreadable_rows"]),
        (vec![1100.0, 34000.0], &1.into())
    );
    let warning = result["warnings"][0].as_str().unwrap();
    assert!(
        warning.contains("line 8") && warning.contains("time and bandwidth disagree"),
        "{warning}"
    );
}

#[test]
fn a_launchers_tags_inside_a_row_are_dropped() {
    // 100 MB in 4 ms is 25 GB/s, and busbw on four ranks is 1.5 times that.
    let row = "@   100000000  25000000  float  sum  -1@   4000.0  25.00  37.50  0@   4000.0  25.00  37.50  0\n";
    for tag in ["[0] ", "[0]", "[12] ", "[rank0]:", "0: ", " 0: "] {
        let result = acceptance(TWO_BY_TWO, &row.replace('@', tag), &LENIENT);
        assert_eq!(times(&result), [4000.0], "{tag}");
    }
}

#[test]
fn wrong_values_and_runs_that_died_fail_whatever_their_speed() {
    let log = fixture("mpirun.log");
    let start: String = log
        .lines()
        .take(12)
        .map(|line| format!("{line}\n"))
        .collect();
    for (log, fault) in [
        (
            log.replacen("47.23      0", "47.23  1e+03", 1),
            "file1:13: #wrong is 1000",
        ),
        (
            log.replace("0 OK", "2 FAILED"),
            "file1:14: results were wrong",
        ),
        (
            format!("{start}10-gpu: Test NCCL failure common.cu:1 'remote error'\n"),
            "file1:13: the run died",
        ),
        (start, "file1:9: the run died or the log is cut off"),
    ] {
        let result = acceptance(TWO_BY_TWO, &log, &LENIENT);
        assert_eq!(result["passed"], false, "{fault}");
        assert!(
            result["faults"][0].as_str().unwrap().starts_with(fault),
            "{}",
            result["faults"]
        );
    }
}

#[test]
fn a_log_of_another_cluster_is_an_error() {
    let log = fixture("mpirun.log");
    let refused = |log: &str, args: &[&str], words: &[&str]| {
        assert_fails(&with_files("accept", &[TWO_BY_TWO, log], args), 2, words);
    };
    refused(
        &log,
        &["--nodes", "3"],
        &["4 ranks", "scenario has 6", "--nodes 2"],
    );
    refused(
        &log,
        &["--nodes", "1", "--set", "node.gpus=4"],
        &["on 2 hosts"],
    );
    // Without the list of devices, busbw over algbw still gives the count away.
    let bare: String = log
        .lines()
        .filter(|line| !line.contains("Rank"))
        .map(|line| format!("{line}\n"))
        .collect();
    refused(&bare, &["--nodes", "3"], &["4 ranks"]);
    refused(&log, &["--min-size", "2GiB"], &["--min-size"]);
    refused(
        &format!("# Collective test starting: hypercube_perf\n{log}"),
        &[],
        &["hypercube"],
    );
    refused(&log.replace("Rank  2", "Rank  0"), &[], &["MPI=1"]);
    refused("nothing\n", &[], &["file1", "no nccl-tests table"]);
}

#[test]
fn a_log_is_simulated_on_the_hosts_that_it_names() {
    let named = format!("{TWO_BY_TWO}fabric.hosts = ['a', '10-gpu', '20-gpu']\n")
        .replace("nodes = 2", "nodes = 3");
    let log = fixture("mpirun.log");
    assert_fails(
        &with_files("accept", &[&named, &log], &[]),
        2,
        &["--set workload.nodes=1-2"],
    );
    let simulated = |slow_host: &str| {
        let scenario = format!(
            "{named}workload.gpus = 4\nimpairment = {{ on = '{slow_host}', bandwidth_share = 0.5 }}"
        );
        acceptance(&scenario, &log, &LENIENT)["tables"][0]["rows"][2]["simulated_s"]
            .as_f64()
            .unwrap()
    };
    assert!(simulated("20-gpu") > 1.8 * simulated("a"));
}
