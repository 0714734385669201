//! Which packets the links of one route will lose.
//!
//! Losses are drawn as packets leave, so that a train can be ended at its first loss. The packet
//! itself still travels as far as the link that loses it.

use super::HopId;
use crate::event::Key;
use crate::fabric::LossProcess;
use crate::scenario::Impairment;
use crate::units::Instant;

/// One impairment's losses on one hop.
#[derive(Debug, Clone)]
struct LossyHop {
    hop: HopId,
    impairment: u32,
    loss: f64,
    is_active: bool,
    process: LossProcess,
}

/// The lossy hops of a route, in their order.
#[derive(Debug, Clone, Default)]
pub(crate) struct Losses(Vec<LossyHop>);

/// The packets that go in one train.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Drawn {
    pub(crate) packets: u64,
    /// The hop that will lose the last of them, if one will.
    pub(crate) lost_at: Option<HopId>,
}

impl Losses {
    pub(super) fn add(&mut self, hop: HopId, index: u32, impairment: &Impairment, key: Key) {
        self.0.push(LossyHop {
            hop,
            impairment: index,
            loss: impairment.packet_loss(),
            is_active: true,
            process: LossProcess::new(impairment, key),
        });
    }

    pub(super) fn follow_clock(&mut self, impairments: &[Impairment], now: Instant) {
        for lossy in &mut self.0 {
            lossy.is_active = impairments[lossy.impairment as usize].is_active(now);
        }
    }

    /// The share of packets that the route loses while all its impairments are active.
    pub(crate) fn end_to_end(&self) -> f64 {
        1.0 - self.0.iter().map(|lossy| 1.0 - lossy.loss).product::<f64>()
    }

    fn active(&mut self) -> impl Iterator<Item = &mut LossyHop> {
        self.0.iter_mut().filter(|lossy| lossy.is_active)
    }

    /// Sends up to `most` packets, and stops after the first that is lost.
    #[inline]
    pub(crate) fn draw(&mut self, most: u64) -> Drawn {
        let to_next_loss = self
            .active()
            .map(|lossy| lossy.process.good_ahead().saturating_add(1));
        let packets = to_next_loss.fold(most, u64::min);
        let mut passing = packets;
        let mut lost_at = None;
        for lossy in self.active() {
            if lossy.process.good_ahead() < passing {
                lossy.process.lose();
                passing -= 1;
                lost_at = Some(lossy.hop);
            } else {
                lossy.process.pass(passing);
            }
        }
        Drawn { packets, lost_at }
    }

    /// Forgets the last packets drawn, which did not leave after all.
    pub(crate) fn take_back(&mut self, Drawn { packets, lost_at }: Drawn) {
        for lossy in self.active() {
            let good_ahead = lossy.process.good_ahead();
            lossy.process.set_good_ahead(match lost_at {
                Some(hop) if hop == lossy.hop => packets - 1,
                // A hop behind the loss never saw the lost packet.
                Some(hop) if hop < lossy.hop => good_ahead.saturating_add(packets - 1),
                _ => good_ahead.saturating_add(packets),
            });
        }
    }

    pub(crate) fn end_bursts(&mut self) {
        for lossy in &mut self.0 {
            lossy.process.end_burst();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Share;

    fn two_lossy_hops() -> Losses {
        let impairment = Impairment {
            loss: Share(0.01),
            ..Impairment::default()
        };
        let mut losses = Losses::default();
        losses.add(0.into(), 0, &impairment, Key(1));
        losses.add(1.into(), 0, &impairment, Key(2));
        losses
    }

    /// The numbers of the lost packets among the first 200,000.
    fn lost_packets(train_length: u64) -> Vec<u64> {
        let mut losses = two_lossy_hops();
        let mut sent = 0;
        let mut lost = Vec::new();
        while sent < 200_000 {
            let drawn = losses.draw(train_length.min(200_000 - sent));
            sent += drawn.packets;
            if drawn.lost_at.is_some() {
                lost.push(sent);
            }
        }
        lost
    }

    #[test]
    fn the_same_packets_are_lost_whatever_the_chunk_size() {
        let lost = lost_packets(1);
        assert_eq!(lost, lost_packets(64));
        // The mean is 200,000 × (1 − 0.99²) = 3,980, give or take 62.
        assert!((3780..4180).contains(&lost.len()), "{}", lost.len());
    }
}
