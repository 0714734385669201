use super::SWITCH;
use crate::common::{ask, assert_fails, assert_near, call, fabricsim, number, run, seconds};

const POISSON: &str = "node.nic_bandwidth = '100Gbps'
    fabric = { kind = 'ring', nodes = 2 }
    workload = { kind = 'flows', pattern = 'poisson', load = '50%', duration = '10ms' }\n";

#[test]
fn poisson_arrivals_wait_as_in_an_m_d_1_queue() {
    let result = run(POISSON, &["workload.size=4096"]);
    let packet_s = 4096.0 / 12.5e9;
    // The wait is load / (2 (1 - load)) packet times.
    assert_near(
        number(&result["flow_stats"]["mean_s"]),
        1.5 * packet_s,
        0.02,
    );
    assert_near(
        number(&result["flow_stats"]["count"]),
        0.01 / packet_s,
        0.02,
    );
    assert_eq!(result["engine"]["level"], "packet");
}

#[test]
fn coarser_levels_doubt_random_arrivals() {
    for level in ["engine.level=chunk", "engine.level=flow"] {
        let result = run(POISSON, &["workload.size=40kB", level]);
        assert!(
            result["engine"]["caveats"]
                .to_string()
                .contains("at random")
        );
    }
}

#[test]
fn a_file_of_sizes_gives_what_its_curve_gives() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.toml"), POISSON).unwrap();
    let table = "\u{feff}bytes,percent\r\n1000,0\r\n9000,50\r\n91000,100\r\n";
    std::fs::write(folder.path().join("sizes.csv"), table).unwrap();
    let arguments = [
        "run",
        "s.toml",
        "--json",
        "--set",
        "workload.sizes=sizes.csv",
    ];
    let output = fabricsim(folder.path()).args(arguments).output().unwrap();
    let from_file: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let curve = run(
        POISSON,
        &["workload.sizes=[[1000, 0], [9000, 0.5], [91000, 1]]"],
    );
    assert_eq!(from_file["flow_stats"], curve["flow_stats"]);
    // The mean size is (5,000 + 50,000) / 2, and both hosts send at half their rate.
    assert_near(
        number(&curve["flow_stats"]["count"]),
        125e6 / 27_500.0,
        0.05,
    );
}

#[test]
fn a_flow_starts_when_those_that_it_waits_for_have_ended() {
    let chain = SWITCH.to_owned()
        + "workload = { kind = 'flows', size = '5MB', flows = [
            { from = 0, to = 1 }, { from = 2, to = 3, size = '10MB' }, { from = 4, to = 5, after = [0, 1] }] }";
    for level in ["packet", "chunk", "flow"] {
        let time = seconds(&chain, &[&format!("engine.level={level}")]);
        assert_near(time, 15e6 / 12.5e9, 0.01);
    }
    let cycle = chain.replace("to = 1 }", "to = 1, after = [2] }");
    assert_fails(&call("run", &cycle, &[]), 2, &["cycle", "flows.0.after"]);
}

#[test]
fn a_sweep_goes_by_its_metric() {
    let study = format!("{POISSON}sweep.'workload.load' = ['80%', '20%']");
    let arguments = [
        "--set",
        "workload.size=40kB",
        "--metric",
        "p99",
        "--out",
        "out",
    ];
    let best = ask("sweep", &study, &arguments)["best"].clone();
    assert_eq!(best["workload.load"], 0.2);
    assert!(best["metric_value"].is_f64(), "{best}");
}

#[test]
fn the_summary_of_flows_has_percentiles_and_no_busbw() {
    let output = call("run", POISSON, &["--size", "40kB"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("p99") && !text.contains("busbw"), "{text}");
}
