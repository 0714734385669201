//! Places for texts beside points, where they cover no point and no other text.

use super::Pixel;

const HEIGHT: i32 = 14;
/// The room that is kept round a point.
const CLEARANCE: i32 = 6;
/// How far to the right of its point a text may start, or to the left end.
const GAPS: [i32; 4] = [8, -8, 40, -40];
/// A text that finds no room within so many lines of its point is left out.
const MOST_LINES_AWAY: i32 = 12;

/// Two opposite corners, the upper left one first.
pub(super) type Area = [Pixel; 2];

pub(super) struct Placer {
    bounds: Area,
    /// What a text must not cover.
    taken: Vec<Area>,
    /// What the line from a text to its point must not cross.
    texts: Vec<Area>,
}

fn overlap([from, to]: Area, [other_from, other_to]: Area) -> bool {
    from.0 < other_to.0 && other_from.0 < to.0 && from.1 < other_to.1 && other_from.1 < to.1
}

/// A line, as a row of small squares.
fn squares(from: Pixel, to: Pixel) -> impl Iterator<Item = Area> {
    let steps = (to.0 - from.0).abs().max((to.1 - from.1).abs()).max(1);
    (0..=steps).step_by(3).map(move |step| {
        let x = from.0 + (to.0 - from.0) * step / steps;
        let y = from.1 + (to.1 - from.1) * step / steps;
        [(x - 1, y - 1), (x + 1, y + 1)]
    })
}

impl Placer {
    pub(super) fn new(bounds: Area, points: impl Iterator<Item = Pixel>) -> Self {
        let round = |(x, y): Pixel| {
            [
                (x - CLEARANCE, y - CLEARANCE),
                (x + CLEARANCE, y + CLEARANCE),
            ]
        };
        Self {
            bounds,
            taken: points.map(round).collect(),
            texts: Vec::new(),
        }
    }

    pub(super) fn avoid_line(&mut self, [from, to]: [Pixel; 2]) {
        self.taken.extend(squares(from, to));
    }

    /// Takes the nearest free place for a text, and returns the middle of its nearer end.
    pub(super) fn place(&mut self, point: Pixel, width: i32) -> Option<Pixel> {
        let (x, y) = point;
        let [low, high] = self.bounds;
        let area = |(end, middle): Pixel| {
            let left = if end > x { end } else { end - width };
            [
                (left, middle - HEIGHT / 2),
                (left + width, middle + HEIGHT / 2),
            ]
        };
        let meets = |area: Area, others: &[Area]| others.iter().any(|&other| overlap(area, other));
        let is_free = |&end: &Pixel| {
            let [from, to] = area(end);
            let is_inside = from.0 >= low.0 && from.1 >= low.1 && to.0 <= high.0 && to.1 <= high.1;
            is_inside
                && !meets([from, to], &self.taken)
                && !squares(point, end).any(|square| meets(square, &self.texts))
        };
        let rows = (1..=MOST_LINES_AWAY).flat_map(|line| [y - line * HEIGHT, y + line * HEIGHT]);
        let end = rows
            .flat_map(|row| GAPS.map(|gap| (x + gap, row)))
            .find(is_free)?;
        self.taken.push(area(end));
        self.texts.push(area(end));
        self.avoid_line([point, end]);
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_stays_inside_and_off_lines_and_other_texts() {
        let point = (190, 95);
        let mut placer = Placer::new([(0, 0), (200, 100)], [point].into_iter());
        // There is no room on the right or below, and a line takes the first row above.
        placer.avoid_line([(0, 81), (170, 81)]);
        assert_eq!(placer.place(point, 80), Some((182, 67)));
        assert_eq!(placer.place(point, 80), Some((182, 53)));
        assert_eq!(placer.place(point, 190), None);
    }
}
