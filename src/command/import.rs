//! `import`: a scenario made from a cluster's own files.

use super::Observer;
use super::input::{Input, read_sources};
use super::observer::stop_if_cancelled;
use crate::error::Result;
use crate::import::cluster::{Options, import};

pub(crate) struct Request {
    /// A node file, a fabric file, or one of each.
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
        let imported = import(&sources, &self.options)?;
        stop_if_cancelled(observer)?;
        Ok(Response {
            scenario: imported.scenario,
            warnings: imported.warnings,
        })
    }
}
