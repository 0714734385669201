//! `compare`, `explain` and `formulas`.

use super::{BASE, Desk};
use crate::common::{ask, assert_fails, assert_near, number, seconds};
use serde_json::Value;

fn part(explanation: &Value, cause: &str) -> f64 {
    number(
        &explanation["parts"]
            .as_array()
            .unwrap()
            .iter()
            .find(|part| part["cause"] == cause)
            .unwrap()["time_s"],
    )
}

#[test]
fn compare_tells_signal_from_noise() {
    let desk = Desk::new(BASE);
    let worse = desk.ask("compare scenario.toml --size 16MiB --with fabric.oversubscription=4");
    assert!(worse["significant"] == true && number(&worse["ratio_ci95"][0]) > 1.5);
    let is_significant = |seed: &u32| {
        desk.ask(&format!(
            "compare scenario.toml --size 1MiB --with seed={seed}"
        ))["significant"]
            == true
    };
    assert!((2..10).filter(is_significant).count() <= 2);
    let single = desk.ask("compare scenario.toml --repeats 1 --with seed=2");
    assert!(single["significant"] == false && single["ratio_ci95"].is_null());
}

#[test]
fn pairing_finds_a_difference_far_below_the_noise() {
    let desk = Desk::new(
        "node.nic_bandwidth = '1GB/s'\nfabric.nodes = 4\nimpairment.jitter = '1ms'\nworkload.size = '4MB'",
    );
    let result = desk.ask("compare scenario.toml --with transport.header=8");
    let a = &result["a"];
    let b = &result["b"];
    assert!(number(&b["time_s"]) < number(&a["ci95_s"][1]) && result["pairs"] == 10);
    // Six steps of 1 ms, each longer by 8 in 4096.
    assert_near(
        number(&b["time_s"]) - number(&a["time_s"]),
        6e-3 * 8.0 / 4096.0,
        0.05,
    );
    assert_eq!(result["significant"], true);
}

#[test]
fn compare_without_chance_is_exact() {
    let desk = Desk::new("node.nic_bandwidth = '200Gbps'\nfabric.nodes = 8");
    desk.write(
        "b.toml",
        "include = 'scenario.toml'\nnode.nic_bandwidth = '400Gbps'",
    );
    let result = desk.ask("compare scenario.toml b.toml --html page.html");
    assert_near(number(&result["ratio"]), 0.5, 1e-4);
    assert!(
        result["significant"] == true && desk.read("page.html").contains("node.nic_bandwidth</td>")
    );
    assert_eq!(desk.ask("compare b.toml b.toml")["significant"], false);
    assert_fails(
        &desk.call("compare scenario.toml b.toml --with impairment.loss=1 --repeats 1"),
        3,
        &["b.toml"],
    );
}

