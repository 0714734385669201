//! A small ring's steps, replayed from the recorded messages.

use crate::collective::Merge;
use crate::engine::MessageRecord;
use crate::report::figure::{Anchor, Axis, Canvas, Colour, Figure, Span, Unit, WIDTH, strips};
use crate::report::html::Section;
use crate::scenario::{Algorithm, Op, WorkloadKind};
use crate::simulation::Run;
use crate::study::repeats::Summary;
use crate::units::Instant;

const MOST_RANKS: usize = 16;
const MOST_SPANS: usize = 2000;
const CELL_HEIGHT: i32 = 24;

/// Whether the first workload is a ring that is small enough to follow.
pub(crate) fn is_possible(summary: &Summary<'_>) -> bool {
    let (workload, job) = (
        &summary.fabric.scenario.workloads[0],
        &summary.first.jobs[0],
    );
    workload.kind() == WorkloadKind::Collective
        && matches!(
            workload.op(),
            Op::AllReduce | Op::ReduceScatter | Op::AllGather
        )
        && job
            .choice
            .is_some_and(|choice| choice.algorithm == Algorithm::Ring)
        && (2..=MOST_RANKS).contains(&job.ranks.len())
}

/// One slice of each block, on its way round one channel's ring.
struct Replay<'a> {
    /// In the ring's order.
    ranks: Vec<u32>,
    /// Where each block's slice lies in the buffer.
    offsets: Vec<u64>,
    /// By step, then by the sender's place in the ring.
    steps: Vec<Vec<&'a MessageRecord>>,
}

