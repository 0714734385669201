//! The flags of a command line, which remember whether they have been read.

use super::shell::{shown, unresolved_name};
use crate::error::{Error, Result};
use crate::import::Source;
use crate::import::source::excerpt;
use std::cell::Cell;
use std::str::FromStr;

struct Flag {
    /// Without its dashes, and with `-` for `_`.
    name: String,
    values: Vec<String>,
    is_read: Cell<bool>,
}

pub(super) struct Arguments<'a> {
    source: &'a Source,
    /// The line of the command.
    line: usize,
    flags: Vec<Flag>,
    /// Unresolved words that may hold more flags.
    pub(super) unresolved: Vec<String>,
}

/// A quote that is left belongs to a command inside the command, as in `bash -c "..."`.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let words = lines.flat_map(str::split_whitespace);
    let unquoted = words.map(|word| word.trim_matches(['"', '\'', '\\']));
    unquoted.filter(|word| !word.is_empty())
}

impl<'a> Arguments<'a> {
    pub(super) fn new<'w>(
        source: &'a Source,
        line: usize,
        words: impl Iterator<Item = &'w str>,
    ) -> Self {
        let mut flags: Vec<Flag> = Vec::new();
        let mut unresolved = Vec::new();
        for word in words {
            let word = word.trim_end_matches([';', '"', '\'']);
            let name = word.strip_prefix("--");
            match (name, flags.last_mut()) {
                (Some(name), _) => {
                    let (name, value) = name
                        .split_once('=')
                        .map_or((name, None), |(a, b)| (a, Some(b)));
                    let value = value.map(|value| value.trim_matches(['"', '\'']).to_owned());
                    flags.push(Flag {
                        name: name.replace('_', "-"),
                        values: Vec::from_iter(value),
                        is_read: Cell::new(false),
                    });
                }
                (None, Some(flag)) => {
                    let name = unresolved_name(word).filter(|name| *name == shown(word));
                    let may_hold_flags = |name: &String| {
                        let name = name.to_lowercase();
                        !flag.values.is_empty()
                            || ["arg", "opt", "flag", "extra"]
                                .iter()
                                .any(|part| name.contains(part))
                    };
                    match name.filter(may_hold_flags) {
                        Some(name) => unresolved.push(name),
                        None => flag.values.push(word.to_owned()),
                    }
                }
                (None, None) => unresolved.extend(unresolved_name(word)),
            }
        }
        Self {
            source,
            line,
            flags,
            unresolved,
        }
    }

    /// An error at the last line that has the flag, or else at the command.
    pub(super) fn fault(&self, name: &str, message: impl std::fmt::Display) -> Error {
        let flag = format!("--{name}");
        let has_flag = |(_, text): &(usize, &str)| {
            let text = text.replace('_', "-");
            text.split([' ', '\t', '=', '"']).any(|word| word == flag)
        };
        let line = self.source.lines().filter(has_flag).last();
        let line = line.map_or(self.line, |(line, _)| line);
        self.source.fault(line, format!("{flag} {message}"))
    }

    /// The values of the flag's last use.
    pub(super) fn values(&self, name: &str) -> Option<&[String]> {
        let uses = self.flags.iter().filter(|flag| flag.name == name);
        let last = uses.inspect(|flag| flag.is_read.set(true)).last()?;
        Some(&last.values)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.values(name).is_some()
    }

    /// Whether any of the flags is given. All of them count as read.
    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().filter(|name| self.has(name)).count() > 0
    }

    /// The flag's values, joined by spaces.
    pub(super) fn text(&self, name: &str) -> Result<Option<String>> {
        let Some(values) = self.values(name) else {
            return Ok(None);
        };
        let text = values.join(" ");
        if let Some(missing) = unresolved_name(&text) {
            let message = format!(
                "needs `{missing}`, which the script does not resolve; give it a plain value in the script"
            );
            return Err(self.fault(name, message));
        }
        if text.is_empty() {
            return Err(self.fault(name, "lacks its value"));
        }
        Ok(Some(text))
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            let message = || format!("has `{}`; write a whole number", excerpt(&text));
            text.parse().map_err(|_| self.fault(name, message()))
        };
        self.text(name)?.map(parse).transpose()
    }

    /// A number from 1 to about a billion.
    pub(super) fn count(&self, name: &str) -> Result<Option<u32>> {
        match self.number(name)? {
            Some(count) if !(1..=1 << 30).contains(&count) => {
                Err(self.fault(name, format!("is {count}; write a count from 1 to 2^30")))
            }
            count => Ok(count),
        }
    }

    pub(super) fn required(&self, name: &str) -> Result<u32> {
        let message = match &self.unresolved[..] {
            [] => "is missing; add it to the arguments".to_owned(),
            names => format!(
                "is missing, and the script does not resolve {}",
                names.join(", ")
            ),
        };
        self.count(name)?.ok_or_else(|| self.fault(name, message))
    }

    /// The meaning of the flag's value.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let find = |text: String| {
            let found = choices.iter().find(|(word, _)| *word == text);
            found.map(|&(_, meaning)| meaning).ok_or_else(|| {
                let known = Vec::from_iter(choices.iter().map(|(word, _)| *word)).join(", ");
                self.fault(
                    name,
                    format!("has `{}`; write one of {known}", excerpt(&text)),
                )
            })
        };
        self.text(name)?.map(find).transpose()
    }

    pub(super) fn unread(&self) -> impl Iterator<Item = &str> {
        let unread = self.flags.iter().filter(|flag| !flag.is_read.get());
        unread.map(|flag| flag.name.as_str())
    }
}
