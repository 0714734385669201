//! Phrases and layout that several reports share.

use crate::scenario::{Pattern, Scenario, Training, Work};
use crate::units::significant;

/// Such as `1 node` or `1,024 nodes`.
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

/// With commas between thousands; small means keep their decimals.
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

/// What a workload is called: its name, or else what it does.
pub(crate) fn workload_name(scenario: &Scenario, index: usize) -> String {
    let workload = &scenario.workloads[index];
    workload
        .name
        .clone()
        .unwrap_or_else(|| match &workload.work {
            Work::Collective(collective) => collective.op.to_string(),
            _ => workload.kind().to_string(),
        })
}

/// What a workload does, in a phrase.
pub(crate) fn workload_phrase(scenario: &Scenario, index: usize) -> String {
    let workload = &scenario.workloads[index];
    let what = match &workload.work {
        Work::Collective(collective) => format!("{} of {}", collective.op, collective.size),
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

/// Such as `training llama3-70b`.
fn training_phrase(workload: &Training) -> String {
    match (workload.transformer(), workload.parameters) {
        (Some(model), _) => {
            format!(
                "training {}",
                model
                    .name
                    .clone()
                    .unwrap_or_else(|| counted(model.layers, "layer"))
            )
        }
        (None, Some(parameters)) => format!("training {parameters} parameters"),
        (None, None) => "training".to_owned(),
    }
}

/// The cluster, in a phrase.
pub(crate) fn cluster_phrase(scenario: &Scenario) -> String {
    let (fabric, nodes) = (&scenario.fabric, counted(scenario.fabric.nodes, "node"));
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
    format!("{nodes}, {} fabric{ratios}", fabric.kind)
}

/// Lines of a label and its text. Further lines of a text are indented under it.
#[derive(Default)]
pub(crate) struct Sheet(String);

impl Sheet {
    pub(crate) fn line(&mut self, label: &str, text: impl AsRef<str>) {
        for (index, line) in text.as_ref().lines().enumerate() {
            self.0 += &format!("  {:<12}{line}\n", if index == 0 { label } else { "" });
        }
    }

    /// A line at the margin, or an empty one.
    pub(crate) fn plain(&mut self, text: impl AsRef<str>) {
        self.0 += text.as_ref();
        self.0.push('\n');
    }

    pub(crate) fn finish(self) -> String {
        self.0
    }
}
