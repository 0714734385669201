//! Reused collectives: finds the calls of a step that can be measured once, ahead of the run,
//! instead of being simulated every time.
//!
//! That is sound only where a group's links are its own. Groups that share links slow each other
//! by how far they are in step, and they drift apart.

use super::interference::Interference;
use super::teams::{Group, Teams, call_of};
use crate::collective::Call;
use crate::engine::Shortcuts;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::scenario::{Op, Training};
use crate::topology::LinkId;
use crate::transformer::{Program, Stage, Team};
use crate::units::Duration;
use crate::workload::Setting;
use crate::workload::measurement::{Measurement, Measurer};
use crate::workload::reused::Reused;
use rustc_hash::{FxHashMap, FxHashSet};

/// The time of each exchange in each group of its team, or `None` where it is simulated.
pub(super) type ReusedTimes = Vec<Vec<Option<Duration>>>;

pub(super) struct Reuse {
    pub(super) times: ReusedTimes,
    /// What the reused calls would have sent.
    pub(super) traffic: Reused,
}

/// One exchange of one group.
struct Candidate {
    exchange: usize,
    group: usize,
    /// How often the group calls it in the whole run.
    calls: u64,
    measurement: Measurement,
}

pub(super) fn find(
    fabric: &Fabric<'_>,
    setting: &Setting<'_>,
    training: &Training,
    program: &Program,
    teams: &Teams,
) -> Result<Reuse> {
    let exchanges = program.exchanges.iter();
    let times = exchanges.map(|exchange| vec![None; teams[exchange.team as usize].len()]);
    let mut reuse = Reuse {
        times: times.collect(),
        traffic: Reused::default(),
    };
    if !Shortcuts::allowed(fabric).reused_collectives {
        return Ok(reuse);
    }
    let mut search = Search {
        fabric,
        program,
        interference: Interference::new(fabric, setting, training, program, teams)?,
        measurer: Measurer::new(fabric, setting.job),
    };
    for team in Team::ALL {
        let candidates = search.candidates(team, &teams[team as usize])?;
        let sharing = groups_that_share_links(&candidates);
        for candidate in candidates {
            if !sharing.contains(&candidate.group) {
                let measurement = &candidate.measurement;
                reuse.times[candidate.exchange][candidate.group] = Some(measurement.time());
                reuse
                    .traffic
                    .add_calls(fabric, measurement, candidate.calls);
            }
        }
    }
    Ok(reuse)
}

struct Search<'a> {
    fabric: &'a Fabric<'a>,
    program: &'a Program,
    interference: Interference<'a>,
    measurer: Measurer<'a>,
}

impl Search<'_> {
    /// Measures the calls of a team's groups that no other kind of traffic disturbs.
    fn candidates(&mut self, team: Team, groups: &[Group]) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        if !groups.iter().all(|group| self.is_in_one_domain(group)) {
            return Ok(candidates);
        }
        let stages = &self.program.stages;
        let is_contended = |stage: &Stage| self.interference.is_contended(stage, team.kind());
        let is_contended: Vec<bool> = stages.iter().map(is_contended).collect();
        for (number, group) in groups.iter().enumerate() {
            let stage = group.stage as usize;
            if is_contended[stage] || self.interference.meets_other_workloads(&group.gpus) {
                continue;
            }
            for (index, exchange) in self.program.exchanges.iter().enumerate() {
                let calls = stages[stage].calls[index];
                if exchange.team != team || calls == 0 {
                    continue;
                }
                let call = with_same_messages(call_of(exchange));
                if let Some(measurement) = self.measurer.measure(&group.gpus, call)? {
                    candidates.push(Candidate {
                        exchange: index,
                        group: number,
                        calls,
                        measurement,
                    });
                }
            }
        }
        Ok(candidates)
    }

    fn is_in_one_domain(&self, group: &Group) -> bool {
        let domain_of = |gpu: u32| self.fabric.topology.domain_of(gpu);
        group
            .gpus
            .iter()
            .all(|&gpu| domain_of(gpu) == domain_of(group.gpus[0]))
    }
}

/// A reduce-scatter sends the same messages as an all-gather of its size, so one stands for both.
fn with_same_messages(mut call: Call) -> Call {
    if call.op == Op::ReduceScatter {
        call.op = Op::AllGather;
    }
    call
}

/// Groups of one node may meet on its PCIe links, or between its CPUs.
fn groups_that_share_links(candidates: &[Candidate]) -> FxHashSet<usize> {
    let mut first_users: FxHashMap<LinkId, usize> = FxHashMap::default();
    let mut sharing = FxHashSet::default();
    for candidate in candidates {
        for (link, _) in candidate.measurement.link_bytes() {
            let first_user = *first_users.entry(link).or_insert(candidate.group);
            if first_user != candidate.group {
                sharing.extend([first_user, candidate.group]);
            }
        }
    }
    sharing
}
