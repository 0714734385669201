//! One row: `size count type [redop] [root]`, then `time algbw busbw #wrong` out of place and
//! again in place.

use crate::import::source::pattern;
use crate::units::Bytes;
use std::fmt;

/// The largest size of a row: more than any GPU's memory, and within the simulator's limit.
pub(super) const MAX_SIZE: u64 = 1 << 44;
pub(super) const MAX_MICROS: f64 = 1e12;
/// One result is `time algbw busbw #wrong`, and a row has two of them.
const CELLS_PER_RESULT: usize = 4;
/// The place of `#wrong` in a result.
const CHECK_CELL: usize = 3;

/// One size's measurement. Its time and bandwidths are the out-of-place ones.
#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub(crate) line: usize,
    pub(crate) size: Bytes,
    pub(crate) time_s: f64,
    /// Elements with a wrong value, out of place and in place together.
    pub(crate) wrong: f64,
    /// The two bandwidths are as printed, in GB/s.
    pub(super) algbw: f64,
    pub(super) busbw: f64,
    /// The largest rounding error of either printed bandwidth, in GB/s.
    pub(super) rounding: f64,
    /// `size` over the bytes of `count`. It is the number of ranks if each has a share, or else 1.
    pub(super) shares: Option<u64>,
    pub(super) reduces: bool,
    /// Whether a reduction or root is printed at all, be it `none` or -1.
    pub(super) has_labels: bool,
    pub(super) has_root: bool,
    /// Whether only the out-of-place result was checked, as for all-to-all and send-recv.
    pub(super) skips_in_place_check: bool,
}

/// Why a row is not used as a measurement.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Defect {
    Unreadable,
    /// The printed algbw is not the size over the time. Both bandwidths are in GB/s.
    Inconsistent {
        printed: f64,
        implied: f64,
    },
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable => f.write_str("the row cannot be read"),
            Self::Inconsistent { printed, implied } => write!(
                f,
                "the row's time and bandwidth disagree: size / time is {implied:.2} GB/s, \
                 but algbw is {printed:.2} GB/s"
            ),
        }
    }
}

/// Checks that `algbw` is the size over the time, within its `rounding` in GB/s and a relative
/// `tolerance`.
pub(super) fn check_bandwidth(
    size: u64,
    micros: f64,
    algbw: f64,
    rounding: f64,
    tolerance: f64,
) -> Result<(), Defect> {
    // A time is printed to 0.01 µs at best.
    let time_error = 0.005 / micros + tolerance;
    let implied = size as f64 / micros / 1e3;
    if (implied - algbw).abs() <= 1.01 * rounding + algbw * time_error {
        return Ok(());
    }
    Err(Defect::Inconsistent {
        printed: algbw,
        implied,
    })
}

/// What a table's header says about its rows.
#[derive(Debug, Clone, Copy)]
pub(super) struct Columns {
    has_root: bool,
    has_redop: bool,
    /// The number of columns from the out-of-place time to the in-place one.
    result_width: usize,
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
        let result_width = algbws
            .next()
            .zip(algbws.next())
            .map_or(CELLS_PER_RESULT, |(first, second)| second - first);
        let has = |word| words.contains(&word);
        Some(Self {
            has_root: has("root"),
            has_redop: has("redop"),
            result_width,
            is_cpu_time: has("cputime"),
        })
    }
}

