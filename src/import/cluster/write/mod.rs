//! The scenario's text: what the files say, what the flags say, and what is assumed.

mod fabric;
mod flows;
mod node;
mod page;

use super::fabric::{Cable, End, Fabric};
use super::node::Node;
use super::{Gpu, Imported, MAX_DEVICES, Notes, Options, commonest, gpus_without_file, rails};
use crate::error::{Error, Result};
use crate::import::workloads::flow_list::FlowList;
use crate::units::Rate;
use page::{Page, in_bits, quoted};

/// The NIC rate of a cluster whose files, flags and GPU preset give none.
const USUAL_NIC_RATE: Rate = Rate(50e9);

/// `origins` name the files and their formats, for the description.
pub(super) fn scenario(
    origins: &[String],
    node: Option<&Node>,
    fabric: Option<&Fabric>,
    flows: Option<&FlowList>,
    options: &Options,
    mut notes: Notes,
) -> Result<Imported> {
    let cables = match fabric {
        Some(fabric) => rails::assign(fabric, node, &mut notes),
        None => Vec::new(),
    };
    let nics = nics_per_host(&cables);
    if fabric.is_some() && nics == 0 {
        return Err(Error::input(
            "no cable reaches a NIC of the node; check that the files are of one cluster",
        ));
    }
    let gpu = options.gpu.or(node.map(|node| node.model.gpu));
    let nic_cables = cables.iter().filter(|cable| cable.has_nic());
    let cabled_rate = commonest(nic_cables.filter_map(|cable| cable.rate));

    let mut page = Page::default();
    write_heading(&mut page, origins, notes);
    note_guessed_gpu(&mut page, node, options);
    write_includes(&mut page, gpu, fabric, options);

    page.line("\n[node]");
    write_nic_rate(&mut page, node, gpu, cabled_rate, options);
    let (gpus, nics) = match node {
        Some(node) => {
            node::write_described(&mut page, node, gpu.unwrap_or(node.model.gpu));
            (node.gpus.len(), node.nics.len())
        }
        None => {
            let server = fabric.and_then(|fabric| fabric.server.as_ref());
            let gpus = server.map_or(gpus_without_file(options), |server| server.gpus);
            node::write_undescribed(&mut page, server, gpus, nics, options);
            (gpus, nics)
        }
    };

    page.line("\n[fabric]");
    match fabric {
        Some(fabric) if fabric.hosts.len() * gpus.max(nics) > MAX_DEVICES => {
            return Err(Error::input(format!(
                "the cluster is past the limit of {MAX_DEVICES} GPUs or NICs; import fewer hosts"
            )));
        }
        Some(fabric) => {
            write_blocks(&mut page, &fabric.block_sizes, gpu);
            fabric::write(&mut page, fabric, cables, cabled_rate, flows.is_none())?;
            if let Some(flows) = flows {
                flows::write(&mut page, flows, fabric, gpus)?;
            }
        }
        None => fabric::write_single_switch(&mut page),
    }
    Ok(Imported {
        scenario: page.text,
        warnings: page.notes,
    })
}

/// Slurm's blocks are NVLink domains on GPUs that come in racks.
fn write_blocks(page: &mut Page, sizes: &[usize], gpu: Option<&Gpu>) {
    if sizes.is_empty() {
        return;
    }
    if gpu.is_some_and(Gpu::is_rack_scale) {
        page.assume("each block is one NVLink domain");
        page.set("scale_up_nodes", format!("{sizes:?}"));
    } else {
        page.assume(
            "NVLink stays within each host; with --gpu gb200 or gb300, each block is one NVLink \
             domain",
        );
    }
}

/// The number of NICs that a host needs for every cable to have one.
fn nics_per_host(cables: &[Cable]) -> usize {
    let nics_needed = |end: End| match end {
        End::Nic { adapter, .. } => adapter + 1,
        End::Switch(_) => 0,
    };
    cables
        .iter()
        .flat_map(|cable| cable.ends)
        .map(nics_needed)
        .max()
        .unwrap_or(0)
}

fn write_heading(page: &mut Page, origins: &[String], notes: Notes) {
    page.comment(
        "Written by `fabricsim import`. Check each line marked `assumed` before you trust a \
         result.",
    );
    for note in notes {
        page.note(note);
    }
    let description = format!("Imported from {}", origins.join(" and "));
    page.set("description", quoted(&description));
}

fn note_guessed_gpu(page: &mut Page, node: Option<&Node>, options: &Options) {
    if options.gpu.is_none()
        && let Some(node) = node
        && let Some(clue) = &node.model.clue
    {
        let preset = node.model.gpu.preset;
        page.assume(format!(
            "{preset} GPUs, judging by {clue}; --gpu names the model"
        ));
    }
}

/// Includes the presets of the GPU and of the network.
fn write_includes(page: &mut Page, gpu: Option<&Gpu>, fabric: Option<&Fabric>, options: &Options) {
    let mut presets = Vec::new();
    if let Some(gpu) = gpu {
        presets.push(quoted(gpu.preset));
    }
    if let Some(network) = &options.network {
        presets.push(quoted(network));
    } else if !fabric.is_some_and(|fabric| fabric.is_from_simulator) {
        presets.push(quoted("infiniband"));
        if !fabric.is_some_and(|fabric| fabric.is_infiniband) {
            page.assume("an InfiniBand network; --network names another");
        }
    }
    if !presets.is_empty() {
        page.set("include", format!("[{}]", presets.join(", ")));
    }
}

/// The rate comes from the first that gives one: the flag, the fabric file, the node file, or the
/// GPU's preset.
fn write_nic_rate(
    page: &mut Page,
    node: Option<&Node>,
    gpu: Option<&Gpu>,
    cabled_rate: Option<Rate>,
    options: &Options,
) {
    if node.is_some_and(|node| node.nics.is_empty()) {
        return;
    }
    let node_rate = node.and_then(|node| node.nics.first()?.rate);
    if let Some(cabled) = cabled_rate
        && let Some(own) = node_rate
        && cabled != own
    {
        page.assume(format!(
            "the NICs run at the fabric file's {}, although the node file says {}",
            cabled.in_bits(),
            own.in_bits()
        ));
    }
    if let Some(rate) = options.nic_bandwidth.or(cabled_rate).or(node_rate) {
        page.set("nic_bandwidth", in_bits(rate));
    } else if let Some(gpu) = gpu {
        let preset = gpu.preset;
        page.assume(format!(
            "the {preset} preset's NIC rate; --nic-bandwidth sets it"
        ));
    } else {
        let rate = USUAL_NIC_RATE.in_bits();
        page.assume(format!("{rate} NICs; --nic-bandwidth sets the rate"));
        page.set("nic_bandwidth", in_bits(USUAL_NIC_RATE));
    }
}
