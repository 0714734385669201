//! Which ranks work together.

use super::PerKind;
use crate::scenario::{Parallelism, Pipeline, Training};

/// A way to group ranks for collectives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Team {
    Tensor,
    Context,
    Expert,
    /// The holders of the same weights, who may shard them: the ranks of data and context
    /// parallelism, or one `shard_group` of them.
    Replicas,
    /// Like `Replicas`, for the experts' weights.
    ExpertReplicas,
    /// The ranks that split the same experts, where those are not the `Tensor` ranks.
    ExpertTensor,
    /// The members of an expert group that share a node.
    ExpertNode,
    /// The members of an expert group that have the same place in their nodes.
    ExpertRail,
    /// The holders of the same shard, one from each `shard_group`.
    ShardHolders,
    /// Like `ShardHolders`, for the experts' weights.
    ExpertShardHolders,
    /// Under DualPipe, two ranks that are as far from either end and so hold the same layers.
    Mirror,
}

impl Team {
    pub(crate) const ALL: [Self; 11] = [
        Self::Tensor,
        Self::Context,
        Self::Expert,
        Self::Replicas,
        Self::ExpertReplicas,
        Self::ExpertTensor,
        Self::ExpertNode,
        Self::ExpertRail,
        Self::ShardHolders,
        Self::ExpertShardHolders,
        Self::Mirror,
    ];

    pub(crate) fn kind(self) -> Parallelism {
        match self {
            Self::Tensor | Self::ExpertTensor => Parallelism::Tp,
            Self::Context => Parallelism::Cp,
            Self::Expert | Self::ExpertNode | Self::ExpertRail => Parallelism::Ep,
            Self::Replicas
            | Self::ExpertReplicas
            | Self::ShardHolders
            | Self::ExpertShardHolders
            | Self::Mirror => Parallelism::Dp,
        }
    }
}

/// A job's ranks, counted from 0, laid out along one axis for each kind of parallelism.
///
/// Experts count a stage's ranks anew, as in Megatron-LM: those that split an expert come first,
/// then those of an expert group, and then the replicas.
#[derive(Debug, Clone)]
pub(crate) struct Grid {
    pub(crate) ranks: u32,
    degrees: PerKind<u32>,
    /// How far apart two neighbours along an axis are in rank.
    strides: PerKind<u32>,
    expert_tp: u32,
    /// The members of an expert group in each node.
    experts_in_node: u32,
    /// The replicas that shard the weights among them.
    shard_group: u32,
    is_mirrored: bool,
}

