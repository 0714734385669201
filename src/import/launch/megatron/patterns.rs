//! Megatron-LM's notations for the layers that have experts, and for the layers of each stage.

use crate::import::source::pattern;
use regex::Captures;

/// No pattern describes more layers than a model may have.
const MAX_LENGTH: usize = 100_000;

/// Writes out each `x*3` and `(xy)*3`, innermost first.
fn written_out(text: &str) -> Option<String> {
    let mut text = text.to_owned();
    let repetition = pattern!(r"(?:\(([^()*]*)\)|([^()*]))\*(\d+)|\(([^()*]*)\)([^*]|$)");
    while let Some(found) = repetition.captures(&text) {
        let part = |found: &Captures<'_>, index| {
            found.get(index).map_or("", |part| part.as_str()).to_owned()
        };
        let count: usize = found
            .get(3)
            .map_or(Some(1), |count| count.as_str().parse().ok())?;
        let unit = part(&found, 1) + &part(&found, 2) + &part(&found, 4);
        if text.len().saturating_add(unit.len().saturating_mul(count)) > MAX_LENGTH {
            return None;
        }
        let (range, new) = (found.get(0)?.range(), unit.repeat(count) + &part(&found, 5));
        text.replace_range(range, &new);
    }
    Some(text)
}

/// The marked layers of a Python list such as `([0]*3+[1]*58)`, which has an entry for each layer.
pub(super) fn marked_layers(list: &str, layers: u32) -> Option<Vec<u32>> {
    // Letters keep the entries apart from the counts of repetitions.
    let entry =
        |found: &Captures<'_>| format!("({})", found[1].replace('0', "n").replace('1', "y"));
    let text = pattern!(r"\[([01, ]*)\]")
        .replace_all(list, entry)
        .replace([' ', ',', '+'], "");
    let marks = written_out(&text)?;
    let is_valid = marks.len() == layers as usize && marks.chars().all(|mark| "ny".contains(mark));
    let marked = (0..).zip(marks.chars()).filter(|(_, mark)| *mark == 'y');
    is_valid.then(|| marked.map(|(layer, _)| layer).collect())
}

/// The layers of each chunk in a layout such as `Et*3|(tt|)*29,m|L`.
pub(super) fn chunk_layers(layout: &str) -> Option<Vec<u32>> {
    let text = written_out(&layout.replace([' ', ',', '\\'], ""))?;
    let is_valid = text.chars().all(|mark| "EtmL|".contains(mark));
    let layers = |chunk: &str| chunk.matches('t').count() as u32;
    is_valid.then(|| text.split('|').map(layers).collect())
}

#[test]
fn patterns_are_written_out() {
    assert_eq!(marked_layers("([1]*2+[0]*1)*2", 6), Some(vec![0, 1, 3, 4]));
    assert_eq!(marked_layers("[0, 1]*2 + [1]", 5), Some(vec![1, 3, 4]));
    assert_eq!(marked_layers("[0]+[1]*3", 5), None);
    assert_eq!(chunk_layers("Et*3|(tt|)*2,m|L"), Some(vec![3, 2, 2, 0, 0]));
    assert_eq!(chunk_layers("((t*999)*999)*999"), None);
    assert_eq!(chunk_layers("Et*|L"), None);
}
