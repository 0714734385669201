//! Models and recorded programs from other tools' files.

pub(crate) mod chakra;
pub(crate) mod flow_list;
pub(crate) mod hpcc;
pub(crate) mod htsim;
pub(crate) mod hugging_face;
pub(crate) mod msccl;
pub(crate) mod profiler;
pub(crate) mod sizes;
mod trace_builder;
