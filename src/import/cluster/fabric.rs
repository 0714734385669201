//! A fabric cable by cable, as a file describes it.

use crate::units::{Duration, Rate, Share};
use petgraph::unionfind::UnionFind;
use std::collections::HashMap;

pub(super) struct Host {
    pub(super) name: String,
    /// The NICs' device names, in order; empty ones where the file has none.
    pub(super) adapters: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum End {
    Nic { host: usize, adapter: usize },
    Switch(usize),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Cable {
    pub(super) ends: [End; 2],
    pub(super) rate: Option<Rate>,
    pub(super) latency: Option<Duration>,
    pub(super) loss: Share,
    pub(super) count: usize,
}

impl Cable {
    pub(super) fn new(a: End, b: End) -> Self {
        Self {
            ends: [a.min(b), a.max(b)],
            rate: None,
            latency: None,
            loss: Share(0.0),
            count: 1,
        }
    }

    pub(super) fn has_nic(&self) -> bool {
        matches!(self.ends[0], End::Nic { .. })
    }
}

/// What a fabric file says about the inside of its hosts.
pub(super) struct Server {
    pub(super) gpus: usize,
    /// Per GPU.
    pub(super) scale_up: Option<(Rate, Duration)>,
}

#[derive(Default)]
pub(super) struct Fabric {
    pub(super) hosts: Vec<Host>,
    pub(super) switches: Vec<String>,
    pub(super) cables: Vec<Cable>,
    pub(super) server: Option<Server>,
    pub(super) is_infiniband: bool,
    /// Another simulator's input is complete as it stands, and gets no presets unless the user names them.
    pub(super) is_from_simulator: bool,
}

impl Fabric {
    /// The hosts in order round the ring, if like cables join them in one and there is no switch.
    pub(super) fn ring_order(&self) -> Option<Vec<usize>> {
        let (first, count) = (self.cables.first()?, self.hosts.len());
        let mut neighbours = vec![Vec::new(); count];
        for cable in &self.cables {
            let [
                End::Nic {
                    host: a,
                    adapter: 0,
                },
                End::Nic {
                    host: b,
                    adapter: 0,
                },
            ] = cable.ends
            else {
                return None;
            };
            if (Cable {
                ends: first.ends,
                count: 1,
                ..*first
            }) != (Cable {
                ends: first.ends,
                ..*cable
            }) {
                return None;
            }
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        if count < 3
            || neighbours
                .iter()
                .any(|both| both.len() != 2 || both[0] == both[1])
        {
            return None;
        }
        let step = |&(at, next): &(usize, usize)| {
            let after = neighbours[next].iter().find(|&&other| other != at)?;
            (next != 0).then_some((next, *after))
        };
        let order: Vec<usize> = std::iter::successors(Some((0, neighbours[0][0])), step)
            .map(|(at, _)| at)
            .collect();
        (order.len() == count).then_some(order)
    }

    /// For each host, the separate networks that its NICs lead into. Hosts do not forward, so they join none.
    pub(super) fn networks_of_hosts(&self, cables: &[Cable]) -> Vec<Vec<usize>> {
        let direct = self.switches.len();
        let mut networks = UnionFind::<usize>::new(direct + 1);
        for cable in cables {
            if let [End::Switch(a), End::Switch(b)] = cable.ends {
                networks.union(a, b);
            }
        }
        let mut of_hosts = vec![Vec::new(); self.hosts.len()];
        for cable in cables {
            let network = if let End::Switch(switch) = cable.ends[1] {
                networks.find_mut(switch)
            } else {
                direct
            };
            for end in cable.ends {
                if let End::Nic { host, .. } = end {
                    of_hosts[host].push(network);
                }
            }
        }
        for networks in &mut of_hosts {
            networks.sort_unstable();
            networks.dedup();
        }
        of_hosts
    }
}

/// Hands out names that links and selectors can tell apart.
#[derive(Default)]
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    pub(super) fn unique(&mut self, wanted: &str) -> String {
        let is_awkward =
            |letter: char| letter.is_whitespace() || letter.is_control() || "/*?".contains(letter);
        let words: Vec<&str> = wanted
            .split(is_awkward)
            .filter(|word| !word.is_empty())
            .collect();
        let base = if words.is_empty() {
            "unnamed".to_owned()
        } else {
            words.join("-")
        };
        let mut name = base.clone();
        while self.0.contains_key(&name) {
            let uses = self.0.entry(base.clone()).or_default();
            *uses += 1;
            name = format!("{base}~{}", *uses + 1);
        }
        self.0.insert(name.clone(), 0);
        name
    }
}
