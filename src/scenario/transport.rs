//! The `transport` table.

use super::{Auto, Dcqcn, Fabric, IdleKeys, Pfc, Routing, SlowRestart, Timeout};
use super::{in_table, keywords, within};
use crate::error::{Error, Result};
use crate::units::{Bytes, Duration, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_QUEUE_PAIRS: u32 = 128;
const MAX_ENTROPIES: u32 = 1024;
const LEAST_RESTART_SHARE: f64 = 0.001;
const MAX_RETRIES: u32 = 1_000_000;
/// A sender without a timer counts as hung once a loss has gone unanswered for this long.
const HANG_DETECTION: Duration = Duration::from_micros(1_000_000);

keywords! {
    /// The loss recovery scheme, which decides the packets that a sender retransmits.
    Recovery { Selective = "selective", GoBackN = "go-back-n" }
}

keywords! {
    /// Link-level flow control, by which a full buffer stops its sender instead of dropping packets.
    FlowControl { None = "none", Pfc = "pfc", Credit = "credit" }
}

keywords! {
    CongestionControl {
        None = "none",
        Dcqcn = "dcqcn",
        /// Ultra Ethernet's sender-based congestion control: a window that reacts to ECN marks, delay and trimmed packets.
        Nscc = "nscc",
        /// Ultra Ethernet's receiver-based congestion control: each receiver grants credits to its senders.
        Rccc = "rccc",
    }
}

keywords! {
    /// How a sender picks each packet's entropy value, which switches hash to choose a path.
    PathChoice {
        /// Use every entropy value in turn, in an order that changes each round.
        Oblivious = "oblivious",
        /// Reuse entropy values whose packets were recently acknowledged without an ECN mark, or any value if there are none.
        Reps = "reps",
        /// Like `oblivious`, but skip entropy values whose packets were ECN-marked, trimmed or lost.
        Bitmap = "bitmap",
    }
}

/// The transport protocol between NICs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Transport {
    /// The maximum payload of a packet.
    pub(crate) mtu: Bytes,
    /// The header bytes that each packet adds on fabric links.
    pub(crate) header: Bytes,
    /// The size of an ACK on the wire. With 0, ACKs use no bandwidth and are never lost.
    pub(crate) ack_size: Bytes,
    /// The fixed latency that the sending and receiving NICs together add to each message.
    pub(crate) nic_latency: Duration,
    pub(crate) recovery: Recovery,
    /// The retransmission timeout: how long a sender waits without an ACK or NAK before it retransmits. `nccl` means the default of the NCCL release in `library.version`, and `none` disables the timer.
    pub(crate) timeout: Timeout,
    /// The limit of exponential backoff: each consecutive timeout doubles, up to this time or NCCL's default (`nccl`). With `none` the timeout never grows.
    pub(crate) max_timeout: Option<Timeout>,
    /// The number of consecutive timeouts after which the job fails. Timeouts shorter than `max_timeout` do not count.
    pub(crate) retries: u32,
    /// How long a sender waits after a NAK before it retransmits.
    pub(crate) recovery_delay: Duration,
    /// Whether a sender cuts its rate after a loss, and then ramps back up to the line rate.
    pub(crate) slow_restart: bool,
    /// The fraction of the line rate at which a slow restart begins.
    pub(crate) slow_restart_share: Share,
    /// How long a slow restart takes to reach the line rate.
    pub(crate) slow_restart_time: Duration,
    /// The maximum number of unacknowledged bytes per connection.
    pub(crate) window: Auto<Bytes>,
    /// The maximum number of unacknowledged bytes per queue pair, so a longer path needs more queue pairs. `auto` sets no limit per queue pair.
    pub(crate) queue_pair_window: Option<Auto<Bytes>>,
    /// The number of queue pairs per connection. ECMP hashes each queue pair separately, and the data is split evenly over the queue pairs.
    pub(crate) queue_pairs: u32,
    /// The number of active queue pairs whose state fits in a NIC's on-chip cache. Default: unlimited.
    pub(crate) queue_pair_cache: Option<u32>,
    /// The extra NIC time for a packet whose queue pair is not in the on-chip cache.
    pub(crate) queue_pair_miss: Duration,
    /// The number of entropy values per plane that a sender picks from under `entropy` routing.
    pub(crate) entropies: u32,
    pub(crate) path_choice: PathChoice,
    /// Whether a switch trims a packet that does not fit in its queue, and forwards the header with priority.
    pub(crate) trimming: bool,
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
            nic_latency: Duration::ZERO,
            recovery: Recovery::Selective,
            timeout: Timeout::Auto,
            max_timeout: None,
            retries: 7,
            recovery_delay: Duration::ZERO,
            slow_restart: false,
            // These two give the shape of one second-hand curve; see docs/accuracy.md.
            slow_restart_share: Share(0.25),
            slow_restart_time: Duration::from_micros(6000),
            queue_pair_window: None,
            window: Auto::Auto,
            queue_pairs: 1,
            queue_pair_cache: None,
            queue_pair_miss: Duration::ZERO,
            entropies: 64,
            path_choice: PathChoice::Oblivious,
            trimming: false,
            flow_control: FlowControl::None,
            congestion_control: CongestionControl::None,
            pfc: Pfc::default(),
            dcqcn: Dcqcn::default(),
        }
    }
}

