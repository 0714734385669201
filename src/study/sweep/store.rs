//! A sweep's folder. Every later release must open it, and several processes may use it at once.
//!
//! `points/format` holds the version of this layout, `points/KEY.json` a finished point, and `points/NAME.owned` says
//! that the file `NAME` beside `points` was written by a sweep.

use crate::error::{Error, Result};
use crate::load::file::{OutputFile, UNFINISHED, cannot_write};
use crate::scenario::Scenario;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs;
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;

/// Numbers and words by column name, in order.
pub(crate) type Scalars = serde_json::Map<String, serde_json::Value>;

/// What is kept of a point.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) failure: Option<String>,
    pub(crate) is_bad_input: bool,
    pub(crate) scalars: Scalars,
    pub(crate) warnings: Vec<String>,
}

impl Record {
    pub(crate) fn number(&self, column: &str) -> Option<f64> {
        self.scalars.get(column)?.as_f64()
    }
}

/// Equal only for the same release and settings. The debug form also covers what was read from named files.
pub(super) fn key(scenario: Scenario) -> String {
    let text = format!(
        "{} {:?}",
        env!("CARGO_PKG_VERSION"),
        Scenario {
            description: None,
            ..scenario
        }
    );
    Sha256::digest(text)[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub(crate) struct Store {
    folder: PathBuf,
    points: PathBuf,
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    names.retain(|name| !name.starts_with(UNFINISHED));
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
    /// `is_output` tells the names that merging may write. Nothing is created if one of them is another's file.
    pub(crate) fn open(folder: &Path, is_output: fn(&str) -> bool) -> Result<Self> {
        let store = Self {
            folder: folder.to_owned(),
            points: folder.join("points"),
        };
        names_in(folder)
            .iter()
            .filter(|name| is_output(name))
            .try_for_each(|name| store.check_owned(name))?;
        // The format is written before anything else, so it is there if the listing showed anything.
        let (is_new, format) = (
            names_in(&store.points).is_empty(),
            store.points.join("format"),
        );
        match fs::read_to_string(&format).map(|text| text.trim().parse::<u32>()) {
            Ok(Ok(newer)) if newer > FORMAT => {
                let message = format!(
                    "has format {newer}, and this release reads {FORMAT}; install a newer one"
                );
                return Err(Error::input(message).at(folder.display()));
            }
            Err(_) if !is_new || store.points.is_file() => return Err(not_ours(&store.points)),
            _ => fs::create_dir_all(&store.points).map_err(|error| cannot_write(folder, &error))?,
        }
        OutputFile::at(format).write(format!("{FORMAT}\n"))?;
        Ok(store)
    }

    /// A damaged record counts as missing, and so is made again.
    pub(super) fn load(&self, key: &str) -> Option<Record> {
        serde_json::from_slice(&fs::read(self.points.join(format!("{key}.json"))).ok()?).ok()
    }

    pub(super) fn save(&self, key: &str, record: &Record) -> Result<()> {
        OutputFile::at(self.points.join(format!("{key}.json")))
            .write_with(|out| Ok(serde_json::to_writer(out, record)?))
    }

    /// How many files there are, as a cheap measure of others' progress.
    pub(super) fn entries(&self) -> usize {
        names_in(&self.points).len()
    }

    pub(super) fn log_folder(&self) -> Result<PathBuf> {
        let logs = self.points.join("logs");
        fs::create_dir_all(&logs)
            .and_then(|()| std::path::absolute(&logs))
            .map_err(|error| cannot_write(&logs, &error))
    }

    fn receipt(&self, name: &str) -> PathBuf {
        self.points.join(format!("{name}.owned"))
    }

    fn check_owned(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        if path.symlink_metadata().is_ok() && !self.receipt(name).exists() {
            Err(not_ours(&path))
        } else {
            Ok(())
        }
    }

    /// Writes the merged files, and removes those of an earlier sweep that this one does not have.
    pub(crate) fn publish(&self, files: &[(String, String)]) -> Result<()> {
        for (name, contents) in files {
            self.check_owned(name)?;
            OutputFile::at(self.receipt(name)).write("")?;
            OutputFile::at(self.folder.join(name)).write(contents)?;
        }
        let receipts = names_in(&self.points);
        for owned in receipts
            .iter()
            .filter_map(|name| name.strip_suffix(".owned"))
        {
            if files.iter().all(|(name, _)| name != owned) {
                // Another shard that is merging may have been first.
                let _ = fs::remove_file(self.folder.join(owned));
                let _ = fs::remove_file(self.receipt(owned));
            }
        }
        Ok(())
    }
}
