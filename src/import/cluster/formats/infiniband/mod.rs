//! An InfiniBand subnet as `ibnetdiscover` or `iblinkinfo` prints it.

mod hosts;
mod iblinkinfo;
mod ibnetdiscover;
mod links;
mod records;
mod speeds;

use super::Format;
use crate::error::{Error, Result};
use crate::import::cluster::fabric::{Cable, End, Fabric, Host};
use crate::import::cluster::{MAX_PER_NODE, Network, Notes, Options, Part, commonest, natural_key};
use crate::import::source::{Source, pattern, some_of};
use hosts::FoundHost;
use links::Link;
use records::{Device, Kind, Records};
use std::collections::{BTreeSet, HashMap};

pub(super) const IBNETDISCOVER: Format = Format {
    name: "the output of ibnetdiscover",
    recognises: ibnetdiscover::is_output,
    read: |source, options, notes| subnet(source, ibnetdiscover::read(source)?, options, notes),
};

pub(super) const IBLINKINFO: Format = Format {
    name: "the output of iblinkinfo",
    recognises: iblinkinfo::is_output,
    read: |source, options, notes| subnet(source, iblinkinfo::read(source, notes)?, options, notes),
};

/// The most faulty links that each get a note of their own.
const MAX_NAMED_FAULTS: usize = 100;

fn subnet(
    source: &Source,
    mut records: Records,
    options: &Options,
    notes: &mut Notes,
) -> Result<Part> {
    drop_unused_cables(&mut records);
    refuse_missing_records(source, &records.devices)?;
    let links = links::pair_reports(source, &records, notes)?;

    let devices = &records.devices;
    let adapters = cabled_devices(devices, &links, Kind::Adapter);
    let hosts = hosts::group(devices, &adapters, &options.adapters, notes);
    check_hosts(source, &hosts, options)?;
    let fabric = build(devices, &hosts, &links, notes);
    note_odd_rates(&fabric, notes);
    Ok(Part::Network(Network::Fabric(fabric)))
}

/// SHARP's aggregation nodes sit inside the switches, and routers lead out of the subnet.
fn is_left_out(device: &Device) -> bool {
    device.kind == Some(Kind::Router) || is_aggregation_node(&device.description)
}

fn is_aggregation_node(description: &str) -> bool {
    description.to_lowercase().contains("aggregation node")
}

/// Drops loopback cables, and those to devices that are left out.
fn drop_unused_cables(records: &mut Records) {
    let devices = &records.devices;
    records.reports.retain(|report| {
        let near = report.near.device;
        let far = report.far.device;
        near != far && !is_left_out(&devices[near]) && !is_left_out(&devices[far])
    });
}

fn refuse_missing_records(source: &Source, devices: &[Device]) -> Result<()> {
    for device in devices {
        if device.kind.is_none() && !is_left_out(device) {
            let id = &device.id;
            let message =
                format!("the cable leads to `{id}`, which has no record; is the file cut off?");
            return Err(source.fault(device.line, message));
        }
    }
    Ok(())
}

/// The indices of the devices of one kind that have a cable, in rising order.
fn cabled_devices(devices: &[Device], links: &[Link], kind: Kind) -> Vec<usize> {
    let cabled: BTreeSet<usize> = links
        .iter()
        .flat_map(|link| link.ports.map(|port| port.device))
        .collect();
    cabled
        .into_iter()
        .filter(|&index| devices[index].kind == Some(kind))
        .collect()
}

