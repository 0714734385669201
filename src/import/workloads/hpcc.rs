//! The flow lists of HPCC's ns-3 simulator and its forks, such as ns3-datacenter.
//!
//! The first line counts the flows. Each further line is
//! `source destination priority_group port bytes start_seconds`; some forks omit the port.

use super::flow_list::{self, Flow, FlowList, MAX_ENDPOINTS, whole};
use crate::error::Result;
use crate::import::source::{Source, excerpt, pattern};
use std::collections::BTreeSet;

const SHAPE: &str = "write `source destination priority_group port bytes start_seconds`, such as \
                     `0 1 3 100 5000 2.0`";

/// The lines from the first that holds only numbers. A title or a prompt may stand above it.
fn data_lines(source: &Source) -> impl Iterator<Item = (usize, &str)> {
    let numbers = pattern!(r"^\d+(\s+[\d.eE+-]+)*$");
    source
        .uncommented_lines()
        .skip_while(|(_, line)| !numbers.is_match(line))
}

fn is_row(line: &str) -> bool {
    pattern!(r"^\d+\s+\d+\s+\d\s+\d+(\s+\d[\d.eE+-]*){1,2}$").is_match(line)
}

pub(crate) fn is_flow_list(source: &Source) -> bool {
    let mut lines = data_lines(source).map(|(_, line)| line);
    let is_list = match lines.next() {
        Some(first) if whole(first).is_ok() => lines.any(is_row),
        // A list that lacks its count is recognised so that the error can say so.
        Some(first) => is_row(first) && lines.all(is_row),
        None => false,
    };
    is_list && !is_trace_list(source)
}

/// Whether the file is HPCC's list of nodes to trace: a count, and a line of that many ids.
pub(crate) fn is_trace_list(source: &Source) -> bool {
    let lines: Vec<&str> = data_lines(source).map(|(_, line)| line).take(3).collect();
    let [count, ids, ref rest @ ..] = lines[..] else {
        return false;
    };
    let ids: Result<Vec<usize>, String> = ids.split_whitespace().map(whole).collect();
    let has_more_data = rest
        .iter()
        .any(|line| line.starts_with(|c: char| c.is_ascii_digit()));
    !has_more_data && ids.is_ok_and(|ids| ids.len() > 1 && Ok(ids.len()) == whole(count))
}

pub(crate) fn read(source: &Source, notes: &mut Vec<String>) -> Result<FlowList> {
    let mut lines = data_lines(source).peekable();
    let (header_line, header) = lines.next().unwrap_or_default();
    if is_row(header) {
        let message = "the list lacks its header; add a first line with the number of flows";
        return Err(source.fault(header_line, message));
    }
    let count = flow_list::count(header).map_err(|fault| source.fault(header_line, fault))?;
    let columns = lines
        .peek()
        .map_or(0, |(_, row)| row.split_whitespace().count());
    let mut flows = Vec::new();
    let mut priority_groups = BTreeSet::new();
    for (line, text) in lines.by_ref().take(count) {
        let (flow, group) = row(line, text, columns).map_err(|fault| source.fault(line, fault))?;
        flows.push(flow);
        priority_groups.insert(group);
    }
    if flows.len() < count {
        let message = format!(
            "the file ends after {} of the {count} flows that line {header_line} counts; correct \
             the count, unless the file is cut off",
            flows.len()
        );
        return Err(source.fault(source.last_line(), message));
    }
    if let Some((line, _)) = lines.find(|(_, text)| is_row(text)) {
        notes.push(format!(
            "the header counts {count} flows, so the flows from line {line} on are ignored, as in \
             ns-3"
        ));
    }
    if priority_groups.len() > 1 {
        notes.push(
            "priority groups are ignored; a separate workload for each can set `class`".to_owned(),
        );
    }
    start_at_zero(&mut flows, notes);
    let highest_id = flows.iter().flat_map(|flow| flow.ends).max().unwrap_or(0);
    Ok(FlowList {
        file: source.name.clone(),
        endpoints: highest_id + 1,
        flows,
    })
}

/// Returns a flow and its priority group. `columns` is the number of fields in the first row.
fn row(line: usize, text: &str, columns: usize) -> Result<(Flow, usize), String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let (from, to, group, size, start) = match words[..] {
        [_, _, _, _, size, _] if size.contains('.') => {
            return Err(format!(
                "the size `{}` is not a whole number; if the columns are ns3-rdma's packet count, \
                 start and stop, convert them: {SHAPE}",
                excerpt(size)
            ));
        }
        [from, to, group, port, size, start] if columns == 6 && port.parse::<u16>().is_ok() => {
            (from, to, group, size, start)
        }
        [from, to, group, size, start] if columns == 5 => (from, to, group, size, start),
        _ if matches!((words.len(), columns), (5, 6) | (6, 5)) => {
            return Err(format!(
                "this flow has {} fields and the first has {columns}; {SHAPE}",
                words.len()
            ));
        }
        _ => return Err(format!("`{}` is not a flow; {SHAPE}", excerpt(text))),
    };
    let flow = Flow {
        line,
        ends: flow_list::ends(from, to, MAX_ENDPOINTS)?,
        size: flow_list::size(size)?,
        start: flow_list::start_from_picos(flow_list::start(start)? * 1e12)?,
        after: Vec::new(),
    };
    Ok((flow, whole(group)?))
}

/// HPCC's traffic begins at 2 s, which would otherwise count towards the workload's time.
fn start_at_zero(flows: &mut [Flow], notes: &mut Vec<String>) {
    let earliest = flows
        .iter()
        .map(|flow| flow.start)
        .min()
        .unwrap_or_default();
    if earliest.0 > 0 {
        notes.push(format!(
            "start times are counted from the first flow, which starts at {earliest} in the file"
        ));
    }
    for flow in flows {
        flow.start = flow.start - earliest;
    }
}
