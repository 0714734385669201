//! What a design buys, for which GPUs and jobs, at which prices, and what it asks of the parts.

use super::Answer;
use crate::report::words::{Sheet, counted, grouped, workload_name, workload_phrase};
use crate::scenario::{CongestionControl, FabricKind, FlowControl, Routing, Scenario};
use crate::units::Rate;

impl Answer<'_> {
    pub(super) fn purchase(&self) -> Sheet {
        let scenario = &self.design.chosen;
        let mut sheet = Sheet::default();
        sheet.line("GPUs", self.gpus_phrase());
        let jobs = (0..scenario.workloads.len()).map(|job| job_phrase(scenario, job));
        sheet.line("jobs", Vec::from_iter(jobs).join("\n"));
        sheet.line("transport", self.transport_phrase());
        sheet.line("tiers", self.tiers_phrase());
        sheet.line("sites", self.sites_phrase());
        sheet.line("needs", self.needs().join("\n"));
        sheet.line("unit prices", prices_phrase(scenario));
        sheet
    }

    fn gpus_phrase(&self) -> String {
        let Scenario { node, fabric, .. } = &self.design.chosen;
        let model = self.design.gpu_preset;
        let model = model.map(|name| format!("{} GPU", name.to_uppercase()));
        let nic_rate = node.nic_bandwidth.unwrap_or(Rate::UNLIMITED).in_bits();
        format!(
            "{} in {}, each with {} of {nic_rate}",
            counted(self.design.chosen.gpus(), model.as_deref().unwrap_or("GPU")),
            counted(fabric.nodes, "node"),
            counted(node.nics(), "NIC"),
        )
    }

    fn transport_phrase(&self) -> String {
        let Scenario {
            transport, fabric, ..
        } = &self.design.chosen;
        let mut parts = Vec::from_iter(self.design.network.map(|network| network.to_string()));
        parts.push(format!("{} routing", fabric.routing));
        parts.push(format!("{} recovery", transport.recovery));
        if !fabric.has_finite_buffers() && !transport.is_ultra_ethernet() {
            parts.push("buffers that are assumed never to fill".to_owned());
        }
        parts.join(", ")
    }

    fn tiers_phrase(&self) -> String {
        let fabric = &self.design.chosen.fabric;
        let inventory = &self.choice.candidate.inventory;
        let capacity = fabric.switch_capacity.map(Rate::in_bits);
        let size = match (capacity, fabric.switch_ports) {
            (Some(capacity), Some(ports)) => format!("{capacity} and up to {ports} ports"),
            (Some(capacity), None) => capacity,
            (None, ports) => counted(ports.unwrap_or(0), "port"),
        };
        let tiers = counted(inventory.tiers as f64, "tier");
        let mut phrase = format!("{tiers} of switches with {size}");
        if let Some(downlinks) = fabric.leaf_downlinks {
            phrase += &format!("; up to {} on a leaf", counted(downlinks, "NIC"));
        }
        let bisection = Rate(inventory.bisection_bytes_per_s).in_bits();
        phrase + &format!("; a bisection of {bisection} each way")
    }

    fn sites_phrase(&self) -> String {
        let fabric = &self.design.chosen.fabric;
        if fabric.sites == 1 {
            return String::new();
        }
        format!(
            "{} sites {} apart, joined by {}; those and their border routers are not in the bill",
            fabric.sites,
            fabric.site_distance.unwrap_or_default(),
            counted(self.choice.candidate.inventory.site_links, "cable"),
        )
    }

    /// What the NICs, the switches and the software must be able to do for the choice's time to hold.
    pub(super) fn needs(&self) -> Vec<String> {
        let scenario = &self.design.chosen;
        let Scenario {
            transport, fabric, ..
        } = scenario;
        let has_paths =
            self.choice.candidate.inventory.tiers > 1 || fabric.planes > 1 || fabric.sites > 1;
        let spreading = match fabric.routing {
            _ if !has_paths => None,
            Routing::Spray | Routing::Adaptive => {
                Some("switches that spread one connection's packets over all paths")
            }
            Routing::Entropy => {
                Some("NICs that vary each packet's entropy, and switches that hash on it")
            }
            Routing::Static => Some("switches with fixed routes by destination"),
            Routing::Ecmp => None,
        };
        let reordering = (has_paths && fabric.routing.sprays())
            .then_some("NICs that accept packets out of order");
        let flow_control = match transport.flow_control {
            FlowControl::None => None,
            FlowControl::Pfc => Some("PFC on every link"),
            FlowControl::Credit => Some("credit-based flow control on every link"),
        };
        let congestion_control = match transport.congestion_control {
            CongestionControl::None => None,
            CongestionControl::Dcqcn => Some("switches that mark with ECN, and NICs with DCQCN"),
            CongestionControl::Nscc | CongestionControl::Rccc => Some(
                "switches that mark with ECN, and NICs with Ultra Ethernet's congestion control",
            ),
        };
        let trimming = transport
            .trims()
            .then_some("switches that trim packets when a queue is full");
        let relaying = (fabric.kind == FabricKind::RailOnly).then_some(
            "NCCL's PXN or the like, since traffic between rails must be relayed inside a node",
        );
        let fixed = [
            spreading,
            reordering,
            flow_control,
            congestion_control,
            trimming,
            relaying,
        ];
        let mut needs: Vec<String> = fixed.into_iter().flatten().map(str::to_owned).collect();
        if fabric.planes > 1 {
            let lanes = format!(
                "{} links of {}",
                fabric.planes,
                scenario.lane_rate().in_bits()
            );
            needs.push(format!(
                "NICs that split into {lanes}, and switch ports of that rate"
            ));
        }
        needs.extend(
            fabric
                .buffer
                .map(|buffer| format!("{buffer} of buffer for each port")),
        );
        needs
    }
}

fn job_phrase(scenario: &Scenario, job: usize) -> String {
    let workload = &scenario.workloads[job];
    let mut phrase = format!(
        "{}, {} placement",
        workload_phrase(scenario, job),
        workload.placement
    );
    if workload.name.is_some() {
        phrase = format!("{}: {phrase}", workload_name(scenario, job));
    }
    if workload.background {
        phrase += ", in the background";
    }
    if !workload.after.is_empty() {
        phrase += &format!(", after {}", workload.after.0.join(" and "));
    }
    phrase
}

fn prices_phrase(scenario: &Scenario) -> String {
    let cost = &scenario.cost;
    let price = |amount: f64| match amount < 1000.0 {
        true => amount.to_string(),
        false => grouped(amount),
    };
    let cables = cost.cable.as_ref().map(|prices| {
        let figures: Vec<String> = prices.figures().iter().copied().map(price).collect();
        match figures.len() {
            1 => figures.concat(),
            _ => format!("{} by tier", figures.join(" and ")),
        }
    });
    let parts = [
        ("a switch", cost.switch.map(price)),
        ("a NIC", cost.nic.map(price)),
        ("a cable", cables),
        ("a GPU hour", cost.gpu_hour.map(price)),
        ("a kilowatt-hour", cost.kilowatt_hour.map(price)),
    ];
    let known = parts
        .into_iter()
        .filter_map(|(part, price)| Some(format!("{part} {}", price?)));
    Vec::from_iter(known).join("; ")
}
