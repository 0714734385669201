//! Finds the keys that cannot affect a scenario, so that a user who sets one can be warned.

use super::{LibraryModel, Scenario};

/// The keys of `tuning` that only the `nccl` library model reads.
const NCCL_TUNING_KEYS: &[&str] = &[
    "gather_efficiency",
    "send_efficiency",
    "local_send_efficiency",
    "nvls_tree_efficiency",
    "nvls_slice_cost",
    "local_send_bandwidth",
    "fence_latency",
    "cpu",
    "sharp_efficiency",
    "generation",
    "channel_bandwidth",
    "send_bandwidth",
    "tree_bandwidth",
    "nvls_tree_bandwidth",
    "ll_bandwidth",
    "tree_slice_cost",
    "launch_latency",
    "start_latency",
    "hop_latency",
    "network_latency",
    "step_latency",
];

/// Full keys, each with the reason why it has no effect.
#[derive(Default)]
pub(super) struct IdleKeys(Vec<(String, String)>);

impl IdleKeys {
    pub(super) fn add(&mut self, table: &str, keys: &[&str], reason: &str) {
        for key in keys {
            self.0.push((format!("{table}.{key}"), reason.to_owned()));
        }
    }
}

impl Scenario {
    /// The keys that cannot affect this scenario whatever their value, each with the reason.
    pub(crate) fn idle_keys(&self) -> Vec<(String, String)> {
        let mut idle = IdleKeys::default();
        self.node.idle_keys(&mut idle);
        self.engine.idle_keys(&mut idle);
        self.fabric.idle_keys(&mut idle);
        self.transport.idle_keys(&self.fabric, &mut idle);
        if !self.impairments.iter().any(|impairment| impairment.down) {
            idle.add("fabric", &["reroute_after"], "no link goes down");
        }
        if self.fabric.shared_buffer.is_none() {
            idle.add("fabric", &["alpha"], "fabric.shared_buffer is not set");
        }
        if !self.can_lose() {
            let keys = [
                "recovery",
                "timeout",
                "max_timeout",
                "retries",
                "recovery_delay",
                "slow_restart",
            ];
            idle.add(
                "transport",
                &keys,
                "the scenario has no source of packet loss",
            );
        }
        self.idle_variables(&mut idle);
        if self.library.model == LibraryModel::Textbook {
            let reason = "library.model is textbook";
            idle.add("library", &["protocol", "version", "launch"], reason);
            idle.add("tuning", NCCL_TUNING_KEYS, reason);
        }
        for (index, impairment) in self.impairments.iter().enumerate() {
            impairment.idle_keys(&format!("impairment.{index}"), &mut idle);
        }
        for (index, workload) in self.workloads.iter().enumerate() {
            workload.idle_keys(&format!("workload.{index}"), &mut idle);
        }
        for (index, straggler) in self.stragglers.iter().enumerate() {
            straggler.idle_keys(&format!("straggler.{index}"), self, &mut idle);
        }
        idle.0
    }
}
