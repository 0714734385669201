//! The matrix that `nvidia-smi topo -m` prints. For each pair of GPUs and NICs, it names the kind
//! of path between them.

mod matrix;

use super::Format;
use crate::error::Result;
use crate::import::cluster::gpus::{Guess, MAX_LINKS};
use crate::import::cluster::node::{GpuPair, Hub, Nic, Node, ScaleUp, Slot};
use crate::import::cluster::{Notes, Options, Part};
use crate::import::source::Source;
use matrix::{Matrix, Path, is_header};
use petgraph::unionfind::UnionFind;

pub(super) const FORMAT: Format = Format {
    name: "the output of nvidia-smi topo -m",
    recognises: |source| source.text.lines().any(is_header),
    read,
};

fn read(source: &Source, options: &Options, notes: &mut Notes) -> Result<Part> {
    let matrix = Matrix::read(source)?;
    if source.lines().filter(|(_, line)| is_header(line)).count() > 1 {
        notes.push(format!(
            "{} holds several matrices, and only the first is read",
            source.name
        ));
    }
    let scale_up = scale_up(&matrix, options, notes);
    let tree = PcieTree::of(&matrix);
    let nic = |device: usize| Nic {
        name: nic_name(source, &matrix.names[device]),
        rate: None,
        slot: tree.slots[device],
    };
    let nics = (matrix.gpus..matrix.names.len()).map(nic).collect();
    let node = Node {
        model: guess_model(&scale_up),
        gpus: tree.slots[..matrix.gpus].to_vec(),
        nics,
        switches: tree.switches,
        cpus: tree.sockets.len(),
        scale_up,
        gpudirect: true,
    };
    node.check_limits()
        .map_err(|fault| source.fault(1, fault))?;
    Ok(Part::Node(node))
}

/// The name that a legend such as `NIC0: mlx5_0` gives to a column, or else the column's label.
fn nic_name(source: &Source, label: &str) -> String {
    let in_legend = source
        .text
        .lines()
        .find_map(|line| line.trim().strip_prefix(label)?.strip_prefix(':'));
    in_legend.map_or(label, str::trim).to_owned()
}

/// `NV12` means twelve links between the two GPUs, or twelve from each into a switch. Only the
/// total of a row tells which.
fn scale_up(matrix: &Matrix, options: &Options, notes: &mut Notes) -> ScaleUp {
    let gpus = matrix.gpus;
    let row = |a: usize| (0..gpus).map(move |b| matrix.nvlinks(a, b));
    let largest_total: u32 = (0..gpus).map(|gpu| row(gpu).sum()).max().unwrap_or(0);
    if largest_total == 0 {
        return ScaleUp::Absent;
    }
    let links_per_gpu = match options.gpu {
        Some(gpu) if gpu.links > 0 => gpu.links,
        _ => MAX_LINKS,
    };
    if largest_total > links_per_gpu {
        let counts = (0..gpus).map(|gpu| row(gpu).max().unwrap_or(0));
        return ScaleUp::Switched(counts.collect());
    }
    let mut pairs = Vec::new();
    for a in 0..gpus {
        for b in a + 1..gpus {
            pairs.push(GpuPair {
                gpus: [a, b],
                links: matrix.nvlinks(a, b),
            });
        }
    }
    let is_uniform = pairs.iter().all(|pair| pair.links == pairs[0].links);
    if gpus > 2 && options.gpu.is_none() && is_uniform {
        let count = pairs[0].links;
        notes.push(format!(
            "assumed: NV{count} is {count} links for each pair, with no NVSwitch; --gpu names the model, which decides this"
        ));
    }
    pairs.retain(|pair| pair.links > 0);
    ScaleUp::Direct(pairs)
}

fn guess_model(scale_up: &ScaleUp) -> Guess {
    let links = match scale_up {
        ScaleUp::Switched(counts) => counts.iter().copied().max().unwrap_or(0),
        ScaleUp::Direct(pairs) => pairs
            .first()
            .map_or(0, |pair| scale_up.links_of(pair.gpus[0])),
        ScaleUp::Unstated | ScaleUp::Absent => 0,
    };
    let preset = match links {
        0 => return Guess::new("l40s", Some("their lack of NVLink".to_owned())),
        1..=6 => "v100",
        7..=12 => "a100",
        _ => "h100",
    };
    Guess::new(preset, Some(format!("their {links} NVLinks")))
}

