//! Recognises a file that was given in place of another kind, so that the error can say what the
//! file is. A reader asks only after it has failed, so no valid file is refused here.

use crate::error::Error;
use crate::import::source::pattern;

/// Only the start of a file is searched.
const SEARCHED_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Profile,
    ExecutionTrace,
    NcclLog,
    Latencies,
    Bandwidths,
    ModelConfig,
    Schedule,
    Topology,
    ConnectionMatrix,
    LaunchScript,
    Scenario,
}

impl FileKind {
    pub(crate) fn of(text: &str) -> Option<Self> {
        let end = (0..=SEARCHED_BYTES.min(text.len())).rfind(|&end| text.is_char_boundary(end))?;
        let signs = [
            (Self::Profile, pattern!(r#""traceEvents"\s*:"#)),
            (
                Self::ExecutionTrace,
                pattern!(r#""schema"\s*:\s*"[^"]*chakra|\|execution_trace\||"ctrl_deps"\s*:"#),
            ),
            (Self::ModelConfig, pattern!(r#""model_type"\s*:"#)),
            (
                Self::NcclLog,
                pattern!(r#"\balgbw\s+busbw\b|\bnThreads?\s+\d|"(?:alg_bw|nccl_version)"\s*:"#),
            ),
            (Self::Bandwidths, pattern!(r"BW average\[")),
            (
                Self::Latencies,
                pattern!(r"t_avg\[usec\]|t_typical\[|(?m:^#, usec)|icmp_seq=\d"),
            ),
            (Self::Schedule, pattern!(r"<algo\s")),
            (Self::ConnectionMatrix, pattern!(r"(?m)^Connections\s+\d")),
            (
                Self::Topology,
                pattern!(concat!(
                    r"(?m)^\s*(?:SwitchName=|BlockName=|(?:switch|ca)guid=|<system\s+version",
                    r"|Podsize\s+\d|npus_count\s*:|-\s+topology\s*:|GPU0\s+X\s|Switch:?\s+0x)",
                )),
            ),
            (
                Self::LaunchScript,
                pattern!(r"(?m)^[^#\n]*--(?:num-layers|tensor-model-parallel-size)\b"),
            ),
            (
                Self::Scenario,
                pattern!(concat!(
                    r"(?m)^\s*(?:include\s*=|\[+(?:node|fabric|workload)\]",
                    r"|(?:node|fabric|workload)(?:\.\w+\s*=|\s*=\s*[{\[]))",
                    r#"|"include"\s*:|"(?:fabric|workload)"\s*:\s*[{\[]"#,
                )),
            ),
        ];
        let mut found = signs.iter().filter(|(_, sign)| sign.is_match(&text[..end]));
        // A scenario's comments may quote any other format.
        let first = found.next()?.0;
        let is_scenario = found.any(|(kind, _)| *kind == Self::Scenario);
        Some(if is_scenario { Self::Scenario } else { first })
    }

    /// The error for a file of this kind where `wanted`, such as "a scenario", was expected.
    pub(crate) fn in_place_of(self, wanted: &str) -> Error {
        const IMPORT: &str = "convert it with `fabricsim import`";
        let (name, advice) = match self {
            Self::Profile => (
                "a PyTorch profiler trace",
                "replay it with workload = { kind = \"trace\", path = \"FILE\" }",
            ),
            Self::ExecutionTrace => (
                "a PyTorch execution trace",
                "convert it to .et files with Chakra's converter, or replay the trace of torch.profiler",
            ),
            Self::NcclLog => (
                "an nccl-tests log",
                "check it with `fabricsim accept SCENARIO LOG`",
            ),
            Self::Latencies => (
                "the output of a latency test",
                "name it in impairment.jitter.file",
            ),
            Self::Bandwidths => (
                "the output of a perftest bandwidth test",
                "fabricsim reads only perftest's latency tests, such as ib_write_lat, in impairment.jitter.file",
            ),
            Self::ModelConfig => ("a Hugging Face model config", "name it in workload.model"),
            Self::Schedule => ("an MSCCL algorithm", "name it in workload.schedule"),
            Self::Topology => ("a topology file", IMPORT),
            Self::ConnectionMatrix => ("an htsim connection matrix", IMPORT),
            Self::LaunchScript => ("a launch script", IMPORT),
            Self::Scenario => ("a scenario", "give it as the command's first argument"),
        };
        Error::input(format!("is {name}, not {wanted}; {advice}"))
    }
}
