//! Orders in which rings visit the GPUs of one island, so that together they use all of its
//! links.

use crate::topology::{LinkKind, Topology};
use crate::units::Rate;

/// Beyond this the search is hopeless, and rings keep the order of the ranks.
const MOST_GPUS: usize = 16;
const SEARCH_STEPS: u32 = 200_000;
const MOST_LANES_PER_LINK: f64 = 8.0;
/// Narrower lanes make more rings, so they must raise the rate by this factor to be chosen.
const LEAST_GAIN: f64 = 1.001;

#[derive(Debug)]
pub(crate) struct Cycles {
    /// Each order lists positions among the island's members. One is enough behind a switch.
    pub(crate) orders: Vec<Vec<u32>>,
    /// What all orders together pass from each GPU to the next, by the data sheet.
    pub(crate) rate: Rate,
    /// The data sheet's rate of the slowest PCIe link on the way.
    pub(crate) pcie_rate: Rate,
    pub(crate) is_scale_up: bool,
}

pub(super) fn find(topology: &Topology, ranks: &[u32]) -> Cycles {
    let gpu = |position: usize| topology.gpu(ranks[position % ranks.len()]);
    let direct_rate = |a: usize, b: usize| {
        let Some(path) = topology.inner_path(gpu(a), gpu(b)) else {
            return 0.0;
        };
        match *path.as_slice() {
            [link] if topology.graph[link].kind == LinkKind::ScaleUp => topology.graph[link].rate.0,
            _ => 0.0,
        }
    };
    if (3..=MOST_GPUS).contains(&ranks.len()) {
        let rates: Vec<Vec<f64>> = (0..ranks.len())
            .map(|a| (0..ranks.len()).map(|b| direct_rate(a, b)).collect())
            .collect();
        if let Some(cycles) = cover_mesh(&rates) {
            return cycles;
        }
    }
    let hops = || (0..ranks.len()).map(|position| (gpu(position), gpu(position + 1)));
    let hop_rates = hops().map(|(a, b)| topology.inner_rate(a, b).0);
    let links = hops()
        .filter_map(|(a, b)| topology.inner_path(a, b))
        .flatten();
    let pcie_links = links
        .map(|link| &topology.graph[link])
        .filter(|link| link.kind == LinkKind::Pcie);
    Cycles {
        pcie_rate: Rate(
            pcie_links
                .map(|link| link.rate.0)
                .fold(f64::INFINITY, f64::min),
        ),
        orders: vec![(0..ranks.len() as u32).collect()],
        rate: Rate(hop_rates.fold(f64::INFINITY, f64::min)),
        is_scale_up: hops().all(|(a, b)| topology.has_scale_up_path(a, b)),
    }
}

/// Cuts the links into lanes of the slowest one's rate, or of half that, and packs rings into the
/// lanes.
fn cover_mesh(rates: &[Vec<f64>]) -> Option<Cycles> {
    let slowest = rates
        .iter()
        .flatten()
        .copied()
        .filter(|&rate| rate > 0.0)
        .reduce(f64::min)?;
    [slowest, slowest / 2.0]
        .into_iter()
        .map(|lane_rate| pack_rings(rates, lane_rate))
        .filter(|cycles| !cycles.orders.is_empty())
        .reduce(|best, other| {
            if other.rate.0 > best.rate.0 * LEAST_GAIN {
                other
            } else {
                best
            }
        })
}

/// As many rings as the search can fit, if each takes `lane_rate` of every link that it crosses.
fn pack_rings(rates: &[Vec<f64>], lane_rate: f64) -> Cycles {
    // The small addend keeps a rounding error from costing a lane.
    let lanes_of = |rate: &f64| (rate / lane_rate + 1e-6).min(MOST_LANES_PER_LINK) as u32;
    let lanes: Vec<Vec<u32>> = rates
        .iter()
        .map(|row| row.iter().map(lanes_of).collect())
        .collect();
    let lanes_per_gpu = lanes.iter().map(|row| row.iter().sum::<u32>());
    let wanted = lanes_per_gpu.min().unwrap_or(0) as usize;
    let mut search = Search {
        lanes,
        wanted,
        steps_left: SEARCH_STEPS,
        found: Vec::new(),
        best: Vec::new(),
    };
    search.extend(&mut vec![0]);
    Cycles {
        rate: Rate(lane_rate * search.best.len() as f64),
        orders: search.best,
        pcie_rate: Rate::UNLIMITED,
        is_scale_up: true,
    }
}

/// A backtracking search for rings that share no lane.
struct Search {
    /// Free lanes from each GPU to each other.
    lanes: Vec<Vec<u32>>,
    /// No more rings than this can exist.
    wanted: usize,
    steps_left: u32,
    found: Vec<Vec<u32>>,
    best: Vec<Vec<u32>>,
}

impl Search {
    /// Backtracks over ways to finish `path` and add further rings. Returns whether the search is
    /// over.
    fn extend(&mut self, path: &mut Vec<u32>) -> bool {
        if self.best.len() == self.wanted || self.steps_left == 0 {
            return true;
        }
        self.steps_left -= 1;
        let gpus = self.lanes.len();
        let here = path[path.len() - 1] as usize;
        let is_complete = path.len() == gpus;
        let mut options: Vec<usize> = (1..gpus).map(|step| (here + step) % gpus).collect();
        options.retain(|&next| {
            let may_follow = if is_complete {
                next == 0
            } else {
                !path.contains(&(next as u32))
            };
            may_follow && self.lanes[here][next] > 0
        });
        options.sort_by_key(|&next| std::cmp::Reverse(self.lanes[here][next]));
        for next in options {
            self.lanes[here][next] -= 1;
            let is_over = if is_complete {
                self.go_on_after(path)
            } else {
                self.go_on_to(next as u32, path)
            };
            self.lanes[here][next] += 1;
            if is_over {
                return true;
            }
        }
        false
    }

    fn go_on_to(&mut self, next: u32, path: &mut Vec<u32>) -> bool {
        path.push(next);
        let is_over = self.extend(path);
        path.pop();
        is_over
    }

    fn go_on_after(&mut self, ring: &[u32]) -> bool {
        self.found.push(ring.to_vec());
        if self.found.len() > self.best.len() {
            self.best.clone_from(&self.found);
        }
        let is_over = self.extend(&mut vec![0]);
        self.found.pop();
        is_over
    }
}
