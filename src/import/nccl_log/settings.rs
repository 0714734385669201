//! What a log says of how NCCL was set up and launched.

use super::Row;
use crate::import::source::pattern;
use crate::scenario::{Algorithm, Launch, NcclVersion, Protocol, algorithm_named, protocol_named};
use std::collections::BTreeMap;

/// The variables that say which algorithms and protocols NCCL may choose.
const CHOOSING_VARIABLES: [&str; 5] = [
    "NCCL_ALGO",
    "NCCL_PROTO",
    "NCCL_MIN_NCHANNELS",
    "NCCL_MAX_NCHANNELS",
    "NCCL_BUFFSIZE",
];

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    pub(crate) version: Option<NcclVersion>,
    pub(crate) launch: Option<Launch>,
    /// Those of `CHOOSING_VARIABLES` that were set, with their values.
    pub(crate) variables: BTreeMap<&'static str, String>,
    /// What NCCL says that it ran, by the bytes of a call's `count`.
    methods: BTreeMap<u64, (Algorithm, Protocol)>,
}

impl Settings {
    /// The algorithm and protocol of a row, if NCCL's lines of the TUNING subsystem give them.
    pub(crate) fn method_of(&self, row: &Row) -> Option<(Algorithm, Protocol)> {
        let bytes = row.size.0 / row.shares.unwrap_or(1).max(1);
        self.methods.get(&bytes).copied()
    }

    pub(super) fn note_heading(&mut self, text: &str) {
        if let Some(parts) = pattern!(r"ccl-library=(\d{4,6})\b").captures(text) {
            self.version = parts[1].parse().ok().map(NcclVersion::from_code);
        }
        if let Some(parts) = pattern!(r"(?i)\bnGpus\s+(\d{1,4})\b").captures(text) {
            self.note_gpus_per_thread(parts[1].parse().unwrap_or(1));
        }
        self.note_version(text);
    }

    pub(super) fn note_gpus_per_thread(&mut self, gpus: u32) {
        self.launch = Some(if gpus > 1 {
            Launch::Thread
        } else {
            Launch::Process
        });
    }

    pub(super) fn note_variable(&mut self, name: &str, value: &str) {
        if let Some(known) = CHOOSING_VARIABLES.iter().find(|&&known| known == name) {
            self.variables.insert(known, value.to_owned());
        }
    }

    pub(super) fn note_debug(&mut self, text: &str) {
        self.note_version(text);
        if let Some(parts) = pattern!(r"(\w+) set by environment to (\S*[^\s.])").captures(text) {
            self.note_variable(&parts[1], &parts[2]);
        }
        let tuning_line = pattern!(r"(\d+) Bytes -> Algo (\w+) proto (\w+)");
        if let Some(parts) = tuning_line.captures(text)
            && let Ok(bytes) = parts[1].parse()
            && let Some(method) = algorithm_named(&parts[2]).zip(protocol_named(&parts[3]))
        {
            self.methods.insert(bytes, method);
        }
    }

    fn note_version(&mut self, text: &str) {
        if let Some(parts) = pattern!(r"\b[NR]CCL version\s*:?\s*(\d+\.\d+\.\d+)").captures(text) {
            self.version = parts[1].parse().ok().or(self.version);
        }
    }
}