impl Transport {
    /// Ultra Ethernet's controllers bring its acknowledgements, its timer and its buffers with them.
    pub(crate) fn is_ultra_ethernet(&self) -> bool {
        matches!(
            self.congestion_control,
            CongestionControl::Nscc | CongestionControl::Rccc
        )
    }

    /// Under flow control nothing overflows.
    pub(crate) fn trims(&self) -> bool {
        self.trimming && self.flow_control == FlowControl::None
    }

    /// The window of a connection between NICs, if the scenario limits it.
    pub(crate) fn fixed_window(&self) -> Option<Bytes> {
        self.window
            .fixed()
            .into_iter()
            .chain(self.queue_pairs_window())
            .min()
    }

    /// The window of one queue pair, if the NIC has such a limit.
    pub(crate) fn window_per_queue_pair(&self) -> Option<Bytes> {
        self.queue_pair_window?.fixed()
    }

    /// The windows of all the queue pairs of one connection.
    pub(crate) fn queue_pairs_window(&self) -> Option<Bytes> {
        let each = self.window_per_queue_pair()?;
        Some(Bytes(each.0.saturating_mul(self.queue_pairs.into())))
    }

    /// The time up to which timeouts double, if they do.
    pub(crate) fn timeout_ceiling(&self) -> Option<Duration> {
        self.max_timeout?.fixed()
    }

    /// A connection's first timeout, given the one that its route would need.
    pub(crate) fn timeout_or(&self, automatic: Duration) -> Duration {
        match self.timeout {
            Timeout::Fixed(timeout) => timeout,
            Timeout::Never => automatic.max(HANG_DETECTION),
            Timeout::Auto | Timeout::Nccl => {
                automatic.min(self.timeout_ceiling().unwrap_or(automatic))
            }
        }
    }

    pub(crate) fn slow_restart(&self) -> Option<SlowRestart> {
        self.slow_restart.then(|| self.restart_ramp())
    }

    /// The ramp that a slow restart would have.
    pub(crate) fn restart_ramp(&self) -> SlowRestart {
        SlowRestart {
            lowest_share: self.slow_restart_share.0,
            ramp: self.slow_restart_time,
        }
    }

    pub(super) fn idle_keys(&self, fabric: &Fabric, idle: &mut IdleKeys) {
        if fabric.routing != Routing::Entropy {
            idle.add(
                "transport",
                &["entropies", "path_choice"],
                "fabric.routing is not entropy",
            );
        }
        let is_unbounded = !fabric.has_finite_buffers() && !self.is_ultra_ethernet();
        if self.trimming && (is_unbounded || !self.trims()) {
            idle.add("transport", &["trimming"], "no buffer overflows");
        }
        if self.is_ultra_ethernet() && (self.slow_restart || self.recovery_delay > Duration::ZERO) {
            let reason = "Ultra Ethernet has its own loss recovery";
            idle.add("transport", &["slow_restart", "recovery_delay"], reason);
        }
        if is_unbounded && self.pfc.pause.is_none() {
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
            && self.window_per_queue_pair().is_none()
            && self.queue_pairs > 1
        {
            idle.add(
                "transport",
                &["queue_pairs"],
                "only ECMP routing gives each queue pair its own path",
            );
        }
        if !self.slow_restart {
            let keys = ["slow_restart_share", "slow_restart_time"];
            idle.add("transport", &keys, "transport.slow_restart is false");
        }
        if self
            .timeout_ceiling()
            .is_some_and(|ceiling| self.timeout_or(ceiling) > ceiling)
        {
            idle.add(
                "transport",
                &["max_timeout"],
                "transport.timeout is already above this limit",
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
        within("entropies", self.entropies, 1..=MAX_ENTROPIES)?;
        if self.recovery == Recovery::GoBackN && (self.trimming || self.is_ultra_ethernet()) {
            let message = "trimming, nscc and rccc need a receiver that accepts packets out of order; use \
                 selective";
            return Err(Error::setting("recovery", message));
        }
        in_table("pfc", self.pfc.check())?;
        in_table("dcqcn", self.dcqcn.check())?;
        if self.queue_pair_cache.is_some() && self.queue_pair_miss == Duration::ZERO {
            return Err(Error::setting(
                "queue_pair_cache",
                "needs the time of a cache miss; set transport.queue_pair_miss, such as \"500ns\"",
            ));
        }
        within("retries", self.retries, 0..=MAX_RETRIES)?;
        if self.timeout.fixed() == Some(Duration::ZERO) {
            return Err(Error::setting(
                "timeout",
                "must be above zero; write \"1ms\" or \"auto\"",
            ));
        }
        if self.timeout_ceiling() == Some(Duration::ZERO) {
            return Err(Error::setting(
                "max_timeout",
                "must be above zero; write \"4.29s\"",
            ));
        }
        within(
            "slow_restart_share",
            self.slow_restart_share.0,
            LEAST_RESTART_SHARE..=1.0,
        )?;
        for (key, window) in [
            ("window", self.window.fixed()),
            ("queue_pair_window", self.window_per_queue_pair()),
        ] {
            if window.is_some_and(|window| window < self.mtu) {
                return Err(Error::setting(
                    key,
                    format!("must hold a packet; use {} or more", self.mtu),
                ));
            }
        }
        Ok(())
    }
}
