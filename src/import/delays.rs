//! Measured delays: the output of `ping`, or of perftest's latency tests such as `ib_write_lat`, or
//! a column of times.

use super::kind::{DELAYS, Kind};
use super::source::{Source, pattern};
use crate::error::{Error, Result};
use crate::units::Duration;
use regex::Regex;
use std::sync::LazyLock;

/// A summary row becomes this many samples, so that its 99.9th percentile has ten above it.
const SUMMARY_SAMPLES: u32 = 10_000;
const MOST_SAMPLES: usize = 1_000_000;
const FORMS: &str =
    "give the output of `ping` or `ib_write_lat`, or a time such as `2.5us` on each line";

/// A reply in any language has a TTL, and its time after `=` or `<`.
static PING_TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([=<])\s*([0-9]+(?:[.,][0-9]+)?)\s*ms\b").expect("a valid pattern")
});
/// `ib_write_lat -H` and `-U` list each measurement after its number.
static PERFTEST_SAMPLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[0-9]+,\s*([0-9.e+-]+)$").expect("a valid pattern"));

#[derive(Debug, PartialEq)]
pub(crate) struct Delays {
    pub(crate) samples: Vec<Duration>,
    /// Whether a tool measured the samples from one host to another.
    pub(crate) are_end_to_end: bool,
    /// Whether the file is perftest's output without the name of the test, so that its times were
    /// assumed to be one-way.
    pub(crate) lacks_test_name: bool,
}

/// The least time that a tool measured is the path's own latency, and is subtracted from every
/// sample. The times in a column are used unchanged.
pub(crate) fn parse(text: &str) -> Result<Delays> {
    // A `Source` has no terminal colours, which could hide the name of a test.
    let text = &Source::new(String::new(), text, None).text;
    parse_times(text)
        .map_err(|error| Kind::instead_of(Some(DELAYS), text).map_or(error, Kind::misplaced))
}

fn parse_times(text: &str) -> Result<Delays> {
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let is_ping = lines.iter().any(|line| is_ping_reply(line));
    let one_way_s = if is_ping {
        Some(ping(&lines)?)
    } else if lines.contains(&"#, usec") {
        Some(perftest_samples(&lines))
    } else if text.contains("t_typical") || text.contains("t_avg[") {
        Some(perftest_summary(&lines)?)
    } else {
        None
    };
    if let Some(index) = lines.iter().position(|line| *line == "#, cycles") {
        let message = "the times are in CPU cycles; run the test again without -C";
        return Err(at_line(index, message.to_owned()));
    }
    let are_end_to_end = one_way_s.is_some();
    let samples = match one_way_s {
        Some(times_s) => {
            let least_s = times_s.iter().copied().fold(f64::INFINITY, f64::min);
            times_s
                .iter()
                .map(|time_s| Duration::from_seconds(time_s - least_s))
                .collect()
        }
        None => column(&lines)?,
    };
    if samples.is_empty() {
        return Err(Error::input(format!("holds no times; {FORMS}")));
    }
    if samples.len() > MOST_SAMPLES {
        return Err(Error::input(format!(
            "holds over {MOST_SAMPLES} times; keep only the first {MOST_SAMPLES}"
        )));
    }
    Ok(Delays {
        samples,
        are_end_to_end,
        lacks_test_name: are_end_to_end
            && !is_ping
            && lines.iter().all(|line| crossings_of_test(line).is_none()),
    })
}

fn is_ping_reply(line: &str) -> bool {
    line.contains("ttl=") || line.contains("TTL=") || line.contains("hlim=")
}

fn at_line(index: usize, message: String) -> Error {
    Error::input(format!("line {}: {message}", index + 1))
}

/// Half of each round trip, in seconds.
fn ping(lines: &[&str]) -> Result<Vec<f64>> {
    let mut times_s = Vec::new();
    for (index, line) in lines
        .iter()
        .enumerate()
        .filter(|(_, line)| is_ping_reply(line))
    {
        let Some(found) = PING_TIME.captures(line) else {
            return Err(at_line(
                index,
                "the reply has no time; delete the line".to_owned(),
            ));
        };
        if &found[1] == "<" {
            let message =
                "this ping counts whole milliseconds, which is too coarse; use the ping of Linux";
            return Err(at_line(index, message.to_owned()));
        }
        times_s.extend(
            found[2]
                .replace(',', ".")
                .parse()
                .map(|ms: f64| ms * 1e-3 / 2.0),
        );
    }
    Ok(times_s)
}

