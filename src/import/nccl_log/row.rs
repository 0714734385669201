//! One row: `size count type [redop] [root]`, then `time algbw busbw #wrong` out of place and again in place.

use crate::import::source::pattern;
use crate::units::Bytes;

/// Beyond any GPU's memory, and within what the simulator takes.
const LARGEST_SIZE: u64 = 1 << 44;

/// The numbers are the out-of-place ones.
#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub(crate) line: usize,
    pub(crate) size: Bytes,
    pub(crate) time_s: f64,
    /// Elements with a wrong value, out of place and in place together.
    pub(crate) wrong: f64,
    /// As printed, in GB/s.
    pub(super) algbw: f64,
    pub(super) busbw: f64,
    /// The most that printing has changed either of them.
    pub(super) rounding: f64,
    /// `size` over the bytes of `count`: the ranks if each has a share, else 1.
    pub(super) shares: Option<u64>,
    pub(super) reduces: bool,
    /// Whether a reduction or root is printed at all, be it `none` or -1.
    pub(super) has_labels: bool,
    pub(super) has_root: bool,
    /// Whether only the out-of-place result was checked, as for all-to-all and send-recv.
    pub(super) skips_in_place_check: bool,
}

/// What a table's header says about its rows.
#[derive(Debug, Clone, Copy)]
pub(super) struct Columns {
    has_root: bool,
    has_redop: bool,
    /// From the first time to the second.
    group: usize,
    /// Whether the time column is the CPU's time to launch.
    is_cpu_time: bool,
}

impl Columns {
    pub(super) fn of_header(text: &str) -> Option<Self> {
        let header = pattern!(r"(?i)\bsize\s+count\s+type\s.*time\s+algbw.*")
            .find(text)?
            .as_str()
            .to_lowercase();
        let words: Vec<&str> = header.split_whitespace().collect();
        let mut algbws = (0..words.len()).filter(|&index| words[index] == "algbw");
        let group = algbws
            .next()
            .zip(algbws.next())
            .map_or(4, |(first, second)| second - first);
        let has = |word| words.contains(&word);
        Some(Self {
            has_root: has("root"),
            has_redop: has("redop"),
            group,
            is_cpu_time: has("cputime"),
        })
    }
}

pub(super) struct Pieces {
    pub(super) line: usize,
    size: String,
    count: String,
    element_bytes: u64,
    /// All that follows the type.
    cells: Vec<String>,
}

fn number(cell: &str) -> Option<f64> {
    // rccl-tests stars an error that is too large.
    cell.trim_end_matches('*')
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite())
}

fn rounding(cell: &str) -> f64 {
    match cell.split_once('.') {
        None => 0.5,
        Some((_, decimals)) if decimals.len() == 1 => 0.05,
        _ => 0.005,
    }
}

fn is_result(cell: &str) -> bool {
    number(cell).is_some() || cell.eq_ignore_ascii_case("n/a")
}

/// Whether a line that is no row has enough numbers to have been one.
pub(super) fn is_like_a_row(text: &str) -> bool {
    pattern!(r"\d\s+\d+[.,]\d+\s+\d+[.,]\d+(\s|$)|^\s*\d+\s+\d+\s+[a-z]").is_match(text)
}

impl Pieces {
    /// Whatever stands before the size is a launcher's prefix or a timestamp.
    pub(super) fn start(line: usize, text: &str) -> Option<Self> {
        let head = pattern!(
            r"(?i)(?:^|[\s:\]>)])(\d+)\s+(\d+)\s+(half|double|u?char|(?:u?int|b?float)\d*|(?:bf|fp?)\d\w*)(\s.*|$)"
        );
        let parts = head
            .captures(text)
            .filter(|_| !text.trim_start().starts_with('#'))?;
        let element_bytes = match parts[3].to_lowercase().as_str() {
            "double" | "int64" | "uint64" | "float64" => 8,
            "float" | "int" | "int32" | "uint32" | "float32" => 4,
            "half" | "bfloat16" | "bf16" | "float16" => 2,
            _ => 1,
        };
        let cells = parts[4].split_whitespace().map(str::to_owned).collect();
        Some(Self {
            line,
            size: parts[1].to_owned(),
            count: parts[2].to_owned(),
            element_bytes,
            cells,
        })
    }

