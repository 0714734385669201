//! `fabricsim estimate`.

use super::{Verdict, output::Format, scenario::ScenarioArgs};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::formula;
use crate::load::Resolved;
use crate::report::estimate::{EstimateReport, ignored_oversubscription, text};

/// The closed forms alone, at once
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fabricsim estimate dgx-a100 --nodes 128 --size 14GB")]
pub(super) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let draft = self.scenario.draft()?;
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        let fabric = Fabric::new(&scenario).map_err(|error| draft.locate(error))?;
        let estimates = formula::estimate(&fabric).map_err(|error| draft.locate(error))?;
        warnings.extend(fabric.topology.warnings.iter().cloned());
        warnings.extend(ignored_oversubscription(&fabric));
        warnings.extend(formula::training_warnings(&scenario, &estimates, &[]));
        self.format.print(
            &warnings,
            || EstimateReport::new(&scenario, &estimates),
            || text(&scenario, &estimates),
        )?;
        Ok(Verdict::Done)
    }
}
