//! Brings ranks together for collectives, on the network or by a known time.

use super::teams::{Group, KnownTimes, Teams, call_of};
use super::topic::Topic;

use crate::error::Result;
use crate::event::Key;
use crate::transformer::{Exchange, Program, Team};
use crate::units::Duration;
use crate::workload::{Runtime, Setting};

#[derive(Debug, Clone, Copy, Default)]
struct Seat {
    group: u32,
    member: u32,
    /// Simulated calls that the rank has entered.
    calls: u64,
}

/// A rank is done with a collective of this team, now or later.
#[derive(Debug, Clone, Copy)]
pub(super) struct Release {
    pub(super) rank: u32,
    pub(super) team: Team,
    pub(super) at: Duration,
}

pub(super) struct Meetings {
    job: u32,
    key: Key,
    exchanges: Vec<Exchange>,
    teams: Teams,
    known_times: KnownTimes,
    /// By rank and team.
    seats: Vec<[Seat; 5]>,
    pub(super) releases: Vec<Release>,
}

impl Meetings {
    pub(super) fn new(
        setting: &Setting<'_>,
        program: &Program,
        teams: Teams,
        known_times: KnownTimes,
    ) -> Self {
        let mut seats = vec![[Seat::default(); 5]; setting.ranks.len()];
        for (team, groups) in teams.iter().enumerate() {
            for (group, Group { ranks, .. }) in (0..).zip(groups) {
                (0..).zip(ranks).for_each(|(member, &rank)| {
                    seats[rank as usize][team] = Seat {
                        group,
                        member,
                        calls: 0,
                    }
                });
            }
        }
        let exchanges = program.exchanges.clone();
        Self {
            job: setting.job,
            key: setting.key,
            exchanges,
            teams,
            known_times,
            seats,
            releases: Vec::new(),
        }
    }

    pub(super) fn member(&self, rank: u32, team: Team) -> u32 {
        self.seats[rank as usize][team as usize].member
    }

    /// A rank comes to a collective at a time that may lie ahead. A release follows.
    #[inline]
    pub(super) fn arrive(
        &mut self,
        runtime: &mut Runtime<'_>,
        rank: u32,
        exchange: u32,
        at: Duration,
    ) {
        let team = self.exchanges[exchange as usize].team;
        let number = self.seats[rank as usize][team as usize].group as usize;
        let Some(time) = self.known_times[exchange as usize][number] else {
            return runtime.set_timer(
                self.job,
                at,
                Topic::Call {
                    exchange,
                    number: rank,
                }
                .tag(),
            );
        };
        let group = &mut self.teams[team as usize][number];
        (group.present, group.latest) = (group.present + 1, group.latest.max(at));
        if group.present == group.ranks.len() {
            group.present = 0;
            self.releases
                .extend(group.ranks.iter().map(|&rank| Release {
                    rank,
                    team,
                    at: group.latest + time,
                }));
        }
    }

    /// The time has come for a rank to enter a simulated collective.
    pub(super) fn enter(&mut self, runtime: &mut Runtime<'_>, rank: u32, index: u32) -> Result<()> {
        let exchange = &self.exchanges[index as usize];
        let seat = &mut self.seats[rank as usize][exchange.team as usize];
        let group = &mut self.teams[exchange.team as usize][seat.group as usize];
        let place = (seat.calls - group.closed) as usize;
        if place == group.open.len() {
            let id = group
                .on_network
                .map_or_else(|| runtime.group(self.job, group.gpus.clone()), Ok)?;
            group.on_network = Some(id);
            let plan = runtime.plan(id, call_of(exchange))?;
            let key = self
                .key
                .with(2 + exchange.team as u32)
                .with(seat.group)
                .with(seat.calls);
            let tag = Topic::Call {
                exchange: index,
                number: seat.group,
            }
            .tag();
            group.open.push_back((runtime.launch(plan, key, tag), 0));
        }
        seat.calls += 1;
        group.open[place].1 += 1;
        let (operation, entered) = group.open[place];
        if entered == group.ranks.len() {
            group.open.pop_front();
            group.closed += 1;
        }
        runtime.enter(operation, seat.member)
    }

    pub(super) fn finish(&mut self, exchange: u32, group: u32, member: u32, at: Duration) {
        let team = self.exchanges[exchange as usize].team;
        self.releases.push(Release {
            rank: self.teams[team as usize][group as usize].ranks[member as usize],
            team,
            at,
        });
    }
}
