//! `import`: a scenario made from a cluster's own files, or from a job's.

mod options;

pub(crate) use options::Options;

use super::Observer;
use super::input::{Input, read_sources};
use super::observer::stop_if_cancelled;
use crate::error::{Error, Result};
use crate::import::cluster::{self, Imported, import};
use crate::import::{Kind, Source, launch};
use crate::load::Draft;

pub(crate) struct Request {
    /// A node file, a fabric file, or one of each; or else one file of a workload.
    pub(crate) files: Vec<Input>,
    pub(crate) options: Options,
}

pub(crate) struct Response {
    /// The text of a scenario file.
    pub(crate) scenario: String,
    pub(crate) warnings: Vec<String>,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Response> {
        let options = self.options.checked()?;
        let sources = read_sources(self.files)?;
        let imported = match &sources[..] {
            [job] if matches!(Kind::of(job)?, Kind::Job) => import_job(job, &options)?,
            _ if options.nodes.is_some() => {
                let message =
                    "applies only to a Megatron-LM script or torchtitan's TOML; leave it out";
                return Err(Error::option("nodes", message));
            }
            _ => import(&sources, &options)?,
        };
        stop_if_cancelled(observer)?;
        Ok(Response {
            scenario: imported.scenario,
            warnings: imported.warnings,
        })
    }
}

/// A job whose own numbers contradict each other is refused here, and not by the next command.
fn import_job(source: &Source, options: &cluster::Options) -> Result<Imported> {
    let imported = launch::import(source, options)?;
    let resolved = Draft::from_text("", &imported.scenario).and_then(|draft| draft.resolve());
    if let Err(error) = resolved {
        let message = format!("makes a job that cannot run: {}", error.without_place());
        return Err(Error::input(message)
            .at(&source.name)
            .with_notes(&imported.warnings));
    }
    Ok(imported)
}
