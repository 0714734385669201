//! The shell's arithmetic and tests.

use super::words::{unresolved, unresolved_name};
use super::{Shell, named_children};
use tree_sitter::Node;
use wildmatch::WildMatch;

/// The result of an operator of arithmetic, or of a test that compares numbers.
fn apply(operator: &str, left: i64, right: i64) -> Option<i64> {
    let truth = match operator {
        "+" => return left.checked_add(right),
        "-" => return left.checked_sub(right),
        "*" => return left.checked_mul(right),
        "/" => return left.checked_div(right),
        "%" => return left.checked_rem(right),
        "**" => return left.checked_pow(right.try_into().ok()?),
        "==" | "-eq" => left == right,
        "!=" | "-ne" => left != right,
        "<" | "-lt" => left < right,
        "<=" | "-le" => left <= right,
        ">" | "-gt" => left > right,
        ">=" | "-ge" => left >= right,
        "&&" => left != 0 && right != 0,
        "||" => left != 0 || right != 0,
        _ => return None,
    };
    Some(truth.into())
}

fn is_assignment(operator: &str) -> bool {
    operator.ends_with('=') && !["==", "!=", "<=", ">="].contains(&operator)
}

impl<'a> Shell<'a> {
    fn operator_of(&self, node: Node<'a>) -> &'a str {
        let operator = node.child_by_field_name("operator");
        operator.map_or("", |operator| self.source_of(operator))
    }

    /// The text of `$((...))`.
    pub(super) fn calculate(&mut self, node: Node<'a>) -> String {
        let value = match named_children(node)[..] {
            [expression] => self.arithmetic(expression),
            _ => None,
        };
        value.map_or_else(
            || unresolved(self.source_of(node)),
            |value| value.to_string(),
        )
    }

    /// Follows an expression that a command such as `let` has as its argument.
    pub(super) fn calculate_text(&mut self, expression: &str) {
        if self.evaluate(&format!("(( {expression} ))")).is_none() {
            let name = expression
                .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                .next();
            let value = vec![unresolved(expression)];
            self.variables
                .insert(name.unwrap_or_default().to_owned(), value);
        }
    }

    /// Sets a variable to `operand`, or else changes it by that with an operator such as `+`.
    fn update(
        &mut self,
        node: Node<'a>,
        target: Node<'a>,
        operator: &str,
        operand: Option<i64>,
    ) -> Option<i64> {
        let value = match operator {
            "" => operand,
            _ => self
                .arithmetic(target)
                .zip(operand)
                .and_then(|(old, by)| apply(operator, old, by)),
        };
        let text = value.map_or_else(
            || unresolved(self.source_of(node)),
            |value| value.to_string(),
        );
        self.variables
            .insert(self.source_of(target).to_owned(), vec![text]);
        value
    }

    pub(super) fn arithmetic(&mut self, node: Node<'a>) -> Option<i64> {
        self.limited(|shell| match (node.kind(), &named_children(node)[..]) {
            ("parenthesized_expression", &[inner]) => shell.arithmetic(inner),
            ("unary_expression" | "postfix_expression", &[target])
                if matches!(shell.operator_of(node), "++" | "--") =>
            {
                let old = shell.arithmetic(target);
                let new = shell.update(node, target, &shell.operator_of(node)[..1], Some(1));
                if node.kind() == "postfix_expression" {
                    old
                } else {
                    new
                }
            }
            ("binary_expression", &[target, value]) if is_assignment(shell.operator_of(node)) => {
                let operand = shell.arithmetic(value);
                shell.update(
                    node,
                    target,
                    shell.operator_of(node).trim_end_matches('='),
                    operand,
                )
            }
            ("unary_expression", &[inner]) => {
                apply(shell.operator_of(node), 0, shell.arithmetic(inner)?)
            }
            ("binary_expression", &[left, right]) => apply(
                shell.operator_of(node),
                shell.arithmetic(left)?,
                shell.arithmetic(right)?,
            ),
            ("ternary_expression", &[condition, then, otherwise]) => {
                let holds = shell.arithmetic(condition)? != 0;
                shell.arithmetic(if holds { then } else { otherwise })
            }
            ("variable_name" | "word" | "subscript", _) => {
                shell.value_of(node)?.trim().parse().ok()
            }
            _ => shell.expand(node).trim().parse().ok(),
        })
    }

    pub(super) fn matches(&mut self, text: &str, pattern: Node<'a>) -> bool {
        let expected = self.known_text(pattern);
        match pattern.kind() {
            "string" | "raw_string" => text == expected,
            _ => WildMatch::new(&expected).matches(text),
        }
    }

    /// What stands in `[ ]` or `[[ ]]`. A test of a file has no known result.
    pub(super) fn test(&mut self, node: Node<'a>) -> Option<bool> {
        let mut parts = named_children(node);
        parts.retain(|part| part.kind() != "test_operator");
        self.limited(
            |shell| match (node.kind(), shell.operator_of(node), &parts[..]) {
                ("parenthesized_expression", _, &[inner]) => shell.test(inner),
                ("unary_expression", "!", &[inner]) => Some(!shell.test(inner)?),
                ("unary_expression", "-z", &[inner]) => Some(shell.operand(inner)?.is_empty()),
                ("unary_expression", "-n", &[inner]) => Some(!shell.operand(inner)?.is_empty()),
                ("binary_expression", operator, &[left, right]) => {
                    shell.compare(operator, left, right)
                }
                _ => Some(!shell.operand(node)?.is_empty()),
            },
        )
    }

    fn operand(&mut self, node: Node<'a>) -> Option<String> {
        (!node.kind().ends_with("_expression")).then(|| self.known_text(node))
    }

    fn compare(&mut self, operator: &str, left: Node<'a>, right: Node<'a>) -> Option<bool> {
        match operator {
            "&&" | "-a" => Some(self.test(left)? && self.test(right)?),
            "||" | "-o" => Some(self.test(left)? || self.test(right)?),
            "=" | "==" | "!=" => {
                let text = self.operand(left)?;
                self.operand(right)?;
                Some(self.matches(&text, right) != (operator == "!="))
            }
            _ => {
                let [left, right] = [left, right].map(|side| self.expand(side));
                self.has_guessed |= unresolved_name(&left).is_some();
                Some(apply(operator, left.parse().ok()?, right.parse().ok()?)? != 0)
            }
        }
    }
}
