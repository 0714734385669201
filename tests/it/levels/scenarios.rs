//! Random scenarios for holding one level against another. A seed always gives the same one.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// A scenario that is being drawn, as lines of TOML.
struct Draw {
    random: Xoshiro256PlusPlus,
    lines: Vec<String>,
    nodes: u32,
    gpus_per_node: u32,
    has_uplinks: bool,
}

/// A small cluster of any kind, with up to three jobs of unlike sizes and up to three faults.
pub(crate) fn of_every_feature(seed: u64) -> String {
    with_jobs(seed, ["64KiB", "700kB", "3MiB"], &[0, 0, 1, 1, 2])
}

/// The scenarios that `auto` may give to chunks: one job, with enough bytes that packets are not quick.
pub(super) fn of_one_large_job(seed: u64) -> String {
    with_jobs(seed, ["64MiB", "200MB", "400MB"], &[0])
}

fn with_jobs(seed: u64, first_sizes: [&str; 3], further_jobs: &[u32]) -> String {
    let mut draw = Draw::new(seed);
    draw.node();
    draw.any_fabric();
    draw.transport();
    let faults: Vec<String> = (0..draw.one_of(&[0, 0, 1, 1, 2, 3]))
        .map(|_| draw.fault())
        .collect();
    draw.list("impairment", &faults);
    let mut jobs = vec![draw.job(&first_sizes, "")];
    for _ in 0..draw.one_of(further_jobs) {
        let manner = draw.one_of(&["", ", background = true", ", start = '15us'"]);
        jobs.push(draw.job(&["200kB", "2MiB", "9MB"], manner));
    }
    draw.list("workload", &jobs);
    draw.lines.join("\n")
}

/// Real servers on a fabric whose uplinks matter, with scattered jobs and a steady fault or none.
pub(super) fn of_busy_clusters(seed: u64) -> String {
    let mut draw = Draw::new(seed);
    draw.nodes = draw.one_of(&[8, 12, 16]);
    draw.gpus_per_node = draw.one_of(&[2, 4]);
    draw.set("include", &["['a100', 'infiniband']", "['h100', 'roce']"]);
    draw.lines
        .push(format!("node.gpus = {}", draw.gpus_per_node));
    draw.lines.push(format!("fabric.nodes = {}", draw.nodes));
    draw.set("fabric.kind", &["'fat-tree'", "'rail'"]);
    draw.set("fabric.leaf_downlinks", &["4", "8"]);
    draw.set("fabric.oversubscription", &["1", "2", "3"]);
    draw.set("fabric.routing", &["'ecmp'", "'spray'", "'static'"]);
    let faults = [
        "[]",
        "[]",
        "[]",
        "{ jitter = '5us' }",
        "{ loss = 2e-4 }",
        "{ on = 'node1/nic0', bandwidth_share = 0.3 }",
    ];
    draw.set("impairment", &faults);
    draw.set("transport.timeout", &["'400us'"]);
    let jobs = draw.one_of(&[1, 1, 2]);
    let share = format!(", gpus = {}, placement = 'random'", draw.gpus() / jobs);
    let jobs: Vec<String> = (0..jobs)
        .map(|_| draw.job(&["8MiB", "96MiB"], &share))
        .collect();
    draw.list("workload", &jobs);
    draw.lines.join("\n")
}

impl Draw {
    fn new(seed: u64) -> Self {
        Self {
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            lines: vec![format!("seed = {seed}")],
            nodes: 0,
            gpus_per_node: 0,
            has_uplinks: false,
        }
    }

    fn gpus(&self) -> u32 {
        self.nodes * self.gpus_per_node
    }

    fn one_of<T: Copy>(&mut self, values: &[T]) -> T {
        *values.choose(&mut self.random).unwrap()
    }

    fn set(&mut self, key: &str, values: &[&str]) {
        let value = self.one_of(values);
        self.lines.push(format!("{key} = {value}"));
    }

    fn sometimes(&mut self, one_in: u32, key: &str, values: &[&str]) {
        if self.random.random_ratio(1, one_in) {
            self.set(key, values);
        }
    }

    fn list(&mut self, key: &str, tables: &[String]) {
        self.lines.push(format!("{key} = [{}]", tables.join(", ")));
    }

    fn node(&mut self) {
        self.gpus_per_node = self.one_of(&[1, 1, 2, 4]);
        self.lines
            .push(format!("node.gpus = {}", self.gpus_per_node));
        self.set(
            "node.nic_bandwidth",
            &["'50Gbps'", "'200Gbps'", "'400Gbps'"],
        );
        if self.random.random_bool(0.5) {
            let presets = [
                "['h100', 'infiniband']",
                "['a100', 'roce']",
                "['l40s', 'roce']",
            ];
            self.set("include", &presets);
        } else {
            self.set("node.scale_up_bandwidth", &["'100GB/s'", "'450GB/s'"]);
            self.set("node.gpu_flops", &["'200TFLOPS'"]);
            self.sometimes(3, "node.pcie_bandwidth", &["'gen4'", "'gen5'"]);
            self.sometimes(3, "library.model", &["'nccl'"]);
        }
    }

