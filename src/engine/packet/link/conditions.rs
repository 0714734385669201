//! The state that timed impairments leave a link in.

use super::ByteTime;
use crate::fabric::Fabric;
use crate::scenario::{FlowControl, Impairment};
use crate::topology::{LinkId, Topology};
use crate::units::{Duration, Instant};

/// What a link is like until an impairment on its cable next begins or ends.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Conditions {
    pub(crate) valid_until: Instant,
    pub(crate) byte_time: ByteTime,
    pub(crate) latency: Duration,
    pub(crate) return_latency: Duration,
    pub(crate) outage: Option<Outage>,
    /// Whether the link leads to a NIC that is stalled and will stay so.
    pub(crate) is_stalled_for_good: bool,
    /// Whether an impairment of the link ever loses packets at random.
    pub(crate) is_lossy: bool,
    /// Whether jitter or a changing latency can delay one packet more than the next.
    pub(crate) has_varying_delay: bool,
    /// Whether the link has an outage, losses or a varying delay.
    pub(crate) is_impaired: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outage {
    Down,
    /// The NIC at the far end is stalled, and drops what comes.
    NicDrops,
    /// The NIC at the far end is stalled, and pauses the link.
    NicPauses,
}

impl Conditions {
    #[cold]
    pub(crate) fn at(fabric: &Fabric<'_>, link: LinkId, now: Instant) -> Self {
        let reverse = Topology::reverse(link);
        let both_ways = fabric.impairments(link).chain(fabric.impairments(reverse));
        let changes = both_ways.filter_map(|(_, impairment)| impairment.next_change(now));
        let is_stalled = fabric.is_stalled(link, now);
        let outage = if fabric.is_down(link, now) {
            Some(Outage::Down)
        } else if !is_stalled {
            None
        } else if fabric.scenario.transport.flow_control == FlowControl::None {
            Some(Outage::NicDrops)
        } else {
            Some(Outage::NicPauses)
        };
        let has_any = |test: &dyn Fn(&Impairment) -> bool| {
            let mut impairments = fabric.impairments(link);
            impairments.any(|(_, impairment)| test(impairment))
        };
        let stalls_for_good = |impairment: &Impairment| {
            impairment.stalled && impairment.is_active(now) && impairment.end().is_none()
        };
        let is_lossy = has_any(&|impairment| impairment.packet_loss() > 0.0);
        let has_varying_delay = has_any(&varies_delay);
        Self {
            valid_until: changes.min().unwrap_or(Instant::NEVER),
            byte_time: ByteTime::at(fabric.rate_at(link, now)),
            latency: fabric.latency(link, now),
            return_latency: fabric.latency(reverse, now),
            outage,
            is_stalled_for_good: is_stalled && has_any(&stalls_for_good),
            is_lossy,
            has_varying_delay,
            is_impaired: outage.is_some() || is_lossy || has_varying_delay,
        }
    }
}

fn varies_delay(impairment: &Impairment) -> bool {
    impairment.jitter().is_some() || (impairment.is_timed() && impairment.latency > Duration::ZERO)
}
