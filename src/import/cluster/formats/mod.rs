//! The formats that `import` reads. A new one is a file with a `FORMAT`, and its name in the list below.

use super::{Notes, Options, Part};
use crate::error::{Error, Result};
use crate::import::Source;

pub(super) struct Format {
    pub(super) name: &'static str,
    /// Whether a line could only come from this format. Prompts and titles may stand above it.
    marks: fn(&str) -> bool,
    pub(super) read: fn(&Source, &Options, &mut Notes) -> Result<Part>,
}

macro_rules! formats {
    ($($module:ident),*) => {
        $(mod $module;)*
        const FORMATS: &[Format] = &[$($module::FORMAT),*];
    };
}

// Tried in order, so the format with the least telling lines comes last.
formats!(nccl_xml, nvidia_smi, slurm, ibnetdiscover, ns3);

pub(super) fn detect(source: &Source) -> Result<&'static Format> {
    FORMATS
        .iter()
        .find(|format| source.text.lines().any(format.marks))
        .ok_or_else(|| {
            let names: Vec<&str> = FORMATS.iter().map(|format| format.name).collect();
            let fault = if source.text.trim().is_empty() {
                "is empty"
            } else {
                "is in no known format"
            };
            Error::input(format!("{fault}; `import` reads: {}", names.join("; "))).at(&source.name)
        })
}
