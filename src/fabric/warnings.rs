//! Settings that cannot work well, found before any run.

use super::Fabric;
use crate::scenario::{FlowControl, Op, Placement, WorkloadKind};
use crate::topology::LinkKind;
use crate::units::{Bytes, Rate};

impl Fabric<'_> {
    pub(super) fn warnings(&self) -> Vec<String> {
        let pcie = self.slow_pcie().or_else(|| self.free_inside());
        [
            self.lone_rank(),
            self.buffer_doubt(),
            self.short_timeout(),
            pcie,
            self.oversubscribed_all_reduce(),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn lone_rank(&self) -> Option<String> {
        let is_alone = self.scenario.gpus() == 1
            && self.scenario.workloads[0].kind() == WorkloadKind::Collective;
        is_alone.then(|| {
            "the cluster has one GPU, which sends nothing; set fabric.nodes or node.gpus".to_owned()
        })
    }

    fn buffer_doubt(&self) -> Option<String> {
        let flow_control = self.scenario.transport.flow_control;
        self.distinct_links().find_map(|link| {
            let (limits, name) = (self.thresholds(link), self.topology.link_name(link));
            let [needed, pause, marks] = [limits.in_flight, limits.pause.min(limits.buffer), limits.mark_all].map(Bytes::readable);
            if limits.lacks_headroom() {
                let headroom = Bytes::readable((limits.buffer - limits.pause).max(0.0));
                Some(format!("too little PFC headroom: {name} has {headroom} and needs {needed}, so it can drop; raise fabric.buffer or pause earlier"))
            } else if flow_control == FlowControl::Credit && limits.buffer < limits.in_flight {
                Some(format!("{name} needs {needed} of credits to reach its rate; raise fabric.buffer"))
            } else if limits.mark_all.is_finite() && limits.mark_all > limits.pause.min(limits.buffer) {
                let first = if flow_control == FlowControl::None { "drops" } else { "pauses" };
                Some(format!("ECN marks every packet only from {marks}, but {name} {first} at {pause}; lower transport.dcqcn.kmax"))
            } else {
                None
            }
        })
    }

    fn short_timeout(&self) -> Option<String> {
        let (timeout, round_trip) = (self.limits.timeout, self.limits.round_trip);
        (timeout < round_trip).then(|| {
            format!("the timeout of {timeout} is below the longest round trip of {round_trip}; raise transport.timeout")
        })
    }

    fn slow_pcie(&self) -> Option<String> {
        let topology = &self.topology;
        let nic = *topology
            .own_nics(0)
            .ok()
            .filter(|_| topology.nodes > 1)?
            .first()?;
        let (nic_rate, pcie) = (
            topology.nic_rate(nic),
            Rate(
                topology.inner_rate(topology.gpu(0), nic).0
                    * self.scenario.tuning.pcie_efficiency.0,
            ),
        );
        (pcie.0 < 0.95 * nic_rate.0).then(|| {
            format!("the NICs' {nic_rate} is more than the {pcie} that PCIe delivers to them")
        })
    }

    fn free_inside(&self) -> Option<String> {
        let topology = &self.topology;
        let is_free = topology.gpus_per_node > 1
            && !topology
                .inner_rate(topology.gpu(0), topology.gpu(1))
                .is_limited();
        is_free.then(|| {
            "transfers within a node cost nothing; set node.scale_up_bandwidth or node.pcie_bandwidth".to_owned()
        })
    }

    /// A packed ring sends one node's worth out of each leaf, and a scattered one everything.
    fn oversubscribed_all_reduce(&self) -> Option<String> {
        let (scenario, graph) = (self.scenario, &self.topology.graph);
        let tiers = self.topology.fabric_links().map(|link| graph[link].kind);
        let tier = tiers.filter_map(|kind| {
            if let LinkKind::Uplink { tier } = kind {
                Some(usize::from(tier))
            } else {
                None
            }
        });
        let ratio: f64 = (0..=tier.max().filter(|_| scenario.fabric.has_tiers())?)
            .map(|tier| scenario.fabric.oversubscription(tier))
            .product();
        let is_railed = scenario.fabric.kind != crate::scenario::FabricKind::FatTree;
        let nodes_per_leaf = scenario.fabric.leaf_downlinks.unwrap_or(32)
            / if is_railed {
                1
            } else {
                scenario.node.nics().max(1)
            };
        let all_reduces = scenario
            .workloads
            .iter()
            .filter(|w| w.collective().is_some_and(|c| c.op == Op::AllReduce));
        let mut crossing = all_reduces
            .filter(|workload| workload.rank_count(scenario) > nodes_per_leaf * scenario.node.gpus);
        let workload = crossing.next().filter(|_| ratio > 1.0)?;
        let effect = if workload.placement == Placement::Random || ratio > f64::from(nodes_per_leaf)
        {
            "which slows it"
        } else {
            "which a packed ring tolerates, but other placements and algorithms do not"
        };
        Some(format!(
            "the all-reduce crosses an oversubscribed tier at {}, {effect}",
            crate::units::Ratio(ratio)
        ))
    }
}
