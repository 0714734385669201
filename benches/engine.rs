//! Times the simulator on the work that `docs/performance.md` lists.
//!
//! An argument keeps only the rows whose name has it.

use std::time::Instant;

const HOSTS: &str = include_str!("scenarios/hosts.toml");
const B200_RAILS: &str = include_str!("scenarios/b200-rails.toml");
const H100_RAILS: &str = include_str!("scenarios/h100-rails.toml");
const ULTRA_ETHERNET: &str = include_str!("scenarios/ultra-ethernet.toml");
const DGX: &str = "include = 'dgx-h100'";

const PACKET: &str = "engine.level=packet";
const CHUNK: &str = "engine.level=chunk";
const FLOW: &str = "engine.level=flow";
const HOSTS_128: &str = "fabric={ nodes = 128, leaf_downlinks = 4, pod_leaves = 4 }";
const PERMUTATION: &str = "workload={ kind = 'flows', pattern = 'permutation' }";
const LOSSLESS: &str = "transport={ flow_control = 'pfc', congestion_control = 'dcqcn' }";
const JITTER: &str = "impairment.jitter=1us";

/// The keys that all training jobs here share.
const TRAINING: &str = "kind = 'training', zero = 1, overlap = true";
const LLAMA_ON_2048: &str = "model = 'llama3-405b', gpus = 2048, sequence = 8192, \
    global_batch = 1024, tp = 8, pp = 8, virtual_stages = 2, sequence_parallel = true";
const LLAMA_ON_16384: &str = "model = 'llama3-405b', sequence = 8192, global_batch = 2048, \
    tp = 8, pp = 16, sequence_parallel = true";
const DEEPSEEK: &str = "model = 'deepseek-v3', gpus = 1024, sequence = 4096, \
    global_batch = 4096, pp = 8, ep = 64, recompute = 'selective', recompute_modules = ['mla_up_proj']";
const TENANT: &str = "model = 'llama3-70b', gpus = 256, sequence = 8192, global_batch = 128, \
    tp = 8, sequence_parallel = true, background = true";

/// A row is run this often, or until it has taken this many seconds in all.
const RUNS: usize = 3;
const ENOUGH_S: f64 = 10.0;

struct Row {
    name: &'static str,
    base: &'static str,
    settings: Vec<String>,
}

fn row(name: &'static str, base: &'static str, settings: &[&str]) -> Row {
    let settings = settings.iter().map(ToString::to_string).collect();
    Row {
        name,
        base,
        settings,
    }
}

fn jobs(jobs: &[&str], placement: &str) -> String {
    let table = |job: &&str| format!("{{ {TRAINING}, {job}, placement = '{placement}' }}");
    let tables: Vec<String> = jobs.iter().map(table).collect();
    format!("workload=[{}]", tables.join(", "))
}

fn packet_rows() -> Vec<Row> {
    let permutation = [PACKET, PERMUTATION, "workload.size=8MiB"];
    let lossless = [&permutation[..], &["fabric.buffer=2MB", LOSSLESS]].concat();
    vec![
        row("packet: permutation of 1,024", HOSTS, &permutation),
        row("packet: the same with PFC and DCQCN", HOSTS, &lossless),
        row(
            "packet: Ultra Ethernet on 1,024",
            ULTRA_ETHERNET,
            &[PACKET, PERMUTATION, "workload.size=2MB"],
        ),
    ]
}

fn chunk_rows() -> Vec<Row> {
    let lossy = [
        CHUNK,
        HOSTS_128,
        "fabric.oversubscription=[1, 2]",
        "impairment.loss=0.1%",
        "transport.recovery=go-back-n",
    ];
    let all_to_all = [CHUNK, HOSTS_128, "workload.op=all-to-all", JITTER];
    vec![
        row("chunk: ring of 1,024, jitter", HOSTS, &[CHUNK, JITTER]),
        row("chunk: ring of 128, loss", HOSTS, &lossy),
        row("chunk: all-to-all of 128, jitter", HOSTS, &all_to_all),
        row("chunk: permutation of 1,024", HOSTS, &[CHUNK, PERMUTATION]),
    ]
}

