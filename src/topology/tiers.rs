//! The spines and cores above a row of leaves, on as few switches as can be cabled evenly.
//!
//! A leaf's uplinks are numbered, and uplink i of every leaf in a pod leads to the same spine. So all
//! leaves are cabled alike, and paths between any two have the same capacity. A spine that has ports
//! for several uplinks of each leaf takes several.
//!
//! For example, 4 leaves with 43 uplinks each leave room for 32 uplinks on a spine of 128 ports. That
//! makes 2 spines, which take 22 and 21 cables from each leaf.
//!
//! Without a switch size, each uplink has a switch of its own, and the inventory counts those as if
//! they were packed into switches with twice a leaf's downlinks.

use super::wiring::{CORE, SPINE};
use super::{DeviceId, Wiring};
use crate::units::Rate;

/// The cables that go up from one switch.
#[derive(Clone, Copy)]
pub(super) struct Uplinks {
    pub(super) count: u32,
    pub(super) rate: Rate,
    /// The rate of the ports that the cables take, which is above `rate` if that is scaled.
    pub(super) port_rate: Rate,
}

impl Uplinks {
    fn ports(self, cables: u32) -> Ports {
        Ports {
            cables: cables.into(),
            bytes_per_s: f64::from(cables) * self.port_rate.0,
        }
    }
}

/// What some cables take of a switch.
#[derive(Clone, Copy)]
struct Ports {
    cables: f64,
    bytes_per_s: f64,
}

impl Ports {
    fn and(self, other: Self) -> Self {
        Self {
            cables: self.cables + other.cables,
            bytes_per_s: self.bytes_per_s + other.bytes_per_s,
        }
    }

    fn times(self, times: u32) -> Self {
        Self {
            cables: self.cables * f64::from(times),
            bytes_per_s: self.bytes_per_s * f64::from(times),
        }
    }
}

/// Adds the tiers above the leaves.
pub(super) struct UpperTiers<'a, 'b> {
    pub(super) wiring: &'a mut Wiring<'b>,
    pub(super) leaf_uplinks: Uplinks,
    /// The ports that the inventory gives a switch if the scenario gives no size.
    pub(super) assumed_ports: u32,
}

impl UpperTiers<'_, '_> {
    /// Adds the spines of a single pod, and returns them.
    pub(super) fn add_spines(mut self, leaves: &[DeviceId]) -> Vec<DeviceId> {
        let mut spines = self.add_pod(leaves, self.leaf_uplinks.ports(0));
        spines.dedup();
        spines
    }

    /// Gives each pod its spines, joins the spines of each uplink number by cores, and returns those.
    /// `uplinks` are what a full pod's spine has for one uplink number.
    pub(super) fn add_pods(mut self, pods: &[&[DeviceId]], uplinks: Uplinks) -> Vec<DeviceId> {
        let is_sized = self.is_sized();
        // A short pod needs only its share of a full pod's cables.
        let cables_of = |pod: &[DeviceId], of_full_pod: u32| match is_sized {
            true => {
                (u64::from(of_full_pod) * pod.len() as u64).div_ceil(pods[0].len() as u64) as u32
            }
            false => of_full_pod,
        };
        let core_ports = |of_full_pod: u32| {
            uplinks.ports(pods.iter().map(|pod| cables_of(pod, of_full_pod)).sum())
        };
        let cables_per_core = self.divide(CORE, uplinks.count, core_ports, self.leaf_uplinks.count);
        let mut spines_by_pod = Vec::new();
        for pod in pods {
            let cables_up = cables_per_core.iter().map(|&cables| cables_of(pod, cables));
            spines_by_pod.push(self.add_pod(pod, uplinks.ports(cables_up.sum())));
        }
        let numbers = self.leaf_uplinks.count;
        let numbers_per_core = match cables_per_core[..] {
            [cables] if is_sized => {
                self.divide(CORE, numbers, |times| core_ports(cables).times(times), 1)
            }
            _ => vec![1; numbers as usize],
        };
        let mut all_cores = Vec::new();
        let mut next_number = 0;
        for count in numbers_per_core {
            let cores = self.add_switches(CORE, cables_per_core.len());
            for number in next_number..next_number + count as usize {
                for (pod, spines) in pods.iter().zip(&spines_by_pod) {
                    for (&core, &cables) in cores.iter().zip(&cables_per_core) {
                        for _ in 0..cables_of(pod, cables) {
                            self.wiring.connect(spines[number], core, uplinks.rate);
                        }
                    }
                }
            }
            next_number += count as usize;
            all_cores.extend(cores);
        }
        all_cores
    }

    /// Returns the spine of each uplink number. Each number also takes `ports_up` of its spine.
    fn add_pod(&mut self, leaves: &[DeviceId], ports_up: Ports) -> Vec<DeviceId> {
        let uplinks = self.leaf_uplinks;
        let per_number = uplinks.ports(leaves.len() as u32).and(ports_up);
        let counts = self.divide(SPINE, uplinks.count, |times| per_number.times(times), 1);
        let switches = self.add_switches(SPINE, counts.len());
        let by_number = switches.into_iter().zip(counts);
        let spines: Vec<DeviceId> = by_number
            .flat_map(|(spine, count)| std::iter::repeat_n(spine, count as usize))
            .collect();
        for &leaf in leaves {
            for &spine in &spines {
                self.wiring.connect(leaf, spine, uplinks.rate);
            }
        }
        spines
    }

    /// Divides `count` like items evenly among the fewest switches, and returns how many each gets.
    /// `ports_for` says what so many items take. The division is built `copies` times.
    fn divide(
        &mut self,
        tier: u8,
        count: u32,
        ports_for: impl Fn(u32) -> Ports,
        copies: u32,
    ) -> Vec<u32> {
        if !self.is_sized() {
            let per_switch = (f64::from(self.assumed_ports) / ports_for(1).cables) as u32;
            let wired = count * copies;
            let saved = wired - wired.div_ceil(per_switch.max(1));
            self.wiring.topology.saved_switches[usize::from(tier)] += saved;
            return vec![1; count as usize];
        }
        let fabric = &self.wiring.scenario.fabric;
        let fits = |&items: &u32| {
            let ports = ports_for(items);
            fabric.switch_holds(ports.cables, Rate(ports.bytes_per_s))
        };
        let most = (1..=count).take_while(fits).last().unwrap_or(1);
        let switches = count.div_ceil(most);
        (0..switches)
            .map(|switch| count / switches + u32::from(switch < count % switches))
            .collect()
    }

    fn is_sized(&self) -> bool {
        self.wiring.scenario.fabric.has_switch_size()
    }

    fn add_switches(&mut self, tier: u8, count: usize) -> Vec<DeviceId> {
        (0..count)
            .map(|_| self.wiring.add_tier_switch(tier))
            .collect()
    }
}
