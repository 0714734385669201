//! Which points a sweep skips and ranks, and the user's choice of axis and baseline.

use super::{Desk, column};
use crate::common::{assert_fails, assert_near};

const LAYOUTS: &str = "include = 'dgx-h100'
    fabric.nodes = 2
    engine.level = 'flow'
    workload = { kind = 'training', model = 'llama3-8b', sequence = 2048, global_batch = 64 }
    sweep.workload.tp = [1, 3, 8]";
const RINGS: &str = "node = { gpus = 2, nic_bandwidth = '400Gbps' }
    fabric.kind = 'ring'
    workload.size = '64MiB'
    [sweep]
    'fabric.nodes' = [3, 6]
    'node.nic_bandwidth' = ['100Gbps', '200Gbps', '400Gbps']
";

#[test]
fn an_impossible_layout_is_skipped_and_one_that_does_not_fit_is_never_best() {
    let desk = Desk::new(LAYOUTS);
    let report = desk.ask("sweep scenario.toml --out out");
    let rows = desk.rows("out/results.csv");
    assert!(rows[1]["status"].starts_with("skipped"), "{:?}", rows[1]);
    // Without tensor parallelism, a GPU holds 16 bytes for each of 8 billion parameters.
    assert_eq!(
        [&rows[0]["fits_in_memory"], &rows[2]["fits_in_memory"]],
        ["false", "true"]
    );
    assert!(column(&rows[..1], "time_s") < column(&rows[2..], "time_s"));
    assert_eq!(report["best"]["workload.tp"], 8);
}

#[test]
fn a_sweep_in_which_no_point_can_run_stops() {
    let desk = Desk::new(&LAYOUTS.replace("[1, 3, 8]", "[3, 5]"));
    assert_fails(&desk.call("sweep scenario.toml --out out"), 2, &["tp"]);
}

#[test]
fn times_are_set_against_a_baseline_on_an_axis_of_gpus() {
    let figure = "[figure]\nx = 'gpus'\nbaseline = { node.nic_bandwidth = '400Gbps' }";
    let desk = Desk::new(&format!("{RINGS}{figure}"));
    desk.ask("sweep scenario.toml --out out --set node.scale_up_bandwidth=10TB/s");
    let ratios = column(&desk.rows("out/results.csv"), "time_over_baseline");
    for (ratio, want) in ratios.into_iter().zip([4.0, 2.0, 1.0, 4.0, 2.0, 1.0]) {
        assert_near(ratio, want, 0.02);
    }
    let words: Vec<String> = desk
        .read("out/time.svg")
        .lines()
        .map(str::to_owned)
        .collect();
    assert!(
        ["GPUs", "12"]
            .iter()
            .all(|word| words.iter().any(|line| line == word))
    );
}

#[test]
fn an_axis_or_a_baseline_that_is_not_swept_is_refused() {
    for (figure, word) in [
        ("x = 'workload.size'", "is not swept"),
        ("baseline = { fabric.nodes = 5 }", "3, 6"),
    ] {
        let desk = Desk::new(&format!("{RINGS}[figure]\n{figure}"));
        assert_fails(&desk.call("sweep scenario.toml --out out"), 2, &[word]);
    }
}
