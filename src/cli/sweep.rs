//! `fabricsim sweep`.

use super::output::{Format, Html};
use super::scenario::ScenarioArgs;
use crate::command::Verdict;
use crate::command::sweep::{Request, Runner};
use crate::error::Result;
use crate::study::sweep::{Shard, slurm::Submission};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  fabricsim sweep jitter-ring-size --out jitter
  fabricsim sweep dgx-h100 --set 'sweep.impairment.loss=[0, 1e-4, 1e-3]' --out loss
  fabricsim sweep study.toml --out study --slurm -- --partition cpu --time 30

A sweep that was stopped goes on where it was when it is started again.";

/// Run all points of [sweep] and [[variant]], and write a table, a report and figures
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The folder for the results and the finished points
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Threads to use [default: all cores]; with --slurm, the most tasks at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    /// Run only every Nth point, from point I on; I counts from 0
    #[arg(long, value_name = "I/N", conflicts_with = "slurm")]
    shard: Option<Shard>,
    /// Run the points as a Slurm job array, wait and merge; the nodes must see this program and the folders
    #[arg(long)]
    slurm: bool,
    /// With --slurm, the most tasks in the array, each of which counts as a submitted job [default: one per point]
    #[arg(long, value_name = "N", requires = "slurm")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    tasks: Option<u16>,
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// Passed on to sbatch
    #[arg(
        last = true,
        value_name = "SBATCH_OPTION",
        requires = "slurm",
        help_heading = "Arguments"
    )]
    sbatch: Vec<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let scenario = self.scenario.draft()?;
        let jobs = self.jobs.map(usize::from);
        let runner = if self.slurm {
            Runner::Slurm(Submission {
                arguments: self.task_arguments()?,
                options: self.sbatch,
                throttle: jobs,
                tasks: self.tasks.map(usize::from),
            })
        } else {
            Runner::Local {
                threads: jobs,
                shard: self.shard,
            }
        };
        let request = Request {
            scenario,
            folder: self.out,
            runner,
            page: self.html.destination(),
        };
        Ok(request.execute(&self.format.terminal())?.verdict)
    }

    /// This sweep as a command line, without the flags that say where it runs.
    fn task_arguments(&self) -> Result<Vec<String>> {
        let mut scenario = self.scenario.scenario.display().to_string();
        // A leading `./` keeps a name from being read as a flag.
        if scenario.starts_with('-') {
            scenario.insert_str(0, "./");
        }
        let out = format!("--out={}", self.out.display());
        let mut arguments = vec!["sweep".to_owned(), scenario, out];
        for setting in self.scenario.overrides.settings()? {
            arguments.push(format!("--set={}={}", setting.key, setting.value));
        }
        Ok(arguments)
    }
}
