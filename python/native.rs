//! The module `fabricsim._native`, which the package in `python/fabricsim` wraps.
//!
//! It is built as a part of the crate, so that the commands need not be public.

use crate::call::{self, Call, Failure, Outcome};
use crate::command::{Output, input::Input};
use crate::error::{Error, ErrorKind, Result};
use crate::load::{self, json::Json};
use crate::report::html::{Section, distinct};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use rayon::ThreadPool;
use std::ffi::OsString;
use std::io::Cursor;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

pyo3::import_exception!(fabricsim._errors, InputError);
pyo3::import_exception!(fabricsim._errors, JobFailed);
pyo3::import_exception!(fabricsim._errors, InternalError);

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Draft, Task, command_line};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Input => InputError::new_err(error.to_string()),
            ErrorKind::JobFailed | ErrorKind::Cancelled => JobFailed::new_err(error.to_string()),
        }
    }
}

fn from_json(text: &str) -> Result<Option<toml::Value>> {
    let value = serde_json::from_str(text).map_err(|error| Error::input(error.to_string()));
    value.map(|Json(value)| value)
}

/// A scenario's settings. It never changes.
#[pyclass(frozen)]
struct Draft(load::Draft);

#[pymethods]
impl Draft {
    #[staticmethod]
    fn open(name: PathBuf) -> PyResult<Self> {
        Ok(Self(load::Draft::open(name)?))
    }

    #[staticmethod]
    fn from_text(name: &str, text: &str) -> PyResult<Self> {
        let text = load::text::decode(text.as_bytes(), name)?;
        Ok(Self(load::Draft::from_decoded(name, &text)?))
    }

    /// Takes dotted keys, each with its value as JSON.
    fn changed(&self, changes: Vec<(String, String)>) -> PyResult<Self> {
        let mut draft = self.0.clone();
        for (key, json) in changes {
            let Some(value) = from_json(&json).map_err(|error| error.at(&key))? else {
                return Err(Error::setting(key, "None is no value; leave the key out").into());
            };
            draft.change(&key, value, "Scenario.set".to_owned())?;
        }
        Ok(Self(draft))
    }

    fn dump(&self) -> PyResult<String> {
        let json = serde_json::to_string(&self.0);
        Ok(json.map_err(|error| Error::input(format!("cannot be pickled: {error}")))?)
    }

    #[staticmethod]
    fn load(dumped: &str) -> PyResult<Self> {
        let draft = serde_json::from_str(dumped).map(Self);
        Ok(draft.map_err(|error| Error::input(format!("the pickle is damaged: {error}")))?)
    }
}

/// The threads of this process. A child of `fork` has none of its parent's, and starts its own.
fn pool() -> Result<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut current = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    match *current {
        Some((owner, pool)) if owner == process => Ok(pool),
        _ => {
            let pool = &*Box::leak(Box::new(call::pool()?));
            *current = Some((process, pool));
            Ok(pool)
        }
    }
}

/// A file's path, or a name for messages with the contents.
#[derive(FromPyObject)]
enum File {
    Contents(String, Vec<u8>),
    Path(PathBuf),
}

/// A command that runs in the background.
#[pyclass(frozen)]
struct Task {
    task: call::Task,
    outcome: Mutex<Receiver<Outcome>>,
}

#[pymethods]
impl Task {
    #[new]
    fn new(
        command: String,
        scenarios: Vec<PyRef<'_, Draft>>,
        options: &str,
        files: Vec<File>,
        folder: Option<PathBuf>,
        program: Vec<String>,
    ) -> PyResult<Self> {
        let input = |file| match file {
            File::Path(path) => Input::File(path),
            File::Contents(name, bytes) => Input::Stream {
                name,
                reader: Box::new(Cursor::new(bytes)),
            },
        };
        let Some(toml::Value::Table(options)) = from_json(options)? else {
            return Err(Error::input("the options are no dict").into());
        };
        let call = Call {
            command,
            scenarios: scenarios.iter().map(|draft| draft.0.clone()).collect(),
            files: files.into_iter().map(input).collect(),
            folder,
            program: Some(program),
            options,
        };
        let (sender, outcome) = mpsc::channel();
        // The receiver is gone if the caller has stopped waiting.
        let deliver = move |outcome| drop(sender.send(outcome));
        Ok(Self {
            task: call::Task::start(pool()?, |observer| call.execute(observer), deliver),
            outcome: Mutex::new(outcome),
        })
    }

    /// Waits without the GIL, and returns `None` if the command has not ended by then.
    fn wait<'py>(&self, py: Python<'py>, seconds: f64) -> PyResult<Option<Bound<'py, PyDict>>> {
        let outcome = py.detach(|| {
            let receiver = self.outcome.lock().unwrap_or_else(PoisonError::into_inner);
            receiver.recv_timeout(Duration::from_secs_f64(seconds)).ok()
        });
        match outcome {
            None => Ok(None),
            Some(Ok(output)) => reply(py, output).map(Some),
            Some(Err(Failure::Refused(error))) => Err(error.into()),
            Some(Err(Failure::Panic(message))) => Err(InternalError::new_err(message)),
        }
    }

    fn share(&self) -> f64 {
        self.task.share()
    }

    fn take_notes(&self) -> Vec<String> {
        self.task.take_notes()
    }

    fn cancel(&self) {
        self.task.cancel();
    }
}

fn reply(py: Python<'_>, output: Output) -> PyResult<Bound<'_, PyDict>> {
    let documents = output.documents;
    let files = PyDict::new(py);
    for file in &documents.files {
        files.set_item(file.name, PyBytes::new(py, &file.contents))?;
    }
    let figures = documents.sections.iter().flat_map(Section::figures);
    let figures: Vec<_> = figures
        .map(|figure| (figure.title(), figure.svg()))
        .collect();

    let reply = PyDict::new(py);
    reply.set_item("json", output.report.json)?;
    reply.set_item("text", output.report.text)?;
    reply.set_item("warnings", distinct(&output.report.warnings))?;
    reply.set_item("files", files)?;
    reply.set_item("figures", figures)?;
    Ok(reply)
}

/// Runs the `fabricsim` command, and returns its exit status. `program` starts it once more.
#[pyfunction]
fn command_line(py: Python<'_>, arguments: Vec<OsString>, program: Vec<String>) -> u8 {
    py.detach(|| crate::cli::main(arguments, Some(program)))
}