/// A row's cells as text. Other output may cut into a row, so more of them can follow.
pub(super) struct PartialRow {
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

/// Half of the last printed digit.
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

/// Whether a line that cannot be parsed has enough numbers to be a damaged row.
pub(super) fn is_like_a_row(text: &str) -> bool {
    pattern!(r"\d\s+\d+[.,]\d+\s+\d+[.,]\d+(\s|$)|^\s*\d+\s+\d+\s+[a-z]").is_match(text)
}

pub(super) fn element_bytes(type_name: &str) -> u64 {
    match type_name.to_lowercase().as_str() {
        "double" | "int64" | "uint64" | "float64" => 8,
        "float" | "int" | "int32" | "uint32" | "float32" => 4,
        "half" | "bfloat16" | "bf16" | "float16" => 2,
        _ => 1,
    }
}

/// The cells between the type and the results.
struct Labels {
    redop: Option<String>,
    root: Option<i64>,
}

impl Labels {
    /// Returns the labels at the start of `cells`, and the results that follow them.
    fn split_off(mut cells: &[String], columns: Option<Columns>) -> Option<(Self, &[String])> {
        let mut labels = Self {
            redop: None,
            root: None,
        };
        if cells.first()?.chars().all(char::is_alphabetic) {
            labels.redop = Some(cells[0].to_lowercase());
            cells = &cells[1..];
        }
        let first = cells.first()?;
        let is_surplus = cells.len() % CELLS_PER_RESULT == 1;
        let looks_like_root = first == "-1" || first == "0" || (is_surplus && !first.contains('.'));
        if columns.map_or(looks_like_root, |columns| columns.has_root) {
            labels.root = Some(first.parse().ok()?);
            cells = &cells[1..];
        }
        Some((labels, cells))
    }
}

/// The time and the bandwidths of one result.
struct Timing {
    micros: f64,
    algbw: f64,
    busbw: f64,
    rounding: f64,
    /// The relative error that the printed time may have.
    tolerance: f64,
}

impl Timing {
    /// Returns `None` unless the cells hold a possible time and two bandwidths.
    fn read(cells: &[String], size: u64, columns: Option<Columns>) -> Option<Self> {
        let [time, algbw, busbw, ..] = cells else {
            return None;
        };
        let mut timing = Self {
            micros: number(time)?,
            algbw: number(algbw)?,
            busbw: number(busbw)?,
            rounding: rounding(algbw).max(rounding(busbw)),
            // A time such as 1.2e+07 has lost digits that the bandwidth was computed with.
            tolerance: if time.contains(['e', 'E']) {
                0.06
            } else {
                0.01
            },
        };
        if columns.is_some_and(|columns| columns.is_cpu_time) && timing.algbw > 0.0 {
            timing.micros = size as f64 / timing.algbw / 1e3;
        }
        let is_possible = timing.micros > 0.0 && timing.micros <= MAX_MICROS && timing.busbw >= 0.0;
        is_possible.then_some(timing)
    }
}

/// The count in a `#wrong` cell. The older `error` column holds the largest rounding error instead,
/// which is far below 1 in a sound run.
fn wrong_values(cell: &str) -> f64 {
    number(cell).filter(|&wrong| wrong >= 1.0).unwrap_or(0.0)
}

impl PartialRow {
    /// Starts a row if the line has one. What stands before the size is a launcher's prefix or a
    /// timestamp.
    pub(super) fn start(line: usize, text: &str) -> Option<Self> {
        if text.trim_start().starts_with('#') {
            return None;
        }
        let shape = pattern!(concat!(
            r"(?i)(?:^|[\s:\]>)])(\d+)\s+(\d+)\s+",
            r"(half|double|u?char|(?:u?int|b?float)\d*|(?:bf|fp?)\d\w*)(\s.*|$)"
        ));
        let parts = shape.captures(text)?;
        Some(Self {
            line,
            size: parts[1].to_owned(),
            count: parts[2].to_owned(),
            element_bytes: element_bytes(&parts[3]),
            cells: parts[4].split_whitespace().map(str::to_owned).collect(),
        })
    }

    /// Takes the results at the end of a later line, if the row still lacks some, and returns
    /// whether it did. The benchmark writes each result in one piece.
    pub(super) fn take_results(&mut self, text: &str, columns: Option<Columns>) -> bool {
        let width = columns.map_or(CELLS_PER_RESULT, |columns| columns.result_width);
        let text = pattern!(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\S*\s*$").replace(text, "");
        let whole_results = |cells: usize| cells / CELLS_PER_RESULT * CELLS_PER_RESULT;
        let words: Vec<&str> = text.split_whitespace().collect();
        let found = words
            .iter()
            .rev()
            .take_while(|word| is_result(word))
            .count();
        let known = self.cells.iter().filter(|cell| is_result(cell)).count();
        let new = &words[words.len() - whole_results(found)..];
        let has_room = whole_results(known) + new.len() <= 2 * width;
        let has_algbw = new.get(1).is_some_and(|algbw| algbw.contains('.'));
        if !has_room || !has_algbw {
            return false;
        }
        self.cells.extend(new.iter().map(|&cell| cell.to_owned()));
        true
    }

    pub(super) fn size(&self) -> Option<Bytes> {
        self.size.parse().ok().map(Bytes)
    }

    /// A damaged row is an error, so that it is never taken for a measurement.
    pub(super) fn finish(&self, columns: Option<Columns>) -> Result<Row, Defect> {
        let (row, timing) = self.parse(columns).ok_or(Defect::Unreadable)?;
        check_bandwidth(
            row.size.0,
            timing.micros,
            timing.algbw,
            timing.rounding,
            timing.tolerance,
        )?;
        Ok(row)
    }

    fn parse(&self, columns: Option<Columns>) -> Option<(Row, Timing)> {
        let size: u64 = self.size.parse().ok()?;
        let count: u64 = self.count.parse().ok()?;
        let (labels, results) = Labels::split_off(&self.cells, columns)?;
        let timing = Timing::read(results, size, columns)?;
        let result_width = columns.map_or(CELLS_PER_RESULT, |columns| columns.result_width);
        let check = results.get(CHECK_CELL)?;
        let in_place_check = results.get(result_width + CHECK_CELL).map(String::as_str);
        if size > MAX_SIZE || !is_result(check) || !in_place_check.is_none_or(is_result) {
            return None;
        }
        let prints_labels = labels.redop.is_some() || labels.root.is_some();
        let row = Row {
            line: self.line,
            size: Bytes(size),
            time_s: timing.micros / 1e6,
            wrong: wrong_values(check) + in_place_check.map_or(0.0, wrong_values),
            algbw: timing.algbw,
            busbw: timing.busbw,
            rounding: timing.rounding,
            shares: size.checked_div(count.saturating_mul(self.element_bytes)),
            reduces: labels.redop.is_some_and(|redop| redop != "none"),
            has_labels: prints_labels || columns.is_none_or(|columns| columns.has_redop),
            has_root: labels.root.is_some_and(|root| root >= 0),
            skips_in_place_check: number(check).is_some()
                && in_place_check.is_some_and(|cell| number(cell).is_none()),
        };
        Some((row, timing))
    }
}
