//! The longest path through the stages' actions, when every transfer has a fixed time.

use crate::scenario::Parallelism;
use crate::transformer::{Action, PerKind, Program, Timing};
use std::collections::VecDeque;

#[derive(Debug, Clone)]
pub(super) struct StageTimes {
    /// By exchange, and by direction.
    pub(super) exchanges_s: Vec<f64>,
    pub(super) messages_s: [f64; 2],
}

#[derive(Debug, Clone, Default)]
struct Cursor {
    next: usize,
    clock_s: f64,
    compute_s: f64,
    exposed_s: PerKind<f64>,
    /// When the queued collectives end that have not been awaited, and when the last of all does.
    queue: VecDeque<f64>,
    queue_free_s: f64,
    /// By direction: when the stage's last message arrives, and when those to it do.
    pipe_free_s: [f64; 2],
    inbox: [VecDeque<f64>; 2],
}

impl Cursor {
    fn compute(&mut self, seconds: f64) {
        self.clock_s += seconds;
        self.compute_s += seconds;
    }

    fn wait(&mut self, kind: Parallelism, until_s: f64) {
        self.exposed_s[kind] += (until_s - self.clock_s).max(0.0);
        self.clock_s = self.clock_s.max(until_s);
    }
}

/// The mean step, and the time of all steps. Steps repeat after `period`, so no more than that are followed.
pub(super) fn follow(
    program: &Program,
    times: &[StageTimes],
    expert_load: f64,
    period: u32,
) -> (Timing, f64) {
    let mut cursors = vec![Cursor::default(); times.len()];
    let end_s = |cursors: &[Cursor]| {
        cursors
            .iter()
            .map(|cursor| cursor.clock_s.max(cursor.queue_free_s))
            .fold(0.0, f64::max)
    };
    (0..program.warm_up_steps)
        .for_each(|step| follow_step(program, times, expert_load, step, &mut cursors));
    let start_s = end_s(&cursors);
    cursors
        .iter_mut()
        .for_each(|cursor| (cursor.compute_s, cursor.exposed_s) = Default::default());
    let steps = if program.measured_steps().is_multiple_of(period) {
        period
    } else {
        program.measured_steps()
    };
    (0..steps).for_each(|step| {
        follow_step(
            program,
            times,
            expert_load,
            program.warm_up_steps + step,
            &mut cursors,
        )
    });

    let mean = |seconds: f64| seconds / f64::from(steps);
    let step_s = mean(end_s(&cursors) - start_s);
    let drained_s = end_s(&cursors);
    let busiest = cursors
        .into_iter()
        .max_by(|a, b| a.compute_s.total_cmp(&b.compute_s))
        .unwrap_or_default();
    let timing = Timing::new(
        step_s,
        mean(busiest.compute_s),
        PerKind(busiest.exposed_s.0.map(mean)),
        times.len(),
    );
    (
        timing,
        drained_s + step_s * f64::from(program.measured_steps() - steps),
    )
}

fn follow_step(
    program: &Program,
    times: &[StageTimes],
    expert_load: f64,
    step: u32,
    cursors: &mut [Cursor],
) {
    cursors.iter_mut().for_each(|cursor| cursor.next = 0);
    let stages = times.len() as u32;
    let mut movable: Vec<u32> = (0..stages).collect();
    while let Some(stage) = movable.pop() {
        let (actions, times) = (program.actions(stage, step), &times[stage as usize]);
        while let Some(&action) = actions.get(cursors[stage as usize].next) {
            let cursor = &mut cursors[stage as usize];
            match action {
                Action::Compute {
                    time, in_experts, ..
                } => {
                    cursor.compute(time.seconds() * if in_experts { expert_load } else { 1.0 });
                }
                Action::Call {
                    exchange, beside, ..
                } => {
                    let end_s = cursor.clock_s + times.exchanges_s[exchange as usize];
                    cursor.compute(beside.seconds());
                    cursor.wait(program.exchanges[exchange as usize].team.kind(), end_s);
                }
                Action::Start { exchange } => {
                    cursor.queue_free_s = cursor.queue_free_s.max(cursor.clock_s)
                        + times.exchanges_s[exchange as usize];
                    cursor.queue.push_back(cursor.queue_free_s);
                }
                Action::Await { leaving } => {
                    let awaited = cursor.queue.len().saturating_sub(leaving as usize);
                    let end_s = cursor.queue.drain(..awaited).fold(0.0, f64::max);
                    cursor.wait(Parallelism::Dp, end_s);
                }
                Action::Send { direction, waits } => {
                    let way = direction as usize;
                    let arrival_s =
                        cursor.pipe_free_s[way].max(cursor.clock_s) + times.messages_s[way];
                    cursor.pipe_free_s[way] = arrival_s;
                    if waits {
                        cursor.wait(Parallelism::Pp, arrival_s);
                    }
                    let receiver = direction.next_stage(stage, stages);
                    cursors[receiver as usize].inbox[way].push_back(arrival_s);
                    movable.push(receiver);
                }
                Action::Receive(direction) => match cursor.inbox[direction as usize].pop_front() {
                    Some(arrival_s) => cursor.wait(Parallelism::Pp, arrival_s),
                    None => break,
                },
            }
            cursors[stage as usize].next += 1;
        }
    }
}
