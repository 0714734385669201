//! Collectives, fabrics, impairments and the command line.

mod algorithms;
mod auto;
mod command_line;
mod congestion;
mod connections;
mod fabrics;
mod flow_level;
mod impairments;
mod nccl;
mod packets;
mod promises;
mod properties;
mod rings;
mod shortcuts;
mod windows;

use crate::common::{number, run};

const RING: &str = r#"
node = { nic_bandwidth = "200Gbps" }
fabric = { kind = "ring", nodes = 8 }
workload = { op = "all-reduce", size = "14GB" }
"#;
const SWITCH: &str = r#"
node = { nic_bandwidth = "400Gbps" }
fabric = { nodes = 8 }
workload = { size = "256MiB" }
"#;
const SERVERS: &str = r#"
node = { gpus = 8, nic_bandwidth = "400Gbps", scale_up_bandwidth = "900GB/s" }
fabric = { kind = "rail", nodes = 8, leaf_downlinks = 16 }
"#;
const LEAVES: &str = r#"
node = { nic_bandwidth = "400Gbps" }
fabric = { kind = "fat-tree", nodes = 64, leaf_downlinks = 8, oversubscription = 4 }
workload = { size = "256MiB" }
"#;

/// In GB/s.
#[track_caller]
fn busbw(scenario: &str, settings: &[&str]) -> f64 {
    number(&run(scenario, settings)["busbw_bytes_per_s"]) / 1e9
}

/// The setting for a workload of these flows, each (from, to, size).
fn flows(list: impl IntoIterator<Item = (u32, u32, &'static str)>) -> String {
    let flows = list
        .into_iter()
        .map(|(from, to, size)| format!("{{ from = {from}, to = {to}, size = '{size}' }}"));
    format!(
        "workload={{ kind = 'flows', flows = [{}] }}",
        flows.collect::<Vec<_>>().join(", ")
    )
}