    fn any_fabric(&mut self) {
        let kind = self.one_of(&["switch", "fat-tree", "fat-tree", "rail", "ring", "torus"]);
        self.nodes = self.one_of(&[4, 6, 8, 12]).min(24 / self.gpus_per_node);
        self.lines.push(format!("fabric.kind = '{kind}'"));
        self.lines.push(format!("fabric.nodes = {}", self.nodes));
        if kind == "ring" || kind == "torus" {
            // Each NIC of a node would have a ring of its own, which plain flows cannot leave.
            self.lines.push("node.nics = 1".to_owned());
        }
        self.has_uplinks = kind == "fat-tree" || kind == "rail";
        if self.has_uplinks {
            self.set("fabric.leaf_downlinks", &["2", "3"]);
            self.set("fabric.oversubscription", &["1", "1", "3"]);
        }
        self.set("fabric.latency", &["'150ns'", "'1us'", "'4us'"]);
        self.set(
            "fabric.routing",
            &["'spray'", "'ecmp'", "'static'", "'adaptive'"],
        );
    }

    fn transport(&mut self) {
        self.set("transport.recovery", &["'selective'", "'go-back-n'"]);
        self.sometimes(6, "transport.window", &["'40kB'", "'400kB'"]);
        self.sometimes(6, "transport.queue_pairs", &["2", "5"]);
        self.sometimes(8, "transport.timeout", &["'700us'"]);
        if self.random.random_ratio(1, 4) {
            self.set("fabric.buffer", &["'2MB'", "'6MB'"]);
            self.set("transport.flow_control", &["'none'", "'pfc'", "'credit'"]);
            self.sometimes(3, "transport.congestion_control", &["'dcqcn'"]);
        }
    }

    fn fault(&mut self) -> String {
        let nic = format!("node{}/nic0", self.random.random_range(0..self.nodes));
        let wide = if self.has_uplinks {
            "uplinks"
        } else {
            "fabric"
        };
        let (place, effect) = self.one_of(&[
            ("fabric", "loss = 3e-4"),
            (&nic, "loss = 4e-3, burst = 3"),
            (wide, "jitter = '3us'"),
            (
                "ingress",
                "jitter = { distribution = 'pareto', mean = '1us', shape = 3 }",
            ),
            (&nic, "bandwidth_share = 0.25"),
            (wide, "bandwidth_share = 0.5, start = '10us', end = '90us'"),
            (&nic, "latency = '20us'"),
            (&nic, "down = true, start = '12us', end = '40us'"),
        ]);
        format!("{{ on = '{place}', {effect} }}")
    }

    /// `more` holds further keys. Unless they place the job, it may get a random part of the GPUs.
    fn job(&mut self, sizes: &[&str], more: &str) -> String {
        let size = self.one_of(sizes);
        let mut keys = match self.one_of(&["collective", "collective", "flows", "training"]) {
            "collective" => {
                let call = self.one_of(&[
                    "algorithm = 'ring'",
                    "algorithm = 'tree'",
                    "algorithm = 'halving-doubling'",
                    "op = 'all-gather'",
                    "op = 'all-to-all'",
                    "op = 'broadcast'",
                    "op = 'send-recv'",
                ]);
                format!("{call}, size = '{size}'")
            }
            "flows" => {
                let pattern = self.one_of(&["permutation", "shift", "incast"]);
                format!("kind = 'flows', pattern = '{pattern}', size = '{size}'")
            }
            _ => return self.training(more),
        };
        if !more.contains("gpus") && self.random.random_bool(0.4) {
            let mut ranks: Vec<u32> = (0..self.gpus()).collect();
            ranks.shuffle(&mut self.random);
            ranks.truncate(self.random.random_range(2..=ranks.len()));
            ranks.sort_unstable();
            keys += &format!(", ranks = {ranks:?}");
        }
        format!("{{ {keys}{more} }}")
    }

    /// Every cluster here has an even number of GPUs.
    fn training(&mut self, more: &str) -> String {
        let layout = self.one_of(&["zero = 1", "zero = 3", "tp = 2", "pp = 2", "ep = 2"]);
        let experts = if layout == "ep = 2" {
            ", experts = 4, top_k = 2"
        } else {
            ""
        };
        let model =
            format!("family = 'llama', layers = 2, hidden = 256, heads = 4, vocab = 512{experts}");
        let batch = 2 * self.gpus();
        let overlap = self.random.random_bool(0.5);
        format!(
            "{{ kind = 'training', model = {{ {model} }}, sequence = 512, global_batch = {batch}, \
             {layout}, overlap = {overlap}{more} }}"
        )
    }
}
