//! htsim's connection matrices.

use super::flow_list::{self, Flow, FlowList, MAX_ENDPOINTS, whole};
use crate::error::Result;
use crate::import::source::{Source, excerpt, is_fence_or_prompt, pattern};
use crate::units::Bytes;
use petgraph::{algo::toposort, graphmap::DiGraphMap};
use std::collections::{BTreeMap, BTreeSet};

/// uet-htsim reads start times as microseconds, and Broadcom's htsim as picoseconds. A file with a
/// start time of at least this many units is taken to be in picoseconds.
const LATEST_START_MICROS: f64 = 1e6;
/// The most entries in the `after` lists of all flows together.
const MAX_DEPENDENCIES: usize = 1 << 22;

struct Connection {
    line: usize,
    ends: [usize; 2],
    size: Bytes,
    start: f64,
    /// The id of the trigger that starts the connection.
    trigger: Option<usize>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// Starts all its connections once it has been fired this many times.
    Barrier(usize),
    /// Starts its next connection each time that it is fired.
    Multishot,
}

#[derive(Default)]
struct Trigger {
    kind: Option<Kind>,
    /// The connections that fire the trigger when they end.
    sources: Vec<usize>,
    /// How many of the connections that the trigger starts have been converted.
    started: usize,
}

#[derive(Default)]
struct Matrix {
    nodes: Option<usize>,
    /// The count on the `Connections` line.
    announced: Option<usize>,
    connections: Vec<Connection>,
    triggers: BTreeMap<usize, Trigger>,
    notes: BTreeSet<&'static str>,
}

pub(crate) fn is_matrix(source: &Source) -> bool {
    pattern!(r"(?m)^\s*(Connections\s+\d+\s*(#|$)|\d+->\d+\s+(id|start|size|trigger)\s)")
        .is_match(&source.text)
}

pub(crate) fn read(source: &Source, notes: &mut Vec<String>) -> Result<FlowList> {
    let mut matrix = Matrix::default();
    for (line, text) in source.uncommented_lines() {
        let words: Vec<&str> = text.split_whitespace().collect();
        matrix
            .read_line(line, &words)
            .map_err(|reason| source.fault(line, reason))?;
    }
    let count = matrix.connections.len();
    if matrix.announced != Some(count) {
        let message = format!(
            "the file lists {count} connections, so its header should say `Connections {count}`; \
             is the file cut off?"
        );
        return Err(source.fault(source.last_line(), message));
    }
    let flows = matrix.flows(source)?;
    refuse_cycles(source, &flows)?;
    notes.extend(matrix.notes.into_iter().map(str::to_owned));
    Ok(FlowList {
        file: source.name.clone(),
        endpoints: matrix.nodes.unwrap_or_default(),
        flows,
    })
}

impl Matrix {
    fn read_line(&mut self, line: usize, words: &[&str]) -> Result<(), String> {
        match *words {
            ["Nodes", _] if self.nodes.is_some() => {
                return Err("`Nodes` is given twice; keep one matrix in a file".to_owned());
            }
            ["Nodes", count] if whole(count)? > MAX_ENDPOINTS => {
                return Err(format!(
                    "{count} nodes are past the limit of {MAX_ENDPOINTS}; import fewer"
                ));
            }
            ["Nodes", count] => self.nodes = Some(whole(count)?),
            ["Connections", count] => self.announced = Some(flow_list::count(count)?),
            ["Triggers" | "Failures", _] => {}
            ["failure", ..] => {
                self.notes
                    .insert("link failures are ignored; an [[impairment]] can take links down");
            }
            ["trigger", "id", id, ref kind @ ..] => {
                self.triggers.entry(whole(id)?).or_default().kind = Some(match *kind {
                    ["oneshot"] => Kind::Barrier(1),
                    ["multishot"] => Kind::Multishot,
                    ["barrier", "count", count] => Kind::Barrier(whole(count)?),
                    _ => return Err("a trigger is oneshot, multishot or `barrier count N`".into()),
                });
            }
            [ends, ref settings @ ..] if pattern!(r"^\d+->").is_match(ends) => {
                self.read_connection(line, ends, settings)?;
            }
            // A title or a prompt may stand above the data, and a code fence or a prompt below.
            _ if self.nodes.is_none() => {}
            [mark] if is_fence_or_prompt(mark) => {}
            _ => {
                return Err(format!(
                    "cannot read `{}`; write a connection such as `0->1 start 0 size 5000`",
                    excerpt(&words.join(" "))
                ));
            }
        }
        Ok(())
    }

