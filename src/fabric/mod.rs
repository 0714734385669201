//! The compiled cluster: the links, their impairments, their pools and the limits. All of it stays
//! the same over the repeats of a scenario.

mod backoff;
mod branches;
mod exits;
mod impairments;
mod jitter;
mod limits;
mod loss;
mod pools;
mod routing;
mod thresholds;
mod ultra_ethernet;
mod warnings;

pub(crate) use backoff::Backoff;
pub(crate) use jitter::Delays;
pub(crate) use limits::{Allowance, ConnectionLimits, Limits};
pub(crate) use loss::LossProcess;
pub(crate) use routing::{Path, Paths, Router};
pub(crate) use thresholds::Thresholds;
pub(crate) use ultra_ethernet::UltraEthernet;

use crate::error::Result;
use crate::event::Key;
use crate::scenario::{CongestionControl, FlowControl, Impairment, Level, Routing, Scenario};
use crate::topology::{DeviceId, DeviceKind, LinkId, LinkKind, Topology};
use crate::units::{Duration, Instant, Rate};
use branches::Branches;
use exits::Exits;
use impairments::LinkImpairments;
use petgraph::Direction;
use petgraph::visit::EdgeRef;
use pools::Pools;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::OnceLock;

/// Searches for routes take about a tenth of a second for this many steps.
const INSTANT_SEARCH_STEPS: usize = 1 << 23;
const FEWEST_SAMPLED_ROUTES: usize = 16;

/// A cluster, compiled for simulation.
pub(crate) struct Fabric<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) topology: Topology,
    /// The level that runs it.
    pub(crate) level: Level,
    pub(crate) limits: Limits,
    pub(crate) ultra_ethernet: UltraEthernet,
    /// Whether fabric ports hold real queues at every level. Ultra Ethernet's are only for packets.
    pub(crate) has_buffers: bool,
    /// Whether the queues of fabric ports can overflow.
    pub(crate) buffers_drop: bool,
    /// The jitter of each of the scenario's impairments.
    pub(crate) delays: Vec<Option<Delays>>,
    /// The delay of each that one draw in a thousand exceeds.
    rare_delays: Vec<Duration>,
    /// A sending and a receiving NIC that a study spares from random loss, to learn what their
    /// timeouts cost. All other connections keep their draws.
    pub(crate) spared_nics: Option<(DeviceId, DeviceId)>,
    link_impairments: LinkImpairments,
    pools: Pools,
    branches: Branches,
    /// Found on first use, since spraying needs none.
    exits: OnceLock<Exits>,
}

impl<'a> Fabric<'a> {
    pub(crate) fn new(scenario: &'a Scenario) -> Result<Self> {
        let topology = Topology::build(scenario)?;
        let link_impairments = LinkImpairments::new(&topology, &scenario.impairments)?;
        let delays: Vec<_> = scenario
            .impairments
            .iter()
            .map(|impairment| impairment.jitter().map(Delays::new))
            .collect();
        let pools = Pools::new(&topology, &link_impairments);
        let limits = Limits::new(scenario, &topology, &delays);
        let mut fabric = Self {
            scenario,
            topology,
            level: scenario.engine.requested_level().unwrap_or(Level::Chunk),
            limits,
            ultra_ethernet: UltraEthernet::default(),
            has_buffers: needs_buffers(scenario) && !scenario.transport.is_ultra_ethernet(),
            buffers_drop: false,
            rare_delays: delays
                .iter()
                .map(|delays| delays.as_ref().map_or(Duration::ZERO, Delays::rare))
                .collect(),
            delays,
            spared_nics: None,
            link_impairments,
            branches: Branches::new(&pools),
            pools,
            exits: OnceLock::new(),
        };
        fabric.ultra_ethernet = UltraEthernet::new(&fabric);
        if scenario.transport.is_ultra_ethernet() {
            fabric.limits.timeout = scenario
                .transport
                .timeout_or(fabric.ultra_ethernet_timeout());
        } else {
            fabric.buffers_drop = fabric.find_whether_buffers_drop();
        }
        let warnings = fabric.warnings();
        fabric.topology.warnings.extend(warnings);
        Ok(fabric)
    }

    /// Whether routes never change, and no traffic reaches beyond its own links by way of buffers
    /// or other NICs.
    pub(crate) fn is_steady(&self) -> bool {
        !self.has_outages() && !self.has_buffers && !self.topology.nics_forward
    }

