//! A fabric cable by cable, as a file describes it.

use super::Options;
use crate::units::{Duration, Rate, Share};
use petgraph::unionfind::UnionFind;
use std::collections::HashMap;

pub(super) struct Host {
    pub(super) name: String,
    /// The NICs' device names, in order. A name is empty where the file gives none.
    pub(super) adapters: Vec<String>,
}

/// What a cable is plugged into. NICs sort before switches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum End {
    Nic { host: usize, adapter: usize },
    Switch(usize),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Cable {
    /// The ends are sorted, so a NIC comes first.
    pub(super) ends: [End; 2],
    pub(super) rate: Option<Rate>,
    pub(super) latency: Option<Duration>,
    pub(super) loss: Share,
    /// How many such cables run side by side.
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

    /// Whether the two cables have the same rate, latency and loss.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.rate == other.rate && self.latency == other.latency && self.loss == other.loss
    }
}

/// What a fabric file says about the inside of its hosts.
pub(super) struct Server {
    pub(super) gpus: usize,
    pub(super) scale_up: Option<ScaleUpPort>,
}

impl Server {
    /// A simulator's host is one GPU, unless `--gpus` says otherwise.
    pub(super) fn of_plain_host(options: &Options) -> Option<Self> {
        options.gpus.is_none().then_some(Self {
            gpus: 1,
            scale_up: None,
        })
    }
}

/// All scale-up links of one GPU, taken together.
pub(super) struct ScaleUpPort {
    pub(super) rate: Rate,
    pub(super) latency: Duration,
    /// Whether the links lead directly to the other GPUs, and not to a switch.
    pub(super) is_mesh: bool,
}

/// A fabric that a scenario builds from its `kind`, without a list of links.
pub(super) enum BuiltIn {
    Switch,
    /// The hosts along each side. A ring has one side.
    Torus(Vec<usize>),
}

#[derive(Default)]
pub(super) struct Fabric {
    pub(super) hosts: Vec<Host>,
    pub(super) switches: Vec<String>,
    pub(super) cables: Vec<Cable>,
    pub(super) built_in: Option<BuiltIn>,
    pub(super) server: Option<Server>,
    /// The ids by which a flow list names the endpoints, in rising order, if they are not 0, 1, 2...
    pub(super) endpoint_ids: Option<Vec<usize>>,
    /// The hosts in each of Slurm's blocks, in order. The list is empty if the file has no blocks.
    pub(super) block_sizes: Vec<usize>,
    pub(super) is_infiniband: bool,
    /// Another simulator's input is complete as it stands, and gets no presets unless the user
    /// names them.
    pub(super) is_from_simulator: bool,
}

impl Fabric {
    pub(super) fn add_switch(&mut self, name: String) -> End {
        self.switches.push(name);
        End::Switch(self.switches.len() - 1)
    }

    /// The hosts in ring order, if the listed cables are identical and join all hosts in one ring
    /// without a switch.
    pub(super) fn ring_order(&self) -> Option<Vec<usize>> {
        if self.built_in.is_some() {
            return None;
        }
        let neighbours = self.direct_neighbours()?;
        let has_two = |hosts: &Vec<usize>| hosts.len() == 2 && hosts[0] != hosts[1];
        if self.hosts.len() < 3 || !neighbours.iter().all(has_two) {
            return None;
        }
        let mut order = vec![0];
        let mut previous = 0;
        let mut host = neighbours[0][0];
        while host != 0 {
            order.push(host);
            let next = *neighbours[host].iter().find(|&&other| other != previous)?;
            previous = host;
            host = next;
        }
        // The hosts may form several separate rings.
        if order.len() < self.hosts.len() {
            return None;
        }
        Some(order)
    }

    /// Each host's neighbours, if all cables are single, alike, and join two hosts' first NICs.
    fn direct_neighbours(&self) -> Option<Vec<Vec<usize>>> {
        let host_at = |end: End| match end {
            End::Nic { host, adapter: 0 } => Some(host),
            _ => None,
        };
        let first = self.cables.first()?;
        let mut neighbours = vec![Vec::new(); self.hosts.len()];
        for cable in &self.cables {
            if cable.count != 1 || !cable.is_like(first) {
                return None;
            }
            let a = host_at(cable.ends[0])?;
            let b = host_at(cable.ends[1])?;
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        Some(neighbours)
    }

    /// For each host, the separate networks that its NICs lead into. Hosts do not forward, so a
    /// host never joins two networks into one.
    pub(super) fn networks_of_hosts(&self, cables: &[Cable]) -> Vec<Vec<usize>> {
        // A network is known by one of its switches. All host-to-host cables form one more network.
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
pub(super) struct UniqueNames {
    /// Every name that is taken, and how many suffixes have been tried on it.
    suffixes: HashMap<String, usize>,
}

impl UniqueNames {
    /// A name that is taken gets a suffix: `leaf`, then `leaf~2`.
    pub(super) fn claim(&mut self, wanted: &str) -> String {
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
        while self.suffixes.contains_key(&name) {
            let tried = self.suffixes.entry(base.clone()).or_default();
            *tried += 1;
            name = format!("{base}~{}", *tried + 1);
        }
        self.suffixes.insert(name.clone(), 0);
        name
    }
}
