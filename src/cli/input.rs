//! The arguments that name files to read. The path `-` stands for standard input.

use crate::command::input::Input;
use crate::error::{Error, Result};
use crate::load::{Draft, text};
use std::path::{Path, PathBuf};

const STDIN: &str = "standard input";

/// Other tools' files, for a command that may read a `scenario` too.
pub(super) fn inputs(paths: Vec<PathBuf>, scenario: Option<&Path>) -> Result<Vec<Input>> {
    refuse_stdin_twice(paths.iter().map(PathBuf::as_path).chain(scenario))?;
    Ok(paths.into_iter().map(input).collect())
}

pub(super) fn refuse_stdin_twice<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    if paths.into_iter().filter(|path| is_stdin(path)).count() > 1 {
        return Err(Error::input(
            "`-` is given twice, and standard input can be read only once",
        ));
    }
    Ok(())
}

pub(super) fn open_scenario(name: &Path) -> Result<Draft> {
    if !is_stdin(name) {
        return Draft::open(name);
    }
    let bytes = text::read_bytes(std::io::stdin(), STDIN)?;
    if bytes.trim_ascii().is_empty() {
        let message = "is empty; did the command before the pipe fail?";
        return Err(Error::input(message).at(STDIN));
    }
    Draft::from_decoded(STDIN, &text::decode(&bytes, STDIN)?)
}

fn input(path: PathBuf) -> Input {
    if is_stdin(&path) {
        Input::Stream {
            name: STDIN.to_owned(),
            reader: Box::new(std::io::stdin()),
        }
    } else {
        Input::File(path)
    }
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}
