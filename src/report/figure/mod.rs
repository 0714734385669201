//! Figures as SVG: [`lines`], [`frontier`], [`bars`], [`waterfall`], [`strips`] and [`matrix`], and a
//! [`Canvas`] for any other drawing.

mod axis;
mod canvas;
mod colour;
mod frontier;
mod labels;
mod lines;
mod matrix;
mod rows;

pub(crate) use axis::{Axis, Unit};
pub(crate) use canvas::{Anchor, Canvas, MARGIN, Pixel, WIDTH};
pub(crate) use colour::Colour;
pub(crate) use frontier::{Dot, frontier};
pub(crate) use lines::{Point, Series, Stroke, lines};
pub(crate) use matrix::{Cell, matrix};
pub(crate) use rows::{Bar, Span, bars, strips, strips_over, waterfall};
#[cfg(feature = "cli")]
pub(crate) use rows::{Stack, stacks};

/// A whole SVG document, which also serves inside a page. All text in it is escaped.
#[derive(Debug, Clone, serde::Serialize)]
pub(crate) struct Figure {
    title: String,
    svg: String,
}

impl Figure {
    #[cfg(feature = "python")]
    pub(crate) fn title(&self) -> &str {
        &self.title
    }

    pub(crate) fn svg(&self) -> &str {
        &self.svg
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn texts(figure: &Figure) -> Vec<String> {
        let document = roxmltree::Document::parse(figure.svg()).expect("well-formed XML");
        let texts = document
            .descendants()
            .filter(|node| node.has_tag_name("text"));
        texts
            .filter_map(|node| Some(node.text()?.trim().to_owned()))
            .collect()
    }

    #[test]
    fn a_log_axis_has_room_for_zero() {
        let series = Series::new("a", [(0.0, 1.0), (1e-4, 2.0), (1e-2, 3.0)]);
        let figure = lines(
            "t",
            Axis::log("loss", Unit::Share),
            Axis::linear("time", Unit::Seconds),
            &[series],
        );
        let texts = texts(&figure);
        assert!(
            ["0%", "0.01%", "0.1%", "1%", "3 s"]
                .iter()
                .all(|tick| texts.contains(&tick.to_string())),
            "{texts:?}"
        );
    }

    #[test]
    fn a_waterfall_ends_with_the_sum() {
        let steps = [
            ("a".to_owned(), 3.0),
            ("b".to_owned(), -0.5),
            ("c".to_owned(), 1.25),
        ];
        let texts = texts(&waterfall(
            "t",
            Axis::linear("time", Unit::Seconds),
            &steps,
            "all",
        ));
        assert!(
            ["-500 ms", "+1.25 s", "3.75 s"]
                .iter()
                .all(|label| texts.contains(&label.to_string())),
            "{texts:?}"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(60))]
        #[test]
        fn any_numbers_and_names_give_well_formed_svg(
            points in prop::collection::vec((prop::num::f64::ANY, prop::num::f64::ANY), 0..5),
            name in "(<b>|&|\u{1}|\u{ffff}|x){0,40}",
        ) {
            let size = Axis::log(&name, Unit::Bytes);
            let time = Axis::linear(&name, Unit::Seconds);
            let rows: Vec<Bar> = points.iter().map(|point| Bar::new(&name, point.0)).collect();
            let curve = lines(&name, size, time.clone(), &[Series::new(&name, points)]);
            for figure in [curve, bars(&name, time, &rows)] {
                prop_assert!(!texts(&figure).is_empty() && !figure.svg().contains("<b>"));
            }
        }
    }
}
