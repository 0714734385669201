//! Sweeps, comparisons, explanations and reports.

mod answers;
mod critical_path;
mod experiments;
mod files;
mod outputs;
mod slurm;
mod sweep;
mod sweep_views;

use crate::common::fabricsim;
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Output;

const BASE: &str = r#"
repeats = 6
node = { nic_bandwidth = "400Gbps" }
fabric = { kind = "fat-tree", nodes = 16, leaf_downlinks = 4, latency = "1us" }
impairment = { jitter = "2us" }
workload = { size = "4MiB", placement = "random" }
"#;

/// Nine points, of which the three that lose everything fail.
fn grid() -> String {
    format!(
        "{BASE}[sweep]\n'fabric.oversubscription' = [1, '2:1', 4]\nimpairment.loss = [0, '0.1%', 1]\n"
    )
}

type Row = HashMap<String, String>;

/// A folder with `scenario.toml` in it.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new(scenario: &str) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("scenario.toml", scenario);
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    #[track_caller]
    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn rows(&self, name: &str) -> Vec<Row> {
        csv::Reader::from_path(self.path(name))
            .unwrap()
            .deserialize()
            .map(Result::unwrap)
            .collect()
    }

    /// `line` is split at its spaces.
    fn call(&self, line: &str) -> Output {
        fabricsim(self.0.path())
            .args(line.split(' '))
            .output()
            .unwrap()
    }

    fn spawn(&self, line: &str) -> std::process::Child {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_fabricsim"));
        let piped = std::process::Stdio::piped;
        command
            .current_dir(self.0.path())
            .args(line.split(' '))
            .stdout(piped())
            .stderr(piped())
            .spawn()
            .unwrap()
    }

    #[track_caller]
    fn ask(&self, line: &str) -> Value {
        let (command, rest) = line.split_once(' ').unwrap_or((line, ""));
        let output = self.call(format!("{command} --json {rest}").trim_end());
        assert!(
            output.status.success(),
            "{line}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

#[track_caller]
fn column(rows: &[Row], name: &str) -> Vec<f64> {
    rows.iter().map(|row| row[name].parse().unwrap()).collect()
}

fn files_in(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = folder
        .read_dir()
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    let mut paths: Vec<PathBuf> = paths
        .filter(|path| path.extension().is_some_and(|own| own == ending))
        .collect();
    paths.sort();
    paths
}
