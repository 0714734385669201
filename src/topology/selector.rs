//! Finds the links that an impairment's `on` names.

use super::{DeviceId, DeviceKind, LinkId, LinkKind, Topology};
use crate::error::closest;
use crate::scenario::find_keyword;
use wildmatch::WildMatch;

const CLASSES: [&str; 5] = ["fabric", "ingress", "uplinks", "pcie", "scale-up"];

impl Topology {
    /// Never empty: a selector that matches nothing is an error.
    pub(crate) fn select(&self, selector: &str) -> Result<Vec<LinkId>, String> {
        let links = match find_keyword(selector, &CLASSES) {
            Ok(class) => self.links_where(|_, kind, to| match CLASSES[class] {
                "fabric" => kind.is_fabric(),
                "ingress" => kind.is_fabric() && self.graph[to].kind == DeviceKind::Nic,
                "uplinks" => matches!(kind, LinkKind::Uplink { .. }),
                "pcie" => kind == LinkKind::Pcie,
                _ => kind == LinkKind::ScaleUp,
            }),
            Err(_) => self.select_by_name(selector)?,
        };
        if links.is_empty() {
            return Err(format!(
                "`{selector}` matches no link of this cluster; `fabricsim show` lists what it has"
            ));
        }
        Ok(links)
    }

    fn select_by_name(&self, selector: &str) -> Result<Vec<LinkId>, String> {
        if let Some((from, to)) = selector.split_once("->") {
            let (from, to) = (self.devices(from)?, self.devices(to)?);
            return Ok(self.links_where(|a, _, b| from[a.index()] && to[b.index()]));
        }
        if let Some((one, other)) = selector.split_once("--") {
            let (one, other) = (self.devices(one)?, self.devices(other)?);
            let joins = |a: DeviceId, b: DeviceId| one[a.index()] && other[b.index()];
            return Ok(self.links_where(|a, _, b| joins(a, b) || joins(b, a)));
        }
        let chosen = self.devices(selector)?;
        let touches = |a: DeviceId, b: DeviceId| chosen[a.index()] || chosen[b.index()];
        let in_fabric = self.links_where(|a, kind, b| kind.is_fabric() && touches(a, b));
        Ok(if in_fabric.is_empty() {
            self.links_where(|a, _, b| touches(a, b))
        } else {
            in_fabric
        })
    }

    fn links_where(&self, is_chosen: impl Fn(DeviceId, LinkKind, DeviceId) -> bool) -> Vec<LinkId> {
        let edges = self.graph.raw_edges().iter().enumerate();
        edges
            .filter(|(_, e)| is_chosen(e.source(), e.weight.kind, e.target()))
            .map(|(i, _)| LinkId::new(i))
            .collect()
    }

    /// For each device, whether the pattern names it or its node.
    fn devices(&self, pattern: &str) -> Result<Vec<bool>, String> {
        let pattern = pattern.trim();
        let (host, part) = pattern.split_once('/').unwrap_or((pattern, "*"));
        let [whole, host, part] = [pattern, host, part].map(WildMatch::new_case_insensitive);
        let named = |name: &dyn Fn(u32) -> String| {
            (0..self.nodes)
                .map(|node| host.matches(&name(node)))
                .collect::<Vec<bool>>()
        };
        // A real host may itself be called node10, so the numbered names count only where no host's own name does.
        let mut hosts = named(&|node| self.host_name(node));
        if !hosts.contains(&true) {
            hosts = named(&|node| format!("node{node}"));
        }
        let parts: Vec<bool> = self
            .plan
            .devices
            .iter()
            .map(|(_, name)| part.matches(name))
            .collect();
        let is_named = |device: &super::Device| match device.node {
            Some(node) => hosts[node as usize] && parts[device.place as usize],
            None => whole.matches(&self.switch_names[device.place as usize]),
        };
        let chosen: Vec<bool> = self.graph.node_weights().map(is_named).collect();
        if chosen.contains(&true) {
            return Ok(chosen);
        }
        let advice = match closest(pattern, CLASSES) {
            Some(class) => format!("did you mean `{class}`?"),
            None => {
                let (first, last) = (self.host_name(0), self.host_name(self.nodes - 1));
                let switches = self.switch_names.first().zip(self.switch_names.last());
                let switches =
                    switches.map(|(first, last)| format!(", and the switches {first} to {last}"));
                format!(
                    "the nodes are {first} to {last}, with parts such as {first}/nic0{}",
                    switches.unwrap_or_default()
                )
            }
        };
        Err(format!("`{pattern}` matches no device; {advice}"))
    }
}
