//! `fabricsim formulas`.

use crate::cli::Verdict;
use crate::cli::output::{Format, Html};
use crate::cli::progress::with_progress;
use crate::error::Result;
use crate::report::studies::formulas::Checked;
use crate::study::formulas::check;

/// Where do the closed forms hold, and where do they break?
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim formulas --html formulas.html\n\nExits with 1 if a formula that should hold does not."
)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let html = self.html.check()?;
        let checked = Checked(with_progress(check)?);
        self.format
            .print(&[], || checked.json(), || checked.text())?;
        html.write(&[], || checked.page())?;
        Ok(if checked.passed() {
            Verdict::Done
        } else {
            Verdict::NotMet
        })
    }
}
