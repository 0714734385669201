//! A distribution of flows' sizes in two columns: bytes, and the cumulative share or percentage.

use crate::error::{Error, Result};
use crate::scenario::Sizes;
use crate::units::{Bytes, Share};

/// Lines above the first row, such as a heading, are skipped. So are comments.
pub(crate) fn parse(text: &str) -> Result<Sizes> {
    let mut points = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or_default();
        let cells = line
            .split([' ', '\t', ',', ';'])
            .filter(|cell| !cell.is_empty());
        let numbers: Result<Vec<f64>, _> = cells
            .map(|cell| cell.trim_matches(['"', '%']).parse())
            .collect();
        match numbers.as_deref() {
            Ok([]) => {}
            Ok(&[size, share]) if (0.0..=Bytes::LIMIT.0 as f64).contains(&size) && share >= 0.0 => {
                points.push((Bytes(size as u64), share));
            }
            Err(_) if points.is_empty() => {}
            _ => {
                let message = format!(
                    "line {number} is no size in bytes with its cumulative share; write such as `10000 15`"
                );
                return Err(Error::input(message));
            }
        }
    }
    let whole = points.last().map_or(0.0, |&(_, share)| share);
    if whole != 1.0 && whole != 100.0 {
        return Err(Error::input(
            "its shares end at neither 1 nor 100, so it may be cut off; give the whole table",
        ));
    }
    let sizes = Sizes::Curve(
        points
            .into_iter()
            .map(|(size, share)| (size, Share(share / whole)))
            .collect(),
    );
    sizes.check().map_err(Error::input)?;
    Ok(sizes)
}
