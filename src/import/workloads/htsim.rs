//! htsim's connection matrices, as a scenario of plain flows.

use crate::error::Result;
use crate::import::cluster::{Imported, Options};
use crate::import::source::{Source, excerpt, pattern};
use crate::units::Rate;
use std::collections::BTreeMap;

/// That of uet-htsim.
const USUAL_RATE: Rate = Rate(12.5e9);

/// Picoseconds are taken where microseconds would be over a second. The first is what Broadcom's
/// htsim reads, and the second what uet-htsim does.
const LATEST_START_MICROS: f64 = 1e6;

#[derive(Default)]
struct Connection {
    line: usize,
    from: u64,
    to: u64,
    size: u64,
    start: f64,
    /// The trigger that starts it.
    trigger: Option<u64>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// All its connections start when it has fired so many times.
    Barrier(u64),
    /// Each time that it fires, the next of its connections starts.
    Multishot,
}

#[derive(Default)]
struct Trigger {
    kind: Option<Kind>,
    /// The connections that fire it when they end, and how many others have taken their turn at it.
    sources: Vec<usize>,
    taken: usize,
}

#[derive(Default)]
struct Matrix {
    nodes: u64,
    promised: Option<u64>,
    connections: Vec<Connection>,
    triggers: BTreeMap<u64, Trigger>,
    notes: Vec<String>,
}

pub(crate) fn is_matrix(source: &Source) -> bool {
    pattern!(r"(?m)^\s*Nodes\s+\d+\s*$").is_match(&source.text)
        && pattern!(r"(?m)^\s*Connections\s+\d+").is_match(&source.text)
}

pub(crate) fn import(source: &Source, options: &Options) -> Result<Imported> {
    let mut matrix = Matrix::default();
    for (line, text) in (1..).zip(source.text.lines()) {
        let words: Vec<&str> = text
            .split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        matrix
            .read_line(line, &words)
            .map_err(|reason| source.fault(line, reason))?;
    }
    let count = matrix.connections.len() as u64;
    if count == 0 || matrix.promised != Some(count) {
        let message =
            format!("it lists {count} connections, unlike its heading; it may be cut off");
        return Err(source.fault(source.last_line(), message));
    }
    let flows = matrix.flows(source)?;
    let mut notes = matrix.notes;
    notes.push(
        "a matrix has no fabric, so all hosts are on one switch; set [fabric] as htsim's"
            .to_owned(),
    );
    let rate = options.nic_bandwidth.unwrap_or_else(|| {
        notes.push("the NICs are assumed to have 100 Gb/s; --nic-bandwidth sets that".to_owned());
        USUAL_RATE
    });
    let comments: String = notes
        .iter()
        .map(|note| format!("# Note: {note}.\n"))
        .collect();
    let include = options
        .network
        .as_ref()
        .map(|network| format!("include = \"{network}\"\n"));
    let scenario = format!(
        "# Imported from an htsim connection matrix.\n{comments}{}\n[node]\nnic_bandwidth = \"{}\"\n\n\
         [fabric]\nnodes = {}\n\n[workload]\nkind = \"flows\"\nflows = [\n{flows}]\n",
        include.unwrap_or_default(),
        rate.spelling(),
        matrix.nodes
    );
    notes.extend(source.encoding_warning.clone());
    Ok(Imported {
        scenario,
        warnings: notes,
    })
}

impl Matrix {
    fn read_line(&mut self, line: usize, words: &[&str]) -> Result<(), String> {
        match *words {
            ["Nodes", count] => self.nodes = whole(count)?,
            ["Connections", count] => self.promised = Some(whole(count)?),
            [] | ["Triggers" | "Failures", _] => {}
            ["failure", ..] => {
                self.note("failed links are left out; an [[impairment]] can take them down")
            }
            ["trigger", "id", id, ref kind @ ..] => {
                self.triggers.entry(whole(id)?).or_default().kind = Some(match *kind {
                    ["oneshot"] => Kind::Barrier(1),
                    ["multishot"] => Kind::Multishot,
                    ["barrier", "count", count] => Kind::Barrier(whole(count)?),
                    _ => return Err("a trigger is oneshot, multishot or `barrier count N`".into()),
                });
            }
            [ends, ref pairs @ ..] if ends.contains("->") => {
                self.read_connection(line, ends, pairs)?
            }
            // A title or a prompt may stand above the data.
            _ if self.nodes == 0 => {}
            _ => {
                return Err(format!(
                    "`{}` begins no line of a connection matrix",
                    excerpt(words[0])
                ));
            }
        }
        Ok(())
    }

