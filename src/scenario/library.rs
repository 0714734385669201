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

/// How the collective library, such as NCCL, turns collectives into messages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Library {
    pub(crate) model: LibraryModel,
    /// The number of distinct rings or trees that run in parallel. Default: one per NIC. The `nccl` model runs several copies of each.
    pub(crate) channels: Option<u32>,
    /// Whether a GPU may send through another GPU's NIC by way of the scale-up links (NCCL's PXN).
    pub(crate) pxn: bool,
    pub(crate) protocol: Protocol,
    /// Whether the `nccl` model may reduce in the scale-up switch (NVLS, or NVLink SHARP) on GPUs that support it.
    pub(crate) nvls: bool,
    /// The NCCL version, which determines the available algorithms and their tuning. Default: 2.30.
    pub(crate) version: Option<NcclVersion>,
    pub(crate) launch: Launch,
    /// NCCL environment variables, such as `NCCL_IB_TIMEOUT`. A variable overrides the equivalent scenario key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) env: BTreeMap<String, EnvValue>,
    /// The effect of the variables that have no equivalent key. `Scenario::apply_env` sets this field.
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

/// Constants fitted to measurements. Presets and `calibrate` set these keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tuning {
    /// The GPU generation, which selects the tables that NCCL's tuner uses. If not set, the tuner assumes no bandwidth ceilings.
    pub(crate) generation: Option<Generation>,
    /// The architecture of the host's CPU, on which some of NCCL's rules depend.
    pub(crate) cpu: Cpu,
    /// The fraction of the data-sheet rate that fabric links deliver, before header overhead.
    pub(crate) nic_efficiency: Share,
    /// The fraction of the data-sheet rate that PCIe links deliver.
    pub(crate) pcie_efficiency: Share,
    /// The fraction of the data-sheet rate that scale-up links deliver.
    pub(crate) scale_up_efficiency: Share,
    /// The fraction of the scale-up rate that NVLS reaches. If not set, the `nccl` model never chooses NVLS.
    pub(crate) nvls_efficiency: Option<Share>,
    /// The fraction of the NVLS rate that remains when an NVLS tree spans several nodes.
    pub(crate) nvls_tree_efficiency: Share,
    /// The fraction of the intra-node rate that all-gather and reduce-scatter reach.
    pub(crate) gather_efficiency: Share,
    /// The maximum fraction of the link rate that point-to-point sends, including all-to-all, reach.
    pub(crate) send_efficiency: Share,
    /// The maximum fraction of the link rate that point-to-point sends reach in a single-node job. The lower of this value and `send_efficiency` applies.
    pub(crate) local_send_efficiency: Share,
    /// The fraction of the NIC rate that SHARP reaches.
    pub(crate) sharp_efficiency: Share,
    /// The rate at which one of NCCL's channels copies under the Simple protocol.
    pub(crate) channel_bandwidth: Option<Rate>,
    /// The rate at which one NCCL channel sends to a peer on another node.
    pub(crate) send_bandwidth: Option<Rate>,
    /// The rate at which one NCCL channel sends to a peer on the same node.
    pub(crate) local_send_bandwidth: Option<Rate>,
    /// The maximum rate of a tree on two nodes, per pair of channels, counting the reduce and broadcast directions together.
    pub(crate) tree_bandwidth: Option<Rate>,
    /// The maximum send rate of an NVLS tree on more than two nodes, per ring that NCCL's topology search finds.
    pub(crate) nvls_tree_bandwidth: Option<Rate>,
    /// The maximum rate of the LL protocol within a node.
    pub(crate) ll_bandwidth: Option<Rate>,
    /// The fixed overhead of each slice of a tree, expressed as the bytes that could be sent in that time.
    pub(crate) tree_slice_cost: Bytes,
    /// The fixed overhead of each NVLS slice, expressed as the bytes that could be sent in that time.
    pub(crate) nvls_slice_cost: Bytes,
    /// The time to launch a collective, per GPU that the launching thread drives. The launch overlaps the first hops.
    pub(crate) launch_latency: Duration,
    /// A start-up latency that is added once to each collective that uses the LL128 or Simple protocol.
    pub(crate) start_latency: Duration,
    /// The software latency of one intra-node ring hop under the Simple protocol. Default: NCCL's 3.4 us. Other intra-node hop latencies scale with this value.
    pub(crate) hop_latency: Option<Duration>,
    /// The memory fence time: how long a channel waits after copying each slice, in a multi-node ring under the Simple protocol.
    pub(crate) fence_latency: Duration,
    /// The software latency of each inter-node hop, in addition to the values in NCCL's own tables.
    pub(crate) network_latency: Duration,
    /// The network's software latency for each ring step under LL128. LL takes half of this time and Simple twice. The latency overlaps the copying.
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
