//! What `show` prints.

use super::words::{counted, grouped};
use crate::fabric::Fabric;
use crate::load::builtin::{self, Builtin};
use crate::scenario::Scenario;
use crate::topology::Inventory;
use crate::units::Rate;
use crate::units::Watts;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct ShowReport<'a> {
    inventory: Inventory,
    settings: &'a Scenario,
}

impl<'a> ShowReport<'a> {
    pub(crate) fn new(fabric: &Fabric<'a>) -> Self {
        Self {
            inventory: fabric.topology.inventory(),
            settings: fabric.scenario,
        }
    }
}

/// The resolved settings as a scenario file that needs no other.
pub(crate) fn settings(scenario: &Scenario) -> String {
    toml::to_string(scenario)
        .unwrap_or_else(|error| format!("# The settings cannot be written as TOML: {error}\n"))
}

/// The settings, and then the inventory as comments, so that the whole is a scenario.
pub(crate) fn text(fabric: &Fabric<'_>) -> String {
    let mut text = settings(fabric.scenario) + "\n";
    for line in inventory_lines(&fabric.topology.inventory()) {
        text += &format!("# {line}\n");
    }
    let limits = fabric.limits;
    text += &format!(
        "# On the longest path, with every impairment: round trip {}; window {}; timeout {}\n\
         # Each connection gets the window and timeout of its own route.\n",
        limits.round_trip, limits.window, limits.timeout
    );
    text
}

fn inventory_lines(inventory: &Inventory) -> Vec<String> {
    let parts = [
        counted(inventory.nodes, "node"),
        counted(inventory.gpus, "GPU"),
        counted(inventory.nics, "NIC"),
        counted(inventory.switches, "switch"),
        counted(inventory.links, "cable"),
    ];
    let mut lines = vec![format!("Inventory: {}", parts.join(", "))];
    for (index, tier) in inventory.per_tier.iter().enumerate() {
        let switches = counted(tier.switches, "switch");
        let cables = counted(tier.links, "cable");
        let capacity = Rate(tier.capacity_bytes_per_s).in_bits();
        lines.push(format!(
            "  tier {}: {switches} using up to {} ports; {cables} into them, {capacity}",
            index + 1,
            tier.ports_used
        ));
    }
    if inventory.site_links > 0 {
        lines.push(format!(
            "  between sites: {}; they and their border routers are not counted or priced above",
            counted(inventory.site_links, "cable")
        ));
    }
    let bisection = Rate(inventory.bisection_bytes_per_s).in_bits();
    lines.push(format!("Bisection bandwidth {bisection} each way, between the first and the second half of the nodes"));
    if let Some(cost) = inventory.network_cost {
        let per_gpu = grouped(cost / f64::from(inventory.gpus));
        lines.push(format!(
            "Network cost {}, or {per_gpu} per GPU",
            grouped(cost)
        ));
    }
    if let Some(watts) = inventory.network_watts {
        let gpus = inventory
            .gpu_watts
            .map(|gpus| format!(", beside {} of GPUs", Watts(gpus)));
        lines.push(format!(
            "Network power {}{}",
            Watts(watts),
            gpus.unwrap_or_default()
        ));
    }
    lines
}

/// The built-in presets and experiments.
#[derive(Serialize)]
pub(crate) struct Catalogue {
    builtins: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    kind: Kind,
    description: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Preset,
    Experiment,
}

impl Catalogue {
    pub(crate) fn new() -> Self {
        let entry = |builtin: Builtin| Entry {
            name: builtin.name,
            kind: if builtin.is_experiment {
                Kind::Experiment
            } else {
                Kind::Preset
            },
            description: builtin.description(),
        };
        Self {
            builtins: builtin::all().map(entry).collect(),
        }
    }

    pub(crate) fn text(&self) -> String {
        let width = self
            .builtins
            .iter()
            .map(|entry| entry.name.len())
            .max()
            .unwrap_or(0);
        let section = |entries: &[Entry]| {
            let mut text = match entries[0].kind {
                Kind::Preset => "Presets, to run or include:\n".to_owned(),
                Kind::Experiment => "Experiments:\n".to_owned(),
            };
            for entry in entries {
                text += &format!("  {:<width$}  {}\n", entry.name, entry.description);
            }
            text
        };
        self.builtins
            .chunk_by(|a, b| a.kind == b.kind)
            .map(section)
            .collect::<Vec<_>>()
            .join("\n")
    }
}