/// How many crossings of the path one printed time covers, if the line names a perftest test.
/// The read and atomic tests print round trips. The send and write tests print half a round trip.
fn crossings_of_test(line: &str) -> Option<f64> {
    let round_trip = pattern!(
        r"(?i)\b(?:RDMA_Read|Atomic)\s.*Latency\s+Test|\bib_(?:read|atomic)_lat\b|^Outstand reads"
    );
    let one_way = pattern!(r"(?i)\bLatency\s+Test|\bib_(?:write|send)_lat\b");
    if round_trip.is_match(line) {
        Some(2.0)
    } else {
        one_way.is_match(line).then_some(1.0)
    }
}

/// Each line, with the crossings that a time covers in the last test named above the line.
fn with_crossings<'a>(lines: &[&'a str]) -> impl Iterator<Item = (&'a str, f64)> {
    lines.iter().scan(1.0, |crossings, &line| {
        *crossings = crossings_of_test(line).unwrap_or(*crossings);
        Some((line, *crossings))
    })
}

/// The one-way times, in seconds, that perftest lists with `-H` or `-U`.
fn perftest_samples(lines: &[&str]) -> Vec<f64> {
    let one_way_s = |(line, crossings): (&str, f64)| {
        let micros: f64 = PERFTEST_SAMPLE.captures(line)?[1].parse().ok()?;
        micros.is_finite().then_some(micros * 1e-6 / crossings)
    };
    with_crossings(lines).filter_map(one_way_s).collect()
}

/// One-way times, in seconds, with the minimum, median, 99th and 99.9th percentile and maximum of
/// the first row of perftest's summary.
fn perftest_summary(lines: &[&str]) -> Result<Vec<f64>> {
    let numbers_of = |line: &str| -> Option<Vec<f64>> {
        let numbers = line
            .split_whitespace()
            .map(|word| word.parse().ok().filter(|n: &f64| n.is_finite()));
        numbers.collect()
    };
    let (row, crossings) = with_crossings(lines)
        .filter_map(|(line, crossings)| Some((numbers_of(line)?, crossings)))
        .find(|(row, _)| row.len() > 2)
        .unwrap_or_default();
    // `--cpu_util` adds a last column.
    let [_, _, least, most, median, _, _, p99, p999, ..] = row[..] else {
        return Err(Error::input(
            "has no row with the 99% and 99.9% percentiles; run the test with -U, which lists every time, and without -D",
        ));
    };
    let quantiles = [
        (0.0, least),
        (0.5, median),
        (0.99, p99),
        (0.999, p999),
        (1.0, most),
    ];
    let sample = |index: u32| {
        let share = f64::from(index) / f64::from(SUMMARY_SAMPLES - 1);
        let above = quantiles
            .partition_point(|&(known, _)| known < share)
            .max(1);
        let (low_share, low) = quantiles[above - 1];
        let (high_share, high) = quantiles[above];
        let mut along = (share - low_share) / (high_share - low_share);
        if low_share > 0.0 && high_share < 1.0 {
            // Above the median, times grow with the logarithm of their rarity.
            along = ((1.0 - low_share) / (1.0 - share)).ln()
                / ((1.0 - low_share) / (1.0 - high_share)).ln();
        }
        (low + along * (high - low)) * 1e-6 / crossings
    };
    Ok((0..SUMMARY_SAMPLES).map(sample).collect())
}

/// A title line may give the unit of bare numbers, as `delay_us` or `Latency (ms)` do.
fn column(lines: &[&str]) -> Result<Vec<Duration>> {
    let mut unit = None;
    let mut times = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let cell = line.trim_matches([',', ';', '"']);
        let is_title = times.is_empty()
            && !cell.starts_with(|first: char| first.is_ascii_digit() || ".-".contains(first));
        if cell.contains(char::REPLACEMENT_CHARACTER) {
            if cell.starts_with('#') {
                continue;
            }
            let message = "has a byte that is not UTF-8; save the file as UTF-8";
            return Err(at_line(index, message.to_owned()));
        }
        if is_title {
            unit = unit_in_title(cell).or(unit);
        }
        if is_title || cell.is_empty() || cell.starts_with('#') {
            continue;
        }
        let spelled = match unit {
            Some(unit) if cell.parse::<f64>().is_ok() => format!("{cell}{unit}"),
            _ => cell.to_owned(),
        };
        let advice =
            |error| format!("{error}; {FORMS}, or a title such as `delay_us` above bare numbers");
        times.push(
            spelled
                .parse()
                .map_err(|error: String| at_line(index, advice(error)))?,
        );
    }
    Ok(times)
}

