//! The ways in which a run can end without an answer.

use std::fmt;

/// Why a scenario gave no answer.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// The scenario key at fault, from which `load` finds the file and line.
    key: Option<String>,
    place: Option<String>,
    is_out_of_range: bool,
    /// Whether `key` names an option of the command, and no key of the scenario.
    is_in_option: bool,
}

/// Whether the input or the simulated cluster is at fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is wrong or past a limit. The command line exits with 2.
    Input,
    /// The simulated job failed: retries used up, a deadlock or a partition. The command line
    /// exits with 3.
    JobFailed,
    /// The caller stopped the work from its progress callback. Nothing is at fault.
    Cancelled,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Whether the input or the simulated cluster is at fault.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Input,
            message: message.into(),
            key: None,
            place: None,
            is_out_of_range: false,
            is_in_option: false,
        }
    }

    /// Bad input in the setting `key`, such as `impairment.0.loss`.
    pub(crate) fn setting(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            key: Some(key.into()),
            ..Self::input(message)
        }
    }

    /// Bad input in a command's option. `name` is the option's field, such as `max_slowdown`.
    pub(crate) fn option(name: &str, message: impl Into<String>) -> Self {
        Self {
            is_in_option: true,
            ..Self::setting(name, message)
        }
    }

    /// Names the option at fault as the command line does.
    #[cfg(feature = "cli")]
    pub(crate) fn with_flag(mut self, flag_of: impl FnOnce(&str) -> Option<String>) -> Self {
        if self.is_in_option {
            self.key = self.key.map(|name| flag_of(&name).unwrap_or(name));
        }
        self
    }

    /// A setting whose value is past its own limits.
    pub(crate) fn out_of_range(key: &str, message: String) -> Self {
        Self {
            is_out_of_range: true,
            ..Self::setting(key, message)
        }
    }

    pub(crate) fn is_out_of_range(&self) -> bool {
        self.is_out_of_range
    }

    /// The error without its file and line.
    pub(crate) fn without_place(self) -> Self {
        Self {
            place: None,
            ..self
        }
    }

    pub(crate) fn job_failed(message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::JobFailed,
            ..Self::input(message)
        }
    }

    /// What a progress callback returns to stop the work.
    pub(crate) fn cancelled() -> Self {
        Self {
            kind: ErrorKind::Cancelled,
            ..Self::input("cancelled")
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.kind == ErrorKind::Cancelled
    }

    /// Says where the fault is, such as `cluster.toml:7`, unless that is known already.
    pub(crate) fn at(mut self, place: impl fmt::Display) -> Self {
        self.place.get_or_insert_with(|| place.to_string());
        self
    }

    /// Moves the key under a table, so that `size` becomes `workload.1.size`.
    pub(crate) fn under(mut self, table: &str) -> Self {
        self.key = self.key.map(|key| format!("{table}.{key}"));
        self
    }

    /// Adds warnings that may explain the error, and that would be lost with the result.
    pub(crate) fn with_notes(mut self, notes: &[String]) -> Self {
        for note in notes {
            self.message += &format!(" ({note})");
        }
        self
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The file and line, if they are known, and the message without them and without the key.
    #[cfg(feature = "cli")]
    pub(crate) fn place_and_reason(&self) -> (Option<&str>, &str) {
        (self.place.as_deref(), &self.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        if let Some(key) = &self.key {
            write!(f, "{}: ", short_key(key))?;
        }
        f.write_str(&self.message)
    }
}

/// A key as users write it: `impairment.loss` for `impairment.0.loss`.
pub(crate) fn short_key(key: &str) -> String {
    match key.splitn(3, '.').collect::<Vec<_>>()[..] {
        [table, "0", rest] => format!("{table}.{rest}"),
        _ => key.to_owned(),
    }
}

/// The candidate that `word` most likely misspells.
pub(crate) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    const MIN_LIKENESS: f64 = 0.6;
    // Such as `ports` and `switch_ports`. Only a slip of one letter is likelier.
    const SHARED_WORD_LIKENESS: f64 = 0.7;
    // A shorter word is part of too many candidates by chance.
    const MIN_PART_LENGTH: usize = 4;
    let word = word.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let by_edits = strsim::normalized_damerau_levenshtein(&word, &candidate);
        let is_part = word.len() >= MIN_PART_LENGTH && candidate.contains(&word);
        let has_word = |whole: &str, part: &str| {
            part.len() >= MIN_PART_LENGTH && whole.split('_').any(|own| own == part)
        };
        if has_word(&candidate, &word) || has_word(&word, &candidate) {
            by_edits.max(SHARED_WORD_LIKENESS)
        } else if is_part {
            by_edits.max(MIN_LIKENESS)
        } else {
            by_edits
        }
    };
    // Reversing the comparison, and taking the minimum, picks the first of equally good ones.
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(score, _)| *score >= MIN_LIKENESS)
        .min_by(|(a, _), (b, _)| b.total_cmp(a))
        .map(|(_, candidate)| candidate)
}
