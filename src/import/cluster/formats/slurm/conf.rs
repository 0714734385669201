//! The lines of `topology.conf`, and of what `scontrol show topology` prints.

use super::{Entry, EntryKind, names};
use crate::error::Result;
use crate::import::cluster::MAX_DEVICES;
use crate::import::source::{Source, excerpt, is_fence_or_prompt, pattern};

/// A line without its comment, together with the lines that continue it.
struct Statement {
    line: usize,
    text: String,
}

pub(super) fn entries(source: &Source) -> Result<Vec<Entry>> {
    // Only the scheduler uses these settings.
    let skipped = pattern!(r"(?i)^(blocksizes|aggregatedblock)\s*=|\sPlacementDims=");
    let directive = pattern!(r"(?i)^(\w+\s*=|include\s)");
    let mut entries = Vec::new();
    let mut room = MAX_DEVICES;
    for statement in statements(source)? {
        let is_title = entries.is_empty() && !directive.is_match(&statement.text);
        if is_title || skipped.is_match(&statement.text) || is_fence_or_prompt(&statement.text) {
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
            word @ ("switchname" | "blockname" | "ringname" | "torusname") if may_be_name => {
                entry.name = value.to_owned();
                entry.kind = match word {
                    "switchname" => EntryKind::Switch,
                    "blockname" => EntryKind::Block,
                    "ringname" => EntryKind::Ring,
                    _ => EntryKind::Torus,
                };
            }
            "dims" if entry.kind == EntryKind::Torus => entry.sides = sides(value),
            "nodes" => entry.nodes.extend(names(value, room)?),
            "switches" if !matches!(entry.kind, EntryKind::Ring | EntryKind::Torus) => {
                entry.switches.extend(names(value, room)?)
            }
            "linkspeed" | "level" | "blockindex" | "blocksize" | "ringsize" => {}
            _ => {
                let part = excerpt(&text[key.get_match().start()..end]);
                return Err(format!(
                    "cannot read `{part}`; write SwitchName, BlockName or RingName, then Nodes=LIST; a \
                     switch may have Switches=LIST"
                ));
            }
        }
    }
    if entry.kind == EntryKind::Torus && entry.sides.is_none() {
        return Err("a torus needs its three sides, such as Dims=4x4x2".to_owned());
    }
    let is_empty_switch =
        entry.kind == EntryKind::Switch && entry.nodes.is_empty() && entry.switches.is_empty();
    if entry.name.is_empty() || is_empty_switch {
        let message = "the line needs a name, and Nodes or Switches; is the line cut off?";
        return Err(message.to_owned());
    }
    Ok(entry)
}

/// Reads the sides of a torus, such as `4x4x2`.
fn sides(text: &str) -> Option<[usize; 3]> {
    let sides: Option<Vec<usize>> = text.split('x').map(|side| side.parse().ok()).collect();
    sides?.try_into().ok()
}
