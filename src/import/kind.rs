//! Tells what kind of file a text is, so that a file in the wrong place is named for what it is
//! and is never reported as a broken file of another kind.

use super::cluster::{FORMATS, Format};
use super::pasting::without_paste_marks;
use super::source::{Source, pattern};
use super::{launch, workloads::hpcc};
use crate::error::{Error, Result};

/// After a reader has failed, only this much of the file is searched for the marks of another kind.
const SEARCHED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// A launch script or a training framework's configuration.
    Job,
    /// A node file, a fabric file or a flow list.
    Cluster(&'static Format),
    /// A file that `import` does not read.
    Other(Other),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Other {
    name: &'static str,
    /// Which command or key takes the file.
    advice: &'static str,
}

pub(crate) const SCENARIO: Other = Other {
    name: "a fabricsim scenario",
    advice: "give it to `fabricsim run` or `fabricsim show`",
};
pub(crate) const NCCL_LOG: Other = Other {
    name: "an nccl-tests log",
    advice: "give it to `fabricsim accept` or `fabricsim calibrate`, after the scenario",
};
pub(crate) const TRACE: Other = Other {
    name: "a PyTorch profiler trace",
    advice: "in a scenario, set workload.kind = \"trace\" and name the trace in workload.path",
};
const EXECUTION_TRACE: Other = Other {
    name: "a PyTorch execution trace",
    advice: "convert it to .et files with Chakra's converter, or replay the trace of torch.profiler",
};
const BANDWIDTHS: Other = Other {
    name: "the output of a perftest bandwidth test",
    advice: "only perftest's latency tests, such as ib_write_lat, are read, in impairment.jitter.file",
};
const MODEL: Other = Other {
    name: "a Hugging Face model configuration",
    advice: "in a scenario, set workload.kind = \"training\" and name the file in workload.model",
};
const SCHEDULE: Other = Other {
    name: "an MSCCL algorithm",
    advice: "name it in a scenario's workload.schedule",
};
const SIZES: Other = Other {
    name: "a distribution of flow sizes",
    advice: "name it in a scenario's workload.sizes",
};
pub(crate) const DELAYS: Other = Other {
    name: "a perftest report or a list of measured delays",
    advice: "a scenario takes measured latencies in impairment.jitter.file",
};
const NCCL_GRAPH: Other = Other {
    name: "NCCL's graph dump (NCCL_GRAPH_DUMP_FILE)",
    advice: "`fabricsim import` takes the topology dump, which NCCL_TOPO_DUMP_FILE names",
};
const ASTRA_JSON: Other = Other {
    name: "one of ASTRA-sim's JSON configurations",
    advice: "`fabricsim import` takes ASTRA-sim's network YAML or ns-3 topology",
};
const NS3_SETTINGS: Other = Other {
    name: "the configuration or trace list of an HPCC simulation",
    advice: "`fabricsim import` takes the files that TOPOLOGY_FILE and FLOW_FILE name",
};
const SLURM_CONF: Other = Other {
    name: "slurm.conf",
    advice: "`fabricsim import` takes topology.conf, or the output of `scontrol show topology`",
};
const ADAPTER_STATUS: Other = Other {
    name: "the status of one host's adapters (ibstat or ibv_devinfo)",
    advice: "`fabricsim import` takes the output of iblinkinfo or ibnetdiscover",
};

impl Kind {
    /// Refuses a file of no known kind, and a file that holds two kinds that `import` reads.
    pub(crate) fn of(source: &Source) -> Result<Self> {
        // The strings and comments of a JSON or TOML document may quote any other format.
        if let Some(other) = document(&source.text) {
            return Ok(Self::Other(other));
        }
        let formats = FORMATS.iter().filter(|format| (format.recognises)(source));
        let job = launch::is_job(source).then_some(Self::Job);
        let mut kinds = formats.map(Self::Cluster).chain(job);
        match (kinds.next(), kinds.next()) {
            (Some(kind), None) => Ok(kind),
            (Some(first), Some(second)) => {
                let message = format!(
                    "holds two formats, {} and {}; put each in a file of its own",
                    first.name(),
                    second.name()
                );
                Err(Error::input(message).at(&source.name))
            }
            _ => other(source)
                .map(Self::Other)
                .ok_or_else(|| unknown(source)),
        }
    }

    /// What a file looks like that could not be read as `wanted`, unless it bears that kind's marks.
    pub(crate) fn instead_of(wanted: Option<Other>, text: &str) -> Option<Self> {
        let end = (0..=SEARCHED_BYTES.min(text.len())).rfind(|&end| text.is_char_boundary(end))?;
        let source = Source::new(String::new(), &text[..end], None);
        let is_damaged = match wanted {
            Some(SCENARIO) if has_scenario_keys(&source.text) => true,
            Some(_) => document(&source.text).or_else(|| other(&source)) == wanted,
            None => false,
        };
        Self::of(&source).ok().filter(|_| !is_damaged)
    }

    /// An error that says what the file looks like, and which command or key takes it.
    pub(crate) fn misplaced(self) -> Error {
        let advice = match self {
            Self::Job => {
                "give it alone to `fabricsim import`, and `include` the result before the cluster"
            }
            Self::Cluster(_) => "give it to `fabricsim import`",
            Self::Other(other) => other.advice,
        };
        Error::input(format!("looks like {}; {advice}", self.name()))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Job => "a training job's script or configuration",
            Self::Cluster(format) => format.name,
            Self::Other(other) => other.name,
        }
    }
}

