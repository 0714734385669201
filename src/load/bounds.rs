//! What a scenario that came over HTTP may ask for.

use crate::error::{Error, Result};
use crate::scenario::Scenario;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone)]
pub(crate) struct Bounds {
    /// The working folder, as a path without links. Only files below it may be read.
    pub(crate) folder: PathBuf,
    pub(crate) most_gpus: u32,
}

impl Bounds {
    /// Refuses a path that leads out of the folder, whether or not there is such a file.
    pub(super) fn admit_file(&self, path: &Path) -> Result<()> {
        let whole = self.folder.join(path);
        let existing = whole.ancestors().find_map(|part| part.canonicalize().ok());
        if existing.is_some_and(|part| part.starts_with(&self.folder)) {
            return Ok(());
        }
        Err(Error::input(format!(
            "`{}` is outside the folder in which `serve` was started; copy it there, or start \
             `serve` in a folder above it",
            path.display()
        )))
    }

    pub(super) fn admit_cluster(&self, scenario: &Scenario) -> Result<()> {
        if scenario.gpus() <= self.most_gpus {
            return Ok(());
        }
        let message = format!(
            "{} GPUs are past the server's limit of {}; use the command line",
            scenario.gpus(),
            self.most_gpus
        );
        Err(Error::setting("fabric.nodes", message))
    }
}
