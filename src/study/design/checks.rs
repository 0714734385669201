//! What is asked of the choice once it is made.

use super::ranking::Ranking;
use super::{Outcome, Search, Stop, Trial};
use crate::scenario::{Level, Op, Placement};
use crate::simulation::Needs;
use crate::units::Bytes;
use toml::{Table, Value};

/// The largest size of a usual run of nccl-tests.
pub(crate) const ACCEPTANCE_SIZE: Bytes = Bytes(8 << 30);

/// The choice and the fastest fabric at a finer level.
pub(crate) struct Confirmation {
    pub(crate) level: Level,
    pub(crate) time_s: f64,
    pub(crate) fastest_s: f64,
    pub(crate) caveats: Vec<String>,
}

/// The choice when something goes against it.
pub(crate) struct Setback {
    pub(crate) name: String,
    /// The mean time, and how much longer that is than without the setback on the same draws.
    pub(crate) outcome: Result<(f64, f64), String>,
}

/// What a collective on all GPUs of the sound cluster should reach.
pub(crate) struct Acceptance {
    pub(crate) op: Op,
    pub(crate) busbw: f64,
    /// The least that `accept` passes.
    pub(crate) least_busbw: f64,
}

fn with(settings: &Table, more: impl IntoIterator<Item = (String, Value)>) -> Table {
    let mut settings = settings.clone();
    settings.extend(more);
    settings
}

fn table(keys: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    Value::Table(
        keys.into_iter()
            .map(|(key, value)| (key.to_owned(), value))
            .collect(),
    )
}

impl Search<'_> {
    /// It is `None` if the finer level is too slow, or the jobs do not finish there.
    pub(super) fn confirm(
        &self,
        ranking: &Ranking,
        level: Level,
    ) -> Result<Option<Confirmation>, Stop> {
        let both = [ranking.choice(), ranking.fastest()].map(|entry| &entry.candidate);
        let mut needs = Needs::default();
        for candidate in both {
            let scenario = self.scenario_with(&candidate.settings)?;
            needs = needs.with(Needs::in_study(scenario)?);
        }
        let Some(finer) = needs
            .times(self.scenario.repeats)
            .finer_than(level, &|_| (self.poll)())?
        else {
            return Ok(None);
        };
        let points = both.map(|candidate| {
            let settings = self.at(&candidate.settings, finer, self.scenario.repeats as usize);
            (candidate.name.clone(), settings)
        });
        let Ok([Ok(choice), Ok(fastest)]) = <[Outcome; 2]>::try_from(self.run(points.into())?.0)
        else {
            return Ok(None);
        };
        Ok(Some(Confirmation {
            level: finer,
            time_s: choice.time_s,
            fastest_s: fastest.time_s,
            caveats: choice.fidelity.caveats,
        }))
    }

    pub(super) fn setbacks(&self, ranking: &Ranking, level: Level) -> Result<Vec<Setback>, Stop> {
        let choice = ranking.choice();
        let repeats = choice.trial.draws_s.len().clamp(1, 4);
        let base = self.at(&choice.candidate.settings, level, repeats);
        let mut points = self.worse_placements(&base);
        points.extend(self.failed_uplink(&base, &choice.trial));
        let names: Vec<String> = points.iter().map(|(name, _)| name.clone()).collect();
        let sound_s = choice.trial.draws_s[..repeats].iter().sum::<f64>() / repeats as f64;
        let setback = |(name, outcome): (String, Outcome)| Setback {
            name,
            outcome: outcome.map(|trial| (trial.time_s, trial.time_s / sound_s - 1.0)),
        };
        Ok(names
            .into_iter()
            .zip(self.run(points)?.0)
            .map(setback)
            .collect())
    }

    /// Each placement is tried if it is worse than that of some job, and replaces those.
    fn worse_placements(&self, base: &Table) -> Vec<(String, Table)> {
        let mut points = Vec::new();
        for worse in [Placement::Fragmented, Placement::Random] {
            let jobs = self.scenario.workloads.iter().enumerate();
            let keys: Vec<(String, Value)> = jobs
                .filter(|(_, job)| ![worse, Placement::Random].contains(&job.placement))
                .map(|(index, _)| {
                    (
                        format!("workload.{index}.placement"),
                        worse.to_string().into(),
                    )
                })
                .collect();
            if !keys.is_empty() {
                points.push((format!("{worse} placement"), with(base, keys)));
            }
        }
        points
    }

    fn failed_uplink(&self, base: &Table, sound: &Trial) -> Option<(String, Table)> {
        let uplink = sound.busiest_uplink.as_ref()?;
        let name = format!("a cable of the busiest uplink down ({uplink})");
        let impairment = table([("on", format!("{uplink}#0").into()), ("down", true.into())]);
        let key = format!("impairment.{}", self.scenario.impairments.len());
        Some((name, with(base, [(key, impairment)])))
    }

    /// A collective that cannot run on the choice, or at that size, is left out.
    pub(super) fn acceptance(&self, ranking: &Ranking) -> Result<Vec<Acceptance>, Stop> {
        let ops = [Op::AllReduce, Op::AllToAll];
        let point = |op: Op| {
            let size = Value::Integer(ACCEPTANCE_SIZE.0 as i64);
            let workload = table([("op", op.to_string().into()), ("size", size)]);
            let keys: [(&str, Value); 5] = [
                ("workload", vec![workload].into()),
                ("impairment", Value::Array(Vec::new())),
                ("straggler", Value::Array(Vec::new())),
                ("engine.level", "auto".into()),
                ("repeats", 1.into()),
            ];
            let keys = keys.map(|(key, value)| (key.to_owned(), value));
            (
                op.to_string(),
                with(&ranking.choice().candidate.settings, keys),
            )
        };
        let (outcomes, _) = self.run(ops.map(point).into())?;
        let acceptance = |(op, outcome): (Op, Outcome)| {
            let trial = outcome.ok()?;
            Some(Acceptance {
                op,
                busbw: trial.busbw_bytes_per_s,
                least_busbw: trial.busbw_bytes_per_s * (1.0 - trial.tolerance),
            })
        };
        Ok(ops
            .into_iter()
            .zip(outcomes)
            .filter_map(acceptance)
            .collect())
    }
}
