//! The output of `iblinkinfo`, which has a row for each port of each device.
//!
//! By default a heading names each device, and a row gives the far end by its LID and description.
//! With `-l` there are no headings: a row gives the GUIDs of both ends, but not their kinds.

use super::records::{Kind, Port, Records, Report, unreadable};
use super::speeds;
use crate::error::Result;
use crate::import::cluster::{MAX_DEVICES, Notes};
use crate::import::source::{Source, excerpt, pattern, some_of};
use crate::units::Rate;
use std::collections::{BTreeSet, HashMap, HashSet};

/// A port with a higher number is on a switch.
const MAX_ADAPTER_PORTS: u32 = 4;

/// One end of a link, as a row prints it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Endpoint<'a> {
    /// The port's GUID, which all ports of a switch share. It is empty without `-l`.
    guid: &'a str,
    lid: &'a str,
    description: &'a str,
    port: u32,
}

struct Row<'a> {
    line: usize,
    /// The device of the heading above the row, as an index into the records.
    device: Option<usize>,
    near: Endpoint<'a>,
    /// A port that is down has no link.
    link: Option<Link<'a>>,
}

struct Link<'a> {
    far: Endpoint<'a>,
    rate: Option<Rate>,
    fault: Option<String>,
}

struct Heading<'a> {
    kind: Kind,
    /// An adapter's heading has no GUID, so the GUID of its first port stands in.
    guid: Option<&'a str>,
    description: &'a str,
}

pub(super) fn is_output(source: &Source) -> bool {
    pattern!(r"\d\[[ \d]*\]\s*==\(").is_match(&source.text)
}

pub(super) fn read(source: &Source, notes: &mut Notes) -> Result<Records> {
    let mut records = Records::default();
    let rows = rows(source, &mut records, notes)?;
    if rows.iter().all(|row| row.link.is_none()) {
        let message = "no port has a link that is up; run iblinkinfo without --down";
        return Err(source.fault(source.last_line(), message));
    }
    let devices = devices(&rows, &mut records);
    let far_ends = FarEnds::new(&rows, &devices);
    let mut unlisted = Vec::new();
    for (row, &device) in rows.iter().zip(&devices) {
        let Some(Link { far, rate, fault }) = &row.link else {
            continue;
        };
        let listed = far_ends
            .find(row.near, *far)
            .map_err(|fault| source.fault(row.line, fault))?;
        let is_on_switch = records.devices[device].kind == Some(Kind::Switch);
        let far_device = match listed {
            Some(device) => device,
            None if super::is_aggregation_node(far.description) => continue,
            // With `--switches-only`, adapters appear only as the far ends of links.
            None if is_on_switch && far_ends.may_be_adapter(*far) => {
                unlisted.push(far.description);
                unlisted_adapter(&mut records, *far, row)
            }
            None => {
                let message = format!(
                    "the link leads to `{}`, whose ports are not listed; the file is cut off, or \
                     iblinkinfo was run on a part of the subnet",
                    excerpt(far.description)
                );
                return Err(source.fault(row.line, message));
            }
        };
        let near = Port {
            device,
            number: row.near.port,
        };
        let far = Port {
            device: far_device,
            number: far.port,
        };
        let report = |near, far| Report {
            line: row.line,
            near,
            far,
            rate: *rate,
            fault: fault.clone(),
        };
        records.reports.push(report(near, far));
        records
            .reports
            .extend(listed.is_none().then(|| report(far, near)));
    }
    if !unlisted.is_empty() {
        let names = some_of(unlisted);
        notes.push(format!(
            "assumed: the devices whose own ports are not listed are adapters: {names}"
        ));
    }
    records.last_record = devices.last().copied();
    Ok(records)
}

impl Endpoint<'_> {
    fn is_surely_switch(&self) -> bool {
        self.port > MAX_ADAPTER_PORTS
            || pattern!(r"(?i)^MF\d+;|^(Quantum|SwitchIB|SwitchX)\S*\s.*Mellanox|Infiniscale")
                .is_match(self.description)
    }

    /// Until a subnet manager has configured a port, its LID is 0 or 65535.
    fn is_identifiable(&self) -> bool {
        !self.guid.is_empty() || !matches!(self.lid, "0" | "65535")
    }

    /// What all ports of a switch have in common.
    fn without_port(self) -> Self {
        Self { port: 0, ..self }
    }
}

