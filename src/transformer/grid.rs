//! Which ranks work together.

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

/// Ranks are the job's own, from 0.
#[derive(Debug, Clone)]
pub(crate) struct Grid {
    pub(crate) ranks: u32,
    /// By kind of parallelism.
    degrees: [u32; 5],
    strides: [u32; 5],
}

impl Grid {
    pub(super) fn new(workload: &Training, ranks: u32) -> Self {
        let degrees: [u32; 5] =
            std::array::from_fn(|kind| workload.degree(Parallelism::ALL[kind], ranks));
        let (mut strides, mut stride) = ([ranks; 5], 1);
        let order = if workload.model.is_some() {
            &workload.order[..]
        } else {
            &[Parallelism::Dp]
        };
        for &kind in order {
            strides[kind as usize] = stride;
            stride *= degrees[kind as usize];
        }
        Self {
            ranks,
            degrees,
            strides,
        }
    }

    pub(crate) fn degree(&self, kind: Parallelism) -> u32 {
        self.degrees[kind as usize]
    }

    fn place(&self, rank: u32, kind: Parallelism) -> u32 {
        rank / self.strides[kind as usize] % self.degree(kind)
    }

    pub(crate) fn stage(&self, rank: u32) -> u32 {
        self.place(rank, Parallelism::Pp)
    }

    /// The rank that has the same place in another stage.
    pub(crate) fn in_stage(&self, rank: u32, stage: u32) -> u32 {
        let stride = self.strides[Parallelism::Pp as usize];
        rank - self.stage(rank) * stride + stage * stride
    }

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

    /// The groups of ranks that differ only in their places in `kinds`.
    fn along(&self, kinds: &[Parallelism]) -> Vec<Vec<u32>> {
        let mut by_first = vec![Vec::new(); self.ranks as usize];
        for rank in 0..self.ranks {
            let offset: u32 = kinds
                .iter()
                .map(|&kind| self.place(rank, kind) * self.strides[kind as usize])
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
        let mut workload = Training {
            model,
            tp: 2,
            pp: 2,
            cp: 2,
            ep: 2,
            ..Training::default()
        };
        let grid = Grid::new(&workload, 16);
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
        assert_eq!((grid.stage(11), grid.in_stage(11, 0)), (1, 3));

        workload.order = vec![
            Parallelism::Tp,
            Parallelism::Pp,
            Parallelism::Cp,
            Parallelism::Dp,
        ];
        let grid = Grid::new(&workload, 16);
        assert_eq!(
            (
                grid.in_stage(0, 1),
                grid.groups(Team::Replicas).swap_remove(0)
            ),
            (2, vec![0, 4, 8, 12])
        );
    }
}
