//! What loss and jitter cost: timers, a NIC's recovery, error bars, and the operator's words.

mod causes;
mod intervals;
mod recovery;
mod sensitivity;
mod timers;
mod words;

const LEVELS: [&str; 3] = [
    "engine.level=packet",
    "engine.level=chunk",
    "engine.level=flow",
];

/// 200 MB over one cable of 25 GB/s, which takes 8 ms.
const CABLE: &str = r#"
node.nic_bandwidth = "200Gbps"
fabric = { kind = "ring", nodes = 2, latency = "2us" }
workload = { kind = "flows", flows = [{ from = 0, to = 1, size = "200MB" }] }
"#;

/// One packet over a cable that silently loses everything for 20 ms.
const SILENCE: &str = r#"
node.nic_bandwidth = "200Gbps"
fabric = { kind = "ring", nodes = 2, latency = "2us" }
impairment = { loss = "100%", end = "20ms" }
workload = { kind = "flows", flows = [{ from = 0, to = 1, size = 1000 }] }
"#;