    fn read_connection(
        &mut self,
        line: usize,
        ends: &str,
        settings: &[&str],
    ) -> Result<(), String> {
        let nodes = self
            .nodes
            .ok_or("a `Nodes` line must come before the connections; add it")?;
        let (from, to) = ends.split_once("->").unwrap_or_default();
        let ends = flow_list::ends(from, to, nodes)?;
        let (mut size, mut start, mut trigger) = (None, 0.0, None);
        let mut words = settings.iter().copied().peekable();
        while let Some(key) = words.next() {
            if key == "msg" {
                // The message's number is optional.
                words.next_if(|word| whole(word).is_ok());
                self.notes.insert(
                    "each `msg` is a flow of its own, which does not wait for the earlier messages \
                     of its connection",
                );
                continue;
            }
            let value = words
                .next()
                .ok_or_else(|| format!("`{}` has no value; is the line cut off?", excerpt(key)))?;
            match key {
                "size" => size = Some(flow_list::size(value)?),
                "start" => start = flow_list::start(value)?,
                "trigger" => trigger = Some(whole(value)?),
                "send_done_trigger" | "recv_done_trigger" => {
                    let fired = self.triggers.entry(whole(value)?).or_default();
                    fired.sources.push(self.connections.len());
                    if key == "send_done_trigger" {
                        self.notes.insert(
                            "send_done_trigger fires when the data arrives, and does not wait for \
                             the ACK",
                        );
                    }
                }
                "id" => {}
                "prio" => {
                    self.notes.insert(
                        "priorities are ignored; a separate workload for each can set `class`",
                    );
                }
                _ => {
                    return Err(format!(
                        "`{}` is not a key of a connection; use id, msg, start, size, prio, \
                         trigger, send_done_trigger or recv_done_trigger",
                        excerpt(key)
                    ));
                }
            }
        }
        let size =
            size.ok_or("the connection has no size, so it would never end; add `size BYTES`")?;
        self.connections.push(Connection {
            line,
            ends,
            size,
            start,
            trigger,
        });
        Ok(())
    }

    /// The picoseconds in one unit of the file's start times.
    fn start_unit(&mut self) -> f64 {
        let starts = self.connections.iter().map(|connection| connection.start);
        let latest = starts.fold(0.0, f64::max);
        if latest >= LATEST_START_MICROS {
            self.notes.insert(
                "assumed: start times are in ps, as in Broadcom's htsim; uet-htsim reads us",
            );
            return 1.0;
        }
        if latest > 0.0 {
            self.notes.insert(
                "assumed: start times are in us, as in uet-htsim; Broadcom's htsim reads ps",
            );
        }
        1e6
    }

    /// Converts the connections, and their triggers into `after` lists.
    fn flows(&mut self, source: &Source) -> Result<Vec<Flow>> {
        let unit = self.start_unit();
        if self.triggers.values().any(|trigger| {
            matches!(trigger.kind, Some(Kind::Multishot)) && trigger.sources.len() > 1
        }) {
            self.notes.insert(
                "assumed: the connections that fire a multishot trigger end in the file's order",
            );
        }
        let mut flows = Vec::new();
        let mut dependencies = 0;
        for connection in &self.connections {
            let fault = |message| source.fault(connection.line, message);
            let after = match connection.trigger {
                Some(id) => self.triggers.entry(id).or_default().next_awaited().ok_or_else(|| {
                    fault(format!(
                        "trigger {id} is not defined, or the wrong number of connections fire it; \
                         check its `trigger id {id}` line"
                    ))
                })?,
                None => &[],
            };
            dependencies += after.len();
            if dependencies > MAX_DEPENDENCIES {
                return Err(fault(format!(
                    "the triggers are past the limit of {MAX_DEPENDENCIES} dependencies between \
                     flows; use smaller barriers"
                )));
            }
            flows.push(Flow {
                line: connection.line,
                ends: connection.ends,
                size: connection.size,
                start: flow_list::start_from_picos(connection.start * unit).map_err(fault)?,
                after: after.to_vec(),
            });
        }
        Ok(flows)
    }
}

impl Trigger {
    /// The connections that must end before the trigger starts its next connection.
    fn next_awaited(&mut self) -> Option<&[usize]> {
        self.started += 1;
        match self.kind? {
            Kind::Barrier(count) => Some(&self.sources[..]).filter(|all| all.len() == count),
            Kind::Multishot => self.sources.get(self.started - 1..self.started),
        }
    }
}

fn refuse_cycles(source: &Source, flows: &[Flow]) -> Result<()> {
    let mut waits = DiGraphMap::<usize, ()>::new();
    for (index, flow) in flows.iter().enumerate() {
        waits.extend(flow.after.iter().map(|&earlier| (earlier, index)));
    }
    toposort(&waits, None).map(drop).map_err(|cycle| {
        let message =
            "the connection's triggers form a cycle, so it can never start; break the cycle";
        source.fault(flows[cycle.node_id()].line, message)
    })
}
