//! Values planted in a simulated cluster are found again, and carry to another scale.

use super::{printed, simulated_log, with_files};
use crate::common::{assert_near, call, number, seconds};
use serde_json::Value;

const FOUR_NODES: &str = "include = 'dgx-h100'\nfabric.nodes = 4\nworkload.algorithm = 'ring'\n";

#[test]
fn a_fit_on_four_nodes_predicts_sixteen_and_leaves_one_node_alone() {
    let slow = "tuning.nic_efficiency=0.7";
    let sizes = ["-b", "1K", "-e", "4G", "-f", "4", "--set", slow];
    let log = printed(call("bench", FOUR_NODES, &sizes));
    let overlay = printed(with_files("calibrate", &[FOUR_NODES, &log], &[]));
    let fitted = format!("{FOUR_NODES}{overlay}");
    assert_near(
        seconds(&fitted, &["fabric.nodes=16"]),
        seconds(FOUR_NODES, &["fabric.nodes=16", slow]),
        0.03,
    );
    assert_eq!(
        seconds(&fitted, &["fabric.nodes=1"]),
        seconds(FOUR_NODES, &["fabric.nodes=1"])
    );
}

#[test]
fn logs_of_two_scales_give_back_the_planted_values() {
    let planted = [
        "tuning.scale_up_efficiency=70%",
        "tuning.nic_efficiency=55%",
        "tuning.network_latency=8us",
    ];
    let logs = ["fabric.nodes=1", "fabric.nodes=4"]
        .map(|nodes| simulated_log(FOUR_NODES, &[&planted[..], &[nodes]].concat()));
    let output = printed(with_files(
        "calibrate",
        &[FOUR_NODES, &logs[0], &logs[1]],
        &["--json"],
    ));
    let result: Value = serde_json::from_str(&output).unwrap();
    for (key, want) in [
        ("scale_up_efficiency", 70.0),
        ("nic_efficiency", 55.0),
        ("network_latency", 8.0),
    ] {
        let got = result["tuning"][key]
            .as_str()
            .expect(key)
            .trim_end_matches(['%', 'u', 's']);
        assert_near(got.parse().unwrap(), want, 0.03);
    }
    assert!(
        number(&result["error_before"]["median_large"]) > 0.1
            && number(&result["error_after"]["median"]) < 0.01
    );
}

#[test]
fn a_log_that_already_fits_changes_nothing() {
    let overlay = printed(with_files(
        "calibrate",
        &[FOUR_NODES, &simulated_log(FOUR_NODES, &[])],
        &[],
    ));
    assert!(
        overlay.contains("[tuning]") && !overlay.contains('='),
        "{overlay}"
    );
}
