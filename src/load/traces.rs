//! Finds and reads the files of a trace, one for each rank.
//!
//! The path is a folder, the file of any one rank, or the start that the files' names share.

use super::{Draft, text};
use crate::error::{Error, Result};
use crate::import::workloads::{chakra, profiler};
use crate::scenario::Trace;
use crate::transformer::Gpu;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];
const FORMS: &str = "give a folder, one rank's file or the files' common prefix; the files are \
                     PyTorch profiler traces (.json) or Chakra traces (PREFIX.RANK.et), plain or .gz";

/// Returns the trace, and the path that the resolved scenario shows.
pub(super) fn read(path: &Path, gpu: Option<Gpu>, draft: &Draft) -> Result<(Trace, PathBuf)> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let beside = Listing::of(path.parent().unwrap_or(path), draft);
    let prefix = split_rank(&name).map_or(name.trim_end_matches('.'), |(prefix, _)| prefix);
    if let Ok(beside) = &beside
        && beside.chakra_prefixes().contains(prefix)
    {
        return Ok((
            beside.read_chakra(prefix, gpu)?,
            path.with_file_name(prefix),
        ));
    }
    let trace = if path.is_dir() {
        Listing::of(path, draft)?.read_all(gpu)?
    } else if path.is_file() {
        // The named file must be a trace, whatever its name ends in.
        let mut reader = profiler::Reader::default();
        reader.add_file(&path.display().to_string(), &read_text(path)?)?;
        let pattern = name_pattern(&name);
        beside?.read_profiles(reader, |other| {
            unpacked(other) != unpacked(&name) && name_pattern(other) == pattern
        })?
    } else {
        // The prefix `run` selects `run.0.json` and `run_1.json`, but not `runner.json`. The
        // prefix `run1` does not select `run12.0.json`.
        let continues_word = |next: char| {
            let last = name.chars().next_back().unwrap_or_default();
            (last.is_alphanumeric() && next.is_alphabetic())
                || (last.is_numeric() && next.is_numeric())
        };
        let has_prefix = |other: &str| {
            other
                .strip_prefix(&*name)
                .is_some_and(|rest| !rest.starts_with(continues_word))
        };
        beside?.read_profiles(profiler::Reader::default(), has_prefix)?
    };
    let missing = || Error::input(format!("there is no trace at {}; {FORMS}", path.display()));
    Ok((trace.ok_or_else(missing)?, path.to_owned()))
}

/// The files of one folder that a scenario may read.
struct Listing<'a> {
    draft: &'a Draft,
    folder: &'a Path,
    /// A packed file is left out if its plain copy is there too.
    names: BTreeSet<String>,
}

impl<'a> Listing<'a> {
    fn of(folder: &'a Path, draft: &'a Draft) -> Result<Self> {
        let folder = if folder.as_os_str().is_empty() {
            Path::new(".")
        } else {
            folder
        };
        draft.admit_file(folder)?;
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let all: BTreeSet<String> = entries
            .filter(|entry| entry.path().is_file())
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        let is_copy = |name: &str| {
            name.strip_suffix(".gz")
                .is_some_and(|plain| all.contains(plain))
        };
        let names = all.iter().filter(|name| !is_copy(name)).cloned().collect();
        Ok(Self {
            draft,
            folder,
            names,
        })
    }

    /// A file may be a link that leads out of the server's folder, so each is checked.
    fn path(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        self.draft.admit_file(&path)?;
        Ok(path)
    }

    fn chakra_prefixes(&self) -> BTreeSet<&str> {
        self.names
            .iter()
            .filter_map(|name| Some(split_rank(name)?.0))
            .collect()
    }

    /// Chakra's files come first, since they are made from the profiler's.
    fn read_all(&self, gpu: Option<Gpu>) -> Result<Option<Trace>> {
        let prefixes: Vec<&str> = self.chakra_prefixes().into_iter().collect();
        match prefixes[..] {
            [] => self.read_profiles(profiler::Reader::default(), |_| true),
            [prefix] => self.read_chakra(prefix, gpu).map(Some),
            [first, second, ..] => Err(Error::input(format!(
                "{} holds several Chakra traces, such as `{first}` and `{second}`; add the prefix of one to the path",
                self.folder.display()
            ))),
        }
    }

