//! One run of one test: its rows, and what the lines around them say about it.

use super::row::{Defect, Row};
use super::settings::Settings;
use crate::import::source::{excerpt, pattern};
use crate::scenario::Op;
use crate::units::Bytes;
use std::collections::{BTreeMap, BTreeSet};

/// What NCCL's debug output says about the data's path. A field is `None` where it says nothing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Hints {
    pub(crate) sockets: Option<bool>,
    pub(crate) gpudirect: Option<bool>,
    pub(crate) nvls: Option<bool>,
}

/// A line that looks like a row, but is not used as a measurement.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Unread {
    pub(crate) line: usize,
    pub(crate) size: Option<Bytes>,
    pub(crate) defect: Defect,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Table {
    /// The line on which the table starts, or 0 until the reader has met its start.
    pub(crate) line: usize,
    pub(crate) rows: Vec<Row>,
    pub(crate) unread: Vec<Unread>,
    pub(crate) settings: Settings,
    /// The first sign that the run died or computed wrong values, with its line.
    pub(crate) failure: Option<(usize, String)>,
    /// Whether the closing lines are there.
    pub(crate) is_finished: bool,
    pub(crate) hints: Hints,
    /// The models in the list of devices.
    pub(crate) gpus: BTreeSet<String>,
    /// Whether NCCL_TESTS_SPLIT divided the ranks into groups that ran side by side.
    pub(crate) is_split: bool,
    /// Whether several processes were rank 0, each testing alone, as when nccl-tests is built
    /// without MPI.
    pub(crate) lacks_mpi: bool,
    /// The first process that was listed as rank 0.
    first_process: Option<Process>,
    /// The test that the banner names, such as `all_reduce`.
    test: Option<String>,
    /// The test on the last command line above the table, which may be another run's.
    command: Option<String>,
    hosts_by_rank: BTreeMap<u32, String>,
    stated_ranks: Option<u32>,
    /// The size at which the run was to end.
    last_size: Option<u64>,
    step: Option<Step>,
}

#[derive(Debug, Clone, PartialEq)]
struct Process {
    host: String,
    pid: String,
}

/// One entry of the list of devices.
pub(super) struct Device<'a> {
    pub(super) rank: u32,
    pub(super) is_in_first_group: bool,
    pub(super) pid: &'a str,
    pub(super) host: &'a str,
    pub(super) model: Option<&'a str>,
}

/// How the size grows from row to row.
#[derive(Debug, Clone, Copy)]
enum Step {
    Factor(u64),
    Bytes(u64),
}

