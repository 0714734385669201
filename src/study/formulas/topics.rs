//! The closed forms that are checked, and their cases.

use super::{Case, Topic};
use crate::formula::oracles::{LossyTransfer, fullest_bin, harmonic, ring_s};
use crate::scenario::{Algorithm, Op};
use crate::units::{Bytes, Share};

const MIB: f64 = 1_048_576.0;

pub(super) fn all() -> Vec<Topic> {
    vec![
        bandwidth(),
        latency(),
        pcie(),
        oversubscription(),
        ecmp(),
        jitter(),
        go_back_n(),
        selective(),
        algorithms(),
        operations(),
    ]
}

/// A case in which the formula should hold.
fn holds(name: impl Into<String>, changes: impl Into<String>, formula_s: f64) -> Case {
    Case {
        name: name.into(),
        changes: changes.into(),
        formula_s: Some(formula_s),
        departure: None,
    }
}

/// A case in which the formula is known not to hold.
fn departs(name: &str, changes: &str, formula_s: f64, why: &'static str) -> Case {
    Case {
        departure: Some(why),
        ..holds(name, changes, formula_s)
    }
}

fn cases(
    holding: impl IntoIterator<Item = Case>,
    departing: impl IntoIterator<Item = Case>,
) -> Vec<Case> {
    holding.into_iter().chain(departing).collect()
}

fn bandwidth() -> Topic {
    let formula = |ranks| ring_s(ranks, 14e9, 25e9, 0.0);
    Topic {
        name: "ring bandwidth",
        formula: "2(N-1)/N S/B",
        setting: "all-reduce of 14 GB on a ring of 200 Gb/s",
        scenario: "node.nic_bandwidth = '200Gbps'\n\
                   fabric = { kind = 'ring', nodes = 8 }\n\
                   workload.size = '14GB'",
        tolerance: 0.001,
        cases: cases(
            [2, 8, 128].map(|ranks| {
                holds(
                    format!("{ranks} ranks"),
                    format!("fabric.nodes={ranks}"),
                    formula(ranks),
                )
            }),
            [
                departs(
                    "8 ranks, RoCE headers",
                    "transport.header=82",
                    formula(8),
                    "headers take 82 bytes in 4178",
                ),
                departs(
                    "8 ranks, one half-rate NIC",
                    "impairment.on=node3/nic0 impairment.bandwidth_share=50%",
                    formula(8),
                    "the slowest link sets the pace",
                ),
            ],
        ),
    }
}

fn latency() -> Topic {
    let formula = |size: u64| ring_s(24, size as f64, 300e9, 20e-6);
    let sized = |size: u64| {
        holds(
            Bytes(size).to_string(),
            format!("workload.size={size}"),
            formula(size),
        )
    };
    Topic {
        name: "latency floor",
        formula: "2(N-1)/N S/B + 2(N-1) L",
        setting: "all-reduce on a ring of 24 ranks, 300 GB/s, 20 us a link",
        scenario: "node.nic_bandwidth = '300GB/s'\n\
                   fabric = { kind = 'ring', nodes = 24, latency = '20us' }",
        tolerance: 0.001,
        cases: cases(
            [24_000, 24_000_000, 2_400_000_000].map(sized),
            [departs(
                "2400 MB, 4 MB window",
                "workload.size=2400MB transport.window=4MB",
                formula(2_400_000_000),
                "the window covers a third of the round trip",
            )],
        ),
    }
}

fn pcie() -> Topic {
    let formula = |pcie: f64| ring_s(8, 1e9, pcie.min(25e9), 0.0);
    let capped = |name: &str, rate: f64| {
        holds(
            format!("PCIe {name} x16"),
            format!("node.pcie_bandwidth={name}"),
            formula(rate),
        )
    };
    Topic {
        name: "PCIe cap",
        formula: "2(N-1)/N S/min(NIC, PCIe)",
        setting: "all-reduce of 1 GB on 8 ranks with 200 Gb/s NICs",
        scenario: "node.nic_bandwidth = '200Gbps'\n\
                   fabric.nodes = 8\n\
                   workload.size = '1GB'",
        tolerance: 0.01,
        cases: cases(
            [capped("gen3", 15.75e9), capped("gen4", 31.51e9)],
            [departs(
                "gen4, 2 GPUs a node, via the host",
                "node.pcie_bandwidth=gen4 fabric.nodes=4 node.gpus=2 node.nics=1 \
                 node.peer_to_peer=false node.gpudirect=false",
                formula(31.51e9),
                "several transfers share the link to the CPU",
            )],
        ),
    }
}

