//! The choice of an engine level, for one scenario or for all those of a study.
//!
//! `docs/levels.md` states these rules for users.

use super::Run;
use super::trial::Trial;
use super::work::Work;
use crate::engine;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::{Chooser, Level, Scenario};
use crate::units::Duration;

/// `auto` takes packets if all the runs together take no longer than this many seconds.
const QUICK_S: f64 = 0.25;
/// The longest time of one repeat, and of all the runs together, at which `auto` prefers packets to
/// unreliable chunks.
const PACKET_BUDGET_S: f64 = 10.0;
const TOTAL_PACKET_BUDGET_S: f64 = 60.0;
/// The longest time of one repeat at which `auto` prefers chunks to flows.
const CHUNK_BUDGET_S: f64 = 3.0;
/// The longest time of one repeat at which `auto` prefers a reliable level to unreliable flows.
const PATIENT_BUDGET_S: f64 = 20.0;
/// More work than this is refused.
const MOST_WORK_S: f64 = 4.0 * 3600.0;
const GIB: f64 = (1u64 << 30) as f64;
const MOST_MEMORY_GIB: f64 = 16.0;

type Progress<'p> = &'p dyn Fn(f64) -> Result<()>;

/// A scenario that is ready to run at its level.
pub(crate) struct Compiled<'a> {
    pub(crate) fabric: Fabric<'a>,
    /// Repeat 0 without any recording, if choosing the level has run it at that level already.
    pub(crate) first_run: Option<Result<Run>>,
}

/// Compiles a scenario for the level that it asks for, or else for the one that suits it.
///
/// `progress` is given the share of repeat 0 that is done.
pub(crate) fn compile<'a>(scenario: &'a Scenario, progress: Progress<'_>) -> Result<Compiled<'a>> {
    let mut fabric = Fabric::new(scenario)?;
    let mut first_run = None;
    let requested = scenario.engine.requested_level();
    if requested == Some(Level::Flow) && engine::refusal(Level::Flow, &fabric).is_none() {
        return Ok(Compiled { fabric, first_run });
    }
    let needs = Needs::of(&fabric);
    let try_chunks = |budget_s| Trial::run(&fabric, &needs.work, budget_s, progress);
    let mut level = requested.unwrap_or(Level::Chunk);
    match scenario.engine.chosen_by {
        _ if requested.is_none() => (level, first_run) = needs.choose(try_chunks)?,
        Chooser::Explanation { most_chunk_events }
            if level == Level::Chunk && needs.can_run_coarsely() =>
        {
            match try_chunks(
                needs
                    .work
                    .chunk_seconds(most_chunk_events)
                    .max(CHUNK_BUDGET_S),
            )? {
                Trial::Ended(run) => first_run = Some(*run),
                Trial::OverBudget | Trial::Refused(_) => level = Level::Flow,
            }
        }
        _ => {}
    }
    if let Some(reason) = engine::refusal(level, &fabric) {
        return Err(Error::setting("engine.level", reason));
    }
    if requested == Some(Level::Chunk)
        && let Some(reason) = needs.handover(&fabric)
    {
        level = Level::Packet;
        let warning =
            format!("the packet level runs in place of the chunk level, because {reason}");
        fabric.topology.warnings.push(warning);
    }
    fabric.level = level;
    needs.check_limits(level)?;
    // Chunks are never many more than packets, so only such a run can be hours of chunks.
    let may_take_hours = needs.work.packet_seconds() > MOST_WORK_S;
    if level == Level::Chunk
        && first_run.is_none()
        && may_take_hours
        && scenario.engine.chosen_by == Chooser::User
    {
        match Trial::run(&fabric, &needs.work, MOST_WORK_S, progress)? {
            Trial::Ended(run) => first_run = Some(*run),
            Trial::Refused(error) => return Err(error),
            Trial::OverBudget => {
                let limit = Duration::readable(MOST_WORK_S);
                return Err(needs.refusal(level, &format!("run past the limit of {limit}")));
            }
        }
    }
    Ok(Compiled { fabric, first_run })
}

