//! `fabricsim show`.

use super::output::Format;
use super::scenario::Overrides;
use crate::command::{Verdict, catalogue, show};
use crate::error::{Error, Result};
use std::path::PathBuf;

/// Print a scenario's resolved settings, parts list and warnings; without a scenario, list the built-in names
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fabricsim show dgx-h100 --nodes 512")]
pub(super) struct Args {
    /// A scenario file, or a built-in name
    scenario: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let terminal = self.format.terminal();
        if let Some(name) = &self.scenario {
            let scenario = self.overrides.open(name)?;
            return Ok(show::Request { scenario }.execute(&terminal)?.verdict);
        }
        if let Some(setting) = self.overrides.settings()?.first() {
            return Err(Error::input(format!(
                "there is no scenario to set {} in; name one, such as dgx-h100",
                setting.key
            )));
        }
        Ok(catalogue::Request.execute(&terminal)?.verdict)
    }
}
