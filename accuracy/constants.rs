//! The fitted constants, whose values live in the presets.

use crate::Result;
use crate::case::words;
use regex::{NoExpand, Regex};
use serde::Deserialize;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Deserialize)]
struct Record {
    key: String,
    set_in: String,
    used_by: String,
    unit: String,
    prior: f64,
    doubt: f64,
}

#[derive(Clone)]
pub(crate) struct Constant {
    /// Its key in `[tuning]`.
    pub(crate) key: String,
    /// The presets whose files state it.
    pub(crate) set_in: Vec<String>,
    /// Those, and the presets that include them.
    used_by: Vec<String>,
    unit: String,
    /// What it would be taken for without any measurement.
    pub(crate) prior: f64,
    /// By about what share that may be off.
    pub(crate) doubt: f64,
    pub(crate) value: f64,
}

/// The decimals that give a value three digits.
fn decimals(value: f64) -> i32 {
    (2 - value.log10().floor() as i32).max(0)
}

impl Constant {
    pub(crate) fn full_key(&self) -> String {
        format!("tuning.{}", self.key)
    }

    /// Its value as a preset writes it, to three digits.
    pub(crate) fn text(&self) -> String {
        format!(
            "{:.*}{}",
            decimals(self.value) as usize,
            self.value,
            self.unit
        )
    }

    /// A value as it is once a preset has written it.
    pub(crate) fn rounded(value: f64) -> f64 {
        let scale = 10f64.powi(decimals(value));
        (value * scale).round() / scale
    }

    pub(crate) fn most(&self) -> f64 {
        if self.unit == "%" { 100.0 } else { f64::MAX }
    }

    pub(crate) fn is_used_by(&self, presets: &[String]) -> bool {
        presets.iter().any(|preset| self.used_by.contains(preset))
    }

    /// Finds its line in a preset, up to the end of the value.
    fn line(&self) -> Result<Regex> {
        let pattern = self.assignment(&format!(r"([\d.]+){}", self.unit));
        Ok(Regex::new(&format!("(?m)^{pattern}"))?)
    }

    /// A value with a unit stands in quotes.
    fn assignment(&self, value: &str) -> String {
        let name = self.key.rsplit('.').next().unwrap_or_default();
        let quote = if self.unit.is_empty() { "" } else { "\"" };
        format!("{name} = {quote}{value}{quote}")
    }
}

#[derive(Clone)]
pub(crate) struct Constants {
    pub(crate) list: Vec<Constant>,
    presets: PathBuf,
}

impl Constants {
    pub(crate) fn read(path: &Path, presets: &Path) -> Result<Self> {
        let mut list = Vec::new();
        for record in csv::Reader::from_path(path)?.deserialize() {
            let record: Record = record?;
            let mut constant = Constant {
                key: record.key,
                set_in: words(&record.set_in),
                used_by: words(&record.used_by),
                unit: record.unit,
                prior: record.prior,
                doubt: record.doubt,
                value: record.prior,
            };
            let preset = &constant.set_in[0];
            let text = fs::read_to_string(presets.join(format!("{preset}.toml")))?;
            let found = constant.line()?.captures(&text);
            let found = found.ok_or_else(|| format!("{preset} lacks {}", constant.key))?;
            constant.value = found[1].parse()?;
            list.push(constant);
        }
        Ok(Self {
            list,
            presets: presets.to_owned(),
        })
    }

    pub(crate) fn used_by(&self, presets: &[String]) -> impl Iterator<Item = &Constant> {
        self.list
            .iter()
            .filter(|constant| constant.is_used_by(presets))
    }

    /// Puts the values into the presets' files.
    pub(crate) fn write(&self) -> Result<()> {
        for constant in &self.list {
            let line = constant.assignment(&constant.text());
            for preset in &constant.set_in {
                let path = self.presets.join(format!("{preset}.toml"));
                let text = fs::read_to_string(&path)?;
                fs::write(&path, &*constant.line()?.replace(&text, NoExpand(&line)))?;
            }
        }
        Ok(())
    }
}
