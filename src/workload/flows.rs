//! A workload of plain transfers, each on a connection of its own and with no library in between.

use super::budget::Trains;
use super::{Job, JobOutcome, Runtime, Setting, Signal};
use crate::collective::list_flows;
use crate::engine::ConnectionId;
use crate::error::Result;
use crate::scenario::{Flow, Flows};
use crate::units::Duration;

#[derive(Debug, Clone, Copy)]
pub(crate) struct FlowOutcome {
    /// Ranks of the workload.
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) bytes: u64,
    /// From the start of the run.
    pub(crate) finish: Duration,
}

pub(super) struct FlowsJob<'a> {
    setting: Setting<'a>,
    workload: &'a Flows,
    flows: Vec<FlowOutcome>,
    /// By flow, if all were opened at the start.
    connections: Vec<ConnectionId>,
    unfinished: usize,
}

impl<'a> FlowsJob<'a> {
    pub(super) fn new(setting: Setting<'a>, workload: &'a Flows) -> Self {
        Self {
            setting,
            workload,
            flows: Vec::new(),
            connections: Vec::new(),
            unfinished: 0,
        }
    }

    fn gpus(&self, flow: u32) -> [u32; 2] {
        let FlowOutcome { from, to, .. } = self.flows[flow as usize];
        [from, to].map(|rank| self.setting.ranks[rank as usize])
    }

    fn open(&self, runtime: &mut Runtime<'_>, flow: u32) -> Result<ConnectionId> {
        runtime.open_flow(self.setting.job, self.gpus(flow), self.setting.key, flow)
    }
}

impl Job for FlowsJob<'_> {
    fn start(&mut self, runtime: &mut Runtime<'_>) -> Result<()> {
        let workload = self.workload;
        let Setting {
            job,
            key,
            ref ranks,
            ref starts,
            ..
        } = self.setting;
        for (
            index,
            Flow {
                from,
                to,
                size,
                start,
            },
        ) in (0..).zip(list_flows(workload, ranks.len() as u32, key))
        {
            self.flows.push(FlowOutcome {
                from,
                to,
                bytes: size.unwrap_or(workload.size).0,
                finish: Duration::ZERO,
            });
            runtime.set_timer(
                job,
                starts[from as usize].max(starts[to as usize]) + start,
                index,
            );
        }
        self.unfinished = self.flows.len();
        let is_staggered = workload
            .flows
            .iter()
            .any(|flow| flow.start > Duration::ZERO);
        if self.setting.is_alone() && !is_staggered && runtime.network.can_seal() {
            self.connections = (0..self.flows.len() as u32)
                .map(|flow| self.open(runtime, flow))
                .collect::<Result<_>>()?;
            runtime.network.seal();
        }
        let mut trains = Trains::new(runtime.network.fabric);
        for (index, flow) in self.flows.iter().enumerate() {
            trains.add(
                1,
                flow.bytes,
                self.connections
                    .get(index)
                    .is_some_and(|&id| !runtime.network.is_unopposed(id)),
                1,
            );
        }
        trains.check()
    }

    fn react(&mut self, runtime: &mut Runtime<'_>, signal: Signal) -> Result<()> {
        let Setting { job, key, .. } = self.setting;
        match signal {
            Signal::Timer { tag } => {
                let (flow, opened) = (tag as u32, self.connections.get(tag as usize).copied());
                let connection = opened.map_or_else(|| self.open(runtime, flow), Ok)?;
                runtime.send_flow(
                    job,
                    connection,
                    self.gpus(flow),
                    self.flows[tag as usize].bytes,
                    key,
                    flow,
                );
            }
            Signal::Arrived { flow } => {
                self.flows[flow as usize].finish = runtime.now();
                self.unfinished -= 1;
            }
            Signal::Finished { .. } => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    fn progress(&self, runtime: &Runtime<'_>) -> f64 {
        let total: f64 = self.flows.iter().map(|flow| flow.bytes as f64).sum();
        (runtime.network.delivered_bytes() as f64 / total.max(1.0)).min(1.0)
    }

    fn outcome(&mut self) -> JobOutcome {
        let mut rank_finishes = self.setting.starts.clone();
        for flow in &self.flows {
            for rank in [flow.from, flow.to] {
                rank_finishes[rank as usize] = rank_finishes[rank as usize].max(flow.finish);
            }
        }
        JobOutcome {
            rank_finishes,
            flows: std::mem::take(&mut self.flows),
            ..JobOutcome::default()
        }
    }
}
