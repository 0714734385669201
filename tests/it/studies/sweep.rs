use super::{BASE, Desk, column, files_in, grid};
use crate::common::{assert_fails, assert_near, number};

const RING: &str = "node.nic_bandwidth = '200Gbps'\nfabric = { kind = 'ring', nodes = 8 }\nworkload.size = '14GB'\n";

#[test]
fn rows_come_in_the_order_written_and_a_failed_job_is_one() {
    let desk = Desk::new(&grid());
    let report = desk.ask("sweep scenario.toml --out out");
    assert_eq!(
        [&report["points"], &report["reused"], &report["failed"]],
        [9, 0, 3]
    );
    assert_eq!(report["best"]["fabric.oversubscription"], 1);
    let header = "fabric.oversubscription,impairment.loss,status,time_s,ci95_low_s,ci95_high_s,analytic_time_s,";
    assert!(desk.read("out/results.csv").starts_with(header));
    let rows = desk.rows("out/results.csv");
    assert_eq!(
        column(&rows, "fabric.oversubscription"),
        [1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 4.0, 4.0, 4.0]
    );
    assert_eq!(column(&rows, "impairment.loss")[..3], [0.0, 1e-3, 1.0]);
    assert!(rows[2]["status"].contains("node") && rows[2]["time_s"].is_empty());

    let alone = desk.ask("run scenario.toml --oversubscription 2 --loss 0.1%");
    assert_eq!(column(&rows[4..5], "time_s"), [number(&alone["time_s"])]);
    assert_eq!(
        column(&rows[4..5], "counters.link_losses"),
        [number(&alone["counters"]["link_losses"])]
    );
    // Four leaves, whose eight uplinks fill one spine.
    assert_eq!(rows[4]["switches"], "5");
    assert!(
        desk.read("out/report.html")
            .contains(&desk.read("out/time.svg"))
    );
}

#[test]
fn threads_shards_and_damage_change_nothing() {
    let desk = Desk::new(&grid());
    let sweep = |rest: &str| desk.ask(&format!("sweep scenario.toml --repeats 2 --out {rest}"));
    let same = |folder: &str| {
        ["results.csv", "report.html"]
            .iter()
            .all(|name| desk.read(&format!("{folder}/{name}")) == desk.read(&format!("one/{name}")))
    };
    sweep("one --jobs 1");
    sweep("four --jobs 4");
    assert_eq!(sweep("shards --shard 2/3")["missing"], 6);
    assert!(!desk.path("shards/results.csv").exists());
    let others = ["0/3", "1/3"].map(|shard| {
        desk.spawn(&format!(
            "sweep scenario.toml --repeats 2 --out shards --shard {shard}"
        ))
    });
    assert!(others.map(|shard| shard.wait_with_output().unwrap().status.success()) == [true; 2]);
    assert!(same("four") && same("shards"));

    std::fs::write(&files_in(&desk.path("shards/points"), "json")[0], "{\"fail").unwrap();
    assert_eq!(sweep("shards")["reused"], 8);
    assert!(same("shards"));
    assert_eq!(sweep("shards --size 1MiB")["reused"], 0);
}

