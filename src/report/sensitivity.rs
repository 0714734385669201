//! The defaults that decide an answer, in a line for each.

use crate::study::sensitivity::Alternative;

/// `answers` has what follows from each value. Those of one key stand together.
pub(super) fn lines(answers: &[(Alternative, String)]) -> String {
    let line = |answers: &[(Alternative, String)]| {
        let phrase =
            |(other, answer): &(Alternative, String)| format!("{} gives {answer}", other.value);
        let phrases: Vec<String> = answers.iter().map(phrase).collect();
        let (first, _) = answers[0];
        format!(
            "{}, which you have not set: {}",
            first.key,
            phrases.join(", ")
        )
    };
    let by_key = answers.chunk_by(|(a, _), (b, _)| a.key == b.key);
    by_key.map(line).collect::<Vec<_>>().join("\n")
}
