//! Slurm's `topology.conf`, as a tree or as blocks, and what `scontrol show topology` prints.

use super::Format;
use crate::error::Result;
use crate::import::cluster::tree::{Member, Tree};
use crate::import::cluster::{MAX_DEVICES, Network, Notes, Options, Part, hostlist};
use crate::import::source::{Source, excerpt, pattern};
use petgraph::{algo::toposort, graphmap::DiGraphMap};
use std::collections::HashMap;

pub(super) const FORMAT: Format = Format {
    name: "Slurm topology.conf",
    recognises: |line| pattern!(r"(?i)^\s*(switch|block)name\s*=").is_match(line),
    read,
};

/// A line without its comment, together with the lines that continue it.
struct Statement {
    line: usize,
    text: String,
}

/// A switch or a block.
#[derive(Default)]
struct Entry {
    line: usize,
    name: String,
    is_block: bool,
    nodes: Vec<String>,
    switches: Vec<String>,
}

fn read(source: &Source, _: &Options, notes: &mut Notes) -> Result<Part> {
    let mut entries = entries(source)?;
    if let Some(odd) = entries
        .iter()
        .find(|entry| entry.is_block != entries[0].is_block)
    {
        let message = "blocks and switches are mixed; keep one of the two topologies";
        return Err(source.fault(odd.line, message));
    }
    if source.text.to_lowercase().contains("linkspeed") {
        notes.push("LinkSpeed is ignored: Slurm gives it no unit, and does not use it".to_owned());
    }
    if entries.len() > 1 && entries[0].is_block {
        let note = "assumed: each block is a leaf switch, and one spine joins them; if the blocks \
                    are NVLink domains, set fabric.scale_up_nodes to their size";
        notes.push(note.to_owned());
        let switches = entries.iter().map(|block| block.name.clone()).collect();
        entries.push(Entry {
            name: "assumed spine".to_owned(),
            switches,
            ..Entry::default()
        });
    }
    let tree = tree(source, &entries)?;
    Ok(Part::Network(Network::Tree(tree)))
}

fn entries(source: &Source) -> Result<Vec<Entry>> {
    // Settings of no use here, code fences and shell prompts are skipped.
    let skipped = pattern!(r"(?i)^(blocksizes|aggregatedblock)\s*=|^```|^\S*[$>]$");
    let directive = pattern!(r"(?i)^(\w+\s*=|include\s)");
    let mut entries = Vec::new();
    let mut room = MAX_DEVICES;
    for statement in statements(source)? {
        let is_title = entries.is_empty() && !directive.is_match(&statement.text);
        if is_title || skipped.is_match(&statement.text) {
            continue;
        }
        let entry = entry(&statement, &mut room);
        entries.push(entry.map_err(|fault| source.fault(statement.line, fault))?);
    }
    Ok(entries)
}

/// A line that ends in a backslash is continued by the next.
fn statements(source: &Source) -> Result<Vec<Statement>> {
    let mut statements = Vec::new();
    let mut unfinished = None;
    for (line, text) in source.lines() {
        let text = text.split('#').next().unwrap_or_default().trim_end();
        let mut statement = unfinished.take().unwrap_or(Statement {
            line,
            text: String::new(),
        });
        if let Some(start) = text.strip_suffix('\\') {
            statement.text += start;
            unfinished = Some(statement);
            continue;
        }
        statement.text += text;
        statement.text = statement.text.trim().to_owned();
        if !statement.text.is_empty() {
            statements.push(statement);
        }
    }
    if let Some(statement) = unfinished {
        let message = "the line goes on after `\\`, but the file ends; is it cut off?";
        return Err(source.fault(statement.line, message));
    }
    Ok(statements)
}

