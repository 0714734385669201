//! NCCL's and RCCL's topology XML: a dump (`NCCL_TOPO_DUMP_FILE`), or a cloud's hint file, which
//! has only PCI devices.

mod gpus;
mod xml;

use super::Format;
use crate::error::Result;
use crate::import::cluster::node::{Hub, Nic, Node, ScaleUp, Slot};
use crate::import::cluster::{Notes, Options, Part};
use crate::import::source::{Source, excerpt, pattern};
use crate::units::Rate;
use xml::{Element, child, children};

pub(super) const FORMAT: Format = Format {
    name: "an NCCL topology XML",
    recognises: |source| pattern!(r"<system([\s>]|$)").is_match(&source.text),
    read,
};

/// PCI classes, without the programming interface.
const GPU_CLASSES: [&str; 4] = ["0x0300", "0x0302", "0x0380", "0x1200"];
const NETWORK_CLASS: &str = "0x02";
/// A larger count of parallel links is clamped to this, so that sums of counts cannot overflow.
const MAX_PARALLEL_LINKS: u32 = 1000;

fn read(source: &Source, _: &Options, notes: &mut Notes) -> Result<Part> {
    let text = xml::isolate(source)?;
    let document = xml::parse(source, &text)?;
    let root = document.root_element();
    let cpus = cpus_of_first_host(root, notes);
    let mut walk = Walk {
        source,
        is_dump: root.descendants().any(|part| part.has_tag_name("gpu")),
        gpus: Vec::new(),
        nics: Vec::new(),
        switches: Vec::new(),
        notes,
    };
    for (index, &cpu) in cpus.iter().enumerate() {
        let hub = Hub::Cpu(index);
        walk.add_nics(cpu, Slot { hub, rate: None })?;
        for pci in children(cpu, "pci") {
            walk.add_device(pci, hub)?;
        }
    }
    walk.finish(root, cpus.len()).map(Part::Node)
}

fn cpus_of_first_host<'a>(root: Element<'a>, notes: &mut Notes) -> Vec<Element<'a>> {
    let host = child(root, "cpu").and_then(|cpu| cpu.attribute("host_hash"));
    let (own, foreign): (Vec<_>, Vec<_>) =
        children(root, "cpu").partition(|cpu| cpu.attribute("host_hash") == host);
    if !foreign.is_empty() {
        let note = "the XML spans several hosts of an NVLink domain; the first is read, so set \
                    fabric.scale_up_nodes";
        notes.push(note.to_owned());
    }
    own
}

fn is_gpu_class(class: &str) -> bool {
    GPU_CLASSES.iter().any(|prefix| class.starts_with(prefix))
}

fn is_network_card(pci: Element<'_>) -> bool {
    xml::hex(pci, "class").starts_with(NETWORK_CLASS)
}

/// Devices are sorted by NCCL's number, or else by the bus id, by which CUDA numbers them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Order {
    number: Option<u32>,
    /// A GPU's bus id, or a NIC's name.
    name: String,
}

struct FoundGpu<'a> {
    order: Order,
    pci: Element<'a>,
    slot: Slot,
}

struct FoundNic {
    order: Order,
    nic: Nic,
}

/// A walk down the PCI tree, and the devices that it has met.
struct Walk<'a> {
    source: &'a Source,
    /// A dump marks GPUs and NICs with elements. A hint file has only their PCI classes.
    is_dump: bool,
    gpus: Vec<FoundGpu<'a>>,
    nics: Vec<FoundNic>,
    switches: Vec<Slot>,
    notes: &'a mut Notes,
}

impl<'a> Walk<'a> {
    /// Adds a `pci` element and all that is below it.
    fn add_device(&mut self, pci: Element<'a>, hub: Hub) -> Result<()> {
        let rate = self.pcie_rate(pci)?;
        let mut slot = Slot { hub, rate };
        let bus_id = xml::hex(pci, "busid");
        let gpu = child(pci, "gpu");
        let is_hinted_gpu = !self.is_dump && is_gpu_class(&xml::hex(pci, "class"));
        let is_hinted_nic = !self.is_dump && is_network_card(pci) && child(pci, "nic").is_none();
        if gpu.is_some() || is_hinted_gpu {
            // Grace reaches its GPU over C2C, whatever the PCIe attributes say.
            if let Some(c2c) = gpu.and_then(|gpu| child(gpu, "c2c")) {
                slot.rate = self.c2c_rate(c2c)?.or(slot.rate);
            }
            let number = gpu.and_then(|gpu| xml::number(gpu, "dev"));
            let order = Order {
                number,
                name: bus_id,
            };
            self.gpus.push(FoundGpu { order, pci, slot });
        } else if is_hinted_nic {
            self.add_nic(
                None,
                Nic {
                    name: bus_id,
                    rate: None,
                    slot,
                },
            );
        }
        self.add_nics(pci, slot)?;
        if child(pci, "pci").is_some() {
            let switch = self.add_switch(slot);
            for below in children(pci, "pci") {
                self.add_device(below, switch)?;
            }
        }
        Ok(())
    }

