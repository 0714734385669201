//! Adds up runs one at a time, so that they need not all be kept to take their means.

use super::FlowFigures;
use crate::engine::Counters;
use crate::fabric::Fabric;
use crate::simulation::Run;
use crate::transformer::Timing;
use crate::units::Instant;

/// The numbers of a run that are averaged. `Summary` describes each of them.
#[derive(Default)]
pub(super) struct Measures {
    pub(super) counters: Counters<f64>,
    pub(super) link_bytes: Vec<f64>,
    pub(super) job_starts_s: Vec<f64>,
    pub(super) job_times_s: Vec<f64>,
    pub(super) timings: Vec<Option<Timing>>,
    pub(super) flow_finishes_s: Vec<Vec<f64>>,
    pub(super) flow_figures: Vec<Option<FlowFigures>>,
    pub(super) paused_s: Vec<f64>,
    pub(super) peak_queue_bytes: Vec<f64>,
    /// Those of any run, each once.
    pub(super) caveats: Vec<String>,
}

#[derive(Default)]
pub(super) struct Sums {
    runs: usize,
    totals: Measures,
}

impl Sums {
    pub(super) fn add(&mut self, fabric: &Fabric<'_>, run: &Run) {
        let scenario = fabric.scenario;
        self.runs += 1;
        let totals = &mut self.totals;
        totals.counters = totals
            .counters
            .combine(run.traffic.counters, |sum, count| sum + count as f64);
        let link_bytes = run.traffic.link_bytes.iter().copied();
        add_each(&mut totals.link_bytes, link_bytes);
        let job_starts_s = run.jobs.iter().map(|job| job.start.seconds());
        add_each(&mut totals.job_starts_s, job_starts_s);
        let job_times_s = run.jobs.iter().map(|job| job.time.seconds());
        add_each(&mut totals.job_times_s, job_times_s);

        totals.flow_finishes_s.resize(run.jobs.len(), Vec::new());
        for (sums, job) in totals.flow_finishes_s.iter_mut().zip(&run.jobs) {
            add_each(sums, job.flows.iter().map(|flow| flow.finish.seconds()));
        }

        totals.flow_figures.resize(run.jobs.len(), None);
        let jobs = run.jobs.iter().zip(&scenario.workloads);
        for (figures, (job, workload)) in totals.flow_figures.iter_mut().zip(jobs) {
            if !job.flows.is_empty() && !workload.background {
                figures.get_or_insert_default().add(&job.flows);
            }
        }
        let whole = Instant::START..Instant::START + run.time;
        let links = fabric.topology.graph.edge_indices();
        let paused_s = links.map(|link| run.traffic.paused(fabric, link, &whole).seconds());
        add_each(&mut totals.paused_s, paused_s);
        let peaks = run
            .traffic
            .peak_queue_bytes
            .iter()
            .map(|&bytes| bytes as f64);
        add_each(&mut totals.peak_queue_bytes, peaks);

        for caveat in &run.traffic.caveats {
            if !totals.caveats.contains(caveat) {
                totals.caveats.push(caveat.clone());
            }
        }

        totals.timings.resize(run.jobs.len(), None);
        for (sum, job) in totals.timings.iter_mut().zip(&run.jobs) {
            let so_far = sum.unwrap_or_default();
            let training = job.training.as_ref();
            *sum = training.map(|training| training.timing.combine(so_far, |a, b| a + b));
        }
    }

    pub(super) fn into_means(self) -> Measures {
        debug_assert!(self.runs > 0);
        let totals = self.totals;
        let runs = self.runs as f64;
        let means = |sums: Vec<f64>| sums.into_iter().map(|sum| sum / runs).collect::<Vec<_>>();
        let mean_timing = |timing: Timing| timing.combine(timing, |sum, _| sum / runs);
        Measures {
            counters: totals
                .counters
                .combine(totals.counters, |sum, _| sum / runs),
            link_bytes: means(totals.link_bytes),
            job_starts_s: means(totals.job_starts_s),
            job_times_s: means(totals.job_times_s),
            timings: totals
                .timings
                .iter()
                .map(|sum| sum.map(mean_timing))
                .collect(),
            flow_finishes_s: totals.flow_finishes_s.into_iter().map(means).collect(),
            flow_figures: totals.flow_figures,
            paused_s: means(totals.paused_s),
            peak_queue_bytes: means(totals.peak_queue_bytes),
            caveats: totals.caveats,
        }
    }
}

/// Adds each value to the sum in the same place, and lengthens `sums` as needed.
fn add_each(sums: &mut Vec<f64>, values: impl ExactSizeIterator<Item = f64>) {
    if sums.len() < values.len() {
        sums.resize(values.len(), 0.0);
    }
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}
