//! Importing a cluster's files, checking its logs, and calibrating to them.

mod accept;
mod calibrate;
mod damage;
mod formats;
mod hosts;
mod import;
mod logs;
mod verdicts;

use crate::common::{call, fabricsim};
use serde_json::Value;
use std::process::Output;

/// The cluster that the logs in `files` are of.
const TWO_BY_TWO: &str =
    "include = 'dgx-a100'\nnode = { gpus = 2, pcie_switches = 2 }\nfabric.nodes = 2\n";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/tests/it/clusters/files/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// Runs `fabricsim COMMAND file0 file1 ... ARGS`.
fn with_files(command: &str, files: &[&str], args: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let names: Vec<String> = (0..files.len())
        .map(|index| format!("file{index}"))
        .collect();
    names
        .iter()
        .zip(files)
        .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let limit = std::time::Duration::from_secs(300);
    fabricsim(folder.path())
        .arg(command)
        .args(names)
        .args(args)
        .timeout(limit)
        .output()
        .unwrap()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The JSON of `accept`, whose exit status must agree with its verdict.
#[track_caller]
fn acceptance(scenario: &str, log: &str, args: &[&str]) -> Value {
    let output = with_files("accept", &[scenario, log], &[args, &["--json"]].concat());
    let Ok(result) = serde_json::from_slice::<Value>(&output.stdout) else {
        panic!("{}", String::from_utf8_lossy(&output.stderr));
    };
    assert_eq!(
        output.status.code(),
        Some(i32::from(result["passed"] == false))
    );
    result
}

/// What nccl-tests would print, from 1 KiB to 256 MiB, on the scenario with these settings.
#[track_caller]
fn simulated_log(scenario: &str, settings: &[&str]) -> String {
    let sets = settings.iter().flat_map(|setting| ["--set", setting]);
    printed(call(
        "bench",
        scenario,
        &["-b", "1K", "-e", "256M", "-f", "4"]
            .into_iter()
            .chain(sets)
            .collect::<Vec<_>>(),
    ))
}

/// One key of each entry of a list.
fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|entry| &entry[key])
        .collect()
}
