//! A small ring, followed through the recorded messages, and what the web page animates of it.

use crate::collective::Merge;
use crate::engine::MessageRecord;
use crate::error::{Error, Result};
use crate::scenario::{Level, Scenario};
use crate::simulation::Run;
use crate::study::repeats::Summary;
use crate::units::{Duration, Instant};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};

pub(super) const MOST_RANKS: usize = 16;
const CHARTED_STEPS: usize = 40;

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

/// The messages of each collective, in the order sent. The ring then starts at its lowest rank.
fn collectives<'a>(messages: &[&'a MessageRecord]) -> Vec<Vec<&'a MessageRecord>> {
    let mut begun: HashMap<u32, usize> = HashMap::new();
    let mut collectives: Vec<Vec<&MessageRecord>> = Vec::new();
    for &message in messages {
        let count = begun.entry(message.from).or_default();
        *count += usize::from(message.index == 0 || *count == 0);
        collectives.resize_with(collectives.len().max(*count), Vec::new);
        collectives[*count - 1].push(message);
    }
    for messages in &mut collectives {
        messages.sort_by_key(|message| message.from);
    }
    collectives
}

fn end_of(messages: &[&MessageRecord]) -> Instant {
    let ends = messages.iter().map(|message| message.delivered);
    ends.max().unwrap_or_default()
}

impl Replay<'_> {
    /// Times count from the first message. A message is its block, when it was sent and delivered,
    /// its packets that were sent again, and how many ranks' data its receiver then has of the block.
    fn json(&self) -> Value {
        let followed = self.steps.concat();
        let start = followed.iter().map(|message| message.sent).min();
        let since_start = |at: Instant| (at - start.unwrap_or_default()).seconds();
        let holdings = self.holdings();
        let step_json = |(step, messages): (usize, &Vec<&MessageRecord>)| {
            let message_json = |(place, message): (usize, &&MessageRecord)| {
                let block = self.block(message);
                let receiver = (place + 1) % self.ranks.len();
                let [sent_s, delivered_s] = [message.sent, message.delivered].map(since_start);
                let terms = holdings[step + 1][receiver][block];
                json!([block, sent_s, delivered_s, message.resent_packets, terms])
            };
            let all: Vec<Value> = messages.iter().enumerate().map(message_json).collect();
            json!({ "phase": PHASES[phase(messages[0])], "messages": all })
        };
        json!({
            "ranks": self.ranks,
            "time_s": since_start(end_of(&followed)),
            "terms_at_start": holdings[0],
            "steps": Value::from_iter(self.steps.iter().enumerate().map(step_json)),
        })
    }
}

/// The GPUs that the scenario makes slower or later than the others.
fn stragglers(scenario: &Scenario) -> Vec<u32> {
    let stragglers = scenario.stragglers.iter();
    let slow = stragglers.filter(|one| one.changes_compute() || one.delay > Duration::ZERO);
    slow.flat_map(|one| &one.ranks)
        .flat_map(|ranks| ranks.0.clone())
        .collect()
}

/// The last steps of the first workload, if it trains. `ring` is the index of the last collective
/// that had ended when the step did.
fn training_steps(run: &Run, ends: &[Instant]) -> Vec<(usize, Value)> {
    let job = &run.jobs[0];
    let mut start = job.start;
    let mut steps = Vec::new();
    for step in job.training.iter().flat_map(|outcome| &outcome.steps) {
        let length = step.end.saturating_since(start);
        let compute = step.compute.min(length);
        let ended = ends.partition_point(|&end| end <= step.end);
        let json = json!({
            "number": steps.len() + 1,
            "compute_s": compute.seconds(),
            "communication_s": length.seconds() - compute.seconds(),
            "ring": ended.saturating_sub(1),
        });
        steps.push((ended.saturating_sub(1), json));
        start = step.end;
    }
    steps.split_off(steps.len().saturating_sub(CHARTED_STEPS))
}

/// The first workload's last steps with the last collective of each, or else its one collective.
pub(crate) fn json(summary: &Summary<'_>, run: &Run) -> Result<Value> {
    let count = run.jobs[0].ranks.len();
    if !(2..=MOST_RANKS).contains(&count) {
        let message =
            format!("a ring of 2 to {MOST_RANKS} GPUs can be shown, and this has {count}");
        return Err(Error::setting("fabric.nodes", message));
    }
    if summary.fabric.level == Level::Flow {
        let message =
            "the flow level has no individual messages to show; use the chunk or packet level";
        return Err(Error::setting("engine.level", message));
    }
    let collectives = collectives(&first_channel(run));
    let ends: Vec<Instant> = collectives
        .iter()
        .map(|messages| end_of(messages))
        .collect();
    let (mut shown, steps): (Vec<usize>, Vec<Value>) =
        training_steps(run, &ends).into_iter().unzip();
    if shown.is_empty() {
        shown.push(collectives.len().saturating_sub(1));
    }
    shown.dedup();
    let ring = |index: usize| Some((index, Replay::of(collectives.get(index)?, count)?.json()));
    let Some(rings) = shown
        .into_iter()
        .map(ring)
        .collect::<Option<BTreeMap<_, _>>>()
    else {
        return Err(Error::input(
            "the first workload does not end with a ring over all of its GPUs; give it \
             algorithm = \"ring\", an all-reduce and a size of some kB",
        ));
    };
    Ok(json!({
        "rings": rings,
        "stragglers": stragglers(summary.fabric.scenario),
        "training_steps": steps,
    }))
}
