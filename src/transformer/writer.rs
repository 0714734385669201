//! Weaves a stage's passes, its messages and its data-parallel collectives into one list of actions.
//!
//! A step starts with the weights that the step before updated, so that one step alone stands for a steady run.

use super::pipeline::Turn;
use super::sync::Buckets;
use super::{Action, Direction, Exchange, Phase};
use super::{chunks::Chunk, pass::Pass};
use crate::scenario::Training;
use crate::units::Duration;

pub(super) struct Writer<'a> {
    workload: &'a Training,
    stage: u32,
    micro_batches: u32,
    chunks: &'a [(&'a Chunk, &'a Buckets)],
    exchanges: &'a mut Vec<Exchange>,
    actions: Vec<Action>,
    /// Collectives queued so far. The count after one is its ticket.
    started: u32,
    /// By chunk and bucket, the tickets of the weights that the step starts by gathering.
    gathered: Vec<Vec<u32>>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        workload: &'a Training,
        stage: u32,
        micro_batches: u32,
        chunks: &'a [(&'a Chunk, &'a Buckets)],
        exchanges: &'a mut Vec<Exchange>,
    ) -> Self {
        Self {
            workload,
            stage,
            micro_batches,
            chunks,
            exchanges,
            actions: Vec::new(),
            started: 0,
            gathered: Vec::new(),
        }
    }

    pub(super) fn step(
        mut self,
        turns: impl Iterator<Item = Turn>,
        syncs: bool,
        update_s: f64,
    ) -> Vec<Action> {
        let (workload, chunks) = (self.workload, self.chunks);
        if matches!(workload.zero, 1 | 2) {
            for (_, buckets) in chunks {
                let tickets = (0..buckets.count)
                    .map(|_| self.start(&buckets.weights))
                    .collect();
                self.gathered.push(tickets);
            }
            self.await_unless_overlapped();
        }
        turns.for_each(|turn| self.turn(turn, syncs));
        if syncs && !workload.overlap && workload.zero < 2 {
            for (_, buckets) in chunks {
                self.start(&buckets.gradients);
            }
        }
        if self.started > 0 {
            self.actions.push(Action::Await {
                leaving: self.started.saturating_mul(workload.staleness),
            });
        }
        let time = Duration::from_seconds(update_s);
        self.actions.push(Action::Compute {
            time,
            phase: Phase::Update,
            in_experts: false,
        });
        self.actions
    }

    fn turn(&mut self, turn: Turn, syncs: bool) {
        let is_first = self.stage == 0 && turn.chunk == 0;
        let is_last =
            self.stage + 1 == self.workload.pp && turn.chunk as usize + 1 == self.chunks.len();
        let (direction, receives, sends) = match turn.is_forward {
            true => (Direction::Onward, !is_first, !is_last),
            false => (Direction::Back, !is_last, !is_first),
        };
        self.actions
            .extend(receives.then_some(Action::Receive(direction)));
        let (workload, buckets) = (self.workload, self.chunks[turn.chunk as usize].1);
        let overlaps_sync = syncs && workload.overlap && turn.micro_batch + 1 == self.micro_batches;
        let sums_gradients = !turn.is_forward
            && (workload.zero >= 2 || overlaps_sync)
            && !buckets.gradients.is_empty();
        self.pass(turn, sums_gradients);
        // The pipeline waits for this message, so it goes before the last bucket rather than beside it.
        self.actions.extend(sends.then_some(Action::Send {
            direction,
            waits: !workload.overlap || sums_gradients,
        }));
        if sums_gradients {
            self.start(&buckets.gradients);
        }
        if sums_gradients && workload.zero >= 2 {
            // Only a shard of the gradients has room, so one pass's must be gone before the next's are all there.
            let leaving = if workload.overlap {
                buckets.count * buckets.gradients.len() as u32
            } else {
                0
            };
            self.actions.push(Action::Await { leaving });
        }
    }

    /// Starts each bucket of gradients but the last.
    fn pass(&mut self, turn: Turn, sums_gradients: bool) {
        let (workload, (chunk, buckets)) = (self.workload, self.chunks[turn.chunk as usize]);
        let (pass, phase) = if turn.is_forward {
            (&chunk.forward, Phase::Forward)
        } else {
            (&chunk.backward, Phase::Backward)
        };
        let awaits_weights = turn.is_forward && turn.micro_batch == 0 && !self.gathered.is_empty();
        if !(sums_gradients || awaits_weights || workload.zero == 3) {
            return self.write(pass, phase);
        }
        let mut prefetched = None;
        for (index, part) in pass.split(buckets.count).iter().enumerate() {
            if workload.zero == 3 {
                let ticket = prefetched
                    .take()
                    .unwrap_or_else(|| self.start(&buckets.weights));
                if workload.overlap && index + 1 < buckets.count as usize {
                    prefetched = Some(self.start(&buckets.weights));
                }
                self.await_ticket(ticket);
            } else if awaits_weights {
                self.await_ticket(self.gathered[turn.chunk as usize][index]);
            }
            self.write(part, phase);
            if sums_gradients && index + 1 < buckets.count as usize {
                self.start(&buckets.gradients);
                self.await_unless_overlapped();
            }
        }
    }

    fn write(&mut self, pass: &Pass, phase: Phase) {
        for piece in &pass.0 {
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

    /// Returns the last one's ticket.
    fn start(&mut self, exchanges: &[Exchange]) -> u32 {
        for &exchange in exchanges {
            let exchange = self.index_of(exchange);
            self.actions.push(Action::Start { exchange });
            self.started += 1;
        }
        self.started
    }

    fn await_ticket(&mut self, ticket: u32) {
        self.actions.push(Action::Await {
            leaving: self.started - ticket,
        });
    }

    fn await_unless_overlapped(&mut self) {
        if !self.workload.overlap {
            self.await_ticket(self.started);
        }
    }

    fn index_of(&mut self, exchange: Exchange) -> u32 {
        self.exchanges
            .iter()
            .position(|known| *known == exchange)
            .unwrap_or_else(|| {
                self.exchanges.push(exchange);
                self.exchanges.len() - 1
            }) as u32
    }
}
