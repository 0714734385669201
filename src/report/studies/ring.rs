//! A small ring, followed through the recorded messages, and what the web page animates of it.

use crate::collective::Merge;
use crate::engine::MessageRecord;
use crate::error::{Error, Result};
use crate::scenario::Level;
use crate::simulation::Run;
use crate::study::repeats::Summary;
use crate::units::Instant;
use serde_json::{Value, json};
use std::collections::HashSet;

pub(super) const MOST_RANKS: usize = 16;
const CHARTED_STEPS: usize = 40;
/// A rank is late if it starts this share of the collective's time after half of the others.
const LATE_SHARE: f64 = 0.02;

/// One slice of each block, on its way round one channel's ring.
pub(super) struct Replay<'a> {
    /// The ranks, in the ring's order.
    pub(super) ranks: Vec<u32>,
    /// Where each block's slice lies in the buffer.
    offsets: Vec<u64>,
    /// The messages, indexed by step and then by the sender's place in the ring.
    pub(super) steps: Vec<Vec<&'a MessageRecord>>,
}

impl<'a> Replay<'a> {
    /// Follows a ring of `count` ranks. Fails if the messages make no ring, or are too small to
    /// give each rank a block.
    pub(super) fn of(messages: &[&'a MessageRecord], count: usize) -> Option<Self> {
        let first_of = |rank: u32| messages.iter().find(|message| message.from == rank);
        let first_messages: Vec<_> =
            std::iter::successors(messages.first(), |message| first_of(message.to))
                .take(count)
                .collect();
        let mut offsets: Vec<u64> = first_messages
            .iter()
            .map(|message| message.offset)
            .collect();
        offsets.sort();
        offsets.dedup();
        let ranks: Vec<u32> = first_messages.iter().map(|message| message.from).collect();
        let followed = |&rank: &u32| {
            messages
                .iter()
                .filter(|m| m.from == rank && offsets.contains(&m.offset))
                .copied()
                .collect()
        };
        let sent: Vec<Vec<&MessageRecord>> = ranks.iter().map(followed).collect();
        let steps: Vec<Vec<&MessageRecord>> = (0..)
            .map_while(|step| sent.iter().map(|own| own.get(step).copied()).collect())
            .collect();
        if offsets.len() != count {
            return None;
        }
        let goes_to_next =
            |(place, message): (usize, &&MessageRecord)| message.to == ranks[(place + 1) % count];
        if !steps
            .iter()
            .all(|step| step.iter().enumerate().all(goes_to_next))
        {
            return None;
        }
        Some(Self {
            ranks,
            offsets,
            steps,
        })
    }

    pub(super) fn block(&self, message: &MessageRecord) -> usize {
        self.offsets
            .partition_point(|&offset| offset < message.offset)
    }

    /// Before the first step and after each: how many ranks' data each rank holds of each block.
    pub(super) fn holdings(&self) -> Vec<Vec<Vec<usize>>> {
        let count = self.ranks.len();
        let at_start = |first: &&MessageRecord| {
            if first.merge == Merge::Add {
                return vec![1; count];
            }
            // An all-gather starts with one complete block on each rank.
            let mut blocks = vec![0; count];
            blocks[self.block(first)] = count;
            blocks
        };
        let mut states: Vec<Vec<Vec<usize>>> = vec![self.steps[0].iter().map(at_start).collect()];
        for step in &self.steps {
            let before = &states[states.len() - 1];
            let mut after = before.clone();
            for (from, message) in step.iter().enumerate() {
                let to = (from + 1) % count;
                let block = self.block(message);
                after[to][block] = before[from][block];
                if message.merge == Merge::Add {
                    after[to][block] += before[to][block];
                }
            }
            states.push(after);
        }
        states
    }
}

pub(super) const PHASES: [&str; 2] = ["reduce-scatter", "all-gather"];

/// The index of a message's phase in [`PHASES`].
pub(super) fn phase(message: &MessageRecord) -> usize {
    usize::from(message.merge != Merge::Add)
}

pub(super) fn first_channel(run: &Run) -> Vec<&MessageRecord> {
    run.messages
        .iter()
        .filter(|message| message.job.number() == 0 && message.channel == 0)
        .collect()
}

/// Each rank's messages since it last began a collective, in the order sent.
fn last_collective<'a>(messages: &[&'a MessageRecord]) -> Vec<&'a MessageRecord> {
    let mut complete = HashSet::new();
    let mut last = Vec::new();
    for &message in messages.iter().rev() {
        if complete.contains(&message.from) {
            continue;
        }
        last.push(message);
        if message.index == 0 {
            complete.insert(message.from);
        }
    }
    last.reverse();
    last
}

