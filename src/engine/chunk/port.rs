//! Ports: one per link or pool of links, made when a route first needs it.

use super::{buffers::Buffer, event::Train};
use crate::event::{Key, NONE};
use crate::fabric::Fabric;
use crate::scenario::FlowControl;
use crate::topology::{DeviceKind, LinkId};
use crate::units::Duration;
use smallvec::SmallVec;
use std::collections::VecDeque;

/// What every passing train needs, in one cache line.
#[derive(Debug, Clone)]
#[repr(align(64))]
pub(super) struct Port {
    /// When it has sent all that has reached it.
    pub(super) free: Duration,
    pub(super) latency: Duration,
    /// Picoseconds per byte, over all links of the pool and on one of them.
    pub(super) per_byte: f64,
    link_per_byte: f64,
    /// Sent so far, with headers.
    pub(super) bytes: u64,
    pub(super) header: u32,
    /// The size of a full packet with its header.
    pub(super) packet: u32,
    pub(super) arbiter: u32,
    /// Whether passing trains wait their turn at the arbiter, rather than just behind `free`.
    pub(super) holds_queue: bool,
    /// Whether it leads from a NIC to its GPU under flow control, so that its queue fills the NIC's buffer.
    pub(super) drains_nic: bool,
    pub(super) is_down: bool,
    /// Whether trains cross it before their time, so that `free` tells nothing of a queue.
    pub(super) is_booked_ahead: bool,
}

impl Port {
    #[inline]
    pub(super) fn wire_bytes(&self, train: &Train) -> u64 {
        u64::from(train.packets - 1) * u64::from(self.packet)
            + u64::from(u32::from(train.last) + self.header)
    }

    /// Picoseconds that a full packet occupies the port.
    pub(super) fn packet_time(&self) -> f64 {
        f64::from(self.packet) * self.per_byte
    }

    /// Sends a train that waits behind `free`. Moves `free` on and the tail to the far end, and returns the head there.
    ///
    /// A packet needs one link's time, while the pool is busy for its share of that. The tail cannot leave before it
    /// has come, and the port does not wait for it.
    #[inline(always)]
    pub(super) fn pass(&self, free: &mut Duration, head: Duration, train: &mut Train) -> Duration {
        let last = f64::from(u32::from(train.last) + self.header);
        let start = head.max(*free);
        if train.packets == 1 {
            *free = start + Duration::from_picos(last * self.per_byte);
            train.tail =
                (*free).max(head + Duration::from_picos(last * self.link_per_byte)) + self.latency;
            return train.tail;
        }
        let full = f64::from(self.packet);
        *free = start
            + Duration::from_picos((f64::from(train.packets - 1) * full + last) * self.per_byte);
        let first_out = (start + Duration::from_picos(full * self.per_byte))
            .max(head + Duration::from_picos(full * self.link_per_byte));
        train.tail = (*free)
            .max(train.tail + Duration::from_picos(last * self.link_per_byte))
            .max(first_out)
            + self.latency;
        first_out + self.latency
    }

    /// Like `pass`, and exact for a short last packet too, which catches up with the one before it and must then wait.
    /// `gap` is how long that one comes before the tail.
    #[inline(always)]
    pub(super) fn pass_whole(
        &self,
        free: &mut Duration,
        head: Duration,
        train: &mut Train,
        gap: &mut Duration,
    ) -> Duration {
        let (came, last) = (train.tail, u32::from(train.last) + self.header);
        let head = self.pass(free, head, train);
        if last < self.packet && train.packets > 1 {
            let [full, last] = [
                f64::from(self.packet) * self.link_per_byte,
                f64::from(last) * self.per_byte,
            ];
            let before_last = (came - *gap + Duration::from_picos(full))
                .max(*free - Duration::from_picos(last))
                + self.latency;
            train.tail = train.tail.max(before_last + Duration::from_picos(last));
            *gap = train.tail - before_last;
        }
        head
    }
}

/// What a port needs only when connections come and go.
pub(super) struct PortUse {
    pub(super) link: LinkId,
    /// The hops of the connections that have claimed it.
    pub(super) users: SmallVec<[u32; 2]>,
    /// What they could send into it, where `contention::FULL` is its rate.
    pub(super) load: u64,
    pub(super) is_contended: bool,
    /// Paused, stalled or down, which counts as contended whatever the load.
    pub(super) is_hindered: bool,
}

/// Shares a port among the connections that start at it, round robin.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Arbiter {
    /// Connections with something to send, and `TRANSIT` if trains are waiting.
    pub(super) turns: VecDeque<u32>,
    pub(super) busy_until: Duration,
    pub(super) port: u32,
    /// The longest train of the present busy spell, which is what each turn is worth, and what is left of transit's.
    pub(super) quantum: u32,
    pub(super) transit_deficit: i32,
    pub(super) is_scheduled: bool,
    /// Stopped by flow control, or by a NIC that does not drain.
    pub(super) is_paused: bool,
    pub(super) is_stalled: bool,
    pub(super) transit_bytes: u64,
    pub(super) transit: VecDeque<Train>,
}

