//! One TOML file, with the line of each key.

use crate::error::{Error, Result};
use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc};
use toml::de::{DeTable, DeValue};

/// Where settings come from.
#[derive(Debug)]
pub(super) struct Source {
    /// A path, a built-in name or a command-line flag.
    pub(super) name: String,
    /// What relative paths in it start from.
    pub(super) folder: PathBuf,
    pub(super) is_builtin: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Origin {
    pub(super) source: Arc<Source>,
    pub(super) line: Option<usize>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.name)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Debug)]
pub(super) struct Document {
    pub(super) table: toml::Table,
    pub(super) source: Arc<Source>,
    /// By dotted key, such as `fabric.links.3.between`.
    lines: BTreeMap<String, usize>,
}

impl Document {
    pub(super) fn parse(text: &str, source: Source) -> Result<Self> {
        let text = &super::text::without_paste_marks(text);
        let line_starts: Vec<usize> = text
            .match_indices('\n')
            .map(|(offset, _)| offset + 1)
            .collect();
        let line_of = |offset: usize| line_starts.partition_point(|&start| start <= offset) + 1;
        let complain = |error: toml::de::Error| {
            let line = error.span().map_or(1, |span| line_of(span.start));
            let shown: String = text
                .lines()
                .nth(line - 1)
                .unwrap_or_default()
                .trim()
                .chars()
                .take(100)
                .collect();
            let hint = match shown.contains('=') {
                true => "text and quantities go in straight quotes, as in size = \"1GiB\"",
                false => "write key = value, and put # before a title or comment",
            };
            Error::input(format!(
                "not valid TOML: {} in `{shown}`; {hint}",
                error.message()
            ))
            .at(format_args!("{}:{line}", source.name))
        };
        let spanned = DeTable::parse(text).map_err(complain)?;
        let mut lines = BTreeMap::new();
        for (key, value) in spanned.get_ref() {
            note_lines(
                key.get_ref().to_string(),
                key.span().start,
                value.get_ref(),
                &line_of,
                &mut lines,
            );
        }
        let table =
            serde::Deserialize::deserialize(toml::Deserializer::from(spanned)).map_err(complain)?;
        Ok(Self {
            table,
            source: Arc::new(source),
            lines,
        })
    }

    pub(super) fn origin(&self, key: &str) -> Origin {
        Origin {
            source: Arc::clone(&self.source),
            line: self.lines.get(key).copied(),
        }
    }
}

fn note_lines(
    path: String,
    offset: usize,
    value: &DeValue<'_>,
    line_of: &impl Fn(usize) -> usize,
    lines: &mut BTreeMap<String, usize>,
) {
    match value {
        DeValue::Table(table) => {
            for (key, value) in table {
                note_lines(
                    format!("{path}.{}", key.get_ref()),
                    key.span().start,
                    value.get_ref(),
                    line_of,
                    lines,
                );
            }
        }
        DeValue::Array(items) => {
            for (index, item) in items
                .iter()
                .enumerate()
                .filter(|(_, item)| item.get_ref().is_table())
            {
                note_lines(
                    format!("{path}.{index}"),
                    item.span().start,
                    item.get_ref(),
                    line_of,
                    lines,
                );
            }
        }
        _ => {}
    }
    lines.insert(path, line_of(offset));
}
