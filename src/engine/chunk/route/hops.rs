//! The hops of all routes, in one flat array where each route is a run.

use crate::engine::chunk::port::PortId;
use crate::engine::chunk::train::Train;
use crate::event::{Key, id_type};
use crate::fabric::Fabric;
use crate::topology::LinkId;
use crate::units::{Duration, Instant};
use std::ops::{Index, IndexMut};
use typed_index_collections::TiVec;

id_type! {
    /// One route's passage through one port.
    pub(crate) struct HopId;
}

impl HopId {
    #[inline(always)]
    pub(crate) fn plus(self, hops: usize) -> Self {
        Self(self.0.saturating_add(hops as u32))
    }

    #[inline(always)]
    pub(crate) fn next(self) -> Self {
        self.plus(1)
    }

    #[inline]
    pub(crate) fn previous(self) -> Self {
        (usize::from(self) - 1).into()
    }

    /// The hops from this one up to, and without, `end`.
    #[inline(always)]
    pub(crate) fn until(self, end: Self) -> impl ExactSizeIterator<Item = Self> + Clone {
        (usize::from(self)..usize::from(end)).map(Self::from)
    }
}

/// What follows a hop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    NextHop,
    /// The next hop, with no event in between.
    NextHopAtOnce,
    /// The sending NIC, where a fetched chunk waits. Any other goes on to the next hop.
    Nic,
    /// The receiver, which acknowledges.
    Receiver,
    /// The receiver, and then the next hop with no event in between.
    ReceiverAndOn,
    /// The receiving GPU, behind its NIC.
    Gpu,
}

/// What every train needs to know of a hop.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hop {
    pub(crate) port: PortId,
    pub(crate) then: Then,
    pub(crate) has_jitter: bool,
    /// Whether this hop lies behind a receiving NIC that pauses its link when data waits here.
    pub(crate) drains_nic: bool,
}

/// The ports by which a train enters and leaves a switch or a NIC.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Crossing {
    pub(crate) ingress: PortId,
    pub(crate) egress: PortId,
}

/// Where a hop's jitter comes from.
#[derive(Debug, Clone, Copy)]
enum JitterSource {
    /// The impairment with this index, which is always active.
    One(u32),
    /// Whichever of the link's impairments are active.
    Link(LinkId),
}

/// What one connection remembers of a hop.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HopState {
    /// Stands in for the port's `free_at` while the connection sends whole messages.
    pub(crate) free_at: Instant,
    /// When the last train on this hop reached the link's far end.
    last_tail: Instant,
    /// The jitter that was drawn last, and the message that it is for.
    jitter: Duration,
    drawn_for: Key,
    source: JitterSource,
    /// The hop's index on the path, which keys the jitter.
    number: u32,
    /// The index of the hop's claim in the port's list, while the connection is busy.
    pub(crate) claim_place: u32,
}

impl HopState {
    /// Returns the state, and whether the link has any jitter.
    pub(super) fn new(fabric: &Fabric<'_>, link: LinkId, number: u32) -> (Self, bool) {
        let impairments = fabric.impairments(link);
        let mut jittery = impairments.filter(|(_, impairment)| impairment.jitter().is_some());
        let first = jittery.next();
        let source = match first {
            Some((index, only)) if !only.is_timed() && jittery.next().is_none() => {
                JitterSource::One(index)
            }
            _ => JitterSource::Link(link),
        };
        let state = Self {
            free_at: Instant::START,
            last_tail: Instant::START,
            jitter: Duration::ZERO,
            drawn_for: Key::default(),
            source,
            number,
            claim_place: 0,
        };
        (state, first.is_some())
    }

    /// Makes the hop's jitter that of `message`, and returns it.
    #[inline(always)]
    pub(crate) fn draw_jitter(
        &mut self,
        fabric: &Fabric<'_>,
        message: Key,
        now: Instant,
    ) -> Duration {
        if self.drawn_for != message {
            self.drawn_for = message;
            self.jitter = match self.source {
                JitterSource::One(index) => fabric.draw_delay(index, self.number, message),
                JitterSource::Link(link) => fabric
                    .impairments(link)
                    .filter(|(_, impairment)| impairment.is_active(now))
                    .map(|(index, _)| fabric.draw_delay(index, self.number, message))
                    .sum(),
            };
        }
        self.jitter
    }

    /// Adds the drawn jitter to a train, and returns its head. A wire keeps order, so the train
    /// also stays behind the one before it.
    #[inline]
    pub(crate) fn delay(&mut self, head: Instant, train: &mut Train) -> Instant {
        let head = (head + self.jitter).max(self.last_tail);
        train.tail = (train.tail + self.jitter).max(head);
        self.last_tail = train.tail;
        head
    }

    /// Forgets the trains that were timed ahead, since they are about to be timed again.
    pub(crate) fn forget_trains(&mut self) {
        self.free_at = Instant::START;
        self.last_tail = Instant::START;
    }
}

#[derive(Default)]
pub(crate) struct Hops {
    hops: TiVec<HopId, Hop>,
    pub(crate) states: TiVec<HopId, HopState>,
    /// For each length, the starts of the runs that closed connections have left.
    vacant: Vec<Vec<HopId>>,
}

impl Index<HopId> for Hops {
    type Output = Hop;

    #[inline(always)]
    fn index(&self, id: HopId) -> &Hop {
        &self.hops[id]
    }
}

impl IndexMut<HopId> for Hops {
    fn index_mut(&mut self, id: HopId) -> &mut Hop {
        &mut self.hops[id]
    }
}

impl Hops {
    /// The start of a run of that length, whose hops are then to be `set` in order.
    pub(super) fn find_room(&mut self, length: usize) -> HopId {
        let vacant = self.vacant.get_mut(length).and_then(Vec::pop);
        vacant.unwrap_or(self.hops.next_key())
    }

    pub(super) fn set(&mut self, id: HopId, hop: Hop, state: HopState) {
        if id == self.hops.next_key() {
            self.hops.push(hop);
            self.states.push(state);
        } else {
            self.hops[id] = hop;
            self.states[id] = state;
        }
    }

    pub(crate) fn vacate(&mut self, first: HopId, end: HopId) {
        let length = first.until(end).len();
        if self.vacant.len() <= length {
            self.vacant.resize(length + 1, Vec::new());
        }
        self.vacant[length].push(first);
    }

    /// A run of hops, each with its state.
    #[inline(always)]
    pub(crate) fn run_mut(
        &mut self,
        first: HopId,
        end: HopId,
    ) -> impl Iterator<Item = (&Hop, &mut HopState)> {
        self.hops[first..end]
            .iter()
            .zip(&mut self.states[first..end])
    }

    /// The link into the receiving NIC, and the port of a hop on the way from there to the GPU.
    pub(crate) fn crossing_of_nic(&self, hop: HopId) -> Crossing {
        let mut last_wire_hop = hop.previous();
        while self[last_wire_hop].drains_nic {
            last_wire_hop = last_wire_hop.previous();
        }
        Crossing {
            ingress: self[last_wire_hop].port,
            egress: self[hop].port,
        }
    }

    /// How a train that is about to take `hop` crosses the device where that starts.
    #[inline]
    pub(crate) fn crossing(&self, hop: HopId) -> Crossing {
        Crossing {
            ingress: self[hop.previous()].port,
            egress: self[hop].port,
        }
    }
}
