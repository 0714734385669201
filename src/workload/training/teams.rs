//! The groups of ranks that call collectives together, for each kind of parallelism.

use crate::collective::Call;
use crate::transformer::{Exchange, Program, Team};

pub(super) const TEAMS: usize = Team::ALL.len();

pub(super) struct Group {
    /// The stage of the group's first member. A mirror's other member makes the same calls.
    pub(super) stage: u32,
    /// The group's members, as ranks of the job and as GPUs of the cluster.
    pub(super) ranks: Vec<u32>,
    pub(super) gpus: Vec<u32>,
}

/// The groups of each team.
pub(super) type Teams = [Vec<Group>; TEAMS];

/// Only the teams that the program uses have groups.
pub(super) fn form_teams(program: &Program, gpus: &[u32]) -> Teams {
    let group = |ranks: Vec<u32>| Group {
        stage: program.grid.stage(ranks[0]),
        gpus: ranks.iter().map(|&rank| gpus[rank as usize]).collect(),
        ranks,
    };
    Team::ALL.map(|team| {
        if program
            .exchanges
            .iter()
            .any(|exchange| exchange.team == team)
        {
            program.grid.groups(team).into_iter().map(group).collect()
        } else {
            Vec::new()
        }
    })
}

pub(super) fn call_of(exchange: &Exchange) -> Call {
    Call {
        op: exchange.op,
        size: exchange.size,
        algorithm: exchange.algorithm(),
        barrier: false,
    }
}
