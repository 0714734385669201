//! Times the simulator on the work that `docs/performance.md` lists. An argument keeps the rows whose name has it.

use std::time::Instant;

const HOSTS_1024: &str = r#"
node = { nic_bandwidth = "400Gbps" }
fabric = { kind = "fat-tree", nodes = 1024, leaf_downlinks = 8, pod_leaves = 8, latency = "1us", routing = "ecmp" }
"#;
const RAILS: &str = r#"
include = "dgx-h100"
fabric = { kind = "rail", nodes = 16384, leaf_downlinks = 64, pod_leaves = 64 }
"#;
const TRAINING: &str = r#"
include = "dgx-h100"
fabric = { kind = "rail", nodes = 2048, leaf_downlinks = 32, pod_leaves = 32 }
impairment = { jitter = "1us" }
[workload]
kind = "training"
model = "llama3-405b"
sequence = 8192
global_batch = 2048
tp = 8
pp = 16
zero = 1
sequence_parallel = true
overlap = true
"#;
const HOSTS_128: &str = "fabric={ nodes = 128, leaf_downlinks = 4, pod_leaves = 4 }";
const PERMUTATION: &str = "workload={ kind = 'flows', pattern = 'permutation', size = '8MiB' }";
const PACKETS: &str = "engine={ chunk = 4096, shortcuts = false }";
const LOSSLESS: &str = "transport={ flow_control = 'pfc', congestion_control = 'dcqcn' }";
const GO_BACK_N: &str = "transport.recovery=go-back-n";
const RUNS: usize = 3;

const ROWS: [(&str, &str, &[&str]); 9] = [
    (
        "packet level, 1,024 hosts",
        HOSTS_1024,
        &[PERMUTATION, PACKETS],
    ),
    (
        "packet level, PFC and DCQCN",
        HOSTS_1024,
        &[PERMUTATION, PACKETS, "fabric.buffer=2MB", LOSSLESS],
    ),
    (
        "ring of 1,024, jitter",
        HOSTS_1024,
        &["impairment.jitter=1us"],
    ),
    (
        "ring of 128, loss",
        HOSTS_1024,
        &[
            HOSTS_128,
            "fabric.oversubscription=[1, 2]",
            "impairment.loss=0.1%",
            GO_BACK_N,
        ],
    ),
    (
        "all-to-all of 128, jitter",
        HOSTS_1024,
        &[HOSTS_128, "workload.op=all-to-all", "impairment.jitter=1us"],
    ),
    (
        "permutation of 1,024",
        HOSTS_1024,
        &[PERMUTATION, "workload.size=1GiB"],
    ),
    (
        "permutation of 10,240",
        HOSTS_1024,
        &[PERMUTATION, "workload.size=1GiB", "fabric.nodes=10240"],
    ),
    ("training on 16,384 GPUs", TRAINING, &[]),
    ("all-reduce on 131,072 GPUs", RAILS, &[]),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let wanted: String = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'))
        .unwrap_or_default();
    for (name, base, settings) in ROWS.into_iter().filter(|(name, ..)| name.contains(&wanted)) {
        let mut scenario = fabricsim::Scenario::from_toml(base)?;
        for (key, value) in settings
            .iter()
            .filter_map(|setting| setting.split_once('='))
        {
            scenario.set(key, value)?;
        }
        let mut best_s = f64::INFINITY;
        let mut json = String::new();
        for _ in 0..RUNS {
            let started = Instant::now();
            json = scenario.simulate()?.to_json();
            best_s = best_s.min(started.elapsed().as_secs_f64());
        }
        let result: serde_json::Value = serde_json::from_str(&json)?;
        let per_second =
            |counter: &str| result["counters"][counter].as_f64().unwrap_or(f64::NAN) / best_s / 1e6;
        let events = per_second("events");
        let hops = per_second("packet_hops");
        println!("{name:<30} {best_s:>6.2} s {events:>6.1} M events/s {hops:>8.1} M packet hops/s");
    }
    Ok(())
}
