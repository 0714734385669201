//! Draws the page's charts with the code that draws the reports' figures.

use super::json_response;
use super::request::{self, Refusal};
use crate::call::Failure;
use crate::report::figure::{
    Axis, Dot, Figure, Point, Series, Stack, Stroke, Unit, frontier, lines, stacks,
};
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;

/// A design has at most half as many candidates.
const MOST_MARKS: usize = 4000;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
enum Chart {
    Stacks {
        title: String,
        x: Label,
        parts: Vec<String>,
        stacks: Vec<Stack>,
    },
    /// The x axis is logarithmic.
    Lines {
        title: String,
        x: Label,
        y: Label,
        series: Vec<Curve>,
    },
    Frontier {
        title: String,
        x: Label,
        y: String,
        groups: Vec<String>,
        dots: Vec<Dot>,
    },
}

/// What an axis shows.
#[derive(Deserialize)]
struct Label(String, Unit);

#[derive(Deserialize)]
struct Curve {
    name: String,
    stroke: Stroke,
    points: Vec<Point>,
}

impl Chart {
    fn marks(&self) -> usize {
        match self {
            Self::Stacks { parts, stacks, .. } => (parts.len() + 1) * (stacks.len() + 1),
            Self::Lines { series, .. } => series.iter().map(|one| one.points.len() + 1).sum(),
            Self::Frontier { groups, dots, .. } => groups.len() + dots.len(),
        }
    }

    fn draw(self) -> Figure {
        match self {
            Self::Stacks {
                title,
                x,
                parts,
                stacks: rows,
            } => stacks(&title, Axis::linear(x.0, x.1), &parts, &rows),
            Self::Lines {
                title,
                x,
                y,
                series,
            } => {
                let curve = |one: Curve| Series::new(one.name, one.points).stroke(one.stroke);
                let series: Vec<Series> = series.into_iter().map(curve).collect();
                lines(&title, Axis::log(x.0, x.1), Axis::linear(y.0, y.1), &series)
            }
            Self::Frontier {
                title,
                x,
                y,
                groups,
                dots,
            } => frontier(&title, Axis::fitting(x.0, x.1), &y, &groups, &dots),
        }
    }
}

pub(super) async fn handle(body: Result<Bytes, BytesRejection>) -> Result<Response, Refusal> {
    let chart: Chart = request::parse(body)?;
    if chart.marks() > MOST_MARKS {
        let message = format!("a chart has at most {MOST_MARKS} marks");
        return Err(Refusal::new(StatusCode::BAD_REQUEST, message));
    }
    let figure = tokio::task::spawn_blocking(|| chart.draw()).await;
    let figure = figure.map_err(|panic| Failure::Panic(panic.to_string()))?;
    let json = serde_json::json!(figure).to_string();
    Ok(json_response(StatusCode::OK, json))
}
