//! What stays the same over all repeats of a scenario: the links, their impairments, their pools and the limits.

mod jitter;
mod limits;
mod loss;
mod pools;
mod routing;
mod thresholds;
mod warnings;

pub(crate) use jitter::Delays;
pub(crate) use limits::Limits;
pub(crate) use loss::LossProcess;
pub(crate) use routing::Paths;
pub(crate) use routing::Router;
pub(crate) use thresholds::Thresholds;

use crate::error::{Error, Result};
use crate::event::Key;
use crate::scenario::{CongestionControl, FlowControl, Impairment, Routing, Scenario};
use crate::topology::{DeviceId, DeviceKind, LinkId, LinkKind, Topology};
use crate::units::{Duration, Instant, Rate};
use pools::Pools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A cluster, compiled for simulation.
pub(crate) struct Fabric<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) topology: Topology,
    pub(crate) limits: Limits,
    /// Whether fabric ports hold real queues, and whether those can overflow.
    pub(crate) has_buffers: bool,
    pub(crate) buffers_drop: bool,
    /// By impairment.
    pub(crate) delays: Vec<Option<Delays>>,
    /// For each link, an index into `impairment_sets`.
    conditions: Vec<u32>,
    impairment_sets: Vec<Vec<u32>>,
    pools: Pools,
}

impl<'a> Fabric<'a> {
    pub(crate) fn new(scenario: &'a Scenario) -> Result<Self> {
        let topology = Topology::build(scenario)?;
        let mut conditions = vec![0; topology.graph.edge_count()];
        let mut impairment_sets = vec![Vec::new()];
        for (index, impairment) in (0..).zip(&scenario.impairments) {
            let mut widened = FxHashMap::default();
            for link in impaired_links(&topology, impairment)
                .map_err(|e| e.under(&format!("impairment.{index}")))?
            {
                let condition = &mut conditions[link.index()];
                *condition = *widened.entry(*condition).or_insert_with(|| {
                    impairment_sets
                        .push([&impairment_sets[*condition as usize][..], &[index]].concat());
                    impairment_sets.len() as u32 - 1
                });
            }
        }
        let delays: Vec<_> = scenario
            .impairments
            .iter()
            .map(|i| i.jitter().map(Delays::new))
            .collect();
        let pools = Pools::new(&topology, &conditions);
        let limits = Limits::new(scenario, &topology, &delays);
        let transport = &scenario.transport;
        let is_paused = transport.flow_control != FlowControl::None
            && (transport.pfc.pause.is_some() || scenario.impairments.iter().any(|i| i.stalled));
        let has_buffers = scenario.fabric.buffer.is_some()
            || is_paused
            || transport.congestion_control != CongestionControl::None;
        let mut fabric = Self {
            scenario,
            topology,
            limits,
            has_buffers,
            buffers_drop: false,
            delays,
            conditions,
            impairment_sets,
            pools,
        };
        fabric.buffers_drop = fabric.find_whether_buffers_drop();
        let warnings = fabric.warnings();
        fabric.topology.warnings.extend(warnings);
        Ok(fabric)
    }

    /// Whether routes never change, and no traffic reaches beyond its own links by way of buffers or other NICs.
    pub(crate) fn is_steady(&self) -> bool {
        let has_outages = self
            .scenario
            .impairments
            .iter()
            .any(|impairment| impairment.down || impairment.stalled);
        !has_outages && !self.has_buffers && !self.topology.nics_forward
    }

    /// About the most that jitter adds beyond its mean to a chain of `stages` messages, among `draws` in all.
    pub(crate) fn jitter_reach(&self, stages: u32, draws: f64) -> Duration {
        let jitters = self.scenario.impairments.iter().zip(&self.delays);
        let reach = |(impairment, delays): (&Impairment, &Option<Delays>)| {
            let (mean, delays) = (impairment.jitter()?.mean(), delays.as_ref()?);
            // For an exponential delay, a sixth of this is its mean.
            let spread = Duration((delays.rare() - mean).0 / 6);
            Some(spread * u64::from(stages) + (delays.exceeded_once_in(draws.max(1000.0)) - mean))
        };
        jitters.filter_map(reach).sum()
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
        let set = &self.impairment_sets[self.conditions[link.index()] as usize];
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
        self.rate_under(
            link,
            self.impairments(link)
                .map(|(_, impairment)| impairment)
                .filter(|impairment| !impairment.is_timed()),
        )
    }

