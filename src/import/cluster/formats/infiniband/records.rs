//! The devices and ports that a dump of a subnet lists.

use crate::import::source::excerpt;
use crate::units::Rate;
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
    /// The kind is unknown for a device that cables lead to, but that has no record.
    pub(super) kind: Option<Kind>,
    pub(super) description: String,
    /// The line that first names the device.
    pub(super) line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Port {
    /// The device's index in the records.
    pub(super) device: usize,
    pub(super) number: u32,
}

impl Port {
    pub(super) fn parse(device: usize, number: &str) -> Result<Self, String> {
        match number.parse() {
            Ok(number) => Ok(Self { device, number }),
            Err(_) => Err(format!("`{}` is not a port number", excerpt(number))),
        }
    }
}

/// A cable as one of its ends reports it.
pub(super) struct Report {
    pub(super) line: usize,
    /// The end that reports the cable.
    pub(super) near: Port,
    pub(super) far: Port,
    pub(super) rate: Option<Rate>,
    /// What the dump says is wrong with the link, such as `runs at 2X ...`.
    pub(super) fault: Option<String>,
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

pub(super) fn unreadable(text: &str) -> String {
    format!(
        "cannot read `{}`; is the line cut off or wrapped?",
        excerpt(text)
    )
}

impl Records {
    /// Returns the index of the device `id`, after adding it or filling in what it lacked.
    pub(super) fn device(
        &mut self,
        id: &str,
        kind: Option<Kind>,
        description: &str,
        line: usize,
    ) -> usize {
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

    /// Returns the adapter of a port that is known only by its own GUID. Ports are on one adapter
    /// if they have the same description, nearby GUIDs and different numbers.
    pub(super) fn adapter_of_port(
        &mut self,
        id: &str,
        number: u32,
        description: &str,
        line: usize,
    ) -> usize {
        let Ok(guid) = u64::from_str_radix(&id[2..], 16) else {
            return self.device(id, Some(Kind::Adapter), description, line);
        };
        if let Some(known) = self.adapter_ports.get(&guid) {
            return known.device;
        }
        let span = guid.saturating_sub(PORT_GUID_SPAN)..=guid.saturating_add(PORT_GUID_SPAN);
        let neighbours = || {
            self.adapter_ports
                .range(span.clone())
                .map(|(_, &port)| port)
        };
        let sibling = neighbours().map(|port| port.device).find(|&device| {
            let is_taken = neighbours().any(|taken| taken == Port { device, number });
            self.devices[device].description == description.trim() && !is_taken
        });
        let device =
            sibling.unwrap_or_else(|| self.device(id, Some(Kind::Adapter), description, line));
        self.adapter_ports.insert(guid, Port { device, number });
        device
    }
}
