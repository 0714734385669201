//! What jitter and loss do to one run of some streams, beyond the means that the time steps have.

mod chain;
mod risk;
mod timeouts;

pub(super) use chain::{Chain, Coupling, Input, Stage};
pub(super) use risk::{Risk, poisson};

use crate::engine::{Expected, keys};
use crate::event::{Key, Purpose};
use crate::fabric::{Backoff, Fabric};
use crate::topology::Ends;
use chain::{AddedTime, Progress};
use rand::seq::IndexedRandom;
use risk::Passage;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use timeouts::Odds;

/// One draw of jitter times about this many messages over all streams, and at least so many of
/// each. The copies of a channel share these budgets, since they share the channel's messages.
const DRAWN_MESSAGES: usize = 1 << 16;
const LEAST_DRAWN_PER_STREAM: usize = 256;
/// A group of more messages than this keeps its draws, and later runs pick one of those.
const MOST_MESSAGES_DRAWN_AFRESH: usize = 256;
/// Like groups draw until they have timed this many messages, and have at least so many draws.
const KEPT_MESSAGES: usize = 1 << 18;
const LEAST_KEPT_DRAWS: usize = 4;
/// Groups are alike if their mean times and risks differ by less than about this share.
const LIKENESS: f64 = 0.03;
/// The timeouts of a run stop its streams at most this many times.
const MOST_STALLS: f64 = 8.0;

/// How one run of a stream differs from the mean.
#[derive(Debug, Clone, Copy)]
pub(super) struct Deviation {
    /// The stream's NAKs, as a share of the expected number.
    pub(super) nak_share: f64,
    /// What is added to the time of each message, and to the delivery of the last.
    pub(super) pace_s: f64,
    pub(super) delay_s: f64,
    /// The difference between the stream's round trip and the mean.
    pub(super) jitter_s: f64,
}

impl Default for Deviation {
    fn default() -> Self {
        Self {
            nak_share: 1.0,
            pace_s: 0.0,
            delay_s: 0.0,
            jitter_s: 0.0,
        }
    }
}

/// A time for which streams wait for a timeout.
#[derive(Debug, Clone)]
pub(super) struct Stall {
    pub(super) streams: Range<usize>,
    /// Counted from when all the streams can send.
    pub(super) after_s: f64,
    pub(super) length_s: f64,
    /// The least time that the streams need after it.
    pub(super) rest_s: f64,
    /// The connection that times out, or one of those that do.
    pub(super) ends: Ends,
}

#[derive(Debug, Default)]
pub(super) struct Draw {
    pub(super) deviation: Deviation,
    pub(super) stalls: SmallVec<[Stall; 1]>,
    pub(super) timeouts: f64,
    /// The connection that waits longest for the timeout of a last packet, with that wait. It is
    /// part of the deviation's delay.
    pub(super) last_wait: Option<(Ends, f64)>,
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
    fn key(self, run: Key, stream: u32, index: u32) -> Key {
        let message = match self {
            Self::Operation(key) => keys::message_in_stream(key, stream, index),
            Self::Flow(key) => key,
        };
        keys::jitter_key(run, message)
    }
}

/// How long some streams send for.
#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    /// Beside the other streams of their phase, and with all their ports to themselves.
    pub(super) bottleneck_s: f64,
    pub(super) alone_s: f64,
}

/// A ring or a pipeline.
struct Coupled {
    chain: Chain,
    /// The risk of each stage.
    risks: Vec<Option<Risk>>,
    odds: Odds,
    drawn_messages: u32,
    /// The drawn messages without randomness.
    plain: OnceCell<Progress>,
    /// The draws of all groups that are like this one.
    kept_s: Rc<RefCell<Vec<f64>>>,
}

/// The draws that groups have kept, by `likeness`. A training job has thousands of like rings.
#[derive(Default)]
pub(super) struct KeptDraws(FxHashMap<[i64; 7], Rc<RefCell<Vec<f64>>>>);

fn likeness(chain: &Chain, risks: &[Option<Risk>]) -> [i64; 7] {
    let grade = |value: f64| (value.ln() / LIKENESS) as i64;
    let sum = |of: fn(&Risk) -> f64| grade(risks.iter().flatten().map(of).sum());
    [
        risks.len() as i64,
        chain.messages.into(),
        grade(chain.pace_s()),
        grade(chain.stages.iter().map(|stage| stage.transit_s).sum()),
        sum(|risk| risk.mean_jitter_s * risk.mean_jitter_s),
        sum(|risk| risk.naks),
        sum(|risk| risk.naks * risk.naks * risk.nak_s),
    ]
}

enum Subject {
    /// A stream that waits for no other.
    Single,
    /// One stream that stands for many connections. Each risk of the sample stands for `copies`.
    Many {
        sample: Vec<Risk>,
        copies: u32,
    },
    Coupled(Box<Coupled>),
}

pub(super) struct Randomness {
    pub(super) streams: Range<usize>,
    /// The means for one run.
    pub(super) expected: Expected,
    failures: f64,
    /// The connection that is the most likely to fail.
    worst: Risk,
    span: Span,
    subject: Subject,
}

