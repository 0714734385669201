//! Steps against hand arithmetic.

use super::{GPT, SEVEN_B, result, sent, step, step_s};
use crate::common::{ask, assert_near, number};

/// One micro-batch's activations in `GPT`.
const ACTIVATIONS: f64 = 2048.0 * 4096.0 * 2.0;

#[test]
fn the_calculator_example_holds() {
    let total = "workload.total_tokens=1T";
    for step in [
        step(SEVEN_B, total),
        ask("estimate", SEVEN_B, &["--set", total])["training"].take(),
    ] {
        let wanted = [
            ("gradient_bytes", 14e9),
            ("step_s", 1.98),
            ("overhead", 0.98 / 1.98),
            ("tokens_per_s", 32768.0 / 1.98),
            ("cost_per_million_tokens", 0.6177),
            ("compute_only_cost_per_million_tokens", 0.3120),
            ("memory_bytes", 16.0 * 7e9),
            ("time_to_train_s", 1e12 / 32768.0 * 1.98),
        ];
        wanted
            .into_iter()
            .for_each(|(key, want)| assert_near(number(&step[key]), want, 2e-4));
        assert_near(number(&step["sent_bytes_per_gpu"]["dp"]), 24.5e9, 1e-9);
    }
}

#[test]
fn mitigations_pay_what_they_should_by_simulation_and_by_formula() {
    let cases = [
        ("accumulation=4", 4.98, 1.0),
        ("zero=1", 1.98, 1.0),
        ("zero=2 accumulation=2", 2.0 + 3.0 * 0.49, 1.5),
        ("zero=3", 1.0 + 1.5 * 0.98, 1.5),
        ("gradient_bits=32", 2.96, 2.0),
        ("compression=4", 1.245, 0.25),
        ("sync_every=4", 1.245, 0.25),
        // The first of ten buckets is ready a tenth into the backward pass, and the link is busy from then on.
        (
            "overlap=true bucket=1.4GB",
            1.0 / 3.0 + 2.0 / 30.0 + 0.98,
            1.0,
        ),
        ("staleness=1", 1.0, 1.0),
        ("staleness=3 gradient_bits=18", 0.98 * 1.125, 1.125),
        ("staleness=2 gradient_bits=32", 1.96, 2.0),
    ];
    for (settings, want_s, traffic) in cases {
        let result = result(SEVEN_B, settings);
        assert_near(number(&result["training"]["step_s"]), want_s, 1e-4);
        assert_near(number(&result["analytic"]["step_s"]), want_s, 1e-4);
        assert_near(
            number(&result["training"]["sent_bytes_per_gpu"]["dp"]),
            traffic * 24.5e9,
            1e-6,
        );
    }
    assert!((1.31..1.33).contains(&step_s(SEVEN_B, "overlap=true")));
}

#[test]
fn warnings_come_when_they_apply() {
    let warns = |settings: &str, word: &str| {
        result(SEVEN_B, settings)["warnings"]
            .to_string()
            .contains(word)
    };
    assert!(warns("", "takes 49.5% of the step") && !warns("accumulation=4", "exposed"));
    assert!(
        warns("node.gpu_memory=80GB", "memory") && !warns("node.gpu_memory=80GB zero=1", "memory")
    );
    assert!(warns("sync_every=2", "convergence") && !warns("overlap=true", "convergence"));
    assert!(warns("sequence=128", "no effect"));
}

#[test]
fn the_pipeline_bubble_emerges() {
    for (settings, bubble) in [
        ("", 3.0 / 8.0),
        ("virtual_stages=2", 3.0 / 16.0),
        ("global_batch=2", 3.0 / 2.0),
    ] {
        let step = step(GPT, &format!("pp=4 {settings}"));
        assert_near(
            number(&step["step_s"]) / number(&step["compute_s"]),
            1.0 + bubble,
            0.002,
        );
        assert_near(
            number(&step["bubble_s"]) / number(&step["compute_s"]),
            bubble,
            0.005,
        );
    }
    // The last stage's 11 layers make 8 passes, after and before one pass of the other 21.
    assert_near(
        step_s(GPT, "pp=4 stage_layers=[7,7,7,11]") / step_s(GPT, "pp=4"),
        (8.0 * 11.0 + 21.0) / 88.0,
        0.002,
    );
}

#[test]
fn each_parallelism_sends_what_its_formula_says() {
    let layers = 32.0;
    let passes = 8.0;
    let others = 0.75;
    // The embedding and the head add one all-reduce each, and the head gathers its input again.
    assert_near(
        sent(GPT, "tp=4", "tp"),
        passes * (8.0 * layers + 4.0) * ACTIVATIONS * others,
        1e-9,
    );
    let split = passes * (10.0 * layers + 5.0) * ACTIVATIONS * others;
    assert_near(sent(GPT, "tp=4 sequence_parallel=true", "tp"), split, 1e-9);
    assert_near(
        sent(GPT, "tp=4 recompute=full", "tp"),
        passes * (12.0 * layers + 4.0) * ACTIVATIONS * others,
        1e-9,
    );
    assert_near(
        sent(GPT, "pp=4 virtual_stages=2", "pp"),
        2.0 * passes * 2.0 * ACTIVATIONS,
        1e-9,
    );
    assert_near(
        sent(GPT, "cp=4", "cp"),
        passes * layers * 3.0 * 2.0 * ACTIVATIONS * others,
        1e-9,
    );
    let experts = "ep=4 model.experts=8 model.top_k=2";
    for skew in ["", "expert_skew=1"] {
        assert_near(
            sent(GPT, &format!("{experts} {skew}"), "ep"),
            2.0 * layers * 4.0 * 2.0 * ACTIVATIONS * others,
            1e-6,
        );
    }
}

