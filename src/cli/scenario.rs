//! The arguments that name a scenario and change its keys.

use super::input::open_scenario;
use super::output::note;
use crate::error::{Error, Result};
use crate::load::Draft;
use crate::units::Share;
use std::path::{Path, PathBuf};

/// A bare number from this size up is more loss than a working fabric has.
const LOSS_MEANT_AS_PERCENT: f64 = 0.01;

#[derive(clap::Args)]
pub(super) struct ScenarioArgs {
    /// A scenario file in TOML or JSON, a built-in name from `fabricsim show`, or `-` for standard input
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
    /// Set fabric.nodes, the number of nodes
    #[arg(long, value_name = "COUNT", allow_hyphen_values = true)]
    nodes: Option<String>,
    /// Set workload.op, the collective, such as all-reduce
    #[arg(long)]
    op: Option<String>,
    /// Set workload.size, the bytes of the collective or of each flow, such as 1GiB
    #[arg(long, allow_hyphen_values = true)]
    size: Option<String>,
    /// Set workload.algorithm, such as ring
    #[arg(long, value_name = "NAME")]
    algorithm: Option<String>,
    /// Set impairment.loss, the packet loss rate of each fabric link, such as 0.1%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    loss: Option<String>,
    /// Set impairment.jitter, the mean random delay on each fabric link, such as 2us
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    jitter: Option<String>,
    /// Set fabric.oversubscription, a leaf's downlink capacity over its uplink capacity, such as 2
    #[arg(long, value_name = "RATIO", allow_hyphen_values = true)]
    oversubscription: Option<String>,
    /// Set engine.level, the detail of the simulation: auto, packet, chunk or flow
    #[arg(long, value_name = "LEVEL")]
    level: Option<String>,
    /// Set seed, which fixes all random draws
    #[arg(long, value_name = "NUMBER")]
    seed: Option<String>,
    /// Set repeats, the number of runs with different random draws
    #[arg(long, value_name = "COUNT")]
    repeats: Option<String>,
    /// Set within: repeat until the 95% confidence interval is this close to the mean, such as 1%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true)]
    within: Option<String>,
    /// Set metric: the figure by which compare and sweep rank, such as the p99 or slowdown-p99 of the flows
    #[arg(long, value_name = "FIGURE")]
    metric: Option<String>,
}

/// A dotted key and the value to give it.
pub(super) struct Setting<'a> {
    pub(super) key: &'a str,
    pub(super) value: &'a str,
}

impl<'a> Setting<'a> {
    /// Splits the `KEY=VALUE` that was given to `flag`.
    pub(super) fn parse(flag: &str, argument: &'a str) -> Result<Self> {
        let Some((key, value)) = argument.split_once('=') else {
            return Err(Error::input(format!(
                "{flag} {argument}: write KEY=VALUE, such as fabric.nodes=16"
            )));
        };
        Ok(Self { key, value })
    }
}

impl Overrides {
    /// The settings in the order in which they apply: the short flags come last.
    pub(super) fn settings(&self) -> Result<Vec<Setting<'_>>> {
        let short_flags = [
            ("fabric.nodes", &self.nodes),
            ("workload.op", &self.op),
            ("workload.size", &self.size),
            ("workload.algorithm", &self.algorithm),
            ("impairment.loss", &self.loss),
            ("impairment.jitter", &self.jitter),
            ("fabric.oversubscription", &self.oversubscription),
            ("engine.level", &self.level),
            ("seed", &self.seed),
            ("repeats", &self.repeats),
            ("within", &self.within),
            ("metric", &self.metric),
        ];
        let mut settings = Vec::new();
        for argument in &self.set {
            settings.push(Setting::parse("--set", argument)?);
        }
        for (key, value) in short_flags {
            if let Some(value) = value {
                settings.push(Setting { key, value });
            }
        }
        Ok(settings)
    }

    pub(super) fn open(&self, scenario: &Path) -> Result<Draft> {
        self.apply(open_scenario(scenario)?)
    }

    pub(super) fn apply(&self, mut draft: Draft) -> Result<Draft> {
        let is_decimal = |text: &&String| !text.contains(['e', 'E']);
        let fraction = self
            .loss
            .as_ref()
            .filter(is_decimal)
            .and_then(|text| text.parse::<f64>().ok());
        if let Some(loss) = fraction.filter(|loss| (LOSS_MEANT_AS_PERCENT..=1.0).contains(loss)) {
            let message = format!(
                "--loss {loss} means {}; write {loss}% for a percentage",
                Share(loss)
            );
            note("note", &message);
        }
        for setting in self.settings()? {
            draft.set(setting.key, setting.value)?;
        }
        Ok(draft)
    }
}