impl Grid {
    /// A scale-up domain of `domain_gpus` counts as one node.
    pub(crate) fn new(training: &Training, ranks: u32, domain_gpus: u32) -> Self {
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
        let has_experts = training
            .transformer()
            .is_some_and(|model| model.experts.is_some());
        let mut grid = Self {
            ranks,
            degrees,
            strides,
            expert_tp: if has_experts {
                training.expert_tp()
            } else {
                training.tp
            },
            experts_in_node: 1,
            shard_group: 1,
            is_mirrored: training.pipeline == Pipeline::Dual && training.pp > 1,
        };
        grid.shard_group = match training.shard_group {
            Some(group) if training.zero > 0 => group,
            _ => grid.replicas(),
        };
        if training.ep > 1 {
            let first_group = &grid.groups(Team::Expert)[0];
            let in_node = first_group.partition_point(|&rank| rank < domain_gpus);
            grid.experts_in_node = gcd(in_node as u32, training.ep);
        }
        grid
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

    /// The data-parallel replica that a rank belongs to.
    pub(crate) fn replica(&self, rank: u32) -> u32 {
        self.position(rank, Parallelism::Dp)
    }

    /// The rank that has the same position in another stage.
    pub(crate) fn in_stage(&self, rank: u32, stage: u32) -> u32 {
        let stride = self.strides[Parallelism::Pp];
        rank - self.stage(rank) * stride + stage * stride
    }

    /// How many ranks of a stage hold the same weights, other than experts.
    pub(super) fn replicas(&self) -> u32 {
        self.degree(Parallelism::Dp) * self.degree(Parallelism::Cp)
    }

    /// How many whole sets of experts the ranks of so many replicas hold.
    fn expert_sets(&self, replicas: u32) -> u32 {
        replicas * self.degree(Parallelism::Tp) / (self.expert_tp * self.degree(Parallelism::Ep))
    }

    /// How many ranks each group of a team has.
    pub(crate) fn size(&self, team: Team) -> u32 {
        let expert_sets = self.expert_sets(self.replicas());
        match team {
            Team::Tensor | Team::Context | Team::Expert => self.degree(team.kind()),
            Team::Replicas => self.shard_group,
            Team::ShardHolders => self.replicas() / self.shard_group,
            Team::ExpertReplicas => gcd(self.expert_sets(self.shard_group).max(1), expert_sets),
            Team::ExpertShardHolders => expert_sets / self.size(Team::ExpertReplicas),
            Team::ExpertTensor => self.expert_tp,
            Team::ExpertNode => self.experts_in_node,
            Team::ExpertRail => self.degree(Parallelism::Ep) / self.experts_in_node,
            Team::Mirror => 1 + u32::from(self.is_mirrored),
        }
    }

    /// Every group of a team, each in rising order. Only mirrors span stages.
    pub(crate) fn groups(&self, team: Team) -> Vec<Vec<u32>> {
        let replicas = || self.along(&[Parallelism::Dp, Parallelism::Cp]);
        let one_set = self.expert_tp * self.degree(Parallelism::Ep);
        let (lists, stride) = match team {
            Team::Tensor | Team::Context => return self.along(&[team.kind()]),
            Team::Mirror => return self.mirrors(),
            Team::Replicas => (replicas(), 1),
            Team::ShardHolders => (replicas(), self.shard_group),
            Team::ExpertTensor => (self.stages(), 1),
            Team::Expert | Team::ExpertNode => (self.stages(), self.expert_tp),
            Team::ExpertRail => (self.stages(), self.expert_tp * self.experts_in_node),
            Team::ExpertReplicas => (self.stages(), one_set),
            Team::ExpertShardHolders => (self.stages(), one_set * self.size(Team::ExpertReplicas)),
        };
        let span = (stride * self.size(team)) as usize;
        let mut groups = Vec::new();
        for block in lists.iter().flat_map(|list| list.chunks(span)) {
            for first in 0..stride as usize {
                let members = block[first..].iter().step_by(stride as usize);
                let mut group: Vec<u32> = members.copied().collect();
                group.sort_unstable();
                groups.push(group);
            }
        }
        groups.sort_unstable_by_key(|group| group[0]);
        groups
    }

    /// The teams that talk in every layer and could keep within scale-up domains of this size,
    /// each with the ranks in a row that its groups are interleaved in.
    fn chatty_teams(&self, domain_gpus: u32) -> impl Iterator<Item = (Team, u32)> {
        let span = |team: Team| match self.groups(team).first().map(Vec::as_slice) {
            Some(&[first, second, ..]) => Some((team, (second - first) * self.size(team))),
            _ => None,
        };
        [
            Team::Tensor,
            Team::ExpertTensor,
            Team::Expert,
            Team::Context,
        ]
        .into_iter()
        .filter_map(span)
        .filter(move |&(_, span)| span <= domain_gpus)
    }

    /// The fewest ranks in a row that hold whole groups of as many of those teams as fit.
    pub(crate) fn block_within(&self, domain_gpus: u32) -> u32 {
        let widen = |block: u32, (_, span): (Team, u32)| {
            let both = u64::from(block / gcd(block, span)) * u64::from(span);
            if both <= u64::from(domain_gpus) {
                both as u32
            } else {
                block
            }
        };
        self.chatty_teams(domain_gpus).fold(1, widen)
    }

    /// A kind of parallelism whose groups would fit in a domain, but on these GPUs do not all.
    /// `domains` has the domain of each rank, and `domain_gpus` is the size of the largest.
    pub(crate) fn straddling(&self, domains: &[u32], domain_gpus: u32) -> Option<Parallelism> {
        let block = self.block_within(domain_gpus);
        let domain_of = |rank: &u32| domains[*rank as usize];
        let straddles = |group: &Vec<u32>| {
            group
                .iter()
                .any(|rank| domain_of(rank) != domain_of(&group[0]))
        };
        self.chatty_teams(domain_gpus)
            .filter(|&(_, span)| block.is_multiple_of(span))
            .find(|&(team, _)| self.groups(team).iter().any(straddles))
            .map(|(team, _)| team.kind())
    }

    /// Each stage's ranks, tensor group by tensor group.
    fn stages(&self) -> Vec<Vec<u32>> {
        let mut stages = vec![Vec::new(); self.degree(Parallelism::Pp) as usize];
        for group in self.along(&[Parallelism::Tp]) {
            stages[self.stage(group[0]) as usize].extend(group);
        }
        stages
    }

    fn mirrors(&self) -> Vec<Vec<u32>> {
        let stages = self.degree(Parallelism::Pp);
        (0..self.ranks)
            .filter(|&rank| self.stage(rank) < stages / 2)
            .map(|rank| vec![rank, self.in_stage(rank, stages - 1 - self.stage(rank))])
            .collect()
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

fn gcd(one: u32, other: u32) -> u32 {
    if other == 0 {
        one
    } else {
        gcd(other, one % other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Model;
    use crate::transformer::builtin;

    fn experts() -> Training {
        let model = builtin::find("mixtral").unwrap();
        Training {
            model: Some(Model::Described(Box::new(model))),
            ..Training::default()
        }
    }

    fn first(grid: &Grid, team: Team) -> Vec<u32> {
        grid.groups(team).swap_remove(0)
    }

    #[test]
    fn ranks_are_numbered_as_in_megatron() {
        let mut training = Training {
            tp: 2,
            pp: 2,
            cp: 2,
            ep: 2,
            ..experts()
        };
        let grid = Grid::new(&training, 16, 8);
        assert_eq!(first(&grid, Team::Tensor), [0, 1]);
        assert_eq!(first(&grid, Team::Context), [0, 2]);
        assert_eq!(first(&grid, Team::Expert), [0, 2]);
        assert_eq!(first(&grid, Team::Replicas), [0, 2, 4, 6]);
        assert_eq!(first(&grid, Team::ExpertReplicas), [0, 4]);
        assert_eq!(grid.stage(11), 1);
        assert_eq!(grid.in_stage(11, 0), 3);

        training.order = vec![
            Parallelism::Tp,
            Parallelism::Pp,
            Parallelism::Cp,
            Parallelism::Dp,
        ];
        let grid = Grid::new(&training, 16, 8);
        assert_eq!(grid.in_stage(0, 1), 2);
        assert_eq!(first(&grid, Team::Replicas), [0, 4, 8, 12]);
    }

    #[test]
    fn whole_experts_span_tensor_ranks_and_shards_stay_in_their_groups() {
        let training = Training {
            tp: 2,
            ep: 8,
            expert_tp: Some(1),
            zero: 1,
            shard_group: Some(8),
            ..experts()
        };
        let grid = Grid::new(&training, 32, 4);
        assert_eq!(first(&grid, Team::Expert), [0, 1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(first(&grid, Team::ExpertNode), [0, 1, 2, 3]);
        assert_eq!(first(&grid, Team::ExpertRail), [0, 4]);
        assert_eq!(first(&grid, Team::Replicas), [0, 2, 4, 6, 8, 10, 12, 14]);
        assert_eq!(first(&grid, Team::ShardHolders), [0, 16]);
        assert_eq!(first(&grid, Team::ExpertReplicas), [0, 8]);
        assert_eq!(first(&grid, Team::ExpertShardHolders), [0, 16]);
    }
}
