//! Results go to standard output; progress, warnings and errors to standard error.

use super::progress::StageBar;
use crate::command::documents::Destination;
use crate::command::{Observer, Report};
use crate::error::{Error, Result};
use crate::report::html::distinct;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::{PoisonError, RwLock};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Format {
    /// Print JSON instead of text
    #[arg(long)]
    pub(super) json: bool,
}

impl Format {
    pub(super) fn terminal(&self) -> Terminal {
        Terminal {
            prints_json: self.json,
            logs_progress: false,
            bar: RwLock::new(None),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Html {
    /// Write a self-contained HTML report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Html {
    pub(super) fn destination(self) -> Option<Destination> {
        self.html.map(Destination::Path)
    }
}

/// Shows a command's progress, and prints its report as soon as there is one.
/// It never cancels, since Ctrl-C ends the whole process.
pub(super) struct Terminal {
    prints_json: bool,
    /// Whether progress is written as lines where standard error is no terminal.
    logs_progress: bool,
    /// The bar of the stage that is running.
    bar: RwLock<Option<StageBar>>,
}

impl Terminal {
    pub(super) fn logging_progress(self) -> Self {
        Self {
            logs_progress: true,
            ..self
        }
    }

    fn set_bar(&self, bar: Option<StageBar>) {
        *self.bar.write().unwrap_or_else(PoisonError::into_inner) = bar;
    }
}

impl Observer for Terminal {
    fn stage_started(&self) {
        self.set_bar(Some(StageBar::new(self.logs_progress)));
    }

    fn progress(&self, share: f64) {
        let bar = self.bar.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(bar) = bar.as_ref() {
            bar.advance_to(share);
        }
    }

    fn stage_ended(&self) {
        self.set_bar(None);
    }

    fn note(&self, message: &str) {
        note("note", message);
    }

    fn report_ready(&self, report: &Report) -> Result<()> {
        for warning in distinct(&report.warnings) {
            note("warning", &warning);
        }
        if self.prints_json {
            print(&report.json)
        } else {
            print(&printable(&report.text))
        }
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub(super) fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::input(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub(super) fn note(label: &str, message: &str) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "{label}: {}", printable(message));
}

/// Names from users' files must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(
        |letter: char| letter.is_control() && letter != '\n' && letter != '\t',
        "\u{fffd}",
    )
}
