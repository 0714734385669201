//! Settings that cannot work well, found before any run.

use super::Fabric;
use crate::scenario::{FabricKind, FlowControl, Op, WorkloadKind};
use crate::topology::{LinkId, LinkKind};
use crate::units::{Bytes, Rate, Ratio};

/// PCIe counts as a bottleneck if it delivers less than this share of a NIC's rate.
const LEAST_PCIE_SHARE: f64 = 0.95;
/// The downlinks that a leaf is taken to have if the scenario does not say.
const USUAL_LEAF_DOWNLINKS: u32 = 32;

impl Fabric<'_> {
    pub(super) fn warnings(&self) -> Vec<String> {
        let warnings = [
            self.single_gpu(),
            self.distinct_links()
                .find_map(|link| self.unfit_buffer(link)),
            self.short_timeout(),
            self.slow_pcie().or_else(|| self.free_transfers_in_node()),
            self.oversubscribed_all_reduce(),
        ];
        warnings.into_iter().flatten().collect()
    }

    fn single_gpu(&self) -> Option<String> {
        let scenario = self.scenario;
        if scenario.gpus() != 1 || scenario.workloads[0].kind() != WorkloadKind::Collective {
            return None;
        }
        Some("the cluster has one GPU, which sends nothing; set fabric.nodes or node.gpus".into())
    }

    fn unfit_buffer(&self, link: LinkId) -> Option<String> {
        let flow_control = self.scenario.transport.flow_control;
        let thresholds = self.thresholds(link);
        let name = self.topology.link_name(link);
        let needed = Bytes::readable(thresholds.in_flight);
        let key = match self.topology.graph[link].kind {
            LinkKind::BETWEEN_SITES => "fabric.site_buffer",
            _ => "fabric.buffer",
        };
        if thresholds.lacks_headroom() {
            let headroom = Bytes::readable((thresholds.buffer - thresholds.pause).max(0.0));
            return Some(format!(
                "too little PFC headroom: {name} has {headroom} and needs {needed}, so it can \
                 drop packets; raise {key} or lower transport.pfc.pause"
            ));
        }
        if flow_control == FlowControl::Credit && thresholds.buffer < thresholds.in_flight {
            return Some(format!(
                "{name} needs {needed} of flow-control credits to reach its line rate; raise {key}"
            ));
        }
        let longest_queue = thresholds.pause.min(thresholds.buffer);
        if thresholds.mark_all.is_finite() && thresholds.mark_all > longest_queue {
            let mark_all = Bytes::readable(thresholds.mark_all);
            let longest_queue = Bytes::readable(longest_queue);
            let reacts = if flow_control == FlowControl::None {
                "drops"
            } else {
                "pauses"
            };
            return Some(format!(
                "ECN marks every packet only at a queue depth of {mark_all} or more, but {name} \
                 already {reacts} at {longest_queue}; lower transport.dcqcn.kmax"
            ));
        }
        None
    }

    fn short_timeout(&self) -> Option<String> {
        let timeout = self.limits.timeout;
        let round_trip = self.limits.round_trip;
        if timeout >= round_trip {
            return None;
        }
        Some(format!(
            "the timeout of {timeout} is below the longest round trip of {round_trip}; raise \
             transport.timeout"
        ))
    }

    fn slow_pcie(&self) -> Option<String> {
        let topology = &self.topology;
        if topology.nodes <= 1 {
            return None;
        }
        let nic = *topology.own_nics(0).ok()?.first()?;
        let nic_rate = topology.nic_rate(nic);
        let nominal_pcie = topology.inner_rate(topology.gpu(0), nic);
        let pcie = Rate(nominal_pcie.0 * self.scenario.tuning.pcie_efficiency.0);
        if pcie.0 < LEAST_PCIE_SHARE * nic_rate.0 {
            return Some(format!(
                "PCIe limits the NICs: their rate of {nic_rate} is more than the {pcie} that PCIe \
                 delivers to them"
            ));
        }
        None
    }

    fn free_transfers_in_node(&self) -> Option<String> {
        let topology = &self.topology;
        if topology.gpus_per_node <= 1 {
            return None;
        }
        let rate = topology.inner_rate(topology.gpu(0), topology.gpu(1));
        if rate.is_limited() {
            return None;
        }
        let warning = "transfers within a node cost nothing, because no link there has a rate; set \
             node.scale_up_bandwidth or node.pcie_bandwidth";
        Some(warning.into())
    }

    /// A packed ring sends one node's worth out of each leaf, and a scattered one everything.
    fn oversubscribed_all_reduce(&self) -> Option<String> {
        let scenario = self.scenario;
        let ratio = self.total_oversubscription()?;
        let leaf_ports_per_node = if scenario.fabric.kind == FabricKind::FatTree {
            scenario.node.nics().max(1)
        } else {
            1
        };
        let leaf_downlinks = scenario
            .fabric
            .leaf_downlinks
            .unwrap_or(USUAL_LEAF_DOWNLINKS);
        let nodes_per_leaf = leaf_downlinks / leaf_ports_per_node;
        let workload = scenario.workloads.iter().find(|workload| {
            let is_all_reduce = workload
                .collective()
                .is_some_and(|call| call.op == Op::AllReduce);
            is_all_reduce && workload.rank_count(scenario) > nodes_per_leaf * scenario.node.gpus
        })?;
        if ratio <= 1.0 {
            return None;
        }
        let is_slowed = workload.placement.is_scattered() || ratio > f64::from(nodes_per_leaf);
        let effect = if is_slowed {
            "which slows it"
        } else {
            "which a packed ring tolerates, but other placements and algorithms do not"
        };
        Some(format!(
            "the all-reduce crosses an oversubscribed tier at {}, {effect}",
            Ratio(ratio)
        ))
    }

    /// The product of all tiers' oversubscription, if the fabric has tiers with uplinks.
    fn total_oversubscription(&self) -> Option<f64> {
        let settings = &self.scenario.fabric;
        if !settings.has_tiers() {
            return None;
        }
        let tier_of = |link: LinkId| match self.topology.graph[link].kind {
            _ if !self.topology.is_in_site(link) => None,
            LinkKind::Uplink { tier } => Some(usize::from(tier)),
            _ => None,
        };
        let top_tier = self.topology.fabric_links().filter_map(tier_of).max()?;
        let ratios = (0..=top_tier).map(|tier| settings.oversubscription(tier));
        Some(ratios.product())
    }
}
