//! The inside of a node, as a file describes it.

use super::gpus::Guess;
use super::{MAX_PER_NODE, Notes, slowest};
use crate::error::{Error, Result};
use crate::import::some_of;
use crate::units::Rate;

/// The most that `node.cpus` takes.
const MAX_CPUS: usize = 16;

/// What a PCIe device is plugged into.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Hub {
    Cpu(usize),
    Switch(usize),
}

/// A device's PCIe link towards the CPU.
#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    pub(super) hub: Hub,
    pub(super) rate: Option<Rate>,
}

pub(super) struct Nic {
    pub(super) name: String,
    pub(super) rate: Option<Rate>,
    pub(super) slot: Slot,
}

/// The links between a node's GPUs.
pub(super) enum ScaleUp {
    /// The file does not say.
    Unstated,
    /// The file shows that there are none.
    Absent,
    /// Each GPU has this many links into the switches.
    Switched(Vec<u32>),
    Direct(Vec<GpuPair>),
}

/// Two GPUs, and the number of links between them.
pub(super) struct GpuPair {
    pub(super) gpus: [usize; 2],
    pub(super) links: u32,
}

impl ScaleUp {
    /// The number of links that one GPU has.
    pub(super) fn links_of(&self, gpu: usize) -> u32 {
        match self {
            Self::Unstated | Self::Absent => 0,
            Self::Switched(counts) => counts[gpu],
            Self::Direct(pairs) => pairs
                .iter()
                .filter(|pair| pair.gpus.contains(&gpu))
                .map(|pair| pair.links)
                .sum(),
        }
    }
}

/// A PCIe link, with its ends named as a scenario names them.
pub(super) struct PcieLink {
    pub(super) lower: String,
    /// The end that is nearer to the CPU.
    pub(super) upper: String,
    pub(super) rate: Option<Rate>,
}

/// The lower end of a PCIe link.
#[derive(Clone, Copy)]
enum Device {
    Gpu(usize),
    Nic(usize),
    Switch(usize),
}

pub(super) struct Node {
    pub(super) model: Guess,
    pub(super) gpus: Vec<Slot>,
    pub(super) nics: Vec<Nic>,
    /// Each switch is listed after the switch above it.
    pub(super) switches: Vec<Slot>,
    pub(super) cpus: usize,
    pub(super) scale_up: ScaleUp,
    pub(super) gpudirect: bool,
}

impl Node {
    pub(super) fn check_limits(&self) -> Result<(), String> {
        let counts = [self.gpus.len(), self.nics.len(), self.switches.len()];
        if counts.iter().any(|&count| count > MAX_PER_NODE) || self.cpus > MAX_CPUS {
            return Err(format!(
                "a node is limited to {MAX_CPUS} CPUs and {MAX_PER_NODE} devices of each other kind"
            ));
        }
        Ok(())
    }

    /// Keeps the NICs that the user names. A node has one NIC rate, so only the NICs of the rate
    /// with the most total capacity are kept.
    pub(super) fn choose_nics(&mut self, wanted: &[String], notes: &mut Notes) -> Result<()> {
        let is_unknown = |name: &&String| self.nics.iter().all(|nic| nic.name != **name);
        if let Some(unknown) = wanted.iter().find(is_unknown) {
            let known = some_of(self.nics.iter().map(|nic| &nic.name));
            return Err(Error::input(format!(
                "--hca: the node has no `{unknown}`; its NICs are {known}"
            )));
        }
        if !wanted.is_empty() {
            self.nics.retain(|nic| wanted.contains(&nic.name));
        }
        let Some(best) = self.rate_with_most_capacity() else {
            return Ok(());
        };
        let with_rate = |nic: Nic| {
            let rate = nic.rate.map_or("no rate".to_owned(), Rate::in_bits);
            format!("{} ({rate})", nic.name)
        };
        let others: Vec<String> = self
            .nics
            .extract_if(.., |nic| nic.rate != Some(best))
            .map(with_rate)
            .collect();
        if !others.is_empty() {
            notes.push(format!(
                "left out {}: the other NICs run at {}; --hca picks the NICs",
                some_of(others),
                best.in_bits()
            ));
        }
        Ok(())
    }

    fn rate_with_most_capacity(&self) -> Option<Rate> {
        let rates = || self.nics.iter().filter_map(|nic| nic.rate);
        let capacity = |rate: Rate| {
            let count = rates().filter(|&other| other == rate).count();
            rate.0 * count as f64
        };
        rates().max_by(|a, b| capacity(*a).total_cmp(&capacity(*b)))
    }