    pub(crate) fn rate_at(&self, link: LinkId, now: Instant) -> Rate {
        self.rate_under(link, self.active(link, now))
    }

    pub(crate) fn is_down(&self, link: LinkId, now: Instant) -> bool {
        self.active(link, now).any(|impairment| impairment.down)
    }

    pub(crate) fn is_stalled(&self, link: LinkId, now: Instant) -> bool {
        self.topology.graph[self.topology.ends(link).1].kind == DeviceKind::Nic
            && self.active(link, now).any(|impairment| impairment.stalled)
    }

    /// What a link delivers when nothing is wrong with it.
    pub(crate) fn healthy_rate(&self, link: LinkId) -> Rate {
        self.rate_under(link, std::iter::empty())
    }

    fn rate_under(&self, link: LinkId, impairments: impl Iterator<Item = &'a Impairment>) -> Rate {
        let (tuning, nominal) = (&self.scenario.tuning, &self.topology.graph[link]);
        let efficiency = match nominal.kind {
            LinkKind::ScaleUp => tuning.scale_up_efficiency.0,
            LinkKind::Pcie => tuning.pcie_efficiency.0,
            LinkKind::Socket => 1.0,
            LinkKind::Access | LinkKind::Uplink { .. } => tuning.nic_efficiency.0,
        };
        let left: f64 = impairments
            .map(|impairment| impairment.bandwidth_share.0)
            .product();
        Rate(nominal.rate.0 * efficiency * left)
    }

    pub(crate) fn latency(&self, link: LinkId, now: Instant) -> Duration {
        self.topology.graph[link].latency
            + self
                .active(link, now)
                .map(|impairment| impairment.latency)
                .sum()
    }

    /// Whether crossing the link takes no time at all, so that routes may leave it out.
    pub(crate) fn is_free(&self, link: LinkId) -> bool {
        let nominal = &self.topology.graph[link];
        !nominal.rate.is_limited()
            && nominal.latency == Duration::ZERO
            && self.conditions[link.index()] == 0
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

    fn is_pooled(&self, link: LinkId) -> bool {
        matches!(
            self.scenario.fabric.routing,
            Routing::Spray | Routing::Adaptive
        ) && self.topology.graph[link].kind.is_fabric()
    }

    /// The link that stands for the port which serves `link`, and how many links that port has.
    pub(crate) fn port_of(&self, link: LinkId) -> (LinkId, u32) {
        if !self.is_pooled(link) {
            return (link, 1);
        }
        let pool = self.pools.of(link);
        (pool.first_link, pool.links)
    }
}

fn impaired_links(topology: &Topology, impairment: &Impairment) -> Result<Vec<LinkId>> {
    let is_default = impairment.on == Impairment::default().on;
    if impairment.is_harmless() && is_default {
        return Ok(Vec::new());
    }
    let links = topology
        .select(&impairment.on)
        .map_err(|message| Error::setting("on", message))?;
    if impairment.loss.0 > 0.0
        && links
            .iter()
            .any(|&link| !topology.graph[link].kind.is_fabric())
    {
        return Err(Error::setting(
            "loss",
            "links inside a node are lossless; put the loss `on` fabric links",
        ));
    }
    if (impairment.down || impairment.stalled)
        && links
            .iter()
            .any(|&link| !topology.graph[link].kind.is_fabric())
    {
        return Err(Error::setting(
            "on",
            "only fabric links go down or stall; slow links inside a node with `bandwidth_share`",
        ));
    }
    if impairment.stalled
        && links
            .iter()
            .all(|&link| topology.graph[topology.ends(link).1].kind != DeviceKind::Nic)
    {
        return Err(Error::setting(
            "stalled",
            "only NICs stall; name one in `on`, such as node3/nic0",
        ));
    }
    if impairment.down {
        // A cable is down both ways.
        let both: std::collections::BTreeSet<LinkId> = links
            .iter()
            .flat_map(|&link| [link, Topology::reverse(link)])
            .collect();
        return Ok(both.into_iter().collect());
    }
    if impairment.bandwidth_share.0 < 1.0
        && links
            .iter()
            .all(|&link| !topology.graph[link].rate.is_limited())
    {
        return Err(Error::setting(
            "bandwidth_share",
            "those links have no rate to share; set node.pcie_bandwidth",
        ));
    }
    Ok(if impairment.is_harmless() {
        Vec::new()
    } else {
        links
    })
}
