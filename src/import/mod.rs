//! Other tools' formats, a file each.

pub(crate) mod cluster;
pub(crate) mod delays;
pub(crate) mod kind;
pub(crate) mod launch;
pub(crate) mod nccl_log;
pub(crate) mod pasting;
mod source;
pub(crate) mod workloads;

pub(crate) use kind::Kind;
pub(crate) use source::{Source, ranges, some_of};
