//! What NCCL's search of a node finds: a number of rings, and the rate that it plans for each
//! (`graph/search.cc`). The search sees the node alone, and nothing of the fabric.

use super::tables::{GB_PER_S, GenerationTable};
use super::{most_channels, releases};
use crate::collective::Layout;
use crate::scenario::{Generation, Scenario};

/// NCCL plans with this share of PCIe's data-sheet rate (`graph/topo.h`).
const PLANNED_PCIE_SHARE: f64 = 0.762;
/// The search tries slower rings until they have this share of its best rings' rate.
const SLOWEST_SHARE: f64 = 0.49;
/// Rings of this rate are split in two. From Hopper on, more than four rings need twice the rate.
const SPLIT_RATE: f64 = 25.0 * GB_PER_S;
const FEW_RINGS: u32 = 4;
/// The fastest ring between nodes before `releases::FAST_RINGS`, in GB/s.
const OLD_FASTEST_RING: f64 = 48.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Rings {
    pub(super) count: u32,
    /// The rate of one ring, in bytes per second.
    pub(super) rate: f64,
    /// Whether the scale-up links are too slow for a relay in every ring.
    pub(super) must_alternate: bool,
}

impl Rings {
    pub(super) fn search(scenario: &Scenario, layout: &Layout) -> Self {
        let generation = scenario.tuning.generation;
        let table = GenerationTable::of(generation);
        let release = scenario.library.release();
        let spans_nodes = layout.islands.len() > 1;
        let mut rates = if spans_nodes {
            table.ring_rates_between_nodes
        } else {
            table.ring_rates_in_node
        };
        if spans_nodes && !release.is_at_least(releases::FAST_RINGS) {
            rates = &rates[rates.partition_point(|&rate| rate > OLD_FASTEST_RING)..];
        }
        let most = most_channels(scenario) / 2;
        let node = Node {
            inner_rate: planned_inner_rate(scenario, layout),
            nics: spans_nodes.then(|| layout.used_nics()),
            nic_rate: layout.outer_rate.0 / f64::from(layout.used_nics()),
            alternating_width: layout.can_alternate().then(|| layout.largest_island()),
        };
        let mut best: Option<Self> = None;
        for rate in rates.iter().map(|rate| rate * GB_PER_S) {
            if best.is_some_and(|best| rate <= SLOWEST_SHARE * best.rate) {
                break;
            }
            let rings = node.rings_at(rate, most);
            if rings.total_rate() > best.map_or(0.0, Self::total_rate) {
                best = Some(rings);
            }
        }
        let mut rings = best.unwrap_or(Self {
            count: 1,
            rate: node.inner_rate.min(node.nic_rate),
            must_alternate: false,
        });
        let is_old = matches!(generation, Some(Generation::Volta | Generation::Ampere));
        let needs_more = !is_old && rings.count > FEW_RINGS;
        if rings.rate
            >= if needs_more {
                2.0 * SPLIT_RATE
            } else {
                SPLIT_RATE
            }
        {
            let count = most.min(2 * rings.count);
            rings.rate /= f64::from(count.div_ceil(rings.count));
            rings.count = count;
        }
        rings
    }

    pub(super) fn total_rate(self) -> f64 {
        f64::from(self.count) * self.rate
    }
}

/// What NCCL expects of the links from one GPU to the next, in bytes per second.
pub(super) fn planned_inner_rate(scenario: &Scenario, layout: &Layout) -> f64 {
    let share = if layout.is_scale_up() {
        GenerationTable::of(scenario.tuning.generation).planned_scale_up_share
    } else {
        PLANNED_PCIE_SHARE
    };
    share * layout.inner_rate.0
}

/// The rates that the search deals out to rings.
struct Node {
    inner_rate: f64,
    /// There are none if the rings stay in the node.
    nics: Option<u32>,
    nic_rate: f64,
    /// The GPUs of the node, if rings can alternate.
    alternating_width: Option<u32>,
}

impl Node {
    fn rings_at(&self, rate: f64, most: u32) -> Rings {
        // The small addend keeps a rounding error from costing a ring.
        let fitting = |link_rate: f64| (link_rate / rate + 1e-9).min(most.into()) as u32;
        let by_nics = self.nics.map_or(most, |nics| nics * fitting(self.nic_rate));
        let with_relays = fitting(self.inner_rate);
        // An alternating ring spares the link of its last GPU. All GPUs must have a turn at that.
        let spared = self
            .alternating_width
            .map_or(0, |width| with_relays / (width - 1));
        let count = most.min(by_nics).min(with_relays + spared);
        Rings {
            count,
            rate,
            must_alternate: count > with_relays,
        }
    }
}
