//! The longest path through the stages' actions, when every transfer has a fixed time.

use crate::scenario::{Parallelism, Training};
use crate::transformer::{Action, Message, PerKind, Program, Timing};
use std::collections::VecDeque;
use std::ops::Range;

/// How long one stage's transfers take.
#[derive(Debug, Clone)]
pub(super) struct StageTimes {
    /// The time of each of the program's exchanges.
    pub(super) exchanges_s: Vec<f64>,
    /// The time of a message in each `Direction`.
    pub(super) messages_s: [f64; 2],
}

/// The times of a whole training workload.
pub(super) struct Run {
    pub(super) mean_step: Timing,
    /// The time of all steps, warm-up included.
    pub(super) total_s: f64,
}

/// How far one stage has come.
#[derive(Debug, Clone, Default)]
struct Cursor {
    /// The index of the stage's next action in this step.
    next: usize,
    clock_s: f64,
    compute_s: f64,
    exposed_s: PerKind<f64>,
    /// The waits for replicas along the chain of dependencies that leads to the clock's time.
    for_replicas_s: f64,
    /// When the last forked collective ends.
    fork_end_s: f64,
    /// The times of each queued collective that has not been awaited.
    queue: VecDeque<Range<f64>>,
    /// When the last queued collective ends.
    queue_free_s: f64,
    /// When the stage's last message in each direction arrives.
    last_arrival_s: [f64; 2],
    /// The messages that the stage has yet to receive, of each kind.
    inbox: [VecDeque<Arrival>; Message::KINDS],
}

#[derive(Debug, Clone, Copy)]
struct Arrival {
    time_s: f64,
    /// As its sender had them.
    for_replicas_s: f64,
}

impl Cursor {
    fn compute(&mut self, seconds: f64) {
        self.clock_s += seconds;
        self.compute_s += seconds;
    }

    fn wait(&mut self, kind: Parallelism, until_s: f64) {
        let wait_s = (until_s - self.clock_s).max(0.0);
        self.exposed_s[kind] += wait_s;
        if kind == Parallelism::Dp {
            self.for_replicas_s += wait_s;
        }
        self.clock_s = self.clock_s.max(until_s);
    }

    fn receive(&mut self, arrival: Arrival) {
        if arrival.time_s > self.clock_s {
            self.for_replicas_s = arrival.for_replicas_s;
        }
        self.wait(Parallelism::Pp, arrival.time_s);
    }

    /// Waits for a collective, which has slowed the compute beside it by `cost`.
    fn wait_for(&mut self, kind: Parallelism, call_s: Range<f64>, cost: f64) {
        let side_by_side_s = (call_s.end.min(self.clock_s) - call_s.start).max(0.0);
        self.wait(kind, call_s.end.max(self.clock_s + cost * side_by_side_s));
    }
}

/// Follows the program, with the experts at the load of the busiest GPU.
pub(super) fn follow(program: &Program, training: &Training, times: &[StageTimes]) -> Run {
    let [expert_load, _] = training.expert_loads();
    let mut cursors = vec![Cursor::default(); times.len()];
    for step in 0..program.warm_up_steps {
        follow_step(program, times, expert_load, step, &mut cursors);
    }
    let start_s = all_done_s(&cursors);
    for cursor in &mut cursors {
        cursor.compute_s = 0.0;
        cursor.for_replicas_s = 0.0;
        cursor.exposed_s = PerKind::default();
    }

    // Steps repeat from one synchronization to the next, so one such period can stand for all.
    let measured_steps = program.measured_steps();
    let followed_steps = if measured_steps.is_multiple_of(training.sync_every) {
        training.sync_every
    } else {
        measured_steps
    };
    for step in program.warm_up_steps..program.warm_up_steps + followed_steps {
        follow_step(program, times, expert_load, step, &mut cursors);
    }
    let end_s = all_done_s(&cursors);

    let mean = |seconds: f64| seconds / f64::from(followed_steps);
    let step_s = mean(end_s - start_s);
    let last = cursors
        .iter()
        .max_by(|a, b| a.clock_s.total_cmp(&b.clock_s));
    let for_replicas_s = mean(last.map_or(0.0, |cursor| cursor.for_replicas_s));
    let busiest = cursors
        .into_iter()
        .max_by(|a, b| a.compute_s.total_cmp(&b.compute_s))
        .unwrap_or_default();
    let exposed_s = PerKind::from_fn(|kind| mean(busiest.exposed_s[kind]));
    Run {
        mean_step: Timing::new(
            step_s,
            mean(busiest.compute_s),
            exposed_s,
            for_replicas_s,
            times.len(),
        ),
        total_s: end_s + step_s * f64::from(measured_steps - followed_steps),
    }
}

