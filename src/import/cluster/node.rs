//! The inside of a node, as a file describes it.

use super::gpus::Guess;
use super::{MAX_PER_NODE, Notes};
use crate::error::{Error, Result};
use crate::import::some_of;
use crate::units::Rate;

/// The most that `node.cpus` takes.
const MAX_CPUS: usize = 16;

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

pub(super) enum ScaleUp {
    Unstated,
    Absent,
    /// Each GPU's links into the switches.
    Switched(Vec<u32>),
    /// Pairs of GPUs, and the links between them.
    Direct(Vec<([usize; 2], u32)>),
}

pub(super) struct Node {
    pub(super) model: Guess,
    pub(super) gpus: Vec<Slot>,
    pub(super) nics: Vec<Nic>,
    /// A switch comes after the one above it.
    pub(super) switches: Vec<Slot>,
    pub(super) cpus: usize,
    pub(super) scale_up: ScaleUp,
    pub(super) gpudirect: bool,
}

impl Node {
    pub(super) fn check_limits(&self) -> Result<(), String> {
        if self
            .gpus
            .len()
            .max(self.nics.len())
            .max(self.switches.len())
            > MAX_PER_NODE
            || self.cpus > MAX_CPUS
        {
            return Err(format!(
                "a node is limited to {MAX_CPUS} CPUs and {MAX_PER_NODE} devices of each other kind"
            ));
        }
        Ok(())
    }

    /// Keeps the NICs that the user names, and of those the kind with the most capacity: a node has one NIC rate.
    pub(super) fn choose_nics(&mut self, wanted: &[String], notes: &mut Notes) -> Result<()> {
        if let Some(unknown) = wanted
            .iter()
            .find(|name| self.nics.iter().all(|nic| nic.name != **name))
        {
            let known = some_of(self.nics.iter().map(|nic| &nic.name));
            return Err(Error::input(format!(
                "--hca: the node has no `{unknown}`; its NICs are {known}"
            )));
        }
        self.nics
            .retain(|nic| wanted.is_empty() || wanted.contains(&nic.name));
        let capacity = |rate: Rate| {
            rate.0
                * self
                    .nics
                    .iter()
                    .filter(|nic| nic.rate == Some(rate))
                    .count() as f64
        };
        let best = self
            .nics
            .iter()
            .filter_map(|nic| nic.rate)
            .max_by(|a, b| capacity(*a).total_cmp(&capacity(*b)));
        let others: Vec<Nic> = self.nics.extract_if(.., |nic| nic.rate != best).collect();
        if let (Some(best), false) = (best, others.is_empty()) {
            let rated = |nic: &Nic| {
                format!(
                    "{} ({})",
                    nic.name,
                    nic.rate.map_or("no rate".to_owned(), Rate::in_bits)
                )
            };
            let (others, best) = (some_of(others.iter().map(rated)), best.in_bits());
            notes.push(format!(
                "left out {others}: the other NICs run at {best}; --hca picks the NICs"
            ));
        }
        Ok(())
    }

    /// A dump of a faulty node would otherwise become the design against which that node is accepted.
    pub(super) fn note_weak_gpus(&self, notes: &mut Notes) {
        let pcie = self
            .gpus
            .iter()
            .map(|slot| slot.rate.map(|rate| rate.0))
            .collect();
        let nvlinks = match &self.scale_up {
            ScaleUp::Switched(counts) => {
                counts.iter().map(|&count| Some(f64::from(count))).collect()
            }
            _ => Vec::new(),
        };
        for (what, amounts) in [("a slower PCIe link", pcie), ("fewer NVLinks", nvlinks)] {
            let best = amounts.iter().flatten().copied().fold(0.0, f64::max);
            let weak =
                (0..amounts.len()).filter(|&gpu| amounts[gpu].is_some_and(|amount| amount < best));
            let weak = some_of(weak.map(|gpu| format!("gpu{gpu}")));
            if !weak.is_empty() {
                notes
                    .push(format!("{what} than the others, and kept so, which `accept` will take as designed: {weak}"));
            }
        }
    }

    /// The PCIe links by the names of their ends. A switch with one device below it is only a longer link.
    pub(super) fn pcie_links(&self) -> Vec<([String; 2], Option<Rate>)> {
        let gpus = self
            .gpus
            .iter()
            .enumerate()
            .map(|(index, slot)| (format!("gpu{index}"), *slot));
        let nics = self
            .nics
            .iter()
            .enumerate()
            .map(|(index, nic)| (format!("nic{index}"), nic.slot));
        let mut links: Vec<(String, Slot)> = gpus.chain(nics).collect();
        let mut kept = Vec::new();
        for (index, &above) in self.switches.iter().enumerate().rev() {
            let mut below = links
                .iter_mut()
                .filter(|(_, slot)| slot.hub == Hub::Switch(index));
            match (below.next(), below.next()) {
                (None, _) => {}
                (Some((_, only)), None) => {
                    let slower = [only.rate, above.rate]
                        .into_iter()
                        .flatten()
                        .min_by(|a, b| a.0.total_cmp(&b.0));
                    *only = Slot {
                        hub: above.hub,
                        rate: slower,
                    };
                }
                _ => {
                    links.push((format!("#{index}"), above));
                    kept.insert(0, index);
                }
            }
        }
        let switch = |index: usize| format!("pcie{}", kept.partition_point(|&other| other < index));
        links[self.gpus.len() + self.nics.len()..].reverse();
        let named = |(name, slot): (String, Slot)| {
            let lower = name
                .strip_prefix('#')
                .and_then(|index| index.parse().ok())
                .map_or(name.clone(), switch);
            let upper = match slot.hub {
                Hub::Cpu(index) => format!("cpu{index}"),
                Hub::Switch(index) => switch(index),
            };
            ([lower, upper], slot.rate)
        };
        links.into_iter().map(named).collect()
    }

    /// The NICs that share a PCIe switch with a GPU, which NCCL prefers; all of them if there are none.
    pub(super) fn compute_nics(&self) -> Vec<usize> {
        let top_switch = |slot: &Slot| {
            let switch = |hub| {
                if let Hub::Switch(index) = hub {
                    Some(index)
                } else {
                    None
                }
            };
            std::iter::successors(switch(slot.hub), |&index| switch(self.switches[index].hub))
                .last()
        };
        let with_gpus: Vec<usize> = self.gpus.iter().filter_map(top_switch).collect();
        let is_near = |&index: &usize| {
            top_switch(&self.nics[index].slot).is_some_and(|top| with_gpus.contains(&top))
        };
        let near: Vec<usize> = (0..self.nics.len()).filter(is_near).collect();
        if near.is_empty() {
            (0..self.nics.len()).collect()
        } else {
            near
        }
    }
}