impl<'a> Replay<'a> {
    /// None if the buffer is too small for every rank to have a block.
    fn of(messages: &[&'a MessageRecord], count: usize) -> Option<Self> {
        let first_of = |rank: u32| messages.iter().find(|message| message.from == rank);
        let openers: Vec<_> =
            std::iter::successors(messages.first(), |message| first_of(message.to))
                .take(count)
                .collect();
        let mut offsets: Vec<u64> = openers.iter().map(|message| message.offset).collect();
        offsets.sort();
        offsets.dedup();
        let ranks: Vec<u32> = openers.iter().map(|message| message.from).collect();
        let followed = |&rank: &u32| {
            messages
                .iter()
                .filter(|m| m.from == rank && offsets.contains(&m.offset))
                .copied()
                .collect()
        };
        let sent: Vec<Vec<&MessageRecord>> = ranks.iter().map(followed).collect();
        let steps = (0..)
            .map_while(|step| sent.iter().map(|own| own.get(step).copied()).collect())
            .collect();
        (offsets.len() == count).then_some(Self {
            ranks,
            offsets,
            steps,
        })
    }

    fn block(&self, message: &MessageRecord) -> usize {
        self.offsets
            .partition_point(|&offset| offset < message.offset)
    }

    /// Before the first step and after each: how many ranks' data each rank holds of each block.
    fn holdings(&self) -> Vec<Vec<Vec<usize>>> {
        let count = self.ranks.len();
        let start = |message: &&MessageRecord| match message.merge {
            Merge::Add => vec![1; count],
            _ => (0..count)
                .map(|block| {
                    if block == self.block(message) {
                        count
                    } else {
                        0
                    }
                })
                .collect(),
        };
        let mut states: Vec<Vec<Vec<usize>>> = vec![self.steps[0].iter().map(start).collect()];
        for step in &self.steps {
            let (before, mut after) = (&states[states.len() - 1], states[states.len() - 1].clone());
            for (from, message) in step.iter().enumerate() {
                let (to, block) = ((from + 1) % count, self.block(message));
                after[to][block] = before[from][block]
                    + if message.merge == Merge::Add {
                        before[to][block]
                    } else {
                        0
                    };
            }
            states.push(after);
        }
        states
    }

    fn frame(&self, done: usize, held: &[Vec<usize>]) -> Figure {
        let (count, step) = (
            self.ranks.len(),
            done.checked_sub(1).map(|step| &self.steps[step]),
        );
        let title = step.map_or("At the start".to_owned(), |step| {
            let end = step
                .iter()
                .map(|message| message.delivered)
                .max()
                .unwrap_or(Instant::START);
            format!(
                "Step {done} of {}, {}: done at {end}",
                self.steps.len(),
                PHASES[phase(step[0])]
            )
        });
        let (partial, whole, fresh) = (Colour::nth(5), Colour::nth(2), Colour::INK);
        let legend = [
            ("partial sum", partial),
            ("complete", whole.faded(0.6)),
            ("just received", fresh),
        ];
        let (width, legend) = (
            (WIDTH - 300) / count as i32,
            legend.map(|(name, colour)| (name.to_owned(), colour)),
        );
        Canvas::figure(
            &title,
            &legend,
            CELL_HEIGHT * (count as i32 + 1) + 16,
            |canvas| {
                for (place, blocks) in held.iter().enumerate() {
                    let (y, arrival) = (
                        CELL_HEIGHT * (place as i32 + 1) + 16,
                        step.map(|step| step[(place + count - 1) % count]),
                    );
                    canvas.text(
                        &format!("rank {}", self.ranks[place]),
                        (16, y),
                        Anchor::Start,
                    );
                    let heading = if count > 10 {
                        place.to_string()
                    } else {
                        format!("block {place}")
                    };
                    canvas.text(
                        &heading,
                        (90 + width * place as i32 + width / 2, 16),
                        Anchor::Middle,
                    );
                    for (block, &sum) in blocks.iter().enumerate() {
                        let (left, right) = (
                            90 + width * block as i32 + 2,
                            90 + width * (block as i32 + 1) - 2,
                        );
                        let colour = if sum == count {
                            whole.faded(0.6)
                        } else {
                            partial.faded(0.1 + 0.8 * sum as f64 / count as f64)
                        };
                        canvas.rectangle((left, y - 10), (right, y + 10), colour);
                        canvas.text(&sum.to_string(), ((left + right) / 2, y), Anchor::Middle);
                        if let Some(message) =
                            arrival.filter(|message| self.block(message) == block)
                        {
                            canvas.line(
                                [
                                    (left, y - 10),
                                    (right, y - 10),
                                    (right, y + 10),
                                    (left, y + 10),
                                    (left, y - 10),
                                ],
                                fresh,
                                2,
                            );
                            canvas.text(
                                &format!("from rank {} at {}", message.from, message.delivered),
                                (WIDTH - 200, y),
                                Anchor::Start,
                            );
                        }
                    }
                }
            },
        )
    }
}

const PHASES: [&str; 2] = ["reduce-scatter", "all-gather"];

fn phase(message: &MessageRecord) -> usize {
    usize::from(message.merge != Merge::Add)
}

fn first_channel(run: &Run) -> Vec<&MessageRecord> {
    run.messages
        .iter()
        .filter(|message| message.job.number() == 0 && message.channel == 0)
        .collect()
}

pub(super) fn section(summary: &Summary<'_>, run: &Run) -> Option<Section> {
    let messages = first_channel(run);
    let replay = is_possible(summary).then(|| Replay::of(&messages, run.jobs[0].ranks.len()))??;
    let span = |message: &&MessageRecord| {
        let row = replay.ranks.iter().position(|&rank| rank == message.from)?;
        Some(Span {
            row,
            start: message.sent.seconds(),
            end: message.delivered.seconds(),
            kind: phase(message),
        })
    };
    let spans: Vec<Span> = messages.iter().take(MOST_SPANS).filter_map(span).collect();
    let which = if messages.len() > MOST_SPANS {
        format!("The first {MOST_SPANS} messages")
    } else {
        "Messages".to_owned()
    };
    let rows = replay
        .ranks
        .iter()
        .map(|rank| format!("rank {rank}"))
        .collect();
    let frames: Vec<Figure> = replay
        .holdings()
        .iter()
        .enumerate()
        .map(|(done, held)| replay.frame(done, held))
        .collect();
    let section = Section::new("The ring, step by step")
        .figure(&strips(&format!("{which} of channel 0, from sending to delivery"), Axis::linear("time", Unit::Seconds), rows, &PHASES, &spans))
        .text("Each number says how many ranks' data a rank has summed in that block. Where blocks travel in slices, the first slice is followed.");
    Some(section.frames(&frames))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::Recording;

    #[test]
    fn the_recorded_messages_leave_every_rank_with_every_sum() {
        let text = "node.nic_bandwidth = '1GB/s'\nfabric.nodes = 5\nimpairment.jitter = '1ms'\nworkload = { size = '1MB', placement = 'random' }";
        let scenario = crate::load::Draft::from_text("ring", text)
            .unwrap()
            .resolve()
            .unwrap()
            .scenario;
        let summary = crate::study::repeats::simulate(
            &scenario,
            Recording {
                messages: true,
                queues: None,
            },
            &|_| Ok(()),
        )
        .unwrap();
        let states = Replay::of(&first_channel(&summary.first), 5)
            .unwrap()
            .holdings();
        assert_eq!(states.len(), 9);
        assert!(
            states[4]
                .iter()
                .all(|blocks| blocks.iter().filter(|&&sum| sum == 5).count() == 1)
        );
        assert_eq!(states[8], [[5; 5]; 5]);
    }
}
