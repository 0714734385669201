//! The packets that reach one partition in one window, in the order of their arrival.

use crate::engine::packet::header::Packet;
use crate::engine::packet::link::PortId;
use crate::engine::packet::partitioning::WINDOW_BITS;
use crate::units::{Duration, Instant};
use std::ops::Range;
use typed_index_collections::TiVec;

/// A key holds the time within the window, then the ingress port, then the index in the pool.
const PORT_BITS: u32 = 10;
const INDEX_BITS: u32 = u64::BITS - WINDOW_BITS - PORT_BITS;
const TIME_SHIFT: u32 = PORT_BITS + INDEX_BITS;
/// Up to this many keys are sorted by insertion sort alone.
const FEW_KEYS: usize = 8;
/// Sorting by insertion gives way to a general sort after so many moves for each key.
const MOST_MOVES_PER_KEY: usize = 8;

/// Runs of the inboxes' pool, each with its start.
pub(super) trait Blocks<'p>: Iterator<Item = (usize, &'p [Packet])> {}

impl<'p, T: Iterator<Item = (usize, &'p [Packet])>> Blocks<'p> for T {}

/// The packets stay in the inboxes' pool, and only their keys are sorted. Ties go by the ingress
/// port, and then by the order sent.
#[derive(Default)]
pub(super) struct Arrivals {
    window_start: Instant,
    /// Either all in time order, or in time order within each of `by_port`.
    keys: Vec<u64>,
    taken: usize,
    /// For each port that has packets, the keys that are not taken yet.
    by_port: Vec<(PortId, Range<usize>)>,
}

/// The memory for sorting, which stays in one thread's cache.
#[derive(Default)]
pub(super) struct Sorter {
    unsorted: Vec<u64>,
    bin_starts: Vec<u32>,
    /// The port of each of `unsorted`.
    ports: Vec<PortId>,
    /// A sum for each port. All are zero between calls.
    sums: TiVec<PortId, u32>,
    ingress_bytes: Vec<(PortId, u32)>,
    spare: Vec<Arrivals>,
}

#[inline(always)]
fn key_of(packet: &Packet, index: usize) -> u64 {
    let port = packet.ingress.map_or(0, usize::from) as u64 % (1 << PORT_BITS);
    (u64::from(packet.arrival_offset) << PORT_BITS | port) << INDEX_BITS | index as u64
}

#[inline(always)]
fn time_and_index(window_start: Instant, key: u64) -> (Instant, usize) {
    let at = Instant(window_start.0 + (key >> TIME_SHIFT));
    (at, (key % (1 << INDEX_BITS)) as usize)
}

impl Sorter {
    fn start(&mut self, window_start: Instant) -> Arrivals {
        self.unsorted.clear();
        let mut arrivals = self.spare.pop().unwrap_or_default();
        arrivals.window_start = window_start;
        arrivals.taken = 0;
        arrivals.by_port.clear();
        arrivals
    }

    /// `start` is the index in the pool of the first of `packets`.
    #[inline(always)]
    fn add_keys(&mut self, start: usize, packets: &[Packet]) {
        let keys = packets.iter().enumerate();
        self.unsorted
            .extend(keys.map(|(index, packet)| key_of(packet, start + index)));
    }

    fn cover(&mut self, ports: usize) {
        if self.sums.len() < ports {
            self.sums.resize(ports, 0);
        }
    }

    pub(super) fn sort_by_time<'p>(
        &mut self,
        window_start: Instant,
        window_length: Duration,
        blocks: impl Blocks<'p>,
    ) -> Arrivals {
        let mut arrivals = self.start(window_start);
        for (start, packets) in blocks {
            self.add_keys(start, packets);
        }
        arrivals.keys.clone_from(&self.unsorted);
        if self.unsorted.len() > FEW_KEYS {
            self.spread(window_length, &mut arrivals.keys);
        }
        finish_by_insertion(&mut arrivals.keys);
        arrivals
    }

    /// `port_for` sees each link's packets in the order sent.
    #[inline(always)]
    pub(super) fn sort_by_port<'p>(
        &mut self,
        window_start: Instant,
        ports: usize,
        blocks: impl Blocks<'p>,
        mut port_for: impl FnMut(&Packet) -> PortId,
    ) -> Arrivals {
        let mut arrivals = self.start(window_start);
        self.cover(ports);
        self.ports.clear();
        for (start, packets) in blocks {
            self.add_keys(start, packets);
            self.ports.extend(packets.iter().map(&mut port_for));
        }
        self.group_by_port(&mut arrivals);
        arrivals
    }

    #[inline(never)]
    fn group_by_port(&mut self, arrivals: &mut Arrivals) {
        let counts = self.sums.as_mut_slice();
        for &port in &self.ports {
            if counts[port] == 0 {
                arrivals.by_port.push((port, 0..0));
            }
            counts[port] += 1;
        }
        let mut end = 0;
        for (port, range) in &mut arrivals.by_port {
            let start = end;
            end += std::mem::replace(&mut counts[*port], start as u32) as usize;
            *range = start..end;
        }
        arrivals.keys.resize(self.unsorted.len(), 0);
        let keys = arrivals.keys.as_mut_slice();
        for (ordinal, (&key, &port)) in self.unsorted.iter().zip(&self.ports).enumerate() {
            let next = &mut counts[port];
            // While they are sorted, keys hold the order sent in place of the index.
            keys[*next as usize] = key >> INDEX_BITS << INDEX_BITS | ordinal as u64;
            *next += 1;
        }
        for (port, range) in &arrivals.by_port {
            counts[*port] = 0;
            // Each ingress port's packets are a sorted run, and insertion is slow to merge runs.
            keys[range.clone()].sort_unstable();
        }
        for key in keys {
            let ordinal = *key % (1 << INDEX_BITS);
            *key = self.unsorted[ordinal as usize];
        }
    }

    /// The bytes that arrive at each port that receives any.
    pub(super) fn bytes_by_ingress<'p>(
        &mut self,
        ports: usize,
        blocks: impl Blocks<'p>,
    ) -> &[(PortId, u32)] {
        self.cover(ports);
        self.ingress_bytes.clear();
        let sums = self.sums.as_mut_slice();
        for (_, packets) in blocks {
            for packet in packets {
                if let Some(port) = packet.ingress.filter(|_| packet.bytes > 0) {
                    if sums[port] == 0 {
                        self.ingress_bytes.push((port, 0));
                    }
                    sums[port] += packet.bytes;
                }
            }
        }
        for (port, bytes) in &mut self.ingress_bytes {
            *bytes = std::mem::take(&mut sums[*port]);
        }
        &self.ingress_bytes
    }

    /// A counting sort into about as many bins of time as there are keys.
    fn spread(&mut self, window_length: Duration, keys: &mut [u64]) {
        let bin_bits = (window_length.0 / keys.len() as u64).max(1).ilog2() + 1;
        let bin_of = |key: u64| (key >> TIME_SHIFT >> bin_bits) as usize;
        self.bin_starts.clear();
        self.bin_starts
            .resize((window_length.0 >> bin_bits) as usize + 1, 0);
        let starts = self.bin_starts.as_mut_slice();
        for &key in &self.unsorted {
            starts[bin_of(key)] += 1;
        }
        let mut total = 0;
        for start in starts.iter_mut() {
            total += std::mem::replace(start, total);
        }
        for &key in &self.unsorted {
            let next = &mut starts[bin_of(key)];
            keys[*next as usize] = key;
            *next += 1;
        }
    }

    pub(super) fn recycle(&mut self, arrivals: Arrivals) {
        self.spare.push(arrivals);
    }
}

