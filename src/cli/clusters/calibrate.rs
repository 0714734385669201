//! `fabricsim calibrate`.

use super::read_logs;
use crate::cli::output::{Format, note};
use crate::cli::progress::with_progress;
use crate::cli::{Verdict, scenario::ScenarioArgs};
use crate::error::Result;
use crate::load::Resolved;
use crate::report::clusters::calibrate::{CalibrateReport, errors, overlay};
use crate::study::calibrate::calibrate;
use std::io::IsTerminal;
use std::path::PathBuf;

/// Print a [tuning] table fitted to nccl-tests logs, to include when you predict other scales
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim calibrate dgx-h100 one-node.log four-nodes.log --nodes 4 > fitted.toml"
)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The output of nccl-tests, on all of the scenario's GPUs or fewer; `-` is standard input
    #[arg(required = true, value_name = "LOG", help_heading = None)]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let draft = self.scenario.draft()?;
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        let logs = read_logs(&self.logs)?;
        let result = with_progress(|progress| calibrate(&scenario, &logs, progress));
        let result = result.map_err(|error| draft.locate(error))?;
        warnings.extend(result.warnings.iter().cloned());
        self.format.print(
            &warnings,
            || CalibrateReport::new(&result),
            || overlay(&result),
        )?;
        // The overlay usually goes to a file, where nobody would see how well it fits.
        if !self.format.json && !std::io::stdout().is_terminal() {
            note("median error", &errors(&result));
        }
        Ok(Verdict::Done)
    }
}
