//! What NCCL and the NICs put on the wire: channels, windows, latencies and timers.

use super::command_line::text;
use crate::common::chunks::{run, seconds};
use crate::common::*;
use serde_json::Value;

const LEVELS: [&str; 3] = [
    "engine.level=packet",
    "engine.level=chunk",
    "engine.level=flow",
];
const RING: &str =
    "include = 'dgx-h100'\nfabric.nodes = 2\nworkload = { size = '1GiB', algorithm = 'ring' }
    engine.level = 'flow'";
/// Two hosts of one GPU, joined by 100 km of fibre.
const TWO_SITES: &str = "include = ['h100', 'roce']\nnode.gpus = 1
    fabric = { kind = 'ring', nodes = 2, latency = '500us', routing = 'static' }";

fn channels(scenario: &str, settings: &[&str]) -> f64 {
    number(&run(scenario, settings)["workloads"][0]["channels"])
}

fn nic_bytes(result: &Value) -> f64 {
    let links = result["links"].as_array().unwrap().iter();
    let sent = links.filter(|link| link["name"].as_str().unwrap().contains("nic0->leaf"));
    sent.map(|link| number(&link["bytes"])).sum()
}

#[test]
fn rings_have_the_channels_that_nccl_prints() {
    assert_eq!(channels(RING, &[]), 16.0);
    let a100 = RING.replace("h100", "a100");
    assert_eq!(channels(&a100, &[]), 16.0);
    assert_eq!(channels(&a100, &["fabric.nodes=1"]), 24.0);
    let lone_gpus = RING.replace("'dgx-h100'", "['h100', 'infiniband']\nnode.gpus = 1");
    assert_eq!(channels(&lone_gpus, &[]), 4.0);
}

#[test]
fn variables_bound_the_channels_and_the_minimum_wins() {
    let most = "library.env.NCCL_MAX_NCHANNELS=4";
    assert_eq!(channels(RING, &[most]), 4.0);
    assert_eq!(
        channels(RING, &[most, "library.env.NCCL_MIN_NCHANNELS=8"]),
        8.0
    );
    // Each channel has one NIC, so four of them leave half of the NICs idle.
    assert!(seconds(RING, &[most]) > 1.9 * seconds(RING, &[]));
}

#[test]
fn the_limit_on_channels_follows_the_release() {
    let many = "library.env.NCCL_MIN_NCHANNELS=64";
    assert_eq!(channels(RING, &[many, "library.version=2.24.3"]), 32.0);
    assert_eq!(channels(RING, &[many, "library.version=2.25.1"]), 64.0);
}

#[test]
fn ecmp_hashes_each_channel_by_itself() {
    let spread = "include = ['h100', 'roce']\nnode.gpus = 1\nrepeats = 20\nengine.level = 'flow'
        fabric = { kind = 'fat-tree', nodes = 16, leaf_downlinks = 4 }
        workload = { size = '1GiB', algorithm = 'ring', placement = 'random' }";
    // The same flows arise from four channels as from four queue pairs on half as many channels.
    let two = "library.env.NCCL_MAX_NCHANNELS=2";
    let four_channels = seconds(spread, &[]);
    assert_near(
        seconds(spread, &[two, "transport.queue_pairs=2"]),
        four_channels,
        0.12,
    );
    assert!(seconds(spread, &[two]) > 1.12 * four_channels);
}

#[test]
fn the_kind_of_fabric_changes_no_choice_of_the_library() {
    let all_to_all = "include = 'dgx-h100'\nfabric = { nodes = 2, latency = 0, switch_latency = 0 }
        workload = { op = 'all-to-all', size = '64MiB' }";
    let [rail, fat_tree, switch] = ["rail", "fat-tree", "switch"]
        .map(|kind| run(all_to_all, &[&format!("fabric.kind={kind}")]));
    for other in [fat_tree, switch] {
        assert_eq!(other["queue_pairs_per_nic"], rail["queue_pairs_per_nic"]);
        assert_near(number(&other["time_s"]), number(&rail["time_s"]), 0.01);
    }
}

#[test]
fn a_connection_sends_one_window_in_each_round_trip() {
    let ring = "workload={ op = 'all-gather', size = '256MiB', algorithm = 'ring' }";
    let wide = "transport.queue_pair_window=1GiB";
    for level in LEVELS {
        // Each rank sends 128 MiB on four channels, and a round trip takes 1 ms.
        let time_s = |settings: &[&str]| seconds(TWO_SITES, &[&[ring, level], settings].concat());
        assert_near(time_s(&[]), 128.0 / (4.0 * 2.0) * 1e-3, 0.08);
        // With wide queue pairs, NCCL's buffer is the window.
        let small_buffer = [wide, "library.env.NCCL_BUFFSIZE=1048576"];
        assert!(time_s(&small_buffer) > 0.95 * 128.0 / 4.0 * 1e-3);
        assert!(time_s(&[wide]) > 0.95 * 128.0 / (4.0 * 4.0) * 1e-3);
    }
}

