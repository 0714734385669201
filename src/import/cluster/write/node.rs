//! The `[node]` table.

use super::page::{LinkKeys, Page, in_bytes, quoted, unless_usual};
use crate::import::cluster::fabric::Server;
use crate::import::cluster::node::{Node, PcieLink, ScaleUp};
use crate::import::cluster::{Gpu, Options, commonest};
use crate::units::Rate;

/// Parallel NVLinks or xGMI links between two named devices.
struct ScaleUpLink {
    from: String,
    to: String,
    count: u32,
}

/// Writes the node of a node file.
pub(super) fn write_described(page: &mut Page, node: &Node, gpu: &Gpu) {
    page.set("gpus", node.gpus.len());
    let nic_names: Vec<String> = node
        .nics
        .iter()
        .enumerate()
        .map(|(index, nic)| format!("nic{index}={}", nic.name))
        .collect();
    if !nic_names.is_empty() {
        page.comment(&nic_names.join(", "));
    }
    page.set("nics", node.nics.len());
    page.set("cpus", node.cpus);
    if !node.gpudirect {
        page.set("gpudirect", "false # the file says gdr=\"0\"");
    }
    write_scale_up(page, node, gpu);
    let pcie_links = node.pcie_links();
    let usual_rate = write_pcie_rate(page, &pcie_links, gpu);

    page.line("links = [");
    for link in &pcie_links {
        let keys = LinkKeys {
            bandwidth: unless_usual(link.rate, usual_rate).map(in_bytes),
            ..LinkKeys::default()
        };
        page.link(&link.lower, &link.upper, keys);
    }
    for link in scale_up_links(&node.scale_up) {
        let keys = LinkKeys {
            bandwidth: Some(in_bytes(gpu.link_rate)),
            latency: None,
            count: Some(link.count as usize),
        };
        page.link(&link.from, &link.to, keys);
    }
    page.line("]");
}

/// Sets the rate that most PCIe links have, and returns it.
fn write_pcie_rate(page: &mut Page, links: &[PcieLink], gpu: &Gpu) -> Option<Rate> {
    let Some(usual) = commonest(links.iter().filter_map(|link| link.rate)) else {
        let preset = gpu.preset;
        page.assume(format!(
            "the {preset} preset's PCIe rate; node.pcie_bandwidth sets it"
        ));
        return None;
    };
    page.set("pcie_bandwidth", in_bytes(usual));
    if links.iter().any(|link| link.rate.is_none()) {
        page.assume("PCIe links without a rate in the file run as fast as most others");
    }
    Some(usual)
}

/// Sets the shape and the rate of the links between GPUs.
fn write_scale_up(page: &mut Page, node: &Node, gpu: &Gpu) {
    let shape = match node.scale_up {
        ScaleUp::Unstated => {
            let preset = gpu.preset;
            page.assume(format!(
                "the {preset} preset's links between GPUs, since the file lists none"
            ));
            return;
        }
        ScaleUp::Absent => {
            page.set("scale_up", quoted("none"));
            return;
        }
        ScaleUp::Switched(_) => "switch",
        ScaleUp::Direct(_) => "mesh",
    };
    let most_links = (0..node.gpus.len())
        .map(|index| node.scale_up.links_of(index))
        .max()
        .unwrap_or(1);
    let total = in_bytes(Rate(gpu.link_rate.0 * f64::from(most_links)));
    page.set("scale_up", quoted(shape));
    page.set(
        "scale_up_bandwidth",
        format!("{total} # {most_links} links of {} per GPU", gpu.link_rate),
    );
}

/// The links between GPUs that do not follow from the shape alone.
fn scale_up_links(scale_up: &ScaleUp) -> Vec<ScaleUpLink> {
    let name = |index: usize| format!("gpu{index}");
    match scale_up {
        ScaleUp::Unstated | ScaleUp::Absent => Vec::new(),
        ScaleUp::Switched(counts) if counts.iter().all(|&count| count == counts[0]) => Vec::new(),
        ScaleUp::Switched(counts) => counts
            .iter()
            .enumerate()
            .filter(|&(_, &count)| count > 0)
            .map(|(index, &count)| ScaleUpLink {
                from: name(index),
                to: "nvswitch".to_owned(),
                count,
            })
            .collect(),
        ScaleUp::Direct(pairs) => pairs
            .iter()
            .map(|pair| ScaleUpLink {
                from: name(pair.gpus[0]),
                to: name(pair.gpus[1]),
                count: pair.links,
            })
            .collect(),
    }
}

/// Writes a node that no node file describes.
pub(super) fn write_undescribed(
    page: &mut Page,
    server: Option<&Server>,
    gpus: usize,
    nics: usize,
    options: &Options,
) {
    if server.is_none() && options.gpus.is_none() {
        let what = if gpus == 1 {
            "each host is one GPU".to_owned()
        } else {
            format!("each host has {gpus} GPUs")
        };
        page.assume(format!("{what}; add a node file, or give --gpus"));
    }
    if server.is_none() && gpus > 1 && options.gpu.is_none() {
        page.assume(
            "links inside a host have unlimited bandwidth; --gpu names a GPU model, which sets their rates",
        );
    }
    page.set("gpus", gpus);
    page.set("nics", nics);
    if let Some(scale_up) = server.and_then(|server| server.scale_up.as_ref()) {
        page.set(
            "scale_up",
            quoted(if scale_up.is_mesh { "mesh" } else { "switch" }),
        );
        page.set("scale_up_bandwidth", in_bytes(scale_up.rate));
        page.set("scale_up_latency", quoted(&scale_up.latency.spelling()));
    }
}
