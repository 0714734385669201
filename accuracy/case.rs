//! Measurements, each with the scenario that should reproduce it.

use crate::Result;
use crate::constants::Constants;
use fabricsim::Scenario;
use serde::Deserialize;
use std::path::Path;

pub(crate) const MIB: u64 = 1 << 20;

/// One measured time.
#[derive(Clone)]
pub(crate) struct Case {
    /// Who measured it. A site is left out of the fit as a whole.
    pub(crate) site: String,
    pub(crate) source: String,
    /// What was measured, in a few words.
    pub(crate) system: String,
    pub(crate) presets: Vec<String>,
    pub(crate) kind: Kind,
    /// A system that falls far short of its data sheet counts in the errors, but not in a fit.
    pub(crate) is_fitted: bool,
    measured_s: f64,
    scenario: Scenario,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Collective(Row),
    Step { has_experts: bool },
}

/// A row of an nccl-tests table.
#[derive(Clone)]
pub(crate) struct Row {
    /// The table's number.
    pub(crate) table: usize,
    pub(crate) op: String,
    pub(crate) size: u64,
}

/// The engine level of a simulation.
#[derive(Clone, Copy)]
pub(crate) enum Level {
    /// What a user gets.
    Auto,
    /// Quick enough for the thousands of runs of a fit: flows, or a step's closed form.
    Quick,
}

impl Case {
    /// The logarithm of the simulated time over the measured one.
    pub(crate) fn gap(&self, constants: &Constants, level: Level) -> Result<f64> {
        let mut scenario = self.scenario.clone();
        for constant in constants.used_by(&self.presets) {
            scenario.set(&constant.full_key(), &constant.text())?;
        }
        let time_s = match (level, &self.kind) {
            (Level::Auto, _) => scenario.simulate()?.time_s,
            (Level::Quick, Kind::Step { .. }) => scenario.estimate()?.time_s,
            (Level::Quick, Kind::Collective(_)) => {
                scenario.set("engine.level", "flow")?.simulate()?.time_s
            }
        };
        Ok((time_s / self.measured_s).ln())
    }

    /// How much it counts in a fit. Small sizes say more of how a test was launched than of NCCL.
    pub(crate) fn weight(&self) -> f64 {
        match self.kind {
            _ if !self.is_fitted => 0.0,
            Kind::Collective(Row { size, .. }) if size >= 64 * MIB => 1.0,
            Kind::Collective(Row { size, .. }) if size >= MIB => 0.25,
            Kind::Collective(Row { size, .. }) if size >= MIB / 16 => 0.1,
            Kind::Collective(_) => 0.0,
            Kind::Step { .. } => 1.0,
        }
    }
}

fn scenario_of(presets: &[String], settings: &str) -> Result<Scenario> {
    let mut scenario = Scenario::from_toml(&format!("include = {presets:?}"))?;
    for setting in settings.split_whitespace() {
        let (key, value) = setting.split_once('=').ok_or("a setting lacks its `=`")?;
        scenario.set(key, value)?;
    }
    Ok(scenario)
}

pub(crate) fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

#[derive(Deserialize)]
struct TableRecord {
    site: String,
    system: String,
    op: String,
    presets: String,
    settings: String,
    source: String,
    not_fitted_because: String,
    microseconds_by_bytes: String,
}

/// A case for each row of each nccl-tests table.
pub(crate) fn read_collectives(path: &Path) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (table, record) in csv::Reader::from_path(path)?.deserialize().enumerate() {
        let record: TableRecord = record?;
        let presets = words(&record.presets);
        for row in record.microseconds_by_bytes.split_whitespace() {
            let (size, micros) = row.split_once(':').ok_or("a row lacks its `:`")?;
            let mut scenario = scenario_of(&presets, &record.settings)?;
            scenario.set("workload.op", &record.op)?;
            scenario.set("workload.size", size)?;
            cases.push(Case {
                site: record.site.clone(),
                source: record.source.clone(),
                presets: presets.clone(),
                system: record.system.clone(),
                kind: Kind::Collective(Row {
                    table,
                    op: record.op.clone(),
                    size: size.parse()?,
                }),
                is_fitted: record.not_fitted_because.is_empty(),
                measured_s: micros.parse::<f64>()? * 1e-6,
                scenario,
            });
        }
    }
    Ok(cases)
}

#[derive(Deserialize)]
struct StepRecord {
    publisher: String,
    system: String,
    kind: String,
    presets: String,
    /// The keys of `workload` stand without their table's name.
    settings: String,
    source: String,
    seconds: f64,
}

pub(crate) fn read_steps(path: &Path) -> Result<Vec<Case>> {
    let is_in_full = |setting: &str| setting.starts_with("fabric.") || setting.starts_with("node.");
    let in_full = |setting: &str| match is_in_full(setting) {
        true => format!(" {setting}"),
        false => format!(" workload.{setting}"),
    };
    let mut cases = Vec::new();
    for record in csv::Reader::from_path(path)?.deserialize() {
        let record: StepRecord = record?;
        let presets = words(&record.presets);
        let settings: String = record.settings.split_whitespace().map(in_full).collect();
        cases.push(Case {
            site: record.publisher,
            source: record.source,
            system: record.system,
            kind: Kind::Step {
                has_experts: record.kind == "experts",
            },
            is_fitted: true,
            measured_s: record.seconds,
            scenario: scenario_of(&presets, &format!("workload.kind=training{settings}"))?,
            presets,
        });
    }
    Ok(cases)
}