fn unit_in_title(title: &str) -> Option<&str> {
    let mut words = title.rsplit(|letter: char| !letter.is_alphabetic());
    words
        .find(|word| !word.is_empty())
        .filter(|word| format!("1{word}").parse::<Duration>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros(text: &str) -> Vec<f64> {
        let samples = parse(text).unwrap().samples;
        samples
            .iter()
            .map(|time| (time.picos() / 1e3).round() / 1e3)
            .collect()
    }

    #[test]
    fn a_ping_gives_half_of_what_each_round_trip_adds() {
        let ping = "PING b (10.0.0.2) 56(84) bytes of data.
            64 bytes from 10.0.0.2: icmp_seq=1 ttl=64 time=0.030 ms
            64 Bytes von 10.0.0.2: icmp_seq=2 ttl=64 Zeit=0,020 ms
            From 10.0.0.1 icmp_seq=3 Destination Host Unreachable
            64 bytes from 10.0.0.2: icmp_seq=4 ttl=64 time=1.02 ms
            rtt min/avg/max/mdev = 0.020/0.357/1.020/0.469 ms";
        assert_eq!(micros(ping), [5.0, 0.0, 500.0]);
        assert!(parse("Reply from 10.0.0.2: bytes=32 time<1ms TTL=64").is_err());
    }

    #[test]
    fn perftest_gives_its_list_or_else_its_percentiles() {
        let summary = " #bytes #iterations t_min[usec] t_max[usec] t_typical[usec] t_avg[usec] \
            t_stdev[usec] 99% percentile[usec] 99.9% percentile[usec]
            Conflicting CPU frequency values detected: 2400.0 != 1873.4. CPU Frequency is not max.
            2 1000 1.50 9.50 1.70 1.80 0.30 2.50 5.50";
        let samples = micros(summary);
        for (index, want) in [(0, 0.0), (5000, 0.2), (9899, 1.0), (9989, 4.0), (9999, 8.0)] {
            assert!(
                (samples[index] - want).abs() < 0.01,
                "{index}: {}",
                samples[index]
            );
        }
        assert_eq!(
            micros(&format!("#, usec\n1, 1.75\n2, 1.5\n3, 4\n{summary}")),
            [0.25, 0.0, 2.5]
        );
    }

    #[test]
    fn read_and_atomic_tests_give_round_trips() {
        let list = "#, usec\n1, 3\n2, 5\n3, 9";
        let summary = "t_typical[usec]\n2 1000 3 9 4 4.1 0.2 5 7";
        for (title, greatest) in [
            ("RDMA_Read Latency Test", 3.0),
            ("Atomic FETCH_AND_ADD Latency Test", 3.0),
            ("\x1b[1mRDMA_Read Latency Test\x1b[0m", 3.0),
            ("$ ib_read_lat -H node2", 3.0),
            ("RDMA_Write Latency Test", 6.0),
            ("Send Latency Test", 6.0),
        ] {
            for times in [list, summary] {
                let text = format!("{title}\n{times}");
                assert_eq!(micros(&text).last(), Some(&greatest), "{text}");
                assert!(!parse(&text).unwrap().lacks_test_name);
            }
        }
        assert!(parse(list).unwrap().lacks_test_name);
    }

    #[test]
    fn a_broken_byte_never_becomes_a_unit() {
        for text in ["2\u{fffd}s", "delay (\u{fffd}s)\n2", "# in \u{fffd}s\n2"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert_eq!(micros("# caf\u{fffd}\n2us"), [2.0]);
    }

    #[test]
    fn a_column_needs_a_unit() {
        assert_eq!(micros("# measured\n1us\n\n0\n0.002 ms\n"), [1.0, 0.0, 2.0]);
        assert_eq!(micros("\"Latency (µs)\"\n1.5\n3,\n"), [1.5, 3.0]);
        assert!(
            parse("delay\n1.5")
                .unwrap_err()
                .to_string()
                .contains("line 2")
        );
        assert!(parse("").is_err());
    }
}
