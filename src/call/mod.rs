//! Commands called by name, with their options as JSON, and run in the background.
//!
//! The Python package and the server are both shells around this.

mod options;
mod task;

#[cfg(feature = "python")]
pub(crate) use task::Outcome;
pub(crate) use task::{Failure, Task, pool};

use crate::command::documents::{Destination, InMemory};
use crate::command::input::Input;
use crate::command::runner::Runner;
use crate::command::{self, Observer, Output, Report, Verdict};
use crate::error::{Error, Result};
use crate::load::Draft;
use crate::report;
use options::parse;
use std::path::PathBuf;
use toml::Table;

pub(crate) const COMMANDS: [&str; 15] = [
    "run",
    "estimate",
    "bench",
    "explain",
    "compare",
    "sweep",
    "design",
    "layout",
    "formulas",
    "plan",
    "accept",
    "calibrate",
    "import",
    "show",
    "schema",
];

pub(crate) struct Call {
    pub(crate) command: String,
    /// Most commands take one, and `compare` takes two.
    pub(crate) scenarios: Vec<Draft>,
    /// Logs or topology dumps.
    pub(crate) files: Vec<Input>,
    /// Where a sweep or a search keeps its points.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) options: Table,
}

impl Call {
    /// Commands that run many simulations always make their page, which costs little beside those.
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let Self {
            command: name,
            scenarios,
            files,
            folder,
            options,
        } = self;
        let mut scenarios = Scenarios(scenarios.into_iter());
        let page = Some(Destination::Memory);
        match name.as_str() {
            "run" => {
                let request = parse::<options::Run>(options)?.request(scenarios.last()?);
                Ok(request.execute(observer)?.output)
            }
            "estimate" => {
                parse::<options::Nothing>(options)?;
                let scenario = scenarios.last()?;
                let request = command::estimate::Request { scenario };
                Ok(request.execute(observer)?.output)
            }
            "bench" => parse::<options::Bench>(options)?
                .request(scenarios.last()?)?
                .execute(observer),
            "explain" => {
                let request = parse::<options::Explain>(options)?.request(scenarios.last()?);
                request.execute(observer)
            }
            "compare" => parse::<options::Compare>(options)?
                .request([scenarios.next()?, scenarios.last()?])
                .execute(observer),
            "sweep" => parse::<options::Sweep>(options)?
                .request(scenarios.last()?, folder)?
                .execute(observer),
            "design" => parse::<options::Design>(options)?
                .request(scenarios.last()?, folder)
                .execute(observer),
            "layout" => {
                let options = parse(options)?;
                let scenario = scenarios.last()?;
                command::layout::Request {
                    scenario,
                    options,
                    page,
                }
                .execute(observer)
            }
            "formulas" => {
                parse::<options::Nothing>(options)?;
                command::formulas::Request { page }.execute(observer)
            }
            "plan" => {
                let request = parse::<options::Plan>(options)?.request(scenarios.last()?)?;
                Ok(request.execute(observer)?.output)
            }
            "accept" => parse::<options::Accept>(options)?
                .request(scenarios.last()?, at_least_one(files)?)?
                .execute(observer),
            "calibrate" => {
                let options = parse::<options::Calibrate>(options)?;
                let request = options.request(scenarios.last()?, files)?;
                Ok(request.execute(observer)?.output)
            }
            "import" => {
                let request = parse::<options::Import>(options)?.request(at_least_one(files)?)?;
                let imported = request.execute(observer)?;
                let body = serde_json::json!({ "scenario": imported.scenario });
                let json = report::json(&body, &imported.warnings);
                Ok(plain_output(json, imported.scenario, imported.warnings))
            }
            "show" => {
                parse::<options::Nothing>(options)?;
                if scenarios.0.len() == 0 {
                    return command::catalogue::Request.execute(observer);
                }
                let scenario = scenarios.last()?;
                command::show::Request { scenario }.execute(observer)
            }
            "schema" => {
                parse::<options::Nothing>(options)?;
                let json = format!("{:#}\n", command::schema::Request.execute());
                Ok(plain_output(json.clone(), json, Vec::new()))
            }
            _ => Err(Error::input(format!(
                "`{name}` is no command; use one of {}",
                COMMANDS.join(", ")
            ))),
        }
    }
}

/// The scenarios of a call, which its command takes one by one.
struct Scenarios(std::vec::IntoIter<Draft>);

impl Scenarios {
    fn next(&mut self) -> Result<Draft> {
        let message = "a scenario is missing; `compare` takes two, and other commands one";
        self.0.next().ok_or_else(|| Error::input(message))
    }

    fn last(&mut self) -> Result<Draft> {
        if self.0.len() > 1 {
            return Err(Error::input("only `compare` takes a second scenario"));
        }
        self.next()
    }
}

fn at_least_one(files: Vec<Input>) -> Result<Vec<Input>> {
    if files.is_empty() {
        return Err(Error::input("there is no file to read; give one or more"));
    }
    Ok(files)
}

/// All cores, unless a number of threads is given.
fn local_runner(threads: Option<std::num::NonZeroU8>) -> Runner {
    Runner::Local {
        threads: threads.map(|threads| threads.get().into()),
        shard: None,
    }
}

fn plain_output(json: String, text: String, warnings: Vec<String>) -> Output {
    Output {
        report: Report {
            warnings,
            json,
            text,
        },
        documents: InMemory::default(),
        verdict: Verdict::Done,
    }
}
