//! The `library` and `tuning` tables.

use super::nccl_env::{EnvValue, Restrictions};
use super::{ComputeTuning, LibraryModel, NcclVersion, Protocol, in_table, keywords, within};
use crate::error::Result;
use crate::units::{Bytes, Duration, Rate, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MAX_CHANNELS: u32 = 1024;
const MIN_EFFICIENCY: f64 = 0.001;

keywords! {
    /// Whether each GPU has a `process` of its own, or one `thread` launches the calls of all a node's GPUs.
    Launch { Process = "process", Thread = "thread" }
}

keywords! {
    Generation { Volta = "volta", Ampere = "ampere", Hopper = "hopper", Blackwell = "blackwell" }
}

keywords! {
    Cpu { X86 = "x86", Arm = "arm" }
}

/// How collectives are turned into messages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Library {
    pub(crate) model: LibraryModel,
    /// Different rings or trees that run side by side; one per NIC unless set. `nccl` runs copies of them.
    pub(crate) channels: Option<u32>,
    /// Whether a GPU may send through a neighbour's NIC by way of the scale-up links.
    pub(crate) pxn: bool,
    pub(crate) protocol: Protocol,
    /// Whether `nccl` may choose to sum in the scale-up switch, on GPUs that can.
    pub(crate) nvls: bool,
    /// NCCL's release, which decides its algorithms and their tuning; 2.30 unless set.
    pub(crate) version: Option<NcclVersion>,
    pub(crate) launch: Launch,
    /// NCCL's variables by name, such as `NCCL_IB_TIMEOUT`. They overrule the keys that they stand for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) env: BTreeMap<String, EnvValue>,
    /// What `Scenario::apply_env` has made of the variables that stand for no key.
    #[serde(skip)]
    pub(crate) restrictions: Restrictions,
}

impl Default for Library {
    fn default() -> Self {
        Self {
            model: LibraryModel::Textbook,
            channels: None,
            pxn: true,
            protocol: Protocol::Auto,
            nvls: true,
            version: None,
            launch: Launch::Process,
            env: BTreeMap::new(),
            restrictions: Restrictions::default(),
        }
    }
}

impl Library {
    pub(crate) fn release(&self) -> NcclVersion {
        self.version.unwrap_or(NcclVersion::LATEST)
    }

    pub(super) fn check(&self) -> Result<()> {
        within("channels", self.channels.unwrap_or(1), 1..=MAX_CHANNELS)
    }
}