fn check_hosts(source: &Source, hosts: &[FoundHost<'_>], options: &Options) -> Result<()> {
    if hosts.is_empty() {
        let advice = if options.adapters.is_empty() {
            "is the file cut off?"
        } else {
            "check the names after --hca"
        };
        let message = format!("no host's adapter is cabled; {advice}");
        return Err(source.fault(source.last_line(), message));
    }
    if let Some(host) = hosts.iter().find(|host| host.adapters.len() > MAX_PER_NODE) {
        let name = host.name;
        let message = format!("`{name}` is past the limit of {MAX_PER_NODE} adapters in a host");
        return Err(Error::input(message).at(&source.name));
    }
    Ok(())
}

fn build(devices: &[Device], hosts: &[FoundHost<'_>], links: &[Link], notes: &mut Notes) -> Fabric {
    let mut fabric = Fabric {
        is_infiniband: true,
        ..Fabric::default()
    };
    let mut ends = HashMap::new();
    for (host, found) in hosts.iter().enumerate() {
        let mut adapters = Vec::new();
        for (adapter, card) in found.adapters.iter().enumerate() {
            ends.insert(card.device, End::Nic { host, adapter });
            adapters.push(card.name.to_owned());
        }
        let name = found.name.to_owned();
        fabric.hosts.push(Host { name, adapters });
    }
    let mut switches = cabled_devices(devices, links, Kind::Switch);
    switches.sort_by_cached_key(|&index| {
        let device = &devices[index];
        (natural_key(&device_name(device)), &device.id)
    });
    for index in switches {
        ends.insert(index, End::Switch(fabric.switches.len()));
        fabric.switches.push(device_name(&devices[index]));
    }
    // An adapter that the user did not ask for has no end, so its cable is left out.
    let cable = |link: &Link| {
        let from = *ends.get(&link.ports[0].device)?;
        let to = *ends.get(&link.ports[1].device)?;
        Some(Cable {
            rate: link.rate,
            ..Cable::new(from, to)
        })
    };
    fabric.cables = links.iter().filter_map(cable).collect();
    note_faults(
        devices,
        links.iter().filter(|link| cable(link).is_some()),
        notes,
    );
    fabric
}

/// Names the links that the dump itself marks as degraded.
fn note_faults<'a>(devices: &[Device], links: impl Iterator<Item = &'a Link>, notes: &mut Notes) {
    let mut faults = links.filter_map(|link| {
        let fault = link.fault.as_ref()?;
        let [from, to] = link.ports.map(|port| {
            format!(
                "{} port {}",
                device_name(&devices[port.device]),
                port.number
            )
        });
        let rate = link
            .rate
            .map_or("the NIC rate".to_owned(), |rate| rate.in_bits());
        Some(format!(
            "the link from {from} to {to} {fault}; the scenario has this link at {rate}"
        ))
    });
    notes.extend(faults.by_ref().take(MAX_NAMED_FAULTS));
    if let more @ 1.. = faults.count() {
        notes.push(format!(
            "{more} more links are degraded; search the file for `Could be`, `Init` and `Armed`"
        ));
    }
}

/// `leaf-1` for `MF0;leaf-1:MQM9700/U1`, and `core-L01` for a chassis's `MF0;core:MCS8500/L01/U1`.
fn device_name(device: &Device) -> String {
    let description = &device.description;
    if let Some(parts) = pattern!(r"^MF\d+;([^:]+):[^/]*(.*?)(?:/U1)?$").captures(description) {
        format!("{}{}", &parts[1], parts[2].replace('/', "-"))
    } else if description.is_empty() || description.contains("Mellanox Tech") {
        device.id.clone()
    } else {
        description.clone()
    }
}

/// A link that trained at a lower width or speed is the commonest fault of a new fabric.
fn note_odd_rates(fabric: &Fabric, notes: &mut Notes) {
    let (to_hosts, between_switches): (Vec<&Cable>, Vec<&Cable>) =
        fabric.cables.iter().partition(|cable| cable.has_nic());
    note_slow_cables(fabric, &to_hosts, notes);
    note_slow_cables(fabric, &between_switches, notes);
    let unrated = fabric
        .cables
        .iter()
        .filter(|cable| cable.rate.is_none())
        .count();
    if unrated > 0 && unrated < fabric.cables.len() {
        notes.push(format!(
            "assumed: the {unrated} cables without a rate run as fast as the NICs"
        ));
    }
}

/// Notes which of `cables` are slower than most of them.
fn note_slow_cables(fabric: &Fabric, cables: &[&Cable], notes: &mut Notes) {
    let Some(usual) = commonest(cables.iter().filter_map(|cable| cable.rate)) else {
        return;
    };
    let name = |end: End| match end {
        End::Nic { host, adapter } => {
            let host = &fabric.hosts[host];
            format!("{} {}", host.name, host.adapters[adapter])
        }
        End::Switch(index) => fabric.switches[index].clone(),
    };
    let slow = cables
        .iter()
        .filter(|cable| cable.rate.is_some_and(|rate| rate < usual))
        .map(|cable| format!("{} to {}", name(cable.ends[0]).trim(), name(cable.ends[1])));
    let slow = some_of(slow);
    if !slow.is_empty() {
        let usual = usual.in_bits();
        notes.push(format!(
            "these links are slower than the usual {usual}: {slow}; the scenario keeps their rates, \
             so `accept` will treat those rates as the design"
        ));
    }
}
