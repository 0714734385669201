//! Notices GPUs in a log that are not the scenario's.

use super::trial::Trial;
use crate::import::cluster::GPUS;
use crate::load::Draft;
use crate::scenario::{Node, Scenario};
use std::collections::BTreeMap;

/// A GPU preset, and the node that it describes.
struct Preset {
    name: &'static str,
    node: Node,
}

fn presets() -> Vec<Preset> {
    let load = |name: &'static str| {
        let draft = Draft::from_text(name, &format!("include = '{name}'")).ok()?;
        let node = draft.resolve().ok()?.scenario.node;
        Some(Preset { name, node })
    };
    GPUS.iter().filter_map(|gpu| load(gpu.preset)).collect()
}

/// A scenario does not name its GPU, but its rates tell the presets apart.
fn preset_of<'a>(node: &Node, presets: &'a [Preset]) -> Option<&'a Preset> {
    let link_rate = |node: &Node| node.scale_up_bandwidth.map_or(0.0, |rate| rate.0);
    let distance = |preset: &Preset| (link_rate(&preset.node) - link_rate(node)).abs();
    presets
        .iter()
        .filter(|preset| preset.node.gpu_flops == node.gpu_flops)
        .filter(|preset| preset.node.gpu_memory_bandwidth == node.gpu_memory_bandwidth)
        .min_by(|one, other| {
            let differs = |preset: &Preset| preset.node.gpu_memory != node.gpu_memory;
            let by_links = distance(one).total_cmp(&distance(other));
            by_links.then(differs(one).cmp(&differs(other)))
        })
}

/// The preset of a model such as `NVIDIA A100-SXM4-80GB`. Cards for a PCIe slot have other links
/// than the modules that share their name, and so no preset.
fn preset_named<'a>(model: &str, presets: &'a [Preset]) -> Option<&'a Preset> {
    let model = model.to_lowercase().replace("rtx ", "rtx");
    let words: Vec<&str> = model.split([' ', '-', '_']).collect();
    let preset = presets.iter().find(|preset| words.contains(&preset.name))?;
    let is_card = words.contains(&"pcie") || words.contains(&"nvl");
    if is_card && preset.node.scale_up_bandwidth.is_some() {
        return None;
    }
    Some(preset)
}

/// One warning for each model of GPU that the logs name and the scenario does not have.
pub(super) fn warnings(scenario: &Scenario, trials: &[Trial<'_>]) -> Vec<String> {
    let mut first_places = BTreeMap::new();
    for trial in trials {
        for model in trial.table.gpus.iter().filter(|model| !model.is_empty()) {
            first_places.entry(model).or_insert(&trial.place);
        }
    }
    if first_places.is_empty() || scenario.node.gpu_flops.is_none() {
        return Vec::new();
    }
    let presets = presets();
    let own = preset_of(&scenario.node, &presets).map(|preset| preset.name);
    let warning = |(model, place): (&String, &String)| {
        let logged = preset_named(model, &presets).map(|preset| preset.name);
        let advice = match logged {
            _ if logged == own => return None,
            Some(preset) => format!("include the `{preset}` preset"),
            None => "no preset has that GPU, so check the scenario's links and rates".to_owned(),
        };
        Some(format!(
            "{place}: the log's GPU is {model}, and the scenario has another GPU; {advice}"
        ))
    };
    first_places.into_iter().filter_map(warning).collect()
}
