//! What may happen to the messages of one connection.

use super::chain::AddedTime;
use crate::engine::flow::phase::Repair;
use crate::engine::flow::route::JitterSource;
use crate::engine::flow::route_load::{PACKETS_TO_SHOW_A_GAP, RouteLoad, Windows};
use crate::engine::flow::step::later;
use crate::event::{Key, Purpose};
use crate::fabric::{Backoff, Fabric};
use crate::scenario::{Recovery, Transport};
use crate::topology::Ends;
use rand::RngExt;
use rand_distr::StandardNormal;
use smallvec::SmallVec;

/// From this mean on, a Poisson distribution is as good as a normal one.
const NORMAL_FROM: f64 = 30.0;

#[derive(Debug, Clone)]
pub(crate) struct Risk {
    pub(super) ends: Ends,
    /// The stream's number in the schedule, which keys its draws.
    pub(super) stream: u32,
    pub(super) messages: f64,
    jitter: SmallVec<[JitterSource; 6]>,
    pub(super) mean_jitter_s: f64,
    /// The effect of jitter on a message that is longer than the window.
    windows: Option<Windows>,
    pub(super) loss: f64,
    /// The mean number of losses per message. The next two fields are also means per message.
    pub(super) losses: f64,
    pub(super) naks: f64,
    /// The losses that nothing shows, since the resend was lost too.
    pub(super) timeouts: f64,
    pub(super) nak_s: f64,
    pub(super) backoff: Backoff,
    round_trip_s: f64,
    /// Under selective repeat, the probability of a loss so late that its resend comes after the
    /// end.
    late_loss: f64,
}

impl Risk {
    /// There is none on a route without loss or jitter. `pace_s` is the time of one message.
    pub(crate) fn of(
        route_load: &RouteLoad,
        repair: &Repair,
        stream: u32,
        transport: &Transport,
        pace_s: f64,
    ) -> Option<Self> {
        let faults = route_load.route.faults.as_ref()?;
        if faults.obstacle.is_some() || (faults.loss == 0.0 && faults.jitter.is_empty()) {
            return None;
        }
        let in_flight =
            route_load.round_trip_s() / pace_s * route_load.packets + PACKETS_TO_SHOW_A_GAP;
        let is_selective = transport.recovery == Recovery::Selective;
        let late_loss = 1.0 - (-faults.onset * in_flight.min(route_load.packets)).exp();
        Some(Self {
            ends: route_load.route.ends,
            stream,
            messages: route_load.messages,
            jitter: faults.jitter.clone(),
            mean_jitter_s: faults.mean_jitter_s,
            windows: route_load.windows(pace_s),
            loss: faults.loss,
            losses: route_load.packets * faults.loss,
            naks: repair.naks,
            timeouts: repair.naks * faults.loss * f64::from(!is_selective),
            nak_s: repair.nak_s,
            backoff: Backoff::new(transport, route_load.route.timeout),
            round_trip_s: route_load.route.round_trip_s,
            late_loss: late_loss * f64::from(is_selective),
        })
    }

    /// The NAKs and timeouts of all its messages.
    pub(crate) fn recoveries(&self) -> f64 {
        self.messages * (self.naks + self.timeouts)
    }

    /// The probability that the end of a message is lost with no packet behind it to show that.
    pub(super) fn tail_loss(&self) -> f64 {
        (self.loss * (1.0 + self.late_loss)).min(1.0)
    }

    /// The probability that a timeout is followed by as many more as end the job.
    pub(super) fn failure_probability(&self) -> f64 {
        self.loss.powi(self.backoff.most_in_a_row() as i32 - 1)
    }

    /// Draws how many timeouts follow each other, and returns that with their whole length.
    pub(super) fn draw_silence(&self, key: Key) -> Silence {
        let timeouts = 1.0 + (key.fraction().ln() / self.loss.ln()).floor();
        Silence {
            timeouts,
            length_s: self.backoff.total(timeouts as u32).seconds(),
        }
    }

    /// Draws by how much a message that has its connection to itself differs from the mean.
    #[inline]
    pub(super) fn draw_alone(&self, fabric: &Fabric<'_>, key: Key) -> AddedTime {
        self.draw_added_time(fabric, key, 0.0, 0.0, &mut Passage::default())
    }

    /// Draws by how much the message with that key differs from the mean, timeouts aside. It starts
    /// at `start_s`, and the next message follows after `pace_s`.
    #[inline]
    pub(super) fn draw_added_time(
        &self,
        fabric: &Fabric<'_>,
        key: Key,
        pace_s: f64,
        start_s: f64,
        passage: &mut Passage,
    ) -> AddedTime {
        passage.0.resize(self.jitter.len(), 0.0);
        let mut passed_s = start_s;
        for (source, earlier_s) in self.jitter.iter().zip(&mut passage.0) {
            let delay = fabric.draw_delay(source.impairment, source.hop, key);
            passed_s = later(passed_s + delay.picos() * 1e-12, *earlier_s);
            *earlier_s = passed_s;
        }
        let jitter_s = passed_s - start_s;
        let mut added = AddedTime {
            stall_s: self
                .windows
                .map_or(0.0, |windows| windows.added_s(jitter_s)),
            delay_s: jitter_s - self.mean_jitter_s,
        };
        if self.loss == 0.0 {
            return added;
        }
        let key = key.purpose(Purpose::Loss);
        let fate = key.fraction();
        if fate < self.late_loss {
            added.delay_s += self.round_trip_s * key.with(2u32).fraction();
        }
        if 1.0 - fate < self.tail_loss() {
            // The next message shows the gap.
            added.delay_s += pace_s.min(self.backoff.first.seconds());
        }
        added
    }
}

/// When a connection's latest message passed each source of jitter. No packet overtakes another.
#[derive(Debug, Clone, Default)]
pub(super) struct Passage(SmallVec<[f64; 6]>);

/// Timeouts in a row.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Silence {
    pub(super) timeouts: f64,
    pub(super) length_s: f64,
}

/// The number of rare events, of which `mean` are to be expected.
#[inline]
pub(crate) fn poisson(mean: f64, key: Key) -> f64 {
    let mut left = key.fraction();
    // Most draws end here, without the cost of an exponential.
    if left < 1.0 - mean {
        return 0.0;
    }
    if mean >= NORMAL_FROM {
        let deviations: f64 = key.random().sample(StandardNormal);
        return (mean + deviations * mean.sqrt()).round().max(0.0);
    }
    let mut count = 0.0;
    let mut random = (-mean).exp();
    while left >= random && random > 0.0 {
        left -= random;
        count += 1.0;
        random *= mean / count;
    }
    count
}
