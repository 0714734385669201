//! Brings ranks together for collectives, which are either simulated or take a reused time.

use super::Topic;
use super::reuse::ReusedTimes;
use super::strand::{ReusedCall, Strand};
use super::teams::{TEAMS, Teams, call_of};
use crate::engine::{GroupId, JobId, OperationId};
use crate::error::Result;
use crate::event::Key;
use crate::transformer::{Direction, Exchange, Program, Team};
use crate::units::Instant;
use crate::workload::trail::{GroupCall, Trail};
use crate::workload::{Runtime, Setting};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::Arc;

/// The keys of the teams come after those of the pipeline's directions.
const FIRST_TEAM_KEY: u32 = Direction::BOTH.len() as u32;

/// A rank's place in one team.
#[derive(Debug, Clone, Copy, Default)]
struct Membership {
    group: u32,
    member: u32,
    /// How many simulated calls the rank has entered.
    calls: u64,
}

/// A simulated call that some member has yet to enter.
struct OpenCall {
    operation: OperationId,
    entered: usize,
}

/// How far one group has come with its calls.
#[derive(Default)]
struct GroupState {
    /// The runtime learns of the group at its first simulated call.
    id: Option<GroupId>,
    open_calls: VecDeque<OpenCall>,
    /// How many simulated calls came before the open ones.
    closed_calls: u64,
    /// How many members have reached the present reused call, and when the latest did.
    arrivals: usize,
    latest_arrival: Instant,
    /// What has led to that arrival.
    arriving: Strand,
    /// What has led to the group's latest completion.
    completed: Strand,
}

/// A rank is done with a collective of this team, now or later.
#[derive(Debug, Clone, Copy)]
pub(super) struct Completion {
    pub(super) rank: u32,
    pub(super) team: Team,
    pub(super) at: Instant,
}

pub(super) struct Collectives {
    job: JobId,
    key: Key,
    exchanges: Vec<Exchange>,
    teams: Teams,
    /// The state of each group, indexed like `teams`.
    states: [Vec<GroupState>; TEAMS],
    reused_times: ReusedTimes,
    /// For each rank, its place in each team.
    memberships: Vec<[Membership; TEAMS]>,
    completions: Vec<Completion>,
    /// The reused calls that trails have named.
    described: FxHashMap<ReusedCall, Arc<GroupCall>>,
}

impl Collectives {
    pub(super) fn new(
        setting: &Setting<'_>,
        program: &Program,
        teams: Teams,
        reused_times: ReusedTimes,
    ) -> Self {
        let mut memberships = vec![[Membership::default(); TEAMS]; setting.ranks.len()];
        let mut states: [Vec<GroupState>; TEAMS] = Default::default();
        for (team, groups) in teams.iter().enumerate() {
            states[team].resize_with(groups.len(), GroupState::default);
            for (number, group) in (0..).zip(groups) {
                for (member, &rank) in (0..).zip(&group.ranks) {
                    memberships[rank as usize][team] = Membership {
                        group: number,
                        member,
                        calls: 0,
                    };
                }
            }
        }
        Self {
            job: setting.job,
            key: setting.key,
            exchanges: program.exchanges.clone(),
            teams,
            states,
            reused_times,
            memberships,
            completions: Vec::new(),
            described: FxHashMap::default(),
        }
    }

    /// A rank's place in its group of that team.
    pub(super) fn member(&self, rank: u32, team: Team) -> u32 {
        self.memberships[rank as usize][team as usize].member
    }

    /// Takes the newest completion that has not been handled.
    pub(super) fn pop_completion(&mut self) -> Option<Completion> {
        self.completions.pop()
    }

    /// What has led to a completion that is being handled.
    pub(super) fn strand_of(&self, completion: Completion) -> &Strand {
        let team = completion.team as usize;
        let group = self.memberships[completion.rank as usize][team].group;
        &self.states[team][group as usize].completed
    }

    /// A strand as a trail that ends at some time.
    pub(super) fn trail(&mut self, strand: &Strand, end: Instant) -> Trail {
        strand.until(end, |reused| {
            let exchange = &self.exchanges[reused.exchange as usize];
            let describe = || GroupCall {
                job: self.job,
                gpus: self.teams[exchange.team as usize][reused.group as usize]
                    .gpus
                    .clone(),
                call: call_of(exchange),
            };
            Arc::clone(
                self.described
                    .entry(reused)
                    .or_insert_with(|| describe().into()),
            )
        })
    }