/// Constants fitted to measurements. Presets and `calibrate` write them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tuning {
    /// Which of its tables NCCL's tuner uses. Unless it is set, the tuner expects no ceilings.
    pub(crate) generation: Option<Generation>,
    /// The architecture of the host's CPU, on which some of NCCL's rules depend.
    pub(crate) cpu: Cpu,
    /// The share of the data-sheet rate that fabric links deliver, before headers.
    pub(crate) nic_efficiency: Share,
    /// The share of the data-sheet rate that PCIe links deliver.
    pub(crate) pcie_efficiency: Share,
    /// The share of the data-sheet rate that scale-up links deliver.
    pub(crate) scale_up_efficiency: Share,
    /// What NVLS leaves of the scale-up rate. Unless it is set, `nccl` never chooses NVLS.
    pub(crate) nvls_efficiency: Option<Share>,
    /// What the tree between nodes leaves of the rate of NVLS.
    pub(crate) nvls_tree_efficiency: Share,
    /// What all-gather and reduce-scatter leave of the rate within a node.
    pub(crate) gather_efficiency: Share,
    /// The most that sends and receives, and so all-to-all, reach of the links' rate.
    pub(crate) send_efficiency: Share,
    /// The same for a job within one node. The lower of the two shares holds there.
    pub(crate) local_send_efficiency: Share,
    /// What SHARP leaves of the NICs' rate.
    pub(crate) sharp_efficiency: Share,
    /// The rate at which one of NCCL's channels copies under the Simple protocol.
    pub(crate) channel_bandwidth: Option<Rate>,
    /// The rate at which one channel sends to a peer on another node.
    pub(crate) send_bandwidth: Option<Rate>,
    /// The same to a peer in its own node.
    pub(crate) local_send_bandwidth: Option<Rate>,
    /// The most that a tree on two nodes moves for each pair of channels, up and down together.
    pub(crate) tree_bandwidth: Option<Rate>,
    /// The most that an NVLS tree on more than two nodes sends for each ring that NCCL's search finds.
    pub(crate) nvls_tree_bandwidth: Option<Rate>,
    /// The most that the LL protocol moves within a node.
    pub(crate) ll_bandwidth: Option<Rate>,
    /// What each slice of a tree costs beyond its size, as the bytes that could have been sent in that time.
    pub(crate) tree_slice_cost: Bytes,
    /// The same for each slice of NVLS.
    pub(crate) nvls_slice_cost: Bytes,
    /// Launching a call takes this for each GPU that one thread drives, while its first hops go on.
    pub(crate) launch_latency: Duration,
    /// Added once to a call with the LL128 or Simple protocol.
    pub(crate) start_latency: Duration,
    /// The software time of a ring's Simple hop within a node; NCCL's 3.4 us unless set. Other such hops scale with it.
    pub(crate) hop_latency: Option<Duration>,
    /// How long a channel of a Simple ring between nodes waits after it has copied a slice.
    pub(crate) fence_latency: Duration,
    /// Software time per hop between nodes, beyond NCCL's own figures.
    pub(crate) network_latency: Duration,
    /// The network's software time for each step of a ring under LL128: half of it under LL, twice under Simple. It overlaps the copying.
    pub(crate) step_latency: Duration,
    pub(crate) compute: ComputeTuning,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            generation: None,
            cpu: Cpu::X86,
            nic_efficiency: Share::WHOLE,
            pcie_efficiency: Share::WHOLE,
            scale_up_efficiency: Share::WHOLE,
            nvls_efficiency: None,
            nvls_tree_efficiency: Share(0.92),
            gather_efficiency: Share::WHOLE,
            send_efficiency: Share::WHOLE,
            local_send_efficiency: Share::WHOLE,
            sharp_efficiency: Share::WHOLE,
            channel_bandwidth: None,
            send_bandwidth: None,
            local_send_bandwidth: None,
            tree_bandwidth: None,
            nvls_tree_bandwidth: None,
            ll_bandwidth: None,
            tree_slice_cost: Bytes(0),
            nvls_slice_cost: Bytes(6144),
            launch_latency: Duration::ZERO,
            start_latency: Duration::ZERO,
            hop_latency: None,
            fence_latency: Duration::ZERO,
            network_latency: Duration::ZERO,
            step_latency: Duration::ZERO,
            compute: ComputeTuning::default(),
        }
    }
}

impl Tuning {
    pub(super) fn check(&self) -> Result<()> {
        in_table("compute", self.compute.check())?;
        if let Some(efficiency) = self.nvls_efficiency {
            check_efficiency("nvls_efficiency", efficiency)?;
        }
        check_efficiency("nvls_tree_efficiency", self.nvls_tree_efficiency)?;
        check_efficiency("gather_efficiency", self.gather_efficiency)?;
        check_efficiency("send_efficiency", self.send_efficiency)?;
        check_efficiency("local_send_efficiency", self.local_send_efficiency)?;
        check_efficiency("sharp_efficiency", self.sharp_efficiency)?;
        check_efficiency("nic_efficiency", self.nic_efficiency)?;
        check_efficiency("pcie_efficiency", self.pcie_efficiency)?;
        check_efficiency("scale_up_efficiency", self.scale_up_efficiency)
    }
}

pub(super) fn check_efficiency(key: &str, efficiency: Share) -> Result<()> {
    within(key, efficiency.0, MIN_EFFICIENCY..=1.0)
}
