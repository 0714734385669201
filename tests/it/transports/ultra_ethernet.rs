use crate::common::{assert_near, number, run, seconds};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The fabric of the cases in `accuracy/ultra-ethernet.csv`, whose NICs are ideal.
const REFERENCE: &str = "include = 'ultra-ethernet'
    tuning.nic_efficiency = 1
    transport.nic_latency = 0
    node.nic_bandwidth = '400Gbps'
    fabric = { kind = 'fat-tree', nodes = 128, leaf_downlinks = 4, pod_leaves = 4, latency = '1us' }
    workload = { kind = 'flows', pattern = 'incast', size = '2MB' }";

/// Every host sends to the next leaf, which takes 81.25 us with the headers.
const SHIFT: &str = "include = 'ultra-ethernet'
    node.nic_bandwidth = '400Gbps'
    fabric = { kind = 'fat-tree', nodes = 16, leaf_downlinks = 4 }
    workload = { kind = 'flows', pattern = 'shift', stride = 4, size = '4MB' }";
const SHIFT_S: f64 = 4e6 * 4160.0 / 4096.0 / 50e9;

#[test]
fn one_flow_and_an_incast_take_as_long_as_in_the_reference_simulator() {
    assert_near(
        seconds(REFERENCE, &["workload.ranks='0,127'"]),
        47.04e-6,
        0.01,
    );
    for (controller, reference_s) in [("nscc", 346.3e-6), ("rccc", 332.7e-6)] {
        let controller = format!("transport.congestion_control={controller}");
        let result = run(REFERENCE, &["workload.ranks='0,120-127'", &controller]);
        assert_near(number(&result["time_s"]), reference_s, 0.06);
        assert!(number(&result["counters"]["trimmed_packets"]) > 0.0);
        assert_eq!(number(&result["counters"]["buffer_drops"]), 0.0);
    }
}

#[test]
fn planes_share_a_connection() {
    let time = seconds(SHIFT, &["fabric.planes=4"]);
    assert!((SHIFT_S..1.4 * SHIFT_S).contains(&time), "{time}");
}

#[test]
fn reps_steers_round_a_slow_link_that_oblivious_spraying_waits_for() {
    let time = |choice| {
        let slow = "impairment={ on = 'leaf0--spine0', bandwidth_share = 0.1 }";
        seconds(SHIFT, &[slow, choice])
    };
    assert!(time("transport.path_choice=reps") < 0.7 * time("transport.path_choice=oblivious"));
}

#[test]
fn a_silently_dead_path_does_not_end_the_job() {
    let result = run(SHIFT, &["impairment={ on = 'leaf0->spine0', loss = 1 }"]);
    assert!(number(&result["counters"]["timeouts"]) > 0.0);
    assert!(number(&result["time_s"]) < 30.0 * SHIFT_S);
}

#[test]
fn the_coarser_levels_come_near_and_say_that_they_stand_in() {
    let at = |level| {
        run(
            SHIFT,
            &["fabric.oversubscription=2", "workload.size=16MB", level],
        )
    };
    let packets_s = number(&at("engine.level=packet")["time_s"]);
    for level in ["engine.level=chunk", "engine.level=flow"] {
        let result = at(level);
        assert_near(number(&result["time_s"]), packets_s, 0.12);
        assert!(
            result["engine"]["caveats"]
                .to_string()
                .contains("Ultra Ethernet")
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// A run ends only if its self-check finds that every byte has arrived once.
    #[test]
    fn any_mix_of_features_ends_and_never_beats_the_links(
        controller in prop::sample::select(vec!["nscc", "rccc"]),
        choice in prop::sample::select(vec!["oblivious", "reps", "bitmap"]),
        pattern in prop::sample::select(vec!["incast", "permutation"]),
        buffers in prop::sample::select(vec![
            "fabric.buffer=40kB", "fabric.shared_buffer=300kB", "fabric.planes=2",
            "transport.trimming=false", "transport.flow_control=pfc",
        ]),
        fault in prop::sample::select(vec![
            "{ loss = 0.02 }", "{ jitter = '3us' }", "{ on = 'uplinks', loss = 0.01, burst = 4 }",
            "{ on = 'leaf0--spine0', down = true, start = '3us', duration = '40us' }",
        ]),
        bytes in 1u32..400_000,
        seed in 1u32..1000,
    ) {
        let scenario = format!(
            "include = 'ultra-ethernet'
             seed = {seed}
             engine.level = 'packet'
             node.nic_bandwidth = '400Gbps'
             fabric = {{ kind = 'fat-tree', nodes = 8, leaf_downlinks = 4, oversubscription = 2 }}
             transport = {{ congestion_control = '{controller}', path_choice = '{choice}' }}
             impairment = {fault}
             workload = [
                 {{ kind = 'flows', pattern = '{pattern}', size = {bytes} }},
                 {{ op = 'all-to-all', size = '64kB', class = {} }},
             ]",
            seed % 2
        );
        let senders = if pattern == "incast" { 7.0 } else { 1.0 };
        prop_assert!(seconds(&scenario, &[buffers]) >= senders * f64::from(bytes) / 50e9);
    }
}
