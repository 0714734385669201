//! The topology text of HPCC's ns-3 simulator, which ASTRA-sim shares, and which SimAI and
//! ns3-datacenter extend.
//!
//! It has a header of counts, a line of switch ids, and a line for each link:
//! `from to rate delay error_rate`.

use super::Format;
use crate::error::{Error, Result};
use crate::import::cluster::fabric::{Cable, End, Fabric, Host, ScaleUpPort, Server};
use crate::import::cluster::{MAX_DEVICES, MAX_PER_NODE, Network, Notes, Options, Part};
use crate::import::source::{Source, excerpt, pattern};
use crate::units::{Duration, Rate, Share};
use std::collections::HashMap;

pub(super) const FORMAT: Format = Format {
    name: "an ns-3 topology (HPCC, ns3-datacenter, SimAI, ASTRA-sim)",
    recognises: |source| has_links(source) || ends_before_links(source),
    read,
};

fn is_header(line: &str) -> bool {
    pattern!(r"^\d+(\s+\d+){2,}(\s+[\d.e+]+)*(\s+[A-Za-z][\w-]*)?$").is_match(line)
}

/// Whether a line has two ids, a rate and a delay, with a unit on the rate or on the delay.
pub(super) fn has_links(source: &Source) -> bool {
    pattern!(concat!(
        r"(?m)^[ \t]*\d+[ \t]+\d+[ \t]+\d[\d.e+]*",
        r"( ?[A-Za-z]+(ps|/s)[ \t]+\d|[ \t]+\d[\d.e-]* ?[nuµm]?s[ \t]+\d)"
    ))
    .is_match(&source.text)
}

/// Whether the file is a topology that was cut off before its first whole link.
fn ends_before_links(source: &Source) -> bool {
    let starts_with_digit =
        |(_, line): &(usize, &str)| line.starts_with(|c: char| c.is_ascii_digit());
    let lines: Vec<_> = source
        .uncommented_lines()
        .filter(starts_with_digit)
        .take(4)
        .collect();
    let is_known_header = |&(line, text): &(usize, &str)| {
        Header::parse(line, text).is_ok_and(|header| {
            header
                .gpu_model
                .is_none_or(|model| model.parse::<f64>().is_err())
        })
    };
    lines.len() < 4 && lines.first().is_some_and(is_known_header)
}

struct Header<'a> {
    line: usize,
    devices: usize,
    gpus_per_server: usize,
    nvswitches: usize,
    switches: usize,
    links: usize,
    /// Only SimAI's dialect names the model.
    gpu_model: Option<&'a str>,
}

struct Link {
    line: usize,
    ends: [usize; 2],
    rate: Rate,
    delay: Duration,
    loss: Share,
}

/// What a device id stands for. Each kind is numbered from 0.
#[derive(Clone, Copy)]
enum Device {
    Gpu(usize),
    NvSwitch,
    Switch(usize),
}

/// The devices of a file.
struct Devices {
    by_id: Vec<Device>,
    gpu_ids: Vec<usize>,
    switch_ids: Vec<usize>,
}

fn read(source: &Source, options: &Options, notes: &mut Notes) -> Result<Part> {
    let mut lines = source
        .uncommented_lines()
        .skip_while(|(_, line)| !is_header(line));
    let Some((line, text)) = lines.next() else {
        let message = "the links have no header above them; begin with `nodes switches links`";
        return Err(source.fault(1, message));
    };
    let header = Header::parse(line, text).map_err(|fault| source.fault(line, fault))?;
    let devices = Devices::read(source, &header, &mut lines)?;
    let count = header.links;
    let mut links = Vec::new();
    for number in 1..=count {
        let Some((line, text)) = lines.next() else {
            return Err(ends_before(
                source,
                &format!("link {number} of the {count}"),
            ));
        };
        let link = Link::parse(line, text, header.devices);
        links.push(link.map_err(|fault| source.fault(line, fault))?);
    }
    if let Some(surplus) = lines.find_map(|(line, text)| Link::parse(line, text, usize::MAX).ok()) {
        let line = surplus.line;
        notes.push(format!(
            "the header counts {count} links, so the links from line {line} on are ignored, as in ns-3"
        ));
    }
    if options.gpu.is_none()
        && let Some(model) = header.gpu_model
    {
        notes.push(format!(
            "only the file's links are modelled; --gpu adds the PCIe, compute and NCCL models \
             of its {model} GPUs"
        ));
    }
    let mut fabric = build(source, &header, &devices, &links, notes)?;
    if header.gpu_model.is_none() {
        fabric.server = Server::of_plain_host(options);
    }
    Ok(Part::Network(Network::Fabric(fabric)))
}

fn ends_before(source: &Source, what: &str) -> Error {
    let message = format!("the file ends before {what} that its header counts; is it cut off?");
    source.fault(source.last_line(), message)
}

