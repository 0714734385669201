//! A small ring's steps, replayed from the recorded messages.

use super::ring::{MOST_RANKS, PHASES, Replay, first_channel, phase};
use crate::engine::MessageRecord;
use crate::report::figure::{
    Anchor, Axis, Canvas, Colour, Figure, MARGIN, Span, Unit, WIDTH, strips,
};
use crate::report::html::Section;
use crate::scenario::{Algorithm, Op, WorkloadKind};
use crate::simulation::Run;
use crate::study::repeats::Summary;
use crate::units::Instant;

const MOST_SPANS: usize = 2000;
const CELL_HEIGHT: i32 = 24;
/// Where the columns' headings stand, from the top.
const HEADING_Y: i32 = 16;
/// Where the first column starts, after the ranks' names.
const GRID_LEFT: i32 = 90;
const GRID_WIDTH: i32 = WIDTH - 300;
/// Where the note on what a rank has just received starts.
const NOTE_LEFT: i32 = WIDTH - 200;
/// With more columns than this, a heading has room only for its number.
const MOST_FULL_HEADINGS: usize = 10;
const JUST_RECEIVED: Colour = Colour::INK;

/// Whether the first workload is a ring that is small enough to follow.
pub(crate) fn is_possible(summary: &Summary<'_>) -> bool {
    let workload = &summary.fabric.scenario.workloads[0];
    let job = &summary.first.jobs[0];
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

impl Replay<'_> {
    /// Draws what the ranks hold after `done` steps: a row for each rank, a column for each block.
    fn frame(&self, done: usize, held: &[Vec<usize>]) -> Figure {
        let count = self.ranks.len();
        let step = done.checked_sub(1).map(|step| &self.steps[step]);
        let title = match step {
            None => "At the start".to_owned(),
            Some(step) => {
                let deliveries = step.iter().map(|message| message.delivered);
                let end = deliveries.max().unwrap_or(Instant::START);
                let phase = PHASES[phase(step[0])];
                format!(
                    "Step {done} of {}, {phase}: done at {end}",
                    self.steps.len()
                )
            }
        };
        let legend = [
            ("partial sum".to_owned(), partial_colour()),
            ("complete".to_owned(), complete_colour()),
            ("just received".to_owned(), JUST_RECEIVED),
        ];
        Canvas::figure(&title, &legend, row_y(count), |canvas| {
            for (place, sums) in held.iter().enumerate() {
                let sender = (place + count - 1) % count;
                let arrival = step.map(|step| step[sender]);
                self.draw_headings(canvas, place);
                self.draw_row(canvas, place, sums, arrival);
            }
        })
    }

    fn cell_width(&self) -> i32 {
        GRID_WIDTH / self.ranks.len() as i32
    }

    fn column_x(&self, block: usize) -> i32 {
        GRID_LEFT + self.cell_width() * block as i32
    }

    /// Names the row and the column with this index.
    fn draw_headings(&self, canvas: &Canvas<'_>, index: usize) {
        let rank = format!("rank {}", self.ranks[index]);
        canvas.text(&rank, (MARGIN, row_y(index)), Anchor::Start);
        let block = if self.ranks.len() > MOST_FULL_HEADINGS {
            index.to_string()
        } else {
            format!("block {index}")
        };
        let x = self.column_x(index) + self.cell_width() / 2;
        canvas.text(&block, (x, HEADING_Y), Anchor::Middle);
    }

    fn draw_row(
        &self,
        canvas: &Canvas<'_>,
        place: usize,
        sums: &[usize],
        arrival: Option<&MessageRecord>,
    ) {
        let count = self.ranks.len();
        let y = row_y(place);
        let top = y - 10;
        let bottom = y + 10;
        for (block, &sum) in sums.iter().enumerate() {
            let left = self.column_x(block) + 2;
            let right = self.column_x(block + 1) - 2;
            let colour = if sum == count {
                complete_colour()
            } else {
                partial_colour().faded(0.1 + 0.8 * sum as f64 / count as f64)
            };
            canvas.rectangle((left, top), (right, bottom), colour);
            canvas.text(&sum.to_string(), ((left + right) / 2, y), Anchor::Middle);
            if let Some(message) = arrival
                && self.block(message) == block
            {
                let outline = [
                    (left, top),
                    (right, top),
                    (right, bottom),
                    (left, bottom),
                    (left, top),
                ];
                canvas.line(outline, JUST_RECEIVED, 2);
                let note = format!("from rank {} at {}", message.from, message.delivered);
                canvas.text(&note, (NOTE_LEFT, y), Anchor::Start);
            }
        }
    }

    /// Draws each message as a span in its sender's row.
    fn messages_figure(&self, messages: &[&MessageRecord]) -> Figure {
        let span = |message: &&MessageRecord| {
            Some(Span {
                row: self.ranks.iter().position(|&rank| rank == message.from)?,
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
        let title = format!("{which} of channel 0, from sending to delivery");
        let rows = self
            .ranks
            .iter()
            .map(|rank| format!("rank {rank}"))
            .collect();
        let axis = Axis::linear("time", Unit::Seconds);
        strips(&title, axis, rows, &PHASES, &spans)
    }
}

/// The middle of the row of the rank at this place in the ring.
fn row_y(place: usize) -> i32 {
    HEADING_Y + CELL_HEIGHT * (place as i32 + 1)
}

fn partial_colour() -> Colour {
    Colour::nth(5)
}

fn complete_colour() -> Colour {
    Colour::nth(2).faded(0.6)
}

pub(super) fn section(summary: &Summary<'_>, run: &Run) -> Option<Section> {
    if !is_possible(summary) {
        return None;
    }
    let messages = first_channel(run);
    let replay = Replay::of(&messages, run.jobs[0].ranks.len())?;
    let frames: Vec<Figure> = replay
        .holdings()
        .iter()
        .enumerate()
        .map(|(done, held)| replay.frame(done, held))
        .collect();
    let section = Section::new("The ring, step by step")
        .figure(&replay.messages_figure(&messages))
        .text(
            "Each number says how many ranks' data a rank has summed in that block. Where blocks \
             travel in slices, the first slice is followed.",
        );
    Some(section.frames(&frames))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::Recording;

    #[test]
    fn the_recorded_messages_leave_every_rank_with_every_sum() {
        let text = "node.nic_bandwidth = '1GB/s'\nfabric.nodes = 5\nimpairment.jitter = '1ms'\n\
                    workload = { size = '1MB', placement = 'random' }";
        let scenario = crate::load::Draft::from_text("ring", text)
            .unwrap()
            .resolve()
            .unwrap()
            .scenario;
        let summary = crate::study::repeats::simulate(
            &scenario,
            Recording {
                messages: true,
                ..Recording::default()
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
