//! The formats that `import` reads. A new format is a module with a `FORMAT`, listed in `FORMATS`.

mod astra_sim;
mod htsim;
mod infiniband;
mod nccl_xml;
mod ns3;
mod nvidia_smi;
mod slurm;

use super::{Notes, Options, Part};
use crate::error::Result;
use crate::import::Source;
use crate::import::pasting::without_paste_marks;
use crate::import::workloads::{hpcc, htsim as matrix};
use serde::de::DeserializeOwned;

pub(crate) struct Format {
    pub(crate) name: &'static str,
    /// Whether the file has lines that only this format has. Prompts and titles may surround them.
    pub(crate) recognises: fn(&Source) -> bool,
    pub(super) read: fn(&Source, &Options, &mut Notes) -> Result<Part>,
}

/// No file of one of these formats is recognised as another, so their order does not matter.
pub(crate) const FORMATS: &[Format] = &[
    nccl_xml::FORMAT,
    nvidia_smi::FORMAT,
    slurm::CONF,
    slurm::YAML,
    infiniband::IBNETDISCOVER,
    infiniband::IBLINKINFO,
    ns3::FORMAT,
    htsim::FORMAT,
    astra_sim::FORMAT,
    Format {
        name: "an htsim connection matrix",
        recognises: matrix::is_matrix,
        read: |source, _, notes| matrix::read(source, notes).map(Part::Flows),
    },
    Format {
        name: "an HPCC flow list",
        recognises: |source| hpcc::is_flow_list(source) && !ns3::has_links(source),
        read: |source, _, notes| hpcc::read(source, notes).map(Part::Flows),
    },
];

/// Parses a YAML file. `format` names the expected format in the error.
fn from_yaml<T: DeserializeOwned>(source: &Source, format: &Format) -> Result<T> {
    serde_saphyr::from_str(&without_paste_marks(&source.text)).map_err(|error| {
        let line = error.location().map_or(1, |place| place.line() as usize);
        let reason = error.without_snippet();
        source.fault(line, format!("cannot be read as {}: {reason}", format.name))
    })
}
