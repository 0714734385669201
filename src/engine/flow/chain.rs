//! How long a part takes with the fabric to itself: who waits for whom, message by message.
//!
//! A message leaves when its inputs have arrived and its connection is free. Only the first
//! messages are timed that way. By then the part has its steady pace, which gives the rest.

use std::ops::Range;

/// About this many messages are timed one by one, over all streams of a part.
const TIMED_MESSAGES: usize = 1 << 14;

/// One stream's times for a message, in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Stage {
    /// From one message's start until the next may start.
    pub(super) period_s: f64,
    /// The same for a whole step of a ring's first loop, which begins with a pause.
    pub(super) paused_step_s: f64,
    /// From a message's start until the receiver can use it.
    pub(super) transit_s: f64,
}

/// Message `i` waits for message `i - lag` of a stage.
#[derive(Debug, Clone, Copy)]
pub(super) struct Input {
    pub(super) stage: u32,
    pub(super) lag: u32,
}

/// What holds a part to its pace, apart from its connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Coupling {
    /// Each stage waits for earlier stages, and perhaps for a free slot at its own receiver.
    Pipeline,
    /// Each stage waits for the last step of the one before it, all the way round.
    Ring,
    /// Each step waits until all of the last one is delivered.
    Barrier,
}

/// What chance adds to one message, in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Setback {
    /// It holds up the connection.
    pub(super) stall_s: f64,
    /// It passes on the wire, while the connection goes on sending.
    pub(super) delay_s: f64,
}

/// When the last stream had delivered half of the timed messages, and when all of them.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Progress {
    pub(super) halfway_s: f64,
    pub(super) end_s: f64,
}

/// From a stream's first byte leaving until its last one has. Single precision halves the memory.
#[derive(Debug, Clone, Copy)]
pub(super) struct Interval {
    pub(super) start_s: f32,
    pub(super) end_s: f32,
}

impl Interval {
    pub(super) fn length_s(self) -> f64 {
        f64::from(self.end_s - self.start_s).max(f64::MIN_POSITIVE)
    }
}

/// When a stream starts to send its first message, and its last.
#[derive(Debug, Clone, Copy, Default)]
struct Starts {
    first_s: f64,
    last_s: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Chain {
    pub(super) coupling: Coupling,
    /// The messages of each stream.
    pub(super) messages: u32,
    pub(super) step_messages: u32,
    /// The messages of a ring's first loop.
    pub(super) paused_messages: u32,
    /// A stage comes after its inputs that have no lag.
    pub(super) stages: Vec<Stage>,
    /// The inputs of all stages, and for each stage where its own end. Both may be empty.
    inputs: Vec<Input>,
    input_ends: Vec<u32>,
}

impl Chain {
    pub(super) fn new(coupling: Coupling, messages: u32, step_messages: u32) -> Self {
        Self {
            coupling,
            messages,
            step_messages: step_messages.min(messages),
            paused_messages: 0,
            stages: Vec::new(),
            inputs: Vec::new(),
            input_ends: Vec::new(),
        }
    }

    pub(super) fn reserve(&mut self, stages: usize) {
        self.stages.reserve_exact(stages);
        self.input_ends.reserve_exact(stages);
    }

