//! The rate at which a sender lets its packets go.

use crate::units::{Duration, Instant, Rate};

#[derive(Debug, Clone)]
pub(crate) struct Pacer {
    /// The picoseconds between full packets at its present rate.
    pub(crate) packet_time: f64,
    /// The picoseconds between full packets at the sender's top rate.
    pub(crate) line_time: f64,
    /// The picoseconds between full packets at the ports' rate, which the library may not let the
    /// sender reach.
    pub(crate) port_time: f64,
    /// The least time between full packets that the library allows.
    library_time: f64,
    /// When the sender may start its next train.
    pub(crate) free_at: Instant,
    mtu: u32,
    header: u32,
}

/// The times of a train as it leaves.
pub(crate) struct Departure {
    /// When the train's last packet starts to leave.
    pub(crate) tail: Instant,
    /// When the train's last packet has left.
    pub(crate) end: Instant,
}

impl Pacer {
    pub(crate) fn new(mtu: u32, header: u32) -> Self {
        Self {
            packet_time: 0.0,
            line_time: 0.0,
            port_time: 0.0,
            library_time: 0.0,
            free_at: Instant::START,
            mtu,
            header,
        }
    }

    /// `rate` is that of payload. It comes before `set_port_time`.
    pub(crate) fn limit_to(&mut self, rate: Rate) {
        self.library_time = f64::from(self.mtu) * rate.picos_per_byte();
    }

    pub(crate) fn set_port_time(&mut self, picos_per_packet: f64) {
        self.port_time = picos_per_packet;
        self.line_time = picos_per_packet.max(self.library_time);
        self.packet_time = self.line_time;
    }

    /// Slows it to a share of its ports' rate, unless the library keeps it slower already.
    #[inline]
    pub(crate) fn slow_to(&mut self, share: f64) {
        self.packet_time = (self.port_time / share).max(self.line_time);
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
