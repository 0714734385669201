//! The lines of `ibnetdiscover`, of `ibnetdiscover -p` and of ibsim's net files, as devices and
//! ports.

use crate::error::Result;
use crate::import::cluster::MAX_DEVICES;
use crate::import::source::{Source, excerpt, pattern};
use crate::units::Rate;
use regex::{Captures, Regex};
use std::collections::{BTreeMap, HashMap};

/// The ports of one adapter have GUIDs that are no further apart than this.
const PORT_GUID_SPAN: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Switch,
    Adapter,
    Router,
}

pub(super) struct Device {
    pub(super) id: String,
    /// It is unknown for a device that cables lead to, but that has no record.
    pub(super) kind: Option<Kind>,
    pub(super) description: String,
    /// The line on which it is first named.
    pub(super) line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Port {
    /// The device's index in the records.
    pub(super) device: usize,
    pub(super) number: u32,
}

impl Port {
    fn parse(device: usize, number: &str) -> Result<Self, String> {
        match number.parse() {
            Ok(number) => Ok(Self { device, number }),
            Err(_) => Err(format!("`{}` is no port number", excerpt(number))),
        }
    }
}

/// A cable as one of its ends reports it.
pub(super) struct Report {
    pub(super) line: usize,
    /// The end that reports it.
    pub(super) near: Port,
    pub(super) far: Port,
    pub(super) rate: Option<Rate>,
}

#[derive(Default)]
pub(super) struct Records {
    pub(super) devices: Vec<Device>,
    pub(super) reports: Vec<Report>,
    /// The device whose record came last. A list of ports has no records.
    pub(super) last_record: Option<usize>,
    indices: HashMap<String, usize>,
    /// The adapters' ports that a list of ports has named so far, by their GUIDs.
    adapter_ports: BTreeMap<u64, Port>,
}

/// Matches the first line of a record, such as `Switch 40 "S-guid" # "leaf"`.
pub(super) fn record_start() -> &'static Regex {
    pattern!(r#"(?i)^\s*(Switch|Ca|Hca|Rt)\s+\d+\s+"([^"]+)"\s*(?:#\s*(?:"(.*)")?)?"#)
}

/// Matches a line of `ibnetdiscover -p`.
pub(super) fn port_row() -> &'static Regex {
    pattern!(r"(?i)^\s*(SW|CA|RT)\s+\d+\s+(\d+)\s+(0x[0-9a-f]+)\s+(.*)")
}

pub(super) fn read(source: &Source) -> Result<Records> {
    let mut records = Records::default();
    for (line, text) in source.lines() {
        records
            .read_line(text, line)
            .map_err(|fault| source.fault(line, fault))?;
        let cables = records.reports.len() / 2;
        if records.devices.len().max(cables) > MAX_DEVICES {
            let message = format!("past the limit of {MAX_DEVICES} devices or cables");
            return Err(source.fault(line, message));
        }
    }
    Ok(records)
}

fn unreadable(text: &str) -> String {
    format!(
        "cannot read `{}`; is the line cut off or wrapped?",
        excerpt(text)
    )
}

fn kind(word: &str) -> Kind {
    match word.to_lowercase().as_str() {
        "switch" | "sw" => Kind::Switch,
        "rt" => Kind::Router,
        _ => Kind::Adapter,
    }
}

impl Records {
    /// Lines that are no part of a dump are skipped.
    fn read_line(&mut self, text: &str, line: usize) -> Result<(), String> {
        if let Some(start) = record_start().captures(text) {
            let description = start.get(3).map_or("", |part| part.as_str());
            let device = self.device(&start[2], Some(kind(&start[1])), description, line);
            self.last_record = Some(device);
            return Ok(());
        }
        if let Some(row) = port_row().captures(text) {
            return self.read_port_row(&row, line);
        }
        if let Some(device) = self.last_record
            && text.trim_start().starts_with('[')
        {
            return self.read_port(device, text, line);
        }
        let fragment = pattern!(r"(?i)^\s*((Switch|Ca|Hca|Rt|SW)(\s+\d|\s*$)|\[\d+\]\S*\s+\x22)");
        if fragment.is_match(text) {
            return Err(unreadable(text));
        }
        Ok(())
    }

    /// Returns the index of the device `id`, after adding it or filling in what it lacked.
    fn device(&mut self, id: &str, kind: Option<Kind>, description: &str, line: usize) -> usize {
        let index = *self
            .indices
            .entry(id.to_owned())
            .or_insert(self.devices.len());
        if index == self.devices.len() {
            self.devices.push(Device {
                id: id.to_owned(),
                kind,
                description: String::new(),
                line,
            });
        }
        let device = &mut self.devices[index];
        device.kind = device.kind.or(kind);
        if device.description.is_empty() {
            description.trim().clone_into(&mut device.description);
        }
        index
    }