#[test]
fn a_window_that_limits_the_result_is_named() {
    let flow = "workload={ kind = 'flows', flows = [{ from = 0, to = 1, size = '256MiB' }] }";
    let result = ask("run", TWO_SITES, &["--set", flow]);
    let case = &result["sensitivity"][0];
    assert_eq!(case["key"], "transport.queue_pair_window");
    // 8 MiB in place of 2 MiB.
    assert_near(
        number(&case["time_s"]),
        number(&result["time_s"]) / 4.0,
        0.03,
    );
    let near = ask(
        "run",
        TWO_SITES,
        &["--set", flow, "--set", "fabric.latency=1us"],
    );
    assert!(near["sensitivity"].as_array().unwrap().is_empty());
}

#[test]
fn ceilings_put_no_bytes_on_the_wire() {
    let pair =
        "include = ['h100', 'infiniband']\nnode.gpus = 1\nfabric.nodes = 2\ntransport.header = 0";
    for (work, payload) in [
        ("op = 'send-recv'", 2.0),
        ("op = 'all-to-all'", 1.0),
        ("algorithm = 'tree'", 2.0),
        ("algorithm = 'ring'", 2.0),
    ] {
        let workload = format!("workload={{ {work}, size = '256MB' }}");
        for level in LEVELS {
            let settings = [&workload, level, "library.protocol=Simple"];
            let args: Vec<&str> = settings
                .into_iter()
                .flat_map(|setting| ["--set", setting])
                .collect();
            let result = ask("run", pair, &[&args[..], &["--links"]].concat());
            assert_near(nic_bytes(&result), payload * 256e6, 1e-3);
        }
    }
}

#[test]
fn an_all_to_all_takes_no_less_time_as_it_grows() {
    let args = [
        "--nodes",
        "16",
        "--op",
        "all-to-all",
        "-b",
        "256K",
        "-e",
        "128M",
        "--level",
        "flow",
    ];
    let result = ask("bench", "include = 'dgx-h100'", &args);
    let rows = result["rows"].as_array().unwrap().iter();
    let times: Vec<f64> = rows.map(|row| number(&row["time_s"])).collect();
    assert!(times.len() == 10 && times.is_sorted(), "{times:?}");
}

#[test]
fn bundled_copies_take_as_long_as_separate_ones() {
    for work in [
        "algorithm = 'ring'",
        "algorithm = 'tree'",
        "algorithm = 'nvls-tree'",
        "op = 'all-to-all'",
        "op = 'broadcast'",
    ] {
        let workload = format!("workload={{ {work}, size = '32MiB' }}");
        let servers = "include = 'dgx-h100'\nfabric.nodes = 2";
        // Chunks of one packet leave bundling as the only difference between the levels.
        let [bundled, separate] = ["engine.chunk=4096", "engine.level=packet"]
            .map(|level| run(servers, &[&workload, level]));
        assert_near(
            number(&bundled["time_s"]),
            number(&separate["time_s"]),
            0.02,
        );
        assert_eq!(
            bundled["queue_pairs_per_nic"], separate["queue_pairs_per_nic"],
            "{work}"
        );
    }
}

#[test]
fn a_short_message_takes_as_long_as_on_real_nics() {
    // DeepSeek measured these for 64 B between two hosts on one leaf; arXiv 2505.09343.
    for (network, measured_s) in [("infiniband", 2.8e-6), ("roce", 3.6e-6)] {
        let hosts = format!(
            "include = '{network}'\nnode.nic_bandwidth = '400Gbps'\nfabric.nodes = 2
            workload = {{ kind = 'flows', flows = [{{ from = 0, to = 1, size = 64 }}] }}"
        );
        for level in LEVELS {
            assert_near(seconds(&hosts, &[level]), measured_s, 0.03);
        }
    }
}

/// One flow, whose link is down for the first 100 ms.
fn outage(network: &str) -> String {
    format!(
        "include = '{network}'\nnode.nic_bandwidth = '400Gbps'\nfabric.nodes = 2
        impairment = {{ on = 'node0/nic0', down = true, start = '1us', end = '100ms' }}
        workload = {{ kind = 'flows', flows = [{{ from = 0, to = 1, size = '1MB' }}] }}"
    )
}

#[test]
fn timers_follow_the_network_and_the_release() {
    for (network, release, expected_s) in [
        ("infiniband", "2.23.4", 4.295),
        ("infiniband", "2.18.5", 1.074),
        // The second timeout of 67 ms ends after the outage.
        ("infiniband", "2.12.12", 0.1342),
        ("slingshot", "2.23.4", 1.074),
        // 1 + 2 + ... + 64 ms.
        ("efa", "2.23.4", 0.127),
    ] {
        let release = format!("library.version={release}");
        for level in LEVELS {
            assert_near(
                seconds(&outage(network), &[&release, level]),
                expected_s,
                0.01,
            );
        }
    }
}

