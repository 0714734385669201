//! TOML with comments, written line by line.

use crate::import::cluster::Notes;
use crate::units::{Rate, significant};
use std::fmt::Display;

/// The column at which comments and long lists are wrapped.
pub(super) const WIDTH: usize = 120;

#[derive(Default)]
pub(super) struct Page {
    pub(super) text: String,
    pub(super) notes: Notes,
}

/// The optional keys of an entry in a `links` list, as TOML values.
#[derive(Default)]
pub(super) struct LinkKeys {
    pub(super) bandwidth: Option<String>,
    pub(super) latency: Option<String>,
    pub(super) count: Option<usize>,
}

impl Page {
    pub(super) fn line(&mut self, text: impl AsRef<str>) {
        self.text += text.as_ref();
        self.text.push('\n');
    }

    pub(super) fn set(&mut self, key: &str, value: impl Display) {
        self.line(format!("{key} = {value}"));
    }

    pub(super) fn comment(&mut self, text: &str) {
        let mut line = "#".to_owned();
        for word in text.split(|letter: char| letter.is_whitespace() || letter.is_control()) {
            if line.len() + word.len() >= WIDTH {
                self.line(line);
                line = "#  ".to_owned();
            }
            line = format!("{line} {word}");
        }
        self.line(line);
    }

    /// Writes a comment that the user also sees as a warning.
    pub(super) fn note(&mut self, note: String) {
        self.comment(&note);
        self.notes.push(note);
    }

    pub(super) fn assume(&mut self, what: impl Display) {
        self.note(format!("assumed: {what}"));
    }

    /// Writes an entry of a `links` list.
    pub(super) fn link(&mut self, from: &str, to: &str, keys: LinkKeys) {
        let mut entry = format!("between = [{}, {}]", quoted(from), quoted(to));
        if let Some(bandwidth) = keys.bandwidth {
            entry += &format!(", bandwidth = {bandwidth}");
        }
        if let Some(latency) = keys.latency {
            entry += &format!(", latency = {latency}");
        }
        if let Some(count) = keys.count {
            entry += &format!(", count = {count}");
        }
        self.line(format!("  {{ {entry} }},"));
    }
}

pub(super) fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A rate as a TOML string, in the bits per second in which networks are quoted.
pub(super) fn in_bits(rate: Rate) -> String {
    quoted(&rate.spelling())
}

/// A rate as a TOML string, in the bytes per second in which PCIe and NVLink are quoted.
pub(super) fn in_bytes(rate: Rate) -> String {
    quoted(&format!("{}GB/s", significant(rate.0 / 1e9, 6)))
}

/// A link's own value, unless it is the usual one, which the table sets for all links.
pub(super) fn unless_usual<T: PartialEq>(own: Option<T>, usual: Option<T>) -> Option<T> {
    if own == usual { None } else { own }
}
