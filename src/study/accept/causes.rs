//! The usual reasons why a new cluster is slow, each as a change to the scenario.

use super::hosts::Extent;
use super::trial::Trial;
use crate::import::nccl_log::Hints;
use crate::scenario::{Algorithm, Allowed, Impairment, Routing, Scenario};
use crate::topology::Topology;
use crate::units::{Duration, Rate, Share};

pub(super) struct Cause {
    /// The cause's name in JSON.
    pub(super) name: &'static str,
    /// Whether the hardware would be sound.
    pub(super) is_software: bool,
    /// Whether only a run on several nodes can suffer from it.
    pub(super) needs_fabric: bool,
    /// How bad it may be, from mild to severe.
    pub(super) levels: &'static [f64],
    /// Whether the levels in between occur too.
    pub(super) is_continuous: bool,
    /// Gives a scenario the fault, at one level.
    pub(super) apply: fn(&mut Scenario, &Trial<'_>, f64),
    /// Says in words what the fault is at one level.
    pub(super) describe: fn(&Scenario, f64) -> String,
    /// Whether NCCL's debug lines show it or rule it out, or `None` if they do not say.
    pub(super) in_log: fn(Hints) -> Option<bool>,
    /// What would confirm it on the cluster.
    pub(super) test: &'static str,
    pub(super) site: Site,
    /// What would confirm it on a host that is known to be slow, if `test` does not suit that.
    pub(super) test_on_host: Option<&'static str>,
}

/// Where a cause lies. That decides whether it can slow some runs of a cluster and spare others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Site {
    /// In the software that all runs share.
    Software,
    Host,
    /// In the switches and their uplinks.
    Fabric,
    AnyLink,
}

impl Cause {
    pub(super) fn suits(&self, extent: &Extent) -> bool {
        match extent {
            Extent::Unknown => true,
            Extent::Host(_) => matches!(self.site, Site::Host | Site::AnyLink),
            Extent::Path => matches!(self.site, Site::Fabric | Site::AnyLink),
        }
    }
}

/// The defaults: a cause that is either there or not, and leaves no trace in the debug lines.
const PLAIN: Cause = Cause {
    name: "",
    is_software: false,
    needs_fabric: true,
    levels: &[1.0],
    is_continuous: false,
    apply: |_, _, _| (),
    describe: |_, _| String::new(),
    in_log: |_| None,
    test: "",
    site: Site::Host,
    test_on_host: None,
};

/// The defaults for links that may be left with any share of their rate.
const SLOWED: Cause = Cause {
    levels: &[0.9, 0.5, 0.25, 0.06, 0.01],
    is_continuous: true,
    ..PLAIN
};

/// What the kernel's network stack is assumed to add to each message.
const TCP_LATENCY: Duration = Duration::from_micros(25);
/// Collisions differ from hash to hash, so they are averaged over at least this many repeats.
const ECMP_DRAWS: u32 = 3;

