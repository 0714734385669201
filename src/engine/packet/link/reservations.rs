//! The queue of a plain FIFO port, which holds no packets.
//!
//! Such a port starts a packet at max(now, free), so the packet is passed on at once with its
//! future time of arrival. The queue's length still follows from how far the port is reserved
//! ahead. Positions here count the bytes that the port has ever been given. Packets of one size and
//! kind form a run, so steady traffic records nothing.

use std::collections::VecDeque;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Shape {
    pub(crate) bytes: u32,
    /// Whether the packet is on its way from a GPU to its NIC.
    pub(crate) is_fetch: bool,
}

#[derive(Debug, Clone, Copy, Default)]
struct Run {
    start: u64,
    shape: Shape,
    /// The bytes of fetches before `start`.
    fetched_before: u64,
}

impl Run {
    fn fetched_until(&self, position: u64) -> u64 {
        self.fetched_before + u64::from(self.shape.is_fetch) * (position - self.start)
    }
}

/// The bytes that wait behind the packet which is leaving.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Waiting {
    pub(crate) bytes: u64,
    pub(crate) fetched_bytes: u64,
}

#[derive(Default)]
pub(super) struct Reservations {
    latest: Run,
    earlier: VecDeque<Run>,
}

impl Reservations {
    /// A packet takes the positions from `start` on, while the position `on_wire` leaves.
    pub(super) fn add(&mut self, start: u64, shape: Shape, on_wire: u64) {
        if shape == self.latest.shape || shape.bytes == 0 {
            return;
        }
        self.earlier.push_back(self.latest);
        self.latest = Run {
            start,
            shape,
            fetched_before: self.latest.fetched_until(start),
        };
        self.forget_before(on_wire);
    }

    pub(super) fn is_one_run(&self) -> bool {
        self.earlier.is_empty()
    }

    fn forget_before(&mut self, on_wire: u64) {
        while !self.earlier.is_empty()
            && self.earlier.get(1).unwrap_or(&self.latest).start <= on_wire
        {
            self.earlier.pop_front();
        }
    }

    /// What waits while the position `on_wire` leaves, if the port is reserved up to `end`.
    pub(super) fn waiting(&mut self, on_wire: u64, end: u64) -> Waiting {
        self.forget_before(on_wire);
        let run = self.earlier.front().unwrap_or(&self.latest);
        let size = u64::from(run.shape.bytes.max(1));
        let started_packets = on_wire.saturating_sub(run.start) / size + 1;
        let first_waiting = end.min(run.start + started_packets * size);
        Waiting {
            bytes: end - first_waiting,
            fetched_bytes: self.latest.fetched_until(end) - run.fetched_until(first_waiting),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_waits_until_its_first_byte_leaves() {
        let mut reservations = Reservations::default();
        let mut end = 0;
        for (bytes, is_fetch) in [(100, false), (100, false), (30, true), (100, false)] {
            reservations.add(end, Shape { bytes, is_fetch }, 0);
            end += u64::from(bytes);
        }
        let waiting = [0, 99, 100, 200, 230, 330].map(|on_wire| {
            let waiting = reservations.waiting(on_wire, end);
            (waiting.bytes, waiting.fetched_bytes)
        });
        assert_eq!(
            waiting,
            [(230, 30), (230, 30), (130, 30), (100, 0), (0, 0), (0, 0)]
        );
    }
}
