//! Routed experts: tokens are sorted by expert, go to their experts, pass them, and come back.

use super::layer::{BACKWARD_TRAFFIC, Layers};
use super::pass::{Pass, Piece};
use super::routing::Router;
use super::work::Work;
use super::{Exchange, Phase, Team};
use crate::scenario::{Dispatch, Op, Precision};

/// Below 16 bits, DeepEP sends a byte for each element and a 32-bit scale for every 128 of them.
const NARROW_BYTES_PER_ELEMENT: f64 = 1.0 + 1.0 / 32.0;
/// The bytes of metadata that record where a token came from (deepseek-ai/DeepEP@dd758ca).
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
        let router = self.shape.router();
        let routing = self.gpu.at_16_bits().products([&router], self.own_tokens());
        let sorting = self.sorting();
        pass.compute(routing.in_phase(phase) + sorting);
        self.exchange_tokens(pass, self.dispatched_bytes(), Op::Reduce);
        self.share_tokens(pass, Op::AllGather);
        pass.compute(self.expert_work(phase));
        self.share_tokens(pass, Op::ReduceScatter);
        self.exchange_tokens(pass, self.token_bytes(), Op::Broadcast);
        pass.compute(sorting);
    }

    fn own_experts(&self) -> f64 {
        self.shape.experts() / f64::from(self.training.ep)
    }

    /// The products and the activation function of a GPU's routed experts.
    pub(super) fn expert_work(&self, phase: Phase) -> Work {
        let experts = self.own_experts();
        let gpu = self.gpu.grouped(experts);
        let each = gpu.products(
            self.shape.expert().matrices(),
            self.routed_tokens() / experts,
        );
        (each.in_phase(phase) * experts + self.expert_activation() * traffic_of(phase)).in_experts()
    }

    pub(super) fn expert_activation(&self) -> Work {
        self.activation(&self.shape.expert(), self.routed_tokens())
    }

    /// Sorting the copies of tokens on one side of the experts. Every dispatch sorts them by expert,
    /// and reads a token once for each GPU that it goes to. An all-to-all first sorts them by GPU.
    fn sorting(&self) -> Work {
        let top_k = self.shape.top_k();
        let is_exchanged = self.training.ep > 1;
        let copies = match self.training.expert_dispatch {
            Dispatch::DeepEp if is_exchanged => self.copies().to_gpus + top_k,
            _ if is_exchanged && self.own_experts() > 1.0 => 4.0 * top_k,
            _ => 2.0 * top_k,
        };
        let stall = f64::from(is_exchanged && self.training.expert_dispatch == Dispatch::AllToAll);
        self.gpu
            .memory(copies * self.own_tokens() * self.token_bytes())
            + self.gpu.dispatch_stall() * stall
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
        let model = self.shape.model;
        let nodes = self.grid.size(Team::ExpertRail);
        let own_groups = model.expert_groups.unwrap_or(1);
        let [groups, top_groups] = match self.training.expert_nodes {
            Some(limit) => [nodes, limit],
            None => [own_groups, model.top_groups.unwrap_or(own_groups)],
        };
        let router = Router {
            experts: self.shape.experts(),
            top_k,
            groups,
            top_groups,
        };
        Copies {
            to_nodes: router.holders_hit(nodes),
            to_gpus: router.holders_hit(self.training.ep),
        }
    }
}

/// How many times as many bytes memory-bound work moves in this phase as on the way forward.
fn traffic_of(phase: Phase) -> f64 {
    match phase {
        Phase::Forward => 1.0,
        _ => BACKWARD_TRAFFIC,
    }
}

/// How many copies of a mean token travel, with those that stay where they are.
struct Copies {
    to_nodes: f64,
    to_gpus: f64,
}