/// The kind of a file that is JSON, or well-formed TOML, from its first line on.
fn document(text: &str) -> Option<Other> {
    if has_scenario_keys(text) && without_paste_marks(text).parse::<toml::Table>().is_ok() {
        return Some(SCENARIO);
    }
    if !pattern!(r#"^[\s\[]*\{\s*""#).is_match(&without_paste_marks(text)) {
        return None;
    }
    let keys = [
        (pattern!(r#""(traceEvents|distributedInfo|ph)"\s*:"#), TRACE),
        (
            pattern!(r#""(ctrl|data)_?[dD]eps"\s*:|"schema"\s*:\s*"[^"]*chakra"#),
            EXECUTION_TRACE,
        ),
        (
            pattern!(r#""(nccl_version|out_of_place|bus_bw)"\s*:"#),
            NCCL_LOG,
        ),
        (
            pattern!(r#""(model_type|architectures|num_hidden_layers|n_layers?)"\s*:"#),
            MODEL,
        ),
        (
            pattern!(r#""(topology-name|topologies-per-dim|scheduling-policy|logical-dims)"\s*:"#),
            ASTRA_JSON,
        ),
        (pattern!(r#""(include|fabric|workload)"\s*:"#), SCENARIO),
    ];
    let found = keys.into_iter().find(|(keys, _)| keys.is_match(text));
    found.map(|(_, other)| other)
}

fn has_scenario_keys(text: &str) -> bool {
    pattern!(concat!(
        r"(?m)^\s*(include\s*=|(\[+\s*)?",
        r"(node|fabric|workload|transport|impairment|library|tuning|sweep)\s*(\]|(\.\w+)*\s*=))"
    ))
    .is_match(text)
}

/// The kind of a file in which `import` recognises nothing.
fn other(source: &Source) -> Option<Other> {
    let marks = [
        (
            pattern!(
                r"nThread \d|algbw\s+busbw|NCCL INFO|\d\s+\d+\s+(b?float|half|double|u?int)\d*\s"
            ),
            NCCL_LOG,
        ),
        (pattern!(r"BW average\["), BANDWIDTHS),
        (pattern!(r"<algo\s"), SCHEDULE),
        (pattern!(r"<graphs[\s>]"), NCCL_GRAPH),
        (
            pattern!(r"#bytes\s+#iterations|(?m)^#, usec|icmp_seq="),
            DELAYS,
        ),
        (pattern!(r"(?m)^\s*(TOPOLOGY|FLOW)_FILE\s"), NS3_SETTINGS),
        (
            pattern!(r"(?mi)^\s*(ClusterName|SlurmctldHost|NodeName)\s*="),
            SLURM_CONF,
        ),
        (pattern!(r"(?m)^\s*(CA '\w+'|hca_id:)"), ADAPTER_STATUS),
    ];
    let marked = marks
        .into_iter()
        .find(|(mark, _)| mark.is_match(&source.text));
    let is_table_of = |row: &regex::Regex| {
        let lines = || source.uncommented_lines();
        let rows = lines().filter(|(_, line)| row.is_match(line)).count();
        // Up to a quarter of the lines may be titles.
        rows > 1 && 4 * rows >= 3 * lines().count()
    };
    if let Some((_, other)) = marked {
        Some(other)
    } else if has_scenario_keys(&source.text) {
        Some(SCENARIO)
    } else if hpcc::is_trace_list(source) {
        Some(NS3_SETTINGS)
    } else if is_table_of(pattern!(r"^[\d.e+]+[\s,]+[\d.e+-]+$")) {
        Some(SIZES)
    } else if is_table_of(pattern!(r"^[\d.]+\s*([nuµm]?s)?$")) {
        Some(DELAYS)
    } else {
        None
    }
}

fn unknown(source: &Source) -> Error {
    let fault = if source.text.trim().is_empty() {
        "is empty"
    } else {
        "is in no known format"
    };
    let names: Vec<&str> = FORMATS.iter().map(|format| format.name).collect();
    let message = format!(
        "{fault}; `import` reads: {}; a Megatron-LM script; torchtitan's TOML",
        names.join("; ")
    );
    Error::input(message)
        .at(&source.name)
        .with_notes(source.encoding_warning.as_slice())
}