    fn read_chakra(&self, prefix: &str, gpu: Option<Gpu>) -> Result<Trace> {
        let mut files = BTreeMap::new();
        for name in &self.names {
            if let Some((_, rank)) = split_rank(name).filter(|&(own, _)| own == prefix) {
                files.entry(rank).or_insert(name);
            }
        }
        if let Some(rank) = (0..files.len() as u32).find(|rank| !files.contains_key(rank)) {
            return Err(Error::input(format!(
                "rank {rank} is missing: there is no {}.{rank}.et; add that file",
                self.folder.join(prefix).display()
            )));
        }
        let mut reader = chakra::Reader::new(gpu);
        for name in files.values() {
            let path = self.path(name)?;
            reader
                .add_rank(&read_bytes(&path)?)
                .map_err(|error| error.at(path.display()))?;
        }
        reader.finish()
    }

    /// Adds the selected JSON files to `reader`. Other JSON, such as a model's config, is skipped,
    /// unless there is nothing else.
    fn read_profiles(
        &self,
        mut reader: profiler::Reader,
        is_selected: impl Fn(&str) -> bool,
    ) -> Result<Option<Trace>> {
        let mut first_skipped = None;
        // macOS leaves hidden `._NAME` files in archives.
        let is_json = |name: &str| unpacked(name).ends_with(".json") && !name.starts_with('.');
        for name in self
            .names
            .iter()
            .filter(|name| is_json(name) && is_selected(name))
        {
            let path = self.path(name)?;
            let text = read_text(&path)?;
            let name = path.display().to_string();
            if profiler::is_profile(&text) {
                reader.add_file(&name, &text)?;
            } else {
                first_skipped.get_or_insert((name, text));
            }
        }
        if let Some((name, text)) = first_skipped.as_ref().filter(|_| reader.is_empty()) {
            reader.add_file(name, text)?;
        }
        if reader.is_empty() {
            return Ok(None);
        }
        let note = first_skipped
            .map(|(name, _)| format!("{name} was skipped, because it has no traceEvents"));
        reader
            .finish()
            .map(Some)
            .map_err(|error| error.with_notes(note.as_slice()))
    }
}

fn unpacked(name: &str) -> &str {
    name.strip_suffix(".gz").unwrap_or(name)
}

/// Splits `all_reduce.3.et` or `all_reduce.3.et.gz` into `all_reduce` and 3.
fn split_rank(name: &str) -> Option<(&str, u32)> {
    let (prefix, rank) = unpacked(name).strip_suffix(".et")?.rsplit_once('.')?;
    Some((prefix, rank.parse().ok()?))
}

/// What the names of one trace's files share: all but their numbers, and all but the host in the
/// `HOST_PID.TIME.pt.trace.json` of `tensorboard_trace_handler`.
fn name_pattern(name: &str) -> String {
    static VARYING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^.*_\d+\.\d{10,}\.pt\.trace|\d+").expect("the pattern is a constant")
    });
    VARYING.replace_all(unpacked(name), "#").into_owned()
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let bytes = text::read_bytes(text::open(path)?, &name)?;
    if bytes.starts_with(&GZIP_MARK) {
        return text::read_bytes(flate2::read::MultiGzDecoder::new(&bytes[..]), &name);
    }
    Ok(bytes)
}

/// Kineto copies operators' names into its JSON unchecked, so a broken byte earns no warning.
fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path)?;
    let name = path.display().to_string();
    if unpacked(&name).ends_with(".et") {
        let message = "has no rank in its name; name a Chakra trace's files PREFIX.RANK.et";
        return Err(Error::input(message).at(name));
    }
    Ok(text::decode(&bytes, &name)?.content)
}
