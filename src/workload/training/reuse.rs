//! Finds the times of those of a step's collectives that need not be simulated every time that they are called.

use super::judge::Judge;
use super::teams::{KnownTimes, Teams, call_of};
use crate::collective::Call;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{CongestionControl, Op, Parallelism, Training};
use crate::topology::LinkId;
use crate::transformer::{Program, Stage, Team};

use crate::workload::Setting;
use crate::workload::rehearsal::{Rehearsals, Rehearsed, Reused};
use rustc_hash::FxHashMap;

/// Of the step: what chance, and other stages on the same links, may add to all calls of one kind.
const DOUBT_TOLERANCE: f64 = 0.005;
/// One take of this many groups shows what chance does. Fewer groups, or unlike ones, need several takes.
const GROUPS_FOR_ONE_TAKE: usize = 8;
const TAKES: u32 = 3;

/// Like calls of one stage, rehearsed by all its groups together.
struct Candidate {
    exchanges: Vec<usize>,
    groups: Vec<usize>,
    calls: u64,
    rehearsed: Rehearsed,
}

impl Candidate {
    fn longest_s(&self) -> f64 {
        self.rehearsed
            .times
            .iter()
            .max()
            .map_or(0.0, |time| time.seconds())
    }

    /// For each link, the share of its rate that the call takes.
    fn loads(&self, fabric: &Fabric<'_>) -> impl Iterator<Item = (usize, f64)> {
        let longest_s = self.longest_s().max(1e-12);
        let load = move |&(link, bytes): &(usize, f64)| {
            (link, bytes / fabric.rate(LinkId::new(link)).0 / longest_s)
        };
        self.rehearsed.link_bytes.iter().map(load)
    }
}

struct Director<'a> {
    setting: &'a Setting<'a>,
    training: &'a Training,
    program: &'a Program,
    teams: &'a Teams,
    judge: Judge<'a>,
    rehearsals: Rehearsals<'a>,
}

pub(super) fn rehearse(
    fabric: &Fabric<'_>,
    setting: &Setting<'_>,
    training: &Training,
    program: &Program,
    teams: &Teams,
) -> Result<(KnownTimes, Reused)> {
    let mut known: KnownTimes = program
        .exchanges
        .iter()
        .map(|e| vec![None; teams[e.team as usize].len()])
        .collect();
    let mut reused = Reused::default();
    if !setting.scenario.engine.shortcuts {
        return Ok((known, reused));
    }
    let (judge, rehearsals) = (
        Judge::new(fabric, setting, training, program, teams)?,
        Rehearsals::new(fabric, setting.job, setting.run_key),
    );
    let mut director = Director {
        setting,
        training,
        program,
        teams,
        judge,
        rehearsals,
    };
    for team in Team::ALL {
        // Stages may or may not call at the same time, so it must make no difference.
        let (mut candidates, mut loads) = (Vec::new(), FxHashMap::<usize, f64>::default());
        for (number, stage) in (0..).zip(&program.stages) {
            let (own, mut own_loads) = (
                director.candidates(team, number, stage)?,
                FxHashMap::<usize, f64>::default(),
            );
            for (link, load) in own.iter().flat_map(|candidate| candidate.loads(fabric)) {
                own_loads
                    .entry(link)
                    .and_modify(|most| *most = most.max(load))
                    .or_insert(load);
            }
            own_loads
                .into_iter()
                .for_each(|(link, load)| *loads.entry(link).or_default() += load);
            candidates.extend(own);
        }
        for candidate in candidates {
            let Candidate {
                exchanges,
                groups,
                calls,
                rehearsed,
            } = &candidate;
            let overload = rehearsed
                .link_bytes
                .iter()
                .map(|(link, _)| loads[link] - 1.0)
                .fold(0.0, f64::max);
            if director.tolerates(
                rehearsed.spread.seconds() + overload * candidate.longest_s(),
                *calls,
            ) {
                for &exchange in exchanges {
                    groups
                        .iter()
                        .zip(&rehearsed.times)
                        .for_each(|(&group, &time)| known[exchange][group] = Some(time));
                }
                reused.book(fabric, rehearsed, *calls);
            }
        }
    }
    Ok((known, reused))
}

impl Director<'_> {
    fn tolerates(&self, doubt_s: f64, calls: u64) -> bool {
        doubt_s * calls as f64 / f64::from(self.program.steps)
            <= DOUBT_TOLERANCE * self.judge.least_step_s
    }

    fn candidates(&mut self, team: Team, number: u32, stage: &Stage) -> Result<Vec<Candidate>> {
        let all = &self.teams[team as usize];
        let groups: Vec<usize> = (0..all.len())
            .filter(|&group| all[group].stage == number)
            .collect();
        let gpus: Vec<&[u32]> = groups.iter().map(|&group| &all[group].gpus[..]).collect();
        if gpus.is_empty()
            || !self.judge.is_undisturbed(&gpus)
            || self.judge.is_crowded(stage, team.kind())
        {
            return Ok(Vec::new());
        }
        // Even one call gains by a rehearsal if it would meet pipeline messages, since shared links cost most events.
        let meets_messages = team.kind() == Parallelism::Dp
            && self.training.overlap
            && self.program.stages.len() > 1;
        let mut candidates = Vec::new();
        for (call, exchanges) in self.like_calls(team, stage) {
            let calls: u64 = exchanges
                .iter()
                .map(|&exchange| stage.calls[exchange])
                .sum();
            if calls > 1 || meets_messages {
                let candidate = |rehearsed| Candidate {
                    exchanges,
                    groups: groups.clone(),
                    calls,
                    rehearsed,
                };
                candidates.extend(self.take(&gpus, call, calls)?.map(candidate));
            }
        }
        Ok(candidates)
    }

    /// A reduce-scatter sends the same messages as an all-gather of its size.
    fn like_calls(&self, team: Team, stage: &Stage) -> Vec<(Call, Vec<usize>)> {
        let mut calls: Vec<(Call, Vec<usize>)> = Vec::new();
        let exchanges = self.program.exchanges.iter().enumerate();
        for (index, exchange) in
            exchanges.filter(|(index, exchange)| exchange.team == team && stage.calls[*index] > 0)
        {
            let op = if exchange.op == Op::ReduceScatter {
                Op::AllGather
            } else {
                exchange.op
            };
            let call = Call {
                op,
                ..call_of(exchange)
            };
            match calls.iter_mut().find(|(like, _)| *like == call) {
                Some((_, indices)) => indices.push(index),
                None => calls.push((call, vec![index])),
            }
        }
        calls
    }

    /// None if finding out what chance does would cost more than it could save.
    fn take(&mut self, gpus: &[&[u32]], call: Call, calls: u64) -> Result<Option<Rehearsed>> {
        let (scenario, mut first) = (
            self.setting.scenario,
            self.rehearsals.rehearse(gpus, call, 1)?,
        );
        if first.is_certain || !scenario.is_random() {
            return Ok(Some(first));
        }
        let (slowest, fastest) = (
            first.times.iter().copied().max(),
            first.times.iter().copied().min(),
        );
        first.spread = slowest.unwrap_or_default() - fastest.unwrap_or_default();
        // A congestion controller remembers the call before.
        let has_memory = scenario.transport.congestion_control != CongestionControl::None;
        if gpus.len() >= GROUPS_FOR_ONE_TAKE
            && !has_memory
            && self.tolerates(first.spread.seconds(), calls)
        {
            return Ok(Some(first));
        }
        (calls >= 2 * u64::from(TAKES))
            .then(|| self.rehearsals.rehearse(gpus, call, TAKES))
            .transpose()
    }
}
