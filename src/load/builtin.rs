//! The scenarios that are built into the binary.

use include_dir::{Dir, include_dir};

static TOPOLOGIES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/topologies");
static EXPERIMENTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/experiments");

#[derive(Debug, Clone, Copy)]
pub(crate) struct Builtin {
    pub(crate) name: &'static str,
    pub(crate) is_experiment: bool,
    pub(crate) text: &'static str,
}

impl Builtin {
    pub(crate) fn description(&self) -> String {
        let table = self.text.parse::<toml::Table>().unwrap_or_default();
        table
            .get("description")
            .and_then(toml::Value::as_str)
            .unwrap_or_default()
            .to_owned()
    }
}

/// The topologies, and then the experiments.
pub(crate) fn all() -> impl Iterator<Item = Builtin> {
    in_folder(&TOPOLOGIES, false).chain(in_folder(&EXPERIMENTS, true))
}

fn in_folder(folder: &'static Dir<'static>, is_experiment: bool) -> impl Iterator<Item = Builtin> {
    folder.files().filter_map(move |file| {
        Some(Builtin {
            name: file.path().to_str()?.strip_suffix(".toml")?,
            is_experiment,
            text: file.contents_utf8()?,
        })
    })
}

pub(super) fn find(name: &str) -> Option<Builtin> {
    let name = name.to_lowercase().replace(['_', ' '], "-");
    all().find(|builtin| builtin.name == name)
}
