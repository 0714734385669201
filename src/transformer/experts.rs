//! Routed experts: tokens are sorted by expert, go to their experts, pass them, and come back.

use super::compute::Products;
use super::layer::{BACKWARD_TRAFFIC, Layers};
use super::pass::{Pass, Piece};
use super::shape::Matrix;
use super::work::Work;
use super::{Exchange, Phase, Team};
use crate::scenario::{Dispatch, Op, Precision};

/// Below 16 bits, DeepEP sends a byte for each element and a 32-bit scale for every 128 of them.
const NARROW_BYTES_PER_ELEMENT: f64 = 1.0 + 1.0 / 32.0;
/// With that goes a note of where the token came from (deepseek-ai/DeepEP@dd758ca).
const SOURCE_BYTES: f64 = 16.0;

impl Layers<'_> {
    /// The copies of tokens that a GPU's experts get, at the mean load.
    pub(super) fn routed_tokens(&self) -> f64 {
        self.own_tokens() * self.shape.top_k() * f64::from(self.gathering_ranks())
    }

    /// The ranks that split an expert each bring their own tokens, unless they all have the same.
    fn gathering_ranks(&self) -> u32 {
        if self.training.sequence_parallel || self.training.tp == 1 {
            self.training.expert_tp()
        } else {
            1
        }
    }

    pub(super) fn run_experts(&self, pass: &mut Pass, phase: Phase) {
        let shape = self.shape;
        let is_forward = phase == Phase::Forward;
        let traffic = if is_forward { 1.0 } else { BACKWARD_TRAFFIC };
        let of_phase = |products: Products| {
            if is_forward {
                products.forward
            } else {
                products.backward()
            }
        };
        let router = Matrix::new(shape.hidden(), shape.experts());
        let routing = self.gpu.at_16_bits().products([&router], self.own_tokens());
        let copies_bytes = self.own_tokens() * shape.top_k() * self.token_bytes();
        let sorting = self.gpu.memory(2.0 * copies_bytes) * traffic;
        let expert = shape.expert();
        let own_experts = shape.experts() / f64::from(self.training.ep);
        let tokens_each = self.routed_tokens() / own_experts;
        let products = self
            .gpu
            .grouped(own_experts)
            .products(expert.matrices(), tokens_each);
        let activation = self.activation(&expert, self.routed_tokens()) * traffic;

        pass.compute(of_phase(routing) + sorting);
        self.exchange_tokens(pass, self.dispatched_bytes(), Op::Reduce);
        self.share_tokens(pass, Op::AllGather);
        pass.compute((of_phase(products) * own_experts + activation).in_experts());
        self.share_tokens(pass, Op::ReduceScatter);
        self.exchange_tokens(pass, self.token_bytes(), Op::Broadcast);
        pass.compute(sorting);
    }

    /// The size of a token on its way to an expert.
    fn dispatched_bytes(&self) -> f64 {
        let is_deep = self.training.expert_dispatch == Dispatch::DeepEp;
        if is_deep && self.training.precision != Precision::Bf16 {
            self.shape.hidden() * NARROW_BYTES_PER_ELEMENT + SOURCE_BYTES
        } else {
            self.token_bytes()
        }
    }

    /// The ranks that split the experts gather every routed copy, and scatter the sums.
    fn share_tokens(&self, pass: &mut Pass, op: Op) {
        if self.gathering_ranks() == 1 {
            return;
        }
        let team = if self.training.expert_tp() == self.training.tp {
            Team::Tensor
        } else {
            Team::ExpertTensor
        };
        let bytes = self.routed_tokens() * self.token_bytes();
        pass.call(Exchange::new(team, op, bytes));
    }

    /// All-to-alls carry what every GPU gets alike. What the busiest gets beyond that travels on
    /// its own, by `surplus_op`.
    fn exchange_tokens(&self, pass: &mut Pass, token_bytes: f64, surplus_op: Op) {
        let [busiest, others] = self.training.expert_loads();
        let bytes = self.own_tokens() * token_bytes;
        let all_to_all = |team: Team, copies: f64| {
            let exchange = Exchange::new(team, Op::AllToAll, bytes * copies * others);
            Some(exchange).filter(|_| self.grid.size(team) > 1)
        };
        let copies = self.copies();
        let (exchange, relay) = match self.training.expert_dispatch {
            Dispatch::AllToAll => (all_to_all(Team::Expert, copies.to_gpus), None),
            Dispatch::DeepEp => {
                let within_nodes = all_to_all(Team::ExpertNode, copies.to_gpus);
                match all_to_all(Team::ExpertRail, copies.to_nodes) {
                    None => (within_nodes, None),
                    between_nodes => (between_nodes, within_nodes),
                }
            }
        };
        pass.push(Piece {
            work: Work::default(),
            exchange,
            relay,
        });
        if busiest > others {
            let surplus = bytes * copies.to_gpus * (busiest - others) / f64::from(self.training.ep);
            pass.call(Exchange::new(Team::Expert, surplus_op, surplus));
        }
    }

    fn copies(&self) -> Copies {
        let top_k = self.shape.top_k();
        if self.training.expert_dispatch == Dispatch::AllToAll {
            return Copies {
                to_nodes: top_k,
                to_gpus: top_k,
            };
        }
        let nodes = f64::from(self.grid.size(Team::ExpertRail));
        let per_node = self.shape.experts() / nodes;
        let per_gpu = self.shape.experts() / f64::from(self.training.ep);
        let limit = self.training.expert_nodes.map_or(nodes, f64::from);
        let reachable = per_node * limit.clamp((top_k / per_node).ceil(), nodes);
        Copies {
            to_nodes: holders_hit(reachable, per_node, top_k),
            to_gpus: holders_hit(reachable, per_gpu, top_k),
        }
    }
}

/// How many copies of a mean token travel, with those that stay where they are.
struct Copies {
    to_nodes: f64,
    to_gpus: f64,
}

/// The mean number of holders that get a token, if it picks `top_k` of `experts` at random and each
/// holder has `each` of them.
fn holders_hit(experts: f64, each: f64, top_k: f64) -> f64 {
    let misses = |pick: u32| (1.0 - each / (experts - f64::from(pick))).max(0.0);
    let all_miss: f64 = (0..top_k as u32).map(misses).product();
    experts / each * (1.0 - all_miss)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holders_are_counted_as_by_hand() {
        // Of the six pairs among four experts on two nodes, four span both.
        assert!((holders_hit(4.0, 2.0, 2.0) - 10.0 / 6.0).abs() < 1e-12);
        assert!((holders_hit(64.0, 1.0, 8.0) - 8.0).abs() < 1e-12);
        assert_eq!(holders_hit(8.0, 8.0, 2.0), 1.0);
    }
}
