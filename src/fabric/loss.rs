//! Which of one connection's packets a lossy link loses.

use crate::event::{Key, Purpose, Random};
use crate::scenario::Impairment;
use rand::RngExt;
use rand_distr::Exp1;

/// Runs of good and of lost packets, both of geometric length (the Gilbert model).
///
/// It counts down to the next loss, so a long run of good packets costs one draw.
#[derive(Debug, Clone)]
pub(crate) struct LossProcess {
    /// The probability that a packet is lost after a good one.
    onset: f64,
    /// The probability that a packet is lost after a lost one.
    persistence: f64,
    good_ahead: u64,
    random: Random,
}

impl LossProcess {
    pub(crate) fn new(impairment: &Impairment, key: Key) -> Self {
        let loss = impairment.packet_loss();
        let mut process = Self {
            onset: loss,
            persistence: loss,
            good_ahead: 0,
            random: key.purpose(Purpose::Loss).random(),
        };
        if let Some(burst) = impairment.burst
            && loss < 1.0
        {
            process.onset = (loss / (1.0 - loss) / burst).min(1.0);
            process.persistence = 1.0 - 1.0 / burst;
        }
        process.good_ahead = process.draw_good_run();
        process
    }

    /// The packets that will get through before the next is lost.
    #[inline]
    pub(crate) fn good_ahead(&self) -> u64 {
        self.good_ahead
    }

    /// Lets packets through, which are no more than `good_ahead`.
    #[inline]
    pub(crate) fn pass(&mut self, packets: u64) {
        debug_assert!(packets <= self.good_ahead);
        self.good_ahead -= packets;
    }

    /// Lets the good packets through, and loses the next.
    pub(crate) fn lose(&mut self) {
        let burst_goes_on = self.random.random::<f64>() < self.persistence;
        self.good_ahead = if burst_goes_on {
            0
        } else {
            self.draw_good_run().saturating_add(1)
        };
    }

    /// Winds the count back, for packets that were counted and then did not leave after all.
    pub(crate) fn set_good_ahead(&mut self, packets: u64) {
        self.good_ahead = packets;
    }

    /// A burst is an episode in time, and does not outlast the silence of a timeout.
    pub(crate) fn end_burst(&mut self) {
        if self.persistence != self.onset {
            self.good_ahead = self.draw_good_run();
        }
    }

    fn draw_good_run(&mut self) -> u64 {
        // An exponential variable of this rate, rounded down, is geometric.
        let rate = -(-self.onset).ln_1p();
        (self.random.sample::<f64, _>(Exp1) / rate) as u64
    }
}