impl<'a> Header<'a> {
    fn parse(line: usize, text: &'a str) -> Result<Self, String> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let counts: Vec<usize> = words.iter().map_while(|word| word.parse().ok()).collect();
        let of_hosts = |devices, switches, links| Self {
            line,
            devices,
            gpus_per_server: 1,
            nvswitches: 0,
            switches,
            links,
            gpu_model: None,
        };
        // ns3-datacenter counts the ToR switches too. Its Reverie example then adds two link rates
        // in b/s, which are larger than any count. The links repeat all that these fields say.
        let is_rate = |word: &&str| {
            word.parse()
                .is_ok_and(|bits: f64| bits > MAX_DEVICES as f64)
        };
        let ends_in_rates = words.len() == 6 && words[4..].iter().all(is_rate);
        let header = match counts[..] {
            [devices, switches, links] if words.len() == 3 => of_hosts(devices, switches, links),
            [devices, switches, _, links, ..] if words.len() == 4 || ends_in_rates => {
                of_hosts(devices, switches, links)
            }
            [devices, gpus_per_server, nvswitches, switches, links, ..] if words.len() == 6 => {
                Self {
                    line,
                    devices,
                    gpus_per_server,
                    nvswitches,
                    switches,
                    links,
                    gpu_model: Some(words[5]),
                }
            }
            _ => {
                return Err(format!(
                    "this header of {} fields is in no known dialect; write `nodes switches links` \
                     (HPCC, ASTRA-sim), `nodes switches tors links` (ns3-datacenter) or \
                     `nodes gpus_per_server nvswitches switches links \
                     gpu_type` (SimAI)",
                    words.len()
                ));
            }
        };
        let counts = [
            header.devices,
            header.nvswitches,
            header.switches,
            header.links,
        ];
        if counts.iter().any(|&count| count > MAX_DEVICES) {
            return Err(format!(
                "the header is past the limit of {MAX_DEVICES} devices or links"
            ));
        }
        let endpoints = header
            .devices
            .saturating_sub(header.nvswitches + header.switches);
        let gpus = header.gpus_per_server;
        let makes_servers = endpoints > 0 && gpus <= MAX_PER_NODE && endpoints.is_multiple_of(gpus);
        if !makes_servers || header.links == 0 {
            return Err(format!(
                "the header counts {endpoints} endpoints and {} links; a topology needs a link, \
                 and a whole number of servers with {gpus} endpoints each, at most {MAX_PER_NODE}",
                header.links
            ));
        }
        Ok(header)
    }
}

impl Devices {
    /// Reads the list of switch ids, in which the NVSwitches come first. All other ids are GPUs.
    fn read<'a>(
        source: &Source,
        header: &Header<'_>,
        lines: &mut impl Iterator<Item = (usize, &'a str)>,
    ) -> Result<Self> {
        let count = header.nvswitches + header.switches;
        let mut listed = HashMap::new();
        let mut switch_ids = Vec::new();
        while listed.len() < count {
            let Some((line, text)) = lines.next() else {
                return Err(ends_before(source, &format!("the {count} switch ids")));
            };
            for word in text.split_whitespace() {
                let is_new = |id: &usize| *id < header.devices && !listed.contains_key(id);
                let id = match word.parse() {
                    Ok(id) if is_new(&id) && listed.len() < count => id,
                    _ => {
                        let message = format!(
                            "`{}` does not fit: the header calls for {count} distinct switch ids \
                             below {}",
                            excerpt(word),
                            header.devices
                        );
                        return Err(source.fault(line, message));
                    }
                };
                if listed.len() < header.nvswitches {
                    listed.insert(id, Device::NvSwitch);
                } else {
                    listed.insert(id, Device::Switch(switch_ids.len()));
                    switch_ids.push(id);
                }
            }
        }
        let mut by_id = Vec::new();
        let mut gpu_ids = Vec::new();
        for id in 0..header.devices {
            if let Some(&switch) = listed.get(&id) {
                by_id.push(switch);
            } else {
                by_id.push(Device::Gpu(gpu_ids.len()));
                gpu_ids.push(id);
            }
        }
        Ok(Self {
            by_id,
            gpu_ids,
            switch_ids,
        })
    }

    /// Where a cable to this device ends. An NVSwitch is not part of the fabric.
    fn end(&self, id: usize, gpus_per_server: usize) -> Option<End> {
        match self.by_id[id] {
            Device::Gpu(rank) => Some(End::Nic {
                host: rank / gpus_per_server,
                adapter: rank % gpus_per_server,
            }),
            Device::Switch(index) => Some(End::Switch(index)),
            Device::NvSwitch => None,
        }
    }

    fn is_nvswitch(&self, id: usize) -> bool {
        matches!(self.by_id[id], Device::NvSwitch)
    }
}

