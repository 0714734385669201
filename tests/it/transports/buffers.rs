use super::{SWITCH, flows};
use crate::common::{assert_fails, assert_near, call, number, run};
use serde_json::Value;

fn deepest_queue(result: &Value) -> f64 {
    let links = result["links"].as_array().unwrap().iter();
    links
        .map(|link| number(&link["peak_queue_bytes"]))
        .fold(0.0, f64::max)
}

#[test]
fn a_lone_queue_stops_at_its_dynamic_threshold() {
    let incast = SWITCH.to_owned() + &flows((1..9).map(|host| (host, 0)), "2MB");
    for alpha in [0.5, 1.0, 3.0] {
        let settings = [
            "fabric.shared_buffer=2MB",
            "transport.window=1MB",
            "transport.retries=1000",
            &format!("fabric.alpha={alpha}"),
        ];
        let result = run(&incast, &settings);
        assert_near(deepest_queue(&result), 2e6 * alpha / (1.0 + alpha), 0.01);
    }
}

#[test]
fn two_full_queues_get_a_third_of_the_pool_each_and_never_run_dry() {
    let incasts = SWITCH.to_owned() + &flows((2..10).map(|host| (host, host % 2)), "25MB");
    let settings = [
        "fabric.shared_buffer=12MB",
        "transport.window=8MB",
        "transport.retries=1000",
        "transport.recovery=selective",
    ];
    let result = run(&incasts, &settings);
    assert_near(deepest_queue(&result), 4e6, 0.05);
    assert_near(number(&result["time_s"]), 4.0 * 25e6 / 12.5e9, 0.05);
}

#[test]
fn a_shared_buffer_under_pfc_loses_nothing() {
    let incast = SWITCH.to_owned() + &flows((1..9).map(|host| (host, 0)), "2MB");
    let settings = [
        "fabric.shared_buffer=2MB",
        "transport.window=1MB",
        "transport.flow_control=pfc",
    ];
    let result = run(&incast, &settings);
    assert!(number(&result["counters"]["pauses"]) > 0.0);
    assert_eq!(number(&result["counters"]["buffer_drops"]), 0.0);
    assert_near(number(&result["time_s"]), 16e6 / 12.5e9, 0.01);
}

/// One packet from host 1 to host 0, sent while eight others flood host 0.
fn bystander() -> String {
    let incast = flows((2..10).map(|host| (host, 0)), "2MB");
    SWITCH.to_owned() + &flows([(1, 0)], "4096") + "start = '200us'\n" + &incast
}

#[test]
fn a_higher_class_waits_for_one_packet_at_most() {
    let pfc = ["fabric.buffer=200kB", "transport.flow_control=pfc"];
    for fabric in [&[][..], &pfc] {
        let time = |class| {
            let settings = [fabric, &["transport.window=1MB", class]].concat();
            number(&run(&bystander(), &settings)["workloads"][0]["time_s"])
        };
        // Two links of 1 us, and 0.328 us for the packet on each.
        assert!((2.65e-6..3.0e-6).contains(&time("workload.0.class=1")));
        assert!(time("workload.0.class=0") > 50e-6);
    }
}

#[test]
fn coarser_levels_refuse_classes() {
    let arguments = ["--set", "workload.0.class=1", "--level", "chunk"];
    assert_fails(&call("run", &bystander(), &arguments), 2, &["packet"]);
}
