//! The command line: it parses arguments into a request of `command`, and prints what comes back.
//!
//! Doc comments on the argument types and their fields are the text of `--help`.

mod accept;
mod bench;
mod calibrate;
mod compare;
mod design;
mod estimate;
mod explain;
mod formulas;
mod import;
mod layout;
mod plan;
mod run;
mod serve;
mod show;
mod sweep;
mod task;

mod input;
mod output;
mod progress;
mod scenario;

use crate::command::{Verdict, schema};
use crate::error::{ErrorKind, Result};
use crate::study::sweep::slurm::Program;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use std::ffi::OsString;

const EXIT_DONE: u8 = 0;
const EXIT_NOT_MET: u8 = 1;
const EXIT_BAD_INPUT: u8 = 2;
const EXIT_JOB_FAILED: u8 = 3;

/// A fast discrete-event network simulator for GPU training clusters.
#[derive(Parser)]
#[command(name = "fabricsim", version, max_term_width = 110, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Example:
  fabricsim run dgx-h100 --nodes 16 --size 1GiB --loss 0.01% --jitter 2us --set transport.timeout=1ms

Exit status: 0 done; 1 a check or target was not met; 2 bad input; 3 the simulated job failed.";

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Estimate(estimate::Args),
    Bench(bench::Args),
    Explain(explain::Args),
    Compare(compare::Args),
    Sweep(sweep::Args),
    Design(design::Args),
    Layout(layout::Args),
    Formulas(formulas::Args),
    Plan(plan::Args),
    Accept(accept::Args),
    Calibrate(calibrate::Args),
    Import(import::Args),
    Show(show::Args),
    Serve(serve::Args),
    #[command(hide = true)]
    Task(task::Args),
    /// Print a JSON Schema of scenario files, for editors
    #[command(after_help = "Example:\n  fabricsim schema > scenario.schema.json")]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  fabricsim completions bash > \
                            ~/.local/share/bash-completion/completions/fabricsim")]
    Completions {
        shell: Shell,
    },
}

impl Command {
    fn execute(self, program: Option<Program>) -> Result<Verdict> {
        match self {
            Self::Run(args) => args.execute(),
            Self::Estimate(args) => args.execute(),
            Self::Bench(args) => args.execute(),
            Self::Explain(args) => args.execute(),
            Self::Compare(args) => args.execute(),
            Self::Sweep(args) => args.execute(program),
            Self::Design(args) => args.execute(program),
            Self::Layout(args) => args.execute(),
            Self::Formulas(args) => args.execute(),
            Self::Plan(args) => args.execute(),
            Self::Accept(args) => args.execute(),
            Self::Calibrate(args) => args.execute(),
            Self::Import(args) => args.execute(),
            Self::Show(args) => args.execute(),
            Self::Serve(args) => args.execute(),
            Self::Task(args) => args.execute(),
            Self::Schema => print_schema(),
            Self::Completions { shell } => print_completions(shell),
        }
    }
}

fn print_schema() -> Result<Verdict> {
    output::print(&format!("{:#}\n", schema::Request.execute()))?;
    Ok(Verdict::Done)
}

fn print_completions(shell: Shell) -> Result<Verdict> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fabricsim", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(Verdict::Done)
}

/// The flag of the option with this field name.
fn flag_of(option: &str) -> Option<String> {
    let cli = Cli::command();
    let mut arguments = cli.get_subcommands().flat_map(clap::Command::get_arguments);
    let argument = arguments.find(|argument| argument.get_id() == option)?;
    Some(format!("--{}", argument.get_long()?))
}

/// Returns the exit status. The first of the `arguments` is the command's name.
pub(crate) fn main(arguments: impl IntoIterator<Item = OsString>, program: Option<Program>) -> u8 {
    match Cli::parse_from(arguments).command.execute(program) {
        Ok(Verdict::Done) => EXIT_DONE,
        Ok(Verdict::NotMet) => EXIT_NOT_MET,
        Err(error) => {
            let error = error.with_flag(flag_of);
            output::note("error", &error.to_string());
            match error.kind() {
                ErrorKind::Input => EXIT_BAD_INPUT,
                _ => EXIT_JOB_FAILED,
            }
        }
    }
}
