//! Which ranks work together.

use super::PerKind;
use crate::scenario::{Parallelism, Training};

/// A way to group ranks for collectives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Team {
    Tensor,
    Context,
    Expert,
    /// The holders of the same weights: the ranks of data and context parallelism.
    Replicas,
    /// The holders of the same experts.
    ExpertReplicas,
}

impl Team {
    pub(crate) const ALL: [Self; 5] = [
        Self::Tensor,
        Self::Context,
        Self::Expert,
        Self::Replicas,
        Self::ExpertReplicas,
    ];

    pub(crate) fn kind(self) -> Parallelism {
        match self {
            Self::Tensor => Parallelism::Tp,
            Self::Context => Parallelism::Cp,
            Self::Expert => Parallelism::Ep,
            Self::Replicas | Self::ExpertReplicas => Parallelism::Dp,
        }
    }
}

/// A job's ranks, counted from 0, laid out along one axis for each kind of parallelism.
#[derive(Debug, Clone)]
pub(crate) struct Grid {
    pub(crate) ranks: u32,
    degrees: PerKind<u32>,
    /// How far apart two neighbours along an axis are in rank.
    strides: PerKind<u32>,
}

impl Grid {
    pub(super) fn new(training: &Training, ranks: u32) -> Self {
        let degrees = PerKind::from_fn(|kind| training.degree(kind, ranks));
        let order = if training.model.is_some() {
            &training.order[..]
        } else {
            &[Parallelism::Dp]
        };
        // A kind that is not in the order keeps this stride, which gives every rank position 0.
        let mut strides = PerKind::from_fn(|_| ranks);
        let mut stride = 1;
        for &kind in order {
            strides[kind] = stride;
            stride *= degrees[kind];
        }
        Self {
            ranks,
            degrees,
            strides,
        }
    }

    pub(crate) fn degree(&self, kind: Parallelism) -> u32 {
        self.degrees[kind]
    }

    /// A rank's position along one axis.
    fn position(&self, rank: u32, kind: Parallelism) -> u32 {
        rank / self.strides[kind] % self.degree(kind)
    }

    pub(crate) fn stage(&self, rank: u32) -> u32 {
        self.position(rank, Parallelism::Pp)
    }

    /// The rank that has the same position in another stage.
    pub(crate) fn in_stage(&self, rank: u32, stage: u32) -> u32 {
        let stride = self.strides[Parallelism::Pp];
        rank - self.stage(rank) * stride + stage * stride
    }

    /// How many ranks each group of a team has.
    pub(crate) fn size(&self, team: Team) -> u32 {
        let replicas = self.degree(Parallelism::Dp) * self.degree(Parallelism::Cp);
        match team {
            Team::Replicas => replicas,
            Team::ExpertReplicas => replicas / self.degree(Parallelism::Ep),
            _ => self.degree(team.kind()),
        }
    }

    /// Every group of a team, each in rising order. No group spans stages.
    pub(crate) fn groups(&self, team: Team) -> Vec<Vec<u32>> {
        let ep = self.degree(Parallelism::Ep) as usize;
        let replicas = || self.along(&[Parallelism::Dp, Parallelism::Cp]);
        match team {
            Team::Tensor | Team::Context => self.along(&[team.kind()]),
            Team::Replicas => replicas(),
            Team::Expert => replicas()
                .iter()
                .flat_map(|group| group.chunks(ep).map(<[u32]>::to_vec))
                .collect(),
            Team::ExpertReplicas => {
                let holders =
                    |group: &[u32], first| group.iter().skip(first).step_by(ep).copied().collect();
                replicas()
                    .iter()
                    .flat_map(|group| (0..ep).map(|first| holders(group, first)))
                    .collect()
            }
        }
    }

    /// The groups of ranks that differ only in their positions in `kinds`.
    fn along(&self, kinds: &[Parallelism]) -> Vec<Vec<u32>> {
        let mut by_first = vec![Vec::new(); self.ranks as usize];
        for rank in 0..self.ranks {
            let offset: u32 = kinds
                .iter()
                .map(|&kind| self.position(rank, kind) * self.strides[kind])
                .sum();
            by_first[(rank - offset) as usize].push(rank);
        }
        by_first.retain(|group| !group.is_empty());
        by_first
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Model;

    #[test]
    fn ranks_are_numbered_as_in_megatron() {
        let model = Some(Model::Named(String::new()));
        let mut training = Training {
            model,
            tp: 2,
            pp: 2,
            cp: 2,
            ep: 2,
            ..Training::default()
        };
        let grid = Grid::new(&training, 16);
        let firsts = Team::ALL.map(|team| grid.groups(team).swap_remove(0));
        assert_eq!(
            firsts,
            [
                vec![0, 1],
                vec![0, 2],
                vec![0, 2],
                vec![0, 2, 4, 6],
                vec![0, 4]
            ]
        );
        assert_eq!(grid.stage(11), 1);
        assert_eq!(grid.in_stage(11, 0), 3);

        training.order = vec![
            Parallelism::Tp,
            Parallelism::Pp,
            Parallelism::Cp,
            Parallelism::Dp,
        ];
        let grid = Grid::new(&training, 16);
        assert_eq!(grid.in_stage(0, 1), 2);
        assert_eq!(grid.groups(Team::Replicas)[0], [0, 4, 8, 12]);
    }
}
