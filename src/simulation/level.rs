//! The choice of an engine level, for one scenario or for all those of a study.

use super::work::Work;
use crate::engine;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::{Level, Scenario};
use crate::units::Duration;

/// These are seconds' worth of one repeat. Beyond the first, `auto` goes from chunks to flows.
const CHUNK_BUDGET_S: f64 = 3.0;
/// It waits this long for chunks if that spares the result a caveat.
const PATIENT_CHUNK_BUDGET_S: f64 = 20.0;
/// And it waits this long for packets if chunks would have one.
const PACKET_BUDGET_S: f64 = 10.0;
/// More work than this is refused.
const MOST_WORK_S: f64 = 4.0 * 3600.0;
const GIB: f64 = (1u64 << 30) as f64;
const MOST_MEMORY_GIB: f64 = 16.0;

/// A scenario that is ready to run at its level.
pub(crate) struct Compiled<'a> {
    pub(crate) fabric: Fabric<'a>,
    /// The seconds' worth of work in one repeat, where that can be predicted.
    pub(crate) work_s: Option<f64>,
}

/// Compiles a scenario for the level that it asks for, or else for the one that suits it.
pub(crate) fn compile(scenario: &Scenario) -> Result<Compiled<'_>> {
    let mut fabric = Fabric::new(scenario)?;
    let requested = scenario.engine.requested_level();
    if requested == Some(Level::Flow) && engine::refusal(Level::Flow, &fabric).is_none() {
        return Ok(Compiled {
            fabric,
            work_s: None,
        });
    }
    let needs = Needs::of(&fabric);
    fabric.level = requested.unwrap_or(needs.level());
    if let Some(reason) = engine::refusal(fabric.level, &fabric) {
        return Err(Error::setting("engine.level", reason));
    }
    needs.check_limits(fabric.level)?;
    Ok(Compiled {
        work_s: needs.work.seconds(fabric.level),
        fabric,
    })
}

/// How well a level models a scenario, from best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    #[default]
    Good,
    HasCaveat,
    Refused,
}

impl Fit {
    fn of(level: Level, fabric: &Fabric<'_>) -> Self {
        if engine::refusal(level, fabric).is_some() {
            Self::Refused
        } else if engine::expects_caveat(level, fabric) {
            Self::HasCaveat
        } else {
            Self::Good
        }
    }
}

/// What some scenarios ask of a level: the worst fit and the most work of any of them.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Needs {
    /// Whether `engine.chunk` or `engine.shortcuts` is set, which selects the chunk level.
    steers_chunks: bool,
    chunk: Fit,
    flow: Fit,
    work: Work,
}

impl Needs {
    pub(crate) fn of(fabric: &Fabric<'_>) -> Self {
        Self {
            steers_chunks: fabric.scenario.engine.steers_chunks(),
            chunk: Fit::of(Level::Chunk, fabric),
            flow: Fit::of(Level::Flow, fabric),
            work: Work::predict(fabric),
        }
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self {
            steers_chunks: self.steers_chunks || other.steers_chunks,
            chunk: self.chunk.max(other.chunk),
            flow: self.flow.max(other.flow),
            work: self.work.max(other.work),
        }
    }

    /// The same needs, with their work done so many times.
    pub(crate) fn times(self, times: f64) -> Self {
        let mut work = Work::default();
        work.add(self.work, times);
        Self { work, ..self }
    }

    /// The level that `auto` stands for.
    pub(crate) fn level(&self) -> Level {
        if self.steers_chunks {
            return Level::Chunk;
        }
        let affords_packets = self.is_within(Level::Packet, PACKET_BUDGET_S);
        let chunk_budget_s = match (self.chunk, self.flow) {
            (Fit::Refused, _) => return Level::Packet,
            (Fit::HasCaveat, _) if affords_packets => return Level::Packet,
            (_, Fit::Refused) => return Level::Chunk,
            (Fit::Good, Fit::HasCaveat) => PATIENT_CHUNK_BUDGET_S,
            (Fit::Good | Fit::HasCaveat, _) => CHUNK_BUDGET_S,
        };
        if self.is_within(Level::Chunk, chunk_budget_s) {
            Level::Chunk
        } else {
            Level::Flow
        }
    }

