//! `fabricsim explain`.

use crate::cli::output::{Format, Html};
use crate::cli::progress::with_progress;
use crate::cli::{Verdict, scenario::ScenarioArgs};
use crate::error::Result;
use crate::load::Resolved;
use crate::report::studies::explain::{ExplainReport, page, text};
use crate::simulation::Recording;
use crate::study::explain::{explain, simulations};
use crate::study::repeats::simulate;

/// Where does the time beyond the formula go?
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim explain dgx-h100 --nodes 8 --size 256MiB --loss 0.1% --jitter 2us --repeats 5"
)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let (draft, html) = (self.scenario.draft()?, self.html.check()?);
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        let first = 1.0 / (simulations(&scenario) + 1) as f64;
        let explanation = with_progress(|progress| {
            let whole = simulate(&scenario, Recording::default(), &|share| {
                progress(share * first)
            })?;
            warnings.extend(whole.warnings.iter().cloned());
            explain(&whole, &|share| progress(first + share * (1.0 - first)))
        });
        let explanation = explanation.map_err(|error| draft.locate(error))?;
        warnings.extend(explanation.warnings.iter().cloned());
        self.format.print(
            &warnings,
            || ExplainReport::new(&explanation),
            || text(&explanation, &scenario),
        )?;
        html.write(&warnings, || page(&explanation, &scenario))?;
        Ok(Verdict::Done)
    }
}
