//! The network YAML of ASTRA-sim's analytical back end. Each of its four lists has one entry per
//! dimension, and the first dimension varies fastest in an NPU's number.

use super::{Format, from_yaml};
use crate::error::Result;
use crate::import::cluster::fabric::{ScaleUpPort, Server};
use crate::import::cluster::grid::{Dimension, Grid, Grids, Shape};
use crate::import::cluster::{MAX_DEVICES, MAX_PER_NODE, Network, Notes, Options, Part};
use crate::import::source::{Source, excerpt, pattern};
use crate::units::{Duration, Rate};
use serde::Deserialize;
use serde_saphyr::Spanned;

pub(super) const FORMAT: Format = Format {
    name: "an ASTRA-sim network YAML",
    recognises: is_network,
    read,
};

/// ASTRA-sim's examples say GB/s, but its `bw_GBps_to_Bpns` multiplies by 2^30.
const BYTES_PER_GB: f64 = (1u64 << 30) as f64;
/// The most that `fabric.dimensions` takes.
const MAX_DIMENSIONS: usize = 8;
const GIGABYTES_PER_SECOND: std::ops::RangeInclusive<f64> = 1e-6..=1e6;
const NANOSECONDS: std::ops::RangeInclusive<f64> = 0.0..=1e12;

#[derive(Deserialize)]
struct File {
    topology: Spanned<Vec<String>>,
    npus_count: Spanned<Vec<usize>>,
    bandwidth: Spanned<Vec<f64>>,
    latency: Spanned<Vec<f64>>,
}

pub(super) fn is_network(source: &Source) -> bool {
    pattern!(r#"(?m)^\s*(npus_count\s*:|topology\s*:\s*\[\s*["']?(Ring|Switch|FullyConnected))"#)
        .is_match(&source.text)
}

fn read(source: &Source, _: &Options, notes: &mut Notes) -> Result<Part> {
    let mut dimensions = dimensions(source, &from_yaml(source, &FORMAT)?)?;
    notes.push("`bandwidth` is read in GiB/s for each link, as ASTRA-sim computes it".to_owned());
    let server = match scale_up(&dimensions) {
        Some(port) => {
            let gpus = dimensions.remove(0).size;
            notes.push(format!(
                "the first dimension is the scale-up network of a node with {gpus} GPUs, each of \
                 which has a NIC for the other dimensions"
            ));
            Server {
                gpus,
                scale_up: Some(port),
            }
        }
        None => Server {
            gpus: 1,
            scale_up: None,
        },
    };
    Ok(Part::Network(Network::Grids(Grids {
        file: source.name.clone(),
        grids: vec![Grid::numbered(dimensions)],
        server: Some(server),
        is_from_simulator: true,
    })))
}

/// The first of several dimensions as the inside of a node, if no route in that dimension passes
/// through a GPU. GPUs do not forward traffic in a scenario.
fn scale_up(dimensions: &[Dimension]) -> Option<ScaleUpPort> {
    let [first, _, ..] = dimensions else {
        return None;
    };
    let is_mesh = first.shape != Shape::Switch;
    if first.size > MAX_PER_NODE || (is_mesh && first.ports() < first.size - 1) {
        return None;
    }
    Some(ScaleUpPort {
        rate: Rate(first.rate?.0 * first.ports() as f64),
        latency: first.latency?,
        is_mesh,
    })
}

fn dimensions(source: &Source, file: &File) -> Result<Vec<Dimension>> {
    let count = file.topology.value.len();
    if !(1..=MAX_DIMENSIONS).contains(&count) {
        let message = format!("`topology` has {count} dimensions; list from 1 to {MAX_DIMENSIONS}");
        return Err(source.fault(file.topology.referenced.line() as usize, message));
    }
    let shapes = entries(
        source,
        "topology",
        &file.topology,
        count,
        |name| match name.as_str() {
            "Ring" => Ok(Shape::Ring),
            "Switch" => Ok(Shape::Switch),
            "FullyConnected" => Ok(Shape::FullMesh),
            _ => Err(format!(
                "has `{}`; write Ring, Switch or FullyConnected",
                excerpt(name)
            )),
        },
    )?;
    let mut npus = 1usize;
    let sizes = entries(source, "npus_count", &file.npus_count, count, |&size| {
        npus = npus.saturating_mul(size);
        match size {
            0 | 1 => Err(format!("has {size}; a dimension needs at least 2 NPUs")),
            _ if npus > MAX_DEVICES => Err(format!(
                "is past the limit of {MAX_DEVICES} NPUs in all; import fewer"
            )),
            _ => Ok(size),
        }
    })?;
    let rates = entries(source, "bandwidth", &file.bandwidth, count, |rate| {
        let is_valid = GIGABYTES_PER_SECOND.contains(rate);
        is_valid
            .then_some(Rate((rate * BYTES_PER_GB).round()))
            .ok_or_else(|| format!("has {rate:?}; write GB/s, from 0.000001 to 1000000"))
    })?;
    let latencies = entries(source, "latency", &file.latency, count, |latency| {
        let is_valid = NANOSECONDS.contains(latency);
        is_valid
            .then(|| Duration::from_picos(latency * 1e3))
            .ok_or_else(|| format!("has {latency:?}; write nanoseconds, from 0 to 1e12"))
    })?;
    let dimension = |index: usize| Dimension {
        shape: shapes[index],
        size: sizes[index],
        rate: Some(rates[index]),
        latency: Some(latencies[index]),
    };
    Ok((0..count).map(dimension).collect())
}

/// Converts the list under `key`, which must have `count` entries.
fn entries<T, U>(
    source: &Source,
    key: &str,
    list: &Spanned<Vec<T>>,
    count: usize,
    convert: impl FnMut(&T) -> Result<U, String>,
) -> Result<Vec<U>> {
    let converted = match list.value.len() {
        length if length == count => list.value.iter().map(convert).collect(),
        length => Err(format!(
            "has {length} entries and `topology` has {count}; give one entry for each dimension"
        )),
    };
    converted
        .map_err(|fault| source.fault(list.referenced.line() as usize, format!("`{key}` {fault}")))
}
