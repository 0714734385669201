//! What later releases must keep: the library's items, the JSON keys, a stored scenario, and the manual's commands.

use crate::common::*;
use std::path::Path;

#[test]
fn the_public_items_keep_their_signatures() {
    use fabricsim::{Error, ErrorKind, Outcome, Scenario};
    let load: fn(&'static str) -> Result<Scenario, Error> = Scenario::load;
    let from_toml: fn(&str) -> Result<Scenario, Error> = Scenario::from_toml;
    let set: for<'a> fn(&'a mut Scenario, &str, &str) -> Result<&'a mut Scenario, Error> =
        Scenario::set;
    let simulate: fn(&Scenario) -> Result<Outcome, Error> = Scenario::simulate;
    let outcome =
        simulate(set(&mut load("dgx-a100").unwrap(), "workload.size", "1MiB").unwrap()).unwrap();
    let numbers: [f64; 4] = [
        outcome.time_s,
        outcome.analytic_time_s,
        outcome.algbw_bytes_per_s,
        outcome.busbw_bytes_per_s,
    ];
    let warnings: &Vec<String> = &outcome.warnings;
    let json: String = outcome.to_json();
    assert!(
        numbers.iter().all(|number| *number > 0.0)
            && warnings.is_empty()
            && json.contains("\"schema\": 1")
    );
    let error: Box<dyn std::error::Error + Send + Sync> = from_toml("=").unwrap_err().into();
    assert_eq!(
        error.downcast_ref::<Error>().map(Error::kind),
        Some(ErrorKind::Input)
    );
    assert_eq!(
        try_run(super::RING, &["impairment.loss=1"])
            .unwrap_err()
            .kind(),
        ErrorKind::JobFailed
    );
}

#[test]
fn the_json_keys_stay() {
    let stored = include_str!("stored/format-1.toml");
    for (command, keys) in [
        (
            "run",
            "schema warnings time_s time_stats/stddev_s time_stats/p50_s time_stats/p99_s time_stats/ci95_s/1 repeats
            failed_repeats algbw_bytes_per_s busbw_bytes_per_s analytic/time_s counters/events counters/packet_hops
            counters/link_losses counters/buffer_drops counters/resent_packets counters/timeouts counters/pauses
            counters/ecn_marks engine/chunk_bytes engine/shortcuts
            queue_pairs_per_nic suspects tiers/0/name tiers/0/mean_utilization tiers/0/peak_utilization
            links/0/name links/0/bytes links/0/utilization flows/0/workload flows/0/from flows/0/to flows/0/finish_s
            workloads/0/name workloads/0/time_s workloads/0/alone_s workloads/0/algorithm reliability/goodput
            reliability/checkpoint_share reliability/lost_work_share reliability/restart_share reliability/placement_share
            reliability/failures reliability/checkpoint_every_s",
        ),
        ("estimate", "time_s algbw_bytes_per_s busbw_bytes_per_s"),
        (
            "bench",
            "rows/0/size_bytes rows/0/time_s rows/0/analytic_time_s rows/0/algbw_bytes_per_s rows/0/busbw_bytes_per_s
            rows/0/algorithm rows/0/protocol",
        ),
        (
            "show",
            "settings inventory/nodes inventory/gpus inventory/nics inventory/switches inventory/links inventory/tiers
            inventory/bisection_bytes_per_s inventory/network_cost inventory/per_tier/0/switches inventory/per_tier/0/links
            inventory/per_tier/0/ports_used inventory/per_tier/0/capacity_bytes_per_s",
        ),
    ] {
        let result = ask(command, stored, &[]);
        for key in keys.split_whitespace() {
            assert!(result.pointer(&format!("/{key}")).is_some_and(|value| !value.is_null()), "{command} lacks {key}");
        }
    }
}

#[test]
fn the_schema_and_completions_come_from_the_types() {
    let folder = tempfile::tempdir().unwrap();
    let print = |args: &[&str]| {
        String::from_utf8(fabricsim(folder.path()).args(args).output().unwrap().stdout).unwrap()
    };
    let schema: serde_json::Value = serde_json::from_str(&print(&["schema"])).unwrap();
    assert!(
        schema["$defs"]["Fabric"]["properties"]["leaf_downlinks"].is_object()
            && schema["properties"]["include"].is_object()
    );
    assert!(print(&["completions", "bash"]).contains("--oversubscription"));
}

/// Runs a page's `sh` blocks in order in an empty folder, after saving its blocks marked `file=NAME` there.
#[cfg(unix)]
fn follow(page: &Path) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let text = std::fs::read_to_string(page).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_fabricsim")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut commands = 0;
    for (info, body) in text
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
    {
        if let Some((_, name)) = info.split_once("file=") {
            std::fs::write(folder.path().join(name.trim()), body).unwrap();
        }
        let script = body
            .replace("\\\n", " ")
            .replace("cargo run --release --", "fabricsim");
        for line in script
            .lines()
            .filter(|line| info == "sh" && !line.starts_with("cargo ") && !line.is_empty())
        {
            let output = std::process::Command::new("sh")
                .args(["-c", line])
                .env("PATH", &path)
                .current_dir(&folder)
                .output()
                .unwrap();
            // 1 is a verdict, which some examples are there to show.
            assert!(
                matches!(output.status.code(), Some(0 | 1)),
                "{}: {line}\n{}",
                page.display(),
                String::from_utf8_lossy(&output.stderr)
            );
            commands += 1;
        }
    }
    commands
}

#[cfg(unix)]
#[test]
fn every_command_in_the_manual_runs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = pages
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([root.join("README.md")]);
    assert!(pages.map(|page| follow(&page)).sum::<usize>() > 10);
}

#[test]
fn a_module_imports_only_from_the_rows_below_it_on_the_architecture_page() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = include_str!("../../../docs/architecture.md");
    let rows = page
        .lines()
        .filter(|line| line.starts_with("| `"))
        .skip(1)
        .map(|line| line.split('|').nth(1).unwrap());
    let names = |cell: &'static str| {
        cell.split('`')
            .skip(1)
            .step_by(2)
            .map(|name| name.trim_end_matches('/'))
    };
    let modules: Vec<(usize, &str)> = rows
        .enumerate()
        .flat_map(|(row, cell)| names(cell).map(move |name| (row, name)))
        .collect();
    assert!(modules.len() > 15);
    for &(row, module) in &modules {
        let mut paths = vec![
            root.join("src").join(module),
            root.join(format!("src/{module}.rs")),
        ];
        while let Some(path) = paths.pop() {
            paths.extend(
                path.read_dir()
                    .into_iter()
                    .flatten()
                    .map(|entry| entry.unwrap().path()),
            );
            let code = std::fs::read_to_string(&path).unwrap_or_default();
            let is_test = |_: &_| path.ends_with("symbolic.rs") || path.ends_with("tests.rs");
            for (_, above) in modules
                .iter()
                .filter(|(other, name)| *other <= row && *name != module)
                .filter(|m| !is_test(m))
            {
                let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
                assert!(
                    !code.contains(&format!("crate::{above}::")),
                    "{} imports {above}",
                    path.display()
                );
            }
        }
    }
}
