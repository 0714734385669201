//! What impaired links do to one connection's packets: loss and jitter.

use crate::event::Key;
use crate::fabric::{Fabric, LossProcess};
use crate::topology::LinkId;
use crate::units::Instant;
use rustc_hash::FxHashMap;

/// Where on its route a packet crosses a link. It keys the draws, alike at every engine level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Crossing {
    pub(crate) path: u16,
    /// Counts from the sender's first link. The links from its GPU wrap round below zero.
    pub(crate) hop: u32,
    pub(crate) is_feedback: bool,
}

pub(crate) struct Wires {
    loss_key: Key,
    /// By crossing and impairment.
    losses: FxHashMap<(Crossing, u32), LossProcess>,
    last_arrivals: FxHashMap<LinkId, Instant>,
}

impl Wires {
    pub(super) fn new(loss_key: Key) -> Self {
        Self {
            loss_key,
            losses: FxHashMap::default(),
            last_arrivals: FxHashMap::default(),
        }
    }

    /// Whether the link loses a packet that enters it now.
    pub(crate) fn draw_loss(
        &mut self,
        fabric: &Fabric<'_>,
        link: LinkId,
        crossing: Crossing,
        now: Instant,
    ) -> bool {
        let mut is_lost = false;
        for (index, impairment) in fabric.impairments(link) {
            if impairment.packet_loss() == 0.0 || !impairment.is_active(now) {
                continue;
            }
            let process = self.losses.entry((crossing, index)).or_insert_with(|| {
                let mut key = self
                    .loss_key
                    .with(crossing.path)
                    .with(crossing.hop)
                    .with(index);
                if crossing.is_feedback {
                    key = key.with(true);
                }
                LossProcess::new(impairment, key)
            });
            if process.good_ahead() > 0 {
                process.pass(1);
            } else {
                process.lose();
                is_lost = true;
            }
        }
        is_lost
    }

    /// When a packet that is due at the far end arrives, since it cannot pass the one before it.
    pub(crate) fn keep_order(&mut self, link: LinkId, due: Instant) -> Instant {
        let last = self.last_arrivals.entry(link).or_default();
        *last = due.max(*last);
        *last
    }

    pub(super) fn end_bursts(&mut self) {
        for process in self.losses.values_mut() {
            process.end_burst();
        }
    }
}
