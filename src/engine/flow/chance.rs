//! What jitter and loss add to a part, drawn message by message along its chain.
//!
//! Delays do not simply add up: a stream with time to spare hides them, and the whole waits for
//! the unluckiest path. So they are drawn for the first messages, and the rest go at that pace.

use super::chain::{Chain, Coupling, Setback};
use super::leg::{Leg, Windows};
use super::route::JitterSource;
use crate::engine::keys;
use crate::event::{Key, Purpose};
use crate::fabric::{Backoff, Fabric};
use crate::scenario::{Recovery, Transport};
use crate::topology::Ends;
use rand::RngExt;
use rand_distr::StandardNormal;
use smallvec::SmallVec;
use std::cell::RefCell;

/// One draw times about this many messages over all streams, and at least so many of each. The
/// copies of a channel share these budgets, since they share the channel's messages.
const DRAWN_MESSAGES: usize = 1 << 16;
const LEAST_DRAWN_PER_STREAM: usize = 256;
/// It goes on until this many timeouts are to be expected, up to a limit on its messages.
const DRAWN_TIMEOUTS: f64 = 512.0;
const MOST_DRAWN_MESSAGES: usize = 1 << 24;
/// Below this many in a run of the part, timeouts seldom meet, and each costs its whole length.
const RARE_TIMEOUTS: f64 = 0.25;
/// A part of more messages than this keeps its draws, and later runs pick one of those.
const MOST_MESSAGES_DRAWN_AFRESH: usize = 256;
/// From this mean on, a Poisson distribution is as good as a normal one.
const NORMAL_FROM: f64 = 30.0;

/// What may happen to each message of one stage.
#[derive(Debug, Clone)]
pub(super) struct Risk {
    ends: Ends,
    /// Its stream's number in the schedule, which keys its draws.
    stream: u32,
    jitter: SmallVec<[JitterSource; 6]>,
    /// What its jitter does to a message that is longer than the window.
    windows: Option<Windows>,
    loss: f64,
    naks: f64,
    nak_s: f64,
    timeouts: f64,
    backoff: Backoff,
    round_trip_s: f64,
    /// Under selective repeat, the chance of a loss so late that its resend comes after the end.
    late_loss: f64,
    /// How much of a stall it can make up afterwards, at most.
    slack_s: f64,
}

impl Risk {
    /// There is none on a route without loss or jitter. `in_flight` is in packets.
    pub(super) fn of(
        leg: &Leg,
        stream: u32,
        transport: &Transport,
        in_flight: f64,
        slack_s: f64,
        windows: Option<Windows>,
    ) -> Option<Self> {
        let hazards = leg.route.hazards.as_ref()?;
        if hazards.obstacle.is_some() || (hazards.loss == 0.0 && hazards.jitter.is_empty()) {
            return None;
        }
        Some(Self {
            ends: leg.route.ends,
            stream,
            jitter: hazards.jitter.clone(),
            windows,
            loss: hazards.loss,
            naks: leg.repair.naks,
            nak_s: leg.repair.nak_s,
            timeouts: leg.repair.timeouts,
            backoff: Backoff::new(transport, leg.route.timeout),
            round_trip_s: leg.route.round_trip_s,
            late_loss: match transport.recovery {
                Recovery::GoBackN => 0.0,
                Recovery::Selective => 1.0 - (-hazards.onset * in_flight.min(leg.packets)).exp(),
            },
            slack_s,
        })
    }

    fn timeout_s(&self) -> f64 {
        self.backoff.first.seconds()
    }

    /// The chance that the end of a message is lost with no packet behind it to show that.
    fn tail_loss(&self) -> f64 {
        (self.loss * (1.0 + self.late_loss)).min(1.0)
    }
}

/// What chance did to one run of a part.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Draw {
    pub(super) added_s: f64,
    pub(super) timeouts: f64,
}

/// A connection whose retries are used up.
#[derive(Debug, Clone, Copy)]
pub(super) struct Failure {
    pub(super) ends: Ends,
    pub(super) loss: f64,
    pub(super) backoff: Backoff,
}

/// Names the messages of one run.
#[derive(Debug, Clone, Copy)]
pub(super) enum Naming {
    Operation(Key),
    Flow(Key),
}

impl Naming {
    #[inline]
    fn message(self, stream: u32, index: u32) -> Key {
        match self {
            Self::Operation(key) => key.with_pair(stream, index),
            Self::Flow(key) => key,
        }
    }
}

/// How many like connections and parts a chain stands among.
#[derive(Debug, Clone, Copy)]
pub(super) struct Alike {
    /// The connections that each stage stands for.
    pub(super) connections: u32,
    /// The copies of the channel, each of which is a part with draws of its own.
    pub(super) parts: u32,
}

