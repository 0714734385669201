//! `fabricsim plan`.

use crate::cli::Verdict;
use crate::cli::output::{Format, Html, note};
use crate::cli::progress::with_progress;
use crate::cli::scenario::ScenarioArgs;
use crate::error::{Error, Result};
use crate::load::Resolved;
use crate::report::training::plan::{Answer, Planned};
use crate::study::plan::{Examiner, Target, least_network, tolerance};
use crate::units::{Duration, Share};

/// What is the least network that meets a target, or how much of one fault does the job bear?
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fabricsim plan training-7b --max-overhead 30%\n  \
                        fabricsim plan dgx-h100 --nodes 4 --vary impairment.loss --max-slowdown 5% --repeats 10\n\n\
                        The target is for the first workload. If it is out of reach, the exit status is 1."
)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Find how far this key may go, such as impairment.loss, instead of sizing the network
    #[arg(long, value_name = "KEY")]
    vary: Option<String>,
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct TargetArgs {
    /// The most of a training step that is not spent computing, such as 30%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    max_overhead: Option<Share>,
    /// The longest step, or time of a workload that does not train, such as 2s
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    step_time: Option<Duration>,
    /// How much longer than the scenario as given the job may take, such as 5%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    max_slowdown: Option<Share>,
}

impl TargetArgs {
    fn target(&self) -> Result<Target> {
        match (self.max_overhead, self.step_time, self.max_slowdown) {
            (Some(Share::WHOLE), ..) => Err(Error::input(
                "--max-overhead 100% allows any network; use less, such as 30%",
            )),
            (Some(share), ..) => Ok(Target::Overhead(share.0)),
            (_, Some(time), _) => Ok(Target::Duration(time.seconds())),
            (.., share) => Ok(Target::Slowdown(share.unwrap_or_default().0)),
        }
    }
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let (draft, target, html) = (
            self.scenario.draft()?,
            self.target.target()?,
            self.html.check()?,
        );
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        let plan = |progress: crate::study::Progress<'_>| {
            let examiner = Examiner::new(&scenario, target, progress)?;
            let answer = match &self.vary {
                Some(key) => {
                    Answer::Tolerance(Box::new(tolerance(&draft, &scenario, key, &examiner)?))
                }
                None => Answer::Network(Box::new(least_network(&scenario, &examiner)?)),
            };
            Ok((examiner.baseline, answer))
        };
        let (baseline, answer) = with_progress(plan).map_err(|error| draft.locate(error))?;
        if let Answer::Tolerance(tolerance) = &answer {
            // A timeout that has no effect without loss may well have one at the limit.
            warnings.clone_from(&tolerance.at_limit.warnings);
        }
        warnings.extend(baseline.warnings.iter().cloned());
        let planned = Planned {
            scenario: &scenario,
            baseline,
            answer,
        };
        self.format
            .print(&warnings, || planned.json(), || planned.text())?;
        html.write(&warnings, || planned.page())?;
        Ok(planned.obstacle().map_or(Verdict::Done, |reason| {
            note("error", &reason);
            Verdict::NotMet
        }))
    }
}
