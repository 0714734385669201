//! The `node` and `fabric` tables.

use super::{DomainSizes, IdleKeys, OneOrMany, Precision, keywords, within};
use crate::error::{Error, Result};
use crate::units::{Bytes, Distance, Duration, Flops, Rate, Ratio};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;

pub(super) const MAX_GPUS: u32 = 1 << 20;
const MAX_PER_NODE: u32 = 1024;
pub(crate) const MAX_PORTS: u32 = 65_536;
const MAX_CPUS: u32 = 16;
const MAX_PLANES: u32 = 16;
const MAX_SITES: u32 = 64;
const MAX_DIMENSIONS: usize = 8;
const CUBE_MESH_GPUS: u32 = 8;

keywords! {
    /// The scale-up interconnect, such as NVLink, that joins the GPUs of a node in addition to PCIe.
    ScaleUp { Switch = "switch", Mesh = "mesh", CubeMesh = "cube-mesh", None = "none" }
}

keywords! {
    FabricKind {
        Switch = "switch",
        Ring = "ring",
        FatTree = "fat-tree",
        Rail = "rail",
        RailOnly = "rail-only",
        Torus = "torus",
        Dragonfly = "dragonfly",
        Graph = "graph",
    }
}

keywords! {
    /// How traffic is load-balanced over equal-cost paths.
    Routing { Spray = "spray", Ecmp = "ecmp", Static = "static", Adaptive = "adaptive", Entropy = "entropy" }
}

keywords! {
    /// The network presets. A preset is listed after any preset that it includes.
    Network {
        Infiniband = "infiniband",
        Roce = "roce",
        RoceDcqcn = "roce-dcqcn",
        UltraEthernet = "ultra-ethernet",
        Efa = "efa",
        Slingshot = "slingshot",
    }
}

impl Routing {
    /// Whether a connection's packets take all shortest paths.
    pub(crate) fn sprays(self) -> bool {
        matches!(self, Self::Spray | Self::Adaptive | Self::Entropy)
    }
}

/// One or more identical cables between two devices.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cable {
    /// The names of the devices at the two ends. A name that is not a GPU, NIC or CPU is a switch.
    pub(crate) between: [String; 2],
    /// The rate of each cable, per direction.
    pub(crate) bandwidth: Option<Rate>,
    pub(crate) latency: Option<Duration>,
    /// The number of parallel cables.
    pub(crate) count: Option<u32>,
}

/// The hardware of a node (server). All nodes are identical.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Node {
    /// The number of GPUs in each node.
    pub(crate) gpus: u32,
    /// The number of NICs in each node. Default: one per GPU.
    pub(crate) nics: Option<u32>,
    /// The rate of each NIC. Fabric links have this rate unless they are given their own.
    pub(crate) nic_bandwidth: Option<Rate>,
    /// The rate of every PCIe link, or `gen3` to `gen6` for an x16 link of that generation.
    pub(crate) pcie_bandwidth: Option<Rate>,
    /// The latency of each PCIe link.
    pub(crate) pcie_latency: Duration,
    /// The number of PCIe switches in each node. GPUs and NICs are spread evenly over the switches. With 0, GPUs and NICs attach to the CPUs' root ports.
    pub(crate) pcie_switches: Option<u32>,
    /// The number of CPU sockets in each node.
    pub(crate) cpus: u32,
    /// The rate between two CPU sockets, per direction.
    pub(crate) cpu_bandwidth: Option<Rate>,
    /// Whether GPUs write to each other over PCIe directly, rather than through host memory.
    pub(crate) peer_to_peer: bool,
    /// Whether NICs access GPU memory directly (GPUDirect RDMA), rather than through host memory.
    pub(crate) gpudirect: bool,
    pub(crate) scale_up: Option<ScaleUp>,
    /// The scale-up (such as NVLink) bandwidth of each GPU, per direction.
    pub(crate) scale_up_bandwidth: Option<Rate>,
    /// The latency of each scale-up link.
    pub(crate) scale_up_latency: Duration,
    /// The number of peers among which a GPU's `mesh` bandwidth is divided, even if the node has fewer GPUs. Default: the number of other GPUs in the node.
    pub(crate) mesh_peers: Option<u32>,
    /// The peak FLOP/s of one GPU for dense 16-bit arithmetic.
    pub(crate) gpu_flops: Option<Flops>,
    /// The lowest precision that the GPU supports.
    pub(crate) gpu_precision: Precision,
    /// The memory capacity of one GPU.
    pub(crate) gpu_memory: Option<Bytes>,
    /// The peak memory bandwidth of one GPU.
    pub(crate) gpu_memory_bandwidth: Option<Rate>,
    /// An explicit list of the links inside the node. Listed PCIe, socket or scale-up links replace the default links of that type.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) links: Vec<Cable>,
}