#[test]
fn links_carry_the_bytes_that_are_reported() {
    let settings = "fabric.nodes=8 tp=2 pp=2 cp=2 zero=3 ep=2 model.experts=4 model.top_k=1 model.layers=4 model.positions=1";
    let result = ask(
        "run",
        GPT,
        &[super::words(&super::flags(settings)), vec!["--links"]].concat(),
    );
    let kinds = result["training"]["sent_bytes_per_gpu"]
        .as_object()
        .unwrap();
    let links = result["links"].as_array().unwrap().iter();
    let from_nics = links.filter(|link| link["name"].as_str().unwrap().contains("nic0->"));
    // The stages differ a little, and the report has the one that sends more.
    assert_near(
        from_nics.map(|link| number(&link["bytes"])).sum(),
        8.0 * kinds.values().map(number).sum::<f64>(),
        0.01,
    );
}

#[test]
fn skew_slows_the_busiest_expert() {
    let experts = "ep=4 model.experts=4 model.top_k=1 model.layers=2";
    // Per layer and token the experts have 16 h² FLOPs, the projections 8 h² and the scores 4 s h, which is 2 h².
    assert_near(
        step_s(GPT, &format!("{experts} expert_skew=0.5")) / step_s(GPT, experts),
        34.0 / 26.0,
        0.003,
    );
}

#[test]
fn the_order_of_ranks_decides_which_tier_carries_what() {
    let cluster = "node.gpus=2 node.scale_up_bandwidth=300GB/s fabric.nodes=2 tp=2 model.layers=2";
    let tiers = |order: &str| step(GPT, &format!("{cluster} {order}"))["tier_shares"].take();
    let usual = tiers("");
    let swapped = tiers(r#"order=["dp","cp","tp","pp"]"#);
    assert_eq!(
        [&usual["tp"], &swapped["dp"]],
        [&serde_json::json!({ "scale-up": 1.0 }); 2]
    );
    assert_eq!(
        [&usual["dp"]["NIC links"], &swapped["tp"]["NIC links"]],
        [1.0; 2]
    );
}

#[test]
fn memory_and_mfu_follow_the_published_formulas() {
    let memory = |settings: &str| number(&step(GPT, settings)["memory_parts_bytes"]["activations"]);
    // Korthikanti et al., table 2: bytes per layer in units of s b h, with 5 a s / h = 80.
    let cases = [
        ("", 10.0 + (24.0 + 80.0) / 4.0),
        ("sequence_parallel=true", 114.0 / 4.0),
        ("flash_attention=true", 16.0),
    ];
    for (settings, per_layer) in cases {
        assert_near(
            memory(&format!("tp=4 {settings}")),
            32.0 * per_layer * ACTIVATIONS / 2.0,
            1e-3,
        );
    }
    // At the peak rate only the scores' masked half is wasted: 6 s h of 72 h² + 12 s h per layer and token.
    assert_near(number(&step(GPT, "")["mfu"]), 75.0 / 78.0, 1e-3);
}

#[test]
fn slow_and_noisy_gpus_hold_all_up() {
    assert_near(
        step_s(SEVEN_B, "straggler.ranks=3 straggler.slowdown=1.5 steps=3"),
        2.48,
        1e-4,
    );
    // The largest of eight normal draws is 1.424 deviations above their mean.
    let noisy = "straggler.noise=2% steps=400 gradient_bits=1 compression=1000";
    assert_near(step_s(SEVEN_B, noisy) - 1.0, 1.424 * 0.02, 0.07);
    assert!(step_s(SEVEN_B, &format!("{noisy} staleness=8")) < 1.006);
}

#[test]
fn the_report_draws_steps_and_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = [
        "run",
        "training-7b",
        "--set",
        "workload.steps=3",
        "--html",
        "run.html",
    ];
    crate::common::fabricsim(folder.path())
        .args(arguments)
        .assert()
        .success();
    let page = std::fs::read_to_string(folder.path().join("run.html")).unwrap();
    assert!(
        ["step 3", "rank 7", "waits for replicas"]
            .iter()
            .all(|words| page.contains(words))
    );
}

#[test]
fn groups_on_one_nic_divide_its_rate_by_simulation_and_by_formula() {
    let nodes = "node.gpus=4 node.scale_up_bandwidth=100000GB/s node.nic_bandwidth=1GB/s fabric.nodes=2 tp=4";
    for (layout, kind) in [("pp=1", "dp"), ("pp=2 sequence_parallel=true", "pp")] {
        let on = |nics: u32| step(GPT, &format!("{nodes} node.nics={nics} {layout}"));
        let own_s = number(&on(4)["communication_s"][kind]);
        for nics in [1, 2] {
            let step = on(nics);
            let sharers = 4.0 / f64::from(nics);
            assert_near(
                number(&step["communication_s"][kind]),
                own_s * sharers,
                1e-3,
            );
            if kind == "dp" {
                assert_near(number(&step["exposed_s"][kind]), own_s * sharers, 1e-2);
                assert_near(own_s, number(&step["sent_bytes_per_gpu"][kind]) / 1e9, 1e-3);
            }
        }
    }
}