/// Finds `all_reduce` in a line that has `all_reduce_perf`.
fn test_name(text: &str) -> Option<&str> {
    let parts = pattern!(r"(?i)\b([a-z_]+?)_perf(?:_mpi)?\b").captures(text)?;
    Some(parts.get(1)?.as_str())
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
    pub(super) fn is_open(&self) -> bool {
        self.line > 0
    }

    /// Marks the table's start, unless an earlier line has.
    pub(super) fn open(&mut self, line: usize) {
        if !self.is_open() {
            self.line = line;
        }
    }

    /// Whether the table has rows, or a sign that the run failed.
    pub(super) fn has_results(&self) -> bool {
        !self.rows.is_empty() || self.failure.is_some()
    }

    /// Reads the test's name, the devices and the settings from a line above the rows.
    pub(super) fn note_heading(&mut self, text: &str) {
        if !self.rows.is_empty() {
            return;
        }
        self.note_test_name(text);
        self.note_device(text);
        self.note_rank_count(text);
        self.note_sizes(text);
        self.settings.note_heading(text);
    }

    /// Takes the test from the name of its program.
    pub(super) fn note_test(&mut self, program: &str) {
        self.test = test_name(program).map(str::to_lowercase);
    }

    fn note_test_name(&mut self, text: &str) {
        let Some(name) = test_name(text) else {
            return;
        };
        if text.to_lowercase().contains("test starting") {
            self.test = Some(name.to_lowercase());
        } else {
            self.command = Some(name.to_lowercase());
        }
    }

    /// Reads a line such as `Rank 0 Group 0 Pid 71 on node01 device 0 [0x07] NVIDIA A100`.
    fn note_device(&mut self, text: &str) {
        let shape =
            pattern!(r"(?i)\bRank\s+(\d{1,7})\s+(?:Group\s+(\d+)\s+)?Pid\s+(\d+)\s+on\s+(\S+)");
        let Some(parts) = shape.captures(text) else {
            return;
        };
        let model = text.rsplit_once(']');
        let model = model.filter(|(before, _)| before.contains("device"));
        self.add_device(&Device {
            rank: parts[1].parse().unwrap_or_default(),
            is_in_first_group: parts.get(2).is_none_or(|group| group.as_str() == "0"),
            pid: &parts[3],
            host: &parts[4],
            model: model.map(|(_, model)| model),
        });
    }

    pub(super) fn add_device(&mut self, device: &Device<'_>) {
        self.hosts_by_rank
            .insert(device.rank, device.host.to_owned());
        if device.rank == 0 {
            let process = Process {
                pid: device.pid.to_owned(),
                host: device.host.to_owned(),
            };
            self.lacks_mpi |= *self.first_process.get_or_insert(process.clone()) != process;
        }
        // Newer releases put the serial number behind a `#`.
        let model = device.model.and_then(|model| model.split('#').next());
        self.gpus.extend(model.map(excerpt));
        self.is_split |= !device.is_in_first_group;
    }

    /// Whether an unread line may have been a row of this size or more.
    pub(crate) fn may_hide(&self, unread: Unread, least: Bytes) -> bool {
        if let Some(size) = unread.size {
            return size >= least;
        }
        let place = self.rows.partition_point(|row| row.line < unread.line);
        let before = place.checked_sub(1).map(|place| self.rows[place].size.0);
        let expected = before.and_then(|size| self.size_after(size));
        match self.rows.get(place) {
            Some(next) => next.size > least && expected != Some(next.size.0),
            None => expected
                .zip(self.last_size)
                .is_none_or(|(next, last)| next <= last),
        }
    }

    fn size_after(&self, size: u64) -> Option<u64> {
        Some(match self.step? {
            Step::Factor(factor) => size.saturating_mul(factor),
            Step::Bytes(bytes) => size.saturating_add(bytes),
        })
    }

    fn note_sizes(&mut self, text: &str) {
        if let Some(parts) = pattern!(r"(?i)maxBytes\s+(?:to\s+)?(\d+)").captures(text) {
            self.last_size = parts[1].parse().ok();
        }
        if let Some(parts) = pattern!(r"(?i)step:\s*(\d+)\((factor|bytes)\)").captures(text) {
            let amount = parts[1].parse().ok();
            self.step = if parts[2].eq_ignore_ascii_case("factor") {
                amount.map(Step::Factor)
            } else {
                amount.map(Step::Bytes)
            };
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
        self.settings.note_debug(text);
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
        let last = self.last_size?;
        let reached = self.rows.last().map_or(0, |row| row.size.0);
        let next = self.size_after(reached)?;
        if self.is_finished || next > last {
            return None;
        }
        Some(last)
    }

    /// The hosts in the order of their first ranks, if the list of devices is whole.
    pub(crate) fn hosts(&self) -> Option<Vec<&str>> {
        if self.listed_ranks()? != self.hosts_by_rank.len() as u32 {
            return None;
        }
        let mut seen = BTreeSet::new();
        let mut hosts = Vec::new();
        for host in self.hosts_by_rank.values() {
            if seen.insert(host) {
                hosts.push(host.as_str());
            }
        }
        Some(hosts)
    }

    /// The rank count that the highest rank in the list of devices implies.
    fn listed_ranks(&self) -> Option<u32> {
        self.hosts_by_rank
            .last_key_value()
            .map(|(rank, _)| rank.saturating_add(1))
    }

    fn fastest_row(&self) -> Option<&Row> {
        self.rows
            .iter()
            .max_by(|a, b| a.algbw.total_cmp(&b.algbw).then(a.size.cmp(&b.size)))
    }

    /// The rank count, where the log states it or the `count` column implies it.
    pub(crate) fn ranks(&self) -> Option<u32> {
        let shares = self
            .fastest_row()
            .and_then(|row| row.shares)
            .filter(|&shares| shares > 1);
        shares
            .and_then(|shares| u32::try_from(shares).ok())
            .or(self.stated_ranks.max(self.listed_ranks()))
    }

    /// Whether busbw over algbw, as far as they are printed, is that of this collective on this
    /// many ranks.
    pub(crate) fn fits(&self, op: Op, ranks: u32) -> bool {
        // Rounding moves busbw once, and algbw times a factor of at most 2.
        self.fastest_row().is_none_or(|row| {
            (row.algbw * op.bus_factor(ranks) - row.busbw).abs() <= 3.01 * row.rounding
        })
    }

    /// The collectives that the table could be of. The error is the name of a test that cannot be
    /// simulated.
    pub(crate) fn possible_ops(&self) -> Result<Vec<Op>, &str> {
        if let Some(test) = &self.test {
            return op_named(test).map(|op| vec![op]).ok_or(test);
        }
        if self.command.as_deref() == Some("hypercube") {
            return Err("hypercube");
        }
        let ops = self.ops_by_columns()?;
        match self.command.as_deref().and_then(op_named) {
            Some(op) if ops.contains(&op) => Ok(vec![op]),
            _ => Ok(ops),
        }
    }

    /// Each test fills the columns in its own way, which narrows down the collective.
    fn ops_by_columns(&self) -> Result<Vec<Op>, &str> {
        let Some(row) = self.fastest_row() else {
            return Ok(Op::ALL.to_vec());
        };
        if row.shares.is_some_and(|shares| shares > 1) {
            ops_with_shares(row)
        } else {
            Ok(self.ops_without_shares(row))
        }
    }

    /// The candidates where `count` covers the whole size.
    fn ops_without_shares(&self, row: &Row) -> Vec<Op> {
        if row.has_root && row.reduces {
            vec![Op::Reduce]
        } else if row.has_root {
            vec![Op::Broadcast]
        } else if row.reduces && row.algbw != row.busbw {
            vec![Op::AllReduce]
        } else if row.skips_in_place_check || !row.reduces {
            vec![Op::SendRecv]
        } else {
            [Op::AllReduce, Op::SendRecv]
                .into_iter()
                .filter(|&op| self.ranks().is_none_or(|ranks| self.fits(op, ranks)))
                .collect()
        }
    }
}

/// The candidates where `count` is one rank's share of the size.
fn ops_with_shares(row: &Row) -> Result<Vec<Op>, &'static str> {
    if row.has_root {
        Err("gather or scatter")
    } else if row.reduces {
        Ok(vec![Op::ReduceScatter])
    } else if row.skips_in_place_check {
        Ok(vec![Op::AllToAll])
    } else if row.has_labels {
        Ok(vec![Op::AllGather, Op::AllToAll])
    } else {
        Ok(vec![Op::AllGather])
    }
}