impl Arbiter {
    /// Queues the next turn of one who has just sent `packets`. Short trains get several turns in a row (deficit round
    /// robin), so that shares follow packets and not chunk sizes.
    #[inline]
    pub(super) fn requeue(&mut self, turn: u32, packets: u32, deficit: i32) -> i32 {
        let left = deficit - packets as i32;
        if left > 0 {
            self.turns.push_front(turn);
            return left;
        }
        self.turns.push_back(turn);
        (left + self.quantum as i32).max(0)
    }
}

/// The one turn that all passing traffic shares.
pub(super) const TRANSIT: u32 = NONE;

pub(super) struct Ports {
    pub(super) hot: Vec<Port>,
    pub(super) uses: Vec<PortUse>,
    pub(super) arbiters: Vec<Arbiter>,
    /// By port; empty if buffers are unbounded.
    pub(super) buffers: Vec<Buffer>,
    pub(super) by_link: Vec<u32>,
}

impl Ports {
    pub(super) fn new(fabric: &Fabric<'_>) -> Self {
        let by_link = vec![NONE; fabric.topology.graph.edge_count()];
        Self {
            hot: Vec::new(),
            uses: Vec::new(),
            arbiters: Vec::new(),
            buffers: Vec::new(),
            by_link,
        }
    }

    /// The port that serves `link`.
    pub(super) fn open(&mut self, fabric: &Fabric<'_>, link: LinkId, now: Duration) -> u32 {
        let (link, links) = fabric.port_of(link);
        if self.by_link[link.index()] != NONE {
            return self.by_link[link.index()];
        }
        let (id, transport) = (self.hot.len() as u32, &fabric.scenario.transport);
        let is_fabric = fabric.topology.graph[link].kind.is_fabric();
        let header = if is_fabric {
            transport.header.0 as u32
        } else {
            0
        };
        // A queue must not be timed at a rate that changes before it drains.
        let is_changing = fabric
            .impairments(link)
            .any(|(_, impairment)| impairment.is_timed());
        let (from, to) = fabric.topology.ends(link);
        self.hot.push(Port {
            free: Duration::ZERO,
            latency: Duration::ZERO,
            per_byte: 0.0,
            link_per_byte: 0.0,
            bytes: 0,
            header,
            packet: transport.mtu.0 as u32 + header,
            arbiter: NONE,
            holds_queue: is_fabric
                && (fabric.topology.nics_forward || fabric.has_buffers || is_changing),
            drains_nic: !is_fabric
                && fabric.has_buffers
                && transport.flow_control != FlowControl::None
                && fabric.topology.graph[from].kind == DeviceKind::Nic,
            is_down: false,
            is_booked_ahead: false,
        });
        self.uses.push(PortUse {
            link,
            users: SmallVec::new(),
            load: 0,
            is_contended: false,
            is_hindered: false,
        });
        if fabric.has_buffers {
            let luck = Key(fabric.topology.identity(from)).with(fabric.topology.identity(to));
            let limits = fabric.thresholds(link).times(links.into());
            self.buffers.push(Buffer {
                limits,
                held: 0.0,
                is_pausing: false,
                pauses: 0,
                drops: 0,
                luck,
            });
        }
        self.set_condition(fabric, id, now);
        self.by_link[link.index()] = id;
        id
    }

    /// Applies the impairments that are active now.
    pub(super) fn set_condition(&mut self, fabric: &Fabric<'_>, id: u32, now: Duration) {
        let (link, port) = (self.uses[id as usize].link, &mut self.hot[id as usize]);
        port.latency = fabric.latency(link, now);
        port.link_per_byte = fabric.rate_at(link, now).picos_per_byte();
        port.per_byte = port.link_per_byte / f64::from(fabric.port_of(link).1);
        let drops_stalled = fabric.scenario.transport.flow_control == FlowControl::None
            && fabric.is_stalled(link, now);
        port.is_down = fabric.is_down(link, now) || drops_stalled;
    }

    /// Of the trains that wait at the port's arbiter.
    #[inline]
    pub(super) fn queued_bytes(&self, port: usize) -> f64 {
        self.arbiters
            .get(self.hot[port].arbiter as usize)
            .map_or(0.0, |arbiter| arbiter.transit_bytes as i64 as f64)
    }

    pub(super) fn arbiter(&mut self, port: u32) -> u32 {
        let arbiter = &mut self.hot[port as usize].arbiter;
        if *arbiter == NONE {
            *arbiter = self.arbiters.len() as u32;
            self.arbiters.push(Arbiter {
                port,
                ..Arbiter::default()
            });
        }
        *arbiter
    }
}
