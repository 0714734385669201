//! The flags that say where the points of a sweep or a search run.

use super::input::is_stdin;
use super::scenario::ScenarioArgs;
use crate::command::runner::Runner;
use crate::error::{Error, Result};
use crate::study::sweep::{Shard, slurm::Program, slurm::Submission};
use std::path::Path;

#[derive(clap::Args)]
pub(super) struct RunnerArgs {
    /// Threads to use [default: all cores]; with --slurm, the most tasks at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    /// Run only every Nth point, from point I on; I counts from 0
    #[arg(long, value_name = "I/N", conflicts_with = "slurm", requires = "out")]
    shard: Option<Shard>,
    /// Run the points as a Slurm job array, wait and merge; the nodes must see this program and the folders
    #[arg(long, requires = "out")]
    slurm: bool,
    /// With --slurm, the most tasks in the array, each of which counts as a submitted job [default: one per point]
    #[arg(long, value_name = "N", requires = "slurm")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    tasks: Option<u16>,
    /// Passed on to sbatch
    #[arg(
        last = true,
        value_name = "SBATCH_OPTION",
        requires = "slurm",
        help_heading = "Arguments"
    )]
    sbatch: Vec<String>,
}

impl RunnerArgs {
    /// `command` is what a Slurm task runs, with any flags of its own.
    pub(super) fn runner(
        self,
        program: Option<Program>,
        command: &[&str],
        scenario: &ScenarioArgs,
        out: Option<&Path>,
    ) -> Result<Runner> {
        let jobs = self.jobs.map(usize::from);
        let Some(out) = out.filter(|_| self.slurm) else {
            return Ok(Runner::Local {
                threads: jobs,
                shard: self.shard,
            });
        };
        if is_stdin(&scenario.scenario) {
            return Err(Error::input(
                "Slurm's tasks cannot read this command's standard input; save the scenario to a file",
            ));
        }
        Ok(Runner::Slurm(Submission {
            program,
            arguments: task_arguments(command, scenario, out)?,
            options: self.sbatch,
            throttle: jobs,
            tasks: self.tasks.map(usize::from),
        }))
    }
}

/// The command line, without the flags that say where it runs.
fn task_arguments(command: &[&str], scenario: &ScenarioArgs, out: &Path) -> Result<Vec<String>> {
    let mut name = scenario.scenario.display().to_string();
    // A leading `./` keeps a name from being read as a flag.
    if name.starts_with('-') {
        name.insert_str(0, "./");
    }
    let mut arguments: Vec<String> = command.iter().map(ToString::to_string).collect();
    arguments.extend([name, format!("--out={}", out.display())]);
    for setting in scenario.overrides.settings()? {
        arguments.push(format!("--set={}={}", setting.key, setting.value));
    }
    Ok(arguments)
}
