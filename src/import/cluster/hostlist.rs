//! Slurm's host lists, such as `gpu-[001-016,020],rack[1-2]n[1-4]`.

use super::MAX_DEVICES;
use crate::import::source::excerpt;

/// The longest name that DNS allows.
const MAX_NAME_LENGTH: usize = 255;

/// `room` is how many more names the file may hold, and is counted down.
pub(super) fn expand(list: &str, room: &mut usize) -> Result<Vec<String>, String> {
    let mut is_in_brackets = false;
    let ends_item = |letter: char| {
        is_in_brackets = letter == '[' || (is_in_brackets && letter != ']');
        !is_in_brackets && (letter == ',' || letter.is_whitespace())
    };
    let mut names = Vec::new();
    for item in list.split(ends_item).filter(|item| !item.is_empty()) {
        let more =
            expand_item(item, *room).map_err(|fault| format!("`{}` {fault}", excerpt(item)))?;
        *room -= more.len();
        names.extend(more);
    }
    Ok(names)
}

/// Expands one item, such as `rack[1-2]n[1-4]`, a pair of brackets at a time.
fn expand_item(item: &str, room: usize) -> Result<Vec<String>, String> {
    let mut names = vec![String::new()];
    let mut rest = item;
    while !rest.is_empty() {
        let (segment, after) = Segment::split_off(rest)?;
        if segment.count() * names.len() as u128 > room as u128 {
            return Err(format!(
                "takes the file past the limit of {MAX_DEVICES} names; check the range"
            ));
        }
        if names[0].len() + segment.width() > MAX_NAME_LENGTH {
            return Err(format!(
                "is past the limit of {MAX_NAME_LENGTH} characters in a name"
            ));
        }
        let endings = segment.expand();
        names = names
            .iter()
            .flat_map(|name| endings.iter().map(move |ending| format!("{name}{ending}")))
            .collect();
        rest = after;
    }
    Ok(names)
}

/// Plain text and the ranges in the brackets after it, such as `rack[1-2,5]`.
struct Segment<'a> {
    text: &'a str,
    /// The text at the end of an item has no ranges.
    ranges: Vec<Range>,
}

impl<'a> Segment<'a> {
    /// Returns the first segment of `item`, and what follows it.
    fn split_off(item: &'a str) -> Result<(Self, &'a str), String> {
        let mut segment = Self {
            text: item,
            ranges: Vec::new(),
        };
        let mut rest = "";
        if let Some((text, tail)) = item.split_once('[') {
            let (inside, after) = tail
                .split_once(']')
                .ok_or("has no closing `]`; is the line cut off?")?;
            segment.text = text;
            segment.ranges = inside
                .split(',')
                .map(Range::parse)
                .collect::<Result<_, _>>()?;
            rest = after;
        }
        if segment.text.contains(']') {
            return Err("has a `]` without a `[`; write a range as node[01-16]".to_owned());
        }
        Ok((segment, rest))
    }

    /// The length of what `expand` would return.
    fn count(&self) -> u128 {
        let length = |range: &Range| u128::from(range.last - range.first) + 1;
        self.ranges.iter().map(length).sum::<u128>().max(1)
    }

    fn width(&self) -> usize {
        let widest = self.ranges.iter().map(|range| range.width).max();
        self.text.len() + widest.unwrap_or(0)
    }

    fn expand(&self) -> Vec<String> {
        if self.ranges.is_empty() {
            return vec![self.text.to_owned()];
        }
        let mut names = Vec::new();
        for &Range { first, last, width } in &self.ranges {
            for number in first..=last {
                names.push(format!("{}{number:0width$}", self.text));
            }
        }
        names
    }
}

struct Range {
    first: u64,
    last: u64,
    /// The width to which zeros pad the numbers.
    width: usize,
}

impl Range {
    fn parse(text: &str) -> Result<Self, String> {
        let (from, to) = text.split_once('-').unwrap_or((text, text));
        if let Ok(first) = from.trim().parse()
            && let Ok(last) = to.trim().parse()
            && first <= last
        {
            let width = from.trim().len();
            return Ok(Self { first, last, width });
        }
        Err(format!(
            "has `{}` for a range; write rising numbers, such as 01-16",
            excerpt(text)
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn padding_gaps_and_several_ranges_expand_in_order() {
        let names = expand("a[08-10,3],b,r[1-2]n[9-10]x", &mut 100).unwrap();
        assert_eq!(
            names.join(" "),
            "a08 a09 a10 a3 b r1n9x r1n10x r2n9x r2n10x"
        );
    }

    #[test]
    fn a_product_of_ranges_counts_against_the_limit() {
        assert_eq!(expand("r[1-10]n[1-10]", &mut 100).unwrap().len(), 100);
        assert!(
            expand("r[1-10]n[1-10],x", &mut 100)
                .unwrap_err()
                .contains("limit")
        );
        assert!(
            expand("n[0-18446744073709551615]", &mut 100)
                .unwrap_err()
                .contains("limit")
        );
    }
}
