//! How a GPU reaches another device without the fabric, and by which NICs it enters the fabric.

use super::{Device, DeviceId, DeviceKind, Ends, LinkId, LinkKind, Topology};
use crate::error::{Error, Result};
use crate::units::Rate;
use smallvec::SmallVec;

/// A GPU seldom has more than two NICs to itself.
pub(crate) type OwnNics = SmallVec<[DeviceId; 2]>;

impl Topology {
    /// The cabled NICs that this GPU sends through, which are its even share of its nearest ones.
    pub(crate) fn own_nics(&self, rank: u32) -> Result<OwnNics> {
        let node = self.node_of(rank);
        let own = self
            .plan
            .own_nics(rank % self.gpus_per_node, self.nic_rates_of(node));
        if own.is_empty() {
            let gpu = self.name(self.gpu(rank));
            return Err(Error::input(format!(
                "no route from {gpu}: it reaches no NIC with a cable; add a cable, or leave that \
                 GPU out of the workload"
            )));
        }
        Ok(own.iter().map(|&index| self.nic(node, index)).collect())
    }

    /// Whether a GPU reaches a NIC of its node without passing a CPU.
    pub(crate) fn is_near(&self, rank: u32, nic: DeviceId) -> bool {
        self.plan
            .is_near(rank % self.gpus_per_node, self.rail_of(nic))
    }

    /// The way between two GPUs through their own NICs.
    pub(crate) fn flow_ends(&self, [from, to]: [u32; 2], flow: u32) -> Result<Ends> {
        let mut ends = Ends {
            from: self.gpu(from),
            to: self.gpu(to),
            nics: None,
        };
        if self.domain_of(from) != self.domain_of(to) {
            let mut exit = self.flow_nic(from, flow)?;
            let entry = self.flow_nic(to, flow)?;
            if self.nics_forward {
                // A ring or torus joins only NICs of one index.
                exit = self.nic(self.node_of(from), self.rail_of(entry));
            }
            ends.nics = Some((exit, entry));
        }
        Ok(ends)
    }

    /// A GPU with several NICs gives them to its flows in turn.
    fn flow_nic(&self, rank: u32, flow: u32) -> Result<DeviceId> {
        let nics = self.own_nics(rank)?;
        Ok(nics[flow as usize % nics.len()])
    }

    /// The links from one device to another without the fabric, if there is a way.
    pub(crate) fn inner_path(
        &self,
        from: DeviceId,
        to: DeviceId,
    ) -> Option<smallvec::IntoIter<[LinkId; 6]>> {
        if from == to {
            return Some(SmallVec::new().into_iter());
        }
        let source = &self.graph[from];
        let target = &self.graph[to];
        let source_node = source.node?;
        let target_node = target.node?;
        if source_node == target_node {
            let links = self.path_in_node(source_node, source.place, target.place)?;
            return Some(SmallVec::from_iter(links).into_iter());
        }
        let share_domain =
            self.node_domains[source_node as usize] == self.node_domains[target_node as usize];
        if !(share_domain && is_on_scale_up(source) && is_on_scale_up(target)) {
            return None;
        }
        let switch = self.plan.scale_up_switch()?;
        let up = self.path_in_node(source_node, source.place, switch)?;
        let down = self.path_in_node(target_node, switch, target.place)?;
        Some(SmallVec::from_iter(up.chain(down)).into_iter())
    }

    /// The links between two places of one node.
    fn path_in_node(&self, node: u32, from: u32, to: u32) -> Option<impl Iterator<Item = LinkId>> {
        let first = node as usize * self.plan.link_count();
        let links = self.plan.path(from, to)?;
        Some(
            links
                .iter()
                .map(move |&link| LinkId::new(first + link as usize)),
        )
    }

    /// The scale-up switch that a GPU is cabled to, if it has one.
    pub(crate) fn scale_up_switch(&self, rank: u32) -> Option<DeviceId> {
        self.graph
            .neighbors(self.gpu(rank))
            .find(|&device| self.graph[device].kind == DeviceKind::ScaleUpSwitch)
    }

    /// The rate of the slowest link on `inner_path`, or zero if there is no way.
    pub(crate) fn inner_rate(&self, from: DeviceId, to: DeviceId) -> Rate {
        let Some(links) = self.inner_path(from, to) else {
            return Rate(0.0);
        };
        let rates = links.map(|link| self.graph[link].rate.0);
        Rate(rates.fold(f64::INFINITY, f64::min))
    }

    pub(crate) fn has_scale_up_path(&self, from: DeviceId, to: DeviceId) -> bool {
        let first = self.inner_path(from, to).and_then(|mut links| links.next());
        first.is_some_and(|link| self.graph[link].kind == LinkKind::ScaleUp)
    }

    /// The error for a connection whose ends nothing joins.
    pub(crate) fn no_route(&self, ends: Ends) -> Error {
        let from = self.name(ends.from);
        let to = self.name(ends.to);
        let message = match ends.nics {
            Some((exit, entry)) => format!(
                "no route from {from} to {to} by way of {} and {}: the fabric does not connect \
                 those NICs; add links, or move the ranks",
                self.name(exit),
                self.name(entry)
            ),
            None => format!("no route from {from} to {to}: check node.links"),
        };
        Error::input(message)
    }
}

fn is_on_scale_up(device: &Device) -> bool {
    matches!(device.kind, DeviceKind::Gpu | DeviceKind::ScaleUpSwitch)
}