#[test]
fn without_a_timer_a_silent_loss_hangs_the_job() {
    for exponent in [0, 32, 40] {
        let variable = format!("library.env.NCCL_IB_TIMEOUT={exponent}");
        for network in ["infiniband", "roce"] {
            for level in LEVELS {
                let error = try_run(&outage(network), &[&variable, level]).unwrap_err();
                assert_eq!(error.kind(), fabricsim::ErrorKind::JobFailed, "{error}");
                assert!(
                    seconds(
                        &outage(network),
                        &[&variable, level, "impairment.start=99ms"]
                    ) < 1e-4
                );
            }
        }
    }
}

#[test]
fn a_dead_plane_costs_its_share() {
    let planes =
        "include = 'ultra-ethernet'\nnode.nic_bandwidth = '800Gbps'\nengine.level = 'packet'
        fabric = { kind = 'fat-tree', nodes = 8, leaf_downlinks = 4, planes = 4 }
        workload = { kind = 'flows', flows = [{ from = 0, to = 4, size = '100MB' }] }";
    let dead = "impairment={ on = 'node0/nic0--leaf0', down = true, start = '10us' }";
    assert_near(seconds(planes, &[]) / seconds(planes, &[dead]), 0.75, 0.07);
}

#[test]
fn a_call_with_no_method_left_fails_since_nccl_2_24() {
    let servers =
        "include = 'dgx-a100'\nfabric.nodes = 2\nworkload = { op = 'all-gather', size = '1MiB' }
        library.env.NCCL_ALGO = 'Tree'";
    assert_fails(&call("run", servers, &[]), 2, &["NCCL_ALGO", "all-gather"]);
    let old = run(servers, &["library.version=2.21.5"]);
    assert_eq!(old["workloads"][0]["algorithm"], "ring");
}

#[test]
fn a_clearly_faster_algorithm_is_named_with_its_variable() {
    let tuned = "include = 'dgx-h100'\nfabric.nodes = 2\nworkload.size = '1GiB'";
    assert!(ask("run", tuned, &[])["faster_algorithm"].is_null());
    // The tuner does not know that these switches sum slowly.
    let slow_switches = ["--set", "tuning.nvls_efficiency=30%"];
    let result = ask("run", tuned, &slow_switches);
    let advice = &result["faster_algorithm"];
    assert_eq!(advice["variable"], "NCCL_ALGO");
    let setting = format!(
        "library.env.NCCL_ALGO='{}'",
        advice["value"].as_str().unwrap()
    );
    let followed_s = seconds(tuned, &[slow_switches[1], &setting]);
    assert_eq!(followed_s, number(&advice["time_s"]));
    assert!(number(&result["time_s"]) > 1.15 * followed_s);
    assert!(text("run", tuned, &slow_switches).contains("set NCCL_ALGO=allreduce:"));
}

#[test]
fn needless_resends_into_unbounded_queues_end_the_job() {
    let incast =
        "include = 'roce'\nnode.nic_bandwidth = '400Gbps'\nfabric.nodes = 9\nimpairment.loss = 1e-4
        transport = { timeout = '20us', max_timeout = '40us', retries = 100000 }
        workload = { kind = 'flows', pattern = 'incast', size = '100MB' }";
    for level in &LEVELS[..2] {
        let message = try_run(incast, &[level]).unwrap_err().to_string();
        assert!(
            message.contains("collapsed") && message.contains("transport.timeout"),
            "{message}"
        );
    }
}

#[test]
fn copies_stay_apart_where_a_bundle_would_take_longer() {
    let slow_nic = "include = ['l40s', 'roce']\nnode = { gpus = 4, nic_bandwidth = '200Gbps' }
        fabric = { kind = 'fat-tree', nodes = 6, leaf_downlinks = 2, latency = '1us', routing = 'adaptive' }
        transport.window = '400kB'\nimpairment = { on = 'node1/nic0', bandwidth_share = 0.25 }
        workload = { op = 'all-gather', size = '3MiB' }";
    let beside_flows = "seed = 1191\nnode.nic_bandwidth = '400Gbps'\nlibrary.model = 'nccl'
        fabric = { kind = 'rail', nodes = 12, leaf_downlinks = 3, latency = '4us', routing = 'adaptive' }
        workload = [
            { algorithm = 'halving-doubling', size = '700kB' },
            { kind = 'flows', pattern = 'incast', size = '200kB', ranks = '0-2,4-5,7-11', start = '15us' },
            { kind = 'flows', pattern = 'permutation', size = '2MiB' },
        ]";
    for scenario in [slow_nic, beside_flows] {
        let by_packets = seconds(scenario, &["engine.level=packet"]);
        assert_near(seconds(scenario, &["engine.level=chunk"]), by_packets, 0.02);
    }
}
