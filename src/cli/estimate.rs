//! `fabricsim estimate`.

use super::output::{Format, note};
use super::scenario::Overrides;
use crate::command::{Verdict, estimate};
use crate::error::Result;
use crate::load::Draft;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  fabricsim estimate dgx-a100 --nodes 128 --size 14GB
  fabricsim estimate --parameters 7B --gpus 8 --bandwidth 200Gbps --compute-time 1s";

/// The calculator's job, before the flags fill it in.
const DATA_PARALLEL: &str = "fabric.kind = 'ring'\nworkload.kind = 'training'";

/// Evaluate the closed-form model alone, without a simulation
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A scenario file in TOML or JSON, a built-in name, or `-` for standard input
    #[arg(required_unless_present = "Calculator", conflicts_with = "Calculator")]
    scenario: Option<PathBuf>,
    #[command(flatten)]
    calculator: Calculator,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Without a scenario: data-parallel training on a ring")]
struct Calculator {
    /// The number of model parameters [default: 7B]
    #[arg(long, value_name = "COUNT")]
    parameters: Option<String>,
    /// The number format of the gradients [default: bf16]
    #[arg(long, ignore_case = true)]
    precision: Option<Precision>,
    /// The number of GPUs, each with its own link [default: 8]
    #[arg(long, value_name = "COUNT", conflicts_with = "nodes")]
    gpus: Option<String>,
    /// The bandwidth of each GPU's link [default: 200Gbps]
    #[arg(long, value_name = "RATE")]
    bandwidth: Option<String>,
    /// The latency of each hop, such as 5us [default: 0]
    #[arg(long, value_name = "TIME")]
    latency: Option<String>,
    /// The compute time of one step [default: 1s]
    #[arg(long, value_name = "TIME")]
    compute_time: Option<String>,
    /// The sustained compute rate of one GPU, such as 400TFLOPS, in place of --compute-time
    #[arg(long, value_name = "RATE", conflicts_with = "compute_time")]
    flops: Option<String>,
    /// The tokens that each GPU processes in one step [default: 4096]
    #[arg(long, value_name = "COUNT")]
    tokens: Option<String>,
    /// The price of one GPU for one hour [default: 4.6]
    #[arg(long, value_name = "NUMBER")]
    price: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    Fp32,
    Bf16,
    Fp16,
    Fp8,
}

impl Precision {
    fn bits(self) -> &'static str {
        match self {
            Self::Fp32 => "32",
            Self::Bf16 | Self::Fp16 => "16",
            Self::Fp8 => "8",
        }
    }
}

impl Calculator {
    /// The scenario that the flags describe. It says which of them it had to assume.
    fn draft(&self, overrides: &Overrides) -> Result<Draft> {
        let compute = match &self.flops {
            Some(_) => ("flops", "node.gpu_flops", &self.flops, ""),
            None => (
                "compute-time",
                "workload.compute_time",
                &self.compute_time,
                "1s",
            ),
        };
        let flags = [
            ("parameters", "workload.parameters", &self.parameters, "7B"),
            ("gpus", "fabric.nodes", &self.gpus, "8"),
            (
                "bandwidth",
                "node.nic_bandwidth",
                &self.bandwidth,
                "200Gbps",
            ),
            ("latency", "fabric.latency", &self.latency, "0"),
            compute,
            ("tokens", "workload.tokens_per_gpu", &self.tokens, "4096"),
            ("price", "cost.gpu_hour", &self.price, "4.6"),
        ];
        let settings = overrides.settings()?;
        let mut draft = Draft::from_text("the flags", DATA_PARALLEL)?;
        let mut assumed = Vec::new();
        for (flag, key, given, default) in flags {
            let text = given.as_deref().unwrap_or(default);
            let value = text.parse().unwrap_or_else(|_| text.into());
            draft.change(key, value, format!("--{flag} {text}"))?;
            if given.is_none() && settings.iter().all(|setting| setting.key != key) {
                assumed.push(format!("--{flag} {default}"));
            }
        }
        if let Some(precision) = self.precision {
            draft.set("workload.gradient_bits", precision.bits())?;
        }
        if !assumed.is_empty() {
            note("note", &format!("assuming {}", assumed.join(" ")));
        }
        overrides.apply(draft)
    }
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let scenario = match &self.scenario {
            Some(name) => self.overrides.open(name)?,
            None => self.calculator.draft(&self.overrides)?,
        };
        let request = estimate::Request { scenario };
        Ok(request.execute(&self.format.terminal())?.output.verdict)
    }
}
