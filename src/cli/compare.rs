//! `fabricsim compare`.

use super::input::refuse_stdin_twice;
use super::output::{Format, Html};
use super::scenario::{Overrides, Setting};
use crate::command::Verdict;
use crate::command::compare::{Request, Side};
use crate::error::Result;
use std::path::PathBuf;

/// Compare two scenarios: which is faster, by how much, and whether the difference is more than noise
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim compare dgx-h100 --nodes 64 --oversubscription 4 --size 64MiB --with fabric.kind=fat-tree\n\n\
                        Changes to the scenario apply to both A and B. A scenario with randomness runs 10 repeats, unless `repeats` is set above 1."
)]
pub(super) struct Args {
    /// A scenario file, or a built-in name
    a: PathBuf,
    /// The scenario to compare with A [default: A]
    #[arg(required_unless_present = "with")]
    b: Option<PathBuf>,
    /// Set a key in B alone; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    with: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        refuse_stdin_twice([self.a.as_path()].into_iter().chain(self.b.as_deref()))?;
        let first = self.overrides.open(&self.a)?;
        let mut b = Side::new(match &self.b {
            Some(name) => self.overrides.open(name)?,
            None => first.clone(),
        });
        let a = Side::new(first);
        for argument in &self.with {
            let setting = Setting::parse("--with", argument)?;
            b.set(setting.key, setting.value)?;
        }
        let request = Request {
            a,
            b,
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }
}
