//! One direction of a cable: its port, its buffer, and the state that faults have left it in.

mod buffer;
mod flow_control;
mod pool;
mod port;
mod room;

pub(super) use buffer::Buffer;
pub(super) use flow_control::{Admission, Frame};
pub(super) use port::{Port, Source, Turn};

use super::priorities::Priority;
use crate::event::{Key, Purpose};
use crate::fabric::Fabric;
use crate::scenario::{FlowControl, Impairment};
use crate::topology::{LinkId, Topology};
use crate::units::{Duration, Instant};
use pool::Pool;
use rustc_hash::FxHashMap;
use std::ops::{Index, IndexMut};

/// With the packets on them, this many links take about a megabyte, the size of an L2 cache.
const MOST_LINKS_IN_CACHE: usize = 512;

/// What a link is like until an impairment on its cable next begins or ends.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Conditions {
    pub(super) valid_until: Instant,
    pub(super) picos_per_byte: f64,
    pub(super) latency: Duration,
    pub(super) return_latency: Duration,
    pub(super) outage: Option<Outage>,
    /// Whether loss, jitter or a changing latency can treat one packet unlike the next.
    pub(super) is_erratic: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outage {
    Down,
    /// The NIC at the far end is stalled, and drops what comes.
    NicDrops,
    /// The NIC at the far end is stalled, and pauses the link.
    NicPauses,
}

impl Conditions {
    #[cold]
    fn at(fabric: &Fabric<'_>, link: LinkId, now: Instant) -> Self {
        let reverse = Topology::reverse(link);
        let both_ways = fabric.impairments(link).chain(fabric.impairments(reverse));
        let changes = both_ways.filter_map(|(_, impairment)| impairment.next_change(now));
        let outage = if fabric.is_down(link, now) {
            Some(Outage::Down)
        } else if !fabric.is_stalled(link, now) {
            None
        } else if fabric.scenario.transport.flow_control == FlowControl::None {
            Some(Outage::NicDrops)
        } else {
            Some(Outage::NicPauses)
        };
        Self {
            valid_until: changes.min().unwrap_or(Instant::NEVER),
            picos_per_byte: fabric.rate_at(link, now).picos_per_byte(),
            latency: fabric.latency(link, now),
            return_latency: fabric.latency(reverse, now),
            outage,
            is_erratic: fabric
                .impairments(link)
                .any(|(_, impairment)| is_erratic(impairment)),
        }
    }
}

fn is_erratic(impairment: &Impairment) -> bool {
    let changes_latency = impairment.is_timed() && impairment.latency > Duration::ZERO;
    impairment.packet_loss() > 0.0 || impairment.jitter().is_some() || changes_latency
}

/// It is aligned to lie in three cache lines.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Link {
    pub(super) port: Port,
    pub(super) conditions: Conditions,
    /// `None` inside a node, and where queues are unbounded and unwatched.
    pub(super) buffer: Option<Box<Buffer>>,
    /// Whether an event is on its way that gives the port its next turn.
    pub(super) has_turn_scheduled: bool,
}

const _: () = assert!(size_of::<Link>() <= 3 * 64);

impl Link {
    #[inline]
    pub(super) fn is_stalled(&self) -> bool {
        self.conditions.outage == Some(Outage::NicPauses)
    }

    pub(super) fn is_paused(&self) -> bool {
        self.port.has_stopped_queue() || self.is_stalled()
    }

    /// Whether a packet that comes now leaves at once.
    #[inline]
    pub(super) fn is_idle(&self, now: Instant, priority: Priority) -> bool {
        let port = &self.port;
        port.free_at() <= now
            && !port.can_send()
            && !port.is_stopped(priority)
            && !self.is_stalled()
    }

    /// How long a packet that came now would wait.
    pub(super) fn backlog(&self, now: Instant, packet_bytes: u64) -> Duration {
        let bytes = self.port.queued_bytes() + self.port.waiting_sources() as u64 * packet_bytes;
        let queued = Duration::from_picos(bytes as f64 * self.conditions.picos_per_byte);
        self.port.free_at().saturating_since(now) + queued
    }
}

/// Every link of the cluster.
pub(super) struct Links<'a> {
    fabric: &'a Fabric<'a>,
    links: Vec<Link>,
    /// The switches' shared buffers, if they have any.
    pools: Vec<Pool>,
}

impl<'a> Links<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>, classes: usize, run: Key) -> Self {
        let mut all = Self {
            fabric,
            links: Vec::new(),
            pools: Vec::new(),
        };
        all.links
            .resize_with(fabric.topology.graph.edge_count(), Link::default);
        if fabric.has_buffers || fabric.scenario.transport.is_ultra_ethernet() {
            all.add_buffers(classes, run.purpose(Purpose::Marking));
        }
        all
    }

    fn add_buffers(&mut self, classes: usize, key: Key) {
        let fabric = self.fabric;
        let settings = &fabric.scenario.fabric;
        let transport = &fabric.scenario.transport;
        let mut pools = FxHashMap::default();
        for id in fabric.topology.fabric_links() {
            let key = key.with(id.index() as u64);
            let mut buffer = Buffer::new(transport, fabric.thresholds(id), classes, key);
            let (near, far) = fabric.topology.ends(id);
            let holder = if transport.flow_control == FlowControl::None {
                near
            } else {
                far
            };
            if let Some(size) = settings.shared_buffer
                && fabric.topology.graph[holder].node.is_none()
            {
                buffer.pool = Some(*pools.entry(holder).or_insert_with(|| {
                    self.pools.push(Pool::new(size.0, settings.alpha));
                    self.pools.len() - 1
                }));
            }
            self[id].buffer = Some(Box::new(buffer));
        }
    }

    /// A link, with its conditions brought up to date.
    #[inline]
    pub(super) fn at(&mut self, id: LinkId, now: Instant) -> &mut Link {
        let link = &mut self.links[id.index()];
        if now >= link.conditions.valid_until {
            let was_stalled = link.conditions.outage == Some(Outage::NicPauses);
            link.conditions = Conditions::at(self.fabric, id, now);
            let is_stalled = link.conditions.outage == Some(Outage::NicPauses);
            if is_stalled
                && !was_stalled
                && let Some(buffer) = &mut link.buffer
            {
                buffer.pauses += 1;
            }
        }
        link
    }

    /// Whether the cluster is so small that its state stays in the processor's cache.
    pub(super) fn fit_in_cache(&self) -> bool {
        self.links.len() <= MOST_LINKS_IN_CACHE
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (LinkId, &Link)> {
        (0..).map(LinkId::new).zip(&self.links)
    }

    /// Whether the link leads to a NIC that is stalled and will stay so.
    pub(super) fn is_stalled_for_good(&self, id: LinkId, now: Instant) -> bool {
        let lasts = |impairment: &Impairment| {
            impairment.stalled && impairment.is_active(now) && impairment.end().is_none()
        };
        let mut impairments = self.fabric.impairments(id);
        self.fabric.is_stalled(id, now) && impairments.any(|(_, impairment)| lasts(impairment))
    }
}

impl Index<LinkId> for Links<'_> {
    type Output = Link;

    #[inline]
    fn index(&self, id: LinkId) -> &Link {
        &self.links[id.index()]
    }
}

impl IndexMut<LinkId> for Links<'_> {
    #[inline]
    fn index_mut(&mut self, id: LinkId) -> &mut Link {
        &mut self.links[id.index()]
    }
}
