//! Scenarios without a TOML file: JSON, standard input and the calculator's flags.

use crate::common::{ask, assert_fails, assert_near, call, fabricsim, number};
use serde_json::Value;
use std::process::Output;

const TOML: &str = "include = 'dgx-h100'\nfabric.nodes = 2\nworkload = [{ size = '1MiB' }]";
const JSON: &str = r#"{"include": "dgx-h100", "within": null,
    "fabric": {"nodes": 2.0}, "workload": [{"size": "1MiB"}]}"#;

fn piped(arguments: &str, input: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let mut command = fabricsim(folder.path());
    command
        .args(arguments.split(' '))
        .write_stdin(input)
        .output()
        .unwrap()
}

fn json(arguments: &str, input: &str) -> Value {
    serde_json::from_slice(&piped(&format!("{arguments} --json"), input).stdout).unwrap()
}

#[test]
fn json_and_standard_input_give_the_files_result() {
    let wanted = ask("run", TOML, &[]);
    assert_eq!(ask("run", JSON, &[]), wanted);
    for text in [TOML, JSON] {
        assert_eq!(json("run -", &format!("\u{feff}{text}\r\n")), wanted);
    }
}

#[test]
fn mistakes_in_json_are_named() {
    for (wrong, words) in [
        (JSON.replace("2.0}", "2,}"), ["scenario.toml:2", "trailing"]),
        (JSON.replace("nodes", "nodse"), ["fabric.nodse", "`nodes`"]),
        (
            JSON.replace("within", "fabric"),
            ["scenario.toml:2", "`fabric` stands twice"],
        ),
    ] {
        assert_fails(&call("run", &wrong, &[]), 2, &words);
    }
}

#[test]
fn an_empty_pipe_is_no_scenario() {
    assert_fails(&piped("run -", "\n"), 2, &["standard input", "empty"]);
}

#[test]
fn standard_input_is_read_once() {
    assert_eq!(json("compare - --with seed=1", TOML)["ratio"], 1.0);
    for arguments in ["compare - -", "accept - -", "calibrate - -"] {
        assert_fails(&piped(arguments, TOML), 2, &["twice"]);
    }
}

#[test]
fn the_calculators_flags_need_no_file() {
    let flags = "estimate --parameters 1B --precision fp32 --gpus 4 --bandwidth 10GB/s \
                 --latency 1ms --flops 100TFLOPS --tokens 1000 --price 3.6";
    let step = &json(flags, "")["training"];
    // The compute is 6 × 1e9 × 1000 FLOPs, and the ring has 6 steps of 1 GB.
    let step_s = 0.06 + 6.0 * (0.1 + 1e-3);
    assert_near(number(&step["step_s"]), step_s, 1e-9);
    assert_near(number(&step["cost_per_million_tokens"]), step_s, 1e-9);

    let note = piped("estimate --gpus 4", "").stderr;
    assert!(String::from_utf8_lossy(&note).contains("assuming --parameters 7B --bandwidth"));
    assert_fails(
        &piped("estimate --bandwidth 400", ""),
        2,
        &["--bandwidth 400", "unit"],
    );
    assert_fails(
        &piped("estimate dgx-h100 --gpus 4", ""),
        2,
        &["cannot be used with"],
    );
}
