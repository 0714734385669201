//! The lines of `ibnetdiscover`, of `ibnetdiscover -p` and of ibsim's net files.

use super::records::{Kind, Port, Records, Report, unreadable};
use super::speeds;
use crate::error::Result;
use crate::import::cluster::MAX_DEVICES;
use crate::import::source::{Source, pattern};
use regex::{Captures, Regex};

pub(super) fn is_output(source: &Source) -> bool {
    let is_data = |line| record_start().is_match(line) || port_row().is_match(line);
    source.text.lines().any(is_data)
}

/// Matches the first line of a record, such as `Switch 40 "S-guid" # "leaf"`.
fn record_start() -> &'static Regex {
    pattern!(r#"(?i)^\s*(Switch|Ca|Hca|Rt)\s+\d+\s+"([^"]+)"\s*(?:#\s*(?:"(.*)")?)?"#)
}

/// Matches a line of `ibnetdiscover -p`.
fn port_row() -> &'static Regex {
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

fn kind(word: &str) -> Kind {
    match word.to_lowercase().as_str() {
        "switch" | "sw" => Kind::Switch,
        "rt" => Kind::Router,
        _ => Kind::Adapter,
    }
}

impl Records {
    /// Lines that are not part of a dump are skipped.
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

    /// Reads a port of a record, such as `[1](guid) "S-guid"[9] # lid 6 lmc 0 "leaf" lid 3 4xNDR`.
    fn read_port(&mut self, device: usize, text: &str, line: usize) -> Result<(), String> {
        let shape =
            pattern!(r#"^\s*\[(\d+)\][^"]*"([^"]+)"\s*\[(\d+)\][^#]*(?:#[^"]*(?:"(.*)")?(.*))?$"#);
        let Some(parts) = shape.captures(text) else {
            if pattern!(r"^\s*\[\d*(\]|$)").is_match(text) {
                return Err(unreadable(text));
            }
            // A shell prompt such as `[root@host ~]#` is not a port.
            return Ok(());
        };
        let part = |index| parts.get(index).map_or("", |part| part.as_str());
        let far_device = self.device(part(2), None, part(4), line);
        self.reports.push(Report {
            line,
            near: Port::parse(device, part(1))?,
            far: Port::parse(far_device, part(3))?,
            rate: speeds::from_name(part(5))?,
            fault: None,
        });
        Ok(())
    }

    /// One end of a row of `-p`, which gives each port of an adapter its own GUID.
    fn listed_port(&mut self, end: [&str; 4], line: usize) -> Result<Port, String> {
        let [word, number, id, description] = end;
        let mut port = Port::parse(0, number)?;
        port.device = match kind(word) {
            Kind::Adapter => self.adapter_of_port(id, port.number, description, line),
            kind => self.device(id, Some(kind), description, line),
        };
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
            rate: speeds::from_name(&link[1])?,
            fault: None,
        });
        Ok(())
    }
}
