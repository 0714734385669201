//! The JSON that nccl-tests writes with `-J`, as its `src/util.cu` lays it out.

use super::row::{MAX_MICROS, MAX_SIZE, element_bytes};
use super::table::Device;
use super::{MAX_ROWS, Row, Table, Unread};
use crate::error::Result;
use crate::import::pasting::without_paste_marks;
use crate::import::source::{Source, excerpt, pattern};
use crate::scenario::NcclVersion;
use crate::units::Bytes;
use serde::Deserialize;
use serde_json::Value;

/// The most that printing has changed a bandwidth, in GB/s.
const ROUNDING: f64 = 0.005;

#[derive(Deserialize)]
struct Run {
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<String>,
    nccl_version: Option<u32>,
    #[serde(default)]
    config: Config,
    results: Vec<Value>,
    out_of_bounds: Option<OutOfBounds>,
    collective: Option<String>,
    #[serde(default)]
    errors: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Config {
    ngpus: Option<u32>,
    #[serde(default)]
    devices: Vec<DeviceEntry>,
}

#[derive(Deserialize)]
struct DeviceEntry {
    rank: u32,
    #[serde(default)]
    group: u32,
    pid: u64,
    hostname: String,
    device_info: Option<String>,
}

#[derive(Deserialize)]
struct OutOfBounds {
    count: u64,
}

#[derive(Deserialize)]
struct Entry {
    size: u64,
    count: u64,
    #[serde(rename = "type")]
    element: String,
    redop: String,
    root: String,
    out_of_place: Option<Timing>,
    in_place: Option<Timing>,
}

#[derive(Deserialize)]
struct Timing {
    /// In microseconds. With `-C 1` there is only the CPU's time to launch, under another name.
    time: Option<f64>,
    alg_bw: f64,
    bus_bw: f64,
    nwrong: Option<f64>,
}

/// A launcher's prefix may begin with a brace too, but not with a key behind it.
pub(super) fn is_json(source: &Source) -> bool {
    pattern!(r#"^\s*\{\s*""#).is_match(&without_paste_marks(&source.text))
}

/// The file is usually one line, so a row's "line" is its place in the list of results.
pub(super) fn read(source: &Source) -> Result<Table> {
    let run: Run = serde_json::from_str(&without_paste_marks(&source.text)).map_err(|error| {
        let advice = if error.is_eof() {
            "the run died, or the file is cut off"
        } else {
            "give the file that nccl-tests writes with -J"
        };
        source.fault(error.line(), format!("{error}; {advice}"))
    })?;
    if run.results.len() > MAX_ROWS {
        let message = format!("past the limit of {MAX_ROWS} rows in a log; split it");
        return Err(source.fault(1, message));
    }
    let mut table = run.heading();
    for (line, result) in (1..).zip(&run.results) {
        match Entry::deserialize(result)
            .ok()
            .and_then(|entry| entry.row(line))
        {
            Some(row) => table.rows.push(row),
            None => table.unread.push(Unread {
                line,
                size: result["size"].as_u64().map(Bytes),
            }),
        }
    }
    table.is_finished = run.out_of_bounds.is_some();
    table.failure = run.failure().map(|failure| (1, failure));
    Ok(table)
}

impl Run {
    /// A table without rows.
    fn heading(&self) -> Table {
        let mut table = Table::default();
        table.open(1);
        if let Some(program) = self.collective.as_ref().or(self.args.first()) {
            table.note_test(program);
        }
        table.settings.version = self.nccl_version.map(NcclVersion::from_code);
        if let Some(gpus) = self.config.ngpus {
            table.settings.note_gpus_per_thread(gpus);
        }
        for (name, value) in self.env.iter().filter_map(|entry| entry.split_once('=')) {
            table.settings.note_variable(name, value);
            if name == "NCCL_NVLS_ENABLE" && value == "0" {
                table.hints.nvls = Some(false);
            }
        }
        for device in &self.config.devices {
            table.add_device(&Device {
                rank: device.rank,
                is_in_first_group: device.group == 0,
                pid: &device.pid.to_string(),
                host: &device.hostname,
                model: device.device_info.as_deref(),
            });
        }
        table
    }

    fn failure(&self) -> Option<String> {
        if let Some(error) = self.errors.iter().find(|error| !error.is_empty()) {
            return Some(format!("the run died: `{}`", excerpt(error)));
        }
        match self.out_of_bounds {
            Some(OutOfBounds { count: 0 }) => None,
            Some(OutOfBounds { count }) => Some(format!("{count} results were wrong")),
            None => Some("the run died before its last row".to_owned()),
        }
    }
}

impl Entry {
    fn row(&self, line: usize) -> Option<Row> {
        let timing = self.out_of_place.as_ref().or(self.in_place.as_ref())?;
        let micros = timing
            .time
            .unwrap_or(self.size as f64 / timing.alg_bw / 1e3);
        let is_possible = micros > 0.0 && micros <= MAX_MICROS && self.size <= MAX_SIZE;
        if !is_possible {
            return None;
        }
        let wrong = |timing: &Option<Timing>| timing.as_ref()?.nwrong;
        let count_bytes = self.count.saturating_mul(element_bytes(&self.element));
        Some(Row {
            line,
            size: Bytes(self.size),
            time_s: micros / 1e6,
            wrong: wrong(&self.out_of_place).unwrap_or(0.0) + wrong(&self.in_place).unwrap_or(0.0),
            algbw: timing.alg_bw,
            busbw: timing.bus_bw,
            rounding: ROUNDING,
            shares: self.size.checked_div(count_bytes),
            reduces: !matches!(self.redop.trim(), "" | "none"),
            has_labels: true,
            has_root: self.root.trim().parse::<u32>().is_ok(),
            skips_in_place_check: wrong(&self.out_of_place).is_some()
                && wrong(&self.in_place).is_none(),
        })
    }
}
