//! Groups adapters into hosts by their descriptions.

use super::records::Device;
use crate::import::cluster::{Notes, natural_key};
use crate::import::source::{pattern, some_of};
use std::collections::{BTreeMap, HashMap};

pub(super) struct FoundHost<'a> {
    pub(super) name: &'a str,
    pub(super) adapters: Vec<Adapter<'a>>,
}

pub(super) struct Adapter<'a> {
    pub(super) name: &'a str,
    /// The adapter's index in the records.
    pub(super) device: usize,
}

/// Tells hosts apart, and sorts them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HostKey {
    is_unnamed: bool,
    name: Vec<(usize, Vec<u8>)>,
    /// How many other hosts of this name came before this host.
    namesakes: usize,
}

/// Groups the devices at `indices`. If any adapter names are `wanted`, others are left out. Hosts
/// and their adapters are sorted by name.
pub(super) fn group<'a>(
    devices: &'a [Device],
    indices: &[usize],
    wanted: &[String],
    notes: &mut Notes,
) -> Vec<FoundHost<'a>> {
    let mut hosts = BTreeMap::new();
    let mut times_seen = HashMap::new();
    let mut unnamed = 0;
    let mut repeated_names = Vec::new();
    for &device in indices {
        let named = host_and_adapter(&devices[device]);
        let (host, adapter) = named.unwrap_or((&devices[device].id, ""));
        if !wanted.is_empty() && !wanted.iter().any(|name| name == adapter) {
            continue;
        }
        if named.is_none() {
            unnamed += 1;
        }
        // Two adapters of one name are in two machines, which may both be called `localhost`.
        let seen = times_seen.entry((host, adapter)).or_insert(0);
        let namesakes = if adapter.is_empty() { 0 } else { *seen };
        *seen += 1;
        if namesakes == 1 {
            repeated_names.push(host);
        }
        let key = HostKey {
            is_unnamed: named.is_none(),
            name: natural_key(host),
            namesakes,
        };
        let found = hosts.entry(key).or_insert(FoundHost {
            name: host,
            adapters: Vec::new(),
        });
        found.adapters.push(Adapter {
            name: adapter,
            device,
        });
    }
    if unnamed > 0 {
        notes.push(format!(
            "assumed: each of {unnamed} adapters with no host name is a separate host; run rdma-ndd on the hosts to name their adapters"
        ));
    }
    if !repeated_names.is_empty() {
        repeated_names.dedup();
        let names = some_of(repeated_names);
        notes.push(format!(
            "assumed: several hosts are called {names}, since the same adapter name appears more than once"
        ));
    }
    for host in hosts.values_mut() {
        host.adapters
            .sort_by_cached_key(|adapter| (natural_key(adapter.name), &devices[adapter.device].id));
    }
    hosts.into_values().collect()
}

/// Splits a description such as `host mlx5_0` or `host HCA-1`. Returns `None` for an adapter that
/// still has its maker's description.
fn host_and_adapter(device: &Device) -> Option<(&str, &str)> {
    let is_guid = pattern!(r"(?i)^(H-|0x)[0-9a-f]{8,}$").is_match(&device.id);
    let text = if device.description.is_empty() && !is_guid {
        &device.id
    } else {
        &device.description
    };
    let makers = pattern!(
        r"(?i)^$|^MT\d+\s|Mellanox Technologies|^(Mellanox|NVIDIA|QLogic|Intel|ConnectX\S*)\s"
    );
    if makers.is_match(text) {
        return None;
    }
    let (host, adapter) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    Some((host, adapter.trim()))
}
