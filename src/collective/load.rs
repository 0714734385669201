//! What each algorithm asks of the links, by formula. The closed forms and NCCL's choice both rest
//! on it.

use super::{Call, Layout, program, tree};
use crate::scenario::{Algorithm, Op};

/// Bytes are in multiples of the collective's size. Hops are those of the longest chain of
/// messages.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    /// What passes through the busiest GPU's links within its island.
    pub(crate) inner_bytes: f64,
    /// What passes through the busiest island's NICs.
    pub(crate) outer_bytes: f64,
    pub(crate) inner_hops: f64,
    pub(crate) outer_hops: f64,
    /// Whether inner and outer transfers take turns rather than overlap.
    pub(crate) is_serial: bool,
}

impl Load {
    /// `reduces_in_hubs` says whether scale-up switches do the summing within islands.
    pub(crate) fn of(
        layout: &Layout,
        call: Call,
        algorithm: Algorithm,
        reduces_in_hubs: bool,
    ) -> Self {
        let formulas = Formulas {
            layout,
            op: call.op,
            ranks: f64::from(layout.members()),
            islands: layout.islands.len() as f64,
            width: f64::from(layout.largest_island()),
            passes: if call.op == Op::AllReduce { 2.0 } else { 1.0 },
        };
        let mut load = match algorithm {
            Algorithm::Auto | Algorithm::Ring => formulas.ring(),
            Algorithm::Direct => formulas.direct(),
            Algorithm::Hierarchical => formulas.hierarchical(),
            Algorithm::HalvingDoubling => formulas.halving_doubling(),
            Algorithm::Schedule => program::load(layout, layout.program()),
            Algorithm::Pat => formulas.pat(),
            Algorithm::Tree | Algorithm::Nvls | Algorithm::NvlsTree | Algorithm::Sharp => {
                formulas.tree(algorithm, reduces_in_hubs)
            }
        };
        if formulas.width <= 1.0 {
            load.inner_bytes = 0.0;
            load.inner_hops = 0.0;
        }
        if formulas.islands <= 1.0 {
            load.outer_bytes = 0.0;
            load.outer_hops = 0.0;
        }
        load
    }

    /// The time that the bytes take, given the time that one whole buffer takes on each kind of
    /// link.
    pub(crate) fn transfer_s(&self, inner_s: f64, outer_s: f64) -> f64 {
        let time = |bytes: f64, buffer_s: f64| if bytes > 0.0 { bytes * buffer_s } else { 0.0 };
        let inner = time(self.inner_bytes, inner_s);
        let outer = time(self.outer_bytes, outer_s);
        if self.is_serial {
            inner + outer
        } else {
            inner.max(outer)
        }
    }
}

/// The terms that the algorithms' formulas share.
struct Formulas<'a> {
    layout: &'a Layout,
    op: Op,
    ranks: f64,
    islands: f64,
    /// The members of the largest island.
    width: f64,
    /// An all-reduce moves the data twice: once to sum it, and once to spread the result.
    passes: f64,
}

/// The share of a buffer that belongs to the others, if `count` members divide it.
fn others_share(count: f64) -> f64 {
    (count - 1.0) / count
}

