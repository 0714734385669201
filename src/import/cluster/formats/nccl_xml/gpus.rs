//! What the XML says about the GPUs: their model, and the links between them.

use super::xml::{self, Element};
use super::{FoundGpu, MAX_PARALLEL_LINKS, is_gpu_class};
use crate::error::Result;
use crate::import::cluster::Notes;
use crate::import::cluster::gpus::Guess;
use crate::import::cluster::node::{GpuPair, ScaleUp};
use crate::import::source::{Source, excerpt};
use std::collections::BTreeMap;

/// NCCL's mark for an NVLink that ends at a POWER9 CPU.
const CPU_CLASS: &str = "0x068001";

pub(super) fn scale_up(
    source: &Source,
    gpus: &[FoundGpu<'_>],
    notes: &mut Notes,
) -> Result<ScaleUp> {
    // A hint file may have bare <gpu> elements, which NCCL fills in as it runs.
    let is_filled_in = |part: Element<'_>| part.has_attribute("sm") || part.has_attribute("target");
    if !gpus
        .iter()
        .any(|gpu| gpu.pci.descendants().any(is_filled_in))
    {
        return Ok(ScaleUp::Unstated);
    }
    let is_link = |part: &Element<'_>| part.has_tag_name("nvlink") || part.has_tag_name("xgmi");
    let mut switched = Vec::new();
    let mut direct = BTreeMap::new();
    let mut left_out = 0;
    for (index, gpu) in gpus.iter().enumerate() {
        let mut to_switches = 0;
        let mut to_peer_behind_switch = 0;
        for link in gpu.pci.descendants().filter(is_link) {
            let count = xml::count(source, link, "count")?.unwrap_or(1);
            let count = count.min(MAX_PARALLEL_LINKS);
            let target = xml::hex(link, "target");
            let class = xml::hex(link, "tclass");
            let peer = gpus
                .iter()
                .position(|other| other.order.name == target)
                .filter(|&peer| peer != index);
            match peer {
                Some(peer) if is_gpu_class(&class) || class.is_empty() => {
                    direct.insert([index.min(peer), index.max(peer)], count);
                }
                // Some sandboxes list each peer behind the switch, each time with all of the GPU's
                // links.
                Some(_) => to_peer_behind_switch = count.max(to_peer_behind_switch),
                None if is_gpu_class(&class) || class == CPU_CLASS => left_out += count,
                None => to_switches += count,
            }
        }
        switched.push(to_switches.max(to_peer_behind_switch));
    }
    if left_out > 0 {
        notes.push(format!(
            "left out {left_out} NVLinks that lead to a CPU or to a GPU that the file lacks"
        ));
    }
    if switched.iter().any(|&count| count > 0) {
        return Ok(ScaleUp::Switched(switched));
    }
    if direct.is_empty() {
        return Ok(ScaleUp::Absent);
    }
    let pairs = direct
        .into_iter()
        .map(|(gpus, links)| GpuPair { gpus, links });
    Ok(ScaleUp::Direct(pairs.collect()))
}

/// Goes by the PCI device id, or else by the architecture, or else by the PCIe rate.
pub(super) fn guess_model(found: &FoundGpu<'_>) -> Guess {
    if let Some(preset) = preset_of_device(&xml::hex(found.pci, "device")) {
        return Guess::new(preset, None);
    }
    let gpu = xml::child(found.pci, "gpu");
    if let Some(architecture) = gpu.and_then(|gpu| gpu.attribute("gcn")) {
        let clue = format!("their AMD architecture, {}", excerpt(architecture));
        return Guess::of_amd(architecture, clue);
    }
    if let Some(sm) = gpu.and_then(|gpu| xml::number(gpu, "sm")) {
        let preset = match sm {
            ..=72 => "v100",
            80 => "a100",
            90 => "h100",
            103 => "b300",
            100..=119 => "b200",
            _ => "l40s",
        };
        return Guess::new(preset, Some(format!("sm={sm}")));
    }
    // The bounds lie just above sixteen lanes of PCIe 3 and of PCIe 4.
    let preset = match found.slot.rate {
        Some(rate) if rate.0 < 20e9 => "v100",
        Some(rate) if rate.0 < 40e9 => "a100",
        _ => "h100",
    };
    Guess::new(preset, Some("their PCIe rate alone".to_owned()))
}

fn preset_of_device(id: &str) -> Option<&'static str> {
    match id {
        "0x1db1" | "0x1db5" => Some("v100"),
        "0x20b0" | "0x20b2" => Some("a100"),
        "0x2330" => Some("h100"),
        "0x2324" => Some("h800"),
        "0x2335" => Some("h200"),
        "0x2901" => Some("b200"),
        "0x2941" => Some("gb200"),
        "0x26b9" => Some("l40s"),
        "0x2684" => Some("rtx4090"),
        "0x74a1" => Some("mi300x"),
        "0x74a5" => Some("mi325x"),
        _ => None,
    }
}
