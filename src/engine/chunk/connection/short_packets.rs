//! The packets in flight that are not full.
//!
//! A sender counts its window in packets, while the window is one of bytes. So what short packets
//! leave unused makes room for more.

use super::Psn;
use std::collections::VecDeque;

#[derive(Debug, Clone, Copy)]
struct ShortPacket {
    psn: Psn,
    unused_bytes: u64,
}

#[derive(Debug, Default)]
pub(super) struct ShortPackets {
    packets: VecDeque<ShortPacket>,
    unused_bytes: u64,
}

impl ShortPackets {
    /// What the packets from `oldest` on leave unused. Those before it are forgotten.
    #[inline]
    pub(super) fn unused_bytes_from(&mut self, oldest: Psn) -> u64 {
        while let Some(&packet) = self.packets.front()
            && packet.psn < oldest
        {
            self.unused_bytes -= packet.unused_bytes;
            self.packets.pop_front();
        }
        self.unused_bytes
    }

    /// Packets are added in order. One that goes again replaces itself and all after it.
    #[inline]
    pub(super) fn add(&mut self, psn: Psn, unused_bytes: u64) {
        self.forget_from(psn);
        self.unused_bytes += unused_bytes;
        self.packets.push_back(ShortPacket { psn, unused_bytes });
    }

    /// The packets from `psn` on are no longer in flight, since the sender has gone back.
    #[inline]
    pub(super) fn forget_from(&mut self, psn: Psn) {
        while let Some(&packet) = self.packets.back()
            && packet.psn >= psn
        {
            self.unused_bytes -= packet.unused_bytes;
            self.packets.pop_back();
        }
    }
}
