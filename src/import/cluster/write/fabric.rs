//! The `[fabric]` table, the losses of its links, and the hosts that a job can span.

use super::{Page, in_bits, quoted};
use crate::error::{Error, Result};
use crate::import::cluster::fabric::{Cable, End, Fabric, Names};
use crate::import::cluster::{commonest, rails};
use crate::import::{ranges, some_of};
use crate::units::Rate;
use std::collections::{BTreeMap, BTreeSet};

/// The most that one entry of `links` takes as its `count`.
const MOST_PARALLEL: usize = 65_536;
const MOST_IMPAIRMENTS: usize = 10_000;

/// Links at `nic_rate` leave their rate to `node.nic_bandwidth`, so that one key changes them all.
pub(super) fn write(
    page: &mut Page,
    fabric: &Fabric,
    cables: Vec<Cable>,
    nic_rate: Option<Rate>,
) -> Result<()> {
    let mut names = Names::default();
    let hosts: Vec<String> = fabric
        .hosts
        .iter()
        .map(|host| names.unique(&host.name))
        .collect();
    let switch = |name: &String| {
        let reads_as_node = name
            .trim()
            .strip_prefix("node")
            .is_some_and(|index| index.parse::<u32>().is_ok());
        names.unique(&if reads_as_node {
            format!("switch-{name}")
        } else {
            name.clone()
        })
    };
    let switches: Vec<String> = fabric.switches.iter().map(switch).collect();
    let name = |end: End| match end {
        End::Nic { host, adapter } => format!("{}/nic{adapter}", hosts[host]),
        End::Switch(index) => switches[index].clone(),
    };

    let cables = bundled(cables);
    let ring = fabric.ring_order();
    page.set(
        "kind",
        quoted(if ring.is_some() { "ring" } else { "graph" }),
    );
    page.set("nodes", hosts.len());
    let latency = commonest(cables.iter().filter_map(|cable| cable.latency));
    if let Some(latency) = latency {
        page.set("latency", quoted(&latency.spelling()));
    }
    let order = ring.clone().unwrap_or_else(|| (0..hosts.len()).collect());
    let widest = hosts.iter().map(String::len).max().unwrap_or(0) + 4;
    page.line("hosts = [");
    for row in order.chunks((116 / widest).max(1)) {
        page.line(format!(
            "  {},",
            row.iter()
                .map(|&host| quoted(&hosts[host]))
                .collect::<Vec<_>>()
                .join(", ")
        ));
    }
    page.line("]");
    if ring.is_none() {
        page.comment("A link without a bandwidth runs at node.nic_bandwidth.");
        page.line("links = [");
        for cable in &cables {
            for done in (0..cable.count).step_by(MOST_PARALLEL) {
                let count = (cable.count - done).min(MOST_PARALLEL);
                let more = [
                    (
                        "bandwidth",
                        cable.rate.filter(|_| cable.rate != nic_rate).map(in_bits),
                    ),
                    (
                        "latency",
                        cable
                            .latency
                            .filter(|_| cable.latency != latency)
                            .map(|own| quoted(&own.spelling())),
                    ),
                    ("count", (count > 1).then(|| count.to_string())),
                ];
                page.link([&name(cable.ends[0]), &name(cable.ends[1])], &more);
            }
        }
        page.line("]");
        choose_hosts(page, fabric, &cables, &hosts);
    }
    losses(page, &cables, &name)
}

/// Sorted, with like parallel cables as one entry.
fn bundled(mut cables: Vec<Cable>) -> Vec<Cable> {
    cables.sort_by_key(|cable| cable.ends);
    cables.dedup_by(|next, kept| {
        let is_like = *kept
            == Cable {
                count: kept.count,
                ..*next
            };
        kept.count += if is_like { next.count } else { 0 };
        is_like
    });
    cables
}

/// A job on every host would find no route across separate networks, and would run at the pace of the host with the
/// fewest NICs, which is often a storage or login host.
fn choose_hosts(page: &mut Page, fabric: &Fabric, cables: &[Cable], names: &[String]) {
    let mut nics = vec![0; names.len()];
    for end in cables
        .iter()
        .flat_map(|cable| cable.ends)
        .collect::<BTreeSet<End>>()
    {
        if let End::Nic { host, .. } = end {
            nics[host] += 1;
        }
    }
    let usual = rails::usual_count(nics.iter().copied());
    let networks = fabric.networks_of_hosts(cables);
    let mut groups: BTreeMap<&[usize], Vec<usize>> = BTreeMap::new();
    for host in (0..names.len()).filter(|&host| nics[host] >= usual) {
        groups.entry(&networks[host]).or_default().push(host);
    }
    let Some(chosen) = groups.values().rev().max_by_key(|hosts| hosts.len()) else {
        return;
    };
    if chosen.len() == names.len() {
        return;
    }
    let others = (0..names.len()).filter(|host| chosen.binary_search(host).is_err());
    let (mut poor, apart): (Vec<usize>, Vec<usize>) = others.partition(|&host| nics[host] < usual);
    // Hosts that lack only a NIC or two are the likely faults, so they are named first.
    poor.sort_by_key(|&host| usual - nics[host]);
    let reasons = [
        (poor, format!("with under {usual} cabled NICs")),
        (apart, "on a separate network".to_owned()),
    ];
    let reasons = reasons.iter().filter(|(hosts, _)| !hosts.is_empty());
    let reasons: Vec<String> = reasons
        .map(|(hosts, why)| {
            format!(
                "those {why} ({})",
                some_of(hosts.iter().map(|&i| &names[i]))
            )
        })
        .collect();
    page.line("\n[workload]");
    let (count, all, reasons) = (chosen.len(), names.len(), reasons.join(" and "));
    page.assume(format!(
        "jobs run on {count} of the {all} hosts, without {reasons}; workload.nodes picks others"
    ));
    page.set("nodes", quoted(&ranges(chosen)));
}

fn losses(page: &mut Page, cables: &[Cable], name: &dyn Fn(End) -> String) -> Result<()> {
    let mut lossy: Vec<&Cable> = cables.iter().filter(|cable| cable.loss.0 > 0.0).collect();
    let is_even = cables.iter().all(|cable| cable.loss == cables[0].loss);
    lossy.dedup_by(|next, kept| is_even || next.ends == kept.ends);
    if lossy.len() > MOST_IMPAIRMENTS {
        return Err(Error::input(format!(
            "past the limit of {MOST_IMPAIRMENTS} links with an error rate of their own"
        )));
    }
    for cable in lossy {
        page.line("\n[[impairment]]");
        page.set(
            "on",
            quoted(&if is_even {
                "fabric".to_owned()
            } else {
                cable.ends.map(name).join("--")
            }),
        );
        page.set("loss", quoted(&cable.loss.spelling()));
    }
    Ok(())
}
