//! Every command, as a request in and an owned result out.
//!
//! A command has a file with a `Request`, whose `execute` does the work. Its `Options` serve the
//! command line, HTTP and Python alike: their doc comments are the text of `--help`, their field
//! names are the keys of the JSON, and the command checks them. Nothing here knows of a
//! terminal: a front end follows the work, and may cancel it, through an [`Observer`].

pub(crate) mod accept;
pub(crate) mod bench;
pub(crate) mod calibrate;
pub(crate) mod catalogue;
pub(crate) mod compare;
pub(crate) mod design;
pub(crate) mod estimate;
pub(crate) mod explain;
pub(crate) mod formulas;
pub(crate) mod import;
pub(crate) mod layout;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod schema;
pub(crate) mod show;
pub(crate) mod sweep;

pub(crate) mod documents;
pub(crate) mod input;
pub(crate) mod observer;
pub(crate) mod runner;

#[cfg(test)]
mod tests;

use crate::report::fidelity::{self, WithEngine};
use crate::report::{self, html::distinct};
use crate::study::level::Fidelity;
use documents::InMemory;
use serde::Serialize;

pub(crate) use observer::Observer;

/// What a command found, in both of its forms.
#[derive(Debug, Clone)]
pub(crate) struct Report {
    /// In the order in which they arose, so that one may stand twice. The JSON has each once.
    pub(crate) warnings: Vec<String>,
    pub(crate) json: String,
    /// Names from users' files stand in this as they were written, control characters included.
    pub(crate) text: String,
}

impl Report {
    fn new(warnings: &[String], body: &impl Serialize, text: String) -> Self {
        Self {
            warnings: warnings.to_vec(),
            json: report::json(body, &distinct(warnings)),
            text,
        }
    }

    /// The report of many runs, whose text ends by naming their level.
    fn of_study(
        warnings: &[String],
        body: &impl Serialize,
        text: String,
        fidelity: &Fidelity,
    ) -> Self {
        let text = format!("{text}{}\n", fidelity::sentence(fidelity));
        Self::new(warnings, &WithEngine::new(body, fidelity), text)
    }

    /// The same for a text that programs read too, in which the level is a comment.
    fn of_commented_study(
        warnings: &[String],
        body: &impl Serialize,
        text: String,
        fidelity: &Fidelity,
    ) -> Self {
        Self::of_study(warnings, body, text + "# ", fidelity)
    }
}

/// How a command that ran to its end came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Done,
    /// A check or target was not met.
    NotMet,
}

impl Verdict {
    fn of_check(passed: bool) -> Self {
        if passed { Self::Done } else { Self::NotMet }
    }
}

/// The result of a command. It borrows nothing, so it may outlive the request and change threads.
#[derive(Debug, Clone)]
pub(crate) struct Output {
    pub(crate) report: Report,
    /// The pages and tables that were asked for in memory.
    pub(crate) documents: InMemory,
    pub(crate) verdict: Verdict,
}

impl Output {
    /// The result of a command that checks nothing and has no pages or tables.
    fn of(report: Report) -> Self {
        Self {
            report,
            documents: InMemory::default(),
            verdict: Verdict::Done,
        }
    }
}
