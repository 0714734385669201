//! `fabricsim plan` against closed forms.

use super::SEVEN_B;
use crate::common::{ask, assert_fails, assert_near, call, number, seconds};
use serde_json::Value;

fn plan(arguments: &str) -> Value {
    ask(
        "plan",
        SEVEN_B,
        &arguments.split_whitespace().collect::<Vec<_>>(),
    )
}

#[test]
fn finds_the_least_nic_and_the_busbw_to_demand() {
    let by_overhead = plan("--max-overhead 30%");
    assert_near(
        number(&by_overhead["min_nic_bytes_per_s"]),
        24.5e9 / (0.3 / 0.7),
        0.003,
    );
    assert_near(
        number(&by_overhead["acceptance"][0]["busbw_bytes_per_s"]),
        24.5e9 / (0.3 / 0.7),
        0.003,
    );
    assert_near(
        number(&plan("--step-time 5s")["min_nic_bytes_per_s"]),
        24.5e9 / 4.0,
        0.003,
    );
}

#[test]
fn finds_the_most_oversubscription() {
    // One hop of the ring leaves each leaf of four, and may take three times as long as at the NIC's rate.
    let tree = "--set fabric.kind=fat-tree --set fabric.leaf_downlinks=4";
    let small = "--set workload.parameters=7M --set workload.compute_time=1ms";
    let plan = plan(&format!("{tree} {small} --step-time 3.94ms"));
    assert_near(number(&plan["max_oversubscription"][0]), 12.0, 0.02);
    assert_near(number(&plan["min_bisection_bytes_per_s"]), 25e9 / 3.0, 0.02);
}

#[test]
fn varies_keys_of_every_kind() {
    let cases = [
        ("fabric.latency", 0.099 / 14.0),
        ("impairment.latency", 0.099 / 14.0),
        ("node.nic_bandwidth", 24.5e9 / 1.079),
        ("impairment.bandwidth_share", 0.98 / 1.079),
        ("workload.parameters", 7e9 * 1.079 / 0.98),
        ("workload.gradient_bits", 17.0),
        ("straggler.slowdown", 1.099),
    ];
    for (key, limit) in cases {
        assert_near(
            number(&plan(&format!("--vary {key} --max-slowdown 5%"))["limit"]),
            limit,
            0.003,
        );
    }
    assert_eq!(
        plan("--vary workload.accumulation --max-overhead 20%")["limit"],
        4.0
    );
    assert_eq!(
        plan("--vary cost.gpu_hour --max-slowdown 5%")["bounded"],
        false
    );
}

#[test]
fn says_why_it_cannot() {
    assert_fails(
        &call("plan", SEVEN_B, &["--step-time", "0.9s"]),
        1,
        &["out of reach", "compute 1 s"],
    );
    let late = [
        "--max-overhead",
        "30%",
        "--set",
        "fabric.latency=50ms",
        "--set",
        "workload.parameters=1M",
    ];
    assert_fails(&call("plan", SEVEN_B, &late), 1, &["latency"]);
    assert_fails(
        &call(
            "plan",
            SEVEN_B,
            &["--vary", "fabric.latncy", "--step-time", "3s"],
        ),
        2,
        &["`latency`"],
    );
    assert_fails(
        &call(
            "plan",
            SEVEN_B,
            &["--vary", "fabric.kind", "--step-time", "3s"],
        ),
        2,
        &["no number"],
    );
    assert_fails(&call("plan", SEVEN_B, &[]), 2, &["--max-overhead"]);
}

#[test]
fn a_loss_limit_holds_on_several_draws_and_names_its_timeout() {
    let scenario = "include = 'dgx-h100'\nfabric.nodes = 4\ntransport.timeout = '67ms'";
    let arguments = ["--vary", "impairment.loss", "--max-slowdown", "5%"];
    let plan = ask("plan", scenario, &arguments);
    assert_eq!(plan["warnings"], serde_json::json!([]));
    let mean_s = seconds(
        scenario,
        &[&format!("impairment.loss={}", plan["limit"]), "repeats=6"],
    );
    assert!(
        mean_s > number(&plan["time_s"]) && mean_s <= number(&plan["allowed_time_s"]),
        "{mean_s} {plan}"
    );
    let text = String::from_utf8(call("plan", scenario, &arguments).stdout).unwrap();
    assert!(
        text.contains("6 draws at the limit") && text.contains("go-back-n recovery, timeout 67 ms"),
        "{text}"
    );
}

#[test]
fn a_faster_nic_that_the_tuner_makes_slower_is_named() {
    let scenario = "include = 'dgx-h100'
        fabric.nodes = 8
        engine.level = 'flow'
        workload.size = '64MiB'";
    let time_s = |rate: &str| seconds(scenario, &[&format!("node.nic_bandwidth={rate}")]);
    assert!(time_s("400Gbps") < 800e-6 && time_s("800Gbps") > 800e-6);
    let plan = ask("plan", scenario, &["--step-time", "800us"]);
    assert_eq!(plan["nic_to_buy_bytes_per_s"], 50e9);
    assert_eq!(plan["nics_to_avoid_bytes_per_s"][0], 100e9);
}

#[test]
fn a_scenario_that_meets_its_target_is_never_out_of_reach() {
    let scenario = "node.nic_bandwidth = '400Gbps'
        fabric = { kind = 'fat-tree', nodes = 16, leaf_downlinks = 4, oversubscription = 2, routing = 'ecmp' }
        engine.level = 'flow'
        workload = { size = '16MiB', placement = 'random' }";
    for seed in ["1", "2", "3", "4"] {
        for key in [&[][..], &["--vary", "fabric.latency"]] {
            let arguments = [&["--max-slowdown", "1%", "--seed", seed], key].concat();
            assert_eq!(ask("plan", scenario, &arguments)["met"], true, "{seed}");
        }
    }
}
