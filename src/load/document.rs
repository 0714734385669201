//! One scenario file, with the line of each key if it is TOML.

use super::json::Json;
use super::text;
use crate::error::{Error, Result};
use crate::import::kind::{Kind, SCENARIO};
use serde::{Deserialize, Serialize};
use std::{char::REPLACEMENT_CHARACTER, collections::BTreeMap, fmt, path::PathBuf, sync::Arc};
use toml::de::{DeTable, DeValue};

const BROKEN_BYTE: &str = "has a byte that is not UTF-8; save the file as UTF-8";

/// Where settings come from.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Source {
    /// A path, a built-in name or a command-line flag.
    pub(super) name: String,
    /// The folder from which the source's relative paths start.
    pub(super) folder: PathBuf,
    pub(super) is_builtin: bool,
}

impl Source {
    /// A source that is not a file. Its relative paths start from the working folder.
    pub(super) fn named(name: String) -> Self {
        Self {
            name,
            folder: PathBuf::new(),
            is_builtin: false,
        }
    }
}

/// Where one setting was made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    pub(super) source: Arc<Source>,
    pub(super) line: Option<usize>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.name)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Document {
    pub(super) table: toml::Table,
    pub(super) source: Arc<Source>,
    /// The line of each dotted key, such as `fabric.links.3.between`.
    lines: BTreeMap<String, usize>,
}

impl Document {
    /// Parses a decoded file. A byte that could not be decoded is allowed only in a comment.
    pub(super) fn parse_file(text: &text::Text, source: Source) -> Result<Self> {
        let document = Self::parse(&text.content, source)?;
        if text.has_broken_bytes()
            && let Some(key) = key_with_broken_byte(&document.table)
        {
            let origin = document.origin(&key);
            return Err(Error::setting(key, BROKEN_BYTE).at(origin));
        }
        Ok(document)
    }

    pub(super) fn parse(text: &str, source: Source) -> Result<Self> {
        let name = source.name.clone();
        let parsed = Self::parse_toml_or_json(text, source);
        // Another tool's JSON parses as a table of settings, all of them unknown.
        let may_be_other = match &parsed {
            Ok(document) => {
                let has_key = |key| document.table.contains_key(key);
                let is_json = text.trim_start().starts_with('{');
                is_json
                    && !["include", "node", "fabric", "workload"]
                        .into_iter()
                        .any(has_key)
            }
            Err(_) => true,
        };
        if may_be_other && let Some(kind) = Kind::instead_of(Some(SCENARIO), text) {
            return Err(kind.misplaced().at(name));
        }
        parsed
    }

    fn parse_toml_or_json(text: &str, source: Source) -> Result<Self> {
        let text = text::tidied(text);
        // TOML cannot start with a brace.
        if text.trim_start().starts_with('{') {
            return Self::parse_json(&text, source);
        }
        let mut index = LineIndex::new(&text);
        let spanned = DeTable::parse(&text).map_err(|error| index.syntax_error(&error, &source))?;
        for (key, value) in spanned.get_ref() {
            index.add(key.get_ref().to_string(), key.span().start, value.get_ref());
        }
        let table = Deserialize::deserialize(toml::Deserializer::from(spanned))
            .map_err(|error| index.syntax_error(&error, &source))?;
        Ok(Self {
            table,
            source: Arc::new(source),
            lines: index.lines,
        })
    }

    fn parse_json(text: &str, source: Source) -> Result<Self> {
        let Json(value) = serde_json::from_str(text).map_err(|error| {
            let hint = "JSON takes straight double quotes, and no comments or trailing commas";
            Error::input(format!("not valid JSON: {error}; {hint}")).at(format_args!(
                "{}:{}",
                source.name,
                error.line()
            ))
        })?;
        let Some(toml::Value::Table(table)) = value else {
            unreachable!("JSON that starts with a brace is an object");
        };
        Ok(Self {
            table,
            source: Arc::new(source),
            lines: BTreeMap::new(),
        })
    }

    pub(super) fn origin(&self, key: &str) -> Origin {
        Origin {
            source: Arc::clone(&self.source),
            line: self.lines.get(key).copied(),
        }
    }
}

/// The first dotted key that has U+FFFD in its name or its value.
fn key_with_broken_byte(table: &toml::Table) -> Option<String> {
    table.iter().find_map(|(key, value)| {
        if key.contains(REPLACEMENT_CHARACTER) {
            return Some(key.clone());
        }
        Some(format!("{key}{}", path_to_broken_byte(value)?))
    })
}

/// The rest of the dotted key that leads from `value` to a U+FFFD, such as `.0.name`.
fn path_to_broken_byte(value: &toml::Value) -> Option<String> {
    match value {
        toml::Value::String(text) => text.contains(REPLACEMENT_CHARACTER).then(String::new),
        toml::Value::Table(table) => Some(format!(".{}", key_with_broken_byte(table)?)),
        toml::Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let path = path_to_broken_byte(item)?;
            Some(if item.is_table() {
                format!(".{index}{path}")
            } else {
                path
            })
        }),
        _ => None,
    }
}

/// Turns the parser's byte offsets into line numbers.
struct LineIndex<'a> {
    text: &'a str,
    /// The offsets at which the second and later lines start.
    line_starts: Vec<usize>,
    /// The line of each dotted key that has been added.
    lines: BTreeMap<String, usize>,
}

impl<'a> LineIndex<'a> {
    fn new(text: &'a str) -> Self {
        let line_starts = text
            .match_indices('\n')
            .map(|(offset, _)| offset + 1)
            .collect();
        Self {
            text,
            line_starts,
            lines: BTreeMap::new(),
        }
    }

    fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) + 1
    }

    /// Adds the key `path`, which stands at `offset`, and all keys in its value.
    fn add(&mut self, path: String, offset: usize, value: &DeValue<'_>) {
        match value {
            DeValue::Table(table) => {
                for (key, value) in table {
                    let path = format!("{path}.{}", key.get_ref());
                    self.add(path, key.span().start, value.get_ref());
                }
            }
            DeValue::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    if item.get_ref().is_table() {
                        self.add(format!("{path}.{index}"), item.span().start, item.get_ref());
                    }
                }
            }
            _ => {}
        }
        self.lines.insert(path, self.line_at(offset));
    }

    fn syntax_error(&self, error: &toml::de::Error, source: &Source) -> Error {
        const MAX_SHOWN: usize = 100;
        let line = error.span().map_or(1, |span| self.line_at(span.start));
        let whole_line = self.text.lines().nth(line - 1).unwrap_or_default();
        let shown: String = whole_line.trim().chars().take(MAX_SHOWN).collect();
        let before_comment = whole_line.split('#').next().unwrap_or_default();
        if before_comment.contains(REPLACEMENT_CHARACTER) {
            return Error::input(format!("`{shown}` {BROKEN_BYTE}"))
                .at(format_args!("{}:{line}", source.name));
        }
        let hint = if shown.contains('=') {
            "text and quantities go in straight quotes, as in size = \"1GiB\""
        } else {
            "write key = value, and put # before a title or comment"
        };
        let message = format!("not valid TOML: {} in `{shown}`; {hint}", error.message());
        Error::input(message).at(format_args!("{}:{line}", source.name))
    }
}
