//! Files to a checked scenario: `include`, `--set` and the built-in presets.

mod aliases;
mod bounds;
pub(crate) mod builtin;
mod document;
mod draft;
pub(crate) mod file;
pub(crate) mod grid;
pub(crate) mod json;
mod named;
mod network;
pub(crate) mod quantity;
pub(crate) mod serde_error;
mod settings;
pub(crate) mod text;
mod traces;

pub(crate) use bounds::Bounds;
pub(crate) use draft::{Draft, Resolved};
#[cfg(feature = "cli")]
pub(crate) use settings::LISTS;

#[cfg(test)]
mod tests;