/// `auto` takes the flow level for all of these, and the time includes that choice.
fn flow_rows() -> Vec<Row> {
    let ring = ["workload={ algorithm = 'ring', placement = 'random' }"];
    let lossy = [
        "fabric={ nodes = 160, oversubscription = 2 }",
        "impairment={ loss = '0.1%', jitter = '2us' }",
    ];
    let six = jobs(
        &[LLAMA_ON_2048, DEEPSEEK, TENANT, TENANT, TENANT, TENANT],
        "random",
    );
    let packed_step = [JITTER, &jobs(&[LLAMA_ON_16384], "packed")];
    let lossy_step = [
        "fabric={ oversubscription = [1, 7], routing = 'ecmp' }",
        "impairment={ loss = 1e-6, jitter = '1us' }",
        &jobs(&[LLAMA_ON_16384], "random"),
    ];
    let largest = ["fabric={ nodes = 16384, leaf_downlinks = 64, pod_leaves = 64 }"];
    vec![
        row("flow: ring of 4,096, scattered", B200_RAILS, &ring),
        row(
            "flow: all-to-all of 4,096",
            B200_RAILS,
            &["workload.op=all-to-all"],
        ),
        row("flow: loss and jitter on 1,280", DGX, &lossy),
        row(
            "flow: Llama on 2,048, scattered",
            B200_RAILS,
            &[&jobs(&[LLAMA_ON_2048], "random")],
        ),
        row(
            "flow: DeepSeek on 1,024, scattered",
            B200_RAILS,
            &[&jobs(&[DEEPSEEK], "random")],
        ),
        row("flow: six jobs on 4,096", B200_RAILS, &[&six]),
        row("flow: Llama on 16,384, packed", H100_RAILS, &packed_step),
        row("flow: Llama on 16,384, scattered", H100_RAILS, &lossy_step),
        row("flow: all-reduce on 131,072", H100_RAILS, &largest),
        row(
            "flow: permutation of 10,240",
            HOSTS,
            &[FLOW, PERMUTATION, "fabric.nodes=10240"],
        ),
        row(
            "flow: permutation of 102,400",
            HOSTS,
            &[FLOW, PERMUTATION, "fabric.nodes=102400"],
        ),
    ]
}

fn time(row: &Row) -> Result<(), Box<dyn std::error::Error>> {
    let mut scenario = fabricsim::Scenario::from_toml(row.base)?;
    for setting in &row.settings {
        let (key, value) = setting.split_once('=').ok_or("a setting lacks `=`")?;
        scenario.set(key, value)?;
    }
    let mut times_s = Vec::new();
    let mut json = String::new();
    while times_s.len() < RUNS && times_s.iter().sum::<f64>() < ENOUGH_S {
        let started = Instant::now();
        json = scenario.simulate()?.to_json();
        times_s.push(started.elapsed().as_secs_f64());
    }
    let best_s = times_s.into_iter().fold(f64::INFINITY, f64::min);
    let result: serde_json::Value = serde_json::from_str(&json)?;
    let level = result["engine"]["level"].as_str().unwrap_or_default();
    let events = result["counters"]["events"].as_f64().unwrap_or_default() / 1e6;
    print!("{:<38} {best_s:>6.2} s {events:>8.2} M events", row.name);
    if level == "packet" {
        let hops = result["counters"]["packet_hops"]
            .as_f64()
            .unwrap_or_default();
        print!(" {:>6.1} M packet hops/s", hops / best_s / 1e6);
    }
    if !row.name.starts_with(level) {
        print!(" at the {level} level");
    }
    println!();
    Ok(())
}

/// The library has no studies, so these rows go through the binary.
const STUDIES: [(&str, &str); 2] = [
    (
        "flow: the loss that 512 GPUs tolerate",
        "plan llama-on-512.toml --vary impairment.loss --max-slowdown 5%",
    ),
    (
        "layout: Llama 3 70B on 512",
        "layout llama-on-512.toml --free all",
    ),
];

fn time_study(name: &str, command: &str) -> Result<(), Box<dyn std::error::Error>> {
    let started = Instant::now();
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_fabricsim"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/scenarios"))
        .args(command.split(' '))
        .env("RAYON_NUM_THREADS", "1")
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    println!("{name:<38} {:>6.2} s", started.elapsed().as_secs_f64());
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let wanted = arguments
        .find(|argument| !argument.starts_with('-'))
        .unwrap_or_default();
    for row in [packet_rows(), chunk_rows(), flow_rows()].iter().flatten() {
        if row.name.contains(&wanted) {
            time(row)?;
        }
    }
    for (name, command) in STUDIES {
        if name.contains(&wanted) {
            time_study(name, command)?;
        }
    }
    Ok(())
}