#[test]
fn a_killed_sweep_resumes() {
    let desk = Desk::new(&grid());
    let mut child = desk.spawn("sweep scenario.toml --out killed --jobs 1");
    while files_in(&desk.path("killed/points"), "json").is_empty()
        && child.try_wait().unwrap().is_none()
    {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(number(&desk.ask("sweep scenario.toml --out killed")["reused"]) >= 1.0);
    desk.ask("sweep scenario.toml --out whole");
    assert_eq!(
        desk.read("killed/results.csv"),
        desk.read("whole/results.csv")
    );
}

#[test]
fn other_files_are_never_overwritten() {
    let desk = Desk::new(&format!("{RING}sweep.seed = [1, 2]"));
    for (folder, name) in [
        ("a", "results.csv"),
        ("b", "time.svg"),
        ("c", "points/mine.txt"),
        ("d", "points"),
    ] {
        desk.write(&format!("{folder}/{name}"), "mine");
        assert_fails(
            &desk.call(&format!("sweep scenario.toml --out {folder}")),
            2,
            &["not written by a sweep"],
        );
        assert_eq!(desk.read(&format!("{folder}/{name}")), "mine");
        assert_eq!(desk.path(folder).read_dir().unwrap().count(), 1);
    }
    desk.write("e/notes.txt", "mine");
    desk.ask("sweep scenario.toml --out e");
    desk.write("e/cost.svg", "mine");
    assert_fails(&desk.call("sweep scenario.toml --out e"), 2, &["cost.svg"]);
    assert_eq!(
        [desk.read("e/notes.txt"), desk.read("e/cost.svg")],
        ["mine"; 2]
    );
}

#[test]
fn variants_cross_the_lists_and_the_command_line_wins() {
    let variants = "[[variant]]\nname = '=plain'\n[[variant]]\nname = 'slow'\nnode.nic_bandwidth = '100Gbps'\n\
                    [[variant]]\nname = 'included'\ninclude = 'headers.toml'\n[sweep]\n'fabric.nodes' = [2, 8]";
    let desk = Desk::new(&format!("{RING}{variants}"));
    // The scenario's own rate stands above what a variant includes.
    desk.write(
        "headers.toml",
        "transport.header = 4096\nnode.nic_bandwidth = '1Gbps'",
    );
    desk.ask("sweep scenario.toml --out out");
    let rows = desk.rows("out/results.csv");
    assert_eq!(
        [&rows[0]["variant"], &rows[3]["variant"]],
        ["'=plain", "slow"]
    );
    for (got, want) in column(&rows, "time_s")
        .into_iter()
        .zip([0.56, 0.98, 1.12, 1.96, 1.12, 1.96])
    {
        assert_near(got, want, 1e-4);
    }
    assert_eq!(
        desk.ask("sweep scenario.toml --out out --nodes 8")["reused"],
        3
    );
    assert_eq!(
        desk.ask("sweep scenario.toml --out out --set sweep.fabric.nodes=[2,3,4]")["points"],
        9
    );
    let report = desk.ask("sweep scenario.toml --out out --set node.nic_bandwidth=200Gbps");
    assert!(
        report["warnings"][0]
            .as_str()
            .unwrap()
            .contains("overrides")
    );
    assert!(
        desk.ask("run scenario.toml")["warnings"][0]
            .as_str()
            .unwrap()
            .contains("fabricsim sweep")
    );
}

#[test]
fn each_kind_of_work_gets_its_own_best_and_cheapest_network() {
    let desk = Desk::new(
        "node.nic_bandwidth = '400Gbps'\nfabric = { kind = 'fat-tree', nodes = 8, leaf_downlinks = 4 }\n\
 cost = { switch = 100, cable = 1 }\nworkload.size = '64MiB'\n\
 sweep = { fabric.oversubscription = [1, 4], workload.op = ['all-reduce', 'all-to-all'] }",
    );
    let text = String::from_utf8(desk.call("sweep scenario.toml --out out").stdout).unwrap();
    let lines: Vec<&str> = text.lines().collect();
    // Two leaves, one spine and eight NIC cables, with two uplinks or with eight.
    assert!(
        lines[0].contains("all-reduce")
            && lines[0].ends_with("fabric.oversubscription = 4, for 310."),
        "{text}"
    );
    assert!(
        lines[1].contains("all-to-all")
            && lines[1].ends_with("fabric.oversubscription = 1, for 316."),
        "{text}"
    );
    assert!(desk.path("out/cost-2.svg").exists());
}

#[test]
fn bad_sweeps_are_refused_with_their_line() {
    let thousand = format!("{:?}", (1..=1000).collect::<Vec<_>>());
    let cases: [(&str, &[&str]); 8] = [
        ("", &["nothing to sweep"]),
        (
            "[sweep]\n'fabric.nodse' = [2]",
            &["scenario.toml:8", "did you mean `nodes`"],
        ),
        (
            "[sweep]\nseed = [1]\n'impairment.loss' = [0, 5]",
            &["scenario.toml:9", "100%"],
        ),
        ("[sweep]\nseed = 3", &["scenario.toml:8", "list"]),
        ("[sweep]\nseed = []", &["scenario.toml:8", "list"]),
        ("[[variant]]\nseed = 3", &["scenario.toml:7", "name"]),
        (
            "[sweep]\n'impairment.on' = ['leaf77', 'leaf78']",
            &["scenario.toml:8", "leaf77"],
        ),
        (
            &format!("[sweep]\nseed = {thousand}\nrepeats = {thousand}"),
            &["sweep", "limit"],
        ),
    ];
    for (tables, words) in cases {
        assert_fails(
            &Desk::new(&format!("{BASE}{tables}")).call("sweep scenario.toml --out out"),
            2,
            words,
        );
    }
    assert_fails(
        &Desk::new(&grid()).call("sweep scenario.toml --out out --shard 3/3"),
        2,
        &["0/4"],
    );
}

/// As the first release wrote it. Never change these texts; add a new folder for a new format.
#[test]
fn a_stored_folder_of_format_1_opens() {
    const RECORD: &str = r#"{"failure":null,"is_bad_input":false,"scalars":{"time_s":0.25,"ci95_low_s":0.25,"ci95_high_s":0.25,"analytic_time_s":0.2,"failed_repeats":0,"algorithm":"ring"},"warnings":[]}"#;
    const OLD_POINT: &str = "out/points/7a1c0f5e3b9d4c62a8e07f1b5d3c9e44.json";
    let desk = Desk::new(&format!("{RING}sweep.seed = [1]"));
    for (name, text) in [
        ("out/points/format", "1\n"),
        (OLD_POINT, RECORD),
        ("out/points/results.csv.owned", ""),
        ("out/results.csv", "old"),
    ] {
        desk.write(name, text);
    }
    assert_eq!(desk.ask("sweep scenario.toml --out out")["reused"], 0);
    assert_near(
        column(&desk.rows("out/results.csv"), "time_s")[0],
        0.98,
        1e-6,
    );
    assert_eq!(desk.read(OLD_POINT), RECORD);

    // A record's name depends on the release, so the stored text takes the place of this release's.
    files_in(&desk.path("out/points"), "json")
        .iter()
        .for_each(|path| std::fs::write(path, RECORD).unwrap());
    assert_eq!(desk.ask("sweep scenario.toml --out out")["reused"], 1);
    assert!(
        desk.read("out/results.csv")
            .ends_with("\n1,ok,0.25,0.25,0.25,0.2,0,ring\n")
    );

    desk.write("out/points/format", "2\n");
    assert_fails(
        &desk.call("sweep scenario.toml --out out"),
        2,
        &["format 2", "newer"],
    );
}
