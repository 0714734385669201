//! How busy the links were.

use crate::study::repeats::Summary;
use crate::topology::{LinkId, LinkKind};
use std::collections::BTreeMap;

/// The load on the links of one kind.
pub(crate) struct TierLoad {
    pub(crate) kind: LinkKind,
    /// Each direction of a cable counts as a link.
    pub(crate) links: usize,
    /// How many of the links carried anything.
    pub(crate) used_links: usize,
    /// The mean utilisation of the used links.
    pub(crate) mean: f64,
    pub(crate) peak: f64,
}

impl TierLoad {
    fn new(kind: LinkKind, utilizations: &[f64]) -> Self {
        let used_links = utilizations.iter().filter(|&&share| share > 0.0).count();
        let total = utilizations.iter().fold(0.0, |total, share| total + share);
        Self {
            kind,
            links: utilizations.len(),
            used_links,
            mean: total / used_links.max(1) as f64,
            peak: utilizations.iter().copied().fold(0.0, f64::max),
        }
    }
}

/// Lists fabric links, and links inside nodes that carried something. The busiest come first.
pub(crate) fn busiest(summary: &Summary<'_>, most: usize) -> Vec<LinkId> {
    let graph = &summary.fabric.topology.graph;
    let is_listed =
        |link: &LinkId| summary.link_bytes[link.index()] > 0.0 || graph[*link].kind.is_fabric();
    let mut links: Vec<(f64, LinkId)> = graph
        .edge_indices()
        .filter(is_listed)
        .map(|link| (-summary.utilization(link), link))
        .collect();
    let order = |a: &(f64, LinkId), b: &(f64, LinkId)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
    if links.len() > most {
        links.select_nth_unstable_by(most, order);
        links.truncate(most);
    }
    links.sort_by(order);
    links.into_iter().map(|(_, link)| link).collect()
}

/// The load on each kind of link that has a rate. Kinds inside nodes are left out when idle.
pub(crate) fn tier_loads(summary: &Summary<'_>) -> Vec<TierLoad> {
    let graph = &summary.fabric.topology.graph;
    let mut by_kind: BTreeMap<LinkKind, Vec<f64>> = BTreeMap::new();
    for link in graph.edge_indices() {
        if graph[link].rate.is_limited() {
            let utilizations = by_kind.entry(graph[link].kind).or_default();
            utilizations.push(summary.utilization(link));
        }
    }
    by_kind
        .into_iter()
        .map(|(kind, utilizations)| TierLoad::new(kind, &utilizations))
        .filter(|tier| tier.used_links > 0 || tier.kind.is_fabric())
        .collect()
}
