//! Runs an algorithm on symbolic data. That checks its result, and finds what each message waits for.

use super::{Algorithm, Buffer, Place, Step, ThreadBlock};
use crate::error::{Error, Result};
use crate::scenario::{Op, ProgramSend};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

/// The inputs that a chunk is the sum of, in order: each a rank, and a chunk of its input.
type Terms = Rc<[(u32, u32)]>;
/// A sender, a receiver and a channel.
type Connection = (u32, u32, u32);
/// For each connection to a GPU, the latest message that is known to have arrived.
type Knowledge = BTreeMap<Connection, u32>;

struct Machine<'a> {
    algorithm: &'a Algorithm,
    /// By rank, buffer and offset. A chunk that was never written is absent.
    memory: FxHashMap<(u32, u8, u32), Terms>,
    under_way: FxHashMap<Connection, VecDeque<(u32, Vec<Terms>)>>,
    /// For each thread block, what it knew after each step that it has done.
    done: Vec<Vec<Rc<Knowledge>>>,
    sends: Vec<ProgramSend>,
}

/// The thread blocks take their turns in this order, and each goes on for as long as it can.
pub(super) fn run(algorithm: &Algorithm, order: &[usize]) -> Result<Vec<ProgramSend>> {
    let mut machine = Machine::new(algorithm);
    let mut unfinished = order.to_vec();
    let mut has_moved = true;
    while has_moved {
        has_moved = false;
        for &block in &unfinished {
            while machine.try_step(block)? {
                has_moved = true;
            }
        }
        unfinished.retain(|&block| machine.done[block].len() < algorithm.blocks[block].steps.len());
    }
    if let Some(&block) = unfinished.iter().min() {
        return Err(machine.fault(
            block,
            "waits for good, for a message or a step that never comes",
        ));
    }
    let unreceived = machine
        .under_way
        .iter()
        .filter(|(_, messages)| !messages.is_empty());
    if let Some((from, to, channel)) = unreceived.map(|(connection, _)| *connection).min() {
        return Err(Error::input(format!(
            "GPU {to} never receives what GPU {from} sends on channel {channel}"
        )));
    }
    machine.check_outputs()?;
    Ok(machine.sends)
}

impl<'a> Machine<'a> {
    fn new(algorithm: &'a Algorithm) -> Self {
        let mut machine = Self {
            algorithm,
            memory: FxHashMap::default(),
            under_way: FxHashMap::default(),
            done: vec![Vec::new(); algorithm.blocks.len()],
            sends: Vec::new(),
        };
        let input = Place {
            buffer: Buffer::Input,
            offset: 0,
        };
        for rank in 0..algorithm.ranks {
            for chunk in 0..machine.length(Op::AllGather) {
                let address = machine.address(rank, input, chunk);
                machine.memory.insert(address, Rc::new([(rank, chunk)]));
            }
        }
        machine
    }

    /// The chunks of a buffer, which under `shortening_op` is only one rank's share.
    fn length(&self, shortening_op: Op) -> u32 {
        let Algorithm {
            op, chunks, ranks, ..
        } = *self.algorithm;
        if op == shortening_op {
            chunks / ranks
        } else {
            chunks
        }
    }

    /// In place, the input and the output are one, and the shorter lies at the rank's share.
    fn address(&self, rank: u32, place: Place, chunk: u32) -> (u32, u8, u32) {
        let algorithm = self.algorithm;
        let offset = place.offset + chunk;
        if !algorithm.is_in_place || place.buffer == Buffer::Scratch {
            return (rank, place.buffer as u8, offset);
        }
        let start = match (algorithm.op, place.buffer) {
            (Op::AllGather, Buffer::Input) | (Op::ReduceScatter, Buffer::Output) => {
                rank * (algorithm.chunks / algorithm.ranks)
            }
            _ => 0,
        };
        (rank, Buffer::Output as u8, start + offset)
    }