/// `room` is how many more names the file may hold, and is counted down.
fn entry(statement: &Statement, room: &mut usize) -> Result<Entry, String> {
    let text = &statement.text;
    let keys: Vec<_> = pattern!(r"(?:^|\s)(\w+)\s*=").captures_iter(text).collect();
    if keys.first().is_none_or(|key| key.get_match().start() > 0) {
        let advice = if text.to_lowercase().starts_with("include") {
            "paste the included file in"
        } else {
            "write SwitchName=NAME Nodes=LIST"
        };
        return Err(format!("cannot read `{}`; {advice}", excerpt(text)));
    }
    let mut entry = Entry {
        line: statement.line,
        ..Entry::default()
    };
    for (index, key) in keys.iter().enumerate() {
        let end = keys
            .get(index + 1)
            .map_or(text.len(), |next| next.get_match().start());
        let value = text[key.get_match().end()..end].trim().trim_matches('"');
        let value = if value == "(null)" { "" } else { value };
        let may_be_name = index == 0 && !value.contains(char::is_whitespace);
        match key[1].to_lowercase().as_str() {
            word @ ("switchname" | "blockname") if may_be_name => {
                entry.name = value.to_owned();
                entry.is_block = word == "blockname";
            }
            "nodes" => entry.nodes.extend(names(value, room)?),
            "switches" => entry.switches.extend(names(value, room)?),
            "linkspeed" | "level" | "blockindex" | "blocksize" => {}
            _ => {
                let part = excerpt(&text[key.get_match().start()..end]);
                return Err(format!(
                    "cannot read `{part}`; write SwitchName=NAME, then Nodes=LIST or Switches=LIST"
                ));
            }
        }
    }
    let is_empty_switch = !entry.is_block && entry.nodes.is_empty() && entry.switches.is_empty();
    if entry.name.is_empty() || is_empty_switch {
        let message = "a switch needs its SwitchName, and Nodes or Switches; is the line cut off?";
        return Err(message.to_owned());
    }
    Ok(entry)
}

/// Expands the value of `Nodes` or `Switches`.
fn names(list: &str, room: &mut usize) -> Result<Vec<String>, String> {
    let names = hostlist::expand(list, room)?;
    if list.ends_with(',') {
        return Err("the list ends in a comma; is the line cut off?".to_owned());
    }
    // Slurm would stop at the space, and refuse what follows as a key without a value.
    if pattern!(r"[^,\s]\s+[^,\s]").is_match(list) {
        return Err(format!(
            "`{}` has a space in it; put commas between names",
            excerpt(list)
        ));
    }
    Ok(names)
}

fn tree(source: &Source, entries: &[Entry]) -> Result<Tree> {
    let upwards = switch_graph(source, entries)?;
    let bottom_up = toposort(&upwards, None).map_err(|cycle| {
        let Entry { name, line, .. } = &entries[cycle.node_id()];
        let message = format!("`{name}` is below itself; list under a switch only those below it");
        source.fault(*line, message)
    })?;
    let hosts = hosts(entries);
    if hosts.is_empty() {
        let message = "no line lists any Nodes; is the file cut off?";
        return Err(source.fault(source.last_line(), message));
    }
    let switch = |(index, entry): (usize, &Entry)| Member {
        name: entry.name.clone(),
        parents: upwards.neighbors(index).collect(),
    };
    let switches = entries.iter().enumerate().map(switch).collect();
    Ok(Tree {
        hosts,
        switches,
        bottom_up,
    })
}

/// A graph of the entries' indices, with an edge from each switch to each one above it.
fn switch_graph(source: &Source, entries: &[Entry]) -> Result<DiGraphMap<usize, ()>> {
    let mut indices = HashMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Some(first) = indices.insert(&entry.name, index) {
            let line = entries[first].line;
            let message = format!("`{}` is defined on line {line} too; rename one", entry.name);
            return Err(source.fault(entry.line, message));
        }
    }
    let mut upwards = DiGraphMap::new();
    for (index, entry) in entries.iter().enumerate() {
        upwards.add_node(index);
        for child in &entry.switches {
            let Some(&below) = indices.get(child) else {
                let message = format!("no line defines `{child}`; is the file cut off?");
                return Err(source.fault(entry.line, message));
            };
            upwards.add_edge(below, index, ());
        }
    }
    Ok(upwards)
}

fn hosts(entries: &[Entry]) -> Vec<Member> {
    let is_leaf = |switch: usize| entries[switch].switches.is_empty();
    // `scontrol` repeats under each upper switch all the nodes below it, so the leaves come first.
    let leaves = (0..entries.len()).filter(|&switch| is_leaf(switch));
    let upper_switches = (0..entries.len()).filter(|&switch| !is_leaf(switch));
    let mut hosts: Vec<Member> = Vec::new();
    let mut indices = HashMap::new();
    for switch in leaves.chain(upper_switches) {
        for name in &entries[switch].nodes {
            let index = *indices.entry(name).or_insert(hosts.len());
            if index == hosts.len() {
                hosts.push(Member {
                    name: name.clone(),
                    parents: vec![switch],
                });
            } else if is_leaf(switch) && hosts[index].parents.last() != Some(&switch) {
                hosts[index].parents.push(switch);
            }
        }
    }
    hosts
}
