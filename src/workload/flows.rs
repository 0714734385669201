//! A workload of plain transfers, each on a connection of its own and with no library in between.

use super::ideal::IdealTimes;
use super::trail::Dependency;
use super::{Job, JobOutcome, Runtime, Setting, Topic};
use crate::collective::list_flows;
use crate::engine::{Flow, Signal};
use crate::error::Result;
use crate::scenario::{self, Flows};
use crate::units::{Duration, Instant};

#[derive(Debug, Clone, Copy)]
pub(crate) struct FlowOutcome {
    /// The sender and the receiver, as ranks of the workload.
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) bytes: u64,
    pub(crate) start: Instant,
    pub(crate) finish: Instant,
    /// The time that the flow would take alone on a healthy fabric. A background flow has no such
    /// time.
    pub(crate) ideal_s: f64,
}

impl FlowOutcome {
    pub(crate) fn completion_s(&self) -> f64 {
        (self.finish - self.start).seconds()
    }

    /// An empty flow on a fabric without latency is not slowed by taking no time.
    pub(crate) fn slowdown(&self) -> f64 {
        if self.ideal_s > 0.0 {
            self.completion_s() / self.ideal_s
        } else {
            1.0
        }
    }
}

pub(super) struct FlowsJob<'a> {
    setting: Setting<'a>,
    settings: &'a Flows,
    flows: Vec<Flow>,
    outcomes: Vec<FlowOutcome>,
    /// For each flow, those that wait for it, and how many it still waits for.
    followers: Vec<Vec<u32>>,
    awaited: Vec<usize>,
    unfinished: usize,
}

impl<'a> FlowsJob<'a> {
    pub(super) fn new(setting: Setting<'a>, settings: &'a Flows) -> Self {
        Self {
            setting,
            settings,
            flows: Vec::new(),
            outcomes: Vec::new(),
            followers: Vec::new(),
            awaited: Vec::new(),
            unfinished: 0,
        }
    }
}

impl Job for FlowsJob<'_> {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()> {
        let setting = &self.setting;
        let fabric = runtime.fabric;
        let listed = list_flows(self.settings, &fabric.topology, &setting.ranks, setting.key)?;
        let mut ideal_times = IdealTimes::new(fabric);
        for (number, listed) in (0..).zip(&listed) {
            let sender = listed.from as usize;
            let receiver = listed.to as usize;
            let flow = Flow {
                job: setting.job,
                number,
                from: setting.ranks[sender],
                to: setting.ranks[receiver],
                bytes: listed.size.unwrap_or(self.settings.size).0,
                key: setting.key,
            };
            let start = setting.starts[sender].max(setting.starts[receiver]) + listed.start;
            self.flows.push(flow);
            self.awaited.push(listed.after.len());
            self.outcomes.push(FlowOutcome {
                from: listed.from,
                to: listed.to,
                bytes: flow.bytes,
                start,
                finish: Instant::START,
                ideal_s: if setting.workload.background {
                    0.0
                } else {
                    ideal_times.of(&flow)?
                },
            });
            if listed.after.is_empty() {
                let later_rank =
                    std::cmp::max_by_key(sender, receiver, |&rank| setting.starts[rank]);
                let trail = runtime.trail_to_start(setting, later_rank);
                let trail = trail.then(start, flow.from, Dependency::Start);
                runtime.set_timer(setting.job, start, Topic::Flow(number), trail);
            }
        }
        self.followers = scenario::Flow::followers(&listed);
        self.unfinished = self.flows.len();
        let is_staggered = listed
            .iter()
            .any(|flow| flow.start > Duration::ZERO || !flow.after.is_empty());
        runtime
            .engine
            .prepare_flows(&self.flows, setting.is_alone() && !is_staggered)
    }

    fn react(&mut self, runtime: &mut Runtime<'_>, topic: Topic, signal: Signal) -> Result<()> {
        match (topic, signal) {
            (Topic::Flow(number), Signal::Timer) => {
                runtime.start_flow(self.flows[number as usize], topic)?;
            }
            (Topic::Flow(number), Signal::Arrived) => {
                self.outcomes[number as usize].finish = runtime.now();
                self.unfinished -= 1;
                for &follower in &self.followers[number as usize] {
                    let start = &mut self.outcomes[follower as usize].start;
                    *start = runtime.now().max(*start);
                    self.awaited[follower as usize] -= 1;
                    if self.awaited[follower as usize] == 0 {
                        let gpu = self.flows[follower as usize].from;
                        let trail = runtime.cause.then(*start, gpu, Dependency::Start);
                        runtime.set_timer(self.setting.job, *start, Topic::Flow(follower), trail);
                    }
                }
            }
            _ => unreachable!("flows do not wait for {signal:?} about {topic:?}"),
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    fn progress(&self, runtime: &Runtime<'_>) -> f64 {
        let total: f64 = self.flows.iter().map(|flow| flow.bytes as f64).sum();
        (runtime.engine.delivered_bytes() as f64 / total.max(1.0)).min(1.0)
    }

    fn outcome(&mut self) -> JobOutcome {
        let mut rank_finishes = self.setting.starts.clone();
        for flow in &self.outcomes {
            for rank in [flow.from, flow.to] {
                rank_finishes[rank as usize] = rank_finishes[rank as usize].max(flow.finish);
            }
        }
        JobOutcome {
            rank_finishes,
            flows: std::mem::take(&mut self.outcomes),
            ..JobOutcome::default()
        }
    }
}
