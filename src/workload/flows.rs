//! A workload of plain transfers, each on a connection of its own and with no library in between.

use super::{Job, JobOutcome, Runtime, Setting, Topic};
use crate::collective::list_flows;
use crate::engine::{Flow, Signal};
use crate::error::Result;
use crate::scenario::Flows;
use crate::units::{Duration, Instant};

#[derive(Debug, Clone, Copy)]
pub(crate) struct FlowOutcome {
    /// The sender and the receiver, as ranks of the workload.
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) finish: Instant,
}

pub(super) struct FlowsJob<'a> {
    setting: Setting<'a>,
    settings: &'a Flows,
    flows: Vec<Flow>,
    outcomes: Vec<FlowOutcome>,
    unfinished: usize,
}

impl<'a> FlowsJob<'a> {
    pub(super) fn new(setting: Setting<'a>, settings: &'a Flows) -> Self {
        Self {
            setting,
            settings,
            flows: Vec::new(),
            outcomes: Vec::new(),
            unfinished: 0,
        }
    }
}

impl Job for FlowsJob<'_> {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()> {
        let setting = &self.setting;
        let listed = list_flows(self.settings, setting.ranks.len() as u32, setting.key);
        for (number, flow) in (0..).zip(&listed) {
            let sender = flow.from as usize;
            let receiver = flow.to as usize;
            self.flows.push(Flow {
                job: setting.job,
                number,
                from: setting.ranks[sender],
                to: setting.ranks[receiver],
                bytes: flow.size.unwrap_or(self.settings.size).0,
                key: setting.key,
            });
            self.outcomes.push(FlowOutcome {
                from: flow.from,
                to: flow.to,
                finish: Instant::START,
            });
            let both_ready = setting.starts[sender].max(setting.starts[receiver]);
            runtime.set_timer(setting.job, both_ready + flow.start, Topic::Flow(number));
        }
        self.unfinished = self.flows.len();
        let is_staggered = listed.iter().any(|flow| flow.start > Duration::ZERO);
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
