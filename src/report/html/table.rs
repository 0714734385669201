//! The layout of tables, on a page and in plain text.

/// A cell of this many bytes or more is prose, even if it starts with a digit.
const PROSE_LENGTH: usize = 22;
/// Cells are padded to at most this many characters.
const WIDEST_COLUMN: usize = 200;

/// A table without the columns in which every cell is empty.
#[derive(Debug, Clone, serde::Serialize)]
pub(super) struct Layout {
    pub(super) header: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
    /// For each column, whether it holds quantities.
    pub(super) numeric: Vec<bool>,
}

/// The cells of a column that are not empty.
fn cells(rows: &[Vec<String>], column: usize) -> impl Iterator<Item = &String> {
    rows.iter()
        .filter_map(move |row| row.get(column))
        .filter(|cell| !cell.is_empty())
}

impl Layout {
    pub(super) fn new(
        header: &[impl AsRef<str>],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        let rows: Vec<Vec<String>> = rows.into_iter().collect();
        let kept: Vec<usize> = (0..header.len())
            .filter(|&column| cells(&rows, column).next().is_some())
            .collect();
        let is_quantity = |cell: &String| {
            cell.len() < PROSE_LENGTH
                && !cell.contains(", ")
                && cell.starts_with(|c: char| c.is_ascii_digit() || "+-±.".contains(c))
        };
        Self {
            header: kept
                .iter()
                .map(|&column| header[column].as_ref().to_owned())
                .collect(),
            numeric: kept
                .iter()
                .map(|&column| cells(&rows, column).all(is_quantity))
                .collect(),
            rows: rows
                .iter()
                .map(|row| {
                    kept.iter()
                        .filter_map(|&column| row.get(column).cloned())
                        .collect()
                })
                .collect(),
        }
    }
}

/// The same table as [`super::Section::table`] shows, for a terminal.
pub(crate) fn plain(header: &[impl AsRef<str>], rows: &[Vec<String>]) -> String {
    let Layout {
        header,
        mut rows,
        numeric,
    } = Layout::new(header, rows.to_vec());
    rows.insert(0, header);
    let width = |column: usize| {
        cells(&rows, column)
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
            .min(WIDEST_COLUMN)
    };
    let widths: Vec<usize> = (0..numeric.len()).map(width).collect();
    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate() {
            let width = widths[column];
            if numeric[column] {
                line += &format!("  {cell:>width$}");
            } else {
                line += &format!("  {cell:<width$}");
            }
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}