impl Default for Node {
    fn default() -> Self {
        Self {
            gpus: 1,
            nics: None,
            nic_bandwidth: None,
            pcie_bandwidth: None,
            pcie_latency: Duration::ZERO,
            pcie_switches: None,
            cpus: 1,
            cpu_bandwidth: None,
            peer_to_peer: true,
            gpudirect: true,
            scale_up: None,
            scale_up_bandwidth: None,
            scale_up_latency: Duration::ZERO,
            mesh_peers: None,
            gpu_flops: None,
            gpu_precision: Precision::Fp4,
            gpu_memory: None,
            gpu_memory_bandwidth: None,
            links: Vec::new(),
        }
    }
}

impl Node {
    pub(crate) fn nics(&self) -> u32 {
        self.nics.unwrap_or(self.gpus)
    }

    pub(crate) fn pcie_switches(&self) -> u32 {
        self.pcie_switches
            .unwrap_or(self.nics().clamp(1, self.gpus))
    }

    pub(crate) fn scale_up(&self) -> ScaleUp {
        match self.scale_up {
            Some(scale_up) => scale_up,
            None if self.scale_up_bandwidth.is_some() => ScaleUp::Switch,
            None => ScaleUp::None,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        within("gpus", self.gpus, 1..=MAX_PER_NODE)?;
        within("nics", self.nics(), 0..=MAX_PER_NODE)?;
        within("pcie_switches", self.pcie_switches(), 0..=MAX_PER_NODE)?;
        within("cpus", self.cpus, 1..=MAX_CPUS)?;
        if self.scale_up() != ScaleUp::None && self.scale_up_bandwidth.is_none() {
            return Err(Error::setting(
                "scale_up",
                "needs a rate; set node.scale_up_bandwidth, such as \"450GB/s\"",
            ));
        }
        if self.scale_up() == ScaleUp::CubeMesh && self.gpus > CUBE_MESH_GPUS {
            return Err(Error::setting(
                "gpus",
                "a cube mesh joins at most 8 GPUs; set node.scale_up = \"switch\"",
            ));
        }
        check_cables(&self.links)
    }

    pub(super) fn idle_keys(&self, idle: &mut IdleKeys) {
        if self.scale_up() == ScaleUp::None && self.links.is_empty() {
            idle.add(
                "node",
                &["scale_up_bandwidth", "scale_up_latency"],
                "the node has no scale-up links",
            );
        }
        if self.cpus == 1 && self.links.is_empty() {
            idle.add("node", &["cpu_bandwidth"], "the node has one CPU");
        }
    }
}

/// The network between the nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Fabric {
    pub(crate) kind: FabricKind,
    /// A network preset that replaces any network preset from `include`. Keys that you set yourself still apply.
    pub(crate) network: Option<Network>,
    /// The number of nodes (servers) in the cluster.
    pub(crate) nodes: u32,
    /// The nodes' host names in order. Selectors and links accept them in place of `node3`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) hosts: Vec<String>,
    /// The number of nodes whose GPUs share one scale-up switch, such as 18 in an NVL72 rack; or a list with the size of each scale-up domain, in node order.
    pub(crate) scale_up_nodes: DomainSizes,
    /// The number of sites (buildings or cities), each with its own fabric. The nodes are divided evenly among the sites, in order.
    pub(crate) sites: u32,
    /// The length of the fibre between each pair of sites. Light takes 5 µs for each kilometre.
    pub(crate) site_distance: Option<Distance>,
    /// The bandwidth between each pair of sites, per direction. Default: the links between sites are non-blocking.
    pub(crate) site_bandwidth: Option<Rate>,
    /// The buffer size of each port on the links between sites. Default: `buffer`.
    pub(crate) site_buffer: Option<Bytes>,
    /// The latency of each fabric link.
    pub(crate) latency: Duration,
    /// The forwarding latency of each switch on a path.
    pub(crate) switch_latency: Duration,
    /// The number of ports on a switch (its radix). Topology keys that are not set are derived from this number.
    pub(crate) switch_ports: Option<u32>,
    /// The total switching capacity of one switch. The port count is this capacity divided by the link rate, up to `switch_ports`.
    pub(crate) switch_capacity: Option<Rate>,
    /// The number of NIC-facing ports on a leaf switch. Default: 32, or 16 in a dragonfly.
    pub(crate) leaf_downlinks: Option<u32>,
    /// The number of leaf switches in a pod. Several pods are joined by a third tier of switches.
    pub(crate) pod_leaves: Option<u32>,
    /// The oversubscription ratio: downlink capacity divided by uplink capacity. One value for the leaves, or a list: leaves, then spines.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) oversubscription: OneOrMany<Ratio>,
    /// The rate of one uplink. One value for the leaves, or a list: leaves, then spines. Default: the NIC rate.
    #[serde(skip_serializing_if = "OneOrMany::is_empty")]
    pub(crate) uplink_bandwidth: OneOrMany<Rate>,
    /// The number of planes (parallel copies of the fabric). Each NIC's rate is split evenly over the planes.
    pub(crate) planes: u32,
    /// The number of nodes along each dimension of a `torus`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) dimensions: Vec<u32>,
    /// The cables of a `graph` fabric.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) links: Vec<Cable>,
    pub(crate) routing: Routing,
    /// The buffer size of each port: an egress buffer in a lossy fabric, or an ingress buffer under flow control. Default: unbounded.
    pub(crate) buffer: Option<Bytes>,
    /// The size of each switch's shared buffer pool, from which all of its queues allocate.
    pub(crate) shared_buffer: Option<Bytes>,
    /// The dynamic threshold of `shared_buffer`: a queue may hold up to alpha times the pool's free bytes.
    pub(crate) alpha: f64,
    /// The routing convergence time: how long routing takes to react when a link goes down or comes back up.
    pub(crate) reroute_after: Duration,
}

