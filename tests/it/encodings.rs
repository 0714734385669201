//! Every kind of text file is read as UTF-8, and one that is not earns a warning that names it.

use crate::common::{assert_fails, fabricsim};
use serde_json::Value;
use std::process::Output;

const PAIR: &str = "node.nic_bandwidth = '400Gbps'\n\
                    fabric = { nodes = 2, latency = '2 µs' }\n\
                    workload.size = '1MiB'\n";
/// The comment `# café` in Windows-1252.
const STRAY_COMMENT: &[u8] = b"# caf\xe9\n";

/// Runs `fabricsim ARGS` in a folder that holds `files`.
fn call_with(files: &[(&str, &[u8])], args: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    fabricsim(folder.path()).args(args).output().unwrap()
}

fn with_stray_comment(text: &str) -> Vec<u8> {
    [STRAY_COMMENT, text.as_bytes()].concat()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[track_caller]
fn assert_warns_once(output: &Output, file: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{message}");
    let is_advice = |line: &&str| line.contains(file) && line.contains("save it as UTF-8");
    assert_eq!(message.lines().filter(is_advice).count(), 1, "{message}");
}

#[test]
fn the_encoding_of_a_scenario_does_not_change_its_result() {
    let run = |bytes: &[u8]| call_with(&[("pair.toml", bytes)], &["run", "pair.toml", "--json"]);
    let json = |output: &Output| serde_json::from_slice::<Value>(&output.stdout).unwrap();
    let plain = json(&run(PAIR.as_bytes()));

    let marked = format!("\u{feff}{PAIR}");
    assert_eq!(json(&run(marked.as_bytes())), plain);
    assert_eq!(json(&run(&utf16(&marked))), plain);

    let output = run(&with_stray_comment(PAIR));
    assert_warns_once(&output, "pair.toml");
    let result = json(&output);
    assert_eq!(result["time_s"], plain["time_s"]);
    assert!(result["warnings"].to_string().contains("save it as UTF-8"));
}

#[test]
fn utf16_without_its_mark_is_refused() {
    let output = call_with(&[("pair.toml", &utf16(PAIR))], &["run", "pair.toml"]);
    assert_fails(&output, 2, &["pair.toml", "save it as UTF-8"]);
}

#[test]
fn a_broken_byte_in_a_value_is_an_error() {
    for scenario in [
        &b"include = 'caf\xe9.toml'"[..],
        b"fabric.latency = '\x962us'",
    ] {
        let output = call_with(&[("top.toml", scenario)], &["show", "top.toml"]);
        assert_fails(&output, 2, &["top.toml:1", "save the file as UTF-8"]);
    }
}

#[test]
fn an_included_file_is_named() {
    let top = b"include = ['pair.toml', 'pair.toml']";
    let pair = with_stray_comment(PAIR);
    let output = call_with(
        &[("top.toml", top), ("pair.toml", &pair)],
        &["show", "top.toml"],
    );
    assert_warns_once(&output, "pair.toml");
}

#[test]
fn a_file_that_only_one_variant_includes_is_named() {
    let variants = "[[variant]]\nname = 'a'\n[[variant]]\nname = 'b'\ninclude = 'seed.toml'\n";
    let top = format!("{PAIR}{variants}");
    let seed = with_stray_comment("seed = 2");
    let output = call_with(
        &[("top.toml", top.as_bytes()), ("seed.toml", &seed)],
        &["sweep", "top.toml", "--out", "results"],
    );
    assert_warns_once(&output, "seed.toml");
}

#[test]
fn a_model_config_is_named() {
    let top = b"include = 'dgx-a100'\n[workload]\nkind = 'training'\nmodel = 'tiny.json'\n\
                sequence = 32\nglobal_batch = 1024";
    let config = b"{\"model_type\": \"gpt2\", \"author\": \"Ren\xe9\", \"n_layer\": 2,
                   \"n_embd\": 64, \"n_head\": 2, \"n_positions\": 32, \"vocab_size\": 100}";
    let output = call_with(
        &[("top.toml", top), ("tiny.json", config)],
        &["show", "top.toml"],
    );
    assert_warns_once(&output, "tiny.json");
}

#[test]
fn a_topology_file_is_named() {
    let topology = with_stray_comment("SwitchName=leaf Nodes=host[1-4]\n");
    let output = call_with(
        &[("topology.conf", &topology)],
        &["import", "topology.conf"],
    );
    assert_warns_once(&output, "topology.conf");
}

#[test]
fn a_log_is_named() {
    let pair = ("pair.toml", PAIR.as_bytes());
    let bench = call_with(&[pair], &["bench", "pair.toml", "-b", "64M", "-e", "128M"]);
    let log = [STRAY_COMMENT, &bench.stdout].concat();
    let output = call_with(
        &[pair, ("run.log", &log)],
        &["accept", "pair.toml", "run.log"],
    );
    assert_warns_once(&output, "run.log");
}