    /// Takes the results at the end of a later line, if the row still lacks some. They are written four at a time.
    pub(super) fn extend(&mut self, text: &str) -> bool {
        let words: Vec<&str> = text.split_whitespace().collect();
        let found = words
            .iter()
            .rev()
            .take_while(|word| is_result(word))
            .count();
        let had = self.cells.iter().filter(|cell| is_result(cell)).count() / 4 * 4;
        let results = &words[words.len() - found / 4 * 4..];
        let fits = !results.is_empty() && had + results.len() <= 8 && results[1].contains('.');
        if fits {
            self.cells
                .extend(results.iter().map(|&cell| cell.to_owned()));
        }
        fits
    }

    /// None unless the size, time and bandwidth agree, so that a damaged row is never taken for a measurement.
    pub(super) fn finish(&self, columns: Option<Columns>) -> Option<Row> {
        let (size, count): (u64, u64) = (self.size.parse().ok()?, self.count.parse().ok()?);
        let mut cells = &self.cells[..];
        let redop = cells
            .first()
            .filter(|cell| cell.chars().all(char::is_alphabetic))
            .map(|cell| cell.to_lowercase());
        cells = &cells[usize::from(redop.is_some())..];
        let first = cells.first()?;
        let is_root =
            first == "-1" || (!first.contains('.') && (first == "0" || cells.len() % 4 == 1));
        let has_root = columns.map_or(is_root, |columns| columns.has_root);
        let root: Option<i64> = if has_root {
            Some(first.parse().ok()?)
        } else {
            None
        };
        cells = &cells[usize::from(has_root)..];

        let [time, algbw, busbw, check, ..] = cells else {
            return None;
        };
        let rounding = rounding(algbw).max(rounding(busbw));
        let (mut micros, algbw, busbw) = (number(time)?, number(algbw)?, number(busbw)?);
        if columns.is_some_and(|columns| columns.is_cpu_time) && algbw >= 1.0 {
            micros = size as f64 / algbw / 1e3;
        }
        // A time such as 1.2e+07 has lost digits that the bandwidth was computed with.
        let slack = 1.01 * rounding
            + algbw
                * (0.005 / micros
                    + if time.contains(['e', 'E']) {
                        0.06
                    } else {
                        0.01
                    });
        let adds_up =
            micros > 0.0 && busbw >= 0.0 && (size as f64 / micros / 1e3 - algbw).abs() <= slack;
        let in_place = cells.get(columns.map_or(4, |columns| columns.group) + 3);
        if !adds_up
            || size > LARGEST_SIZE
            || micros > 1e12
            || !is_result(check)
            || in_place.is_some_and(|cell| !is_result(cell))
        {
            return None;
        }
        // The older `error` column holds the largest rounding error, which is far below 1 in a sound run.
        let wrong = [Some(check), in_place]
            .into_iter()
            .filter_map(|cell| number(cell?))
            .filter(|&wrong| wrong >= 1.0);
        Some(Row {
            line: self.line,
            size: Bytes(size),
            time_s: micros / 1e6,
            wrong: wrong.fold(0.0, |sum, wrong| sum + wrong),
            algbw,
            busbw,
            rounding,
            shares: size.checked_div(count.saturating_mul(self.element_bytes)),
            reduces: redop.as_ref().is_some_and(|redop| redop != "none"),
            has_labels: redop.is_some()
                || has_root
                || columns.is_none_or(|columns| columns.has_redop),
            has_root: root.is_some_and(|root| root >= 0),
            skips_in_place_check: number(check).is_some()
                && in_place.is_some_and(|cell| number(cell).is_none()),
        })
    }
}
