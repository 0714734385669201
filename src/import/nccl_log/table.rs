//! One run of one test: its rows, and what the lines around them say about it.

use super::Row;
use crate::import::source::{excerpt, pattern};
use crate::scenario::Op;
use std::collections::{BTreeMap, BTreeSet};

/// What NCCL's debug output says about the way that data took. None where it says nothing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Hints {
    pub(crate) sockets: Option<bool>,
    pub(crate) gpudirect: Option<bool>,
    pub(crate) nvls: Option<bool>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Table {
    /// Where it starts.
    pub(crate) line: usize,
    pub(crate) rows: Vec<Row>,
    /// The first sign that the run died or computed wrong values, with its line.
    pub(crate) failure: Option<(usize, String)>,
    /// Whether the closing lines are there.
    pub(crate) is_finished: bool,
    pub(crate) hints: Hints,
    /// As the list of devices names the first one.
    pub(crate) gpu: Option<String>,
    /// Whether NCCL_TESTS_SPLIT divided the ranks into groups that ran side by side.
    pub(crate) is_split: bool,
    /// Whether several processes were rank 0, each testing alone, as when nccl-tests is built without MPI.
    pub(crate) lacks_mpi: bool,
    first_process: Option<(String, String)>,
    /// Such as `all_reduce`.
    test: Option<String>,
    /// The test on the last command line above the table, which may be another run's.
    command: Option<String>,
    hosts_by_rank: BTreeMap<u32, String>,
    stated_ranks: Option<u32>,
    last_size: Option<u64>,
    /// The factor and the increment from size to size.
    step: Option<(u64, u64)>,
}

fn test_name(text: &str) -> Option<&str> {
    Some(
        pattern!(r"(?i)\b([a-z_]+?)_perf(?:_mpi)?\b")
            .captures(text)?
            .get(1)?
            .as_str(),
    )
}

pub(super) fn names_a_test(text: &str) -> bool {
    test_name(text).is_some()
}

fn op_named(name: &str) -> Option<Op> {
    let letters = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    Op::ALL
        .iter()
        .copied()
        .find(|op| letters(&op.to_string()) == letters(name))
}

impl Table {
    pub(super) fn open(&mut self, line: usize) {
        if self.line == 0 {
            self.line = line;
        }
    }

    /// Reads whatever a line above the rows has to say.
    pub(super) fn note_heading(&mut self, text: &str) {
        if !self.rows.is_empty() {
            return;
        }
        if let Some(name) = test_name(text) {
            let is_banner = text.to_lowercase().contains("test starting");
            *(if is_banner {
                &mut self.test
            } else {
                &mut self.command
            }) = Some(name.to_lowercase());
        }
        let device =
            pattern!(r"(?i)\bRank\s+(\d{1,7})\s+(?:Group\s+(\d+)\s+)?Pid\s+(\d+)\s+on\s+(\S+)");
        if let Some(parts) = device.captures(text) {
            self.hosts_by_rank.extend(
                parts[1]
                    .parse()
                    .ok()
                    .map(|rank| (rank, parts[4].to_owned())),
            );
            if &parts[1] == "0" {
                let process = (parts[4].to_owned(), parts[3].to_owned());
                self.lacks_mpi |=
                    *self.first_process.get_or_insert_with(|| process.clone()) != process;
            }
            let model = text
                .rsplit_once(']')
                .filter(|(before, _)| before.contains("device"));
            self.gpu = self
                .gpu
                .take()
                .or(model.map(|(_, model)| excerpt(model.trim())));
            self.is_split |= parts.get(2).is_some_and(|group| group.as_str() != "0");
        }
        self.note_rank_count(text);
        if let Some(parts) = pattern!(r"(?i)maxBytes\s+(?:to\s+)?(\d+)").captures(text) {
            self.last_size = parts[1].parse().ok();
        }
        if let Some(parts) = pattern!(r"(?i)step:\s*(\d+)\((factor|bytes)\)").captures(text) {
            let is_factor = parts[2].eq_ignore_ascii_case("factor");
            self.step = parts[1]
                .parse()
                .ok()
                .map(|step| if is_factor { (step, 0) } else { (1, step) });
        }
    }

    fn note_rank_count(&mut self, text: &str) {
        if let Some(parts) = pattern!(r"(?i)\bnranks\s+([1-9]\d{0,6})\b").captures(text) {
            self.stated_ranks = self.stated_ranks.max(parts[1].parse().ok());
        }
    }

