//! The cluster's GPUs that work together, stage by stage.

use crate::transformer::{Direction, Program, Team};
use rustc_hash::FxHashMap;

pub(super) struct StageGroups {
    teams: FxHashMap<(usize, Team), Vec<Vec<u32>>>,
    pairs: FxHashMap<(usize, Direction), Vec<Vec<u32>>>,
}

impl StageGroups {
    /// `gpus` are the cluster's, in the job's order.
    pub(super) fn new(program: &Program, gpus: &[u32]) -> Self {
        let grid = &program.grid;
        let placed = |ranks: &[u32]| ranks.iter().map(|&rank| gpus[rank as usize]).collect();
        let mut groups = Self {
            teams: FxHashMap::default(),
            pairs: FxHashMap::default(),
        };
        let is_used = |&team: &Team| program.exchanges.iter().any(|used| used.team == team);
        for team in Team::ALL.into_iter().filter(is_used) {
            for ranks in grid.groups(team) {
                let mut stages: Vec<u32> = ranks.iter().map(|&rank| grid.stage(rank)).collect();
                stages.dedup();
                for stage in stages {
                    let of_team = groups.teams.entry((stage as usize, team)).or_default();
                    of_team.push(placed(&ranks));
                }
            }
        }
        for sender in 0..grid.ranks {
            let stage = grid.stage(sender) as usize;
            for direction in Direction::BOTH {
                if program.stages[stage].sends[direction as usize] > 0 {
                    let receiver = program.neighbour(sender, direction);
                    let pairs = groups.pairs.entry((stage, direction)).or_default();
                    pairs.push(placed(&[receiver, sender]));
                }
            }
        }
        groups
    }

    /// The pairs of all stages and both directions.
    pub(super) fn all_pairs(&self) -> Vec<Vec<u32>> {
        self.pairs.values().flatten().cloned().collect()
    }

    /// A stage's groups of one team. There are none if the team makes no calls.
    pub(super) fn of_team(&self, stage: usize, team: Team) -> &[Vec<u32>] {
        self.teams.get(&(stage, team)).map_or(&[], Vec::as_slice)
    }

    /// The pairs between which a stage's messages travel in one direction, each a receiver and then
    /// its sender.
    pub(super) fn pairs(&self, stage: usize, direction: Direction) -> &[Vec<u32>] {
        self.pairs
            .get(&(stage, direction))
            .map_or(&[], Vec::as_slice)
    }
}
