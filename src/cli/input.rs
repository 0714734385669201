//! The arguments that name other tools' files.

use crate::command::input::Input;
use crate::error::{Error, Result};
use std::path::{Path, PathBuf};

/// The path `-` stands for standard input.
pub(super) fn inputs(paths: Vec<PathBuf>) -> Result<Vec<Input>> {
    if paths.iter().filter(|path| is_stdin(path)).count() > 1 {
        return Err(Error::input(
            "`-` is given twice, and standard input can be read only once",
        ));
    }
    Ok(paths.into_iter().map(input).collect())
}

fn input(path: PathBuf) -> Input {
    if is_stdin(&path) {
        Input::Stream {
            name: "standard input".to_owned(),
            reader: Box::new(std::io::stdin()),
        }
    } else {
        Input::File(path)
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}
