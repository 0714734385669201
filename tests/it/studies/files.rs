//! The page, timeline and tables of `run`.

use super::{Desk, column};
use crate::common::{assert_fails, assert_near, number};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

const RING: &str = "node.nic_bandwidth = '1GB/s'\nfabric = { nodes = 4, hosts = ['=a', '<b>', 'c', 'd'] }\n\
                    workload = { size = '4MB', name = '<b>tag</b>' }";
const INCAST: &str = "node.nic_bandwidth = '1GB/s'\nfabric.nodes = 5\nworkload = { kind = 'flows', pattern = 'incast', size = '1MB' }";

#[test]
fn the_page_stands_alone_and_keeps_names_as_text() {
    let desk = Desk::new(RING);
    assert_eq!(
        desk.ask("run scenario.toml --html page.html"),
        desk.ask("run scenario.toml")
    );
    let page = desk.read("page.html");
    assert!(!page.contains("<b>") && page.contains("&lt;b&gt;"));
    assert!(!page.contains("src=") && !page.contains("href=") && !page.contains("url("));
    let parts = [
        "It takes 6",
        "Where the time goes",
        "Load on the links",
        "each rank finished",
        "Step 3 of 6, reduce-scatter",
        "Step 4 of 6, all-gather",
        "resolved scenario",
    ];
    let places = parts.map(|part| page.find(part).unwrap_or_else(|| panic!("no `{part}`")));
    assert!(places.is_sorted());
}

#[test]
fn the_tables_account_for_every_byte() {
    let desk = Desk::new(RING);
    let result = desk.ask("run scenario.toml --out tables --repeats 3");
    assert_eq!(
        column(&desk.rows("tables/repeats.csv"), "time_s"),
        [number(&result["time_s"]); 3]
    );
    // Four ranks send 1 MB in each of six steps.
    assert_eq!(
        column(&desk.rows("tables/messages.csv"), "size_bytes"),
        [1e6; 24]
    );
    let mut links = desk.rows("tables/links.csv");
    links.retain(|link| link["tier"] == "NIC links");
    assert_eq!(column(&links, "carried_bytes"), [6e6; 8]);
    assert!(
        links
            .iter()
            .any(|link| link["link"].starts_with("'=a/nic0"))
    );
}

#[test]
fn an_incast_queue_grows_at_the_excess_rate() {
    let desk = Desk::new(INCAST);
    desk.ask("run scenario.toml --out tables --sample 500us --html page.html");
    let mut samples = desk.rows("tables/queues.csv");
    samples.retain(|sample| sample["link"] == "leaf0->node0/nic0");
    // Four senders fill it at 3 GB/s for 1 ms, and then it drains at 1 GB/s.
    let want = [1.5e6, 3e6, 2.5e6, 2e6, 1.5e6, 1e6];
    column(&samples[..6], "queue_bytes")
        .into_iter()
        .zip(want)
        .for_each(|(got, want)| assert_near(got, want, 0.04));
    assert!(
        desk.read("page.html")
            .contains("The deepest queue sampled was 3")
    );
}

#[test]
fn pauses_are_listed_and_drawn() {
    let desk = Desk::new(INCAST);
    desk.ask(
        "run scenario.toml --set fabric.buffer=200KB --set transport.flow_control=pfc --out tables --html page.html",
    );
    let samples = desk.rows("tables/queues.csv");
    let paused: HashSet<&String> = samples
        .iter()
        .filter(|row| row["paused"] == "true")
        .map(|row| &row["link"])
        .collect();
    assert!(
        paused.len() == 4 && paused.iter().all(|link| link.ends_with("->leaf0")),
        "{paused:?}"
    );
    assert!(desk.read("page.html").contains("of 4 seen paused"));
}

#[test]
fn the_timeline_has_every_message_and_no_track_overlaps() {
    let desk = Desk::new(RING);
    desk.ask("run scenario.toml --jitter 1ms --set impairment.on=ingress --timeline trace.json");
    let trace: Value = serde_json::from_str(&desk.read("trace.json")).unwrap();
    let slices: Vec<&Value> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == "X")
        .collect();
    assert_eq!(
        slices
            .iter()
            .filter(|slice| slice["args"]["bytes"] == 1_000_000)
            .count(),
        24
    );
    let mut ends = HashMap::new();
    for slice in slices {
        let end = ends.insert(
            slice["tid"].to_string(),
            number(&slice["ts"]) + number(&slice["dur"]),
        );
        assert!(end.unwrap_or(0.0) <= number(&slice["ts"]) + 1e-6);
    }
}

#[test]
fn bad_paths_are_refused_before_the_run() {
    // The run itself would fail, with another status.
    let desk = Desk::new(&format!("{RING}\nimpairment.loss = 1"));
    desk.write("mine/links.csv", "mine");
    for (flags, word) in [
        ("--html nowhere/page.html", "nowhere"),
        ("--timeline mine", "folder"),
        ("--html scenario.toml", "input"),
        ("--out mine", "links.csv"),
        ("--out scenario.toml", "scenario.toml"),
        ("--sample 1us", "--out"),
        ("--out tables --sample 0", "above zero"),
    ] {
        assert_fails(
            &desk.call(&format!("run scenario.toml {flags}")),
            2,
            &[word],
        );
    }
    assert_eq!(desk.read("mine/links.csv"), "mine");
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_one_step_of_the_ring_at_a_time() {
    let desk = Desk::new(RING);
    desk.ask("run scenario.toml --html page.html");
    let is_root = std::process::Command::new("id")
        .arg("-u")
        .output()
        .unwrap()
        .stdout
        == b"0\n";
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom";
    let mut chromium = std::process::Command::new("chromium");
    chromium
        .args(flags.split(' '))
        .args(is_root.then_some("--no-sandbox"));
    chromium.arg(format!(
        "--user-data-dir={}",
        desk.path("profile").display()
    ));
    let shown = chromium
        .arg(format!("file://{}", desk.path("page.html").display()))
        .output()
        .unwrap()
        .stdout;
    let shown = String::from_utf8_lossy(&shown);
    assert_eq!(shown.matches("<figure hidden").count(), 6, "{shown}");
    assert!(shown.contains("<div class=\"controls\">") && !shown.contains("<b>"));
}
