//! The `[tuning]` values that can be fitted, and the rows of a log that each of them governs.

use crate::scenario::{Algorithm, LibraryModel, Op, ScaleUp, Tuning};
use crate::study::accept::trial::{Compared, Trial};
use crate::units::{Bytes, Duration, Share, significant};

/// From this size up, rates set the time.
pub(crate) const LARGE: Bytes = Bytes(64 << 20);
/// Up to this size, latencies set the time.
pub(super) const SMALL: Bytes = Bytes(64 << 10);
/// Fitted values are rounded to this many digits, which is more than a log supports.
pub(super) const DIGITS: i32 = 3;

pub(super) struct Parameter {
    pub(super) key: &'static str,
    pub(super) quantity: Quantity,
    /// Whether this parameter mostly sets the time of a row.
    pub(super) governs: fn(&Trial<'_>, &Compared<'_>) -> bool,
    pub(super) get: fn(&Tuning) -> f64,
    pub(super) set: fn(&mut Tuning, f64),
}

/// An efficiency governs the large rows that have this bottleneck. Some efficiencies are optional
/// and others are not, and the conversions suit both.
macro_rules! efficiency {
    ($key:ident, $bottleneck:expr) => {
        Parameter {
            key: stringify!($key),
            quantity: Quantity::Share,
            governs: |trial, compared| {
                compared.row.size >= LARGE && Bottleneck::of(trial, compared) == $bottleneck
            },
            get: |tuning| Option::from(tuning.$key).map_or(1.0, |share: Share| share.0),
            set: |tuning, share| tuning.$key = Share(share).into(),
        }
    };
}

/// A latency governs the small rows of runs on one node, or else of runs on several.
macro_rules! latency {
    ($key:ident, spans_nodes: $spans_nodes:literal) => {
        Parameter {
            key: stringify!($key),
            quantity: Quantity::Seconds,
            governs: |trial, compared| {
                compared.row.size <= SMALL && trial.spans_nodes() == $spans_nodes
            },
            get: |tuning| tuning.$key.seconds(),
            set: |tuning, seconds| tuning.$key = Duration::from_seconds(seconds),
        }
    };
}

/// The parameters in the order of fitting. A row depends on the parameter that governs it and on
/// earlier ones.
pub(super) const PARAMETERS: [Parameter; 9] = [
    latency!(launch_latency, spans_nodes: false),
    latency!(network_latency, spans_nodes: true),
    efficiency!(pcie_efficiency, Bottleneck::Pcie),
    efficiency!(scale_up_efficiency, Bottleneck::ScaleUp),
    efficiency!(nvls_efficiency, Bottleneck::Nvls),
    efficiency!(gather_efficiency, Bottleneck::Gathers),
    efficiency!(nic_efficiency, Bottleneck::Nics),
    efficiency!(send_efficiency, Bottleneck::Sends),
    efficiency!(local_send_efficiency, Bottleneck::LocalSends),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Quantity {
    Share,
    Seconds,
}

impl Quantity {
    /// The values to try first, from fast to slow.
    pub(super) fn levels(self) -> &'static [f64] {
        match self {
            Self::Share => &[1.0, 0.7, 0.4, 0.1, 0.01],
            Self::Seconds => &[0.0, 2e-6, 10e-6, 100e-6, 2e-3],
        }
    }

    /// Writes a value as a scenario file would.
    pub(super) fn format(self, value: f64) -> String {
        match self {
            Self::Share => Share(value).to_string(),
            Self::Seconds => format!("{}us", significant(value * 1e6, DIGITS)),
        }
    }
}

/// What mostly limits a large row.
#[derive(PartialEq)]
enum Bottleneck {
    Sends,
    LocalSends,
    Nics,
    Nvls,
    Gathers,
    ScaleUp,
    Pcie,
}

impl Bottleneck {
    fn of(trial: &Trial<'_>, compared: &Compared<'_>) -> Self {
        let scenario = &trial.scenario;
        let is_nccl = scenario.library.model == LibraryModel::Nccl;
        let are_sends = is_nccl && matches!(trial.op(), Op::AllToAll | Op::SendRecv);
        let needs_nics = trial.nodes().len() > scenario.fabric.scale_up_nodes.largest() as usize;
        if are_sends && needs_nics {
            Self::Sends
        } else if are_sends {
            Self::LocalSends
        } else if needs_nics {
            Self::Nics
        } else if is_nccl && compared.algorithm == Some(Algorithm::Nvls) {
            Self::Nvls
        } else if is_nccl && matches!(trial.op(), Op::AllGather | Op::ReduceScatter) {
            Self::Gathers
        } else if scenario.node.scale_up() == ScaleUp::None {
            Self::Pcie
        } else {
            Self::ScaleUp
        }
    }
}
