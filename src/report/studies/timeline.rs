//! A run in the Trace Event Format, which Perfetto opens: a process for each node, and tracks for
//! each rank.

use super::queues;
use crate::collective::Merge;
use crate::fabric::Fabric;
use crate::report::critical_path::segment_name;
use crate::report::words::workload_name;
use crate::simulation::Run;
use crate::study::critical_path::CriticalPath;
use crate::topology::Topology;
use crate::units::Instant;
use crate::workload::Activity;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::io::{self, Write};

/// The process that holds what belongs to no node.
const SHARED_PROCESS: u32 = 1;
const FIRST_NODE_PROCESS: u32 = 2;
const MOST_QUEUES: usize = 64;

/// A row of the timeline, which the format calls a thread.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Track {
    process: u32,
    thread: u32,
}

/// The tracks of one rank's messages, with when each is free again. Slices on one track must not
/// overlap, so a rank has as many tracks as it has messages under way.
#[derive(Default)]
struct SendTracks(BinaryHeap<Reverse<(Instant, Track)>>);

impl SendTracks {
    /// Takes the track that has been free longest, if any is free at `time`.
    fn take_free(&mut self, time: Instant) -> Option<Track> {
        let &Reverse((free_at, track)) = self.0.peek()?;
        if free_at > time {
            return None;
        }
        self.0.pop();
        Some(track)
    }

    fn occupy(&mut self, track: Track, until: Instant) {
        self.0.push(Reverse((until, track)));
    }
}

/// Cuts a time to whole nanoseconds. Perfetto rounds start and length to nanoseconds separately, so
/// slices that touch could otherwise come to overlap.
fn nanos(time: Instant) -> u64 {
    time.elapsed().0 / 1000
}

fn micros(nanos: u64) -> f64 {
    nanos as f64 / 1000.0
}

fn slice(name: &str, track: Track, start: Instant, end: Instant) -> Value {
    json!({
        "ph": "X",
        "name": name,
        "pid": track.process,
        "tid": track.thread,
        "ts": micros(nanos(start)),
        "dur": micros(nanos(end).saturating_sub(nanos(start))),
    })
}

/// Writes events one by one, and names each process and track before its first use.
struct Writer<'a> {
    out: &'a mut dyn Write,
    topology: &'a Topology,
    /// What to write before the next event.
    separator: &'static str,
    named_nodes: BTreeSet<u32>,
    last_thread: u32,
}

pub(crate) fn write(
    out: &mut dyn Write,
    fabric: &Fabric<'_>,
    run: &Run,
    path: &CriticalPath,
) -> io::Result<()> {
    let topology = &fabric.topology;
    let mut writer = Writer {
        out,
        topology,
        separator: "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n",
        named_nodes: BTreeSet::new(),
        // Thread ids start after the last node's process id, to stay clear of process ids.
        last_thread: FIRST_NODE_PROCESS + topology.nodes - 1,
    };
    writer.name_process(SHARED_PROCESS, "workloads and queues")?;
    let names: Vec<String> = (0..run.jobs.len())
        .map(|index| workload_name(fabric.scenario, index))
        .collect();
    for (index, job) in run.jobs.iter().enumerate() {
        let start = Instant::START + fabric.scenario.workloads[index].start;
        let track = writer.new_track(SHARED_PROCESS, &names[index])?;
        writer.emit(slice(&names[index], track, start, start + job.time))?;
    }
    writer.critical_path(fabric, path)?;
    writer.training(run)?;
    writer.messages(run, &names)?;
    writer.queues(run)?;
    writer.out.write_all(b"\n]}\n")
}

impl Writer<'_> {
    fn emit(&mut self, event: Value) -> io::Result<()> {
        write!(self.out, "{}{event}", self.separator)?;
        self.separator = ",\n";
        Ok(())
    }

    fn emit_name(&mut self, kind: &str, track: Track, name: &str) -> io::Result<()> {
        self.emit(json!({
            "ph": "M",
            "name": kind,
            "pid": track.process,
            "tid": track.thread,
            "args": { "name": name },
        }))
    }

    fn name_process(&mut self, process: u32, name: &str) -> io::Result<()> {
        let main_thread = Track {
            process,
            thread: process,
        };
        self.emit_name("process_name", main_thread, name)
    }

    fn new_track(&mut self, process: u32, name: &str) -> io::Result<Track> {
        self.last_thread += 1;
        let track = Track {
            process,
            thread: self.last_thread,
        };
        self.emit_name("thread_name", track, name)?;
        Ok(track)
    }

    /// Opens a track for something that a rank does, in the process of its node.
    fn new_rank_track(&mut self, rank: u32, verb: &str) -> io::Result<Track> {
        let node = self.topology.node_of(rank);
        let process = FIRST_NODE_PROCESS + node;
        if self.named_nodes.insert(node) {
            self.name_process(process, &self.topology.host_name(node))?;
        }
        self.new_track(process, &format!("rank {rank} {verb}"))
    }

    fn critical_path(&mut self, fabric: &Fabric<'_>, path: &CriticalPath) -> io::Result<()> {
        let track = self.new_track(SHARED_PROCESS, "critical path")?;
        for segment in &path.segments {
            let mut event = slice(
                &segment.kind.to_string(),
                track,
                segment.time.start,
                segment.time.end,
            );
            event["args"] = json!({ "at": segment_name(fabric, segment), "rank": segment.gpu });
            self.emit(event)?;
        }
        Ok(())
    }

    fn training(&mut self, run: &Run) -> io::Result<()> {
        let outcomes = run.jobs.iter().flat_map(|job| &job.training);
        for lane in outcomes.flat_map(|outcome| &outcome.timeline) {
            let track = self.new_rank_track(lane.gpu, "trains")?;
            for span in &lane.spans {
                let name = match span.activity {
                    Activity::Work(phase) => format!("{phase:?}").to_lowercase(),
                    Activity::Wait(kind) => format!("waits for {kind}"),
                };
                self.emit(slice(&name, track, span.start, span.end))?;
            }
        }
        Ok(())
    }

    fn messages(&mut self, run: &Run, workload_names: &[String]) -> io::Result<()> {
        let mut messages: Vec<_> = run.messages.iter().collect();
        messages.sort_by_key(|message| message.sent);
        let mut by_rank: BTreeMap<u32, SendTracks> = BTreeMap::new();
        for message in messages {
            let tracks = by_rank.entry(message.from).or_default();
            let track = match tracks.take_free(message.sent) {
                Some(track) => track,
                None => self.new_rank_track(message.from, "sends")?,
            };
            tracks.occupy(track, message.delivered);
            let verb = if message.merge == Merge::Add {
                "reduce into"
            } else {
                "copy to"
            };
            let name = format!("{verb} rank {}", message.to);
            let mut event = slice(&name, track, message.sent, message.delivered);
            event["cat"] = workload_names[usize::from(message.job)].as_str().into();
            event["args"] = json!({
                "bytes": message.bytes,
                "channel": message.channel,
                "index": message.index,
            });
            self.emit(event)?;
        }
        Ok(())
    }

    fn queues(&mut self, run: &Run) -> io::Result<()> {
        for (link, depths) in queues::deepest(run, MOST_QUEUES) {
            let name = format!("queue {}", self.topology.link_name(link));
            for depth in depths {
                self.emit(json!({
                    "ph": "C",
                    "name": name,
                    "pid": SHARED_PROCESS,
                    "ts": micros(nanos(Instant::START + depth.time)),
                    "args": { "bytes": depth.bytes.round() },
                }))?;
            }
        }
        Ok(())
    }
}