/// Adds up the risks of some connections.
#[derive(Default)]
pub(super) struct Exposure {
    expected: Expected,
    failures: f64,
    worst: Option<Risk>,
}

impl Exposure {
    pub(super) fn add(&mut self, risk: &Risk) {
        let timeouts = risk.messages * risk.timeouts + risk.tail_loss();
        self.expected.losses += risk.messages * risk.losses;
        self.expected.timeouts += timeouts;
        self.failures += timeouts * risk.failure_probability();
        if self
            .worst
            .as_ref()
            .is_none_or(|worst| risk.loss > worst.loss)
        {
            self.worst = Some(risk.clone());
        }
    }

    fn into_randomness(
        self,
        streams: Range<usize>,
        span: Span,
        subject: Subject,
    ) -> Option<Randomness> {
        Some(Randomness {
            streams,
            expected: self.expected,
            failures: self.failures,
            worst: self.worst?,
            span,
            subject,
        })
    }
}

impl Randomness {
    pub(super) fn of_stream(stream: usize, risk: &Risk, span: Span) -> Option<Self> {
        let mut exposure = Exposure::default();
        exposure.add(risk);
        exposure.into_randomness(stream..stream + 1, span, Subject::Single)
    }

    pub(super) fn of_many(
        stream: usize,
        exposure: Exposure,
        sample: Vec<Risk>,
        copies: u32,
        span: Span,
    ) -> Option<Self> {
        exposure.into_randomness(stream..stream + 1, span, Subject::Many { sample, copies })
    }

    /// The chain is one of `copies` like ones.
    pub(super) fn of_chain(
        streams: Range<usize>,
        chain: Chain,
        risks: Vec<Option<Risk>>,
        copies: u32,
        alone_s: f64,
        kept: &mut KeptDraws,
    ) -> Option<Self> {
        let mut exposure = Exposure::default();
        risks.iter().flatten().for_each(|risk| exposure.add(risk));
        let odds = Odds::new(&chain, &risks);
        exposure.expected.timeouts = odds.total();
        let budget = DRAWN_MESSAGES / copies as usize;
        let least = LEAST_DRAWN_PER_STREAM / copies.min(4) as usize;
        let span = Span {
            bottleneck_s: chain.pace_s() * f64::from(chain.messages),
            alone_s,
        };
        let coupled = Coupled {
            drawn_messages: chain.timed_messages((budget / risks.len()).max(least)),
            kept_s: Rc::clone(kept.0.entry(likeness(&chain, &risks)).or_default()),
            chain,
            risks,
            odds,
            plain: OnceCell::new(),
        };
        exposure.into_randomness(streams, span, Subject::Coupled(Box::new(coupled)))
    }

    /// Addresses the draws that belong to the streams as a whole.
    fn key(&self, run: Key, naming: Naming, share: f64) -> Key {
        let message = naming.key(run, self.worst.stream, 0);
        message.purpose(Purpose::Failure).with(share.to_bits())
    }

    /// Draws the last share of one run. `run` is the key of the whole simulation.
    pub(super) fn draw(&self, fabric: &Fabric<'_>, run: Key, naming: Naming, share: f64) -> Draw {
        let mut draw = Draw::default();
        if share <= 0.0 {
            return draw;
        }
        let key = self.key(run, naming, share);
        let risk = &self.worst;
        let mut stall_s = 0.0;
        let mut stalled: SmallVec<[Ends; 1]> = SmallVec::new();
        match &self.subject {
            Subject::Single => {
                let message = naming.key(run, risk.stream, risk.messages as u32 - 1);
                let added = risk.draw_alone(fabric, message);
                let naks = share * risk.messages * risk.naks;
                draw.deviation = Deviation {
                    nak_share: if naks > 0.0 {
                        poisson(naks, key) / naks
                    } else {
                        1.0
                    },
                    pace_s: added.stall_s / risk.messages,
                    delay_s: added.delay_s * share,
                    jitter_s: added.delay_s,
                };
                let exposed = f64::from(!fabric.spares(risk.ends.nics));
                let silences =
                    exposed * poisson(share * risk.messages * risk.timeouts, key.with(1u32));
                stalled.push(risk.ends);
                let drawn = silences.min(MOST_STALLS);
                for number in 0..drawn as u32 {
                    let silence = risk.draw_silence(key.with_pair(2, number));
                    stall_s += silence.length_s * silences / drawn;
                    draw.timeouts += silence.timeouts * silences / drawn;
                }
                if key.with(3u32).fraction() < exposed * risk.tail_loss() {
                    let silence = risk.draw_silence(key.with(4u32));
                    draw.deviation.delay_s += silence.length_s;
                    draw.last_wait = Some((risk.ends, silence.length_s));
                    draw.timeouts += silence.timeouts;
                }
            }
            Subject::Many { sample, copies } => {
                let mut jitter_s = f64::NEG_INFINITY;
                for risk in sample {
                    for copy in 0..*copies {
                        let message = naming.key(run, risk.stream, copy);
                        jitter_s = jitter_s.max(risk.draw_alone(fabric, message).delay_s);
                    }
                }
                draw.deviation.delay_s = share * jitter_s.max(0.0);
                draw.timeouts = poisson(share * self.expected.timeouts, key.with(1u32));
                let unlucky = (draw.timeouts > 0.0).then(|| unluckiest(sample, key.with(7u32)));
                let ends = unlucky.flatten().unwrap_or(risk.ends);
                if draw.timeouts > 0.0 && fabric.spares(ends.nics) {
                    draw.timeouts -= 1.0;
                }
                if draw.timeouts > 0.0 {
                    // The connections wait side by side, so only the longest silence counts.
                    let least = -((key.fraction().ln() / draw.timeouts).exp_m1());
                    let in_a_row = 1.0 + (least.ln() / risk.loss.ln()).floor();
                    let wait_s = risk.backoff.total(in_a_row as u32).seconds();
                    draw.deviation.delay_s += wait_s;
                    draw.last_wait = Some((ends, wait_s));
                }
            }
            Subject::Coupled(coupled) => {
                let cost = coupled
                    .odds
                    .draw(fabric, &coupled.chain, &coupled.risks, key, share);
                draw.deviation.delay_s =
                    share * coupled.added_s(fabric, run, naming, key) + cost.delay_s;
                draw.timeouts = cost.timeouts;
                draw.last_wait = cost.last.map(|ends| (ends, cost.delay_s));
                stall_s = cost.stall_s;
                stalled = cost.amid;
            }
        }
        if stall_s > 0.0 {
            draw.stalls = self.spread(stall_s, &stalled, key, share);
        }
        draw
    }