    /// Returns whether the thread block had a step that it could do.
    fn try_step(&mut self, number: usize) -> Result<bool> {
        let block = &self.algorithm.blocks[number];
        let Some(step) = block.steps.get(self.done[number].len()) else {
            return Ok(false);
        };
        let mut knowledge = self.done[number].last().cloned().unwrap_or_default();
        if let Some((other, earlier)) = step.waits_for {
            let Some(known) = self.done[other].get(earlier) else {
                return Ok(false);
            };
            for (&connection, &message) in known.iter() {
                learn(&mut knowledge, connection, message);
            }
        }
        let mut parts = Vec::new();
        if step.receives {
            let Some(from) = block.receives_from else {
                return Err(self.fault(number, "receives, but its thread block has no `recv`"));
            };
            let connection = (from, block.rank, block.channel);
            let Some((message, data)) = self
                .under_way
                .get_mut(&connection)
                .and_then(VecDeque::pop_front)
            else {
                return Ok(false);
            };
            if data.len() != step.chunks as usize {
                return Err(self.fault(number, "has another `cnt` than the step that sends to it"));
            }
            learn(&mut knowledge, connection, message);
            parts.push(data);
        }
        let data = self.compute(number, step, parts)?;
        if step.sends {
            let Some(to) = block.sends_to.filter(|&to| to != block.rank) else {
                return Err(self.fault(
                    number,
                    "sends, but its thread block's `send` is no other GPU",
                ));
            };
            self.send(block, to, data, &knowledge);
        }
        self.done[number].push(knowledge);
        Ok(true)
    }

    /// Adds what the step reads to what it has received, and writes the sums.
    fn compute(
        &mut self,
        number: usize,
        step: &Step,
        mut parts: Vec<Vec<Terms>>,
    ) -> Result<Vec<Terms>> {
        let rank = self.algorithm.blocks[number].rank;
        for &place in &step.reads {
            let read = |chunk| self.memory.get(&self.address(rank, place, chunk)).cloned();
            let data: Option<Vec<Terms>> = (0..step.chunks).map(read).collect();
            parts.push(
                data.ok_or_else(|| {
                    self.fault(number, "reads a chunk that may not be written yet")
                })?,
            );
        }
        let sum = |chunk: usize| -> Terms {
            let mut terms: Vec<_> = parts
                .iter()
                .flat_map(|part| part[chunk].iter().copied())
                .collect();
            terms.sort_unstable();
            // A longer sum is wrong anyway, and could double at every step.
            terms.truncate(self.algorithm.ranks as usize + 1);
            terms.into()
        };
        let data: Vec<Terms> = (0..step.chunks as usize).map(sum).collect();
        if let Some(place) = step.writes {
            for (chunk, terms) in (0..).zip(&data) {
                self.memory
                    .insert(self.address(rank, place, chunk), terms.clone());
            }
        }
        Ok(data)
    }

    fn send(&mut self, block: &ThreadBlock, to: u32, data: Vec<Terms>, knowledge: &Knowledge) {
        let after: Vec<u32> = knowledge.values().copied().collect();
        let depths = after
            .iter()
            .map(|&earlier| self.sends[earlier as usize].depth);
        let send = ProgramSend {
            from: block.rank,
            to,
            chunks: data.len() as u32,
            depth: depths.max().unwrap_or(0) + 1,
            after,
        };
        let messages = self
            .under_way
            .entry((block.rank, to, block.channel))
            .or_default();
        messages.push_back((self.sends.len() as u32, data));
        self.sends.push(send);
    }

    fn check_outputs(&self) -> Result<()> {
        let Algorithm {
            op, ranks, chunks, ..
        } = *self.algorithm;
        let share = (chunks / ranks).max(1);
        let output = Place {
            buffer: Buffer::Output,
            offset: 0,
        };
        for rank in 0..ranks {
            for chunk in 0..self.length(Op::ReduceScatter) {
                let sum_of = |input: u32| (0..ranks).map(|other| (other, input)).collect();
                let wanted: Vec<(u32, u32)> = match op {
                    Op::AllGather => vec![(chunk / share, chunk % share)],
                    Op::AllToAll => vec![(chunk / share, rank * share + chunk % share)],
                    Op::ReduceScatter => sum_of(rank * share + chunk),
                    _ => sum_of(chunk),
                };
                let held = self.memory.get(&self.address(rank, output, chunk));
                if held.is_none_or(|held| **held != *wanted) {
                    return Err(Error::input(format!(
                        "it is no {op}: chunk {chunk} of GPU {rank}'s output can end up wrong; look for a missing step or dependency"
                    )));
                }
            }
        }
        Ok(())
    }

    /// An error about a thread block's next step.
    fn fault(&self, number: usize, what: &str) -> Error {
        let ThreadBlock { rank, id, .. } = self.algorithm.blocks[number];
        let step = self.done[number].len();
        Error::input(format!(
            "step {step} of thread block {id} on GPU {rank} {what}"
        ))
    }
}

fn learn(knowledge: &mut Rc<Knowledge>, connection: Connection, message: u32) {
    let latest = Rc::make_mut(knowledge).entry(connection).or_insert(message);
    *latest = message.max(*latest);
}
