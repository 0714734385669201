//! Weaves a stage's passes, its messages and its data-parallel collectives into one list of
//! actions.
//!
//! A step starts with the weights that the step before updated, so that one step alone stands for a
//! steady run.

use super::action::Compute;
use super::chunks::ModelChunk;
use super::memory::{SHARDS_GRADIENTS, SHARDS_WEIGHTS};
use super::pass::Pass;
use super::pipeline::{Part, Schedule, Seat, Slot};
use super::sync::Buckets;
use super::work::Work;
use super::{Action, Exchange, Message, Phase};
use crate::scenario::Training;
use crate::units::Duration;

/// One of a stage's model chunks, with its data-parallel collectives.
#[derive(Clone, Copy)]
pub(super) struct StageChunk<'a> {
    pub(super) chunk: &'a ModelChunk,
    pub(super) buckets: &'a Buckets,
    pub(super) seat: Seat,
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
    schedule: Schedule,
    chunks: &'a [StageChunk<'a>],
    /// The program's list, to which new exchanges are added.
    exchanges: &'a mut Vec<Exchange>,
    actions: Vec<Action>,
    /// How many collectives have been queued so far.
    started: u32,
    /// For each chunk and bucket, the ticket of the weights that the step starts by gathering.
    gathered: Vec<Vec<Ticket>>,
    /// The send of a slot that runs as one with the next.
    held_send: Option<Action>,
    /// Whether to write `Action::Pass`.
    names_passes: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        training: &'a Training,
        schedule: Schedule,
        chunks: &'a [StageChunk<'a>],
        exchanges: &'a mut Vec<Exchange>,
        names_passes: bool,
    ) -> Self {
        Self {
            training,
            schedule,
            chunks,
            exchanges,
            actions: Vec::new(),
            started: 0,
            gathered: Vec::new(),
            held_send: None,
            names_passes,
        }
    }

    /// `update` is the optimizer's work, which ends the step.
    pub(super) fn step(mut self, slots: &[Slot], kind: StepKind, update: Work) -> Vec<Action> {
        let training = self.training;
        if training.zero > 0 && training.zero < SHARDS_WEIGHTS {
            self.gather_updated_weights();
        }
        for &slot in slots {
            self.slot(slot, kind);
        }
        // Gradients that no backward pass has summed all go now.
        if kind == StepKind::Synced && !training.overlap && training.zero < SHARDS_GRADIENTS {
            for own in self.chunks {
                self.start(&own.buckets.last_gradients);
            }
        }
        if self.started > 0 {
            let leaving = self.started.saturating_mul(training.staleness);
            self.actions.push(Action::Await { leaving });
        }
        self.name_pass(None);
        self.actions
            .push(Action::Compute(compute(update, Phase::Update)));
        self.actions
    }

    fn name_pass(&mut self, pass: Option<u32>) {
        self.actions
            .extend(self.names_passes.then_some(Action::Pass(pass)));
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
    fn slot(&mut self, slot: Slot, kind: StepKind) {
        let training = self.training;
        let StageChunk { buckets, seat, .. } = self.chunks[slot.chunk as usize];
        let is_first = seat.chunk == 0;
        let is_last = seat.chunk + 1 == self.schedule.chunks();
        let (direction, receives, sends) = match slot.part {
            Part::Forward => (seat.direction, !is_first, !is_last),
            Part::Backward | Part::Inputs => (seat.direction.opposite(), !is_last, !is_first),
            Part::Weights => (seat.direction, false, false),
        };
        let message = Message {
            direction,
            is_gradient: slot.part != Part::Forward,
        };
        let sums = self.sums_of(slot, kind);

        if receives {
            self.actions.push(Action::Receive(message));
        }
        // Micro-batches that enter at opposite ends of the pipeline have the same numbers.
        self.name_pass(Some(2 * slot.micro_batch + seat.direction as u32));
        self.pass(slot, sums);
        self.actions.extend(self.held_send.take());
        if sends {
            // The pipeline waits for this message, so it goes before the last bucket rather than
            // beside it.
            let waits = !training.overlaps_sends() || !sums.is_empty();
            let send = Action::Send { message, waits };
            if slot.joins_next {
                self.held_send = Some(send);
            } else {
                self.actions.push(send);
            }
        }
        self.start(sums);
        if !sums.is_empty() && training.zero >= SHARDS_GRADIENTS {
            // Only a shard of the gradients has room, so one pass's must be gone before the next's
            // are all there.
            let leaving = if training.overlap {
                buckets.count * sums.len() as u32
            } else {
                0
            };
            self.actions.push(Action::Await { leaving });
        }
    }

    /// The collectives that sum each bucket's gradients in this slot, which has none as a rule.
    fn sums_of(&self, slot: Slot, kind: StepKind) -> &'a [Exchange] {
        let training = self.training;
        let buckets = self.chunks[slot.chunk as usize].buckets;
        let is_last_pass = slot.micro_batch + 1 == self.schedule.passes();
        let shards_gradients = training.zero >= SHARDS_GRADIENTS;
        let overlaps_sync = kind == StepKind::Synced && training.overlap;
        match slot.part {
            Part::Forward | Part::Inputs => &[],
            _ if is_last_pass && (shards_gradients || overlaps_sync) => &buckets.last_gradients,
            _ if shards_gradients => &buckets.gradients,
            _ => &[],
        }
    }

    /// Writes a pass, bucket by bucket if it waits for weights or sums gradients. The last bucket
    /// of gradients is left for the caller to start.
    fn pass(&mut self, slot: Slot, sums: &[Exchange]) {
        let StageChunk { chunk, buckets, .. } = self.chunks[slot.chunk as usize];
        let pass = chunk.pass(slot);
        let phase = slot.part.phase();
        let sums_gradients = !sums.is_empty();
        let shards_weights = self.training.zero == SHARDS_WEIGHTS && slot.part != Part::Weights;
        let is_first_use = slot.part == Part::Forward && slot.micro_batch == 0;
        let awaits_weights = is_first_use && !self.gathered.is_empty();
        if !(sums_gradients || awaits_weights || shards_weights) {
            self.write(&pass, phase);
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
                self.await_ticket(self.gathered[slot.chunk as usize][bucket]);
            }
            self.write(part, phase);
            if sums_gradients && !is_last_bucket {
                self.start(sums);
                self.await_unless_overlapped();
            }
        }
    }

    fn write(&mut self, pass: &Pass, phase: Phase) {
        for piece in &pass.pieces {
            if let Some(relay) = piece.relay {
                let exchange = self.index_of(relay);
                self.actions.push(Action::Fork { exchange });
            }
            let action = match piece.exchange {
                Some(exchange) => Action::Call {
                    exchange: self.index_of(exchange),
                    beside: compute(piece.work, phase),
                },
                None => Action::Compute(compute(piece.work, phase)),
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

fn compute(work: Work, phase: Phase) -> Compute {
    Compute {
        time: Duration::from_seconds(work.seconds()),
        expert_share: work.expert_share(),
        phase,
    }
}