    /// Spreads the time of some connections' timeouts over the last share of a run.
    fn spread(&self, total_s: f64, stalled: &[Ends], key: Key, share: f64) -> SmallVec<[Stall; 1]> {
        let timeouts = total_s / self.worst.backoff.first.seconds();
        let count = timeouts.round().clamp(1.0, MOST_STALLS);
        let length_s = total_s / count;
        let stall = |number: u32| {
            let earlier = f64::from(number);
            let done = (earlier + key.with_pair(5, number).fraction()) / count;
            Stall {
                streams: self.streams.clone(),
                after_s: share * done * self.span.bottleneck_s + earlier * length_s,
                length_s,
                ends: stalled
                    .iter()
                    .cycle()
                    .nth(number as usize)
                    .copied()
                    .unwrap_or(self.worst.ends),
                rest_s: share * (1.0 - done) * self.span.alone_s
                    + (count - earlier - 1.0) * length_s,
            }
        };
        (0..count as u32).map(stall).collect()
    }

    /// The connection that uses up its retries within this share of a run, if one does.
    pub(super) fn failure(&self, run: Key, naming: Naming, share: f64) -> Option<Failure> {
        let key = self.key(run, naming, share).with(6u32);
        (poisson(self.failures * share, key) > 0.0).then_some(Failure {
            ends: self.worst.ends,
            loss: self.worst.loss,
            backoff: self.worst.backoff,
        })
    }
}

/// Picks one of some connections by its probability of a timeout.
fn unluckiest(risks: &[Risk], key: Key) -> Option<Ends> {
    let picked = risks.choose_weighted(&mut key.random(), Risk::tail_loss);
    picked.ok().map(|risk| risk.ends)
}

impl Coupled {
    /// What jitter and the scatter of the NAKs add to one run.
    fn added_s(&self, fabric: &Fabric<'_>, run: Key, naming: Naming, key: Key) -> f64 {
        let messages = self.risks.len() * self.drawn_messages as usize;
        if messages <= MOST_MESSAGES_DRAWN_AFRESH {
            return self.draw_afresh(fabric, run, naming);
        }
        let mut kept_s = self.kept_s.borrow_mut();
        if kept_s.len() >= LEAST_KEPT_DRAWS && kept_s.len() * messages >= KEPT_MESSAGES {
            return kept_s[key.below(kept_s.len())];
        }
        let added_s = self.draw_afresh(fabric, run, naming);
        kept_s.push(added_s);
        added_s
    }

    /// Only the first messages are drawn. By then the delays grow evenly.
    fn draw_afresh(&self, fabric: &Fabric<'_>, run: Key, naming: Naming) -> f64 {
        let chain = &self.chain;
        let drawn = self.drawn_messages;
        let pace_s = chain.pace_s();
        let plain = self
            .plain
            .get_or_init(|| chain.run(drawn, |_, _, _| AddedTime::default()));
        let mut passages = vec![Passage::default(); self.risks.len()];
        let progress = chain.run(drawn, |stage, index, start_s| {
            let Some(risk) = &self.risks[stage] else {
                return AddedTime::default();
            };
            let key = naming.key(run, risk.stream, index);
            let mut added =
                risk.draw_added_time(fabric, key, pace_s, start_s, &mut passages[stage]);
            if risk.naks > 0.0 {
                // The chain already has the mean cost of the NAKs.
                added.stall_s += (poisson(risk.naks, key.with(1u32)) - risk.naks) * risk.nak_s;
            }
            added
        });
        progress.added_s(*plain, drawn, chain.messages)
    }
}
