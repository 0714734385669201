//! `fabricsim accept`.

use super::read_logs;
use crate::cli::output::{Format, Html};
use crate::cli::progress::with_progress;
use crate::cli::{Verdict, scenario::ScenarioArgs};
use crate::error::{Error, Result};
use crate::load::Resolved;
use crate::report::clusters::accept::{page, text};
use crate::report::clusters::accept_json::AcceptReport;
use crate::study::accept::{Criteria, accept};
use crate::units::{Bytes, Share};
use std::path::PathBuf;

/// Does the measured cluster deliver its design? Judges nccl-tests logs, and ranks the causes of a miss
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim accept dgx-h100 all_reduce.log --nodes 16 --html verdict.html"
)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// The output of nccl-tests; `-` is standard input
    #[arg(required = true, value_name = "LOG", help_heading = None)]
    logs: Vec<PathBuf>,
    /// How far below the simulated bandwidth a row may be
    #[arg(long, value_name = "SHARE", default_value = "20%", help_heading = None)]
    tolerance: Share,
    /// Judge rows of this size and more
    #[arg(long, value_name = "SIZE", default_value = "64MiB", help_heading = None)]
    min_size: Bytes,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        if self.tolerance == Share::WHOLE {
            return Err(Error::input(
                "a --tolerance of 100% passes any cluster; write one such as 20%",
            ));
        }
        let (draft, html) = (self.scenario.draft()?, self.html.check()?);
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        let logs = read_logs(&self.logs)?;
        let criteria = Criteria {
            tolerance: self.tolerance,
            min_size: self.min_size,
        };
        let result = with_progress(|progress| accept(&scenario, &logs, criteria, progress));
        let result = result.map_err(|error| draft.locate(error))?;
        warnings.extend(result.warnings.iter().cloned());
        html.write(&warnings, || page(&scenario, &result))?;

        self.format.print(
            &warnings,
            || AcceptReport::new(&result),
            || text(&scenario, &result),
        )?;
        Ok(if result.passed() {
            Verdict::Done
        } else {
            Verdict::NotMet
        })
    }
}
