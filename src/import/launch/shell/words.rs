//! Expands the quotes, variables and substitutions in a word.

use super::{MAX_BYTES, Shell, children, named_children};
use crate::import::source::{excerpt, pattern};
use tree_sitter::Node;

/// The variable that holds a function's arguments.
pub(super) const ARGUMENTS: &str = "@";
/// These characters of Unicode's private area enclose an unresolved name, and stand for its spaces.
const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';
const SPACE: &str = "\u{e002}";

/// Stands in a word for text that the script does not give.
pub(super) fn unresolved(name: &str) -> String {
    let name = excerpt(name).replace(char::is_whitespace, SPACE);
    format!("{OPEN}{name}{CLOSE}")
}

/// The first variable or command whose text is missing from `text`.
pub(in crate::import::launch) fn unresolved_name(text: &str) -> Option<String> {
    let (_, rest) = text.split_once(OPEN)?;
    Some(shown(rest.split(CLOSE).next()?))
}

/// The text for a message.
pub(in crate::import::launch) fn shown(text: &str) -> String {
    text.replace([OPEN, CLOSE], "").replace(SPACE, " ")
}

/// Joins continued lines, and drops the backslash before a special character.
fn unescaped(text: &str) -> String {
    let escapes = pattern!(r#"\\(?:\n|([$"`\\ ()|*]))"#);
    escapes.replace_all(text, "$1").into_owned()
}

impl<'a> Shell<'a> {
    /// The elements of an array are joined by spaces.
    pub(super) fn expand(&mut self, node: Node<'a>) -> String {
        let source = self.source_of(node);
        let text = self.limited(|shell| match node.kind() {
            "raw_string" => source.trim_matches('\'').to_owned(),
            "string" => shell.expand_between(node, 1),
            "concatenation" | "command_name" | "heredoc_body" => shell.expand_between(node, 0),
            "simple_expansion" | "expansion" => {
                let value = shell.parameter(node);
                value.unwrap_or_else(|| unresolved(source))
            }
            "arithmetic_expansion" => shell.calculate(node),
            "command_substitution" => {
                let output = shell.output_of(node);
                output.unwrap_or_else(|| unresolved(source))
            }
            _ => unescaped(source),
        });
        self.is_past_limit |= text.len() > MAX_BYTES;
        text
    }

    /// The node's text without `quotes` bytes at each end, with its parts expanded.
    fn expand_between(&mut self, node: Node<'a>, quotes: usize) -> String {
        let mut text = String::new();
        let mut done = node.start_byte() + quotes;
        let plain = |range| unescaped(self.text.get(range).unwrap_or_default());
        for part in named_children(node) {
            // A part may start with the blanks before it.
            let blanks = self.source_of(part).len() - self.source_of(part).trim_start().len();
            let is_literal = part.kind().ends_with("content");
            text += &plain(done..part.start_byte() + if is_literal { 0 } else { blanks });
            text += &self.expand(part);
            done = part.end_byte();
        }
        text + &plain(done..node.end_byte() - quotes)
    }

    /// A variable that the script has not set has no value.
    pub(super) fn value_of(&mut self, name: Node<'a>) -> Option<String> {
        if name.kind() == "subscript" {
            let index = name.child_by_field_name("index")?;
            let place = match self.source_of(index) {
                "@" | "*" => None,
                _ => Some(usize::try_from(self.arithmetic(index)?).ok()?),
            };
            let elements = self
                .variables
                .get(self.source_of(name.child_by_field_name("name")?))?;
            return place.map_or(Some(elements.join(" ")), |place| {
                elements.get(place).cloned()
            });
        }
        let arguments = self.variables.get(ARGUMENTS).map_or(&[][..], Vec::as_slice);
        match self.source_of(name) {
            "@" | "*" => Some(arguments.join(" ")),
            "#" => Some(arguments.len().to_string()),
            name => match name.parse::<usize>() {
                Ok(place) => arguments.get(place.checked_sub(1)?).cloned(),
                Err(_) => Some(
                    self.variables
                        .get(name)?
                        .first()
                        .cloned()
                        .unwrap_or_default(),
                ),
            },
        }
    }

    /// `$NAME`, `${NAME}`, or a form with a default or an alternative.
    fn parameter(&mut self, node: Node<'a>) -> Option<String> {
        let parts = children(node);
        let name = *parts.get(1).filter(|name| name.is_named())?;
        let value = self.value_of(name);
        let Some(operator) = node.child_by_field_name("operator") else {
            return value;
        };
        let operator = self.source_of(operator);
        let is_set = |value: &String| {
            let is_of_unset = value.starts_with(OPEN) && !value.contains(['(', '`']);
            !(is_of_unset || value.is_empty() && operator.starts_with(':'))
        };
        let value = value.filter(is_set);
        let other = |shell: &mut Self| -> String {
            let words = named_children(node).into_iter().skip(1);
            words.map(|word| shell.expand(word)).collect()
        };
        match operator.trim_start_matches(':') {
            "-" => Some(value.unwrap_or_else(|| other(self))),
            "=" => {
                let value = value.unwrap_or_else(|| other(self));
                let name = self.source_of(name).to_owned();
                self.variables.insert(name, vec![value.clone()]);
                Some(value)
            }
            "+" => Some(value.map(|_| other(self)).unwrap_or_default()),
            "?" => value,
            _ => None,
        }
    }

    /// The output of `cat` with a here-document, of `echo` and of `expr`.
    fn output_of(&mut self, node: Node<'a>) -> Option<String> {
        let [statement] = named_children(node)[..] else {
            return None;
        };
        let source = self.source_of(statement);
        let is_plain =
            statement.kind() != "pipeline" && pattern!(r"^(echo |expr |cat\s*<<)").is_match(source);
        if !is_plain {
            return None;
        }
        self.run(statement);
        let command = self.script.commands.pop()?;
        let (name, words) = command.text.split_once(' ')?;
        if name != "expr" {
            return Some(words.trim().to_owned());
        }
        let echo = self.evaluate(&format!("echo $(( {words} ))"))?.pop()?;
        Some(echo.text.strip_prefix("echo ")?.to_owned())
    }

    /// A word of a condition. In an empty environment an unresolved word is empty.
    pub(super) fn known_text(&mut self, node: Node<'a>) -> String {
        let text = self.expand(node);
        self.has_guessed |= text.contains(OPEN);
        let unresolved = pattern!("\u{e000}[^\u{e001}]*\u{e001}");
        unresolved.replace_all(&text, "").into_owned()
    }
}