pub(super) const CAUSES: [Cause; 14] = [
    Cause {
        name: "ring",
        site: Site::Software,
        is_software: true,
        needs_fabric: false,
        apply: |scenario, _, _| allow_only(scenario, Algorithm::Ring),
        describe: |_, _| "NCCL ran a ring in place of the algorithm that was expected".to_owned(),
        test: "a run with NCCL_ALGO=Ring is just as fast, and NCCL_DEBUG_SUBSYS=TUNING prints the \
               algorithm; --algorithm ring then judges the hardware",
        ..PLAIN
    },
    Cause {
        name: "tree",
        site: Site::Software,
        is_software: true,
        needs_fabric: false,
        apply: |scenario, _, _| allow_only(scenario, Algorithm::Tree),
        describe: |_, _| "NCCL ran a tree in place of the algorithm that was expected".to_owned(),
        test: "a run with NCCL_ALGO=Tree is just as fast, and NCCL_DEBUG_SUBSYS=TUNING prints the \
               algorithm; --algorithm tree then judges the hardware",
        ..PLAIN
    },
    Cause {
        name: "slow-nics",
        apply: |scenario, _, share| slow_down(scenario, "fabric", share),
        describe: |_, share| format!("every NIC runs at {} of its rate", Share(share)),
        test: "`ibstat` or `ethtool` shows the rate, and `ib_write_bw` is as slow between any two \
               hosts",
        test_on_host: Some("`ibstat` or `ethtool` shows the rate of each of that host's NICs"),
        ..SLOWED
    },
    Cause {
        name: "one-slow-nic",
        apply: |scenario, trial, share| {
            slow_down(scenario, &busiest_nic(trial).unwrap_or_default(), share)
        },
        describe: |_, share| format!("one NIC runs at {} of its rate", Share(share)),
        test: "run the test on each half of the hosts: only the half with that NIC is slow",
        test_on_host: Some("`ib_write_bw` is slow from only one of that host's NICs"),
        ..SLOWED
    },
    Cause {
        name: "missing-nics",
        levels: &[0.999, 0.75, 0.5, 0.25, 0.0],
        apply: |scenario, _, share| keep_nics(scenario, nics_left(scenario, share)),
        describe: |scenario, share| {
            format!(
                "a host uses only {} of its {} NICs",
                nics_left(scenario, share),
                scenario.node.nics()
            )
        },
        test: "with NCCL_DEBUG=INFO, count the adapters in each host's `NET/IB : Using` line",
        ..PLAIN
    },
    Cause {
        name: "narrow-pcie",
        needs_fabric: false,
        levels: &[0.5, 0.25, 0.125, 0.0625],
        apply: |scenario, _, share| slow_down(scenario, "pcie", share),
        describe: |_, share| {
            format!(
                "PCIe runs at {} of its rate: fewer lanes or an older generation",
                Share(share)
            )
        },
        test: "`lspci -vv` shows LnkSta below LnkCap for a GPU, a NIC or a bridge",
        ..PLAIN
    },
    Cause {
        name: "acs",
        needs_fabric: false,
        apply: |scenario, _, share| slow_down(scenario, "pcie", share),
        describe: |_, share| {
            format!(
                "ACS or the IOMMU sends peer-to-peer traffic through the CPU, at {} of PCIe's rate",
                Share(share)
            )
        },
        test: "`lspci -vvv` shows `ACSCtl: SrcValid+` on a PCIe switch, or the kernel runs with \
               the IOMMU on; in a virtual machine, see that ATS is on",
        ..SLOWED
    },
    Cause {
        name: "no-gpudirect",
        apply: |scenario, _, _| scenario.node.gpudirect = false,
        describe: |_, _| "no GPUDirect RDMA, so data goes through host memory".to_owned(),
        in_log: |hints| {
            // Sockets never use GPUDirect, so its absence says nothing there.
            if hints.sockets == Some(true) {
                return None;
            }
            hints.gpudirect.map(|is_on| !is_on)
        },
        test: "with NCCL_DEBUG=INFO, the `via NET` lines lack GDRDMA",
        ..PLAIN
    },
    Cause {
        name: "tcp-fallback",
        // These are bytes per second for each host. Sockets are assumed to top out at 100 Gb/s.
        levels: &[12.5e9, 3e9, 1e8],
        is_continuous: true,
        apply: |scenario, _, rate| use_sockets(scenario, Rate(rate)),
        describe: |_, rate| {
            format!(
                "NCCL fell back to TCP, at {} per host",
                Rate(rate).in_bits()
            )
        },
        in_log: |hints| hints.sockets,
        test: "with NCCL_DEBUG=INFO, the log says `Using network Socket`",
        ..PLAIN
    },
    Cause {
        name: "nvls-off",
        is_software: true,
        needs_fabric: false,
        apply: |scenario, _, _| scenario.library.nvls = false,
        describe: |_, _| "NVLS is off, so the NVSwitches do not sum".to_owned(),
        in_log: |hints| hints.nvls.map(|is_on| !is_on),
        test: "a run with NCCL_NVLS_ENABLE=0 is no slower",
        ..PLAIN
    },
    Cause {
        name: "slow-scale-up",
        needs_fabric: false,
        apply: |scenario, _, share| slow_down(scenario, "scale-up", share),
        describe: |_, share| {
            format!(
                "the links between a host's GPUs run at {} of their rate",
                Share(share)
            )
        },
        test: "a run on one host is slow too, and `nvidia-smi nvlink --status` shows links that \
               are down",
        ..SLOWED
    },
    Cause {
        name: "ecmp-collisions",
        site: Site::Fabric,
        apply: |scenario, _, _| {
            scenario.fabric.routing = Routing::Ecmp;
            scenario.repeats = scenario.repeats.max(ECMP_DRAWS);
        },
        describe: |_, _| "flows are hashed onto uplinks, and collide".to_owned(),
        test: "times vary from run to run, and NCCL_IB_QPS_PER_CONNECTION=4 or adaptive routing \
               helps",
        ..PLAIN
    },
    Cause {
        name: "oversubscription",
        site: Site::Fabric,
        apply: |scenario, _, share| slow_down(scenario, "uplinks", share),
        describe: |_, share| {
            format!(
                "the uplinks have {} of their designed capacity",
                Share(share)
            )
        },
        test: "a run on the hosts of one leaf is at full speed",
        ..SLOWED
    },
    Cause {
        name: "loss",
        site: Site::AnyLink,
        levels: &[1e-6, 1e-5, 1e-4, 1e-3, 1e-2],
        is_continuous: true,
        apply: |scenario, _, loss| {
            scenario.impairments.push(Impairment {
                on: "ingress".to_owned(),
                loss: Share(loss),
                ..Default::default()
            });
        },
        describe: |_, loss| format!("the fabric loses {} of the packets", Share(loss)),
        test: "`packet_seq_err` and `local_ack_timeout_err` in the NICs' hw_counters rise during \
               a run",
        ..PLAIN
    },
];

