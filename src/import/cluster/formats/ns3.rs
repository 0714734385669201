//! The topology text of HPCC's ns-3 simulator, which ASTRA-sim shares and SimAI extends.
//!
//! A header of counts, a line of switch ids, and a line per link: `from to rate delay error_rate`.

use super::Format;
use crate::error::Result;
use crate::import::cluster::fabric::{Cable, End, Fabric, Host, Server};
use crate::import::cluster::{MAX_DEVICES, MAX_PER_NODE, Notes, Options, Part};
use crate::import::source::{Source, excerpt, pattern};
use crate::units::{Rate, Share, Duration};
use std::collections::{BTreeMap, HashMap};

pub(super) const FORMAT: Format = Format { name: "SimAI, ASTRA-sim or HPCC topology", marks: is_header, read };

fn is_header(line: &str) -> bool {
    pattern!(r"^\s*\d+(\s+\d+){2,}(\s+[A-Za-z][\w-]*)?\s*(#.*)?$").is_match(line)
}

struct Header<'a> {
    line: usize,
    devices: usize,
    nvswitches: usize,
    switches: usize,
    links: usize,
    /// SimAI's GPUs per server, and their model.
    servers: Option<(usize, &'a str)>,
}

struct Link {
    line: usize,
    ends: [usize; 2],
    rate: Rate,
    delay: Duration,
    loss: Share,
}

fn read(source: &Source, options: &Options, notes: &mut Notes) -> Result<Part> {
    let lines = source.lines().skip_while(|(_, line)| !is_header(line));
    let lines = lines.map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()));
    let mut lines = lines.filter(|(_, line)| !line.is_empty());
    let (line, text) = lines.next().unwrap_or_default();
    let header = header(line, text).map_err(|fault| source.fault(line, fault))?;
    let mut next = |what: String| {
        let message = format!("the file ends before {what} that its header counts; is it cut off?");
        lines.next().ok_or_else(|| source.fault(source.last_line(), message))
    };

    // NVSwitches come first.
    let (mut switches, count) = (HashMap::new(), header.nvswitches + header.switches);
    while switches.len() < count {
        let (line, text) = next(format!("the {count} switch ids"))?;
        for word in text.split_whitespace() {
            let id = word.parse().ok().filter(|id| *id < header.devices && switches.len() < count);
            if id.is_none_or(|id: usize| switches.insert(id, switches.len()).is_some()) {
                let message = format!("the header calls for {count} distinct switch ids below {}", header.devices);
                return Err(source.fault(line, format!("`{}` does not fit: {message}", excerpt(word))));
            }
        }
    }
    let mut links = Vec::new();
    for index in 1..=header.links {
        let (line, text) = next(format!("link {index} of the {}", header.links))?;
        links.push(link(line, text, header.devices).map_err(|fault| source.fault(line, fault))?);
    }
    if let Some((line, _)) = lines.find(|(line, text)| link(*line, text, usize::MAX).is_ok()) {
        let count = header.links;
        notes.push(format!("the header counts {count} links, so those from line {line} on are ignored, as in ns-3"));
    }
    if let (Some((_, model)), None) = (header.servers, options.gpu) {
        notes.push(format!("the file's links are taken as they are; --gpu adds PCIe, compute and NCCL for its {model}s"));
    }
    build(source, &header, &switches, &links, notes).map(Part::Fabric)
}

fn header(line: usize, text: &str) -> Result<Header<'_>, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let counts: Vec<usize> = words.iter().map_while(|word| word.parse().ok()).collect();
    let header = match (&counts[..], words.len()) {
        (&[devices, switches, links], 3) => Header { line, devices, nvswitches: 0, switches, links, servers: None },
        (&[devices, gpus, nvswitches, switches, links], 6) => {
            Header { line, devices, nvswitches, switches, links, servers: Some((gpus, words[5])) }
        }
        (_, fields) => {
            return Err(format!(
                "this header of {fields} fields is of no known dialect; write `nodes switches links` (HPCC, ASTRA-sim) \
                 or `nodes gpus_per_server nvswitches switches links gpu_type` (SimAI)"
            ));
        }
    };
    if counts.iter().any(|&count| count > MAX_DEVICES) {
        return Err(format!("the header is past the limit of {MAX_DEVICES} devices or links"));
    }
    let endpoints = header.devices.saturating_sub(header.nvswitches + header.switches);
    let gpus = header.servers.map_or(1, |(gpus, _)| gpus);
    if endpoints == 0 || header.links == 0 || gpus > MAX_PER_NODE || !endpoints.is_multiple_of(gpus) {
        return Err(format!("the header leaves {endpoints} endpoints, which make no linked servers of {gpus}; check it"));
    }
    Ok(header)
}

