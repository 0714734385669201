//! The JSON that nccl-tests writes with `-J`, as its `src/util.cu` lays it out.

use super::row::{Defect, MAX_MICROS, MAX_SIZE, check_bandwidth, element_bytes};
use super::table::Device;
use super::{MAX_ROWS, Row, Table, Unread};
use crate::error::Result;
use crate::import::pasting::without_paste_marks;
use crate::import::source::{Source, excerpt, pattern};
use crate::scenario::NcclVersion;
use crate::units::Bytes;
use serde::Deserialize;
use serde_json::Value;

/// The largest rounding error of a printed bandwidth, in GB/s.
const ROUNDING: f64 = 0.005;
/// The relative difference that is allowed between algbw and the size over the time.
const TOLERANCE: f64 = 0.01;
const MAX_RANKS: u64 = 1 << 20;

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
    nthreads: Option<u32>,
    ngpus: Option<u32>,
    /// The first GPU of each process. The other GPUs of a process are not listed.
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
    /// In microseconds. It is absent with `-C 1`, which writes the launch time as `cpu_time`.
    time: Option<f64>,
    alg_bw: f64,
    bus_bw: f64,
    nwrong: Option<f64>,
}

/// JSON starts with a brace and a quoted key. A launcher's prefix may start with a brace alone.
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
    let processes = run.config.devices.len().max(1) as u64;
    if run.config.gpus_per_process().saturating_mul(processes) > MAX_RANKS {
        let message = format!(
            "`config` describes more than the limit of {MAX_RANKS} GPUs; check its `nthreads` and `ngpus`"
        );
        return Err(source.fault(1, message));
    }
    let mut table = run.heading();
    for (line, result) in (1..).zip(&run.results) {
        let entry = Entry::deserialize(result).map_err(|_| Defect::Unreadable);
        match entry.and_then(|entry| entry.row(line)) {
            Ok(row) => table.rows.push(row),
            Err(defect) => table.unread.push(Unread {
                defect,
                line,
                size: result["size"].as_u64().map(Bytes),
            }),
        }
    }
    table.is_finished = run.out_of_bounds.is_some();
    table.failure = run.failure().map(|failure| (1, failure));
    Ok(table)
}

impl Config {
    fn gpus_per_process(&self) -> u64 {
        let count = |count: Option<u32>| u64::from(count.unwrap_or(1).max(1));
        count(self.nthreads) * count(self.ngpus)
    }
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
        let gpus_per_process = self.config.gpus_per_process() as u32;
        for device in &self.config.devices {
            let pid = device.pid.to_string();
            let is_first_of_process = device.rank % gpus_per_process == 0;
            let gpus = if is_first_of_process {
                gpus_per_process
            } else {
                1
            };
            for rank in device.rank..=device.rank.saturating_add(gpus - 1) {
                table.add_device(&Device {
                    rank,
                    is_in_first_group: device.group == 0,
                    pid: &pid,
                    host: &device.hostname,
                    model: device.device_info.as_deref(),
                });
            }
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
    fn row(&self, line: usize) -> Result<Row, Defect> {
        let timing = self.out_of_place.as_ref().or(self.in_place.as_ref());
        let timing = timing.ok_or(Defect::Unreadable)?;
        let micros = timing
            .time
            .unwrap_or(self.size as f64 / timing.alg_bw / 1e3);
        let is_possible = micros > 0.0 && micros <= MAX_MICROS && self.size <= MAX_SIZE;
        if !is_possible {
            return Err(Defect::Unreadable);
        }
        check_bandwidth(self.size, micros, timing.alg_bw, ROUNDING, TOLERANCE)?;
        let wrong = |timing: &Option<Timing>| timing.as_ref()?.nwrong;
        let count_bytes = self.count.saturating_mul(element_bytes(&self.element));
        Ok(Row {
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
