//! The JSON of `run`.

use super::{flows::FlowReport, links, training::Figures, words};
use crate::engine::Counters;
use crate::scenario::Protocol;
use crate::scenario::{Level, Work};
use crate::study::faster_algorithm::FasterAlgorithm;
use crate::study::{reliability::LongRun, sensitivity::Case, suspects::Suspect};
use crate::study::{repeats::Summary, statistics::TimeStats};
use crate::topology::{LinkId, Topology};
use serde::Serialize;

/// How many links are listed unless all are asked for.
pub(crate) const BUSIEST_LINKS: usize = 10;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct RunReport {
    pub(crate) time_s: f64,
    pub(crate) time_stats: TimeStats,
    /// The result under other values of the defaults that decide it.
    sensitivity: Vec<Case>,
    /// An algorithm that is clearly faster than the one that NCCL's tuner picked.
    #[serde(skip_serializing_if = "Option::is_none")]
    faster_algorithm: Option<FasterAlgorithm>,
    pub(crate) repeats: usize,
    pub(crate) failed_repeats: usize,
    pub(crate) algbw_bytes_per_s: f64,
    pub(crate) busbw_bytes_per_s: f64,
    pub(crate) analytic: Analytic,
    #[serde(skip_serializing_if = "Option::is_none")]
    training: Option<Training>,
    pub(crate) counters: Counters<f64>,
    engine: Engine,
    queue_pairs_per_nic: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    reliability: Option<LongRun>,
    suspects: Vec<Suspect>,
    tiers: Vec<Tier>,
    links: Vec<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flow_stats: Option<FlowReport>,
    flows: Vec<Flow>,
    workloads: Vec<Workload>,
}

/// What the scenario gives under other settings that the user should know of.
pub(crate) struct Alternatives {
    pub(crate) defaults: Vec<Case>,
    pub(crate) algorithm: Option<FasterAlgorithm>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Analytic {
    pub(crate) time_s: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) step_s: Option<f64>,
}

/// How the first repeat was simulated.
#[derive(Debug, Clone, Serialize)]
struct Engine {
    level: Level,
    caveats: Vec<String>,
    /// The size of the largest chunk, or zero if every message went whole.
    chunk_bytes: u64,
    shortcuts: Vec<&'static str>,
}

impl Engine {
    fn of(summary: &Summary<'_>) -> Self {
        let run = &summary.first;
        let mut shortcuts = Vec::new();
        if run.traffic.sent_whole_messages {
            shortcuts.push("whole-messages");
        }
        if run.jobs.iter().any(|job| job.reused.calls > 0) {
            shortcuts.push("reused-collectives");
        }
        Self {
            level: summary.fabric.level,
            caveats: summary.caveats.clone(),
            chunk_bytes: run.traffic.largest_chunk,
            shortcuts,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
struct Training {
    #[serde(flatten)]
    figures: Figures,
    goodput: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
struct Tier {
    name: String,
    mean_utilization: f64,
    peak_utilization: f64,
}

#[derive(Debug, Clone, Serialize)]
struct Link {
    name: String,
    bytes: f64,
    utilization: f64,
    peak_queue_bytes: Option<f64>,
    paused_s: f64,
}

#[derive(Debug, Clone, Serialize)]
struct Flow {
    workload: usize,
    from: u32,
    to: u32,
    size_bytes: u64,
    start_s: f64,
    finish_s: f64,
}

#[derive(Debug, Clone, Serialize)]
struct Workload {
    name: String,
    start_s: f64,
    time_s: f64,
    alone_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    algorithm: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    channels: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    training: Option<Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flow_stats: Option<FlowReport>,
}

impl RunReport {
    pub(crate) fn with_alternatives(self, alternatives: &Alternatives) -> Self {
        Self {
            sensitivity: alternatives.defaults.clone(),
            faster_algorithm: alternatives.algorithm.clone(),
            ..self
        }
    }

    pub(crate) fn new(summary: &Summary<'_>, most_links: usize) -> Self {
        let scenario = summary.fabric.scenario;
        let topology = &summary.fabric.topology;
        let bandwidths = summary.bandwidths();
        let tier = |tier: links::TierLoad| Tier {
            name: Topology::tier_name(tier.kind),
            mean_utilization: tier.mean,
            peak_utilization: tier.peak,
        };
        let link = |link: LinkId| Link {
            name: topology.link_name(link),
            bytes: summary.link_bytes[link.index()],
            utilization: summary.utilization(link),
            peak_queue_bytes: summary.peak_queue_bytes.get(link.index()).copied(),
            paused_s: summary.paused_s[link.index()],
        };
        let jobs = || summary.first.jobs.iter().enumerate();
        let flows = jobs().flat_map(|(workload, job)| {
            let finishes = job.flows.iter().zip(&summary.flow_finishes_s[workload]);
            // Arrivals differ from repeat to repeat, so their means would be of no flow.
            let is_drawn = matches!(&scenario.workloads[workload].work, Work::Flows(flows) if flows.is_poisson());
            finishes.map(move |(flow, &mean_s)| Flow {
                workload,
                from: flow.from,
                to: flow.to,
                size_bytes: flow.bytes,
                start_s: flow.start.seconds(),
                finish_s: if is_drawn { flow.finish.seconds() } else { mean_s },
            })
        });
        let workloads = jobs().map(|(index, job)| Workload {
            name: words::workload_name(scenario, index),
            start_s: summary.job_starts_s[index],
            time_s: summary.job_times_s[index],
            alone_s: summary.alone_times_s[index],
            algorithm: job.choice.map(|choice| choice.algorithm.to_string()),
            protocol: job.choice.and_then(|choice| choice.protocol),
            channels: job.choice.map(|choice| choice.library_channels()),
            training: Figures::simulated(summary, index),
            flow_stats: FlowReport::of(summary, index),
        });
        Self {
            time_s: summary.time.mean_s,
            time_stats: summary.time,
            sensitivity: Vec::new(),
            faster_algorithm: None,
            repeats: summary.repeats.len(),
            failed_repeats: summary
                .repeats
                .iter()
                .filter(|repeat| repeat.is_err())
                .count(),
            algbw_bytes_per_s: bandwidths.algbw,
            busbw_bytes_per_s: bandwidths.busbw,
            analytic: Analytic {
                time_s: summary.analytic_time_s(),
                step_s: summary.estimates[0].step_s(),
            },
            training: Figures::simulated(summary, 0).map(|figures| Training {
                figures,
                goodput: summary.long_run.map(|run| run.goodput),
            }),
            engine: Engine::of(summary),
            queue_pairs_per_nic: summary.first.traffic.queue_pairs_per_nic,
            reliability: summary.long_run,
            suspects: summary.suspects().to_vec(),
            counters: summary.counters,
            tiers: links::tier_loads(summary).into_iter().map(tier).collect(),
            links: links::busiest(summary, most_links)
                .into_iter()
                .map(link)
                .collect(),
            flow_stats: scenario
                .measured_flows()
                .and_then(|index| FlowReport::of(summary, index)),
            flows: flows.collect(),
            workloads: workloads.collect(),
        }
    }
}
