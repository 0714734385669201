//! The packet level against the reference simulator of Ultra Ethernet. Nothing is fitted to it.
//!
//! The times are those of ultraethernet/uet-htsim@40ccb05, as means over its seeds.

use crate::Result;
use crate::spread::Spread;
use fabricsim::Scenario;
use serde::Deserialize;
use std::path::Path;

#[derive(Deserialize)]
struct Row {
    pattern: String,
    hosts: u32,
    senders: u32,
    leaf_downlinks: u32,
    pod_leaves: u32,
    oversubscription: u32,
    buffer_bytes: u64,
    flow_bytes: u64,
    controller: String,
    path_choice: String,
    last_us: f64,
    mean_us: f64,
}

impl Row {
    /// The keys of the workload that say who sends to whom.
    fn flows(&self) -> String {
        let hosts = self.hosts;
        match self.pattern.as_str() {
            "incast" => {
                let senders = format!("{}-{}", hosts - self.senders, hosts - 1);
                format!("pattern = 'incast', ranks = '0,{senders}'")
            }
            "all-to-all" => {
                let flow = |from: u32, ahead: u32| {
                    format!("{{ from = {from}, to = {} }}", (from + ahead) % hosts)
                };
                let flows: Vec<String> = (0..hosts)
                    .flat_map(|from| (1..hosts).map(move |ahead| flow(from, ahead)))
                    .collect();
                format!("flows = [{}]", flows.join(", "))
            }
            pattern => format!("pattern = '{pattern}'"),
        }
    }

    /// The errors of the last flow's finish and of the mean one.
    fn errors(&self) -> Result<[f64; 2]> {
        let mut scenario = Scenario::from_toml(&format!(
            "include = 'ultra-ethernet'
             repeats = 3
             engine.level = 'packet'
             node.nic_bandwidth = '400Gbps'
             # The reference has ideal NICs.
             tuning.nic_efficiency = 1
             transport.nic_latency = 0
             fabric = {{ kind = 'fat-tree', latency = '1us' }}
             workload = {{ kind = 'flows', {} }}",
            self.flows()
        ))?;
        for (key, value) in [
            ("fabric.nodes", self.hosts.to_string()),
            ("fabric.leaf_downlinks", self.leaf_downlinks.to_string()),
            ("fabric.pod_leaves", self.pod_leaves.to_string()),
            ("fabric.oversubscription", self.oversubscription.to_string()),
            ("fabric.buffer", self.buffer_bytes.to_string()),
            ("workload.size", self.flow_bytes.to_string()),
            ("transport.congestion_control", self.controller.clone()),
            ("transport.path_choice", self.path_choice.clone()),
        ] {
            scenario.set(key, &value)?;
        }
        let outcome = scenario.simulate()?;
        let json: serde_json::Value = serde_json::from_str(&outcome.to_json())?;
        let mean_s = json["flow_stats"]["mean_s"].as_f64().ok_or("no flows")?;
        Ok([
            outcome.time_s * 1e6 / self.last_us - 1.0,
            mean_s * 1e6 / self.mean_us - 1.0,
        ])
    }
}

pub(crate) fn table(path: &Path) -> Result<String> {
    let mut errors = Vec::new();
    for row in csv::Reader::from_path(path)?.deserialize() {
        errors.push(Row::errors(&row?)?);
    }
    let mut table = "| Finish of | Cases | Median error | 90th percentile |\n".to_owned();
    table += "|---|--:|--:|--:|\n";
    for (column, name) in ["The last flow", "The mean flow"].iter().enumerate() {
        let spread = Spread::of(errors.iter().map(|both| both[column]));
        table += &format!(
            "| {name} | {} | {:.1}% | {:.1}% |\n",
            errors.len(),
            100.0 * spread.median,
            100.0 * spread.p90
        );
    }
    Ok(table)
}