    /// Reads a port of a record, such as `[1](guid) "S-guid"[9] # lid 6 lmc 0 "leaf" lid 3 4xNDR`.
    fn read_port(&mut self, device: usize, text: &str, line: usize) -> Result<(), String> {
        let shape =
            pattern!(r#"^\s*\[(\d+)\][^"]*"([^"]+)"\s*\[(\d+)\][^#]*(?:#[^"]*(?:"(.*)")?(.*))?$"#);
        let Some(parts) = shape.captures(text) else {
            if pattern!(r"^\s*\[\d*(\]|$)").is_match(text) {
                return Err(unreadable(text));
            }
            // A shell prompt such as `[root@host ~]#` is no port.
            return Ok(());
        };
        let part = |index| parts.get(index).map_or("", |part| part.as_str());
        let far_device = self.device(part(2), None, part(4), line);
        self.reports.push(Report {
            line,
            near: Port::parse(device, part(1))?,
            far: Port::parse(far_device, part(3))?,
            rate: rate(part(5))?,
        });
        Ok(())
    }

    /// One end of a row of `-p`, which gives an adapter's ports each their own GUID. Those belong
    /// to one adapter that have its description, near GUIDs and different numbers.
    fn listed_port(&mut self, end: [&str; 4], line: usize) -> Result<Port, String> {
        let [word, number, id, description] = end;
        let kind = kind(word);
        let guid = u64::from_str_radix(&id[2..], 16).ok();
        let Some(guid) = guid.filter(|_| kind == Kind::Adapter) else {
            return Port::parse(self.device(id, Some(kind), description, line), number);
        };
        if let Some(known) = self.adapter_ports.get(&guid) {
            return Port::parse(known.device, number);
        }
        let mut port = Port::parse(0, number)?;
        let span = guid.saturating_sub(PORT_GUID_SPAN)..=guid.saturating_add(PORT_GUID_SPAN);
        let neighbours = || {
            self.adapter_ports
                .range(span.clone())
                .map(|(_, &port)| port)
        };
        let sibling = neighbours().find(|other| {
            let is_taken = neighbours().any(|taken| {
                taken
                    == Port {
                        device: other.device,
                        ..port
                    }
            });
            self.devices[other.device].description == description.trim() && !is_taken
        });
        port.device = match sibling {
            Some(sibling) => sibling.device,
            None => self.device(id, Some(kind), description, line),
        };
        self.adapter_ports.insert(guid, port);
        Ok(port)
    }

    /// Reads a row such as `CA 134 1 0xguid 4x EDR - SW 17 10 0xguid ( 'host HCA-1' - 'leaf' )`.
    fn read_port_row(&mut self, row: &Captures<'_>, line: usize) -> Result<(), String> {
        let shape = pattern!(concat!(
            r"(?i)^(.*?)-\s+(SW|CA|RT)\s+\d+\s+(\d+)\s+(0x[0-9a-f]+)",
            r"\s+\(\s*'(.*)'\s+-\s+'(.*)'\s*\)"
        ));
        let Some(link) = shape.captures(&row[4]) else {
            let is_down = pattern!(r"^[^'-]*'.*'\s*$").is_match(&row[4]);
            if is_down {
                return Ok(());
            }
            return Err(unreadable(&row[0]));
        };
        let near = self.listed_port([&row[1], &row[2], &row[3], &link[5]], line)?;
        let far = self.listed_port([&link[2], &link[3], &link[4], &link[6]], line)?;
        self.reports.push(Report {
            line,
            near,
            far,
            rate: rate(&link[1])?,
        });
        Ok(())
    }
}

/// The data rate of a width and speed such as `4xNDR`, after line coding.
fn rate(text: &str) -> Result<Option<Rate>, String> {
    let Some(parts) = pattern!(r"(?i)\b([1-9]\d?)x\s?(\w+)").captures(text) else {
        return Ok(None);
    };
    let gigabits_per_lane = match parts[2].to_uppercase().as_str() {
        "SDR" => 2.0,
        "DDR" => 4.0,
        "QDR" => 8.0,
        "FDR10" => 10.0,
        "FDR" => 13.64,
        "EDR" => 25.0,
        "HDR" => 50.0,
        "NDR" => 100.0,
        "XDR" => 200.0,
        _ => {
            let speed = excerpt(&parts[0]);
            return Err(format!(
                "`{speed}` is no InfiniBand speed; they are SDR to XDR"
            ));
        }
    };
    let lanes = parts[1].parse::<f64>().ok();
    Ok(lanes.map(|lanes| Rate((lanes * gigabits_per_lane * 1e9 / 8.0).round())))
}
