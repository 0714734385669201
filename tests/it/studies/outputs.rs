//! Outputs that would replace each other, and the files that a killed sweep leaves.

use super::{Desk, files_in};
use crate::common::assert_fails;

const RING: &str = "\
node.nic_bandwidth = '200Gbps'
fabric = { kind = 'ring', nodes = 4 }
workload.size = '1MiB'
";

fn sweep_desk() -> Desk {
    Desk::new(&format!("{RING}sweep.seed = [1, 2]"))
}

#[track_caller]
fn assert_clash(desk: &Desk, line: &str, flags: &str) {
    let output = desk.call(line);
    assert_fails(&output, 2, &["would be written by both", flags]);
    assert!(output.stdout.is_empty(), "{line} did its work");
}

#[test]
fn two_outputs_of_a_run_on_one_path_are_refused() {
    let desk = Desk::new(RING);
    desk.write("folder/notes.txt", "mine");
    for spelling in ["x", "./x", "folder/../x"] {
        let line = format!("run scenario.toml --html x --timeline {spelling}");
        assert_clash(&desk, &line, "--html and --timeline");
    }
    assert!(!desk.path("x").exists());

    let line = "run scenario.toml --out out --html out/links.csv";
    assert_clash(&desk, line, "--out and --html");
    let line = "run scenario.toml --out ./out/ --timeline out/messages.csv";
    assert_clash(&desk, line, "--out and --timeline");
    assert!(files_in(&desk.path("out"), "csv").is_empty());

    desk.ask("run scenario.toml --out out --html out/x --timeline x");
    assert_ne!(desk.read("out/x"), desk.read("x"));
}

#[cfg(unix)]
#[test]
fn links_hide_no_clash_and_a_device_takes_two_outputs() {
    use std::os::unix::fs::symlink;
    let desk = Desk::new(RING);
    desk.write("folder/x", "old");
    symlink("folder", desk.path("alias")).unwrap();
    symlink("folder/x", desk.path("link")).unwrap();
    for paths in [
        "folder/new --timeline alias/new",
        "folder/x --timeline link",
    ] {
        let line = format!("run scenario.toml --html {paths}");
        assert_clash(&desk, &line, "--html and --timeline");
    }
    assert_eq!(desk.read("folder/x"), "old");
    desk.ask("run scenario.toml --html /dev/null --timeline /dev/null");
}

#[test]
fn a_sweeps_page_may_not_replace_its_other_files() {
    let desk = sweep_desk();
    for page in [
        "out/results.csv",
        "./out/report.html",
        "out/points/../time.svg",
        "out/points/format",
    ] {
        let line = format!("sweep scenario.toml --out out --html {page}");
        assert_clash(&desk, &line, "--out and --html");
    }
    assert!(files_in(&desk.path("out/points"), "json").is_empty());

    desk.ask("sweep scenario.toml --out out --html out/copy.html");
    assert_eq!(desk.read("out/copy.html"), desk.read("out/report.html"));
}

#[test]
fn a_resumed_sweep_removes_the_unfinished_files_of_a_killed_one_and_no_others() {
    let abandoned = [
        "out/points/.fabricsim-unfinished-sweep-a1b2c3",
        "out/.fabricsim-unfinished-sweep-a1b2c3",
        // Release 0.1 named them so.
        "out/points/.fabricsim-unfinished-a1b2c3",
    ];
    let being_written = "out/points/.fabricsim-unfinished-sweep-d4e5f6";
    let of_another_command = "out/.fabricsim-unfinished-a1b2c3";
    let kept = [being_written, of_another_command, "out/.notes"];

    let desk = sweep_desk();
    desk.ask("sweep scenario.toml --out out --shard 0/2");
    for name in abandoned.iter().chain(&kept) {
        desk.write(name, "half");
    }
    let mut options = std::fs::File::options();
    let writer = options.write(true).open(desk.path(being_written)).unwrap();
    writer.lock().unwrap();

    // A shard that does not merge touches none, since others may be at work on other machines.
    desk.ask("sweep scenario.toml --out out --shard 0/2");
    assert!(abandoned.iter().all(|name| desk.path(name).exists()));

    assert_eq!(desk.ask("sweep scenario.toml --out out")["reused"], 1);
    for name in abandoned {
        assert!(!desk.path(name).exists(), "{name} is left");
    }
    for name in kept {
        assert_eq!(desk.read(name), "half");
    }

    writer.unlock().unwrap();
    desk.ask("sweep scenario.toml --out out --shard 1/2");
    assert!(!desk.path(being_written).exists());
}
