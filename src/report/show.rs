//! What `show` prints.

use super::words::{counted, grouped};
use crate::fabric::Fabric;
use crate::load::builtin::{self, Builtin};
use crate::scenario::Scenario;
use crate::topology::Inventory;
use crate::units::Rate;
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
    let inventory = fabric.topology.inventory();
    let parts = [
        (inventory.nodes, "node"),
        (inventory.gpus, "GPU"),
        (inventory.nics, "NIC"),
        (inventory.switches, "switch"),
        (inventory.links, "cable"),
    ];
    let mut lines = vec![format!(
        "Inventory: {}",
        parts.map(|(count, noun)| counted(count, noun)).join(", ")
    )];
    for (index, tier) in inventory.per_tier.iter().enumerate() {
        let (switches, cables, capacity) = (
            counted(tier.switches, "switch"),
            counted(tier.links, "cable"),
            Rate(tier.capacity_bytes_per_s).in_bits(),
        );
        lines.push(format!(
            "  tier {}: {switches} using up to {} ports; {cables} into them, {capacity}",
            index + 1,
            tier.ports_used
        ));
    }
    lines.push(format!(
        "Bisection bandwidth {} each way",
        Rate(inventory.bisection_bytes_per_s).in_bits()
    ));
    lines.extend(inventory.network_cost.map(|cost| {
        format!(
            "Network cost {}, or {} per GPU",
            grouped(cost),
            grouped(cost / f64::from(inventory.gpus))
        )
    }));
    let limits = fabric.limits;
    lines.push(format!(
        "Longest round trip {}; window {}; timeout {}",
        limits.round_trip, limits.window, limits.timeout
    ));
    lines
        .into_iter()
        .fold(settings(fabric.scenario) + "\n", |text, line| {
            format!("{text}# {line}\n")
        })
}

#[derive(Serialize)]
pub(crate) struct Catalogue {
    builtins: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    kind: &'static str,
    description: String,
}

impl Catalogue {
    pub(crate) fn new() -> Self {
        let kind = |builtin: Builtin| {
            if builtin.is_experiment {
                "experiment"
            } else {
                "preset"
            }
        };
        Self {
            builtins: builtin::all()
                .map(|b| Entry {
                    name: b.name,
                    kind: kind(b),
                    description: b.description(),
                })
                .collect(),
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
            let heading = if entries[0].kind == "preset" {
                "Presets, to run or include"
            } else {
                "Experiments"
            };
            entries.iter().fold(format!("{heading}:\n"), |text, entry| {
                format!("{text}  {:<width$}  {}\n", entry.name, entry.description)
            })
        };
        self.builtins
            .chunk_by(|a, b| a.kind == b.kind)
            .map(section)
            .collect::<Vec<_>>()
            .join("\n")
    }
}