impl Formulas<'_> {
    fn ring(&self) -> Load {
        let steps = self.passes * (self.ranks - 1.0);
        let bytes = self.op.bus_factor(self.layout.members());
        let outer_hops = if self.islands > 1.0 {
            steps * self.islands / self.ranks
        } else {
            0.0
        };
        Load {
            inner_bytes: bytes,
            outer_bytes: bytes,
            inner_hops: steps - outer_hops,
            outer_hops,
            is_serial: false,
        }
    }

    fn direct(&self) -> Load {
        let Self {
            ranks,
            width,
            passes,
            ..
        } = *self;
        let channels = f64::from(self.layout.used_nics());
        let mut load = Load {
            inner_hops: if self.islands == 1.0 { passes } else { 0.0 },
            outer_hops: passes,
            ..Load::default()
        };
        match self.op {
            Op::SendRecv => {
                load.inner_bytes = 1.0;
                load.outer_bytes = channels;
            }
            Op::Broadcast | Op::Reduce => {
                load.inner_bytes = width - 1.0;
                load.outer_bytes = (ranks - width) * channels;
            }
            _ => {
                // A relayed message crosses the sender's island too.
                let inner_share = if self.layout.relays_direct_sends() {
                    others_share(width)
                } else {
                    (width - 1.0) / ranks
                };
                load.inner_bytes = passes * inner_share;
                load.outer_bytes = passes * width * (ranks - width) / ranks;
            }
        }
        load
    }

    fn hierarchical(&self) -> Load {
        let active = f64::from(self.layout.smallest_island());
        let extras_per_member = (self.width / active).ceil() - 1.0;
        Load {
            inner_bytes: 2.0 * (others_share(active) + extras_per_member),
            outer_bytes: 2.0 * others_share(self.islands),
            inner_hops: 2.0 * (active - 1.0 + extras_per_member.min(1.0)),
            outer_hops: 2.0 * (self.islands - 1.0),
            is_serial: true,
        }
    }

    fn halving_doubling(&self) -> Load {
        let Self {
            ranks,
            width,
            passes,
            ..
        } = *self;
        let rounds = ranks.log2().floor();
        let is_folded = !self.layout.members().is_power_of_two();
        // Folded pairs are neighbours, which halves the peers in the first islands.
        let inner_rounds = if self.islands == 1.0 {
            rounds
        } else {
            (width.log2().floor() - f64::from(is_folded)).max(0.0)
        };
        let outer_rounds = rounds - inner_rounds;
        let inner_peers = inner_rounds.exp2();
        let outer_peers = outer_rounds.exp2();
        // An island without folded pairs then holds up to two groups of inner peers.
        let groups_per_island = if is_folded {
            (width / inner_peers).min(2.0)
        } else {
            1.0
        };
        let mut load = Load {
            inner_bytes: passes * others_share(inner_peers),
            outer_bytes: passes * others_share(outer_peers) * groups_per_island,
            inner_hops: passes * inner_rounds,
            outer_hops: passes * outer_rounds,
            is_serial: true,
        };
        if is_folded {
            let fold_bytes = if self.op == Op::AllReduce {
                2.0
            } else {
                1.0 + 1.0 / ranks
            };
            if width == 1.0 {
                load.outer_bytes += fold_bytes;
                load.outer_hops += 2.0;
            } else {
                load.inner_bytes += fold_bytes;
                load.inner_hops += 2.0;
            }
        }
        load
    }

    /// Each island has one member.
    fn pat(&self) -> Load {
        Load {
            outer_bytes: others_share(self.ranks),
            outer_hops: self.ranks.log2().ceil(),
            ..Load::default()
        }
    }

    fn tree(&self, algorithm: Algorithm, reduces_in_hubs: bool) -> Load {
        let width = self.width;
        let inner_bytes = if reduces_in_hubs {
            if self.op == Op::AllReduce {
                1.0 + 1.0 / width
            } else {
                1.0
            }
        } else if self.layout.largest_island() <= self.layout.channels.max(2) {
            // With a chain from each GPU, every GPU is at the end of two.
            2.0 * others_share(width)
        } else {
            2.0
        };
        let mut load = Load {
            inner_bytes,
            outer_bytes: 1.0,
            inner_hops: if reduces_in_hubs {
                1.0
            } else {
                2.0 * (width - 1.0)
            },
            outer_hops: 1.0,
            is_serial: false,
        };
        if matches!(algorithm, Algorithm::Tree | Algorithm::NvlsTree) {
            let islands = self.layout.islands.len() as u32;
            load.outer_bytes = tree::busiest_load(islands);
            load.outer_hops = 2.0 * f64::from(tree::depth(islands));
        }
        load
    }
}
