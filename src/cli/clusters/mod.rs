//! Commands about a real cluster's files.

mod accept;
mod calibrate;
mod import;

use super::Verdict;
use crate::error::{Error, Result};
use crate::import::Source;
use crate::import::nccl_log::{self, Log};
use crate::load::text;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    Accept(accept::Args),
    Calibrate(calibrate::Args),
    Import(import::Args),
}

impl Command {
    pub(super) fn execute(self) -> Result<Verdict> {
        match self {
            Self::Accept(args) => args.execute(),
            Self::Calibrate(args) => args.execute(),
            Self::Import(args) => args.execute(),
        }
    }
}

/// `-` is standard input.
fn read_sources(paths: &[PathBuf]) -> Result<Vec<Source>> {
    const STDIN: &str = "standard input";
    let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
    if paths.iter().filter(|path| is_stdin(path)).count() > 1 {
        return Err(Error::input(
            "`-` is given twice, and standard input can be read only once",
        ));
    }
    let read = |path: &PathBuf| {
        Ok(if is_stdin(path) {
            Source::new(
                STDIN,
                &text::decode(&text::read_bytes(std::io::stdin().lock(), STDIN)?, STDIN)?,
            )
        } else {
            Source::new(path.display().to_string(), &text::read(path)?)
        })
    };
    paths.iter().map(read).collect()
}

fn read_logs(paths: &[PathBuf]) -> Result<Vec<Log>> {
    read_sources(paths)?.iter().map(nccl_log::read).collect()
}
