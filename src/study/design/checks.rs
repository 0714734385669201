//! What is asked of the choice and its rivals once the choice is made.

use super::space::scenario_with;
use super::trial::{ALONE, TOGETHER, read_alone};
use super::{Entry, Outcome, Round, Search, Stop, Trial};
use crate::load::grid::Grid;
use crate::scenario::{Level, Op, Placement};
use crate::simulation::Needs;
use crate::units::Bytes;
use toml::{Table, Value};

/// So many rivals meet the setbacks beside the choice.
const STRESSED_RIVALS: usize = 2;
/// In a small search, a setback runs on at most this many draws.
const MOST_SETBACK_DRAWS: usize = 4;
const ACCEPTANCE_OPS: [Op; 2] = [Op::AllReduce, Op::AllToAll];
/// The largest size of a usual run of nccl-tests.
pub(crate) const ACCEPTANCE_SIZE: Bytes = Bytes(8 << 30);

/// The choice and the fastest fabric at a finer level.
pub(crate) struct Confirmation {
    pub(crate) level: Level,
    pub(crate) time_s: f64,
    pub(crate) fastest_s: f64,
    pub(crate) caveats: Vec<String>,
}

/// A fabric, and how it does when things go against it.
pub(crate) struct Stressed {
    pub(crate) name: String,
    pub(crate) setbacks: Vec<Setback>,
}

pub(crate) struct Setback {
    /// What goes wrong, in the same words for every fabric.
    pub(crate) kind: String,
    /// The same with the link that fails, if one does.
    pub(crate) name: String,
    /// The mean time, and how much longer that is than without the setback on the same draws.
    pub(crate) outcome: Result<(f64, f64), String>,
}

