//! Other tools' files, as commands take them.

use crate::error::{Error, Result};
use crate::import::Source;
use crate::import::nccl_log::{self, Log};
use crate::load::text;
use std::io::Read;
use std::path::PathBuf;

/// A log or a topology dump. It is read only once the rest of the request has been checked.
pub(crate) enum Input {
    File(PathBuf),
    /// Standard input, or bytes in memory. `name` is for messages.
    Stream {
        name: String,
        reader: Box<dyn Read + Send>,
    },
}

impl Input {
    fn read(self) -> Result<Source> {
        match self {
            Self::File(path) => Ok(text::read(&path)?.into_source()),
            Self::Stream { name, reader } => {
                let name = name.as_str();
                let bytes = text::read_bytes(reader, name)?;
                Ok(text::decode(&bytes, name)?.into_source())
            }
        }
    }
}

pub(super) fn read_sources(inputs: Vec<Input>) -> Result<Vec<Source>> {
    if inputs.is_empty() {
        return Err(Error::input("there is no file to read; give one or more"));
    }
    inputs.into_iter().map(Input::read).collect()
}

pub(super) fn read_logs(inputs: Vec<Input>) -> Result<Vec<Log>> {
    read_sources(inputs)?.iter().map(nccl_log::read).collect()
}