impl Default for Fabric {
    fn default() -> Self {
        Self {
            kind: FabricKind::Switch,
            network: None,
            nodes: 1,
            hosts: Vec::new(),
            scale_up_nodes: DomainSizes::All(1),
            sites: 1,
            site_distance: None,
            site_bandwidth: None,
            site_buffer: None,
            switch_ports: None,
            switch_capacity: None,
            uplink_bandwidth: OneOrMany::default(),
            planes: 1,
            dimensions: Vec::new(),
            latency: Duration::ZERO,
            switch_latency: Duration::ZERO,
            leaf_downlinks: None,
            pod_leaves: None,
            oversubscription: OneOrMany::default(),
            links: Vec::new(),
            routing: Routing::Spray,
            buffer: None,
            shared_buffer: None,
            alpha: 1.0,
            reroute_after: Duration::ZERO,
        }
    }
}

impl Fabric {
    /// Rounding must not cost a switch its last port.
    const CAPACITY_SLACK: f64 = 1.0 + 1e-9;

    /// The ratio of a tier's capacity down to its capacity up. Tier 0 is the leaves.
    pub(crate) fn oversubscription(&self, tier: usize) -> f64 {
        self.oversubscription
            .0
            .get(tier)
            .map_or(1.0, |ratio| ratio.0)
    }

    pub(crate) fn has_switch_size(&self) -> bool {
        self.switch_ports.is_some() || self.switch_capacity.is_some()
    }

    /// How many ports of this rate a switch has, if the scenario gives its size.
    pub(crate) fn ports_at(&self, rate: Rate) -> Option<u32> {
        let of_capacity = |capacity: Rate| (capacity.0 / rate.0 * Self::CAPACITY_SLACK) as u32;
        let by_capacity = self.switch_capacity.map(of_capacity);
        let fewest = by_capacity.into_iter().chain(self.switch_ports).min();
        fewest.map(|ports| ports.min(MAX_PORTS))
    }

    /// Whether a switch can take so many cables, whose rates add up to `total`.
    pub(crate) fn switch_holds(&self, cables: f64, total: Rate) -> bool {
        let fits = |capacity: Rate| total.0 <= capacity.0 * Self::CAPACITY_SLACK;
        self.switch_ports
            .is_none_or(|ports| cables <= f64::from(ports))
            && self.switch_capacity.is_none_or(fits)
    }

    pub(crate) fn has_finite_buffers(&self) -> bool {
        let has_site_buffer = self.sites > 1 && self.site_buffer.is_some();
        self.buffer.is_some() || self.shared_buffer.is_some() || has_site_buffer
    }

    /// For each node, the number of its scale-up domain.
    pub(crate) fn node_domains(&self) -> Vec<u32> {
        self.scale_up_nodes.of_nodes(self.nodes)
    }

    /// The nodes of each site.
    pub(crate) fn site_nodes(&self) -> impl Iterator<Item = Range<u32>> {
        let first = |site: u32| site * self.nodes / self.sites;
        (0..self.sites).map(move |site| first(site)..first(site + 1))
    }

    pub(crate) fn has_tiers(&self) -> bool {
        matches!(
            self.kind,
            FabricKind::FatTree | FabricKind::Rail | FabricKind::RailOnly | FabricKind::Dragonfly
        )
    }

    pub(super) fn check(&self, node: &Node) -> Result<()> {
        self.check_ranges(node)?;
        self.check_shape()?;
        self.check_sites()?;
        self.check_hosts()?;
        check_cables(&self.links)
    }

