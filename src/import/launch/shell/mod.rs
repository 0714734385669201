//! Reads a shell script for the commands that it would run. Nothing is executed.
//!
//! The script is followed as if it were started with no arguments and an empty environment. Text
//! that only a run could give, such as a command's output, stays in the result as a marked name.

mod expressions;
mod words;

pub(super) use words::{shown, unresolved_name};

use crate::error::Result;
use crate::import::source::{Source, excerpt, pattern};
use std::collections::{BTreeMap, HashMap};
use tree_sitter::{Node, Parser, Tree};

/// The limits on a script's size, on its nesting, and on the statements that it runs.
const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 100;
const MAX_STEPS: usize = 100_000;
/// Parsing this many bytes of built text counts as a step.
const BYTES_PER_STEP: usize = 64;

/// A command with its arguments and any here-document, expanded.
#[derive(Clone)]
pub(super) struct Command {
    pub(super) line: usize,
    pub(super) text: String,
}

/// A branch whose condition depends on something outside the script.
pub(super) struct Guess {
    pub(super) line: usize,
    pub(super) condition: String,
    /// The whole statement, as it is written.
    pub(super) statement: String,
}

#[derive(Default)]
pub(super) struct Script {
    pub(super) commands: Vec<Command>,
    pub(super) guesses: Vec<Guess>,
    /// The variables' last values.
    pub(super) variables: BTreeMap<String, String>,
}

struct Shell<'a> {
    text: &'a str,
    /// A plain variable is an array of one element.
    variables: BTreeMap<String, Vec<String>>,
    functions: HashMap<&'a str, Node<'a>>,
    script: Script,
    /// Whether a condition has read something unknown since this was last cleared.
    has_guessed: bool,
    depth: usize,
    steps: usize,
    is_past_limit: bool,
}

fn line_of(node: Node<'_>) -> usize {
    node.start_position().row + 1
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

fn named_children(node: Node<'_>) -> Vec<Node<'_>> {
    let mut all = children(node);
    all.retain(|child| child.is_named() && child.kind() != "comment");
    all
}

fn fields<'a>(node: Node<'a>, name: &str) -> Vec<Node<'a>> {
    node.children_by_field_name(name, &mut node.walk())
        .collect()
}

fn parse(text: &str) -> Tree {
    let mut parser = Parser::new();
    let language = tree_sitter_bash::LANGUAGE.into();
    parser
        .set_language(&language)
        .expect("the grammar suits the parser");
    parser.parse(text, None).expect("the parser has a grammar")
}

/// `text` has the lines of `source`. `environment` is what a scheduler would set.
pub(super) fn read(source: &Source, text: &str, environment: &[(&str, String)]) -> Result<Script> {
    if text.len() > MAX_BYTES {
        return Err(source.fault(1, "a launch script is limited to 1 MiB"));
    }
    let tree = parse(text);
    let mut node = tree.root_node();
    if node.has_error() {
        while let Some(inner) = children(node).into_iter().find(Node::has_error) {
            node = inner;
        }
        let line = line_of(node);
        let near = excerpt(text.lines().nth(line - 1).unwrap_or_default());
        let message = format!(
            "cannot read the shell syntax at `{near}`; correct it, or import the arguments alone"
        );
        return Err(source.fault(line, message));
    }
    let variable = |(name, value): &(&str, String)| ((*name).to_owned(), vec![value.clone()]);
    let mut shell = Shell {
        text,
        variables: environment.iter().map(variable).collect(),
        functions: HashMap::new(),
        script: Script::default(),
        has_guessed: false,
        depth: 0,
        steps: 0,
        is_past_limit: false,
    };
    shell.run(node);
    if shell.is_past_limit {
        let message = format!(
            "the script passes a limit: {MAX_DEPTH} levels, {MAX_STEPS} steps, or 1 MiB in a value; \
             import the arguments alone"
        );
        return Err(source.fault(1, message));
    }
    let joined = |(name, elements): (String, Vec<String>)| (name, elements.join(" "));
    shell.script.variables = shell.variables.into_iter().map(joined).collect();
    Ok(shell.script)
}

