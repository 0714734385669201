//! What holds for random scenarios.

use crate::common::chunks::{run, seconds};
use crate::common::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

pub(super) fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |count| count.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    }
}

prop_compose! {
    fn cluster(kinds: Vec<&'static str>)(
        kind in select(kinds),
        (nodes, gpus) in prop_oneof![(2..20u32, Just(1u32)), (2..7u32, 2..4u32)],
        (downlinks, ratio, pods) in (2..6u32, 1..4u32, 1..4u32),
        routing in select(vec!["spray", "ecmp", "static"]),
        latency in select(vec!["0", "200ns", "1us", "3us"]),
        pcie in select(vec!["", "pcie_bandwidth = 'gen5'", "pcie_bandwidth = 'gen4'"]),
        (header, seed) in (select(vec![0, 82]), 0..1000u32),
    ) -> String {
        let pods = pods * 2 * gpus;
        format!(
            "seed = {seed}\ntransport.header = {header}\n[node]\ngpus = {gpus}\nnic_bandwidth = '400Gbps'\nscale_up_bandwidth = '300GB/s'\n{pcie}
            [fabric]\nkind = '{kind}'\nnodes = {nodes}\nleaf_downlinks = {downlinks}\npod_leaves = {pods}\noversubscription = {ratio}
            routing = '{routing}'\nlatency = '{latency}'\n"
        )
    }
}

fn workload(sizes: Vec<&'static str>) -> impl Strategy<Value = String> {
    let work = select(vec![
        "algorithm = 'ring'",
        "algorithm = 'ring', barrier = true",
        "algorithm = 'tree'",
        "algorithm = 'halving-doubling'",
        "algorithm = 'hierarchical'",
        "op = 'all-to-all'",
        "op = 'broadcast'",
        "kind = 'flows', pattern = 'permutation'",
        "kind = 'flows', pattern = 'incast'",
    ]);
    (work, select(sizes), select(vec!["packed", "random"])).prop_map(|(work, size, placement)| {
        format!("workload={{ {work}, size = '{size}', placement = '{placement}' }}")
    })
}

fn trees() -> Vec<&'static str> {
    vec!["switch", "fat-tree", "fat-tree", "rail"]
}

