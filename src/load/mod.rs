//! Files to a checked scenario: `include`, `--set` and the built-in presets.

pub(crate) mod builtin;
mod document;
mod draft;
pub(crate) mod file;
pub(crate) mod grid;
mod named;
pub(crate) mod quantity;
mod serde_error;
mod settings;
pub(crate) mod text;

pub(crate) use draft::{Draft, Resolved};

#[cfg(test)]
mod tests;