impl<'a> Shell<'a> {
    fn source_of(&self, node: Node<'_>) -> &'a str {
        &self.text[node.byte_range()]
    }

    /// Does one step of work a level deeper, unless the script has passed a limit.
    fn limited<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.steps += 1;
        self.is_past_limit |= self.depth >= MAX_DEPTH || self.steps > MAX_STEPS;
        if self.is_past_limit {
            return T::default();
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Follows a statement, and returns whether it succeeds, if that is known.
    fn run(&mut self, node: Node<'a>) -> Option<bool> {
        self.limited(|shell| match node.kind() {
            "variable_assignment" => shell.assign(node),
            "declaration_command" if pattern!(r"^\w+ +-\w*i").is_match(shell.source_of(node)) => {
                for part in named_children(node).into_iter().skip(1) {
                    shell.calculate_text(&shell.source_of(part).replace('"', ""));
                }
                Some(true)
            }
            "command" => shell.command(node),
            "list" => shell.list(node),
            "if_statement" | "elif_clause" => shell.branch(node),
            "case_statement" => shell.case(node),
            "for_statement" => shell.repeat(node),
            "test_command" => shell.test(*named_children(node).first()?),
            "negated_command" => Some(!shell.run(*named_children(node).first()?)?),
            "compound_statement" if shell.source_of(node).starts_with("((") => {
                let parts = named_children(node).into_iter();
                let values = Vec::from_iter(parts.map(|part| shell.arithmetic(part)));
                Some((*values.last()?)? != 0)
            }
            "redirected_statement" => shell.redirected(node),
            "function_definition" => {
                let name = shell.source_of(node.child_by_field_name("name")?);
                shell
                    .functions
                    .insert(name, node.child_by_field_name("body")?);
                Some(true)
            }
            "while_statement" => {
                let body = node.child_by_field_name("body")?;
                // A loop over the script's own arguments does not run, and a loop of retries does.
                let condition = shell.source_of(node.child_by_field_name("condition")?);
                let reads_arguments = ["$#", "$1", "getopts"]
                    .iter()
                    .any(|mark| condition.contains(mark));
                if reads_arguments {
                    Some(true)
                } else {
                    shell.run(body)
                }
            }
            "unset_command" => {
                for name in named_children(node) {
                    shell.variables.remove(shell.source_of(name));
                }
                Some(true)
            }
            _ => shell.run_all(&named_children(node)),
        })
    }

    fn run_all(&mut self, nodes: &[Node<'a>]) -> Option<bool> {
        let mut status = Some(true);
        for &node in nodes {
            status = self.run(node);
        }
        status
    }

    fn assign(&mut self, node: Node<'a>) -> Option<bool> {
        let name = self.source_of(node.child_by_field_name("name")?);
        let value = node.child_by_field_name("value");
        let is_array = value.is_some_and(|value| value.kind() == "array");
        let elements = match value {
            Some(array) if is_array => named_children(array),
            value => Vec::from_iter(value),
        };
        let mut new = Vec::from_iter(elements.into_iter().map(|element| self.expand(element)));
        let appends = children(node).iter().any(|child| child.kind() == "+=");
        let old = self.variables.entry(name.to_owned()).or_default();
        match old.first_mut() {
            Some(first) if appends && !is_array => *first += &new.concat(),
            Some(_) if appends => old.append(&mut new),
            _ => *old = new,
        }
        self.is_past_limit |= old.iter().map(String::len).sum::<usize>() > MAX_BYTES;
        Some(true)
    }

    fn command(&mut self, node: Node<'a>) -> Option<bool> {
        let name = self.expand(node.child_by_field_name("name")?);
        let arguments = fields(node, "argument").into_iter();
        let arguments = Vec::from_iter(arguments.map(|argument| self.expand(argument)));
        match name.as_str() {
            "true" | ":" => Some(true),
            "false" => Some(false),
            "let" => {
                for word in &arguments {
                    self.calculate_text(word);
                }
                Some(true)
            }
            "shift" => {
                let count = arguments
                    .first()
                    .map_or(Some(1), |count| count.parse().ok())?;
                let own = self.variables.get_mut(words::ARGUMENTS)?;
                own.drain(..own.len().min(count));
                Some(true)
            }
            name if self.functions.contains_key(name) => self.call(self.functions[name], arguments),
            _ => {
                let line = line_of(node);
                let before = named_children(node).into_iter();
                let environment = before.take_while(|part| part.kind() == "variable_assignment");
                let mut words = Vec::from_iter(environment.map(|part| self.source_of(part)));
                words.insert(0, &name);
                let mut text = format!("{} {}", words.join(" "), arguments.join(" "));
                // A shell inside the command expands the variables that quotes have kept.
                if let [outer @ .., last] = &arguments[..]
                    && (name == "eval" || outer.last().is_some_and(|flag| flag.ends_with('c')))
                    && last.contains('$')
                    && let Some(inner) = self.evaluate(last)
                {
                    let inner = Vec::from_iter(inner.into_iter().map(|command| command.text));
                    text = format!("{name} {} {}", outer.join(" "), inner.join(" ; "));
                }
                self.script.commands.push(Command { line, text });
                None
            }
        }
    }

    /// Follows text that the script has built, and returns its commands unless it is not valid.
    fn evaluate(&mut self, text: &str) -> Option<Vec<Command>> {
        let tree = parse(text);
        if tree.root_node().has_error() {
            return None;
        }
        let mut inner = Shell {
            text,
            variables: std::mem::take(&mut self.variables),
            functions: HashMap::new(),
            script: Script::default(),
            ..*self
        };
        inner.run(tree.root_node());
        self.variables = inner.variables;
        self.steps = inner.steps + text.len() / BYTES_PER_STEP;
        self.is_past_limit = inner.is_past_limit;
        Some(inner.script.commands)
    }

    fn call(&mut self, body: Node<'a>, arguments: Vec<String>) -> Option<bool> {
        let outer = self
            .variables
            .insert(words::ARGUMENTS.to_owned(), arguments);
        let status = self.run(body);
        self.variables
            .insert(words::ARGUMENTS.to_owned(), outer.unwrap_or_default());
        status
    }

    /// A here-document counts as more arguments of its command, or as the value that `read` reads.
    fn redirected(&mut self, node: Node<'a>) -> Option<bool> {
        let body = node.child_by_field_name("body")?;
        let status = self.run(body);
        for redirect in fields(node, "redirect") {
            let parts = named_children(redirect);
            let is_document = |part: &&Node<'_>| part.kind() == "heredoc_body";
            let document = parts
                .iter()
                .find(is_document)
                .map(|&part| self.expand(part));
            // The parser takes the words after a redirection for more of its targets.
            let later = fields(redirect, "destination").into_iter().skip(1);
            let later = Vec::from_iter(later.map(|word| self.expand(word))).join(" ");
            let last = self.script.commands.last_mut();
            let command = last.filter(|command| command.line >= line_of(body))?;
            match command.text.strip_prefix("read ").zip(document.as_ref()) {
                Some((words, text)) => {
                    let name = words.split_whitespace().next_back()?.to_owned();
                    self.variables.insert(name, vec![text.clone()]);
                }
                None => command.text += &format!(" {later}\n{}", document.unwrap_or_default()),
            }
        }
        status
    }

    /// Whether the conditions hold. What cannot be known is taken as false, and noted.
    fn holds(&mut self, conditions: &[Node<'a>], statement: Node<'a>) -> bool {
        self.has_guessed = false;
        let status = self.run_all(conditions);
        if let Some(&last) = conditions
            .last()
            .filter(|_| self.has_guessed || status.is_none())
        {
            self.guess(last, statement);
        }
        status.unwrap_or(false)
    }

    fn guess(&mut self, condition: Node<'a>, statement: Node<'a>) {
        let line = line_of(condition);
        if self.script.guesses.iter().all(|known| known.line != line) {
            self.script.guesses.push(Guess {
                line,
                condition: excerpt(self.source_of(condition)),
                statement: self.source_of(statement).to_owned(),
            });
        }
    }

    /// `a && b`, or `a || b`. A plain command is taken to succeed, as in `cd dir && torchrun ...`.
    fn list(&mut self, node: Node<'a>) -> Option<bool> {
        let [left, right] = named_children(node)[..] else {
            return None;
        };
        let needs = children(node).iter().any(|child| child.kind() == "&&");
        let before = std::mem::take(&mut self.has_guessed);
        let status = self.run(left);
        let is_test = self.source_of(left).starts_with(['[', '(', '!']);
        if is_test && (self.has_guessed || status.is_none()) {
            self.guess(left, node);
        }
        self.has_guessed |= before || status.is_none();
        if status.unwrap_or(!is_test) == needs {
            self.run(right)
        } else {
            status
        }
    }

    fn branch(&mut self, node: Node<'a>) -> Option<bool> {
        let parts = named_children(node);
        let then = children(node)
            .into_iter()
            .find(|child| child.kind() == "then")?;
        let (conditions, rest) =
            parts.split_at(parts.partition_point(|part| part.start_byte() < then.start_byte()));
        let (body, others) =
            rest.split_at(rest.partition_point(|part| !part.kind().ends_with("_clause")));
        if self.holds(conditions, node) {
            self.run_all(body);
            return Some(true);
        }
        let takes = |&other: &Node<'a>| self.run(other) == Some(true);
        Some(others.iter().any(takes))
    }

    fn case(&mut self, node: Node<'a>) -> Option<bool> {
        let subject = node.child_by_field_name("value")?;
        self.has_guessed = false;
        let value = self.known_text(subject);
        if self.has_guessed {
            self.guess(subject, node);
        }
        let items = named_children(node).into_iter();
        for item in items.filter(|item| item.kind() == "case_item") {
            let patterns = fields(item, "value");
            if patterns
                .iter()
                .any(|&pattern| self.matches(&value, pattern))
            {
                return self.run_all(&named_children(item)[patterns.len()..]);
            }
        }
        Some(true)
    }

    fn repeat(&mut self, node: Node<'a>) -> Option<bool> {
        let name = self.source_of(node.child_by_field_name("variable")?);
        let body = node.child_by_field_name("body")?;
        for word in fields(node, "value") {
            for value in self.expand(word).split_whitespace() {
                self.variables
                    .insert(name.to_owned(), vec![value.to_owned()]);
                self.run(body);
            }
        }
        Some(true)
    }
}