/// How well a level models a scenario, from best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    #[default]
    Reliable,
    Unreliable,
    /// The level refuses the scenario, or hands it over to packets.
    Unable,
}

impl Fit {
    fn of(level: Level, fabric: &Fabric<'_>) -> Self {
        let hands_over = level == Level::Chunk && engine::handover(fabric).is_some();
        if hands_over || engine::refusal(level, fabric).is_some() {
            Self::Unable
        } else if engine::is_unreliable(level, fabric) {
            Self::Unreliable
        } else {
            Self::Reliable
        }
    }
}

/// What some scenarios ask of a level: the worst fit and the most work of any of them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Needs {
    /// Whether `engine.chunk` or `engine.shortcuts` is set, which selects the chunk level.
    steers_chunks: bool,
    chunk: Fit,
    flow: Fit,
    /// The work of one repeat of the largest scenario.
    work: Work,
    /// In a study, the largest scenario.
    largest: Option<Scenario>,
    /// The time of all repeats of all the scenarios at the packet level.
    total_packet_time: Duration,
}

impl Needs {
    fn of(fabric: &Fabric<'_>) -> Self {
        let scenario = fabric.scenario;
        let work = Work::count(fabric);
        Self {
            steers_chunks: scenario.engine.steers_chunks(),
            chunk: Fit::of(Level::Chunk, fabric),
            flow: Fit::of(Level::Flow, fabric),
            work,
            largest: None,
            total_packet_time: Duration::from_seconds(work.packet_seconds())
                * scenario.first_repeats().into(),
        }
    }

    /// The needs of one scenario of a study.
    pub(crate) fn in_study(scenario: Scenario) -> Result<Self> {
        let needs = Self::of(&Fabric::new(&scenario)?);
        Ok(Self {
            largest: Some(scenario),
            ..needs
        })
    }

    /// Of two equally large scenarios, this one stays the largest.
    pub(crate) fn with(self, other: Self) -> Self {
        let is_larger = other.work.packet_seconds() > self.work.packet_seconds();
        let takes_other = is_larger || self.largest.is_none();
        Self {
            steers_chunks: self.steers_chunks || other.steers_chunks,
            chunk: self.chunk.max(other.chunk),
            flow: self.flow.max(other.flow),
            total_packet_time: self.total_packet_time + other.total_packet_time,
            ..if takes_other { other } else { self }
        }
    }

    /// The same needs, with their work done so many times.
    pub(crate) fn times(self, times: u32) -> Self {
        Self {
            work: self.work.times(times.into()),
            total_packet_time: self.total_packet_time * times.into(),
            ..self
        }
    }

    /// Why packets do the work where the chunk level was asked for, if they do.
    fn handover(&self, fabric: &Fabric<'_>) -> Option<String> {
        if let Some(reason) = engine::handover(fabric) {
            return Some(reason.to_owned());
        }
        let is_plain_request =
            !self.steers_chunks && fabric.scenario.engine.chosen_by == Chooser::User;
        let risk =
            engine::chunk_risk(fabric).filter(|_| is_plain_request && self.are_packets_quick())?;
        Some(format!(
            "{risk}, and the packet level is fast for this scenario"
        ))
    }

    fn can_run_coarsely(&self) -> bool {
        self.chunk.max(self.flow) != Fit::Unable
    }

    fn are_packets_quick(&self) -> bool {
        self.total_packet_time.seconds() <= QUICK_S
    }

    fn are_packets_affordable(&self) -> bool {
        self.work.packet_seconds() <= PACKET_BUDGET_S
            && self.total_packet_time.seconds() <= TOTAL_PACKET_BUDGET_S
    }

    /// The level that `auto` stands for in a study. An error is a cancellation.
    pub(crate) fn level(&self, progress: Progress<'_>) -> Result<Level> {
        if self.largest.is_none() {
            return Ok(Level::Chunk);
        }
        let (level, _) = self.choose(|budget_s| self.try_largest(budget_s, progress))?;
        Ok(level)
    }