    pub(super) fn add(&mut self, stage: Stage, inputs: impl IntoIterator<Item = Input>) {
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
    pub(super) fn timed_messages(&self, wanted: usize) -> u32 {
        let lag = self.longest_lag();
        let wanted = wanted.max(lag as usize).min(self.messages as usize) as u32;
        wanted + (self.messages - wanted) % lag
    }

    /// The time of the whole part, if nothing is left to chance.
    pub(super) fn total_s(&self) -> f64 {
        if self.coupling == Coupling::Pipeline {
            let stages = self.stages.iter().zip(self.pipeline_starts());
            let ends_s = stages.map(|(stage, starts)| starts.last_s + stage.transit_s);
            return ends_s.fold(0.0, later);
        }
        let timed = self.timed_messages(TIMED_MESSAGES / self.stages.len());
        let progress = self.run(timed, |_, _| Setback::default());
        progress.end_s + self.steady_s(timed..self.messages)
    }

    /// When each stream of a pipeline sends.
    pub(super) fn intervals(&self) -> impl Iterator<Item = Interval> {
        let stages = self.stages.iter().zip(self.pipeline_starts());
        stages.map(|(stage, starts)| Interval {
            start_s: starts.first_s as f32,
            end_s: (starts.last_s + stage.period_s) as f32,
        })
    }

    /// A stream's last message waits for that of an input, or for all its own earlier ones.
    fn pipeline_starts(&self) -> Vec<Starts> {
        let earlier = self.messages - 1;
        let mut all: Vec<Starts> = Vec::with_capacity(self.stages.len());
        for (index, stage) in self.stages.iter().enumerate() {
            let mut starts = Starts::default();
            let mut earlier_s = f64::from(earlier) * stage.period_s;
            for input in self.inputs_of(index) {
                if let Some(rounds) = earlier.checked_div(input.lag) {
                    // Its slots are used again once their messages are delivered.
                    let rest_s = f64::from(earlier - rounds * input.lag) * stage.period_s;
                    earlier_s = later(earlier_s, f64::from(rounds) * stage.transit_s + rest_s);
                    continue;
                }
                let transit_s = self.stages[input.stage as usize].transit_s;
                let awaited = all[input.stage as usize];
                starts.first_s = later(starts.first_s, awaited.first_s + transit_s);
                starts.last_s = later(starts.last_s, awaited.last_s + transit_s);
            }
            starts.last_s = later(starts.last_s, starts.first_s + earlier_s);
            all.push(starts);
        }
        all
    }

    pub(super) fn steps(&self) -> u32 {
        self.messages / self.step_messages
    }

    /// How often the longest chain of messages passes the mean stage.
    pub(super) fn visits_per_stage(&self) -> f64 {
        let length = match self.coupling {
            Coupling::Ring | Coupling::Barrier => self.steps(),
            Coupling::Pipeline => self.depth(),
        };
        f64::from(length) / self.stages.len() as f64
    }

    /// The most stages of a pipeline that wait for each other in a row.
    pub(super) fn depth(&self) -> u32 {
        let mut depths: Vec<u32> = Vec::with_capacity(self.stages.len());
        for index in 0..self.stages.len() {
            let inputs = self.inputs_of(index).iter().filter(|input| input.lag == 0);
            let deepest = inputs.map(|input| depths[input.stage as usize]).max();
            depths.push(deepest.unwrap_or(0) + 1);
        }
        depths.into_iter().max().unwrap_or(0)
    }

    /// How long a ring's steps take if only their transit holds them up.
    pub(super) fn waiting_s(&self) -> Option<f64> {
        if self.coupling != Coupling::Ring {
            return None;
        }
        let round_s: f64 = self.stages.iter().map(|stage| stage.transit_s).sum();
        Some(round_s * self.visits_per_stage())
    }

    /// The time of these messages at the steady pace.
    pub(super) fn steady_s(&self, messages: Range<u32>) -> f64 {
        let paused = self.paused_messages.clamp(messages.start, messages.end) - messages.start;
        let unpaused = messages.end - messages.start - paused;
        let step_s = self.step_s();
        let paused_steps = self.stages.iter().map(|stage| stage.paused_step_s);
        let paused_step_s = paused_steps.fold(step_s, f64::max);
        (f64::from(paused) * paused_step_s + f64::from(unpaused) * step_s)
            / f64::from(self.step_messages)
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

    /// Times the first `messages` of every stream. `setback` is given a stage and a message.
    #[inline]
    pub(super) fn run(
        &self,
        messages: u32,
        mut setback: impl FnMut(usize, u32) -> Setback,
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
            let is_paused = begins_step && message > 0 && message < self.paused_messages;
            for (index, stage) in self.stages.iter().enumerate() {
                let mut start_s = free[index];
                if is_paused {
                    let sending_s = f64::from(self.step_messages) * stage.period_s;
                    start_s += (stage.paused_step_s - sending_s).max(0.0);
                }
                start_s = later(start_s, barrier_s);
                for input in self.inputs_of(index) {
                    if let Some(awaited) = message.checked_sub(input.lag) {
                        start_s = later(start_s, delivered[row_of(awaited) + input.stage as usize]);
                    }
                }
                let Setback { stall_s, delay_s } = setback(index, message);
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

/// This is one instruction, where `f64::max` must also look for NaN.
#[inline(always)]
pub(super) fn later<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}
