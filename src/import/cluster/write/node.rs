//! The `[node]` table. Both writers return the larger of the node's GPU and NIC counts.

use super::{Page, quoted};
use crate::import::cluster::fabric::Server;
use crate::import::cluster::node::{Node, ScaleUp};
use crate::import::cluster::{Gpu, Options, commonest, gpus_without_file};
use crate::units::{Rate, significant};

fn in_bytes(rate: Rate) -> String {
    quoted(&format!("{}GB/s", significant(rate.0 / 1e9, 6)))
}

pub(super) fn described(page: &mut Page, node: &Node, gpu: &Gpu) -> usize {
    page.set("gpus", node.gpus.len());
    let names: Vec<String> = node
        .nics
        .iter()
        .enumerate()
        .map(|(i, nic)| format!("nic{i}={}", nic.name))
        .collect();
    if !names.is_empty() {
        page.comment(&names.join(", "));
    }
    page.set("nics", node.nics.len());
    page.set("cpus", node.cpus);
    if !node.gpudirect {
        page.set("gpudirect", "false # the file says gdr=\"0\"");
    }
    let scale_up_links = scale_up(page, node, gpu);

    let links = node.pcie_links();
    let usual = commonest(links.iter().filter_map(|(_, rate)| *rate));
    match usual {
        Some(rate) => page.set("pcie_bandwidth", in_bytes(rate)),
        None => page.assume(format!(
            "the {} preset's PCIe rate; node.pcie_bandwidth sets it",
            gpu.preset
        )),
    }
    if usual.is_some() && links.iter().any(|(_, rate)| rate.is_none()) {
        page.assume("PCIe links without a rate in the file run as fast as most others");
    }
    page.line("links = [");
    for ([a, b], rate) in &links {
        page.link(
            [a, b],
            &[("bandwidth", rate.filter(|_| *rate != usual).map(in_bytes))],
        );
    }
    for ([a, b], count) in &scale_up_links {
        page.link(
            [a, b],
            &[
                ("bandwidth", Some(in_bytes(gpu.link_rate))),
                ("count", Some(count.to_string())),
            ],
        );
    }
    page.line("]");
    node.gpus.len().max(node.nics.len())
}

/// Sets the shape and rate, and returns the links that the shape alone does not give.
fn scale_up(page: &mut Page, node: &Node, gpu: &Gpu) -> Vec<([String; 2], u32)> {
    let name = |index: usize| format!("gpu{index}");
    let (shape, per_gpu, listed): (_, Vec<u32>, Vec<_>) = match &node.scale_up {
        ScaleUp::Unstated => {
            page.assume(format!(
                "the {} preset's links between GPUs, since the file lists none",
                gpu.preset
            ));
            return Vec::new();
        }
        ScaleUp::Absent => {
            page.set("scale_up", quoted("none"));
            return Vec::new();
        }
        ScaleUp::Switched(counts) => {
            let is_even = counts.iter().all(|&count| count == counts[0]);
            let uneven = counts
                .iter()
                .enumerate()
                .filter(|&(_, &count)| !is_even && count > 0);
            (
                "switch",
                counts.clone(),
                uneven
                    .map(|(i, &count)| ([name(i), "nvswitch".to_owned()], count))
                    .collect(),
            )
        }
        ScaleUp::Direct(pairs) => {
            let total = |index| {
                pairs
                    .iter()
                    .filter(|(ends, _)| ends.contains(&index))
                    .map(|(_, count)| count)
                    .sum()
            };
            let listed = pairs.iter().map(|&(ends, count)| (ends.map(name), count));
            (
                "mesh",
                (0..node.gpus.len()).map(total).collect(),
                listed.collect(),
            )
        }
    };
    let most = per_gpu.into_iter().max().unwrap_or(1);
    page.set("scale_up", quoted(shape));
    let total = in_bytes(Rate(gpu.link_rate.0 * f64::from(most)));
    page.set(
        "scale_up_bandwidth",
        format!("{total} # {most} links of {} per GPU", gpu.link_rate),
    );
    listed
}

/// For hosts that no node file describes.
pub(super) fn undescribed(
    page: &mut Page,
    server: Option<&Server>,
    nics: usize,
    options: &Options,
) -> usize {
    let gpus = server.map_or(gpus_without_file(options), |server| server.gpus);
    if server.is_none() && options.gpus.is_none() {
        let what = if gpus == 1 {
            "each host is one GPU".to_owned()
        } else {
            format!("each host has {gpus} GPUs")
        };
        page.assume(format!("{what}; add a node file, or give --gpu and --gpus"));
    }
    if server.is_none() && gpus > 1 && options.gpu.is_none() {
        page.assume(
            "links inside a host cost nothing; --gpu names a model, and with it their rates",
        );
    }
    page.set("gpus", gpus);
    page.set("nics", nics);
    if let Some(Server {
        scale_up: Some((rate, latency)),
        ..
    }) = server
    {
        page.set("scale_up", quoted("switch"));
        page.set("scale_up_bandwidth", in_bytes(*rate));
        page.set("scale_up_latency", quoted(&latency.spelling()));
    }
    gpus.max(nics)
}