    pub(super) fn note_debug(&mut self, text: &str) {
        if text.is_empty() || self.is_finished {
            return;
        }
        self.note_rank_count(text);
        let hints = &mut self.hints;
        if text.contains("via NET/") || text.contains("Using network ") {
            let is_socket = text.contains("NET/Socket") || text.contains("network Socket");
            hints.sockets = hints.sockets.max(Some(is_socket));
        }
        // One connection without GPUDirect is enough to hold up a ring.
        if text.contains("via NET/") {
            hints.gpudirect = Some(hints.gpudirect.unwrap_or(true) && text.contains("GDRDMA"));
        }
        if text.contains("NVLS multicast support is not")
            || text.contains("NCCL_NVLS_ENABLE set by environment to 0")
        {
            hints.nvls = Some(false);
        }
    }

    pub(super) fn note_footer(&mut self, line: usize, text: &str) {
        self.is_finished = true;
        if pattern!(r"(?i)Out of bounds values\s*:\s*[1-9]").is_match(text) {
            self.failure
                .get_or_insert((line, format!("results were wrong: `{}`", excerpt(text))));
        }
    }

    /// The size that the run was to reach, if it stops at least one row short of that.
    pub(crate) fn unreached_size(&self) -> Option<u64> {
        let (last, (factor, increment)) = (self.last_size?, self.step?);
        let reached = self.rows.last().map_or(0, |row| row.size.0);
        let next = reached.saturating_mul(factor).saturating_add(increment);
        (!self.is_finished && next <= last).then_some(last)
    }

    /// In the order of their first ranks, if the list of devices is whole.
    pub(crate) fn hosts(&self) -> Option<Vec<&str>> {
        let mut seen = BTreeSet::new();
        let hosts = self
            .hosts_by_rank
            .values()
            .map(String::as_str)
            .filter(|host| seen.insert(*host));
        (self.listed_ranks() == Some(self.hosts_by_rank.len() as u32)).then(|| hosts.collect())
    }

    fn listed_ranks(&self) -> Option<u32> {
        self.hosts_by_rank
            .last_key_value()
            .map(|(rank, _)| rank + 1)
    }

    fn fastest_row(&self) -> Option<&Row> {
        self.rows
            .iter()
            .max_by(|a, b| a.algbw.total_cmp(&b.algbw).then(a.size.cmp(&b.size)))
    }

    /// The rank count, where the log states it or the `count` column gives it away.
    pub(crate) fn ranks(&self) -> Option<u32> {
        let shares = self
            .fastest_row()
            .and_then(|row| row.shares)
            .filter(|&shares| shares > 1);
        shares
            .and_then(|shares| u32::try_from(shares).ok())
            .or(self.stated_ranks.max(self.listed_ranks()))
    }

    /// Whether busbw over algbw, as far as they are printed, is that of this collective on this many ranks.
    pub(crate) fn fits(&self, op: Op, ranks: u32) -> bool {
        self.fastest_row().is_none_or(|row| {
            (row.algbw * op.bus_factor(ranks) - row.busbw).abs() <= 3.01 * row.rounding
        })
    }

    /// The collectives that the table could be of. The error is the name of a test that is none of them.
    pub(crate) fn possible_ops(&self) -> Result<Vec<Op>, &str> {
        if let Some(test) = &self.test {
            return op_named(test).map(|op| vec![op]).ok_or(test);
        }
        if self.command.as_deref() == Some("hypercube") {
            return Err("hypercube");
        }
        let ops = self.ops_by_columns()?;
        Ok(self
            .command
            .as_deref()
            .and_then(op_named)
            .filter(|op| ops.contains(op))
            .map_or(ops, |op| vec![op]))
    }

    fn ops_by_columns(&self) -> Result<Vec<Op>, &str> {
        let Some(row) = self.fastest_row() else {
            return Ok(Op::ALL.to_vec());
        };
        let is_shared = row.shares.is_some_and(|shares| shares > 1);
        Ok(match (is_shared, row.reduces, row.has_root) {
            (true, _, true) => return Err("gather or scatter"),
            (true, true, _) => vec![Op::ReduceScatter],
            (true, false, _) if row.skips_in_place_check => vec![Op::AllToAll],
            (true, false, _) if !row.has_labels => vec![Op::AllGather],
            (true, false, _) => vec![Op::AllGather, Op::AllToAll],
            (false, true, true) => vec![Op::Reduce],
            (false, false, true) => vec![Op::Broadcast],
            (false, true, false) if row.algbw != row.busbw => vec![Op::AllReduce],
            (false, _, false) if row.skips_in_place_check || !row.reduces => vec![Op::SendRecv],
            (false, _, false) => [Op::AllReduce, Op::SendRecv]
                .into_iter()
                .filter(|&op| self.ranks().is_none_or(|ranks| self.fits(op, ranks)))
                .collect(),
        })
    }
}