    fn read_connection(&mut self, line: usize, ends: &str, pairs: &[&str]) -> Result<(), String> {
        let (from, to) = ends.split_once("->").unwrap_or_default();
        let mut connection = Connection {
            line,
            from: whole(from)?,
            to: whole(to)?,
            ..Connection::default()
        };
        if connection.from == connection.to || connection.from.max(connection.to) >= self.nodes {
            return Err(format!(
                "a connection joins two different ones of the {} nodes",
                self.nodes
            ));
        }
        for pair in pairs.chunks(2) {
            match *pair {
                ["size", bytes] => connection.size = whole(bytes)?,
                ["start", time] => connection.start = number(time)?,
                ["trigger", id] => connection.trigger = Some(whole(id)?),
                ["send_done_trigger" | "recv_done_trigger", id] => {
                    let trigger = self.triggers.entry(whole(id)?).or_default();
                    trigger.sources.push(self.connections.len());
                    if pair[0] == "send_done_trigger" {
                        self.note(
                            "a send counts as done when it arrives, not when it is acknowledged",
                        );
                    }
                }
                ["id", _] => {}
                ["prio", _] => {
                    self.note("priorities are left out; a workload for each can have a `class`")
                }
                _ => {
                    return Err(format!(
                        "`{}` is no word of a connection with its value",
                        excerpt(pair[0])
                    ));
                }
            }
        }
        if connection.size == 0 {
            return Err("the connection has no size, and so no end; give it one".into());
        }
        self.connections.push(connection);
        Ok(())
    }

    fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.to_owned());
        }
    }

    /// The lines of the scenario's list.
    fn flows(&mut self, source: &Source) -> Result<String> {
        let latest = self
            .connections
            .iter()
            .map(|connection| connection.start)
            .fold(0.0, f64::max);
        let unit = if latest >= LATEST_START_MICROS {
            "ps"
        } else {
            "us"
        };
        if latest > 0.0 {
            self.note(&format!(
                "starts are taken to be in {unit}; uet-htsim reads us, and Broadcom's htsim ps"
            ));
        }
        if self.triggers.values().any(|trigger| {
            matches!(trigger.kind, Some(Kind::Multishot)) && trigger.sources.len() > 1
        }) {
            self.note("the connections that fire a multishot trigger are taken to end in the file's order");
        }
        let mut lines = String::new();
        for &Connection {
            line,
            from,
            to,
            size,
            start,
            trigger,
        } in &self.connections
        {
            lines += &format!("    {{ from = {from}, to = {to}, size = {size}");
            if start > 0.0 {
                lines += &format!(", start = \"{start}{unit}\"");
            }
            if let Some(id) = trigger {
                let awaited = self.triggers.entry(id).or_default().next_awaited();
                let message =
                    || format!("trigger {id} is not defined, or does not fire as often as it must");
                lines += &format!(
                    ", after = {:?}",
                    awaited.ok_or_else(|| source.fault(line, message()))?
                );
            }
            lines += " },\n";
        }
        Ok(lines)
    }
}

impl Trigger {
    /// The connections that the next one which it starts must wait for.
    fn next_awaited(&mut self) -> Option<&[usize]> {
        self.taken += 1;
        match self.kind? {
            Kind::Barrier(count) => Some(&self.sources[..]).filter(|all| all.len() as u64 == count),
            Kind::Multishot => self.sources.get(self.taken - 1..self.taken),
        }
    }
}

fn whole(text: &str) -> Result<u64, String> {
    text.parse()
        .map_err(|_| format!("`{}` is no whole number", excerpt(text)))
}

fn number(text: &str) -> Result<f64, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| format!("`{}` is no time", excerpt(text)))
}
