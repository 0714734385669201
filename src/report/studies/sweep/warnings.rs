//! The warnings of a sweep's points, merged so that each is given once.

use super::Results;
use super::answer::SINGLE_DRAWS;
use crate::study::level::Fidelity;

const MOST_WARNINGS: usize = 10;

/// Warnings that differ at most in their numbers.
struct Group<'a> {
    /// The text of the first of them.
    text: &'a str,
    points: Vec<usize>,
    numbers_differ: bool,
}

fn without_numbers(text: &str) -> String {
    text.replace(|letter: char| letter.is_ascii_digit() || letter == '.', "")
}

/// Adds a point's warning to its group. One group beyond the limit is kept, to show that there are
/// more.
fn add<'a>(groups: &mut Vec<Group<'a>>, point: usize, text: &'a str) {
    let words = without_numbers(text);
    if let Some(group) = groups
        .iter_mut()
        .find(|group| without_numbers(group.text) == words)
    {
        if group.points.last() != Some(&point) {
            group.points.push(point);
        }
        group.numbers_differ |= group.text != text;
    } else if groups.len() <= MOST_WARNINGS {
        groups.push(Group {
            text,
            points: vec![point],
            numbers_differ: false,
        });
    }
}

impl Results<'_> {
    /// The levels of the points that have finished, and their caveats with the points that they
    /// apply to.
    pub(crate) fn fidelity(&self) -> Fidelity {
        let mut fidelity = Fidelity::default();
        let mut groups = Vec::new();
        for (point, record) in self.records.iter().enumerate() {
            let Some(record) = record else {
                continue;
            };
            if let Some(level) = record.level
                && !fidelity.levels.contains(&level)
            {
                fidelity.levels.push(level);
            }
            for text in &record.caveats {
                add(&mut groups, point, text);
            }
        }
        fidelity.caveats = groups.iter().map(|group| self.warning(group)).collect();
        fidelity
    }

    /// What the runs warned of, and why the settings of some points cannot be simulated.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut groups = Vec::new();
        for (point, record) in self.records.iter().enumerate() {
            let Some(record) = record else {
                continue;
            };
            for text in &record.warnings {
                if !record.caveats.contains(text) {
                    add(&mut groups, point, text);
                }
            }
            if let Some(failure) = &record.failure
                && record.is_bad_input
            {
                add(&mut groups, point, failure);
            }
        }
        let shown = groups.iter().take(MOST_WARNINGS);
        // Caveats have a limit of their own, so that other warnings cannot crowd them out.
        let mut warnings = self.fidelity().caveats;
        if self.ranks_single_draws() {
            warnings.push(SINGLE_DRAWS.to_owned());
        }
        warnings.extend(shown.map(|group| self.warning(group)));
        if groups.len() > MOST_WARNINGS {
            let more = "more points have warnings; `fabricsim run` shows the warnings of one point";
            warnings.push(more.to_owned());
        }
        warnings
    }

    /// A group's text, with the points that it applies to unless that is all of them.
    fn warning(&self, group: &Group<'_>) -> String {
        let text = group.text;
        let first = self.grid.label(group.points[0]);
        let others = group.points.len() - 1;
        if others > 0 && group.numbers_differ {
            format!("at {first}, and similarly at {others} more: {text}")
        } else if group.points.len() == self.records.len() {
            text.to_owned()
        } else if others == 0 {
            format!("at {first}: {text}")
        } else {
            format!("at {first} and {others} more: {text}")
        }
    }
}
