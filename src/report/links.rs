//! How busy the links were.

use crate::study::repeats::Summary;
use crate::topology::{LinkId, LinkKind};
use std::collections::BTreeMap;

/// The links of one kind that carried anything, and those that did not.
pub(crate) struct TierLoad {
    pub(crate) kind: LinkKind,
    /// Directions of cables.
    pub(crate) links: usize,
    pub(crate) used_links: usize,
    /// Utilisation of the used ones.
    pub(crate) mean: f64,
    pub(crate) peak: f64,
}

/// Links with a rate: fabric links, and those in nodes that carried something. The busiest come first.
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

pub(crate) fn tier_loads(summary: &Summary<'_>) -> Vec<TierLoad> {
    let (graph, mut tiers) = (&summary.fabric.topology.graph, BTreeMap::new());
    for link in graph
        .edge_indices()
        .filter(|&link| graph[link].rate.is_limited())
    {
        let (kind, utilization) = (graph[link].kind, summary.utilization(link));
        let tier = tiers.entry(kind).or_insert(TierLoad {
            kind,
            links: 0,
            used_links: 0,
            mean: 0.0,
            peak: 0.0,
        });
        tier.links += 1;
        tier.used_links += usize::from(utilization > 0.0);
        tier.mean += utilization;
        tier.peak = tier.peak.max(utilization);
    }
    let listed = tiers
        .into_values()
        .filter(|tier| tier.used_links > 0 || tier.kind.is_fabric());
    listed
        .map(|tier| TierLoad {
            mean: tier.mean / tier.used_links.max(1) as f64,
            ..tier
        })
        .collect()
}
