//! A fault is planted in a simulated cluster, and `accept` must find it from the log alone.

use super::{TWO_BY_TWO, acceptance, column, fixture, printed, simulated_log, with_files};
use crate::common::{assert_near, number};
use serde_json::Value;

const FOUR_NODES: &str = "include = 'dgx-a100'\nfabric = { nodes = 4, leaf_downlinks = 2 }\nworkload.algorithm = 'ring'\n";
const ONE_NODE: &str = "include = 'dgx-h100'\nfabric.nodes = 1\n";

fn likely(result: &Value) -> Vec<&str> {
    let causes = result["causes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|cause| cause["likely"] == true);
    causes
        .map(|cause| cause["name"].as_str().unwrap())
        .collect()
}

#[test]
fn a_cluster_passes_its_own_log() {
    let result = acceptance(FOUR_NODES, &simulated_log(FOUR_NODES, &[]), &[]);
    assert_eq!(
        (
            &result["passed"],
            result["causes"].as_array().unwrap().len()
        ),
        (&Value::Bool(true), 0)
    );
    let rows = result["tables"][0]["rows"].as_array().unwrap();
    assert_eq!(rows.iter().filter(|row| row["judged"] == true).count(), 2);
    rows.iter().for_each(|row| {
        assert_near(
            number(&row["measured_s"]),
            number(&row["simulated_s"]),
            1e-3,
        )
    });
}

#[test]
fn half_the_rate_fails_and_one_log_cannot_say_where_it_is_lost() {
    let log = simulated_log(FOUR_NODES, &["node.nic_bandwidth=100Gbps"]);
    let result = acceptance(FOUR_NODES, &log, &[]);
    let suspects = likely(&result);
    assert!(
        ["slow-nics", "one-slow-nic", "oversubscription"]
            .iter()
            .all(|name| suspects.contains(name)),
        "{suspects:?}"
    );
    assert!(!suspects.contains(&"tcp-fallback"));
    let slow_nics = result["causes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|cause| cause["name"] == "slow-nics")
        .unwrap();
    let share = slow_nics["description"]
        .as_str()
        .unwrap()
        .split(' ')
        .find_map(|word| word.strip_suffix('%'));
    assert_near(share.unwrap().parse().unwrap(), 50.0, 0.02);
    assert_eq!(
        acceptance(FOUR_NODES, &log, &["--tolerance", "60%"])["passed"],
        true
    );
}

#[test]
fn debug_lines_confirm_one_cause_and_rule_out_another() {
    let log = simulated_log(FOUR_NODES, &["node.gpudirect=false"]);
    let causes = |transport: &str| {
        let log = format!(
            "gpu1:7:9 [0] NCCL INFO Channel 00/0 : 7[7] -> 8[0] [send] via NET/{transport}\n{log}"
        );
        acceptance(FOUR_NODES, &log, &[])["causes"].take()
    };
    let shown = causes("IB/0");
    assert!(
        shown[0]["name"] == "no-gpudirect"
            && shown[0]["in_log"] == true
            && number(&shown[0]["misfit"]) < 0.01
    );
    assert!(
        column(&causes("IB/0/GDRDMA"), "name")
            .iter()
            .all(|&name| name != "no-gpudirect")
    );
}

#[test]
fn one_node_has_only_causes_inside_it() {
    let result = acceptance(
        ONE_NODE,
        &simulated_log(ONE_NODE, &["library.nvls=false"]),
        &["--tolerance", "10%"],
    );
    assert_eq!(
        column(&result["causes"], "name"),
        ["ring", "nvls-off", "slow-scale-up"]
    );
}

#[test]
fn the_report_has_the_verdict_the_models_error_and_a_plot() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("verdict.html");
    let log = simulated_log(ONE_NODE, &["node.scale_up_bandwidth=200GB/s"]);
    let output = with_files(
        "accept",
        &[ONE_NODE, &log],
        &["--html", page.to_str().unwrap()],
    );
    assert_eq!(output.status.code(), Some(1));
    let html = std::fs::read_to_string(page).unwrap();
    for report in [&String::from_utf8(output.stdout).unwrap(), &html] {
        assert!(
            [
                "FAIL: 2 of 2 rows",
                "own error",
                "slow-scale-up",
                "nvlink --status"
            ]
            .iter()
            .all(|it| report.contains(it))
        );
    }
    assert!(html.contains("<svg") && html.contains("least that passes"));
}

#[test]
fn links_are_not_blamed_when_the_largest_size_runs_at_full_rate() {
    let slow_start = simulated_log(FOUR_NODES, &["straggler={ ranks = [0], delay = '400us' }"]);
    let result = acceptance(FOUR_NODES, &slow_start, &["--min-size", "16MiB"]);
    assert_eq!(result["passed"], false);
    assert!(
        column(&result["causes"], "name")
            .iter()
            .all(|&name| name != "slow-nics"),
        "{}",
        result["causes"]
    );
    let output = with_files(
        "accept",
        &[FOUR_NODES, &slow_start],
        &["--min-size", "16MiB"],
    );
    assert!(
        String::from_utf8(output.stdout)
            .unwrap()
            .contains("--min-size 256MiB leaves them out")
    );
}

#[test]
fn a_scenario_of_another_gpu_or_a_slower_cluster_is_pointed_out() {
    let warnings =
        |scenario: &str| acceptance(scenario, &fixture("mpirun.log"), &[])["warnings"].to_string();
    assert!(warnings(&TWO_BY_TWO.replace("a100", "h100")).contains("include the `a100` preset"));
    assert!(!warnings(TWO_BY_TWO).contains("another GPU"));
    let slower = format!("{FOUR_NODES}node.nic_bandwidth = '50Gbps'");
    let verdict = printed(with_files(
        "accept",
        &[&slower, &simulated_log(FOUR_NODES, &[])],
        &[],
    ));
    assert!(
        verdict.contains("far faster than the scenario"),
        "{verdict}"
    );
}

#[test]
fn a_slow_nic_in_a_tree_is_given_its_own_rate() {
    let tree = "include = 'dgx-h100'\nfabric.nodes = 8\nengine.level = 'flow'\nworkload.algorithm = 'tree'\n";
    let log = simulated_log(
        tree,
        &["impairment={ on = 'node5/nic3', bandwidth_share = 0.2 }"],
    );
    let result = acceptance(tree, &log, &[]);
    let causes = result["causes"].as_array().unwrap();
    let cause = causes
        .iter()
        .find(|cause| cause["name"] == "one-slow-nic")
        .unwrap();
    let description = cause["description"].as_str().unwrap();
    let percent = description
        .split(['%', ' '])
        .find_map(|word| word.parse().ok());
    assert_near(percent.unwrap(), 20.0, 0.04);
}
