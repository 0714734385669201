//! A self-contained page: the answer, then titled sections of text, tables and figures.
//! All text is escaped.

pub(crate) mod table;

use super::figure::Figure;
use crate::scenario::Scenario;
use minijinja::{Environment, Value, context};

pub(crate) struct Page {
    title: String,
    answer: String,
    warnings: Vec<String>,
    sections: Vec<Section>,
}

pub(crate) struct Section {
    title: String,
    is_folded: bool,
    blocks: Vec<Value>,
    figures: Vec<Figure>,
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

    /// The figures that stand alone, in their order.
    pub(crate) fn figures(&self) -> impl Iterator<Item = &Figure> {
        self.sections.iter().flat_map(|section| &section.figures)
    }

    pub(crate) fn render(self) -> String {
        let section = |section: Section| {
            context! {
                title => section.title,
                folded => section.is_folded,
                blocks => section.blocks,
            }
        };
        let page = context! {
            title => self.title,
            answer => self.answer.lines().map(str::to_owned).collect::<Vec<_>>(),
            warnings => self.warnings,
            sections => self.sections.into_iter().map(section).collect::<Vec<_>>(),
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
            figures: Vec::new(),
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
        self.with(context!(kind => "text", text => paragraph.into()))
    }

    /// Text in fixed width, with its lines kept.
    pub(crate) fn code(self, text: impl Into<String>) -> Self {
        self.with(context!(kind => "code", text => text.into()))
    }

    /// Columns whose cells start with a digit or sign are aligned to the right.
    pub(crate) fn table(
        self,
        header: &[impl AsRef<str>],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        let table::Layout {
            header,
            rows,
            numeric,
        } = table::Layout::new(header, rows);
        self.with(context!(kind => "table", header => header, rows => rows, numeric => numeric))
    }

    pub(crate) fn figure(mut self, figure: &Figure) -> Self {
        self.figures.push(figure.clone());
        self.with(
            context!(kind => "figure", svg => Value::from_safe_string(figure.svg().to_owned())),
        )
    }

    /// Figures shown one at a time, with a slider and a play button.
    pub(crate) fn frames(self, frames: &[Figure]) -> Self {
        let frames: Vec<Value> = frames
            .iter()
            .map(|frame| Value::from_safe_string(frame.svg().to_owned()))
            .collect();
        self.with(context!(kind => "frames", frames => frames))
    }

    fn with(mut self, block: Value) -> Self {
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