    fn try_largest(&self, budget_s: f64, progress: Progress<'_>) -> Result<Trial> {
        match self.largest.as_ref().map(Fabric::new) {
            Some(Ok(mut fabric)) => {
                fabric.level = Level::Chunk;
                Trial::run(&fabric, &self.work, budget_s, &|_| progress(0.0))
            }
            _ => Ok(Trial::OverBudget),
        }
    }

    /// Returns the level, and the trial's run if that was at this level.
    fn choose(
        &self,
        try_chunks: impl FnOnce(f64) -> Result<Trial>,
    ) -> Result<(Level, Option<Result<Run>>)> {
        if let Some(level) = self.level_without_trial() {
            return Ok((level, None));
        }
        let is_patient = self.flow != Fit::Reliable;
        let trial = try_chunks(if is_patient {
            PATIENT_BUDGET_S
        } else {
            CHUNK_BUDGET_S
        })?;
        let affords_packets = self.are_packets_affordable();
        Ok(match trial {
            Trial::Ended(run) if !(affords_packets && Trial::has_caveat_or_failed(&run)) => {
                (Level::Chunk, Some(*run))
            }
            _ if affords_packets => (Level::Packet, None),
            _ if self.flow == Fit::Unable => (Level::Chunk, None),
            _ => (Level::Flow, None),
        })
    }

    fn level_without_trial(&self) -> Option<Level> {
        let packet_s = self.work.packet_seconds();
        Some(match self.chunk {
            _ if self.steers_chunks => Level::Chunk,
            _ if self.are_packets_quick() => Level::Packet,
            Fit::Unable if self.flow == Fit::Unable || packet_s <= PATIENT_BUDGET_S => {
                Level::Packet
            }
            Fit::Unable => Level::Flow,
            Fit::Unreliable if self.are_packets_affordable() => Level::Packet,
            Fit::Unreliable | Fit::Reliable => return None,
        })
    }

    /// The next finer level than `level`, if it is worth its time as a check on that one.
    pub(crate) fn finer_than(&self, level: Level, progress: Progress<'_>) -> Result<Option<Level>> {
        Ok(match level {
            Level::Packet => None,
            Level::Flow if self.chunk != Fit::Unable => {
                let trial = self.try_largest(PACKET_BUDGET_S, progress)?;
                matches!(trial, Trial::Ended(_)).then_some(Level::Chunk)
            }
            _ => (self.work.packet_seconds() <= PACKET_BUDGET_S).then_some(Level::Packet),
        })
    }

    fn check_limits(&self, level: Level) -> Result<()> {
        let packet_s = self.work.packet_seconds();
        let memory_gib = self.work.memory_bytes() / GIB;
        let excess = if level == Level::Packet && packet_s > MOST_WORK_S {
            let limit = Duration::readable(MOST_WORK_S);
            format!(
                "take about {}, past the limit of {limit}",
                Duration::readable(packet_s)
            )
        } else if level != Level::Flow && memory_gib > MOST_MEMORY_GIB {
            format!(
                "need about {memory_gib:.0} GiB of memory, past the limit of {MOST_MEMORY_GIB} GiB"
            )
        } else {
            return Ok(());
        };
        Err(self.refusal(level, &excess))
    }

    fn refusal(&self, level: Level, excess: &str) -> Error {
        let has_room = self.work.memory_bytes() / GIB <= MOST_MEMORY_GIB;
        let may_use_chunks = level == Level::Packet && self.chunk != Fit::Unable && has_room;
        let advice = match (may_use_chunks, self.flow != Fit::Unable) {
            (true, true) => "use --level chunk or --level flow",
            (true, false) => "use --level chunk",
            (false, true) => "use --level flow",
            (false, false) => {
                "no coarser level models this scenario, so use a smaller size or fewer ranks, or \
                 use `estimate`"
            }
        };
        Error::setting(
            "engine.level",
            format!("the {level} level would {excess}; {advice}"),
        )
    }
}
