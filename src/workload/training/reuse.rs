//! Reused collectives: finds the calls of a step that can be measured once, ahead of the run,
//! instead of being simulated every time.

use super::interference::{Interference, least_step_s};
use super::teams::{Teams, call_of};
use crate::collective::Call;
use crate::engine::Shortcuts;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{CongestionControl, Op, Parallelism, Training};
use crate::topology::LinkId;
use crate::transformer::{Program, Stage, Team};
use crate::units::Duration;
use crate::workload::Setting;
use crate::workload::measurement::{Measurement, Measurer, spread_of};
use crate::workload::reused::Reused;
use rustc_hash::FxHashMap;

/// Chance, and other stages on the same links, may add this share of a step to all calls of a kind.
const ERROR_TOLERANCE: f64 = 0.005;
/// One trial of this many groups shows what chance does. Fewer groups, or unlike ones, need several.
const GROUPS_FOR_ONE_TRIAL: usize = 8;
const TRIALS: u32 = 3;
/// A call of no length counts as this long, so that its load on a link is finite.
const SHORTEST_CALL_S: f64 = 1e-12;

/// The time of each exchange in each group of its team, or `None` where it is simulated.
pub(super) type ReusedTimes = Vec<Vec<Option<Duration>>>;

/// For each link in use, by index, the share of its rate that is taken.
type Loads = FxHashMap<usize, f64>;

pub(super) struct Reuse {
    pub(super) times: ReusedTimes,
    /// What the reused calls would have sent.
    pub(super) traffic: Reused,
}

/// The exchanges of one stage that send the same messages.
struct LikeCalls {
    call: Call,
    exchanges: Vec<usize>,
    /// How often one group calls them in the whole run.
    count: u64,
}

/// Like calls that all groups of their stage have measured together.
struct Candidate {
    calls: LikeCalls,
    groups: Vec<usize>,
    measurement: Measurement,
}

impl Candidate {
    fn longest_s(&self) -> f64 {
        let longest = self.measurement.times.iter().max();
        longest.map_or(0.0, |time| time.seconds())
    }

    /// How far a call may be from its measured time, by chance or because links are overloaded.
    fn error_s(&self, loads: &Loads) -> f64 {
        let overload = self
            .measurement
            .link_bytes
            .iter()
            .map(|(link, _)| loads[link] - 1.0)
            .fold(0.0, f64::max);
        self.measurement.spread.seconds() + overload * self.longest_s()
    }
}

impl Reuse {
    fn accept(&mut self, fabric: &Fabric<'_>, candidate: &Candidate) {
        for &exchange in &candidate.calls.exchanges {
            for (&group, &time) in candidate.groups.iter().zip(&candidate.measurement.times) {
                self.times[exchange][group] = Some(time);
            }
        }
        self.traffic
            .add_calls(fabric, &candidate.measurement, candidate.calls.count);
    }
}

pub(super) fn find(
    fabric: &Fabric<'_>,
    setting: &Setting<'_>,
    training: &Training,
    program: &Program,
    teams: &Teams,
) -> Result<Reuse> {
    let times = program
        .exchanges
        .iter()
        .map(|exchange| vec![None; teams[exchange.team as usize].len()])
        .collect();
    let mut reuse = Reuse {
        times,
        traffic: Reused::default(),
    };
    if !Shortcuts::allowed(fabric).reused_collectives {
        return Ok(reuse);
    }
    let mut search = Search {
        fabric,
        training,
        program,
        teams,
        interference: Interference::new(fabric, setting, training, program, teams)?,
        measurer: Measurer::new(fabric, setting.job, setting.run_key),
    };
    for team in Team::ALL {
        for candidate in search.reusable_calls(team)? {
            reuse.accept(fabric, &candidate);
        }
    }
    Ok(reuse)
}

struct Search<'a> {
    fabric: &'a Fabric<'a>,
    training: &'a Training,
    program: &'a Program,
    teams: &'a Teams,
    interference: Interference<'a>,
    measurer: Measurer<'a>,
}

