//! The formats that `import` reads. A new one is a module with a `FORMAT`, listed in `FORMATS`.

mod ibnetdiscover;
mod nccl_xml;
mod ns3;
mod nvidia_smi;
mod slurm;

use super::{Notes, Options, Part};
use crate::error::{Error, Result};
use crate::import::Source;

pub(super) struct Format {
    pub(super) name: &'static str,
    /// Whether a line could only come from this format. Prompts and titles may stand above it.
    recognises: fn(&str) -> bool,
    pub(super) read: fn(&Source, &Options, &mut Notes) -> Result<Part>,
}

/// These are tried in order, so the format with the least distinctive lines comes last.
const FORMATS: &[Format] = &[
    nccl_xml::FORMAT,
    nvidia_smi::FORMAT,
    slurm::CONF,
    slurm::YAML,
    ibnetdiscover::FORMAT,
    ns3::FORMAT,
];

pub(super) fn detect(source: &Source) -> Result<&'static Format> {
    for format in FORMATS {
        if source.text.lines().any(format.recognises) {
            return Ok(format);
        }
    }
    let fault = if source.text.trim().is_empty() {
        "is empty"
    } else {
        "is in no known format"
    };
    let names: Vec<&str> = FORMATS.iter().map(|format| format.name).collect();
    let message = format!("{fault}; `import` reads: {}", names.join("; "));
    Err(Error::input(message).at(&source.name))
}
