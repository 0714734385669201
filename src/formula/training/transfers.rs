//! The time of each stage's collectives and messages, by their closed forms.

use super::{StageGroups, StageTimes, sharing};
use crate::collective::{Call, Layout};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::formula::overheads;
use crate::scenario::{Algorithm, Op, Parallelism};
use crate::transformer::{Direction, Program};
use std::collections::BTreeMap;

/// A call as one group makes it. A message between stages is a direct reduce between two GPUs.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Transfer {
    pub(crate) kind: Parallelism,
    pub(crate) call: Call,
    pub(crate) gpus: Vec<u32>,
    pub(crate) calls_per_step: f64,
}

/// Returns the times of each stage's transfers, and the transfers that stand for all of their kind.
pub(super) fn time_all(
    fabric: &Fabric<'_>,
    program: &Program,
    groups: &StageGroups,
) -> Result<(Vec<StageTimes>, Vec<Transfer>)> {
    let mut timer = Timer {
        fabric,
        program,
        groups,
        heaviest: BTreeMap::new(),
    };
    let mut times = Vec::new();
    for stage in 0..program.stages.len() {
        times.push(timer.time_stage(stage)?);
    }
    Ok((times, timer.heaviest.into_values().collect()))
}

struct Timer<'a> {
    fabric: &'a Fabric<'a>,
    program: &'a Program,
    groups: &'a StageGroups,
    /// The heaviest transfer so far for each kind of parallelism, collective and size of group.
    heaviest: BTreeMap<(Parallelism, Op, usize), Transfer>,
}

impl Timer<'_> {
    fn time_stage(&mut self, number: usize) -> Result<StageTimes> {
        let program = self.program;
        let stage = &program.stages[number];
        let mut times = StageTimes {
            exchanges_s: vec![0.0; program.exchanges.len()],
            messages_s: [0.0; 2],
        };
        for (index, exchange) in program.exchanges.iter().enumerate() {
            let calls = stage.calls[index];
            if calls == 0 {
                continue;
            }
            let call = Call {
                op: exchange.op,
                size: exchange.size,
                algorithm: exchange.algorithm(),
                barrier: false,
            };
            let groups = self.groups.of_team(number, exchange.team);
            times.exchanges_s[index] = self.time(groups, exchange.team.kind(), call, calls)?;
        }
        let message = Call {
            op: Op::Reduce,
            size: program.message_bytes,
            algorithm: Algorithm::Direct,
            barrier: false,
        };
        let messages = stage.sends.iter().sum();
        for direction in Direction::BOTH {
            let pairs = self.groups.pairs(number, direction);
            if !pairs.is_empty() {
                times.messages_s[direction as usize] =
                    self.time(pairs, Parallelism::Pp, message, messages)?;
            }
        }
        Ok(times)
    }

    /// The time of a call that all `groups` make at once, `calls` times over all steps. The first
    /// of those that are spread over most nodes sets the pace.
    fn time(
        &mut self,
        groups: &[Vec<u32>],
        kind: Parallelism,
        call: Call,
        calls: u64,
    ) -> Result<f64> {
        debug_assert!(!groups.is_empty());
        let fabric = self.fabric;
        let widest = groups.iter().rev().max_by_key(|gpus| self.spread(gpus));
        let gpus = widest.cloned().unwrap_or_default();
        let layout = Layout::new(fabric.scenario, &fabric.topology, gpus.clone())?;
        let outer_rate = sharing::outer_rate(&fabric.topology, &layout, groups, kind)?;
        let time_s = overheads::time_s(fabric, &layout, call, outer_rate)?;
        let calls_per_step = calls as f64 / f64::from(self.program.steps);
        self.keep_if_heaviest(Transfer {
            kind,
            call,
            gpus,
            calls_per_step,
        });
        Ok(time_s)
    }

    /// A transfer is heavier if it is spread wider or, failing that, carries more bytes in a step.
    fn keep_if_heaviest(&mut self, transfer: Transfer) {
        let weight = |transfer: &Transfer| {
            let bytes = transfer.calls_per_step * transfer.call.size as f64;
            (self.spread(&transfer.gpus), bytes)
        };
        let key = (transfer.kind, transfer.call.op, transfer.gpus.len());
        let known = self.heaviest.get(&key);
        if known.is_none_or(|known| weight(&transfer) > weight(known)) {
            self.heaviest.insert(key, transfer);
        }
    }

    /// How many scale-up domains a group passes through, in its order.
    fn spread(&self, gpus: &[u32]) -> usize {
        let topology = &self.fabric.topology;
        gpus.chunk_by(|&a, &b| topology.domain_of(a) == topology.domain_of(b))
            .count()
    }
}
