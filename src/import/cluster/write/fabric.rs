//! The `[fabric]` table, the losses of its links, and the hosts that a job can span.

use super::page::{LinkKeys, Page, WIDTH, in_bits, quoted, unless_usual};
use crate::error::{Error, Result};
use crate::import::cluster::fabric::{BuiltIn, Cable, End, Fabric, UniqueNames};
use crate::import::cluster::{commonest, rails};
use crate::import::{ranges, some_of};
use crate::units::{Duration, Rate};
use std::collections::{BTreeMap, BTreeSet};

/// The most that one entry of `links` takes as its `count`.
const MAX_PARALLEL: usize = 65_536;
/// The most impairments that a scenario takes.
const MAX_IMPAIRMENTS: usize = 10_000;

/// What the scenario calls the fabric's devices.
struct Names {
    hosts: Vec<String>,
    switches: Vec<String>,
}

impl Names {
    fn new(fabric: &Fabric) -> Self {
        let mut names = UniqueNames::default();
        let hosts = fabric
            .hosts
            .iter()
            .map(|host| names.claim(&host.name))
            .collect();
        let switches = fabric
            .switches
            .iter()
            .map(|name| names.claim(&switch_name(name)))
            .collect();
        Self { hosts, switches }
    }

    fn of(&self, end: End) -> String {
        match end {
            End::Nic { host, adapter } => format!("{}/nic{adapter}", self.hosts[host]),
            End::Switch(index) => self.switches[index].clone(),
        }
    }
}

/// A scenario reads `node3` as a host, so a switch of such a name gets a prefix.
fn switch_name(name: &str) -> String {
    let index = name.trim().strip_prefix("node");
    if index.is_some_and(|index| index.parse::<u32>().is_ok()) {
        format!("switch-{name}")
    } else {
        name.to_owned()
    }
}

/// Writes the fabric of an import that has only a node file.
pub(super) fn write_single_switch(page: &mut Page) {
    page.comment(
        "No fabric file was given. With --nodes, the nodes share one non-blocking switch.",
    );
    page.set("kind", quoted("switch"));
    page.set("nodes", 1);
}

/// Links at `nic_rate` leave their rate to `node.nic_bandwidth`, so that one key changes them all.
/// With `may_choose_hosts`, a `[workload]` table keeps jobs off hosts that would fail or slow them.
pub(super) fn write(
    page: &mut Page,
    fabric: &Fabric,
    cables: Vec<Cable>,
    nic_rate: Option<Rate>,
    may_choose_hosts: bool,
) -> Result<()> {
    let names = Names::new(fabric);
    let cables = bundled(cables);
    let ring = fabric.ring_order();
    let (kind, sides) = match &fabric.built_in {
        Some(BuiltIn::Switch) => ("switch", None),
        Some(BuiltIn::Torus(sides)) if sides.len() > 1 => ("torus", Some(sides)),
        None if ring.is_none() => ("graph", None),
        _ => ("ring", None),
    };
    page.set("kind", quoted(kind));
    if let Some(sides) = sides {
        page.set("dimensions", format!("{sides:?}"));
    }
    page.set("nodes", names.hosts.len());
    let usual_latency = commonest(cables.iter().filter_map(|cable| cable.latency));
    if let Some(latency) = usual_latency {
        page.set("latency", quoted(&latency.spelling()));
    }
    if let Some(order) = ring {
        let hosts: Vec<String> = order
            .iter()
            .map(|&host| names.hosts[host].clone())
            .collect();
        write_hosts(page, &hosts);
    } else {
        write_hosts(page, &names.hosts);
    }
    if kind == "graph" {
        write_links(page, &cables, &names, nic_rate, usual_latency);
        if may_choose_hosts {
            choose_hosts(page, fabric, &cables, &names.hosts);
        }
    }
    write_losses(page, &cables, &names)
}

/// Sorts the cables, and merges identical parallel cables into one entry.
fn bundled(mut cables: Vec<Cable>) -> Vec<Cable> {
    cables.sort_by_key(|cable| cable.ends);
    let mut bundles: Vec<Cable> = Vec::new();
    for cable in cables {
        match bundles.last_mut() {
            Some(last) if last.ends == cable.ends && last.is_like(&cable) => {
                last.count += cable.count
            }
            _ => bundles.push(cable),
        }
    }
    bundles
}

/// Writes nothing if every host has its default name.
fn write_hosts(page: &mut Page, hosts: &[String]) {
    // Each name comes with two quotes, a comma and a space.
    const PUNCTUATION: usize = 4;
    const MARGINS: usize = 4;
    if hosts
        .iter()
        .enumerate()
        .all(|(index, host)| *host == format!("node{index}"))
    {
        return;
    }
    let widest = hosts.iter().map(String::len).max().unwrap_or(0) + PUNCTUATION;
    let per_line = ((WIDTH - MARGINS) / widest).max(1);
    page.line("hosts = [");
    for row in hosts.chunks(per_line) {
        let row: Vec<String> = row.iter().map(|host| quoted(host)).collect();
        page.line(format!("  {},", row.join(", ")));
    }
    page.line("]");
}