/// Lines that are not part of the output are skipped.
fn rows<'a>(source: &'a Source, records: &mut Records, notes: &mut Notes) -> Result<Vec<Row<'a>>> {
    let mut rows = Vec::new();
    let mut heading = None;
    let mut unanswered_lines = Vec::new();
    for (line, text) in source.lines() {
        if let Some(found) = Heading::parse(text) {
            heading = Some(found);
        } else if pattern!(r"\d\[[ \d]*(\]\s*=|\]?\s*$)|\)==>|^\s*0x[0-9a-f]{16}\s").is_match(text)
        {
            let row = Row::parse(line, text, heading.as_mut(), records);
            rows.push(row.map_err(|fault| source.fault(line, fault))?);
            unanswered_lines.extend(text.contains("\"Port not available\"").then_some(line));
        }
        if rows.len() / 2 > MAX_DEVICES {
            let message =
                format!("past the limit of {MAX_DEVICES} cables; import a smaller subnet");
            return Err(source.fault(line, message));
        }
    }
    if !unanswered_lines.is_empty() {
        let lines = some_of(unanswered_lines);
        notes.push(format!(
            "left out the links whose far port did not answer, on lines {lines}"
        ));
    }
    Ok(rows)
}

impl<'a> Heading<'a> {
    /// Reads `CA: host mlx5_0:` or `Switch: 0xguid leaf:`. Old versions omit the first colon.
    fn parse(text: &'a str) -> Option<Self> {
        let shape = pattern!(r"^\s*(?:Switch:?\s+(0x[0-9a-fA-F]+)|(CA|Router):)(.*):\s*$");
        let parts = shape.captures(text)?;
        Some(Self {
            kind: match parts.get(2).map(|word| word.as_str()) {
                None => Kind::Switch,
                Some("CA") => Kind::Adapter,
                Some(_) => Kind::Router,
            },
            guid: parts.get(1).map(|guid| guid.as_str()),
            description: parts.get(3)?.as_str().trim(),
        })
    }
}

impl<'a> Row<'a> {
    /// Reads `[guid ["description"]] lid port[ ] ==(state)==> [guid] lid port[ ] "description" (hints)`.
    fn parse(
        line: usize,
        text: &'a str,
        heading: Option<&mut Heading<'a>>,
        records: &mut Records,
    ) -> Result<Self, String> {
        let (before, rest) = text.split_once("==(").ok_or_else(|| unreadable(text))?;
        let (state, after) = rest.split_once("==>").ok_or_else(|| unreadable(text))?;
        let near = pattern!(
            r#"^\s*(?:(0x[0-9a-fA-F]+)\s+(?:"(.*)"\s+)?)?(\d+)\s+(\d{1,3})\[[ \d]*\]\s*$"#
        );
        let parts = near.captures(before).ok_or_else(|| unreadable(text))?;
        let part = |index| parts.get(index).map_or("", |part| part.as_str().trim());
        let mut near = Endpoint {
            guid: part(1),
            lid: part(3),
            description: part(2),
            port: part(4).parse().map_err(|_| unreadable(text))?,
        };
        let mut device = None;
        if parts.get(2).is_none() {
            // Only an adapter's or a router's rows begin with a GUID.
            let heading = heading
                .filter(|heading| (heading.kind == Kind::Switch) == near.guid.is_empty())
                .ok_or("the port lacks its `Switch:` or `CA:` heading; import the whole output")?;
            let id = *heading.guid.get_or_insert(near.guid);
            device = Some(records.device(id, Some(heading.kind), heading.description, line));
            near = Endpoint {
                guid: "",
                description: heading.description,
                ..near
            };
        }
        let has_link = !state.contains("Down/") && !after.contains("\"Port not available\"");
        let link = has_link
            .then(|| Link::parse(state, after, text))
            .transpose()?;
        Ok(Self {
            line,
            device,
            near,
            link,
        })
    }
}