    fn check_ranges(&self, node: &Node) -> Result<()> {
        let max_nodes = MAX_GPUS / node.gpus.max(node.nics());
        within("nodes", self.nodes, 1..=max_nodes)?;
        within("alpha", self.alpha, 0.001..=1000.0)?;
        within(
            "leaf_downlinks",
            self.leaf_downlinks.unwrap_or(1),
            1..=MAX_PORTS,
        )?;
        within("pod_leaves", self.pod_leaves.unwrap_or(1), 1..=MAX_PORTS)?;
        self.scale_up_nodes.check("scale_up_nodes", self.nodes)?;
        within("sites", self.sites, 1..=self.nodes.min(MAX_SITES))?;
        within(
            "switch_ports",
            self.switch_ports.unwrap_or(2),
            2..=MAX_PORTS,
        )?;
        within("planes", self.planes, 1..=MAX_PLANES)?;
        within("dimensions", self.dimensions.len(), 0..=MAX_DIMENSIONS)
    }

    fn check_shape(&self) -> Result<()> {
        if self.planes > 1 && !self.has_tiers() && self.kind != FabricKind::Switch {
            return Err(Error::setting(
                "planes",
                format!("a {} fabric has one plane; remove this key", self.kind),
            ));
        }
        if self.uplink_bandwidth.0.len() > 2 {
            return Err(Error::setting(
                "uplink_bandwidth",
                "give at most two rates: one for the leaves, then one for the spines",
            ));
        }
        if self.oversubscription.0.len() > 2 {
            return Err(Error::setting(
                "oversubscription",
                "give at most two ratios: one for the leaves, then one for the spines",
            ));
        }
        if self.kind == FabricKind::Graph && self.links.is_empty() {
            return Err(Error::setting(
                "kind",
                "a graph fabric needs a list of cables; set fabric.links",
            ));
        }
        Ok(())
    }

    fn check_sites(&self) -> Result<()> {
        if self.sites == 1 {
            return Ok(());
        }
        use FabricKind::{FatTree, Rail, RailOnly, Switch};
        if !matches!(self.kind, Switch | FatTree | Rail | RailOnly) {
            let message = format!(
                "a {} fabric has one site; use switch, fat-tree, rail or rail-only",
                self.kind
            );
            return Err(Error::setting("sites", message));
        }
        let domains = self.node_domains();
        let mut firsts = self.site_nodes().skip(1).map(|nodes| nodes.start as usize);
        if let Some(first) = firsts.find(|&first| domains[first - 1] == domains[first]) {
            let message = format!(
                "a site would begin at node {first}, within a scale-up domain; give each site \
                 whole domains"
            );
            return Err(Error::setting("sites", message));
        }
        Ok(())
    }

    fn check_hosts(&self) -> Result<()> {
        let mut seen = BTreeSet::new();
        for host in &self.hosts {
            let is_new = seen.insert(host);
            if host.is_empty() || host.contains('/') || !is_new {
                let message =
                    format!("`{host}` is not a valid host name; use distinct names without `/`");
                return Err(Error::setting("hosts", message));
            }
        }
        Ok(())
    }

    pub(super) fn idle_keys(&self, idle: &mut IdleKeys) {
        let reason = format!("fabric.kind is {}", self.kind);
        if !self.has_tiers() {
            idle.add(
                "fabric",
                &[
                    "leaf_downlinks",
                    "pod_leaves",
                    "oversubscription",
                    "uplink_bandwidth",
                ],
                &reason,
            );
        }
        if self.kind != FabricKind::Graph {
            idle.add("fabric", &["links"], &reason);
        }
        if self.kind != FabricKind::Torus {
            idle.add("fabric", &["dimensions"], &reason);
        }
        if matches!(self.kind, FabricKind::Ring | FabricKind::Torus) {
            idle.add(
                "fabric",
                &["switch_latency", "switch_ports", "switch_capacity"],
                &reason,
            );
        }
        if self.sites == 1 {
            let keys = ["site_distance", "site_bandwidth", "site_buffer"];
            idle.add("fabric", &keys, "fabric.sites is 1");
        }
        if self.kind == FabricKind::Switch && self.sites == 1 {
            idle.add(
                "fabric",
                &["routing"],
                "a single switch has only one path between any two NICs",
            );
        }
    }
}

fn check_cables(cables: &[Cable]) -> Result<()> {
    for (index, cable) in cables.iter().enumerate() {
        within(
            &format!("links.{index}.count"),
            cable.count.unwrap_or(1),
            1..=MAX_PORTS,
        )?;
        if cable.between[0] == cable.between[1] {
            return Err(Error::setting(
                format!("links.{index}.between"),
                "both ends of the cable are the same device; name two different devices",
            ));
        }
    }
    Ok(())
}
