//! Answers that hang on a default say so.

use crate::common::*;
use serde_json::{Value, json};

const LOSSY: &str = r#"
node.nic_bandwidth = "200Gbps"
fabric = { nodes = 4, latency = "1us" }
impairment.loss = "5%"
workload.size = "4MB"
"#;

fn timeouts(result: &Value) -> Vec<&Value> {
    let cases = result["sensitivity"].as_array().unwrap().iter();
    cases
        .filter(|case| case["key"] == "transport.timeout")
        .collect()
}

#[test]
fn each_case_is_what_setting_that_value_gives() {
    // Every run then draws timeouts, so the cases need no correction for rare ones.
    let scenario = format!("repeats = 8\ntransport.recovery = 'go-back-n'{LOSSY}");
    let result = ask("run", &scenario, &[]);
    let cases = timeouts(&result);
    assert_eq!(cases.len(), 2);
    for case in cases {
        let setting = format!("transport.timeout={}", case["value"]);
        let time_s = seconds(&scenario, &[&setting]);
        assert!(time_s > 2.0 * number(&result["time_s"]));
        assert_near(number(&case["time_s"]), time_s, 0.01);
    }
}

#[test]
fn nothing_hangs_on_a_timeout_that_is_set_or_never_fires() {
    for setting in ["transport.timeout=1ms", "library.env.NCCL_IB_TIMEOUT=8"] {
        assert!(timeouts(&ask("run", LOSSY, &["--set", setting])).is_empty());
    }
    assert_eq!(
        ask("run", LOSSY, &["--loss", "0"])["sensitivity"],
        json!([])
    );
}

#[test]
fn a_plan_gives_its_limit_under_other_timeouts() {
    let arguments = "--loss 0 --vary impairment.loss --max-slowdown 50% --repeats 10";
    let output = call("plan", LOSSY, &arguments.split(' ').collect::<Vec<_>>());
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains("transport.timeout, which you have not set: 67ms"),
        "{text}"
    );
}

#[test]
fn a_slow_restart_is_tried_where_one_flow_would_suffer_from_it() {
    let flow = "include = 'roce'\nnode.nic_bandwidth = '400Gbps'\nfabric.nodes = 2\nrepeats = 10
        workload = { kind = 'flows', flows = [{ from = 0, to = 1, size = '1GB' }] }";
    let restart_s = |loss: &str| {
        let result = ask("run", flow, &["--loss", loss]);
        let mut cases = result["sensitivity"].as_array().unwrap().iter();
        let case = cases.find(|case| case["key"] == "transport.slow_restart");
        case.map(|case| number(&case["time_s"]))
    };
    let expected_s = seconds(
        flow,
        &["impairment.loss=1e-4", "transport.slow_restart=true"],
    );
    assert_near(restart_s("1e-4").unwrap(), expected_s, 0.05);
    assert!(expected_s > 2.0 * seconds(flow, &["impairment.loss=1e-4"]));
    assert_eq!(restart_s("1e-8"), None);
}
