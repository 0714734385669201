//! The `transport` and `engine` tables.

use super::{Auto, Dcqcn, Fabric, IdleKeys, Pfc, Routing, in_table, keywords, within};
use crate::error::{Error, Result};
use crate::units::{Bytes, Duration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_QUEUE_PAIRS: u32 = 128;
const MAX_RETRIES: u32 = 1_000_000;

keywords! {
    /// What a sender resends after a loss.
    Recovery { Selective = "selective", GoBackN = "go-back-n" }
}

keywords! {
    /// How a full buffer stops its sender, in place of dropping.
    FlowControl { None = "none", Pfc = "pfc", Credit = "credit" }
}

keywords! { CongestionControl { None = "none", Dcqcn = "dcqcn" } }

/// How NICs move messages to each other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Transport {
    /// Payload per packet.
    pub(crate) mtu: Bytes,
    /// Extra bytes per packet on fabric links.
    pub(crate) header: Bytes,
    /// Bytes of an acknowledgement on the wire. With 0 it takes no bandwidth, and is never lost.
    pub(crate) ack_size: Bytes,
    pub(crate) recovery: Recovery,
    /// How long a sender waits without hearing from the receiver before it resends.
    pub(crate) timeout: Auto<Duration>,
    /// The job fails after this many timeouts in a row.
    pub(crate) retries: u32,
    /// Unacknowledged bytes per connection.
    pub(crate) window: Auto<Bytes>,
    /// Per connection. ECMP hashes each on its own, and the data is split evenly over them.
    pub(crate) queue_pairs: u32,
    /// How many busy queue pairs a NIC keeps on chip; all unless set.
    pub(crate) queue_pair_cache: Option<u32>,
    /// What a packet costs its NIC when its queue pair is not on chip.
    pub(crate) queue_pair_miss: Duration,
    pub(crate) flow_control: FlowControl,
    pub(crate) congestion_control: CongestionControl,
    pub(crate) pfc: Pfc,
    pub(crate) dcqcn: Dcqcn,
}

impl Default for Transport {
    fn default() -> Self {
        Self {
            mtu: Bytes(4096),
            header: Bytes(0),
            ack_size: Bytes(0),
            recovery: Recovery::Selective,
            timeout: Auto::Auto,
            retries: 7,
            window: Auto::Auto,
            queue_pairs: 1,
            queue_pair_cache: None,
            queue_pair_miss: Duration::ZERO,
            flow_control: FlowControl::None,
            congestion_control: CongestionControl::None,
            pfc: Pfc::default(),
            dcqcn: Dcqcn::default(),
        }
    }
}

impl Transport {
    pub(super) fn idle_keys(&self, fabric: &Fabric, idle: &mut IdleKeys) {
        if fabric.buffer.is_none() && self.pfc.pause.is_none() {
            idle.add(
                "transport",
                &["flow_control"],
                "buffers are unbounded; set fabric.buffer",
            );
        }
        if self.flow_control != FlowControl::Pfc {
            idle.add(
                "transport.pfc",
                &["pause", "resume", "headroom"],
                "transport.flow_control is not pfc",
            );
        }
        if self.congestion_control != CongestionControl::Dcqcn && self.dcqcn != Dcqcn::default() {
            idle.add(
                "transport",
                &["dcqcn"],
                "transport.congestion_control is not dcqcn",
            );
        }
        if fabric.routing != Routing::Ecmp
            && self.queue_pair_cache.is_none()
            && self.queue_pairs > 1
        {
            idle.add(
                "transport",
                &["queue_pairs"],
                "only ECMP gives each its own path",
            );
        }
        if self.queue_pair_cache.is_none() {
            idle.add(
                "transport",
                &["queue_pair_miss"],
                "transport.queue_pair_cache is not set",
            );
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        within("mtu", self.mtu.0, 1..=u16::MAX.into())?;
        within("header", self.header.0, 0..=u16::MAX.into())?;
        within("ack_size", self.ack_size.0, 0..=self.mtu.0 + self.header.0)?;
        within("queue_pairs", self.queue_pairs, 1..=MAX_QUEUE_PAIRS)?;
        in_table("pfc", self.pfc.check())?;
        in_table("dcqcn", self.dcqcn.check())?;
        if self.queue_pair_cache.is_some() && self.queue_pair_miss == Duration::ZERO {
            return Err(Error::setting(
                "queue_pair_cache",
                "needs the cost of a miss; set transport.queue_pair_miss, such as \"500ns\"",
            ));
        }
        within("retries", self.retries, 0..=MAX_RETRIES)?;
        if self.timeout == Auto::Fixed(Duration::ZERO) {
            return Err(Error::setting(
                "timeout",
                "must be above zero; write \"1ms\" or \"auto\"",
            ));
        }
        if self.window.fixed().is_some_and(|window| window < self.mtu) {
            return Err(Error::setting(
                "window",
                format!("must hold a packet; use {} or more", self.mtu),
            ));
        }
        Ok(())
    }
}
