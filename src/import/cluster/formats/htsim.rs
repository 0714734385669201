//! htsim's `.topo` files, which describe a fat tree of two or three tiers.
//!
//! A header of `Nodes`, `Tiers` and `Podsize` is followed by a section for each tier, from the ToR
//! switches (tier 0) up. A tier's speed, latency and `Bundle` are those of the links below it.

use super::Format;
use crate::error::{Error, Result};
use crate::import::cluster::fabric::{Cable, End, Fabric, Host, Server};
use crate::import::cluster::{MAX_DEVICES, Network, Notes, Options, Part};
use crate::import::source::{Source, excerpt, is_fence_or_prompt, pattern};
use crate::units::{Duration, Rate};
use std::collections::BTreeMap;

pub(super) const FORMAT: Format = Format {
    name: "an htsim topology",
    recognises: |source| {
        pattern!(r"(?mi)^\s*(podsize|radix_down|downlink_speed_gbps)\s+\d").is_match(&source.text)
    },
    read,
};

const HEADER_KEYS: &[&str] = &["Nodes", "Tiers", "Podsize"];
const TIER_KEYS: &[&str] = &[
    "Downlink_speed_Gbps",
    "Downlink_Latency_ns",
    "Switch_Latency_ns",
    "Radix_Down",
    "Radix_Up",
    "Oversubscribed",
    "Bundle",
    "Queue_Down",
    "Queue_Up",
];
const SWITCH_NAMES: [&str; 3] = ["tor", "agg", "core"];

/// A number and the line that gives it.
#[derive(Clone, Copy)]
struct Setting {
    line: usize,
    value: usize,
}

/// The header, or the settings of one tier.
struct Section {
    line: usize,
    settings: BTreeMap<&'static str, Setting>,
}

struct Tier {
    rate: Rate,
    link_latency: Duration,
    switch_latency: Duration,
    radix_down: Setting,
    /// The top tier has no uplinks.
    radix_up: Option<Setting>,
    oversubscribed: Option<Setting>,
    /// The parallel links to each switch of the tier below.
    bundle: usize,
}

fn read(source: &Source, options: &Options, notes: &mut Notes) -> Result<Part> {
    let (header, sections) = sections(source)?;
    let nodes = header.required(source, "Nodes")?;
    let pod_size = header.required(source, "Podsize")?;
    let count = header.required(source, "Tiers")?;
    if !(2..=3).contains(&count.value) {
        return Err(source.fault(count.line, "htsim builds 2 or 3 tiers; correct `Tiers`"));
    }
    if let Some((number, section)) = sections.range(count.value..).next() {
        notes.push(format!(
            "`Tier {number}` on line {} is ignored, since the header counts {} tiers",
            section.line, count.value
        ));
    }
    let mut tiers = Vec::new();
    for number in 0..count.value {
        let Some(section) = sections.get(&number) else {
            let message = format!("the file has no `Tier {number}` section; is it cut off?");
            return Err(source.fault(source.last_line(), message));
        };
        tiers.push(Tier::new(source, section, number + 1 == count.value)?);
    }
    let mut keys = sections
        .values()
        .flat_map(|section| section.settings.keys());
    if keys.any(|key| key.starts_with("Queue")) {
        notes.push("queue sizes are ignored; fabric.buffer sets one size for all ports".to_owned());
    }
    if tiers
        .iter()
        .any(|tier| tier.switch_latency > Duration::ZERO)
    {
        notes.push("half of each switch's latency is added to each of its links".to_owned());
    }
    let mut fabric = Tree::new(source, nodes, pod_size, &tiers, notes)?.build(&tiers);
    fabric.server = Server::of_plain_host(options);
    Ok(Part::Network(Network::Fabric(fabric)))
}

