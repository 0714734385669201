//! Which packets the links lose. Each lossy hop of a connection counts down to its next loss, so clean trains are free.

use crate::engine::chunk::{
    Network,
    event::{Record, Train},
};
use crate::event::{Key, NONE, Purpose, Random};
use crate::scenario::Impairment;
use crate::units::Duration;
use rand::RngExt;
use rand_distr::Exp1;

/// Runs of good and of lost packets, both of geometric length (the Gilbert model).
#[derive(Debug, Clone)]
struct Process {
    hop: u32,
    /// The chance that a packet is lost after a good one, and after a lost one.
    onset: f64,
    persistence: f64,
    loss: f64,
    good_ahead: u64,
    impairment: u32,
    is_active: bool,
    random: Random,
}

impl Process {
    fn draw_good_run(&mut self) -> u64 {
        (self.random.sample::<f64, _>(Exp1) / -(-self.onset).ln_1p()) as u64
    }

    fn lose(&mut self) {
        let goes_on = self.random.random::<f64>() < self.persistence;
        self.good_ahead = if goes_on {
            0
        } else {
            self.draw_good_run().saturating_add(1)
        };
    }

    fn restart(&mut self) {
        self.good_ahead = self.draw_good_run();
    }
}

/// The loss processes of one route, in the order of its hops.
#[derive(Debug, Clone, Default)]
pub(in crate::engine::chunk) struct Losses(Vec<Process>);

impl Losses {
    pub(in crate::engine::chunk) fn add(
        &mut self,
        hop: u32,
        (index, impairment): (u32, &Impairment),
        key: Key,
    ) {
        let loss = impairment.loss.0;
        let (onset, persistence) = match impairment.burst.filter(|_| loss < 1.0) {
            Some(burst) => ((loss / (1.0 - loss) / burst).min(1.0), 1.0 - 1.0 / burst),
            None => (loss, loss),
        };
        let random = key.purpose(Purpose::Loss).random();
        let mut process = Process {
            hop,
            onset,
            persistence,
            loss,
            good_ahead: 0,
            impairment: index,
            is_active: true,
            random,
        };
        process.restart();
        self.0.push(process);
    }

    pub(in crate::engine::chunk) fn follow_clock(
        &mut self,
        impairments: &[Impairment],
        now: Duration,
    ) {
        self.0.iter_mut().for_each(|process| {
            process.is_active = impairments[process.impairment as usize].is_active(now)
        });
    }

    pub(in crate::engine::chunk) fn end_to_end(&self) -> f64 {
        1.0 - self
            .0
            .iter()
            .map(|process| 1.0 - process.loss)
            .product::<f64>()
    }

    /// Sends up to `packets`, stopping after the first that is lost. Returns how many, and the hop that loses the last.
    #[inline]
    pub(super) fn send(&mut self, packets: u64) -> (u64, u32) {
        let packets = self
            .0
            .iter()
            .filter(|process| process.is_active)
            .fold(packets, |most, process| {
                most.min(process.good_ahead.saturating_add(1))
            });
        let (mut passing, mut lost_hop) = (packets, NONE);
        for process in self.0.iter_mut().filter(|process| process.is_active) {
            if process.good_ahead < passing {
                process.lose();
                (passing, lost_hop) = (passing - 1, process.hop);
            } else {
                process.good_ahead -= passing;
            }
        }
        (packets, lost_hop)
    }

    /// Forgets the last packets sent, which never left after all.
    pub(super) fn take_back(&mut self, packets: u64, lost_hop: u32) {
        for process in self.0.iter_mut().filter(|process| process.is_active) {
            let unseen = packets - u64::from(process.hop > lost_hop);
            process.good_ahead = if process.hop == lost_hop {
                packets - 1
            } else {
                process.good_ahead.saturating_add(unseen)
            };
        }
    }

    /// A burst is an episode in time, and does not outlast a timeout's silence.
    pub(super) fn end_bursts(&mut self) {
        self.0
            .iter_mut()
            .filter(|process| process.persistence != process.onset)
            .for_each(Process::restart);
    }
}

impl Network<'_> {
    /// Whether anything is left of a train after its hop. If not, the receiver goes on without it.
    #[cold]
    pub(in crate::engine::chunk) fn survives_hop(
        &mut self,
        head: Duration,
        train: &mut Train,
    ) -> bool {
        let connection = self.flights[train.owner].connection;
        if self.flights[train.owner].lost_hop == train.hop {
            self.refund_credits(train.hop, train.last);
        }
        let survives = self.lose_if_due(head, train);
        if !survives {
            self.receive_in_order(connection);
        }
        survives
    }

    /// Takes the last packet off if this is the hop that loses it. Returns whether any packet is left.
    pub(in crate::engine::chunk) fn lose_if_due(
        &mut self,
        head: Duration,
        train: &mut Train,
    ) -> bool {
        if self.flights[train.owner].lost_hop == train.hop {
            self.drop_last_packet(head, train);
            self.count_link_loss(train.owner);
        }
        if train.packets == 0 {
            self.mark_arrived(head, train);
        }
        train.packets > 0
    }

    pub(in crate::engine::chunk) fn drop_last_packet(&self, head: Duration, train: &mut Train) {
        train.packets -= 1;
        if train.packets > 0 {
            let (length, mtu) = ((train.tail - head).picos(), self.limits.mtu as f64);
            let (kept, lost) = (
                f64::from(train.packets - 1) * mtu,
                f64::from(train.last).max(1.0),
            );
            train.tail = head + Duration::from_picos(length * kept / (kept + lost));
        }
        (train.last, train.record) = (self.limits.mtu as u16, Record::Flight);
    }

    pub(in crate::engine::chunk) fn count_link_loss(&mut self, flight: u32) {
        self.traffic.counters.link_losses += 1;
        self.arm_timer(self.flights[flight].connection);
    }
}
