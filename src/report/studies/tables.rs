//! Tidy CSV: a row per observation, and plain numbers in base units.

use crate::error::Result;
use crate::simulation::Run;
use crate::study::{repeats::Summary, sweep::Scalars};
use serde::Serialize;
use serde_json::Value;
use std::io::{self, Write};

/// Text that a spreadsheet will not take for a formula.
pub(super) fn text_cell(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

pub(super) fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text_cell(text),
        Some(value) => value
            .as_f64()
            .filter(|_| value.is_f64())
            .map_or(value.to_string(), |number| number.to_string()),
    }
}

/// Every number and word in `value` under its dotted name. Lists are left out.
pub(super) fn flatten(name: &str, value: &impl Serialize, scalars: &mut Scalars) {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Object(fields) => {
            for (key, value) in fields {
                flatten(
                    &if name.is_empty() {
                        key
                    } else {
                        format!("{name}.{key}")
                    },
                    &value,
                    scalars,
                );
            }
        }
        Value::Array(_) | Value::Null => {}
        scalar => drop(scalars.entry(name).or_insert(scalar)),
    }
}

pub(super) fn write<R: IntoIterator<Item = String>>(
    out: &mut dyn Write,
    header: &[impl AsRef<str>],
    mut rows: impl Iterator<Item = R>,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(header.iter().map(|name| text_cell(name.as_ref())))?;
    rows.try_for_each(|row| writer.write_record(row))?;
    writer.flush()
}

/// One file of `run --out`. `write` gets all repeats, and the one that was recorded.
pub(crate) struct Table {
    pub(crate) file: &'static str,
    /// How its first line starts, by which an earlier run's file is known.
    pub(crate) signature: &'static str,
    pub(crate) write: fn(&mut dyn Write, &Summary<'_>, &Run) -> io::Result<()>,
}

pub(crate) const RUN_TABLES: [Table; 4] = [
    Table {
        file: "repeats.csv",
        signature: "repeat,status,time_s,events",
        write: repeats,
    },
    Table {
        file: "messages.csv",
        signature: "workload,from_rank,to_rank,channel",
        write: messages,
    },
    Table {
        file: "links.csv",
        signature: "link,tier,rate_bytes_per_s,",
        write: links,
    },
    Table {
        file: "queues.csv",
        signature: "time_s,link,queue_bytes",
        write: queues,
    },
];

fn repeats(out: &mut dyn Write, summary: &Summary<'_>, recorded: &Run) -> io::Result<()> {
    let counters_of = |counters: &crate::engine::Counters| {
        let mut scalars = Scalars::new();
        flatten("", counters, &mut scalars);
        scalars
    };
    let names = counters_of(&recorded.traffic.counters);
    let header: Vec<&str> = ["repeat", "status", "time_s"]
        .into_iter()
        .chain(names.keys().map(String::as_str))
        .collect();
    let row = |(index, repeat): (usize, &Result<crate::study::repeats::Repeat>)| {
        let (status, time, counters) = match repeat {
            Ok(repeat) => (
                "ok".to_owned(),
                repeat.time_s.to_string(),
                counters_of(&repeat.counters),
            ),
            Err(error) => (text_cell(&error.to_string()), String::new(), Scalars::new()),
        };
        [index.to_string(), status, time]
            .into_iter()
            .chain(names.keys().map(move |name| cell(counters.get(name))))
    };
    write(out, &header, summary.repeats.iter().enumerate().map(row))
}

fn messages(out: &mut dyn Write, _: &Summary<'_>, recorded: &Run) -> io::Result<()> {
    let header = [
        "workload",
        "from_rank",
        "to_rank",
        "channel",
        "index",
        "size_bytes",
        "sent_s",
        "delivered_s",
    ];
    let rows = recorded.messages.iter().map(|message| {
        let counts = [
            message.job.number(),
            message.from,
            message.to,
            message.channel,
            message.index,
        ]
        .map(u64::from);
        let times = [message.sent, message.delivered].map(|time| time.seconds().to_string());
        counts
            .into_iter()
            .chain([message.bytes])
            .map(|count| count.to_string())
            .chain(times)
    });
    write(out, &header, rows)
}

fn links(out: &mut dyn Write, summary: &Summary<'_>, _: &Run) -> io::Result<()> {
    let topology = &summary.fabric.topology;
    let rows = crate::report::links::busiest(summary, usize::MAX)
        .into_iter()
        .map(|link| {
            let rate = summary.fabric.rate(link);
            [
                text_cell(&topology.link_name(link)),
                crate::topology::Topology::tier_name(topology.graph[link].kind),
                if rate.is_limited() {
                    rate.0.to_string()
                } else {
                    String::new()
                },
                summary.link_bytes[link.index()].to_string(),
                summary.utilization(link).to_string(),
                text_cell(&topology.link_name(summary.fabric.port_of(link).0)),
            ]
        });
    write(
        out,
        &[
            "link",
            "tier",
            "rate_bytes_per_s",
            "carried_bytes",
            "utilization",
            "queue",
        ],
        rows,
    )
}

fn queues(out: &mut dyn Write, summary: &Summary<'_>, recorded: &Run) -> io::Result<()> {
    let rows = recorded.traffic.queues.iter().map(|sample| {
        let link = text_cell(&summary.fabric.topology.link_name(sample.link));
        [
            sample.time.seconds().to_string(),
            link,
            sample.bytes.round().to_string(),
            sample.is_paused.to_string(),
        ]
    });
    write(out, &["time_s", "link", "queue_bytes", "paused"], rows)
}
