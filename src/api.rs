//! The library's public face.

use crate::command::observer::Unobserved;
use crate::command::{estimate, run};
use crate::error::Error;
use crate::load::Draft;
use crate::report::{self, html::distinct, run::RunReport};
use std::path::Path;

/// A cluster, what is wrong with it, and the work that it runs.
/// `docs/scenarios.md` lists the keys.
#[derive(Debug, Clone)]
pub struct Scenario(Draft);

/// The result of a simulation. With repeats, numbers are means.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// When the last workload ended, in seconds.
    pub time_s: f64,
    /// The same by the closed form.
    pub analytic_time_s: f64,
    /// The first workload's size over its time, as in nccl-tests.
    pub algbw_bytes_per_s: f64,
    /// The first workload's bus bandwidth, as in nccl-tests.
    pub busbw_bytes_per_s: f64,
    /// Reasons to doubt the settings or the result.
    pub warnings: Vec<String>,
    report: RunReport,
}

/// What the closed forms give, without a simulation.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Estimate {
    /// When the last workload would end, in seconds.
    pub time_s: f64,
    /// Reasons to doubt the settings or the result.
    pub warnings: Vec<String>,
    json: String,
}

impl Scenario {
    /// Reads a scenario file, or else the built-in scenario of that name.
    pub fn load(name: impl AsRef<Path>) -> Result<Self, Error> {
        Draft::open(name).map(Self)
    }

    /// Reads a scenario from text. Relative paths in it start from the working directory.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        Draft::from_text("scenario", text).map(Self)
    }

    /// Sets a dotted key as `--set` does: `value` is a TOML value, or else a string.
    ///
    /// Keys depend on each other, so they are checked together by [`Scenario::simulate`].
    pub fn set(&mut self, key: &str, value: &str) -> Result<&mut Self, Error> {
        self.0.set(key, value)?;
        Ok(self)
    }

    /// Works out the closed forms, which take next to no time.
    pub fn estimate(&self) -> Result<Estimate, Error> {
        let request = estimate::Request {
            scenario: self.0.clone(),
        };
        let response = request.execute(&Unobserved)?;
        let report = response.output.report;
        Ok(Estimate {
            time_s: response.time_s,
            warnings: distinct(&report.warnings),
            json: report.json,
        })
    }

    /// Runs all repeats, in parallel.
    pub fn simulate(&self) -> Result<Outcome, Error> {
        let response = run::Request::new(self.0.clone()).execute(&Unobserved)?;
        let report = response.numbers;
        Ok(Outcome {
            time_s: report.time_s,
            analytic_time_s: report.analytic.time_s,
            algbw_bytes_per_s: report.algbw_bytes_per_s,
            busbw_bytes_per_s: report.busbw_bytes_per_s,
            warnings: distinct(&response.output.report.warnings),
            report,
        })
    }
}

impl Outcome {
    /// Everything, as `fabricsim run --json` prints it.
    pub fn to_json(&self) -> String {
        report::json(&self.report, &self.warnings)
    }
}

impl Estimate {
    /// Everything, as `fabricsim estimate --json` prints it.
    pub fn to_json(&self) -> String {
        self.json.clone()
    }
}
