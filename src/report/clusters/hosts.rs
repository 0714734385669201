//! What `accept` says of single hosts, and the matrix of their pairs.

use super::accept_verdict::percent;
use crate::import::some_of;
use crate::report::figure::{Cell, Colour, matrix};
use crate::report::html::{Section, table};
use crate::study::accept::Hosts;

/// A terminal has room for the matrix of this many hosts.
const MOST_HOSTS_AS_TEXT: usize = 16;
const CAPTION: &str =
    "Share of the simulated bandwidth that each pair delivers at its largest size";

pub(super) fn sentences(hosts: &Hosts<'_>) -> Vec<String> {
    let sets = |sets: &[Vec<&str>]| some_of(sets.iter().map(|set| set.join(" + ")));
    let (certain, possible) = hosts.suspects.split_at(hosts.certain);
    let mut sentences = Vec::new();
    if !certain.is_empty() {
        let names = certain.join(", ");
        sentences.push(format!("Slow hosts, worst first: {names}."));
    }
    if !possible.is_empty() {
        let names = some_of(possible);
        sentences.push(format!(
            "The logs point to {names}, but are not conclusive."
        ));
    }
    if !hosts.slow_paths.is_empty() {
        sentences.push(format!(
            "These hosts are fast with other hosts but slow with each other, so check the links \
             between them: {}.",
            sets(&hosts.slow_paths)
        ));
    }
    if hosts.suspects.is_empty() && hosts.runs.iter().all(|run| run.is_slow) {
        sentences
            .push("Every set of hosts is slow, so the cause is common to all hosts.".to_owned());
    }
    if !hosts.next_runs.is_empty() {
        let runs = sets(&hosts.next_runs);
        sentences.push(format!(
            "To get a conclusive answer, run the test on {runs}."
        ));
    }
    sentences
}

/// A run on two hosts, with their places in the list of names.
struct Pair {
    places: [usize; 2],
    delivered: f64,
    is_slow: bool,
}

/// Each run on two hosts, both ways round.
fn pairs(hosts: &Hosts<'_>, names: &[&str]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for run in &hosts.runs {
        let place = |host: &&str| names.binary_search(host).ok();
        let places: Vec<usize> = run.hosts.iter().filter_map(place).collect();
        if let [one, other] = places[..] {
            pairs.extend([[one, other], [other, one]].map(|places| Pair {
                places,
                delivered: run.delivered,
                is_slow: run.is_slow,
            }));
        }
    }
    pairs
}

pub(super) fn matrix_text(hosts: &Hosts<'_>) -> String {
    let names = hosts.names();
    let pairs = pairs(hosts, &names);
    if pairs.is_empty() || names.len() > MOST_HOSTS_AS_TEXT {
        return String::new();
    }
    let mut rows = vec![vec![String::new(); names.len() + 1]; names.len()];
    for (number, (row, name)) in (1..).zip(rows.iter_mut().zip(&names)) {
        row[0] = format!("{number} {name}");
    }
    for pair in pairs {
        let [row, column] = pair.places;
        let mark = if pair.is_slow { "*" } else { "" };
        rows[row][column + 1] = format!("{mark}{}", percent(pair.delivered));
    }
    let numbers: Vec<String> = (1..=names.len()).map(|number| number.to_string()).collect();
    let mut header = vec!["host"];
    header.extend(numbers.iter().map(String::as_str));
    format!("{CAPTION} (* too slow)\n{}\n", table::plain(&header, &rows))
}

pub(super) fn section(hosts: &Hosts<'_>) -> Section {
    let names = hosts.names();
    let pairs = pairs(hosts, &names);
    let section = Section::new("Hosts");
    if pairs.is_empty() {
        let rows = hosts.runs.iter().map(|run| {
            let mark = if run.is_slow { "SLOW" } else { "ok" };
            vec![some_of(&run.hosts), percent(run.delivered), mark.to_owned()]
        });
        return section.table(&["hosts", "delivered", ""], rows.collect::<Vec<_>>());
    }
    let fast = Colour::heat(0.0).faded(0.6);
    let slow = Colour::heat(1.0).faded(0.6);
    let cell = |pair: Pair| Cell {
        row: pair.places[0],
        column: pair.places[1],
        colour: if pair.is_slow { slow } else { fast },
        text: percent(pair.delivered),
    };
    let cells: Vec<Cell> = pairs.into_iter().map(cell).collect();
    let legend = [("passes".to_owned(), fast), ("too slow".to_owned(), slow)];
    section.figure(&matrix(CAPTION, &legend, &names, &cells))
}
