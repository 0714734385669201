//! What `accept` takes from a log, and what keeps a log from passing.

use super::{acceptance, column, simulated_log};
use crate::common::{assert_near, number};
use serde_json::{Value, json};

const ONE_NODE: &str = "include = 'dgx-h100'\nfabric.nodes = 1\n";
const TWO_NODES: &str = "include = 'dgx-h100'\nfabric.nodes = 2\n";
const GIB: u64 = 1 << 30;

/// One row of an all-reduce on eight GPUs, as nccl-tests writes it with `-J`.
fn json_log(busbw: f64) -> String {
    let algbw = busbw / 1.75;
    let timing = json!({
        "time": GIB as f64 / algbw / 1e3, "alg_bw": algbw, "bus_bw": busbw, "nwrong": 0.0
    });
    let row = json!({
        "size": GIB, "count": GIB / 4, "type": "float", "redop": "sum", "root": "-1",
        "out_of_place": timing, "in_place": timing
    });
    let log = json!({
        "args": ["./all_reduce_perf"], "nccl_version": 22703,
        "results": [row], "out_of_bounds": { "count": 0 }
    });
    log.to_string()
}

#[test]
fn a_real_node_passes_and_one_at_three_fifths_fails() {
    // Eight H100s reach about 465 GB/s at 1 GiB; `accuracy/collectives.csv` has the sources.
    let result = acceptance(ONE_NODE, &json_log(465.0), &[]);
    assert_eq!(result["passed"], true);
    assert_eq!(result["tables"][0]["from_log"], json!(["NCCL 2.27.3"]));
    let pasted = format!("$ cat log.json\n{}\n$", json_log(0.6 * 465.0));
    let slow = acceptance(ONE_NODE, &pasted, &[]);
    assert_eq!(slow["passed"], false);
}

#[test]
fn json_lists_only_the_first_gpu_of_each_process() {
    for (threads, gpus) in [(1, 8), (2, 4), (1, 4)] {
        let device = |rank: u32| json!({ "rank": rank, "pid": 40 + rank, "hostname": "a" });
        let devices: Vec<Value> = (0..8).step_by(threads * gpus).map(device).collect();
        let mut log: Value = serde_json::from_str(&json_log(465.0)).unwrap();
        log["config"] = json!({ "nthreads": threads, "ngpus": gpus, "devices": devices });
        let result = acceptance(ONE_NODE, &log.to_string(), &[]);
        assert_eq!(result["passed"], true);
    }
}

#[test]
fn smaller_rows_get_more_room_unless_a_tolerance_is_given() {
    let log = simulated_log(TWO_NODES, &[]);
    let tolerances = |args: &[&str]| -> Vec<f64> {
        let result = acceptance(TWO_NODES, &log, args);
        let all = column(&result["tables"][0]["rows"], "tolerance");
        all.into_iter().map(number).collect()
    };
    let by_error = tolerances(&[]);
    assert!(by_error.is_sorted_by(|smaller, larger| smaller >= larger));
    // These are the bands of the smallest and largest row, in `accuracy/bands.csv`.
    let bands = include_str!("../../../accuracy/bands.csv");
    let band = |start: &str| -> f64 {
        let line = bands.lines().find(|line| line.starts_with(start)).unwrap();
        line.rsplit(',').next().unwrap().parse().unwrap()
    };
    assert_eq!(by_error[0], band("verbs,0,"));
    assert_eq!(by_error[by_error.len() - 1], band("verbs,67108864,"));
    assert!(by_error[0] > by_error[by_error.len() - 1]);
    let given = tolerances(&["--tolerance", "7%"]);
    assert!(given.iter().all(|&share| share == 0.07));
}

#[test]
fn an_unread_row_fails_only_if_its_size_is_judged() {
    let log = simulated_log(ONE_NODE, &[]);
    let damaged = |size: &str| {
        let damage = |line: &str| match line.split_whitespace().next() {
            Some(first) if first == size => format!("{size} 1024 float sum -1 nan"),
            _ => line.to_owned(),
        };
        let lines: Vec<String> = log.lines().map(damage).collect();
        acceptance(ONE_NODE, &lines.join("\n"), &[])
    };
    assert_eq!(damaged("4096")["passed"], true);
    let result = damaged("67108864");
    assert_eq!(result["passed"], false);
    assert!(result["faults"].to_string().contains("cannot be read"));
}

#[test]
fn an_algorithm_is_taken_from_the_log_or_else_suspected_first() {
    let log = simulated_log(TWO_NODES, &["library.env.NCCL_ALGO=Tree"]);
    let unstated = acceptance(TWO_NODES, &log, &["--tolerance", "10%"]);
    assert_eq!(unstated["causes"][0]["name"], "tree");

    let log = format!("h1:7:9 [0] NCCL INFO NCCL_ALGO set by environment to Tree\n{log}");
    let stated = acceptance(TWO_NODES, &log, &["--tolerance", "10%"]);
    assert_eq!(stated["passed"], true);
    let row: &Value = &stated["tables"][0]["rows"][9];
    assert_near(
        number(&row["simulated_s"]),
        number(&row["measured_s"]),
        1e-3,
    );
}

#[test]
fn traffic_through_the_cpu_brings_up_acs() {
    let scenario = "include = 'dgx-a100'\nfabric.nodes = 2\nworkload.algorithm = 'ring'\n";
    let log = simulated_log(scenario, &["node.gpudirect=false"]);
    let result = acceptance(scenario, &log, &[]);
    assert!(column(&result["causes"], "name").contains(&&json!("acs")));
}
