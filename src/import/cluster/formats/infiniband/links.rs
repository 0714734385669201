//! Pairs up what the two ends of each cable report.

use super::records::{Port, Records, Report};
use crate::error::Result;
use crate::import::cluster::{Notes, slowest};
use crate::import::source::{Source, some_of};
use crate::units::Rate;
use std::collections::{BTreeMap, HashMap};

/// A cable between two ports.
pub(super) struct Link {
    pub(super) ports: [Port; 2],
    pub(super) fault: Option<String>,
    /// The lower of the rates that its ends report.
    pub(super) rate: Option<Rate>,
}

/// Returns each cable once.
pub(super) fn pair_reports(
    source: &Source,
    records: &Records,
    notes: &mut Notes,
) -> Result<Vec<Link>> {
    refuse_contradictions(source, records)?;
    let mut by_cable: BTreeMap<Port, Vec<&Report>> = BTreeMap::new();
    for report in &records.reports {
        by_cable
            .entry(report.near.min(report.far))
            .or_default()
            .push(report);
    }
    let mut links = Vec::new();
    let mut one_sided_lines = Vec::new();
    let mut disputed_lines = Vec::new();
    for reports in by_cable.values() {
        let first = reports[0];
        // A port that went down while the subnet was scanned is listed from one end. So is a
        // port whose record is cut short, which can only be the last record.
        if reports.len() == 1
            && let Some(last_record) = records.last_record
        {
            if first.rate.is_some() && first.far.device == last_record {
                let id = &records.devices[last_record].id;
                let message =
                    format!("the record of `{id}` lacks this cable; is the file cut off?");
                return Err(source.fault(first.line, message));
            }
            one_sided_lines.push(first.line);
        }
        let rate = slowest(reports.iter().filter_map(|report| report.rate));
        if reports.iter().any(|report| report.rate != rate) {
            disputed_lines.push(first.line);
        }
        links.push(Link {
            ports: [first.near, first.far],
            fault: reports.iter().find_map(|report| report.fault.clone()),
            rate,
        });
    }
    if !one_sided_lines.is_empty() {
        let lines = some_of(one_sided_lines);
        notes.push(format!(
            "assumed: cables that only one end lists are up, on lines {lines}"
        ));
    }
    if !disputed_lines.is_empty() {
        let lines = some_of(disputed_lines);
        notes.push(format!(
            "assumed: the lower rate where a cable's two ends disagree, on lines {lines}"
        ));
    }
    Ok(links)
}

/// Refuses a file in which one port leads to two others.
fn refuse_contradictions(source: &Source, records: &Records) -> Result<()> {
    let mut by_port: HashMap<Port, &Report> = HashMap::new();
    for report in &records.reports {
        for (port, other) in [(report.near, report.far), (report.far, report.near)] {
            let first = *by_port.entry(port).or_insert(report);
            if first.near != other && first.far != other {
                let message = format!(
                    "port {} of `{}` leads elsewhere on line {}; take the dump again",
                    port.number, records.devices[port.device].id, first.line
                );
                return Err(source.fault(report.line, message));
            }
        }
    }
    Ok(())
}