impl Alike {
    pub(super) const NONE: Self = Self {
        connections: 1,
        parts: 1,
    };
}

pub(super) struct Chance {
    chain: Chain,
    /// By stage.
    risks: Vec<Option<Risk>>,
    /// How many like connections each stage stands for. The unluckiest of them counts.
    copies: u32,
    /// The timeouts to be expected in one run, and the failures.
    timeouts: f64,
    failures: f64,
    drawn_messages: u32,
    /// Its share of `DRAWN_MESSAGES`.
    budget: usize,
    /// The time of the drawn messages without chance, and the steady time of one message.
    plain_s: f64,
    pace_s: f64,
    kept: RefCell<Vec<Draw>>,
}

impl Chance {
    pub(super) fn new(chain: Chain, risks: Vec<Option<Risk>>, alike: Alike) -> Self {
        let copies = alike.connections;
        let mut timeouts = 0.0;
        let mut failures = 0.0;
        for risk in risks.iter().flatten() {
            let expected = expected_timeouts(&chain, risk) * f64::from(copies);
            timeouts += expected;
            failures += expected * chance_to_fail(risk);
        }
        let stages = chain.stages.len();
        let budget = DRAWN_MESSAGES / alike.parts as usize;
        let mut wanted =
            (budget / stages).max(LEAST_DRAWN_PER_STREAM / alike.parts.min(4) as usize);
        if timeouts >= RARE_TIMEOUTS {
            let enough = f64::from(chain.messages) * DRAWN_TIMEOUTS / timeouts;
            wanted = wanted.max((enough as usize).min(MOST_DRAWN_MESSAGES / stages));
        }
        let drawn_messages = chain.timed_messages(wanted);
        Self {
            plain_s: chain.run(drawn_messages, |_, _| Setback::default()).end_s,
            pace_s: chain.steady_s(0..chain.messages) / f64::from(chain.messages),
            chain,
            risks,
            copies,
            timeouts,
            failures,
            drawn_messages,
            budget,
            kept: RefCell::default(),
        }
    }

    /// The timeouts to be expected in one run.
    pub(super) fn timeouts(&self) -> f64 {
        self.timeouts
    }

    /// Draws one run. `run` is the key of the whole simulation.
    pub(super) fn draw(&self, fabric: &Fabric<'_>, run: Key, naming: Naming) -> Draw {
        let key = self.key(run, naming);
        let mut draw = self.draw_or_pick(fabric, run, naming);
        if self.timeouts < RARE_TIMEOUTS {
            for number in 0..poisson(self.timeouts, key.with(1u32)) as u32 {
                let share = key.with_pair(1, number).fraction();
                let risk = self.pick(share * self.timeouts, |_| 1.0);
                draw.added_s += risk.map_or(0.0, |risk| risk.timeout_s());
                draw.timeouts += 1.0;
            }
        }
        draw
    }

    /// The connection that uses up its retries within this share of a run, if one does.
    pub(super) fn failure(&self, run: Key, naming: Naming, share: f64) -> Option<Failure> {
        let key = self.key(run, naming).with(share.to_bits());
        if poisson(self.failures * share, key.with(2u32)) == 0.0 {
            return None;
        }
        let point = key.with(3u32).fraction() * self.failures;
        let risk = self.pick(point, chance_to_fail)?;
        Some(Failure {
            ends: risk.ends,
            loss: risk.loss,
            backoff: risk.backoff,
        })
    }

    /// Addresses the draws that belong to the part as a whole.
    fn key(&self, run: Key, naming: Naming) -> Key {
        let first = self.risks.iter().flatten().next();
        let message = naming.message(first.map_or(0, |risk| risk.stream), 0);
        run.purpose(Purpose::Failure).with(message.0)
    }

    /// The risk at which the expected timeouts, each times `weight`, add up to `point`.
    fn pick(&self, mut point: f64, weight: impl Fn(&Risk) -> f64) -> Option<&Risk> {
        self.risks.iter().flatten().find(|risk| {
            point -= expected_timeouts(&self.chain, risk) * f64::from(self.copies) * weight(risk);
            point < 0.0
        })
    }

    fn draw_or_pick(&self, fabric: &Fabric<'_>, run: Key, naming: Naming) -> Draw {
        let messages = self.risks.len() * (self.drawn_messages * self.copies) as usize;
        if messages <= MOST_MESSAGES_DRAWN_AFRESH {
            return self.draw_afresh(fabric, run, naming);
        }
        let mut kept = self.kept.borrow_mut();
        if kept.len() * messages >= self.budget {
            return kept[self.key(run, naming).below(kept.len())];
        }
        let draw = self.draw_afresh(fabric, run, naming);
        kept.push(draw);
        draw
    }

