//! The inside of a node, which is the same for every node.

mod listed;
mod paths;
mod standard;

use super::{DeviceKind, Link};
use crate::error::Result;
use crate::scenario::Node;
use crate::units::Rate;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

/// A device's index in its node: GPUs first, then NICs, then CPUs, then switches.
type Place = u32;
/// For each device, the indices of the links that lead to it from one start, if there is a way.
type PathsFrom = Vec<Option<Vec<u32>>>;

pub(super) struct NodeDevice {
    pub(super) kind: DeviceKind,
    /// The name within the node, such as `gpu0`.
    pub(super) name: String,
}

pub(super) struct NodeCable {
    pub(super) ends: [Place; 2],
    /// Both directions are alike.
    pub(super) link: Link,
}

/// The devices and cables that every node is a copy of.
pub(super) struct NodePlan {
    pub(super) devices: Vec<NodeDevice>,
    /// Cable `i` is link `2i` forwards and link `2i + 1` backwards.
    pub(super) cables: Vec<NodeCable>,
    gpus: u32,
    pub(super) nics: u32,
    peer_to_peer: bool,
    gpudirect: bool,
    /// The paths from each device, found on first use.
    paths: Vec<OnceLock<PathsFrom>>,
    /// Each GPU's own NICs in a node whose NICs all have a fabric cable, found on first use.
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

    fn add_device(&mut self, kind: DeviceKind, name: String) -> Place {
        self.devices.push(NodeDevice { kind, name });
        self.devices.len() as Place - 1
    }

    /// Adds devices named `prefix0`, `prefix1` and so on, and returns their places.
    fn add_devices(&mut self, kind: DeviceKind, prefix: &str, count: u32) -> Range<Place> {
        let first = self.devices.len() as Place;
        for index in 0..count {
            self.add_device(kind, format!("{prefix}{index}"));
        }
        first..first + count
    }

    fn connect(&mut self, a: Place, b: Place, link: Link) {
        self.cables.push(NodeCable { ends: [a, b], link });
    }

    fn kind(&self, place: Place) -> DeviceKind {
        self.devices[place as usize].kind
    }

    fn places_of(&self, kind: DeviceKind) -> impl Iterator<Item = Place> {
        (0..self.devices.len() as Place).filter(move |&place| self.kind(place) == kind)
    }

    pub(super) fn scale_up_switch(&self) -> Option<Place> {
        self.places_of(DeviceKind::ScaleUpSwitch).next()
    }

    pub(super) fn link_count(&self) -> usize {
        2 * self.cables.len()
    }

    /// A NIC that no cable reaches is absent.
    pub(super) fn has_nic(&self, index: u32) -> bool {
        self.cables
            .iter()
            .any(|cable| cable.ends.contains(&(self.gpus + index)))
    }

    /// The indices of the links from one device to another, if there is a way.
    pub(super) fn path(&self, from: Place, to: Place) -> Option<&[u32]> {
        let paths = self.paths[from as usize].get_or_init(|| paths::from(self, from));
        paths[to as usize].as_deref()
    }

    /// The indices of the NICs that a GPU sends through, of those that have a fabric cable.
    pub(super) fn own_nics(&self, gpu: Place, nic_rates: &[Rate]) -> Cow<'_, [u32]> {
        let is_cabled = |&index: &u32| nic_rates[index as usize].0 > 0.0;
        let share = || {
            let cabled: Vec<u32> = (0..self.nics).filter(is_cabled).collect();
            self.share_nics(gpu, &self.preferred_nics(cabled))
        };
        if (0..self.nics).all(|index| is_cabled(&index)) {
            Cow::Borrowed(self.usual_nics[gpu as usize].get_or_init(share))
        } else {
            Cow::Owned(share())
        }
    }

    /// As in NCCL, a NIC that every GPU reaches only through a CPU is a last resort.
    fn preferred_nics(&self, cabled: Vec<u32>) -> Vec<u32> {
        let is_near_gpu = |&index: &u32| (0..self.gpus).any(|gpu| self.is_near(gpu, index));
        let near: Vec<u32> = cabled.iter().copied().filter(is_near_gpu).collect();
        if near.is_empty() { cabled } else { near }
    }

    /// Whether a GPU reaches the NIC of that index without passing a CPU.
    pub(super) fn is_near(&self, gpu: Place, nic: u32) -> bool {
        let touches_cpu = |&link: &u32| {
            let ends = self.cables[link as usize / 2].ends;
            ends.iter().any(|&end| self.kind(end) == DeviceKind::Cpu)
        };
        self.path(gpu, self.gpus + nic)
            .is_some_and(|path| !path.iter().any(touches_cpu))
    }

    /// GPUs with the same nearest NICs divide them among themselves, in order.
    fn share_nics(&self, gpu: Place, cabled: &[u32]) -> Vec<u32> {
        let nics = self.nearest_nics(gpu, cabled);
        if nics.len() <= 1 {
            return nics;
        }
        let sharers: Vec<Place> = (0..self.gpus)
            .filter(|&other| self.nearest_nics(other, cabled) == nics)
            .collect();
        let position = sharers.partition_point(|&other| other < gpu);
        let first = position * nics.len() / sharers.len();
        let end = (position + 1) * nics.len() / sharers.len();
        // Where GPUs outnumber the NICs, each still gets one.
        nics[first..end.max(first + 1)].to_vec()
    }

    fn nearest_nics(&self, gpu: Place, cabled: &[u32]) -> Vec<u32> {
        let distance = |index: u32| self.path(gpu, self.gpus + index).map(<[u32]>::len);
        let Some(least) = cabled.iter().filter_map(|&index| distance(index)).min() else {
            return Vec::new();
        };
        cabled
            .iter()
            .copied()
            .filter(|&index| distance(index) == Some(least))
            .collect()
    }
}
