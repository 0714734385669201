//! Separates the benchmark's own text from launchers' tags and NCCL's debug output, which may cut
//! into a row.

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
    source
        .lines()
        .map(move |(number, line)| clean(number, line, &mut hosts))
}

/// `hosts` collects the host names that the log has listed so far.
fn clean(number: usize, line: &str, hosts: &mut HashSet<String>) -> Line {
    // The tags of mpirun's `--tag-output` also land inside a row that is written in pieces.
    let mpirun_tag = pattern!(r"\[[\w.@-]+,\d+\](?:\[[^\]]*\])?<std(?:out|err)>:");
    let line = mpirun_tag.replace_all(line, " ").replace('|', " ");
    if let Some(rank) = pattern!(r"(?i)\bPid\s+\d+\s+on\s+([^\s.]+)").captures(&line) {
        hosts.insert(rank[1].to_owned());
    }
    let debug_start =
        pattern!(r":\d+:\d+ \[\d+\] (?:\S+ )?(?:NCCL|RCCL) (?:INFO|WARN|TRACE)|NCCL version \d");
    let Some(found) = debug_start.find(&line) else {
        return Line {
            number,
            text: without_rank_tags(&line),
            debug: String::new(),
        };
    };
    let (mut text, debug) = line.split_at(found.start());
    if debug.starts_with(':') {
        text = without_host(text, hosts);
    }
    Line {
        number,
        text: without_rank_tags(text),
        debug: debug.to_owned(),
    }
}

/// Removes the tags `[0]` of MPICH and Intel MPI, `[rank0]:` of torchrun and `0:` of srun.
/// nccl-tests writes a row in three pieces, and a launcher may tag each piece.
fn without_rank_tags(text: &str) -> String {
    // In the list of devices, brackets hold a PCI address.
    if pattern!(r"(?i)\sdevice\s").is_match(text) {
        return text.to_owned();
    }
    let text = pattern!(r"\[(?:rank|default)?\d+\]:?").replace_all(text, " ");
    // srun's tag may touch the cell before it, so only the tag that starts the line is removed.
    match pattern!(r"^\s*(\d+: )\s*\d").captures(&text) {
        Some(tag) => text.replace(&tag[1], " "),
        None => text.into_owned(),
    }
}

/// Takes the host's name off the end of `text`. NCCL starts its line with that name, and with no
/// space after the cell that stood there: `sum      -1node01`.
fn without_host<'a>(text: &'a str, hosts: &HashSet<String>) -> &'a str {
    const LONGEST_CELL: usize = 12;
    let cell = pattern!(
        r"^(?:-?\d+(?:\.\d+)?(?:e[+-]\d\d)?|N/A|sum|prod|max|min|avg|none|float|double|half)"
    );
    let word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
    let starts_known_host = |&at: &usize| word.get(at..).is_some_and(|rest| hosts.contains(rest));
    let cell_length = (0..=LONGEST_CELL)
        .find(starts_known_host)
        .or_else(|| cell.find(word).map(|cell| cell.end()))
        .unwrap_or(0);
    &text[..text.len() - word.len() + cell_length]
}
