//! The time of each stage's collectives and messages, by their closed forms.

use super::sharing::{SharedCall, spread};
use super::{StageGroups, StageTimes};
use crate::collective::Call;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Algorithm, Op, Parallelism};
use crate::transformer::{Direction, Exchange, Program};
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
            let call = call_of(*exchange);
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
                let alone_s = self.time(pairs, Parallelism::Pp, message, messages)?;
                let pass_s = stage.compute_s * f64::from(program.steps) / messages as f64;
                times.messages_s[direction as usize] =
                    self.colliding_s(pairs, message, alone_s, pass_s)?;
            }
        }
        Ok(times)
    }

    /// A message that outlasts a pass meets the next, which goes the other way, on their NICs.
    fn colliding_s(
        &self,
        pairs: &[Vec<u32>],
        message: Call,
        alone_s: f64,
        pass_s: f64,
    ) -> Result<f64> {
        if alone_s <= pass_s {
            return Ok(alone_s);
        }
        let fabric = self.fabric;
        let own = SharedCall::new(fabric, pairs, Parallelism::Pp)?;
        let shared = own.among(&fabric.topology, &self.groups.all_pairs())?;
        let added_s = shared.time_s(fabric, message)? - alone_s;
        Ok(alone_s + added_s * (1.0 - pass_s / alone_s))
    }

    /// The time of a call that all `groups` make at once, `calls` times over all steps.
    fn time(
        &mut self,
        groups: &[Vec<u32>],
        kind: Parallelism,
        call: Call,
        calls: u64,
    ) -> Result<f64> {
        let shared = SharedCall::new(self.fabric, groups, kind)?;
        let time_s = shared.time_s(self.fabric, call)?;
        let calls_per_step = calls as f64 / f64::from(self.program.steps);
        self.keep_if_heaviest(Transfer {
            kind,
            call,
            gpus: shared.widest,
            calls_per_step,
        });
        Ok(time_s)
    }

    /// A transfer is heavier if it is spread wider or, failing that, carries more bytes in a step.
    fn keep_if_heaviest(&mut self, transfer: Transfer) {
        let weight = |transfer: &Transfer| {
            let bytes = transfer.calls_per_step * transfer.call.size as f64;
            (spread(&self.fabric.topology, &transfer.gpus), bytes)
        };
        let key = (transfer.kind, transfer.call.op, transfer.gpus.len());
        let known = self.heaviest.get(&key);
        if known.is_none_or(|known| weight(&transfer) > weight(known)) {
            self.heaviest.insert(key, transfer);
        }
    }
}

pub(super) fn call_of(exchange: Exchange) -> Call {
    Call {
        op: exchange.op,
        size: exchange.size,
        algorithm: exchange.algorithm(),
        barrier: false,
    }
}