impl Search<'_> {
    fn reusable_calls(&mut self, team: Team) -> Result<Vec<Candidate>> {
        // Stages may or may not call at the same time, so the links must have room for all at once.
        let mut loads = Loads::default();
        let mut candidates = Vec::new();
        for (number, stage) in (0..).zip(&self.program.stages) {
            let of_stage = self.candidates(team, number, stage)?;
            for (link, load) in peak_loads(self.fabric, &of_stage) {
                *loads.entry(link).or_default() += load;
            }
            candidates.extend(of_stage);
        }
        candidates
            .retain(|candidate| self.tolerates(candidate.error_s(&loads), candidate.calls.count));
        Ok(candidates)
    }

    /// Whether so many calls may each be off by `error_s`.
    fn tolerates(&self, error_s: f64, calls: u64) -> bool {
        let per_step_s = error_s * calls as f64 / f64::from(self.program.steps);
        per_step_s <= ERROR_TOLERANCE * least_step_s(self.program)
    }

    fn candidates(
        &mut self,
        team: Team,
        stage_number: u32,
        stage: &Stage,
    ) -> Result<Vec<Candidate>> {
        let all = &self.teams[team as usize];
        let groups: Vec<usize> = (0..all.len())
            .filter(|&group| all[group].stage == stage_number)
            .collect();
        let gpus: Vec<&[u32]> = groups.iter().map(|&group| &all[group].gpus[..]).collect();
        if gpus.is_empty()
            || self.interference.may_disturb(&gpus)
            || self.interference.is_contended(stage, team.kind())
        {
            return Ok(Vec::new());
        }
        // Even a single call is worth measuring alone if it would meet pipeline messages, since
        // shared links cost the most events.
        let meets_messages = team.kind() == Parallelism::Dp
            && self.training.overlap
            && self.program.stages.len() > 1;
        let mut candidates = Vec::new();
        for calls in like_calls(self.program, team, stage) {
            if calls.count <= 1 && !meets_messages {
                continue;
            }
            if let Some(measurement) = self.measure(&gpus, &calls)? {
                candidates.push(Candidate {
                    calls,
                    groups: groups.clone(),
                    measurement,
                });
            }
        }
        Ok(candidates)
    }

    /// There is no answer if finding out what chance does would cost more than it could save.
    fn measure(&mut self, gpus: &[&[u32]], calls: &LikeCalls) -> Result<Option<Measurement>> {
        let scenario = self.fabric.scenario;
        let mut first = self.measurer.measure(gpus, calls.call, 1)?;
        if first.is_deterministic || !scenario.is_random() {
            return Ok(Some(first));
        }
        first.spread = spread_of(&first.times);
        // A congestion controller remembers the call before.
        let has_memory = scenario.transport.congestion_control != CongestionControl::None;
        if gpus.len() >= GROUPS_FOR_ONE_TRIAL
            && !has_memory
            && self.tolerates(first.spread.seconds(), calls.count)
        {
            return Ok(Some(first));
        }
        if calls.count < 2 * u64::from(TRIALS) {
            return Ok(None);
        }
        self.measurer.measure(gpus, calls.call, TRIALS).map(Some)
    }
}

fn like_calls(program: &Program, team: Team, stage: &Stage) -> Vec<LikeCalls> {
    let mut all: Vec<LikeCalls> = Vec::new();
    for (index, exchange) in program.exchanges.iter().enumerate() {
        if exchange.team != team || stage.calls[index] == 0 {
            continue;
        }
        let count = stage.calls[index];
        let mut call = call_of(exchange);
        // A reduce-scatter sends the same messages as an all-gather of its size.
        if call.op == Op::ReduceScatter {
            call.op = Op::AllGather;
        }
        if let Some(like) = all.iter_mut().find(|like| like.call == call) {
            like.exchanges.push(index);
            like.count += count;
        } else {
            all.push(LikeCalls {
                call,
                exchanges: vec![index],
                count,
            });
        }
    }
    all
}

/// The highest load that any one of the calls puts on each link.
fn peak_loads(fabric: &Fabric<'_>, candidates: &[Candidate]) -> Loads {
    let mut peaks = Loads::default();
    for candidate in candidates {
        let longest_s = candidate.longest_s().max(SHORTEST_CALL_S);
        for &(link, bytes) in &candidate.measurement.link_bytes {
            let load = bytes / fabric.rate(LinkId::new(link)).0 / longest_s;
            let peak = peaks.entry(link).or_insert(load);
            *peak = peak.max(load);
        }
    }
    peaks
}
