//! What users call devices and links.

use super::{Device, DeviceId, LinkId, LinkKind, Topology};

impl Topology {
    /// A name such as `node3/nic0` or `leaf0`, with the host's own name if it has one.
    pub(crate) fn name(&self, device: DeviceId) -> String {
        let Device { node, place, .. } = self.graph[device];
        match node {
            Some(node) => {
                let part = &self.plan.devices[place as usize].name;
                format!("{}/{part}", self.host_name(node))
            }
            None => self.switch_names[place as usize].clone(),
        }
    }

    pub(crate) fn host_name(&self, node: u32) -> String {
        match self.hosts.get(node as usize) {
            Some(host) => host.clone(),
            None => format!("node{node}"),
        }
    }

    /// A name such as `leaf0->spine1`.
    pub(crate) fn link_name(&self, link: LinkId) -> String {
        let (from, to) = self.ends(link);
        format!("{}->{}", self.name(from), self.name(to))
    }

    /// What users call the links of one kind.
    pub(crate) fn tier_name(kind: LinkKind) -> String {
        match kind {
            LinkKind::ScaleUp => "scale-up".to_owned(),
            LinkKind::Pcie => "PCIe".to_owned(),
            LinkKind::Socket => "CPU sockets".to_owned(),
            LinkKind::Access => "NIC links".to_owned(),
            LinkKind::BETWEEN_SITES => "links between sites".to_owned(),
            LinkKind::Uplink { tier: 0 } => "leaf uplinks".to_owned(),
            LinkKind::Uplink { tier: 1 } => "spine uplinks".to_owned(),
            LinkKind::Uplink { tier } => format!("tier {} uplinks", tier + 1),
        }
    }
}