    fn add_switch(&mut self, slot: Slot) -> Hub {
        self.switches.push(slot);
        Hub::Switch(self.switches.len() - 1)
    }

    fn add_nic(&mut self, number: Option<u32>, nic: Nic) {
        let name = nic.name.clone();
        let order = Order { number, name };
        self.nics.push(FoundNic { order, nic });
    }

    /// Adds each `net` of `parent` as a NIC. The ports of one card share its PCIe link.
    fn add_nics(&mut self, parent: Element<'a>, mut slot: Slot) -> Result<()> {
        let mut nets: Vec<_> = children(parent, "nic")
            .flat_map(|nic| children(nic, "net"))
            .collect();
        // NCCL lists the ports that it has merged once more, under a name such as `mlx5_0+mlx5_1`.
        let is_merged =
            |net: &Element<'_>| net.attribute("name").is_some_and(|name| name.contains('+'));
        if !nets.iter().all(is_merged) {
            nets.retain(|net| !is_merged(net));
        }
        if nets.len() > 1 && is_network_card(parent) {
            slot.hub = self.add_switch(slot);
        } else if nets.len() > 1 {
            let note = "assumed: each NIC has a PCIe link of its own, since the file's PCI tree is \
                        flattened";
            if !self.notes.iter().any(|known| known == note) {
                self.notes.push(note.to_owned());
            }
        }
        for net in nets {
            let name = match net.attribute("name") {
                Some(name) => name.to_owned(),
                None => xml::hex(parent, "busid"),
            };
            let megabits = xml::count(self.source, net, "speed")?;
            let rate = megabits.map(|megabits| Rate(f64::from(megabits) * 1e6 / 8.0));
            self.add_nic(xml::number(net, "dev"), Nic { name, rate, slot });
        }
        Ok(())
    }

    fn pcie_rate(&self, pci: Element<'_>) -> Result<Option<Rate>> {
        let speed = pci.attribute("link_speed").unwrap_or_default().trim();
        let gigatransfers = pattern!(r"^[0-9.]+")
            .find(speed)
            .and_then(|number| number.as_str().parse().ok());
        let generation = |name: &str| name.parse().unwrap_or(Rate::UNLIMITED);
        let sixteen_lanes = match gigatransfers {
            None | Some(0.0) => return Ok(None),
            Some(2.5) => Rate(4e9),
            Some(5.0) => Rate(8e9),
            Some(8.0) => generation("gen3"),
            Some(16.0) => generation("gen4"),
            Some(32.0) => generation("gen5"),
            Some(64.0) => generation("gen6"),
            _ => {
                let speed = excerpt(speed);
                let message = format!("`{speed}` is not a PCIe speed; write 2.5 to 64 GT/s");
                return Err(xml::fault(self.source, pci, message));
            }
        };
        let lanes = xml::count(self.source, pci, "link_width")?.unwrap_or(16);
        Ok(Some(Rate(sixteen_lanes.0 * f64::from(lanes) / 16.0)))
    }

    fn c2c_rate(&self, c2c: Element<'_>) -> Result<Option<Rate>> {
        let megabytes = xml::count(self.source, c2c, "bw")?;
        let links = xml::count(self.source, c2c, "count")?;
        Ok(megabytes.zip(links).map(|(megabytes, links)| {
            let links = links.min(MAX_PARALLEL_LINKS);
            Rate(f64::from(megabytes) * f64::from(links) * 1e6)
        }))
    }

    fn finish(mut self, root: Element<'_>, cpus: usize) -> Result<Node> {
        self.gpus.sort_by(|a, b| a.order.cmp(&b.order));
        self.nics.sort_by(|a, b| a.order.cmp(&b.order));
        let Some(first_gpu) = self.gpus.first() else {
            let message = "cannot tell which devices are GPUs: there is no <gpu> element and no \
                           GPU's PCI class; run a job with NCCL_TOPO_DUMP_FILE=node.xml and import \
                           that, or import `nvidia-smi topo -m`";
            return Err(xml::fault(self.source, root, message));
        };
        let mut node = Node {
            model: gpus::guess_model(first_gpu),
            gpus: self.gpus.iter().map(|gpu| gpu.slot).collect(),
            nics: self.nics.into_iter().map(|found| found.nic).collect(),
            switches: self.switches,
            cpus,
            scale_up: ScaleUp::Unstated,
            gpudirect: has_gpudirect(root),
        };
        // The limits come first, since matching links to GPUs takes quadratic time.
        node.check_limits()
            .map_err(|fault| xml::fault(self.source, root, fault))?;
        node.scale_up = gpus::scale_up(self.source, &self.gpus, self.notes)?;
        Ok(node)
    }
}

/// GPUDirect is on unless the file turns it off for a GPU, or for all of the NICs that it lists.
fn has_gpudirect(root: Element<'_>) -> bool {
    let all = |name| {
        root.descendants()
            .filter(move |part| part.has_tag_name(name))
    };
    let is_off = |part: Element<'_>| part.attribute("gdr") == Some("0");
    let has_nic = all("net").next().is_none() || !all("net").all(is_off);
    has_nic && !all("gpu").any(is_off)
}
