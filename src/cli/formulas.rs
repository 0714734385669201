//! `fabricsim formulas`.

use super::output::{Format, Html};
use crate::command::{Verdict, formulas};
use crate::error::Result;

/// Compare each closed-form formula with a simulation, and show where the formula stops being true
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim formulas --html formulas.html\n\nExits with 1 if a formula that should hold does not."
)]
pub(super) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let request = formulas::Request {
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
