//! Turns one GPU's timeline into a graph of dependencies.
//!
//! A stream runs its operations in order. A trace seldom states the dependencies between streams,
//! so they are inferred. An operation can wait only for one that was launched before it and ended
//! before it started. It does wait for the latest such operation of another stream if
//!
//! 1. it is a transfer, since NCCL's stream waits for the stream that made the input;
//! 2. the host made a waiting call since it launched the stream's previous operation; or
//! 3. it had been launched and its stream was idle, yet it started only after the other ended.

use super::timeline::{Operation, Timeline, Wait};
use crate::import::workloads::trace_builder::{Action, Step};
use crate::scenario::Task;
use crate::units::Duration;

/// Older traces round times to microseconds, so an operation may seem to start this much early.
const ROUNDING_NS: i64 = 1000;

/// The operations of one stream that have been added to the graph.
#[derive(Default, Clone)]
struct Stream {
    added: Vec<Added>,
    /// How many of the timeline's waits precede the launch of the stream's last operation.
    waits_seen: usize,
    /// For each other stream, the latest step that this stream has waited for.
    awaited: Vec<Option<u32>>,
}

#[derive(Clone, Copy)]
struct Added {
    /// The step whose end is the operation's end.
    step: u32,
    /// Both times are the latest of the stream so far, so that they can be searched.
    launch_ns: i64,
    end_ns: i64,
}

impl Stream {
    fn latest(&self, launched_by_ns: i64, ended_by_ns: i64) -> Option<Added> {
        let count = self.added.partition_point(|added| {
            added.launch_ns <= launched_by_ns && added.end_ns <= ended_by_ns
        });
        self.added[..count].last().copied()
    }
}

pub(super) fn steps(timeline: Timeline) -> Vec<Step> {
    let compute_ns = compute_times(&timeline.operations);
    let stream = Stream {
        awaited: vec![None; timeline.streams],
        ..Stream::default()
    };
    let mut graph = Graph {
        steps: Vec::new(),
        streams: vec![stream; timeline.streams],
        waits: timeline.waits,
    };
    // The operation that has ended last so far.
    let mut last: Option<Added> = None;
    for (operation, compute_ns) in timeline.operations.into_iter().zip(compute_ns) {
        let id = operation.event as u64;
        let mut inputs = graph.inputs_of(&operation);
        // While the whole GPU was idle, the host set the pace.
        if let Some(last) = last
            && timeline.has_host_calls
            && operation.start_ns > last.end_ns
        {
            let is_launched_late = operation
                .launch_ns
                .is_some_and(|launch_ns| launch_ns > last.end_ns);
            let time = nanos(operation.start_ns - last.end_ns);
            let follows_computation = matches!(
                graph.steps[last.step as usize].action,
                Action::Local(Task::Compute { .. })
            );
            if is_launched_late && follows_computation && !inputs.contains(&last.step) {
                inputs.push(last.step);
            }
            inputs = vec![graph.add(
                id,
                Action::Local(Task::Compute {
                    time,
                    on_host: true,
                }),
                &inputs,
            )];
        }
        let step = match operation.transfers {
            None => graph.add(
                id,
                Action::Local(Task::Compute {
                    time: nanos(compute_ns),
                    on_host: false,
                }),
                &inputs,
            ),
            Some(transfers) => graph.add_side_by_side(id, transfers, &inputs),
        };
        let added = &mut graph.streams[operation.stream].added;
        let mut own = Added {
            step,
            launch_ns: operation.launch_ns.unwrap_or(i64::MIN),
            end_ns: operation.end_ns,
        };
        if let Some(previous) = added.last() {
            own.launch_ns = own.launch_ns.max(previous.launch_ns);
            own.end_ns = own.end_ns.max(previous.end_ns);
        }
        added.push(own);
        last = last.filter(|last| last.end_ns > own.end_ns).or(Some(own));
    }
    graph.steps
}

fn nanos(nanos: i64) -> Duration {
    Duration::from_picos(nanos as f64 * 1e3)
}

struct Graph {
    steps: Vec<Step>,
    streams: Vec<Stream>,
    waits: Vec<Wait>,
}

