//! The rate at which a sender lets its packets go.

use crate::units::{Duration, Instant};

#[derive(Debug, Clone)]
pub(crate) struct Pacer {
    /// The picoseconds between full packets at its present rate.
    pub(crate) packet_time: f64,
    /// The same at its top rate.
    pub(crate) line_time: f64,
    /// When it may start its next train.
    pub(crate) free_at: Instant,
    mtu: u32,
    header: u32,
}

/// The times of a train as it leaves.
pub(crate) struct Departure {
    /// When its last packet starts to leave.
    pub(crate) tail: Instant,
    /// When that has left.
    pub(crate) end: Instant,
}

impl Pacer {
    pub(crate) fn new(mtu: u32, header: u32) -> Self {
        Self {
            packet_time: 0.0,
            line_time: 0.0,
            free_at: Instant::START,
            mtu,
            header,
        }
    }

    pub(crate) fn set_line_time(&mut self, picos_per_packet: f64) {
        self.line_time = picos_per_packet;
        self.packet_time = picos_per_packet;
    }

    #[inline]
    pub(crate) fn mtu(&self) -> u64 {
        self.mtu.into()
    }

    /// The size of a full packet with its header.
    pub(crate) fn packet_bytes(&self) -> u32 {
        self.mtu + self.header
    }

    #[inline]
    pub(crate) fn is_at_line_rate(&self) -> bool {
        self.packet_time == self.line_time
    }

    /// How long that many full packets take.
    #[inline]
    pub(crate) fn time_for(&self, packets: f64) -> Duration {
        Duration::from_picos(packets * self.packet_time)
    }

    #[inline]
    pub(crate) fn departure(&self, start: Instant, packets: u32, last_payload: u16) -> Departure {
        let but_last = f64::from(packets - 1);
        let last = if u32::from(last_payload) == self.mtu {
            1.0
        } else {
            f64::from(u32::from(last_payload) + self.header) / f64::from(self.packet_bytes())
        };
        Departure {
            tail: start + self.time_for(but_last),
            end: start + self.time_for(but_last + last),
        }
    }
}