fn link(line: usize, text: &str, devices: usize) -> Result<Link, String> {
    let fields = pattern!(r"^(\d+)\s+(\d+)\s+(\S+(?:\s[A-Za-z/]+)?)\s+(\S+(?:\s\D?s)?)\s+(\S+)$").captures(text);
    let fields = fields.ok_or_else(|| {
        format!("`{}` is no link; write `from to rate delay error_rate`, such as `0 8 100Gbps 1us 0`", excerpt(text))
    })?;
    let id = |word: &str| {
        let id = word.parse().ok().filter(|&id| id < devices);
        id.ok_or_else(|| format!("there is no node {}; the header counts {devices}, from 0", excerpt(word)))
    };
    let ends = [id(&fields[1])?, id(&fields[2])?];
    if ends[0] == ends[1] {
        return Err(format!("the link joins node {} to itself; name two nodes", ends[0]));
    }
    Ok(Link { line, ends, rate: fields[3].parse()?, delay: fields[4].parse()?, loss: fields[5].parse()? })
}

fn build(
    source: &Source,
    header: &Header<'_>,
    switches: &HashMap<usize, usize>,
    links: &[Link],
    notes: &mut Notes,
) -> Result<Fabric> {
    let endpoints: Vec<usize> = (0..header.devices).filter(|id| !switches.contains_key(id)).collect();
    let gpus = header.servers.map_or(1, |(gpus, _)| gpus);
    let rank = |id: usize| endpoints.binary_search(&id).ok();
    let is_nvswitch = |id: usize| switches.get(&id).is_some_and(|&index| index < header.nvswitches);
    let end = |id: usize| match rank(id) {
        Some(rank) => End::Nic { host: rank / gpus, adapter: rank % gpus },
        None => End::Switch(switches[&id] - header.nvswitches),
    };

    let (mut cables, mut owners) = (Vec::new(), HashMap::new());
    let (mut scale_up_rates, mut scale_up_delay) = (vec![0.0; endpoints.len()], Duration::ZERO);
    for &Link { line, ends: [a, b], rate, delay, loss } in links {
        let (other, nvswitch) = if is_nvswitch(a) { (b, a) } else { (a, b) };
        if !is_nvswitch(nvswitch) {
            cables.push(Cable { rate: Some(rate), latency: Some(delay), loss, ..Cable::new(end(a), end(b)) });
            continue;
        }
        let rank = rank(other).filter(|rank| *owners.entry(nvswitch).or_insert(rank / gpus) == rank / gpus);
        let message = || format!("NVSwitch {nvswitch} reaches beyond one server of {gpus} GPUs; check the header");
        scale_up_rates[rank.ok_or_else(|| source.fault(line, message()))?] += rate.0;
        scale_up_delay = scale_up_delay.max(delay);
    }
    let slowest = scale_up_rates.iter().copied().fold(f64::INFINITY, f64::min);
    if gpus > 1 && slowest == 0.0 {
        return Err(source.fault(header.line, "a GPU has no link to an NVSwitch; add it, or put 1 GPU in each server"));
    }
    if scale_up_rates.iter().any(|&rate| rate != slowest) {
        notes.push(format!("assumed: every GPU has the slowest one's {} of NVLink, as nodes are alike", Rate(slowest)));
    }
    if !cables.iter().any(Cable::has_nic) {
        return Err(source.fault(header.line, "no link leads from an endpoint into the fabric; check the switch ids"));
    }

    let host = |(index, ids): (usize, &[usize])| Host {
        name: if header.servers.is_some() { format!("server{index}") } else { format!("host{}", ids[0]) },
        adapters: vec![String::new(); gpus],
    };
    let by_index: BTreeMap<usize, usize> = switches.iter().map(|(&id, &index)| (index, id)).collect();
    let scale_up = (slowest > 0.0).then_some((Rate(slowest), scale_up_delay));
    Ok(Fabric {
        hosts: endpoints.chunks(gpus).enumerate().map(host).collect(),
        switches: by_index.values().skip(header.nvswitches).map(|id| format!("switch{id}")).collect(),
        cables,
        server: Some(Server { gpus, scale_up }),
        is_infiniband: false,
        is_from_simulator: true,
    })
}
