//! A run in the Trace Event Format, which Perfetto opens: a process for each node, and tracks for each rank.

use crate::collective::Merge;
use crate::fabric::Fabric;
use crate::report::words::workload_name;
use crate::simulation::Run;
use crate::units::{Duration, Instant};
use crate::workload::Activity;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::io::{self, Write};

/// Slices on one track must not overlap, so a rank has as many tracks as it has messages under way.
#[derive(Default)]
struct Tracks {
    /// When each is free again, and its id.
    free_at: BinaryHeap<Reverse<(Instant, u32)>>,
}

/// Perfetto rounds start and length to nanoseconds separately, so slices that touch could come to overlap.
fn nanos(time: Duration) -> u64 {
    time.0 / 1000
}

fn micros(nanos: u64) -> f64 {
    nanos as f64 / 1000.0
}

/// `ids` are those of the process and the track.
fn slice(name: &str, ids: [u32; 2], [start, end]: [Duration; 2]) -> Value {
    let length = micros(nanos(end).saturating_sub(nanos(start)));
    json!({ "ph": "X", "name": name, "pid": ids[0], "tid": ids[1], "ts": micros(nanos(start)), "dur": length })
}

pub(crate) fn write(out: &mut dyn Write, fabric: &Fabric<'_>, run: &Run) -> io::Result<()> {
    let topology = &fabric.topology;
    let mut separator = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n";
    let mut emit =
        |event: Value| write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"));
    let name = |what: &str, pid: u32, tid: u32, name: String| json!({ "ph": "M", "name": what, "pid": pid, "tid": tid, "args": { "name": name } });

    // Process 1 holds what belongs to no node. Thread ids stay clear of process ids.
    let (mut ranks, mut nodes, mut last_track) = (
        BTreeMap::<u32, Tracks>::new(),
        BTreeSet::new(),
        topology.nodes + 1,
    );
    emit(name(
        "process_name",
        1,
        1,
        "workloads and queues".to_owned(),
    ))?;
    let workloads: Vec<String> = (0..run.jobs.len())
        .map(|index| workload_name(fabric.scenario, index))
        .collect();
    for ((job, workload), title) in run
        .jobs
        .iter()
        .zip(&fabric.scenario.workloads)
        .zip(&workloads)
    {
        last_track += 1;
        emit(name("thread_name", 1, last_track, title.clone()))?;
        emit(slice(
            title,
            [1, last_track],
            [workload.start, workload.start + job.time],
        ))?;
    }
    for lane in run
        .jobs
        .iter()
        .flat_map(|job| &job.training)
        .flat_map(|training| &training.timeline)
    {
        let node = topology.node_of(lane.gpu);
        if nodes.insert(node) {
            emit(name(
                "process_name",
                node + 2,
                node + 2,
                topology.host_name(node),
            ))?;
        }
        last_track += 1;
        emit(name(
            "thread_name",
            node + 2,
            last_track,
            format!("rank {} trains", lane.gpu),
        ))?;
        for span in &lane.spans {
            let what = match span.activity {
                Activity::Work(phase) => format!("{phase:?}").to_lowercase(),
                Activity::Wait(kind) => format!("waits for {kind}"),
            };
            emit(slice(
                &what,
                [node + 2, last_track],
                [span.start, span.end].map(Instant::elapsed),
            ))?;
        }
    }
    let mut messages: Vec<_> = run.messages.iter().collect();
    messages.sort_by_key(|message| message.sent);
    for message in messages {
        let (node, tracks) = (
            topology.node_of(message.from),
            ranks.entry(message.from).or_default(),
        );
        if nodes.insert(node) {
            emit(name(
                "process_name",
                node + 2,
                node + 2,
                topology.host_name(node),
            ))?;
        }
        let track = match tracks.free_at.peek() {
            Some(&Reverse((free, track))) if free <= message.sent => {
                tracks.free_at.pop().map_or(track, |_| track)
            }
            _ => {
                last_track += 1;
                emit(name(
                    "thread_name",
                    node + 2,
                    last_track,
                    format!("rank {} sends", message.from),
                ))?;
                last_track
            }
        };
        tracks.free_at.push(Reverse((message.delivered, track)));
        let verb = if message.merge == Merge::Add {
            "reduce into"
        } else {
            "copy to"
        };
        let mut event = slice(
            &format!("{verb} rank {}", message.to),
            [node + 2, track],
            [message.sent, message.delivered].map(Instant::elapsed),
        );
        event["cat"] = workloads[usize::from(message.job)].as_str().into();
        event["args"] =
            json!({ "bytes": message.bytes, "channel": message.channel, "index": message.index });
        emit(event)?;
    }
    for (link, depths) in super::queues::deepest(run, 64) {
        let title = format!("queue {}", topology.link_name(link));
        for (time, bytes) in depths {
            emit(
                json!({ "ph": "C", "name": title, "pid": 1, "ts": micros(nanos(time)), "args": { "bytes": bytes.round() } }),
            )?;
        }
    }
    out.write_all(b"\n]}\n")
}
