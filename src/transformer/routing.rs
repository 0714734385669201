//! How many nodes or GPUs a token is sent to.
//!
//! The router divides the experts into groups, picks some of the groups, and then picks the token's
//! experts among those. Every pick is taken to be uniformly random.

use statrs::distribution::{Discrete, Hypergeometric};

pub(super) struct Router {
    pub(super) experts: f64,
    pub(super) top_k: f64,
    pub(super) groups: u32,
    pub(super) top_groups: u32,
}

impl Router {
    /// The mean number of holders that get a token, if the experts are divided among so many.
    pub(super) fn holders_hit(&self, holders: u32) -> f64 {
        let per_group = self.experts / f64::from(self.groups);
        let least_groups = (self.top_k / per_group).ceil() as u32;
        let top_groups = self.top_groups.max(least_groups).min(self.groups);
        let reachable = per_group * f64::from(top_groups);
        // The probability that a token picks one of so many reachable experts.
        let hits = |own: f64| {
            let misses = |pick: u32| (1.0 - own / (reachable - f64::from(pick))).max(0.0);
            1.0 - (0..self.top_k.round() as u32).map(misses).product::<f64>()
        };
        let per_holder = self.experts / f64::from(holders);
        if per_holder <= per_group {
            return reachable / per_holder * hits(per_holder);
        }
        let own_groups = u64::from(self.groups / holders);
        let picked = Hypergeometric::new(self.groups.into(), own_groups, top_groups.into())
            .expect("neither count is above that of the groups");
        let share = |count: u64| picked.pmf(count) * hits(count as f64 * per_group);
        f64::from(holders) * (1..=own_groups).map(share).sum::<f64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holders_hit([experts, top_k, groups, top_groups]: [u32; 4], holders: u32) -> f64 {
        let router = Router {
            experts: experts.into(),
            top_k: top_k.into(),
            groups,
            top_groups,
        };
        router.holders_hit(holders)
    }

    #[test]
    fn holders_are_counted_as_by_hand() {
        let cases = [
            // Of the six pairs among four experts on two nodes, four span both.
            ([4, 2, 1, 1], 2, 10.0 / 6.0),
            ([64, 8, 1, 1], 64, 8.0),
            ([8, 2, 1, 1], 1, 1.0),
            // One group is one node.
            ([8, 2, 2, 1], 2, 1.0),
            // Four of the six pairs of groups span both nodes, and then four of six pairs of experts do.
            ([8, 2, 4, 2], 2, 1.0 + 4.0 / 9.0),
        ];
        for (router, holders, want) in cases {
            assert!(
                (holders_hit(router, holders) - want).abs() < 1e-9,
                "{router:?}"
            );
        }
    }
}