impl Replay<'_> {
    /// The messages of each step, with times from `start`.
    fn steps_json(&self, start: Instant) -> Vec<Value> {
        let holdings = self.holdings();
        let step_json = |(step, messages): (usize, &Vec<&MessageRecord>)| {
            let message_json = |(place, message): (usize, &&MessageRecord)| {
                let block = self.block(message);
                let receiver = (place + 1) % self.ranks.len();
                json!({
                    "block": block,
                    "size_bytes": message.bytes,
                    "sent_s": (message.sent - start).seconds(),
                    "delivered_s": (message.delivered - start).seconds(),
                    "resent_packets": message.resent_packets,
                    "terms_after": holdings[step + 1][receiver][block],
                })
            };
            let all: Vec<Value> = messages.iter().enumerate().map(message_json).collect();
            json!({ "phase": PHASES[phase(messages[0])], "messages": all })
        };
        self.steps.iter().enumerate().map(step_json).collect()
    }

    /// The place of the rank that began last, if the others had to wait for it.
    fn late_place(&self, span: &std::ops::Range<Instant>) -> Option<usize> {
        let began = |&place: &usize| self.steps[0][place].sent;
        let mut places: Vec<usize> = (0..self.ranks.len()).collect();
        places.sort_by_key(began);
        let last = *places.last()?;
        let lateness = began(&last) - began(&places[(places.len() - 1) / 2]);
        let is_late = lateness.seconds() > LATE_SHARE * (span.end - span.start).seconds();
        is_late.then_some(last)
    }
}

/// The last steps of the first workload, if it trains.
fn training_json(summary: &Summary<'_>, run: &Run) -> Vec<Value> {
    let mut start = Instant::START + summary.fabric.scenario.workloads[0].start;
    let mut steps = Vec::new();
    for step in run.jobs[0]
        .training
        .iter()
        .flat_map(|outcome| &outcome.steps)
    {
        let length = step.end.saturating_since(start);
        let compute = step.compute.min(length);
        steps.push(json!({
            "number": steps.len() + 1,
            "compute_s": compute.seconds(),
            "communication_s": length.seconds() - compute.seconds(),
        }));
        start = step.end;
    }
    steps.split_off(steps.len().saturating_sub(CHARTED_STEPS))
}

/// The first workload's last collective, with its ranks in the ring's order.
pub(crate) fn json(summary: &Summary<'_>, run: &Run) -> Result<Value> {
    let count = run.jobs[0].ranks.len();
    if !(2..=MOST_RANKS).contains(&count) {
        let message =
            format!("a ring of 2 to {MOST_RANKS} GPUs can be shown, and this has {count}");
        return Err(Error::setting("fabric.nodes", message));
    }
    if summary.fabric.level == Level::Flow {
        let message = "the flow level has no single messages to show; use chunk or packet";
        return Err(Error::setting("engine.level", message));
    }
    let mut messages = last_collective(&first_channel(run));
    // The ring then starts at its lowest rank, whoever sent first.
    messages.sort_by_key(|message| message.from);
    let Some(replay) = Replay::of(&messages, count) else {
        return Err(Error::input(
            "the first workload does not end with a ring over all of its GPUs; give it \
             algorithm = \"ring\", an all-reduce and a size of some kB",
        ));
    };
    let followed = || replay.steps.iter().flatten();
    let start = followed().map(|message| message.sent).min();
    let end = followed().map(|message| message.delivered).max();
    let span = start.unwrap_or_default()..end.unwrap_or_default();
    Ok(json!({
        "ranks": replay.ranks,
        "late_place": replay.late_place(&span),
        "time_s": (span.end - span.start).seconds(),
        "terms_at_start": replay.holdings()[0],
        "steps": replay.steps_json(span.start),
        "training_steps": training_json(summary, run),
    }))
}
