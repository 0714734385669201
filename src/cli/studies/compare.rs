//! `fabricsim compare`.

use crate::cli::Verdict;
use crate::cli::output::{Format, Html};
use crate::cli::progress::with_progress;
use crate::cli::scenario::{Overrides, key_and_value};
use crate::error::{Error, Result};
use crate::report::studies::compare::Compared;
use crate::study::compare::{Comparison, common_repeats, simulate_both};
use std::path::PathBuf;

/// Which is faster, by how much, and is that beyond noise?
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim compare dgx-h100 --nodes 64 --oversubscription 4 --size 64MiB --with fabric.kind=fat-tree\n\n\
                        Changes to the scenario apply to both sides. Random scenarios run 10 repeats unless they ask for more than one."
)]
pub(in crate::cli) struct Args {
    /// A scenario file, or a built-in name
    a: PathBuf,
    /// The scenario to hold against it [default: A]
    #[arg(required_unless_present = "with")]
    b: Option<PathBuf>,
    /// Set a key in B alone; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    with: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    html: Html,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let mut drafts = [
            self.overrides.open(&self.a)?,
            self.overrides.open(self.b.as_ref().unwrap_or(&self.a))?,
        ];
        let mut names = drafts.each_ref().map(|draft| draft.name().to_owned());
        for pair in &self.with {
            key_and_value("--with", pair).and_then(|(key, value)| drafts[1].set(key, value))?;
            names[1] += &format!(", {pair}");
        }
        let (html, mut sides) = (
            self.html.check()?,
            [drafts[0].resolve()?, drafts[1].resolve()?],
        );
        if !self
            .overrides
            .pairs()?
            .iter()
            .any(|(key, _)| *key == "repeats")
        {
            let repeats = common_repeats(sides.each_ref().map(|side| &side.scenario));
            sides
                .iter_mut()
                .for_each(|side| side.scenario.repeats = repeats);
        }
        let scenarios = sides.each_ref().map(|side| &side.scenario);
        let [a, b] = with_progress(|progress| simulate_both(scenarios, progress));
        let locate = |side: usize, error: Error| drafts[side].locate(error).at(&names[side]);
        let summaries = [
            a.map_err(|error| locate(0, error))?,
            b.map_err(|error| locate(1, error))?,
        ];

        let mut warnings = Vec::new();
        for ((letter, side), summary) in ["A", "B"].into_iter().zip(&sides).zip(&summaries) {
            warnings.extend(
                side.warnings
                    .iter()
                    .chain(&summary.warnings)
                    .map(|warning| format!("{letter}: {warning}")),
            );
        }
        let comparison = Comparison::of(&summaries)?;
        if comparison.is_random && scenarios[0].seed != scenarios[1].seed {
            warnings.push(
                "the seeds differ, so the two do not share their luck; --seed gives a narrower interval".to_owned(),
            );
        }
        let compared = Compared {
            comparison,
            summaries: &summaries,
            names,
        };
        self.format
            .print(&warnings, || compared.json(), || compared.text())?;
        html.write(&warnings, || compared.page())?;
        Ok(Verdict::Done)
    }
}
