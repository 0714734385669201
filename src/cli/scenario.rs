//! The arguments that name a scenario and change its keys.

use crate::error::{Error, Result};
use crate::load::Draft;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct ScenarioArgs {
    /// A scenario file, or a built-in name from `fabricsim show`
    pub(super) scenario: PathBuf,
    #[command(flatten)]
    pub(super) overrides: Overrides,
}

impl ScenarioArgs {
    pub(super) fn draft(&self) -> Result<Draft> {
        self.overrides.open(&self.scenario)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Changes to the scenario")]
pub(super) struct Overrides {
    /// Set any key, such as fabric.routing=ecmp; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Set fabric.nodes
    #[arg(long, value_name = "COUNT", allow_hyphen_values = true)]
    nodes: Option<String>,
    /// Set workload.op, such as all-reduce
    #[arg(long)]
    op: Option<String>,
    /// Set workload.size, such as 1GiB
    #[arg(long, allow_hyphen_values = true)]
    size: Option<String>,
    /// Set workload.algorithm, such as ring
    #[arg(long, value_name = "NAME")]
    algorithm: Option<String>,
    /// Set impairment.loss, per link, such as 0.1%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    loss: Option<String>,
    /// Set impairment.jitter, the mean per link, such as 2us
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    jitter: Option<String>,
    /// Set fabric.oversubscription, such as 2
    #[arg(long, value_name = "RATIO", allow_hyphen_values = true)]
    oversubscription: Option<String>,
    /// Set seed
    #[arg(long, value_name = "NUMBER")]
    seed: Option<String>,
    /// Set repeats
    #[arg(long, value_name = "COUNT")]
    repeats: Option<String>,
}

impl Overrides {
    /// Each key and its value, in the order in which they apply: the short flags come last.
    pub(super) fn pairs(&self) -> Result<Vec<(&str, &str)>> {
        let short = [
            ("fabric.nodes", &self.nodes),
            ("workload.op", &self.op),
            ("workload.size", &self.size),
            ("workload.algorithm", &self.algorithm),
            ("impairment.loss", &self.loss),
            ("impairment.jitter", &self.jitter),
            ("fabric.oversubscription", &self.oversubscription),
            ("seed", &self.seed),
            ("repeats", &self.repeats),
        ];
        let long = self.set.iter().map(|pair| key_and_value("--set", pair));
        long.chain(
            short
                .into_iter()
                .filter_map(|(key, value)| Some(Ok((key, value.as_deref()?)))),
        )
        .collect()
    }

    pub(super) fn open(&self, scenario: &Path) -> Result<Draft> {
        let mut draft = Draft::open(scenario)?;
        self.pairs()?
            .into_iter()
            .try_for_each(|(key, value)| draft.set(key, value))?;
        Ok(draft)
    }
}

pub(super) fn key_and_value<'a>(flag: &str, pair: &'a str) -> Result<(&'a str, &'a str)> {
    pair.split_once('=').ok_or_else(|| {
        Error::input(format!(
            "{flag} {pair}: write KEY=VALUE, such as fabric.nodes=16"
        ))
    })
}
