//! The traces of PyTorch's profiler, which Kineto writes in Chrome's JSON format, one for each rank.
//!
//! `events` parses a file, `timeline` collects the GPU's operations with the host's calls, `calls`
//! reads what an NCCL kernel transfers, and `graph` finds what each operation waits for.

mod calls;
mod events;
mod graph;
#[cfg(test)]
mod tests;
mod timeline;

use super::trace_builder::{MAX_NODES, Step, TraceBuilder};
use crate::error::{Error, Result};
use crate::import::kind::{Kind, TRACE};
use crate::import::pasting::without_paste_marks;
use crate::import::source::pattern;
use crate::scenario::Trace;
use std::collections::BTreeMap;
use std::path::Path;
use timeline::Timeline;

struct RankFile {
    name: String,
    steps: Vec<Step>,
}

/// Takes the files in any order, and makes one trace of them.
#[derive(Default)]
pub(crate) struct Reader {
    builder: TraceBuilder,
    files: BTreeMap<u32, RankFile>,
    nodes: usize,
    /// The first file that states no rank. Such a file is rank 0 if it is the only file.
    unnumbered: Option<String>,
    /// Whether some collective was taken to span all ranks because its group was not recorded.
    assumes_groups: bool,
    /// The number of NCCL kernels that were launched before profiling began.
    early_kernels: usize,
}

/// Whether the text is meant as a profiler trace, be it sound or damaged.
pub(crate) fn is_profile(text: &str) -> bool {
    pattern!(r#""(?:traceEvents|schemaVersion|distributedInfo)""#).is_match(text)
}

impl Reader {
    /// `name` is the file's path, which gives the rank if the file itself does not.
    pub(crate) fn add_file(&mut self, name: &str, text: &str) -> Result<()> {
        self.try_add_file(name, text).map_err(|error| {
            Kind::instead_of(Some(TRACE), text)
                .map_or(error, Kind::misplaced)
                .at(name)
        })
    }

    fn try_add_file(&mut self, name: &str, text: &str) -> Result<()> {
        let profile = events::parse(&without_paste_marks(text))?;
        let job = profile.job;
        let rank = job.rank.or_else(|| rank_in_name(name));
        if rank.is_none() {
            self.unnumbered.get_or_insert_with(|| name.to_owned());
        }
        if let Some(unnumbered) = &self.unnumbered
            && !self.files.is_empty()
        {
            let message = "has no distributedInfo.rank, and its name has no rank; rename the \
                           files to rank0.json, rank1.json and so on";
            return Err(Error::input(message).at(unnumbered));
        }
        let rank = rank.unwrap_or(0);
        if let Some(other) = self.files.get(&rank) {
            return Err(Error::input(format!(
                "is a second trace of rank {rank}, beside {}; keep one file for each rank, all \
                 from the same profiling cycle",
                other.name
            )));
        }
        let mut groups = calls::Groups::new(&job);
        let timeline = Timeline::new(&profile.events, &mut groups)?;
        self.early_kernels += timeline.early_kernels;
        let steps = graph::steps(timeline);
        self.assumes_groups |= groups.has_assumed;
        self.nodes += steps.len();
        if self.nodes > MAX_NODES {
            return Err(Error::input(
                "the trace passes the limit of 20 million nodes; record fewer steps",
            ));
        }
        self.builder.require_ranks(job.world_size.unwrap_or(0));
        let name = name.to_owned();
        self.files.insert(rank, RankFile { name, steps });
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(crate) fn finish(mut self) -> Result<Trace> {
        for (expected, (rank, file)) in (0..).zip(self.files) {
            if rank != expected {
                return Err(Error::input(format!(
                    "rank {expected} is missing, while {} is rank {rank}; profile every rank, and \
                     put the files in one folder",
                    file.name
                )));
            }
            self.builder.add_rank(file.steps);
        }
        let mut warnings = Vec::new();
        if self.assumes_groups {
            let warning = "the trace does not record the process group of some NCCL calls, so they \
                           are replayed across all ranks; that is right only for plain data \
                           parallelism, and a newer PyTorch records the groups";
            warnings.push(warning.to_owned());
        }
        if self.early_kernels > 0 {
            warnings.push(format!(
                "NCCL kernels that were launched before profiling began have no recorded size, and \
                 take no time in the replay: {} on all ranks together",
                self.early_kernels
            ));
        }
        self.builder.finish(warnings)
    }
}

/// Finds 3 in `rank3_trace.json`, `rank-3.1712.pt.trace.json` or `trace.3.json`.
fn rank_in_name(path: &str) -> Option<u32> {
    let name = Path::new(path).file_name()?.to_str()?;
    let parts = pattern!(r"(?i)rank[-_]?(\d+)")
        .captures(name)
        .or_else(|| pattern!(r"(?:^|[._-])(\d{1,6})\.json(?:\.gz)?$").captures(name))?;
    parts[1].parse().ok()
}
