use super::{Desk, files_in};

fn sweep_each(arguments: &str, check: impl Fn(&Desk, &str, serde_json::Value)) {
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
        check(
            &desk,
            name,
            desk.ask(&format!("sweep {name} --out out {arguments}{narrowed}")),
        );
    }
}

#[test]
fn every_experiment_resolves_and_runs_its_first_point() {
    sweep_each("--repeats 1 --shard 0/100000", |_, name, report| {
        assert_eq!(report["failed"], 0, "{name}")
    });
}

#[test]
#[ignore = "takes a minute or two"]
fn every_experiment_runs_all_points_once() {
    sweep_each("--repeats 1", |desk, name, report| {
        assert_eq!([&report["failed"], &report["missing"]], [0, 0], "{name}");
        assert!(!files_in(&desk.path("out"), "svg").is_empty(), "{name}");
    });
}
