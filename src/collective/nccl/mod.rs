//! NCCL: how its tuner picks an algorithm and a protocol, and what the pick then costs.
//!
//! The two are apart on purpose. The tuner goes by NCCL's own tables, and so may pick what is not
//! the quickest. The cost goes by NCCL's rules for channels and chunks, and by the constants that
//! the presets' `[tuning]` tables fit to measurements.
//!
//! File names in the comments are under `src/` in NCCL 2.30.

mod channels;
mod chunks;
mod cost;
mod releases;
mod search;
mod sends;
mod tables;
mod tuner;

use super::{Call, Choice, Layout};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, NcclVersion, Op, Protocol, Scenario, Tuning};
use search::Rings;

/// The ranks of a call, and the settings under which NCCL runs on them.
#[derive(Clone, Copy)]
struct Communicator<'a> {
    fabric: &'a Fabric<'a>,
    layout: &'a Layout,
    rings: Rings,
}

impl<'a> Communicator<'a> {
    fn new(fabric: &'a Fabric<'a>, layout: &'a Layout) -> Self {
        Self {
            fabric,
            layout,
            rings: Rings::search(fabric.scenario, layout),
        }
    }

    fn scenario(self) -> &'a Scenario {
        self.fabric.scenario
    }

    fn tuning(self) -> &'a Tuning {
        &self.scenario().tuning
    }

    fn is_at_least(self, version: NcclVersion) -> bool {
        self.scenario().library.release().is_at_least(version)
    }

    fn ranks(self) -> f64 {
        f64::from(self.layout.members())
    }

    /// NCCL counts a scale-up domain as one node.
    fn nodes(self) -> usize {
        self.layout.islands.len()
    }

    fn ranks_per_node(self) -> f64 {
        self.ranks() / self.nodes() as f64
    }
}

/// An algorithm, and the protocol that it runs under.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Method {
    algorithm: Algorithm,
    protocol: Protocol,
}

/// `MAXCHANNELS` (`include/device.h`).
fn most_channels(scenario: &Scenario) -> u32 {
    if scenario
        .library
        .release()
        .is_at_least(releases::MORE_CHANNELS)
    {
        64
    } else {
        32
    }
}

/// What NCCL would pick for a call, with its costs. An error names a key of the workload's table.
pub(super) fn choose(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Result<Choice> {
    let communicator = Communicator::new(fabric, layout);
    let methods = allowed_methods(communicator, call)?;
    let expected_s = |method: &Method| tuner::expected_s(communicator, call, *method);
    let method = match methods[..] {
        [only] => only,
        _ => methods
            .into_iter()
            .min_by(|one, other| expected_s(one).total_cmp(&expected_s(other)))
            .expect("every call has a method"),
    };
    Ok(cost::price(communicator, call, method))
}

/// The algorithms among which NCCL's tuner picks for a call.
pub(crate) fn tuner_algorithms(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Vec<Algorithm> {
    algorithms(Communicator::new(fabric, layout), call)
}

fn allowed_methods(communicator: Communicator<'_>, call: Call) -> Result<Vec<Method>> {
    let methods_of = |algorithms: Vec<Algorithm>| {
        let mut methods = Vec::new();
        for algorithm in algorithms {
            let protocols = protocols(communicator, call, algorithm).into_iter();
            methods.extend(protocols.map(|protocol| Method {
                algorithm,
                protocol,
            }));
        }
        methods
    };
    let methods = methods_of(algorithms(communicator, call));
    if !methods.is_empty() {
        return Ok(methods);
    }
    let rings = methods_of(vec![Algorithm::Ring]);
    if !rings.is_empty() && !communicator.is_at_least(releases::NO_FALLBACK) {
        return Ok(rings);
    }
    let op = call.op;
    let function = op.nccl_name();
    Err(Error::input(format!(
        "NCCL_ALGO and NCCL_PROTO in library.env leave no algorithm for {op} on these {} ranks, \
         so NCCL fails; allow an algorithm, for example by adding `;{function}:ring` to NCCL_ALGO",
        communicator.layout.members()
    )))
}

fn algorithms(communicator: Communicator<'_>, call: Call) -> Vec<Algorithm> {
    if call.algorithm != Algorithm::Auto {
        return vec![call.algorithm];
    }
    let Communicator { layout, .. } = communicator;
    let spans_nodes = communicator.nodes() > 1;
    let has_nvls =
        layout.has_nvls(communicator.scenario()) && communicator.is_at_least(releases::NVLS);
    let mut usual = vec![Algorithm::Ring];
    let mut on_request = Vec::new();
    match call.op {
        Op::AllToAll | Op::SendRecv => return vec![Algorithm::Direct],
        Op::Broadcast | Op::Reduce => {}
        Op::AllGather | Op::ReduceScatter => {
            if layout.largest_island() == 1 && communicator.is_at_least(releases::PAT) {
                usual.push(Algorithm::Pat);
            }
            if has_nvls && !spans_nodes {
                on_request.push(Algorithm::Nvls);
            }
        }
        Op::AllReduce => {
            usual.push(Algorithm::Tree);
            if spans_nodes {
                on_request.push(Algorithm::Sharp);
            }
            if has_nvls && spans_nodes {
                on_request.push(Algorithm::Nvls);
                if communicator.is_at_least(releases::NVLS_TREE) {
                    usual.push(Algorithm::NvlsTree);
                }
            } else if has_nvls {
                usual.push(Algorithm::Nvls);
            }
        }
    }
    let allowed = &communicator.scenario().library.restrictions.algorithms;
    allowed.among(call.op, usual, &on_request)
}

fn protocols(communicator: Communicator<'_>, call: Call, algorithm: Algorithm) -> Vec<Protocol> {
    use Algorithm::{Direct, Nvls, NvlsTree, Pat, Ring, Sharp, Tree};
    let library = &communicator.scenario().library;
    let allowed = &library.restrictions.protocols;
    let usual = match (algorithm, library.protocol) {
        // These know only the Simple protocol. The tuner leaves them out if that is not allowed.
        (Nvls | NvlsTree | Sharp | Pat, _) if call.algorithm != Algorithm::Auto => {
            return vec![Protocol::Simple];
        }
        (Nvls | NvlsTree | Sharp | Pat, Protocol::Auto) => {
            return allowed.among(call.op, vec![Protocol::Simple], &[]);
        }
        (Nvls | NvlsTree | Sharp | Pat, Protocol::Ll | Protocol::Ll128) => return Vec::new(),
        // `NCCL_PROTO` has no say in sends.
        (Direct, Protocol::Auto) => return vec![communicator.send_protocol(call)],
        (Ring | Tree, Protocol::Auto) if allows_ll128(communicator) => {
            vec![Protocol::Ll, Protocol::Ll128, Protocol::Simple]
        }
        (_, Protocol::Auto) => vec![Protocol::Ll, Protocol::Simple],
        (_, protocol) => return vec![protocol],
    };
    allowed.among(call.op, usual, &[Protocol::Ll128])
}

/// LL128 needs stores of 128 bytes to stay whole, which a CPU's PCIe root does not promise.
fn allows_ll128(communicator: Communicator<'_>) -> bool {
    let node = &communicator.scenario().node;
    let passes_cpu = !node.gpudirect || node.pcie_switches == Some(0);
    communicator.layout.is_scale_up() && (communicator.nodes() == 1 || !passes_cpu)
}
