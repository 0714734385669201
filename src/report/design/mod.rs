//! What `design` shows and writes.

mod figures;
mod json;
mod purchase;
mod tables;
mod words;

pub(crate) use json::fabric_json;

use super::fidelity;
use super::html::{Page, Section, table};
use super::words::counted;
use crate::study::design::{Design, Entry, Ranking};
use crate::study::level::Fidelity;
use std::path::Path;
use tables::Table;

const PAGE: &str = "report.html";
const CANDIDATES: &str = "candidates.csv";

/// Whether a design may write a file of this name.
pub(crate) fn is_output(name: &str) -> bool {
    [PAGE, CANDIDATES].contains(&name) || figures::NAMES.contains(&name)
}

pub(crate) struct Answer<'a> {
    design: &'a Design,
    ranking: &'a Ranking,
    choice: &'a Entry,
    fastest: &'a Entry,
    /// One entry for each piece of hardware, the cheapest first.
    hardware: Vec<&'a Entry>,
}

impl<'a> Answer<'a> {
    pub(crate) fn new(design: &'a Design) -> Self {
        Self {
            design,
            ranking: &design.ranking,
            choice: design.ranking.choice(),
            fastest: design.ranking.fastest(),
            hardware: design.ranking.hardware(),
        }
    }

    fn has_prices(&self) -> bool {
        self.choice.candidate.inventory.network_cost.is_some()
    }

    fn is_on_frontier(&self, entry: &Entry) -> bool {
        self.ranking
            .is_on_frontier(entry, |candidate| candidate.outlay())
    }

    /// The level of the search, and the caveats on the two runs that the choice rests on.
    pub(crate) fn fidelity(&self) -> Fidelity {
        Fidelity::of_all([&self.choice.trial.fidelity, &self.fastest.trial.fidelity])
    }

    pub(crate) fn text(&self, folder: Option<&Path>) -> String {
        let mut text = self.verdict().join("\n") + "\n";
        text += &format!("\n{}", self.purchase().finish());
        let frontier = self.shortlist();
        for Table {
            title,
            header,
            rows,
            ..
        } in [self.bill(), frontier].into_iter().chain(self.details())
        {
            text += &format!("\n{title}\n{}", table::plain(&header, &rows));
        }
        text += &format!("\n{}\n", self.method());
        if let Some(folder) = folder {
            text += &format!(
                "Wrote {}, its figures and {CANDIDATES}.\n",
                folder.join(PAGE).display()
            );
        }
        text
    }

    /// Whether the hardware of an entry belongs in the first table.
    fn is_shortlisted(&self, entry: &Entry) -> bool {
        let stressed = &self.design.stressed;
        self.ranking.routings_of(entry).any(|one| {
            self.is_on_frontier(one)
                || self.ranking.is_best_of_kind(one)
                || stressed
                    .iter()
                    .any(|rival| rival.name == one.candidate.name)
        })
    }

    fn shortlist(&self) -> Table {
        let title = "The frontier, the closest rivals, and the best of each kind";
        self.candidates(title, |entry| self.is_shortlisted(entry))
    }

    pub(crate) fn page(&self) -> Page {
        let gpus = counted(self.design.chosen.gpus(), "GPU");
        let mut purchase = Section::new("What is bought, and for what")
            .table(&["", ""], self.purchase().into_rows());
        if let Some(figure) = self.cabling() {
            purchase = purchase.figure(&figure);
        }
        let mut figures = self.frontiers().into_iter().map(|(_, figure)| figure);
        let mut frontier = Section::new("The alternatives").text(
            "A fabric is on the line if no other simulated fabric is both cheaper and faster. \
             Error bars are 95% intervals, for the fabrics that had several repeats.",
        );
        if let Some(figure) = figures.next() {
            frontier = frontier.figure(&figure);
        }
        let power = figures.next().map(|figure| {
            if self.has_one_frontier() {
                Section::new("By power, the same fabrics are on the frontier")
                    .folded()
                    .figure(&figure)
            } else {
                Section::new("The frontier by power").figure(&figure)
            }
        });
        let others = self.candidates("The other fabrics", |entry| !self.is_shortlisted(entry));
        let Table {
            header, rows, note, ..
        } = self.shortlist();
        Page::new(
            format!("Which fabric for {gpus}"),
            self.verdict().join("\n"),
        )
        .section(purchase)
        .section(self.bill().section())
        .section(frontier.table(&header, rows).text(note))
        .sections(power)
        .sections(self.details().into_iter().map(Table::section))
        .section(fidelity::section(&self.fidelity()).text(self.method()))
        .sections((!others.rows.is_empty()).then(|| others.section().folded()))
        .sections(self.skipped().map(|table| table.section().folded()))
        .section(Section::scenario(
            "The scenario on the chosen fabric",
            &self.design.chosen,
        ))
    }

    /// Each file's name and contents.
    pub(crate) fn files(&self, page: Page) -> Vec<(String, String)> {
        let mut files = vec![
            (PAGE.to_owned(), page.render()),
            (CANDIDATES.to_owned(), self.csv()),
        ];
        for (name, figure) in self.figures() {
            files.push((name.to_owned(), figure.svg().to_owned()));
        }
        files
    }
}