#[test]
fn explain_finds_the_cause_and_adds_up() {
    let causes = [
        ("oversubscription", "fabric.oversubscription=4"),
        ("jitter", "impairment.jitter=200us"),
        ("routing", "fabric.routing=ecmp"),
        ("loss", "impairment.loss=2%"),
    ];
    for (cause, setting) in causes {
        let result = ask("explain", BASE, &["--set", setting, "--repeats", "2"]);
        let times: Vec<f64> = result["parts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|part| number(&part["time_s"]))
            .collect();
        assert_near(
            times.iter().sum(),
            seconds(BASE, &[setting, "repeats=2"]),
            1e-9,
        );
        assert_eq!(
            times[1..].iter().copied().reduce(f64::max),
            Some(part(&result, cause)),
            "{result}"
        );
    }
}

#[test]
fn explain_matches_hand_arithmetic() {
    let scenario = r#"
        node.nic_bandwidth = "200Gbps"
        fabric = { kind = "ring", nodes = 8 }
        tuning.nic_efficiency = "80%"
        transport.header = 1024
        impairment.bandwidth_share = "50%"
        straggler.delay = "1s"
        workload.size = "14GB"
    "#;
    let result = ask("explain", scenario, &[]);
    let steps = [
        ("formula", 0.98),
        ("efficiency", 0.245),
        ("headers", 0.30625),
        ("slow-links", 1.53125),
        ("stragglers", 1.0),
    ];
    steps
        .into_iter()
        .for_each(|(cause, time_s)| assert_near(part(&result, cause), time_s, 1e-4));
    assert!(part(&result, "schedule").abs() < 1e-6 && part(&result, "loss") == 0.0);
}

#[test]
fn explain_has_a_step_for_software_buffers_faults_and_real_switches() {
    let software = ask(
        "explain",
        "include = 'dgx-h100'\nworkload.size = '64KiB'",
        &[],
    );
    assert!(
        part(&software, "software") > 0.5 * number(&software["time_s"]),
        "{software}"
    );

    let flows = "node.nic_bandwidth = '1GB/s'\nworkload = { kind = 'flows', size = '4MB' }";
    let explain = |settings: &str| {
        ask(
            "explain",
            flows,
            &settings
                .split(' ')
                .flat_map(|setting| ["--set", setting])
                .collect::<Vec<_>>(),
        )
    };
    let dropping = explain(
        "fabric.nodes=5 workload.pattern=incast fabric.buffer=64KB transport.recovery=go-back-n transport.retries=100",
    );
    // The receiver's link alone takes 16 ms, and drops cost the rest.
    assert!(part(&dropping, "congestion") > 0.0, "{dropping}");
    assert_near(
        part(&dropping, "congestion"),
        number(&dropping["time_s"]) - 16.004e-3,
        0.01,
    );
    let flap =
        explain("fabric.nodes=2 impairment.down=true impairment.start=1ms impairment.end=3ms");
    assert!((1.9e-3..3.2e-3).contains(&part(&flap, "faults")), "{flap}");
    // Six NICs share two uplinks, so 4 ms become 12.
    let tight = explain(
        "fabric.kind=fat-tree fabric.nodes=24 fabric.switch_ports=8 fabric.oversubscription=3 workload.pattern=shift workload.stride=6",
    );
    assert_near(part(&tight, "oversubscription"), 8e-3, 0.02);
}

#[test]
fn training_is_compared_by_its_step() {
    let desk = Desk::new(
        "node.nic_bandwidth = '200Gbps'\nfabric = { kind = 'ring', nodes = 8 }\n\
 workload = { kind = 'training', parameters = '7B', compute_time = '1s', steps = 3 }",
    );
    let explanation = desk.ask("explain scenario.toml --set straggler.slowdown=1.5");
    assert_near(part(&explanation, "formula"), 1.98, 1e-6);
    assert_near(part(&explanation, "stragglers"), 0.5, 1e-3);
    let comparison =
        desk.ask("compare scenario.toml --with node.nic_bandwidth=400Gbps --with workload.steps=5");
    assert_near(number(&comparison["ratio"]), 1.49 / 1.98, 1e-4);
    let best = &desk
        .ask("sweep scenario.toml --out out --set sweep.workload.parameters=['14B','7B']")["best"];
    assert_eq!(best["workload.parameters"], 7_000_000_000u64);
    assert_near(number(&best["training.step_s"]), 1.98, 1e-4);
    desk.ask("run scenario.toml --html page.html --timeline trace.json");
    assert!(
        desk.read("page.html")
            .contains("A training step takes 1.98 s")
            && desk.read("trace.json").contains("waits for dp")
    );
}

#[test]
fn the_formulas_hold_where_they_should_and_depart_where_they_say() {
    let desk = Desk::new("");
    let result = desk.ask("formulas --html formulas.html");
    let rows = result["rows"].as_array().unwrap();
    let row = |case: &str| rows.iter().find(|row| row["case"] == case).unwrap();
    assert_near(number(&row("8 ranks")["time_s"]), 0.98, 1e-6);
    assert_near(
        number(&row("k = 8")["analytic_time_s"]),
        2.597 * 160e-6,
        1e-3,
    );
    assert!(result["passed"] == true && row("32 ranks, pipelined")["finding"] == "departs");
    assert!(desk.read("formulas.html").contains("<svg"));
}
