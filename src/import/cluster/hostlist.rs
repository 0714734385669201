//! Slurm's host lists, such as `gpu-[001-016,020],rack[1-2]n[1-4]`.

use super::MAX_DEVICES;
use crate::import::source::excerpt;

/// The longest name that DNS allows.
const LONGEST_NAME: usize = 255;

/// `room` is how many more names the file may hold, and is counted down.
pub(super) fn expand(list: &str, room: &mut usize) -> Result<Vec<String>, String> {
    let mut is_inside = false;
    let ends_item = |letter: char| {
        is_inside = letter == '[' || (is_inside && letter != ']');
        !is_inside && (letter == ',' || letter.is_whitespace())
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

fn expand_item(item: &str, room: usize) -> Result<Vec<String>, String> {
    let (mut names, mut rest) = (vec![String::new()], item);
    while !rest.is_empty() {
        let (text, ranges, after) = match rest.split_once('[') {
            Some((text, tail)) => {
                let (inside, after) = tail
                    .split_once(']')
                    .ok_or("has no closing `]`; is the line cut off?")?;
                (
                    text,
                    inside
                        .split(',')
                        .map(range)
                        .collect::<Result<Vec<_>, _>>()?,
                    after,
                )
            }
            None => (rest, Vec::new(), ""),
        };
        if text.contains(']') {
            return Err("has a `]` without a `[`; write a range as node[01-16]".to_owned());
        }
        let count = ranges
            .iter()
            .map(|(first, last, _)| u128::from(last - first) + 1)
            .sum::<u128>()
            .max(1);
        if count * names.len() as u128 > room as u128 {
            return Err(format!(
                "takes the file past the limit of {MAX_DEVICES} names; check the range"
            ));
        }
        let widest = ranges.iter().map(|range| range.2).max().unwrap_or(0);
        if names[0].len() + text.len() + widest > LONGEST_NAME {
            return Err(format!(
                "is past the limit of {LONGEST_NAME} characters in a name"
            ));
        }
        let padded = |&(first, last, width): &(u64, u64, usize)| {
            (first..=last).map(move |n| format!("{n:0width$}"))
        };
        let numbers: Vec<String> = if ranges.is_empty() {
            vec![String::new()]
        } else {
            ranges.iter().flat_map(padded).collect()
        };
        names = names
            .iter()
            .flat_map(|name| numbers.iter().map(move |n| format!("{name}{text}{n}")))
            .collect();
        rest = after;
    }
    Ok(names)
}

/// The first and last number, and the width to which zeros pad them.
fn range(text: &str) -> Result<(u64, u64, usize), String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(low), Ok(high)) if low <= high => Ok((low, high, first.trim().len())),
        _ => Err(format!(
            "has `{}` for a range; write rising numbers, such as 01-16",
            excerpt(text)
        )),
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