fn allow_only(scenario: &mut Scenario, algorithm: Algorithm) {
    scenario.library.restrictions.algorithms = Allowed::only(algorithm);
}

fn slow_down(scenario: &mut Scenario, links: &str, share: f64) {
    scenario.impairments.push(Impairment {
        on: links.to_owned(),
        bandwidth_share: Share(share),
        ..Default::default()
    });
}

/// The name of a NIC that carries as much as any, so that it is no slower than the log requires.
///
/// The first and the last host are the roots of NCCL's two trees, and carry half as much as others.
/// The third host has as many children as any.
fn busiest_nic(trial: &Trial<'_>) -> Option<String> {
    let topology = Topology::build(&trial.scenario).ok()?;
    let first_gpu = trial.nodes().into_iter().take(3).next_back()? * topology.gpus_per_node;
    let nics = topology.own_nics(first_gpu).ok()?;
    Some(topology.name(nics[0]))
}

fn nics_left(scenario: &Scenario, share: f64) -> u32 {
    ((f64::from(scenario.node.nics()) * share) as u32).max(1)
}

/// Leaves every host with its first `count` NICs. That comes to the same as doing so on one host,
/// because a channel needs its NIC everywhere.
fn keep_nics(scenario: &mut Scenario, count: u32) {
    let is_gone = |name: &String| nic_index(name).is_some_and(|index| index >= count);
    // The number of PCIe switches would otherwise follow that of the NICs.
    scenario.node.pcie_switches = Some(scenario.node.pcie_switches());
    scenario.node.nics = Some(count);
    for cables in [&mut scenario.node.links, &mut scenario.fabric.links] {
        cables.retain(|cable| !cable.between.iter().any(is_gone));
    }
}

/// The number at the end of a name such as `node3/nic1`.
fn nic_index(device: &str) -> Option<u32> {
    let last_part = device.rsplit('/').next()?;
    last_part.strip_prefix("nic")?.parse().ok()
}

/// Sends everything through host memory and one NIC, at no more than `per_host`.
fn use_sockets(scenario: &mut Scenario, per_host: Rate) {
    keep_nics(scenario, 1);
    scenario.node.gpudirect = false;
    let nic_cable = scenario
        .fabric
        .links
        .iter()
        .find(|cable| cable.between.iter().any(|end| end.ends_with("/nic0")));
    let nic_rate = nic_cable
        .and_then(|cable| cable.bandwidth)
        .or(scenario.node.nic_bandwidth)
        .unwrap_or(per_host);
    scenario.impairments.push(Impairment {
        on: "ingress".to_owned(),
        bandwidth_share: Share((per_host.0 / nic_rate.0).min(1.0)),
        latency: TCP_LATENCY,
        ..Default::default()
    });
}
