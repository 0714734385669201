//! Logs of all pairs of hosts, of which one is slow.

use super::{simulated_log, with_files};
use serde_json::{Value, json};

const PAIR: &str =
    "include = 'dgx-a100'\nnode = { gpus = 1, nics = 1, pcie_switches = 1 }\nfabric.nodes = 2\n";
const HOSTS: [&str; 4] = ["h1", "h2", "h<3>", "h4"];

/// The scenario, and then a log for each pair.
fn files(slow_host: &str) -> Vec<String> {
    let rows = |settings: &[&str]| {
        let log = simulated_log(PAIR, settings);
        let rows: Vec<&str> = log.lines().filter(|line| !line.starts_with('#')).collect();
        rows.join("\n")
    };
    let sound = rows(&[]);
    let slow = rows(&["node.nic_bandwidth=100Gbps"]);
    let mut files = vec![PAIR.to_owned()];
    for (index, first) in HOSTS.iter().enumerate() {
        for second in &HOSTS[index + 1..] {
            let is_slow = [first, second].contains(&&slow_host);
            files.push(format!(
                "# Collective test starting: all_reduce_perf\n\
                 #  Rank  0 Group  0 Pid 7 on {first} device  0 [0x07] NVIDIA A100-SXM4-80GB\n\
                 #  Rank  1 Group  0 Pid 8 on {second} device  0 [0x07] NVIDIA A100-SXM4-80GB\n\
                 {}\n",
                if is_slow { &slow } else { &sound }
            ));
        }
    }
    files
}

fn accept(slow_host: &str, args: &[&str]) -> std::process::Output {
    let files = files(slow_host);
    let files: Vec<&str> = files.iter().map(String::as_str).collect();
    with_files("accept", &files, args)
}

#[test]
fn the_slow_host_is_named_and_sound_ones_are_not() {
    for (slow_host, suspects, status) in [("h2", json!(["h2"]), 1), ("none", json!([]), 0)] {
        let output = accept(slow_host, &["--json"]);
        assert_eq!(output.status.code(), Some(status));
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(result["suspect_hosts"], suspects);
    }
}

#[test]
fn the_page_draws_the_matrix_with_names_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("pairs.html");
    accept("h<3>", &["--html", page.to_str().unwrap()]);
    let html = std::fs::read_to_string(page).unwrap();
    assert!(html.contains("h&lt;3&gt;") && !html.contains("h<3>"));
}

#[test]
fn the_causes_of_one_slow_host_lie_in_that_host() {
    let result: Value = serde_json::from_slice(&accept("h2", &["--json"]).stdout).unwrap();
    let causes = result["causes"].as_array().unwrap();
    assert!(!causes.is_empty());
    for cause in causes {
        let is_shared = ["ring", "tree", "ecmp-collisions", "oversubscription"].map(Value::from);
        assert!(!is_shared.contains(&cause["name"]), "{cause}");
        assert!(
            cause["description"]
                .as_str()
                .unwrap()
                .starts_with("at h2, ")
        );
    }
}

#[test]
fn the_size_can_come_from_the_logs_whatever_job_the_scenario_has() {
    let mut files = files("h2");
    files[0] = PAIR.replace("nodes = 2", "nodes = 6")
        + "workload = { kind = 'training', parameters = '1B', compute_time = '1s' }";
    let files: Vec<&str> = files.iter().map(String::as_str).collect();
    assert_eq!(with_files("accept", &files, &[]).status.code(), Some(2));
    let from_log = with_files("accept", &files, &["--size-from-log", "--json"]);
    let [from_log, matched] = [from_log, accept("h2", &["--json"])]
        .map(|output| serde_json::from_slice::<Value>(&output.stdout).unwrap());
    assert_eq!(from_log["tables"], matched["tables"]);
}
