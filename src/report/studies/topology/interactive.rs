//! The fabric's drawing for the web page, on which each cable can be picked.

use super::drawing::{Drawing, Line, load_colour, load_legend};
use crate::report::figure::WIDTH;
use crate::study::repeats::Summary;
use crate::topology::{DeviceId, LinkId, Topology};
use petgraph::visit::EdgeRef;
use serde::Serialize;
use serde_json::{Value, json};

/// A line offers at most this many of the cables that it stands for.
const MOST_CABLES: usize = 32;

#[derive(Serialize, PartialEq)]
struct Cable {
    /// The cable's two devices, as `impairment.on` takes them.
    between: String,
    /// The cable's index among the parallel cables between those devices, and their count.
    number: usize,
    parallel: usize,
}

impl Cable {
    fn of(topology: &Topology, link: LinkId) -> Self {
        let mut ends = <[DeviceId; 2]>::from(topology.ends(link));
        ends.sort();
        // `impairment.on` counts parallel cables in the order of their links.
        let first_of = |link: LinkId| link.min(Topology::reverse(link));
        let parallel = topology.graph.edges_connecting(ends[0], ends[1]);
        let parallel: Vec<LinkId> = parallel.map(|edge| first_of(edge.id())).collect();
        Self {
            between: ends.map(|end| topology.name(end)).join("--"),
            number: parallel
                .iter()
                .filter(|&&other| other < first_of(link))
                .count(),
            parallel: parallel.len(),
        }
    }
}

fn line_json(line: &Line, summary: &Summary<'_>) -> Value {
    let fabric = &summary.fabric;
    let mut cables = Vec::new();
    for &link in line.links.iter().take(2 * MOST_CABLES) {
        let cable = Cable::of(&fabric.topology, link);
        if cables.len() < MOST_CABLES && !cables.contains(&cable) {
            cables.push(cable);
        }
    }
    let impairments = || line.links.iter().flat_map(|&link| fabric.impairments(link));
    json!({
        "points": line.points,
        "load": line.load,
        "colour": load_colour(line.load),
        "cables": cables,
        "cable_count": line.links.len().div_ceil(2),
        "has_cut": impairments().any(|(_, fault)| fault.down),
        "has_slow": impairments().any(|(_, fault)| fault.bandwidth_share.0 < 1.0),
    })
}

pub(super) fn json(drawing: &Drawing, summary: &Summary<'_>) -> Value {
    json!({
        "width": WIDTH,
        "height": drawing.height,
        "line_width": drawing.line_width(),
        "legend": load_legend(),
        "rows": drawing.rows,
        "lines": Value::from_iter(drawing.lines.iter().map(|line| line_json(line, summary))),
        "culprits": drawing.highlights,
    })
}