/// A PCIe tree that would print the matrix.
#[derive(Default)]
struct PcieTree {
    /// Each device's slot, in the matrix's order.
    slots: Vec<Slot>,
    switches: Vec<Slot>,
    /// For each switch, the group of devices below it: how near they are, and the group's label.
    switch_groups: Vec<(Path, usize)>,
    /// For each CPU, the label of the group of devices on its socket.
    sockets: Vec<usize>,
}

impl PcieTree {
    fn of(matrix: &Matrix) -> Self {
        let lower_groups = groups_within(matrix, Path::OneSwitch);
        let upper_groups = groups_within(matrix, Path::Switches);
        let sockets = socket_groups(matrix);
        let (gpu_groups, nic_groups) = lower_groups.split_at(matrix.gpus);
        let mut tree = Self::default();
        for (device, lower_group) in lower_groups.iter().enumerate() {
            let cpu = tree.cpu(sockets[device]);
            let mut hub = tree.switch(Path::Switches, upper_groups[device], cpu);
            // A lower switch matters where it pairs GPUs with NICs. Otherwise it would only make
            // far NICs look as near.
            if gpu_groups.contains(lower_group) && nic_groups.contains(lower_group) {
                hub = tree.switch(Path::OneSwitch, *lower_group, hub);
            }
            tree.slots.push(Slot { hub, rate: None });
        }
        tree
    }

    /// The CPU of a socket, which is added at its first use.
    fn cpu(&mut self, socket: usize) -> Hub {
        if let Some(index) = self.sockets.iter().position(|&known| known == socket) {
            return Hub::Cpu(index);
        }
        self.sockets.push(socket);
        Hub::Cpu(self.sockets.len() - 1)
    }

    /// The switch of a group, which is added below `hub` at its first use.
    fn switch(&mut self, reach: Path, label: usize, hub: Hub) -> Hub {
        let group = (reach, label);
        if let Some(index) = self.switch_groups.iter().position(|&known| known == group) {
            return Hub::Switch(index);
        }
        self.switch_groups.push(group);
        self.switches.push(Slot { hub, rate: None });
        Hub::Switch(self.switches.len() - 1)
    }
}

/// Every pair of indices below `count`, with the larger one first.
fn pairs_below(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(|a| (0..a).map(move |b| (a, b)))
}

/// A label for each device. Devices that are no farther apart than `reach` share theirs.
fn groups_within(matrix: &Matrix, reach: Path) -> Vec<usize> {
    let devices = matrix.names.len();
    let mut groups = UnionFind::<usize>::new(devices);
    for (a, b) in pairs_below(devices) {
        if matrix.paths[a][b] <= reach {
            groups.union(a, b);
        }
    }
    groups.into_labeling()
}

/// A label for each device's socket. Between GPUs that NVLink joins, only their CPU cores show it.
///
/// Virtual machines and some BIOS settings print `SYS` between any two PCIe switches, which would
/// make a socket of each. So where some NIC is beside a GPU, the GPUs' core lists decide.
fn socket_groups(matrix: &Matrix) -> Vec<usize> {
    let mut sockets = groups_within(matrix, Path::OneCpu);
    let nics = matrix.gpus..matrix.names.len();
    let is_beside_gpu =
        |nic: usize| (0..matrix.gpus).any(|gpu| matrix.paths[gpu][nic] <= Path::Switches);
    let has_near_nics = nics.clone().any(is_beside_gpu);
    for (a, b) in pairs_below(matrix.gpus) {
        let from = sockets[a];
        let to = sockets[b];
        if matrix.cores[a] != matrix.cores[b] || from == to {
            continue;
        }
        let members = |label: usize| {
            let sockets = &sockets;
            (0..sockets.len()).filter(move |&device| sockets[device] == label)
        };
        let are_apart =
            members(from).any(|x| members(to).any(|y| matrix.paths[x][y] == Path::Sockets));
        if are_apart && !has_near_nics {
            continue;
        }
        for socket in &mut sockets {
            if *socket == from {
                *socket = to;
            }
        }
    }

    // The NICs that are on no GPU's socket share one. If NCCL has nearer NICs, the choice of
    // socket does not matter.
    let mut spare_socket = sockets.first().copied().filter(|_| has_near_nics);
    for nic in nics {
        if !sockets[..matrix.gpus].contains(&sockets[nic]) {
            sockets[nic] = *spare_socket.get_or_insert(sockets[nic]);
        }
    }
    sockets
}
