//! `import`: a scenario made from a cluster's own files.

use super::Observer;
use super::input::{Input, read_sources};
use super::observer::stop_if_cancelled;
use crate::error::{Error, Result};
use crate::import::cluster::{Options, import};
use crate::import::workloads::htsim;

pub(crate) struct Request {
    /// A node file, a fabric file, or one of each; or else a connection matrix.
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
        let sources = read_sources(self.files)?;
        let imported = match (
            sources.iter().find(|source| htsim::is_matrix(source)),
            sources.len(),
        ) {
            (None, _) => import(&sources, &self.options)?,
            (Some(matrix), 1) => htsim::import(matrix, &self.options)?,
            (Some(matrix), _) => {
                let message = "is a workload; import it alone, and `include` it before the cluster";
                return Err(Error::input(message).at(&matrix.name));
            }
        };
        stop_if_cancelled(observer)?;
        Ok(Response {
            scenario: imported.scenario,
            warnings: imported.warnings,
        })
    }
}
