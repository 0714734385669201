use super::{Desk, files_in};

/// Their first points take many seconds. The quick test checks only their settings.
const SLOW: [&str; 4] = [
    "hardware-uneven-sequences",
    "job-mix",
    "training-175b-latency",
    "training-175b-loss",
];

fn sweep_each(shard_of: impl Fn(&str) -> &str, check: impl Fn(&Desk, &str, serde_json::Value)) {
    let files = files_in(
        &std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("experiments"),
        "toml",
    );
    assert!(files.len() >= 6);
    for name in files
        .iter()
        .map(|path| path.file_stem().unwrap().to_str().unwrap())
    {
        let desk = Desk::new("");
        // One of its six fabrics is enough to try all its jobs.
        let narrowed = match name {
            "fat-tree-rail-4096" => " --set fabric.kind=rail --oversubscription 3",
            _ => "",
        };
        let shard = shard_of(name);
        check(
            &desk,
            name,
            desk.ask(&format!(
                "sweep {name} --out out --repeats 1{shard}{narrowed}"
            )),
        );
    }
}

#[test]
fn every_experiment_resolves_and_runs_its_first_point() {
    let (first_point, no_point) = (" --shard 0/100000", " --shard 99999/100000");
    sweep_each(
        |name| {
            if SLOW.contains(&name) {
                no_point
            } else {
                first_point
            }
        },
        |_, name, report| assert_eq!(report["failed"], 0, "{name}"),
    );
}

#[test]
#[ignore = "takes a minute or two"]
fn every_experiment_runs_all_points_once() {
    sweep_each(
        |_| "",
        |desk, name, report| {
            assert_eq!([&report["failed"], &report["missing"]], [0, 0], "{name}");
            assert!(!files_in(&desk.path("out"), "svg").is_empty(), "{name}");
        },
    );
}