/// Returns the header, and each tier's section by its number.
fn sections(source: &Source) -> Result<(Section, BTreeMap<usize, Section>)> {
    let first_key = pattern!(r"(?i)^(nodes|tiers?|podsize)\s+\S+$");
    let mut lines = source
        .uncommented_lines()
        .skip_while(|(_, text)| !first_key.is_match(text))
        .filter(|(_, text)| !is_fence_or_prompt(text))
        .peekable();
    let new_section = |line| Section {
        line,
        settings: BTreeMap::new(),
    };
    let mut header = new_section(lines.peek().map_or(1, |(line, _)| *line));
    let mut tiers = BTreeMap::new();
    let (mut section, mut keys) = (&mut header, HEADER_KEYS);
    for (line, text) in lines {
        let (word, value) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let key = keys.iter().find(|key| key.eq_ignore_ascii_case(word));
        if key.is_none() && !word.eq_ignore_ascii_case("tier") {
            let message = format!(
                "`{}` is not a key here; use Tier, {}",
                excerpt(word),
                keys.join(", ")
            );
            return Err(source.fault(line, message));
        }
        let Ok(value) = value.trim().parse::<u32>().map(|value| value as usize) else {
            let message = format!(
                "`{}` needs one whole number below 2^32, without a unit",
                excerpt(text)
            );
            return Err(source.fault(line, message));
        };
        let earlier = match key {
            Some(key) => section
                .settings
                .insert(key, Setting { line, value })
                .map(|old| old.line),
            None => {
                (section, keys) = (tiers.entry(value).or_insert(new_section(line)), TIER_KEYS);
                Some(section.line).filter(|&first| first != line)
            }
        };
        if let Some(earlier) = earlier {
            let message = format!("`{word}` repeats line {earlier}; remove one of the two");
            return Err(source.fault(line, message));
        }
    }
    Ok((header, tiers))
}

impl Section {
    fn required(&self, source: &Source, key: &str) -> Result<Setting> {
        self.positive(source, key)?
            .ok_or_else(|| self.lacks(source, key))
    }

    fn lacks(&self, source: &Source, key: &str) -> Error {
        let message = format!("this section lacks `{key}`; add it, unless the file is cut off");
        source.fault(self.line, message)
    }

    fn positive(&self, source: &Source, key: &str) -> Result<Option<Setting>> {
        match self.settings.get(key) {
            Some(Setting { line, value }) if !(1..=MAX_DEVICES).contains(value) => {
                let message = format!("`{key}` must be from 1 to the limit of {MAX_DEVICES}");
                Err(source.fault(*line, message))
            }
            setting => Ok(setting.copied()),
        }
    }
}

impl Tier {
    fn new(source: &Source, section: &Section, is_top: bool) -> Result<Self> {
        let latency = |key| {
            let setting = section.settings.get(key);
            setting.map(|nanos| Duration::from_picos(nanos.value as f64 * 1e3))
        };
        Ok(Self {
            rate: Rate(section.required(source, "Downlink_speed_Gbps")?.value as f64 * 1e9 / 8.0),
            link_latency: latency("Downlink_Latency_ns")
                .ok_or_else(|| section.lacks(source, "Downlink_Latency_ns"))?,
            switch_latency: latency("Switch_Latency_ns").unwrap_or_default(),
            radix_down: section.required(source, "Radix_Down")?,
            radix_up: (!is_top)
                .then(|| section.required(source, "Radix_Up"))
                .transpose()?,
            oversubscribed: section.positive(source, "Oversubscribed")?,
            bundle: section
                .positive(source, "Bundle")?
                .map_or(1, |bundle| bundle.value),
        })
    }
}

/// The counts of a fat tree. A tree of two tiers is one pod without core switches.
struct Tree {
    hosts: usize,
    pods: usize,
    tors_per_pod: usize,
    aggs_per_pod: usize,
    cores_per_agg: usize,
}

