//! Who waits for whom in a ring or a pipeline, message by message.
//!
//! The time steps know only mean delays. What randomness adds to those follows from this graph: a
//! stream with time to spare hides a delay, and the whole waits for the unluckiest path.

use crate::engine::flow::step::later;
use std::ops::Range;

/// One stream's times for a message, in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Stage {
    /// The time from one message's start until the next may start.
    pub(crate) period_s: f64,
    /// The time from a message's start until the receiver can use it.
    pub(crate) transit_s: f64,
}

/// Message `i` waits for message `i - lag` of a stage.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Input {
    pub(crate) stage: u32,
    pub(crate) lag: u32,
}

/// What holds a group to its pace, apart from its connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coupling {
    /// Each stage waits for earlier stages, and perhaps for a free slot at its own receiver.
    Pipeline,
    /// Each stage waits for the last step of the one before it, all the way round.
    Ring,
    /// Each step waits until all of the last one is delivered.
    Barrier,
}

/// What randomness adds to one message, in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct AddedTime {
    /// Added time that stalls the connection.
    pub(crate) stall_s: f64,
    /// Added time on the wire, during which the connection keeps sending.
    pub(crate) delay_s: f64,
}

/// When the last stream had delivered half of the timed messages, and when all of them.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Progress {
    pub(crate) halfway_s: f64,
    pub(crate) end_s: f64,
}

