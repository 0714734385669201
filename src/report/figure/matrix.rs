//! A square of coloured cells, with the same names down its side and along its top.

use super::canvas::{LETTER, legible};
use super::{Anchor, Canvas, Colour, Figure, MARGIN, WIDTH};

const LONGEST_NAME: usize = 24;
const LARGEST_CELL: i32 = 46;
/// Cells of this size have room for their text, and rows of that height for their names.
const CELL_WITH_TEXT: i32 = 34;
const ROW_WITH_NAME: i32 = 14;
const HEAD: i32 = 26;

pub(crate) struct Cell {
    pub(crate) row: usize,
    pub(crate) column: usize,
    pub(crate) colour: Colour,
    pub(crate) text: String,
}

/// Rows are numbered and named, and columns have only the numbers.
pub(crate) fn matrix(
    title: &str,
    legend: &[(String, Colour)],
    names: &[&str],
    cells: &[Cell],
) -> Figure {
    let count = names.len().max(1) as i32;
    let label =
        |(index, name): (usize, &&str)| format!("{}  {}", legible(name, LONGEST_NAME), index + 1);
    let labels: Vec<String> = names.iter().enumerate().map(label).collect();
    let longest = labels.iter().map(|label| label.chars().count()).max();
    let left = MARGIN + LETTER * (longest.unwrap_or(0) as i32 + 1);
    let side = ((WIDTH - left - MARGIN) / count).clamp(1, LARGEST_CELL);
    let seam = i32::from(side > 4);
    let corner =
        |row: usize, column: usize| (left + side * column as i32, HEAD + side * row as i32);

    Canvas::figure(title, legend, HEAD + side * count + MARGIN, |canvas| {
        let every = |room: i32| (room as usize).div_ceil(side as usize);
        for (index, label) in labels.iter().enumerate().step_by(every(ROW_WITH_NAME)) {
            let (x, y) = corner(index, 0);
            canvas.text(label, (x - LETTER, y + side / 2), Anchor::End);
        }
        for index in (0..names.len()).step_by(every(4 * LETTER)) {
            let (x, y) = corner(0, index);
            let number = (index + 1).to_string();
            canvas.text(&number, (x + side / 2, y - HEAD / 2), Anchor::Middle);
        }
        for cell in cells {
            let (x, y) = corner(cell.row, cell.column);
            canvas.rectangle((x, y), (x + side - seam, y + side - seam), cell.colour);
            if side >= CELL_WITH_TEXT {
                canvas.text(&cell.text, (x + side / 2, y + side / 2), Anchor::Middle);
            }
        }
    })
}
