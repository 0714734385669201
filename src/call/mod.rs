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
use crate::command::{self, Observer, Output, Report, Verdict};
use crate::error::{Error, Result};
use crate::load::Draft;
use crate::report;
use crate::study::sweep::slurm::Program;
use options::{Grid, Names, NoOptions, RunDocuments, parse, take, take_runner};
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
    /// The words that start this program in a Slurm task, if it is no binary of its own.
    pub(crate) program: Option<Program>,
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
            program,
            mut options,
        } = self;
        let mut scenarios = Scenarios(scenarios.into_iter());
        let page = Some(Destination::Memory);
        match name.as_str() {
            "run" => {
                let wanted: RunDocuments = take(&mut options, &["html", "timeline", "tables"])?;
                let request = command::run::Request {
                    scenario: scenarios.last()?,
                    options: parse(options)?,
                    page: wanted.html.then_some(Destination::Memory),
                    timeline: wanted.timeline.then_some(Destination::Memory),
                    tables: wanted.tables.then_some(Destination::Memory),
                };
                Ok(request.execute(observer)?.output)
            }
            "estimate" => {
                parse::<NoOptions>(options)?;
                let scenario = scenarios.last()?;
                let request = command::estimate::Request { scenario };
                Ok(request.execute(observer)?.output)
            }
            "bench" => {
                let scenario = scenarios.last()?;
                let options = parse(options)?;
                command::bench::Request { scenario, options }.execute(observer)
            }
            "explain" => {
                let scenario = scenarios.last()?;
                let options = parse(options)?;
                command::explain::Request {
                    scenario,
                    options,
                    page,
                }
                .execute(observer)
            }
            "compare" => {
                let [a, b] = parse::<Names>(options)?.sides([scenarios.next()?, scenarios.last()?]);
                command::compare::Request { a, b, page }.execute(observer)
            }
            "sweep" => {
                let runner = take_runner(&mut options, program)?;
                let mut scenario = scenarios.last()?;
                for (key, values) in parse::<Grid>(options)?.grid {
                    scenario.sweep(&key, values)?;
                }
                command::sweep::Request {
                    scenario,
                    folder,
                    runner,
                    page,
                }
                .execute(observer)
            }
            "design" => {
                let runner = take_runner(&mut options, program)?;
                let scenario = scenarios.last()?;
                let options = parse(options)?;
                command::design::Request {
                    scenario,
                    options,
                    folder,
                    runner,
                    page,
                }
                .execute(observer)
            }
            "layout" => {
                let scenario = scenarios.last()?;
                let options = parse(options)?;
                command::layout::Request {
                    scenario,
                    options,
                    page,
                }
                .execute(observer)
            }
            "formulas" => {
                parse::<NoOptions>(options)?;
                command::formulas::Request { page }.execute(observer)
            }
            "plan" => {
                let scenario = scenarios.last()?;
                let options = parse(options)?;
                let response = command::plan::Request {
                    scenario,
                    options,
                    page,
                }
                .execute(observer)?;
                if let Some(obstacle) = &response.obstacle {
                    observer.note(obstacle);
                }
                Ok(response.output)
            }
            "accept" => {
                let scenario = scenarios.last()?;
                let options = parse(options)?;
                command::accept::Request {
                    scenario,
                    logs: files,
                    options,
                    page,
                }
                .execute(observer)
            }
            "calibrate" => {
                let scenario = scenarios.last()?;
                let options = parse(options)?;
                let request = command::calibrate::Request {
                    scenario,
                    logs: files,
                    options,
                };
                Ok(request.execute(observer)?.output)
            }
            "import" => {
                let options = parse(options)?;
                let imported = command::import::Request { files, options }.execute(observer)?;
                let body = serde_json::json!({ "scenario": imported.scenario });
                let json = report::json(&body, &imported.warnings);
                Ok(plain_output(json, imported.scenario, imported.warnings))
            }
            "show" => {
                parse::<NoOptions>(options)?;
                if scenarios.0.len() == 0 {
                    return command::catalogue::Request.execute(observer);
                }
                let scenario = scenarios.last()?;
                command::show::Request { scenario }.execute(observer)
            }
            "schema" => {
                parse::<NoOptions>(options)?;
                let json = format!("{:#}\n", command::schema::Request.execute());
                Ok(plain_output(json.clone(), json, Vec::new()))
            }
            _ => Err(Error::input(format!(
                "`{name}` is not a command; use one of {}",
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
