//! The text of a file from another tool, and errors that point into it.

use crate::error::Error;
use std::fmt::Display;

/// A regular expression that is compiled at its first use.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new($text).expect("the pattern is a constant")
        });
        &*PATTERN
    }};
}
pub(super) use pattern;

pub(crate) struct Source {
    pub(crate) name: String,
    pub(super) text: String,
    /// It is set if some of the file's bytes could not be decoded.
    pub(super) encoding_warning: Option<String>,
}

impl Source {
    /// Drops terminal escapes, also where a pager has spelled them out or lost their first byte,
    /// and undoes a word processor's dashes and quotes.
    pub(crate) fn new(name: String, text: &str, encoding_warning: Option<String>) -> Self {
        let escapes = pattern!(
            r"(?:\x1b|\^\[|ESC|␛)\[[0-9;?]*[A-Za-z]|\[[0-9;]{1,8}m|[\u{feff}\u{200b}\x1a]"
        );
        let text = escapes
            .replace_all(text, "")
            .replace(['–', '−'], "-")
            .replace(['“', '”'], "\"")
            .replace(['‘', '’'], "'");
        Self {
            name,
            text,
            encoding_warning,
        }
    }

    /// Each line with its number, which starts from 1.
    pub(super) fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.text.lines())
    }

    /// Each line that has text before any `#`, trimmed to that text, with the line's number.
    pub(super) fn uncommented_lines(&self) -> impl Iterator<Item = (usize, &str)> {
        self.lines()
            .map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()))
            .filter(|(_, line)| !line.is_empty())
    }

    /// The number of the last line that is not blank.
    pub(super) fn last_line(&self) -> usize {
        self.text.trim_end().lines().count().max(1)
    }

    /// An error that names this file and a line in it.
    pub(super) fn fault(&self, line: usize, message: impl Display) -> Error {
        Error::input(message.to_string()).at(format!("{}:{line}", self.name))
    }
}

/// Whether a line is a code fence or an empty shell prompt, as is often pasted below a file.
pub(super) fn is_fence_or_prompt(line: &str) -> bool {
    pattern!(r"^```|^\S*[$>]$").is_match(line)
}

/// Enough of a line or word to recognise it in a message.
pub(super) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 60;
    let text = text.trim();
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// The first few names, and how many more there are.
pub(crate) fn some_of<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 5;
    let mut names = names.into_iter();
    let shown: Vec<String> = names
        .by_ref()
        .take(SHOWN)
        .map(|name| excerpt(&name.to_string()))
        .collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Writes rising indices as `workload.nodes` takes them, such as `0-3,8`.
pub(crate) fn ranges(indices: &[usize]) -> String {
    let span = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    indices
        .chunk_by(|a, b| a + 1 == *b)
        .map(span)
        .collect::<Vec<_>>()
        .join(",")
}