impl Progress {
    /// How much longer than a `plain` run all messages take, if only the first were `timed`.
    pub(crate) fn added_s(self, plain: Self, timed: u32, all: u32) -> f64 {
        let added_s = self.end_s - plain.end_s;
        let in_second_half_s = later(added_s - (self.halfway_s - plain.halfway_s), 0.0);
        added_s + in_second_half_s * f64::from(all - timed) / f64::from(timed - timed / 2)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Chain {
    pub(crate) coupling: Coupling,
    /// The messages of each stream.
    pub(crate) messages: u32,
    pub(crate) step_messages: u32,
    /// A stage comes after its inputs that have no lag.
    pub(crate) stages: Vec<Stage>,
    /// The inputs of all stages, and for each stage where its own end. Both may be empty.
    inputs: Vec<Input>,
    input_ends: Vec<u32>,
}

impl Chain {
    pub(crate) fn new(coupling: Coupling, messages: u32, step_messages: u32) -> Self {
        Self {
            coupling,
            messages,
            step_messages: step_messages.min(messages),
            stages: Vec::new(),
            inputs: Vec::new(),
            input_ends: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, stage: Stage, inputs: impl IntoIterator<Item = Input>) {
        self.stages.push(stage);
        self.inputs.extend(inputs);
        self.input_ends.push(self.inputs.len() as u32);
    }

    #[inline]
    fn inputs_of(&self, stage: usize) -> &[Input] {
        let start = stage
            .checked_sub(1)
            .map_or(0, |before| self.input_ends[before]);
        &self.inputs[start as usize..self.input_ends[stage] as usize]
    }

    fn longest_lag(&self) -> u32 {
        let lags = self.inputs.iter().map(|input| input.lag);
        lags.fold(self.step_messages, u32::max)
    }

    /// About `wanted` messages, or a few more, such that whole rounds of slots and steps are left.
    pub(crate) fn timed_messages(&self, wanted: usize) -> u32 {
        let lag = self.longest_lag();
        let wanted = wanted.max(lag as usize).min(self.messages as usize) as u32;
        wanted + (self.messages - wanted) % lag
    }

    pub(crate) fn steps(&self) -> u32 {
        self.messages / self.step_messages
    }

    /// The time of one message at the steady pace.
    pub(crate) fn pace_s(&self) -> f64 {
        self.step_s() / f64::from(self.step_messages)
    }

    /// The stages of the chain that `coarsened` makes.
    pub(crate) fn coarse_stages(&self, factor: u32) -> usize {
        match self.coupling {
            Coupling::Ring => (self.stages.len() / factor as usize).max(1),
            Coupling::Pipeline | Coupling::Barrier => self.stages.len(),
        }
    }

    /// The stages that one of so many coarse stages stands for.
    fn block(&self, block: usize, blocks: usize) -> Range<usize> {
        let edge = |block: usize| (block * self.stages.len()).div_ceil(blocks);
        edge(block)..edge(block + 1)
    }

    /// The same graph, with one message for every `factor` steps. A ring moves on by one stage in
    /// each step, so there one stage also stands for `factor` stages.
    pub(crate) fn coarsened(&self, factor: u32) -> Self {
        let mut coarse = Self::new(self.coupling, self.steps().div_ceil(factor), 1);
        let steps = f64::from(self.steps()) / f64::from(coarse.messages);
        let messages = steps * f64::from(self.step_messages);
        let blocks = self.coarse_stages(factor);
        for block in 0..blocks {
            let stages = &self.stages[self.block(block, blocks)];
            let period_s = stages.iter().map(|stage| stage.period_s).fold(0.0, later);
            let transits_s = stages.iter().map(|stage| stage.transit_s);
            let transit_s = transits_s.sum::<f64>() / stages.len() as f64;
            let mut stage = Stage {
                period_s: messages * period_s,
                transit_s: steps * transit_s,
            };
            match self.coupling {
                Coupling::Ring => {
                    let before = ((block + blocks - 1) % blocks) as u32;
                    coarse.add(
                        stage,
                        [Input {
                            stage: before,
                            lag: 1,
                        }],
                    );
                }
                Coupling::Barrier => {
                    stage.transit_s += (messages - steps) * period_s;
                    coarse.add(stage, []);
                }
                Coupling::Pipeline => {
                    stage.transit_s = transit_s;
                    let inputs = self.inputs_of(block).iter().copied();
                    for slots in inputs.clone().filter(|input| input.lag > 0) {
                        stage.period_s =
                            later(stage.period_s, messages * transit_s / f64::from(slots.lag));
                    }
                    coarse.add(stage, inputs.filter(|input| input.lag == 0));
                }
            }
        }
        coarse
    }

    fn step_s(&self) -> f64 {
        let messages = f64::from(self.step_messages);
        let sending_s = self.stages.iter().map(|stage| messages * stage.period_s);
        let mut waiting_s = 0.0f64;
        for (index, stage) in self.stages.iter().enumerate() {
            match self.coupling {
                Coupling::Ring => waiting_s += stage.transit_s / self.stages.len() as f64,
                Coupling::Barrier => {
                    waiting_s = waiting_s.max((messages - 1.0) * stage.period_s + stage.transit_s);
                }
                Coupling::Pipeline => {
                    for slots in self.inputs_of(index).iter().filter(|input| input.lag > 0) {
                        waiting_s = waiting_s.max(stage.transit_s / f64::from(slots.lag));
                    }
                }
            }
        }
        sending_s.fold(waiting_s, f64::max)
    }

    /// Times the first `messages` of every stream. `added` is given a stage, a message and the
    /// time at which that could start.
    #[inline]
    pub(crate) fn run(
        &self,
        messages: u32,
        mut added: impl FnMut(usize, u32, f64) -> AddedTime,
    ) -> Progress {
        let stages = self.stages.len();
        // The deliveries of the latest messages, in rows that are used round and round.
        let rows = (self.longest_lag().min(messages - 1) + 1).next_power_of_two();
        let row_of = |message: u32| (message & (rows - 1)) as usize * stages;
        let mut delivered = vec![0.0f64; rows as usize * stages];
        let mut free = vec![0.0f64; stages];
        let mut barrier_s = 0.0;
        let mut progress = Progress::default();
        for message in 0..messages {
            let row = row_of(message);
            let row_before = row_of(message.wrapping_sub(1));
            let begins_step = message % self.step_messages == 0;
            if begins_step && self.coupling == Coupling::Barrier {
                barrier_s = progress.end_s;
            }
            for (index, stage) in self.stages.iter().enumerate() {
                let mut start_s = later(free[index], barrier_s);
                for input in self.inputs_of(index) {
                    if let Some(awaited) = message.checked_sub(input.lag) {
                        start_s = later(start_s, delivered[row_of(awaited) + input.stage as usize]);
                    }
                }
                let AddedTime { stall_s, delay_s } = added(index, message, start_s);
                free[index] = start_s + stall_s + stage.period_s;
                // A connection delivers in order.
                let own_s = start_s + stall_s + stage.transit_s + delay_s;
                let end_s = later(own_s, delivered[row_before + index]);
                delivered[row + index] = end_s;
                progress.end_s = later(progress.end_s, end_s);
            }
            if message + 1 == messages / 2 {
                progress.halfway_s = progress.end_s;
            }
        }
        progress
    }
}
