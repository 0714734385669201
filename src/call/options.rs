//! Reads a call's options. Those here stand for what the command line takes as paths or as `--set`;
//! all others are the commands' own.

use crate::command::compare::Side;
use crate::command::runner;
use crate::error::Result;
use crate::load::{Draft, serde_error};
use crate::study::sweep::slurm::Program;
use serde::{Deserialize, de::DeserializeOwned};
use toml::Table;

pub(super) fn parse<T: DeserializeOwned>(options: Table) -> Result<T> {
    serde_path_to_error::deserialize(options).map_err(|error| serde_error::explain(&error))
}

/// Removes the options with these keys, and reads them.
pub(super) fn take<T: DeserializeOwned>(options: &mut Table, keys: &[&str]) -> Result<T> {
    let taken = keys
        .iter()
        .filter_map(|&key| Some((key.to_owned(), options.remove(key)?)));
    parse(taken.collect())
}

pub(super) fn take_runner(
    options: &mut Table,
    program: Option<Program>,
) -> Result<runner::Options> {
    Ok(runner::Options {
        program,
        ..take(options, &runner::Options::KEYS)?
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoOptions {}

/// What a run makes in memory.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RunDocuments {
    pub(super) html: bool,
    pub(super) timeline: bool,
    pub(super) tables: bool,
}

/// What a comparison calls its two scenarios.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Names {
    names: Option<[String; 2]>,
}

impl Names {
    pub(super) fn sides(self, [a, b]: [Draft; 2]) -> [Side; 2] {
        match self.names {
            Some([first, second]) => [Side::named(a, first), Side::named(b, second)],
            None => [a, b].map(Side::new),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Grid {
    /// Dotted keys with their values, beside those of the scenario's `[sweep]`.
    pub(super) grid: Table,
}