/// When every stage has finished its actions so far and its queued collectives.
fn all_done_s(cursors: &[Cursor]) -> f64 {
    cursors
        .iter()
        .map(|cursor| cursor.clock_s.max(cursor.queue_free_s))
        .fold(0.0, f64::max)
}

/// Each stage runs until it lacks a message, and is taken up again when one is sent to it.
fn follow_step(
    program: &Program,
    times: &[StageTimes],
    expert_load: f64,
    step: u32,
    cursors: &mut [Cursor],
) {
    for cursor in cursors.iter_mut() {
        cursor.next = 0;
    }
    let stages = times.len() as u32;
    let mut runnable: Vec<u32> = (0..stages).collect();
    while let Some(stage) = runnable.pop() {
        let actions = program.actions(stage, step);
        let times = &times[stage as usize];
        while let Some(&action) = actions.get(cursors[stage as usize].next) {
            let cursor = &mut cursors[stage as usize];
            match action {
                Action::Compute(compute) => {
                    cursor.compute(compute.time.seconds() * compute.factor(expert_load));
                }
                Action::Pass(_) => {}
                Action::Fork { exchange } => {
                    cursor.fork_end_s = cursor.clock_s + times.exchanges_s[exchange as usize];
                }
                Action::Call { exchange, beside } => {
                    let end_s = cursor.clock_s + times.exchanges_s[exchange as usize];
                    let call_s = cursor.clock_s..end_s.max(cursor.fork_end_s);
                    let kind = program.exchanges[exchange as usize].team.kind();
                    cursor.compute(beside.time.seconds() * beside.factor(expert_load));
                    cursor.wait_for(kind, call_s, program.overlap_cost);
                }
                Action::Start { exchange } => {
                    let start_s = cursor.queue_free_s.max(cursor.clock_s);
                    cursor.queue_free_s = start_s + times.exchanges_s[exchange as usize];
                    cursor.queue.push_back(start_s..cursor.queue_free_s);
                }
                Action::Await { leaving } => {
                    while cursor.queue.len() > leaving as usize
                        && let Some(call_s) = cursor.queue.pop_front()
                    {
                        cursor.wait_for(Parallelism::Dp, call_s, program.overlap_cost);
                    }
                }
                Action::Send { message, waits } => {
                    let way = message.direction as usize;
                    let start_s = cursor.last_arrival_s[way].max(cursor.clock_s);
                    let arrival_s = start_s + times.messages_s[way];
                    cursor.last_arrival_s[way] = arrival_s;
                    if waits {
                        cursor.wait(Parallelism::Pp, arrival_s);
                    }
                    let arrival = Arrival {
                        time_s: arrival_s,
                        for_replicas_s: cursor.for_replicas_s,
                    };
                    let receiver = message.direction.next_stage(stage, stages);
                    cursors[receiver as usize].inbox[message.kind()].push_back(arrival);
                    runnable.push(receiver);
                }
                Action::Receive(message) => match cursor.inbox[message.kind()].pop_front() {
                    Some(arrival) => cursor.receive(arrival),
                    None => break,
                },
            }
            cursors[stage as usize].next += 1;
        }
    }
}
