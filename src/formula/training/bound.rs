//! A lower bound on the closed form of a step, by which a search skips most layouts.

use super::sharing::SharedCall;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::transformer::{Exchange, Grid, Outline, Team};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

/// Bounds the steps of layouts that share one grid. The first stage's groups stand for all.
pub(crate) struct StepBound<'a> {
    fabric: &'a Fabric<'a>,
    grid: &'a Grid,
    /// The cluster's GPUs, in the job's order.
    gpus: &'a [u32],
    teams: FxHashMap<Team, SharedCall>,
    times_s: FxHashMap<Exchange, f64>,
}

impl<'a> StepBound<'a> {
    pub(crate) fn new(fabric: &'a Fabric<'a>, grid: &'a Grid, gpus: &'a [u32]) -> Self {
        Self {
            fabric,
            grid,
            gpus,
            teams: FxHashMap::default(),
            times_s: FxHashMap::default(),
        }
    }

    /// The bound is infinite if the fabric cannot carry one of the layout's collectives.
    pub(crate) fn step_s(&mut self, outline: &Outline<'_>) -> f64 {
        let replicas_s = outline.replicas_s(&mut |exchange| self.exchange_s(exchange));
        self.passes_s(outline).max(replicas_s)
    }

    pub(crate) fn passes_s(&mut self, outline: &Outline<'_>) -> f64 {
        outline.passes_s(&mut |exchange| self.exchange_s(exchange))
    }

    fn exchange_s(&mut self, exchange: Exchange) -> f64 {
        if let Some(&time_s) = self.times_s.get(&exchange) {
            return time_s;
        }
        let time_s = self.time(exchange).unwrap_or(f64::INFINITY);
        self.times_s.insert(exchange, time_s);
        time_s
    }

    fn time(&mut self, exchange: Exchange) -> Result<f64> {
        let team = exchange.team;
        let shared = match self.teams.entry(team) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let mut groups = self.grid.groups(team);
                groups.retain(|ranks| self.grid.stage(ranks[0]) == 0);
                for rank in groups.iter_mut().flatten() {
                    *rank = self.gpus[*rank as usize];
                }
                slot.insert(SharedCall::new(self.fabric, &groups, team.kind())?)
            }
        };
        shared.time_s(self.fabric, super::transfers::call_of(exchange))
    }
}
