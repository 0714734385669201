//! A scheduler's view of a fabric: who hangs below which switch, with no word on cables.

use super::fabric::{Cable, End, Fabric, Host};
use super::{MAX_DEVICES, Notes};
use crate::error::{Error, Result};
use crate::import::some_of;
use crate::units::Ratio;

#[derive(Default)]
pub(super) struct Tree {
    /// Each host, and the switches that list it.
    pub(super) hosts: Vec<(String, Vec<usize>)>,
    /// Each switch, and those above it.
    pub(super) switches: Vec<(String, Vec<usize>)>,
    /// Every switch, after all those below it.
    pub(super) bottom_up: Vec<usize>,
}

impl Tree {
    /// Gives each switch as much capacity up as it has down, or at the leaves that over `oversubscription`.
    pub(super) fn cable(
        self,
        nics: usize,
        oversubscription: Option<Ratio>,
        notes: &mut Notes,
    ) -> Result<Fabric> {
        if nics == 0 {
            return Err(Error::input(
                "the node file has no NIC to cable; take the dump where the NICs are visible",
            ));
        }
        if self.hosts.len() * nics > MAX_DEVICES {
            return Err(Error::input(format!(
                "that is past the limit of {MAX_DEVICES} NICs; import fewer hosts"
            )));
        }
        let shared: Vec<&str> = self
            .hosts
            .iter()
            .filter(|host| host.1.len() > 1)
            .map(|host| &*host.0)
            .collect();
        // Where most hosts are listed several times the leaves are rails; a few such hosts are slips of the pen.
        let has_rails = 2 * shared.len() > self.hosts.len();
        if !shared.is_empty() {
            let choice = if has_rails {
                "their NICs are spread over them"
            } else {
                "the first one is kept"
            };
            notes.push(format!(
                "listed under several switches: {}; assumed: {choice}",
                some_of(shared)
            ));
        }

        let (mut cables, mut below) = (Vec::new(), vec![0.0; self.switches.len()]);
        for (host, (_, leaves)) in self.hosts.iter().enumerate() {
            for adapter in 0..nics {
                let leaf = leaves[if has_rails {
                    adapter * leaves.len() / nics
                } else {
                    0
                }];
                cables.push(Cable::new(End::Nic { host, adapter }, End::Switch(leaf)));
                below[leaf] += 1.0 / oversubscription.map_or(1.0, |ratio| ratio.0);
            }
        }
        let (access, mut is_rounded) = (cables.len(), false);
        for &switch in &self.bottom_up {
            let parents = &self.switches[switch].1;
            for &parent in parents {
                let share: f64 = below[switch] / parents.len() as f64;
                let count = (share - 1e-6).ceil().max(1.0);
                is_rounded |= share > 0.0 && count - share > 1e-6;
                below[parent] += share;
                cables.push(Cable {
                    count: count as usize,
                    ..Cable::new(End::Switch(switch), End::Switch(parent))
                });
            }
        }
        if cables.len() > access && oversubscription.is_none() {
            notes.push(
                "assumed: uplinks that never block, as Slurm counts no cables; --oversubscription sets it".into(),
            );
        }
        if is_rounded {
            notes.push(
                "uplinks are rounded up to whole cables, so some switches have more capacity up"
                    .into(),
            );
        }
        let host = |(name, _)| Host {
            name,
            adapters: vec![String::new(); nics],
        };
        let (hosts, switches) = (
            self.hosts.into_iter().map(host),
            self.switches.into_iter().map(|(name, _)| name),
        );
        Ok(Fabric {
            hosts: hosts.collect(),
            switches: switches.collect(),
            cables,
            ..Fabric::default()
        })
    }
}
