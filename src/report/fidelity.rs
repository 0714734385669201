//! How a study names its engine level.

use super::html::Section;
use crate::scenario::Level;
use crate::study::level::Fidelity;
use serde::Serialize;

/// A study's JSON, with `engine` as `run` has it.
#[derive(Serialize)]
pub(crate) struct WithEngine<'a, T> {
    #[serde(flatten)]
    body: &'a T,
    engine: Engine<'a>,
}

#[derive(Serialize)]
struct Engine<'a> {
    /// There is none if the user has named several.
    level: Option<Level>,
    caveats: &'a [String],
}

impl<'a, T> WithEngine<'a, T> {
    pub(crate) fn new(body: &'a T, fidelity: &'a Fidelity) -> Self {
        let engine = Engine {
            level: fidelity.level(),
            caveats: &fidelity.caveats,
        };
        Self { body, engine }
    }
}

/// A sentence such as `Simulated at the chunk level.`
pub(crate) fn sentence(fidelity: &Fidelity) -> String {
    let names: Vec<String> = fidelity.levels.iter().map(Level::to_string).collect();
    let levels = match &names[..] {
        [] => return "No simulation has finished.".to_owned(),
        [name] => format!("{name} level"),
        [others @ .., last] => format!("{} and {last} levels", others.join(", ")),
    };
    if fidelity.caveats.is_empty() {
        format!("Simulated at the {levels}.")
    } else {
        format!("Simulated at the {levels}; see the warnings for caveats.")
    }
}

pub(crate) fn section(fidelity: &Fidelity) -> Section {
    Section::new("Engine level").text(sentence(fidelity))
}
