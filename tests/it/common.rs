//! Helpers for all tests.

use serde_json::Value;
use std::process::Output;

/// The binary, started in `folder`.
pub(crate) fn fabricsim(folder: &std::path::Path) -> assert_cmd::Command {
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_fabricsim"));
    command.current_dir(folder);
    command
}

/// Runs `fabricsim COMMAND scenario.toml ARGS` in an empty folder.
pub(crate) fn call(command: &str, scenario: &str, args: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("scenario.toml"), scenario).unwrap();
    fabricsim(folder.path())
        .args([command, "scenario.toml"])
        .args(args)
        .output()
        .unwrap()
}

/// The JSON of a command that must succeed.
#[track_caller]
pub(crate) fn ask(command: &str, scenario: &str, args: &[&str]) -> Value {
    let output = call(command, scenario, &[args, &["--json"]].concat());
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Simulates through the library, with `settings` such as `"fabric.nodes=4"`.
pub(crate) fn try_run(scenario: &str, settings: &[&str]) -> Result<Value, fabricsim::Error> {
    let mut scenario = fabricsim::Scenario::from_toml(scenario)?;
    for (key, value) in settings
        .iter()
        .map(|setting| setting.split_once('=').unwrap())
    {
        scenario.set(key, value)?;
    }
    Ok(serde_json::from_str(&scenario.simulate()?.to_json()).unwrap())
}

#[track_caller]
pub(crate) fn run(scenario: &str, settings: &[&str]) -> Value {
    match try_run(scenario, settings) {
        Ok(result) => result,
        Err(error) => panic!("{error}\n{scenario}\n{settings:?}"),
    }
}

#[track_caller]
pub(crate) fn seconds(scenario: &str, settings: &[&str]) -> f64 {
    number(&run(scenario, settings)["time_s"])
}

/// Whether the run took the shortcut of this name.
pub(crate) fn uses(result: &Value, shortcut: &str) -> bool {
    result["engine"]["shortcuts"]
        .as_array()
        .unwrap()
        .iter()
        .any(|name| name == shortcut)
}

#[track_caller]
pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

#[track_caller]
pub(crate) fn assert_near(got: f64, want: f64, share: f64) {
    assert!(
        (got - want).abs() <= share * want.abs(),
        "got {got}, want {want} within {share}"
    );
}

#[track_caller]
pub(crate) fn assert_fails(output: &Output, status: i32, words: &[&str]) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{message}");
    assert!(
        words.iter().all(|word| message.contains(word)),
        "{message} lacks one of {words:?}"
    );
}

/// Like the functions above, at the chunk level unless the test names a level. Left to `auto`, most
/// small scenarios would take packets, and the chunk level would go untested.
pub(crate) mod chunks {
    use serde_json::Value;

    #[track_caller]
    pub(crate) fn run(scenario: &str, settings: &[&str]) -> Value {
        if scenario.contains("level =") {
            return super::run(scenario, settings);
        }
        super::run(scenario, &[&["engine.level=chunk"], settings].concat())
    }

    #[track_caller]
    pub(crate) fn seconds(scenario: &str, settings: &[&str]) -> f64 {
        super::number(&run(scenario, settings)["time_s"])
    }
}