    /// Without a note, the dump of a faulty node would become the design against which that node
    /// is accepted.
    pub(super) fn note_weak_gpus(&self, notes: &mut Notes) {
        let pcie_rates: Vec<_> = self
            .gpus
            .iter()
            .map(|slot| slot.rate.map(|rate| rate.0))
            .collect();
        note_gpus_below_best("a slower PCIe link", &pcie_rates, notes);
        if let ScaleUp::Switched(counts) = &self.scale_up {
            let nvlinks: Vec<_> = counts.iter().map(|&count| Some(f64::from(count))).collect();
            note_gpus_below_best("fewer NVLinks", &nvlinks, notes);
        }
    }

    pub(super) fn note_far_nics(&self, notes: &mut Notes) {
        let near = self.compute_nics();
        let far = (0..self.nics.len()).filter(|nic| !near.contains(nic));
        let names = some_of(far.map(|nic| &self.nics[nic].name));
        if !names.is_empty() {
            notes.push(format!(
                "no GPU shares a PCIe switch with {names}, so jobs use the other NICs, as NCCL would"
            ));
        }
    }

    /// The PCIe links of the GPUs, then of the NICs, then of the switches that remain.
    pub(super) fn pcie_links(&self) -> Vec<PcieLink> {
        let slots = self.slots_without_needless_switches();
        let switches: Vec<usize> = slots
            .iter()
            .filter_map(|&(device, _)| match device {
                Device::Switch(index) => Some(index),
                _ => None,
            })
            .collect();
        debug_assert!(switches.is_sorted());
        let switch_name = |index: usize| {
            let number = switches.partition_point(|&other| other < index);
            format!("pcie{number}")
        };
        let named = |&(device, slot): &(Device, Slot)| PcieLink {
            lower: match device {
                Device::Gpu(index) => format!("gpu{index}"),
                Device::Nic(index) => format!("nic{index}"),
                Device::Switch(index) => switch_name(index),
            },
            upper: match slot.hub {
                Hub::Cpu(index) => format!("cpu{index}"),
                Hub::Switch(index) => switch_name(index),
            },
            rate: slot.rate,
        };
        slots.iter().map(named).collect()
    }

    /// A switch with nothing below it is dropped. A switch with a single device is
    /// replaced by a direct link.
    fn slots_without_needless_switches(&self) -> Vec<(Device, Slot)> {
        let mut slots = Vec::new();
        for (index, &slot) in self.gpus.iter().enumerate() {
            slots.push((Device::Gpu(index), slot));
        }
        for (index, nic) in self.nics.iter().enumerate() {
            slots.push((Device::Nic(index), nic.slot));
        }
        let first_switch = slots.len();
        // Lower switches come first, so that a switch's devices are final when it is examined.
        for (index, &uplink) in self.switches.iter().enumerate().rev() {
            let mut below: Vec<&mut Slot> = slots
                .iter_mut()
                .map(|(_, slot)| slot)
                .filter(|slot| slot.hub == Hub::Switch(index))
                .collect();
            match below.as_mut_slice() {
                [] => {}
                [only] => {
                    only.hub = uplink.hub;
                    only.rate = slowest([only.rate, uplink.rate].into_iter().flatten());
                }
                _ => slots.push((Device::Switch(index), uplink)),
            }
        }
        slots[first_switch..].reverse();
        slots
    }

    /// The NICs that share a PCIe switch with a GPU, which NCCL prefers. If no NIC does, all
    /// NICs are returned.
    pub(super) fn compute_nics(&self) -> Vec<usize> {
        let gpu_switches: Vec<usize> = self
            .gpus
            .iter()
            .filter_map(|&slot| self.top_switch(slot))
            .collect();
        let is_near_gpu = |&nic: &usize| {
            let top = self.top_switch(self.nics[nic].slot);
            top.is_some_and(|top| gpu_switches.contains(&top))
        };
        let near: Vec<usize> = (0..self.nics.len()).filter(is_near_gpu).collect();
        if near.is_empty() {
            (0..self.nics.len()).collect()
        } else {
            near
        }
    }

    /// The last switch on the way from a slot to its CPU.
    fn top_switch(&self, slot: Slot) -> Option<usize> {
        let mut top = None;
        let mut hub = slot.hub;
        while let Hub::Switch(index) = hub {
            top = Some(index);
            hub = self.switches[index].hub;
        }
        top
    }
}

/// `amounts` has an entry for each GPU, where the file gives one.
fn note_gpus_below_best(fault: &str, amounts: &[Option<f64>], notes: &mut Notes) {
    let best = amounts.iter().flatten().copied().fold(0.0, f64::max);
    let weak = (0..amounts.len()).filter(|&gpu| amounts[gpu].is_some_and(|amount| amount < best));
    let names = some_of(weak.map(|gpu| format!("gpu{gpu}")));
    if !names.is_empty() {
        notes.push(format!(
            "{fault} than the other GPUs: {names}; the scenario keeps this, so `accept` will treat \
             it as the design"
        ));
    }
}
