//! Cut-off, shuffled and corrupted files give a result or an error that names the file, never a crash.

use super::{TWO_BY_TWO, fixture, with_files};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

/// Raise it with `FABRICSIM_DAMAGE=5000 cargo test damage` for a longer search.
fn attempts() -> u64 {
    std::env::var("FABRICSIM_DAMAGE").map_or(24, |count| count.parse().unwrap())
}

const SPLINTERS: [&str; 18] = [
    "",
    " ",
    "\n",
    "0",
    "1",
    "-1",
    "99999999999999999999",
    "4294967295",
    "1e999",
    "NaN",
    "[",
    "]",
    "\"",
    "<",
    "=",
    ",",
    "é",
    "\\",
];

fn damaged(text: &str, seed: u64) -> String {
    let mut random = Random::seed_from_u64(seed);
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    let line = random.random_range(0..lines.len());
    let at = random.random_range(0..text.len());
    let splinter = SPLINTERS.choose(&mut random).unwrap();
    match seed % 6 {
        0 => return text[..at].to_owned(),
        1 => return format!("{}{splinter}{}", &text[..at], &text[at + 1..]),
        2 => {
            let numbers: Vec<_> = regex::Regex::new(r"\d+").unwrap().find_iter(text).collect();
            let number = numbers.choose(&mut random).unwrap();
            return format!(
                "{}{splinter}{}",
                &text[..number.start()],
                &text[number.end()..]
            );
        }
        3 => lines[line..].shuffle(&mut random),
        4 => lines.insert(line, lines[line]),
        _ => _ = lines.remove(line),
    }
    lines.concat()
}

#[test]
fn whatever_a_damaged_topology_imports_to_is_a_scenario_that_loads() {
    for name in [
        "node.xml",
        "matrix.txt",
        "topology.conf",
        "subnet.txt",
        "ports.txt",
        "simai.txt",
        "hpcc.txt",
        "linkinfo.txt",
        "linkinfo-lines.txt",
        "pods.topo",
        "astra.yml",
        "tors.txt",
        "rings.conf",
        "torus.yaml",
        "flows.txt",
        "messages.cm",
    ] {
        for text in (0..attempts()).map(|seed| damaged(&fixture(name), seed)) {
            let output = with_files("import", &[&text], &[]);
            let [scenario, message] =
                [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            match output.status.code() {
                Some(0) => {
                    let shown = with_files("show", &[&scenario], &[]);
                    assert!(
                        shown.status.success(),
                        "{text}\n{scenario}\n{}",
                        String::from_utf8_lossy(&shown.stderr)
                    );
                }
                status => assert!(
                    status == Some(2) && message.contains("file0"),
                    "{text}\n{message}"
                ),
            }
        }
    }
}

#[test]
fn a_damaged_log_never_yields_a_time_that_was_not_measured() {
    for (name, micros) in [
        ("mpirun.log", &[90.0, 1100.0, 34000.0][..]),
        ("old.log", &[5000.0]),
    ] {
        for text in (0..attempts()).map(|seed| damaged(&fixture(name), seed)) {
            let output = with_files(
                "accept",
                &[TWO_BY_TWO, &text],
                &["--json", "--tolerance", "99.9%"],
            );
            let message = String::from_utf8_lossy(&output.stderr);
            if !matches!(output.status.code(), Some(0 | 1)) {
                assert!(
                    output.status.code() == Some(2) && message.contains("file1"),
                    "{text}\n{message}"
                );
                continue;
            }
            let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
            let rows = result["tables"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|table| table["rows"].as_array().unwrap());
            for row in rows.filter(|row| row["size_bytes"] != 0) {
                let time = row["measured_s"].as_f64().unwrap() * 1e6;
                assert!(
                    micros.iter().any(|known| (time / known - 1.0).abs() < 0.02),
                    "{time}\n{text}"
                );
            }
        }
    }
}
