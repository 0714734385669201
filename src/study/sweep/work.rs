//! What a scenario gets done, apart from how. Less work is no better design.

use crate::scenario::{Scenario, Work, Workload};

/// A text that is the same for scenarios whose foreground workloads do the same.
pub(super) fn describe(scenario: &Scenario) -> String {
    let describe_one = |workload: &Workload| {
        let ranks = workload.rank_count(scenario);
        match &workload.work {
            Work::Collective(call) => format!("{ranks} {} {}", call.op, call.size.0),
            Work::Flows(flows) => format!("{ranks} {flows:?}"),
            Work::Trace(replay) => format!("{:?}", replay.path),
            // A global batch is the same work on any number of GPUs.
            Work::Training(job) if job.global_batch.is_some() => {
                format!("{:?}", (&job.model, job.sequence, job.global_batch))
            }
            Work::Training(job) => {
                let passes = (
                    job.sequence,
                    job.micro_batch,
                    job.tokens_per_gpu,
                    job.accumulation,
                );
                format!("{ranks} {:?}", (&job.model, job.parameters, passes))
            }
        }
    };
    let foreground = scenario
        .workloads
        .iter()
        .filter(|workload| !workload.background);
    foreground.map(describe_one).collect::<Vec<_>>().join("\n")
}