impl Link {
    fn parse(line: usize, text: &str, devices: usize) -> Result<Self, String> {
        let shape =
            pattern!(r"^(\d+)\s+(\d+)\s+(\S+(?:\s[A-Za-z/]+)?)\s+(\S+(?:\s\D?s)?)\s+(\S+)$");
        let Some(fields) = shape.captures(text) else {
            return Err(format!(
                "`{}` is not a link; write `from to rate delay error_rate`, such as \
                 `0 8 100Gbps 1us 0`",
                excerpt(text)
            ));
        };
        let id = |word: &str| match word.parse::<usize>() {
            Ok(id) if id < devices => Ok(id),
            _ => Err(format!(
                "there is no node {}; the header counts {devices}, from 0",
                excerpt(word)
            )),
        };
        let from = id(&fields[1])?;
        let to = id(&fields[2])?;
        if from == to {
            return Err(format!(
                "the link joins node {from} to itself; name two nodes"
            ));
        }
        Ok(Self {
            line,
            ends: [from, to],
            rate: rate(&fields[3])?,
            delay: fields[4].parse()?,
            loss: fields[5].parse()?,
        })
    }
}

/// ns-3 reads a rate without a unit as bits per second.
fn rate(text: &str) -> Result<Rate, String> {
    match text.parse::<f64>() {
        Ok(_) => format!("{text}bps").parse(),
        Err(_) => text.parse(),
    }
}

fn build(
    source: &Source,
    header: &Header<'_>,
    devices: &Devices,
    links: &[Link],
    notes: &mut Notes,
) -> Result<Fabric> {
    let gpus = header.gpus_per_server;
    let scale_up = scale_up(source, header, devices, links, notes)?;
    let cable = |link: &Link| {
        let from = devices.end(link.ends[0], gpus)?;
        let to = devices.end(link.ends[1], gpus)?;
        Some(Cable {
            rate: Some(link.rate),
            latency: Some(link.delay),
            loss: link.loss,
            ..Cable::new(from, to)
        })
    };
    let cables: Vec<Cable> = links.iter().filter_map(cable).collect();
    if !cables.iter().any(Cable::has_nic) {
        let message = "no link leads from an endpoint into the fabric; check the switch ids";
        return Err(source.fault(header.line, message));
    }
    let host = |(index, ids): (usize, &[usize])| Host {
        name: if header.gpu_model.is_some() {
            format!("server{index}")
        } else {
            format!("host{}", ids[0])
        },
        adapters: vec![String::new(); gpus],
    };
    Ok(Fabric {
        hosts: devices.gpu_ids.chunks(gpus).enumerate().map(host).collect(),
        switches: devices
            .switch_ids
            .iter()
            .map(|id| format!("switch{id}"))
            .collect(),
        cables,
        server: Some(Server { gpus, scale_up }),
        endpoint_ids: Some(devices.gpu_ids.clone()),
        is_from_simulator: true,
        ..Fabric::default()
    })
}

/// Sums up the links to NVSwitches as the slowest GPU's rate and the longest delay.
fn scale_up(
    source: &Source,
    header: &Header<'_>,
    devices: &Devices,
    links: &[Link],
    notes: &mut Notes,
) -> Result<Option<ScaleUpPort>> {
    let gpus = header.gpus_per_server;
    let mut rates = vec![0.0; devices.gpu_ids.len()];
    let mut latency = Duration::ZERO;
    let mut server_of_nvswitch = HashMap::new();
    for link in links {
        let [mut nvswitch, mut other] = link.ends;
        if !devices.is_nvswitch(nvswitch) {
            std::mem::swap(&mut nvswitch, &mut other);
        }
        if !devices.is_nvswitch(nvswitch) {
            continue;
        }
        let beyond_server = || {
            let message = format!(
                "NVSwitch {nvswitch} reaches beyond one server of {gpus} GPUs; check the header"
            );
            source.fault(link.line, message)
        };
        let Device::Gpu(rank) = devices.by_id[other] else {
            return Err(beyond_server());
        };
        let server = rank / gpus;
        if *server_of_nvswitch.entry(nvswitch).or_insert(server) != server {
            return Err(beyond_server());
        }
        rates[rank] += link.rate.0;
        latency = latency.max(link.delay);
    }
    let rate = Rate(rates.iter().copied().fold(f64::INFINITY, f64::min));
    if gpus > 1 && rate.0 == 0.0 {
        let message = "a GPU has no link to an NVSwitch; add it, or put 1 GPU in each server";
        return Err(source.fault(header.line, message));
    }
    if rates.iter().any(|&own| own != rate.0) {
        notes.push(format!(
            "assumed: every GPU has the slowest GPU's {rate} of NVLink, since all nodes are identical"
        ));
    }
    if rate.0 == 0.0 {
        return Ok(None);
    }
    Ok(Some(ScaleUpPort {
        rate,
        latency,
        is_mesh: false,
    }))
}
