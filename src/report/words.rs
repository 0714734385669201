//! Phrases and layout that several reports share.

use crate::scenario::{Pattern, Scenario, Training, Work};
use crate::units::{Bytes, Share, significant};

/// A count with its noun, such as `1 node` or `1,024 nodes`.
pub(crate) fn counted(count: impl Into<f64>, noun: &str) -> String {
    let count = count.into();
    let ending = if count == 1.0 {
        ""
    } else if noun.ends_with("ch") || noun.ends_with("ss") {
        "es"
    } else {
        "s"
    };
    format!("{} {noun}{ending}", grouped(count))
}

/// Writes a count with commas between thousands. A small one may be a mean, and keeps decimals.
pub(crate) fn grouped(count: f64) -> String {
    if count < 999.5 {
        return significant(count, 3);
    }
    let digits = format!("{count:.0}");
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// What a figure calls a key, such as `NIC rate` for `node.nic_bandwidth`.
pub(crate) fn key_in_words(key: &str) -> String {
    let last = key.rsplit('.').next().unwrap_or_default();
    let words = match last {
        "kind" if key.starts_with("fabric") => "fabric",
        "kind" => "workload",
        "op" => "collective",
        "loss" => "packet loss",
        "nic_bandwidth" => "NIC rate",
        "pcie_bandwidth" => "PCIe rate",
        "scale_up_bandwidth" => "scale-up rate",
        "bandwidth_share" => "link's remaining rate",
        "gpus" => "GPUs",
        "nics" => "NICs",
        "mtu" => "MTU",
        "class" => "traffic class",
        "kmin" => "marking threshold",
        "tp" => "tensor parallelism",
        "pp" => "pipeline stages",
        "cp" => "context parallelism",
        "ep" => "expert parallelism",
        "zero" => "ZeRO stage",
        other => other,
    };
    words.replace('_', " ")
}

/// What a workload is called: its name, or else what it does.
pub(crate) fn workload_name(scenario: &Scenario, index: usize) -> String {
    let workload = &scenario.workloads[index];
    if let Some(name) = &workload.name {
        return name.clone();
    }
    match &workload.work {
        Work::Collective(collective) => collective.op.to_string(),
        _ => workload.kind().to_string(),
    }
}

/// What a workload does and on which cluster, as the heading of a report.
pub(crate) fn headline(scenario: &Scenario, index: usize) -> String {
    format!(
        "{} ({})",
        workload_phrase(scenario, index),
        cluster_phrase(scenario)
    )
}

/// The heading of a report whose time is a training step of the first workload, or else the whole
/// run's.
pub(crate) fn run_headline(scenario: &Scenario) -> String {
    let workloads = &scenario.workloads;
    let awaited: Vec<usize> = (0..workloads.len())
        .filter(|&index| !workloads[index].background)
        .collect();
    match awaited[..] {
        _ if workloads[0].training().is_some() => headline(scenario, 0),
        [only] => headline(scenario, only),
        _ => format!(
            "{}, until the last one ends ({})",
            counted(awaited.len() as u32, "workload"),
            cluster_phrase(scenario)
        ),
    }
}

/// What a workload does, in a phrase.
pub(crate) fn workload_phrase(scenario: &Scenario, index: usize) -> String {
    let workload = &scenario.workloads[index];
    let what = match &workload.work {
        Work::Collective(collective) => format!("{} of {}", collective.op, collective.size),
        Work::Flows(flows) if flows.is_poisson() => {
            let mean = Bytes::readable(flows.mean_bytes());
            format!(
                "poisson flows with a mean size of {mean} at {} load",
                flows.load.unwrap_or(Share::WHOLE)
            )
        }
        Work::Flows(flows) if flows.flows.is_empty() => {
            format!(
                "{} flows of {}",
                flows.pattern.unwrap_or(Pattern::Permutation),
                flows.size
            )
        }
        Work::Flows(flows) => counted(flows.flows.len() as u32, "flow"),
        Work::Training(training) => training_phrase(training),
        Work::Trace(replay) => {
            format!("the trace {}", replay.path.as_deref().unwrap_or_default())
        }
    };
    format!(
        "{what} on {}",
        counted(workload.rank_count(scenario), "GPU")
    )
}

/// What is trained, such as `training llama3-70b`.
fn training_phrase(training: &Training) -> String {
    if let Some(model) = training.transformer() {
        return match &model.name {
            Some(name) => format!("training {name}"),
            None => format!("training {}", counted(model.layers, "layer")),
        };
    }
    match training.parameters {
        Some(parameters) => format!("training {parameters} parameters"),
        None => "training".to_owned(),
    }
}

/// The cluster, in a phrase.
pub(crate) fn cluster_phrase(scenario: &Scenario) -> String {
    let fabric = &scenario.fabric;
    let nodes = counted(fabric.nodes, "node");
    if fabric.nodes == 1 {
        return nodes;
    }
    let ratios: Vec<String> = fabric
        .oversubscription
        .0
        .iter()
        .map(ToString::to_string)
        .collect();
    let ratios = if fabric.has_tiers() && !ratios.is_empty() {
        format!(" at {}", ratios.join(" and "))
    } else {
        String::new()
    };
    let sites = match (fabric.sites, fabric.site_distance) {
        (1, _) => String::new(),
        (sites, Some(distance)) => format!(" in {sites} sites {distance} apart"),
        (sites, None) => format!(" in {sites} sites"),
    };
    format!("{nodes}{sites}, {} fabric{ratios}", fabric.kind)
}

/// Lines of a label and its text. Further lines of a text are indented under it.
#[derive(Default)]
pub(crate) struct Sheet {
    text: String,
    /// The labelled lines alone, for a table on a page.
    rows: Vec<Vec<String>>,
}

impl Sheet {
    /// Adds a labelled text. An empty text adds nothing, not even its label.
    pub(crate) fn line(&mut self, label: &str, text: impl AsRef<str>) {
        for (index, line) in text.as_ref().lines().enumerate() {
            let label = if index == 0 { label } else { "" };
            self.text += &format!("  {label:<12}{line}\n");
            self.rows.push(vec![label.to_owned(), line.to_owned()]);
        }
    }

    /// Adds a line at the margin, which may be empty.
    pub(crate) fn plain(&mut self, text: impl AsRef<str>) {
        self.text += text.as_ref();
        self.text.push('\n');
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }

    pub(crate) fn into_rows(self) -> Vec<Vec<String>> {
        self.rows
    }
}
