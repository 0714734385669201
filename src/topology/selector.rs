//! Finds the links that an impairment's `on` names.

use super::{Device, DeviceId, DeviceKind, LinkId, LinkKind, Topology};
use crate::error::closest;
use crate::scenario::find_keyword;
use wildmatch::WildMatch;

/// The selectors that name a class of links rather than devices.
const CLASSES: [&str; 6] = ["fabric", "ingress", "uplinks", "sites", "pcie", "scale-up"];

impl Topology {
    /// The links that a selector names. One that matches nothing is an error.
    pub(crate) fn select(&self, selector: &str) -> Result<Vec<LinkId>, String> {
        let links = match find_keyword(selector, &CLASSES) {
            Ok(index) => self.select_class(CLASSES[index]),
            Err(_) => self.select_cables(selector)?,
        };
        if links.is_empty() {
            return Err(format!(
                "`{selector}` matches no link of this cluster; `fabricsim show` lists what it has"
            ));
        }
        Ok(links)
    }

    /// Whether a selector names a class of links rather than devices.
    pub(crate) fn is_class(selector: &str) -> bool {
        find_keyword(selector, &CLASSES).is_ok()
    }

    fn select_class(&self, class: &str) -> Vec<LinkId> {
        self.links_where(|_, kind, to| match class {
            "fabric" => kind.is_fabric(),
            "ingress" => kind.is_fabric() && self.graph[to].kind == DeviceKind::Nic,
            "uplinks" => matches!(kind, LinkKind::Uplink { .. }),
            "sites" => kind == LinkKind::BETWEEN_SITES,
            "pcie" => kind == LinkKind::Pcie,
            _ => kind == LinkKind::ScaleUp,
        })
    }

    /// A name that ends in `#0` is the first of the cables that the rest of it names.
    fn select_cables(&self, selector: &str) -> Result<Vec<LinkId>, String> {
        let numbered = selector
            .rsplit_once('#')
            .and_then(|(name, number)| Some((name, number.trim().parse().ok()?)));
        let Some((name, number)) = numbered else {
            return self.select_by_name(selector);
        };
        let links = self.select_by_name(name)?;
        let mut cables = links.chunk_by(|&one, &next| Self::reverse(one) == next);
        Ok(cables.nth(number).unwrap_or_default().to_vec())
    }

    /// `a->b` is one direction and `a--b` both. A lone name is the device's fabric links or, if it
    /// has none, all its links.
    fn select_by_name(&self, selector: &str) -> Result<Vec<LinkId>, String> {
        if let Some((from, to)) = selector.split_once("->") {
            let from = self.match_devices(from)?;
            let to = self.match_devices(to)?;
            return Ok(self.links_where(|a, _, b| from[a.index()] && to[b.index()]));
        }
        if let Some((one, other)) = selector.split_once("--") {
            let one = self.match_devices(one)?;
            let other = self.match_devices(other)?;
            let joins = |a: DeviceId, b: DeviceId| one[a.index()] && other[b.index()];
            return Ok(self.links_where(|a, _, b| joins(a, b) || joins(b, a)));
        }
        let chosen = self.match_devices(selector)?;
        let touches = |a: DeviceId, b: DeviceId| chosen[a.index()] || chosen[b.index()];
        let in_fabric = self.links_where(|a, kind, b| kind.is_fabric() && touches(a, b));
        if in_fabric.is_empty() {
            return Ok(self.links_where(|a, _, b| touches(a, b)));
        }
        Ok(in_fabric)
    }

    /// `is_chosen` is given a link's source, kind and target.
    fn links_where(&self, is_chosen: impl Fn(DeviceId, LinkKind, DeviceId) -> bool) -> Vec<LinkId> {
        let edges = self.graph.raw_edges().iter().enumerate();
        edges
            .filter(|(_, edge)| is_chosen(edge.source(), edge.weight.kind, edge.target()))
            .map(|(index, _)| LinkId::new(index))
            .collect()
    }

    /// For each device, whether the pattern names it or its node.
    fn match_devices(&self, pattern: &str) -> Result<Vec<bool>, String> {
        let pattern = pattern.trim();
        let (host, part) = pattern.split_once('/').unwrap_or((pattern, "*"));
        let nodes = self.match_nodes(host);
        let part_pattern = WildMatch::new_case_insensitive(part);
        let parts: Vec<bool> = self
            .plan
            .devices
            .iter()
            .map(|device| part_pattern.matches(&device.name))
            .collect();
        let switch_pattern = WildMatch::new_case_insensitive(pattern);
        let is_named = |device: &Device| match device.node {
            Some(node) => nodes[node as usize] && parts[device.place as usize],
            None => switch_pattern.matches(&self.switch_names[device.place as usize]),
        };
        let chosen: Vec<bool> = self.graph.node_weights().map(is_named).collect();
        if !chosen.contains(&true) {
            let advice = self.naming_advice(pattern);
            return Err(format!("`{pattern}` matches no device; {advice}"));
        }
        Ok(chosen)
    }

    /// For each node, whether the pattern names it. A real host may itself be called `node10`, so
    /// the numbered names count only where no host's own name matches.
    fn match_nodes(&self, pattern: &str) -> Vec<bool> {
        let pattern = WildMatch::new_case_insensitive(pattern);
        let by_host_name: Vec<bool> = (0..self.nodes)
            .map(|node| pattern.matches(&self.host_name(node)))
            .collect();
        if by_host_name.contains(&true) {
            return by_host_name;
        }
        (0..self.nodes)
            .map(|node| pattern.matches(&format!("node{node}")))
            .collect()
    }

    /// What to tell a user whose pattern matches no device.
    fn naming_advice(&self, pattern: &str) -> String {
        if let Some(class) = closest(pattern, CLASSES) {
            return format!("did you mean `{class}`?");
        }
        let first = self.host_name(0);
        let last = self.host_name(self.nodes - 1);
        let mut advice =
            format!("the nodes are {first} to {last}, with parts such as {first}/nic0");
        if let Some(first) = self.switch_names.first()
            && let Some(last) = self.switch_names.last()
        {
            advice += &format!(", and the switches {first} to {last}");
        }
        advice
    }
}