fn oversubscription() -> Topic {
    let crossing = |ratio: u32| {
        holds(
            format!("{ratio}:1, all flows cross"),
            format!("fabric.oversubscription={ratio}"),
            f64::from(ratio) * 2e-3,
        )
    };
    Topic {
        name: "oversubscription",
        formula: "ratio x S/B",
        setting: "a flow of 100 MB from each of 32 nodes, 8 on a leaf, 400 Gb/s",
        scenario: "node.nic_bandwidth = '400Gbps'\n\
                   fabric = { kind = 'fat-tree', nodes = 32, leaf_downlinks = 8 }\n\
                   workload = { kind = 'flows', pattern = 'shift', stride = 8, size = '100MB' }",
        tolerance: 0.02,
        cases: cases(
            [1, 2, 4].map(crossing),
            [departs(
                "4:1, to the next node",
                "fabric.oversubscription=4 workload.stride=1",
                8e-3,
                "only one flow in 8 leaves its leaf",
            )],
        ),
    }
}

fn ecmp() -> Topic {
    let formula = |flows: usize| fullest_bin(flows, flows) * 8e6 / 50e9;
    let shape = |flows: usize| {
        let list: Vec<String> = (0..flows)
            .map(|from| format!("{{from={from},to={}}}", from + flows))
            .collect();
        format!(
            "fabric.nodes={} fabric.leaf_downlinks={flows} workload.flows=[{}]",
            2 * flows,
            list.join(",")
        )
    };
    Topic {
        name: "ECMP collisions",
        formula: "E[fullest of k bins with k balls] x S/B",
        setting: "k flows of 8 MB from one leaf to another over k uplinks of 400 Gb/s",
        scenario: "repeats = 400\n\
                   node.nic_bandwidth = '400Gbps'\n\
                   fabric = { kind = 'fat-tree', routing = 'ecmp' }\n\
                   workload = { kind = 'flows', size = '8MB' }",
        tolerance: 0.02,
        cases: cases(
            [2, 8, 16].map(|flows| holds(format!("k = {flows}"), shape(flows), formula(flows))),
            [departs(
                "k = 8 on each of 8 leaves",
                "repeats=40 fabric.nodes=64 fabric.leaf_downlinks=8 workload.pattern=shift \
                 workload.stride=8",
                formula(8),
                "the leaf with the most collisions sets the time",
            )],
        ),
    }
}

fn jitter() -> Topic {
    let formula = |ranks: u32| ring_s(ranks, 128.0, 50e9, 5e-6 + 10e-6 * harmonic(ranks));
    Topic {
        name: "maximum under jitter",
        formula: "2(N-1) (L + J (1 + 1/2 + ... + 1/N))",
        setting: "all-reduce of 128 B on a ring, 5 us a link, exponential jitter of mean 10 us",
        scenario: "repeats = 200\n\
                   node.nic_bandwidth = '400Gbps'\n\
                   fabric = { kind = 'ring', nodes = 32, latency = '5us' }\n\
                   impairment.jitter = '10us'\n\
                   workload = { size = 128, barrier = true }",
        tolerance: 0.01,
        cases: cases(
            [4, 16, 32].map(|ranks| {
                holds(
                    format!("{ranks} ranks, barrier"),
                    format!("fabric.nodes={ranks}"),
                    formula(ranks),
                )
            }),
            [departs(
                "32 ranks, pipelined",
                "workload.barrier=false",
                formula(32),
                "a rank waits only for its neighbour",
            )],
        ),
    }
}

const LOSSY_LINK: &str = "repeats = 40\n\
                          node.nic_bandwidth = '400Gbps'\n\
                          fabric = { kind = 'ring', nodes = 2, latency = '5us' }\n\
                          workload = { kind = 'flows', flows = [{ from = 0, to = 1 }], size = \
                          '256MiB' }\n\
                          transport.timeout = '100us'";
