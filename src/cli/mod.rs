//! Arguments, progress and exit codes. Each command has a file.

mod bench;
mod clusters;
mod estimate;
mod output;
mod planning;
mod progress;
mod run;
mod scenario;
mod show;
mod studies;
mod support;

use crate::error::{ErrorKind, Result};
use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// A fast discrete-event network simulator for GPU training clusters.
#[derive(Parser)]
#[command(name = "fabricsim", version, max_term_width = 110, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Example:
  fabricsim run dgx-h100 --nodes 16 --size 1GiB --oversubscription 2 --loss 0.1% --jitter 2us

Exit status: 0 done; 1 a check or target was not met; 2 bad input; 3 the simulated job failed.";

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Estimate(estimate::Args),
    Bench(bench::Args),
    #[command(flatten)]
    Studies(studies::Command),
    #[command(flatten)]
    Planning(planning::Command),
    #[command(flatten)]
    Clusters(clusters::Command),
    Show(show::Args),
    #[command(flatten)]
    Support(support::Command),
}

/// How a command that ran to its end came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Done,
    /// A check or target was not met.
    NotMet,
}

impl Command {
    fn execute(self) -> Result<Verdict> {
        match self {
            Self::Run(args) => args.execute(),
            Self::Estimate(args) => args.execute(),
            Self::Bench(args) => args.execute(),
            Self::Studies(command) => command.execute(),
            Self::Planning(command) => command.execute(),
            Self::Clusters(command) => command.execute(),
            Self::Show(args) => args.execute(),
            Self::Support(command) => command.execute(),
        }
    }
}

pub(crate) fn main() -> ExitCode {
    match Cli::parse().command.execute() {
        Ok(Verdict::Done) => ExitCode::SUCCESS,
        Ok(Verdict::NotMet) => ExitCode::from(1),
        Err(error) => {
            output::note("error", &error.to_string());
            ExitCode::from(if error.kind() == ErrorKind::Input {
                2
            } else {
                3
            })
        }
    }
}