fn all_fabrics() -> Vec<&'static str> {
    vec!["switch", "fat-tree", "rail", "ring", "torus"]
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn automatic_chunks_are_within_two_percent_of_packets(
        scenario in cluster(trees()),
        workload in workload(vec!["1MiB", "6MB", "24MiB"]),
        impairment in select(vec!["latency = 0", "jitter = '1us'", "on = 'node1/nic0', bandwidth_share = 0.4"]),
        late in select(vec!["0", "0", "10us"]),
    ) {
        let late = format!("straggler={{ ranks = [1], delay = '{late}' }}");
        // Senders that share a connection join it in an order that jitter decides, so only means agree.
        let shares_connections = workload.contains("all-to-all") && impairment.contains("jitter");
        let repeats = if shares_connections { "repeats=30" } else { "repeats=3" };
        let settings = [&workload[..], &format!("impairment={{ {impairment} }}"), &late, repeats];
        let packets = seconds(&scenario, &[&settings[..], &["engine.chunk=4096"]].concat());
        for shortcuts in ["engine.shortcuts=true", "engine.shortcuts=false"] {
            let chunks = seconds(&scenario, &[&settings[..], &[shortcuts]].concat());
            prop_assert!((chunks / packets - 1.0).abs() < 0.02, "{chunks} against {packets} with {shortcuts}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    /// The run's own checks cover the conservation of bytes, the links' rates and the order of time.
    #[test]
    fn every_run_ends_and_is_no_faster_than_its_links(
        scenario in cluster(all_fabrics()),
        workload in workload(vec!["0", "5000", "300kB", "3MiB"]),
        loss in select(vec!["loss = 0", "loss = 0.001", "loss = 0.03", "loss = 0.02, burst = 4", "loss = 0.1, on = 'node0'"]),
        jitter in select(vec!["0", "500ns", "30us"]),
        recovery in select(vec!["selective", "go-back-n"]),
        timeout in select(vec!["auto", "auto", "40us", "2ms"]),
        window in select(vec!["auto", "auto", "20kB", "300kB"]),
        library in select(vec!["textbook", "nccl"]),
    ) {
        let settings = [
            &workload[..],
            &format!("impairment=[{{ {loss} }}, {{ jitter = '{jitter}' }}]"),
            &format!("transport={{ recovery = '{recovery}', timeout = '{timeout}', window = '{window}', retries = 10000 }}"),
            &format!("library.model={library}"),
        ];
        let result = run(&scenario, &settings);
        let time = number(&result["time_s"]);
        let counters = &result["counters"];
        let lost = number(&counters["link_losses"]);
        let resent = number(&counters["resent_packets"]);
        // A needless resend may still be on the wire at the end.
        if resent == 0.0 {
            let links = result["links"].as_array().unwrap().iter();
            for link in links.filter(|link| link["name"].as_str().unwrap().contains("nic")) {
                prop_assert!(number(&link["bytes"]) / 63.02e9 <= time, "{link} in {time}");
            }
        }
        // Each packet arrives once at least, so each loss takes one more transmission.
        prop_assert!(resent >= lost, "{resent} resent for {lost} lost");
        if loss == "loss = 0" {
            prop_assert_eq!(lost, 0.0);
        }
    }
}

proptest! {
    #![proptest_config(seeded(80))]

    /// Besides, the result is the same on any number of threads.
    #[test]
    fn every_run_with_buffers_and_faults_ends_or_names_what_stopped_it(
        scenario in cluster(all_fabrics()),
        workload in workload(vec!["5000", "300kB", "2MiB"]),
        (buffer, routing) in (select(vec!["100kB", "1MB"]), select(vec!["ecmp", "adaptive"])),
        control in select(vec!["flow_control = 'none'", "flow_control = 'pfc'", "flow_control = 'credit'", "flow_control = 'pfc', congestion_control = 'dcqcn'"]),
        fault in select(vec![
            "jitter = '1us'",
            "loss = 0.002",
            "on = 'node1/nic0', down = true, start = '5us', end = '200us'",
            "on = 'node1/nic0', stalled = true, start = '5us', end = '80us'",
            "on = 'node0/nic0', bandwidth_share = 0.1, start = '3us'",
        ]),
    ) {
        let settings = [
            workload,
            format!("fabric={{ buffer = '{buffer}', routing = '{routing}' }}"),
            format!("transport={{ {control}, retries = 1000 }}"),
            format!("impairment={{ {fault} }}"),
            "repeats=2".to_owned(),
        ];
        let settings: Vec<&str> = settings.iter().map(String::as_str).collect();
        let on_threads = |count| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap();
            pool.install(|| try_run(&scenario, &settings).map_err(|error| error.to_string()))
        };
        let outcome = on_threads(1);
        prop_assert_eq!(&outcome, &on_threads(3));
        match outcome {
            Err(message) => prop_assert!(message.contains("deadlock") && message.contains("->"), "{message}"),
            Ok(result) => {
                let links = result["links"].as_array().unwrap().iter();
                let most = links.filter(|link| link["name"].as_str().unwrap().contains("nic")).map(|link| number(&link["bytes"])).fold(0.0, f64::max);
                prop_assert!(result["counters"]["resent_packets"] != 0.0 || most / 63.02e9 <= number(&result["time_s"]));
            }
        }
    }
}

#[test]
fn automatic_chunks_match_packets_under_loss() {
    let scenario = "repeats = 40\nnode.nic_bandwidth = '400Gbps'\ntransport.timeout = '300us'
        fabric = { kind = 'fat-tree', nodes = 8, leaf_downlinks = 4, latency = '1us' }
        impairment.loss = 0.001\nworkload = { kind = 'flows', pattern = 'shift', stride = 4, size = '16MiB' }";
    for recovery in [
        "transport.recovery=selective",
        "transport.recovery=go-back-n",
    ] {
        for ratio in ["fabric.oversubscription=1", "fabric.oversubscription=2"] {
            assert_near(
                seconds(scenario, &[recovery, ratio]),
                seconds(scenario, &[recovery, ratio, "engine.chunk=4096"]),
                0.02,
            );
        }
    }
}

#[test]
fn a_seed_fixes_every_byte_on_any_number_of_threads() {
    let folder = tempfile::tempdir().unwrap();
    let output = |threads: &str, seed: &str| {
        let args = [
            "run",
            "dgx-a100",
            "--size",
            "4MiB",
            "--loss",
            "0.1%",
            "--jitter",
            "2us",
            "--repeats",
            "40",
            "--json",
            "--seed",
            seed,
        ];
        let routing = [
            "--set",
            "fabric.routing=ecmp",
            "--set",
            "workload.placement=random",
            "--set",
            "fabric.kind=fat-tree",
        ];
        fabricsim(folder.path())
            .env("RAYON_NUM_THREADS", threads)
            .args(args)
            .args(routing)
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!(output("1", "7"), output("5", "7"));
    assert_ne!(output("1", "7"), output("1", "8"));
}
