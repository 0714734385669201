//! How long a train takes through one port.

use super::ArbiterId;
use crate::engine::chunk::train::Train;
use crate::units::{Duration, Instant, Rate};

/// The sending end of a link, or of a pool of like links. It fills one cache line.
#[derive(Debug, Clone)]
#[repr(align(64))]
pub(crate) struct Port {
    /// When the port will have sent everything that has reached it.
    pub(crate) free_at: Instant,
    pub(crate) latency: Duration,
    /// Picoseconds per byte, over all links of the pool.
    pub(crate) per_byte: f64,
    /// Picoseconds per byte on one of those links.
    link_per_byte: f64,
    /// The bytes sent so far, with headers.
    pub(crate) bytes: u64,
    pub(crate) header: u32,
    /// The size of a full packet with its header.
    pub(crate) packet_bytes: u32,
    /// Made when the first connection or train has to wait for a turn here.
    pub(super) arbiter: Option<ArbiterId>,
    /// Whether passing trains wait their turn at the arbiter, rather than just behind `free_at`.
    pub(crate) holds_queue: bool,
    /// Whether the port's queue and the buffer at the link's far end are finite, or watched.
    pub(crate) has_buffer: bool,
    pub(crate) is_down: bool,
    /// Whether trains cross it before their time, so that `free_at` tells nothing of a queue.
    pub(crate) is_reserved_ahead: bool,
}

impl Port {
    /// A port that takes no time, until `set_speed` is called.
    pub(super) fn new(mtu: u32, header: u32) -> Self {
        Self {
            free_at: Instant::START,
            latency: Duration::ZERO,
            per_byte: 0.0,
            link_per_byte: 0.0,
            bytes: 0,
            header,
            packet_bytes: mtu + header,
            arbiter: None,
            holds_queue: false,
            has_buffer: false,
            is_down: false,
            is_reserved_ahead: false,
        }
    }

    pub(super) fn set_speed(&mut self, link_rate: Rate, links: u32, latency: Duration) {
        self.latency = latency;
        self.link_per_byte = link_rate.picos_per_byte();
        self.per_byte = self.link_per_byte / f64::from(links);
    }

    #[inline]
    pub(crate) fn wire_bytes(&self, train: &Train) -> u64 {
        let full = u64::from(train.packets - 1) * u64::from(self.packet_bytes);
        full + u64::from(self.last_packet_bytes(train))
    }

    #[inline]
    fn last_packet_bytes(&self, train: &Train) -> u32 {
        u32::from(train.last_payload) + self.header
    }

    /// The picoseconds for which a full packet occupies the port.
    pub(crate) fn packet_time(&self) -> f64 {
        f64::from(self.packet_bytes) * self.per_byte
    }

    /// How long a full packet takes on one link of the pool.
    #[inline]
    pub(crate) fn packet_time_on_link(&self) -> Duration {
        Duration::from_picos(f64::from(self.packet_bytes) * self.link_per_byte)
    }

    /// How long a train occupies the port.
    #[inline]
    pub(crate) fn busy_time(&self, train: &Train) -> Duration {
        Duration::from_picos(self.wire_bytes(train) as f64 * self.per_byte)
    }

    /// Sends a train behind all that came before. Returns when its head reaches the far end.
    #[inline(always)]
    pub(crate) fn send(&mut self, head: Instant, train: &mut Train) -> Instant {
        let mut free_at = self.free_at;
        let head = self.pass(&mut free_at, head, train);
        self.free_at = free_at;
        self.bytes += self.wire_bytes(train);
        head
    }

    /// Times a train that waits until `free_at`. Moves that on, and the tail to the far end, and
    /// returns when the head is there.
    ///
    /// A packet needs one link's time, while the pool is busy for its share of that. The tail
    /// cannot leave before it has come, and the port does not wait for it.
    #[inline(always)]
    pub(crate) fn pass(&self, free_at: &mut Instant, head: Instant, train: &mut Train) -> Instant {
        let in_pool = |bytes: f64| Duration::from_picos(bytes * self.per_byte);
        let on_link = |bytes: f64| Duration::from_picos(bytes * self.link_per_byte);
        let last = f64::from(self.last_packet_bytes(train));
        let start = head.max(*free_at);
        if train.packets == 1 {
            *free_at = start + in_pool(last);
            train.tail = (*free_at).max(head + on_link(last)) + self.latency;
            return train.tail;
        }
        let full = f64::from(self.packet_bytes);
        *free_at = start + in_pool(f64::from(train.packets - 1) * full + last);
        let first_out = (start + in_pool(full)).max(head + on_link(full));
        let last_out = (*free_at).max(train.tail + on_link(last)).max(first_out);
        train.tail = last_out + self.latency;
        first_out + self.latency
    }

    /// Like `pass`, and also exact for a short last packet, which catches up with the one before
    /// it and must then wait. `gap` is how long that one comes before the tail.
    #[inline(always)]
    pub(crate) fn pass_whole(
        &self,
        free_at: &mut Instant,
        head: Instant,
        train: &mut Train,
        gap: &mut Duration,
    ) -> Instant {
        let tail_came = train.tail;
        let head = self.pass(free_at, head, train);
        let last_bytes = self.last_packet_bytes(train);
        if last_bytes < self.packet_bytes && train.packets > 1 {
            let full = Duration::from_picos(f64::from(self.packet_bytes) * self.link_per_byte);
            let last = Duration::from_picos(f64::from(last_bytes) * self.per_byte);
            let unhindered = tail_came.saturating_sub(*gap) + full;
            let before_last = unhindered.max(free_at.saturating_sub(last)) + self.latency;
            train.tail = train.tail.max(before_last + last);
            *gap = train.tail - before_last;
        }
        head
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A packet takes 1,000 ps on each link, and the wire 50 ps.
    fn port(links: u32) -> Port {
        let mut port = Port::new(1000, 0);
        port.set_speed(Rate(1e12), links, Duration(50));
        port
    }

    #[test]
    fn a_train_is_forwarded_from_its_first_packet_and_the_next_waits() {
        let mut port = port(1);
        let mut first = Train::of(4, Instant(3000));
        assert_eq!(port.send(Instant::START, &mut first), Instant(1050));
        assert_eq!(first.tail, Instant(4050));
        let mut second = Train::of(1, Instant(500));
        assert_eq!(port.send(Instant(500), &mut second), Instant(5050));
        assert_eq!(port.bytes, 5000);
    }

    #[test]
    fn a_slow_train_keeps_its_pace_and_does_not_hog_the_port() {
        let mut port = port(1);
        let mut slow = Train::of(4, Instant(30_000));
        port.send(Instant::START, &mut slow);
        assert_eq!(slow.tail, Instant(31_050));
        assert_eq!(port.free_at, Instant(4000));
    }

    #[test]
    fn a_pool_is_busy_for_a_share_of_the_time_that_a_packet_takes() {
        let mut pool = port(4);
        let mut packet = Train::of(1, Instant::START);
        assert_eq!(pool.send(Instant::START, &mut packet), Instant(1050));
        assert_eq!(pool.free_at, Instant(250));
    }
}
