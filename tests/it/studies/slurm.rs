//! These need a running Slurm, which `.ci/with-slurm` provides.

use super::{Desk, files_in, grid};
use crate::common::assert_fails;
use std::io::{BufRead, BufReader, Read};

#[test]
#[ignore = "needs Slurm"]
fn an_array_gives_the_same_table() {
    let desk = Desk::new(&grid());
    let folder = "it's;$HOME%j";
    let name = "--set workload.name=$(false)'\"`x`";
    desk.ask(&format!(
        "sweep scenario.toml {name} --out {folder} --slurm -- --time 5"
    ));
    desk.ask(&format!("sweep scenario.toml {name} --out here"));
    assert_eq!(
        desk.read(&format!("{folder}/results.csv")),
        desk.read("here/results.csv")
    );
    // Nine points in an array of at most four tasks.
    assert_eq!(
        files_in(&desk.path(&format!("{folder}/points/logs")), "log").len(),
        4
    );
    desk.ask("sweep scenario.toml --out few --slurm --tasks 2 -- -Q");
    assert_eq!(files_in(&desk.path("few/points/logs"), "log").len(), 2);
    assert_fails(
        &desk.call("sweep scenario.toml --out other --slurm -- --partition nowhere"),
        2,
        &["sbatch", "partition"],
    );
}

#[test]
#[ignore = "needs Slurm"]
fn tasks_that_die_are_reported_and_the_rest_is_merged() {
    let desk = Desk::new(&grid());
    desk.ask("sweep scenario.toml --out out --shard 1/4");
    let mut child = desk.spawn("sweep scenario.toml --out out --slurm -- --hold");
    let mut errors = BufReader::new(child.stderr.take().unwrap());
    let mut message = String::new();
    errors.read_line(&mut message).unwrap();
    let job = message
        .split(|letter: char| !letter.is_ascii_digit())
        .find(|word| !word.is_empty())
        .unwrap()
        .to_owned();
    assert!(
        std::process::Command::new("scancel")
            .arg(&job)
            .status()
            .unwrap()
            .success()
    );
    errors.read_to_string(&mut message).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1), "{message}");
    assert_eq!(
        [0, 1, 2, 3].map(|task| message.contains(&format!("task {job}_{task} died"))),
        [true, false, true, true]
    );
    assert_eq!(
        desk.rows("out/results.csv")
            .iter()
            .filter(|row| row["status"] == "not run")
            .count(),
        7
    );
    assert_eq!(desk.ask("sweep scenario.toml --out out")["reused"], 2);
}