impl Graph {
    fn add(&mut self, id: u64, action: Action, inputs: &[u32]) -> u32 {
        let step = self.steps.len() as u32;
        for &input in inputs {
            self.steps[input as usize].dependents.push(step);
        }
        self.steps.push(Step {
            id,
            action,
            dependents: Vec::new(),
        });
        step
    }

    /// Returns a step that ends when all the transfers have ended.
    fn add_side_by_side(&mut self, id: u64, transfers: Vec<Action>, inputs: &[u32]) -> u32 {
        let steps: Vec<u32> = transfers
            .into_iter()
            .map(|transfer| self.add(id, transfer, inputs))
            .collect();
        match steps[..] {
            [only] => only,
            [] => self.add(id, Action::Local(Task::Nothing), inputs),
            _ => self.add(id, Action::Local(Task::Nothing), &steps),
        }
    }

    /// The steps that an operation waits for, by the rules at the top of this file.
    fn inputs_of(&mut self, operation: &Operation) -> Vec<u32> {
        let previous = self.streams[operation.stream].added.last().copied();
        let mut inputs: Vec<u32> = previous.iter().map(|added| added.step).collect();
        let launch_ns = operation.launch_ns.unwrap_or(i64::MAX);
        let ended_by_ns = operation.start_ns + ROUNDING_NS;
        let awaited_launches = self.awaited_launches(operation);
        for (other, awaited_launch_ns) in awaited_launches.into_iter().enumerate() {
            if other == operation.stream {
                continue;
            }
            let stream = &self.streams[other];
            let was_held_by = |added: &Added| {
                let was_idle = previous.is_none_or(|previous| previous.end_ns <= added.end_ns);
                was_idle
                    && operation
                        .launch_ns
                        .is_none_or(|launch_ns| launch_ns <= added.end_ns)
            };
            let input = stream
                .latest(launch_ns, ended_by_ns)
                .filter(|added| operation.transfers.is_some() || was_held_by(added))
                .or_else(|| stream.latest(awaited_launch_ns?, ended_by_ns))
                .map(|added| added.step);
            let awaited = &mut self.streams[operation.stream].awaited[other];
            if input > *awaited {
                *awaited = input;
                inputs.extend(input);
            }
        }
        inputs
    }

    /// For each stream, the time up to which its launches are awaited by the host's calls since the
    /// previous launch on the operation's stream.
    fn awaited_launches(&mut self, operation: &Operation) -> Vec<Option<i64>> {
        let mut by_stream = vec![None; self.streams.len()];
        let Some(launch_ns) = operation.launch_ns else {
            return by_stream;
        };
        let seen = &mut self.streams[operation.stream].waits_seen;
        let mut of_any_stream = None;
        for wait in self.waits[*seen..]
            .iter()
            .take_while(|wait| wait.call_ns <= launch_ns)
        {
            *seen += 1;
            if wait.stream.is_none_or(|stream| stream == operation.stream) {
                let until = wait
                    .on_stream
                    .map_or(&mut of_any_stream, |stream| &mut by_stream[stream]);
                *until = (*until).max(Some(wait.launched_by_ns));
            }
        }
        by_stream
            .into_iter()
            .map(|until| until.max(of_any_stream))
            .collect()
    }
}

/// The GPU time of each operation, in nanoseconds. The simulated GPU computes one operation at a
/// time, so where recorded operations overlap, the time counts only for the one that ends first.
fn compute_times(operations: &[Operation]) -> Vec<i64> {
    let mut by_end: Vec<usize> = (0..operations.len())
        .filter(|&index| operations[index].transfers.is_none())
        .collect();
    by_end.sort_by_key(|&index| operations[index].end_ns);
    let mut times = vec![0; operations.len()];
    // The spans that are already counted: disjoint, and in rising order.
    let mut counted: Vec<(i64, i64)> = Vec::new();
    for index in by_end {
        let Operation {
            start_ns, end_ns, ..
        } = operations[index];
        let mut merged_start_ns = start_ns;
        times[index] = end_ns - start_ns;
        while let Some((from_ns, to_ns)) = counted.pop_if(|&mut (_, to_ns)| to_ns > start_ns) {
            times[index] -= to_ns - from_ns.max(start_ns);
            merged_start_ns = merged_start_ns.min(from_ns);
        }
        counted.push((merged_start_ns, end_ns));
    }
    times
}
