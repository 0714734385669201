//! The groups of ranks that call collectives together, by kind of parallelism.

use crate::collective::Call;
use crate::transformer::{Exchange, Program, Team};
use crate::units::Duration;
use crate::workload::{operation::OperationId, plan::GroupId};
use std::collections::VecDeque;

pub(super) struct Group {
    pub(super) stage: u32,
    pub(super) ranks: Vec<u32>,
    pub(super) gpus: Vec<u32>,
    pub(super) on_network: Option<GroupId>,
    /// Simulated calls that some member has yet to enter, with how many have; and the calls before those.
    pub(super) open: VecDeque<(OperationId, usize)>,
    pub(super) closed: u64,
    /// At a call of known time: how many have come, and when the latest did.
    pub(super) present: usize,
    pub(super) latest: Duration,
}

/// By team.
pub(super) type Teams = [Vec<Group>; 5];

/// Only the teams that the program uses have groups.
pub(super) fn form_teams(program: &Program, gpus: &[u32]) -> Teams {
    let group = |ranks: Vec<u32>| Group {
        stage: program.grid.stage(ranks[0]),
        gpus: ranks.iter().map(|&rank| gpus[rank as usize]).collect(),
        ranks,
        on_network: None,
        open: VecDeque::new(),
        closed: 0,
        present: 0,
        latest: Duration::ZERO,
    };
    Team::ALL.map(|team| {
        match program
            .exchanges
            .iter()
            .any(|exchange| exchange.team == team)
        {
            true => program.grid.groups(team).into_iter().map(group).collect(),
            false => Vec::new(),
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

/// By exchange and group of its team; none where the calls are simulated.
pub(super) type KnownTimes = Vec<Vec<Option<Duration>>>;
