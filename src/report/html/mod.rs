//! A self-contained page: the answer, then titled sections of text, tables and figures.
//! All text is escaped.

pub(crate) mod table;

use super::figure::Figure;
use crate::scenario::Scenario;
use minijinja::{Environment, context, value::Serde};
use serde::Serialize;

pub(crate) struct Page {
    title: String,
    answer: String,
    warnings: Vec<String>,
    sections: Vec<Section>,
}

/// The web page shows these too, from their JSON.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Section {
    title: String,
    is_folded: bool,
    blocks: Vec<Block>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Block {
    Text { text: String },
    Code { text: String },
    Table(table::Layout),
    Figure(Figure),
    Frames { frames: Vec<Figure> },
}

impl Page {
    /// `answer` stands first, in large type; each of its lines is a paragraph.
    pub(crate) fn new(title: impl Into<String>, answer: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            answer: answer.into(),
            warnings: Vec::new(),
            sections: Vec::new(),
        }
    }

    pub(crate) fn warnings(mut self, warnings: &[String]) -> Self {
        self.warnings = distinct(warnings);
        self
    }

    pub(crate) fn section(self, section: Section) -> Self {
        self.sections([section])
    }

    pub(crate) fn sections(mut self, sections: impl IntoIterator<Item = Section>) -> Self {
        self.sections.extend(sections);
        self
    }

    pub(crate) fn answer(&self) -> &str {
        &self.answer
    }

    pub(crate) fn all_sections(&self) -> &[Section] {
        &self.sections
    }

    pub(crate) fn render(self) -> String {
        let page = context! {
            title => self.title,
            answer => self.answer.lines().map(str::to_owned).collect::<Vec<_>>(),
            warnings => self.warnings,
            sections => Serde(self.sections),
            version => env!("CARGO_PKG_VERSION"),
        };
        // MiniJinja escapes values because the template's name ends in `.html`.
        let html =
            Environment::new().render_named_str("page.html", include_str!("page.html"), page);
        html.expect("the built-in template suits its context")
    }
}

/// Each text once, in the order of first mention.
pub(crate) fn distinct(texts: &[String]) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    texts
        .iter()
        .filter(|text| seen.insert(*text))
        .cloned()
        .collect()
}

impl Section {
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            is_folded: false,
            blocks: Vec::new(),
        }
    }

    /// The resolved scenario, folded.
    pub(crate) fn scenario(title: impl Into<String>, scenario: &Scenario) -> Self {
        Self::new(title)
            .folded()
            .code(super::show::settings(scenario))
    }

    /// Keeps the section closed until the reader opens it.
    pub(crate) fn folded(self) -> Self {
        Self {
            is_folded: true,
            ..self
        }
    }

    pub(crate) fn text(self, paragraph: impl Into<String>) -> Self {
        self.with(Block::Text {
            text: paragraph.into(),
        })
    }

    /// Text in fixed width, with its lines kept.
    pub(crate) fn code(self, text: impl Into<String>) -> Self {
        self.with(Block::Code { text: text.into() })
    }

    /// Columns whose cells start with a digit or sign are aligned to the right.
    pub(crate) fn table(
        self,
        header: &[impl AsRef<str>],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        self.with(Block::Table(table::Layout::new(header, rows)))
    }

    pub(crate) fn figure(self, figure: &Figure) -> Self {
        self.with(Block::Figure(figure.clone()))
    }

    /// Figures shown one at a time, with a slider and a play button.
    pub(crate) fn frames(self, frames: &[Figure]) -> Self {
        self.with(Block::Frames {
            frames: frames.to_vec(),
        })
    }

    /// The figures that stand alone, in their order.
    #[cfg(feature = "python")]
    pub(crate) fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Figure(figure) => Some(figure),
            _ => None,
        })
    }

    fn with(mut self, block: Block) -> Self {
        self.blocks.push(block);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_everywhere() {
        let tag = "<b>";
        let section = Section::new(tag)
            .text(tag)
            .code(tag)
            .table(&[tag], [vec![tag.to_owned()]]);
        let html = Page::new(tag, tag)
            .warnings(&[tag.to_owned()])
            .section(section)
            .render();
        assert!(!html.contains(tag));
        // The title stands twice.
        assert_eq!(html.matches("&lt;b&gt;").count(), 9);
    }
}