    /// The jitter that an impairment gives a message on the hop with that number.
    #[inline(always)]
    pub(crate) fn draw_delay(&self, impairment: u32, hop: u32, message: Key) -> Duration {
        match &self.delays[impairment as usize] {
            Some(delays) => delays.draw(message.with_pair(hop, impairment)),
            None => Duration::ZERO,
        }
    }

    /// The impairments on a link, with their indices.
    pub(crate) fn impairments(
        &self,
        link: LinkId,
    ) -> impl Iterator<Item = (u32, &'a Impairment)> + Clone {
        let set = self.link_impairments.on(link);
        let impairments = &self.scenario.impairments;
        set.iter()
            .map(move |&index| (index, &impairments[index as usize]))
    }

    fn active(&self, link: LinkId, now: Instant) -> impl Iterator<Item = &'a Impairment> {
        self.impairments(link)
            .map(|(_, impairment)| impairment)
            .filter(move |impairment| impairment.is_active(now))
    }

    /// The most that a link ever delivers, after its efficiency and its lasting impairments.
    pub(crate) fn rate(&self, link: LinkId) -> Rate {
        let lasting = self
            .impairments(link)
            .map(|(_, impairment)| impairment)
            .filter(|impairment| !impairment.is_timed());
        self.rate_under(link, lasting)
    }

    pub(crate) fn rate_at(&self, link: LinkId, now: Instant) -> Rate {
        self.rate_under(link, self.active(link, now))
    }

    pub(crate) fn is_down(&self, link: LinkId, now: Instant) -> bool {
        self.active(link, now).any(|impairment| impairment.down)
    }

    /// Whether the link enters a NIC that has stopped taking packets.
    pub(crate) fn is_stalled(&self, link: LinkId, now: Instant) -> bool {
        let (_, receiver) = self.topology.ends(link);
        self.topology.graph[receiver].kind == DeviceKind::Nic
            && self.active(link, now).any(|impairment| impairment.stalled)
    }

    /// The periods before `end` in which a link is in some state, such as `Fabric::is_down`.
    pub(crate) fn periods(
        &self,
        link: LinkId,
        end: Instant,
        is_in_state: fn(&Self, LinkId, Instant) -> bool,
    ) -> Vec<Range<Instant>> {
        let mut periods: Vec<Range<Instant>> = Vec::new();
        let mut now = Instant::START;
        while now < end {
            let impairments = self.impairments(link).map(|(_, impairment)| impairment);
            let changes = impairments.filter_map(|impairment| impairment.next_change(now));
            let next = changes.fold(end, Instant::min);
            if is_in_state(self, link, now) {
                let before = periods.pop_if(|period| period.end == now);
                periods.push(before.map_or(now, |period| period.start)..next);
            }
            now = next;
        }
        periods
    }

    /// Whether a connection between these NICs loses nothing at random.
    pub(crate) fn spares(&self, nics: Option<(DeviceId, DeviceId)>) -> bool {
        self.spared_nics.is_some() && self.spared_nics == nics
    }

    /// The most that one connection moves through a NIC, or through a switch that sums for `peer`.
    pub(crate) fn line_rate(&self, end: DeviceId, peer: DeviceId) -> Rate {
        let topology = &self.topology;
        if topology.graph[end].node.is_none()
            && let Some(link) = topology.graph.find_edge(end, peer)
        {
            return self.healthy_rate(link);
        }
        Rate(topology.nic_rate(end).0 * self.scenario.tuning.nic_efficiency.0)
    }

    /// What a link delivers when nothing is wrong with it.
    pub(crate) fn healthy_rate(&self, link: LinkId) -> Rate {
        self.rate_under(link, std::iter::empty())
    }

    fn rate_under(&self, link: LinkId, impairments: impl Iterator<Item = &'a Impairment>) -> Rate {
        let tuning = &self.scenario.tuning;
        let nominal = &self.topology.graph[link];
        let efficiency = match nominal.kind {
            LinkKind::ScaleUp => tuning.scale_up_efficiency.0,
            LinkKind::Pcie => tuning.pcie_efficiency.0,
            LinkKind::Socket => 1.0,
            LinkKind::Access => tuning.nic_efficiency.0,
            LinkKind::Uplink { .. } => tuning.nic_efficiency.0 * self.uplink_efficiency(),
        };
        let share: f64 = impairments
            .map(|impairment| impairment.bandwidth_share.0)
            .product();
        Rate(nominal.rate.0 * efficiency * share)
    }

    pub(crate) fn latency(&self, link: LinkId, now: Instant) -> Duration {
        let added = self.active(link, now).map(|impairment| impairment.latency);
        self.topology.graph[link].latency + added.sum()
    }

    /// The fixed time that NICs add to a message, which only one between NICs pays.
    #[inline]
    pub(crate) fn nic_latency(&self, is_between_nics: bool) -> Duration {
        if is_between_nics {
            self.scenario.transport.nic_latency
        } else {
            Duration::ZERO
        }
    }

    /// Whether crossing the link takes no time at all, so that routes may leave it out.
    pub(crate) fn is_free(&self, link: LinkId) -> bool {
        let nominal = &self.topology.graph[link];
        !nominal.rate.is_limited()
            && nominal.latency == Duration::ZERO
            && self.link_impairments.on(link).is_empty()
    }

    /// The links between two devices without the fabric, if there is a way, less the free ones.
    pub(crate) fn inner_links(
        &self,
        from: DeviceId,
        to: DeviceId,
    ) -> Option<SmallVec<[LinkId; 4]>> {
        let links = self.topology.inner_path(from, to)?;
        Some(links.filter(|&link| !self.is_free(link)).collect())
    }

    /// Whether any link ever goes down or any NIC stalls.
    pub(crate) fn has_outages(&self) -> bool {
        let mut impairments = self.scenario.impairments.iter();
        impairments.any(|impairment| impairment.down || impairment.stalled)
    }

    /// Whether an outage can catch traffic. Routing avoids a cable that is dead all through the run.
    pub(crate) fn has_sudden_outages(&self) -> bool {
        let is_slow_to_reroute = self.scenario.fabric.reroute_after > Duration::ZERO;
        self.scenario.impairments.iter().any(|impairment| {
            impairment.stalled || (impairment.down && (impairment.is_timed() || is_slow_to_reroute))
        })
    }

    /// Whether adaptive routing used a slow link that lies beyond the switch which could avoid it.
    pub(crate) fn hides_slow_link_from_switches(&self, link_bytes: &[f64]) -> bool {
        if self.scenario.fabric.routing != Routing::Adaptive {
            return false;
        }
        let graph = &self.topology.graph;
        let share_of = |link| {
            let impairments = self.impairments(link);
            impairments
                .map(|(_, impairment)| impairment.bandwidth_share.0)
                .product::<f64>()
        };
        let is_uplink = |link: LinkId| matches!(graph[link].kind, LinkKind::Uplink { .. });
        let used = graph
            .edge_indices()
            .filter(|&link| is_uplink(link) && link_bytes[link.index()] > 0.0);
        used.filter(|&link| share_of(link) < 1.0).any(|link| {
            let (from, to) = self.topology.ends(link);
            let entries = graph
                .edges_directed(to, Direction::Incoming)
                .map(|edge| edge.id());
            let mut others = entries.filter(|&other| is_uplink(other));
            graph[to].kind <= graph[from].kind
                && others.any(|other| share_of(other) > share_of(link))
        })
    }

    /// How many routes to different NICs can be found in an instant, but no more than `most`.
    pub(crate) fn affordable_routes(&self, most: usize) -> usize {
        let steps = if self.topology.nics_forward {
            // Even a line of NICs is searched, since only switches form trees.
            self.pools.pools.len()
        } else {
            self.branches.search_steps
        };
        most.min((INSTANT_SEARCH_STEPS / steps.max(1)).max(FEWEST_SAMPLED_ROUTES))
    }

    fn is_pooled(&self, link: LinkId) -> bool {
        let routing = self.scenario.fabric.routing;
        let sprays = routing.sprays();
        sprays && self.topology.graph[link].kind.is_fabric()
    }

    /// The link that stands for the port which serves `link`, and how many links that port has.
    pub(crate) fn port_of(&self, link: LinkId) -> (LinkId, u32) {
        if !self.is_pooled(link) {
            return (link, 1);
        }
        let pool = self.pools.of(link);
        (pool.first_link, pool.link_count)
    }
}

/// Whether anything depends on the length of a queue: drops, pauses or ECN marks.
fn needs_buffers(scenario: &Scenario) -> bool {
    let transport = &scenario.transport;
    let has_stalls = scenario
        .impairments
        .iter()
        .any(|impairment| impairment.stalled);
    let can_pause = transport.flow_control != FlowControl::None
        && (transport.pfc.pause.is_some() || has_stalls);
    scenario.fabric.has_finite_buffers()
        || can_pause
        || transport.congestion_control != CongestionControl::None
}
