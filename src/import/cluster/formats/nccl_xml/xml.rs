//! The XML in a file, and its elements' attributes.

use crate::error::{Error, Result};
use crate::import::source::{Source, excerpt, pattern};
use roxmltree::{Document, ParsingOptions};
use std::fmt::Display;

pub(super) type Element<'a> = roxmltree::Node<'a, 'a>;

const MAX_DEPTH: usize = 64;
const MAX_ELEMENTS: u32 = 100_000;
const MAX_COUNT: u32 = 100_000_000;

/// The XML without the text around it. Its lines keep their numbers.
pub(super) fn isolate(source: &Source) -> Result<String> {
    const CLOSING_TAG: &str = "</system>";
    let text = &source.text;
    let start = pattern!(r"<!--|<system")
        .find(text)
        .map_or(0, |found| found.start());
    let end = match text[start..].rfind(CLOSING_TAG) {
        Some(offset) => start + offset + CLOSING_TAG.len(),
        None => text.len(),
    };
    let xml = &text[start..end];
    if let Some(offset) = first_tag_too_deep(xml) {
        let line = text[..start + offset].lines().count();
        let message = format!("elements are nested past the limit of {MAX_DEPTH}");
        return Err(source.fault(line, message));
    }
    let lines_above = text[..start].matches('\n').count();
    Ok("\n".repeat(lines_above) + xml)
}

/// The end of the first tag that is nested too deeply for the parser's stack.
fn first_tag_too_deep(xml: &str) -> Option<usize> {
    let comment_or_tag = pattern!(r#"(?s)<!--.*?-->|<(?:[^<>"']|"[^"<]*"|'[^'<]*')*>"#);
    let mut depth = 0usize;
    for tag in comment_or_tag.find_iter(xml) {
        match tag.as_str().as_bytes() {
            [_, b'/', ..] => depth = depth.saturating_sub(1),
            [_, b'!' | b'?', ..] | [.., b'/', _] => {}
            _ => depth += 1,
        }
        if depth > MAX_DEPTH {
            return Some(tag.end());
        }
    }
    None
}

pub(super) fn parse<'a>(source: &Source, xml: &'a str) -> Result<Document<'a>> {
    use roxmltree::Error::{UnclosedRootNode, UnexpectedEndOfStream};
    let limits = ParsingOptions {
        nodes_limit: MAX_ELEMENTS,
        ..Default::default()
    };
    Document::parse_with_options(xml, limits).map_err(|error| {
        let line = match error {
            UnclosedRootNode | UnexpectedEndOfStream => source.last_line(),
            _ => error.pos().row as usize,
        };
        let message = format!("the XML is malformed ({error}); is the file cut off?");
        source.fault(line, message)
    })
}

/// An error on the line where `element` starts.
pub(super) fn fault(source: &Source, element: Element<'_>, message: impl Display) -> Error {
    let position = element.document().text_pos_at(element.range().start);
    source.fault(position.row as usize, message)
}

pub(super) fn children<'a>(
    parent: Element<'a>,
    name: &'static str,
) -> impl Iterator<Item = Element<'a>> {
    parent
        .children()
        .filter(move |child| child.has_tag_name(name))
}

pub(super) fn child<'a>(parent: Element<'a>, name: &'static str) -> Option<Element<'a>> {
    children(parent, name).next()
}

/// An attribute in hexadecimal, such as a bus id or a class, in lower case. It is empty if missing.
pub(super) fn hex(element: Element<'_>, name: &str) -> String {
    element.attribute(name).unwrap_or_default().to_lowercase()
}

/// An attribute that is a whole number, or `None` if it is missing or anything else.
pub(super) fn number(element: Element<'_>, name: &str) -> Option<u32> {
    element.attribute(name)?.parse().ok()
}

/// An attribute that must be a count. It is `None` if missing, or the 0 or -1 that means unknown.
pub(super) fn count(source: &Source, element: Element<'_>, name: &str) -> Result<Option<u32>> {
    let text = element.attribute(name).unwrap_or_default().trim();
    if matches!(text, "" | "0" | "-1") {
        return Ok(None);
    }
    match text.parse() {
        Ok(count @ 1..=MAX_COUNT) => Ok(Some(count)),
        Ok(count) => {
            let unit = if name == "speed" { " Mb/s" } else { "" };
            let message = format!(
                "{name}=\"{count}\" is past the limit of {MAX_COUNT}{unit}; correct it, or remove it"
            );
            Err(fault(source, element, message))
        }
        _ => {
            let message = format!("{name}=\"{}\" should be a whole number", excerpt(text));
            Err(fault(source, element, message))
        }
    }
}