fn write_links(
    page: &mut Page,
    cables: &[Cable],
    names: &Names,
    usual_rate: Option<Rate>,
    usual_latency: Option<Duration>,
) {
    page.comment("A link without a bandwidth runs at node.nic_bandwidth.");
    page.line("links = [");
    for cable in cables {
        let own_rate = unless_usual(cable.rate, usual_rate);
        let own_latency = unless_usual(cable.latency, usual_latency);
        for written in (0..cable.count).step_by(MAX_PARALLEL) {
            let count = (cable.count - written).min(MAX_PARALLEL);
            let keys = LinkKeys {
                bandwidth: own_rate.map(in_bits),
                latency: own_latency.map(|latency| quoted(&latency.spelling())),
                count: if count > 1 { Some(count) } else { None },
            };
            page.link(&names.of(cable.ends[0]), &names.of(cable.ends[1]), keys);
        }
    }
    page.line("]");
}

/// Keeps jobs to the largest group of fully cabled hosts that can reach each other. A job on every
/// host would find no route across separate networks. It would also run at the pace of the host
/// with the fewest NICs, which is often a storage or login host.
fn choose_hosts(page: &mut Page, fabric: &Fabric, cables: &[Cable], names: &[String]) {
    let hosts = names.len();
    let nics = cabled_nics(hosts, cables);
    let usual = rails::usual_count(nics.iter().copied());
    let networks = fabric.networks_of_hosts(cables);
    let mut groups: BTreeMap<&[usize], Vec<usize>> = BTreeMap::new();
    for host in (0..hosts).filter(|&host| nics[host] >= usual) {
        groups.entry(&networks[host]).or_default().push(host);
    }
    let Some(chosen) = groups.values().rev().max_by_key(|group| group.len()) else {
        return;
    };
    if chosen.len() == hosts {
        return;
    }

    let others = (0..hosts).filter(|host| chosen.binary_search(host).is_err());
    let (mut short_of_nics, separate): (Vec<usize>, Vec<usize>) =
        others.partition(|&host| nics[host] < usual);
    // Hosts that lack only a NIC or two are the likely faults, so they are named first.
    short_of_nics.sort_by_key(|&host| usual - nics[host]);
    let listed = |group: &[usize]| some_of(group.iter().map(|&host| &names[host]));
    let mut left_out = Vec::new();
    if !short_of_nics.is_empty() {
        let list = listed(&short_of_nics);
        left_out.push(format!(
            "the hosts with fewer than {usual} cabled NICs ({list})"
        ));
    }
    if !separate.is_empty() {
        let list = listed(&separate);
        left_out.push(format!("the hosts on a separate network ({list})"));
    }
    page.line("\n[workload]");
    page.assume(format!(
        "jobs run on {} of the {hosts} hosts, without {}; workload.nodes picks others",
        chosen.len(),
        left_out.join(" and ")
    ));
    page.set("nodes", quoted(&ranges(chosen)));
}

/// For each host, the number of its NICs that have a cable.
fn cabled_nics(hosts: usize, cables: &[Cable]) -> Vec<usize> {
    let ends: BTreeSet<End> = cables.iter().flat_map(|cable| cable.ends).collect();
    let mut nics = vec![0; hosts];
    for end in ends {
        if let End::Nic { host, .. } = end {
            nics[host] += 1;
        }
    }
    nics
}

/// Writes one impairment if all cables have the same loss rate, and otherwise one for each lossy link.
fn write_losses(page: &mut Page, cables: &[Cable], names: &Names) -> Result<()> {
    let is_uniform = cables.iter().all(|cable| cable.loss == cables[0].loss);
    let mut lossy: Vec<&Cable> = cables.iter().filter(|cable| cable.loss.0 > 0.0).collect();
    lossy.dedup_by(|next, kept| is_uniform || next.ends == kept.ends);
    if lossy.len() > MAX_IMPAIRMENTS {
        return Err(Error::input(format!(
            "past the limit of {MAX_IMPAIRMENTS} links with an error rate of their own"
        )));
    }
    for cable in lossy {
        let selector = if is_uniform {
            "fabric".to_owned()
        } else {
            format!("{}--{}", names.of(cable.ends[0]), names.of(cable.ends[1]))
        };
        page.line("\n[[impairment]]");
        page.set("on", quoted(&selector));
        page.set("loss", quoted(&cable.loss.spelling()));
    }
    Ok(())
}