/// A setback that is still to run.
struct Trouble {
    kind: String,
    name: String,
    settings: Table,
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
    pub(super) fn confirm(&self) -> Result<Option<Confirmation>, Stop> {
        let both = [self.ranking.choice(), self.ranking.fastest()].map(|entry| &entry.candidate);
        let mut needs = Needs::default();
        for candidate in both {
            needs = needs.with(Needs::in_study(scenario_with(
                self.draft,
                &candidate.settings,
            )?)?);
        }
        let needs = needs.times(self.scenario.repeats);
        let Some(finer) = needs.finer_than(self.level, &|_| self.rounds.poll())? else {
            return Ok(None);
        };
        let points = both.map(|candidate| {
            let level = ("engine.level".to_owned(), finer.to_string().into());
            (candidate.name.clone(), with(&candidate.settings, [level]))
        });
        let Ok([Ok(choice), Ok(fastest)]) =
            <[Outcome; 2]>::try_from(self.run(points.into(), ACCEPTANCE_OPS.len())?)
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

    /// Tries the choice and its closest rivals with a worse placement, and with a failed uplink.
    pub(super) fn stress(&self) -> Result<Vec<Stressed>, Stop> {
        let mut entries = self.ranking.rivals();
        entries.truncate(STRESSED_RIVALS);
        entries.insert(0, self.ranking.choice());
        let troubles: Vec<Vec<Trouble>> =
            entries.iter().map(|entry| self.troubles(entry)).collect();
        let point = |trouble: &Trouble| (trouble.name.clone(), trouble.settings.clone());
        let points = troubles.iter().flatten().map(point).collect();
        let mut outcomes = self.run(points, 1 + ACCEPTANCE_OPS.len())?.into_iter();
        let stressed = |(entry, troubles): (&Entry, Vec<Trouble>)| {
            let draws_s = &entry.trial.draws_s[..self.setback_draws(entry)];
            let sound_s = draws_s.iter().sum::<f64>() / draws_s.len() as f64;
            let setback = |(Trouble { kind, name, .. }, outcome): (Trouble, Outcome)| Setback {
                kind,
                name,
                outcome: outcome.map(|trial| (trial.time_s, trial.time_s / sound_s - 1.0)),
            };
            Stressed {
                name: entry.candidate.name.clone(),
                setbacks: troubles
                    .into_iter()
                    .zip(&mut outcomes)
                    .map(setback)
                    .collect(),
            }
        };
        Ok(entries.into_iter().zip(troubles).map(stressed).collect())
    }

    fn setback_draws(&self, entry: &Entry) -> usize {
        let most = if self.is_small { MOST_SETBACK_DRAWS } else { 1 };
        entry.trial.draws_s.len().min(most)
    }

    /// Only the choice is tried with random placement.
    fn troubles(&self, entry: &Entry) -> Vec<Trouble> {
        let repeats = (
            "repeats".to_owned(),
            (self.setback_draws(entry) as i64).into(),
        );
        let base = with(&entry.candidate.settings, [repeats]);
        let is_choice = entry.is(self.ranking.choice());
        let troubles = [
            self.worse_placement(&base, Placement::Fragmented),
            self.worse_placement(&base, Placement::Random)
                .filter(|_| is_choice),
            self.failed_uplink(&base, &entry.trial),
        ];
        troubles.into_iter().flatten().collect()
    }

    /// A placement is tried if it is worse than that of some job, and replaces those.
    fn worse_placement(&self, base: &Table, worse: Placement) -> Option<Trouble> {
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
        let name = format!("{worse} placement");
        (!keys.is_empty()).then(|| Trouble {
            kind: name.clone(),
            name,
            settings: with(base, keys),
        })
    }

    fn failed_uplink(&self, base: &Table, sound: &Trial) -> Option<Trouble> {
        let uplink = sound.busiest_uplink.as_ref()?;
        let kind = "a cable of the busiest uplink down";
        let impairment = table([("on", format!("{uplink}#0").into()), ("down", true.into())]);
        let key = format!("impairment.{}", self.scenario.impairments.len());
        Some(Trouble {
            kind: kind.to_owned(),
            name: format!("{kind} ({uplink})"),
            settings: with(base, [(key, impairment)]),
        })
    }

    /// Each job's time with the chosen fabric to itself, on the draws that the choice has had.
    pub(super) fn alone_times_s(&self) -> Result<Vec<Option<f64>>, Stop> {
        let Entry { candidate, trial } = self.ranking.choice();
        if self.scenario.workloads.len() == 1 {
            return Ok(trial.job_times_s.clone());
        }
        let repeats = ("repeats".to_owned(), (trial.draws_s.len() as i64).into());
        let point = (candidate.name.clone(), with(&candidate.settings, [repeats]));
        let records = self.measure(vec![point], ALONE, ACCEPTANCE_OPS.len())?;
        let mut times_s = read_alone(&records[0]);
        times_s.resize(self.scenario.workloads.len(), None);
        Ok(times_s)
    }

    /// A collective that cannot run on the choice, or at that size, is left out.
    pub(super) fn acceptance(&self) -> Result<Vec<Acceptance>, Stop> {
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
                with(&self.ranking.choice().candidate.settings, keys),
            )
        };
        let points = Vec::from(ACCEPTANCE_OPS.map(point));
        let level = self
            .rounds
            .level(Grid::of_points(self.draft, points.clone()))?;
        let round = Round {
            candidates: Vec::new(),
            grid: Grid::of_points(self.draft, points),
            level,
            measure: TOGETHER,
            later_points: 0,
        };
        let outcomes = self.rounds.run(round)?.into_iter().map(Trial::read);
        let acceptance = |(op, outcome): (Op, Outcome)| {
            let trial = outcome.ok()?;
            Some(Acceptance {
                op,
                busbw: trial.busbw_bytes_per_s,
                least_busbw: trial.busbw_bytes_per_s * (1.0 - trial.tolerance),
            })
        };
        Ok(ACCEPTANCE_OPS
            .into_iter()
            .zip(outcomes)
            .filter_map(acceptance)
            .collect())
    }
}
