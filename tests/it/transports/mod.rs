//! Ultra Ethernet, switch buffers, traffic classes, flow studies and other tools' workloads.

mod buffers;
mod flows;
mod imports;
mod ultra_ethernet;

/// Hosts of 12.5 GB/s on one switch.
const SWITCH: &str = "node.nic_bandwidth = '100Gbps'\nfabric = { nodes = 18, latency = '1us' }\n";

/// A workload in an array of them, whose further keys may follow.
fn flows(pairs: impl IntoIterator<Item = (u32, u32)>, size: &str) -> String {
    let flow = |(from, to)| format!("{{ from = {from}, to = {to} }}");
    let flows: Vec<String> = pairs.into_iter().map(flow).collect();
    format!(
        "[[workload]]\nkind = 'flows'\nsize = '{size}'\nflows = [{}]\n",
        flows.join(", ")
    )
}
