//! Attention itself, between its block's opening and closing products, and the exchanges of context
//! parallelism around it.

use super::layer::Layers;
use super::pass::Pass;
use super::shape::ELEMENT_BYTES;
use super::work::Work;
use super::{Exchange, Team};
use crate::scenario::{ContextExchange, Op};

/// Flash attention computes the scores again in its backward pass: five products against two.
const FLASH_BACKWARD: f64 = 2.5;
/// For each attention score, a softmax and a dropout each read and write 16 bits, and the dropout
/// writes its mask.
const SCORE_TRAFFIC_BYTES: f64 = 9.0;
/// On the way back, both read the 16 bits that the forward pass kept, beside the gradient.
const SCORE_BACKWARD_TRAFFIC_BYTES: f64 = SCORE_TRAFFIC_BYTES + 2.0;

impl Layers<'_> {
    pub(super) fn is_flash(&self) -> bool {
        self.training.has_flash_attention(self.shape.model)
    }

    /// The number of attention scores in one layer.
    pub(super) fn scores(&self) -> f64 {
        self.shape.heads() * self.tokens() * self.shape.sequence
    }

    pub(super) fn attend_forward(&self, pass: &mut Pass, layer: u32) {
        let work = self.attention(layer);
        match self.training.cp_exchange {
            _ if self.training.cp == 1 => pass.compute(work),
            ContextExchange::AllGather => self.attend_to_all(pass, Op::AllGather, work),
            ContextExchange::Ring => self.attend_in_ring(pass, self.own_kv_bytes(), work),
            ContextExchange::AllToAll => {
                pass.call(self.trade_of_inputs());
                pass.compute(work);
                pass.call(self.trade_of_outputs());
            }
        }
    }

    pub(super) fn attend_backward(&self, pass: &mut Pass, layer: u32) {
        let work = self.attention_gradients(layer);
        match self.training.cp_exchange {
            _ if self.training.cp == 1 => pass.compute(work),
            ContextExchange::AllGather => {
                self.attend_to_all(pass, Op::AllGather, work * 0.5);
                self.attend_to_all(pass, Op::ReduceScatter, work * 0.5);
            }
            // The gradients of the keys and values travel with them.
            ContextExchange::Ring => self.attend_in_ring(pass, 2.0 * self.own_kv_bytes(), work),
            ContextExchange::AllToAll => {
                pass.call(self.trade_of_outputs());
                pass.compute(work);
                pass.call(self.trade_of_inputs());
            }
        }
    }

    fn cp(&self) -> f64 {
        self.training.cp.into()
    }

    fn own_kv_bytes(&self) -> f64 {
        self.tokens() * self.shape.kv_width() * ELEMENT_BYTES
    }

    /// With overlap, only the attention to the last rank's keys has to wait for the collective.
    fn attend_to_all(&self, pass: &mut Pass, op: Op, work: Work) {
        let overlapped = if self.training.overlap {
            1.0 - 1.0 / self.cp()
        } else {
            0.0
        };
        let exchange = Exchange::new(Team::Context, op, self.cp() * self.own_kv_bytes());
        pass.call_beside(exchange, work * overlapped);
        pass.compute(work * (1.0 - overlapped));
    }

    /// Each rank passes a block on while it attends to it.
    fn attend_in_ring(&self, pass: &mut Pass, block_bytes: f64, work: Work) {
        let to_one_block = work * (1.0 / self.cp());
        let exchange = Exchange::new(Team::Context, Op::SendRecv, block_bytes);
        for _ in 1..self.training.cp {
            pass.call_beside(exchange, to_one_block);
        }
        pass.compute(to_one_block);
    }

    /// Queries, keys and values. Ranks that outnumber the key-value heads get copies.
    fn trade_of_inputs(&self) -> Exchange {
        let shape = self.shape;
        let kv_head_width = shape.key_size() + shape.value_size();
        let kv_width = shape.kv_width().max(self.cp() * kv_head_width);
        self.trade(shape.heads() * shape.key_size() + kv_width)
    }

    fn trade_of_outputs(&self) -> Exchange {
        self.trade(self.shape.heads() * self.shape.value_size())
    }

    fn trade(&self, width: f64) -> Exchange {
        let bytes = self.tokens() * width * ELEMENT_BYTES;
        Exchange::new(Team::Context, Op::AllToAll, bytes)
    }

    pub(super) fn attention(&self, layer: u32) -> Work {
        let scores = if self.is_flash() {
            self.flash_attention(layer)
        } else {
            self.score_products() + self.gpu.memory(SCORE_TRAFFIC_BYTES * self.scores())
        };
        self.rearranging() + scores
    }

    fn attention_gradients(&self, layer: u32) -> Work {
        let scores = if self.is_flash() {
            self.flash_attention(layer) * FLASH_BACKWARD
        } else {
            let traffic = SCORE_BACKWARD_TRAFFIC_BYTES * self.scores();
            self.score_products() * 2.0 + self.gpu.memory(traffic)
        };
        self.rearranging() + scores
    }

    fn flash_attention(&self, layer: u32) -> Work {
        let mut span = self.shape.attention_span(layer);
        if self.training.cp_exchange == ContextExchange::Ring {
            span = span.min(self.shape.sequence / self.cp());
        }
        let flops = self.tokens() * self.shape.attention_flops(layer);
        self.gpu.flash_attention(flops, span)
    }

    /// Without flash attention, the two products cover all scores and not only those that count.
    fn score_products(&self) -> Work {
        let shape = self.shape;
        let gpu = self.gpu.at_16_bits();
        let batch = f64::from(self.training.micro_batch);
        let queries = self.tokens() / batch;
        let gpu = gpu.batched(batch * shape.heads());
        let with_keys = gpu.product(queries, shape.key_size(), shape.sequence);
        let with_values = gpu.product(queries, shape.sequence, shape.value_size());
        (with_keys + with_values) * (batch * shape.heads())
    }

    /// Rotating or rearranging the queries, keys and values reads and writes them.
    pub(super) fn rearranging(&self) -> Work {
        let width = self.shape.heads() * self.shape.key_size() + self.shape.kv_width();
        self.gpu.memory(2.0 * self.tokens() * width * ELEMENT_BYTES)
    }
}