const LOSSY_SETTING: &str = "256 MiB over one link of 400 Gb/s and 5 us, timeout 100 us";

/// A transfer over `LOSSY_LINK`, as the formulas see it.
fn transfer(size: f64, loss: f64) -> LossyTransfer {
    LossyTransfer {
        packets: size / 4096.0,
        packet_s: 4096.0 / 50e9,
        latency_s: 5e-6,
        timeout_s: 100e-6,
        loss,
    }
}

/// The cases of one kind of recovery, at three rates of loss.
fn lossy(recovery: &str, formula: fn(LossyTransfer) -> f64) -> [Case; 3] {
    [1e-4, 1e-3, 1e-2].map(|loss| {
        let changes = format!("transport.recovery={recovery} impairment.loss={loss}");
        holds(
            format!("{} loss", Share(loss)),
            changes,
            formula(transfer(256.0 * MIB, loss)),
        )
    })
}

fn go_back_n() -> Topic {
    Topic {
        name: "go-back-N goodput",
        formula: "n (t + p (2t + 2L) + p^2 timeout/(1-p))",
        setting: LOSSY_SETTING,
        scenario: LOSSY_LINK,
        tolerance: 0.02,
        cases: cases(
            lossy("go-back-n", LossyTransfer::go_back_n_s),
            [departs(
                "1% loss in bursts of 8",
                "transport.recovery=go-back-n impairment.loss=1% impairment.burst=8",
                transfer(256.0 * MIB, 0.01).go_back_n_s(),
                "one go-back repairs a whole burst",
            )],
        ),
    }
}

fn selective() -> Topic {
    Topic {
        name: "selective-repeat goodput",
        formula: "n t/(1-p) + L",
        setting: LOSSY_SETTING,
        scenario: LOSSY_LINK,
        tolerance: 0.02,
        cases: cases(
            lossy("selective", LossyTransfer::selective_s),
            [departs(
                "1% loss, 256 KiB",
                "repeats=1000 impairment.loss=1% workload.size=256KiB",
                transfer(MIB / 4.0, 0.01).selective_s(),
                "the flow is too short for later data to hide a retransmission",
            )],
        ),
    }
}

const SERVERS: &str = "node = { gpus = 4, nic_bandwidth = '400Gbps', scale_up_bandwidth = \
                       '450GB/s' }\n\
                       fabric = { kind = 'rail', nodes = 8, latency = '500ns' }\n\
                       workload.size = '1GiB'";

/// A case that is held against the formula of `estimate`.
fn estimated(name: impl ToString, changes: String) -> Case {
    Case {
        name: name.to_string(),
        changes,
        formula_s: None,
        departure: None,
    }
}

fn algorithms() -> Topic {
    let algorithms = Algorithm::ALL
        .iter()
        .filter(|&&algorithm| algorithm != Algorithm::Auto && algorithm.does(Op::AllReduce));
    let small = estimated(
        "tree, 4 MiB, nccl",
        "workload.algorithm=tree workload.size=4MiB library.model=nccl".to_owned(),
    );
    Topic {
        name: "algorithms",
        formula: "the busiest link's bytes / its rate + the longest chain's latency, as in \
                  `estimate`",
        setting: "all-reduce of 1 GiB on 8 nodes of 4 GPUs, 450 GB/s inside, 400 Gb/s rails",
        scenario: SERVERS,
        tolerance: 0.03,
        cases: cases(
            algorithms
                .map(|algorithm| estimated(algorithm, format!("workload.algorithm={algorithm}"))),
            [Case {
                departure: Some("the formula has no software time"),
                ..small
            }],
        ),
    }
}

fn operations() -> Topic {
    let others = Op::ALL.iter().filter(|&&op| op != Op::AllReduce);
    Topic {
        name: "other collectives",
        setting: "1 GiB on the same nodes, by ring or direct sends",
        cases: cases(
            others.map(|op| estimated(op, format!("workload.op={op}"))),
            [],
        ),
        ..algorithms()
    }
}
