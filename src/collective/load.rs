//! What each algorithm asks of the links, by formula. The closed forms and NCCL's choice both rest on it.

use super::{Call, Layout, tree};
use crate::scenario::{Algorithm, Op};

/// Bytes are in multiples of the collective's size. Hops are those of the longest chain of messages.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    /// Through the busiest GPU's links within its island, and through the busiest island's NICs.
    pub(crate) inner_bytes: f64,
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
        let (ranks, islands) = (f64::from(layout.members()), layout.islands.len() as f64);
        let (width, others) = (f64::from(layout.largest_island()), |count: f64| {
            (count - 1.0) / count
        });
        let passes = if call.op == Op::AllReduce { 2.0 } else { 1.0 };
        let load = |bytes: [f64; 2], hops: [f64; 2]| Self {
            inner_bytes: if width > 1.0 { bytes[0] } else { 0.0 },
            outer_bytes: if islands > 1.0 { bytes[1] } else { 0.0 },
            inner_hops: if width > 1.0 { hops[0] } else { 0.0 },
            outer_hops: if islands > 1.0 { hops[1] } else { 0.0 },
            is_serial: false,
        };
        match algorithm {
            Algorithm::Auto | Algorithm::Ring => {
                let (steps, bytes) = (passes * (ranks - 1.0), call.op.bus_factor(layout.members()));
                let outer = if islands > 1.0 {
                    steps * islands / ranks
                } else {
                    0.0
                };
                load([bytes; 2], [steps - outer, outer])
            }
            Algorithm::Direct => match call.op {
                Op::SendRecv => load(
                    [1.0, f64::from(layout.channels)],
                    [f64::from(islands == 1.0), 1.0],
                ),
                Op::Broadcast | Op::Reduce => {
                    let outer = (ranks - width) * f64::from(layout.channels);
                    load([width - 1.0, outer], [f64::from(islands == 1.0), 1.0])
                }
                _ => {
                    // A relayed message crosses the sender's island too.
                    let inner = if layout.relays_direct_sends() {
                        others(width)
                    } else {
                        (width - 1.0) / ranks
                    };
                    load(
                        [passes * inner, passes * width * (ranks - width) / ranks],
                        [passes * f64::from(islands == 1.0), passes],
                    )
                }
            },
            Algorithm::Hierarchical => {
                let (active, folding) = (
                    f64::from(layout.smallest_island()),
                    (width / f64::from(layout.smallest_island())).ceil() - 1.0,
                );
                let hops = [
                    2.0 * (active - 1.0 + folding.min(1.0)),
                    2.0 * (islands - 1.0),
                ];
                Self {
                    is_serial: true,
                    ..load(
                        [2.0 * (others(active) + folding), 2.0 * others(islands)],
                        hops,
                    )
                }
            }
            Algorithm::HalvingDoubling => {
                let (rounds, is_folded) =
                    (ranks.log2().floor(), !layout.members().is_power_of_two());
                let folding = if is_folded {
                    if call.op == Op::AllReduce {
                        2.0
                    } else {
                        1.0 + 1.0 / ranks
                    }
                } else {
                    0.0
                };
                let fold_hops = 2.0 * f64::from(is_folded);
                // Folded pairs are neighbours, which halves the players of the first islands.
                let inner_rounds = if islands == 1.0 {
                    rounds
                } else {
                    (width.log2().floor() - f64::from(is_folded)).max(0.0)
                };
                let (near, far) = (inner_rounds.exp2(), (rounds - inner_rounds).exp2());
                let crowding = if is_folded {
                    (width / near).min(2.0)
                } else {
                    1.0
                };
                let (mut bytes, mut hops) = (
                    [passes * others(near), passes * others(far) * crowding],
                    [passes * inner_rounds, passes * (rounds - inner_rounds)],
                );
                bytes[usize::from(width == 1.0)] += folding;
                hops[usize::from(width == 1.0)] += fold_hops;
                Self {
                    is_serial: true,
                    ..load(bytes, hops)
                }
            }
            Algorithm::Tree | Algorithm::Nvls | Algorithm::NvlsTree | Algorithm::Sharp => {
                let (inner_bytes, inner_hops) = match reduces_in_hubs {
                    true => (
                        if call.op == Op::AllReduce {
                            1.0 + 1.0 / width
                        } else {
                            1.0
                        },
                        1.0,
                    ),
                    // With a chain from each GPU, every GPU is at the end of two.
                    false if layout.largest_island() <= layout.channels.max(2) => {
                        (2.0 * others(width), 2.0 * (width - 1.0))
                    }
                    false => (2.0, 2.0 * (width - 1.0)),
                };
                let (outer_bytes, outer_hops) =
                    match (algorithm, tree::load_and_depth(layout.islands.len() as u32)) {
                        (Algorithm::Tree | Algorithm::NvlsTree, (bytes, depth)) => {
                            (bytes, 2.0 * f64::from(depth))
                        }
                        _ => (1.0, 1.0),
                    };
                load([inner_bytes, outer_bytes], [inner_hops, outer_hops])
            }
        }
    }

    /// The time that the bytes take, given the time that one whole buffer takes on each kind of link.
    pub(crate) fn transfer_s(&self, inner_s: f64, outer_s: f64) -> f64 {
        let time = |bytes: f64, buffer_s: f64| if bytes > 0.0 { bytes * buffer_s } else { 0.0 };
        let (inner, outer) = (
            time(self.inner_bytes, inner_s),
            time(self.outer_bytes, outer_s),
        );
        if self.is_serial {
            inner + outer
        } else {
            inner.max(outer)
        }
    }
}
