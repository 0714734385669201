use super::*;
use crate::scenario::Scenario;
use crate::units::{Duration, Rate, Share};
use std::fs;

#[track_caller]
fn scenario_of(text: &str) -> Scenario {
    let draft = Draft::from_text("a.toml", text).unwrap();
    draft.resolve().unwrap().scenario
}

fn error_of(text: &str) -> String {
    Draft::from_text("a.toml", text)
        .and_then(|draft| draft.resolve())
        .unwrap_err()
        .to_string()
}

#[test]
fn later_includes_then_the_file_then_set_win() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("parts")).unwrap();
    fs::write(
        folder.path().join("parts/a.toml"),
        "seed = 2\nrepeats = 2\n[fabric]\nnodes = 2\nlatency = '2us'",
    )
    .unwrap();
    fs::write(
        folder.path().join("parts/b.toml"),
        "include = 'a.toml'\nseed = 3\nrepeats = 3\nfabric.nodes = 3",
    )
    .unwrap();
    fs::write(
        folder.path().join("top.toml"),
        "include = ['h100', 'parts/b.toml']\nrepeats = 4\nfabric.nodes = 4",
    )
    .unwrap();
    let mut draft = Draft::open(folder.path().join("top.toml")).unwrap();
    draft.set("fabric.nodes", "5").unwrap();
    let scenario = draft.resolve().unwrap().scenario;
    assert_eq!(scenario.seed, 3);
    assert_eq!(scenario.repeats, 4);
    assert_eq!(scenario.fabric.nodes, 5);
    assert_eq!(scenario.fabric.latency, Duration::from_micros(2));
    assert_eq!(scenario.node.nic_bandwidth, Some(Rate(50e9)));
}

#[test]
fn a_key_without_an_index_means_the_first_entry() {
    let mut draft = Draft::from_text(
        "a",
        "[[impairment]]\nlatency = '1us'\n[[impairment]]\non = 'ingress'",
    )
    .unwrap();
    draft.set("impairment.loss", "1%").unwrap();
    draft.set("impairment.2.loss", "0.5").unwrap();
    let losses: Vec<Share> = draft
        .resolve()
        .unwrap()
        .scenario
        .impairments
        .iter()
        .map(|i| i.loss)
        .collect();
    assert_eq!(losses, [Share(0.01), Share(0.0), Share(0.5)]);
    assert!(
        draft
            .set("impairment.9.loss", "0")
            .unwrap_err()
            .to_string()
            .contains("use 0 to 3")
    );
}

#[test]
fn errors_name_the_line_and_the_fix() {
    for (text, expected) in [
        (
            "[node]\n\nnic_bandwith = '1Gbps'",
            "a.toml:3: node.nic_bandwith: unknown key `nic_bandwith`; did you mean \
             `nic_bandwidth`?",
        ),
        (
            "[fabric]\nloss = 0.1",
            "a.toml:2: fabric.loss: unknown key `loss`; did you mean `impairment.loss`?",
        ),
        (
            "[[impairment]]\n[[impairment]]\nloss = '150%'",
            "a.toml:3: impairment.1.loss: `150%` is over 100%",
        ),
        (
            "[impairment]\njitter = { men = '1us' }",
            "a.toml:2: impairment.jitter: unknown key `men`; did you mean `mean`?",
        ),
        (
            "\nfabric = { nodes = 0 }",
            "a.toml:2: fabric.nodes: 0 is out of range",
        ),
        (
            "fabric.nodes = -4",
            "got integer `-4`; write a whole number",
        ),
        ("fabric.kind = 'fat-tre'", "did you mean `fat-tree`?"),
        ("[workload]\nsize = 1GiB", "a.toml:2: not valid TOML"),
        ("[node]\nseed = 3", "top of the file"),
        (
            "include = 'dgx-h10'",
            "a.toml:1: `dgx-h10` is neither a file nor a built-in scenario; did you mean \
             `dgx-h100`?",
        ),
        ("format = 2", "install a newer one"),
        ("workload.ranks = '0-4000000000'", "past the limit"),
    ] {
        assert!(error_of(text).contains(expected), "{}", error_of(text));
    }
}

#[test]
fn prompts_and_fences_around_a_scenario_are_passed_over_and_lines_keep_their_numbers() {
    for above in [
        "```toml",
        "$ cat cluster.toml",
        "[me@login1 ~]$ cat cluster.toml",
        "PS C:\\> type cluster.toml",
    ] {
        let pasted = format!("{above}\ninclude = 'dgx-a100'\nseed = 7\n```\nme@login1:~$");
        assert_eq!(scenario_of(&pasted).seed, 7);
        assert!(error_of(&pasted.replace("seed", "sede")).contains(":3"));
    }
    assert!(error_of("seed 7\ninclude = 'dgx-a100'").contains("put # before a title"));
}

#[test]
fn an_include_cycle_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.toml"), "include = 'b.toml'").unwrap();
    fs::write(folder.path().join("b.toml"), "include = './a.toml'").unwrap();
    let message = Draft::open(folder.path().join("a.toml"))
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("b.toml:1") && message.contains("a.toml includes itself"),
        "{message}"
    );
}

#[test]
fn only_the_users_idle_settings_earn_a_warning() {
    let mut draft = Draft::open("dgx-h100").unwrap();
    draft.set("fabric.kind", "Ring").unwrap();
    assert_eq!(draft.resolve().unwrap().warnings, [""; 0]);
    draft.set("fabric.oversubscription", "2:1").unwrap();
    assert_eq!(
        draft.resolve().unwrap().warnings,
        ["fabric.oversubscription has no effect: fabric.kind is ring"]
    );
}

#[test]
fn a_broken_byte_is_harmless_in_a_comment_and_an_error_elsewhere() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.toml");
    let open = |line: &[u8]| {
        fs::write(
            &path,
            [b"node.nic_bandwidth = '400Gb/s'\r\n", line].concat(),
        )
        .unwrap();
        Draft::open(&path).and_then(|draft| draft.resolve())
    };
    let Resolved { scenario, warnings } = open(b"seed = 7 # caf\xe9").unwrap();
    assert_eq!(scenario.seed, 7);
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert!(warnings[0].contains("UTF-8"));

    // In Windows-1252, 0xa0 is the no-break space and 0xb5 is µ.
    for (line, key) in [
        (&b"fabric.latency = '2\xa0s'"[..], "fabric.latency"),
        (b"fabric = { latency = '2\xb5s' }", "fabric.latency"),
        (b"fabric.hosts = ['a', 'Z\xfcrich']", "fabric.hosts"),
        (b"workload = [{}, { name = '\xe9' }]", "workload.1.name"),
        (b"'se\xe9d' = 7", "se\u{fffd}d"),
        (b"seed\xa0= 7", "seed"),
    ] {
        let message = open(line).unwrap_err().to_string();
        for part in ["old.toml:2", key, "save the file as UTF-8"] {
            assert!(message.contains(part), "{message}");
        }
    }
}

#[test]
fn every_builtin_resolves_and_reads_back_as_it_is_shown() {
    for builtin in builtin::all() {
        assert!(!builtin.description().is_empty(), "{}", builtin.name);
        let scenario: Scenario = Draft::open(builtin.name)
            .unwrap()
            .resolve()
            .unwrap()
            .scenario;
        let shown = toml::to_string(&scenario).unwrap();
        assert_eq!(scenario_of(&shown), scenario, "{shown}");
    }
}
