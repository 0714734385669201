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
mod sends;
mod tables;
mod tuner;

use super::{Call, Choice, Layout};
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, NcclVersion, Op, Protocol, Scenario, Tuning};

/// The ranks of a call, and the settings under which NCCL runs on them.
#[derive(Clone, Copy)]
struct Communicator<'a> {
    fabric: &'a Fabric<'a>,
    layout: &'a Layout,
}

impl<'a> Communicator<'a> {
    fn scenario(self) -> &'a Scenario {
        self.fabric.scenario
    }

    fn tuning(self) -> &'a Tuning {
        &self.scenario().tuning
    }

    fn is_at_least(self, version: NcclVersion) -> bool {
        let own = self.scenario().library.version;
        own.is_none_or(|own| own >= version)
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

/// What NCCL would pick for a call, with its costs.
pub(super) fn choose(fabric: &Fabric<'_>, layout: &Layout, call: Call) -> Choice {
    let communicator = Communicator { fabric, layout };
    let methods = allowed_methods(communicator, call);
    let expected_s = |method: &Method| tuner::expected_s(communicator, call, *method);
    let method = match methods[..] {
        [only] => only,
        _ => methods
            .into_iter()
            .min_by(|one, other| expected_s(one).total_cmp(&expected_s(other)))
            .expect("every call has a method"),
    };
    cost::price(communicator, call, method)
}

fn allowed_methods(communicator: Communicator<'_>, call: Call) -> Vec<Method> {
    let mut methods = Vec::new();
    for algorithm in algorithms(communicator, call) {
        for protocol in protocols(communicator, call, algorithm) {
            methods.push(Method {
                algorithm,
                protocol,
            });
        }
    }
    // An algorithm that knows only the Simple protocol is left out when that is not allowed.
    let allows_simple = protocols(communicator, call, Algorithm::Ring).contains(&Protocol::Simple);
    let is_allowed = |method: &Method| allows_simple || method.protocol != Protocol::Simple;
    if methods.iter().any(is_allowed) {
        methods.retain(is_allowed);
    }
    methods
}

fn algorithms(communicator: Communicator<'_>, call: Call) -> Vec<Algorithm> {
    if call.algorithm != Algorithm::Auto {
        return vec![call.algorithm];
    }
    let Communicator { layout, .. } = communicator;
    let spans_nodes = communicator.nodes() > 1;
    let mut usual = vec![Algorithm::Ring];
    let mut on_request = Vec::new();
    match call.op {
        Op::AllToAll | Op::SendRecv => return vec![Algorithm::Direct],
        Op::Broadcast | Op::Reduce => {}
        Op::AllGather | Op::ReduceScatter => {
            if layout.largest_island() == 1 && communicator.is_at_least(NcclVersion::PAT) {
                usual.push(Algorithm::Pat);
            }
        }
        Op::AllReduce => {
            usual.push(Algorithm::Tree);
            let (nvls, since) = if spans_nodes {
                on_request.push(Algorithm::Sharp);
                (Algorithm::NvlsTree, NcclVersion::NVLS_TREE)
            } else {
                (Algorithm::Nvls, NcclVersion::NVLS)
            };
            if layout.has_nvls(communicator.scenario()) && communicator.is_at_least(since) {
                usual.push(nvls);
            }
        }
    }
    let allowed = &communicator.scenario().library.restrictions.algorithms;
    allowed.among(call.op, usual, &on_request)
}

fn protocols(communicator: Communicator<'_>, call: Call, algorithm: Algorithm) -> Vec<Protocol> {
    use Algorithm::{Direct, Nvls, NvlsTree, Pat, Ring, Sharp, Tree};
    let library = &communicator.scenario().library;
    let usual = match (algorithm, library.protocol) {
        (Nvls | NvlsTree | Sharp | Pat, _) => return vec![Protocol::Simple],
        (Direct, Protocol::Auto) => vec![sends::protocol(communicator, call)],
        (Ring | Tree, Protocol::Auto) if allows_ll128(communicator) => {
            vec![Protocol::Ll, Protocol::Ll128, Protocol::Simple]
        }
        (_, Protocol::Auto) => vec![Protocol::Ll, Protocol::Simple],
        (_, protocol) => return vec![protocol],
    };
    let allowed = &library.restrictions.protocols;
    allowed.among(call.op, usual, &[Protocol::Ll128])
}

/// LL128 needs stores of 128 bytes to stay whole, which a CPU's PCIe root does not promise.
fn allows_ll128(communicator: Communicator<'_>) -> bool {
    let node = &communicator.scenario().node;
    let passes_cpu = !node.gpudirect || node.pcie_switches == Some(0);
    communicator.layout.is_scale_up() && (communicator.nodes() == 1 || !passes_cpu)
}
