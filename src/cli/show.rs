//! `fabricsim show`.

use super::{Verdict, output::Format, scenario::Overrides};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::load::Resolved;
use crate::report::show::{Catalogue, ShowReport, text};
use std::path::PathBuf;

/// The resolved settings, inventory and warnings; alone, the built-in names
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
        let Some(name) = &self.scenario else {
            if let Some((key, _)) = self.overrides.pairs()?.first() {
                return Err(Error::input(format!(
                    "there is no scenario to set {key} in; name one, such as dgx-h100"
                )));
            }
            self.format
                .print(&[], Catalogue::new, || Catalogue::new().text())?;
            return Ok(Verdict::Done);
        };
        let draft = self.overrides.open(name)?;
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        let fabric = Fabric::new(&scenario).map_err(|error| draft.locate(error))?;
        warnings.extend(fabric.topology.warnings.iter().cloned());
        self.format
            .print(&warnings, || ShowReport::new(&fabric), || text(&fabric))?;
        Ok(Verdict::Done)
    }
}
