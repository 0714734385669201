//! A sweep's folder. Every later release must open it, and several processes may use it at once.
//!
//! `points/format` holds the version of this layout, and `points/KEY.json` a finished point.
//! `points/KEY.level` holds the engine level of a grid, so that shards need not each choose it.
//! `points/NAME.owned` is a receipt, which says that a sweep wrote the file `NAME` beside `points`.

use super::unfinished::{self, SWEEP_UNFINISHED};
use crate::error::{Error, Result};
use crate::load::file::{OutputFile, UNFINISHED, cannot_write, canonical};
use crate::scenario::{Level, Scenario};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs;
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;
const RECEIPT_ENDING: &str = ".owned";
/// How much of a hash goes into a key.
const KEY_BYTES: usize = 16;

/// Numbers and words by column name, in order.
pub(crate) type Scalars = serde_json::Map<String, serde_json::Value>;

/// What is kept of a point.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) failure: Option<String>,
    pub(crate) is_bad_input: bool,
    /// Whether its time is that of a single random draw.
    #[serde(default)]
    pub(crate) is_one_draw: bool,
    pub(crate) scalars: Scalars,
    pub(crate) warnings: Vec<String>,
    /// Records of earlier releases lack the rest.
    #[serde(default)]
    pub(crate) level: Option<Level>,
    #[serde(default)]
    pub(crate) caveats: Vec<String>,
    /// Points with the same text here do the same work.
    #[serde(default)]
    pub(crate) work: String,
}

impl Record {
    pub(crate) fn text(&self, column: &str) -> Option<&str> {
        self.scalars.get(column)?.as_str()
    }

    pub(crate) fn number(&self, column: &str) -> Option<f64> {
        self.scalars.get(column)?.as_f64()
    }
}

/// The name of a point's record, which is equal only for the same source code and settings.
/// The settings' debug form also covers what was read from the files that they name.
pub(super) fn key(mut scenario: Scenario) -> String {
    scenario.description = None;
    scenario.design = None;
    scenario.figure = None;
    let model = [env!("CARGO_PKG_VERSION"), env!("FABRICSIM_SOURCE_HASH")];
    hash(&format!("{model:?} {scenario:?}"))
}

pub(super) fn hash(text: &str) -> String {
    Sha256::digest(text)[..KEY_BYTES]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub(crate) struct Store {
    folder: PathBuf,
    points: PathBuf,
    /// Tells the names in `folder` that merging may write.
    is_output: fn(&str) -> bool,
}

/// The sorted names in a folder, without those of unfinished files.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .filter(|name| !name.starts_with(UNFINISHED))
        .collect();
    names.sort();
    names
}

fn not_ours(path: &Path) -> Error {
    Error::input(
        "was not written by a sweep, and would be overwritten; move it, or choose another --out",
    )
    .at(path.display())
}

impl Store {
    /// Creates nothing if a name that merging may write belongs to somebody else's file.
    pub(crate) fn open(folder: &Path, is_output: fn(&str) -> bool) -> Result<Self> {
        let store = Self {
            folder: folder.to_owned(),
            points: folder.join("points"),
            is_output,
        };
        for name in names_in(folder) {
            if is_output(&name) {
                store.check_owned(&name)?;
            }
        }
        store.check_format()?;
        fs::create_dir_all(&store.points).map_err(|error| cannot_write(folder, &error))?;
        unfinished::write(&store.format_path(), format!("{FORMAT}\n").as_bytes())?;
        Ok(store)
    }

    fn check_format(&self) -> Result<()> {
        // The format is written before anything else, so it is there if this listing shows
        // anything. The listing must come first, since another shard may be starting.
        let is_new = names_in(&self.points).is_empty() && !self.points.is_file();
        let Ok(text) = fs::read_to_string(self.format_path()) else {
            return if is_new {
                Ok(())
            } else {
                Err(not_ours(&self.points))
            };
        };
        if let Ok(format) = text.trim().parse::<u32>()
            && format > FORMAT
        {
            let message = format!(
                "has format {format}, and this release reads {FORMAT}; install a newer release"
            );
            return Err(Error::input(message).at(self.folder.display()));
        }
        Ok(())
    }

    /// Whether a sweep may replace or remove this file.
    pub(crate) fn may_write(&self, file: &OutputFile) -> bool {
        let Some(location) = file.location() else {
            return false;
        };
        let name = location.file_name().unwrap_or_default().to_string_lossy();
        let is_in_folder = location.parent() == Some(&canonical(&self.folder));
        let is_merged_file = is_in_folder && (self.is_output)(&name);
        is_merged_file || location.starts_with(canonical(&self.points))
    }

    /// Removes the unfinished files of sweeps that were killed.
    pub(crate) fn remove_abandoned_files(&self) {
        // Only sweeps write into `points`, and release 0.1 used the plain prefix there.
        unfinished::remove_abandoned(&self.points, UNFINISHED);
        unfinished::remove_abandoned(&self.folder, SWEEP_UNFINISHED);
    }

    /// A damaged record counts as missing, and so is made again.
    pub(super) fn load(&self, key: &str) -> Option<Record> {
        let json = fs::read(self.record_path(key)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub(super) fn save(&self, key: &str, record: &Record) -> Result<()> {
        let json = serde_json::to_vec(record).expect("a record is a struct with string keys");
        unfinished::write(&self.record_path(key), &json)
    }

    /// A damaged file counts as missing.
    pub(super) fn load_level(&self, grid_key: &str) -> Option<Level> {
        let json = fs::read(self.level_path(grid_key)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub(super) fn save_level(&self, grid_key: &str, level: Level) -> Result<()> {
        let json = serde_json::to_vec(&level).expect("a level is a string");
        unfinished::write(&self.level_path(grid_key), &json)
    }

    /// How many files `points` has, as a cheap measure of other processes' progress.
    pub(super) fn file_count(&self) -> usize {
        names_in(&self.points).len()
    }

    /// Creates the folder for Slurm's logs, and returns its absolute path.
    pub(super) fn log_folder(&self) -> Result<PathBuf> {
        let logs = self.points.join("logs");
        fs::create_dir_all(&logs)
            .and_then(|()| std::path::absolute(&logs))
            .map_err(|error| cannot_write(&logs, &error))
    }

    /// Writes the merged files, and removes those of an earlier sweep that this one does not have.
    pub(crate) fn publish(&self, files: &[(String, String)]) -> Result<()> {
        for (name, contents) in files {
            self.check_owned(name)?;
            unfinished::write(&self.receipt_path(name), b"")?;
            unfinished::write(&self.folder.join(name), contents.as_bytes())?;
        }
        for entry in names_in(&self.points) {
            let Some(owned) = entry.strip_suffix(RECEIPT_ENDING) else {
                continue;
            };
            if files.iter().all(|(name, _)| name != owned) {
                // Another shard that is merging may have been first.
                let _ = fs::remove_file(self.folder.join(owned));
                let _ = fs::remove_file(self.receipt_path(owned));
            }
        }
        Ok(())
    }

    fn check_owned(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        if path.symlink_metadata().is_ok() && !self.receipt_path(name).exists() {
            return Err(not_ours(&path));
        }
        Ok(())
    }

    fn format_path(&self) -> PathBuf {
        self.points.join("format")
    }

    fn record_path(&self, key: &str) -> PathBuf {
        self.points.join(format!("{key}.json"))
    }

    fn level_path(&self, grid_key: &str) -> PathBuf {
        self.points.join(format!("{grid_key}.level"))
    }

    fn receipt_path(&self, name: &str) -> PathBuf {
        self.points.join(format!("{name}{RECEIPT_ENDING}"))
    }
}
