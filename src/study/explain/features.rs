//! What a scenario may have and the formula lacks, and how to take each such feature away.

use crate::scenario::{Auto, FabricKind, JobOrder, LibraryModel, Routing, Scenario};
use crate::units::{Bytes, Duration, Rate, Share};

pub(super) struct Feature {
    /// The feature's name in reports.
    pub(super) cause: &'static str,
    pub(super) meaning: &'static str,
    /// It is also given the index of the workload that is explained.
    pub(super) remove: fn(&mut Scenario, usize),
}

/// The features in the order in which they are added. Where two interact, the later one is charged.
///
/// Impairments are emptied and never dropped, because their place in the list keys their random
/// draws.
pub(super) const FEATURES: &[Feature] = &[
    Feature {
        cause: "software",
        meaning: "the library's protocols, slices and latency",
        remove: |scenario, _| scenario.library.model = LibraryModel::Textbook,
    },
    Feature {
        cause: "efficiency",
        meaning: "links deliver less than their nominal rate",
        remove: |scenario, _| {
            scenario.tuning.nic_efficiency = Share::WHOLE;
            scenario.tuning.pcie_efficiency = Share::WHOLE;
            scenario.tuning.scale_up_efficiency = Share::WHOLE;
        },
    },
    Feature {
        cause: "headers",
        meaning: "packet headers",
        remove: |scenario, _| scenario.transport.header = Bytes(0),
    },
    Feature {
        cause: "window",
        meaning: "a fixed limit on bytes in flight",
        remove: |scenario, _| {
            scenario.transport.window = Auto::Auto;
            scenario.transport.queue_pair_window = None;
        },
    },
    Feature {
        cause: "oversubscription",
        meaning: "uplinks or links between sites with too little capacity",
        remove: |scenario, _| {
            scenario.fabric.site_bandwidth = None;
            remove_oversubscription(scenario);
        },
    },
    Feature {
        cause: "routing",
        meaning: "path collisions, compared with even spraying",
        remove: |scenario, _| scenario.fabric.routing = Routing::Spray,
    },
    Feature {
        cause: "workloads",
        meaning: "the other workloads",
        remove: remove_other_workloads,
    },
    Feature {
        cause: "slow-links",
        meaning: "links with less rate or more latency",
        remove: |scenario, _| {
            for impairment in &mut scenario.impairments {
                impairment.bandwidth_share = Share::WHOLE;
                impairment.latency = Duration::ZERO;
            }
        },
    },
    Feature {
        cause: "nic-cache",
        meaning: "queue pairs that miss the NIC's cache",
        remove: |scenario, _| scenario.transport.queue_pair_cache = None,
    },
    Feature {
        cause: "congestion",
        meaning: "finite buffers, flow control and congestion control",
        remove: |scenario, _| {
            scenario.fabric.buffer = Default::default();
            scenario.fabric.shared_buffer = Default::default();
            scenario.transport.flow_control = Default::default();
            scenario.transport.congestion_control = Default::default();
            scenario.transport.pfc = Default::default();
        },
    },
    Feature {
        cause: "jitter",
        meaning: "random delay",
        remove: |scenario, _| {
            for impairment in &mut scenario.impairments {
                impairment.jitter = None;
            }
        },
    },
    Feature {
        cause: "loss",
        meaning: "lost packets and their recovery",
        remove: |scenario, _| {
            for impairment in &mut scenario.impairments {
                impairment.remove_loss();
            }
        },
    },
    Feature {
        cause: "faults",
        meaning: "links that go down and NICs that stall",
        remove: |scenario, _| {
            for impairment in &mut scenario.impairments {
                impairment.down = false;
                impairment.stalled = false;
            }
        },
    },
    Feature {
        cause: "stragglers",
        meaning: "late or slow ranks",
        remove: |scenario, _| scenario.stragglers.clear(),
    },
];

fn remove_oversubscription(scenario: &mut Scenario) {
    let lane_rate = scenario.lane_rate();
    let fabric = &mut scenario.fabric;
    let mut removed = Vec::new();
    for ratio in &mut fabric.oversubscription.0 {
        let excess = ratio.0.max(1.0);
        ratio.0 /= excess;
        removed.push(excess);
    }

    // Switches of a given size have no ports for more uplinks, so their uplinks get faster instead.
    let was_oversubscribed = removed.iter().any(|&ratio| ratio > 1.0);
    if fabric.ports_at(lane_rate).is_none() || !was_oversubscribed {
        return;
    }
    fabric.switch_ports = fabric.ports_at(lane_rate);
    fabric.switch_capacity = None;
    let Some(nic_rate) = scenario.node.nic_bandwidth else {
        return;
    };
    let faster_uplink = |tier: usize| {
        let rate = match fabric.uplink_bandwidth.0.get(tier) {
            Some(rate) => rate.0,
            None => nic_rate.0 / f64::from(fabric.planes),
        };
        // In a tree, each tier carries what the one below lets through.
        let lowest_tier = if fabric.kind == FabricKind::Dragonfly {
            tier
        } else {
            0
        };
        let factor: f64 = removed.iter().take(tier + 1).skip(lowest_tier).product();
        Rate(rate * factor)
    };
    fabric.uplink_bandwidth.0 = vec![faster_uplink(0), faster_uplink(1)];
}

/// Keeps only the subject, and the workloads that it waits for.
fn remove_other_workloads(scenario: &mut Scenario, subject: usize) {
    let order = JobOrder::of(&scenario.workloads);
    let is_kept = |&job: &usize| job == subject || order.precedes(job, subject);
    let last = (0..scenario.workloads.len())
        .rfind(is_kept)
        .unwrap_or(subject);
    scenario.workloads.truncate(last + 1);
    scenario.left_out = (0..last).filter(|job| !is_kept(job)).collect();
}
