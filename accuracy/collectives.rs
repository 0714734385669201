//! The tables of the errors on nccl-tests, and the bands within which `accept` passes a row.

use crate::Result;
use crate::case::{Kind, MIB, Row};
use crate::spread::{Outcome, Spread, both, quantile, worst};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

const LARGE: Range<u64> = 64 * MIB..u64::MAX;
const MIDDLE: Range<u64> = MIB..64 * MIB;
/// The names that `accept` knows the kinds of system by, and how the manual calls them.
const SYSTEMS: [(&str, &str); 3] = [
    ("node", "One node or NVLink domain"),
    ("verbs", "InfiniBand or RoCE"),
    ("libfabric", "Slingshot or EFA"),
];
/// Each band's sizes, and the bounds on its tolerance. The few sites of a band cannot vouch for less
/// than 15%, nor for less than 30% where NCCL's choice of protocol still counts. The last bound
/// keeps a cluster at 60% from passing.
const SIZES: [(Range<u64>, [f64; 2]); 4] = [
    (0..MIB, [0.3, 0.9]),
    (MIDDLE, [0.3, 0.75]),
    (64 * MIB..512 * MIB, [0.3, 0.6]),
    (512 * MIB..u64::MAX, [0.15, 0.28]),
];
/// The share of healthy tables that a band lets pass. Those left out of the fit are not healthy.
const PASSING_SHARE: f64 = 0.97;

fn row<'a>(outcome: &Outcome<'a>) -> &'a Row {
    match &outcome.case.kind {
        Kind::Collective(row) => row,
        Kind::Step { .. } => unreachable!("steps have tables of their own"),
    }
}

fn system_of(outcome: &Outcome<'_>) -> &'static str {
    let presets = &outcome.case.presets;
    match presets.get(1).map(String::as_str) {
        None => "node",
        Some("slingshot" | "efa") => "libfabric",
        Some(_) => "verbs",
    }
}

fn within<'o, 'a>(outcomes: &'o [Outcome<'a>], sizes: &Range<u64>) -> Vec<&'o Outcome<'a>> {
    let is_within = |outcome: &&Outcome<'_>| sizes.contains(&row(outcome).size);
    outcomes.iter().filter(is_within).collect()
}

pub(crate) fn summary(outcomes: &[Outcome<'_>]) -> String {
    let mut table =
        "| Rows | Count | Unseen: median | 90th percentile | Fitted: median | 90th percentile |\n\
                     |---|--:|--:|--:|--:|--:|\n"
            .to_owned();
    let large = within(outcomes, &LARGE);
    table += &format!("| From 64 MiB | {} |\n", both(&large));
    let ops: BTreeSet<&str> = large.iter().map(|outcome| &*row(outcome).op).collect();
    for op in ops {
        let mut own = large.clone();
        own.retain(|outcome| row(outcome).op == op);
        table += &format!("| of which {op} | {} |\n", both(&own));
    }
    table += &format!("| 1 to 64 MiB | {} |\n", both(&within(outcomes, &MIDDLE)));
    table + &format!("| Under 1 MiB | {} |\n", both(&within(outcomes, &(0..MIB))))
}

pub(crate) fn by_site(outcomes: &[Outcome<'_>]) -> String {
    let mut sites: BTreeMap<&str, Vec<&Outcome<'_>>> = BTreeMap::new();
    for outcome in within(outcomes, &LARGE) {
        sites.entry(&outcome.case.site).or_default().push(outcome);
    }
    let mut table = "| Site | Systems | Tables | Median | Worst | Source |\n\
                     |---|---|--:|--:|--:|---|\n"
        .to_owned();
    for (site, own) in sites {
        let gpus = own
            .iter()
            .filter_map(|outcome| outcome.case.system.split(' ').next());
        let networks = own.iter().filter_map(|outcome| outcome.case.presets.get(1));
        let sources = own
            .iter()
            .filter_map(|outcome| outcome.case.source.split(['@', ':']).next());
        let joined = |words: BTreeSet<&str>| words.into_iter().collect::<Vec<_>>().join(", ");
        let systems = joined(gpus.chain(networks.map(String::as_str)).collect());
        let tables: BTreeSet<usize> = own.iter().map(|outcome| row(outcome).table).collect();
        let median = Spread::of(own.iter().map(|outcome| outcome.unseen)).median;
        table += &format!(
            "| {site} | {systems} | {} | {:.1}% | {} | {} |\n",
            tables.len(),
            100.0 * median,
            worst(&own),
            joined(sources.collect())
        );
    }
    table
}

struct Band {
    from_bytes: u64,
    spread: Spread,
    tolerance: f64,
}

impl Band {
    fn of(outcomes: &[&Outcome<'_>], from_bytes: u64, [least, most]: [f64; 2]) -> Self {
        // A table passes only if all its rows do, so its worst counts.
        let mut shortfalls: BTreeMap<usize, f64> = BTreeMap::new();
        for outcome in outcomes.iter().filter(|outcome| outcome.case.is_fitted) {
            let shortfall = shortfalls.entry(row(outcome).table).or_default();
            *shortfall = shortfall.max(-outcome.unseen);
        }
        let needed = quantile(shortfalls.into_values(), PASSING_SHARE);
        Self {
            from_bytes,
            spread: Spread::of(outcomes.iter().map(|outcome| outcome.unseen)),
            tolerance: ((100.0 * needed).ceil() / 100.0).clamp(least, most),
        }
    }
}

/// A system's bands, from small sizes to large. No band is stricter than one of larger sizes.
fn bands(outcomes: &[Outcome<'_>], system: &str) -> Vec<Band> {
    let mut bands: Vec<Band> = Vec::new();
    for (sizes, bounds) in SIZES.iter().rev() {
        let mut own = within(outcomes, sizes);
        own.retain(|outcome| system_of(outcome) == system);
        let mut band = Band::of(&own, sizes.start, *bounds);
        if let Some(larger) = bands.first() {
            band.tolerance = band.tolerance.max(larger.tolerance);
        }
        bands.insert(0, band);
    }
    bands
}

pub(crate) fn write_bands(outcomes: &[Outcome<'_>], path: &Path) -> Result<()> {
    let (_, bounds) = SIZES[SIZES.len() - 1];
    let mut all = vec![("any", Band::of(&within(outcomes, &LARGE), 0, bounds))];
    for (system, _) in SYSTEMS {
        all.extend(
            bands(outcomes, system)
                .into_iter()
                .map(|band| (system, band)),
        );
    }
    let mut writer = csv::Writer::from_path(path)?;
    writer.write_record(["system", "from_bytes", "median", "p90", "tolerance"])?;
    for (system, band) in all {
        let shares = [band.spread.median, band.spread.p90, band.tolerance];
        let [median, p90, tolerance] = shares.map(|share| format!("{share:.3}"));
        writer.serialize((system, band.from_bytes, median, p90, tolerance))?;
    }
    Ok(writer.flush()?)
}

pub(crate) fn bands_table(outcomes: &[Outcome<'_>]) -> String {
    let mut table = "| System | Under 1 MiB | To 64 MiB | To 512 MiB | From 512 MiB |\n\
                     |---|--:|--:|--:|--:|\n"
        .to_owned();
    for (system, name) in SYSTEMS {
        table += &format!("| {name} |");
        for band in bands(outcomes, system) {
            table += &format!(" {:.0}% |", 100.0 * band.tolerance);
        }
        table += "\n";
    }
    table
}
