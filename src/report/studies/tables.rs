//! Tidy CSV: a row per observation, and plain numbers in base units.

use crate::engine::Counters;
use crate::report::links::busiest;
use crate::simulation::Run;
use crate::study::{repeats::Summary, sweep::Scalars};
use crate::topology::{LinkId, Topology};
use serde::Serialize;
use serde_json::Value;
use std::io::{self, Write};

/// Text that a spreadsheet will not take for a formula.
pub(crate) fn text_cell(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

pub(crate) fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text_cell(text),
        Some(value) => match value.as_f64() {
            // Unlike JSON, Rust writes a float without an exponent or a trailing `.0`.
            Some(number) if value.is_f64() => number.to_string(),
            _ => value.to_string(),
        },
    }
}

/// Adds every number and word in `value` under its dotted name, unless that name is taken. Lists
/// are left out.
pub(super) fn flatten(name: &str, value: &impl Serialize, scalars: &mut Scalars) {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Object(fields) => {
            for (key, value) in fields {
                let dotted = if name.is_empty() {
                    key
                } else {
                    format!("{name}.{key}")
                };
                flatten(&dotted, &value, scalars);
            }
        }
        Value::Array(_) | Value::Null => {}
        scalar => {
            scalars.entry(name).or_insert(scalar);
        }
    }
}

pub(crate) fn write<R: IntoIterator<Item = String>>(
    out: &mut dyn Write,
    header: &[impl AsRef<str>],
    rows: impl Iterator<Item = R>,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(header.iter().map(|name| text_cell(name.as_ref())))?;
    for row in rows {
        writer.write_record(row)?;
    }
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
    let counters_of = |counters: &Counters| {
        let mut scalars = Scalars::new();
        flatten("", counters, &mut scalars);
        scalars
    };
    let names = counters_of(&recorded.traffic.counters);
    let header: Vec<&str> = ["repeat", "status", "time_s"]
        .into_iter()
        .chain(names.keys().map(String::as_str))
        .collect();
    let rows = summary.repeats.iter().enumerate().map(|(index, repeat)| {
        let mut row = vec![index.to_string()];
        match repeat {
            Ok(repeat) => {
                row.push("ok".to_owned());
                row.push(repeat.time_s.to_string());
                let counters = counters_of(&repeat.counters);
                row.extend(names.keys().map(|name| cell(counters.get(name))));
            }
            Err(error) => {
                row.push(text_cell(&error.to_string()));
                row.resize(header.len(), String::new());
            }
        }
        row
    });
    write(out, &header, rows)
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
        [
            message.job.number().to_string(),
            message.from.to_string(),
            message.to.to_string(),
            message.channel.to_string(),
            message.index.to_string(),
            message.bytes.to_string(),
            message.sent.seconds().to_string(),
            message.delivered.seconds().to_string(),
        ]
    });
    write(out, &header, rows)
}

fn links(out: &mut dyn Write, summary: &Summary<'_>, _: &Run) -> io::Result<()> {
    let header = [
        "link",
        "tier",
        "rate_bytes_per_s",
        "carried_bytes",
        "utilization",
        "queue",
        "paused_s",
    ];
    let topology = &summary.fabric.topology;
    let row = |link: LinkId| {
        let rate = summary.fabric.rate(link);
        let rate_cell = if rate.is_limited() {
            rate.0.to_string()
        } else {
            String::new()
        };
        [
            text_cell(&topology.link_name(link)),
            Topology::tier_name(topology.graph[link].kind),
            rate_cell,
            summary.link_bytes[link.index()].to_string(),
            summary.utilization(link).to_string(),
            text_cell(&topology.link_name(summary.fabric.port_of(link).0)),
            summary.paused_s[link.index()].to_string(),
        ]
    };
    let rows = busiest(summary, usize::MAX).into_iter().map(row);
    write(out, &header, rows)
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