    /// A rank reaches a collective, at a time that may lie ahead. A completion follows.
    #[inline]
    pub(super) fn arrive(
        &mut self,
        runtime: &mut Runtime<'_>,
        rank: u32,
        exchange: u32,
        at: Instant,
        strand: &Strand,
    ) {
        let team = self.exchanges[exchange as usize].team;
        let Membership { group, member, .. } = self.memberships[rank as usize][team as usize];
        let Some(time) = self.reused_times[exchange as usize][group as usize] else {
            let trail = self.trail(strand, at);
            runtime.set_timer(
                self.job,
                at,
                Topic::RankCalls { rank, exchange }.into(),
                trail,
            );
            return;
        };
        let members = &self.teams[team as usize][group as usize];
        let state = &mut self.states[team as usize][group as usize];
        state.arrivals += 1;
        if strand.is_recording() && (at > state.latest_arrival || state.arrivals == 1) {
            state.arriving.follow(strand);
            let gpu = members.gpus[member as usize];
            state
                .arriving
                .add_reused(gpu, ReusedCall { exchange, group }, time);
        }
        state.latest_arrival = state.latest_arrival.max(at);
        if state.arrivals == members.ranks.len() {
            state.arrivals = 0;
            state.completed.follow(&state.arriving);
            let at = state.latest_arrival + time;
            let completions = members
                .ranks
                .iter()
                .map(|&rank| Completion { rank, team, at });
            self.completions.extend(completions);
        }
    }

    /// A rank enters a simulated collective. The first of its group to do so launches it.
    pub(super) fn enter(
        &mut self,
        runtime: &mut Runtime<'_>,
        rank: u32,
        exchange: u32,
    ) -> Result<()> {
        let team = self.exchanges[exchange as usize].team as usize;
        let membership = self.memberships[rank as usize][team];
        self.memberships[rank as usize][team].calls += 1;
        let group = membership.group as usize;

        let state = &self.states[team][group];
        let place = (membership.calls - state.closed_calls) as usize;
        if place == state.open_calls.len() {
            self.launch(runtime, exchange, membership)?;
        }

        let state = &mut self.states[team][group];
        let call = &mut state.open_calls[place];
        let operation = call.operation;
        call.entered += 1;
        if call.entered == self.teams[team][group].ranks.len() {
            debug_assert_eq!(place, 0, "members enter their calls in order");
            state.open_calls.pop_front();
            state.closed_calls += 1;
        }
        runtime.enter(operation, membership.member)
    }

    fn launch(
        &mut self,
        runtime: &mut Runtime<'_>,
        exchange: u32,
        caller: Membership,
    ) -> Result<()> {
        let team = self.exchanges[exchange as usize].team;
        let group = caller.group;
        let state = &mut self.states[team as usize][group as usize];
        let id = match state.id {
            Some(id) => id,
            None => {
                let gpus = self.teams[team as usize][group as usize].gpus.clone();
                *state.id.insert(runtime.group(self.job, gpus)?)
            }
        };
        let plan = runtime.plan(id, call_of(&self.exchanges[exchange as usize]))?;
        let key = self
            .key
            .with(FIRST_TEAM_KEY + team as u32)
            .with(group)
            .with(caller.calls);
        let topic = Topic::Collective { exchange, group };
        let operation = runtime.launch(self.job, plan, key, topic.into())?;
        state.open_calls.push_back(OpenCall {
            operation,
            entered: 0,
        });
        Ok(())
    }

    /// A member has finished a simulated collective.
    pub(super) fn finish(&mut self, runtime: &Runtime<'_>, exchange: u32, group: u32, member: u32) {
        let team = self.exchanges[exchange as usize].team;
        let members = &self.teams[team as usize][group as usize];
        self.states[team as usize][group as usize].completed =
            Strand::new(runtime.cause.clone(), members.gpus[member as usize]);
        self.completions.push(Completion {
            rank: members.ranks[member as usize],
            team,
            at: runtime.now(),
        });
    }
}
