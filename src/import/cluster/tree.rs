//! A scheduler's view of a fabric: the hosts and switches below each switch, without cables.

use super::fabric::{Cable, End, Fabric, Host};
use super::{MAX_DEVICES, Notes};
use crate::error::{Error, Result};
use crate::import::some_of;
use crate::units::Ratio;

/// Keeps the rounding error in a sum of shares from adding a cable.
const ROUNDING_ERROR: f64 = 1e-6;

/// A host or a switch.
pub(super) struct Member {
    pub(super) name: String,
    /// The indices of the switches directly above this member.
    pub(super) parents: Vec<usize>,
}

pub(super) struct Tree {
    pub(super) hosts: Vec<Member>,
    pub(super) switches: Vec<Member>,
    /// The switches' indices, ordered so that each switch follows all switches below it.
    pub(super) bottom_up: Vec<usize>,
    /// Whether the leaves are Slurm's blocks.
    pub(super) has_blocks: bool,
}

impl Tree {
    /// Gives each switch as much capacity up as it has down. At the leaves, that capacity is
    /// divided by `oversubscription`.
    pub(super) fn into_fabric(
        self,
        nics: usize,
        oversubscription: Option<Ratio>,
        notes: &mut Notes,
    ) -> Result<Fabric> {
        if self.hosts.len() * nics > MAX_DEVICES {
            return Err(Error::input(format!(
                "the cluster is past the limit of {MAX_DEVICES} NICs; import fewer hosts"
            )));
        }
        let has_rails = self.has_rails(notes);
        let mut cables = Vec::new();
        // The capacity that each switch needs upwards, in cables.
        let mut demand = vec![0.0; self.switches.len()];
        for (host, Member { parents, .. }) in self.hosts.iter().enumerate() {
            for adapter in 0..nics {
                let rail = if has_rails {
                    adapter * parents.len() / nics
                } else {
                    0
                };
                let leaf = parents[rail];
                cables.push(Cable::new(End::Nic { host, adapter }, End::Switch(leaf)));
                demand[leaf] += 1.0 / oversubscription.map_or(1.0, |ratio| ratio.0);
            }
        }
        let has_uplinks = self
            .switches
            .iter()
            .any(|switch| !switch.parents.is_empty());
        if has_uplinks && oversubscription.is_none() {
            let note = "assumed: non-blocking uplinks, since Slurm does not count cables; \
                        --oversubscription sets the ratio";
            notes.push(note.to_owned());
        }
        cables.extend(self.uplinks(demand, notes));

        let blocks = self.hosts.chunk_by(|a, b| a.parents[0] == b.parents[0]);
        let block_sizes = blocks.filter(|_| self.has_blocks).map(<[_]>::len).collect();
        let host = |member: Member| Host {
            name: member.name,
            adapters: vec![String::new(); nics],
        };
        Ok(Fabric {
            hosts: self.hosts.into_iter().map(host).collect(),
            switches: self
                .switches
                .into_iter()
                .map(|switch| switch.name)
                .collect(),
            cables,
            block_sizes,
            ..Fabric::default()
        })
    }

    /// Where most hosts are listed under several leaves, those leaves are rails. If only a few
    /// hosts are, the repeats are treated as mistakes.
    fn has_rails(&self, notes: &mut Notes) -> bool {
        let repeated: Vec<&str> = self
            .hosts
            .iter()
            .filter(|host| host.parents.len() > 1)
            .map(|host| host.name.as_str())
            .collect();
        let has_rails = 2 * repeated.len() > self.hosts.len();
        if !repeated.is_empty() {
            let choice = if has_rails {
                "each host's NICs are spread over its switches"
            } else {
                "each host is cabled to the first switch only"
            };
            let hosts = some_of(repeated);
            notes.push(format!(
                "listed under several switches: {hosts}; assumed: {choice}"
            ));
        }
        has_rails
    }

    /// The cables between switches. Each switch divides its `demand` evenly among its parents.
    fn uplinks(&self, mut demand: Vec<f64>, notes: &mut Notes) -> Vec<Cable> {
        let mut cables = Vec::new();
        let mut is_rounded = false;
        for &switch in &self.bottom_up {
            let parents = &self.switches[switch].parents;
            for &parent in parents {
                let share = demand[switch] / parents.len() as f64;
                let count = (share - ROUNDING_ERROR).ceil().max(1.0);
                is_rounded |= share > 0.0 && count - share > ROUNDING_ERROR;
                demand[parent] += share;
                cables.push(Cable {
                    count: count as usize,
                    ..Cable::new(End::Switch(switch), End::Switch(parent))
                });
            }
        }
        if is_rounded {
            let note = "uplinks are rounded up to whole cables, so some switches have more \
                        uplink capacity than the ratio asks for";
            notes.push(note.to_owned());
        }
        cables
    }
}
