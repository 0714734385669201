//! Results go to standard output; progress, warnings and errors to standard error.

use crate::error::{Error, Result};
use crate::load::file::OutputFile;
use crate::report::{self, html::Page};

use serde::Serialize;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Format {
    /// Print JSON instead of text
    #[arg(long)]
    pub(super) json: bool,
}

impl Format {
    /// Prints the warnings, and then whichever form of the result was asked for.
    pub(super) fn print<T: Serialize>(
        &self,
        warnings: &[String],
        json: impl FnOnce() -> T,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        let distinct = report::html::distinct(warnings);
        distinct.iter().for_each(|warning| note("warning", warning));
        print(&if self.json {
            report::json(&json(), &distinct)
        } else {
            printable(&text())
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Html {
    /// Write a report that needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Html {
    /// Call this before the long work, so that a bad path costs nothing.
    pub(super) fn check(&self) -> Result<HtmlFile> {
        self.html
            .as_deref()
            .map(OutputFile::check)
            .transpose()
            .map(HtmlFile)
    }
}

/// Where the report goes, if one was asked for.
pub(super) struct HtmlFile(Option<OutputFile>);

impl HtmlFile {
    pub(super) fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn write(&self, warnings: &[String], page: impl FnOnce() -> Page) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |file| {
            file.write(page().warnings(warnings).render())
        })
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
