//! Weaves a stage's passes, its messages and its data-parallel collectives into one list of
//! actions.
//!
//! A step starts with the weights that the step before updated, so that one step alone stands for a
//! steady run.

use super::chunks::ModelChunk;
use super::memory::{SHARDS_GRADIENTS, SHARDS_WEIGHTS};
use super::pass::Pass;
use super::pipeline::Turn;
use super::sync::Buckets;
use super::{Action, Direction, Exchange, Phase};
use crate::scenario::Training;
use crate::units::Duration;

/// One of a stage's model chunks, with its data-parallel collectives.
#[derive(Clone, Copy)]
pub(super) struct StageChunk<'a> {
    pub(super) chunk: &'a ModelChunk,
    pub(super) buckets: &'a Buckets,
}

/// Whether a step synchronizes the replicas. Under local SGD only some do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StepKind {
    Synced,
    Local,
}

/// Names a queued collective by how many had been queued with it, so that it can be awaited.
#[derive(Clone, Copy)]
struct Ticket(u32);

/// Writes one step of one stage.
pub(super) struct Writer<'a> {
    training: &'a Training,
    stage: u32,
    micro_batches: u32,
    chunks: &'a [StageChunk<'a>],
    /// The program's list, to which new exchanges are added.
    exchanges: &'a mut Vec<Exchange>,
    actions: Vec<Action>,
    /// How many collectives have been queued so far.
    started: u32,
    /// For each chunk and bucket, the ticket of the weights that the step starts by gathering.
    gathered: Vec<Vec<Ticket>>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        training: &'a Training,
        stage: u32,
        micro_batches: u32,
        chunks: &'a [StageChunk<'a>],
        exchanges: &'a mut Vec<Exchange>,
    ) -> Self {
        Self {
            training,
            stage,
            micro_batches,
            chunks,
            exchanges,
            actions: Vec::new(),
            started: 0,
            gathered: Vec::new(),
        }
    }

    /// `update_s` is the time of the optimizer's update, which ends the step.
    pub(super) fn step(
        mut self,
        turns: impl Iterator<Item = Turn>,
        kind: StepKind,
        update_s: f64,
    ) -> Vec<Action> {
        let training = self.training;
        if training.zero > 0 && training.zero < SHARDS_WEIGHTS {
            self.gather_updated_weights();
        }
        for turn in turns {
            self.turn(turn, kind);
        }
        // Gradients that no backward pass has summed all go now.
        if kind == StepKind::Synced && !training.overlap && training.zero < SHARDS_GRADIENTS {
            for own in self.chunks {
                self.start(&own.buckets.gradients);
            }
        }
        if self.started > 0 {
            let leaving = self.started.saturating_mul(training.staleness);
            self.actions.push(Action::Await { leaving });
        }
        self.actions.push(Action::Compute {
            time: Duration::from_seconds(update_s),
            phase: Phase::Update,
            in_experts: false,
        });
        self.actions
    }

    /// Under ZeRO-1 and ZeRO-2 each replica has updated only its shard of the weights.
    fn gather_updated_weights(&mut self) {
        for own in self.chunks {
            let mut tickets = Vec::new();
            for _ in 0..own.buckets.count {
                tickets.push(self.start(&own.buckets.weights));
            }
            self.gathered.push(tickets);
        }
        self.await_unless_overlapped();
    }

    /// Writes a pass, with the messages before and after it.
    fn turn(&mut self, turn: Turn, kind: StepKind) {
        let training = self.training;
        let buckets = self.chunks[turn.chunk as usize].buckets;
        let direction = if turn.is_forward {
            Direction::Onward
        } else {
            Direction::Back
        };
        let shards_gradients = training.zero >= SHARDS_GRADIENTS;
        let is_last_micro_batch = turn.micro_batch + 1 == self.micro_batches;
        let overlaps_sync = kind == StepKind::Synced && training.overlap && is_last_micro_batch;
        let sums_gradients = !turn.is_forward
            && (shards_gradients || overlaps_sync)
            && !buckets.gradients.is_empty();

        if self.has_neighbour(turn.chunk, direction.opposite()) {
            self.actions.push(Action::Receive(direction));
        }
        self.pass(turn, sums_gradients);
        if self.has_neighbour(turn.chunk, direction) {
            // The pipeline waits for this message, so it goes before the last bucket rather than
            // beside it.
            let waits = !training.overlap || sums_gradients;
            self.actions.push(Action::Send { direction, waits });
        }
        if sums_gradients {
            self.start(&buckets.gradients);
        }
        if sums_gradients && shards_gradients {
            // Only a shard of the gradients has room, so one pass's must be gone before the next's
            // are all there.
            let leaving = if training.overlap {
                buckets.count * buckets.gradients.len() as u32
            } else {
                0
            };
            self.actions.push(Action::Await { leaving });
        }
    }

    /// Whether the model goes on in this direction beyond one of the stage's chunks.
    fn has_neighbour(&self, chunk: u32, direction: Direction) -> bool {
        match direction {
            Direction::Onward => {
                self.stage + 1 < self.training.pp || chunk as usize + 1 < self.chunks.len()
            }
            Direction::Back => self.stage > 0 || chunk > 0,
        }
    }

    /// Writes a pass, bucket by bucket if it waits for weights or sums gradients. The last bucket
    /// of gradients is left for the caller to start.
    fn pass(&mut self, turn: Turn, sums_gradients: bool) {
        let StageChunk { chunk, buckets } = self.chunks[turn.chunk as usize];
        let pass = if turn.is_forward {
            &chunk.forward
        } else {
            &chunk.backward
        };
        let phase = if turn.is_forward {
            Phase::Forward
        } else {
            Phase::Backward
        };
        let shards_weights = self.training.zero == SHARDS_WEIGHTS;
        let awaits_weights = turn.is_forward && turn.micro_batch == 0 && !self.gathered.is_empty();
        if !(sums_gradients || awaits_weights || shards_weights) {
            self.write(pass, phase);
            return;
        }
        let mut prefetched = None;
        for (bucket, part) in pass.split(buckets.count).iter().enumerate() {
            let is_last_bucket = bucket + 1 == buckets.count as usize;
            if shards_weights {
                let ticket = match prefetched.take() {
                    Some(ticket) => ticket,
                    None => self.start(&buckets.weights),
                };
                if self.training.overlap && !is_last_bucket {
                    prefetched = Some(self.start(&buckets.weights));
                }
                self.await_ticket(ticket);
            } else if awaits_weights {
                self.await_ticket(self.gathered[turn.chunk as usize][bucket]);
            }
            self.write(part, phase);
            if sums_gradients && !is_last_bucket {
                self.start(&buckets.gradients);
                self.await_unless_overlapped();
            }
        }
    }

    fn write(&mut self, pass: &Pass, phase: Phase) {
        for piece in &pass.pieces {
            let time = Duration::from_seconds(piece.seconds);
            let action = match piece.exchange {
                Some(exchange) => Action::Call {
                    exchange: self.index_of(exchange),
                    beside: time,
                    phase,
                },
                None => Action::Compute {
                    time,
                    phase,
                    in_experts: piece.in_experts,
                },
            };
            self.actions.push(action);
        }
    }

    /// Queues the collectives, and returns the last one's ticket.
    fn start(&mut self, exchanges: &[Exchange]) -> Ticket {
        for &exchange in exchanges {
            let exchange = self.index_of(exchange);
            self.actions.push(Action::Start { exchange });
            self.started += 1;
        }
        Ticket(self.started)
    }

    fn await_ticket(&mut self, ticket: Ticket) {
        self.actions.push(Action::Await {
            leaving: self.started - ticket.0,
        });
    }

    fn await_unless_overlapped(&mut self) {
        if !self.training.overlap {
            self.actions.push(Action::Await { leaving: 0 });
        }
    }

    /// The index of an exchange in the program's list, to which it is added if it is new.
    fn index_of(&mut self, exchange: Exchange) -> u32 {
        if let Some(index) = self.exchanges.iter().position(|known| *known == exchange) {
            return index as u32;
        }
        self.exchanges.push(exchange);
        self.exchanges.len() as u32 - 1
    }
}
