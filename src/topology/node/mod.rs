//! The inside of a node, which is the same for every node.

mod listed;
mod paths;
mod standard;

use super::{DeviceKind, Link};
use crate::error::Result;
use crate::scenario::Node;
use std::sync::OnceLock;

/// A device's index in its node: GPUs first, then NICs, then CPUs, then switches.
type Place = u32;
/// From one device to each other one: the indices of the links to take, if there is a way.
type PathsFrom = Vec<Option<Vec<u32>>>;

pub(super) struct NodePlan {
    pub(super) devices: Vec<(DeviceKind, String)>,
    /// Cable `i` is link `2i` forwards and link `2i + 1` backwards.
    pub(super) cables: Vec<([Place; 2], Link)>,
    gpus: u32,
    pub(super) nics: u32,
    peer_to_peer: bool,
    gpudirect: bool,
    paths: Vec<OnceLock<PathsFrom>>,
    /// By GPU, where every NIC has a cable.
    usual_nics: Vec<OnceLock<Vec<u32>>>,
}

impl NodePlan {
    pub(super) fn new(node: &Node) -> Result<Self> {
        let mut plan = Self {
            devices: Vec::new(),
            cables: Vec::new(),
            gpus: node.gpus,
            nics: node.nics(),
            peer_to_peer: node.peer_to_peer,
            gpudirect: node.gpudirect,
            paths: Vec::new(),
            usual_nics: vec![OnceLock::new(); node.gpus as usize],
        };
        plan.add_devices(DeviceKind::Gpu, "gpu", node.gpus);
        plan.add_devices(DeviceKind::Nic, "nic", node.nics());
        plan.add_devices(DeviceKind::Cpu, "cpu", node.cpus);
        let listed = listed::wire(&mut plan, node)?;
        if !listed.pcie {
            standard::wire_pcie(&mut plan, node);
        }
        if !listed.sockets {
            standard::wire_sockets(&mut plan, node);
        }
        if !listed.scale_up {
            standard::wire_scale_up(&mut plan, node);
        }
        plan.paths.resize_with(plan.devices.len(), OnceLock::new);
        Ok(plan)
    }

    /// Returns the place of the first.
    fn add_devices(&mut self, kind: DeviceKind, prefix: &str, count: u32) -> Place {
        let first = self.devices.len() as Place;
        self.devices
            .extend((0..count).map(|index| (kind, format!("{prefix}{index}"))));
        first
    }

    fn kind(&self, place: Place) -> DeviceKind {
        self.devices[place as usize].0
    }

    pub(super) fn scale_up_switch(&self) -> Option<Place> {
        self.devices
            .iter()
            .position(|(kind, _)| *kind == DeviceKind::ScaleUpSwitch)
            .map(|place| place as Place)
    }

    pub(super) fn link_count(&self) -> usize {
        2 * self.cables.len()
    }

    /// A NIC that no cable reaches is absent.
    pub(super) fn has_nic(&self, index: u32) -> bool {
        self.cables
            .iter()
            .any(|(ends, _)| ends.contains(&(self.gpus + index)))
    }

    pub(super) fn path(&self, from: Place, to: Place) -> Option<&[u32]> {
        self.paths[from as usize].get_or_init(|| paths::from(self, from))[to as usize].as_deref()
    }

    /// GPUs with the same nearest NICs divide them among themselves, in order.
    pub(super) fn own_nics(&self, gpu: Place, is_cabled: impl Fn(u32) -> bool) -> Vec<u32> {
        let cabled: Vec<u32> = (0..self.nics).filter(|&index| is_cabled(index)).collect();
        if cabled.len() < self.nics as usize {
            return self.share_nics(gpu, &cabled);
        }
        self.usual_nics[gpu as usize]
            .get_or_init(|| self.share_nics(gpu, &cabled))
            .clone()
    }

    fn share_nics(&self, gpu: Place, cabled: &[u32]) -> Vec<u32> {
        let nearest = |gpu: Place| -> Vec<u32> {
            let distance = |index: u32| self.path(gpu, self.gpus + index).map(<[u32]>::len);
            let least = cabled.iter().filter_map(|&index| distance(index)).min();
            cabled
                .iter()
                .copied()
                .filter(|&index| least.is_some() && distance(index) == least)
                .collect()
        };
        let nics = nearest(gpu);
        if nics.len() <= 1 {
            return nics;
        }
        let sharers: Vec<Place> = (0..self.gpus)
            .filter(|&other| nearest(other) == nics)
            .collect();
        let turn = sharers.partition_point(|&other| other < gpu);
        let first = turn * nics.len() / sharers.len();
        nics[first..((turn + 1) * nics.len() / sharers.len()).max(first + 1)].to_vec()
    }
}