    /// The next finer level than `level`, if it is worth its time as a check on that one.
    pub(crate) fn finer_than(&self, level: Level) -> Option<Level> {
        let finer = match level {
            Level::Flow if self.chunk != Fit::Refused => Level::Chunk,
            Level::Flow | Level::Chunk => Level::Packet,
            Level::Packet => return None,
        };
        let is_affordable = self.is_within(finer, PACKET_BUDGET_S) && self.excess(finer).is_none();
        is_affordable.then_some(finer)
    }

    fn is_within(&self, level: Level, budget_s: f64) -> bool {
        self.work
            .seconds(level)
            .is_none_or(|work_s| work_s <= budget_s)
    }

    fn check_limits(&self, level: Level) -> Result<()> {
        let Some(excess) = self.excess(level) else {
            return Ok(());
        };
        let can_run = |&(other, fit): &(Level, Fit)| {
            other != level && fit != Fit::Refused && self.excess(other).is_none()
        };
        let others = [(Level::Chunk, self.chunk), (Level::Flow, self.flow)];
        let advice = match others.into_iter().find(can_run) {
            Some((other, _)) => format!("the {other} level can do it: use --level {other}"),
            None => "no coarser level models this scenario, so use a smaller size or fewer ranks, \
                     or use `estimate`"
                .to_owned(),
        };
        let message = format!("the {level} level would {excess}; {advice}");
        Err(Error::setting("engine.level", message))
    }

    /// In what way the work is too much for a level, if it is.
    fn excess(&self, level: Level) -> Option<String> {
        let work_s = self.work.seconds(level)?;
        let memory_gib = self.work.memory_bytes() / GIB;
        if work_s > MOST_WORK_S {
            let limit = Duration::readable(MOST_WORK_S);
            let time = Duration::readable(work_s);
            Some(format!("take about {time}, past the limit of {limit}"))
        } else if memory_gib > MOST_MEMORY_GIB {
            Some(format!(
                "need about {memory_gib:.0} GiB of memory, past the limit of {MOST_MEMORY_GIB} GiB"
            ))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Needs with so many seconds' worth of chunks and of packets.
    fn needs(chunk: Fit, flow: Fit, chunk_s: f64, packet_s: f64) -> Needs {
        let mut work = Work::default();
        work.chunk_events = chunk_s * 8e6;
        work.packet_hops = packet_s * 8e6;
        Needs {
            steers_chunks: false,
            chunk,
            flow,
            work,
        }
    }

    #[test]
    fn the_level_follows_fit_and_work() {
        use Fit::{Good, HasCaveat, Refused};
        let cases = [
            (Good, Good, 2.0, 5.0, Level::Chunk),
            (Good, Good, 4.0, 99.0, Level::Flow),
            (Good, HasCaveat, 15.0, 99.0, Level::Chunk),
            (Good, HasCaveat, 25.0, 99.0, Level::Flow),
            (Good, Refused, 900.0, 9000.0, Level::Chunk),
            (HasCaveat, Good, 4.0, 9.0, Level::Packet),
            (HasCaveat, Good, 2.0, 11.0, Level::Chunk),
            (HasCaveat, HasCaveat, 4.0, 11.0, Level::Flow),
            (Refused, Refused, 900.0, 9000.0, Level::Packet),
        ];
        for (chunk, flow, chunk_s, packet_s, level) in cases {
            let needs = needs(chunk, flow, chunk_s, packet_s);
            assert_eq!(needs.level(), level, "{needs:?}");
        }
    }

    #[test]
    fn a_study_goes_by_its_worst_fit_and_its_most_work() {
        let small_and_doubtful = needs(Fit::HasCaveat, Fit::Good, 0.1, 1.0);
        let medium = needs(Fit::Good, Fit::Good, 1.0, 8.0);
        let large = needs(Fit::Good, Fit::Good, 50.0, 900.0);
        assert_eq!(medium.with(small_and_doubtful).level(), Level::Packet);
        assert_eq!(small_and_doubtful.with(large).level(), Level::Flow);
    }
}
