//! Separates the benchmark's own text from launchers' tags and NCCL's debug output, which may cut into a row.

use crate::import::source::{Source, pattern};
use std::collections::HashSet;

pub(super) struct Line {
    pub(super) number: usize,
    pub(super) text: String,
    /// What NCCL wrote on this line, if anything.
    pub(super) debug: String,
}

pub(super) fn cleaned(source: &Source) -> impl Iterator<Item = Line> {
    let mut hosts = HashSet::new();
    source.lines().map(move |(number, line)| {
        // mpirun's `--tag-output`, which also lands inside a row that is written in pieces.
        let line =
            pattern!(r"\[[\w.@-]+,\d+\](?:\[[^\]]*\])?<std(?:out|err)>:").replace_all(line, " ");
        let line = line.replace('|', " ");
        if let Some(rank) = pattern!(r"(?i)\bPid\s+\d+\s+on\s+([^\s.]+)").captures(&line) {
            hosts.insert(rank[1].to_owned());
        }
        let debug = pattern!(
            r":\d+:\d+ \[\d+\] (?:\S+ )?(?:NCCL|RCCL) (?:INFO|WARN|TRACE)|NCCL version \d"
        );
        let Some(mark) = debug.find(&line) else {
            return Line {
                number,
                text: line,
                debug: String::new(),
            };
        };
        let before = &line[..mark.start()];
        let text = if mark.as_str().starts_with(':') {
            without_host(before, &hosts)
        } else {
            before
        };
        // Intel MPI's tag, such as `[0] `.
        let text = pattern!(r"\[\d+\]\s*$").replace(text, "").into_owned();
        Line {
            number,
            text,
            debug: line[mark.start()..].to_owned(),
        }
    })
}

/// NCCL starts its line with the host's name, and with no space after what stood there: `sum      -1node01`.
fn without_host<'a>(text: &'a str, hosts: &HashSet<String>) -> &'a str {
    const LONGEST_CELL: usize = 12;
    let word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
    let by_name =
        (0..=LONGEST_CELL).find(|&at| word.get(at..).is_some_and(|rest| hosts.contains(rest)));
    let cell = pattern!(
        r"^(?:-?\d+(?:\.\d+)?(?:e[+-]\d\d)?|N/A|sum|prod|max|min|avg|none|float|double|half)"
    );
    let kept = by_name
        .or_else(|| cell.find(word).map(|cell| cell.end()))
        .unwrap_or(0);
    &text[..text.len() - word.len() + kept]
}