impl Tree {
    fn new(
        source: &Source,
        nodes: Setting,
        pod_size: Setting,
        tiers: &[Tier],
        notes: &mut Notes,
    ) -> Result<Self> {
        let divide = |whole: Setting, part: usize, names: [&str; 2]| {
            if whole.value.is_multiple_of(part) {
                return Ok(whole.value / part);
            }
            let message = format!(
                "{} must be a multiple of {}, which is {part}",
                names[0], names[1]
            );
            Err(source.fault(whole.line, message))
        };
        if tiers[0].bundle != 1 {
            let message = "htsim gives each host one link; remove `Bundle` from tier 0";
            return Err(source.fault(tiers[0].radix_down.line, message));
        }
        let pods = divide(nodes, pod_size.value, ["Nodes", "Podsize"])?;
        if tiers.len() == 2 && pods > 1 {
            let message = format!(
                "a tree of two tiers is one pod; write `Podsize {}`",
                nodes.value
            );
            return Err(source.fault(pod_size.line, message));
        }
        let tors_per_pod = divide(
            pod_size,
            tiers[0].radix_down.value,
            ["Podsize", "tier 0's Radix_Down"],
        )?;
        // For the two lower tiers, the number of switches that each switch has above it.
        let mut above = [0; 2];
        for (number, pair) in tiers.windows(2).enumerate() {
            let (lower, upper) = (&pair[0], &pair[1]);
            let Some(radix_up) = lower.radix_up else {
                continue;
            };
            above[number] = divide(
                radix_up,
                upper.bundle,
                ["Radix_Up", "the next tier's Bundle"],
            )?;
            let downlinks = [tors_per_pod, pods][number] * upper.bundle;
            // Where the speeds differ, htsim scales Radix_Down by them and wires by Radix_Up alone.
            if upper.radix_down.value != downlinks && lower.rate == upper.rate {
                let message = format!(
                    "each switch of this tier has {downlinks} links from the tier below; correct \
                     Radix_Down or Bundle"
                );
                return Err(source.fault(upper.radix_down.line, message));
            }
            let ratio = lower.radix_down.value as f64 * lower.rate.0
                / (radix_up.value as f64 * upper.rate.0);
            if let Some(stated) = lower
                .oversubscribed
                .filter(|stated| stated.value as f64 != ratio)
            {
                notes.push(format!(
                    "`Oversubscribed {}` on line {} is ignored; the radixes and speeds give {ratio:.2}:1",
                    stated.value, stated.line
                ));
            }
        }
        let [aggs_per_pod, cores_per_agg] = above;
        let uplinks = pods * aggs_per_pod * (tors_per_pod + cores_per_agg);
        let widest_bundle = tiers.iter().map(|tier| tier.bundle).max().unwrap_or(1);
        if uplinks.saturating_mul(widest_bundle) > MAX_DEVICES - nodes.value {
            let message =
                format!("the tree is past the limit of {MAX_DEVICES} cables; import a smaller one");
            return Err(source.fault(nodes.line, message));
        }
        Ok(Self {
            hosts: nodes.value,
            pods,
            tors_per_pod,
            aggs_per_pod,
            cores_per_agg,
        })
    }

    /// Wires the tree as htsim does: the aggregation switch at position `p` of each pod leads to
    /// the core switches whose numbers leave the remainder `p`.
    fn build(&self, tiers: &[Tier]) -> Fabric {
        let mut fabric = Fabric {
            is_from_simulator: true,
            ..Fabric::default()
        };
        let mut add_tier = |tier: usize, count: usize| -> Vec<End> {
            let names = (0..count).map(|number| format!("{}{number}", SWITCH_NAMES[tier]));
            names.map(|name| fabric.add_switch(name)).collect()
        };
        let tors = add_tier(0, self.pods * self.tors_per_pod);
        let aggs = add_tier(1, self.pods * self.aggs_per_pod);
        let cores = add_tier(2, self.aggs_per_pod * self.cores_per_agg);
        // A path through a switch uses two of its links, so each link takes half of its latency.
        let cable = |tier: usize, lower: End, upper: End| {
            let switches = &tiers[tier.saturating_sub(1)..=tier];
            let halves = switches
                .iter()
                .map(|tier| Duration(tier.switch_latency.0 / 2));
            Cable {
                rate: Some(tiers[tier].rate),
                latency: Some(tiers[tier].link_latency + halves.sum()),
                count: tiers[tier].bundle,
                ..Cable::new(lower, upper)
            }
        };
        for host in 0..self.hosts {
            fabric.hosts.push(Host {
                name: format!("node{host}"),
                adapters: vec![String::new()],
            });
            let tor = tors[host / tiers[0].radix_down.value];
            fabric
                .cables
                .push(cable(0, End::Nic { host, adapter: 0 }, tor));
        }
        for (tors, aggs) in tors
            .chunks(self.tors_per_pod)
            .zip(aggs.chunks(self.aggs_per_pod))
        {
            for (position, &agg) in aggs.iter().enumerate() {
                fabric
                    .cables
                    .extend(tors.iter().map(|&tor| cable(1, tor, agg)));
                let above = cores.iter().skip(position).step_by(self.aggs_per_pod);
                fabric.cables.extend(above.map(|&core| cable(2, agg, core)));
            }
        }
        fabric
    }
}