impl<'a> Link<'a> {
    /// `state` and `after` are the parts of the row `text` inside and behind its arrow.
    fn parse(state: &str, after: &'a str, text: &str) -> Result<Self, String> {
        let far = pattern!(
            r#"^\s*(?:(0x[0-9a-fA-F]+)\s+)?(\d+)\s+(\d{1,3})\[[ \d]*\]\s*"(.*)"\s*\((.*)\)"#
        );
        let far = far.captures(after).ok_or_else(|| unreadable(text))?;
        let part = |index| far.get(index).map_or("", |part| part.as_str().trim());
        let state = pattern!(r"^\s*(\d{1,2})[Xx]\s+(.*?)\s*([A-Za-z]+)\s*/\s*\w+\s*\)")
            .captures(state)
            .ok_or_else(|| unreadable(text))?;
        let (lanes, speed, port_state) = (&state[1], &state[2], &state[3]);
        let mut faults = Vec::new();
        let hints = pattern!(r"(?i)could be (\d+X|[\d.]+ Gbps|\w+)").captures_iter(part(5));
        let possible: Vec<String> = hints.map(|hint| hint[1].to_owned()).collect();
        if !possible.is_empty() {
            faults.push(format!(
                "runs at {lanes}X {speed} but could run at {}",
                possible.join(" ")
            ));
        }
        if port_state != "Active" {
            faults.push(format!(
                "is in the state {port_state}, and carries no data until it is Active"
            ));
        }
        Ok(Self {
            far: Endpoint {
                guid: part(1),
                lid: part(2),
                description: part(4),
                port: part(3).parse().map_err(|_| unreadable(text))?,
            },
            rate: speeds::from_signalling(lanes, speed)?,
            fault: (!faults.is_empty()).then(|| faults.join(", and ")),
        })
    }
}

/// The device of each row. Without headings, a GUID that has several ports is a switch.
fn devices(rows: &[Row<'_>], records: &mut Records) -> Vec<usize> {
    let mut first_ports = HashMap::new();
    let mut switches = HashSet::new();
    for Row { near, .. } in rows.iter().filter(|row| row.device.is_none()) {
        if *first_ports.entry(near.guid).or_insert(near.port) != near.port
            || near.is_surely_switch()
        {
            switches.insert(near.guid);
        }
    }
    let device = |&Row {
                      line, device, near, ..
                  }: &Row<'_>| match device {
        Some(device) => device,
        None if switches.contains(near.guid) => {
            records.device(near.guid, Some(Kind::Switch), near.description, line)
        }
        None => records.adapter_of_port(near.guid, near.port, near.description, line),
    };
    rows.iter().map(device).collect()
}

/// Adds an adapter that has no rows of its own.
fn unlisted_adapter(records: &mut Records, far: Endpoint<'_>, row: &Row<'_>) -> usize {
    if !far.guid.is_empty() {
        return records.adapter_of_port(far.guid, far.port, far.description, row.line);
    }
    let id = format!("lid{}-line{}", far.lid, row.line);
    records.device(&id, Some(Kind::Adapter), far.description, row.line)
}

/// Finds the device at the far end of a link among the devices that have rows.
struct FarEnds<'a> {
    /// The devices that report each link, by its near and far end.
    by_link: HashMap<[Endpoint<'a>; 2], BTreeSet<usize>>,
    by_address: HashMap<Endpoint<'a>, usize>,
    /// The ports that links lead to at each address.
    far_ports: HashMap<Endpoint<'a>, BTreeSet<u32>>,
}

impl<'a> FarEnds<'a> {
    fn new(rows: &[Row<'a>], devices: &[usize]) -> Self {
        let mut by_link: HashMap<_, BTreeSet<usize>> = HashMap::new();
        let mut by_address = HashMap::new();
        let mut far_ports: HashMap<_, BTreeSet<u32>> = HashMap::new();
        for (row, &device) in rows.iter().zip(devices) {
            if let Some(link) = &row.link {
                far_ports
                    .entry(link.far.without_port())
                    .or_default()
                    .insert(link.far.port);
                by_link
                    .entry([row.near, link.far])
                    .or_default()
                    .insert(device);
            }
            if row.near.is_identifiable() {
                by_address.insert(row.near.without_port(), device);
            }
        }
        Self {
            by_link,
            by_address,
            far_ports,
        }
    }

    /// Each port of an adapter has an address of its own, whereas a switch's ports share one.
    fn may_be_adapter(&self, far: Endpoint<'a>) -> bool {
        let is_shared = far.is_identifiable() && self.far_ports[&far.without_port()].len() > 1;
        !is_shared && !far.is_surely_switch()
    }

    fn find(&self, near: Endpoint<'a>, far: Endpoint<'a>) -> Result<Option<usize>, String> {
        match self.by_link.get(&[far, near]) {
            Some(devices) if devices.len() > 1 => Err(format!(
                "several devices are called `{}` and have LID {}; import the output of \
                 `iblinkinfo -l`, which has their GUIDs",
                excerpt(far.description),
                far.lid
            )),
            Some(devices) => Ok(devices.first().copied()),
            None => Ok(self.by_address.get(&far.without_port()).copied()),
        }
    }
}