    fn draw_afresh(&self, fabric: &Fabric<'_>, run: Key, naming: Naming) -> Draw {
        let chain = &self.chain;
        let drawn = self.drawn_messages;
        let mut timeouts = 0.0;
        let progress = chain.run(drawn, |stage, index| {
            let Some(risk) = &self.risks[stage] else {
                return Setback::default();
            };
            let ends_step = (index + 1) % chain.step_messages == 0;
            let is_last = index + 1 == drawn || (ends_step && chain.coupling == Coupling::Barrier);
            let mut draw_copy = |copy: u32| {
                let key = keys::jitter_key(run, naming.message(risk.stream, index + copy));
                self.setback(fabric, risk, key, is_last, &mut timeouts)
            };
            let mut worst = draw_copy(0);
            for other in (1..self.copies).map(draw_copy) {
                if other.stall_s + other.delay_s > worst.stall_s + worst.delay_s {
                    worst = other;
                }
            }
            worst
        });
        let mut added_s = progress.end_s - self.plain_s;
        if drawn < chain.messages {
            let measured = drawn / 2..drawn;
            let excess_s = progress.end_s - progress.halfway_s - chain.steady_s(measured.clone());
            added_s +=
                excess_s.max(0.0) * f64::from(chain.messages - drawn) / measured.len() as f64;
            timeouts *= f64::from(chain.messages) / f64::from(drawn);
        }
        Draw { added_s, timeouts }
    }

    /// Draws the fate of the message with that key, and counts its timeouts.
    #[inline]
    fn setback(
        &self,
        fabric: &Fabric<'_>,
        risk: &Risk,
        key: Key,
        is_last: bool,
        timeouts: &mut f64,
    ) -> Setback {
        let mut setback = Setback::default();
        for source in &risk.jitter {
            setback.delay_s += fabric
                .draw_delay(source.impairment, source.hop, key)
                .picos()
                * 1e-12;
        }
        if let Some(windows) = risk.windows {
            setback.stall_s = windows.added_s(setback.delay_s);
        }
        if risk.loss == 0.0 {
            return setback;
        }
        let key = key.purpose(Purpose::Loss);
        // The chain already has the mean cost of the NAKs.
        setback.stall_s += (poisson(risk.naks, key) - risk.naks) * risk.nak_s;
        let fate = key.with(1u32).fraction();
        if fate < risk.late_loss {
            setback.delay_s += risk.round_trip_s * key.with(2u32).fraction();
        }
        let is_tail_lost = 1.0 - fate < risk.tail_loss();
        if is_tail_lost && !is_last {
            // The next message shows the gap.
            setback.delay_s += self.pace_s.min(risk.timeout_s());
        }
        if self.timeouts < RARE_TIMEOUTS {
            return setback;
        }
        let silences = poisson(risk.timeouts, key.with(3u32));
        if silences > 0.0 {
            let count =
                silences + poisson(silences * risk.loss / (1.0 - risk.loss), key.with(4u32));
            // The repeats are taken to follow the first of the silences.
            let in_a_row = risk.backoff.total((1.0 + count - silences) as u32);
            let silence_s = in_a_row.seconds() + (silences - 1.0) * risk.timeout_s();
            let made_up_s = risk.slack_s * key.with(5u32).fraction();
            setback.stall_s += (silence_s - made_up_s).max(0.0);
            *timeouts += count;
        }
        if is_tail_lost && is_last {
            let count = 1.0 + (key.with(6u32).fraction().ln() / risk.loss.ln()).floor();
            setback.stall_s += risk.backoff.total(count as u32).seconds();
            *timeouts += count;
        }
        setback
    }
}

/// The first timeouts of a stage in one run, without those that follow them in a row.
fn expected_timeouts(chain: &Chain, risk: &Risk) -> f64 {
    let last_messages = match chain.coupling {
        Coupling::Barrier => chain.messages / chain.step_messages,
        Coupling::Ring | Coupling::Pipeline => 1,
    };
    f64::from(chain.messages) * risk.timeouts + f64::from(last_messages) * risk.tail_loss()
}

/// The chance that a timeout is followed by as many more as end the job.
fn chance_to_fail(risk: &Risk) -> f64 {
    risk.loss.powi(risk.backoff.most_in_a_row() as i32 - 1)
}

/// The number of rare events, of which `mean` are to be expected.
#[inline]
pub(super) fn poisson(mean: f64, key: Key) -> f64 {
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
    let mut chance = (-mean).exp();
    while left >= chance && chance > 0.0 {
        left -= chance;
        count += 1.0;
        chance *= mean / count;
    }
    count
}