/// A stable sort that is quick for keys which are nearly in order.
fn finish_by_insertion(keys: &mut [u64]) {
    let order = |key: u64| key >> INDEX_BITS;
    let mut moves_left = MOST_MOVES_PER_KEY * keys.len();
    for next in 1..keys.len() {
        let key = keys[next];
        if order(keys[next - 1]) <= order(key) {
            continue;
        }
        let mut place = next;
        while place > 0 && order(keys[place - 1]) > order(key) {
            keys[place] = keys[place - 1];
            place -= 1;
        }
        keys[place] = key;
        let Some(left) = moves_left.checked_sub(next - place) else {
            return keys.sort_by_key(|&key| order(key));
        };
        moves_left = left;
    }
}

impl Arrivals {
    /// In time order, the next packet's time and index in the pool.
    #[inline(always)]
    pub(super) fn peek(&self) -> Option<(Instant, usize)> {
        Some(time_and_index(
            self.window_start,
            *self.keys.get(self.taken)?,
        ))
    }

    #[inline(always)]
    pub(super) fn advance(&mut self) {
        self.taken += 1;
    }

    /// In the order by port, the ports that have packets.
    pub(super) fn ports(&self) -> impl Iterator<Item = PortId> {
        self.by_port.iter().map(|&(port, _)| port)
    }

    /// The time of the next packet, in either order.
    pub(super) fn next_time(&self) -> Instant {
        let ranges = self.by_port.iter().map(|(_, range)| range.clone());
        let first = if self.by_port.is_empty() {
            self.keys.get(self.taken)
        } else {
            ranges.filter_map(|range| self.keys[range].first()).min()
        };
        first.map_or(Instant::NEVER, |&key| {
            time_and_index(self.window_start, key).0
        })
    }

    /// In the order by port, takes each port's packets that arrive before `until`.
    #[inline(always)]
    pub(super) fn take_by_port(
        &mut self,
        until: Instant,
    ) -> impl Iterator<Item = (PortId, impl ExactSizeIterator<Item = (Instant, usize)>)> {
        let window_start = self.window_start;
        let keys = &self.keys;
        self.by_port.iter_mut().map(move |(port, range)| {
            let is_due = |&key: &u64| time_and_index(window_start, key).0 < until;
            let mut due = &keys[range.clone()];
            if !due.last().is_none_or(is_due) {
                due = &due[..due.partition_point(is_due)];
            }
            range.start += due.len();
            (
                *port,
                due.iter()
                    .map(move |&key| time_and_index(window_start, key)),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::packet::header::{Body, Notice, Transmission};
    use crate::engine::packet::routing::Cursor;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        #[test]
        fn arrivals_come_by_time_then_port_then_order_sent(
            times in 1..5000u32,
            sent in prop::collection::vec((any::<u32>(), 0..200usize), 0..600),
        ) {
            let body = Body::Notice(Notice::Resent(Transmission::default()));
            let packets: Vec<Packet> = sent.iter().map(|&(time, port)| Packet {
                arrival_offset: time % times,
                ingress: Some(port.into()),
                ..Packet::new(0.into(), 0, Cursor::HOP_BY_HOP, body)
            }).collect();
            let blocks = std::iter::once((0, packets.as_slice()));
            let mut arrivals = Sorter::default().sort_by_time(Instant(7), Duration(5000), blocks);
            let mut expected: Vec<usize> = (0..packets.len()).collect();
            expected.sort_by_key(|&index| (packets[index].arrival_offset, packets[index].ingress));
            for index in expected {
                let at = Instant(7 + u64::from(packets[index].arrival_offset));
                prop_assert_eq!(arrivals.peek(), Some((at, index)));
                arrivals.advance();
            }
            prop_assert_eq!(arrivals.peek(), None);
        }
    }
}
